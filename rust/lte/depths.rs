//! A grid of optical depth, and the weights that turn values at its points into uniform slabs between them.

use std::f64::consts::LN_10;

/// A slab draws on this many points, which sets the fewest that a grid may have.
pub const STENCIL: usize = 4;

/// The step in log tau that is fine enough to find the right valley.
const DRAFT_STEP: f64 = 0.31;

/// Gauss-Legendre places and weights on (0, 1).
const QUADRATURE: [(f64, f64); 3] =
    [(0.112_701_665_379_258, 5.0 / 18.0), (0.5, 8.0 / 18.0), (0.887_298_334_620_742, 5.0 / 18.0)];

#[derive(Clone, Copy, Default)]
pub struct Stencil {
    pub first: usize,
    /// These give the slab's optical thickness from opacities relative to the reference.
    pub opacity: [f32; STENCIL],
    pub source: [f32; STENCIL],
}

pub struct Depths {
    pub log_tau: Vec<f64>,
    pub tau: Vec<f32>,
    /// Half of each step in ln tau.
    pub half_steps: Vec<f32>,
    /// For each slab: cubic weights, and linear ones for where the atmosphere jumps. A last pair stands
    /// for all that lies below the grid, and gives the intensity that enters from there.
    pub stencils: Vec<[Stencil; 2]>,
    /// Whether this grid is for rough work, which may then use fewer wavelengths too.
    pub is_draft: bool,
}

impl Depths {
    /// `log_tau` rises, and has at least `STENCIL` points.
    pub fn new(log_tau: Vec<f64>) -> Self {
        let x: Vec<f64> = log_tau.iter().map(|value| value * LN_10).collect();
        let last = x.len() - 1;
        let slab = |top: usize| {
            let first = top.saturating_sub(1).min(x.len() - STENCIL);
            let steps =
                x[first..][..STENCIL].windows(2).map(|pair| (pair[1] - pair[0]) / (x[top + 1] - x[top]));
            let is_even = steps.into_iter().all(|ratio| (0.45..=2.2).contains(&ratio));
            let linear = stencil(&x, top, first, top..top + 2);
            [if is_even { stencil(&x, top, first, first..first + STENCIL) } else { linear }, linear]
        };
        // The diffusion approximation, S + dS/dtau.
        let slope = (1.0 / (x[last].exp() - x[last - 1].exp())).min(10.0) as f32;
        let below = Stencil {
            first: x.len() - STENCIL,
            opacity: [0.0; STENCIL],
            source: [0.0, 0.0, -slope, 1.0 + slope],
        };
        Depths {
            tau: x.iter().map(|x| x.exp() as f32).collect(),
            half_steps: x.windows(2).map(|pair| ((pair[1] - pair[0]) / 2.0) as f32).collect(),
            stencils: (0..last).map(slab).chain([[below; 2]]).collect(),
            log_tau,
            is_draft: false,
        }
    }

    pub fn draft_stride(&self) -> usize {
        let widest = self.log_tau.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max);
        ((DRAFT_STEP / widest) as usize).min(self.len() / (2 * STENCIL)).max(1)
    }

    /// Every `stride`-th depth, from the top.
    pub fn draft(&self, stride: usize) -> Self {
        Depths { is_draft: true, ..Depths::new(self.log_tau.iter().step_by(stride).copied().collect()) }
    }

    pub fn len(&self) -> usize {
        self.log_tau.len()
    }
}

/// The slab below `top`, from the polynomial in ln tau through the points `used`.
///
/// Its source is the mean less h^2 S'' / 12. The jump from one slab's to the next is then h S' to fourth
/// order, so that the emergent intensity is the trapezoid rule on a smooth integrand that vanishes deep down.
fn stencil(x: &[f64], top: usize, first: usize, used: std::ops::Range<usize>) -> Stencil {
    let step = x[top + 1] - x[top];
    let mut stencil = Stencil { first, ..Stencil::default() };
    for point in used.clone() {
        let others = || used.clone().filter(|&other| other != point);
        let basis = |place: f64| {
            others().map(|other| (x[top] + place * step - x[other]) / (x[point] - x[other])).product::<f64>()
        };
        let (mut opacity, mut source) = (0.0, -(basis(0.0) - 2.0 * basis(0.5) + basis(1.0)) / 3.0);
        for (place, weight) in QUADRATURE {
            opacity += weight * basis(place) * step * (x[top] + place * step).exp();
            source += weight * basis(place);
        }
        (stencil.opacity[point - first], stencil.source[point - first]) = (opacity as f32, source as f32);
    }
    stencil
}
