//! Noise with a sigma for each channel and short-range correlation, fitted beside a signal.
//!
//! The signal lies in a known span, which hides the noise's part in that span too. Projecting it out colours
//! even white noise, so every estimate here is by the restricted likelihood: that of what lies outside the
//! span. Each spectrum has a noise level of its own. Code lengths are in nats.

use super::autoregression::{Innovations, LagProducts, autocorrelation};
use super::span::GROUP;
use super::variances::{parameter_cost, smooth};
use crate::numerics::cholesky::Cholesky;
use crate::numerics::matrix::Matrix;
use crate::numerics::product::Panels;
use crate::numerics::vector::{Lanes, Width, vectorized};

/// The lags that a first look at the residuals tests.
const TESTED_LAGS: usize = 4;

/// Noise that, divided by `sigma`, is an autoregression of unit variance.
#[derive(Clone)]
pub struct Stationary {
    pub sigma: Vec<f64>,
    /// The number of values that `sigma` is interpolated from.
    pub knots: usize,
    pub reflections: Vec<f64>,
    /// Whether they all follow from one parameter.
    pub is_moving_average: bool,
}

impl Stationary {
    pub fn white(channels: usize) -> Self {
        Stationary { sigma: vec![1.0; channels], knots: 1, reflections: Vec::new(), is_moving_average: false }
    }

    fn log_determinant(&self) -> f64 {
        let later_channels = (0..self.sigma.len()).rev();
        let shrinkage = self.reflections.iter().zip(later_channels).map(|(k, n)| n as f64 * (-k * k).ln_1p());
        2.0 * self.sigma.iter().map(|sigma| sigma.ln()).sum::<f64>() + shrinkage.sum::<f64>()
    }
}

/// A model with what it makes of the spectra.
#[derive(Clone)]
pub struct Fit {
    pub model: Stationary,
    pub length: f64,
    /// Each spectrum's noise level.
    pub variances: Vec<f64>,
    /// Of the products of the span's rows, whitened.
    factor: Cholesky,
    /// Of the span's rows in each spectrum, by generalised least squares.
    amounts: Matrix,
}

/// Spectra, none of which lies in the span of the orthonormal rows `span`.
pub struct Sample<'a> {
    pub width: Width,
    pub rows: &'a [&'a [f64]],
    pub span: &'a Matrix,
}

impl Sample<'_> {
    pub fn channels(&self) -> usize {
        self.span.columns()
    }

    fn freedom(&self) -> f64 {
        (self.channels() - self.span.rows()) as f64
    }

    /// Roughly what the best model would save against white noise, for rows orthogonal to the span.
    pub fn departure_from_white(&self) -> f64 {
        let (m, n, freedom) = (self.channels(), self.rows.len() as f64, self.freedom());
        let (mut observed, mut expected) = (LagProducts::new(0, m), LagProducts::new(0, m));
        let mut by_lag = [0.0; TESTED_LAGS];
        let by_lag = &mut by_lag[..TESTED_LAGS.min(m / 4)];
        let hidden = (0..self.span.rows()).map(|j| (&self.span.row(j)[..m], true));
        vectorized!(self.width, |simd| for (row, is_hidden) in
            self.rows.iter().map(|&row| (row, false)).chain(hidden)
        {
            let weight = if is_hidden { n } else { freedom / simd.dot(row, row) };
            if is_hidden { &mut expected } else { &mut observed }.add(simd, weight, row);
            for (lag, sum) in (1..).zip(by_lag.iter_mut()) {
                *sum += weight * simd.dot(&row[lag..], row);
            }
        });
        let counts = expected.squares().iter().map(|hidden| n - hidden).collect();
        let mut best = smooth(self.width, observed.squares().to_vec(), counts, &vec![1.0; m]).saving;
        let mut saving = 0.0;
        for sum in by_lag {
            saving += sum.powi(2) / (2.0 * n * freedom) - parameter_cost(1, n * freedom);
            best = best.max(saving);
        }
        best
    }

    pub fn evaluate(&self, model: Stationary) -> Fit {
        let (width, m, n, freedom) = (self.width, self.channels(), self.rows.len(), self.freedom());
        let mut innovations = Innovations::new(&model.sigma, &model.reflections);
        let count = self.span.rows();
        let mut span = Matrix::zeros(count, m);
        (0..count).for_each(|j| innovations.whiten(width, self.span.row(j), span.row_mut(j)));
        let (panels, mut gram) = (Panels::new(&span), Matrix::zeros(count, count));
        panels.apply_to_all(width, &span, &mut gram);
        let factor = Cholesky::new(width, gram);

        let (mut amounts, mut variances) = (Matrix::zeros(n, count), Vec::with_capacity(n));
        let (mut whitened, mut spare) = (Matrix::zeros(GROUP.min(n), m), vec![0.0; m]);
        for group in self.rows.chunks(GROUP) {
            for (place, row) in group.iter().enumerate() {
                innovations.whiten(width, row, whitened.row_mut(place));
            }
            let rows: Vec<&[f64]> = (0..group.len()).map(|place| whitened.row(place)).collect();
            panels.apply(width, &rows, &mut amounts, variances.len(), rows[0].as_ptr().cast());
            vectorized!(width, |simd| for row in rows {
                let (found, total) = (&mut amounts.row_mut(variances.len())[..count], simd.dot(row, row));
                let mut rest = total - factor.solve(simd, found);
                if rest < 1e-4 * total {
                    // The difference has lost too many digits.
                    span.subtract_from(simd, row, found, 1.0, &mut spare);
                    rest = simd.dot(&spare, &spare);
                }
                variances.push(rest / freedom);
            });
        }

        let values = n as f64 * freedom;
        let length = n as f64 / 2.0 * (model.log_determinant() + factor.log_determinant())
            + freedom / 2.0 * variances.iter().map(|variance| variance.ln()).sum::<f64>()
            + parameter_cost(model.knots - 1, values / model.knots as f64)
            + parameter_cost(if model.is_moving_average { 1 } else { model.reflections.len() }, values);
        Fit { model, length, variances, factor, amounts }
    }

    /// `out` becomes a spectrum's residual, scaled to unit noise.
    fn residual(&self, fit: &Fit, place: usize, out: &mut [f64]) {
        let (amounts, factor) =
            (&fit.amounts.row(place)[..self.span.rows()], fit.variances[place].sqrt().recip());
        vectorized!(self.width, |simd| self.span.subtract_from(simd, self.rows[place], amounts, factor, out))
    }

    /// Fills the row-major `out` with all the residuals, whitened.
    pub fn whiten(&self, fit: &Fit, out: &mut [f64]) {
        let mut innovations = Innovations::new(&fit.model.sigma, &fit.model.reflections);
        let mut residual = vec![0.0; self.channels()];
        for (place, out) in out.chunks_mut(self.channels()).enumerate() {
            self.residual(fit, place, &mut residual);
            innovations.whiten(self.width, &residual, out);
        }
    }

    /// One step of expectation-maximisation, with the hidden noise as the missing data.
    pub fn improved(&self, fit: &Fit, order: usize) -> Stationary {
        let (m, n, mut model) = (self.channels(), self.rows.len() as f64, fit.model.clone());
        let (mut completed, mut residual) = (LagProducts::new(order, m), vec![0.0; m]);
        for place in 0..self.rows.len() {
            self.residual(fit, place, &mut residual);
            vectorized!(self.width, |simd| completed.add(simd, 1.0, &residual));
        }
        let observed = completed.squares().to_vec();
        // The sum of these rows' outer products is the covariance of the noise that the span hides.
        let hidden = fit.factor.divide(self.width, self.span);
        vectorized!(self.width, |simd| for j in 0..hidden.rows() {
            completed.add(simd, n, hidden.row(j));
        });

        // Correlated channels repeat each other, so they hold less evidence about the variance.
        let repeats = 2.0 * autocorrelation(&model.reflections, m).iter().map(|v| v * v).sum::<f64>() - 1.0;
        let prior: Vec<f64> = model.sigma.iter().map(|sigma| sigma * sigma).collect();
        let counts =
            (0..m).map(|c| (n - (completed.squares()[c] - observed[c]) / prior[c]) / repeats).collect();
        let squares = observed.iter().map(|square| square / repeats).collect();
        let variances = smooth(self.width, squares, counts, &prior);
        model.knots = variances.knots;
        model.sigma.fill(1.0);
        model.sigma.iter_mut().zip(variances.logs).for_each(|(sigma, log)| *sigma = (log / 2.0).exp());
        let level = (model.sigma.iter().map(|sigma| sigma * sigma).sum::<f64>() / m as f64).sqrt();
        model.sigma.iter_mut().for_each(|sigma| *sigma /= level);
        if order > 0 {
            model.reflections = completed.burg(&model.sigma);
        }
        model
    }
}
