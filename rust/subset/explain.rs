//! The best few models of every size, for one spectrum.

use super::Candidate;
use super::branch;
use super::evidence::evidence;
use super::greedy::Path;
use super::judge::{Bench, Case, Ledger, Model};
use super::lanes::Lead;
use super::levels::Pending;
use super::results::Status;
use super::search::{AFFORDABLE_SUBSETS, HOPEFUL_NODES, Job, Space};
use crate::numerics::parallel::Interrupted;

const LISTED_FIRST: f64 = 1e5;

/// A model in the caller's terms.
pub struct Listed {
    pub rows: Vec<usize>,
    pub amounts: Vec<f64>,
    pub rss: f64,
    pub code_length: f64,
}

#[derive(Default)]
pub struct Explanation {
    /// By size, and best first.
    pub models: Vec<Listed>,
    /// Sizes up to this one were searched exactly.
    pub proven_size: usize,
    /// For each member of the best model: its row, its evidence, and the row that would take its place.
    pub members: Vec<(usize, f64, Option<usize>)>,
}

struct Ranking<'a> {
    case: Case<'a>,
    bench: Bench,
    places: usize,
    by_size: Vec<Vec<Model>>,
    proven_size: usize,
}

impl Ledger for Ranking<'_> {
    fn limit(&self, size: usize) -> f64 {
        match self.by_size[size].get(self.places - 1) {
            _ if size <= self.proven_size => -1.0,
            // Exact fits are all as good, so the first few will do.
            Some(last) if last.rss <= self.case.spectrum.totals.floor => -1.0,
            last => last.map_or(2.0, |last| last.rss),
        }
    }

    fn offer(&mut self, members: &[Candidate]) -> bool {
        if !self.case.examine(members, &mut self.bench) {
            return false;
        }
        let (trial, ranked) = (&self.bench.trial, &mut self.by_size[members.len()]);
        let place =
            ranked.iter().take_while(|other| other.rank(trial, self.case.design, 0.0).is_lt()).count();
        let is_new = place < self.places && ranked.iter().all(|other| other.members != trial.members);
        if is_new {
            ranked.insert(place, trial.clone());
            ranked.truncate(self.places);
        }
        is_new
    }
}

impl Job<'_> {
    /// Explains the tile's first spectrum with `places` models of each size.
    pub fn explain(self, places: usize) -> Result<Explanation, Interrupted> {
        let (design, case, space) = (self.design, self.case(0), &mut Space::default());
        let by_size = vec![Vec::new(); design.cap() + 1];
        let mut ranking = Ranking { case, bench: Bench::default(), places, by_size, proven_size: 0 };
        let visit = &mut |members: &[Candidate], _, _| _ = ranking.offer(members);
        let empty = case.spectrum.totals.slope;
        Path::follow(case, (empty, &[]), &mut space.sweep, visit, self.halt)?;
        let mut best = [Model::default()];
        best[0].reset(empty);
        let pending = &mut Pending::default();
        pending.spectra.push(0);
        self.search(pending, &mut best, &mut [Status::Optimal], space)?;
        self.judge(0, &mut best[0], &mut space.bench).settle();
        ranking.offer(&best[0].members);
        if design.search.has_proofs() {
            self.complete(&mut ranking, space)?;
        }

        let row = |member: &Candidate| design.rows[usize::from(*member)];
        let mut members = Vec::new();
        for &member in &best[0].members {
            let mut other = [Model::default()];
            self.search_contrary(member, &[0], (&best, &mut other), pending, space)?;
            let likeness = |other: &&Candidate| design.gram(member)[usize::from(**other)].abs();
            let newcomers = other[0].members.iter().filter(|other| !best[0].members.contains(other));
            let rival = newcomers.max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
            members.push((row(&member), evidence(member, &best[0], &other[0]), rival.map(row)));
        }
        let (norm, fit) = (case.spectrum.totals.norm, &mut space.bench.fit);
        let list = |model: &Model| {
            fit.run(design, &model.members, case.spectrum);
            let units =
                model.members.iter().map(|&member| norm * design.amount_per_unit[usize::from(member)]);
            Listed {
                rows: model.members.iter().map(row).collect(),
                amounts: fit.amounts.iter().zip(units).map(|(amount, unit)| amount * unit).collect(),
                rss: model.rss * norm * norm,
                code_length: model.length - empty,
            }
        };
        let models = ranking.by_size.iter().flatten().map(list).collect();
        Ok(Explanation { models, proven_size: ranking.proven_size, members })
    }

    /// Makes the ranking exact for as many sizes as the search can afford.
    fn complete(self, ranking: &mut Ranking, space: &mut Space) -> Result<(), Interrupted> {
        let design = self.design;
        let nodes = if design.is_exact() { f64::INFINITY } else { 1000.0 * HOPEFUL_NODES };
        let mut may_branch = true;
        for size in 1..=design.cap() {
            // Bounds prune small sizes badly, so those are listed first.
            if may_branch && design.subsets_up_to(size) > LISTED_FIRST {
                if branch::search(self.case(0), ranking, nodes, &mut space.branch, self.halt)? {
                    ranking.proven_size = design.cap();
                    break;
                }
                may_branch = false;
            }
            if design.subsets_up_to(size) > AFFORDABLE_SUBSETS && !design.is_exact() {
                break;
            }
            let leads = &mut [Lead::new(1.0 - ranking.limit(size))];
            self.list(size, &[0], leads, &mut space.scan, &mut |_, members| {
                ranking.offer(members);
                ranking.limit(size)
            })?;
            ranking.proven_size = size;
        }
        Ok(())
    }
}
