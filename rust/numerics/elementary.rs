//! A logarithm and an exponential without branches or calls, so that loops over them vectorise.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

/// Adding this to a small double leaves it, rounded to an integer, in the low bits.
const INTEGER_SHIFT: f64 = (3u64 << 51) as f64;

/// The natural logarithm of a positive, normal number, to a few units in the last place.
#[inline(always)]
pub fn ln(x: f64) -> f64 {
    let biased = (x.to_bits() + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits())) >> 52;
    let mantissa = f64::from_bits(x.to_bits().wrapping_sub(biased << 52).wrapping_add(1f64.to_bits()));
    let exponent = f64::from_bits(INTEGER_SHIFT.to_bits() + biased) - (INTEGER_SHIFT + 1023.0);
    // ln m = 2 atanh s, with |s| < 0.172.
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let (s2, s4) = (s * s, (s * s) * (s * s));
    // In pairs of terms, which halves the chain of dependent operations.
    let mut series = 2.0 / 17.0 + s2 * (2.0 / 19.0);
    for odd in [13.0, 9.0, 5.0, 1.0] {
        series = series * s4 + (2.0 / odd + s2 * (2.0 / (odd + 2.0)));
    }
    exponent * LN_2 + s * series
}

/// A number above `min(exp(x), 1)` by at most 2e-9 of it, for `x` above -700.
#[inline(always)]
pub fn exp_above(x: f64) -> f64 {
    let x = lesser(greater(x, -700.0), 0.0);
    let shifted = x * LOG2_E + INTEGER_SHIFT;
    let rest = x - (shifted - INTEGER_SHIFT) * LN_2;
    let mut series = 0.0;
    for factorial in [40320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        series = series * rest + (1.0 + 1e-9) / factorial;
    }
    series * f64::from_bits(shifted.to_bits().wrapping_add(1023) << 52)
}

/// `f64::max` in one instruction, for arguments that are not NaN.
#[inline(always)]
pub fn greater(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

#[inline(always)]
pub fn lesser(a: f64, b: f64) -> f64 {
    if a < b { a } else { b }
}
