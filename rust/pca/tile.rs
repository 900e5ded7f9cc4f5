//! Spectra, a few at a time, less a centre and times a scale.

use std::ops::Range;

use bytemuck::{bytes_of_mut, cast_slice_mut};
use pulp::Simd;

use crate::numerics::cube::Cube;
use crate::numerics::real::Real;
use crate::numerics::table::{ROWS, Table};
use crate::numerics::vector::{Width, vectorized};

/// A scaled value beyond this is no measurement, and would swamp the sums of all others.
pub const LARGEST: f64 = 1e8;

/// The coordinates that the kernels work in.
pub struct Frame<'a> {
    pub centre: &'a [f64],
    pub scale: f64,
    /// Channels that count as zero, whatever they hold.
    pub unused: &'a [usize],
}

/// As Python's `Quality` numbers them.
#[derive(Clone, Copy, PartialEq)]
pub enum Quality {
    Whole = 0,
    Gaps = 1,
    Wild = 2,
    NoData = 3,
}

pub struct Tile<'a, T> {
    /// A row that is not whole is zero, and so are those that pad the last to a multiple of `ROWS`.
    pub values: Table<T>,
    pub qualities: Vec<Quality>,
    pub centre: Table<T>,
    pub width: Width,
    /// All bits are set in the channels that are used.
    mask: Table<T>,
    frame: &'a Frame<'a>,
    spectra: Cube<'a>,
}

impl<'a, T: Real> Tile<'a, T> {
    pub fn new(spectra: Cube<'a>, frame: &'a Frame, rows: usize) -> Self {
        let m = frame.centre.len();
        let mut mask = Table::<T>::zeros(1, m);
        cast_slice_mut(mask.row_mut(0)).fill(u8::MAX);
        frame.unused.iter().for_each(|&channel| bytes_of_mut(&mut mask.row_mut(0)[channel]).fill(0));
        Tile {
            values: Table::zeros(rows.next_multiple_of(ROWS), m),
            qualities: Vec::new(),
            centre: Table::from_fn(1, m, |_, channel| frame.centre[channel]),
            width: Width::current(),
            mask,
            frame,
            spectra,
        }
    }

    pub fn load(&mut self, range: Range<usize>) {
        let count = range.len();
        (count..count.next_multiple_of(ROWS)).for_each(|row| self.values.row_mut(row).fill(T::zeroed()));
        self.qualities.clear();
        self.qualities.resize(count, Quality::Whole);
        vectorized!(self.width, |simd| self.load_with(simd, range));
    }

    #[inline(always)]
    fn load_with<S: Simd>(&mut self, simd: S, range: Range<usize>) {
        let (centre, mask, count) = (self.centre.vectors::<S>(0), self.mask.vectors::<S>(0), range.len());
        let (scale, largest) = (T::of(self.frame.scale).splat(simd), T::of(LARGEST).splat(simd));
        let (mask, mut odd) = (&mask[..centre.len()], T::zeros(simd));
        self.spectra.copy_with(
            simd,
            range,
            &mut self.values,
            #[inline(always)]
            |vector, values| {
                let values = T::product(simd, T::difference(simd, values, centre[vector]), scale);
                let values = T::masked(simd, values, mask[vector]);
                odd = T::count_beyond(simd, values, largest, odd);
                values
            },
        );
        if T::count::<S>(odd) > 0 {
            for row in 0..count {
                self.judge(simd, row);
            }
        }
    }

    #[inline(always)]
    fn judge<S: Simd>(&mut self, simd: S, row: usize) {
        let [mut odd, mut gaps] = [T::zeros(simd); 2];
        for &values in self.values.vectors::<S>(row) {
            odd = T::count_beyond(simd, values, T::of(LARGEST).splat(simd), odd);
            gaps = T::count_beyond(simd, values, T::of(f64::INFINITY).splat(simd), gaps);
        }
        self.qualities[row] = match T::count::<S>(gaps) as usize {
            0 if T::count::<S>(odd) == 0 => return,
            0 => Quality::Wild,
            gaps if gaps + self.frame.unused.len() >= self.frame.centre.len() => Quality::NoData,
            _ => Quality::Gaps,
        };
        self.values.row_mut(row).fill(T::zeroed());
    }
}

/// Fills the rows of `out` as a tile's, and returns their qualities.
pub fn enter<T: Real>(spectra: Cube, frame: &Frame, out: &mut [T]) -> Vec<u8> {
    let (m, rows) = (frame.centre.len(), if spectra.is_channel_major() { 64 } else { ROWS });
    let (mut tile, mut qualities) = (Tile::<T>::new(spectra, frame, rows), Vec::new());
    for part in out.chunks_mut(rows * m) {
        tile.load(qualities.len()..qualities.len() + part.len() / m);
        part.chunks_mut(m).enumerate().for_each(|(row, out)| out.copy_from_slice(tile.values.row(row)));
        qualities.extend(tile.qualities.iter().map(|&quality| quality as u8));
    }
    qualities
}
