//! Numbers that carry their derivatives by temperature and by the logarithm of electron pressure.

use std::ops::{Add, Div, Mul, Sub};

use pulp::Simd;

use crate::numerics::pack::Pack;

#[derive(Clone, Copy)]
pub struct Dual<S: Simd> {
    pub value: Pack<S>,
    pub by_temperature: Pack<S>,
    pub by_pressure: Pack<S>,
}

/// One lane of a `Dual`.
#[derive(Clone, Copy, Default)]
pub struct Sloped {
    pub value: f32,
    pub by_temperature: f32,
    pub by_pressure: f32,
}

impl<S: Simd> Dual<S> {
    #[inline(always)]
    pub fn lane(&self, lane: usize) -> Sloped {
        Sloped {
            value: self.value.lanes()[lane],
            by_temperature: self.by_temperature.lanes()[lane],
            by_pressure: self.by_pressure.lanes()[lane],
        }
    }

    /// A function of `self`, from its value and slope there.
    #[inline(always)]
    pub fn chain(self, value: Pack<S>, slope: Pack<S>) -> Self {
        Dual { value, by_temperature: self.by_temperature * slope, by_pressure: self.by_pressure * slope }
    }

    #[inline(always)]
    pub fn exp(self) -> Self {
        let value = self.value.exp();
        self.chain(value, value)
    }

    #[inline(always)]
    pub fn ln(self) -> Self {
        self.chain(self.value.ln(), self.value.recip())
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        let value = self.value.sqrt();
        self.chain(value, value.recip() * 0.5)
    }

    #[inline(always)]
    pub fn recip(self) -> Self {
        let value = self.value.recip();
        self.chain(value, -(value * value))
    }

    /// The polynomial with these coefficients, lowest power first.
    #[inline(always)]
    pub fn polynomial<const N: usize>(self, coefficients: [f32; N]) -> Self {
        let (mut value, mut slope) = (self.value.filled(coefficients[N - 1]), self.value.filled(0.0));
        for power in (0..N - 1).rev() {
            slope = value.plus(slope, self.value);
            value = value.filled(coefficients[power]).plus(value, self.value);
        }
        self.chain(value, slope)
    }
}

macro_rules! operator {
    ($trait:ident<$other:ty>::$method:ident($a:ident, $b:ident) $body:block) => {
        impl<S: Simd> $trait<$other> for Dual<S> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, $b: $other) -> Self {
                let $a = self;
                $body
            }
        }
    };
}
operator!(Add<Self>::add(a, b) {
    Dual {
        value: a.value + b.value,
        by_temperature: a.by_temperature + b.by_temperature,
        by_pressure: a.by_pressure + b.by_pressure,
    }
});
operator!(Mul<Self>::mul(a, b) {
    Dual {
        value: a.value * b.value,
        by_temperature: (a.by_temperature * b.value).plus(a.value, b.by_temperature),
        by_pressure: (a.by_pressure * b.value).plus(a.value, b.by_pressure),
    }
});
operator!(Sub<Self>::sub(a, b) { a + b * -1.0 });
operator!(Div<Self>::div(a, b) { a.mul(b.recip()) });
operator!(Add<f32>::add(a, b) { Dual { value: a.value + b, ..a } });
operator!(Mul<f32>::mul(a, b) { a.chain(a.value * b, a.value.filled(b)) });
