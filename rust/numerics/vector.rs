//! Choice of the vector width at run time, and the few primitives that kernels share.

use std::any::TypeId;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use pulp::Simd;

/// Doubles in the widest vector. Padded rows are a multiple of this long.
pub const WIDEST: usize = 8;

#[derive(Clone, Copy)]
pub enum Width {
    Baseline,
    #[cfg(target_arch = "x86_64")]
    Avx2(pulp::x86::V3),
    #[cfg(target_arch = "x86_64")]
    Avx512(pulp::x86::V4),
    #[cfg(target_arch = "aarch64")]
    Neon(pulp::aarch64::Neon),
}

/// How many of the widest widths to pass over.
static SKIPPED: AtomicUsize = AtomicUsize::new(0);

impl Width {
    /// The widths of this processor, widest first.
    pub fn available() -> impl Iterator<Item = Width> {
        [
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V4::try_new().map(Width::Avx512),
            #[cfg(target_arch = "x86_64")]
            pulp::x86::V3::try_new().map(Width::Avx2),
            #[cfg(target_arch = "aarch64")]
            pulp::aarch64::Neon::try_new().map(Width::Neon),
            Some(Width::Baseline),
        ]
        .into_iter()
        .flatten()
    }

    pub fn current() -> Width {
        Self::available().nth(SKIPPED.load(Ordering::Relaxed)).unwrap_or(Width::Baseline)
    }

    /// Makes libraries prepared from now on use the named width, if this processor has it.
    pub fn choose(name: &str) -> bool {
        let place = Self::available().position(|width| width.name() == name);
        place.inspect(|&place| SKIPPED.store(place, Ordering::Relaxed)).is_some()
    }

    pub fn name(self) -> &'static str {
        match self {
            Width::Baseline => "baseline",
            #[cfg(target_arch = "x86_64")]
            Width::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Width::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Width::Neon(_) => "neon",
        }
    }
}

/// Compiles `body` once for each width and runs the one asked for.
///
/// Only what is inlined into `body` gets the width's instructions, so kernels are `#[inline(always)]`.
macro_rules! vectorized {
    ($width:expr, |$simd:pat_param| $body:expr) => {
        match $width {
            $crate::numerics::vector::Width::Baseline => {
                let $simd = pulp::Scalar128b;
                $body
            }
            #[cfg(target_arch = "x86_64")]
            $crate::numerics::vector::Width::Avx2(token) => vectorized!(@with token, $simd, $body),
            #[cfg(target_arch = "x86_64")]
            $crate::numerics::vector::Width::Avx512(token) => vectorized!(@with token, $simd, $body),
            #[cfg(target_arch = "aarch64")]
            $crate::numerics::vector::Width::Neon(token) => vectorized!(@with token, $simd, $body),
        }
    };
    (@with $token:ident, $simd:pat_param, $body:expr) => {
        $crate::numerics::vector::with_features($token, #[inline(always)] || { let $simd = $token; $body })
    };
}
pub(crate) use vectorized;

/// Evaluates `body` with `name` a constant if it is one of those listed, so that loops over it unroll.
macro_rules! unrolled {
    ($name:ident in [$($small:literal),*] => $body:expr) => {
        match $name {
            $($small => { let $name = $small; $body })*
            _ => $body,
        }
    };
}
pub(crate) use unrolled;

/// The `FnOnce` bound matters: any other closure is called through a shim that may not be inlined.
#[inline(always)]
pub fn with_features<S: Simd, R>(simd: S, body: impl FnOnce() -> R) -> R {
    simd.vectorize(body)
}

/// The baseline's `mul_add` is emulated exactly, at thirty times the cost of two roundings.
#[inline(always)]
fn is_fused<S: Simd>() -> bool {
    TypeId::of::<S>() != TypeId::of::<pulp::Scalar128b>()
}

pub trait Lanes: Simd {
    /// `a * b + c`
    #[inline(always)]
    fn fma(self, a: Self::f64s, b: Self::f64s, c: Self::f64s) -> Self::f64s {
        if is_fused::<Self>() { self.mul_add_f64s(a, b, c) } else { self.add_f64s(self.mul_f64s(a, b), c) }
    }

    #[inline(always)]
    fn fma32(self, a: Self::f32s, b: Self::f32s, c: Self::f32s) -> Self::f32s {
        if is_fused::<Self>() { self.mul_add_f32s(a, b, c) } else { self.add_f32s(self.mul_f32s(a, b), c) }
    }

    /// `a * b + c` for one `a` in all lanes.
    #[inline(always)]
    fn scale_add(self, a: f64, b: Self::f64s, c: Self::f64s) -> Self::f64s {
        self.fma(self.splat_f64s(a), b, c)
    }

    /// Whether a comparison held in some lane.
    #[inline(always)]
    fn any<Mask: bytemuck::NoUninit>(self, mask: Mask) -> bool {
        let bytes = bytemuck::bytes_of(&mask);
        #[cfg(target_arch = "x86_64")]
        if TypeId::of::<Self>() == TypeId::of::<pulp::x86::V3>() {
            // SAFETY: this width has AVX.
            return unsafe {
                std::arch::x86_64::_mm256_movemask_ps(bytemuck::pod_read_unaligned(bytes)) != 0
            };
        }
        let (words, rest) = bytes.as_chunks::<4>();
        let words = words.iter().fold(0, |any, word| any | u32::from_ne_bytes(*word));
        (words >> 31) as u8 | rest.iter().fold(0, |any, byte| any | byte) != 0
    }

    #[inline(always)]
    fn any_above(self, a: Self::f64s, b: Self::f64s) -> bool {
        self.any(self.greater_than_f64s(a, b))
    }

    #[inline(always)]
    fn any_above32(self, a: Self::f32s, b: Self::f32s) -> bool {
        self.any(self.greater_than_f32s(a, b))
    }

    #[inline(always)]
    fn dot(self, a: &[f64], b: &[f64]) -> f64 {
        let ((a, a_rest), (b, b_rest)) = (Self::as_simd_f64s(a), Self::as_simd_f64s(&b[..a.len()]));
        let ((a_fours, a), (b_fours, b)) = (a.as_chunks::<4>(), b.as_chunks::<4>());
        let mut sums = [self.splat_f64s(0.0); 4];
        for (a, b) in a_fours.iter().zip(b_fours) {
            for i in 0..4 {
                sums[i] = self.fma(a[i], b[i], sums[i]);
            }
        }
        for (&a, &b) in a.iter().zip(b) {
            sums[0] = self.fma(a, b, sums[0]);
        }
        let sum = self.add_f64s(self.add_f64s(sums[0], sums[1]), self.add_f64s(sums[2], sums[3]));
        let mut sum = self.reduce_sum_f64s(sum);
        for (a, b) in a_rest.iter().zip(b_rest) {
            sum += a * b;
        }
        sum
    }

    /// `to += factor * from`
    #[inline(always)]
    fn add_scaled(self, to: &mut [f64], factor: f64, from: &[f64]) {
        let (from, from_rest) = Self::as_simd_f64s(&from[..to.len()]);
        let (to, to_rest) = Self::as_mut_simd_f64s(to);
        for (to, &from) in to.iter_mut().zip(from) {
            *to = self.scale_add(factor, from, *to);
        }
        for (to, from) in to_rest.iter_mut().zip(from_rest) {
            *to += factor * from;
        }
    }

    /// Sums the factors times the rows that `term` gives, into `out` or onto it. Vectors that end before
    /// column `first` are left out. `then` gets each few whole vectors, and their place.
    #[inline(always)]
    fn combine<'a, const ONTO: bool>(
        self,
        terms: Range<usize>,
        term: impl Fn(usize) -> (f64, &'a [f64]),
        first: usize,
        out: &mut [f64],
        mut then: impl FnMut(usize, &[Self::f64s]),
    ) {
        let ((out, rest), mut at) = (Self::as_mut_simd_f64s(out), first / Self::F64_LANES);
        macro_rules! in_registers {
            ($($count:literal),*) => {$(
                while let Some(target) = out[at..].first_chunk_mut::<$count>() {
                    let mut sums = if ONTO { *target } else { [self.splat_f64s(0.0); $count] };
                    for number in terms.clone() {
                        let (factor, row) = term(number);
                        let values = &Self::as_simd_f64s(row).0[at..][..$count];
                        for v in 0..$count {
                            sums[v] = self.scale_add(factor, values[v], sums[v]);
                        }
                    }
                    then(at, &sums);
                    (*target, at) = (sums, at + $count);
                }
            )*};
        }
        in_registers!(8, 4, 2, 1);
        for (column, target) in (out.len() * Self::F64_LANES..).zip(rest) {
            let products = terms.clone().map(&term).map(|(factor, row)| factor * row[column]);
            *target = products.sum::<f64>() + if ONTO { *target } else { 0.0 };
        }
    }

    #[inline(always)]
    fn transposed(self, rows: [[f64; 4]; 4]) -> [[f64; 4]; 4] {
        // Left to itself, the compiler moves the numbers one by one.
        #[cfg(target_arch = "x86_64")]
        if is_fused::<Self>() {
            use std::arch::x86_64::{__m256d, _mm256_permute2f128_pd as halves};
            use std::arch::x86_64::{_mm256_unpackhi_pd as odd, _mm256_unpacklo_pd as even};
            let [a, b, c, d]: [__m256d; 4] = bytemuck::cast(rows);
            // SAFETY: every width but the baseline has AVX.
            return bytemuck::cast(unsafe {
                let [p, q, r, s] = [even(a, b), odd(a, b), even(c, d), odd(c, d)];
                [halves::<0x20>(p, r), halves::<0x20>(q, s), halves::<0x31>(p, r), halves::<0x31>(q, s)]
            });
        }
        std::array::from_fn(|column| rows.map(|row| row[column]))
    }

    /// Takes the unit vector `direction` out of `values`, and returns how much there was.
    #[inline(always)]
    fn remove(self, values: &mut [f64], direction: &[f64]) -> f64 {
        let share = self.dot(values, direction);
        self.add_scaled(values, -share, direction);
        share
    }
}

impl<S: Simd> Lanes for S {}

/// The lanes of one vector, or of several.
#[inline(always)]
pub fn lanes_of<V: Pod>(vectors: &V) -> &[f64] {
    cast_slice(std::slice::from_ref(vectors))
}

#[inline(always)]
pub fn lanes_of_mut<V: Pod>(vectors: &mut V) -> &mut [f64] {
    cast_slice_mut(std::slice::from_mut(vectors))
}

#[inline(always)]
pub fn scale(values: &mut [f64], factor: f64) {
    for value in values {
        *value *= factor;
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and never faults, and SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_prefetch(address.cast(), std::arch::x86_64::_MM_HINT_T1);
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
