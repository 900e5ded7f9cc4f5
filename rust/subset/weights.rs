//! What a spectrum's own gaps or sigmas do to the products of whitened vectors.

use pulp::Simd;

use super::basis::Basis;
use super::design::Design;
use crate::numerics::matrix::Matrix;
use crate::numerics::orthogonal::extend;
use crate::numerics::vector::{Lanes, vectorized};

#[derive(Default)]
pub struct Weights {
    /// Places among the design's channels.
    pub gaps: Vec<usize>,
    /// One over each variance, and zero at a gap. Empty without sigmas.
    precisions: Vec<f64>,
    /// Where whitening mixes channels, orthonormal rows that span whatever the gaps could have held.
    holes: Matrix,
    rows: Matrix,
    along: Matrix,
}

impl Weights {
    /// Takes a flag for each channel of `design`, and perhaps a sigma. Returns the mean weight, unless
    /// a whitener for the remaining channels would be quicker.
    pub fn set(&mut self, design: &Design, is_usable: &[u8], sigmas: Option<&[f64]>) -> Option<f64> {
        self.gaps.clear();
        for (number, flags) in is_usable.chunks(32).enumerate().filter(|(_, flags)| flags.contains(&0)) {
            self.gaps.extend((0..flags.len()).filter(|&at| flags[at] == 0).map(|at| 32 * number + at));
        }
        self.precisions.clear();
        self.holes.reshape(0, is_usable.len());
        if let Some(sigmas) = sigmas {
            self.precisions.resize(is_usable.len(), 0.0);
            return vectorized!(design.width, |simd| {
                self.precisions.iter_mut().zip(sigmas).for_each(|(to, sigma)| *to = 1.0 / (sigma * sigma));
                self.gaps.iter().for_each(|&gap| self.precisions[gap] = 0.0);
                let mean = (simd.dot(&self.precisions, &self.precisions) / is_usable.len() as f64).sqrt();
                (1e-50..1e50).contains(&mean).then_some(mean)
            });
        }
        if let Some(most) = design.whitener.most_holes(is_usable.len()) {
            (self.gaps.len() <= most).then(|| self.make_holes(design))?;
        }
        Some(1.0)
    }

    fn make_holes(&mut self, design: &Design) {
        self.rows.reshape(self.gaps.len(), self.holes.columns());
        for (row, &gap) in self.gaps.iter().enumerate() {
            self.rows.row_mut(row).fill(0.0);
            self.rows.row_mut(row)[gap] = 1.0;
        }
        design.whitener.whiten(design.width, &mut self.rows, &mut self.along);
        // Whitening can be undone, so no hole depends on the others.
        vectorized!(design.width, |simd| for row in 0..self.gaps.len() {
            extend(simd, &mut self.holes, self.rows.row_mut(row), 0.0);
        })
    }

    /// The weighted products of the rows of `basis` with each other, from the diagonal on.
    pub fn products(&mut self, design: &Design, basis: &Basis, out: &mut Matrix) {
        let (width, rank) = (design.width, basis.rows.rows());
        out.reshape(rank, rank);
        if !self.precisions.is_empty() {
            self.rows.reshape(rank, basis.rows.columns());
            vectorized!(width, |_| for row in 0..rank {
                multiply(self.rows.row_mut(row), basis.rows.row(row), &self.precisions);
            });
            return basis.panels.apply_upper(width, &self.rows, out);
        }
        self.along.reshape(self.gaps.len(), rank);
        if self.holes.rows() > 0 {
            basis.panels.apply_to_all(width, &self.holes, &mut self.along);
        } else {
            for (hole, &gap) in self.gaps.iter().enumerate() {
                (0..rank).for_each(|row| self.along.row_mut(hole)[row] = basis.rows.row(row)[gap]);
            }
        }
        vectorized!(width, |simd| for row in 0..rank {
            let products = out.row_mut(row);
            products.fill(0.0);
            self.along.add_rows(simd, 0..self.gaps.len(), |hole| -self.along.row(hole)[row], row, products);
            products[row] += 1.0;
        })
    }

    /// Clears `values` of what the gaps hold, weighs them into `out`, and returns their sum of squares.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, values: &mut [f64], out: &mut [f64]) -> f64 {
        if self.holes.rows() == 0 {
            self.gaps.iter().for_each(|&gap| values[gap] = 0.0);
        }
        for hole in 0..self.holes.rows() {
            simd.remove(values, self.holes.row(hole));
        }
        if self.precisions.is_empty() {
            out.copy_from_slice(values);
        } else {
            multiply(out, values, &self.precisions);
        }
        simd.dot(values, out)
    }
}

#[inline(always)]
fn multiply(out: &mut [f64], a: &[f64], b: &[f64]) {
    for ((out, a), b) in out.iter_mut().zip(a).zip(b) {
        *out = a * b;
    }
}
