//! Rows of unit length, orthonormal rows, and what lies outside them.

use crate::numerics::matrix::Matrix;
use crate::numerics::orthogonal::{extend, inverse_norm};
use crate::numerics::product::Panels;
use crate::numerics::vector::{Lanes, Width, vectorized};

/// A row of unit length that lies closer than this to the rows before it depends on them.
const DEPENDENT: f64 = 1e-13;
/// Rows that are worked on together, while they are in the cache.
pub const GROUP: usize = 16;

/// Fills the row-major `out` with `rows`, scaled to unit length.
pub fn unit_rows(width: Width, rows: &[&[f64]], out: &mut [f64]) {
    vectorized!(width, |simd| for (place, row) in rows.iter().enumerate() {
        let factor = inverse_norm(simd, row);
        for (out, value) in out[place * row.len()..].iter_mut().zip(*row) {
            *out = factor * value;
        }
    })
}

/// Orthonormal rows that span `rows`, by Gram-Schmidt. A row that depends on earlier ones adds none.
pub fn basis(width: Width, rows: &[&[f64]], channels: usize) -> Matrix {
    let (mut basis, mut rest) = (Matrix::zeros(0, channels), vec![0.0; channels]);
    vectorized!(width, |simd| for row in rows {
        rest.copy_from_slice(row);
        extend(simd, &mut basis, &mut rest, DEPENDENT);
    });
    basis
}

/// Fills the first rows of `out` with what lies outside `span` of `parts`, in units of their spectra's
/// lengths.
///
/// Only rows with over `least` power are kept. Returns their places, and how many spectra are not zero.
pub fn outside(
    width: Width,
    spectra: &[&[f64]],
    parts: &[&[f64]],
    span: &Matrix,
    least: f64,
    out: &mut [f64],
) -> (Vec<usize>, usize) {
    let (channels, panels) = (span.columns(), Panels::new(span));
    let (mut places, mut nonzero) = (Vec::with_capacity(parts.len()), 0);
    let mut amounts = Matrix::zeros(GROUP, span.rows());
    for (number, group) in parts.chunks(GROUP).enumerate() {
        panels.apply(width, group, &mut amounts, 0, group[0].as_ptr().cast());
        vectorized!(width, |simd| for (row, part) in group.iter().enumerate() {
            let place = number * GROUP + row;
            let factor = inverse_norm(simd, spectra[place]);
            nonzero += usize::from(factor > 0.0);
            let rest = &mut out[places.len() * channels..][..channels];
            span.subtract_from(simd, part, &amounts.row(row)[..span.rows()], factor, rest);
            if simd.dot(rest, rest) > least {
                places.push(place);
            }
        });
    }
    (places, nonzero)
}
