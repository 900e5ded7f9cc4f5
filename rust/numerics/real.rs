//! One kernel body for both precisions.

use bytemuck::{Pod, cast, cast_slice};
use pulp::Simd;

use super::vector::Lanes;

pub trait Real: Pod + Send + Sync + Into<f64> {
    type Vector<S: Simd>: Pod;
    /// How many fill a cache line, which is the widest vector.
    const LINE: usize = 64 / size_of::<Self>();

    fn of(value: f64) -> Self;
    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;
    /// `a * b + c`
    fn fma<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>, c: Self::Vector<S>) -> Self::Vector<S>;
    fn product<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn sum<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn difference<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn total<S: Simd>(simd: S, a: Self::Vector<S>) -> Self;
    /// `counts`, with one more in each lane where `a` is NaN, or beyond `limit` on either side.
    ///
    /// The lanes hold integers, which add faster.
    fn count_beyond<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        limit: Self::Vector<S>,
        counts: Self::Vector<S>,
    ) -> Self::Vector<S>;

    /// The sum of those counts.
    fn count<S: Simd>(counts: Self::Vector<S>) -> u64;

    /// `a` in the lanes where all bits of `mask` are set, and zero where none is.
    #[inline(always)]
    fn masked<S: Simd>(simd: S, a: Self::Vector<S>, mask: Self::Vector<S>) -> Self::Vector<S> {
        cast(simd.and_u32s(cast(a), cast(mask)))
    }

    #[inline(always)]
    fn zeros<S: Simd>(simd: S) -> Self::Vector<S> {
        Self::zeroed().splat(simd)
    }

    #[inline(always)]
    fn lanes<S: Simd>() -> usize {
        size_of::<Self::Vector<S>>() / size_of::<Self>()
    }
}

macro_rules! real {
    ($real:ty, $vector:ident, $splat:ident, $fma:ident, $mul:ident, $add:ident, $sub:ident, $sum:ident,
     $add_integers:ident, $abs:ident, $within:ident, $select:ident) => {
        impl Real for $real {
            type Vector<S: Simd> = S::$vector;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as _
            }

            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$vector {
                simd.$splat(self)
            }

            #[inline(always)]
            fn fma<S: Simd>(simd: S, a: S::$vector, b: S::$vector, c: S::$vector) -> S::$vector {
                simd.$fma(a, b, c)
            }

            #[inline(always)]
            fn product<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$mul(a, b)
            }

            #[inline(always)]
            fn sum<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$add(a, b)
            }

            #[inline(always)]
            fn difference<S: Simd>(simd: S, a: S::$vector, b: S::$vector) -> S::$vector {
                simd.$sub(a, b)
            }

            #[inline(always)]
            fn total<S: Simd>(simd: S, a: S::$vector) -> Self {
                simd.$sum(a)
            }

            #[inline(always)]
            fn count_beyond<S: Simd>(
                simd: S,
                a: S::$vector,
                limit: S::$vector,
                counts: S::$vector,
            ) -> S::$vector {
                let ones = simd.$select(
                    simd.$within(simd.$abs(a), limit),
                    simd.$splat(0.0),
                    simd.$splat(<$real>::from_bits(1)),
                );
                cast(simd.$add_integers(cast(counts), cast(ones)))
            }

            #[inline(always)]
            fn count<S: Simd>(counts: S::$vector) -> u64 {
                cast_slice::<_, $real>(&[counts]).iter().map(|lane| u64::from(lane.to_bits())).sum()
            }
        }
    };
}

#[rustfmt::skip]
real!(f32, f32s, splat_f32s, fma32, mul_f32s, add_f32s, sub_f32s, reduce_sum_f32s, add_u32s, abs_f32s,
      less_than_or_equal_f32s, select_f32s);
#[rustfmt::skip]
real!(f64, f64s, splat_f64s, fma, mul_f64s, add_f64s, sub_f64s, reduce_sum_f64s, add_u64s, abs_f64s,
      less_than_or_equal_f64s, select_f64s);
