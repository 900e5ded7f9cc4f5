//! Tables in either precision, and their products. Each sum runs in a fixed order, whatever other rows hold.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{Zeroable, cast_slice, cast_slice_mut};
use pulp::Simd;

use super::matrix::Line;
use super::real::Real;
use super::vector::prefetch;

/// Left factors have a multiple of this many rows.
pub const ROWS: usize = 8;
/// Vectors of columns that are summed at once.
pub const STRIP: usize = 3;

/// Rows padded with zeros to whole cache lines.
pub struct Table<T> {
    lines: Vec<Line>,
    /// Numbers from one row to the next.
    stride: usize,
    columns: usize,
    real: PhantomData<T>,
}

impl<T: Real> Table<T> {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        // With an even number of lines, a column of long rows would crowd into few cache sets.
        let lines = columns.div_ceil(T::LINE).max(1);
        let lines = if lines % 8 == 0 { lines + 1 } else { lines };
        Table {
            lines: vec![Line::zeroed(); rows * lines],
            stride: lines * T::LINE,
            columns,
            real: PhantomData,
        }
    }

    pub fn from_fn(rows: usize, columns: usize, value: impl Fn(usize, usize) -> f64) -> Self {
        let mut table = Self::zeros(rows, columns);
        for row in 0..rows {
            for (column, cell) in table.row_mut(row).iter_mut().enumerate() {
                *cell = T::of(value(row, column));
            }
        }
        table
    }

    #[inline(always)]
    fn all(&self) -> &[T] {
        cast_slice(&self.lines)
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> &[T] {
        &self.all()[row * self.stride..][..self.columns]
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [T] {
        &mut cast_slice_mut(&mut self.lines)[row * self.stride..][..self.columns]
    }

    /// A row, with the padding of its last vector.
    #[inline(always)]
    pub fn vectors<S: Simd>(&self, row: usize) -> &[T::Vector<S>] {
        let length = self.stride / T::lanes::<S>();
        &cast_slice(&self.lines)[row * length..][..self.columns.div_ceil(T::lanes::<S>())]
    }

    /// Every row, as `vectors` gives it.
    #[inline(always)]
    pub fn rows<S: Simd>(&self) -> impl Iterator<Item = &[T::Vector<S>]> {
        let (all, used): (&[T::Vector<S>], _) =
            (cast_slice(&self.lines), self.columns.div_ceil(T::lanes::<S>()));
        all.chunks_exact(self.stride / T::lanes::<S>()).map(move |row| &row[..used])
    }

    #[inline(always)]
    pub fn vectors_mut<S: Simd>(&mut self, row: usize) -> &mut [T::Vector<S>] {
        let length = self.stride / T::lanes::<S>();
        &mut cast_slice_mut(&mut self.lines)[row * length..][..self.columns.div_ceil(T::lanes::<S>())]
    }
}

/// Memory that is asked for while a product runs.
pub struct Upcoming {
    pub address: *const u8,
    pub bytes_per_term: usize,
}

impl Upcoming {
    pub const NOTHING: Self = Upcoming { address: std::ptr::null(), bytes_per_term: 0 };

    /// Asks for as much as a product of so many terms would.
    #[inline(always)]
    pub fn fetch(&mut self, terms: usize) {
        for _ in 0..terms {
            prefetch(self.address);
            self.address = self.address.wrapping_add(self.bytes_per_term);
        }
    }
}

/// Where a product's sums go.
pub trait Sink<T: Real> {
    /// The vectors of a row, from the `first` on.
    fn take<S: Simd>(&mut self, simd: S, row: usize, first: usize, sums: &[T::Vector<S>]);
}

impl<T: Real> Sink<T> for Table<T> {
    #[inline(always)]
    fn take<S: Simd>(&mut self, _: S, row: usize, first: usize, sums: &[T::Vector<S>]) {
        self.vectors_mut::<S>(row)[first..][..sums.len()].copy_from_slice(sums);
    }
}

/// `left`, or its transpose, times the first `terms` rows of `right`.
pub struct Product<'a, T, const TRANSPOSED: bool> {
    pub left: &'a Table<T>,
    pub right: &'a Table<T>,
    pub terms: usize,
}

impl<T: Real, const TRANSPOSED: bool> Product<'_, T, TRANSPOSED> {
    #[inline(always)]
    pub fn whole<S: Simd>(&self, simd: S, rows: usize, out: &mut impl Sink<T>, ahead: &mut Upcoming) {
        let vectors = self.right.columns.div_ceil(T::lanes::<S>());
        for first in (0..vectors).step_by(STRIP) {
            for row in (0..rows).step_by(ROWS) {
                self.block(simd, row, first..vectors.min(first + STRIP), out, ahead);
            }
        }
    }

    /// `ROWS` rows from `row` on, in at most `STRIP` vectors of columns.
    #[inline(always)]
    pub fn block<S: Simd>(
        &self,
        simd: S,
        row: usize,
        vectors: Range<usize>,
        out: &mut impl Sink<T>,
        ahead: &mut Upcoming,
    ) {
        let (first, step) =
            (vectors.start, if S::REGISTER_COUNT >= 32 || vectors.len() == 1 { 8 } else { 4 });
        for row in (row..row + ROWS).step_by(step) {
            match (vectors.len(), S::REGISTER_COUNT >= 32) {
                (1, _) => self.registers::<S, 8, 1>(simd, row, first, out, ahead),
                (2, true) => self.registers::<S, 8, 2>(simd, row, first, out, ahead),
                (2, false) => self.registers::<S, 4, 2>(simd, row, first, out, ahead),
                (_, true) => self.registers::<S, 8, 3>(simd, row, first, out, ahead),
                (_, false) => self.registers::<S, 4, 3>(simd, row, first, out, ahead),
            }
        }
    }

    #[inline(always)]
    fn registers<S: Simd, const HEIGHT: usize, const VECTORS: usize>(
        &self,
        simd: S,
        row: usize,
        first: usize,
        out: &mut impl Sink<T>,
        ahead: &mut Upcoming,
    ) {
        let (left, right): (_, &[T::Vector<S>]) = (self.left.all(), cast_slice(&self.right.lines));
        let (by_row, by_term) = if TRANSPOSED { (1, self.left.stride) } else { (self.left.stride, 1) };
        let stride = self.right.stride / T::lanes::<S>();
        assert!(self.terms == 0 || (row + HEIGHT - 1) * by_row + (self.terms - 1) * by_term < left.len());
        assert!(first + VECTORS <= stride && self.terms * stride <= right.len());
        let mut sums = [[T::zeros(simd); VECTORS]; HEIGHT];
        let (mut address, bytes) = (ahead.address, ahead.bytes_per_term);
        let (mut left, mut right) =
            (left.as_ptr().wrapping_add(row * by_row), right.as_ptr().wrapping_add(first));
        macro_rules! add_term {
            () => {
                prefetch(address);
                address = address.wrapping_add(bytes);
                for r in 0..HEIGHT {
                    // SAFETY: within `left`, as asserted above.
                    let value = unsafe { *left.add(r * by_row) }.splat(simd);
                    for v in 0..VECTORS {
                        // SAFETY: within `right`, as asserted above.
                        sums[r][v] = T::fma(simd, value, unsafe { *right.add(v) }, sums[r][v]);
                    }
                }
                (left, right) = (left.wrapping_add(by_term), right.wrapping_add(stride));
            };
        }
        for _ in 0..self.terms / 2 {
            add_term!();
            add_term!();
        }
        for _ in 0..self.terms % 2 {
            add_term!();
        }
        ahead.address = address;
        let totals = sums;
        for r in 0..HEIGHT {
            out.take(simd, row + r, first, &totals[r]);
        }
    }
}
