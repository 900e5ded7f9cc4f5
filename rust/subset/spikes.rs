//! Channels that stand far out of a fit's residual and of their neighbours, as cosmic rays do.

use pulp::Simd;

use super::fitted_model::FittedModel;
use super::plan::Plan;
use super::results::Fits;
use crate::numerics::elementary::greater;
use crate::numerics::vector::vectorized;

/// About the share of clean spectra that lose a channel.
const CHANCE: f64 = 1e-3;
/// Neighbours on either side that give a channel its level, and those that give it a noise of its own.
const LEVEL_NEIGHBOURS: usize = 5;
const NOISE_NEIGHBOURS: usize = 16;
/// A great spike spoils the fit, so a round takes no new one under this share of the greatest.
const OF_THE_GREATEST: f64 = 0.3;
/// At most one channel in so many is left out.
const CHANNELS_PER_SPIKE: usize = 10;

#[derive(Default)]
pub struct Spikes {
    /// Places among the plan's channels, rising.
    pub found: Vec<usize>,
    /// Of the usable channels, over their relative sigmas.
    residual: Vec<f64>,
    places: Vec<usize>,
    model: FittedModel,
    sorted: Vec<f64>,
}

/// What is known of one spectrum on the plan's channels. `sigmas` is empty where they are all alike.
pub struct Measured<'a> {
    pub values: &'a [f64],
    pub sigmas: &'a [f64],
    pub is_usable: &'a [u8],
    pub epsilon: f64,
}

fn quantile(values: impl Iterator<Item = f64>, share: f64, sorted: &mut Vec<f64>) -> f64 {
    sorted.clear();
    sorted.extend(values);
    let rank = (share * sorted.len() as f64) as usize;
    *sorted.select_nth_unstable_by(rank, f64::total_cmp).1
}

impl Spikes {
    /// Looks at the residual of a fit that left out the spikes `found`, and tells whether they changed.
    pub fn update(&mut self, plan: &Plan, measured: &Measured, fits: &Fits, at: usize) -> bool {
        self.model.evaluate(plan, fits, at);
        let (count, largest, total) = vectorized!(plan.options.width, |simd| self.subtract(simd, measured));
        let sigmas = (2.0 * (count as f64 / CHANCE).ln()).sqrt();
        // The mean deviation of Gaussian noise is 0.8 sigma, so most clean spectra end here.
        if self.found.is_empty() && largest <= sigmas * total / count as f64 {
            return false;
        }
        self.places.clear();
        self.places.extend((0..measured.is_usable.len()).filter(|&place| measured.is_usable[place] != 0));
        self.residual.clear();
        self.residual.extend(self.places.iter().map(|&place| self.model.values[place]));
        let weighted = |&place: &usize| measured.values[place] / measured.sigmas.get(place).unwrap_or(&1.0);
        let size = self.places.iter().map(weighted).fold(0.0, |size, value| greater(size, value.abs()));
        // Four fifths of Gaussian noise lie within 1.28 sigma. The median would be zero for sparse counts.
        let spread = quantile(self.residual.iter().map(|value| value.abs()), 0.8, &mut self.sorted) / 1.2816;
        let noise = spread.max(size * (4.0 * measured.epsilon).max(1e-10));
        let mut outliers: Vec<(f64, usize)> = Vec::new();
        for i in (0..count).filter(|&i| self.residual[i].abs() > sigmas * noise) {
            let around = |reach: usize| {
                let end = count.min(i.max(reach) + reach + 1);
                self.residual[end.saturating_sub(2 * reach + 1)..end].iter()
            };
            let level = quantile(around(LEVEL_NEIGHBOURS).copied(), 0.5, &mut self.sorted);
            let deviations = around(NOISE_NEIGHBOURS).map(|value| (value - level).abs());
            let own_noise = quantile(deviations, 0.5, &mut self.sorted) / 0.6745;
            let height = (self.residual[i] - level).abs();
            if height > sigmas * noise.max(own_noise) {
                outliers.push((height, self.places[i]));
            }
        }
        let is_known = |place: &usize| self.found.binary_search(place).is_ok();
        outliers.sort_by(|a, b| b.0.total_cmp(&a.0));
        let greatest = outliers.iter().find(|(_, place)| !is_known(place)).map_or(0.0, |&(height, _)| height);
        outliers.retain(|(height, place)| *height >= OF_THE_GREATEST * greatest || is_known(place));
        outliers.truncate((count / CHANNELS_PER_SPIKE).min(u16::MAX.into()));
        let mut found: Vec<usize> = outliers.into_iter().map(|(_, place)| place).collect();
        found.sort_unstable();
        std::mem::swap(&mut self.found, &mut found);
        self.found != found
    }

    /// Makes `model` the residual over the sigmas, and zero at gaps. Returns the number of usable channels,
    /// and the greatest and the sum of their deviations.
    #[inline(always)]
    fn subtract<S: Simd>(&mut self, simd: S, measured: &Measured) -> (usize, f64, f64) {
        self.model.values.iter_mut().zip(measured.values).for_each(|(model, value)| *model = value - *model);
        self.model.values.iter_mut().zip(measured.sigmas).for_each(|(residual, sigma)| *residual /= sigma);
        let mut count = 0;
        for (residual, &flag) in self.model.values.iter_mut().zip(measured.is_usable) {
            *residual = f64::from_bits(residual.to_bits() & u64::from(flag).wrapping_neg());
            count += usize::from(flag);
        }
        let (vectors, rest) = S::as_simd_f64s(&self.model.values);
        let (mut largest, mut total) = (simd.splat_f64s(0.0), simd.splat_f64s(0.0));
        for &residual in vectors {
            let deviation = simd.abs_f64s(residual);
            (largest, total) = (simd.max_f64s(largest, deviation), simd.add_f64s(total, deviation));
        }
        let start = (count, simd.reduce_max_f64s(largest), simd.reduce_sum_f64s(total));
        rest.iter().fold(start, |(count, largest, total), rest| {
            (count, greater(largest, rest.abs()), total + rest.abs())
        })
    }
}
