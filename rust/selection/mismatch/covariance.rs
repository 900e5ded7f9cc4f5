//! The covariance of the spectra that hold only a scene's members, and how often each candidate stands out of it.
//!
//! Cost: Nm² for N spectra, in each of a few rounds that remove the spectra in which a candidate stands out.

use super::pruning::Role;
use crate::detection::ace::{Ace, Scatter, compute_squared_score};
use crate::numerics::matrix::Matrix;
use crate::numerics::parallel::{Halt, Interrupted};
use crate::numerics::vector::{Lanes, Width, scale, vectorized};
use crate::subset::Design;

/// Times the threshold: the evidence that establishes a candidate as present in the scene.
pub const STRONG_EVIDENCE_FACTOR: f64 = 2.0;
/// In nats, what an established candidate needs beyond the code length of its prevalence.
const PREVALENCE_MARGIN: f64 = 1.25;
const MAX_TRAINING_ROUNDS: usize = 12;

pub struct CovarianceModel {
    /// The inverse Cholesky factor of the training spectra's scatter matrix.
    pub whitening: Matrix,
    /// By library row, the mean t² of the training spectra.
    pub mean_squared_scores: Vec<f64>,
    /// The key and the leverage of each training spectrum, by rising key.
    pub leverages: Vec<[f64; 2]>,
}

/// Spectra at unit norm in the coordinates of the scene's design.
pub struct Sample {
    pub spectra: Matrix,
    pub norms: Vec<f64>,
    /// The share of each that de-noising removed.
    pub removed_powers: Vec<f64>,
    /// The power of the `always` components in each, in the same units.
    pub always_powers: Vec<f64>,
}

/// A spectrum's key is its product with these, and identifies it among the training spectra.
pub fn build_key_weights(channel_count: usize) -> Vec<f64> {
    (1..=channel_count)
        .map(|channel| (channel as f64).powi(2).sin() / (channel_count as f64).sqrt())
        .collect()
}

/// The threshold of a candidate with strong evidence in the share `prevalence` of a scene's spectra.
pub fn compute_threshold(prevalence: f64, threshold: f64) -> f64 {
    (PREVALENCE_MARGIN - prevalence.ln()).min(STRONG_EVIDENCE_FACTOR * threshold)
}

/// Zero for a projection whose sign `design` does not allow.
#[inline(always)]
pub fn clamp_projection(design: &Design, projection: f64) -> f64 {
    if design.nonnegative && projection < 0.0 { 0.0 } else { projection }
}

impl CovarianceModel {
    /// Trains on the spectra flagged in `is_training`, and removes those in which a candidate stands out,
    /// until none does. Returns the model and the prevalence of each library row, or `None` if
    /// no more spectra than channels remain.
    pub fn train(
        design: &Design,
        roles: &[Role],
        sample: &Sample,
        mut is_training: Vec<bool>,
        threshold: f64,
        halt: &Halt,
    ) -> Result<Option<(Self, Vec<f64>)>, Interrupted> {
        let (width, channel_count, count) = (design.width, design.dimensions.channels, sample.norms.len());
        let mut sorted_norms = sample.norms.clone();
        let median_norm = *sorted_norms.select_nth_unstable_by(count / 2, f64::total_cmp).1;
        let (mut spectra, mut removed_powers) = (sample.spectra.clone(), sample.removed_powers.clone());
        for index in 0..count {
            // An outlier of any size must not round the other spectra away.
            let factor = (sample.norms[index] / median_norm).min(100.0);
            scale(spectra.row_mut(index), factor);
            removed_powers[index] *= factor * factor;
        }
        let rows: Vec<&[f64]> =
            (0..count).filter(|&index| is_training[index]).map(|index| spectra.row(index)).collect();
        if rows.len() <= channel_count {
            return Ok(None);
        }
        let mut scatter = Scatter::new(width, &rows, channel_count);
        let white_power = removed_powers.iter().sum::<f64>() / channel_count as f64;
        for round in 1.. {
            halt.check()?;
            let whitening = scatter.compute_whitening(width, white_power);
            let scores = Scores::new(design, &whitening, &spectra, &removed_powers, &is_training);
            let prevalences = scores.estimate_prevalences(design, roles, threshold);
            let limits: Vec<f64> = prevalences
                .iter()
                .map(|&prevalence| compute_threshold(prevalence, threshold).max(threshold))
                .collect();
            let has_target = |index: usize| {
                let mut tested =
                    (0..design.count()).filter(|&candidate| roles[design.rows[candidate]] != Role::Member);
                tested.any(|candidate| scores.evidence.row(index)[candidate] >= limits[candidate])
            };
            let outliers: Vec<usize> =
                (0..count).filter(|&index| is_training[index] && has_target(index)).collect();
            if outliers.is_empty() || round == MAX_TRAINING_ROUNDS {
                let weights = build_key_weights(channel_count);
                let mut leverages: Vec<[f64; 2]> = (0..count)
                    .filter(|&index| is_training[index])
                    .map(|index| {
                        [compute_key(width, &weights, sample.spectra.row(index)), scores.powers[index]]
                    })
                    .collect();
                leverages.sort_unstable_by(|a, b| a[0].total_cmp(&b[0]));
                let expand = |values: &[f64]| {
                    let mut by_row = vec![0.0; roles.len()];
                    design.rows.iter().zip(values).for_each(|(&row, &value)| by_row[row] = value);
                    by_row
                };
                let (mean_squared_scores, prevalences) = (expand(&scores.mean_squares), expand(&prevalences));
                return Ok(Some((
                    CovarianceModel { whitening, mean_squared_scores, leverages },
                    prevalences,
                )));
            }
            if scatter.spectrum_count - outliers.len() <= channel_count {
                break;
            }
            for index in outliers {
                scatter.remove_spectrum(width, spectra.row(index));
                is_training[index] = false;
            }
        }
        Ok(None)
    }
}

pub fn compute_key(width: Width, weights: &[f64], spectrum: &[f64]) -> f64 {
    vectorized!(width, |simd| simd.dot(weights, spectrum))
}

/// The ACE evidence of every candidate in every spectrum of a sample.
struct Scores {
    evidence: Matrix,
    mean_squares: Vec<f64>,
    powers: Vec<f64>,
}

impl Scores {
    fn new(
        design: &Design,
        whitening: &Matrix,
        spectra: &Matrix,
        removed_powers: &[f64],
        is_training: &[bool],
    ) -> Self {
        let ace = Ace::new(design.width, whitening, &design.vectors);
        let (mut evidence, mut whitened) = (Matrix::default(), Matrix::default());
        ace.project(spectra, &mut evidence);
        ace.whiten(spectra, &mut whitened);
        let (mut mean_squares, mut powers) = (vec![0.0; design.count()], Vec::new());
        let weight = 1.0 / is_training.iter().filter(|&&flag| flag).count() as f64;
        vectorized!(design.width, |simd| {
            for index in 0..spectra.rows() {
                powers.push(simd.dot(whitened.row(index), whitened.row(index)));
                let (leverage, weight) =
                    if is_training[index] { (powers[index], weight) } else { (0.0, 0.0) };
                let power = powers[index] + removed_powers[index] * ace.white_gain;
                for (value, mean) in evidence.row_mut(index).iter_mut().zip(&mut mean_squares) {
                    let square = compute_squared_score(*value, power, leverage);
                    *mean += weight * square;
                    *value = if clamp_projection(design, *value) == 0.0 { 0.0 } else { square };
                }
            }
            // De-noised spectra score far below noise, whose mean t² is one over the channel count.
            if removed_powers[0] > 0.0 {
                mean_squares.iter_mut().for_each(|mean| *mean = mean.max(1.0 / spectra.columns() as f64));
            }
            for index in 0..spectra.rows() {
                evidence
                    .row_mut(index)
                    .iter_mut()
                    .zip(&mean_squares)
                    .for_each(|(value, mean)| *value /= 2.0 * mean + 1e-300);
            }
        });
        Scores { evidence, mean_squares, powers }
    }

    /// For each candidate, the share of the spectra in which its evidence is the largest and strong.
    fn estimate_prevalences(&self, design: &Design, roles: &[Role], threshold: f64) -> Vec<f64> {
        let mut prevalences = vec![0.0; design.count()];
        for index in 0..self.evidence.rows() {
            let values = self.evidence.row(index).iter().zip(&design.rows).enumerate();
            let strong = values.filter(|&(_, (&value, &row))| {
                value > STRONG_EVIDENCE_FACTOR * threshold && roles[row] != Role::Member
            });
            if let Some((candidate, _)) = strong.max_by(|a, b| a.1.0.total_cmp(b.1.0)) {
                prevalences[candidate] += 1.0 / self.evidence.rows() as f64;
            }
        }
        prevalences
    }
}
