//! One thread's work on a tile, with the memory that it reuses.

use super::Candidate;
use super::design::Design;
use super::evidence::evidence;
use super::judge::{Model, Scope};
use super::lanes::Census;
use super::levels::Pending;
use super::refit::{self, Refit};
use super::results::{Fits, Status};
use super::search::{Job, Space};
use super::tile::Tile;
use crate::criteria::estimated_delta;
use crate::false_alarm::Control;
use crate::numerics::parallel::{Halt, Interrupted};

#[derive(Default)]
pub struct Worker {
    pub tile: Tile,
    models: Vec<Model>,
    others: Vec<Model>,
    statuses: Vec<Status>,
    pending: Pending,
    space: Space,
    census: Census,
    refit: refit::Workspace,
}

impl Worker {
    /// Fits the spectra in `tile`, except those with gaps. `evidence` is 0 or the size of the library.
    pub fn solve(
        &mut self,
        design: &Design,
        control: &Control,
        evidence: usize,
        halt: &Halt,
    ) -> Result<Fits, Interrupted> {
        self.search(design, control.delta, halt)?;
        let (tile, models) = (&self.tile, &mut self.models[..self.tile.len()]);
        let mut fits =
            Fits::new(models.iter().map(|model| model.members.len()), design.fixed.count(), evidence);
        fits.status.iter_mut().zip(&self.statuses).for_each(|(code, &status)| *code = status as u8);
        let whole = (0..tile.len()).filter(|&at| self.statuses[at] != Status::NoData);
        Refit { design, control, tile, models, fits: &mut fits }.run(whole, &mut self.refit);
        if evidence > 0 {
            self.weigh_evidence(design, &mut fits.evidence, halt)?;
        }
        Ok(fits)
    }

    /// The members and code lengths alone, before any test of the members: enough to compare designs.
    pub fn nominate(
        &mut self,
        design: &Design,
        delta: Option<f64>,
        halt: &Halt,
    ) -> Result<Fits, Interrupted> {
        self.search(design, delta, halt)?;
        let models = &self.models[..self.tile.len()];
        let mut fits = Fits::new(models.iter().map(|model| model.members.len()), 0, 0);
        for (at, (model, totals)) in models.iter().zip(&self.tile.totals).enumerate() {
            fits.count[at] = model.members.len() as u16;
            fits.code_length[at] = if model.members.is_empty() { 0.0 } else { model.length - totals.slope };
            for (row, &member) in fits.index[fits.start[at]..].iter_mut().zip(&model.members) {
                *row = design.rows[usize::from(member)] as u16;
            }
        }
        Ok(fits)
    }

    /// Finds each spectrum's best model under `delta`, or under its own estimated threshold.
    fn search(&mut self, design: &Design, delta: Option<f64>, halt: &Halt) -> Result<(), Interrupted> {
        let tile = &self.tile;
        self.models.resize(self.models.len().max(tile.len()), Model::default());
        self.statuses.clear();
        self.pending.spectra.clear();
        for (at, (totals, model)) in tile.totals.iter().zip(&mut self.models).enumerate() {
            model.reset(
                totals.slope + delta.unwrap_or_else(|| estimated_delta(totals.outside.max(totals.floor))),
            );
            self.statuses.push(if totals.norm.is_nan() { Status::NoData } else { Status::Optimal });
            if totals.has_signal() {
                self.pending.spectra.push(at);
            }
        }
        let job = Job { design, scope: Scope::default(), tile, halt };
        job.search(&mut self.pending, &mut self.models, &mut self.statuses, &mut self.space)
    }

    fn weigh_evidence(&mut self, design: &Design, table: &mut [f64], halt: &Halt) -> Result<(), Interrupted> {
        let (tile, stride) = (&self.tile, table.len() / self.tile.len());
        for at in (0..tile.len()).filter(|&at| self.statuses[at] != Status::NoData) {
            table[at * stride..][..stride].fill(f64::NEG_INFINITY);
        }
        let mut spectra: Vec<usize> = (0..tile.len()).filter(|&at| tile.totals[at].has_signal()).collect();
        let job = Job { design, scope: Scope::default(), tile, halt };
        job.take_counted(&mut spectra, (table, stride), &mut self.census, &mut self.space)?;
        if spectra.is_empty() {
            return Ok(());
        }
        spectra.iter().for_each(|&at| self.models[at].reset(tile.totals[at].slope));
        self.pending.spectra.clone_from(&spectra);
        job.search(&mut self.pending, &mut self.models, &mut self.statuses, &mut self.space)?;
        self.others.resize(self.models.len(), Model::default());
        for &at in &spectra {
            job.judge(at, &mut self.models[at], &mut self.space.bench).settle();
        }
        for (candidate, &row) in (0 as Candidate..).zip(&design.rows) {
            let models = (&self.models[..], &mut self.others[..]);
            job.search_contrary(candidate, &spectra, models, &mut self.pending, &mut self.space)?;
            for &at in &spectra {
                table[at * stride + row] = evidence(candidate, &self.models[at], &self.others[at]);
            }
            halt.check()?;
        }
        Ok(())
    }
}
