//! The dictionary of a scene: the few candidates that shorten the code of its sample as a whole.
//!
//! *Members* are found by backward elimination and then forward selection, on non-negative fits of the sample.
//! *Classes* are the candidates that alone fit some spectra better than all members together, as water does
//! in a scene of land. Cost: about three fits of the sample on the pool for each candidate in the pool.

use std::sync::Arc;

use super::channel_design::ChannelDesign;
use super::channel_fit::{ChannelFit, Problem};
use super::covariance::{STRONG_EVIDENCE_FACTOR, Sample};
use super::pruning::MIN_CHANNEL_COUNT;
use super::scene::Prepared;
use crate::numerics::parallel::{Halt, Interrupted};
use crate::subset::{Candidate, Design, Options, Tile};

/// Elimination starts from so many candidates.
const POOL_SIZE: usize = 24;
/// So many removed candidates are tested again after elimination.
const NOMINEE_COUNT: usize = 3;
/// In nats: the cost of using a candidate in one spectrum, and the mean net gain that makes it a member.
const USAGE_COST: f64 = 2.0;
const MIN_MEAN_GAIN: f64 = 0.7;
/// A member is scored only in the spectra of whose norm it makes up this share.
const MIN_SCORED_SHARE: f64 = 0.1;
/// In a scene that the library explains, a member must also earn that in spectra whose residual it reduces
/// by this log ratio. An absent candidate gains a little in many spectra by absorbing their common mismatch.
const MIN_LOG_RATIO: f64 = 0.4;
/// The share of the sample that a class must fit best, and the share of those spectra's power that it explains.
const MIN_CLASS_PREVALENCE: f64 = 0.005;
const MIN_CLASS_POWER: f64 = 0.25;

fn load_sample(design: &Design, sample: &Sample, indices: std::ops::Range<usize>, tile: &mut Tile) {
    tile.fill(design, indices.len(), |offset, coordinates| {
        coordinates.copy_from_slice(&sample.spectra.row(indices.start + offset)[..coordinates.len()]);
        sample.removed_powers[indices.start + offset]
    });
}

/// The fits of a sample on the current members.
struct Elimination<'a> {
    design: ChannelDesign,
    tile: Tile,
    is_explained: &'a [bool],
    threshold: f64,
    members: Vec<Candidate>,
    fit: ChannelFit,
    fits: Vec<SpectrumFit>,
}

#[derive(Clone, Default)]
struct SpectrumFit {
    /// Each component, its amount, and the log ratio of the `rss` without and with it.
    components: Vec<(Candidate, f64, f64)>,
    rss: f64,
}

impl Elimination<'_> {
    fn refit_spectrum(&mut self, index: usize) {
        let (problem, fit) = (Problem::new(&self.design, self.tile.spectrum(index)), &mut self.fit);
        fit.start(problem);
        fit.fit_candidates(problem, &self.members);
        let (sweep, rss) = (&fit.sweep, fit.get_rss(problem));
        let describe =
            |i: usize| (sweep.members[i], sweep.amounts[i], (sweep.cost_of_removing(i) / rss).ln_1p());
        self.fits[index] = SpectrumFit { components: (0..fit.size()).map(describe).collect(), rss };
    }

    /// The mean net gain of `member`, in nats, counting spectra in which its log ratio exceeds `min_log_ratio`.
    fn compute_mean_gain(&mut self, member: Candidate, min_log_ratio: f64) -> f64 {
        let others: Vec<Candidate> = self.members.iter().copied().filter(|&other| other != member).collect();
        let (freedom, mut total) = (self.design.design.dimensions.freedom() as f64, 0.0);
        for (index, SpectrumFit { components, rss }) in self.fits.iter().enumerate() {
            if !components
                .iter()
                .any(|&(candidate, amount, _)| candidate == member && amount.abs() > MIN_SCORED_SHARE)
            {
                continue;
            }
            let (problem, fit) = (Problem::new(&self.design, self.tile.spectrum(index)), &mut self.fit);
            fit.start(problem);
            fit.fit_candidates(problem, &others);
            let log_ratio = (fit.get_rss(problem) / rss).ln();
            if log_ratio <= min_log_ratio
                || freedom * log_ratio / 2.0 <= USAGE_COST
                || !fit.sweep.can_add(member)
            {
                continue;
            }
            let min_count = if self.is_explained[index] { MIN_CHANNEL_COUNT.min(freedom) } else { 0.0 };
            let gain =
                (freedom / fit.measure_null_inflation(problem, member)).max(min_count) * log_ratio / 2.0;
            if self.is_explained[index] || gain > self.threshold {
                total += (gain - USAGE_COST).clamp(0.0, STRONG_EVIDENCE_FACTOR * self.threshold);
            }
        }
        total / self.fits.len() as f64
    }

    fn is_supported(&mut self, member: Candidate, min_log_ratio: f64) -> bool {
        self.compute_mean_gain(member, min_log_ratio)
            > MIN_MEAN_GAIN + self.threshold / self.fits.len() as f64
    }

    fn refit_sample(&mut self) {
        (0..self.fits.len()).for_each(|index| self.refit_spectrum(index));
    }

    /// The candidates that are most often the best addition to the members, weighted by their log ratios.
    fn nominate_candidates(&mut self, min_log_ratio: f64) -> Vec<Candidate> {
        let mut totals = vec![0.0; self.design.design.count()];
        for index in 0..self.fits.len() {
            let (problem, fit) = (Problem::new(&self.design, self.tile.spectrum(index)), &mut self.fit);
            fit.start(problem);
            fit.fit_candidates(problem, &self.members);
            if let Some((entrant, gain)) = fit.sweep.best_entrant(problem.case(), None, 0.0) {
                let log_ratio = -(-gain / fit.get_rss(problem)).max(f64::EPSILON - 1.0).ln_1p();
                totals[usize::from(entrant)] += (log_ratio - min_log_ratio).max(0.0);
            }
        }
        let mut nominees: Vec<Candidate> = (0..totals.len() as Candidate)
            .filter(|&candidate| totals[usize::from(candidate)] > 0.0 && !self.members.contains(&candidate))
            .collect();
        nominees.sort_by(|&a, &b| totals[usize::from(b)].total_cmp(&totals[usize::from(a)]));
        nominees.truncate(NOMINEE_COUNT);
        nominees
    }

    /// Adds a removed candidate that the final members support, and returns whether there is one. Whether
    /// elimination removes it depends on the order, and so on the sample. No member is removed for it.
    fn restore_member(&mut self, min_log_ratio: f64) -> bool {
        for candidate in self.nominate_candidates(min_log_ratio) {
            self.members.push(candidate);
            self.refit_sample();
            if self.is_supported(candidate, min_log_ratio) {
                return true;
            }
            self.members.pop();
        }
        false
    }

    /// Removes the unsupported member of least summed log ratio, weighted by the root of its share, until all
    /// are supported.
    fn eliminate(&mut self, min_log_ratio: f64, halt: &Halt) -> Result<(), Interrupted> {
        // A removal can only raise the gains of the others, so support is not tested again.
        let is_scene_explained = self.is_explained.contains(&true);
        let mut is_supported = vec![false; self.design.design.count()];
        loop {
            halt.check()?;
            let mut totals = vec![0.0; is_supported.len()];
            let counted =
                self.fits.iter().zip(self.is_explained).filter(|&(_, &flag)| flag || !is_scene_explained);
            for &(candidate, amount, log_ratio) in counted.flat_map(|(fit, _)| &fit.components) {
                totals[usize::from(candidate)] += log_ratio * amount.abs().min(1.0).sqrt();
            }
            let untested = self.members.iter().copied().filter(|&member| !is_supported[usize::from(member)]);
            let Some(weakest) =
                untested.min_by(|&a, &b| totals[usize::from(a)].total_cmp(&totals[usize::from(b)]))
            else {
                return Ok(());
            };
            if self.is_supported(weakest, min_log_ratio) {
                is_supported[usize::from(weakest)] = true;
                continue;
            }
            self.members.retain(|&member| member != weakest);
            for index in 0..self.fits.len() {
                if self.fits[index].components.iter().any(|component| component.0 == weakest) {
                    self.refit_spectrum(index);
                }
            }
        }
    }
}

/// Returns the library rows of the members. `shares` has each row's summed share of the spectra in the
/// search's models, and `is_explained` a flag for each spectrum of `sample`.
pub fn find_members(
    prepared: &Prepared,
    sample: &Sample,
    shares: &[f64],
    is_explained: &[bool],
    halt: &Halt,
) -> Result<Vec<usize>, Interrupted> {
    let mut pool: Vec<usize> = (0..shares.len()).filter(|&row| shares[row] > 0.0).collect();
    pool.sort_by(|&a, &b| shares[b].total_cmp(&shares[a]));
    pool.truncate(POOL_SIZE);
    if pool.is_empty() {
        return Ok(pool);
    }
    let mut options =
        Options { candidates: pool.clone(), groups: Vec::new(), ranges: None, ..prepared.options.clone() };
    options.candidates.sort_unstable();
    let whitener = options.noise.whitener(&options.channels).expect("the plan has the same whitener");
    let design = Design::new(&options, options.channels.clone(), whitener);
    let design = ChannelDesign::new(design, Arc::clone(&prepared.design.transformer));
    let mut tile = Tile::default();
    load_sample(&design.design, sample, 0..is_explained.len(), &mut tile);
    let mut elimination = Elimination {
        members: pool.iter().filter_map(|&row| design.find_candidate(row)).collect(),
        design,
        tile,
        is_explained,
        threshold: prepared.threshold,
        fit: ChannelFit::default(),
        fits: vec![SpectrumFit::default(); is_explained.len()],
    };
    let min_log_ratio = if is_explained.contains(&true) { MIN_LOG_RATIO } else { 0.0 };
    elimination.refit_sample();
    elimination.eliminate(0.0, halt)?;
    if min_log_ratio > 0.0 {
        elimination.eliminate(min_log_ratio, halt)?;
    }
    while elimination.restore_member(min_log_ratio) {
        halt.check()?;
    }
    let mut rows: Vec<usize> =
        elimination.members.iter().map(|&member| elimination.design.get_row(member)).collect();
    rows.sort_unstable();
    Ok(rows)
}

/// Returns the library rows of the classes. Spectra flagged in `is_outlier` are not counted.
pub fn find_classes(
    design: &ChannelDesign,
    sample: &Sample,
    member_rows: &[usize],
    is_outlier: &[bool],
) -> Vec<usize> {
    const BATCH_SIZE: usize = 64;
    let members: Vec<Candidate> = member_rows.iter().filter_map(|&row| design.find_candidate(row)).collect();
    let (count, mut tile, mut fit) = (sample.norms.len(), Tile::default(), ChannelFit::default());
    let mut win_counts = vec![0.0; design.design.count()];
    for first in (0..count).step_by(BATCH_SIZE) {
        load_sample(&design.design, sample, first..count.min(first + BATCH_SIZE), &mut tile);
        for index in (0..tile.len()).filter(|&index| !is_outlier[first + index]) {
            let problem = Problem::new(design, tile.spectrum(index));
            fit.start(problem);
            let Some((nearest, gain)) = fit.sweep.best_entrant(problem.case(), None, 0.0) else { continue };
            fit.fit_candidates(problem, &members);
            let is_dominant = gain > MIN_CLASS_POWER * (1.0 + sample.always_powers[first + index]);
            if is_dominant && 1.0 - gain < fit.sweep.rss && !members.contains(&nearest) {
                win_counts[usize::from(nearest)] += 1.0;
            }
        }
    }
    let is_class = |&index: &usize| win_counts[index] > 1.0 + MIN_CLASS_PREVALENCE * count as f64;
    (0..win_counts.len()).filter(is_class).map(|index| design.design.rows[index]).collect()
}
