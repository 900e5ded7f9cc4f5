//! The Cholesky factor L of a small Gram matrix, in memory that is reused.

use pulp::Simd;

use super::elementary::{greater, lesser};
use super::matrix::Matrix;
use super::vector::{Lanes, Width, vectorized};

#[derive(Clone, Default)]
pub struct Cholesky {
    /// Takes the matrix, of which only the part from the diagonal on is read, and then holds Lᵀ.
    pub upper: Matrix,
    pub lower: Matrix,
    reciprocals: Vec<f64>,
    row: Vec<f64>,
}

impl Cholesky {
    pub fn new(width: Width, gram: Matrix) -> Self {
        let mut factor = Cholesky { upper: gram, ..Cholesky::default() };
        vectorized!(width, |simd| factor.factorise(simd, 0.0));
        factor
    }

    /// Factorises `upper`. Pivots that rounding would take are kept positive, so it cannot fail. Returns the
    /// least pivot, as a share of its diagonal entry or of `least_diagonal`.
    #[inline(always)]
    pub fn factorise<S: Simd>(&mut self, simd: S, least_diagonal: f64) -> f64 {
        let (rank, mut least) = (self.upper.rows(), 1.0);
        self.lower.reshape(rank, rank);
        self.reciprocals.resize(rank, 0.0);
        for i in 0..rank {
            self.upper.row(i).clone_into(&mut self.row);
            let (row, factors) = (&mut self.row[..], self.lower.row(i));
            let diagonal = row[i];
            self.upper.add_rows(simd, 0..i, |k| -factors[k], i, row);
            row[i] = greater(row[i], 1e-15 * diagonal);
            // A pivot that is not a number counts as none.
            least = lesser(least, greater(row[i] / greater(diagonal, least_diagonal), 0.0));
            let own = 1.0 / row[i].sqrt();
            for (j, (to, from)) in self.upper.row_mut(i).iter_mut().zip(&*row).enumerate() {
                *to = if j < i { 0.0 } else { from * own };
            }
            (i..rank).for_each(|j| self.lower.row_mut(j)[i] = row[j] * own);
            self.reciprocals[i] = own;
        }
        least
    }

    pub fn rank(&self) -> usize {
        self.reciprocals.len()
    }

    pub fn log_determinant(&self) -> f64 {
        -2.0 * self.reciprocals.iter().map(|reciprocal| reciprocal.ln()).sum::<f64>()
    }

    /// L⁻¹ times `values`, which may be only the first few: from products with the rows to coordinates.
    #[inline(always)]
    pub fn forward<S: Simd>(&self, simd: S, values: &mut [f64]) {
        for (i, reciprocal) in self.reciprocals.iter().enumerate().take(values.len()) {
            values[i] = (values[i] - simd.dot(&values[..i], self.lower.row(i))) * reciprocal;
        }
    }

    /// L⁻ᵀ times `values`: from coordinates to amounts of the rows.
    #[inline(always)]
    pub fn backward<S: Simd>(&self, simd: S, values: &mut [f64]) {
        for (i, reciprocal) in self.reciprocals.iter().enumerate().rev() {
            values[i] *= reciprocal;
            let amount = values[i];
            simd.add_scaled(&mut values[..i], -amount, self.lower.row(i));
        }
    }

    /// Both steps. Returns the power that the amounts explain.
    #[inline(always)]
    pub fn solve<S: Simd>(&self, simd: S, values: &mut [f64]) -> f64 {
        self.forward(simd, values);
        let explained = simd.dot(values, values);
        self.backward(simd, values);
        explained
    }

    /// Returns L⁻¹.
    pub fn invert(&self, width: Width) -> Matrix {
        let (mut inverse, mut next) = (Matrix::zeros(self.rank(), self.rank()), vec![0.0; self.rank()]);
        vectorized!(width, |simd| for (i, &reciprocal) in self.reciprocals.iter().enumerate() {
            next[..i].fill(0.0);
            inverse.add_rows(simd, 0..i, |k| -reciprocal * self.lower.row(i)[k], 0, &mut next[..i]);
            next[i] = reciprocal;
            inverse.row_mut(i)[..=i].copy_from_slice(&next[..=i]);
        });
        inverse
    }

    /// L⁻¹ times `rows`.
    pub fn divide(&self, width: Width, rows: &Matrix) -> Matrix {
        let (mut out, mut next) = (Matrix::zeros(0, rows.columns()), vec![0.0; rows.columns()]);
        vectorized!(width, |simd| for (i, &reciprocal) in self.reciprocals.iter().enumerate() {
            out.subtract_from(simd, rows.row(i), &self.lower.row(i)[..i], reciprocal, &mut next);
            out.push(&next);
        });
        out
    }
}
