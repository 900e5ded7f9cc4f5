//! How much each candidate matters: the best model without it against the best model with it.

use super::Candidate;
use super::judge::{Ledger, Model, SLACK, Scope};
use super::lanes::{Census, Pass};
use super::levels::Pending;
use super::results::Status;
use super::search::{Job, Space};
use super::tape;
use crate::numerics::parallel::Interrupted;

/// Among more subsets than this, searches for each candidate are quicker where bounds can spare them sizes.
const COUNTED_SUBSETS: f64 = 3e5;
const SHALLOW_CAP: usize = 4;
/// Spectra counted at a time: enough to repay writing a tape again, with sums that stay in the cache.
const COUNTED_SPECTRA: usize = 192;

impl Job<'_> {
    /// Takes the spectra whose evidence one look at each subset settles out of `spectra`, and fills their
    /// rows of `table`. Which those are does not depend on their neighbours.
    pub fn take_counted(
        self,
        spectra: &mut Vec<usize>,
        (table, stride): (&mut [f64], usize),
        census: &mut Census,
        space: &mut Space,
    ) -> Result<(), Interrupted> {
        let (design, tile) = (self.design, self.tile);
        let is_small = design.subsets_up_to(design.cap()) <= COUNTED_SUBSETS;
        let is_quicker = || is_small || design.cap() <= SHALLOW_CAP || design.full_model().is_none();
        if !(design.is_reused && design.is_exact() && is_quicker()) {
            return Ok(());
        }
        for part in std::mem::take(spectra).chunks(COUNTED_SPECTRA) {
            census.start(design, part.iter().map(|&at| tile.totals[at].slope));
            for size in 1..=design.cap() {
                tape::for_each(design, size, self.scope, &mut |tape| {
                    Pass { design, size, tape, tile, spectra: part }.count(census, &mut space.scan.lanes);
                    self.halt.check()
                })?;
                census.finish_size(design, size);
            }
            for (place, &at) in part.iter().enumerate() {
                match census.evidence(place) {
                    (values, doubt) if doubt < SLACK => design
                        .rows
                        .iter()
                        .zip(values)
                        .for_each(|(row, value)| table[at * stride + row] = value),
                    _ => spectra.push(at),
                }
            }
        }
        Ok(())
    }

    /// Finds in `others` each spectrum's best model that differs from `best` in whether it has `candidate`.
    pub fn search_contrary(
        self,
        candidate: Candidate,
        spectra: &[usize],
        (best, others): (&[Model], &mut [Model]),
        pending: &mut Pending,
        space: &mut Space,
    ) -> Result<(), Interrupted> {
        let mut statuses = vec![Status::Optimal; best.len()];
        let mut members = Vec::new();
        for is_member in [true, false] {
            let scope =
                Scope { banned: is_member.then_some(candidate), required: (!is_member).then_some(candidate) };
            let job = Job { scope, ..self };
            pending.spectra.clear();
            pending
                .spectra
                .extend(spectra.iter().filter(|&&at| best[at].members.contains(&candidate) == is_member));
            for &at in &pending.spectra {
                others[at].reset(if is_member { self.tile.totals[at].slope } else { f64::INFINITY });
                // A search that proves nothing must at least see the best model's neighbours.
                for leaving in 0..if self.design.is_exact() { 0 } else { best[at].members.len() + 1 } {
                    members.clone_from(&best[at].members);
                    if leaving < members.len() {
                        members.remove(leaving);
                    }
                    members.extend(scope.required);
                    job.judge(at, &mut others[at], &mut space.bench).offer(&members);
                }
            }
            job.search(pending, others, &mut statuses, space)?;
        }
        for &at in spectra {
            self.judge(at, &mut others[at], &mut space.bench).settle();
        }
        Ok(())
    }
}

/// In nats, from a best model and its contrary.
pub fn evidence(candidate: Candidate, best: &Model, other: &Model) -> f64 {
    if best.members.contains(&candidate) { other.length - best.length } else { best.length - other.length }
}
