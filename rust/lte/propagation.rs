//! The propagation matrix at one depth and a pack of wavelengths, and its derivatives.

use pulp::Simd;

use super::layers::{Layer, LineLayer};
use super::line::Line;
use super::model::{AZIMUTH, FIELD, INCLINATION, MICROTURBULENCE, PRESSURE, TEMPERATURE, VELOCITY};
use super::zeeman::Complex;
use crate::numerics::pack::Pack;

const RADIAN: f32 = std::f32::consts::PI / 180.0;

/// Eta I, Q, U, V, then rho Q, U, V.
pub type Entries<S> = [Pack<S>; 7];

/// The same at zero azimuth: eta I, the linear eta and rho, the circular eta and rho.
pub type Unrotated<S> = [Pack<S>; 5];

/// The derivatives by each quantity before the azimuth.
pub type Slopes<S> = [Unrotated<S>; AZIMUTH];

/// Adds one line's total (0), linear (1) or circular (2) part, given as `Group::profile` gives its sums.
#[inline(always)]
fn add_part<S: Simd, const SLOPES: bool, const PART: usize>(
    [w, by_v, by_shift]: [Complex<S>; 3],
    (v, at, lorentz): (Pack<S>, &LineLayer, f32),
    sum: &mut Unrotated<S>,
    slopes: &mut Slopes<S>,
) {
    let moved = by_v.scaled(v).plus_scaled(by_shift, -at.splitting);
    add_entry::<S, SLOPES>(
        (2 * PART).saturating_sub(1),
        [w.re, -by_v.im, moved.re, by_v.re, by_shift.re],
        (at, lorentz),
        sum,
        slopes,
    );
    // The total has no dispersion.
    if PART > 0 {
        add_entry::<S, SLOPES>(
            2 * PART,
            [w.im, by_v.re, moved.im, by_v.im, by_shift.im],
            (at, lorentz),
            sum,
            slopes,
        );
    }
}

/// `moved` is the derivative by the logarithm of the narrowness, through v and the splitting.
#[inline(always)]
fn add_entry<S: Simd, const SLOPES: bool>(
    entry: usize,
    [value, by_a, moved, by_v, by_shift]: [Pack<S>; 5],
    (at, lorentz): (&LineLayer, f32),
    sum: &mut Unrotated<S>,
    slopes: &mut Slopes<S>,
) {
    sum[entry] += value;
    if SLOPES {
        for (quantity, by) in [(TEMPERATURE, at.by_temperature), (MICROTURBULENCE, at.by_microturbulence)] {
            let slope = &mut slopes[quantity][entry];
            *slope = slope.plus_scaled(value, by[0]).plus_scaled(by_a, by[1]).plus_scaled(moved, by[2]);
        }
        let by = at.by_pressure;
        slopes[PRESSURE][entry] = slopes[PRESSURE][entry].plus_scaled(value, by[0]).plus_scaled(by_a, by[1]);
        slopes[FIELD][entry] = slopes[FIELD][entry].plus_scaled(by_shift, -lorentz * at.narrowness);
        slopes[VELOCITY][entry] = slopes[VELOCITY][entry].plus_scaled(by_v, -at.narrowness);
    }
}

/// The matrix over the reference opacity at `offsets`, which rise. With `SLOPES` it fills `slopes` too.
#[inline(always)]
pub fn propagation<S: Simd, const SLOPES: bool>(
    offsets: Pack<S>,
    lines: &[Line],
    layer: &Layer,
    line_layers: &[LineLayer],
    slopes: &mut Slopes<S>,
) -> Entries<S> {
    let zero = offsets.filled(0.0);
    let (first, last) = (offsets.lanes()[0], offsets.lanes()[Pack::<S>::LANES - 1]);
    let mut sum = [zero.filled(layer.continuum.value), zero, zero, zero, zero];
    if SLOPES {
        slopes.as_flattened_mut().iter_mut().for_each(|slope| *slope = zero);
        slopes[TEMPERATURE][0] = zero.filled(layer.continuum.by_temperature);
        slopes[PRESSURE][0] = zero.filled(layer.continuum.by_pressure);
    }
    let (sin, cos) = layer.inclination;
    for (line, at) in lines.iter().zip(line_layers) {
        let v = zero.filled(at.shift).plus_scaled(offsets, at.scale);
        let span = (at.shift + first * at.scale, at.shift + last * at.scale);
        let blue = line.groups[1].profile(v, span, at.damping, at.splitting);
        let red = line.groups[2].profile(v, span, at.damping, at.splitting);
        let pi = line.groups[0].profile(v, span, at.damping, at.splitting);
        let half = 0.5 * at.strength;
        let (mut total, mut linear, mut circular) = (pi, pi, pi);
        for sum in 0..3 {
            let sigma = blue[sum] + red[sum];
            linear[sum] = pi[sum].plus_scaled(sigma, -0.5) * (half * sin * sin);
            total[sum] = linear[sum].plus_scaled(sigma, half);
            circular[sum] = (red[sum] - blue[sum]) * (half * cos);
        }
        if SLOPES {
            let linear = pi[0].plus_scaled(blue[0] + red[0], -0.5) * (at.strength * sin * cos * RADIAN);
            let circular = (blue[0] - red[0]) * (half * sin * RADIAN);
            let tilted = [linear.re, linear.re, linear.im, circular.re, circular.im];
            for entry in 0..tilted.len() {
                slopes[INCLINATION][entry] += tilted[entry];
            }
        }
        let line = (v, at, line.lorentz);
        add_part::<S, SLOPES, 2>(circular, line, &mut sum, slopes);
        add_part::<S, SLOPES, 1>(linear, line, &mut sum, slopes);
        add_part::<S, SLOPES, 0>(total, line, &mut sum, slopes);
    }
    let (sin, cos) = layer.azimuth;
    [sum[0], sum[1] * cos, sum[1] * sin, sum[3], sum[2] * cos, sum[2] * sin, sum[4]]
}

/// Turns the derivative of something by the `entries` of a layer into that by each quantity there.
#[inline(always)]
pub fn chain<S: Simd>(
    by: &Entries<S>,
    layer: &Layer,
    entries: &Entries<S>,
    slopes: &Slopes<S>,
) -> [Pack<S>; 7] {
    let (sin, cos) = layer.azimuth;
    let (eta, rho) = ((by[1] * cos).plus_scaled(by[2], sin), (by[4] * cos).plus_scaled(by[5], sin));
    let turned =
        (by[2] * entries[1]).minus(by[1], entries[2]).plus(by[5], entries[4]).minus(by[4], entries[5]);
    let mut result = [turned * (2.0 * RADIAN); 7];
    for (result, slope) in result.iter_mut().zip(slopes) {
        let linear = (eta * slope[1]).plus(rho, slope[2]);
        *result = linear.plus(by[0], slope[0]).plus(by[3], slope[3]).plus(by[6], slope[4]);
    }
    result
}
