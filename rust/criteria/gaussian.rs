//! Gaussian codes of one residual, in nats.

use pulp::Simd;

use crate::numerics::elementary::{greater, ln};
use crate::numerics::vector::Lanes;

/// Keeps an autoregression's variance finite when the residual is perfectly smooth.
const LARGEST_REFLECTION: f64 = 0.999;

/// Of the residuals times their `weights`, or else times `uniform`.
#[inline(always)]
pub fn weighted_squares<S: Simd>(
    simd: S,
    y: &[S::f64s],
    fit: &[S::f64s],
    weights: Option<&[S::f64s]>,
    uniform: f64,
) -> f64 {
    let (uniform, fit) = (simd.splat_f64s(uniform), &fit[..y.len()]);
    // Two sums take turns, so that neither waits for its last addition.
    let (mut sum, mut other) = (simd.splat_f64s(0.0), simd.splat_f64s(0.0));
    for i in 0..y.len() {
        let weight = weights.map_or(uniform, |weights| weights[i]);
        let residual = simd.mul_f64s(simd.sub_f64s(y[i], fit[i]), weight);
        (sum, other) = (other, simd.fma(residual, residual, sum));
    }
    simd.reduce_sum_f64s(simd.add_f64s(sum, other))
}

/// Nats, without the constant of the Gaussian.
#[inline(always)]
pub fn fitted_variance(squares: f64, n: f64, floor: f64) -> f64 {
    n / 2.0 * (ln(greater(squares / n, floor)) + 1.0)
}

/// The shortest exact Gaussian code over the orders, with Burg's reflections, in nats.
///
/// Without a `floor` the residuals are in sigmas, and a variance above 1 has to pay for itself.
#[inline(always)]
pub fn autoregression<S: Simd>(
    simd: S,
    mut forward: &mut [f64],
    mut backward: &mut [f64],
    order: usize,
    floor: Option<f64>,
) -> f64 {
    backward.copy_from_slice(forward);
    let (n, most) = (forward.len() as f64, order.min(forward.len() / 4));
    let parameter = ln(n) / 2.0;
    // The first samples have fewer before them, so their errors are larger: `start` sums those, rescaled.
    let (mut best, mut start, mut overhead) = (f64::INFINITY, 0.0, 0.0);
    for lags in 0..=most {
        if lags > 0 {
            let (first, rest) = (forward[0], forward.len() - 1);
            (forward, backward) = (&mut forward[1..], &mut backward[..rest]);
            let power = greater(simd.dot(forward, forward) + simd.dot(backward, backward), f64::MIN_POSITIVE);
            let k =
                (2.0 * simd.dot(forward, backward) / power).clamp(-LARGEST_REFLECTION, LARGEST_REFLECTION);
            for (forward, backward) in forward.iter_mut().zip(backward.iter_mut()) {
                (*forward, *backward) = (*forward - k * *backward, *backward - k * *forward);
            }
            start = (start + first * first) * (1.0 - k * k);
            overhead += parameter - lags as f64 / 2.0 * ln(1.0 - k * k);
        }
        let squares = start + simd.dot(forward, forward);
        let nats = match floor {
            Some(floor) => fitted_variance(squares, n, floor),
            None => (squares / 2.0).min(fitted_variance(squares, n, 1.0) + parameter),
        };
        best = best.min(nats + overhead);
    }
    best + ln(most as f64 + 1.0)
}
