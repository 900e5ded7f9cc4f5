//! The model of one spectrum under mismatch: nomination, pruning, and minor components.

use super::channel_fit::{ChannelFit, Problem};
use super::pruning::{MIN_CHANNEL_COUNT, Pruner, Role};
use super::rare::{MinorComponent, RareTest, RareWorkspace};
use super::scene::Scene;
use super::structure::{UNEXPLAINED_MISFIT, compute_feature_power};
use super::subject::{Placement, Subject};
use super::weighted::WeightedTest;
use crate::numerics::matrix::Matrix;
use crate::numerics::vector::{Lanes, vectorized};
use crate::subset::{Candidate, Spectrum};

/// The spectrum less its minor components.
#[derive(Default)]
pub struct Remainder {
    pub minors: Vec<MinorComponent>,
    coordinates: Vec<f64>,
    cosines: Vec<f64>,
    power: f64,
}

impl Remainder {
    pub fn get_problem<'a>(&'a self, whole: Problem<'a>) -> Problem<'a> {
        if self.minors.is_empty() {
            return whole;
        }
        let spectrum = Spectrum {
            coordinates: &self.coordinates,
            cosines: &self.cosines,
            ranges: None,
            ..whole.spectrum
        };
        Problem { spectrum, power: self.power, ..whole }
    }

    fn subtract_minors(&mut self, whole: Problem) {
        let design = &whole.design.design;
        whole.spectrum.coordinates.clone_into(&mut self.coordinates);
        whole.spectrum.cosines.clone_into(&mut self.cosines);
        vectorized!(design.width, |simd| for minor in &self.minors {
            simd.add_scaled(&mut self.coordinates, -minor.amount, design.vectors.row(minor.candidate.into()));
            simd.add_scaled(&mut self.cosines, -minor.amount, design.gram(minor.candidate));
        });
        self.power = whole.spectrum.totals.outside
            + vectorized!(design.width, |simd| simd.dot(&self.coordinates, &self.coordinates));
    }
}

/// The model last selected: the components of `fit`, which is that of the remainder, and the minor ones.
#[derive(Default)]
pub struct Model {
    pub fit: ChannelFit,
    pub remainder: Remainder,
    pub rare: RareWorkspace,
    /// The misfit before pruning, of the part of the spectrum that candidates have to explain.
    pub initial_misfit: f64,
    feature_power: f64,
    member_rss: f64,
    weighted: WeightedTest,
    /// The scene's members among the candidates of the spectrum's design.
    members: Vec<Candidate>,
    /// The same with the classes, if those were fitted too.
    background: Vec<Candidate>,
    order: Vec<(bool, f64, usize)>,
    differences: Vec<f64>,
    restored: Matrix,
}

impl Model {
    pub fn build_pruner<'a>(&self, subject: Subject<'a>) -> Pruner<'a> {
        Pruner {
            problem: subject.problem,
            threshold: subject.prepared.threshold,
            roles: &subject.prepared.roles,
            is_explained: self.initial_misfit < UNEXPLAINED_MISFIT,
            max_size: subject.problem.design.design.cap(),
            member_rss: self.member_rss,
        }
    }

    /// The components, with their amounts of unit vectors.
    pub fn iter_components(&self) -> impl Iterator<Item = (Candidate, f64)> + Clone {
        let major = self.fit.sweep.members.iter().copied().zip(self.fit.sweep.amounts.iter().copied());
        major.chain(self.remainder.minors.iter().map(|minor| (minor.candidate, minor.amount)))
    }

    /// The share of the spectrum's features, with those of `always`, that the model leaves.
    pub fn measure_misfit(&mut self, subject: Subject) -> f64 {
        let (problem, mut feature_power) = (subject.problem, self.feature_power);
        if subject.prepared.options.n_always > 0 {
            let mut spectrum = problem.spectrum.coordinates[..problem.channel_count()].to_vec();
            feature_power = vectorized!(problem.design.design.width, |simd| {
                subject
                    .iter_always_terms()
                    .for_each(|(coordinate, term)| simd.add_scaled(&mut spectrum, coordinate, term));
                compute_feature_power(simd, &spectrum, &mut self.differences)
            });
        }
        self.compare_feature_power(problem, feature_power)
    }

    fn compare_feature_power(&mut self, whole: Problem, feature_power: f64) -> f64 {
        (self.fit.measure_feature_power(self.remainder.get_problem(whole)) / feature_power.max(1e-300))
            .clamp(0.0, 1.0)
    }

    pub fn clear(&mut self, subject: Subject) {
        self.remainder.minors.clear();
        self.fit.start(subject.problem);
    }

    /// Fits the materials of `scene` and the search's `nominated` rows. Without a search, forward selection
    /// nominates, and the candidate at which it stopped is returned.
    pub fn nominate(
        &mut self,
        subject: Subject,
        scene: Option<&Scene>,
        nominated: Option<&[u16]>,
    ) -> Option<Candidate> {
        let (problem, design) = (subject.problem, subject.problem.design);
        let spectrum = &problem.spectrum.coordinates[..problem.channel_count()];
        self.feature_power = vectorized!(design.design.width, |simd| compute_feature_power(
            simd,
            spectrum,
            &mut self.differences
        ));
        self.members.clear();
        self.background.clear();
        self.members.extend(
            scene.iter().flat_map(|scene| &scene.members).filter_map(|&row| design.find_candidate(row)),
        );
        self.clear(subject);
        (self.initial_misfit, self.member_rss) = (1.0, 1.0);
        if subject.is_constant || !problem.spectrum.totals.has_signal() {
            return None;
        }
        let last = if let Some(rows) = nominated {
            let candidates: Vec<Candidate> =
                rows.iter().filter_map(|&row| design.find_candidate(row.into())).collect();
            self.member_rss = fit_with_members(&mut self.fit, problem, &self.members, &candidates);
            None
        } else {
            self.member_rss = fit_with_members(&mut self.fit, problem, &self.members, &[]);
            if let Some(scene) = scene.filter(|scene| !scene.classes.is_empty()) {
                let rows = scene.members.iter().chain(&scene.classes);
                self.background.extend(rows.filter_map(|&row| design.find_candidate(row)));
                self.fit.fit_candidates(problem, &self.background);
            }
            self.build_pruner(subject).grow(&mut self.fit)
        };
        self.initial_misfit = self.compare_feature_power(problem, self.feature_power);
        last
    }

    /// Prunes the nominated model. Forward selection goes on while its `last` candidate survives.
    pub fn prune(&mut self, subject: Subject, mut last: Option<Candidate>) {
        let pruner = self.build_pruner(subject);
        let mut is_displaced =
            pruner.prune(&mut self.fit, &mut self.order) || self.background.len() > self.members.len();
        for _ in 0..pruner.max_size {
            if !last.is_some_and(|candidate| self.fit.sweep.members.contains(&candidate)) {
                break;
            }
            last = pruner.grow(&mut self.fit);
            is_displaced |= pruner.prune(&mut self.fit, &mut self.order);
        }
        // Each round has fewer other candidates than the last, so this ends.
        while is_displaced && subject.problem.design.design.limits.is_none() {
            let others: Vec<Candidate> = self
                .fit
                .sweep
                .members
                .iter()
                .copied()
                .filter(|candidate| !self.members.contains(candidate))
                .collect();
            fit_with_members(&mut self.fit, subject.problem, &self.members, &others);
            is_displaced = pruner.prune(&mut self.fit, &mut self.order);
        }
    }

    /// Tests for minor components. If there are any, selects the rest of the model on the remainder.
    pub fn add_minor_components(&mut self, subject: Subject) {
        let (whole, pruner) = (subject.problem, self.build_pruner(subject));
        if subject.is_constant || !whole.spectrum.totals.has_signal() {
            return;
        }
        let Some((major, minors)) = (match &subject.prepared.rare_test {
            Some(test) => self.find_rare_components(subject, test),
            None => self.find_weighted_components(pruner, &subject.prepared.weighted_thresholds),
        }) else {
            return;
        };
        let minor_candidates: Vec<Candidate> = minors.iter().map(|minor| minor.candidate).collect();
        self.remainder.minors = minors;
        self.remainder.subtract_minors(whole);
        let problem = self.remainder.get_problem(whole);
        let is_replaced = |candidate: &Candidate| {
            subject.prepared.rare_test.is_some()
                && pruner.roles[whole.design.get_row(*candidate)] == Role::Other
        };
        let retained: Vec<Candidate> = exclude_groups(whole, &major, &minor_candidates)
            .into_iter()
            .filter(|candidate| !is_replaced(candidate))
            .collect();
        let members = exclude_groups(whole, &self.members, &minor_candidates);
        self.member_rss = fit_with_members(&mut self.fit, problem, &members, &retained);
        let max_size = pruner.max_size - minor_candidates.len();
        Pruner { problem, max_size, member_rss: self.member_rss, ..pruner }
            .prune(&mut self.fit, &mut self.order);

        let is_allowed = whole.spectrum.ranges.is_none_or(|ranges| {
            let (candidates, amounts): (Vec<Candidate>, Vec<f64>) = self.iter_components().unzip();
            whole.design.design.keeps_within(ranges, &candidates, amounts.into_iter())
        });
        if !is_allowed {
            self.clear(subject);
            major.iter().for_each(|&candidate| self.fit.add(whole, candidate));
        }
    }

    /// Returns the pruned model and the components that the weighted test adds to it, if it adds any.
    fn find_weighted_components(
        &mut self,
        pruner: Pruner,
        thresholds: &[f64],
    ) -> Option<(Vec<Candidate>, Vec<MinorComponent>)> {
        let (problem, size, mut minors) = (pruner.problem, self.fit.size(), Vec::new());
        // The test estimates the noise from the residual, from which de-noising has removed it.
        if !pruner.is_explained || size == 0 || problem.spectrum.totals.outside > 0.0 {
            return None;
        }
        while self.fit.size() < pruner.max_size
            && self.fit.count_freedom(problem) > MIN_CHANNEL_COUNT
            && self.fit.sweep.rss > problem.min_rss()
            && let Some(minor) = self.weighted.find_component(problem, &mut self.fit, thresholds)
        {
            minors.push(minor);
            self.fit.add(problem, minor.candidate);
        }
        (!minors.is_empty()).then(|| (self.fit.sweep.members[..size].to_vec(), minors))
    }

    /// Returns the pruned model and the components outside the background, if the rare test finds one.
    fn find_rare_components(
        &mut self,
        subject: Subject,
        test: &RareTest,
    ) -> Option<(Vec<Candidate>, Vec<MinorComponent>)> {
        let (own, shared, pruner) =
            (subject.problem.design, &subject.prepared.design, self.build_pruner(subject));
        let removed_power = subject.problem.spectrum.totals.outside;
        let (index, factor, found) = if let Placement::Shared(index) = subject.placement {
            let spectrum = subject.problem.spectrum.coordinates;
            (index, 1.0, test.find_candidate(&shared.design, index, spectrum, removed_power, &mut self.rare))
        } else {
            let factor = subject.restore_spectrum(&mut self.fit, &mut self.restored).1;
            test.filter_spectra(&self.restored, &mut self.rare);
            (
                0,
                factor,
                test.find_candidate(&shared.design, 0, self.restored.row(0), removed_power, &mut self.rare),
            )
        };
        let found = own.find_candidate(shared.get_row(found?))?;

        let major = self.fit.sweep.members.clone();
        let is_other = |&index: &usize| pruner.roles[own.get_row(major[index])] == Role::Other;
        let passed: Vec<(Candidate, f64)> = (0..major.len())
            .filter(is_other)
            .map(|index| (major[index], pruner.compute_evidence(&mut self.fit, index)))
            .collect();
        let mut candidates: Vec<Candidate> = passed.iter().map(|&(candidate, _)| candidate).collect();
        candidates.extend(exclude_groups(subject.problem, &[found], &candidates));
        let in_shared =
            candidates.iter().filter_map(|&candidate| shared.find_candidate(own.get_row(candidate)));
        let mut minors = test.fit_components(&shared.design, index, in_shared.collect(), &self.rare);
        for minor in &mut minors {
            let candidate = own.find_candidate(shared.get_row(minor.candidate))?;
            let unit = shared.design.amount_per_unit[usize::from(minor.candidate)]
                / own.design.amount_per_unit[usize::from(candidate)]
                / factor;
            let earlier = passed.iter().find(|entry| entry.0 == candidate).map_or(0.0, |entry| entry.1);
            *minor = MinorComponent {
                candidate,
                amount: minor.amount * unit,
                error: minor.error * unit,
                evidence: minor.evidence.max(earlier),
            };
        }
        if minors.is_empty() || minors.len() > pruner.max_size {
            return None;
        }
        self.apply_lower_bounds(subject.problem, &mut minors);
        Some((major, minors))
    }

    /// Library error biases whitened amounts towards zero. So each is raised to at least its unweighted
    /// amount beside the members, less one standard error at the minimum channel count.
    fn apply_lower_bounds(&mut self, problem: Problem, minors: &mut [MinorComponent]) {
        self.fit.start(problem);
        let candidates = minors.iter().map(|minor| minor.candidate).chain(self.members.iter().copied());
        candidates.for_each(|candidate| self.fit.add(problem, candidate));
        let (sweep, rss) = (&self.fit.sweep, self.fit.get_rss(problem));
        for minor in minors {
            let Some(index) = sweep.members.iter().position(|&member| member == minor.candidate) else {
                continue;
            };
            let (sign, error) =
                (minor.amount.signum(), (sweep.inverse.row(index)[index] * rss / MIN_CHANNEL_COUNT).sqrt());
            minor.amount = sign * minor.amount.abs().max(sign * sweep.amounts[index] - error);
        }
    }
}

/// Fits `members` by non-negative least squares, then adds `others`. Returns the `rss` between the two steps.
fn fit_with_members(
    fit: &mut ChannelFit,
    problem: Problem,
    members: &[Candidate],
    others: &[Candidate],
) -> f64 {
    fit.start(problem);
    let design = &problem.design.design;
    // Members could take a model that the search kept within limits on amounts beyond them.
    if design.limits.is_none() {
        let is_free = |&member: &Candidate| {
            others.iter().all(|&other| other == member || !design.share_a_group(member, other))
        };
        match design.is_grouped {
            true => fit.fit_candidates(problem, &members.iter().copied().filter(is_free).collect::<Vec<_>>()),
            false => fit.fit_candidates(problem, members),
        }
    }
    let member_rss = fit.sweep.rss;
    others.iter().for_each(|&candidate| fit.add(problem, candidate));
    member_rss
}

/// Those of `candidates` that share no group with any of `others`. Each candidate shares its own.
fn exclude_groups(problem: Problem, candidates: &[Candidate], others: &[Candidate]) -> Vec<Candidate> {
    let is_free = |&candidate: &Candidate| {
        others.iter().all(|&other| !problem.design.design.share_a_group(candidate, other))
    };
    candidates.iter().copied().filter(is_free).collect()
}
