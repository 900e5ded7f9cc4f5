//! Consecutive spectra, read a vector at a time from any type and interleave.

use std::ops::Range;

use bytemuck::{Zeroable, cast_slice_mut};
use ndarray::{ArrayBase, Ix3, ViewRepr};
use pulp::Simd;

use super::real::Real;
use super::table::{Table, Upcoming};
use super::vector::{Width, prefetch, vectorized};

/// (lines, samples, channels). Unlike `ArrayView3`, this spelling lets its lifetime shorten.
pub type View<'a, E> = ArrayBase<ViewRepr<&'a E>, Ix3, E>;

/// So many rows take about as long as memory does to answer.
pub const ROWS_AHEAD: usize = 8;

#[derive(Clone, Copy)]
pub enum Cube<'a> {
    F64(View<'a, f64>),
    F32(View<'a, f32>),
    U16(View<'a, u16>),
    I16(View<'a, i16>),
}

macro_rules! with_view {
    ($cube:expr, |$view:ident| $body:expr) => {
        match $cube {
            Cube::F64($view) => $body,
            Cube::F32($view) => $body,
            Cube::U16($view) => $body,
            Cube::I16($view) => $body,
        }
    };
}
pub(crate) use with_view;

impl Cube<'_> {
    pub fn count(&self) -> usize {
        with_view!(self, |view| view.shape()[0] * view.shape()[1])
    }

    pub fn item_size(&self) -> usize {
        with_view!(self, |view| view.first().map_or(0, size_of_val))
    }

    /// The relative rounding of its numbers.
    pub fn epsilon(&self) -> f64 {
        if matches!(self, Cube::F32(_)) { f32::EPSILON.into() } else { f64::EPSILON }
    }

    /// Whether a channel of neighbouring spectra, rather than a spectrum, lies together.
    pub fn is_channel_major(&self) -> bool {
        with_view!(self, |view| view.strides()[2].abs() > view.strides()[1].abs().max(1))
    }

    /// Fills the first rows of `to`.
    pub fn copy<T: Real>(&self, width: Width, spectra: Range<usize>, to: &mut Table<T>) {
        // Adding zero keeps the compiler from tearing the vectors apart to vectorise the loop anew.
        vectorized!(width, |simd| self.copy_with(
            simd,
            spectra,
            to,
            #[inline(always)]
            |_, values| T::sum(simd, values, T::zeros(simd))
        ))
    }

    /// The same, with `change` made to each vector, whose number in the row it is told.
    #[inline(always)]
    pub fn copy_with<S: Simd, T: Real>(
        &self,
        _: S,
        spectra: Range<usize>,
        to: &mut Table<T>,
        change: impl FnMut(usize, T::Vector<S>) -> T::Vector<S>,
    ) {
        with_view!(self, |view| copy::<S, _, T>(view, spectra, to, change))
    }

    /// The memory of `count` spectra from the `first`, to be fetched over so many terms of products.
    pub fn upcoming(&self, first: usize, count: usize, terms: usize) -> Upcoming {
        with_view!(self, |view| {
            let [start, end] = [first, first + count].map(|spectrum| address(view, spectrum).cast::<u8>());
            let bytes = (end as usize).wrapping_sub(start as usize);
            if view.strides()[2] != 1 || bytes > count * view.shape()[2] * size_of::<f64>() {
                return Upcoming::NOTHING;
            }
            Upcoming { address: start, bytes_per_term: bytes.div_ceil(terms.max(1)).min(64) }
        })
    }
}

/// Asks for `count` items. Hardware does not foresee rows that lie apart.
#[inline(always)]
pub fn prefetch_all<E>(start: *const E, count: usize) {
    for byte in (0..count * size_of::<E>() + 63).step_by(64) {
        prefetch(start.cast::<u8>().wrapping_add(byte));
    }
}

/// Where a spectrum would start, even past the end.
#[inline(always)]
pub fn address<E>(view: &View<E>, spectrum: usize) -> *const E {
    let samples = view.shape()[1];
    let (line, sample) =
        if spectrum < samples { (0, spectrum) } else { (spectrum / samples, spectrum % samples) };
    view.as_ptr().wrapping_offset(line as isize * view.strides()[0] + sample as isize * view.strides()[1])
}

#[inline(always)]
fn copy<S: Simd, E: Copy + Into<f64>, T: Real>(
    view: &View<E>,
    spectra: Range<usize>,
    to: &mut Table<T>,
    mut change: impl FnMut(usize, T::Vector<S>) -> T::Vector<S>,
) {
    let ((lines, samples, m), lanes) = (view.dim(), T::lanes::<S>());
    let (by_sample, by_channel, whole) = (view.strides()[1], view.strides()[2], m / lanes);
    let is_spaced = by_sample > m as isize;
    assert!(spectra.end <= lines * samples);
    let mut first = spectra.start;
    while first < spectra.end {
        // The spectra of one line are evenly spaced.
        let (start, count) = (address(view, first), (samples - first % samples).min(spectra.end - first));
        let at = |row: usize, channel: usize| {
            start.wrapping_offset(row as isize * by_sample + channel as isize * by_channel)
        };
        let (top, mut done) = (first - spectra.start, 0);
        if by_channel == 1 {
            for row in 0..count {
                let from = at(row, 0);
                if is_spaced {
                    prefetch_all(at(row + ROWS_AHEAD, 0), m);
                }
                for (vector, to) in to.vectors_mut::<S>(top + row)[..whole].iter_mut().enumerate() {
                    // SAFETY: the spectrum and these channels lie within the view.
                    *to = change(vector, unsafe { read::<S, E, T>(from.add(vector * lanes), 1, lanes) });
                }
            }
            done = whole;
        }
        for vector in done..whole {
            for row in 0..count {
                // Hardware cannot follow a stream for each channel, so the next ones are asked for.
                let ahead = at(row / lanes * lanes, (vector + 2) * lanes + row % lanes);
                prefetch(ahead.cast());
                // SAFETY: as above.
                let values = unsafe { read::<S, E, T>(at(row, vector * lanes), by_channel, lanes) };
                to.vectors_mut::<S>(top + row)[vector] = change(vector, values);
            }
        }
        for row in 0..if m > whole * lanes { count } else { 0 } {
            // SAFETY: as above.
            let values = unsafe { read::<S, E, T>(at(row, whole * lanes), by_channel, m % lanes) };
            to.vectors_mut::<S>(top + row)[whole] = change(whole, values);
        }
        first += count;
    }
}

/// `count` numbers, which must be readable, and then zeros.
#[inline(always)]
unsafe fn read<S: Simd, E: Copy + Into<f64>, T: Real>(
    from: *const E,
    stride: isize,
    count: usize,
) -> T::Vector<S> {
    let mut vector = [T::Vector::<S>::zeroed()];
    for (lane, to) in cast_slice_mut::<_, T>(&mut vector).iter_mut().enumerate() {
        if lane < count {
            // SAFETY: the caller's promise.
            *to = T::of(unsafe { *from.offset(lane as isize * stride) }.into());
        }
    }
    vector[0]
}
