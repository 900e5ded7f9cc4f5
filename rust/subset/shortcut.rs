//! Proves the obvious model best without a search, where candidates are few and well apart.
//!
//! The obvious model holds the candidates that are costly to drop from the full model. Any other model
//! of its size or less lacks one of them, and pays at least that cost. Any larger one fits no better than
//! the full model. If neither bound is short enough, nothing else can win.

use bytemuck::cast_slice_mut;
use pulp::Simd;

use super::Candidate;
use super::branch::FullModel;
use super::judge::{Model, SLACK, Scope};
use super::search::Job;
use crate::criteria::Misfits;
use crate::numerics::elementary::{greater, lesser};
use crate::numerics::matrix::Buffer;
use crate::numerics::vector::{Lanes, WIDEST, lanes_of_mut, unrolled, vectorized};

/// The work grows as the cube of the candidates, and look-alikes leave nothing obvious.
const MOST_CANDIDATES: usize = 32;
const MOST_CANDIDATES_OF_FEW: usize = 12;
const MOST_INFLATION: f64 = 1e5;
/// A candidate is obvious from this squared t in the full model.
const OBVIOUS: f64 = 20.0;
const BLOCK: usize = 128;
/// The places of each byte's set bits.
static PLACES: [[Candidate; 8]; 256] = {
    let (mut table, mut cell) = ([[0; 8]; 256], 0usize);
    while cell < 256 * 8 {
        let (byte, place) = (cell / 8, cell % 8);
        if byte >> place & 1 == 1 {
            table[byte][(byte & ((1 << place) - 1)).count_ones() as usize] = place as Candidate;
        }
        cell += 1;
    }
    table
};

#[derive(Default)]
pub struct Workspace {
    columns: Buffer,
    vectors: Buffer,
    misfits: [Misfits; 3],
}

/// A block of spectra and their obvious models, a number each in every field.
struct Guesses<'a> {
    outside: &'a mut [f64],
    slopes: &'a mut [f64],
    /// A bit per member.
    members: &'a mut [f64],
    sizes: &'a mut [f64],
    rss: &'a mut [f64],
    /// The least `rss` of a model that lacks a member.
    lacking: &'a mut [f64],
    /// Kept apart from `lengths`: Rust 1.95 miscompiles the vector loop that would move them out of it.
    thresholds: &'a mut [f64],
    /// Of the guess, and the least of any other model.
    lengths: &'a mut [f64],
    others: &'a mut [f64],
}

impl Job<'_> {
    /// Takes the spectra whose obvious model is best out of `spectra`, with that model in `models`.
    pub fn take_obvious(self, spectra: &mut Vec<usize>, models: &mut [Model], workspace: &mut Workspace) {
        let (design, count) = (self.design, self.design.count());
        let is_free = self.scope == Scope::default() && self.tile.ranges.is_empty();
        let most = if spectra.len() < WIDEST { MOST_CANDIDATES_OF_FEW } else { MOST_CANDIDATES };
        if !(1..=most).contains(&count) || !is_free || spectra.is_empty() {
            return;
        }
        let Some(full) = design.full_model().filter(|full| full.inflation < MOST_INFLATION) else { return };
        // Rounding moves the root of a cost by this. Below some `rss` that is no longer far under the slack.
        let error = 1e-15 * full.inflation * design.dimensions.channels as f64;
        let least_outside = 1e3 * (error / SLACK).powi(2);
        let Ok([outside, slopes, thresholds, members, sizes, rss, lacking, lengths, others]) =
            <&mut [[f64; BLOCK]; 9]>::try_from(workspace.columns.take(9))
        else {
            unreachable!("nine columns were asked for")
        };
        let mut guesses =
            Guesses { outside, slopes, thresholds, members, sizes, rss, lacking, lengths, others };
        let mut kept = 0;
        for first in (0..spectra.len()).step_by(BLOCK) {
            let block = &spectra[first..spectra.len().min(first + BLOCK)];
            for (i, &at) in block.iter().enumerate() {
                let totals = self.tile.totals[at];
                (guesses.outside[i], guesses.slopes[i]) =
                    (greater(totals.outside, totals.floor), totals.slope);
                guesses.thresholds[i] = models[at].length;
            }
            vectorized!(design.width, |simd| {
                unrolled!(count in [3, 4, 5, 6, 7, 8] => {
                    self.guess(simd, (full, count), block, &mut guesses, &mut workspace.vectors)
                });
                self.score(block.len(), &mut guesses, &mut workspace.misfits);
            });
            for i in 0..block.len() {
                let (at, outside, rss) = (spectra[first + i], guesses.outside[i], guesses.rss[i]);
                let set = u64::from(guesses.members[i] as u32);
                let is_sound = outside > greater(least_outside, self.tile.totals[at].floor);
                // Dropping the others must not be able to turn a member's sign.
                let keeps_signs = 2.0 * (rss - outside) < guesses.lacking[i] - outside;
                let is_best = guesses.lengths[i] + 4.0 * SLACK < guesses.others[i];
                if !(is_sound & keeps_signs & is_best) || (design.is_grouped && full.has_clash(set)) {
                    (spectra[kept], kept) = (at, kept + 1);
                } else if set != 0 {
                    // Lengths that do not depend on the model keep the branches predictable.
                    let model = &mut models[at];
                    model.set_unsettled(&[], rss, guesses.lengths[i]);
                    for byte in 0..count.div_ceil(8) {
                        let bits = (set >> (8 * byte)) as u8;
                        let size = model.members.len() + bits.count_ones() as usize;
                        model
                            .members
                            .extend(PLACES[usize::from(bits)].map(|place| place + 8 * byte as Candidate));
                        model.members.truncate(size);
                    }
                }
            }
        }
        spectra.truncate(kept);
    }

    #[inline(always)]
    fn guess<S: Simd>(
        self,
        simd: S,
        (full, count): (&FullModel, usize),
        block: &[usize],
        guesses: &mut Guesses,
        vectors: &mut Buffer,
    ) {
        let (zero, one) = (simd.splat_f64s(0.0), simd.splat_f64s(1.0));
        let vectors = vectors.take::<S::f64s>(count * (count + 2 + BLOCK / S::F64_LANES));
        let (amounts, rest) = vectors.split_at_mut(count);
        let (are_dropped, rest) = rest.split_at_mut(count);
        let (inverse, cosines) = rest.split_at_mut(count * count);
        // All at once: a vector read just after its lanes were written would have to wait for them.
        for (spectra, cosines) in block.chunks(S::F64_LANES).zip(cosines.chunks_exact_mut(count)) {
            for (lane, &at) in spectra.iter().enumerate() {
                for (vector, &cosine) in cosines.iter_mut().zip(&self.tile.cosines.row(at)[..count]) {
                    lanes_of_mut(vector)[lane] = cosine;
                }
            }
        }
        let least_amount = simd.splat_f64s(if self.design.nonnegative { 0.0 } else { f64::NEG_INFINITY });
        let share = simd.splat_f64s(OBVIOUS / self.design.unreached as f64);
        for (v, cosines) in cosines.chunks_exact(count).take(block.len().div_ceil(S::F64_LANES)).enumerate() {
            let outside: S::f64s = cast_slice_mut(guesses.outside)[v];
            let (obvious, mut members, mut size, mut least_cost) =
                (simd.mul_f64s(share, outside), zero, zero, one);
            for j in 0..count {
                let (shared, mut amount) = (&full.inverse.row(j)[..count], zero);
                for (&cosine, &factor) in cosines.iter().zip(shared) {
                    amount = simd.scale_add(factor, cosine, amount);
                }
                for (own, &value) in inverse[j * count..][..=j].iter_mut().zip(shared) {
                    *own = simd.splat_f64s(value);
                }
                let cost = simd.mul_f64s(simd.mul_f64s(amount, amount), simd.splat_f64s(1.0 / shared[j]));
                let is_member = simd.greater_than_f64s(cost, obvious);
                let cost = simd.select_f64s(simd.greater_than_f64s(amount, least_amount), cost, zero);
                least_cost = simd.min_f64s(least_cost, simd.select_f64s(is_member, cost, one));
                let counted = simd.select_f64s(is_member, one, zero);
                (members, size) =
                    (simd.scale_add((1u32 << j).into(), counted, members), simd.add_f64s(size, counted));
                (amounts[j], are_dropped[j]) = (amount, simd.sub_f64s(one, counted));
            }
            // Each lane sweeps out its own candidates; where one stays, the step is zero.
            let mut rss = outside;
            for j in 0..count {
                let (precision, amount) = (simd.div_f64s(are_dropped[j], inverse[j * count + j]), amounts[j]);
                rss = simd.fma(simd.mul_f64s(amount, amount), precision, rss);
                for later in j + 1..count {
                    let column = inverse[later * count + j];
                    let factor = simd.neg_f64s(simd.mul_f64s(column, precision));
                    amounts[later] = simd.fma(factor, amount, amounts[later]);
                    let (earlier_rows, own) = inverse.split_at_mut(later * count);
                    for between in j + 1..later {
                        own[between] = simd.fma(factor, earlier_rows[between * count + j], own[between]);
                    }
                    own[later] = simd.fma(factor, column, own[later]);
                }
            }
            (cast_slice_mut(guesses.members)[v], cast_slice_mut(guesses.sizes)[v]) = (members, size);
            cast_slice_mut(guesses.rss)[v] = rss;
            cast_slice_mut(guesses.lacking)[v] = simd.add_f64s(outside, least_cost);
        }
    }

    #[inline(always)]
    fn score(self, count: usize, guesses: &mut Guesses, [own, lacking, larger]: &mut [Misfits; 3]) {
        let (sizes, slopes) = (&guesses.sizes[..count], &guesses.slopes[..count]);
        let (lengths, others) = (&mut guesses.lengths[..count], &mut guesses.others[..count]);
        let (own, lacking) = (own.of(guesses.rss, slopes), lacking.of(guesses.lacking, slopes));
        let (larger, thresholds) = (larger.of(guesses.outside, slopes), &guesses.thresholds[..count]);
        for i in 0..count {
            let (threshold, is_empty) = (thresholds[i], sizes[i] == 0.0);
            lengths[i] = if is_empty { threshold } else { f64::INFINITY };
            others[i] = if is_empty { f64::INFINITY } else { threshold };
        }
        for (size, &code) in self.design.codes.iter().enumerate().skip(1) {
            for i in 0..count {
                let (own, lacking, larger) = (code.of(own(i)), code.of(lacking(i)), code.of(larger(i)));
                lengths[i] = lesser(lengths[i], if sizes[i] == size as f64 { own } else { f64::INFINITY });
                others[i] = lesser(others[i], if sizes[i] >= size as f64 { lacking } else { larger });
            }
        }
    }
}
