//! The stable least-squares fit of one model, by modified Gram-Schmidt.

use pulp::Simd;

use super::design::Design;
use super::tile::Spectrum;
use super::{Candidate, DEPENDENT};
use crate::numerics::matrix::Matrix;
use crate::numerics::vector::{Lanes, scale, vectorized};

#[derive(Default)]
pub struct Fit {
    /// An orthonormal row per member, then the residual.
    pub basis: Matrix,
    /// Row q gives the q-th row of `basis` from members 0..=q: the inverse of the Cholesky factor.
    pub inverse: Matrix,
    /// The spectrum's coordinates in `basis`.
    pub shares: Vec<f64>,
    pub amounts: Vec<f64>,
    /// Not below the spectrum's floor.
    pub rss: f64,
}

impl Fit {
    /// Makes the basis of `members`, and tells whether they are independent.
    pub fn factorise(&mut self, design: &Design, members: &[Candidate]) -> bool {
        vectorized!(design.width, |simd| self.factorise_with(simd, design, members))
    }

    #[inline(always)]
    fn factorise_with<S: Simd>(&mut self, simd: S, design: &Design, members: &[Candidate]) -> bool {
        let size = members.len();
        self.basis.reshape(size + 1, design.vectors.columns());
        self.inverse.reshape(size, size.next_multiple_of(8));
        for (q, &member) in members.iter().enumerate() {
            self.basis.row_mut(q).copy_from_slice(design.vectors.row(member.into()));
            self.inverse.row_mut(q).fill(0.0);
            self.inverse.row_mut(q)[q] = 1.0;
        }
        for q in 0..size {
            let direction = self.basis.row_mut(q);
            let square = simd.dot(direction, direction);
            if square < 0.1 * DEPENDENT {
                return false;
            }
            scale(direction, 1.0 / square.sqrt());
            scale(self.inverse.row_mut(q), 1.0 / square.sqrt());
            for later in q + 1..size {
                let (vector, direction) = self.basis.row_pair(later, q);
                let share = simd.remove(vector, direction);
                let (row, pivot) = self.inverse.row_pair(later, q);
                simd.add_scaled(row, -share, pivot);
            }
        }
        let inflation = |i: usize| (i..size).map(|q| self.inverse.row(q)[i].powi(2)).sum::<f64>();
        (0..size).all(|i| inflation(i) * DEPENDENT <= 1.0)
    }

    /// Fits a spectrum with the members last factorised.
    pub fn solve(&mut self, design: &Design, spectrum: Spectrum) {
        let size = self.inverse.rows();
        self.basis.row_mut(size).copy_from_slice(spectrum.coordinates);
        self.shares.clear();
        self.amounts.clear();
        self.amounts.resize(size, 0.0);
        let left = vectorized!(design.width, |simd| {
            for q in 0..size {
                let (residual, direction) = self.basis.row_pair(size, q);
                self.shares.push(simd.remove(residual, direction));
                simd.add_scaled(&mut self.amounts, self.shares[q], self.inverse.row(q));
            }
            simd.dot(self.basis.row(size), self.basis.row(size))
        });
        self.rss = (spectrum.totals.outside + left).max(spectrum.totals.floor);
    }

    /// Both steps. Tells whether the members are independent.
    pub fn run(&mut self, design: &Design, members: &[Candidate], spectrum: Spectrum) -> bool {
        let is_independent = self.factorise(design, members);
        if is_independent {
            self.solve(design, spectrum);
        }
        is_independent
    }
}
