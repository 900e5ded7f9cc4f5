//! From a false-alarm rate to the thresholds that give it.

mod bound;
mod calibration;
mod detection;
mod draws;
pub mod single_model;

pub use detection::detection_limits;

use crate::criteria::Dimensions;
use crate::numerics::parallel::{Crew, Interrupted};
use crate::numerics::special::Beta;
use crate::subset::Design;
use bound::Bound;

/// What a model must pass to be reported.
#[derive(Clone)]
pub struct Control {
    /// In nats; without one, each spectrum estimates its own.
    pub delta: Option<f64>,
    /// By size, what the amount of each member must exceed, in standard errors. Empty for no such test.
    pub least_t: Vec<f64>,
}

impl Control {
    pub fn plain(delta: Option<f64>) -> Self {
        Control { delta, least_t: Vec::new() }
    }

    /// Thresholds under which the whole search of `design` reports noise at `rate`.
    pub fn calibrated(
        design: &Design,
        rate: f64,
        known: Option<f64>,
        crew: Crew,
    ) -> Result<Self, Interrupted> {
        let least_t = least_t(design, design.dimensions, design.cap(), rate);
        let mut control = Control { delta: known, least_t };
        if known.is_none() {
            control.delta = Some(calibration::calibrate(design, &mut control, rate, crew)?);
        }
        Ok(control)
    }

    /// Thresholds under which no search of `design`'s subsets exceeds `rate`, on other channels too.
    pub fn bounded(design: &Design, dimensions: Dimensions, cap: usize, rate: f64) -> Self {
        let delta = Bound::new(design, dimensions, cap).delta(rate.ln());
        Control { delta: Some(delta), least_t: least_t(design, dimensions, cap, rate) }
    }
}

/// Beside k - 1 real components, K - k + 1 candidates could come along by chance, and they share the rate.
fn least_t(design: &Design, dimensions: Dimensions, cap: usize, rate: f64) -> Vec<f64> {
    let mut logit = 0.0;
    let for_size = |size: usize| {
        let sides = if design.nonnegative { 2.0 } else { 1.0 };
        let tail = sides * rate / (design.count() + 1 - size) as f64;
        if size < 2 || tail >= 1.0 {
            return 0.0;
        }
        // t² / (t² + freedom) follows this Beta distribution.
        let freedom = (dimensions.freedom() - size) as f64;
        logit = Beta::new(0.5, freedom / 2.0).quantile_above(tail.ln(), logit);
        (freedom * logit.exp()).sqrt()
    };
    (0..=cap).map(for_size).collect()
}
