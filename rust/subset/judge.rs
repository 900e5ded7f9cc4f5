//! The last word on which of two models is better, and on whether a model is allowed at all.

use std::cmp::Ordering;

use super::Candidate;
use super::design::Design;
use super::fit::Fit;
use super::tile::Spectrum;
use crate::criteria::Misfit;

/// Nats by which the code length of a model that has not been refitted may be off.
pub const SLACK: f64 = 1e-4;

/// A further condition on the models searched.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Scope {
    pub required: Option<Candidate>,
    pub banned: Option<Candidate>,
}

#[derive(Clone, Default)]
pub struct Model {
    /// Rising.
    pub members: Vec<Candidate>,
    pub rss: f64,
    /// For the empty model, the threshold that others must get under.
    pub length: f64,
    /// Whether `rss` comes from a stable fit.
    pub is_settled: bool,
}

impl Model {
    pub fn reset(&mut self, threshold: f64) {
        self.members.clear();
        (self.rss, self.length, self.is_settled) = (1.0, threshold, true);
    }

    #[inline(always)]
    pub fn set_unsettled(&mut self, members: &[Candidate], rss: f64, length: f64) {
        self.members.clear();
        self.members.extend_from_slice(members);
        (self.rss, self.length, self.is_settled) = (rss, length, false);
    }

    /// Orders settled models, best first. Those equal to rounding go by size, then by members.
    pub fn rank(&self, other: &Model, design: &Design, slope: f64) -> Ordering {
        let error = |model: &Model| 4.0 * f64::EPSILON * model.rss.sqrt();
        let (difference, tolerance) = if self.members.len() == other.members.len() {
            (self.rss - other.rss, error(self) + error(other))
        } else {
            let nats =
                |model: &Model| design.codes[model.members.len()].uncertainty(model.rss, error(model), slope);
            (self.length - other.length, (nats(self) + nats(other)).min(SLACK))
        };
        if difference.abs() > tolerance {
            difference.total_cmp(&0.0)
        } else {
            (self.members.len(), &self.members).cmp(&(other.members.len(), &other.members))
        }
    }
}

/// Where a search sends the models that it nominates.
pub trait Ledger {
    /// An `rss` above which models of this size are of no interest.
    fn limit(&self, size: usize) -> f64;

    /// Takes members in any order, and tells whether that changed a limit.
    fn offer(&mut self, members: &[Candidate]) -> bool;
}

#[derive(Default)]
pub struct Bench {
    pub fit: Fit,
    pub trial: Model,
}

/// One spectrum, and the rules for its models.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub design: &'a Design,
    pub scope: Scope,
    pub spectrum: Spectrum<'a>,
}

impl Case<'_> {
    pub fn length(&self, size: usize, rss: f64) -> f64 {
        self.design.codes[size].length(rss, self.spectrum.totals.slope)
    }

    /// Fits `members` into `bench.trial`, and tells whether they are an allowed model.
    pub fn examine(&self, members: &[Candidate], bench: &mut Bench) -> bool {
        let (design, Bench { fit, trial }) = (self.design, bench);
        let clash = |q: usize| members[..q].iter().any(|&earlier| design.share_a_group(earlier, members[q]));
        if !(1..=design.cap()).contains(&members.len())
            || self.scope.required.is_some_and(|required| !members.contains(&required))
            || self.scope.banned.is_some_and(|banned| members.contains(&banned))
            || (design.is_grouped && (0..members.len()).any(clash))
        {
            return false;
        }
        members.clone_into(&mut trial.members);
        trial.members.sort_unstable();
        if !fit.run(design, &trial.members, self.spectrum) {
            return false;
        }
        (trial.rss, trial.length, trial.is_settled) = (fit.rss, self.length(members.len(), fit.rss), true);
        design.allows(self.spectrum.ranges, &trial.members, &fit.amounts)
    }
}

/// Keeps the best model of one spectrum.
pub struct Judge<'a> {
    pub case: Case<'a>,
    pub best: &'a mut Model,
    pub bench: &'a mut Bench,
}

impl Judge<'_> {
    pub fn settle(&mut self) {
        let (best, fit) = (&mut *self.best, &mut self.bench.fit);
        if !best.is_settled && fit.run(self.case.design, &best.members, self.case.spectrum) {
            (best.rss, best.length) = (fit.rss, self.case.length(best.members.len(), fit.rss));
        }
        best.is_settled = true;
    }

    /// Takes an allowed model whose code length is known to within `SLACK`, without a refit unless it is
    /// close.
    #[inline(always)]
    pub fn offer_scored(&mut self, members: &[Candidate], rss: f64, length: f64) {
        if length < self.best.length - 3.0 * SLACK {
            self.best.set_unsettled(members, rss, length);
            self.best.members.sort_unstable();
        } else if length < self.best.length + 3.0 * SLACK {
            self.offer(members);
        }
    }

    /// The largest size at which a model with an `rss` of `bound` could win, or 0.
    pub fn deepest_open(&self, bound: f64) -> usize {
        let misfit = Misfit::new(bound, self.case.spectrum.totals.slope);
        let is_open =
            |&size: &usize| self.case.design.codes[size].of(misfit) <= self.best.length + 2.0 * SLACK;
        (1..=self.case.design.cap()).rev().find(is_open).unwrap_or(0)
    }
}

impl Ledger for Judge<'_> {
    fn limit(&self, size: usize) -> f64 {
        self.case.design.codes[size].limit(self.best.length + 2.0 * SLACK, self.case.spectrum.totals.slope)
    }

    fn offer(&mut self, members: &[Candidate]) -> bool {
        if members == self.best.members || !self.case.examine(members, self.bench) {
            return false;
        }
        if (self.bench.trial.length - self.best.length).abs() <= 2.0 * SLACK {
            self.settle();
        }
        let wins =
            self.bench.trial.rank(self.best, self.case.design, self.case.spectrum.totals.slope).is_lt();
        if wins {
            std::mem::swap(self.best, &mut self.bench.trial);
        }
        wins
    }
}
