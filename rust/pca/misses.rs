//! For the threshold code: how many residuals pass each threshold, at every rank.

use std::ops::Range;

use ndarray::ArrayView2;
use pulp::Simd;

use super::tile::{Frame, Tile};
use crate::numerics::cube::Cube;
use crate::numerics::parallel::{Halt, Interrupted};
use crate::numerics::real::Real;
use crate::numerics::table::{Product, ROWS, Table};
use crate::numerics::vector::vectorized;

/// Thresholds whose counts stay in registers.
const AT_ONCE: usize = 4;
const TILE: usize = 32;

pub struct Misses<'a, T> {
    /// (channels, ranks)
    filters: Table<T>,
    /// Row k takes a residual from rank k - 1 to rank k, so row 0 is zero.
    steps: Table<T>,
    ranks: usize,
    thresholds: &'a [f64],
}

impl<'a, T: Real> Misses<'a, T> {
    /// `components` are orthonormal rows.
    pub fn new(components: ArrayView2<f64>, thresholds: &'a [f64]) -> Self {
        let (ranks, m) = (components.nrows() + 1, components.ncols());
        let at = |k: usize, channel: usize| if k == 0 { 0.0 } else { components[(k - 1, channel)] };
        let filters = Table::from_fn(m, ranks, |channel, k| at(k, channel));
        Misses { filters, steps: Table::from_fn(ranks, m, |k, channel| -at(k, channel)), ranks, thresholds }
    }

    /// (ranks, thresholds), over the whole spectra in `range`.
    pub fn count(
        &self,
        spectra: Cube,
        frame: &Frame,
        range: Range<usize>,
        halt: &Halt,
    ) -> Result<Vec<f64>, Interrupted> {
        let (m, mut counts) = (frame.centre.len(), vec![0.0; self.ranks * self.thresholds.len()]);
        let (mut tile, mut scores) = (Tile::<T>::new(spectra, frame, TILE), Table::zeros(TILE, self.ranks));
        for first in range.clone().step_by(TILE) {
            halt.check()?;
            let size = TILE.min(range.end - first);
            tile.load(first..first + size);
            let ahead = &mut spectra.upcoming(first + size, size, TILE / ROWS * m);
            vectorized!(tile.width, |simd| {
                Product::<T, false> { left: &tile.values, right: &self.filters, terms: m }.whole(
                    simd,
                    size,
                    &mut scores,
                    ahead,
                );
                for (rank, counts) in counts.chunks_mut(self.thresholds.len()).enumerate() {
                    let groups = self.thresholds.chunks(AT_ONCE).zip(counts.chunks_mut(AT_ONCE));
                    for (group, (limits, counts)) in groups.enumerate() {
                        // The first group takes the step, and the others a step of zero.
                        let step = Step { scores: &scores, rank: if group == 0 { rank } else { 0 }, size };
                        match limits.len() {
                            1 => self.step::<_, 1>(simd, step, &mut tile.values, limits, counts),
                            2 => self.step::<_, 2>(simd, step, &mut tile.values, limits, counts),
                            3 => self.step::<_, 3>(simd, step, &mut tile.values, limits, counts),
                            _ => self.step::<_, AT_ONCE>(simd, step, &mut tile.values, limits, counts),
                        }
                    }
                }
            });
        }
        Ok(counts)
    }

    #[inline(always)]
    fn step<S: Simd, const LIMITS: usize>(
        &self,
        simd: S,
        step: Step<T>,
        residuals: &mut Table<T>,
        limits: &[f64],
        counts: &mut [f64],
    ) {
        let (mut bounds, mut beyond) = ([T::zeros(simd); LIMITS], [T::zeros(simd); LIMITS]);
        for i in 0..LIMITS {
            bounds[i] = T::of(limits[i]).splat(simd);
        }
        let component = self.steps.vectors::<S>(step.rank);
        for row in 0..step.size {
            let score = step.scores.row(row)[step.rank].splat(simd);
            for (residual, &shape) in residuals.vectors_mut::<S>(row).iter_mut().zip(component) {
                *residual = T::fma(simd, score, shape, *residual);
                for i in 0..LIMITS {
                    beyond[i] = T::count_beyond(simd, *residual, bounds[i], beyond[i]);
                }
            }
        }
        for i in 0..LIMITS {
            counts[i] += T::count::<S>(beyond[i]) as f64;
        }
    }
}

struct Step<'a, T> {
    scores: &'a Table<T>,
    rank: usize,
    size: usize,
}
