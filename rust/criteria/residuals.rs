//! The second part of a two-part code: spectra given their fits, in bits.

use std::f64::consts::{LN_2, TAU};

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

use super::gaussian::{autoregression, fitted_variance, weighted_squares};
use super::two_part::{integer_bits, real_bits};
use crate::numerics::cube::Cube;
use crate::numerics::elementary::{greater, ln};
use crate::numerics::real::Real;
use crate::numerics::table::{Table, Upcoming};
use crate::numerics::vector::{Width, lanes_of, vectorized};

/// Samples of the spectra that are coded together, which stay in the nearest cache.
const GROUP_SAMPLES: usize = 1024;
/// Where a channel of neighbouring spectra lies together, so many are read at once.
const CHANNEL_RUN: usize = 64;

/// How residuals are coded. Each sample may come with a scale: its precision, threshold or sigma.
#[derive(Clone, Copy)]
pub enum DataCode {
    Universal,
    Threshold {
        word: f64,
        is_relative: bool,
    },
    /// Without a scale, the variance is fitted.
    Gaussian,
    /// An autoregression up to `order`, whose variance is fitted but not below the scale's.
    Tolerant {
        order: usize,
    },
}

/// Spectra, and their fits by each model. `scales` holds one row for all, or one for each.
pub struct Fits<'a> {
    pub observed: Cube<'a>,
    pub fitted: &'a [Cube<'a>],
    pub scales: Option<Cube<'a>>,
    pub channels: usize,
}

/// What the fits of one spectrum share.
#[derive(Clone, Default)]
struct Observation {
    samples: usize,
    /// The channels that are coded, unless all are. Rows are then packed to these.
    kept: Vec<usize>,
    /// The row of its scales.
    scales: usize,
    /// Without scales, the residuals are taken in units of the largest value, which is the inverse of this.
    weight: f64,
    /// The sum of the logarithms of the samples' units.
    ln_units: f64,
}

struct Coder {
    code: DataCode,
    has_scales: bool,
    /// Spectra, one model's fits, and scales: thresholds, precisions, or the inverses of sigmas.
    observed: Table<f64>,
    fitted: Table<f64>,
    scales: Table<f64>,
    /// The universal code's lengths for small magnitudes.
    small_reals: Vec<f64>,
    spare: Vec<f64>,
}

impl Fits<'_> {
    /// From spectrum `start` on: its length under each model, and the number of samples that this covers.
    pub fn data_bits(&self, code: DataCode, start: usize, bits: &mut [f64], samples: &mut [i64]) {
        let (width, m, models) = (Width::current(), self.channels, self.fitted.len());
        let least = if self.observed.is_channel_major() { CHANNEL_RUN } else { 1 };
        let group = (GROUP_SAMPLES / m).max(least).min(samples.len());
        let tabled = if matches!(code, DataCode::Universal) { (bits.len() * m / 8).min(4096) } else { 0 };
        let mut coder = Coder {
            code,
            has_scales: self.scales.is_some(),
            observed: Table::zeros(group, m),
            fitted: Table::zeros(group, m),
            scales: Table::zeros(group + 1, m),
            small_reals: (0..tabled).map(|i| real_bits(i as f64)).collect(),
            spare: vec![0.0; m.max(group)],
        };
        // Scales that all spectra share are prepared once, in the row after the group's.
        let (mut raw, mut shared) = (Table::zeros(group, m), None);
        let is_shared = self.scales.is_some_and(|scales| scales.count() == 1);
        if let Some(scales) = self.scales.filter(|_| is_shared) {
            scales.copy(width, 0..1, &mut raw);
            coder.scales.row_mut(group).copy_from_slice(raw.row(0));
            let is_whole = raw.row(0).iter().all(|scale| scale.is_finite());
            shared = is_whole.then(|| vectorized!(width, |_| (group, coder.weigh(group, m))));
        }
        let terms = (m * self.observed.item_size()).div_ceil(64);
        let mut observations = vec![Observation::default(); group];
        let groups = bits.chunks_mut(group * models).zip(samples.chunks_mut(group));
        for ((bits, samples), first) in groups.zip((start..).step_by(group)) {
            let spectra = first..first + samples.len();
            self.observed.copy(width, spectra.clone(), &mut coder.observed);
            self.scales.filter(|_| !is_shared).inspect(|all| all.copy(width, spectra.clone(), &mut raw));
            let ahead = &mut self.observed.upcoming(spectra.end, group, group * terms);
            vectorized!(width, |simd| for (row, samples) in samples.iter_mut().enumerate() {
                ahead.fetch(terms);
                let scales =
                    if self.scales.is_some() { raw.row(if is_shared { 0 } else { row }) } else { &[] };
                coder.observe(simd, row, scales, shared, &mut observations[row]);
                *samples = observations[row].samples as i64;
            });
            for (model, fitted) in self.fitted.iter().enumerate() {
                fitted.copy(width, spectra.clone(), &mut coder.fitted);
                // Fits that are exact but for rounding tie, so that the smallest wins.
                let rounding = 16.0 * self.observed.epsilon().max(fitted.epsilon());
                let (seen, bits) = (&observations[..samples.len()], &mut bits[model..]);
                for (row, seen) in seen.iter().enumerate().filter(|(_, seen)| !seen.kept.is_empty()) {
                    pack(coder.fitted.row_mut(row), &seen.kept);
                }
                let ahead = &mut fitted.upcoming(spectra.end, group, group * terms);
                if matches!(code, DataCode::Gaussian) {
                    vectorized!(width, |simd| coder.gaussian_bits(
                        simd,
                        seen,
                        rounding,
                        bits,
                        models,
                        (ahead, terms)
                    ));
                }
                vectorized!(width, |simd| for (row, bits) in bits.iter_mut().step_by(models).enumerate() {
                    if !(matches!(code, DataCode::Gaussian) && bits.is_finite()) {
                        ahead.fetch(terms);
                        *bits = coder.bits(simd, row, &seen[row], rounding);
                    }
                });
            }
        }
    }
}

/// The largest magnitude, or NaN unless all are finite.
#[inline(always)]
fn peak<S: Simd>(simd: S, values: &[S::f64s]) -> f64 {
    let (mut most, mut odd) = (simd.splat_f64s(0.0), simd.splat_f64s(0.0));
    for &vector in values {
        most = simd.max_f64s(most, simd.abs_f64s(vector));
        odd = f64::count_beyond(simd, vector, simd.splat_f64s(f64::MAX), odd);
    }
    if f64::count::<S>(odd) > 0 { f64::NAN } else { lanes_of(&most).iter().fold(0.0, |a, &b| greater(a, b)) }
}

/// Moves the `kept` values to the front, and zeroes the rest.
#[inline(always)]
fn pack(values: &mut [f64], kept: &[usize]) {
    kept.iter().enumerate().for_each(|(to, &from)| values[to] = values[from]);
    values[kept.len()..].fill(0.0);
}

impl Coder {
    /// Turns a row of sigmas into weights, and returns the sum of their logarithms.
    #[inline(always)]
    fn weigh(&mut self, row: usize, samples: usize) -> f64 {
        if !matches!(self.code, DataCode::Gaussian | DataCode::Tolerant { .. }) {
            return 0.0;
        }
        for (scale, logarithm) in self.scales.row_mut(row)[..samples].iter_mut().zip(&mut self.spare) {
            (*scale, *logarithm) = (1.0 / *scale, ln(*scale));
        }
        ndarray::aview1(&self.spare[..samples]).sum()
    }

    #[inline(always)]
    fn observe<S: Simd>(
        &mut self,
        simd: S,
        row: usize,
        scales: &[f64],
        shared: Option<(usize, f64)>,
        out: &mut Observation,
    ) {
        let mut size = peak(simd, self.observed.vectors::<S>(row));
        let is_scaled = shared.is_some() || scales.iter().fold(true, |all, scale| all & scale.is_finite());
        let (y, is_whole) = (self.observed.row_mut(row), is_scaled && !size.is_nan());
        out.kept.clear();
        out.samples = y.len();
        if !is_whole {
            let is_kept = |&i: &usize| y[i].is_finite() && scales.get(i).is_none_or(|one| one.is_finite());
            out.kept.extend((0..y.len()).filter(is_kept));
            pack(y, &out.kept);
            (out.samples, size) = (out.kept.len(), peak(simd, self.observed.vectors::<S>(row)));
        }
        size = greater(size, f64::MIN_POSITIVE);
        out.weight = 1.0 / size;
        (out.scales, out.ln_units) = match shared {
            _ if !self.has_scales => (0, out.samples as f64 * ln(size)),
            Some(prepared) if is_whole => prepared,
            _ => {
                self.scales.row_mut(row).copy_from_slice(scales);
                if !is_whole {
                    pack(self.scales.row_mut(row), &out.kept);
                }
                (row, self.weigh(row, out.samples))
            }
        };
    }

    /// The usual case of `bits` for a whole group, whose logarithms then share vectors. Others are not
    /// finite.
    #[inline(always)]
    fn gaussian_bits<S: Simd>(
        &mut self,
        simd: S,
        group: &[Observation],
        rounding: f64,
        bits: &mut [f64],
        stride: usize,
        (ahead, terms): (&mut Upcoming, usize),
    ) {
        let (means, rows) =
            (&mut self.spare[..group.len()], self.observed.rows::<S>().zip(self.fitted.rows::<S>()));
        for ((mean, seen), (y, fit)) in means.iter_mut().zip(group).zip(rows) {
            ahead.fetch(terms);
            let weights = self.has_scales.then(|| self.scales.vectors::<S>(seen.scales));
            *mean = weighted_squares(simd, y, fit, weights, seen.weight) / seen.samples as f64;
        }
        if !self.has_scales {
            // The product with zero keeps what is not finite so.
            for mean in means.iter_mut() {
                *mean = 2.0 * fitted_variance(*mean, 1.0, rounding * rounding) + *mean * 0.0;
            }
        }
        for ((bits, seen), mean) in bits.iter_mut().step_by(stride).zip(group).zip(means) {
            *bits = (seen.ln_units + seen.samples as f64 / 2.0 * (*mean + TAU.ln())) * LN_2.recip();
        }
    }

    /// NaN with no data, and infinite for a fit that is not finite.
    #[inline(always)]
    fn bits<S: Simd>(&mut self, simd: S, row: usize, seen: &Observation, rounding: f64) -> f64 {
        if seen.samples == 0 {
            return f64::NAN;
        }
        let (y, fit) = (self.observed.vectors::<S>(row), self.fitted.vectors::<S>(row));
        let (n, scales) = (seen.samples, self.scales.vectors::<S>(seen.scales));
        match self.code {
            DataCode::Threshold { word, is_relative } => {
                let (mut misses, mut failures) = (simd.splat_f64s(0.0), simd.splat_f64s(0.0));
                for ((&y, &fit), &limit) in y.iter().zip(fit).zip(scales) {
                    let limit = if is_relative { simd.mul_f64s(limit, simd.abs_f64s(y)) } else { limit };
                    misses = f64::count_beyond(simd, simd.sub_f64s(y, fit), limit, misses);
                    failures = f64::count_beyond(simd, fit, simd.splat_f64s(f64::MAX), failures);
                }
                if f64::count::<S>(failures) > 0 {
                    f64::INFINITY
                } else {
                    word * f64::count::<S>(misses) as f64
                }
            }
            DataCode::Universal if peak(simd, fit).is_nan() => f64::INFINITY,
            DataCode::Universal => {
                let [y, fit, precisions] = [y, fit, scales].map(|row| &cast_slice::<_, f64>(row)[..n]);
                let steps = &mut self.spare[..n];
                for i in 0..n {
                    steps[i] = ((y[i] - fit[i]) / precisions[i]).abs().round_ties_even();
                }
                let tabled = |&steps: &f64| self.small_reals.get(steps as u32 as usize).copied();
                let each = steps.iter().map(|steps| tabled(steps).unwrap_or_else(|| real_bits(*steps)));
                integer_bits(n as f64) + each.sum::<f64>()
            }
            DataCode::Gaussian | DataCode::Tolerant { .. } => {
                (self.gaussian_nats(simd, row, seen, rounding) + n as f64 / 2.0 * TAU.ln()) * LN_2.recip()
            }
        }
    }

    /// Without the constant of the Gaussian.
    #[inline(always)]
    fn gaussian_nats<S: Simd>(&mut self, simd: S, row: usize, seen: &Observation, rounding: f64) -> f64 {
        let (y, fit) = (self.observed.vectors::<S>(row), self.fitted.vectors::<S>(row));
        let weights = self.has_scales.then(|| self.scales.vectors::<S>(seen.scales));
        let (n, mut unit, mut ln_units, mut floor) =
            (seen.samples as f64, 1.0 / seen.weight, seen.ln_units, rounding);
        let mut squares = weighted_squares(simd, y, fit, weights, seen.weight);
        if !squares.is_finite() {
            let size = peak(simd, fit);
            if self.has_scales || size.is_nan() {
                return f64::INFINITY;
            }
            // In the fit's own unit, the squares cannot overflow.
            unit = greater(size, unit);
            (ln_units, floor) = (n * ln(unit), rounding / seen.weight / unit);
            squares = weighted_squares(simd, y, fit, None, 1.0 / unit);
        }
        let floor = (!self.has_scales).then(|| greater(floor * floor, f64::MIN_POSITIVE));
        ln_units
            + match (self.code, floor) {
                _ if !squares.is_finite() => f64::INFINITY,
                (DataCode::Tolerant { order }, _) => {
                    let (residuals, uniform) =
                        (self.fitted.vectors_mut::<S>(row), simd.splat_f64s(1.0 / unit));
                    for (i, (residual, &y)) in residuals.iter_mut().zip(y).enumerate() {
                        let weight = weights.map_or(uniform, |weights| weights[i]);
                        *residual = simd.mul_f64s(simd.sub_f64s(y, *residual), weight);
                    }
                    let residuals = &mut cast_slice_mut(residuals)[..seen.samples];
                    autoregression(simd, residuals, &mut self.spare[..seen.samples], order, floor)
                }
                (_, Some(floor)) => fitted_variance(squares, n, floor),
                (_, None) => squares / 2.0,
            }
    }
}
