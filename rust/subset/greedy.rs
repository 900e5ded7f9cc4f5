//! Searches that follow one path: forward, forward with swaps, and the non-negative fit of all candidates.

use super::Candidate;
use super::fit::Fit;
use super::judge::{Case, Ledger, Model};
use super::plan::Search;
use super::search::{Job, Space};
use super::sweep::Sweep;
use crate::numerics::parallel::{Halt, Interrupted};

/// Sizes tried beyond the best so far, since some components show only together.
const LOOK_AHEAD: usize = 3;
/// From this size a step is slow enough to look for an interrupt after it.
const LARGE: usize = 16;
/// A move must save this share of the `rss`, so that rounding cannot send it in circles.
const PROGRESS: f64 = 1e-7;
/// The sweep's numbers are replaced by a stable fit below this `rss` or above this inflation.
const TRUSTED_RSS: f64 = 1e-7;
const TRUSTED_INFLATION: f64 = 1e8;

/// Told of each allowed model on the path: its members, `rss` and code length.
pub type Visit<'a> = &'a mut dyn FnMut(&[Candidate], f64, f64);

pub struct Path<'a> {
    case: Case<'a>,
    sweep: &'a mut Sweep,
    fit: Fit,
    visit: Visit<'a>,
    /// The least `rss` seen at each size, and the size and length of the shortest code.
    records: Vec<f64>,
    shortest: (usize, f64),
}

impl<'a> Path<'a> {
    /// Goes forward from `seed` while the code is shorter than `start`. Unless that is all the search, it
    /// then adds, drops and swaps members.
    pub fn follow(
        case: Case<'a>,
        (start, seed): (f64, &[Candidate]),
        sweep: &'a mut Sweep,
        visit: Visit<'a>,
        halt: &Halt,
    ) -> Result<(), Interrupted> {
        if case.design.cap() == 0 {
            return Ok(());
        }
        let mut path =
            Path { case, sweep, fit: Fit::default(), visit, records: Vec::new(), shortest: (0, start) };
        let is_stepwise = case.design.search == Search::Stepwise;
        path.sweep.start(case, true);
        let required = case.scope.required;
        for member in
            required.into_iter().chain(seed.iter().copied().filter(|&member| Some(member) != required))
        {
            path.sweep.add(case, member);
            path.record(true);
        }
        while path.add() && path.record(is_stepwise) {}
        while !is_stepwise && path.size() > 0 {
            while path.swap() || path.drop_one() {}
            if path.size() >= path.shortest.0 + LOOK_AHEAD || !path.add() {
                break;
            }
            path.record(false);
            if path.size() > LARGE {
                halt.check()?;
            }
        }
        Ok(())
    }

    fn size(&self) -> usize {
        self.sweep.members.len()
    }

    /// Notes the current model, and tells whether its code is the shortest yet.
    fn record(&mut self, only_if_shortest: bool) -> bool {
        let (case, size, sweep) = (self.case, self.size(), &mut *self.sweep);
        let mut is_allowed = true;
        if sweep.rss < TRUSTED_RSS || sweep.inflation() > TRUSTED_INFLATION {
            is_allowed = self.fit.run(case.design, &sweep.members, case.spectrum);
            if is_allowed {
                sweep.rss = self.fit.rss;
                sweep.amounts.clone_from(&self.fit.amounts);
            }
        }
        self.records.resize(self.records.len().max(size + 1), f64::INFINITY);
        self.records[size] = self.records[size].min(sweep.rss);
        if !is_allowed || !case.design.allows(None, &sweep.members, &sweep.amounts) {
            return false;
        }
        let length = case.length(size, sweep.rss);
        let is_shortest = length < self.shortest.1;
        if is_shortest {
            self.shortest = (size, length);
        }
        // The way to a model within the limits on amounts often leads through some beyond them.
        if (is_shortest || !only_if_shortest)
            && case.design.allows(case.spectrum.ranges, &sweep.members, &sweep.amounts)
        {
            (self.visit)(&sweep.members, sweep.rss, length);
        }
        is_shortest
    }

    fn is_exact_fit(&self) -> bool {
        self.sweep.rss <= self.case.spectrum.totals.floor
    }

    fn add(&mut self) -> bool {
        let (case, rss) = (self.case, self.sweep.rss);
        if self.size() >= case.design.cap() || self.is_exact_fit() {
            return false;
        }
        // A forward search ends where the code would not fall, so it need not know the best entrant there.
        let mut least = 0.0;
        if self.sweep.is_forward && rss > TRUSTED_RSS {
            let code = case.design.codes[self.size() + 1];
            least = 0.99 * (rss - code.limit(self.shortest.1, case.spectrum.totals.slope)).max(0.0);
        }
        self.sweep.best_entrant(case, None, least).map(|(entrant, _)| self.sweep.add(case, entrant)).is_some()
    }

    fn is_removable(&self, i: usize) -> bool {
        Some(self.sweep.members[i]) != self.case.scope.required
    }

    /// Makes the best exchange of a member for another candidate, if one saves anything.
    fn swap(&mut self) -> bool {
        let (design, before) = (self.case.design, self.sweep.rss);
        if self.is_exact_fit() {
            return false;
        }
        let (mut saving, mut best) = (PROGRESS * before, None);
        for i in 0..self.size() {
            if !self.is_removable(i) {
                continue;
            }
            let cost = self.sweep.cost_of_removing(i);
            if let Some((entrant, gain)) =
                self.sweep.best_entrant(self.case, Some(i), cost * (1.0 + 1e-12) + saving)
            {
                (saving, best) = (gain - cost, Some((i, entrant)));
            }
        }
        let Some((i, entrant)) = best else { return false };
        self.sweep.remove(design, i);
        self.sweep.add(self.case, entrant);
        self.record(false);
        self.sweep.rss < before * (1.0 - 0.5 * PROGRESS)
    }

    /// Drops the weakest member, if that gives the best model yet of its size.
    fn drop_one(&mut self) -> bool {
        let (design, sweep, size) = (self.case.design, &*self.sweep, self.size());
        let allowed = (0..size).filter(|&i| {
            self.is_removable(i) && (!design.nonnegative || sweep.stay_positive(Some(i), (0, 0.0)))
        });
        let weakest = allowed.map(|i| (i, sweep.cost_of_removing(i))).min_by(|a, b| a.1.total_cmp(&b.1));
        let target = self.records[size - 1] * (1.0 - PROGRESS);
        let Some((i, _)) = weakest.filter(|(_, cost)| size > 1 && sweep.rss + cost < target) else {
            return false;
        };
        self.sweep.remove(design, i);
        self.records[size - 1] = target.min(self.sweep.rss);
        self.record(false);
        true
    }
}

impl Job<'_> {
    /// Starts from `model`, and replaces it if it finds a better one.
    pub fn search_greedily(self, at: usize, model: &mut Model, space: &mut Space) -> Result<(), Interrupted> {
        let start = if self.scope.required.is_some() {
            f64::INFINITY
        } else {
            model.length.max(self.tile.totals[at].slope)
        };
        let seed = model.members.clone();
        let mut judge = self.judge(at, model, &mut space.bench);
        let visit = &mut |members: &[Candidate], rss, length| judge.offer_scored(members, rss, length);
        Path::follow(self.case(at), (start, &seed), &mut space.sweep, visit, self.halt)
    }

    /// The `rss` of the best non-negative fit of any size (Lawson and Hanson), or 0 if that cannot be
    /// confirmed. The fit is also offered as a model.
    pub fn least_nonnegative_rss(self, at: usize, model: &mut Model, space: &mut Space) -> f64 {
        let (design, case, sweep) = (self.design, self.case(at), &mut space.sweep);
        sweep.start(case, false);
        for _ in 0..3 * design.count() {
            let Some((entrant, _)) = sweep.best_entrant(case, None, 1e-24) else { break };
            sweep.add_nonnegative(case, entrant);
        }
        self.judge(at, model, &mut space.bench).offer(&sweep.members);
        // Any positive amounts c leave at least this residual's square less 2 Σ c × product.
        let fit = &mut space.bench.fit;
        let is_optimal = sweep.largest_product() < 1e-11 && fit.run(design, &sweep.members, case.spectrum);
        if is_optimal { fit.rss - 1e-9 } else { 0.0 }
    }
}
