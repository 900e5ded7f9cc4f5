//! Zeeman patterns, and their Voigt and Faraday profiles (Landi Degl'Innocenti & Landolfi 2004).

use std::f32::consts::FRAC_2_SQRT_PI;
use std::ops::{Add, Mul, Sub};

use nalgebra::DMatrix;
use pulp::Simd;

use crate::numerics::pack::Pack;

/// The Faddeeva function is the ratio of these polynomials in a - iv (Hui, Armstrong & Wray 1978).
const NUMERATOR: [f32; 7] =
    [122.607_93, 214.382_39, 181.928_53, 93.155_58, 30.180_142, 5.912_626, 0.564_189_6];
const DENOMINATOR: [f32; 8] =
    [122.607_93, 352.730_63, 457.334_48, 348.703_92, 170.354, 53.992_91, 10.479_857, 1.0];
/// From this many Doppler widths on, a whole group is one pair of poles, to 0.15% of its wing.
const FAR: f32 = 6.5;
/// The error, over the peak of a profile, that is allowed for putting fewer components in place of a group.
const RULE_ERROR: f64 = 2e-5;

/// The components with one change of M. Shifts are in Lorentz units, and the strengths add up to 1.
pub struct Group {
    /// Ever longer lists of components that can stand for the group, each with the largest splitting at which
    /// it does so. The last is the group itself.
    rules: Vec<(f32, Vec<Component>)>,
    mean: f32,
    variance: f32,
    /// How far a component lies from the mean at most.
    spread: f32,
}

#[derive(Clone, Copy)]
struct Component {
    shift: f32,
    /// The strength times 1, the shift and its square.
    moments: [f32; 3],
}

/// The pi, blue and red groups between two levels, each given as J and its Lande factor.
pub fn pattern((j, lower_g): (f64, f64), (upper_j, upper_g): (f64, f64)) -> [Group; 3] {
    [0.0, 1.0, -1.0].map(|change: f64| {
        let mut found: Vec<(f64, f64)> = Vec::new();
        for m in (0..=(2.0 * j).round() as i32).map(|place| f64::from(place) - j) {
            // Squared 3j symbols, up to a factor. A falling M mirrors a rising one.
            let n = m * change;
            let strength = match ((upper_j - j).round() as i32, change == 0.0) {
                (1, true) => (j + 1.0).powi(2) - m * m,
                (0, true) => m * m,
                (_, true) => j * j - m * m,
                (1, false) => (j + n + 1.0) * (j + n + 2.0),
                (0, false) => (j - n) * (j + n + 1.0),
                (_, false) => (j - n) * (j - n - 1.0),
            };
            let shift = lower_g * m - upper_g * (m + change);
            match found.iter_mut().find(|other| (other.0 - shift).abs() < 1e-6) {
                Some(other) => other.1 += strength,
                None if strength > 0.0 => found.push((shift, strength)),
                None => {}
            }
        }
        let moment = |power| found.iter().map(|(shift, strength)| shift.powi(power) * strength).sum::<f64>();
        let (total, mean) = (moment(0), moment(1) / moment(0));
        let shares: Vec<_> = found.iter().map(|&(shift, strength)| (shift, strength / total)).collect();
        Group {
            rules: gauss_rules(&shares),
            mean: mean as f32,
            variance: (moment(2) / total - mean * mean).max(0.0) as f32,
            spread: found.iter().map(|(shift, _)| (shift - mean).abs()).fold(0.0, f64::max) as f32,
        }
    })
}

/// The Gauss quadratures of a group's (shift, strength) pairs, by Stieltjes' recurrence.
///
/// That of n points errs by at most splitting^2n |p_n|^2 / n!, where p_n is the monic orthogonal polynomial,
/// since the 2n-th derivative of the Faddeeva function is at most (2n)! / n!.
fn gauss_rules(group: &[(f64, f64)]) -> Vec<(f32, Vec<Component>)> {
    let component = |(shift, strength): (f64, f64)| Component {
        shift: shift as f32,
        moments: [0, 1, 2].map(|power| (strength * shift.powi(power)) as f32),
    };
    let (mut before, mut present) = (vec![0.0; group.len()], vec![1.0; group.len()]);
    let mut jacobi = DMatrix::zeros(group.len(), group.len());
    let (mut rules, mut bound, mut link) = (vec![], 1.0, 0.0);
    for points in 1..group.len() {
        let centre: f64 =
            group.iter().zip(&present).map(|((shift, strength), p)| strength * shift * p * p).sum();
        jacobi[(points - 1, points - 1)] = centre;
        for (((shift, _), before), present) in group.iter().zip(&mut before).zip(&mut present) {
            (*before, *present) = (*present, (shift - centre) * *present - link * *before);
        }
        link = group.iter().zip(&present).map(|((_, strength), p)| strength * p * p).sum::<f64>().sqrt();
        present.iter_mut().for_each(|p| *p /= link);
        (jacobi[(points, points - 1)], jacobi[(points - 1, points)]) = (link, link);
        bound *= link * link / points as f64;
        let eigen = jacobi.view((0, 0), (points, points)).into_owned().symmetric_eigen();
        let rule = (0..points)
            .map(|point| component((eigen.eigenvalues[point], eigen.eigenvectors[(0, point)].powi(2))));
        rules.push(((RULE_ERROR / bound).powf(0.5 / points as f64) as f32, rule.collect()));
    }
    rules.push((f32::INFINITY, group.iter().copied().map(component).collect()));
    rules
}

/// Absorption and dispersion, as the real and the imaginary part.
#[derive(Clone, Copy)]
pub struct Complex<S: Simd> {
    pub re: Pack<S>,
    pub im: Pack<S>,
}

impl<S: Simd> Complex<S> {
    #[inline(always)]
    pub fn plus_scaled(self, other: Self, factor: f32) -> Self {
        Complex { re: self.re.plus_scaled(other.re, factor), im: self.im.plus_scaled(other.im, factor) }
    }

    #[inline(always)]
    pub fn scaled(self, factor: Pack<S>) -> Self {
        Complex { re: self.re * factor, im: self.im * factor }
    }

    #[inline(always)]
    fn over(self, other: Self) -> Self {
        let inverse = (other.re * other.re).plus(other.im, other.im).recip();
        (self * Complex { re: other.re, im: -other.im }).scaled(inverse)
    }
}

impl<S: Simd> Add for Complex<S> {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Complex { re: self.re + other.re, im: self.im + other.im }
    }
}

impl<S: Simd> Sub for Complex<S> {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Complex { re: self.re - other.re, im: self.im - other.im }
    }
}

impl<S: Simd> Mul for Complex<S> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Complex {
            re: (self.re * other.re).minus(self.im, other.im),
            im: (self.re * other.im).plus(self.im, other.re),
        }
    }
}

impl<S: Simd> Mul<f32> for Complex<S> {
    type Output = Self;
    #[inline(always)]
    fn mul(self, factor: f32) -> Self {
        self.scaled(self.re.filled(factor))
    }
}

/// A real polynomial at a - iv, by Goertzel's recurrence: half the work of Horner's rule.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(terms: [f32; N], a: f32, v: Pack<S>, square: Pack<S>) -> Complex<S> {
    let (mut near, mut far) = (v.filled(terms[N - 2] + 2.0 * a * terms[N - 1]), v.filled(terms[N - 1]));
    for power in (1..N - 2).rev() {
        (near, far) = (v.filled(terms[power]).minus(square, far).plus_scaled(near, 2.0 * a), near);
    }
    Complex { re: v.filled(terms[0]).minus(square, far).plus_scaled(near, a), im: -(near * v) }
}

#[inline(always)]
fn faddeeva<S: Simd>(v: Pack<S>, a: f32) -> Complex<S> {
    // The clamp keeps the square of the denominator within the range of singles.
    let v = v.clamp(-400.0, 400.0);
    let square = v.filled(a * a).plus(v, v);
    polynomial(NUMERATOR, a, v, square).over(polynomial(DENOMINATOR, a, v, square))
}

impl Group {
    /// The sums over the components of w, w' and shift times w', with w at v - splitting * shift + ia.
    ///
    /// `v` rises from `span.0` to `span.1` over its lanes.
    #[inline(always)]
    pub fn profile<S: Simd>(&self, v: Pack<S>, span: (f32, f32), a: f32, splitting: f32) -> [Complex<S>; 3] {
        let centre = splitting * self.mean;
        let nearest = (span.0 - centre).max(centre - span.1).max(0.0);
        let reach = FAR + 3.0 * splitting.abs() * self.spread;
        if nearest * nearest + a * a > reach * reach {
            let u = Complex { re: v - centre, im: v.filled(a) };
            let square = 0.5 + splitting * splitting * self.variance;
            let poles = Complex { re: v.filled(-a * a - square).plus(u.re, u.re), im: u.re * (2.0 * a) };
            let norm = (poles.re * poles.re).plus(poles.im, poles.im).recip();
            let inverse = Complex { re: poles.re * norm, im: -(poles.im * norm) };
            let unit = Complex { re: -inverse.im, im: inverse.re } * (FRAC_2_SQRT_PI / 2.0);
            let w = u * unit;
            let slope = (unit * -1.0).plus_scaled(unit * inverse, -2.0 * square);
            return [
                w,
                slope,
                (slope * self.mean).plus_scaled(w * inverse, -2.0 * splitting * self.variance),
            ];
        }
        let mut sums = [Complex { re: v.filled(0.0), im: v.filled(0.0) }; 3];
        let rule = self.rules.iter().find(|rule| splitting.abs() <= rule.0).unwrap_or(&self.rules[0]);
        for component in &rule.1 {
            let w = faddeeva(v - splitting * component.shift, a);
            for power in 0..3 {
                sums[power] = sums[power].plus_scaled(w, component.moments[power]);
            }
        }
        // w' = 2i / sqrt(pi) - 2zw
        let z = Complex { re: v * -2.0, im: v.filled(-2.0 * a) };
        let mut slope = (z * sums[0]).plus_scaled(sums[1], 2.0 * splitting);
        let mut shifted = (z * sums[1]).plus_scaled(sums[2], 2.0 * splitting);
        slope.im = slope.im + FRAC_2_SQRT_PI;
        shifted.im = shifted.im + FRAC_2_SQRT_PI * self.mean;
        [sums[0], slope, shifted]
    }
}
