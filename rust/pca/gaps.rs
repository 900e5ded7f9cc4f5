//! What a Gaussian model expects in the channels that a spectrum lacks.

use pulp::Simd;

use super::tile::{Frame, LARGEST};
use crate::numerics::matrix::Matrix;
use crate::numerics::parallel::{Halt, Interrupted};
use crate::numerics::vector::{Lanes, Width, scale, vectorized};

/// Replaces each NaN in the used channels by its expectation, given the inverse of the (m, m) covariance.
///
/// The covariance of the errors of those guesses is added to `doubt`, unless that is empty. Both matrices
/// are in the frame's units. A row with no data stays as it is, and a wild one gets the centre.
pub fn fill_gaps(
    rows: &mut [f64],
    frame: &Frame,
    precision: &[f64],
    doubt: &mut [f64],
    halt: &Halt,
) -> Result<(), Interrupted> {
    let (m, width) = (frame.centre.len(), Width::current());
    let (mut gaps, mut solved_for, mut pulls) = (Vec::new(), Vec::new(), Vec::new());
    let (mut values, mut covariance) = (vec![0.0; m], Matrix::default());
    for group in rows.chunks_mut(16 * m) {
        halt.check()?;
        vectorized!(width, |simd| for row in group.chunks_exact_mut(m) {
            for ((value, raw), centre) in values.iter_mut().zip(&*row).zip(frame.centre) {
                *value = (raw - centre) * frame.scale;
            }
            frame.unused.iter().for_each(|&channel| values[channel] = 0.0);
            find_gaps(&values, &mut gaps);
            if gaps.is_empty() || gaps.len() + frame.unused.len() >= m {
                continue;
            }
            for &gap in &gaps {
                (values[gap], row[gap]) = (0.0, frame.centre[gap]);
            }
            if values.iter().fold(false, |any, value| any | (value.abs() > LARGEST)) {
                continue;
            }
            if gaps != solved_for {
                invert(simd, precision, m, &gaps, &mut covariance);
                solved_for.clone_from(&gaps);
            }
            pulls.clear();
            for &gap in &gaps {
                pulls.push(simd.dot(&values, &precision[gap * m..]));
            }
            for (i, &gap) in gaps.iter().enumerate() {
                row[gap] -= simd.dot(&pulls, covariance.row(i)) / frame.scale;
                if !doubt.is_empty() {
                    gaps.iter()
                        .zip(covariance.row(i))
                        .for_each(|(other, more)| doubt[gap * m + other] += more);
                }
            }
        });
    }
    Ok(())
}

#[inline(always)]
fn find_gaps(values: &[f64], gaps: &mut Vec<usize>) {
    gaps.clear();
    for (word, values) in values.chunks(64).enumerate() {
        let mut found = (0..).zip(values).fold(0, |all, (bit, value)| all | u64::from(value.is_nan()) << bit);
        while found != 0 {
            gaps.push(64 * word + found.trailing_zeros() as usize);
            found &= found - 1;
        }
    }
}

/// The inverse of the part of `precision` among the `gaps`, by Gauss-Jordan elimination in place.
#[inline(always)]
fn invert<S: Simd>(simd: S, precision: &[f64], m: usize, gaps: &[usize], out: &mut Matrix) {
    out.reshape(gaps.len(), gaps.len());
    for (i, &gap) in gaps.iter().enumerate() {
        out.row_mut(i).iter_mut().zip(gaps).for_each(|(cell, other)| *cell = precision[gap * m + other]);
    }
    for i in 0..gaps.len() {
        let pivot = std::mem::replace(&mut out.row_mut(i)[i], 1.0);
        // Where rounding has spoilt the matrix, the gap gets the mean.
        scale(out.row_mut(i), if pivot > 0.0 { 1.0 / pivot } else { 0.0 });
        for other in (0..gaps.len()).filter(|&other| other != i) {
            let (row, pivot_row) = out.row_pair(other, i);
            let share = std::mem::take(&mut row[i]);
            simd.add_scaled(row, -share, pivot_row);
        }
    }
}
