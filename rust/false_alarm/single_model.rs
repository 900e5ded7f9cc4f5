//! One fixed model against none, in white noise: eqs. 8 to 11 of Fade (2015).
//!
//! On noise, R² is Beta(k/2, (m-k)/2), and eq. 8 is the log-density of logit R² plus the naming cost.

use std::f64::consts::PI;

use crate::criteria::naming_cost;
use crate::numerics::special::{Beta, last_nonpositive, ln_beta, ln_sum};

#[derive(Clone, Copy)]
pub struct SingleModel {
    pub r2: Beta,
    naming: f64,
}

impl SingleModel {
    /// `size` of `candidates` components in `channels` channels: the paper's k, K and m.
    pub fn new(channels: f64, size: f64, candidates: f64) -> Self {
        SingleModel {
            r2: Beta::new(size / 2.0, (channels - size) / 2.0),
            naming: naming_cost(size, candidates),
        }
    }

    fn half_channels(self) -> f64 {
        self.r2.a + self.r2.b
    }

    /// Eq. 8.
    pub fn code_length(self, glrt: f64) -> f64 {
        let ln_rss = -glrt / self.half_channels();
        self.r2.ln_density((-ln_rss.exp_m1()).ln() - ln_rss) + self.naming
    }

    /// Eq. 8 with the Beta function of eq. 10.
    pub fn stirling_code_length(self, glrt: f64) -> f64 {
        let (k, m) = (2.0 * self.r2.a, 2.0 * self.half_channels());
        let entropy = k * (m / k).ln() - (m - k) * (-k / m).ln_1p();
        let eta = 0.5 * (entropy + (k * (m - k) / (4.0 * PI * m)).ln());
        self.code_length(glrt) + ln_beta(self.r2.a, self.r2.b) + eta
    }

    /// The longest code that the model can have.
    pub fn peak(self) -> f64 {
        self.r2.ln_density(self.r2.mode()) + self.naming
    }

    /// The logit R² above which the code is shorter than `delta`.
    pub fn upper_logit(self, delta: f64) -> f64 {
        self.r2.upper_crossing(delta - self.naming)
    }

    /// The GLRT values between which the model is not reported; NaN where it always is.
    pub fn glrt_bounds(self, delta: f64) -> (f64, f64) {
        let glrt =
            |logit| if delta > self.peak() { f64::NAN } else { self.half_channels() * ln_sum(0.0, logit) };
        (glrt(self.r2.lower_crossing(delta - self.naming)), glrt(self.upper_logit(delta)))
    }

    /// The logarithm of eq. 11.
    pub fn ln_rate(self, delta: f64) -> f64 {
        if delta >= self.peak() {
            return 0.0;
        }
        let below = self.r2.ln_below(self.r2.lower_crossing(delta - self.naming));
        ln_sum(below, self.r2.ln_above(self.upper_logit(delta)))
    }

    /// The inverse of eq. 11.
    pub fn threshold(self, rate: f64) -> f64 {
        last_nonpositive(self.peak(), |delta| self.ln_rate(delta) - rate.ln())
    }
}
