//! A variance for each channel, as smooth as the sample requires. Code lengths are in nats.

use pulp::Simd;

use crate::numerics::elementary::{exp_above, greater, lesser, ln};
use crate::numerics::vector::{Lanes, Width, vectorized};

/// What a richer model must save beyond the cost of its parameters. Chance saves that once in ten million.
pub const MARGIN: f64 = 10.0;
/// A channel that the span hides has its prior with the weight of so many values.
const PRIOR_COUNT: f64 = 1e-3;

/// The cost of `count` parameters, each estimated from `values` numbers.
pub fn parameter_cost(count: usize, values: f64) -> f64 {
    count as f64 * (1.0 + values.ln_1p()) / 2.0
}

pub struct Variances {
    /// Their logarithms, or none where one variance serves all channels.
    pub logs: Vec<f64>,
    /// The number of values that they are interpolated from.
    pub knots: usize,
    /// Against a single variance.
    pub saving: f64,
}

/// From each channel's sum of `counts` squares, pooled over as many channels as codes best.
pub fn smooth(width: Width, mut squares: Vec<f64>, mut counts: Vec<f64>, prior: &[f64]) -> Variances {
    vectorized!(width, |simd| {
        let (m, ones) = (squares.len(), vec![1.0; squares.len()]);
        // No channel can be quite free of noise.
        let least = 1e-10 * simd.dot(&squares, &ones) / m as f64;
        let mut own = vec![0.0; m];
        for (((square, count), prior), own) in squares.iter_mut().zip(&mut counts).zip(prior).zip(&mut own) {
            *count = greater(*count, 0.0) + PRIOR_COUNT;
            *square = greater(*square + PRIOR_COUNT * prior, least);
            *own = ln(*square / *count);
        }
        let total = simd.dot(&counts, &ones);
        let flat = total * (simd.dot(&squares, &ones) / total).ln();
        let most_saving = (flat - simd.dot(&counts, &own)) / 2.0;

        let mut best = Variances { logs: Vec::new(), knots: 1, saving: 0.0 };
        let (mut logs, mut inverses) = (vec![0.0; m], ones);
        for knots in (1..(m / 2).max(1).ilog2() + 1).map(|power| 1 << power).chain([m]) {
            let cost = parameter_cost(knots - 1, total / knots as f64);
            if most_saving - cost <= best.saving.max(MARGIN) {
                continue;
            }
            let lowest = interpolate(simd, &squares, &counts, knots, &mut logs);
            for (inverse, log) in inverses.iter_mut().zip(&logs) {
                *inverse = exp_above(lowest - log);
            }
            let length = simd.dot(&counts, &logs) + simd.dot(&squares, &inverses) * (-lowest).exp();
            let saving = (flat + total - length) / 2.0 - cost;
            if saving > best.saving.max(MARGIN) {
                best = Variances { logs: logs.clone(), knots, saving };
            }
        }
        best
    })
}

/// Fills `logs` from the variances of `knots` equal stretches, set at their centres. Returns the lowest.
#[inline(always)]
fn interpolate<S: Simd>(_: S, squares: &[f64], counts: &[f64], knots: usize, logs: &mut [f64]) -> f64 {
    let (m, mut filled, mut last, mut lowest) = (logs.len(), 0, None, f64::INFINITY);
    for knot in 0..knots {
        let (mut square, mut count, mut moment) = (0.0, 0.0, 0.0);
        for channel in knot * m / knots..(knot + 1) * m / knots {
            square += squares[channel];
            count += counts[channel];
            moment += counts[channel] * channel as f64;
        }
        let (centre, log) = (moment / count, ln(square / count));
        let slope = last.map_or(0.0, |(at, value): (f64, f64)| (log - value) / (centre - at));
        let end = (centre as usize + 1).clamp(filled, m);
        for (channel, value) in (filled as i32..).zip(&mut logs[filled..end]) {
            *value = log + slope * (f64::from(channel) - centre);
        }
        (filled, last, lowest) = (end, Some((centre, log)), lesser(log, lowest));
    }
    logs[filled..].fill(last.map_or(0.0, |knot| knot.1));
    lowest
}
