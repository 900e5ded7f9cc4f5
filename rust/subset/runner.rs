//! One tile of spectra, each through the design that its gaps, sigmas, spikes and offsets call for.

use std::collections::BTreeMap;

use super::alignment::Aligned;
use super::design::Design;
use super::explain::Explanation;
use super::gaps::{Gaps, kept};
use super::judge::Scope;
use super::offsets;
use super::plan::Plan;
use super::results::{Fits, Status};
use super::reweighted::Reweighted;
use super::search::Job;
use super::source::Input;
use super::spikes::Spikes;
use super::worker::Worker;
use crate::false_alarm::Control;
use crate::numerics::parallel::{Halt, Interrupted};

/// Each round finds spikes a third as high as the last, or gives back channels.
const MOST_SPIKE_ROUNDS: usize = 12;

#[derive(Default)]
pub struct Workspace {
    pub worker: Worker,
    pub offsets: offsets::Workspace,
    /// The design of the last fit, if it had channels of its own: scenes often lack the same throughout.
    masked: Option<Design>,
    /// The same where it could be derived from the plan's, and whether the last fit was in that.
    reweighted: Option<Reweighted>,
    is_reweighted: bool,
    /// The last fit, if it had offsets.
    pub aligned: Option<Aligned>,
}

pub struct Runner<'a> {
    pub plan: &'a Plan,
    pub input: Input<'a>,
    pub halt: &'a Halt<'a>,
    pub space: &'a mut Workspace,
}

impl Runner<'_> {
    pub fn run(&mut self, spectra: &[usize]) -> Result<Fits, Interrupted> {
        let (plan, input) = (self.plan, self.input);
        let mut gaps = Gaps::default();
        // Where the spectra at both ends have gaps, most will, and a fit on all channels would be in vain.
        let has_gaps = |&end: &usize| gaps.find(&plan.design, input, end) && gaps.is_usable.contains(&0);
        let is_gappy = input.sigma.is_some() || [spectra[0], spectra[spectra.len() - 1]].iter().all(has_gaps);
        let mut fits = if !is_gappy && plan.can_fit(&plan.design) {
            self.solve(&plan.design, &plan.control, spectra)?
        } else {
            self.unfitted(spectra.len(), Status::NoData)
        };
        let mut by_channels: BTreeMap<Vec<u8>, Vec<usize>> = BTreeMap::new();
        for (place, &spectrum) in spectra.iter().enumerate() {
            if Status::is_fitted(fits.status[place]) || !gaps.find(&plan.design, input, spectrum) {
                continue;
            }
            if input.sigma.is_some() {
                fits.replace(place, &self.solve_on(&gaps.is_usable, &gaps, &[spectrum])?, 0);
            } else if let Some(places) = by_channels.get_mut(&gaps.is_usable) {
                places.push(place);
            } else {
                by_channels.insert(gaps.is_usable.clone(), vec![place]);
            }
        }
        for (is_usable, places) in by_channels {
            let alike: Vec<usize> = places.iter().map(|&place| spectra[place]).collect();
            let own = self.solve_on(&is_usable, &gaps, &alike)?;
            places.iter().enumerate().for_each(|(from, &place)| fits.replace(place, &own, from));
        }
        if plan.options.reject_spikes {
            self.reject_spikes(spectra, &mut fits)?;
        }
        fits.close_gaps();
        Ok(fits)
    }

    pub fn unfitted(&self, count: usize, status: Status) -> Fits {
        let plan = self.plan;
        let mut fits = Fits::new((0..count).map(|_| 0), plan.design.fixed.count(), plan.evidence_columns());
        fits.status.fill(status as u8);
        fits.alignment = vec![f64::NAN; count * plan.alignment_columns()];
        fits
    }

    fn solve(&mut self, design: &Design, control: &Control, spectra: &[usize]) -> Result<Fits, Interrupted> {
        let (plan, worker) = (self.plan, &mut self.space.worker);
        worker.tile.load(design, self.input.spectra, spectra);
        let mut fits = worker.solve(design, control, plan.evidence_columns(), self.halt)?;
        if let Some(movable) = &plan.movable {
            self.space.aligned = None;
            self.align(movable, (design, control), spectra, &mut fits)?;
        }
        Ok(fits)
    }

    /// Fits spectra on the channels flagged. Sigmas of their own are those that `gaps` last saw.
    fn solve_on(&mut self, is_usable: &[u8], gaps: &Gaps, spectra: &[usize]) -> Result<Fits, Interrupted> {
        self.halt.check()?;
        let (plan, last) = (self.plan, self.space.masked.take());
        let sigmas = self.input.sigma.map(|_| gaps.sigmas());
        self.space.is_reweighted = false;
        if sigmas.is_none() && !is_usable.contains(&0) && plan.can_fit(&plan.design) {
            return self.solve(&plan.design, &plan.control, spectra);
        }
        if let Some(fits) = self.solve_reweighted(is_usable, sigmas, spectra)? {
            return Ok(fits);
        }
        let channels = kept(is_usable, &plan.options.channels);
        let design = if let Some(sigmas) = sigmas {
            let whitener = plan.options.noise.weighted(&channels, &kept(is_usable, sigmas));
            Design::new(&plan.options, channels, whitener)
        } else if let Some(last) = last.filter(|last| last.channels.list == channels) {
            last
        } else if let Ok(whitener) = plan.options.noise.whitener(&channels) {
            Design::new(&plan.options, channels, whitener)
        } else {
            return Ok(self.unfitted(spectra.len(), Status::NoData));
        };
        let fits = if plan.can_fit(&design) {
            self.solve(&design, plan.control_for(&design), spectra)?
        } else {
            self.unfitted(spectra.len(), Status::TooFewChannels)
        };
        self.space.masked = Some(design);
        Ok(fits)
    }

    fn solve_reweighted(
        &mut self,
        is_usable: &[u8],
        sigmas: Option<&[f64]>,
        spectra: &[usize],
    ) -> Result<Option<Fits>, Interrupted> {
        let (plan, Workspace { worker, reweighted, is_reweighted, .. }) = (self.plan, &mut *self.space);
        if plan.movable.is_some() || plan.design.span.is_none() {
            return Ok(None);
        }
        let own = reweighted.get_or_insert_with(|| Reweighted::new(&plan.design));
        if !(own.derive((&plan.options, &plan.design), is_usable, sigmas) && plan.can_fit(&own.design)) {
            return Ok(None);
        }
        *is_reweighted = true;
        own.load(&plan.design, self.input.spectra, spectra, &mut worker.tile);
        worker.solve(&own.design, plan.control_for(&own.design), plan.evidence_columns(), self.halt).map(Some)
    }

    /// Fits each spectrum again without its spikes, until its fit shows no others.
    fn reject_spikes(&mut self, spectra: &[usize], fits: &mut Fits) -> Result<(), Interrupted> {
        let (plan, input) = (self.plan, self.input);
        let (mut gaps, mut spikes) = (Gaps::default(), Spikes::default());
        let shared_sigmas = plan.options.noise.sigmas(&plan.options.channels);
        (fits.n_spikes, fits.spikes) = (vec![0; spectra.len()], vec![Vec::new(); spectra.len()]);
        for (place, &spectrum) in spectra.iter().enumerate() {
            spikes.found.clear();
            gaps.find(&plan.design, input, spectrum);
            let measured = gaps.measured(input, &shared_sigmas);
            for _ in 0..MOST_SPIKE_ROUNDS {
                if !Status::is_fitted(fits.status[place]) || !spikes.update(plan, &measured, fits, place) {
                    break;
                }
                let mut is_usable = gaps.is_usable.clone();
                spikes.found.iter().for_each(|&spike| is_usable[spike] = 0);
                fits.replace(place, &self.solve_on(&is_usable, &gaps, &[spectrum])?, 0);
                fits.n_spikes[place] = spikes.found.len() as u16;
                fits.spikes[place].clone_from(&spikes.found);
            }
        }
        Ok(())
    }

    /// Explains the first spectrum, with `places` models of each size, in the design that its fit ends in.
    pub fn explain(&mut self, places: usize) -> Result<Explanation, Interrupted> {
        if !Status::is_fitted(self.run(&[0])?.status[0]) {
            return Ok(Explanation::default());
        }
        let Workspace { worker: Worker { tile, .. }, masked, reweighted, is_reweighted, aligned, .. } =
            &mut *self.space;
        let mut design = masked.as_ref().unwrap_or(&self.plan.design);
        if let Some(own) = reweighted.as_ref().filter(|_| *is_reweighted) {
            design = &own.design;
        } else {
            design = aligned.as_ref().map_or(design, |aligned| &aligned.design);
            tile.load(design, self.input.spectra, &[0]);
        }
        let cost = aligned.as_ref().map_or(0.0, |aligned| aligned.cost);
        if !tile.totals[0].has_signal() {
            return Ok(Explanation::default());
        }
        let mut explanation =
            Job { design, scope: Scope::default(), tile, halt: self.halt }.explain(places)?;
        explanation.models.iter_mut().for_each(|model| model.code_length += cost);
        Ok(explanation)
    }
}
