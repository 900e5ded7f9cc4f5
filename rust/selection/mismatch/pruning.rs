//! Backward elimination at the effective channel count, and the forward selection that feeds it.
//!
//! A component that divides the residual sum of squares by exp(g) has the evidence νg/2 nats, where ν is
//! the degrees of freedom over the inflation factor. Cost: O(km) for each test in a model of k components.

use super::channel_fit::{ChannelFit, Problem};
use crate::subset::Candidate;

/// The effective channel count that a spectrum has at least, if the library explains it.
pub const MIN_CHANNEL_COUNT: f64 = 9.0;
/// The g from which one of the scene's materials needs only the white-noise test.
pub const MIN_MEMBER_LOG_RATIO: f64 = 0.2;
/// The share of a spectrum's norm from which a candidate counts as one of the materials that make it up.
pub const MIN_MATERIAL_SHARE: f64 = 0.15;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Other,
    Class,
    Member,
}

#[derive(Clone, Copy)]
pub struct Pruner<'a> {
    pub problem: Problem<'a>,
    /// In nats.
    pub threshold: f64,
    /// By library row.
    pub roles: &'a [Role],
    /// Whether the misfit before pruning was small.
    pub is_explained: bool,
    pub max_size: usize,
    /// What the scene's members alone leave. No other candidate gains more than the model does over that.
    pub member_rss: f64,
}

impl Pruner<'_> {
    fn get_role(&self, fit: &ChannelFit, index: usize) -> Role {
        self.roles[self.problem.design.get_row(fit.sweep.members[index])]
    }

    fn is_background(&self, fit: &ChannelFit, index: usize) -> bool {
        match self.get_role(fit, index) {
            Role::Other => false,
            Role::Class => fit.sweep.amounts[index].abs() > MIN_MATERIAL_SHARE,
            Role::Member => true,
        }
    }

    /// exp(g) - 1 for component `index`; negative if its amount has a sign that is not allowed.
    fn compute_relative_gain(&self, fit: &ChannelFit, index: usize) -> f64 {
        let (rss, mut gain) = (fit.get_rss(self.problem), fit.sweep.cost_of_removing(index));
        if self.get_role(fit, index) == Role::Other {
            gain = gain.min((self.member_rss - rss).max(0.0));
        }
        gain /= rss;
        if self.problem.design.design.nonnegative { gain.copysign(fit.sweep.amounts[index]) } else { gain }
    }

    /// The effective channel count of component `index`.
    pub fn count_channels(&self, fit: &mut ChannelFit, index: usize) -> f64 {
        let (inflation, freedom) =
            (fit.measure_inflation(self.problem, index), fit.count_freedom(self.problem));
        // Without its only component, the residual of an explained spectrum is that component, not mismatch.
        let factor = if self.is_explained && fit.size() == 1 {
            inflation.with_component
        } else {
            inflation.for_test()
        };
        (freedom / factor).max(self.count_min_channels(fit, index))
    }

    /// The channel count that component `index` has whatever the residual is.
    fn count_min_channels(&self, fit: &ChannelFit, index: usize) -> f64 {
        let explained = if self.is_explained { MIN_CHANNEL_COUNT } else { 0.0 };
        let background =
            if self.is_background(fit, index) { 2.0 * self.threshold / MIN_MEMBER_LOG_RATIO } else { 0.0 };
        explained.max(background).min(fit.count_freedom(self.problem))
    }

    /// In nats per channel.
    fn compute_gain(&self, fit: &ChannelFit, index: usize) -> f64 {
        0.5 * self.compute_relative_gain(fit, index).max(0.0).ln_1p()
    }

    /// In nats beyond the threshold.
    pub fn compute_evidence(&self, fit: &mut ChannelFit, index: usize) -> f64 {
        self.count_channels(fit, index) * self.compute_gain(fit, index) - self.threshold
    }

    fn is_significant(&self, fit: &mut ChannelFit, index: usize) -> bool {
        let required_count = self.threshold / self.compute_gain(fit, index);
        required_count <= self.count_min_channels(fit, index)
            || (required_count <= fit.count_freedom(self.problem)
                && required_count <= self.count_channels(fit, index))
    }

    /// Whether the amounts are within the limits, after removal of component `removed` if one is given.
    fn is_within_limits(&self, fit: &ChannelFit, removed: Option<usize>) -> bool {
        let (Some(ranges), sweep) = (self.problem.spectrum.ranges, &fit.sweep) else { return true };
        let indices = (0..fit.size()).filter(|&index| Some(index) != removed);
        let members: Vec<Candidate> = indices.clone().map(|index| sweep.members[index]).collect();
        let change = |index: usize, removed: usize| {
            sweep.amounts[removed] * sweep.inverse.row(removed)[index] / sweep.inverse.row(removed)[removed]
        };
        let amounts =
            indices.map(|index| sweep.amounts[index] - removed.map_or(0.0, |removed| change(index, removed)));
        self.problem.design.design.keeps_within(ranges, &members, amounts)
    }

    /// Removes failing components one by one: the weakest first, and the scene's materials last.
    ///
    /// Returns whether a candidate failed after it had displaced one of those materials.
    pub fn prune(&self, fit: &mut ChannelFit, order: &mut Vec<(bool, f64, usize)>) -> bool {
        let (mut has_lost_background, mut is_displaced) = (false, false);
        while fit.size() > 0 {
            order.clear();
            order.extend((0..fit.size()).map(|index| {
                (self.is_background(fit, index), self.compute_relative_gain(fit, index), index)
            }));
            order.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
            let is_feasible = fit.size() <= self.max_size && self.is_within_limits(fit, None);
            let failing = order.iter().find(|&&(_, gain, index)| {
                let is_required = self.get_role(fit, index) != Role::Other
                    && gain > 0.0
                    && is_feasible
                    && !self.is_within_limits(fit, Some(index));
                !is_required && !self.is_significant(fit, index)
            });
            let weakest = || order.iter().min_by(|a, b| a.1.total_cmp(&b.1)).filter(|_| !is_feasible);
            let Some(&(is_background, _, index)) = failing.or_else(weakest) else { break };
            is_displaced |= has_lost_background && !is_background;
            has_lost_background |= is_background;
            fit.remove(self.problem, index);
        }
        is_displaced
    }

    /// Adds the best candidates while they pass the white-noise test, up to the first whose g is small.
    /// Returns that one, since more may follow if it survives pruning.
    pub fn grow(&self, fit: &mut ChannelFit) -> Option<Candidate> {
        while fit.size() < self.problem.design.design.dimensions.freedom() / 2
            && fit.sweep.rss > self.problem.min_rss()
        {
            let (rss, size) = (fit.sweep.rss, fit.size());
            let min_gain = -rss * (-2.0 * self.threshold / fit.count_freedom(self.problem)).exp_m1();
            let (candidate, gain) = fit.sweep.best_entrant(self.problem.case(), None, min_gain)?;
            fit.add(self.problem, candidate);
            (fit.size() > size).then_some(())?;
            if gain < -rss * (-MIN_MEMBER_LOG_RATIO).exp_m1() {
                return Some(candidate);
            }
        }
        None
    }
}
