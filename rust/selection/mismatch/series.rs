//! Vector loops over single-precision series that are padded with zeros.

use pulp::Simd;

use crate::numerics::pack::{Pack, WIDEST_PACK};

pub fn pad_length(length: usize) -> usize {
    length.next_multiple_of(WIDEST_PACK)
}

/// Sums each of the N packs that `term` gives for the offsets of `0..length`, which must be a padded length.
#[inline(always)]
pub fn sum_terms<S: Simd, const N: usize>(
    simd: S,
    length: usize,
    term: impl Fn(usize) -> [Pack<S>; N],
) -> [f64; N] {
    let mut sums = [Pack::splat(simd, 0.0); N];
    for offset in (0..length).step_by(Pack::<S>::LANES) {
        let terms = term(offset);
        for i in 0..N {
            sums[i] += terms[i];
        }
    }
    let mut totals = [0.0; N];
    for i in 0..N {
        totals[i] = sums[i].sum().into();
    }
    totals
}

/// `target += factor * source`, over the padded length of `target`.
#[inline(always)]
pub fn add_scaled<S: Simd>(simd: S, target: &mut [f32], factor: f64, source: &[f32]) {
    let lanes = Pack::<S>::LANES;
    for (target, source) in target.chunks_exact_mut(lanes).zip(source.chunks_exact(lanes)) {
        Pack::load(simd, target).plus_scaled(Pack::load(simd, source), factor as f32).store(target);
    }
}

/// Fills `out`, whose length must be padded, with the sum of `count` factors times rows.
#[inline(always)]
pub fn combine_rows<'a, S: Simd>(
    simd: S,
    count: usize,
    term: impl Fn(usize) -> (f64, &'a [f32]),
    out: &mut [f32],
) {
    let (lanes, mut start) = (Pack::<S>::LANES, 0);
    macro_rules! accumulate_in_registers {
        ($($size:literal),*) => {$(
            while let Some(target) = out.get_mut(start..start + $size * lanes) {
                let mut sums = [Pack::splat(simd, 0.0); $size];
                for index in 0..count {
                    let (factor, row) = term(index);
                    let row = &row[start..start + $size * lanes];
                    for i in 0..$size {
                        sums[i] = sums[i].plus_scaled(Pack::load(simd, &row[i * lanes..]), factor as f32);
                    }
                }
                for i in 0..$size {
                    sums[i].store(&mut target[i * lanes..]);
                }
                start += $size * lanes;
            }
        )*};
    }
    accumulate_in_registers!(12, 4, 1);
}

/// Fills `out` with the moving mean of the squares of `values`, reflected at the ends.
///
/// `window` must be a power of two. The padding of `out` is finite but meaningless.
#[inline(always)]
pub fn compute_local_variance<S: Simd>(simd: S, values: &[f32], window: usize, out: &mut Vec<f32>) {
    let (count, half) = (values.len(), window / 2);
    let length = pad_length(count + window);
    out.clear();
    out.resize(length + pad_length(window), 0.0);
    for (square, value) in out[half..].iter_mut().zip(values) {
        *square = value * value * (1.0 / window as f32);
    }
    for distance in 0..half {
        let mirrored = distance.min(count - 1);
        out[half - 1 - distance] = out[half + mirrored];
        out[half + count + distance] = out[half + count - 1 - mirrored];
    }
    let mut step = 1;
    while step < window {
        // Each pass multiplies the summed length by 4, or by 2 at the end.
        let is_last_half = 4 * step > window;
        for offset in (0..length).step_by(Pack::<S>::LANES) {
            let values = &out[offset..];
            let mut sum = Pack::load(simd, values) + Pack::load(simd, &values[step..]);
            if !is_last_half {
                sum += Pack::load(simd, &values[2 * step..]) + Pack::load(simd, &values[3 * step..]);
            }
            sum.store(&mut out[offset..]);
        }
        step *= 4;
    }
}
