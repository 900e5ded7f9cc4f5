//! The adaptive cosine estimator (ACE), with leave-one-out scores for its training spectra.
//!
//! With w a spectrum whitened by the scene's scatter matrix, d a whitened unit signature, and p = w·d, the
//! statistic is t² = p² / ((1 - h)(|w|² - p²)). The leverage h is |w|² for a training spectrum and 0 for
//! any other, so by the Sherman-Morrison formula no spectrum is tested against a matrix that contains it.
//!
//! Cost: Km multiply-adds for the p of K signatures, and m²/2 for |w|².
//! Source: Kraut, Scharf and McWhorter, "Adaptive subspace detectors" (2001).

use crate::numerics::cholesky::Cholesky;
use crate::numerics::elementary::greater;
use crate::numerics::matrix::Matrix;
use crate::numerics::orthogonal::normalise;
use crate::numerics::product::Panels;
use crate::numerics::vector::{Lanes, Width, vectorized};

/// The smallest ridge, as a share of the trace: the scatter matrix of noise-free spectra is singular.
const MIN_RELATIVE_RIDGE: f64 = 1e-13;
/// A larger ridge tolerates more error in a signature, and suppresses clutter less.
const RIDGE_FACTOR: f64 = 1.5;
/// The lower bound on |w|² uses one row in so many of the triangular whitening matrix.
const BOUND_ROW_DIVISOR: usize = 3;

/// The uncentered scatter matrix of spectra. Only the part from the diagonal on is valid.
pub struct Scatter {
    matrix: Matrix,
    pub spectrum_count: usize,
}

impl Scatter {
    pub fn new(width: Width, spectra: &[&[f64]], channel_count: usize) -> Self {
        let mut transposed = Matrix::zeros(channel_count, spectra.len());
        for (block, rows) in spectra.chunks(8).enumerate() {
            for channel in 0..channel_count {
                let targets = &mut transposed.row_mut(channel)[8 * block..];
                targets.iter_mut().zip(rows).for_each(|(target, row)| *target = row[channel]);
            }
        }
        let mut matrix = Matrix::zeros(channel_count, channel_count);
        Panels::new(&transposed).apply_upper(width, &transposed, &mut matrix);
        Scatter { matrix, spectrum_count: spectra.len() }
    }

    pub fn remove_spectrum(&mut self, width: Width, spectrum: &[f64]) {
        self.spectrum_count -= 1;
        vectorized!(width, |simd| for row in 0..self.matrix.rows() {
            simd.add_scaled(self.matrix.row_mut(row), -spectrum[row], spectrum);
        })
    }

    fn factorize(&self, width: Width, ridge: f64) -> Cholesky {
        let mut matrix = self.matrix.clone();
        (0..matrix.rows()).for_each(|row| matrix.row_mut(row)[row] += ridge);
        Cholesky::new(width, matrix)
    }

    /// Returns the inverse Cholesky factor after adding `white_power` and a ridge to the diagonal.
    ///
    /// The ridge is proportional to the median innovation variance times the ratio of channels to spectra, so it vanishes
    /// as the sample grows.
    pub fn compute_whitening(&self, width: Width, white_power: f64) -> Matrix {
        let size = self.matrix.rows();
        let trace: f64 = (0..size).map(|row| self.matrix.row(row)[row]).sum();
        let floor = white_power + MIN_RELATIVE_RIDGE * trace;
        let lower = self.factorize(width, floor).lower;
        let mut variances: Vec<f64> = (0..size).map(|row| lower.row(row)[row].powi(2)).collect();
        let median = *variances.select_nth_unstable_by(size / 2, f64::total_cmp).1;
        self.factorize(width, floor + RIDGE_FACTOR * median * size as f64 / self.spectrum_count as f64)
            .invert(width)
    }
}

pub struct Ace {
    width: Width,
    whitening: Panels,
    leading_rows: Panels,
    leading_row_count: usize,
    /// The whitened power of white noise with a sum of squares of 1.
    pub white_gain: f64,
    /// The whitened signatures at unit norm, and the factor that scaled each to it.
    pub directions: Matrix,
    pub inverse_norms: Vec<f64>,
    filters: Panels,
}

impl Ace {
    /// `whitening` must be lower triangular.
    pub fn new(width: Width, whitening: &Matrix, signatures: &Matrix) -> Self {
        let (size, count) = (whitening.rows(), signatures.rows());
        let panels = Panels::new(whitening);
        let (mut directions, mut filters) = (Matrix::zeros(count, size), Matrix::zeros(count, size));
        panels.apply_to_all(width, signatures, &mut directions);
        let (mut inverse_norms, mut white_gain) = (Vec::with_capacity(count), 0.0);
        vectorized!(width, |simd| {
            for index in 0..count {
                inverse_norms.push(normalise(simd, directions.row_mut(index)));
                let direction = directions.row(index);
                whitening.add_rows(simd, 0..size, |row| direction[row], 0, filters.row_mut(index));
            }
            for row in 0..size {
                white_gain += simd.dot(whitening.row(row), whitening.row(row)) / size as f64;
            }
        });
        let mut leading_rows = whitening.clone();
        leading_rows.reshape(size.div_ceil(BOUND_ROW_DIVISOR), size);
        Ace {
            width,
            whitening: panels,
            leading_row_count: leading_rows.rows(),
            leading_rows: Panels::new(&leading_rows),
            white_gain,
            directions,
            inverse_norms,
            filters: Panels::new(&filters),
        }
    }

    /// Fills a row of `out` with the p of every signature, for each row of `spectra`.
    pub fn project(&self, spectra: &Matrix, out: &mut Matrix) {
        out.reshape(spectra.rows(), self.directions.rows());
        self.filters.apply_to_all(self.width, spectra, out);
    }

    pub fn whiten(&self, spectra: &Matrix, out: &mut Matrix) {
        out.reshape(spectra.rows(), self.directions.columns());
        self.whitening.apply_to_all(self.width, spectra, out);
    }

    /// Computes the leading elements of each w, whose sum of squares is a lower bound on |w|².
    pub fn whiten_leading_channels(&self, spectra: &Matrix, out: &mut Matrix) {
        out.reshape(spectra.rows(), self.leading_row_count);
        self.leading_rows.apply_to_all(self.width, spectra, out);
    }
}

/// Returns t² for the `projection` p and the `power` |w|². A lower bound on `power` gives an upper bound.
#[inline(always)]
pub fn compute_squared_score(projection: f64, power: f64, leverage: f64) -> f64 {
    let square = projection * projection;
    square / greater((1.0 - leverage) * (power - square), 1e-12 * square + 1e-300)
}
