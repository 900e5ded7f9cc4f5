//! Autoregressions of unit variance along the channels, given by their partial autocorrelations.

use pulp::Simd;

use crate::numerics::matrix::Matrix;
use crate::numerics::vector::{Lanes, Width, vectorized};

/// Each step of prediction leaves at least 0.2% of the variance, which keeps the whitening well conditioned.
pub const LARGEST_REFLECTION: f64 = 0.999;
const LEAST_INNOVATION: f64 = 1e-6;

/// Levinson's step: `error`, the factors by lag that give the error of prediction, gains an order.
fn extend(error: &mut Vec<f64>, reflection: f64) {
    error.push(0.0);
    *error = error.iter().zip(error.iter().rev()).map(|(ahead, back)| ahead - reflection * back).collect();
}

/// From lag 0 until it has died away.
pub fn autocorrelation(reflections: &[f64], most_lags: usize) -> Vec<f64> {
    let (mut values, mut error) = (vec![1.0], vec![1.0]);
    for lag in 1..most_lags.max(reflections.len() + 1) {
        match reflections.get(lag - 1) {
            Some(&reflection) => extend(&mut error, reflection),
            None if values[lag - reflections.len()..].iter().map(|v| v * v).sum::<f64>() < 1e-24 => break,
            None => {}
        }
        values.push(error[1..].iter().zip(values.iter().rev()).map(|(factor, value)| -factor * value).sum());
    }
    values
}

/// The partial autocorrelations of white noise plus `weight` times its neighbour, until they vanish.
pub fn moving_average(weight: f64, most: usize) -> Vec<f64> {
    let (mut power, mut squares) = (1.0, 1.0);
    let reflections = (0..most).map(|_| {
        power *= -weight;
        squares += power * power;
        -power / squares
    });
    reflections.enumerate().take_while(|&(lag, k)| lag == 0 || k.abs() > 1e-3).map(|(_, k)| k).collect()
}

/// Gives what the channels before each channel do not predict of it, scaled to unit variance.
pub struct Innovations {
    weights: Vec<f64>,
    /// For each order from 0, the factors of the channels up to the predicted one.
    filters: Vec<Vec<f64>>,
    weighted: Vec<f64>,
}

impl Innovations {
    pub fn new(sigma: &[f64], reflections: &[f64]) -> Self {
        let (mut error, mut variance, mut filters) = (vec![1.0], 1.0, vec![vec![1.0]]);
        for &reflection in reflections.iter().take(sigma.len().saturating_sub(1)) {
            extend(&mut error, reflection);
            variance *= 1.0 - reflection * reflection;
            filters.push(error.iter().rev().map(|factor| factor / f64::sqrt(variance)).collect());
        }
        let weights = sigma.iter().map(|sigma| sigma.recip()).collect();
        Innovations { weights, filters, weighted: vec![0.0; sigma.len()] }
    }

    pub fn whiten(&mut self, width: Width, row: &[f64], out: &mut [f64]) {
        let Innovations { weights, filters, weighted } = self;
        let (order, out) = (filters.len() - 1, &mut out[..weights.len()]);
        vectorized!(width, |simd| {
            let target = if order == 0 { &mut *out } else { &mut weighted[..] };
            for ((target, value), weight) in target.iter_mut().zip(row).zip(&*weights) {
                *target = value * weight;
            }
            if order > 0 {
                // A channel near the start has few before it, and takes the predictor of that order.
                for channel in 0..order {
                    out[channel] = simd.dot(&filters[channel], weighted);
                }
                let (filter, weighted) = (&filters[order], &weighted[..]);
                let term = |j: usize| (filter[j], &weighted[j..]);
                simd.combine::<false>(0..order + 1, term, 0, &mut out[order..], |_, _| ());
            }
        })
    }
}

/// Row l holds, for each channel, the sum over some spectra of its product with the channel l after it.
pub struct LagProducts(Matrix);

impl LagProducts {
    pub fn new(most_lag: usize, channels: usize) -> Self {
        LagProducts(Matrix::zeros(most_lag + 1, channels))
    }

    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, weight: f64, row: &[f64]) {
        let row = &row[..self.0.columns()];
        for lag in 0..self.0.rows() {
            let (later, later_rest) = S::as_simd_f64s(&row[lag..]);
            let (earlier, earlier_rest) = S::as_simd_f64s(&row[..row.len() - lag]);
            let (sums, sums_rest) = S::as_mut_simd_f64s(&mut self.0.row_mut(lag)[..row.len() - lag]);
            for ((sum, &a), &b) in sums.iter_mut().zip(earlier).zip(later) {
                *sum = simd.scale_add(weight, simd.mul_f64s(a, b), *sum);
            }
            for ((sum, a), b) in sums_rest.iter_mut().zip(earlier_rest).zip(later_rest) {
                *sum += weight * a * b;
            }
        }
    }

    pub fn squares(&self) -> &[f64] {
        &self.0.row(0)[..self.0.columns()]
    }

    /// The partial autocorrelations of the spectra over `sigma`. Burg's method always gives a stable model.
    pub fn burg(&self, sigma: &[f64]) -> Vec<f64> {
        let (order, channels) = (self.0.rows() - 1, sigma.len());
        let running: Vec<Vec<f64>> = (0..=order)
            .map(|lag| {
                let terms = self.0.row(lag).iter().zip(sigma).zip(&sigma[lag..]);
                let mut sums = vec![0.0];
                terms.for_each(|((product, a), b)| sums.push(sums[sums.len() - 1] + product / (a * b)));
                sums
            })
            .collect();
        let (mut error, mut reflections, mut variance) = (vec![1.0], Vec::new(), 1.0);
        while reflections.len() < order && variance > LEAST_INNOVATION {
            // The sums of the errors' products are quadratic forms in their factors.
            let next = error.len();
            let (mut power, mut cross) = (0.0, 0.0);
            let factor = |lag: usize| error.get(lag).copied().unwrap_or(0.0);
            for (i, j) in (0..=next).flat_map(|i| (0..=next).map(move |j| (i, j))) {
                let (sums, back) = (&running[i.abs_diff(j)], i.max(j));
                let moment = sums[channels - back] - sums[next - back];
                power += moment * (factor(i) * factor(j) + factor(next - i) * factor(next - j));
                cross += moment * factor(i) * factor(next - j);
            }
            let reflection = (2.0 * cross / power).clamp(-LARGEST_REFLECTION, LARGEST_REFLECTION);
            reflections.push(reflection);
            variance *= 1.0 - reflection * reflection;
            extend(&mut error, reflection);
        }
        reflections
    }
}
