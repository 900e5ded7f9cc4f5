//! Rare components, tested against the covariance of the spectra that hold only the scene's materials.
//!
//! The test only adds components. An abundant material is part of the covariance, which would cancel it.

use nalgebra::{DMatrix, DVector};

use super::channel_design::ChannelDesign;
use super::covariance::{
    CovarianceModel, build_key_weights, clamp_projection, compute_key, compute_threshold,
};
use super::pruning::Role;
use crate::detection::ace::{Ace, compute_squared_score};
use crate::numerics::matrix::Matrix;
use crate::numerics::vector::{Lanes, Width, vectorized};
use crate::subset::{Candidate, Design};

/// Keys of one spectrum differ by less than this between instruction sets.
const KEY_TOLERANCE: f64 = 1e-13;

/// A component that is fitted in another metric than the rest of the model.
#[derive(Clone, Copy)]
pub struct MinorComponent {
    pub candidate: Candidate,
    pub amount: f64,
    pub error: f64,
    /// In nats beyond its threshold.
    pub evidence: f64,
}

/// A `CovarianceModel` prepared for the candidates of the scene's design.
pub struct RareTest {
    ace: Ace,
    /// By candidate: the evidence per unit of t², and the threshold, which is infinite for a member.
    evidence_factors: Vec<f64>,
    thresholds: Vec<f64>,
    key_weights: Vec<f64>,
    leverages: Vec<[f64; 2]>,
}

#[derive(Default)]
pub struct RareWorkspace {
    projections: Matrix,
    leading_channels: Matrix,
    spectrum: Matrix,
    whitened: Matrix,
    power: f64,
    /// By candidate, the evidence beyond the threshold in the spectrum last tested.
    margins: Vec<f64>,
}

impl RareTest {
    pub fn new(
        model: &CovarianceModel,
        prevalences: &[f64],
        design: &ChannelDesign,
        roles: &[Role],
        threshold: f64,
    ) -> Self {
        let design = &design.design;
        let get_threshold = |&row: &usize| match roles[row] {
            Role::Member => f64::INFINITY,
            _ => compute_threshold(prevalences[row], threshold),
        };
        RareTest {
            ace: Ace::new(design.width, &model.whitening, &design.vectors),
            evidence_factors: design
                .rows
                .iter()
                .map(|&row| 0.5 / model.mean_squared_scores[row].max(1e-100))
                .collect(),
            thresholds: design.rows.iter().map(get_threshold).collect(),
            key_weights: build_key_weights(design.dimensions.channels),
            leverages: model.leverages.clone(),
        }
    }

    /// Applies the filters to all rows of `spectra`, before `find_candidate` is called for any of them.
    pub fn filter_spectra(&self, spectra: &Matrix, workspace: &mut RareWorkspace) {
        self.ace.project(spectra, &mut workspace.projections);
        self.ace.whiten_leading_channels(spectra, &mut workspace.leading_channels);
    }

    fn find_leverage(&self, width: Width, spectrum: &[f64]) -> f64 {
        let key = compute_key(width, &self.key_weights, spectrum);
        let first = self.leverages.partition_point(|entry| entry[0] < key - KEY_TOLERANCE);
        self.leverages
            .get(first)
            .filter(|entry| entry[0] <= key + KEY_TOLERANCE)
            .map_or(0.0, |entry| entry[1])
    }

    /// Returns the candidate whose evidence in filtered spectrum `index` most exceeds its threshold.
    pub fn find_candidate(
        &self,
        design: &Design,
        index: usize,
        spectrum: &[f64],
        removed_power: f64,
        workspace: &mut RareWorkspace,
    ) -> Option<Candidate> {
        let (width, leverage) = (design.width, self.find_leverage(design.width, spectrum));
        let RareWorkspace { projections, leading_channels, spectrum: row, whitened, power, margins } =
            workspace;
        margins.resize(design.count(), 0.0);
        let mut exceeds_threshold = |whitened: &[f64]| {
            vectorized!(width, |simd| {
                *power = simd.dot(whitened, whitened) + removed_power * self.ace.white_gain;
                let (mut has_excess, parameters) =
                    (false, self.evidence_factors.iter().zip(&self.thresholds));
                for ((margin, &projection), (factor, threshold)) in
                    margins.iter_mut().zip(projections.row(index)).zip(parameters)
                {
                    *margin = factor
                        * compute_squared_score(clamp_projection(design, projection), *power, leverage)
                        - threshold;
                    has_excess |= *margin > 0.0;
                }
                has_excess
            })
        };
        exceeds_threshold(leading_channels.row(index)).then_some(())?;
        row.reshape(0, design.dimensions.channels);
        row.push(spectrum);
        self.ace.whiten(row, whitened);
        exceeds_threshold(whitened.row(0)).then_some(())?;
        (0..design.count() as Candidate)
            .max_by(|&a, &b| margins[usize::from(a)].total_cmp(&margins[usize::from(b)]))
    }

    /// Fits `candidates` to the spectrum in which one was just found, by generalized least squares.
    /// Those whose amounts have a sign that is not allowed are left out.
    pub fn fit_components(
        &self,
        design: &Design,
        index: usize,
        mut candidates: Vec<Candidate>,
        workspace: &RareWorkspace,
    ) -> Vec<MinorComponent> {
        while !candidates.is_empty() {
            let (size, direction) =
                (candidates.len(), |i: usize| self.ace.directions.row(candidates[i].into()));
            let gram = DMatrix::from_fn(size, size, |i, j| {
                vectorized!(design.width, |simd| simd.dot(direction(i), direction(j)))
            });
            let Some(inverse) = gram.cholesky().map(|factor| factor.inverse()) else { break };
            let projections =
                DVector::from_fn(size, |i, _| workspace.projections.row(index)[usize::from(candidates[i])]);
            let amounts = &inverse * &projections;
            if design.nonnegative && amounts.min() <= 0.0 {
                candidates.remove(amounts.imin());
                continue;
            }
            let variance =
                (workspace.power - amounts.dot(&projections)).max(0.0) / design.dimensions.channels as f64;
            let build_component = |(i, &candidate): (usize, &Candidate)| {
                let factor = self.ace.inverse_norms[usize::from(candidate)];
                let (amount, error) = (factor * amounts[i], factor * (variance * inverse[(i, i)]).sqrt());
                MinorComponent {
                    candidate,
                    amount,
                    error,
                    evidence: workspace.margins[usize::from(candidate)],
                }
            };
            return candidates.iter().enumerate().map(build_component).collect();
        }
        Vec::new()
    }
}
