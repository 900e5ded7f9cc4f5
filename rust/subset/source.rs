//! Any spectra of a cube, on the channels in use.

use std::ops::Range;

use pulp::Simd;

use crate::numerics::cube::{Cube, View, address, with_view};
use crate::numerics::matrix::Matrix;
use crate::numerics::vector::{Lanes, Width, prefetch, vectorized};

/// Hardware follows longer spectra by itself.
const FETCHED_CHANNELS: usize = 1024;
const TURNED_CHANNELS: usize = 16;

/// The channels in use, also as runs of neighbours, which copy much faster than single ones.
pub struct Channels {
    pub list: Vec<usize>,
    pub runs: Vec<Range<usize>>,
}

impl Channels {
    pub fn new(list: Vec<usize>) -> Self {
        let runs = list.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len()).collect();
        Channels { list, runs }
    }

    pub fn gather(&self, values: &[f64], mut out: &mut [f64]) {
        for run in &self.runs {
            let target = out.split_off_mut(..run.len()).expect("room for every channel");
            target.copy_from_slice(&values[run.clone()]);
        }
    }
}

/// Spectra, and perhaps a sigma for each of their numbers.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub spectra: &'a Cube<'a>,
    pub sigma: Option<&'a Cube<'a>>,
}

impl Cube<'_> {
    /// Lends the spectra where they need no copy, and tells whether it could.
    pub fn lend<'a>(&'a self, spectra: &[usize], channels: &Channels, rows: &mut [&'a [f64]]) -> bool {
        let (Cube::F64(view), [run]) = (self, &channels.runs[..]) else { return false };
        if view.strides()[2] != 1 {
            return false;
        }
        assert_within(view, spectra, channels);
        for (row, &spectrum) in rows.iter_mut().zip(spectra) {
            // SAFETY: the channels are contiguous, and the run lies within the view.
            *row = unsafe { std::slice::from_raw_parts(address(view, spectrum).add(run.start), run.len()) };
        }
        true
    }

    pub fn gather(&self, width: Width, spectra: &[usize], channels: &Channels, out: &mut Matrix) {
        with_view!(self, |view| gather(view, width, spectra, channels, out))
    }

    /// Asks for the memory of a spectrum that lies together, even past the end.
    pub fn fetch(&self, spectrum: usize) {
        with_view!(self, |view| if view.strides()[2] == 1 {
            let start = address(view, spectrum);
            (0..view.shape()[2].min(FETCHED_CHANNELS))
                .step_by(64 / self.item_size().max(1))
                .for_each(|at| prefetch(start.wrapping_add(at).cast()))
        })
    }

    /// Where a spectrum would start, even past the end. Only for prefetching.
    pub fn address(&self, spectrum: usize) -> *const u8 {
        with_view!(self, |view| address(view, spectrum).cast())
    }
}

#[inline(always)]
fn assert_within<T>(view: &View<T>, spectra: &[usize], channels: &Channels) {
    let (lines, samples, length) = view.dim();
    assert!(spectra.iter().all(|&spectrum| spectrum < lines * samples));
    assert!(channels.runs.iter().all(|run| run.end <= length));
}

fn gather<T: Copy + Into<f64>>(
    view: &View<T>,
    width: Width,
    spectra: &[usize],
    channels: &Channels,
    out: &mut Matrix,
) {
    assert_within(view, spectra, channels);
    out.reshape(spectra.len(), channels.list.len());
    let (stride, mut done) = (view.strides()[2], 0);
    let is_next = |pair: &[usize]| pair[0] + 1 == pair[1];
    if stride != 1 && view.strides()[1] == 1 && spectra.len() >= 4 && spectra.windows(2).all(is_next) {
        let (first, samples) = (spectra[0], view.shape()[1]);
        done = spectra.len().min(samples - first % samples) / 4 * 4;
        // SAFETY: so many spectra lie side by side within one line of the view, as do the channels.
        vectorized!(width, |simd| unsafe {
            turn(simd, address(view, first), stride, done, &channels.list, out)
        });
    }
    vectorized!(width, |_| for (row, &spectrum) in spectra.iter().enumerate().skip(done) {
        let start = address(view, spectrum);
        let mut out = out.row_mut(row);
        for run in &channels.runs {
            let target;
            (target, out) = out.split_at_mut(run.len());
            if stride == 1 {
                // SAFETY: the channels are contiguous, and the run lies within the view.
                let values = unsafe { std::slice::from_raw_parts(start.add(run.start), run.len()) };
                for (target, &value) in target.iter_mut().zip(values) {
                    *target = value.into();
                }
                continue;
            }
            // Hardware cannot follow a stream per channel, so each line is asked for ahead of time.
            let ahead = view.strides()[1] * 32;
            let is_line_start = row % (64 / size_of::<T>()) == 0;
            for (target, channel) in target.iter_mut().zip(run.clone()) {
                let at = start.wrapping_offset(channel as isize * stride);
                if is_line_start {
                    prefetch(at.wrapping_offset(ahead).cast());
                }
                // SAFETY: the spectrum and the channel lie within the view.
                *target = unsafe { *at }.into();
            }
        }
    })
}

/// Copies `count` spectra that lie side by side from `start`, four spectra and four channels at a time.
#[inline(always)]
unsafe fn turn<S: Simd, T: Copy + Into<f64>>(
    simd: S,
    start: *const T,
    stride: isize,
    count: usize,
    channels: &[usize],
    out: &mut Matrix,
) {
    let (length, cells) = (out.row(0).len() / 4, out.cells_mut().as_chunks_mut::<4>().0);
    // Neither the lines read nor those written are left half done, since long strides crowd the cache's sets.
    for (number, part) in channels.chunks(TURNED_CHANNELS).enumerate() {
        let mut lines = [start; TURNED_CHANNELS];
        for (line, &channel) in lines.iter_mut().zip(part) {
            *line = start.wrapping_offset(channel as isize * stride);
            // Hardware cannot follow a stream per channel, so later spectra are asked for.
            for ahead in (2 * count..3 * count).step_by(64 / size_of::<T>()) {
                prefetch(line.wrapping_add(ahead).cast());
            }
        }
        let blocks = part.len().div_ceil(4);
        lines[part.len()..].fill(start.wrapping_offset(part[0] as isize * stride));
        for row in (0..count).step_by(4) {
            let targets = &mut cells[row * length + number * TURNED_CHANNELS / 4..][..3 * length + blocks];
            for (block, lines) in lines.as_chunks::<4>().0[..blocks].iter().enumerate() {
                let mut values = [[0.0; 4]; 4];
                for i in 0..4 {
                    // SAFETY: the caller's promise.
                    let [a, b, c, d] = unsafe { lines[i].add(row).cast::<[T; 4]>().read() };
                    values[i] = [a.into(), b.into(), c.into(), d.into()];
                }
                let values = simd.transposed(values);
                for i in 0..4 {
                    targets[i * length + block] = values[i];
                }
            }
        }
    }
    (0..count).for_each(|row| out.row_mut(row)[channels.len()..].fill(0.0));
}
