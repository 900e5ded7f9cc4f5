//! The equation of state: what the gas holds at a given temperature and electron pressure (Mihalas 1967).

use pulp::Simd;

use super::dual::Dual;
use super::{ATOMIC_MASS, BOLTZMANN, KELVIN_PER_EV};
use crate::numerics::pack::Pack;

/// Theta is this over the temperature.
pub const THETA_KELVIN: f64 = 5040.0;
/// Energy over kT, for 1 eV at theta = 1.
pub const PER_EV: f32 = (KELVIN_PER_EV / THETA_KELVIN) as f32;
/// The fits of the partition functions are polynomials in ln(T / this).
const REFERENCE_KELVIN: f64 = 5000.0;
/// ln(12000 K / 5000 K), beyond which those fits are held constant.
const HOTTEST_FIT: f32 = 0.875;
/// ln[2 (2 pi m)^(3/2) (kT)^(5/2) / h^3] at the reference temperature.
const LN_SAHA: f32 = 20.887_667;
pub const HYDROGEN_EV: f32 = 13.598_43;
const H_MINUS_EV: f32 = 0.754;
/// log10[P(H)^2 / P(H2)] as a polynomial in theta (Tsuji 1973).
const H2_DISSOCIATION: [f32; 4] = [12.5335, -4.92516, 0.056191, -0.0032688];

#[derive(Clone, Copy)]
pub struct Element {
    /// Nuclei for each hydrogen nucleus.
    pub abundance: f64,
    /// In atomic units.
    pub mass: f64,
    /// In eV, of the first two stages.
    pub ionisation: [f32; 2],
    /// ln U of the first three stages, as polynomials in ln(T / 5000 K).
    pub partition: [[f32; 5]; 3],
}

pub struct Mixture {
    /// The elements that give a noticeable share of the free electrons.
    donors: Vec<Element>,
    /// These three are for each hydrogen nucleus.
    other_nuclei: f32,
    pub helium: f32,
    pub grams: f64,
}

impl Mixture {
    /// `elements` starts with hydrogen and helium.
    pub fn new(elements: &[Element]) -> Self {
        let others = &elements[1..];
        let metals: f64 = others[1..].iter().filter(|e| e.ionisation[0] < 9.0).map(|e| e.abundance).sum();
        // Rare elements count where they ionise first, in umbrae. Above 12 eV hydrogen outnumbers any.
        let is_donor = |element: &&Element| {
            let least = if element.ionisation[0] < 5.5 { 3e-6 } else { 2e-3 };
            element.ionisation[0] < 12.0 && element.abundance >= least * metals
        };
        Mixture {
            donors: others.iter().filter(is_donor).copied().collect(),
            other_nuclei: others.iter().map(|element| element.abundance).sum::<f64>() as f32,
            helium: others[0].abundance as f32,
            grams: elements.iter().map(|element| element.abundance * element.mass).sum::<f64>() * ATOMIC_MASS,
        }
    }
}

/// Temperature and electron pressure, in the forms that the formulas take.
#[derive(Clone, Copy)]
pub struct Conditions<S: Simd> {
    pub theta: Dual<S>,
    /// ln(T / 5000 K)
    pub warmth: Dual<S>,
    fitted_warmth: Dual<S>,
    pub ln_electrons: Dual<S>,
    /// ln(n+ / n) for an ion with no binding energy and no change of weight.
    ln_saha: Dual<S>,
}

impl<S: Simd> Conditions<S> {
    #[inline(always)]
    pub fn new(temperature: Pack<S>, ln_pressure: Pack<S>) -> Self {
        let (zero, one) = (temperature.filled(0.0), temperature.filled(1.0));
        let temperature = Dual { value: temperature, by_temperature: one, by_pressure: zero };
        let ln_electrons = Dual { value: ln_pressure, by_temperature: zero, by_pressure: one };
        let warmth = (temperature * (1.0 / REFERENCE_KELVIN) as f32).ln();
        let fitted_warmth =
            warmth.chain(warmth.value.clamp(-9.0, HOTTEST_FIT), one.where_below(warmth.value, HOTTEST_FIT));
        let theta = temperature.recip() * THETA_KELVIN as f32;
        Conditions {
            theta,
            warmth,
            fitted_warmth,
            ln_electrons,
            ln_saha: warmth * 2.5 + LN_SAHA - ln_electrons,
        }
    }

    #[inline(always)]
    pub fn ln_partition(&self, element: &Element, stage: usize) -> Dual<S> {
        self.fitted_warmth.polynomial(element.partition[stage])
    }

    /// Saha's ln(n+ / n) for the ionisation of `stage`, where 0 is neutral.
    #[inline(always)]
    pub fn ln_ionisation(&self, element: &Element, stage: usize) -> Dual<S> {
        let mut ratio = element.partition[stage + 1];
        for power in 0..ratio.len() {
            ratio[power] -= element.partition[stage][power];
        }
        self.ln_saha
            + self.fitted_warmth.polynomial(ratio)
            + self.theta * (-PER_EV * element.ionisation[stage])
    }

    /// The logarithm of the number density that exerts a pressure of 1 dyn/cm2.
    #[inline(always)]
    pub fn ln_density(&self) -> Dual<S> {
        self.warmth * -1.0 + -(BOLTZMANN * REFERENCE_KELVIN).ln() as f32
    }
}

/// Partial pressures.
#[derive(Clone, Copy)]
pub struct Gas<S: Simd> {
    pub electrons: Dual<S>,
    pub atoms: Dual<S>,
    pub protons: Dual<S>,
    pub molecules: Dual<S>,
    /// Of all hydrogen nuclei, were each a free particle.
    pub nuclei: Dual<S>,
    pub total: Dual<S>,
}

impl<S: Simd> Gas<S> {
    #[inline(always)]
    pub fn new(mixture: &Mixture, at: &Conditions<S>) -> Self {
        use std::f32::consts::{LN_2, LN_10};
        let electrons = at.ln_electrons.exp();
        let mut donated = electrons * 0.0;
        for donor in &mixture.donors {
            let ionised = ((at.ln_ionisation(donor, 0) * -1.0).exp() + 1.0).recip();
            donated = donated + ionised * donor.abundance as f32;
        }
        // H+, H- and H2 / P(H), each over neutral hydrogen.
        let positive = (at.ln_saha + at.theta * (-PER_EV * HYDROGEN_EV) + -LN_2).exp();
        let negative = (at.theta * (PER_EV * H_MINUS_EV) + -LN_2 - at.ln_saha).exp();
        let binding = (at.theta.polynomial(H2_DISSOCIATION) * -LN_10).exp();
        // The balance of charge is a quadratic in the pressure of neutral hydrogen.
        let single = positive + negative + 1.0;
        let linear = positive - negative + donated * single;
        let curvature = donated * binding * electrons * 8.0;
        let atoms = electrons * 2.0 / (linear + (linear * linear + curvature).sqrt());
        let molecules = atoms * binding * atoms;
        let nuclei = atoms * single + molecules * 2.0;
        let total = nuclei * (1.0 + mixture.other_nuclei) - molecules + electrons;
        Gas { electrons, atoms, protons: atoms * positive, molecules, nuclei, total }
    }
}
