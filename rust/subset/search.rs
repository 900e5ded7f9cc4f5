//! Chooses the method for each spectrum of a tile.
//!
//! Whether a spectrum's model is proven depends on that spectrum alone. How it is proven may depend on
//! its neighbours, since all exact methods end at the same model.

use super::design::Design;
use super::judge::{Bench, Case, Judge, Model, SLACK, Scope};
use super::levels::Pending;
use super::plan::Search;
use super::results::Status;
use super::sweep::Sweep;
use super::tile::Tile;
use super::{branch, scan, shortcut};

use crate::numerics::parallel::{Halt, Interrupted};

/// The automatic search is exact up to this many subsets: about a millisecond a spectrum.
pub const AFFORDABLE_SUBSETS: f64 = 2.5e7;
/// An exact search without bounds is refused beyond this many: minutes for one spectrum.
pub const FEASIBLE_SUBSETS: f64 = 1e10;
/// Beyond that, it spends this much on a proof for a spectrum whose bounds leave few sizes open,
const SPARE_SUBSETS: f64 = 2.5e6;
/// and this much on one that it cannot be sure to finish.
pub const HOPEFUL_NODES: f64 = 4000.0;
/// Among more candidates, the non-negative fit of all follows the noise too well to bound anything.
const SIGNED_BOUND_CANDIDATES: usize = 128;
/// So many subsets cost about as much as a greedy search.
const FEW_SUBSETS: f64 = 2e5;

#[derive(Default)]
pub struct Space {
    pub bench: Bench,
    pub sweep: Sweep,
    pub shortcut: shortcut::Workspace,
    pub scan: scan::Workspace,
    pub branch: branch::Workspace,
}

#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub design: &'a Design,
    pub scope: Scope,
    pub tile: &'a Tile,
    pub halt: &'a Halt<'a>,
}

impl Design {
    /// Whether every spectrum gets an exact search.
    pub fn is_exact(&self) -> bool {
        let subsets = self.subsets_up_to(self.cap());
        match self.search {
            Search::Stepwise | Search::Exchange => false,
            Search::Auto => subsets <= AFFORDABLE_SUBSETS,
            Search::Exact => subsets <= FEASIBLE_SUBSETS || self.full_model().is_some(),
        }
    }
}

impl<'a> Job<'a> {
    #[inline(always)]
    pub fn case(self, at: usize) -> Case<'a> {
        Case { design: self.design, scope: self.scope, spectrum: self.tile.spectrum(at) }
    }

    #[inline(always)]
    pub fn judge(self, at: usize, best: &'a mut Model, bench: &'a mut Bench) -> Judge<'a> {
        Judge { case: self.case(at), best, bench }
    }

    /// No model within the scope fits better.
    #[inline(always)]
    pub fn least_rss(self, at: usize) -> f64 {
        let totals = self.tile.totals[at];
        let without =
            |banned| Some(self.design.full_model()?.cost_of_dropping(banned, self.tile.spectrum(at)));
        (totals.outside + self.scope.banned.and_then(without).unwrap_or(0.0)).max(totals.floor)
    }

    /// Improves the models of the pending spectra, and marks those that it could not prove best.
    pub fn search(
        self,
        pending: &mut Pending,
        models: &mut [Model],
        statuses: &mut [Status],
        space: &mut Space,
    ) -> Result<(), Interrupted> {
        if self.design.is_exact() {
            self.take_obvious(&mut pending.spectra, models, &mut space.shortcut);
        } else {
            let (spectra, searched) = (pending.spectra.clone(), self.small_sizes());
            for &at in &spectra {
                self.search_greedily(at, &mut models[at], space)?;
            }
            let found: Vec<f64> = spectra.iter().map(|&at| models[at].length).collect();
            self.prove(searched, pending, models, space)?;
            pending.spectra.clear();
            for (at, found) in spectra.into_iter().zip(found) {
                if models[at].length < found - 3.0 * SLACK {
                    self.search_greedily(at, &mut models[at], space)?;
                }
                if !self.design.search.has_proofs() {
                    statuses[at] = Status::Unproven;
                    continue;
                }
                let deepest = self.deepest_open(at, &mut models[at], space);
                if deepest <= searched {
                    continue;
                }
                if self.design.subsets_up_to(deepest) <= SPARE_SUBSETS {
                    self.judge(at, &mut models[at], &mut space.bench).settle();
                    pending.spectra.push(at);
                } else if !self.branch(at, &mut models[at], HOPEFUL_NODES, space)? {
                    statuses[at] = Status::Unproven;
                }
            }
        }
        self.prove(self.design.cap(), pending, models, space)
    }

    /// The largest size that could beat `model`.
    fn deepest_open(self, at: usize, model: &mut Model, space: &mut Space) -> usize {
        let mut bound = self.least_rss(at);
        if self.design.nonnegative && self.design.count() <= SIGNED_BOUND_CANDIDATES {
            bound = bound.max(self.least_nonnegative_rss(at, model, space));
        }
        self.judge(at, model, &mut space.bench).deepest_open(bound)
    }

    /// The sizes that are searched exactly even so, since they cost little and greedy paths often miss them.
    fn small_sizes(self) -> usize {
        let design = self.design;
        // Factors written for a single use would cost many times the greedy search.
        let is_worthwhile = design.search.has_proofs() && design.is_reused && self.scope == Scope::default();
        (1..design.cap()).take_while(|&size| is_worthwhile && design.subsets[size] <= FEW_SUBSETS).count()
    }

    /// Tells whether branch and bound finished within `nodes`.
    pub fn branch(
        self,
        at: usize,
        model: &mut Model,
        nodes: f64,
        space: &mut Space,
    ) -> Result<bool, Interrupted> {
        if self.design.full_model().is_none() {
            return Ok(false);
        }
        let mut judge = self.judge(at, model, &mut space.bench);
        judge.settle();
        branch::search(self.case(at), &mut judge, nodes, &mut space.branch, self.halt)
    }
}
