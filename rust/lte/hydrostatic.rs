//! Hydrostatic equilibrium, dP/dtau = g / kappa, by Newton's method on all depths at once.

use pulp::Simd;

use super::depths::Depths;
use super::dual::Sloped;
use super::forward::Setup;
use super::gas::{Conditions, Gas};
use super::model::LN_PRESSURE_RANGE;
use super::opacity::OPACITY_UNIT;
use crate::numerics::pack::Pack;
use crate::numerics::vector::with_features;

/// At the solar surface, in cm/s2.
const GRAVITY: f64 = 2.7414e4;
/// A last step this small in ln Pe leaves an error of about its square.
const TOLERANCE: f32 = 2e-3;
const MOST_STEPS: usize = 40;

/// The trapezoid rule in ln tau, linearised: the pressure that the column above asks for is a running sum.
#[derive(Default)]
pub struct Column {
    /// The logarithm of the gas pressure.
    pub ln_gas: Vec<Sloped>,
    /// The reference opacity, in `OPACITY_UNIT`.
    pub opacity: Vec<Sloped>,
    /// The pressure that the hydrogen nuclei would exert as free particles.
    pub nuclei: Vec<f32>,
    /// dP / d ln tau.
    load: Vec<Sloped>,
    /// The pressure of the column above each depth.
    weight: Vec<f32>,
    step: Vec<f32>,
    /// Whether the top has its gas pressure given, and not its electron pressure.
    holds_gas: bool,
}

/// The lanes from `start` on, with the last value repeated beyond the end.
#[inline(always)]
pub fn gather<S: Simd>(simd: S, values: &[f64], start: usize) -> Pack<S> {
    let mut pack = Pack::splat(simd, 0.0);
    for (lane, value) in pack.lanes_mut().iter_mut().enumerate() {
        *value = values[(start + lane).min(values.len() - 1)] as f32;
    }
    pack
}

impl Column {
    pub fn weigh<S: Simd>(&mut self, simd: S, setup: &Setup, temperature: &[f64], ln_electrons: &[f64]) {
        self.ln_gas.clear();
        self.opacity.clear();
        self.nuclei.clear();
        with_features(
            simd,
            #[inline(always)]
            || {
                for start in (0..temperature.len()).step_by(Pack::<S>::LANES) {
                    let at =
                        Conditions::new(gather(simd, temperature, start), gather(simd, ln_electrons, start));
                    let gas = Gas::new(&setup.mixture, &at);
                    let (ln_gas, opacity) = (gas.total.ln(), setup.reference.opacity(&at, &gas));
                    for lane in 0..Pack::<S>::LANES.min(temperature.len() - start) {
                        self.ln_gas.push(ln_gas.lane(lane));
                        self.opacity.push(opacity.lane(lane));
                        self.nuclei.push(gas.nuclei.lane(lane).value);
                    }
                }
            },
        );
    }

    /// Replaces `ln_electrons` by its equilibrium. A `top_pressure` of 0 keeps its first value.
    pub fn balance<S: Simd>(
        &mut self,
        simd: S,
        setup: &Setup,
        depths: &Depths,
        top_pressure: f64,
        temperature: &[f64],
        ln_electrons: &mut [f64],
    ) {
        self.holds_gas = top_pressure > 0.0;
        let gravity = (setup.mu * GRAVITY * setup.mixture.grams / OPACITY_UNIT) as f32;
        let mut step = std::mem::take(&mut self.step);
        for _ in 0..MOST_STEPS {
            self.weigh(simd, setup, temperature, ln_electrons);
            self.load.clear();
            self.load.extend(self.opacity.iter().zip(&depths.tau).map(|(opacity, tau)| {
                let value = gravity * tau / opacity.value;
                let slope = -value / opacity.value;
                Sloped {
                    value,
                    by_temperature: slope * opacity.by_temperature,
                    by_pressure: slope * opacity.by_pressure,
                }
            }));
            let mut weight = if self.holds_gas { top_pressure as f32 } else { self.ln_gas[0].value.exp() };
            self.weight.clear();
            self.weight.push(weight);
            for (half, load) in depths.half_steps.iter().zip(self.load.windows(2)) {
                weight += half * (load[0].value + load[1].value);
                self.weight.push(weight);
            }
            self.solve(|depth| (self.weight[depth].ln() - self.ln_gas[depth].value, 0.0), depths, &mut step);
            for (value, step) in ln_electrons.iter_mut().zip(&step) {
                let (low, high) = LN_PRESSURE_RANGE;
                *value = (*value + f64::from(step.clamp(-2.0, 2.0))).clamp(low, high);
            }
            if !step.iter().any(|step| step.abs() > TOLERANCE) {
                break;
            }
        }
        self.step = step;
    }

    /// The change of ln Pe that keeps the last equilibrium when the temperature changes by `warming`.
    pub fn follow(&self, depths: &Depths, warming: &[f32], change: &mut Vec<f32>) {
        self.solve(|depth| (0.0, warming[depth]), depths, change);
    }

    /// Solves the linearised balance, given each depth's shortfall of ln P and change of temperature.
    fn solve(&self, forcing: impl Fn(usize) -> (f32, f32), depths: &Depths, change: &mut Vec<f32>) {
        change.clear();
        let (top, (shortfall, warming)) = (self.ln_gas[0], forcing(0));
        let mut step = 0.0;
        let mut added = self.weight[0] * top.by_temperature * warming;
        if self.holds_gas {
            (step, added) = ((shortfall - top.by_temperature * warming) / top.by_pressure, 0.0);
        }
        change.push(step);
        let mut last_load = self.load[0].by_temperature * warming + self.load[0].by_pressure * step;
        for (depth, half) in (1..).zip(&depths.half_steps) {
            let (gas, load, weight) = (self.ln_gas[depth], self.load[depth], self.weight[depth]);
            let (shortfall, warming) = forcing(depth);
            let inverse = 1.0 / (weight * gas.by_pressure - half * load.by_pressure);
            added += half * (last_load + load.by_temperature * warming);
            step = (added + weight * (shortfall - gas.by_temperature * warming)) * inverse;
            added += half * load.by_pressure * step;
            last_load = load.by_temperature * warming + load.by_pressure * step;
            change.push(step);
        }
    }
}
