//! Smoothing and sampling of spectra that are tabulated in even steps.

use std::f64::consts::PI;
use std::sync::LazyLock;

use pulp::Simd;

use crate::numerics::pack::Pack;

/// Interpolation uses this many points.
pub const TAPS: usize = 8;
/// From this width in steps on, a Gaussian is well described by its samples.
const WELL_SAMPLED: f64 = 2.0;
const FREQUENCIES: usize = 24;
/// The second derivative to eighth order: the centre, then each pair of neighbours.
const CURVATURE: [f64; 5] = [-205.0 / 72.0, 8.0 / 5.0, -1.0 / 5.0, 8.0 / 315.0, -1.0 / 560.0];

static COSINES: LazyLock<[[f64; FREQUENCIES]; FREQUENCIES]> = LazyLock::new(|| {
    let angle = |frequency: usize| PI * (frequency as f64 + 0.5) / FREQUENCIES as f64;
    std::array::from_fn(|frequency| std::array::from_fn(|tap| (angle(frequency) * tap as f64).cos()))
});

/// The first of the points that give the value at `place`, and Lagrange's weights for them.
fn interpolation(place: f64) -> (i64, [f64; TAPS]) {
    let first = place.floor() - (TAPS / 2 - 1) as f64;
    // The products of the distances to the points before and after each.
    let (mut before, mut after) = ([1.0; TAPS], [1.0; TAPS]);
    for tap in 1..TAPS {
        before[tap] = before[tap - 1] * (place - first - (tap - 1) as f64) / tap as f64;
        after[tap] = after[tap - 1] * ((TAPS - tap) as f64 - (place - first)) / tap as f64;
    }
    (first as i64, std::array::from_fn(|tap| before[tap] * after[TAPS - 1 - tap]))
}

/// A PSF as weights for consecutive points, from `first` steps beside the sample on.
pub struct Kernel {
    first: i64,
    weights: Vec<f64>,
}

impl Kernel {
    /// The weighted sum of a spectrum at `places`, counted in steps.
    pub fn new(places: impl Iterator<Item = (f64, f64)> + Clone) -> Self {
        let first = interpolation(places.clone().map(|(place, _)| place).fold(f64::INFINITY, f64::min)).0;
        let mut weights = vec![];
        for (place, weight) in places {
            let (from, shares) = interpolation(place);
            let slot = (from - first) as usize;
            weights.resize(weights.len().max(slot + TAPS), 0.0);
            weights[slot..].iter_mut().zip(shares).for_each(|(sum, share)| *sum += weight * share);
        }
        Kernel { first, weights }
    }

    /// For the sample at `place` in a spectrum whose ends repeat beyond its `points`.
    pub fn band(&self, place: f64, points: usize) -> Band {
        let (from, shares) = interpolation(place);
        let mut moved = vec![0.0; self.weights.len() + TAPS - 1];
        for (tap, share) in shares.into_iter().enumerate().filter(|&(_, share)| share != 0.0) {
            moved[tap..].iter_mut().zip(&self.weights).for_each(|(sum, weight)| *sum += share * weight);
        }
        let inside = |slot: usize| (from + self.first + slot as i64).clamp(0, points as i64 - 1) as usize;
        let (first, mut sums) = (inside(0), vec![0.0; inside(moved.len() - 1) - inside(0) + 1]);
        moved.iter().enumerate().for_each(|(slot, weight)| sums[inside(slot) - first] += weight);
        let matters = |weight: &f64| weight.abs() > 1e-6;
        let low = sums.iter().position(matters).unwrap_or(0);
        let high = sums.iter().rposition(matters).unwrap_or(0);
        Band { first: first + low, weights: sums[low..=high].iter().map(|&weight| weight as f32).collect() }
    }
}

/// Weights for consecutive points, from `first` on.
pub struct Band {
    pub first: usize,
    pub weights: Vec<f32>,
}

/// A Gaussian kernel, and its derivative by the standard deviation.
#[derive(Default)]
pub struct Gaussian {
    pub weights: Vec<f32>,
    pub slopes: Vec<f32>,
}

impl Gaussian {
    /// The points on each side of the centre.
    pub fn reach(&self) -> usize {
        self.weights.len() / 2
    }

    /// `width` is in steps. A narrow Gaussian is made as exp(width^2 / 2 d^2/dx^2), since its samples
    /// would have too small a variance.
    pub fn set(&mut self, width: f64) {
        let reach = if width > 0.0 { (4.5 * width).ceil().max(6.0) as usize } else { 0 };
        let mut spectrum = [(0.0, 0.0); FREQUENCIES];
        for (entry, cosines) in spectrum.iter_mut().zip(COSINES.iter()) {
            let pairs: f64 =
                CURVATURE.iter().zip(cosines).map(|(weight, cosine)| 2.0 * weight * cosine).sum();
            let curvature = pairs - CURVATURE[0];
            let value = (0.5 * width * width * curvature).exp();
            *entry = (value, value * width * curvature);
        }
        self.weights.resize(2 * reach + 1, 0.0);
        self.slopes.resize(2 * reach + 1, 0.0);
        for tap in 0..=reach {
            let (value, slope) = if width < WELL_SAMPLED {
                let terms = spectrum.iter().zip(COSINES.iter());
                terms.fold((0.0, 0.0), |sum, (entry, row)| {
                    (sum.0 + entry.0 * row[tap], sum.1 + entry.1 * row[tap])
                })
            } else {
                let square = (tap as f64 / width).powi(2);
                ((-0.5 * square).exp(), (-0.5 * square).exp() * square / width)
            };
            for place in [reach - tap, reach + tap] {
                (self.weights[place], self.slopes[place]) = (value as f32, slope as f32);
            }
        }
        let (total, growth): (f32, f32) = (self.weights.iter().sum(), self.slopes.iter().sum());
        for (weight, slope) in self.weights.iter_mut().zip(&mut self.slopes) {
            *weight /= total;
            *slope = (*slope - *weight * growth) / total;
        }
    }
}

/// Adds `factor` times the weighted sum of consecutive `rows` to `sum`, which is as long as one of them.
#[inline(always)]
pub fn add_rows<S: Simd>(simd: S, sum: &mut [f32], factor: f32, weights: &[f32], rows: &[f32]) {
    let (stride, lanes) = (sum.len(), Pack::<S>::LANES);
    let mut start = 0;
    while start + 4 * lanes <= stride {
        add_packs::<S, 4>(simd, &mut sum[start..], factor, weights, &rows[start..], stride);
        start += 4 * lanes;
    }
    while start < stride {
        add_packs::<S, 1>(simd, &mut sum[start..], factor, weights, &rows[start..], stride);
        start += lanes;
    }
}

#[inline(always)]
fn add_packs<S: Simd, const N: usize>(
    simd: S,
    sum: &mut [f32],
    factor: f32,
    weights: &[f32],
    rows: &[f32],
    stride: usize,
) {
    let lanes = Pack::<S>::LANES;
    let mut totals = [Pack::splat(simd, 0.0); N];
    for (place, &weight) in weights.iter().enumerate() {
        let row = &rows[place * stride..][..N * lanes];
        for pack in 0..N {
            totals[pack] = totals[pack].plus_scaled(Pack::load(simd, &row[pack * lanes..]), weight);
        }
    }
    for pack in 0..N {
        let sum = &mut sum[pack * lanes..];
        Pack::load(simd, sum).plus_scaled(totals[pack], factor).store(sum);
    }
}

/// As `add_rows`, for the first four numbers of each row.
pub fn add_column(sum: &mut [f32], factor: f32, weights: &[f32], rows: &[f32], stride: usize) {
    let mut total = [0.0; 4];
    for (place, weight) in weights.iter().enumerate() {
        for (total, value) in total.iter_mut().zip(&rows[place * stride..][..4]) {
            *total += weight * value;
        }
    }
    for (sum, total) in sum.iter_mut().zip(total) {
        *sum += factor * total;
    }
}
