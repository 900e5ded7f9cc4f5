//! The Beta function and distribution in log space, where far tails do not underflow.

use std::f64::consts::TAU;

use libm::lgamma;

/// ln Γ(x) less Stirling's formula, for x of 20 or more.
fn stirling_rest(x: f64) -> f64 {
    let s = 1.0 / (x * x);
    (1.0 / 12.0 - s * (1.0 / 360.0 - s * (1.0 / 1260.0 - s * (1.0 / 1680.0 - s / 1188.0)))) / x
}

pub fn ln_beta(a: f64, b: f64) -> f64 {
    let (small, large, sum) = (a.min(b), a.max(b), a + b);
    if large < 20.0 {
        return lgamma(a) + lgamma(b) - lgamma(sum);
    }
    // The log-gammas of large arguments cancel, so their difference is taken analytically.
    let shared = (large - 0.5) * (-small / sum).ln_1p() + stirling_rest(large) - stirling_rest(sum);
    if small < 20.0 {
        shared + lgamma(small) + small * (1.0 - sum.ln())
    } else {
        shared + small * (small / sum).ln() + 0.5 * (TAU / small).ln() + stirling_rest(small)
    }
}

pub fn ln_binomial(n: f64, k: f64) -> f64 {
    -(n + 1.0).ln() - ln_beta(k + 1.0, n - k + 1.0)
}

/// ln(eᵃ + eᵇ)
pub fn ln_sum(a: f64, b: f64) -> f64 {
    let (low, high) = (a.min(b), a.max(b));
    if low == f64::NEG_INFINITY { high } else { high + (low - high).exp().ln_1p() }
}

/// The Beta distribution of x, addressed by t = logit x so that both x and 1 - x keep their digits.
#[derive(Clone, Copy)]
pub struct Beta {
    pub a: f64,
    pub b: f64,
    ln_norm: f64,
}

impl Beta {
    pub fn new(a: f64, b: f64) -> Self {
        Beta { a, b, ln_norm: ln_beta(a, b) }
    }

    fn mirrored(self) -> Self {
        Beta { a: self.b, b: self.a, ..self }
    }

    /// The t of greatest density.
    pub fn mode(self) -> f64 {
        (self.a / self.b).ln()
    }

    /// The log-density of t, which is concave.
    pub fn ln_density(self, t: f64) -> f64 {
        -self.a * ln_sum(0.0, -t) - self.b * ln_sum(0.0, t) - self.ln_norm
    }

    pub fn ln_below(self, t: f64) -> f64 {
        self.mirrored().ln_above(-t)
    }

    pub fn ln_above(self, t: f64) -> f64 {
        if t.is_infinite() {
            (-t).min(0.0)
        } else if t >= ((self.a + 1.0) / (self.b + 1.0)).ln() {
            self.ln_far_tail(t)
        } else {
            (-self.mirrored().ln_far_tail(-t).exp()).ln_1p()
        }
    }

    /// The continued fraction of the incomplete Beta function (DLMF 8.17.22), by Lentz's method.
    fn ln_far_tail(self, t: f64) -> f64 {
        let (a, b, x) = (self.b, self.a, 1.0 / (1.0 + t.exp()));
        let nonzero = |value: f64| if value.abs() < 1e-300 { 1e-300 } else { value };
        let (mut upper, mut lower, mut fraction) = (1.0, 0.0, 1.0);
        for step in 1..100_000 {
            let n = f64::from(step / 2);
            let top = if step % 2 == 0 { n * (b - n) } else { -(a + n) * (a + b + n) };
            let term = top * x / ((a + f64::from(step) - 1.0) * (a + f64::from(step)));
            lower = 1.0 / nonzero(1.0 + term * lower);
            upper = nonzero(1.0 + term / upper);
            fraction *= upper * lower;
            if step % 2 == 1 && (upper * lower - 1.0).abs() < 1e-15 {
                break;
            }
        }
        self.ln_density(t) - (a * fraction).ln()
    }

    /// The t with `ln_above(t) == ln_tail`, from a guess.
    pub fn quantile_above(self, ln_tail: f64, guess: f64) -> f64 {
        self.quantile_within(ln_tail, guess, 0.0)
    }

    /// The same, off by about the square of `tolerance`.
    pub fn quantile_within(self, ln_tail: f64, guess: f64, tolerance: f64) -> f64 {
        concave_root(guess.max(self.mode()), tolerance, |t| {
            let value = self.ln_above(t);
            (value - ln_tail, -(self.ln_density(t) - value).exp())
        })
    }

    /// The t above the mode where the log-density has fallen to `level`; the mode if it is never higher.
    pub fn upper_crossing(self, level: f64) -> f64 {
        if level >= self.ln_density(self.mode()) {
            return self.mode();
        }
        if level == f64::NEG_INFINITY {
            return f64::INFINITY;
        }
        concave_root(self.mode() + 1.0, 0.0, |t| {
            (self.ln_density(t) - level, self.a - (self.a + self.b) / (1.0 + (-t).exp()))
        })
    }

    pub fn lower_crossing(self, level: f64) -> f64 {
        -self.mirrored().upper_crossing(level)
    }
}

/// The root of a falling, concave function, given with its slope. After Newton's first step
/// every iterate lies above the root, so the first that fails to fall is as close as rounding allows.
fn concave_root(start: f64, tolerance: f64, function: impl Fn(f64) -> (f64, f64)) -> f64 {
    let mut x = start;
    for step in 0..2000 {
        let (value, slope) = function(x);
        let next = x - value / slope;
        if step > 0 && (next.is_nan() || next >= x - 1e-15 * x.abs()) {
            break;
        }
        if (next - x).abs() < tolerance {
            return next;
        }
        x = next;
    }
    x
}

/// The greatest x up to `high` at which a rising function, which may jump, is at most zero.
pub fn last_nonpositive(mut high: f64, function: impl Fn(f64) -> f64) -> f64 {
    let (mut low, mut stride) = (high, 1.0);
    while function(low) > 0.0 {
        (high, low, stride) = (low, low - stride, 2.0 * stride);
    }
    while high - low > 1e-14 * (1.0 + low.abs()) {
        let middle = 0.5 * (low + high);
        if function(middle) > 0.0 { high = middle } else { low = middle }
    }
    low
}
