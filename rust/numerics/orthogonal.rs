//! Unit vectors, and Gram-Schmidt.

use pulp::Simd;

use super::matrix::Matrix;
use super::vector::{Lanes, scale};

/// Rows of a basis taken out in one pass.
const AT_ONCE: usize = 16;

/// Whether a sum of squares is finite and far from overflow and underflow.
#[inline(always)]
pub fn is_ordinary(square: f64) -> bool {
    (1e-200..1e200).contains(&square)
}

/// One over the norm of `values`, whatever their units; 0 if they have no direction.
#[inline(always)]
pub fn inverse_norm<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let square = simd.dot(values, values);
    if is_ordinary(square) {
        return 1.0 / square.sqrt();
    }
    let factor = 1.0 / values.iter().fold(0.0, |most: f64, value| most.max(value.abs()));
    if !(factor.is_finite() && factor > 0.0) {
        return 0.0;
    }
    factor / values.iter().map(|value| (value * factor).powi(2)).sum::<f64>().sqrt()
}

/// Scales a vector to unit norm, and returns the factor; 0 if it has no direction.
#[inline(always)]
pub fn normalise<S: Simd>(simd: S, values: &mut [f64]) -> f64 {
    let factor = inverse_norm(simd, values);
    if factor > 0.0 {
        scale(values, factor);
    }
    factor
}

/// Adds to `basis` the direction that `values` has beside it, if that is at least the share `least` of it.
#[inline(always)]
pub fn extend<S: Simd>(simd: S, basis: &mut Matrix, values: &mut [f64], least: f64) {
    normalise(simd, values);
    let left = orthogonalise(simd, basis, values, &mut vec![0.0; basis.rows()]);
    if left >= least {
        scale(values, 1.0 / left);
        basis.push(values);
    }
}

/// Takes `basis` out of the unit vector `values`, adding what it took to `coordinates`, and returns the norm
/// that is left. Where much went, a second pass removes what the first one's rounding put back.
#[inline(always)]
pub fn orthogonalise<S: Simd>(simd: S, basis: &Matrix, values: &mut [f64], coordinates: &mut [f64]) -> f64 {
    orthogonalise_further(simd, (basis, 0), values, coordinates)
}

/// The same for a vector from which the rows before `done` have been taken out already.
#[inline(always)]
pub fn orthogonalise_further<S: Simd>(
    simd: S,
    (basis, done): (&Matrix, usize),
    values: &mut [f64],
    coordinates: &mut [f64],
) -> f64 {
    let (mut shares, mut left) = ([0.0; AT_ONCE], 0.0);
    for start in [done, 0] {
        for first in (start..basis.rows()).step_by(AT_ONCE) {
            let rows = first..basis.rows().min(first + AT_ONCE);
            for i in rows.clone() {
                shares[i - first] = simd.dot(values, basis.row(i));
                coordinates[i] += shares[i - first];
            }
            basis.add_rows(simd, rows, |i| -shares[i - first], 0, values);
        }
        left = simd.dot(values, values);
        if left > 0.5 {
            break;
        }
    }
    left.sqrt()
}
