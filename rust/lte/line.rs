//! A spectral line's strength and damping.

use std::f64::consts::PI;

use pulp::Simd;

use super::dual::Dual;
use super::gas::{Conditions, Element, Gas, HYDROGEN_EV, Mixture, PER_EV};
use super::opacity::OPACITY_UNIT;
use super::zeeman::{Group, pattern};
use super::{ATOMIC_MASS, BOLTZMANN, KELVIN_PER_EV, SECOND_RADIATION};

/// sqrt(pi) e^2 / (m c)
const ABSORPTION: f64 = 0.014_973_6;
/// The classical radiative width times the wavelength squared.
const RADIATIVE: f64 = 0.222_33;
/// The mass and the polarisability (in cubic Bohr radii) of H, He and H2.
const PERTURBERS: [(f64, f64); 3] = [(1.008, 4.5), (4.003, 1.38), (2.016, 5.4)];
/// (5/2) e^2 alpha(H) a0^2 / hbar: Unsold's C6 for a unit change of n^4 / Z^2.
const UNSOLD_C6: f64 = 1.021_28e-32;
/// Unsold's lowering of an ionisation energy is this times the cube root of the electron density, in eV.
const LOWERING: f32 = 6.96e-7;
/// The Lorentz unit in km/s, for 1 G at 1 A.
const LORENTZ: f64 = 1.399_624e-7;

pub struct Transition {
    pub element: Element,
    /// 0 is neutral.
    pub stage: usize,
    pub wavelength: f64,
    /// In eV.
    pub excitation: f64,
    pub log_gf: f64,
    /// J and the Lande factor.
    pub lower: (f64, f64),
    pub upper: (f64, f64),
    /// Anstee & O'Mara's exponent and cross-section. A cross-section of 0 selects Unsold's damping.
    pub alpha: f64,
    pub sigma: f64,
    pub unsold_factor: f64,
}

pub struct Line {
    element: Element,
    stage: usize,
    pub wavelength: f64,
    excitation: f32,
    ln_strength: f32,
    /// The square of the thermal speed at 1 K.
    pub thermal: f32,
    /// The Lorentzian half width in km/s: natural, and for 1 dyn/cm2 of each perturber at 5000 K.
    natural: f32,
    collisional: [f32; 3],
    /// The power of temperature in the collisional width, at constant pressure.
    warming: f32,
    /// km/s for 1 G.
    pub lorentz: f32,
    /// Pi, blue and red.
    pub groups: [Group; 3],
}

impl Line {
    pub fn new(line: &Transition) -> Self {
        let centimetres = line.wavelength * 1e-8;
        // A collisional full width is `rate` n v^(1 - alpha), at the mean relative speed v.
        let (rate, alpha) = if line.sigma > 0.0 {
            let average = (4.0 / PI).powf(line.alpha / 2.0) * libm::tgamma(2.0 - line.alpha / 2.0);
            (2.0 * average * line.sigma * 1e6f64.powf(line.alpha), line.alpha)
        } else {
            (line.unsold_factor * 8.08 * unsold_c6(line).powf(0.4), 0.4)
        };
        let half_width = centimetres / (4.0 * PI * 1e5);
        let collisional = PERTURBERS.map(|(mass, polarisability)| {
            let inverse_mass = (1.0 / mass + 1.0 / line.element.mass) / ATOMIC_MASS;
            let speed = (8.0 * BOLTZMANN * 5000.0 * inverse_mass / PI).sqrt();
            let attraction = (polarisability / PERTURBERS[0].1).powf(0.4);
            (half_width * rate * attraction * speed.powf(1.0 - alpha) / (BOLTZMANN * 5000.0)) as f32
        });
        let strength = ABSORPTION * centimetres * line.element.abundance / (1e5 * OPACITY_UNIT);
        Line {
            element: line.element,
            stage: line.stage,
            wavelength: line.wavelength,
            excitation: line.excitation as f32,
            ln_strength: (strength.ln() + line.log_gf * std::f64::consts::LN_10) as f32,
            thermal: (2.0 * BOLTZMANN / (line.element.mass * ATOMIC_MASS) / 1e10) as f32,
            natural: (half_width * RADIATIVE / (centimetres * centimetres)) as f32,
            collisional,
            warming: (-0.5 - alpha / 2.0) as f32,
            lorentz: (LORENTZ * line.wavelength) as f32,
            groups: pattern(line.lower, line.upper),
        }
    }

    /// The logarithm of the opacity in front of the Voigt function, for a Doppler width of 1 km/s and
    /// without stimulated emission.
    #[inline(always)]
    pub fn ln_opacity<S: Simd>(&self, at: &Conditions<S>) -> Dual<S> {
        let lowering =
            ((at.ln_electrons + at.ln_density()) * (1.0 / 3.0)).exp() * at.theta * (LOWERING * PER_EV);
        let first = at.ln_ionisation(&self.element, 0) + lowering;
        let second = at.ln_ionisation(&self.element, 1) + lowering * 2.0;
        let ln_all = (first.exp() * (second.exp() + 1.0) + 1.0).ln();
        let ln_share = if self.stage == 0 { ln_all * -1.0 } else { first - ln_all };
        ln_share - at.ln_partition(&self.element, self.stage)
            + at.theta * (-PER_EV * self.excitation)
            + self.ln_strength
    }

    /// The Lorentzian half width in km/s.
    #[inline(always)]
    pub fn damping<S: Simd>(&self, mixture: &Mixture, at: &Conditions<S>, gas: &Gas<S>) -> Dual<S> {
        let [atoms, helium, molecules] = self.collisional;
        let collisions =
            gas.atoms * atoms + gas.nuclei * (helium * mixture.helium) + gas.molecules * molecules;
        collisions * (at.warmth * self.warming).exp() + self.natural
    }
}

fn unsold_c6(line: &Transition) -> f64 {
    let (charge, limit) = ((line.stage + 1) as f64, f64::from(line.element.ionisation[line.stage]));
    let upper = line.excitation + SECOND_RADIATION / KELVIN_PER_EV / line.wavelength;
    // A level at or above the limit belongs to an excited core: take it to be bound by 0.5 eV, near n = 5.
    let size = |energy: f64| (f64::from(HYDROGEN_EV) * charge / (limit - energy).max(0.5)).powi(2);
    UNSOLD_C6 * (size(upper) - size(line.excitation))
}
