//! Portmanteau tests of whether a residual is white noise, and the share of a spectrum that it leaves.

use std::f64::consts::{FRAC_2_PI, PI};

use pulp::Simd;

use super::series::{pad_length, sum_terms};
use crate::numerics::pack::{Pack, WIDEST_PACK};
use crate::numerics::vector::Lanes;

/// The score, in standard deviations, above which a residual is tested. White noise exceeds it in about
/// 2 spectra of 1,000.
pub const SUSPECT_SCORE: f64 = 3.5;
/// The score above which a residual is certainly not noise.
pub const CERTAIN_SCORE: f64 = 6.0;
/// The misfit from which the library does not explain a spectrum.
pub const UNEXPLAINED_MISFIT: f64 = 0.4;
/// A residual with a smaller share of the spectrum's power is rounding, as that of single precision is.
pub const ROUNDING_RSS: f64 = 1e-12;

const LAG_COUNT: usize = 8;
/// The lag of the differences that define a spectrum's features, as a share of the channel count.
const FEATURE_LAG: f64 = 0.03;

/// Sums of autocorrelations, in standard deviations under white noise.
#[derive(Clone, Copy, Default)]
pub struct Structure {
    /// The larger of those at lag 1 and at lags 1 to 8.
    pub correlation: f64,
    /// The larger of that of the magnitudes at lags 1 to 8, which shows uneven variance, and Geary's
    /// statistic, which shows heavy tails.
    pub unevenness: f64,
}

impl Structure {
    /// `rss` is the sum of squares of `residual` plus that of any white noise which de-noising removed.
    #[inline(always)]
    pub fn measure<S: Simd>(simd: S, residual: &[f64], rss: f64, buffer: &mut Vec<f32>) -> Self {
        let (count, length, factor) = (residual.len(), pad_length(residual.len()), 1.0 / rss.sqrt());
        buffer.resize(length + WIDEST_PACK, 0.0);
        buffer[count..].fill(0.0);
        buffer.iter_mut().zip(residual).for_each(|(scaled, value)| *scaled = (value * factor) as f32);
        let [power, first_lag, all_lags] = sum_lag_products(simd, buffer, length);
        let (single, several) = ((count as f64).sqrt(), (count as f64 / LAG_COUNT as f64).sqrt());
        let correlation = (first_lag * single).max(all_lags * several);

        buffer.iter_mut().for_each(|value| *value = value.abs());
        let [total] = sum_terms(
            simd,
            length,
            #[inline(always)]
            |offset| [Pack::load(simd, &buffer[offset..])],
        );
        buffer[..count].iter_mut().for_each(|value| *value -= (total / count as f64) as f32);
        let [variance, _, all_lags] = sum_lag_products(simd, buffer, length);
        let removed_variance = (1.0 - power).max(0.0) * (1.0 - FRAC_2_PI);
        let clustering = all_lags * several / (variance + removed_variance + 1e-30);
        let tail_weight =
            (FRAC_2_PI.sqrt() * single - total / (power + 1e-30).sqrt()) / (1.0 - 3.0 / PI).sqrt();
        Structure { correlation, unevenness: clustering.max(power * tail_weight) }
    }

    pub fn score(self) -> f64 {
        self.correlation.max(self.unevenness)
    }
}

/// Returns the sums of products at lag 0, at lag 1, and at lags 1 to `LAG_COUNT`.
#[inline(always)]
fn sum_lag_products<S: Simd>(simd: S, values: &[f32], length: usize) -> [f64; 3] {
    sum_terms(
        simd,
        length,
        #[inline(always)]
        |offset| {
            let window = &values[offset..][..Pack::<S>::LANES + LAG_COUNT];
            let (current, next) = (Pack::load(simd, window), Pack::load(simd, &window[1..]));
            let mut following = next;
            for lag in 2..=LAG_COUNT {
                following += Pack::load(simd, &window[lag..]);
            }
            [current * current, current * next, current * following]
        },
    )
}

/// The power of the lagged differences of `values`. Products of neighbors replace squares, so white noise
/// adds no bias.
#[inline(always)]
pub fn compute_feature_power<S: Simd>(simd: S, values: &[f64], buffer: &mut Vec<f64>) -> f64 {
    let lag = ((FEATURE_LAG * values.len() as f64) as usize).max(2);
    if values.len() < lag + 2 {
        return 0.0;
    }
    buffer.resize(values.len() - lag, 0.0);
    for ((difference, later), earlier) in buffer.iter_mut().zip(&values[lag..]).zip(values) {
        *difference = later - earlier;
    }
    simd.dot(&buffer[1..], buffer)
}
