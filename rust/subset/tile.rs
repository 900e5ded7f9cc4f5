//! A few hundred spectra, reduced to what the searches need.

use pulp::Simd;

use super::design::Design;
use super::limits::Ranges;
use super::rough;
use crate::criteria::{Criterion, Dimensions};
use crate::numerics::cube::Cube;
use crate::numerics::elementary::{greater, lesser};
use crate::numerics::matrix::Matrix;
use crate::numerics::orthogonal::{is_ordinary, normalise};
use crate::numerics::product::FETCHED_PER_TERM;
use crate::numerics::vector::{Lanes, WIDEST, prefetch, scale, vectorized};

/// Spectra read at a time: few enough to stay in the first cache, or a few lines of each channel.
const GROUP: usize = 8;
const CHANNEL_MAJOR_GROUP: usize = 32;
/// Under this share, what the candidates leave is not a safe difference of two sums of squares.
pub const CANCELLED: f64 = 1e-5;

/// A spectrum's numbers. All but `norm` are shares of its sum of squares beyond the fixed terms.
#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// The root of that sum; NaN for a spectrum with a gap.
    pub norm: f64,
    /// What no candidate can explain.
    pub outside: f64,
    /// The rounding level. A smaller `rss` counts as this.
    pub floor: f64,
    /// The slope of Cp, and zero for other criteria.
    pub slope: f64,
}

impl Totals {
    pub fn has_signal(&self) -> bool {
        self.floor < 1.0
    }

    /// Brings a spectrum with the sum of squares `square` to unit norm.
    #[inline(always)]
    fn normalise(&mut self, design: &Design, coordinates: &mut [f64], mut square: f64, mut outside: f64) {
        if design.removed_noise_power > 0.0 && self.norm > 0.0 {
            let removed = lesser(design.removed_noise_power / self.norm / self.norm, 1e300);
            (square, outside) = (square + removed, outside + removed);
        }
        let (root, share) = (square.sqrt(), 1.0 / greater(square, 1e-300));
        scale(coordinates, root * share);
        let floor = if square > self.floor { self.floor * share } else { 1.0 };
        *self = Totals { norm: self.norm * root, outside: outside * share, floor, slope: 0.0 };
    }
}

#[derive(Clone, Copy)]
pub struct Spectrum<'a> {
    pub coordinates: &'a [f64],
    pub cosines: &'a [f64],
    /// How far those can be off, beyond rounding.
    pub roughness: f64,
    pub totals: Totals,
    pub ranges: Option<&'a Ranges>,
}

#[derive(Default)]
pub struct Tile {
    /// Like the design's `vectors`.
    pub coordinates: Matrix,
    /// With each candidate.
    pub cosines: Matrix,
    /// Coordinates in the basis of the fixed terms, in the input's units.
    pub fixed: Matrix,
    pub totals: Vec<Totals>,
    /// The design's limits for each spectrum. Simulated noise has no units, and so gets none.
    pub ranges: Vec<Ranges>,
    /// The squared relative rounding of the spectra or the library.
    floor: f64,
    roughness: Vec<f64>,
    rough: rough::Workspace,
    /// A group's coordinates in the whole span, where that has fixed terms.
    shares: Matrix,
    staged: Matrix,
    spare: Matrix,
}

impl Tile {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.totals.len()
    }

    #[inline(always)]
    pub fn spectrum(&self, at: usize) -> Spectrum<'_> {
        Spectrum {
            coordinates: self.coordinates.row(at),
            cosines: self.cosines.row(at),
            roughness: self.roughness.get(at).copied().unwrap_or(0.0),
            totals: self.totals[at],
            ranges: self.ranges.get(at),
        }
    }

    /// The sum of squares of a whitened spectrum, with its fixed terms.
    #[inline(always)]
    pub fn compute_power(&self, at: usize) -> f64 {
        self.totals[at].norm.powi(2) * self.totals[at].floor / self.floor
    }

    pub fn reshape(&mut self, design: &Design, count: usize, epsilon: f64) {
        self.floor = (2.0 * epsilon.max(design.epsilon)).max(1e-13).powi(2);
        self.coordinates.reshape(count, design.vectors.columns());
        self.cosines.reshape(count, design.count());
        self.fixed.reshape(count, design.fixed.count());
        self.totals.resize(count, Totals::default());
        self.ranges.clear();
    }

    pub fn load(&mut self, design: &Design, source: &Cube, spectra: &[usize]) {
        self.reshape(design, spectra.len(), source.epsilon());
        let size = if source.is_channel_major() { CHANNEL_MAJOR_GROUP } else { GROUP };
        let can_borrow = design.whitener.is_identity() && design.span.is_some();
        for (number, group) in spectra.chunks(size).enumerate() {
            let first = number * size;
            let upcoming = source.address(group[group.len() - 1] + 1 + GROUP);
            let mut rows = [&[][..]; GROUP];
            if can_borrow && source.lend(group, &design.channels, &mut rows) {
                // Projecting first lets its arithmetic hide the wait for memory.
                let rows = &rows[..group.len()];
                self.project(design, rows, first, upcoming);
                if vectorized!(design.width, |simd| self.measure(simd, rows, first, upcoming)) {
                    self.reduce(design, rows, first, upcoming);
                    continue;
                }
            }
            let mut staged = std::mem::take(&mut self.staged);
            source.gather(design.width, group, &design.channels, &mut staged);
            if !design.whitener.is_identity() {
                design.whitener.centre(design.width, &mut staged);
                design.whitener.whiten(design.width, &mut staged, &mut self.spare);
            }
            vectorized!(design.width, |simd| for row in 0..group.len() {
                self.prepare(simd, design, staged.row_mut(row), first + row);
            });
            let rows: [_; CHANNEL_MAJOR_GROUP] =
                std::array::from_fn(|row| staged.row(row.min(group.len() - 1)));
            self.project(design, &rows[..group.len()], first, upcoming);
            self.reduce(design, &rows[..group.len()], first, upcoming);
            self.staged = staged;
        }
        self.finish(design, true);
    }

    /// Takes spectra made in the design's own coordinates: `make` fills those and returns what lies outside.
    pub fn fill(&mut self, design: &Design, count: usize, mut make: impl FnMut(usize, &mut [f64]) -> f64) {
        self.reshape(design, count, f64::EPSILON);
        for at in 0..count {
            let coordinates = self.coordinates.row_mut(at);
            let outside = make(at, &mut coordinates[..design.vectors.columns()]);
            let square = outside + vectorized!(design.width, |simd| simd.dot(coordinates, coordinates));
            scale(coordinates, 1.0 / square.sqrt());
            self.fixed.row_mut(at).fill(0.0);
            self.totals[at] =
                Totals { norm: square.sqrt(), outside: outside / square, floor: self.floor, slope: 0.0 };
        }
        self.finish(design, false);
    }

    /// Takes a spectrum in the design's coordinates, with its sum of squares and what it was divided by.
    #[inline(always)]
    pub fn set<S: Simd>(
        &mut self,
        simd: S,
        design: &Design,
        at: usize,
        (fixed, inside, outside): (&[f64], &[f64], f64),
        (raw, norm): (f64, f64),
    ) {
        self.fixed.row_mut(at)[..fixed.len()].copy_from_slice(fixed);
        self.coordinates.row_mut(at)[..inside.len()].copy_from_slice(inside);
        self.totals[at] = Totals { norm, outside: 0.0, floor: self.floor * raw, slope: 0.0 };
        self.totals[at].normalise(
            design,
            self.coordinates.row_mut(at),
            outside + simd.dot(inside, inside),
            outside,
        );
    }

    /// Takes the sums of squares of spectra that can be used as they lie, and tells whether all can.
    /// Until `reduce` has run, `outside` holds the sum of squares of the row that it will be given.
    #[inline(always)]
    fn measure<S: Simd>(&mut self, simd: S, rows: &[&[f64]], first: usize, upcoming: *const u8) -> bool {
        let mut are_ordinary = true;
        for (number, (totals, row)) in self.totals[first..].iter_mut().zip(rows).enumerate() {
            fetch(upcoming, row.len(), FETCHED_PER_TERM + 2 * number, 2);
            let square = simd.dot(row, row);
            are_ordinary &= is_ordinary(square);
            *totals = Totals { norm: 1.0, outside: square, floor: self.floor * square, slope: 0.0 };
        }
        are_ordinary
    }

    /// The same for a copy, which is also brought into range. Without a span, it is freed of the fixed terms.
    #[inline(always)]
    fn prepare<S: Simd>(&mut self, simd: S, design: &Design, row: &mut [f64], at: usize) {
        let row = &mut row[..design.dimensions.channels];
        let (mut raw, mut norm) = (simd.dot(row, row), 1.0);
        if !is_ordinary(raw) {
            let has_gap = row.iter().any(|value| !value.is_finite());
            let factor = if has_gap { 0.0 } else { normalise(simd, row) };
            if factor == 0.0 {
                row.fill(0.0);
            }
            (raw, norm) =
                (f64::from(factor > 0.0), if has_gap { f64::NAN } else { 1.0 / greater(factor, 1e-308) });
        }
        let (basis, fixed) = (&design.fixed.basis, self.fixed.row_mut(at));
        let terms = if design.span.is_none() { basis.rows() } else { 0 };
        for term in 0..terms {
            fixed[term] = norm * simd.remove(row, basis.row(term));
        }
        let square = if terms > 0 { simd.dot(row, row) } else { raw };
        self.totals[at] = Totals { norm, outside: square, floor: self.floor * raw, slope: 0.0 };
    }

    fn project(&mut self, design: &Design, rows: &[&[f64]], first: usize, upcoming: *const u8) {
        let Some(span) = &design.span else { return };
        if design.dimensions.fixed == 0 {
            span.panels.apply(design.width, rows, &mut self.coordinates, first, upcoming);
        } else {
            self.shares.reshape(rows.len(), span.rows.rows());
            span.panels.apply(design.width, rows, &mut self.shares, 0, upcoming);
        }
    }

    /// Completes the step to the design's coordinates, at unit norm.
    fn reduce(&mut self, design: &Design, rows: &[&[f64]], first: usize, upcoming: *const u8) {
        let (Dimensions { channels, fixed, .. }, rank) = (design.dimensions, design.vectors.columns());
        vectorized!(design.width, |simd| for (at, row) in (first..).zip(rows) {
            let (coordinates, totals) = (self.coordinates.row_mut(at), &mut self.totals[at]);
            fetch(upcoming, channels, FETCHED_PER_TERM + 2 * GROUP + at - first, 1);
            let (mut square, mut outside) = (totals.outside, 0.0);
            if let Some(span) = &design.span {
                let shares = if fixed == 0 { &*coordinates } else { self.shares.row(at - first) };
                outside = square - simd.dot(shares, shares);
                if outside < CANCELLED * square {
                    outside = squared_residual(simd, &row[..channels], &span.rows, shares);
                }
                if fixed > 0 {
                    let (terms, inside) = self.shares.row(at - first)[..fixed + rank].split_at(fixed);
                    self.fixed
                        .row_mut(at)
                        .iter_mut()
                        .zip(terms)
                        .for_each(|(to, term)| *to = term * totals.norm);
                    coordinates[..rank].copy_from_slice(inside);
                    square = outside + simd.dot(inside, inside);
                }
            } else {
                coordinates[..channels].copy_from_slice(&row[..channels]);
            }
            totals.normalise(design, coordinates, square, outside);
        })
    }

    pub fn finish(&mut self, design: &Design, has_units: bool) {
        if let Some(limits) = design.limits.as_ref().filter(|_| has_units) {
            let scaled = |at: usize| limits.scaled(self.totals[at].norm, self.fixed.row(at));
            self.ranges.extend((0..self.totals.len()).map(scaled));
        }
        self.roughness.clear();
        if design.allows_rough() && 2 * self.len() >= rough::GROUP {
            let out = (&mut self.cosines, &mut self.roughness);
            design.rough().correlate(design, &self.coordinates, out, &mut self.rough);
        } else {
            design.correlator.apply_to_all(design.width, &self.coordinates, &mut self.cosines);
        }
        if design.criterion == Criterion::Cp {
            for totals in &mut self.totals {
                totals.slope = design.unreached as f64 / (2.0 * totals.outside.max(totals.floor));
            }
        }
    }
}

/// The sum of squares of `row` less so much of each row of `basis`, which stays in registers.
#[inline(always)]
fn squared_residual<S: Simd>(simd: S, row: &[f64], basis: &Matrix, amounts: &[f64]) -> f64 {
    const AT_ONCE: usize = 8;
    let (amounts, whole) = (&amounts[..basis.rows()], row.len() - row.len() % (AT_ONCE * S::F64_LANES));
    let mut sums = [simd.splat_f64s(0.0); 2];
    for (number, values) in S::as_simd_f64s(&row[..whole]).0.as_chunks::<AT_ONCE>().0.iter().enumerate() {
        let mut left = *values;
        for (i, &amount) in amounts.iter().enumerate() {
            let direction = &S::as_simd_f64s(basis.row(i)).0[number * AT_ONCE..][..AT_ONCE];
            for v in 0..AT_ONCE {
                left[v] = simd.scale_add(-amount, direction[v], left[v]);
            }
        }
        for v in 0..AT_ONCE {
            sums[v % 2] = simd.fma(left[v], left[v], sums[v % 2]);
        }
    }
    let mut rest = [0.0; AT_ONCE * WIDEST];
    let rest = &mut rest[..row.len() - whole];
    rest.copy_from_slice(&row[whole..]);
    for (i, &amount) in amounts.iter().enumerate().take_while(|_| whole < row.len()) {
        simd.add_scaled(rest, -amount, &basis.row(i)[whole..]);
    }
    simd.reduce_sum_f64s(simd.add_f64s(sums[0], sums[1])) + simd.dot(rest, rest)
}

/// Asks for some sixty-fourths of a group of doubles. Spread over all steps, that keeps memory busy.
#[inline(always)]
fn fetch(group: *const u8, channels: usize, first: usize, count: usize) {
    (first * channels..(first + count) * channels)
        .step_by(64)
        .for_each(|at| prefetch(group.wrapping_add(at)));
}
