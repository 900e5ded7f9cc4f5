//! Noise models, and the linear maps that make their noise white on a given set of channels.

pub mod autoregression;
pub mod orders;
pub mod sample;
pub mod span;
pub mod stationary;
pub mod variances;

use nalgebra::{DMatrix, DVector};
use pulp::Simd;

use crate::numerics::matrix::Matrix;
use crate::numerics::product::Panels;
use crate::numerics::vector::{Lanes, Width, vectorized};

const BANDED_HOLES: usize = 8;

/// Noise over all channels of the instrument. Its scale is left free; empty parts are absent.
#[derive(Clone, Default)]
pub struct Noise {
    pub mean: Vec<f64>,
    pub sigma: Vec<f64>,
    /// By lag in channels, from 1 at lag 0, and zero beyond its end.
    pub autocorrelation: Vec<f64>,
    /// How many earlier channels predict each one under `autocorrelation`.
    pub order: usize,
    /// Row-major.
    pub covariance: Vec<f64>,
}

#[derive(Debug)]
pub struct NotPositiveDefinite;

#[derive(Default)]
pub struct Whitener {
    mean: Vec<f64>,
    weights: Vec<f64>,
    /// Row d holds each channel's factor for the channel d places before it.
    band: Matrix,
    /// The inverse of the covariance's Cholesky factor.
    dense: Option<Panels>,
}

fn pick(values: &[f64], channels: &[usize]) -> Vec<f64> {
    channels.iter().filter_map(|&channel| values.get(channel).copied()).collect()
}

impl Noise {
    pub fn sigmas(&self, channels: &[usize]) -> Vec<f64> {
        pick(&self.sigma, channels)
    }

    /// For independent noise with these `sigmas`, which may be a spectrum's own.
    pub fn weighted(&self, channels: &[usize], sigmas: &[f64]) -> Whitener {
        let weights = sigmas.iter().map(|sigma| 1.0 / sigma).collect();
        Whitener { mean: pick(&self.mean, channels), weights, ..Whitener::default() }
    }

    pub fn whitener(&self, channels: &[usize]) -> Result<Whitener, NotPositiveDefinite> {
        let mut whitener = self.weighted(channels, &self.sigmas(channels));
        if !self.autocorrelation.is_empty() {
            whitener.band = self.prediction_band(channels)?;
        }
        if !self.covariance.is_empty() {
            whitener.dense = Some(self.inverse_factor(channels)?);
        }
        Ok(whitener)
    }

    /// Each channel less its prediction from those before it, over that prediction's error.
    fn prediction_band(&self, channels: &[usize]) -> Result<Matrix, NotPositiveDefinite> {
        let mut band = Matrix::zeros(self.order + 1, channels.len());
        let (mut solved_for, mut factors) = (Vec::new(), DVector::zeros(0));
        for (place, &channel) in channels.iter().enumerate() {
            let lags = channels[..=place].iter().rev().take(self.order + 1).map(|&earlier| channel - earlier);
            // Away from gaps and the edge, every channel has the same factors.
            if !lags.clone().eq(solved_for.iter().copied()) {
                solved_for = lags.collect();
                let at = |i: usize, j: usize| self.autocorrelation.get(solved_for[i].abs_diff(solved_for[j]));
                let n = solved_for.len();
                let correlation = DMatrix::from_fn(n, n, |i, j| at(i, j).copied().unwrap_or(0.0));
                let first = DVector::from_fn(n, |i, _| f64::from(i == 0));
                factors = correlation.cholesky().ok_or(NotPositiveDefinite)?.solve(&first);
                factors /= factors[0].sqrt();
            }
            for (distance, &factor) in factors.iter().enumerate() {
                band.row_mut(distance)[place] = factor;
            }
        }
        Ok(band)
    }

    fn inverse_factor(&self, channels: &[usize]) -> Result<Panels, NotPositiveDefinite> {
        let (all, m) = (self.covariance.len().isqrt(), channels.len());
        let covariance = DMatrix::from_fn(m, m, |i, j| self.covariance[channels[i] * all + channels[j]]);
        let factor = covariance.cholesky().ok_or(NotPositiveDefinite)?.unpack();
        let mut inverse = Matrix::zeros(m, m);
        vectorized!(Width::current(), |simd| for i in 0..m {
            for j in 0..i {
                let (row, earlier) = inverse.row_pair(i, j);
                simd.add_scaled(&mut row[..=j], -factor[(i, j)] / factor[(i, i)], earlier);
            }
            inverse.row_mut(i)[i] = 1.0 / factor[(i, i)];
        });
        Ok(Panels::new(&inverse))
    }
}

impl Whitener {
    pub fn is_identity(&self) -> bool {
        self.mean.is_empty() && self.weights.is_empty() && self.band.rows() == 0 && self.dense.is_none()
    }

    /// If it mixes channels: up to how many gaps it is quicker to project out than to make another whitener.
    pub fn most_holes(&self, channels: usize) -> Option<usize> {
        self.dense.as_ref().map(|_| channels / 4).or((self.band.rows() > 0).then_some(BANDED_HOLES))
    }

    /// Takes the noise's mean out of measured spectra. Library spectra have none in them.
    pub fn centre(&self, width: Width, spectra: &mut Matrix) {
        vectorized!(width, |simd| for row in 0..spectra.rows() {
            simd.add_scaled(&mut spectra.row_mut(row)[..self.mean.len()], -1.0, &self.mean);
        })
    }

    pub fn whiten(&self, width: Width, spectra: &mut Matrix, spare: &mut Matrix) {
        vectorized!(width, |_| for row in 0..spectra.rows() {
            for (value, weight) in spectra.row_mut(row).iter_mut().zip(&self.weights) {
                *value *= weight;
            }
        });
        if self.band.rows() > 0 {
            spare.reshape(spectra.rows(), spectra.columns());
            vectorized!(width, |simd| for row in 0..spectra.rows() {
                self.filter(simd, &spectra.row(row)[..spectra.columns()], spare.row_mut(row));
            });
            std::mem::swap(spectra, spare);
        }
        if let Some(dense) = &self.dense {
            spare.reshape(spectra.rows(), spectra.columns());
            dense.apply_to_all(width, spectra, spare);
            std::mem::swap(spectra, spare);
        }
    }

    #[inline(always)]
    fn filter<S: Simd>(&self, _: S, spectrum: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        for distance in 0..self.band.rows().min(spectrum.len()) {
            let targets = out[distance..spectrum.len()].iter_mut().zip(&self.band.row(distance)[distance..]);
            for ((out, factor), value) in targets.zip(spectrum) {
                *out += factor * value;
            }
        }
    }
}
