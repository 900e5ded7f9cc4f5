//! What one component of an atmosphere gives a window at each depth, whatever the wavelength.

use std::ops::Range;

use pulp::Simd;

use super::LIGHT_SPEED;
use super::depths::{Depths, STENCIL, Stencil};
use super::dual::Sloped;
use super::forward::Setup;
use super::gas::{Conditions, Gas};
use super::hydrostatic::gather;
use super::model::{AZIMUTH, FIELD, INCLINATION, MICROTURBULENCE, Model, PRESSURE, TEMPERATURE, VELOCITY};
use super::transfer::Share;
use super::window::Window;
use crate::numerics::pack::Pack;
use crate::numerics::vector::with_features;

/// A cubic through opacities that change by more than this factor in one step could go negative.
const STEEPEST: f32 = 6.0;

#[derive(Clone, Copy, Default)]
pub struct Layer {
    /// Over the reference opacity.
    pub continuum: Sloped,
    /// The Planck function over the intensity that the profiles are divided by.
    pub source: Sloped,
    /// The sine and cosine of the inclination, and of twice the azimuth.
    pub inclination: (f32, f32),
    pub azimuth: (f32, f32),
}

/// Lengths along the spectrum are in Doppler widths.
#[derive(Clone, Copy, Default)]
pub struct LineLayer {
    /// Over the reference opacity.
    pub strength: f32,
    pub damping: f32,
    /// An offset in the window lies `offset * scale + shift` from the line.
    pub scale: f32,
    pub shift: f32,
    pub splitting: f32,
    /// One over the Doppler width in km/s.
    pub narrowness: f32,
    /// The slopes of the logarithm of the strength, of the damping, and of the logarithm of the narrowness.
    pub by_temperature: [f32; 3],
    pub by_pressure: [f32; 2],
    pub by_microturbulence: [f32; 3],
}

#[derive(Default)]
pub struct Layers {
    pub common: Vec<Layer>,
    /// By depth, then by line.
    pub lines: Vec<LineLayer>,
    pub stencils: Vec<Stencil>,
    pub slab_sources: Vec<f32>,
    /// For each point: the first slab that draws on it, and its places in `shares`.
    pub uses: Vec<(usize, Range<usize>)>,
    pub shares: Vec<Share>,
    pub is_magnetic: bool,
}

impl Layers {
    pub fn fill<S: Simd>(
        &mut self,
        simd: S,
        setup: &Setup,
        window: &Window,
        depths: &Depths,
        model: &Model,
        component: usize,
    ) {
        self.common.resize(depths.len(), Layer::default());
        self.lines.resize(depths.len() * window.lines.len(), LineLayer::default());
        with_features(
            simd,
            #[inline(always)]
            || {
                for start in (0..depths.len()).step_by(Pack::<S>::LANES) {
                    self.fill_lanes(simd, setup, window, (model, component), start);
                }
            },
        );
        let angles = model.of(component, INCLINATION).iter().zip(model.of(component, AZIMUTH));
        for (layer, (&inclination, &azimuth)) in self.common.iter_mut().zip(angles) {
            layer.inclination = (inclination.to_radians() as f32).sin_cos();
            layer.azimuth = (2.0 * azimuth.to_radians() as f32).sin_cos();
        }
        self.is_magnetic = model.of(component, FIELD).iter().any(|&field| field != 0.0);
        self.choose_stencils(depths, window.lines.len());
        self.uses.clear();
        self.shares.clear();
        let mut first = 0;
        for point in 0..depths.len() {
            first += self.stencils[first..].iter().take_while(|slab| slab.first + STENCIL <= point).count();
            let (slabs, start) = (self.stencils[first..].iter(), self.shares.len());
            self.shares
                .extend(slabs.take_while(|slab| slab.first <= point).map(|slab| Share::new(slab, point)));
            self.uses.push((first, start..self.shares.len()));
        }
    }

    #[inline(always)]
    fn fill_lanes<S: Simd>(
        &mut self,
        simd: S,
        setup: &Setup,
        window: &Window,
        (model, component): (&Model, usize),
        start: usize,
    ) {
        let lanes = Pack::<S>::LANES.min(model.depths - start);
        let temperature = gather(simd, model.of(component, TEMPERATURE), start);
        let turbulence = gather(simd, model.of(component, MICROTURBULENCE), start);
        let field = gather(simd, model.of(component, FIELD), start);
        let velocity = gather(simd, model.of(component, VELOCITY), start);
        let at = Conditions::new(temperature, gather(simd, model.of(component, PRESSURE), start));
        let gas = Gas::new(&setup.mixture, &at);
        let per_reference = setup.reference.opacity(&at, &gas).recip();
        let continuum = window.continuum.opacity(&at, &gas) * per_reference;
        let source = ((at.theta * window.continuum.photon).exp() + -1.0).recip() * window.planck_scale;
        for (lane, layer) in self.common[start..][..lanes].iter_mut().enumerate() {
            (layer.continuum, layer.source) = (continuum.lane(lane), source.lane(lane));
        }
        let ln_relative = (window.continuum.net_absorption(&at) * per_reference).ln();
        for (number, line) in window.lines.iter().enumerate() {
            let narrowness = (temperature * line.thermal).plus(turbulence, turbulence).sqrt().recip();
            let mut strength = line.ln_opacity(&at) + ln_relative;
            strength.value = strength.value.exp() * narrowness;
            let damping = line.damping(&setup.mixture, &at, &gas);
            let damping = damping.chain(damping.value * narrowness, narrowness);
            let speed = LIGHT_SPEED / line.wavelength;
            let rest = (speed * (line.wavelength - window.origin)) as f32;
            for lane in 0..lanes {
                let narrowness = narrowness.lanes()[lane];
                let (strength, damping) = (strength.lane(lane), damping.lane(lane));
                // The strength and the damping both go as the narrowness.
                let warming = -0.5 * line.thermal * narrowness * narrowness;
                let stirring = -turbulence.lanes()[lane] * narrowness * narrowness;
                self.lines[(start + lane) * window.lines.len() + number] = LineLayer {
                    strength: strength.value,
                    damping: damping.value,
                    scale: speed as f32 * narrowness,
                    shift: -(rest + velocity.lanes()[lane]) * narrowness,
                    splitting: line.lorentz * field.lanes()[lane] * narrowness,
                    narrowness,
                    by_temperature: [
                        strength.by_temperature + warming,
                        damping.by_temperature + damping.value * warming,
                        warming,
                    ],
                    by_pressure: [strength.by_pressure, damping.by_pressure],
                    by_microturbulence: [stirring, damping.value * stirring, stirring],
                };
            }
        }
    }

    fn choose_stencils(&mut self, depths: &Depths, lines: usize) {
        let jumps = |above: &LineLayer, below: &LineLayer| {
            let moved = (above.shift / above.narrowness - below.shift / below.narrowness) * above.narrowness;
            let (one, other) = (above.strength + 1.0, below.strength + 1.0);
            moved.abs() + (above.splitting - below.splitting).abs() > 1.0
                || one.max(other) > STEEPEST * one.min(other)
        };
        self.stencils.clear();
        self.slab_sources.clear();
        for choices in &depths.stencils {
            let reach = &self.lines[choices[0].first * lines..][..STENCIL * lines];
            let is_rough = reach.iter().zip(&reach[lines..]).any(|(above, below)| jumps(above, below));
            let stencil = choices[usize::from(is_rough)];
            let sources = self.common[stencil.first..].iter().zip(stencil.source);
            self.slab_sources.push(sources.map(|(layer, weight)| layer.source.value * weight).sum());
            self.stencils.push(stencil);
        }
    }
}
