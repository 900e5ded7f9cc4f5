//! The design for gaps or sigmas of a spectrum's own, derived from the plan's within its span.
//!
//! Under the weights, the orthonormal basis Q of the fixed terms and the candidates has the Gram matrix
//! LLᵀ. Lᵀ carries coordinates in Q to those in a basis that is orthonormal again, and keeps them triangular.
//! That Gram matrix is well conditioned however alike the candidates are.

use pulp::Simd;

use super::basis::Basis;
use super::design::Design;
use super::plan::Options;
use super::tile::{CANCELLED, Tile};
use super::weights::Weights;
use crate::criteria::Dimensions;
use crate::numerics::cholesky::Cholesky;
use crate::numerics::cube::Cube;
use crate::numerics::elementary::greater;
use crate::numerics::matrix::Matrix;
use crate::numerics::orthogonal::{is_ordinary, normalise};
use crate::numerics::vector::{Lanes, scale, vectorized};

/// Weights that leave less than this of a direction of the basis get a design from scratch.
const LEAST_PIVOT: f64 = 1e-4;
/// Spectra projected at a time.
const GROUP: usize = 8;
/// Each refinement gains ten digits or more.
const MOST_REFINEMENTS: usize = 2;

pub struct Reweighted {
    /// It has no channels, and takes spectra through `load` alone.
    pub design: Design,
    weights: Weights,
    factor: Cholesky,
    least_pivot: f64,
    staged: Matrix,
    weighted: Matrix,
    shares: Matrix,
    coordinates: Matrix,
}

impl Reweighted {
    pub fn new(base: &Design) -> Self {
        Reweighted {
            design: base.without_channels(),
            weights: Weights::default(),
            factor: Cholesky::default(),
            least_pivot: 1.0,
            staged: Matrix::default(),
            weighted: Matrix::default(),
            shares: Matrix::default(),
            coordinates: Matrix::default(),
        }
    }

    /// Derives the design for the channels flagged, and tells whether that could be done accurately.
    pub fn derive(
        &mut self,
        (options, base): (&Options, &Design),
        is_usable: &[u8],
        sigmas: Option<&[f64]>,
    ) -> bool {
        let Some(basis) = base.span.as_ref() else { return false };
        let Some(mean_weight) = self.weights.set(base, is_usable, sigmas) else { return false };
        let channels = is_usable.len() - self.weights.gaps.len();
        if channels <= base.dimensions.fixed + base.count().max(base.vectors.columns()) {
            return false;
        }
        self.weights.products(base, basis, &mut self.factor.upper);
        self.least_pivot = vectorized!(base.width, |simd| self.factor.factorise(simd, mean_weight));
        if self.least_pivot < LEAST_PIVOT {
            return false;
        }
        vectorized!(base.width, |simd| self.carry_over(simd, base));
        self.design.renew(options, base, Dimensions { channels, ..base.dimensions });
        true
    }

    /// The candidates and the fixed terms in the new basis.
    #[inline(always)]
    fn carry_over<S: Simd>(&mut self, simd: S, base: &Design) {
        let (design, fixed, rank) = (&mut self.design, base.dimensions.fixed, self.factor.rank());
        self.coordinates.reshape(1, rank);
        let moved = self.coordinates.row_mut(0);
        for term in 0..base.fixed.count() {
            let to_amount = &mut design.fixed.to_amount.row_mut(term)[..fixed];
            to_amount.copy_from_slice(&base.fixed.to_amount.row(term)[..fixed]);
            self.factor.forward(simd, to_amount);
        }
        for j in 0..base.count() {
            let (old, end) = (base.vectors.row(j), rank.min(fixed + j + 1));
            moved.fill(0.0);
            let reached = end.next_multiple_of(S::F64_LANES);
            self.factor.lower.add_rows(simd, fixed..end, |k| old[k - fixed], 0, &mut moved[..reached]);
            let (brought, own) = moved[..end].split_at(fixed);
            let factor = 1.0 / simd.dot(own, own).sqrt();
            design.vectors.row_mut(j).iter_mut().zip(own).for_each(|(to, from)| *to = from * factor);
            design.amount_per_unit[j] = base.amount_per_unit[j] * factor;
            for term in 0..base.fixed.count() {
                let more = simd.dot(brought, design.fixed.to_amount.row(term));
                design.fixed.carried.row_mut(term)[j] = (base.fixed.carried.row(term)[j] + more) * factor;
            }
        }
    }

    /// Fills `tile` with spectra that have these very gaps and sigmas.
    pub fn load(&mut self, base: &Design, source: &Cube, spectra: &[usize], tile: &mut Tile) {
        let (width, basis) = (base.width, base.span.as_ref().expect("the design was derived from it"));
        tile.reshape(&self.design, spectra.len(), source.epsilon());
        for (number, group) in spectra.chunks(GROUP).enumerate() {
            source.gather(width, group, &base.channels, &mut self.staged);
            base.whitener.centre(width, &mut self.staged);
            for row in 0..group.len() {
                self.weights.gaps.iter().for_each(|&gap| self.staged.row_mut(row)[gap] = 0.0);
            }
            base.whitener.whiten(width, &mut self.staged, &mut self.weighted);
            self.weighted.reshape(group.len(), self.staged.columns());
            self.shares.reshape(group.len(), self.factor.rank());
            let mut sizes = [(0.0, 0.0); GROUP];
            vectorized!(width, |simd| for row in 0..group.len() {
                sizes[row] = self.weigh(simd, row);
            });
            basis.panels.apply_to_all(width, &self.weighted, &mut self.shares);
            vectorized!(width, |simd| for row in 0..group.len() {
                let (raw, norm) = sizes[row];
                let outside = self.solve(simd, basis, row, raw);
                let shares = &mut self.coordinates.row_mut(0)[..self.factor.rank()];
                let (fixed, inside) = shares.split_at_mut(base.dimensions.fixed);
                scale(fixed, norm);
                tile.set(simd, &self.design, number * GROUP + row, (fixed, inside, outside), (raw, norm));
            });
        }
        tile.finish(&self.design, true);
    }

    /// Weighs a staged row, and returns its sum of squares and what it had to be divided by.
    #[inline(always)]
    fn weigh<S: Simd>(&mut self, simd: S, row: usize) -> (f64, f64) {
        let (values, weighted) = (self.staged.row_mut(row), self.weighted.row_mut(row));
        let norm = if is_ordinary(simd.dot(values, values)) {
            1.0
        } else {
            1.0 / greater(normalise(simd, values), 1e-308)
        };
        (self.weights.apply(simd, values, weighted), norm)
    }

    /// Leaves a row's coordinates in `coordinates`, and returns what lies outside. Where that
    /// difference cancels, it goes on with the residual.
    #[inline(always)]
    fn solve<S: Simd>(&mut self, simd: S, basis: &Basis, row: usize, mut square: f64) -> f64 {
        let rank = self.factor.rank();
        self.coordinates.row_mut(0).fill(0.0);
        let mut refinements = 0;
        loop {
            let changes = &mut self.shares.row_mut(row)[..rank];
            self.factor.forward(simd, changes);
            simd.add_scaled(&mut self.coordinates.row_mut(0)[..rank], 1.0, changes);
            let outside = square - simd.dot(changes, changes);
            if outside * self.least_pivot >= CANCELLED * square || refinements == MOST_REFINEMENTS {
                return greater(outside, 0.0);
            }
            self.factor.backward(simd, changes);
            let (residual, weighted) = (self.staged.row_mut(row), self.weighted.row_mut(row));
            basis.rows.add_rows(simd, 0..rank, |i| -changes[i], 0, residual);
            square = self.weights.apply(simd, residual, weighted);
            basis.panels.apply(
                self.design.width,
                &[weighted],
                &mut self.shares,
                row,
                weighted.as_ptr().cast(),
            );
            refinements += 1;
        }
    }
}
