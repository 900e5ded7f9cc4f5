//! The candidate that a sweep should take next.

use std::ops::Range;

use bytemuck::cast_slice;
use pulp::Simd;

use super::Candidate;
use super::judge::Case;
use super::sweep::{LEAST_LEFT, NOBODY, Sweep};
use crate::numerics::elementary::greater;
use crate::numerics::vector::{Lanes, lanes_of, lanes_of_mut, vectorized};

const ROUNDING: f64 = 1e-14;
const NEAR_TOP: f64 = 0.98;

/// The most that a candidate's product with the residual can be worth, given its sign and its roughness.
#[derive(Clone, Copy)]
pub struct Worth<S: Simd> {
    simd: S,
    /// The bits to keep: all but the sign, if a negative product counts.
    mask: S::f64s,
    roughness: S::f64s,
}

impl<S: Simd> Worth<S> {
    #[inline(always)]
    pub fn new(simd: S, case: Case) -> Self {
        let mask = simd.splat_f64s(f64::from_bits(u64::MAX >> u32::from(!case.design.nonnegative)));
        Worth { simd, mask, roughness: simd.splat_f64s(case.spectrum.roughness) }
    }

    #[inline(always)]
    pub fn squared(self, product: S::f64s) -> S::f64s {
        let simd = self.simd;
        let size = simd
            .add_f64s(simd.max_f64s(simd.and_f64s(product, self.mask), simd.splat_f64s(0.0)), self.roughness);
        simd.mul_f64s(size, size)
    }
}

impl Sweep {
    /// Whether the members' amounts are positive once one has left and `entrant` has joined with its amount.
    #[inline(always)]
    pub fn stay_positive(&self, leaving: Option<usize>, (entrant, amount): (usize, f64)) -> bool {
        let with_entrant = |i: usize| self.amounts[i] - self.regression(i, entrant) * amount;
        (0..self.members.len()).all(|i| match leaving {
            None => with_entrant(i) > 0.0,
            Some(leaving) => {
                let inverse = self.inverse.row(leaving);
                i == leaving || with_entrant(i) * inverse[leaving] > with_entrant(leaving) * inverse[i]
            }
        })
    }

    /// The allowed candidate that gains most, and more than `least`, once member `leaving` has left.
    pub fn best_entrant(
        &mut self,
        case: Case,
        leaving: Option<usize>,
        least: f64,
    ) -> Option<(Candidate, f64)> {
        // Starting just under the highest gain passes over all others at once, unless that one is not
        // allowed.
        let top = self.peaks.iter().fold(0.0, |top, &(_, peak)| greater(top, peak));
        let near_top = Some(NEAR_TOP * top).filter(|&near| near > least);
        near_top.into_iter().chain([least]).find_map(|least| {
            vectorized!(case.design.width, |simd| match leaving {
                Some(i) => self.best_entrant_with(simd, case, Some(i), least),
                None => self.best_entrant_with(simd, case, None, least),
            })
        })
    }

    /// The first vector among `vectors` in which a candidate may gain more than `least`, with the products,
    /// the lengths, and the most that each gain can be.
    #[inline(always)]
    fn next_contenders<S: Simd>(
        &self,
        simd: S,
        (case, leaving): (Case, Option<usize>),
        (vectors, least): (Range<usize>, f64),
    ) -> Option<(usize, [S::f64s; 3])> {
        let (mut regression, mut to_product, mut to_left) = (self.lefts.row(0), 0.0, 0.0);
        if let Some(i) = leaving {
            to_left = 1.0 / self.inverse.row(i)[i];
            (regression, to_product) = (self.regressions.row(i), self.amounts[i] * to_left);
        }
        let [products, lefts, regression] = [self.products.row(0), self.lefts.row(0), regression]
            .map(|row| &cast_slice::<_, S::f64s>(row)[vectors.clone()]);
        let least_left = simd.splat_f64s(LEAST_LEFT);
        let worth = Worth::new(simd, case);
        for (v, ((&(mut product), &(mut left)), &factor)) in
            products.iter().zip(lefts).zip(regression).enumerate()
        {
            if leaving.is_some() {
                product = simd.scale_add(to_product, factor, product);
                left = simd.scale_add(to_left, simd.mul_f64s(factor, factor), left);
            }
            let (square, floored) = (worth.squared(product), simd.max_f64s(left, least_left));
            if simd.any_above(square, simd.mul_f64s(floored, simd.splat_f64s(least))) {
                let is_open = simd.greater_than_f64s(left, least_left);
                let gains = simd.select_f64s(is_open, simd.div_f64s(square, floored), simd.splat_f64s(0.0));
                return Some((vectors.start + v, [product, left, gains]));
            }
        }
        None
    }

    #[inline(always)]
    fn best_entrant_with<S: Simd>(
        &mut self,
        simd: S,
        case: Case,
        leaving: Option<usize>,
        mut least: f64,
    ) -> Option<(Candidate, f64)> {
        let (design, roughness) = (case.design, case.spectrum.roughness);
        let (freed, mut best, mut next) = (leaving.map_or(NOBODY, |i| self.members[i].into()), None, 0);
        let (mut run, all) = (0, self.lefts.row(0).len() / S::F64_LANES);
        while next < all {
            let (end, peak) = self.peaks.get(run).copied().unwrap_or((all, f64::INFINITY));
            let found = if peak > least {
                self.next_contenders(simd, (case, leaving), (next..end, least))
            } else {
                None
            };
            let Some((v, [mut product, left, mut gains])) = found else {
                (next, run) = (end, run + 1);
                continue;
            };
            next = v + 1;
            for lane in 0..if roughness > 0.0 { S::F64_LANES } else { 0 } {
                if lanes_of(&gains)[lane] > least {
                    let exact = self.sharpen(simd, case, v * S::F64_LANES + lane);
                    let useful = if design.nonnegative { exact.max(0.0) } else { exact };
                    lanes_of_mut(&mut product)[lane] = exact;
                    lanes_of_mut(&mut gains)[lane] = useful * useful / lanes_of(&left)[lane];
                }
            }
            loop {
                let gain = simd.reduce_max_f64s(gains);
                if gain <= least {
                    break;
                }
                let Some(top) = lanes_of(&gains).iter().position(|&other| other == gain) else { break };
                // Of gains that differ by rounding alone, the first wins.
                let squared_amount = gain / lanes_of(&left)[top];
                let tie = (ROUNDING * (squared_amount + squared_amount.sqrt())).min(1e-6 * gain);
                let lane = lanes_of(&gains).iter().position(|&other| other >= gain - tie).unwrap_or(top);
                let (j, amount) = (v * S::F64_LANES + lane, lanes_of(&product)[lane] / lanes_of(&left)[lane]);
                let holder = self.holders.row(0)[j];
                let needs_signs = design.nonnegative && self.is_constrained;
                if (holder == NOBODY || holder == freed)
                    && (!needs_signs || self.stay_positive(leaving, (j, amount)))
                {
                    (best, least) = (Some((j as Candidate, gain)), gain + tie);
                    break;
                }
                lanes_of_mut(&mut gains)[lane] = 0.0;
            }
        }
        best
    }
}
