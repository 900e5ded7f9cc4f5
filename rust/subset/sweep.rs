//! One spectrum's regression on a changing set of members, kept by the sweep operator.
//!
//! Greedy paths differ from spectrum to spectrum, so here the candidates fill the vector lanes.

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

use super::Candidate;
use super::design::Design;
use super::entrants::Worth;
use super::judge::Case;
use super::plan::Search;
use crate::numerics::matrix::Matrix;
use crate::numerics::vector::{Lanes, WIDEST, prefetch, vectorized};

/// A candidate with less left than this is not tried: sweeping it in and out would leave few digits.
pub const LEAST_LEFT: f64 = 1e-10;
/// Holders of a candidate's place, beside the members of its group.
pub const NOBODY: f64 = -1.0;
const CLOSED: f64 = -2.0;

/// The squared length of a place that is out of the running.
const NO_GAIN: f64 = 1e10;

const PEAK_VECTORS: usize = 8;
const FETCHED_LINES: usize = 32;

#[derive(Default)]
pub struct Sweep {
    pub members: Vec<Candidate>,
    pub amounts: Vec<f64>,
    pub rss: f64,
    /// Whether amounts must be positive, and whether groups count.
    pub is_constrained: bool,
    /// Whether no member will leave. The rows of `regressions` then stay as they were made, which saves
    /// most of the work, and `peaks` is kept.
    pub is_forward: bool,
    /// For each run of vectors: where it ends, and the most that a candidate in it can gain.
    pub peaks: Vec<(usize, f64)>,
    /// For each candidate, beside the members: its product with the residual, and its squared length.
    pub products: Matrix,
    pub lefts: Matrix,
    pub holders: Matrix,
    /// Row i: the amount of member i in the regression of each candidate on the members.
    pub regressions: Matrix,
    /// Of the members' Gram matrix.
    pub inverse: Matrix,
    factors: Vec<f64>,
    weights: Vec<f64>,
    feasible: Vec<f64>,
    /// Of each member as it joined: its regression on those before, one after another, and its squared
    /// length.
    past_factors: Vec<f64>,
    past_lefts: Vec<f64>,
    /// With rough cosines: whether each candidate's has been made exact.
    is_sharp: Vec<bool>,
}

impl Sweep {
    pub fn start(&mut self, case: Case, is_constrained: bool) {
        let count = case.design.count();
        self.members.clear();
        self.amounts.clear();
        (self.rss, self.is_constrained) = (1.0, is_constrained);
        for row in [&mut self.products, &mut self.lefts, &mut self.holders] {
            row.reshape(1, count);
        }
        self.products.row_mut(0).copy_from_slice(case.spectrum.cosines);
        self.lefts.row_mut(0)[count..].fill(NO_GAIN);
        self.lefts.row_mut(0)[..count].fill(1.0);
        self.holders.row_mut(0)[..count].fill(NOBODY);
        if let Some(banned) = case.scope.banned {
            self.holders.row_mut(0)[usize::from(banned)] = CLOSED;
        }
        self.past_factors.clear();
        self.past_lefts.clear();
        self.is_sharp.clear();
        self.is_sharp.resize(if case.spectrum.roughness > 0.0 { count } else { 0 }, false);
        self.is_forward = case.design.search == Search::Stepwise;
        self.peaks.clear();
        vectorized!(case.design.width, |simd| if self.is_forward {
            let (worth, mut end) = (Worth::new(simd, case), 0);
            for cosines in cast_slice(case.spectrum.cosines).chunks(PEAK_VECTORS) {
                let mut peak = simd.splat_f64s(0.0);
                for &cosine in cosines {
                    peak = simd.max_f64s(peak, worth.squared(cosine));
                }
                end += cosines.len();
                self.peaks.push((end, simd.reduce_max_f64s(peak)));
            }
        })
    }

    /// The largest factor by which the other members inflate the variance of one.
    pub fn inflation(&self) -> f64 {
        (0..self.members.len()).fold(1.0, |most, i| self.inverse.row(i)[i].max(most))
    }

    /// The largest product of the residual with a candidate that is not banned.
    pub fn largest_product(&self) -> f64 {
        let open =
            self.products.row(0).iter().zip(self.holders.row(0)).filter(|&(_, &holder)| holder != CLOSED);
        open.fold(0.0, |most, (&product, _)| product.max(most))
    }

    /// Passes the open places of `member`'s group from one holder to another.
    #[inline(always)]
    fn hand_over(&mut self, design: &Design, member: Candidate, from: f64, to: f64) {
        if design.is_grouped && self.is_constrained {
            let group = design.groups[usize::from(member)];
            for (holder, &own) in self.holders.row_mut(0).iter_mut().zip(&design.groups) {
                *holder = if own == group && *holder == from { to } else { *holder };
            }
        }
    }

    /// The amount of member i in the regression of candidate j on the members.
    #[inline(always)]
    pub fn regression(&self, i: usize, j: usize) -> f64 {
        let later = i + 1..if self.is_forward { self.members.len() } else { 0 };
        let taken = |k: usize| self.past_factors[k * (k - 1) / 2 + i] * self.regressions.row(k)[j];
        self.regressions.row(i)[j] - later.map(taken).sum::<f64>()
    }

    /// Candidate j's exact product with the residual. The members' were exact, so only its own cosine is off.
    #[inline(always)]
    pub fn sharpen<S: Simd>(&mut self, simd: S, case: Case, j: usize) -> f64 {
        let product = &mut self.products.row_mut(0)[j];
        if let Some(is_sharp @ false) = self.is_sharp.get_mut(j) {
            // Most candidates that come this far will join.
            for line in case.design.gram(j as Candidate).chunks(WIDEST).take(FETCHED_LINES) {
                prefetch(line.as_ptr().cast());
            }
            let cosine = simd.dot(case.design.vectors.row(j), case.spectrum.coordinates);
            (*product, *is_sharp) = (*product + (cosine - case.spectrum.cosines[j]), true);
        }
        *product
    }

    pub fn add(&mut self, case: Case, entrant: Candidate) {
        vectorized!(case.design.width, |simd| self.add_with(simd, case, entrant))
    }

    /// One step of Lawson and Hanson: adds `entrant`, and removes members until all amounts are positive.
    pub fn add_nonnegative(&mut self, case: Case, entrant: Candidate) {
        self.feasible.clone_from(&self.amounts);
        self.feasible.push(0.0);
        self.add(case, entrant);
        // Go from the last feasible amounts towards the new ones until one reaches zero, and drop it.
        while let Some((first, step)) = (self.feasible.iter().zip(&self.amounts).enumerate())
            .filter(|(_, (_, new))| **new <= 0.0)
            .map(|(i, (old, new))| (i, old / (old - new + 1e-300)))
            .min_by(|a, b| a.1.total_cmp(&b.1))
        {
            self.feasible.iter_mut().zip(&self.amounts).for_each(|(old, new)| *old += step * (new - *old));
            self.feasible.swap_remove(first);
            self.remove(case.design, first);
        }
    }

    /// Lets candidates join whatever their groups, and whatever they do to the members' signs.
    pub fn lift_group_constraints(&mut self) {
        self.is_constrained = false;
        self.holders
            .row_mut(0)
            .iter_mut()
            .filter(|holder| **holder != CLOSED)
            .for_each(|holder| *holder = NOBODY);
    }

    /// Whether `candidate` is outside the model and its span, and no member of its group blocks it.
    #[inline(always)]
    pub fn can_add(&self, candidate: Candidate) -> bool {
        let index = usize::from(candidate);
        self.holders.row(0)[index] == NOBODY && self.lefts.row(0)[index] > LEAST_LEFT
    }

    /// Extends the model to the least-squares fit on `candidates`, non-negative if the design is.
    pub fn fit_candidates(&mut self, case: Case, candidates: &[Candidate]) {
        for _ in 0..3 * candidates.len() {
            let compute_gain = |candidate: Candidate| {
                let (product, left) =
                    (self.products.row(0)[usize::from(candidate)], self.lefts.row(0)[usize::from(candidate)]);
                product * if case.design.nonnegative { product.abs() } else { product } / left
            };
            let open = candidates.iter().copied().filter(|&candidate| self.can_add(candidate));
            match open
                .map(|candidate| (candidate, compute_gain(candidate)))
                .max_by(|a, b| a.1.total_cmp(&b.1))
            {
                Some((_, ..=1e-24)) | None => break,
                Some((candidate, _)) if case.design.nonnegative => self.add_nonnegative(case, candidate),
                Some((candidate, _)) => self.add(case, candidate),
            }
        }
    }

    #[inline(always)]
    fn add_with<S: Simd>(&mut self, simd: S, case: Case, entrant: Candidate) {
        let (design, size, j) = (case.design, self.members.len(), usize::from(entrant));
        let (product, left) = (self.sharpen(simd, case, j), self.lefts.row(0)[j]);
        let amount = product / left;
        self.factors.clear();
        for i in 0..size {
            self.factors.push(self.regression(i, j));
        }
        self.regressions.reshape(size + 1, design.count());
        self.inverse.reshape(size + 1, design.count());

        // The entrant's cosines, less what the members account for.
        let own = design.gram(entrant);
        let (earlier, new) = self.regressions.cells_mut().split_at_mut(size * own.len());
        self.weights.clear();
        for i in 0..size {
            let along = if self.is_forward {
                earlier[i * own.len() + j] * self.past_lefts[i]
            } else {
                self.factors[i]
            };
            self.weights.push(-along / left);
        }
        let [products, lefts] =
            [&mut self.products, &mut self.lefts].map(|row| cast_slice_mut::<_, S::f64s>(row.row_mut(0)));
        if self.is_forward {
            cast_slice_mut(lefts)[j] = NO_GAIN;
        }
        let (worth, least_left) = (Worth::new(simd, case), simd.splat_f64s(LEAST_LEFT));
        self.peaks.clear();
        simd.combine::<false>(
            0..size + 1,
            #[inline(always)]
            |i| match self.members.get(i) {
                Some(_) if self.is_forward => (self.weights[i], &earlier[i * own.len()..][..own.len()]),
                Some(&member) => (self.weights[i], design.gram(member)),
                None => (1.0 / left, own),
            },
            0,
            new,
            #[inline(always)]
            |first, factors| {
                let (mut peak, end) = (simd.splat_f64s(0.0), first + factors.len());
                for ((to_product, to_left), &factor) in
                    products[first..end].iter_mut().zip(&mut lefts[first..end]).zip(factors)
                {
                    *to_product = simd.scale_add(-product, factor, *to_product);
                    *to_left = simd.scale_add(-left, simd.mul_f64s(factor, factor), *to_left);
                    if self.is_forward {
                        let gain =
                            simd.div_f64s(worth.squared(*to_product), simd.max_f64s(*to_left, least_left));
                        peak = simd.max_f64s(peak, gain);
                    }
                }
                if self.is_forward {
                    self.peaks.push((end, simd.reduce_max_f64s(peak)));
                }
            },
        );
        if self.is_forward {
            self.past_factors.extend(&self.factors);
            self.past_lefts.push(left);
        }
        for (i, &factor) in self.factors.iter().enumerate() {
            if !self.is_forward {
                let (row, new) = self.regressions.row_pair(i, size);
                simd.add_scaled(row, -factor, new);
            }
            self.amounts[i] -= factor * amount;
            simd.add_scaled(&mut self.inverse.row_mut(i)[..size], factor / left, &self.factors);
            (self.inverse.row_mut(i)[size], self.inverse.row_mut(size)[i]) = (-factor / left, -factor / left);
        }
        self.inverse.row_mut(size)[size] = 1.0 / left;
        self.rss -= product * amount;
        self.members.push(entrant);
        self.amounts.push(amount);
        self.holders.row_mut(0)[j] = CLOSED;
        self.hand_over(design, entrant, NOBODY, entrant.into());
    }

    /// Adds `to_product` times row i to the products, and `to_left` times its square to the lengths.
    #[inline(always)]
    fn shift_candidates<S: Simd>(&mut self, simd: S, i: usize, to_product: f64, to_left: f64) {
        let products: &mut [S::f64s] = cast_slice_mut(self.products.row_mut(0));
        let lefts: &mut [S::f64s] = cast_slice_mut(self.lefts.row_mut(0));
        for ((product, left), &factor) in
            products.iter_mut().zip(lefts).zip(cast_slice(self.regressions.row(i)))
        {
            *product = simd.scale_add(to_product, factor, *product);
            *left = simd.scale_add(to_left, simd.mul_f64s(factor, factor), *left);
        }
    }

    pub fn cost_of_removing(&self, i: usize) -> f64 {
        self.amounts[i].powi(2) / self.inverse.row(i)[i]
    }

    /// Removes member i, and puts the last in its place.
    pub fn remove(&mut self, design: &Design, i: usize) {
        let (last, variance, amount) = (self.members.len() - 1, self.inverse.row(i)[i], self.amounts[i]);
        self.rss += self.cost_of_removing(i);
        vectorized!(design.width, |simd| {
            self.shift_candidates(simd, i, amount / variance, 1.0 / variance);
            for other in (0..=last).filter(|&other| other != i) {
                let factor = self.inverse.row(i)[other] / variance;
                let (row, leaving) = self.regressions.row_pair(other, i);
                simd.add_scaled(row, -factor, leaving);
                let (row, leaving) = self.inverse.row_pair(other, i);
                simd.add_scaled(&mut row[..=last], -factor, leaving);
                row[i] = row[last];
                self.amounts[other] -= factor * amount;
            }
        });
        if i < last {
            for matrix in [&mut self.regressions, &mut self.inverse] {
                let (to, from) = matrix.row_pair(i, last);
                to.copy_from_slice(from);
            }
        }
        self.amounts.swap_remove(i);
        let member = self.members.swap_remove(i);
        self.holders.row_mut(0)[usize::from(member)] = NOBODY;
        self.hand_over(design, member, member.into(), NOBODY);
    }
}
