//! Spectra between their channels, by quintic B-splines. A cubic errs five times as much on narrow lines.

use pulp::Simd;

use crate::numerics::matrix::Matrix;
use crate::numerics::vector::{Lanes, Width, scale, vectorized};

const TAPS: usize = 6;
/// Channels that an interpolation reads on either side of its place.
pub const HALF_SUPPORT: usize = TAPS / 2;
/// Each tap's weight as a polynomial in the fraction of a channel, times 120.
const WEIGHTS: [[f64; TAPS]; TAPS] = [
    [1.0, -5.0, 10.0, -10.0, 5.0, -1.0],
    [26.0, -50.0, 20.0, 20.0, -20.0, 5.0],
    [66.0, 0.0, -60.0, 0.0, 30.0, -10.0],
    [26.0, 50.0, 20.0, -20.0, -20.0, 10.0],
    [1.0, 5.0, 10.0, 10.0, 5.0, -5.0],
    [0.0, 0.0, 0.0, 0.0, 0.0, 1.0],
];
/// The roots of z⁴ + 26z³ + 66z² + 26z + 1 inside the unit circle.
const POLES: [f64; 2] = [-0.430_575_347_099_973_8, -0.043_096_288_203_264_65];
/// The larger pole forgets how the filter started within so many channels.
const SETTLING: usize = 44;

/// Turns values into the coefficients of the spline through them. Each run between NaNs stands alone.
pub fn to_coefficients(values: &mut [f64]) {
    let mut line = Vec::new();
    for run in values.split_mut(|value| value.is_nan()).filter(|run| run.len() > TAPS) {
        // Turning the run about its ends keeps their slopes.
        let last = run.len() - 1;
        line.clear();
        line.extend((1..=SETTLING).rev().map(|i| 2.0 * run[0] - run[i.min(last)]));
        line.extend_from_slice(run);
        line.extend((1..=SETTLING).map(|i| 2.0 * run[last] - run[last.saturating_sub(i)]));
        for pole in POLES {
            let smooth = |before: f64, value: &mut f64| {
                *value += pole * before;
                *value
            };
            line.iter_mut().fold(0.0, smooth);
            line.iter_mut().rev().fold(0.0, smooth);
            scale(&mut line, (1.0 - pole) * (1.0 - pole));
        }
        run.copy_from_slice(&line[SETTLING..=SETTLING + last]);
    }
}

/// How far features have moved up the channels: `shift`, and `stretch` more for each channel from `centre`.
#[derive(Clone, Copy)]
pub struct Displacement {
    pub shift: f64,
    pub stretch: f64,
    pub centre: f64,
}

/// The weights that read displaced spectra on some channels.
#[derive(Default)]
pub struct Taps {
    /// Where each channel reads, then the fraction of a channel in that.
    places: Matrix,
    values: Matrix,
    slopes: Matrix,
    /// Without a stretch all channels have the same weights, and only the first's are kept.
    is_rigid: bool,
    /// Stretches of channels that read neighbouring coefficients: the first of each, and their number.
    segments: Vec<(usize, usize, usize)>,
}

impl Taps {
    /// All places read must lie `HALF_SUPPORT` channels inside the spectra.
    pub fn set(&mut self, width: Width, channels: &[usize], moved: Displacement) {
        self.is_rigid = moved.stretch == 0.0;
        let weighed = if self.is_rigid { &channels[..channels.len().min(1)] } else { channels };
        self.places.reshape(2, weighed.len());
        self.values.reshape(TAPS, weighed.len());
        self.slopes.reshape(TAPS, weighed.len());
        vectorized!(width, |simd| self.weigh(simd, weighed, moved));
        self.segments.clear();
        let (wholes, mut first) = (&self.places.row(0)[..weighed.len()], 0);
        let mut add = |whole: usize, count: usize| {
            self.segments.push((first, whole + 1 - HALF_SUPPORT, count));
            first += count;
        };
        if self.is_rigid {
            let runs = channels.chunk_by(|a, b| a + 1 == *b);
            runs.for_each(|run| add(wholes[0] as usize + run[0] - channels[0], run.len()));
        } else {
            wholes.chunk_by(|a, b| a + 1.0 == *b).for_each(|run| add(run[0] as usize, run.len()));
        }
    }

    #[inline(always)]
    fn weigh<S: Simd>(&mut self, _: S, channels: &[usize], moved: Displacement) {
        for (place, &channel) in self.places.row_mut(1).iter_mut().zip(channels) {
            let channel = f64::from(channel as i32);
            *place = channel - moved.shift - moved.stretch * (channel - moved.centre);
        }
        let (wholes, places) = self.places.row_pair(0, 1);
        wholes.iter_mut().zip(places).for_each(|(whole, place)| *whole = place.floor());
        let (fractions, wholes) = self.places.row_pair(1, 0);
        fractions.iter_mut().zip(wholes).for_each(|(fraction, whole)| *fraction -= whole);
        for (tap, polynomial) in WEIGHTS.iter().enumerate() {
            let weights = self.values.row_mut(tap).iter_mut().zip(self.slopes.row_mut(tap));
            for ((value, slope), &fraction) in weights.zip(&*fractions) {
                let (mut sum, mut derivative) = (polynomial[TAPS - 1], 0.0);
                for power in (0..TAPS - 1).rev() {
                    (sum, derivative) = (sum * fraction + polynomial[power], derivative * fraction + sum);
                }
                (*value, *slope) = (sum * (1.0 / 120.0), derivative * (-1.0 / 120.0));
            }
        }
    }

    pub fn read(&self, width: Width, coefficients: &[f64], out: &mut [f64]) {
        self.apply(width, &self.values, coefficients, out);
    }

    /// How what `read` gives changes with the shift.
    pub fn read_slope(&self, width: Width, coefficients: &[f64], out: &mut [f64]) {
        self.apply(width, &self.slopes, coefficients, out);
    }

    fn apply(&self, width: Width, weights: &Matrix, coefficients: &[f64], out: &mut [f64]) {
        vectorized!(width, |simd| for &(first, source, count) in &self.segments {
            let out = &mut out[first..][..count];
            if self.is_rigid {
                let shared: [f64; TAPS] = std::array::from_fn(|tap| weights.row(tap)[0]);
                simd.combine::<false>(
                    0..TAPS,
                    |tap| (shared[tap], &coefficients[source + tap..]),
                    0,
                    out,
                    |_, _| (),
                );
                continue;
            }
            let weights: [_; TAPS] = std::array::from_fn(|tap| &weights.row(tap)[first..][..count]);
            let values: [_; TAPS] = std::array::from_fn(|tap| &coefficients[source + tap..][..count]);
            for i in 0..count {
                out[i] = (0..TAPS).fold(0.0, |sum, tap| sum + weights[tap][i] * values[tap][i]);
            }
        })
    }
}
