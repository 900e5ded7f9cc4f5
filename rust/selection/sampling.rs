//! Bottom-k sampling by content hash, so that a sample depends on neither the order nor the blocks of a scene.
//!
//! A spectrum's key is the hash of a few adjacent channels, the *probe*, which costs one or two cache lines.
//! It hashes a ratio of differences, so it does not depend on units. Where the probe has gaps or repeated
//! values, many spectra would share it, and the key is the hash of all channels.

use ndarray::Axis;

use crate::numerics::cube::{Cube, View, with_view};
use crate::numerics::matrix::Matrix;
use crate::numerics::vector::{Width, prefetch};
use crate::subset::Channels;

pub const PROBE_LENGTH: usize = 8;
/// Square roots of primes, so that different probes of integers give different ratios.
const NUMERATOR_WEIGHTS: [f64; 7] =
    [1.7320508, -2.236068, 2.6457513, -3.3166248, 3.6055513, -4.1231056, 4.3588989];
const DENOMINATOR_WEIGHTS: [f64; 7] =
    [4.7958315, 5.3851648, -5.5677644, -6.0827625, 6.4031242, 6.5574385, -6.8556546];
/// The low bits of the ratio, which rounding can change.
const IGNORED_BIT_COUNT: u32 = 24;
/// In spectra.
const PREFETCH_DISTANCE: isize = 32;
const GROUP_SIZE: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    pub key: u64,
    /// The hash of all channels, which orders equal keys and identifies duplicates.
    pub hash: u64,
    pub index: usize,
}

/// Whether a spectrum has one value in all channels that are not NaN, as fill and saturation do.
pub fn is_constant(values: &[f64]) -> bool {
    let mut valid = values.iter().filter(|value| !value.is_nan());
    valid.next().is_none_or(|first| valid.all(|value| value == first))
}

/// The finalizer of SplitMix64.
#[inline(always)]
fn mix_bits(bits: u64) -> u64 {
    let bits = (bits ^ (bits >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ (bits >> 31)
}

fn hash_spectrum(values: &[f64]) -> u64 {
    let mut lanes = [1u64, 2, 3, 4];
    for chunk in values.chunks(lanes.len()) {
        for (lane, value) in lanes.iter_mut().zip(chunk) {
            let bits = if value.is_nan() { u64::MAX } else { value.to_bits() };
            *lane = (*lane ^ bits).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(23);
        }
    }
    lanes.iter().fold(0, |hash, lane| mix_bits(hash ^ lane))
}

#[inline(always)]
fn hash_probe(values: [f64; PROBE_LENGTH]) -> Option<u64> {
    let (mut numerator, mut denominator, mut repeat_count) = (0.0, 0.0, 0);
    for i in 1..PROBE_LENGTH {
        let difference = values[i] - values[i - 1];
        numerator += NUMERATOR_WEIGHTS[i - 1] * difference;
        denominator += DENOMINATOR_WEIGHTS[i - 1] * difference;
        repeat_count += u32::from(difference == 0.0) + u32::from(i > 1 && values[i] == values[i - 2]);
    }
    let ratio = numerator / denominator;
    (repeat_count <= 2 && ratio.is_finite()).then(|| mix_bits(ratio.to_bits() >> IGNORED_BIT_COUNT))
}

/// The probe among the fitted `channels`, if they are enough.
pub fn find_probe(channels: &[usize]) -> Option<[usize; PROBE_LENGTH]> {
    channels[channels.len() / 2..].first_chunk().copied()
}

/// Returns the flat index of each spectrum whose probe does not rule out a key up to `max_key`, with its key
/// if the probe gives one.
pub fn screen_spectra(
    cube: &Cube,
    probe: Option<[usize; PROBE_LENGTH]>,
    max_key: u64,
) -> Vec<(usize, Option<u64>)> {
    match probe {
        Some(probe) => with_view!(cube, |view| screen_view(view, probe, max_key)),
        None => (0..cube.count()).map(|index| (index, None)).collect(),
    }
}

fn screen_view<T: Copy + Into<f64>>(
    view: &View<T>,
    probe: [usize; PROBE_LENGTH],
    max_key: u64,
) -> Vec<(usize, Option<u64>)> {
    let ((_, sample_count, channel_count), mut passed) = (view.dim(), Vec::new());
    assert!(probe.iter().all(|&channel| channel < channel_count));
    let (step, offsets) = (view.strides()[1], probe.map(|channel| channel as isize * view.strides()[2]));
    for (line_index, line) in view.axis_iter(Axis(0)).enumerate() {
        for sample in 0..sample_count {
            let start = line.as_ptr().wrapping_offset(sample as isize * step);
            for offset in [offsets[0], offsets[PROBE_LENGTH - 1]] {
                prefetch(start.wrapping_offset(PREFETCH_DISTANCE * step + offset).cast());
            }
            // SAFETY: the sample lies within the line, and the channels were checked above.
            let key = hash_probe(offsets.map(|offset| unsafe { *start.offset(offset) }.into()));
            if key.is_none_or(|key| key <= max_key) {
                passed.push((line_index * sample_count + sample, key));
            }
        }
    }
    passed
}

/// Returns the `size` smallest entries with keys up to `max_key`, of distinct spectra that are not constant
/// on `channels`.
pub fn select_entries(cube: &Cube, channels: &Channels, size: usize, max_key: u64) -> Vec<Entry> {
    let (mut entries, mut spectra, width) = (Vec::new(), Matrix::default(), Width::current());
    for group in screen_spectra(cube, find_probe(&channels.list), max_key).chunks(GROUP_SIZE) {
        cube.gather(
            width,
            &group.iter().map(|&(index, _)| index).collect::<Vec<_>>(),
            channels,
            &mut spectra,
        );
        for (row, &(index, key)) in group.iter().enumerate() {
            let values = &spectra.row(row)[..channels.list.len()];
            let hash = hash_spectrum(values);
            if key.unwrap_or(hash) <= max_key && !is_constant(values) {
                entries.push(Entry { key: key.unwrap_or(hash), hash, index });
            }
        }
    }
    entries.sort_unstable();
    entries.dedup_by_key(|entry| entry.hash);
    entries.truncate(size);
    entries
}
