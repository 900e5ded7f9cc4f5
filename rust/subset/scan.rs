//! One pass over all subsets of a size: by a tape for many spectra, or solo for a few.

use super::Candidate;
use super::lanes::{LARGEST_BLOCK, Lead, Pass, Report};
use super::search::Job;
use super::{lanes, solo, tape};
use crate::numerics::elementary::{greater, lesser};
use crate::numerics::parallel::Interrupted;

/// Rough costs of a subset, which only choose between exact methods: in one lane, to write, and solo.
const LANE_NANOSECONDS: f64 = 0.04;
const WRITING_NANOSECONDS: f64 = 10.0;
const SOLO_NANOSECONDS: f64 = 0.3;
/// A row of last members costs as much as this many more of them.
const LANE_ROW_STEPS: f64 = 8.0;
const SOLO_ROW_STEPS: f64 = 70.0;
/// Solo, the rows beside one more member do too.
const SOLO_LEVEL_STEPS: f64 = 200.0;

#[derive(Default)]
pub struct Workspace {
    pub lanes: lanes::Workspace,
    solo: solo::Workspace,
}

impl Job<'_> {
    /// What a pass costs each of `spectra`: by a tape, and solo.
    fn scan_costs(self, size: usize, spectra: usize) -> (f64, f64) {
        let (design, rows) = (self.design, size as f64 / self.design.count() as f64);
        let subsets = design.subsets[size] * if self.scope.required.is_some() { rows } else { 1.0 };
        let lanes = spectra.next_multiple_of(LARGEST_BLOCK) as f64;
        let writing = WRITING_NANOSECONDS * tape::share_of_writing(design, size, self.scope);
        (
            subsets * (1.0 + LANE_ROW_STEPS * rows) * (LANE_NANOSECONDS * lanes + writing) / spectra as f64,
            subsets * (1.0 + (SOLO_ROW_STEPS + SOLO_LEVEL_STEPS * rows) * rows) * SOLO_NANOSECONDS,
        )
    }

    pub fn scan_nanoseconds(self, size: usize, spectra: usize) -> f64 {
        let (by_tape, solo) = self.scan_costs(size, spectra);
        by_tape.min(solo)
    }

    fn goes_solo(self, size: usize, spectra: usize) -> bool {
        let (by_tape, solo) = self.scan_costs(size, spectra);
        solo < by_tape
    }

    /// Brings each spectrum's lead up to date, and puts the members of its top subset in `leaders`.
    pub fn find_leaders(
        self,
        size: usize,
        spectra: &[usize],
        (leads, leaders): (&mut [Lead], &mut [Candidate]),
        workspace: &mut Workspace,
    ) -> Result<(), Interrupted> {
        if self.goes_solo(size, spectra.len()) {
            for ((&at, lead), leader) in spectra.iter().zip(leads).zip(leaders.chunks_mut(size)) {
                let meet = &mut |lead: &mut Lead, members: &[Candidate], high: f64, low: f64| {
                    if high > lead.top {
                        leader.copy_from_slice(members);
                    }
                    lead.second = greater(lead.second, lesser(high, lead.top));
                    (lead.top, lead.sure) = (greater(lead.top, high), greater(lead.sure, low));
                };
                solo::scan(self.case(at), size, (lead, meet), &mut workspace.solo, self.halt)?;
            }
            return Ok(());
        }
        tape::for_each(self.design, size, self.scope, &mut |tape| {
            let name = &mut |place: usize, step| tape.members(step, &mut leaders[place * size..][..size]);
            let pass = Pass { design: self.design, size, tape, tile: self.tile, spectra };
            pass.play(leads, Report::Leaders(name), &mut workspace.lanes);
            self.halt.check()
        })
    }

    /// Offers every subset of `size` that may reach a spectrum's sure gain. `offer` returns its new limit.
    pub fn list(
        self,
        size: usize,
        spectra: &[usize],
        leads: &mut [Lead],
        workspace: &mut Workspace,
        offer: &mut dyn FnMut(usize, &[Candidate]) -> f64,
    ) -> Result<(), Interrupted> {
        if spectra.is_empty() {
            return Ok(());
        }
        let mut sure_after = |at: usize, members: &[Candidate]| {
            if self.halt.check().is_ok() { 1.0 - offer(at, members) } else { f64::INFINITY }
        };
        if self.goes_solo(size, spectra.len()) {
            for (&at, lead) in spectra.iter().zip(leads) {
                let meet = &mut |lead: &mut Lead, members: &[Candidate], _, _| {
                    lead.sure = lead.sure.max(sure_after(at, members));
                };
                solo::scan(self.case(at), size, (lead, meet), &mut workspace.solo, self.halt)?;
            }
            return self.halt.check();
        }
        let mut members = vec![0; size];
        tape::for_each(self.design, size, self.scope, &mut |tape| {
            let name = &mut |place: usize, step| {
                tape.members(step, &mut members);
                sure_after(spectra[place], &members)
            };
            let pass = Pass { design: self.design, size, tape, tile: self.tile, spectra };
            pass.play(leads, Report::Each(name), &mut workspace.lanes);
            self.halt.check()
        })
    }
}
