//! The search for the stationary model with the shortest code.

use super::autoregression::{LARGEST_REFLECTION, moving_average};
use super::stationary::{Fit, Sample, Stationary};
use super::variances::MARGIN;
use crate::numerics::parallel::{Halt, Interrupted};

/// The order of the autoregression that stands for a moving average.
pub const MOVING_AVERAGE_ORDER: usize = 64;
const MOST_STEPS: usize = 40;
const CONVERGED: f64 = 0.3;

pub struct Search<'a> {
    pub sample: &'a Sample<'a>,
    pub halt: &'a Halt<'a>,
}

fn shorter(first: Fit, second: Fit) -> Fit {
    if second.length < first.length { second } else { first }
}

impl Search<'_> {
    /// Tries `orders` in turn after `start`, or after white and per-channel noise.
    ///
    /// Each order starts from the last. A high order fitted at once would take the frequencies that the span
    /// hides for a gap in the noise's spectrum.
    pub fn best(&self, orders: &[usize], start: Option<Stationary>) -> Result<Fit, Interrupted> {
        let (channels, is_fresh) = (self.sample.channels(), start.is_none());
        let mut best = self.evaluate(start.unwrap_or_else(|| Stationary::white(channels)))?;
        if is_fresh {
            self.enrich(&mut best, 0)?;
        }
        let mut failures = 0;
        for &order in orders {
            if failures == 2 || 4 * order > channels {
                break;
            }
            failures = if self.enrich(&mut best, order)? { 0 } else { failures + 1 };
        }
        if best.model.reflections.len() > 1 && !orders.is_empty() {
            let average = self.moving_average(&best.model)?;
            best = shorter(best, average);
        }
        Ok(best)
    }

    fn evaluate(&self, model: Stationary) -> Result<Fit, Interrupted> {
        self.halt.check()?;
        Ok(self.sample.evaluate(model))
    }

    /// Whether a model of `order` is enough shorter than `best`, which it then replaces.
    fn enrich(&self, best: &mut Fit, order: usize) -> Result<bool, Interrupted> {
        let rich = self.converge(best.clone(), order)?;
        let is_better = rich.length < best.length - MARGIN;
        if is_better {
            *best = rich;
        }
        Ok(is_better)
    }

    fn converge(&self, mut last: Fit, order: usize) -> Result<Fit, Interrupted> {
        for step in 0..MOST_STEPS {
            let mut fit = self.evaluate(self.sample.improved(&last, order))?;
            let terms = fit.model.reflections.len();
            if terms > 0 && terms == last.model.reflections.len() && fit.length < last.length {
                fit = self.extrapolate(&last, fit)?;
            }
            if step > 0 && last.length - fit.length < CONVERGED {
                return Ok(shorter(last, fit));
            }
            last = fit;
        }
        Ok(last)
    }

    /// Lengthens the step from `last` to `fit`: the more noise the span hides, the more it falls short.
    fn extrapolate(&self, last: &Fit, fit: Fit) -> Result<Fit, Interrupted> {
        let stepped = fit.model.clone();
        let at = |factor: f64| {
            let mut model = stepped.clone();
            for (reflection, start) in model.reflections.iter_mut().zip(&last.model.reflections) {
                *reflection =
                    (start + factor * (*reflection - start)).clamp(-LARGEST_REFLECTION, LARGEST_REFLECTION);
            }
            self.evaluate(model)
        };
        let (mut factor, mut shortest, mut before) = (1.0, fit, None);
        loop {
            let further = at(3.0 * factor)?;
            if further.length < shortest.length {
                (factor, before, shortest) = (3.0 * factor, Some(shortest.length), further);
                continue;
            }
            let Some(before) = before else { return Ok(shortest) };
            // The vertex of the parabola through the lengths at 1/3, 1 and 3 times `factor`.
            let (left, right) = (before - shortest.length, further.length - shortest.length);
            let vertex = factor * (1.0 + (9.0 * left - right) / (9.0 * left + 3.0 * right));
            return Ok(shorter(shortest, at(vertex)?));
        }
    }

    /// The best moving average of two channels, by golden section.
    ///
    /// An autoregression needs many terms for one, and cannot fit them at the frequencies that the span
    /// hides.
    fn moving_average(&self, model: &Stationary) -> Result<Fit, Interrupted> {
        let most = MOVING_AVERAGE_ORDER.min(self.sample.channels() / 4);
        let at = |weight: f64| {
            let reflections = moving_average(weight.copysign(model.reflections[0]), most);
            self.evaluate(Stationary { reflections, is_moving_average: true, ..model.clone() })
        };
        let (mut far, mut inner, mut near) = (0.0, (5f64.sqrt() - 1.0) / 2.0, 1.0);
        let mut best = at(inner)?;
        while f64::abs(far - near) > 0.005 {
            let other = far + near - inner;
            let fit = at(other)?;
            if fit.length < best.length {
                (inner, near, best) = (other, inner, fit);
            } else {
                (far, near) = (near, other);
            }
        }
        Ok(best)
    }
}
