//! Dot products of many rows with one fixed set of vectors.
//!
//! Each sum runs over its terms in a fixed order, so a row's result does not depend on its neighbours.

use std::cell::Cell;

use bytemuck::{cast, cast_slice};
use pulp::Simd;

use super::matrix::Matrix;
use super::vector::{Lanes, WIDEST, Width, prefetch, vectorized};

/// Three of the widest vectors: with eight rows, that fills the registers.
const PANEL: usize = 3 * WIDEST;
/// Terms in a panel: with eight rows as long, that stays in the second cache.
const TERMS: usize = 2048;
/// Bytes asked for with each term: about as many as memory delivers in that time.
pub const FETCHED_PER_TERM: usize = 40;
/// Sums this long repay adding up their two halves at the end.
const PAIRED_FROM_TERMS: usize = 64;

static ZEROS: [f64; TERMS] = [0.0; TERMS];

/// The fixed vectors, transposed into panels that the kernel reads straight through.
#[derive(Default)]
pub struct Panels(Vec<Panel>);

#[derive(Default)]
struct Panel {
    values: Matrix,
    /// Its first vector, its first term, and how many terms it has.
    first: usize,
    start: usize,
    terms: usize,
    /// How many vectors it holds, padded.
    columns: usize,
    /// How many terms of one vector lie side by side. With a single register of columns the kernel
    /// would wait for its loads, so it then takes two terms of a row with each.
    together: usize,
}

impl Panel {
    #[inline(always)]
    fn set<S: Simd>(&mut self, simd: S, vectors: &Matrix, first: usize, start: usize) {
        let (count, end) = (PANEL.min(vectors.rows() - first), vectors.columns().min(start + TERMS));
        // Trailing zeros are left out, which halves the work for triangular matrices.
        let length =
            |row| vectors.row(row)[start..end].iter().rposition(|&value| value != 0.0).map_or(0, |at| at + 1);
        let (terms, columns) =
            ((first..first + count).map(length).max().unwrap_or(0), count.next_multiple_of(WIDEST));
        let together = if columns == WIDEST && terms >= PAIRED_FROM_TERMS { 2 } else { 1 };
        (self.first, self.start, self.terms, self.columns, self.together) =
            (first, start, terms, columns, together);
        // Rows are padded with zeros, so whole blocks can be read.
        let padded = terms.next_multiple_of(4);
        self.values.reshape(1, padded * columns);
        let (cells, zeros) = (self.values.row_mut(0), &ZEROS[..padded]);
        for column in (0..columns).step_by(4) {
            let rows: [_; 4] = std::array::from_fn(|i| {
                if column + i < count { &vectors.row(first + column + i)[start..][..padded] } else { zeros }
            });
            for (block, cells) in cells.chunks_exact_mut(4 * columns).enumerate() {
                let values = rows.map(|row| row.as_chunks::<4>().0[block]);
                if together == 2 {
                    for (pair, cells) in cells.chunks_exact_mut(2 * columns).enumerate() {
                        let pairs = values.map(|row| row.as_chunks::<2>().0[pair]);
                        cells[2 * column..][..8].copy_from_slice(pairs.as_flattened());
                    }
                    continue;
                }
                for (term, values) in simd.transposed(values).iter().enumerate() {
                    cells[term * columns + column..][..4].copy_from_slice(values);
                }
            }
        }
    }
}

impl Panels {
    pub fn new(vectors: &Matrix) -> Self {
        let mut panels = Panels::default();
        panels.set(vectors);
        panels
    }

    /// Takes other vectors, in the same memory where it can.
    pub fn set(&mut self, vectors: &Matrix) {
        let parts = vectors.columns().div_ceil(TERMS).max(1);
        self.0.resize_with(vectors.rows().div_ceil(PANEL) * parts, Panel::default);
        vectorized!(Width::current(), |simd| for (number, panel) in self.0.iter_mut().enumerate() {
            panel.set(simd, vectors, number / parts * PANEL, number % parts * TERMS);
        })
    }

    /// Fills rows `first..` of `out`. Meanwhile memory from `upcoming` on is fetched.
    pub fn apply(&self, width: Width, rows: &[&[f64]], out: &mut Matrix, first: usize, upcoming: *const u8) {
        self.apply_from(0, width, rows, (out, first), upcoming)
    }

    pub fn apply_to_all(&self, width: Width, rows: &Matrix, out: &mut Matrix) {
        self.apply_in_groups::<64>(|_| 0, width, rows, out)
    }

    /// For a symmetric result, which it fills from the diagonal on.
    pub fn apply_upper(&self, width: Width, rows: &Matrix, out: &mut Matrix) {
        self.apply_in_groups::<PANEL>(|row| row, width, rows, out)
    }

    fn apply_in_groups<const GROUP: usize>(
        &self,
        first_column: fn(usize) -> usize,
        width: Width,
        rows: &Matrix,
        out: &mut Matrix,
    ) {
        let mut group = [&[][..]; GROUP];
        for first in (0..rows.rows()).step_by(GROUP) {
            let group = &mut group[..GROUP.min(rows.rows() - first)];
            group.iter_mut().zip(first..).for_each(|(lent, row)| *lent = rows.row(row));
            self.apply_from(first_column(first), width, group, (out, first), group[0].as_ptr().cast());
        }
    }

    fn apply_from(
        &self,
        first_column: usize,
        width: Width,
        rows: &[&[f64]],
        (out, first): (&mut Matrix, usize),
        upcoming: *const u8,
    ) {
        vectorized!(width, |simd| self.apply_with(simd, first_column, rows, out, first, upcoming))
    }

    #[inline(always)]
    fn apply_with<S: Simd>(
        &self,
        simd: S,
        first_column: usize,
        rows: &[&[f64]],
        out: &mut Matrix,
        first: usize,
        upcoming: *const u8,
    ) {
        for panel in self.0.iter().filter(|panel| panel.first >= first_column) {
            let stride = panel.columns * panel.together / S::F64_LANES;
            let upcoming = Cell::new(upcoming.wrapping_add(panel.start * FETCHED_PER_TERM));
            let mut strip = Strip { simd, panel, stride, offset: 0, upcoming };
            while strip.offset < stride {
                strip.offset += match (panel.together, stride - strip.offset, S::REGISTER_COUNT >= 32) {
                    (2, _, true) => strip.run::<8, 2, 2>(rows, out, first),
                    (2, _, false) => strip.run::<4, 2, 2>(rows, out, first),
                    (_, 1, _) => strip.run::<8, 1, 1>(rows, out, first),
                    (_, 2 | 4, true) => strip.run::<8, 2, 1>(rows, out, first),
                    (_, 2 | 4, false) => strip.run::<4, 2, 1>(rows, out, first),
                    (_, _, true) => strip.run::<8, 3, 1>(rows, out, first),
                    (_, _, false) => strip.run::<4, 3, 1>(rows, out, first),
                };
            }
        }
    }
}

/// The part of a panel that fits in registers. `stride` and `offset` count registers.
struct Strip<'a, S: Simd> {
    simd: S,
    panel: &'a Panel,
    stride: usize,
    offset: usize,
    upcoming: Cell<*const u8>,
}

impl<S: Simd> Strip<'_, S> {
    #[inline(always)]
    fn run<const ROWS: usize, const VECTORS: usize, const TOGETHER: usize>(
        &self,
        rows: &[&[f64]],
        out: &mut Matrix,
        first: usize,
    ) -> usize {
        let (groups, rest) = rows.as_chunks::<ROWS>();
        for (number, group) in groups.iter().enumerate() {
            self.multiply::<ROWS, VECTORS, TOGETHER>(group, out, first + number * ROWS);
        }
        for (number, row) in rest.iter().enumerate() {
            self.multiply::<1, VECTORS, TOGETHER>(&[row], out, first + groups.len() * ROWS + number);
        }
        VECTORS
    }

    #[inline(always)]
    fn multiply<const ROWS: usize, const VECTORS: usize, const TOGETHER: usize>(
        &self,
        rows: &[&[f64]; ROWS],
        out: &mut Matrix,
        first: usize,
    ) {
        let (simd, terms) = (self.simd, self.panel.terms);
        let factors: &[S::f64s] = cast_slice(self.panel.values.row(0));
        let (start, mut starts) = (self.panel.start, [std::ptr::null::<f64>(); ROWS]);
        for row in 0..ROWS {
            starts[row] = rows[row][start..][..terms].as_ptr();
        }
        assert!(
            self.offset + VECTORS <= self.stride && terms.div_ceil(TOGETHER) * self.stride <= factors.len()
        );
        let pair = |first, second| cast(simd.splat_c64s(pulp::c64::new(first, second)));
        let mut sums = [[simd.splat_f64s(0.0); VECTORS]; ROWS];
        // Narrow vectors take several passes over eight rows, and each asks for its own part of the memory.
        let pace = FETCHED_PER_TERM * ROWS * VECTORS / (8 * self.stride);
        let (upcoming, together) = (self.upcoming.get(), if ROWS == 8 { TOGETHER } else { 1 });
        self.upcoming.set(upcoming.wrapping_add(pace * terms));
        for step in 0..terms / TOGETHER {
            (0..together).for_each(|term| prefetch(upcoming.wrapping_add(pace * (step * TOGETHER + term))));
            for row in 0..ROWS {
                // SAFETY: the row has these terms, as the slicing above checked.
                let value = |term| unsafe { *starts[row].add(step * TOGETHER + term) };
                let values = if TOGETHER == 2 { pair(value(0), value(1)) } else { simd.splat_f64s(value(0)) };
                for v in 0..VECTORS {
                    // SAFETY: the register is within the panel, as asserted above.
                    let factor = unsafe { *factors.get_unchecked(step * self.stride + self.offset + v) };
                    sums[row][v] = simd.fma(values, factor, sums[row][v]);
                }
            }
        }
        for row in 0..ROWS {
            for v in 0..if terms % TOGETHER == 1 { VECTORS } else { 0 } {
                let factor = factors[terms / TOGETHER * self.stride + self.offset + v];
                sums[row][v] = simd.fma(pair(rows[row][start + terms - 1], 0.0), factor, sums[row][v]);
            }
            let target =
                &mut out.row_mut(first + row)[self.panel.first + self.offset * S::F64_LANES / TOGETHER..];
            let target = &mut target[..VECTORS * S::F64_LANES / TOGETHER];
            let totals = sums[row];
            let parts = cast_slice::<_, f64>(&totals).as_chunks::<TOGETHER>().0;
            let sum =
                |i: usize| if TOGETHER == 2 { parts[i][0] + parts[i][TOGETHER - 1] } else { parts[i][0] };
            if start == 0 {
                (0..parts.len()).for_each(|i| target[i] = sum(i));
            } else {
                (0..parts.len()).for_each(|i| target[i] += sum(i));
            }
        }
    }
}
