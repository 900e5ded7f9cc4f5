//! Selection where each spectrum's axis is off by a shift, and perhaps a stretch, of its own.
//!
//! All spectra are first searched on a grid of offsets, whose designs they share. Each one that shows
//! anything then alternates between fitting its model's offsets and searching at them.

use super::design::Design;
use super::movable::{Movable, Offsets};
use super::offsets::Aligning;
use super::results::{Fits, Status};
use super::runner::Runner;
use super::spline::Taps;
use crate::false_alarm::Control;
use crate::numerics::matrix::Matrix;
use crate::numerics::parallel::Interrupted;

const MOST_ROUNDS: usize = 5;
/// Among candidates this alike, several can stand in for a displaced one, and so hold a fit in a wrong place.
const LOOK_ALIKE_INFLATION: f64 = 30.0;
const STAND_INS: u16 = 3;

/// A model needs no further round if its offsets moved by less than this and its members have such a t.
const SETTLED_CHANNELS: f64 = 0.02;
const SETTLED_T: f64 = 10.0;

/// The models at one point of the grid, and their `whole_length`.
struct GridPoint {
    offsets: Offsets,
    fits: Fits,
    lengths: Vec<f64>,
}

/// The best point for a spectrum, and the best that lies in another valley along the shift.
fn starts(grid: &[GridPoint], at: usize) -> [Option<&GridPoint>; 2] {
    // Of equal lengths, the least offset wins.
    let length =
        |point: &GridPoint| point.lengths[at] + 1e-9 * (point.offsets[0].abs() + point.offsets[1].abs());
    let columns = grid.chunk_by(|a, b| a.offsets[0] == b.offsets[0]);
    let mut profile =
        columns.filter_map(|column| column.iter().min_by(|a, b| length(a).total_cmp(&length(b))));
    let (mut best, mut before, mut current) = ([None; 2], f64::INFINITY, profile.next());
    while let Some(point) = current {
        current = profile.next();
        let (own, after) = (length(point), current.map_or(f64::INFINITY, length));
        if own <= before.min(after) {
            if best[0].is_none_or(|first| own < length(first)) {
                best = [Some(point), best[0]];
            } else if best[1].is_none_or(|second| own < length(second)) {
                best[1] = Some(point);
            }
        }
        before = own;
    }
    best
}

/// One spectrum's fit at its own offsets.
pub struct Aligned {
    fits: Fits,
    pub design: Design,
    /// Of the offsets, in nats.
    pub cost: f64,
    length: f64,
    is_at_limit: bool,
}

/// A code length that compares across offsets, at each of which the fixed terms alone leave another `norm`.
fn whole_length(design: &Design, control: &Control, norm: f64, fits: &Fits, at: usize) -> f64 {
    let threshold = if fits.count[at] > 0 { control.delta.unwrap_or(0.0) } else { 0.0 };
    design.dimensions.freedom() as f64 * norm.max(1e-300).ln() + fits.code_length[at] - threshold
}

impl Runner<'_> {
    /// Makes `fits`, which are those of `spectra` at no offset, the fits at their own offsets.
    pub fn align(
        &mut self,
        movable: &Movable,
        (design, control): (&Design, &Control),
        spectra: &[usize],
        fits: &mut Fits,
    ) -> Result<(), Interrupted> {
        let always = self.plan.options.n_always;
        let grid = self.search_grid(movable, (design, control), spectra)?;
        fits.alignment = vec![f64::NAN; spectra.len() * movable.reach.parameters];
        let has_look_alikes = design.full_model().is_none_or(|full| full.inflation > LOOK_ALIKE_INFLATION);
        for (place, &spectrum) in spectra.iter().enumerate() {
            let starts = starts(&grid, place).map(|point| {
                point
                    .map(|point| (point.offsets, point.fits.members(place)))
                    .filter(|(_, rows)| rows.len() + always > 0)
            });
            let ([Some(first), second], true) = (starts, Status::is_fitted(fits.status[place])) else {
                continue;
            };
            let mut best = self.align_one(movable, (design, control), spectrum, first)?;
            let is_doubtful = best.is_at_limit || (has_look_alikes && best.fits.count[0] >= STAND_INS);
            if let Some(second) = second.filter(|_| is_doubtful) {
                let other = self.align_one(movable, (design, control), spectrum, second)?;
                best = if other.length < best.length - 1.0 { other } else { best };
            }
            fits.replace(place, &best.fits, 0);
            self.space.aligned = Some(best);
            self.halt.check()?;
        }
        Ok(())
    }

    fn search_grid(
        &mut self,
        movable: &Movable,
        (design, control): (&Design, &Control),
        spectra: &[usize],
    ) -> Result<Vec<GridPoint>, Interrupted> {
        let designs = design.displaced.get_or_init(|| {
            let mut taps = Taps::default();
            let at = |&offsets: &Offsets| {
                movable.aim(design, offsets, &mut taps);
                let mut moved = movable.design(&self.plan.options, design, &taps, &Matrix::default());
                moved.is_reused = design.is_reused;
                moved
            };
            Box::new(movable.grid.iter().map(at).collect())
        });
        let worker = &mut self.space.worker;
        let search = |(moved, &offsets): (&Design, &Offsets)| {
            worker.tile.load(moved, self.input.spectra, spectra);
            let fits = worker.nominate(moved, control.delta, self.halt)?;
            let length = |at: usize| whole_length(design, control, worker.tile.totals[at].norm, &fits, at);
            Ok(GridPoint { offsets, lengths: (0..spectra.len()).map(length).collect(), fits })
        };
        designs.iter().zip(&movable.grid).filter(|(moved, _)| self.plan.can_fit(moved)).map(search).collect()
    }

    fn align_one(
        &mut self,
        movable: &Movable,
        (design, control): (&Design, &Control),
        spectrum: usize,
        (mut offsets, rows): (Offsets, &[u16]),
    ) -> Result<Aligned, Interrupted> {
        let (options, space, source) = (&self.plan.options, &mut *self.space, self.input.spectra);
        let mut aligning = Aligning::new((options, movable, design), (source, spectrum), &mut space.offsets);
        let (mut rows, mut stricter, mut cost, mut round) = (rows.to_vec(), control.clone(), 0.0, 0);
        loop {
            let trial = aligning.refine(&rows, offsets);
            let costs = aligning.cost(&trial);
            // A model that its cost ruled out must not come back for lack of one.
            if !rows.is_empty() {
                cost = costs.whole;
                stricter.delta = control.delta.map(|delta| delta - cost);
                if let (2.., Some(least)) = (rows.len(), control.least_t.get(rows.len())) {
                    stricter.least_t[rows.len()] = (least * least + 2.0 * costs.weakest).sqrt();
                }
            }
            let moved = aligning.design();
            if !self.plan.can_fit(&moved) {
                let mut fits = Fits::new([0].into_iter(), moved.fixed.count(), self.plan.evidence_columns());
                (fits.status[0], fits.alignment) = (Status::TooFewChannels as u8, vec![f64::NAN; 2]);
                return Ok(Aligned { fits, design: moved, cost, length: f64::INFINITY, is_at_limit: false });
            }
            space.worker.tile.load(&moved, source, &[spectrum]);
            let mut fits = space.worker.solve(&moved, &stricter, self.plan.evidence_columns(), self.halt)?;
            offsets = trial.offsets;
            for (offset, further) in offsets.iter_mut().zip(&fits.fixed_amounts[options.fixed.rows()..]) {
                *offset = (*offset + further).clamp(-movable.reach.most, movable.reach.most);
            }
            round += 1;
            let mut moves = fits.fixed_amounts.iter().zip(&fits.fixed_errors).skip(options.fixed.rows());
            let mut members = fits.members(0).iter().zip(fits.amounts(0).iter().zip(&fits.error));
            let is_settled = fits.count[0] > 0
                && moves.all(|(further, error)| further.abs() < SETTLED_CHANNELS && error.is_finite())
                && members
                    .all(|(row, (amount, error))| rows.contains(row) && amount.abs() > SETTLED_T * error);
            if is_settled || fits.members(0) == rows || round == MOST_ROUNDS {
                let has_members = fits.count[0] > 0;
                fits.code_length[0] += if has_members { cost } else { 0.0 };
                let is_known = has_members || options.n_always > 0;
                let alignment = [offsets[0], offsets[1] / movable.half_length];
                fits.alignment = if is_known { alignment.to_vec() } else { vec![f64::NAN; 2] };
                let length = whole_length(design, control, space.worker.tile.totals[0].norm, &fits, 0);
                let is_at_limit = offsets.iter().any(|offset| offset.abs() > 0.999 * movable.reach.most);
                return Ok(Aligned { fits, design: moved, cost, length, is_at_limit });
            }
            fits.members(0).clone_into(&mut rows);
        }
    }
}
