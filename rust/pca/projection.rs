//! Spectra rebuilt from their scores.

use bytemuck::cast_slice;
use ndarray::{ArrayView2, ArrayViewMut2};
use pulp::Simd;

use super::tile::{Frame, Tile};
use crate::numerics::cube::{Cube, ROWS_AHEAD, prefetch_all};
use crate::numerics::real::Real;
use crate::numerics::table::{Product, ROWS, Table};
use crate::numerics::vector::vectorized;

/// Bytes of spectra that stay in the nearest cache beside their rebuilt copies.
const TILE_BYTES: usize = 1 << 13;
/// Where a channel of neighbouring spectra lies together, at least so many are read at once.
const CHANNEL_RUN: usize = 128;

pub struct Projection<T> {
    /// (channels, rank): a spectrum times these is its scores.
    filters: Table<T>,
    /// (rank, channels)
    loadings: Table<T>,
    /// One row: the misfit is the sum of the squares of the residuals times these.
    weights: Table<T>,
    rank: usize,
}

/// Room for the results of consecutive spectra. Those that are not whole get only a quality.
pub struct Rebuilt<'a, T> {
    pub spectra: ArrayViewMut2<'a, T>,
    pub misfits: &'a mut [f32],
    pub qualities: &'a mut [u8],
}

impl<T: Real> Projection<T> {
    /// Both matrices are (rank, channels).
    pub fn new(filters: ArrayView2<f64>, loadings: ArrayView2<f64>, weights: &[f64]) -> Self {
        let (rank, m) = filters.dim();
        Projection {
            filters: Table::from_fn(m, rank, |channel, k| filters[(k, channel)]),
            loadings: Table::from_fn(rank, m, |k, channel| loadings[(k, channel)]),
            weights: Table::from_fn(1, m, |_, channel| weights[channel]),
            rank,
        }
    }

    pub fn rebuild(&self, spectra: Cube, frame: &Frame, start: usize, mut out: Rebuilt<T>) {
        let (m, count, rank) = (frame.centre.len(), out.misfits.len(), self.rank);
        let least = if spectra.is_channel_major() { CHANNEL_RUN } else { ROWS };
        let rows = (TILE_BYTES / size_of::<T>() / m).next_multiple_of(ROWS).max(least);
        let mut tile = Tile::<T>::new(spectra, frame, rows);
        let (mut scores, mut rebuilt) = (Table::zeros(rows, rank), Table::zeros(rows, m));
        for first in (0..count).step_by(rows) {
            let size = rows.min(count - first);
            tile.load(start + first..start + first + size);
            let ahead = &mut spectra.upcoming(start + first + 2 * size, size, rows / ROWS * m);
            vectorized!(tile.width, |simd| {
                let product = Product::<T, false> { left: &tile.values, right: &self.filters, terms: m };
                product.whole(simd, size, &mut scores, ahead);
            });
            vectorized!(tile.width, |simd| {
                let product = Product::<T, false> { left: &scores, right: &self.loadings, terms: rank };
                product.whole(simd, size, &mut rebuilt, ahead);
            });
            vectorized!(tile.width, |simd| self.finish(simd, &tile, &rebuilt, frame.scale, first, &mut out));
        }
    }

    /// Takes the tile's rebuilt spectra out of the frame, into the results from the `first` on.
    #[inline(always)]
    fn finish<S: Simd>(
        &self,
        simd: S,
        tile: &Tile<T>,
        rebuilt: &Table<T>,
        scale: f64,
        first: usize,
        out: &mut Rebuilt<T>,
    ) {
        let (weights, centre) = (self.weights.vectors::<S>(0), tile.centre.vectors::<S>(0));
        let (unit, count) = (T::of(1.0 / scale).splat(simd), weights.len());
        let ahead = ROWS_AHEAD as isize * out.spectra.strides()[0];
        let rows = tile.values.rows::<S>().zip(rebuilt.rows::<S>()).zip(&tile.qualities);
        for (row, ((observed, rebuilt), &quality)) in (first..).zip(rows) {
            let (observed, rebuilt, centre) = (&observed[..count], &rebuilt[..count], &centre[..count]);
            let target = out.spectra.row_mut(row).into_slice().expect("contiguous channels");
            // Each store would otherwise wait for its memory.
            prefetch_all(target.as_ptr().wrapping_offset(ahead), target.len());
            let (mut parts, mut squares) = (target.chunks_exact_mut(T::lanes::<S>()), [T::zeros(simd); 2]);
            let mut values = [T::zeros(simd)];
            for v in 0..count {
                let residuals = T::product(simd, T::difference(simd, observed[v], rebuilt[v]), weights[v]);
                squares = [squares[1], T::fma(simd, residuals, residuals, squares[0])];
                values = [T::fma(simd, rebuilt[v], unit, centre[v])];
                if let Some(part) = parts.next() {
                    part.copy_from_slice(cast_slice(&values));
                }
            }
            let last = values;
            parts.into_remainder().iter_mut().zip(cast_slice(&last)).for_each(|(to, &from)| *to = from);
            out.misfits[row] = T::total(simd, T::sum(simd, squares[0], squares[1])).into() as f32;
            out.qualities[row] = quality as u8;
        }
    }
}
