//! Runs the search on a tile of spectra, and gives each spectrum that needs it to the mismatch test.

use std::sync::Arc;

use super::channel_design::ChannelDesign;
use super::channel_fit::Problem;
use super::evidence::compute_component_evidence;
use super::model::Model;
use super::pruning::{Pruner, Role};
use super::report::{compute_code_length, write_model};
use super::scene::{MismatchTest, Prepared, Screening};
use super::screen::Screen;
use super::structure::{CERTAIN_SCORE, SUSPECT_SCORE};
use super::subject::{Placement, Subject};
use crate::numerics::matrix::Matrix;
use crate::numerics::parallel::{Halt, Interrupted};
use crate::selection::sampling::is_constant;
use crate::subset::{
    self, Design, Explanation, Fits, Gaps, Input, Listed, Plan, Runner, Search, Status, Taps, Threshold, Tile,
};

/// Spectra that are loaded together. Their vectors stay in the second-level cache.
const BATCH_SIZE: usize = 64;
/// In nats, what a candidate must gain in the fit without restrictions: about its cost under nMDL.
const RELAXED_THRESHOLD: f64 = 3.0;

#[derive(Default)]
pub struct Workspace {
    pub search: subset::Workspace,
    model: Model,
    gaps: Gaps,
    tile: Tile,
    /// The design of the last spectrum with gaps or spikes: scenes often lack the same channels throughout.
    masked: Option<ChannelDesign>,
    taps: Taps,
    screen: Screen,
}

#[derive(Clone, Copy)]
pub struct Stage<'a> {
    pub plan: &'a Plan,
    pub test: &'a MismatchTest,
    pub screening: Screening,
    pub input: Input<'a>,
    pub halt: &'a Halt<'a>,
}

pub struct ResidualMeasure {
    pub is_correlated: bool,
    pub is_uneven: bool,
    pub variance: f64,
    /// The sum of squares of the whitened spectrum.
    pub power: f64,
}

/// Takes a spectrum to be tested, the model to select into, the fits, and the spectrum's index in those.
pub type Visitor<'a> = &'a mut dyn FnMut(Subject, &mut Model, &mut Fits, usize);

impl Stage<'_> {
    pub fn select(self, spectra: &[usize], workspace: &mut Workspace) -> Result<Fits, Interrupted> {
        self.select_and_observe(spectra, workspace, &mut |_, _| ())
    }

    /// `observe` sees each model that the test selects. A spectrum's last one is that reported.
    fn select_and_observe(
        self,
        spectra: &[usize],
        workspace: &mut Workspace,
        observe: &mut dyn FnMut(Subject, &mut Model),
    ) -> Result<Fits, Interrupted> {
        let mut displaced = Vec::new();
        let mut fits = self.visit_spectra(spectra, workspace, &mut |subject, model, fits, at| {
            let count_others = |fits: &Fits| {
                fits.members(at)
                    .iter()
                    .filter(|&&row| subject.prepared.roles[usize::from(row)] == Role::Other)
                    .count()
            };
            let other_count = subject.prepared.background_plan.as_ref().map(|_| count_others(fits));
            if self.select_model(subject, model, fits, at) {
                observe(subject, model);
            }
            if other_count.is_some_and(|count| count > 0 && count_others(fits) == 0) {
                displaced.push(at);
            }
        })?;
        // Within limits on amounts, only a search can find what the rejected candidates stood in for.
        if !displaced.is_empty()
            && let Some(plan) = &self.test.prepare(self.plan).background_plan
        {
            let indices: Vec<usize> = displaced.iter().map(|&at| spectra[at]).collect();
            let workspace = &mut Workspace::default();
            let retried = Stage { plan, ..self }.select_and_observe(&indices, workspace, observe)?;
            for (from, &at) in displaced.iter().enumerate() {
                fits.replace(at, &retried, from);
                fits.misfit[at] = retried.misfit[from];
            }
            fits.close_gaps();
        }
        Ok(fits)
    }

    /// Whether forward selection from the scene's members replaces the search. Shifts and spikes are found
    /// by the search, and limits on amounts need it.
    fn starts_from_members(self) -> bool {
        let options = &self.plan.options;
        options.search == Search::Exchange
            && !self.test.members().is_empty()
            && options.reach.is_none()
            && !options.reject_spikes
    }

    pub fn nominate(
        self,
        subject: Subject,
        model: &mut Model,
        fits: &Fits,
        at: usize,
    ) -> Option<subset::Candidate> {
        model.nominate(
            subject,
            self.test.scene.as_ref(),
            (!self.starts_from_members()).then(|| fits.members(at)),
        )
    }

    /// Whether the options may have kept the search from a model that the library has.
    fn is_search_restricted(self) -> bool {
        let design = &self.plan.design;
        self.plan.options.max_components.is_some()
            || design.is_grouped
            || design.limits.is_some()
            || design.search == Search::Stepwise
    }

    /// Whether forward selection without those restrictions leaves noise. The search's structured residual
    /// is then no mismatch, and its result stands.
    fn is_library_sufficient(self, subject: Subject, model: &mut Model, fits: &Fits, at: usize) -> bool {
        if subject.is_constant {
            return false;
        }
        self.nominate(subject, model, fits, at);
        model.fit.sweep.lift_group_constraints();
        let pruner = Pruner { threshold: RELAXED_THRESHOLD, ..model.build_pruner(subject) };
        while pruner.grow(&mut model.fit).is_some() {}
        model.fit.measure_structure(subject.problem).score() <= self.get_min_score()
    }

    /// The structure score above which a spectrum is tested, where there is no scene.
    fn get_min_score(self) -> f64 {
        if self.screening.is_noise_verified { CERTAIN_SCORE } else { SUSPECT_SCORE }
    }

    /// Returns whether the model was tested, and not left as the search found it.
    fn select_model(self, subject: Subject, model: &mut Model, fits: &mut Fits, at: usize) -> bool {
        if self.test.scene.is_none()
            && self.is_search_restricted()
            && self.is_library_sufficient(subject, model, fits, at)
        {
            self.nominate(subject, model, fits, at);
            fits.misfit[at] = model.measure_misfit(subject);
            return false;
        }
        let last = self.nominate(subject, model, fits, at);
        model.prune(subject, last);
        model.add_minor_components(subject);
        if let Threshold::Nats(delta) = self.plan.options.threshold
            && model.iter_components().count() > 0
            && compute_code_length(subject, model) >= delta
        {
            model.clear(subject);
        }
        write_model(
            subject,
            model,
            self.test.scene.as_ref().is_some_and(|scene| scene.is_correlated),
            fits,
            at,
        );
        true
    }

    /// Returns the search's fits, after `visit` has seen every spectrum that needs the test.
    pub fn visit_spectra(
        self,
        spectra: &[usize],
        workspace: &mut Workspace,
        visit: Visitor,
    ) -> Result<Fits, Interrupted> {
        let Stage { plan, test, input, halt, .. } = self;
        let mut runner = Runner { plan, input, halt, space: &mut workspace.search };
        let is_searched = !self.starts_from_members();
        let mut fits =
            if is_searched { runner.run(spectra)? } else { runner.unfitted(spectra.len(), Status::NoData) };
        fits.misfit = fits
            .status
            .iter()
            .map(|&status| if Status::is_fitted(status) { 0.0 } else { f64::NAN })
            .collect();

        let mut shared = Vec::new();
        for (at, &spectrum) in spectra.iter().enumerate() {
            if (is_searched && !Status::is_fitted(fits.status[at])) || self.is_at_noise_level(&fits, at) {
                continue;
            }
            if !self.load_channels(spectrum, &fits, at, &mut workspace.gaps) {
                continue;
            }
            let is_constant = is_constant(workspace.gaps.values()) && workspace.gaps.values().len() > 2;
            if test.scene.is_none()
                && !is_constant
                && workspace.screen.measure_structure(plan, &workspace.gaps, &fits, at).score()
                    <= self.get_min_score()
            {
                continue;
            }
            let offsets = plan
                .movable
                .as_ref()
                .map(|movable| movable.get_offsets(&fits, at))
                .filter(|&offsets| offsets != [0.0; 2]);
            if offsets.is_none()
                && !workspace.gaps.is_usable.contains(&0)
                && plan.design.has_enough_channels()
            {
                shared.push((at, is_constant));
            } else {
                halt.check()?;
                self.visit_in_own_design(spectrum, offsets, is_constant, workspace, &mut |subject, model| {
                    match subject {
                        Some(subject) => visit(subject, model, &mut fits, at),
                        None => fits.status[at] = Status::TooFewChannels as u8,
                    }
                });
            }
        }
        for batch in shared.chunks(BATCH_SIZE) {
            halt.check()?;
            let (prepared, Workspace { tile, model, .. }) = (test.prepare(plan), &mut *workspace);
            let indices: Vec<usize> = batch.iter().map(|&(at, _)| spectra[at]).collect();
            tile.load(&prepared.design.design, input.spectra, &indices);
            if let Some(rare_test) = &prepared.rare_test {
                rare_test.filter_spectra(&tile.coordinates, &mut model.rare);
            }
            for (index, &(at, is_constant)) in batch.iter().enumerate() {
                let problem = Problem::new(&prepared.design, tile.spectrum(index));
                let (placement, fixed_coordinates) = (Placement::Shared(index), tile.fixed.row(index));
                visit(
                    Subject { prepared, problem, placement, fixed_coordinates, is_constant },
                    model,
                    &mut fits,
                    at,
                );
            }
        }
        fits.close_gaps();
        Ok(fits)
    }

    /// Calls `visit` with the spectrum on the channels that `load_channels` left, or with `None` if those are
    /// too few.
    fn visit_in_own_design(
        self,
        spectrum: usize,
        offsets: Option<[f64; 2]>,
        is_constant: bool,
        workspace: &mut Workspace,
        visit: &mut dyn FnMut(Option<Subject>, &mut Model),
    ) {
        let (prepared, Workspace { gaps, masked, taps, tile, model, .. }) =
            (self.test.prepare(self.plan), workspace);
        let Prepared { options, design: shared, .. } = prepared;
        let indices: Vec<usize> =
            (0..gaps.is_usable.len()).filter(|&index| gaps.is_usable[index] != 0).collect();
        let channels = subset::kept(&gaps.is_usable, &options.channels);
        let wrap = |design| ChannelDesign::new(design, Arc::clone(&shared.transformer));
        let mut design = shared;
        if channels.len() < options.channels.len() {
            if masked.as_ref().is_none_or(|masked| masked.design.channels.list != channels) {
                *masked = options
                    .noise
                    .whitener(&channels)
                    .ok()
                    .map(|whitener| wrap(Design::new(options, channels, whitener)));
            }
            let Some(masked) = masked else { return visit(None, model) };
            design = masked;
        }
        let shifted = self.plan.movable.as_ref().zip(offsets).map(|(movable, offsets)| {
            movable.aim(&design.design, offsets, taps);
            wrap(movable.design(options, &design.design, taps, &Matrix::default()))
        });
        let design = shifted.as_ref().unwrap_or(design);
        if !design.design.has_enough_channels() {
            return visit(None, model);
        }
        tile.load(&design.design, self.input.spectra, &[spectrum]);
        let (problem, placement) = (Problem::new(design, tile.spectrum(0)), Placement::Own(&indices));
        visit(
            Some(Subject { prepared, problem, placement, fixed_coordinates: tile.fixed.row(0), is_constant }),
            model,
        );
    }

    /// Loads a spectrum into `gaps`, with its spikes marked as unusable. Returns whether it has data.
    fn load_channels(self, spectrum: usize, fits: &Fits, at: usize, gaps: &mut Gaps) -> bool {
        let has_data = gaps.find(&self.plan.design, self.input, spectrum);
        fits.spikes.get(at).into_iter().flatten().for_each(|&spike| gaps.is_usable[spike] = 0);
        has_data
    }

    /// The residual variance of a fit.
    #[inline(always)]
    fn compute_variance(self, fits: &Fits, at: usize) -> f64 {
        fits.rss[at] / (self.plan.design.dimensions.freedom() as f64 - f64::from(fits.count[at]))
    }

    #[inline(always)]
    fn is_at_noise_level(self, fits: &Fits, at: usize) -> bool {
        let Screening { low_variance, high_variance, is_relative, .. } = self.screening;
        let unit = if is_relative { fits.power[at] } else { 1.0 };
        (low_variance * unit..high_variance * unit).contains(&self.compute_variance(fits, at))
    }

    /// Measures the search's residual in each spectrum that can be fitted.
    pub fn measure_residuals(
        self,
        spectra: &[usize],
        workspace: &mut Workspace,
    ) -> Result<Vec<ResidualMeasure>, Interrupted> {
        let Stage { plan, input, halt, .. } = self;
        let (fits, mut measures) =
            (Runner { plan, input, halt, space: &mut workspace.search }.run(spectra)?, Vec::new());
        for (at, &spectrum) in
            spectra.iter().enumerate().filter(|&(at, _)| Status::is_fitted(fits.status[at]))
        {
            self.load_channels(spectrum, &fits, at, &mut workspace.gaps);
            let structure = workspace.screen.measure_structure(plan, &workspace.gaps, &fits, at);
            measures.push(ResidualMeasure {
                is_correlated: structure.correlation > SUSPECT_SCORE,
                is_uneven: structure.unevenness > SUSPECT_SCORE,
                variance: self.compute_variance(&fits, at),
                power: fits.power[at],
            });
        }
        Ok(measures)
    }

    /// If the first spectrum is tested for mismatch, lists its model and gives that model's evidence.
    pub fn amend_explanation(
        self,
        explanation: &mut Explanation,
        model_count: usize,
        workspace: &mut Workspace,
    ) -> Result<(), Interrupted> {
        let mut members = None;
        let fits = self.select_and_observe(&[0], workspace, &mut |subject, model| {
            let get_row = |candidate| subject.problem.design.get_row(candidate);
            let entries = compute_component_evidence(subject, model).into_iter();
            members = Some(
                entries
                    .map(|(candidate, evidence, rival)| (get_row(candidate), evidence, rival.map(get_row)))
                    .collect(),
            );
        })?;
        let Some(members) = members else { return Ok(()) };
        explanation.members = members;
        let (models, rows) =
            (&mut explanation.models, fits.members(0).iter().map(|&row| row.into()).collect::<Vec<usize>>());
        if !rows.is_empty() {
            models.retain(|model| model.rows != rows);
            let same_size: Vec<usize> =
                (0..models.len()).filter(|&index| models[index].rows.len() == rows.len()).collect();
            same_size.get(model_count - 1).map(|&index| models.remove(index));
            models.push(Listed {
                rows,
                amounts: fits.amounts(0).to_vec(),
                rss: fits.rss[0],
                code_length: fits.code_length[0],
            });
            models.sort_by(|a, b| a.rows.len().cmp(&b.rows.len()).then(a.rss.total_cmp(&b.rss)));
        }
        Ok(())
    }
}
