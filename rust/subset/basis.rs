//! Orthonormal bases of the fixed terms and of the candidates, by Gram-Schmidt.

use pulp::Simd;

use crate::numerics::matrix::Matrix;
use crate::numerics::orthogonal::{normalise, orthogonalise, orthogonalise_further};
use crate::numerics::product::Panels;
use crate::numerics::vector::{Lanes, scale};

/// What is left of a unit vector inside a span, by rounding alone.
const ROUNDING: f64 = 1e-14;
/// A unit vector closer than this to the span of the fixed terms lies in it.
pub const IN_FIXED_TERMS: f64 = 1e-9;

/// Orthonormal rows, also laid out for products with many spectra.
pub struct Basis {
    pub rows: Matrix,
    pub panels: Panels,
}

impl Basis {
    pub fn new(rows: Matrix) -> Self {
        Basis { panels: Panels::new(&rows), rows }
    }
}

/// The terms in every model.
#[derive(Clone)]
pub struct Fixed {
    /// Orthonormal rows that span them.
    pub basis: Matrix,
    /// Each term's amount in a vector of unit norm; zero if it depends on those before it.
    pub units: Vec<f64>,
    /// A row per term, from coordinates in `basis` to how many units of it there are.
    pub to_amount: Matrix,
    /// A row per term: how much of it one unit of each candidate brings along.
    pub carried: Matrix,
}

impl Fixed {
    /// The first terms may be `known` already, as the first so many of others. Their rows are not read then.
    #[inline(always)]
    pub fn new<S: Simd>(
        simd: S,
        terms: &mut Matrix,
        known: Option<(&Fixed, usize)>,
        candidates: usize,
    ) -> Self {
        let (count, mut basis) = (terms.rows(), Matrix::zeros(0, terms.columns()));
        basis.reserve(count);
        let (mut to_amount, mut units) = (Matrix::zeros(count, count), vec![0.0; count]);
        if let Some((others, shared)) = known {
            units[..shared].copy_from_slice(&others.units[..shared]);
            let rank = units.iter().filter(|&&unit| unit > 0.0).count();
            (0..rank).for_each(|row| basis.push(others.basis.row(row)));
            for term in 0..shared {
                to_amount.row_mut(term)[..rank].copy_from_slice(&others.to_amount.row(term)[..rank]);
            }
        }
        let mut coordinates = vec![0.0; count];
        for term in known.map_or(0, |(_, shared)| shared)..count {
            let values = terms.row_mut(term);
            coordinates.fill(0.0);
            let factor = normalise(simd, values);
            let left = orthogonalise(simd, &basis, values, &mut coordinates);
            if factor > 0.0 && left >= IN_FIXED_TERMS {
                for earlier in 0..term {
                    let row = to_amount.row_mut(earlier);
                    row[basis.rows()] = -simd.dot(&coordinates, row) / left;
                }
                (to_amount.row_mut(term)[basis.rows()], units[term]) = (1.0 / left, factor);
                scale(values, 1.0 / left);
                basis.push(values);
            }
        }
        Fixed { basis, units, to_amount, carried: Matrix::zeros(count, candidates) }
    }

    pub fn count(&self) -> usize {
        self.to_amount.rows()
    }
}

/// Extends the basis `fixed` to span `vectors` too, which are orthogonal to it. Returns it with their
/// coordinates in its new rows, which are triangular.
#[inline(always)]
pub fn factorise<S: Simd>(simd: S, fixed: &Matrix, mut vectors: Matrix) -> (Matrix, Matrix) {
    let (count, given, mut basis) = (vectors.rows(), fixed.rows(), Matrix::zeros(0, vectors.columns()));
    basis.reserve(given + count);
    (0..given).for_each(|row| basis.push(fixed.row(row)));
    let mut square = Matrix::zeros(count, given + count);
    for j in 0..count {
        let values = vectors.row_mut(j);
        let left = orthogonalise_further(simd, (&basis, given), values, square.row_mut(j));
        if left > ROUNDING {
            square.row_mut(j)[basis.rows()] = left;
            scale(values, 1.0 / left);
            basis.push(values);
        }
    }
    let mut coordinates = Matrix::zeros(0, basis.rows() - given);
    coordinates.reserve(count);
    (0..count).for_each(|j| coordinates.push(&square.row(j)[given..basis.rows()]));
    (basis, coordinates)
}
