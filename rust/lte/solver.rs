//! The profiles of one component in one window, and their derivatives, a pack of wavelengths at a time.

use pulp::Simd;

use super::depths::STENCIL;
use super::layers::Layers;
use super::model::{AZIMUTH, TEMPERATURE};
use super::propagation::{Entries, Slopes, chain, propagation};
use super::transfer::{Gradient, Slab, Stokes, at_point, descend, rise};
use super::window::Window;
use crate::numerics::pack::Pack;

/// What lies below this optical depth, in the most transparent polarisation, is left out.
const OPAQUE: f32 = 11.0;

/// A share of one column of derivatives: a quantity's response functions, summed over depth with weights.
pub struct Term {
    pub column: usize,
    pub quantity: usize,
}

/// The terms of each column stand together, and each has a weight for every depth.
#[derive(Default)]
pub struct Projection {
    pub terms: Vec<Term>,
    pub weights: Vec<f32>,
}

pub struct Solver<S: Simd> {
    zero: Pack<S>,
    entries: Vec<Entries<S>>,
    slopes: Vec<Slopes<S>>,
    slabs: Vec<Slab<S>>,
    gradients: Vec<[Gradient<S>; 4]>,
    /// For each depth and quantity. Those that are not wanted hold whatever was there.
    responses: Vec<[Stokes<S>; AZIMUTH + 1]>,
}

impl<S: Simd> Solver<S> {
    pub fn new(simd: S) -> Self {
        let zero = Pack::splat(simd, 0.0);
        Solver { zero, entries: vec![], slopes: vec![], slabs: vec![], gradients: vec![], responses: vec![] }
    }

    pub fn reserve(&mut self, depths: usize) {
        if self.entries.len() < depths {
            self.entries.resize(depths, [self.zero; 7]);
            self.slopes.resize(depths, [[self.zero; 5]; AZIMUTH]);
            self.slabs.resize(depths, Slab::empty(self.zero));
            self.gradients.resize(depths, [Gradient::zero(self.zero); 4]);
            self.responses.resize(depths, [[self.zero; 4]; AZIMUTH + 1]);
        }
    }

    /// Writes a row of `stride` numbers for each of `offsets`: I, Q, U and V, then four for each column.
    #[inline(always)]
    pub fn solve<const SLOPES: bool>(
        &mut self,
        offsets: Pack<S>,
        (window, layers): (&Window, &Layers),
        (projection, wanted): (&Projection, [bool; 4]),
        (rows, stride): (&mut [f32], usize),
    ) {
        let (slabs, points) = self.fill_matrices::<SLOPES>(offsets, window, layers);
        let slabs = &mut self.slabs[..slabs];
        let light = rise::<S, SLOPES>(&self.entries, &layers.stencils, &layers.slab_sources, slabs);
        scatter(&light, rows, stride);
        if !SLOPES {
            return;
        }
        let (depths, gradients) = (layers.common.len(), &mut self.gradients[..=slabs.len()]);
        descend(slabs, wanted, gradients);
        for (depth, (layer, (first, shares))) in
            layers.common.iter().zip(&layers.uses).take(points).enumerate()
        {
            for stokes in (0..4).filter(|&stokes| wanted[stokes]) {
                let gradient = at_point(&gradients[*first..], &layers.shares[shares.clone()], stokes);
                let mut by = chain(&gradient.entries, layer, &self.entries[depth], &self.slopes[depth]);
                by[TEMPERATURE] = by[TEMPERATURE].plus_scaled(gradient.source, layer.source.by_temperature);
                for quantity in 0..by.len() {
                    self.responses[depth][quantity][stokes] = by[quantity];
                }
            }
        }
        let mut sum = [self.zero; 4];
        for (place, term) in projection.terms.iter().enumerate() {
            let responses = self.responses[..points].iter().map(|responses| &responses[term.quantity]);
            for (response, &weight) in responses.zip(&projection.weights[place * depths..]) {
                for stokes in 0..4 {
                    sum[stokes] = sum[stokes].plus_scaled(response[stokes], weight);
                }
            }
            if projection.terms.get(place + 1).is_none_or(|next| next.column != term.column) {
                for stokes in 0..4 {
                    sum[stokes] = if wanted[stokes] { sum[stokes] } else { self.zero };
                }
                scatter(&sum, &mut rows[4 * term.column..], stride);
                sum = [self.zero; 4];
            }
        }
    }

    /// Works down until all lanes are opaque. Returns how many slabs and points that took.
    #[inline(always)]
    fn fill_matrices<const SLOPES: bool>(
        &mut self,
        offsets: Pack<S>,
        window: &Window,
        layers: &Layers,
    ) -> (usize, usize) {
        let (mut slabs, mut points) = (layers.common.len() - 1, layers.common.len());
        let (mut thickness, mut depth) = (self.zero, 0);
        while depth < points {
            let lines = &layers.lines[depth * window.lines.len()..];
            let layer = &layers.common[depth];
            let k = propagation::<S, SLOPES>(offsets, &window.lines, layer, lines, &mut self.slopes[depth]);
            self.entries[depth] = k;
            if 0 < depth && depth < slabs {
                let polarised = (k[1] * k[1]).plus(k[2], k[2]).plus(k[3], k[3]).sqrt();
                thickness =
                    thickness.plus_scaled(k[0] - polarised, layers.stencils[depth - 1].opacity.iter().sum());
                if !thickness.any_below(OPAQUE) {
                    (slabs, points) = (depth, layers.stencils[depth].first + STENCIL);
                }
            }
            depth += 1;
        }
        (slabs, points)
    }
}

#[inline(always)]
fn scatter<S: Simd>(stokes: &Stokes<S>, rows: &mut [f32], stride: usize) {
    for lane in 0..Pack::<S>::LANES {
        let values = [
            stokes[0].lanes()[lane],
            stokes[1].lanes()[lane],
            stokes[2].lanes()[lane],
            stokes[3].lanes()[lane],
        ];
        rows[lane * stride..][..4].copy_from_slice(&values);
    }
}
