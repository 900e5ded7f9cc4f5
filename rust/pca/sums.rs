//! The sums from which a mean and a covariance follow.

use std::ops::Range;

use pulp::Simd;

use super::tile::{Frame, Quality, Tile};
use crate::numerics::cube::Cube;
use crate::numerics::parallel::{Halt, Interrupted};
use crate::numerics::real::Real;
use crate::numerics::table::{Product, ROWS, STRIP, Sink, Table, Upcoming};
use crate::numerics::vector::vectorized;

/// The columns of so many spectra stay in the nearest cache.
const TILE: usize = 128;
/// Products are summed over this many spectra in their own precision, and in double beyond.
const BATCH: usize = 16 * TILE;

pub struct Sums {
    /// A row for each channel, of which the part up to the diagonal is valid. Then the row of plain sums.
    cells: Vec<f64>,
    channels: usize,
    /// Spectra of each `Quality`. Only whole ones are summed.
    pub counts: [usize; 4],
}

/// The sums of one batch. The plain ones are in the row after those that pad the channels.
struct Partial<T>(Table<T>);

impl<T: Real> Sink<T> for Partial<T> {
    #[inline(always)]
    fn take<S: Simd>(&mut self, simd: S, row: usize, first: usize, sums: &[T::Vector<S>]) {
        for (cell, &sum) in self.0.vectors_mut::<S>(row)[first..][..sums.len()].iter_mut().zip(sums) {
            *cell = T::sum(simd, *cell, sum);
        }
    }
}

impl<T: Real> Partial<T> {
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, tile: &Table<T>, rows: usize, m: usize, ahead: &mut Upcoming) {
        let (product, lanes) = (Product::<T, true> { left: tile, right: tile, terms: rows }, T::lanes::<S>());
        let vectors = m.div_ceil(lanes);
        for first in (0..vectors).step_by(STRIP) {
            let strip = first..vectors.min(first + STRIP);
            for row in (first * lanes / ROWS * ROWS..m).step_by(ROWS) {
                product.block(simd, row, first..strip.end.min((row + ROWS).div_ceil(lanes)), self, ahead);
            }
        }
        let totals = self.0.vectors_mut::<S>(m.next_multiple_of(ROWS));
        let (mut all, count) = (tile.rows::<S>().take(rows.next_multiple_of(4)), totals.len());
        while let (Some(a), Some(b), Some(c), Some(d)) = (all.next(), all.next(), all.next(), all.next()) {
            let (a, b, c, d) = (&a[..count], &b[..count], &c[..count], &d[..count]);
            for (v, total) in totals.iter_mut().enumerate() {
                let pairs = [T::sum(simd, a[v], b[v]), T::sum(simd, c[v], d[v])];
                *total = T::sum(simd, *total, T::sum(simd, pairs[0], pairs[1]));
            }
        }
    }
}

impl Sums {
    pub fn zeros(channels: usize) -> Self {
        Sums { cells: vec![0.0; (channels + 1) * channels], channels, counts: [0; 4] }
    }

    pub fn of<T: Real>(
        spectra: Cube,
        frame: &Frame,
        range: Range<usize>,
        halt: &Halt,
    ) -> Result<Self, Interrupted> {
        let m = frame.centre.len();
        let (mut sums, mut tile) = (Sums::zeros(m), Tile::<T>::new(spectra, frame, TILE.min(range.len())));
        let mut partial = Partial(Table::<T>::zeros(m.next_multiple_of(ROWS) + 1, m));
        let blocks = m.div_ceil(ROWS) * m.div_ceil(T::LINE).div_ceil(STRIP).div_ceil(2);
        for first in range.clone().step_by(TILE) {
            let end = range.end.min(first + TILE);
            tile.load(first..end);
            if tile.qualities.iter().fold(true, |all, &quality| all & (quality == Quality::Whole)) {
                sums.counts[Quality::Whole as usize] += end - first;
            } else {
                tile.qualities.iter().for_each(|&quality| sums.counts[quality as usize] += 1);
            }
            if tile.qualities.contains(&Quality::Whole) {
                let mut ahead = spectra.upcoming(end, TILE, blocks * TILE);
                vectorized!(tile.width, |simd| partial.add(simd, &tile.values, end - first, m, &mut ahead));
            }
            if end == range.end || (end - range.start).is_multiple_of(BATCH) {
                halt.check()?;
                sums.drain(&mut partial.0);
            }
        }
        Ok(sums)
    }

    fn drain<T: Real>(&mut self, partial: &mut Table<T>) {
        let m = self.channels;
        for (cells, row) in self.cells.chunks_mut(m).zip((0..m).chain([m.next_multiple_of(ROWS)])) {
            for (cell, sum) in cells.iter_mut().zip(partial.row_mut(row)).take(row + 1) {
                *cell += std::mem::replace(sum, T::zeroed()).into();
            }
        }
    }

    pub fn merge(mut self, other: Sums) -> Self {
        self.cells.iter_mut().zip(other.cells).for_each(|(cell, more)| *cell += more);
        self.counts.iter_mut().zip(other.counts).for_each(|(count, more)| *count += more);
        self
    }

    pub fn total(&self, channel: usize) -> f64 {
        self.cells[self.channels * self.channels + channel]
    }

    pub fn product(&self, i: usize, j: usize) -> f64 {
        self.cells[i.max(j) * self.channels + i.min(j)]
    }
}
