//! A vector of singles with arithmetic operators, for kernels that are long formulas.

use std::f32::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use bytemuck::{cast_slice, cast_slice_mut, pod_read_unaligned};
use pulp::Simd;

use super::vector::Lanes;

/// Singles in the widest vector.
pub const WIDEST_PACK: usize = 16;

/// Adding this to a small single leaves it, rounded to an integer, in the low bits.
const INTEGER_SHIFT: f32 = (3u32 << 22) as f32;

#[derive(Clone, Copy)]
pub struct Pack<S: Simd>(S, S::f32s);

macro_rules! operator {
    ($trait:ident, $method:ident, $operation:ident) => {
        impl<S: Simd> $trait for Pack<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Pack(self.0, self.0.$operation(self.1, other.1))
            }
        }
        impl<S: Simd> $trait<f32> for Pack<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f32) -> Self {
                self.$method(self.filled(other))
            }
        }
    };
}
operator!(Add, add, add_f32s);
operator!(Sub, sub, sub_f32s);
operator!(Mul, mul, mul_f32s);
operator!(Div, div, div_f32s);

impl<S: Simd> Neg for Pack<S> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Pack(self.0, self.0.neg_f32s(self.1))
    }
}

impl<S: Simd> AddAssign for Pack<S> {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl<S: Simd> Pack<S> {
    pub const LANES: usize = S::F32_LANES;

    #[inline(always)]
    pub fn splat(simd: S, value: f32) -> Self {
        Pack(simd, simd.splat_f32s(value))
    }

    /// A pack of this width with `value` in every lane.
    #[inline(always)]
    pub fn filled(self, value: f32) -> Self {
        Self::splat(self.0, value)
    }

    #[inline(always)]
    pub fn load(simd: S, values: &[f32]) -> Self {
        Pack(simd, pod_read_unaligned(cast_slice(&values[..Self::LANES])))
    }

    #[inline(always)]
    pub fn store(self, values: &mut [f32]) {
        values[..Self::LANES].copy_from_slice(self.lanes());
    }

    #[inline(always)]
    pub fn lanes(&self) -> &[f32] {
        cast_slice(std::slice::from_ref(&self.1))
    }

    #[inline(always)]
    pub fn lanes_mut(&mut self) -> &mut [f32] {
        cast_slice_mut(std::slice::from_mut(&mut self.1))
    }

    /// `self + a * b`
    #[inline(always)]
    pub fn plus(self, a: Self, b: Self) -> Self {
        Pack(self.0, self.0.fma32(a.1, b.1, self.1))
    }

    /// `self - a * b`
    #[inline(always)]
    pub fn minus(self, a: Self, b: Self) -> Self {
        self.plus(-a, b)
    }

    /// `self + a * b` for one `b` in all lanes.
    #[inline(always)]
    pub fn plus_scaled(self, a: Self, b: f32) -> Self {
        self.plus(a, self.filled(b))
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        self.0.reduce_sum_f32s(self.1)
    }

    #[inline(always)]
    pub fn recip(self) -> Self {
        self.filled(1.0) / self
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        Pack(self.0, self.0.sqrt_f32s(self.1))
    }

    #[inline(always)]
    pub fn clamp(self, low: f32, high: f32) -> Self {
        let simd = self.0;
        Pack(simd, simd.min_f32s(simd.max_f32s(self.1, simd.splat_f32s(low)), simd.splat_f32s(high)))
    }

    /// `self` in the lanes where `test` is below `limit`, and zero in the others.
    #[inline(always)]
    pub fn where_below(self, test: Self, limit: f32) -> Self {
        let simd = self.0;
        let mask = simd.less_than_f32s(test.1, simd.splat_f32s(limit));
        Pack(simd, simd.select_f32s(mask, self.1, simd.splat_f32s(0.0)))
    }

    #[inline(always)]
    pub fn any_below(self, limit: f32) -> bool {
        self.0.any_above32(self.0.splat_f32s(limit), self.1)
    }

    /// The polynomial with these coefficients, lowest power first.
    #[inline(always)]
    pub fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        let mut sum = self.filled(coefficients[N - 1]);
        for power in (0..N - 1).rev() {
            sum = self.filled(coefficients[power]).plus(sum, self);
        }
        sum
    }

    /// The exponential, held between 4e-18 and 2e17 so that a product of two stays a normal number.
    #[inline(always)]
    pub fn exp(self) -> Self {
        let (simd, x) = (self.0, self.clamp(-40.0, 40.0));
        let shifted = x * LOG2_E + INTEGER_SHIFT;
        let rest = x.plus_scaled(shifted - INTEGER_SHIFT, -LN_2);
        let series = rest.polynomial([1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0]);
        let biased = simd.add_u32s(simd.transmute_u32s_f32s(shifted.1), simd.splat_u32s(127));
        series * Pack(simd, simd.transmute_f32s_u32s(simd.wrapping_dyn_shl_u32s(biased, simd.splat_u32s(23))))
    }

    /// The natural logarithm of positive, normal numbers.
    #[inline(always)]
    pub fn ln(self) -> Self {
        let (simd, bits) = (self.0, self.0.transmute_u32s_f32s(self.1));
        let (one, places) = (1f32.to_bits(), simd.splat_u32s(23));
        let rounded = simd.add_u32s(bits, simd.splat_u32s(one - FRAC_1_SQRT_2.to_bits()));
        let biased = simd.wrapping_dyn_shr_u32s(rounded, places);
        let fraction = simd.sub_u32s(bits, simd.wrapping_dyn_shl_u32s(biased, places));
        let mantissa = Pack(simd, simd.transmute_f32s_u32s(simd.add_u32s(fraction, simd.splat_u32s(one))));
        let shifted =
            simd.transmute_f32s_u32s(simd.add_u32s(biased, simd.splat_u32s(INTEGER_SHIFT.to_bits())));
        // ln m = 2 atanh s, with |s| < 0.172.
        let s = (mantissa - 1.0) / (mantissa + 1.0);
        let series = (s * s).polynomial([2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0]);
        (s * series).plus_scaled(Pack(simd, shifted) - (INTEGER_SHIFT + 127.0), LN_2)
    }
}
