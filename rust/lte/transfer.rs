//! Polarised transfer through uniform slabs, and the exact derivatives of what emerges.
//!
//! A slab of optical thickness A (a matrix) and source S turns I into S + exp(-A)(I - S). The exponential
//! is a cubic in G = (1 + POLE A)^-1: the L-stable approximation of third order with one real pole, which
//! needs one inverse, and that in closed form.

use pulp::Simd;

use super::depths::{Depths, STENCIL, Stencil};
use super::propagation::Entries;
use crate::numerics::pack::Pack;
use crate::numerics::vector::{Width, vectorized};

const POLE: f32 = 0.435_866_5;
const CUBIC: f32 = 0.5 / (POLE * POLE) - 2.0 / POLE + 1.0;
const SQUARE: f32 = 1.0 / POLE - 1.0 - 2.0 * CUBIC;
const LINEAR: f32 = 1.0 - SQUARE - CUBIC;
/// Added to a transmission, so that it never fades into subnormal numbers, which are slow.
const FAINTEST: f32 = 1e-15;

pub type Stokes<S> = [Pack<S>; 4];

/// What the way up leaves for the way down.
#[derive(Clone, Copy)]
pub struct Slab<S: Simd> {
    inverse: [Stokes<S>; 4],
    /// A change of A changes the outgoing light by -POLE times the sum of G^(i+1) dA `carried[i]`.
    carried: [Stokes<S>; 3],
}

impl<S: Simd> Slab<S> {
    pub fn empty(zero: Pack<S>) -> Self {
        Slab { inverse: [[zero; 4]; 4], carried: [[zero; 4]; 3] }
    }
}

#[inline(always)]
fn dot<S: Simd>(a: &[Pack<S>; 3], b: &[Pack<S>; 3]) -> Pack<S> {
    (a[0] * b[0]).plus(a[1], b[1]).plus(a[2], b[2])
}

/// The inverse of the propagation matrix with these entries.
#[inline(always)]
fn inverse<S: Simd>(entries: &Entries<S>) -> [Stokes<S>; 4] {
    let (unit, one) = (entries[0].recip(), entries[0].filled(1.0));
    let eta = [entries[1] * unit, entries[2] * unit, entries[3] * unit];
    let rho = [entries[4] * unit, entries[5] * unit, entries[6] * unit];
    let (clear, spin, mixed) = (one - dot(&eta, &eta), dot(&rho, &rho), dot(&eta, &rho));
    let scale = unit / (clear + spin).minus(mixed, mixed);
    let mut g = [[(one + spin) * scale; 4]; 4];
    for i in 0..3 {
        let (j, k) = ((i + 1) % 3, (i + 2) % 3);
        let (along, across) = (eta[i].plus(mixed, rho[i]), (rho[j] * eta[k]).minus(rho[k], eta[j]));
        g[i + 1][0] = -(along + across) * scale;
        g[0][i + 1] = (across - along) * scale;
        g[i + 1][i + 1] = clear.plus(eta[i], eta[i]).plus(rho[i], rho[i]) * scale;
        let (even, odd) = ((eta[j] * eta[k]).plus(rho[j], rho[k]), rho[i].minus(mixed, eta[i]));
        g[j + 1][k + 1] = (even - odd) * scale;
        g[k + 1][j + 1] = (even + odd) * scale;
    }
    g
}

#[inline(always)]
fn times_column<S: Simd>(g: &[Stokes<S>; 4], x: &Stokes<S>) -> Stokes<S> {
    let mut y = *x;
    for i in 0..4 {
        y[i] = (g[i][0] * x[0]).plus(g[i][1], x[1]).plus(g[i][2], x[2]).plus(g[i][3], x[3]);
    }
    y
}

#[inline(always)]
fn row_times<S: Simd>(x: &Stokes<S>, g: &[Stokes<S>; 4]) -> Stokes<S> {
    let mut y = *x;
    for i in 0..4 {
        y[i] = (g[0][i] * x[0]).plus(g[1][i], x[1]).plus(g[2][i], x[2]).plus(g[3][i], x[3]);
    }
    y
}

/// The light that leaves the top of `slabs`. The one below them sends up its source alone.
#[inline(always)]
pub fn rise<S: Simd, const KEEP: bool>(
    entries: &[Entries<S>],
    stencils: &[Stencil],
    sources: &[f32],
    slabs: &mut [Slab<S>],
) -> Stokes<S> {
    let zero = entries[0][0].filled(0.0);
    // All inverses come first: they do not wait for one another, as the steps of the light must.
    for (slab, stencil) in slabs.iter_mut().zip(stencils) {
        let mut sum = [zero.filled(1.0), zero, zero, zero, zero, zero, zero];
        for (point, weight) in entries[stencil.first..][..STENCIL].iter().zip(stencil.opacity) {
            for entry in 0..7 {
                sum[entry] = sum[entry].plus_scaled(point[entry], POLE * weight);
            }
        }
        slab.inverse = inverse(&sum);
    }
    // The light less the source of the slab that it has last crossed.
    let mut excess = [zero; 4];
    for (slab, sources) in slabs.iter_mut().zip(sources.windows(2)).rev() {
        excess[0] = excess[0] + (sources[1] - sources[0]);
        let once = times_column(&slab.inverse, &excess);
        let twice = times_column(&slab.inverse, &once);
        let thrice = times_column(&slab.inverse, &twice);
        for i in 0..4 {
            excess[i] = (once[i] * LINEAR).plus_scaled(twice[i], SQUARE).plus_scaled(thrice[i], CUBIC);
            if KEEP {
                slab.carried[0][i] = excess[i];
                slab.carried[1][i] = (once[i] * SQUARE).plus_scaled(twice[i], CUBIC);
                slab.carried[2][i] = once[i] * CUBIC;
            }
        }
    }
    excess[0] = excess[0] + sources[0];
    excess
}

/// The derivatives of one emergent Stokes parameter by the matrix and the source of a slab or a point.
#[derive(Clone, Copy)]
pub struct Gradient<S: Simd> {
    pub entries: Entries<S>,
    pub source: Pack<S>,
}

impl<S: Simd> Gradient<S> {
    #[inline(always)]
    pub fn zero(zero: Pack<S>) -> Self {
        Gradient { entries: [zero; 7], source: zero }
    }
}

/// The derivatives of the `wanted` Stokes parameters by each slab's thickness (over -POLE) and source.
/// After those of the `slabs` come the ones of what lies below them.
#[inline(always)]
pub fn descend<S: Simd>(slabs: &[Slab<S>], wanted: [bool; 4], gradients: &mut [[Gradient<S>; 4]]) {
    let zero = gradients[0][0].source.filled(0.0);
    for stokes in (0..4).filter(|&stokes| wanted[stokes]) {
        // A row of the evolution operator from the top of the slab to the surface.
        let mut operator = [zero; 4];
        operator[stokes] = zero.filled(1.0);
        for (slab, gradients) in slabs.iter().zip(&mut *gradients) {
            let (mut row, mut below, mut by) = (operator, [zero.filled(FAINTEST); 4], [zero; 7]);
            for (light, factor) in slab.carried.iter().zip([LINEAR, SQUARE, CUBIC]) {
                row = row_times(&row, &slab.inverse);
                for i in 0..4 {
                    below[i] = below[i].plus_scaled(row[i], factor);
                    by[0] = by[0].plus(row[i], light[i]);
                }
                for i in 1..4 {
                    let (j, k) = (i % 3 + 1, (i + 1) % 3 + 1);
                    by[i] = by[i].plus(row[0], light[i]).plus(row[i], light[0]);
                    by[i + 3] = by[i + 3].plus(row[j], light[k]).minus(row[k], light[j]);
                }
            }
            gradients[stokes] = Gradient { entries: by, source: operator[0] - below[0] };
            operator = below;
        }
        gradients[slabs.len()][stokes] = Gradient { entries: [zero; 7], source: operator[0] };
    }
}

/// The part that a point has in one slab.
#[derive(Clone, Copy, Default)]
pub struct Share {
    opacity: f32,
    source: f32,
}

impl Share {
    pub fn new(stencil: &Stencil, point: usize) -> Self {
        let place = point - stencil.first;
        Share { opacity: -POLE * stencil.opacity[place], source: stencil.source[place] }
    }
}

/// The derivatives by a point's matrix and source, from those of the slabs that it has `shares` in.
#[inline(always)]
pub fn at_point<S: Simd>(slabs: &[[Gradient<S>; 4]], shares: &[Share], stokes: usize) -> Gradient<S> {
    let mut sum = Gradient::zero(slabs[0][0].source.filled(0.0));
    for (slab, share) in slabs.iter().zip(shares) {
        sum.source = sum.source.plus_scaled(slab[stokes].source, share.source);
        for entry in 0..7 {
            sum.entries[entry] = sum.entries[entry].plus_scaled(slab[stokes].entries[entry], share.opacity);
        }
    }
    sum
}

/// The solver alone, at one wavelength: for each depth, the matrix's seven entries and then the source.
pub fn emergent_stokes(depths: &Depths, points: &[[f32; 8]]) -> [f32; 4] {
    let stencils: Vec<Stencil> = depths.stencils.iter().map(|choices| choices[0]).collect();
    let source =
        |stencil: &Stencil| (0..STENCIL).map(|i| points[stencil.first + i][7] * stencil.source[i]).sum();
    let sources: Vec<f32> = stencils.iter().map(source).collect();
    vectorized!(Width::current(), |simd| {
        let entries: Vec<_> =
            points.iter().map(|point| std::array::from_fn(|entry| Pack::splat(simd, point[entry]))).collect();
        let mut slabs = vec![Slab::empty(Pack::splat(simd, 0.0)); depths.len() - 1];
        rise::<_, false>(&entries, &stencils, &sources, &mut slabs).map(|stokes| stokes.lanes()[0])
    })
}
