//! Feasible generalized least squares for a minor component of one spectrum.
//!
//! Where the residual is mostly noise, mismatch lies under the bands of the major components. Weights from
//! the local variance discount those channels, and an autoregression whitens the rest. The candidate is then
//! tested at its effective channel count in that metric. Cost: O(Km) to nominate, and O(k²m) to test.

use super::channel_fit::{ChannelFit, Problem};
use super::inflation::{FftWorkspace, Inflation, MIN_VARIANCE_WINDOW, Residual};
use super::rare::MinorComponent;
use super::series::compute_local_variance;
use crate::noise::autoregression::{Innovations, LagProducts};
use crate::numerics::matrix::Matrix;
use crate::numerics::orthogonal::{extend, normalise, orthogonalise};
use crate::numerics::vector::{Lanes, Width, scale, vectorized};
use crate::subset::Candidate;

/// Above this lag-1 autocorrelation the weighted residual is mismatch throughout, and whitening it would
/// amplify the fine structure of the library's errors.
const MAX_AUTOCORRELATION: f64 = 0.5;
/// The same before the candidate is fitted, when its own bands add to the correlation.
const MAX_NULL_AUTOCORRELATION: f64 = 0.7;
const AUTOREGRESSION_ORDER: usize = 4;
/// A candidate is tested if its evidence without a refit reaches this share of the threshold.
const SCREENING_SHARE: f64 = 0.5;

#[derive(Default)]
pub struct WeightedTest {
    singles: Vec<f32>,
    variances: Vec<f32>,
    /// Relative to the median, and at least 1.
    sigma: Vec<f64>,
    weighted: Matrix,
    basis: Matrix,
    direction: Vec<f64>,
    residual: Vec<f64>,
    transformed: Residual,
    fft: FftWorkspace,
}

impl WeightedTest {
    /// Returns the best candidate outside the model of `fit`, if its evidence reaches its row's threshold.
    pub fn find_component(
        &mut self,
        problem: Problem,
        fit: &mut ChannelFit,
        thresholds: &[f64],
    ) -> Option<MinorComponent> {
        let (design, freedom) = (&problem.design.design, fit.count_freedom(problem) - 1.0);
        let candidate = self.nominate_candidate(problem, fit, thresholds)?;

        // The noise model is estimated with the candidate in the fit, or its own bands would be discounted.
        self.regress(problem, fit, candidate, &[])?;
        let mut residual = std::mem::take(&mut self.residual);
        residual.iter_mut().zip(&self.sigma).for_each(|(value, sigma)| *value *= sigma);
        self.estimate_sigma(design.width, &residual);
        let mut lag_products = LagProducts::new(AUTOREGRESSION_ORDER, residual.len());
        vectorized!(design.width, |simd| lag_products.add(simd, 1.0, &residual));
        self.residual = residual;
        let reflections = lag_products.burg(&self.sigma);
        (reflections[0] < MAX_AUTOCORRELATION).then_some(())?;
        let (coordinate, norm) = self.regress(problem, fit, candidate, &reflections)?;

        let transformer = &problem.design.transformer;
        let (rss, inflation) = vectorized!(design.width, |simd| {
            let rss = simd.dot(&self.residual, &self.residual).max(problem.min_rss());
            self.transformed.set(transformer, &self.residual, 0.0, &mut self.fft);
            transformer.apply(&self.direction, &mut self.singles, &mut self.fft);
            (
                rss,
                Inflation::measure(simd, transformer, &mut self.transformed, rss, &self.singles, coordinate),
            )
        });
        let evidence = freedom / inflation.for_test() * 0.5 * (coordinate * coordinate / rss).ln_1p()
            - thresholds[problem.design.get_row(candidate)];
        let error = (inflation.for_error(true) * rss / freedom).sqrt() / norm;
        (evidence >= 0.0 && (coordinate > 0.0 || !design.nonnegative)).then_some(MinorComponent {
            candidate,
            amount: coordinate / norm,
            error,
            evidence,
        })
    }

    fn estimate_sigma(&mut self, width: Width, residual: &[f64]) {
        vectorized!(width, |simd| {
            self.singles.clear();
            self.singles.extend(residual.iter().map(|&value| value as f32));
            compute_local_variance(simd, &self.singles, MIN_VARIANCE_WINDOW, &mut self.variances);
            self.singles.clear();
            self.singles.extend(self.variances[..residual.len()].iter().step_by(MIN_VARIANCE_WINDOW / 2));
            let middle = self.singles.len() / 2;
            let factor = 1.0 / self.singles.select_nth_unstable_by(middle, f32::total_cmp).1.max(1e-30);
            self.sigma.resize(residual.len(), 0.0);
            for (sigma, variance) in self.sigma.iter_mut().zip(&self.variances) {
                *sigma = (variance * factor).max(1.0).sqrt().into();
            }
        })
    }

    fn nominate_candidate(
        &mut self,
        problem: Problem,
        fit: &mut ChannelFit,
        thresholds: &[f64],
    ) -> Option<Candidate> {
        let (design, count) = (&problem.design.design, problem.channel_count());
        let (freedom, residual) = (fit.count_freedom(problem), fit.update_residual(problem));
        self.estimate_sigma(design.width, residual);
        // Row 0 is the residual times the squared weights, and row 1 the weights.
        self.weighted.reshape(2, count);
        let variance = vectorized!(design.width, |simd| {
            self.weighted
                .row_mut(1)
                .iter_mut()
                .zip(&self.sigma)
                .for_each(|(weight, sigma)| *weight = 1.0 / sigma);
            let (weighted, weights) = self.weighted.row_pair(0, 1);
            for ((weighted, value), weight) in weighted.iter_mut().zip(residual).zip(weights) {
                *weighted = value * weight;
            }
            let (power, lag_product) = (simd.dot(weighted, weighted), simd.dot(&weighted[1..], weighted));
            weighted.iter_mut().zip(weights).for_each(|(weighted, weight)| *weighted *= weight);
            (lag_product < MAX_NULL_AUTOCORRELATION * power).then_some(power / freedom)
        })?;
        let (weighted, weights) = (self.weighted.row(0), self.weighted.row(1));
        let mut best = (None, 0.0);
        vectorized!(design.width, |simd| for candidate in 0..design.count() as Candidate {
            let vector = design.vectors.row(candidate.into());
            let product = simd.dot(vector, weighted);
            if fit.sweep.can_add(candidate) && (product > 0.0 || !design.nonnegative) {
                self.direction.resize(vector.len(), 0.0);
                for ((scaled, value), weight) in self.direction.iter_mut().zip(vector).zip(weights) {
                    *scaled = value * weight;
                }
                let power = simd.dot(&self.direction, &self.direction)
                    * fit.sweep.lefts.row(0)[usize::from(candidate)];
                let evidence = 0.5 * product * product / (power * variance);
                let margin = evidence - SCREENING_SHARE * thresholds[problem.design.get_row(candidate)];
                if margin > best.1 {
                    best = (Some(candidate), margin);
                }
            }
        });
        best.0
    }

    /// Fits the model and `candidate` in the metric of `sigma` and `reflections`. Returns the spectrum's
    /// coordinate along the candidate's own `direction`, and that part's norm, and leaves the `residual`.
    fn regress(
        &mut self,
        problem: Problem,
        fit: &ChannelFit,
        candidate: Candidate,
        reflections: &[f64],
    ) -> Option<(f64, f64)> {
        let (design, count) = (&problem.design.design, problem.channel_count());
        let (width, mut innovations) = (design.width, Innovations::new(&self.sigma, reflections));
        self.basis.reshape(0, count);
        self.direction.resize(count, 0.0);
        self.residual.resize(count, 0.0);
        let fixed_terms = (0..design.fixed.basis.rows()).map(|term| design.fixed.basis.row(term));
        for row in
            fixed_terms.chain(fit.sweep.members.iter().map(|&member| design.vectors.row(member.into())))
        {
            innovations.whiten(width, &row[..count], &mut self.direction);
            vectorized!(width, |simd| extend(simd, &mut self.basis, &mut self.direction, 1e-9));
        }
        innovations.whiten(width, &design.vectors.row(candidate.into())[..count], &mut self.direction);
        innovations.whiten(width, &problem.spectrum.coordinates[..count], &mut self.residual);
        vectorized!(width, |simd| {
            let factor = normalise(simd, &mut self.direction);
            let norm =
                orthogonalise(simd, &self.basis, &mut self.direction, &mut vec![0.0; self.basis.rows()]);
            scale(&mut self.direction, 1.0 / norm);
            for row in 0..self.basis.rows() {
                simd.remove(&mut self.residual, self.basis.row(row));
            }
            (norm > 1e-6).then_some((simd.remove(&mut self.residual, &self.direction), norm / factor))
        })
    }
}
