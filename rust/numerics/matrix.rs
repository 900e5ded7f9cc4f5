//! Storage on cache-line boundaries, where no vector load straddles two lines.

use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use pulp::Simd;

use super::vector::{Lanes, WIDEST};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([f64; WIDEST]);

/// Scratch space that grows on demand and can be seen as any plain type.
#[derive(Default)]
pub struct Buffer(Vec<Line>);

impl Buffer {
    /// `count` items, holding whatever an earlier use left.
    #[inline(always)]
    pub fn take<T: Pod>(&mut self, count: usize) -> &mut [T] {
        let lines = (count * size_of::<T>()).div_ceil(size_of::<Line>());
        if self.0.len() < lines {
            self.0.resize(lines, Line::zeroed());
        }
        let bytes: &mut [u8] = cast_slice_mut(&mut self.0);
        cast_slice_mut(&mut bytes[..count * size_of::<T>()])
    }
}

/// Rows of doubles, each padded with zeros to whole vectors.
#[derive(Clone, Default)]
pub struct Matrix {
    lines: Vec<Line>,
    rows: usize,
    columns: usize,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let mut matrix = Self::default();
        matrix.reshape(rows, columns);
        matrix
    }

    /// Sets the shape. Rows that were there stay if the width does; all else is zero or stale.
    #[inline]
    pub fn reshape(&mut self, rows: usize, columns: usize) {
        if columns != self.columns {
            self.lines.clear();
        }
        (self.rows, self.columns) = (rows, columns);
        let needed = rows * self.lines_per_row();
        if self.lines.len() < needed {
            self.lines.resize(needed, Line::zeroed());
        }
    }

    /// Makes room to push so many more rows.
    pub fn reserve(&mut self, rows: usize) {
        self.lines.reserve_exact(rows * self.lines_per_row());
    }

    pub fn push(&mut self, row: &[f64]) {
        self.reshape(self.rows + 1, self.columns);
        self.row_mut(self.rows - 1)[..row.len()].copy_from_slice(row);
    }

    #[inline(always)]
    fn lines_per_row(&self) -> usize {
        self.columns.div_ceil(WIDEST)
    }

    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// A row with its padding.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &[f64] {
        let length = self.lines_per_row();
        cast_slice(&self.lines[row * length..][..length])
    }

    #[inline(always)]
    pub fn row_mut(&mut self, row: usize) -> &mut [f64] {
        let length = self.lines_per_row();
        cast_slice_mut(&mut self.lines[row * length..][..length])
    }

    /// Adds `factor(row)` of each of `rows` to `out`, as `Lanes::combine` does.
    #[inline(always)]
    pub fn add_rows<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        factor: impl Fn(usize) -> f64,
        first: usize,
        out: &mut [f64],
    ) {
        simd.combine::<true>(
            rows,
            #[inline(always)]
            |row| (factor(row), self.row(row)),
            first,
            out,
            |_, _| (),
        )
    }

    /// `out` becomes `values` less the first rows in these `amounts`, times `factor`.
    #[inline(always)]
    pub fn subtract_from<S: Simd>(
        &self,
        simd: S,
        values: &[f64],
        amounts: &[f64],
        factor: f64,
        out: &mut [f64],
    ) {
        simd.combine::<false>(
            0..amounts.len() + 1,
            #[inline(always)]
            |term| {
                if term == 0 { (factor, values) } else { (-factor * amounts[term - 1], self.row(term - 1)) }
            },
            0,
            out,
            |_, _| (),
        )
    }

    /// All rows with their padding, one after another.
    #[inline(always)]
    pub fn cells_mut(&mut self) -> &mut [f64] {
        let length = self.rows * self.lines_per_row();
        cast_slice_mut(&mut self.lines[..length])
    }

    /// One row to change and another to read.
    #[inline(always)]
    pub fn row_pair(&mut self, changed: usize, read: usize) -> (&mut [f64], &[f64]) {
        let length = self.lines_per_row();
        let ranges = [changed, read].map(|row| row * length..(row + 1) * length);
        let [changed, read] = self.lines.get_disjoint_mut(ranges).expect("two different rows");
        (cast_slice_mut(changed), cast_slice(read))
    }
}
