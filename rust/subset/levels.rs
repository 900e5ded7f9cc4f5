//! Exact search by size: all subsets of one size, then of the next, for the spectra that can still gain.
//!
//! Subsets multiply quickly with size, so going over the small ones again costs little, and every size
//! starts from the true best of all smaller ones.

use super::Candidate;
use super::branch::NODE_NANOSECONDS;
use super::judge::{Ledger, Model, SLACK};
use super::lanes::Lead;
use super::search::{Job, Space};
use crate::criteria::Misfits;
use crate::numerics::elementary::lesser;
use crate::numerics::parallel::Interrupted;
use crate::numerics::vector::vectorized;

/// Branch and bound gets its try once a size costs a spectrum this much.
const BRANCH_FROM_NANOSECONDS: f64 = 1e4;
/// The non-negative fit of all candidates bounds tightly, but pays only before many deep subsets.
const SIGNED_BOUND_FROM_SUBSETS: f64 = 4000.0;
const SIGNED_BOUND_FROM_CAP: usize = 5;

/// The spectra still searched, with their numbers side by side for vector loops.
#[derive(Default)]
pub struct Pending {
    pub spectra: Vec<usize>,
    /// No model has an `rss` under this.
    bounds: Vec<f64>,
    slopes: Vec<f64>,
    lengths: Vec<f64>,
    values: Vec<f64>,
    misfits: Misfits,
    leads: Vec<Lead>,
    leaders: Vec<Candidate>,
}

impl Pending {
    /// Keeps the spectra whose entry in `values` is not positive.
    fn retain(&mut self) {
        let mut kept = 0;
        for place in 0..self.spectra.len() {
            self.spectra[kept] = self.spectra[place];
            self.bounds[kept] = self.bounds[place];
            self.slopes[kept] = self.slopes[place];
            kept += usize::from(self.values[place] <= 0.0);
        }
        self.spectra.truncate(kept);
        self.bounds.truncate(kept);
        self.slopes.truncate(kept);
    }

    fn read_lengths(&mut self, models: &[Model]) {
        self.lengths.clear();
        self.lengths.extend(self.spectra.iter().map(|&at| models[at].length + 2.0 * SLACK));
        self.values.resize(self.spectra.len(), 0.0);
    }

    /// Keeps the spectra for which a model of `size` or more could win.
    fn retain_open(&mut self, job: Job, size: usize, models: &[Model]) {
        self.read_lengths(models);
        let count = self.spectra.len();
        let (lengths, shortfalls) = (&self.lengths[..count], &mut self.values[..count]);
        shortfalls.fill(f64::INFINITY);
        vectorized!(job.design.width, |_| {
            let misfit = self.misfits.of(&self.bounds, &self.slopes[..count]);
            for &code in &job.design.codes[size..] {
                for i in 0..count {
                    shortfalls[i] = lesser(shortfalls[i], code.of(misfit(i)) - lengths[i]);
                }
            }
        });
        self.retain();
    }
}

impl Job<'_> {
    /// Leaves in `models` the best allowed model of each pending spectrum, of up to `deepest` members.
    pub fn prove(
        self,
        deepest: usize,
        pending: &mut Pending,
        models: &mut [Model],
        space: &mut Space,
    ) -> Result<(), Interrupted> {
        let design = self.design;
        pending.bounds.clear();
        pending.bounds.extend(pending.spectra.iter().map(|&at| self.least_rss(at)));
        pending.slopes.clear();
        pending.slopes.extend(pending.spectra.iter().map(|&at| self.tile.totals[at].slope));
        let mut may_tighten = design.nonnegative && deepest >= SIGNED_BOUND_FROM_CAP;
        let mut may_branch = deepest == design.cap();
        for size in 1..=deepest {
            pending.retain_open(self, size, models);
            if may_tighten && design.subsets[size] >= SIGNED_BOUND_FROM_SUBSETS {
                for (&at, bound) in pending.spectra.iter().zip(&mut pending.bounds) {
                    *bound = bound.max(self.least_nonnegative_rss(at, &mut models[at], space));
                }
                pending.retain_open(self, size, models);
                may_tighten = false;
            }
            if may_branch
                && !pending.spectra.is_empty()
                && self.scan_nanoseconds(size, pending.spectra.len()) > BRANCH_FROM_NANOSECONDS
                && design.full_model().is_some()
            {
                self.try_branching(size, pending, models, space)?;
                may_branch = false;
            }
            if pending.spectra.is_empty() {
                break;
            }
            self.search_size(size, pending, models, space)?;
        }
        Ok(())
    }

    /// Gives branch and bound as long for each spectrum as the passes over its sizes would take.
    fn try_branching(
        self,
        size: usize,
        pending: &mut Pending,
        models: &mut [Model],
        space: &mut Space,
    ) -> Result<(), Interrupted> {
        for place in 0..pending.spectra.len() {
            let (at, model) = (pending.spectra[place], &mut models[pending.spectra[place]]);
            self.search_greedily(at, model, space)?;
            let deepest = self.judge(at, model, &mut space.bench).deepest_open(pending.bounds[place]);
            let nanoseconds: f64 =
                (size..=deepest).map(|size| self.scan_nanoseconds(size, pending.spectra.len())).sum();
            let is_done = deepest < size || self.branch(at, model, nanoseconds / NODE_NANOSECONDS, space)?;
            pending.values[place] = is_done.into();
        }
        pending.retain();
        Ok(())
    }

    fn search_size(
        self,
        size: usize,
        pending: &mut Pending,
        models: &mut [Model],
        space: &mut Space,
    ) -> Result<(), Interrupted> {
        let (design, code, count) = (self.design, self.design.codes[size], pending.spectra.len());
        pending.read_lengths(models);
        let Pending { spectra, slopes, lengths, values, leads, leaders, .. } = pending;
        let (slopes, lengths, least_gains) = (&slopes[..count], &mut lengths[..count], &mut values[..count]);
        vectorized!(design.width, |_| for i in 0..count {
            least_gains[i] = 1.0 - code.limit(lengths[i], slopes[i]);
        });
        leads.clear();
        leads.extend(least_gains.iter().map(|&sure| Lead::new(sure)));
        leaders.resize(count * size, 0);
        self.find_leaders(size, spectra, (leads, leaders), &mut space.scan)?;

        vectorized!(design.width, |_| for (i, lead) in leads[..count].iter().enumerate() {
            lengths[i] = code.length(lead.rss(), slopes[i]);
        });
        let (mut close_calls, mut close_leads) = (Vec::new(), Vec::new());
        for (place, (&at, lead)) in spectra.iter().zip(&*leads).enumerate() {
            if lead.top <= least_gains[place] {
                continue;
            }
            let mut judge = self.judge(at, &mut models[at], &mut space.bench);
            let (leader, rss) = (&leaders[place * size..][..size], lead.rss());
            if lead.second > lead.sure {
                // The leader goes first: an exact fit leaves the others nothing to gain.
                judge.offer(leader);
                close_calls.push(at);
                close_leads.push(Lead::new(lead.sure));
            } else if lead.sure > least_gains[place]
                && rss > judge.case.spectrum.totals.floor
                && code.uncertainty(rss, lead.top - lead.sure, slopes[place]) < SLACK
            {
                judge.offer_scored(leader, rss, lengths[place]);
            } else {
                judge.offer(leader);
            }
        }
        let bench = &mut space.bench;
        self.list(size, &close_calls, &mut close_leads, &mut space.scan, &mut |at, members| {
            let mut judge = self.judge(at, &mut models[at], bench);
            judge.offer(members);
            judge.limit(size)
        })
    }
}
