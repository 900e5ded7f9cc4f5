//! Continuum opacity. Scattering counts as absorption.

use pulp::Simd;

use super::dual::Dual;
use super::gas::{Conditions, Gas, HYDROGEN_EV, PER_EV, THETA_KELVIN};
use super::{BOLTZMANN, SECOND_RADIATION};

/// Opacities are in this many cm2 for each hydrogen nucleus, which keeps them in the range of singles.
pub const OPACITY_UNIT: f64 = 1e-26;
/// The wavelength of the scale of optical depth.
pub const REFERENCE_WAVELENGTH: f64 = 5000.0;

/// The edge of H- in microns, and the fit of its photodetachment (John 1988, table 2).
const H_MINUS_EDGE: f64 = 1.6419;
const H_MINUS_BOUND: [f64; 6] = [152.519, 49.534, -118.858, 92.536, -34.194, 4.982];
/// John 1988, table 3a. Rows go with theta^(3/2) to theta^(7/2), columns with microns^2, 1, ..., microns^-4.
const H_MINUS_FREE: [[f64; 6]; 5] = [
    [2483.346, 285.827, -2054.291, 2827.776, -1341.537, 208.952],
    [-3449.889, -1158.382, 8746.523, -11485.632, 5303.609, -812.939],
    [2200.040, 2427.719, -13651.105, 16755.524, -7510.494, 1132.738],
    [-696.271, -1841.400, 8624.970, -10051.530, 4400.067, -655.020],
    [88.283, 444.517, -1863.864, 2095.288, -901.788, 132.985],
];
const LYMAN_EDGE: f64 = 911.753;
/// Levels of hydrogen that are summed one by one. The higher ones join the free-free integral.
const LEVELS: usize = 3;
const THOMSON: f64 = 6.652_459e-25;

/// What depends on the wavelength alone.
pub struct Continuum {
    /// h nu / kT at theta = 1.
    pub photon: f32,
    h_minus_bound: f32,
    /// A polynomial in sqrt(theta) - 1: about theta = 1 its terms do not cancel.
    h_minus_free: [f32; 5],
    /// Each term's factor, and its excitation in eV.
    hydrogen: [(f32, f32); LEVELS + 1],
    /// ln of the H2+ coefficient, as a polynomial in theta.
    h2_plus: [f32; 3],
    h2_minus: [f32; 2],
    rayleigh: [f32; 2],
}

impl Continuum {
    pub fn new(wavelength: f64) -> Self {
        let microns = wavelength / 1e4;
        let excess = (1.0 / microns - 1.0 / H_MINUS_EDGE).max(0.0).sqrt();
        let shape = H_MINUS_BOUND.iter().rev().fold(0.0, |sum, term| sum * excess + term);
        let detachment = 1e-18 * (microns * excess).powi(3) * shape;
        let mut free = H_MINUS_FREE.map(|row| {
            let inverse = row[1..].iter().rev().fold(0.0, |sum, term| sum / microns + term);
            1e-29 / OPACITY_UNIT * (row[0] * microns * microns + inverse)
        });
        for done in 0..free.len() {
            for power in (done..free.len() - 1).rev() {
                free[power] += free[power + 1];
            }
        }
        // Kramers' law, with the Gaunt factors of Seaton (1960) for the bound levels.
        let kramers = 1.0447e-26 / OPACITY_UNIT * wavelength.powi(3);
        let (energy, ionisation) = (LYMAN_EDGE / wavelength, f64::from(HYDROGEN_EV));
        let hydrogen = std::array::from_fn(|place| {
            let n = (1.0 / energy).sqrt().ceil() + place as f64 - if place == LEVELS { 0.5 } else { 0.0 };
            let (root, bound) = (energy.cbrt(), 1.0 / (n * n * energy));
            let gaunt = 1.0 + 0.1728 * root * (1.0 - 2.0 * bound)
                - 0.0496 * root * root * (1.0 - 2.0 / 3.0 * bound * (1.0 - bound));
            let weight =
                if place == LEVELS { 0.5 / (ionisation * f64::from(PER_EV)) } else { gaunt / n.powi(3) };
            ((kramers * weight) as f32, (ionisation * (1.0 - 1.0 / (n * n))) as f32)
        });
        // Fits to the tables of Bates (1952), within 6%, and of Bell (1980), within 4%.
        let waves = 1.0 / microns;
        let per_pressure = 1e-39 / OPACITY_UNIT * THETA_KELVIN.recip() / BOLTZMANN;
        let h2_plus_scale = per_pressure.ln() + 0.3590 + 0.2309 * waves.ln() - 0.4240 * waves;
        let h2_minus =
            [0.3383 - 0.0935 * waves, 0.0838 + 0.1654 * waves].map(|term| term * microns * microns);
        // Dalgarno (1962) for H, and Tarafdar & Vardya (1973) for H2.
        let square = wavelength.powi(-2);
        let rayleigh = [
            5.81e-13 * (1.0 + square * (2.452e6 + square * 4.801e12)),
            8.779e-13 + square * (1.323e-6 + square * 2.245),
        ];
        Continuum {
            photon: (SECOND_RADIATION / (wavelength * THETA_KELVIN)) as f32,
            h_minus_bound: (0.750 * THETA_KELVIN.powf(-2.5) * detachment / OPACITY_UNIT) as f32,
            h_minus_free: free.map(|term| term as f32),
            hydrogen,
            h2_plus: [h2_plus_scale, 0.5454 * waves, 0.1912 * waves].map(|term| term as f32),
            h2_minus: h2_minus.map(|term| term as f32),
            rayleigh: rayleigh.map(|term| (term * square * square / OPACITY_UNIT) as f32),
        }
    }

    /// The share of absorption that stimulated emission leaves.
    #[inline(always)]
    pub fn net_absorption<S: Simd>(&self, at: &Conditions<S>) -> Dual<S> {
        (at.theta * -self.photon).exp() * -1.0 + 1.0
    }

    #[inline(always)]
    pub fn opacity<S: Simd>(&self, at: &Conditions<S>, gas: &Gas<S>) -> Dual<S> {
        let (theta, root, net) = (at.theta, at.theta.sqrt(), self.net_absorption(at));
        let binding = (theta * (SECOND_RADIATION / (1e4 * H_MINUS_EDGE * THETA_KELVIN)) as f32).exp();
        let bound = theta * binding * net * self.h_minus_bound;
        let h_minus = (bound + (root + -1.0).polynomial(self.h_minus_free)) * theta * root * gas.electrons;
        let (factor, excitation) = self.hydrogen[LEVELS];
        let mut hydrogen = (theta * (-PER_EV * excitation)).exp() / theta * factor;
        for &(factor, excitation) in &self.hydrogen[..LEVELS] {
            hydrogen = hydrogen + (theta * (-PER_EV * excitation)).exp() * factor;
        }
        let h2_plus = (theta.polynomial(self.h2_plus) + theta.ln() * 1.8065).exp() * gas.protons;
        let by_atom = h_minus + hydrogen * net + h2_plus + self.rayleigh[0];
        let by_molecule = theta.polynomial(self.h2_minus) * gas.electrons + self.rayleigh[1];
        let thomson = gas.electrons * (THOMSON / OPACITY_UNIT) as f32;
        let share = gas.nuclei.recip();
        by_atom * (gas.atoms * share) + by_molecule * (gas.molecules * share) + thomson * share
    }
}
