//! The plain numerals that fill most tables, read sixteen bytes at a time and rounded correctly.

use bytemuck::cast;
use wide::{i16x8, i32x4, u8x16, u16x8};

const POWERS_OF_TEN: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18,
    1e19, 1e20, 1e21, 1e22,
];
const POWERS_OF_FIVE: [u64; 28] = {
    let (mut powers, mut n) = ([1; 28], 1);
    while n < 28 {
        powers[n] = 5 * powers[n - 1];
        n += 1;
    }
    powers
};
/// The 32 bytes from place n on select the last n of 32 lanes.
const LAST_LANES: [[u8; 32]; 3] = [[0; 32], [255; 32], [255; 32]];

/// Finds where cells end, 64 bytes at a time, so that reading one numeral need not wait for the last.
pub struct Ends {
    delimiter: u8x16,
    from: usize,
    bits: u64,
}

impl Ends {
    pub fn new(delimiter: u8) -> Ends {
        Ends { delimiter: u8x16::splat(delimiter), from: 0, bits: 0 }
    }

    /// The first delimiter, tab or end of line from `at` on, if it is near. `at` never goes back.
    #[inline(always)]
    pub fn next(&mut self, bytes: &[u8], at: usize) -> Option<usize> {
        let mut ahead = if at - self.from < 64 { self.bits >> (at - self.from) } else { 0 };
        if ahead == 0 {
            let block: &[u8; 64] = bytes.get(at..)?.first_chunk()?;
            for from in [0, 16, 32, 48] {
                let some = load(block, from);
                let found = some.simd_eq(self.delimiter) | at_most(some, b'\r');
                ahead |= u64::from(found.to_bitmask()) << from;
            }
            (self.from, self.bits) = (at, ahead);
        }
        (ahead != 0).then(|| at + ahead.trailing_zeros() as usize)
    }
}

/// The numeral from `start` to `end`. None leaves the cell to the general reader.
#[inline(always)]
pub fn between(bytes: &[u8], start: usize, end: usize, decimal: u8) -> Option<f64> {
    let (tail, sign): (&[u8; 37], u8) = (bytes.get(..end)?.last_chunk()?, bytes[start]);
    let length = end - start - usize::from((sign == b'-') | (sign == b'+'));
    let (mantissa, exponent) = if tail[33] | 32 == b'e' && length > 4 {
        let [.., sign @ (b'-' | b'+'), tens @ b'0'..=b'9', ones @ b'0'..=b'9'] = *tail else { return None };
        let stated = i32::from(10 * (tens - b'0') + (ones - b'0'));
        let (mantissa, decimals) = digits(tail.first_chunk()?, length - 4, decimal)?;
        (mantissa, (if sign == b'-' { -stated } else { stated }) - decimals as i32)
    } else {
        let (mantissa, decimals) = digits(tail.last_chunk()?, length, decimal)?;
        (mantissa, -(decimals as i32))
    };
    let size = match exponent {
        // Where both factors are exact, one operation rounds correctly.
        -22..=0 if mantissa <= 1 << 53 => mantissa as i64 as f64 / POWERS_OF_TEN[-exponent as usize],
        1..=22 if mantissa <= 1 << 53 => mantissa as i64 as f64 * POWERS_OF_TEN[exponent as usize],
        -27..0 if mantissa > 0 => divided(mantissa, -exponent as usize),
        _ => return scaled(&bytes[start..end], decimal),
    };
    Some(f64::from_bits(size.to_bits() | u64::from(sign == b'-') << 63))
}

/// The last `length` bytes as a whole number without their decimal mark, and how many digits followed that.
#[inline(always)]
fn digits(bytes: &[u8; 33], length: usize, decimal: u8) -> Option<(u64, usize)> {
    let marks = |from: usize| load(bytes, from + 1).simd_eq(u8x16::splat(decimal)).to_bitmask() << from;
    let joined = |marks: u32, from: usize| {
        let after = marks.leading_zeros() as usize;
        let count = length - usize::from(after < length);
        let last = |count: usize| load(LAST_LANES.as_flattened(), count + from);
        // The digits before the mark move up over it.
        let moved = last(after).bitselect(load(bytes, from + 1), load(bytes, from));
        let digits = (moved - u8x16::splat(b'0')) & last(count);
        (at_most(digits, 9).all() && count > 0)
            .then(|| (number(digits), if after < length { after } else { 0 }))
    };
    match length {
        ..=16 => joined(marks(16), 16),
        17..=32 => {
            let marks = marks(0) | marks(16);
            let ((high, _), (low, decimals)) = (joined(marks, 0)?, joined(marks, 16)?);
            Some((high.checked_mul(10_u64.pow(16))?.checked_add(low)?, decimals))
        }
        _ => None,
    }
}

#[inline(always)]
fn load(bytes: &[u8], at: usize) -> u8x16 {
    u8x16::from(*bytes[at..].first_chunk::<16>().expect("sixteen bytes"))
}

#[inline(always)]
fn at_most(bytes: u8x16, most: u8) -> u8x16 {
    bytes.min(u8x16::splat(most)).simd_eq(bytes)
}

/// Sixteen digits, joined to twos, fours and eights.
#[inline(always)]
fn number(digits: u8x16) -> u64 {
    let twos: u16x8 = (cast::<_, u16x8>(digits) * u16x8::splat(10 * 256 + 1)) >> 8;
    let fours = cast::<_, i16x8>(twos).dot(i16x8::from([100, 1, 100, 1, 100, 1, 100, 1]));
    let fours = i16x8::from_i32x8_saturate(cast::<[i32x4; 2], _>([fours; 2]));
    let [high, low, ..] = fours.dot(i16x8::from([10_000, 1, 10_000, 1, 0, 0, 0, 0])).to_array();
    u64::from(high as u32) * 100_000_000 + u64::from(low as u32)
}

/// `mantissa` / 10^`power`, correctly rounded, for all the digits that programs print by default.
fn divided(mantissa: u64, power: usize) -> f64 {
    let divisor = POWERS_OF_FIVE[power];
    // The quotient gets 62 or 63 bits, of which the last says whether there was a remainder.
    let shift = 62 + mantissa.leading_zeros() - divisor.leading_zeros();
    let dividend = u128::from(mantissa) << shift;
    let quotient = dividend / u128::from(divisor);
    let rounded = (quotient as i64 | i64::from(quotient * u128::from(divisor) != dividend)) as f64;
    rounded * f64::from_bits((1023 - u64::from(shift) - power as u64) << 52)
}

/// A numeral of any size, such as a cross section's 1e-46.
#[inline(never)]
fn scaled(numeral: &[u8], decimal: u8) -> Option<f64> {
    super::numeral::bare(str::from_utf8(numeral).ok()?, char::from(decimal))
}
