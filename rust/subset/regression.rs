//! Least squares from the Gram matrix, for one model size and a spectrum in each vector lane.

use pulp::Simd;

use super::fit::Fit;
use crate::numerics::vector::{Lanes, lanes_of_mut};

/// The Gram matrix keeps nine digits or more while the summed variances stay under this, and the `rss`
/// above this share of one plus the squared amounts. Other models get a stable fit.
pub const TRUSTED_VARIANCE: f64 = 1e5;
const TRUSTED_RSS: f64 = 1e-6;

/// A regression in each lane, on vectors of unit norm.
pub struct Regression<'a, S: Simd> {
    pub simd: S,
    pub size: usize,
    /// Row q, at `q * size`: the inverse of the Cholesky factor.
    pub inverse: &'a mut [S::f64s],
    pub shares: &'a mut [S::f64s],
    pub amounts: &'a mut [S::f64s],
    pub variances: &'a mut [S::f64s],
    pub gathered: &'a mut [S::f64s],
    pub rss: &'a mut S::f64s,
    /// Under one in the lanes whose numbers can be trusted.
    pub doubts: &'a mut S::f64s,
}

impl<'a, S: Simd> Regression<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, size: usize, vectors: &'a mut [S::f64s]) -> Self {
        let (inverse, rest) = vectors.split_at_mut(size * size);
        let (shares, rest) = rest.split_at_mut(size);
        let (amounts, rest) = rest.split_at_mut(size);
        let (variances, rest) = rest.split_at_mut(size);
        let (gathered, [rss, doubts]) = rest.split_at_mut(size) else { unreachable!("two vectors are left") };
        Regression { simd, size, inverse, shares, amounts, variances, gathered, rss, doubts }
    }

    /// Row q of the inverse times `values`.
    #[inline(always)]
    pub fn row_times(&self, q: usize, values: &[S::f64s]) -> S::f64s {
        let mut sum = self.simd.splat_f64s(0.0);
        for (&factor, &value) in self.inverse[q * self.size..][..=q].iter().zip(values) {
            sum = self.simd.fma(factor, value, sum);
        }
        sum
    }

    /// Starts with the members' cosines with each other in `inverse`, and with the spectrum in `gathered`.
    #[inline(always)]
    pub fn factorise(&mut self) {
        let (simd, size, one) = (self.simd, self.size, self.simd.splat_f64s(1.0));
        *self.rss = one;
        for q in 0..size {
            let mut left = one;
            for i in 0..q {
                self.variances[i] = self.row_times(i, &self.inverse[q * size..]);
                left = simd.sub_f64s(left, simd.mul_f64s(self.variances[i], self.variances[i]));
            }
            let own = simd.div_f64s(one, simd.sqrt_f64s(simd.max_f64s(left, simd.splat_f64s(1e-20))));
            for p in 0..q {
                let mut sum = simd.splat_f64s(0.0);
                for i in p..q {
                    sum = simd.fma(self.variances[i], self.inverse[i * size + p], sum);
                }
                self.inverse[q * size + p] = simd.mul_f64s(simd.neg_f64s(own), sum);
            }
            self.inverse[q * size + q] = own;
            self.shares[q] = self.row_times(q, self.gathered);
            *self.rss = simd.sub_f64s(*self.rss, simd.mul_f64s(self.shares[q], self.shares[q]));
        }
    }

    /// Fills `amounts`, `variances` and `doubts`.
    #[inline(always)]
    pub fn solve(&mut self) {
        let (simd, zero) = (self.simd, self.simd.splat_f64s(0.0));
        let (mut all_variance, mut reach) = (zero, simd.splat_f64s(1.0));
        for p in 0..self.size {
            let (mut amount, mut variance) = (zero, zero);
            for q in p..self.size {
                let factor = self.inverse[q * self.size + p];
                (amount, variance) =
                    (simd.fma(factor, self.shares[q], amount), simd.fma(factor, factor, variance));
            }
            (self.amounts[p], self.variances[p]) = (amount, variance);
            (all_variance, reach) = (simd.add_f64s(all_variance, variance), simd.fma(amount, amount, reach));
        }
        let is_clear = simd.greater_than_f64s(*self.rss, simd.mul_f64s(reach, simd.splat_f64s(TRUSTED_RSS)));
        *self.doubts = simd.select_f64s(
            is_clear,
            simd.mul_f64s(all_variance, simd.splat_f64s(1.0 / TRUSTED_VARIANCE)),
            simd.splat_f64s(1.0),
        );
    }

    #[inline(always)]
    pub fn take(&mut self, lane: usize, fit: &Fit) {
        for q in 0..self.size {
            for p in 0..=q {
                lanes_of_mut(&mut self.inverse[q * self.size + p])[lane] = fit.inverse.row(q)[p];
            }
            lanes_of_mut(&mut self.shares[q])[lane] = fit.shares[q];
        }
        lanes_of_mut(self.rss)[lane] = fit.rss;
    }
}
