//! The factors by which a residual's structure inflates the variance of an amount.
//!
//! For a unit direction z and a residual r of sum of squares s:
//! - correlation: the sum of (z · shifted r)² over all shifts, over s. By Parseval's theorem that is a sum
//!   of products of the two power spectra. It is Bartlett's factor for the variance of a cross-correlation.
//! - unevenness: the local variance of r, weighted by z², over its mean variance.
//!
//! Both are 1 in white noise. The channel count over their product is the effective channel count.
//! Cost: one FFT for each residual, and O(m) for each direction, since transforms combine linearly.

use std::f64::consts::FRAC_1_SQRT_2;
use std::sync::Arc;

use pulp::Simd;
use realfft::num_complex::Complex32;
use realfft::{RealFftPlanner, RealToComplex};

use super::series::{add_scaled, compute_local_variance, pad_length, sum_terms};
use crate::numerics::pack::Pack;

/// The window of the local variance, as a share of the channel count before rounding to a power of two,
/// and its minimum in channels.
const VARIANCE_WINDOW: f64 = 0.08;
pub const MIN_VARIANCE_WINDOW: usize = 8;

/// Maps a vector to its *transform*: the real parts of its FFT, the imaginary parts, and its values.
pub struct Transformer {
    fft: Arc<dyn RealToComplex<f32>>,
    padded_bin_count: usize,
    padded_channel_count: usize,
}

#[derive(Default)]
pub struct FftWorkspace {
    input: Vec<f32>,
    output: Vec<Complex32>,
    scratch: Vec<Complex32>,
}

impl Transformer {
    /// For vectors of up to `channel_count` values.
    pub fn new(channel_count: usize) -> Self {
        let lengths = [16, 48, 80, 144].map(|base| base * channel_count.div_ceil(base).next_power_of_two());
        let fft = RealFftPlanner::new().plan_fft_forward(lengths.into_iter().fold(usize::MAX, usize::min));
        let padded_bin_count = pad_length(fft.complex_len());
        Transformer { fft, padded_bin_count, padded_channel_count: pad_length(channel_count) }
    }

    pub fn output_length(&self) -> usize {
        2 * self.padded_bin_count + self.padded_channel_count
    }

    #[inline(always)]
    pub fn apply(&self, values: &[f64], out: &mut Vec<f32>, workspace: &mut FftWorkspace) {
        let FftWorkspace { input, output, scratch } = workspace;
        out.clear();
        out.resize(self.output_length(), 0.0);
        let (real, rest) = out.split_at_mut(self.padded_bin_count);
        let (imaginary, channels) = rest.split_at_mut(self.padded_bin_count);
        channels.iter_mut().zip(values).for_each(|(single, &double)| *single = double as f32);
        channels.clone_into(input);
        input.resize(self.fft.len(), 0.0);
        output.resize(self.fft.complex_len(), Complex32::ZERO);
        scratch.resize(self.fft.get_scratch_len(), Complex32::ZERO);
        self.fft.process_with_scratch(input, output, scratch).expect("the buffers have the planned lengths");
        for ((real, imaginary), bin) in real.iter_mut().zip(imaginary).zip(&*output) {
            (*real, *imaginary) = (bin.re, bin.im);
        }
        // The first and last bins have no mirror image, so they count half in a product of two powers.
        for bin in [0, output.len() - 1] {
            real[bin] *= 0.5f32.sqrt().sqrt();
        }
    }
}

/// A residual, prepared for measuring inflation factors.
#[derive(Default)]
pub struct Residual {
    transform: Vec<f32>,
    channel_count: usize,
    /// The sum of squares of the white noise that de-noising removed, which counts as part of the residual.
    removed_power: f64,
    /// Empty until it is needed.
    local_variance: Vec<f32>,
}

impl Residual {
    #[inline(always)]
    pub fn set(
        &mut self,
        transformer: &Transformer,
        values: &[f64],
        removed_power: f64,
        workspace: &mut FftWorkspace,
    ) {
        transformer.apply(values, &mut self.transform, workspace);
        (self.channel_count, self.removed_power) = (values.len(), removed_power);
        self.local_variance.clear();
    }

    #[inline(always)]
    pub fn add_scaled<S: Simd>(&mut self, simd: S, factor: f64, direction: &[f32]) {
        add_scaled(simd, &mut self.transform, factor, direction);
        self.local_variance.clear();
    }

    /// Returns the correlation factors of this residual and of it plus `offset` times `direction`, each
    /// multiplied by that residual's sum of squares.
    #[inline(always)]
    pub fn measure_correlation<S: Simd>(
        &self,
        simd: S,
        transformer: &Transformer,
        direction: &[f32],
        offset: f64,
    ) -> [f64; 2] {
        let bin_count = transformer.padded_bin_count;
        let (direction, residual) = (&direction[..2 * bin_count], &self.transform[..2 * bin_count]);
        let sums = sum_terms(
            simd,
            bin_count,
            #[inline(always)]
            |bin| {
                let (z_real, z_imaginary) =
                    (Pack::load(simd, &direction[bin..]), Pack::load(simd, &direction[bin_count + bin..]));
                let (real, imaginary) =
                    (Pack::load(simd, &residual[bin..]), Pack::load(simd, &residual[bin_count + bin..]));
                let weight = (z_real * z_real).plus(z_imaginary, z_imaginary);
                let own = (real * real).plus(imaginary, imaginary);
                let (real, imaginary) = (
                    real.plus_scaled(z_real, offset as f32),
                    imaginary.plus_scaled(z_imaginary, offset as f32),
                );
                [weight * own, weight * (real * real).plus(imaginary, imaginary)]
            },
        );
        let factor = 2.0 * self.channel_count as f64 / (transformer.fft.len() as f64).powi(2);
        [sums[0] * factor + self.removed_power, sums[1] * factor + self.removed_power]
    }

    /// Returns the unevenness factors from the local variance and from single channels (White's sandwich
    /// estimator), each multiplied by the residual's sum of squares.
    #[inline(always)]
    pub fn measure_unevenness<S: Simd>(
        &mut self,
        simd: S,
        transformer: &Transformer,
        direction: &[f32],
    ) -> [f64; 2] {
        let start = 2 * transformer.padded_bin_count;
        let (direction, residual, count) =
            (&direction[start..], &self.transform[start..], self.channel_count);
        if self.local_variance.is_empty() {
            let window = ((VARIANCE_WINDOW * FRAC_1_SQRT_2 * count as f64).ceil() as usize)
                .next_power_of_two()
                .max(MIN_VARIANCE_WINDOW);
            compute_local_variance(simd, &residual[..count], window, &mut self.local_variance);
        }
        let sums = sum_terms(
            simd,
            pad_length(count),
            #[inline(always)]
            |channel| {
                let (z, value) =
                    (Pack::load(simd, &direction[channel..]), Pack::load(simd, &residual[channel..]));
                [z * z * Pack::load(simd, &self.local_variance[channel..]), (z * value) * (z * value)]
            },
        );
        [sums[0] * count as f64 + self.removed_power, sums[1] * count as f64 + self.removed_power]
    }
}

/// The inflation factors of one component, each at least 1.
#[derive(Clone, Copy)]
pub struct Inflation {
    /// Correlation of the residual without the component. A candidate that absorbs smooth mismatch leaves a
    /// clean residual, so this one describes the null hypothesis.
    pub without_component: f64,
    /// Correlation times unevenness of the residual with it.
    pub with_component: f64,
    /// The same with the larger of the two measures of unevenness.
    pub with_outliers: f64,
}

impl Inflation {
    /// For a component that adds `coordinate` times the unit `direction` to a fit that leaves `rss`.
    #[inline(always)]
    pub fn measure<S: Simd>(
        simd: S,
        transformer: &Transformer,
        residual: &mut Residual,
        rss: f64,
        direction: &[f32],
        coordinate: f64,
    ) -> Self {
        let [with, without] = residual.measure_correlation(simd, transformer, direction, coordinate);
        let [local, sandwich] = residual.measure_unevenness(simd, transformer, direction);
        let correlation = (with / rss).max(1.0);
        Inflation {
            without_component: (without / (rss + coordinate * coordinate)).max(1.0),
            with_component: correlation * (local / rss).max(1.0),
            with_outliers: correlation * (local.max(sandwich) / rss).max(1.0),
        }
    }

    pub fn for_test(self) -> f64 {
        self.without_component.max(self.with_component)
    }

    pub fn for_error(self, is_correlated: bool) -> f64 {
        if is_correlated { self.with_outliers.max(self.without_component) } else { self.with_outliers }
    }
}
