//! The Levenberg-Marquardt fit of one pixel.

use nalgebra::DMatrix;

use super::depths::Depths;
use super::forward::{Forward, Request, Setup, Spectra};
use super::least_squares::{Freedom, Observation, damped_step};
use super::model::{AZIMUTH, Model, PRESSURE, row_of, traits};
use super::nodes::Direction;

/// The most scales that a parameter moves in one step: at first, and after steps that went as predicted.
const REACH: (f64, f64) = (3.0, 12.0);
/// The least damping, over the misfit of one sample: a change of ten scales must gain as much as that.
pub const LEAST_DAMPING: f64 = 0.01;
const MOST_REJECTIONS: usize = 6;

/// How hard to try.
#[derive(Clone, Copy)]
pub struct Effort {
    pub steps: usize,
    /// The gain in chi-square that is worth a step, over the misfit of one sample.
    pub tolerance: f64,
    /// The first damping, over chi-square.
    pub damping: f64,
}

/// An atmosphere on the way. Its values may lie outside their ranges, and are clipped where they are used.
#[derive(Clone)]
pub struct State {
    pub model: Model,
    pub chi_square: f64,
    /// The corrections so far, along each direction.
    pub amounts: Vec<f64>,
    products: DMatrix<f64>,
    pub profiles: Vec<f64>,
}

struct Step {
    changes: Vec<f64>,
    /// The fall of chi-square in the linear model.
    gain: f64,
    /// The largest change, in scales.
    length: f64,
}

pub struct Fit {
    pub model: Model,
    pub errors: Model,
    /// By Stokes parameter, then by sample.
    pub profiles: Vec<f64>,
}

/// One pixel, one grid and one set of nodes.
pub struct Fitter<'a> {
    pub setup: &'a Setup,
    pub observation: &'a Observation<'a>,
    pub depths: &'a Depths,
    pub directions: Vec<Direction>,
    balanced: [bool; 2],
    /// The clipped model, and the directions without the depths at which they are clipped.
    clipped: Model,
    masked: Vec<Direction>,
    scratch: Vec<f64>,
}

impl<'a> Fitter<'a> {
    pub fn new(
        (setup, observation): (&'a Setup, &'a Observation<'a>),
        depths: &'a Depths,
        directions: Vec<Direction>,
        balanced: [bool; 2],
    ) -> Self {
        let (clipped, masked) = (Model::default(), directions.clone());
        Fitter { setup, observation, depths, directions, balanced, clipped, masked, scratch: vec![] }
    }

    pub fn has_nodes(&self, row: usize) -> bool {
        self.directions.iter().any(|direction| direction.row == row)
    }

    /// The same fit on `depths`, which are every `stride`-th of ours, with some `directions` on ours.
    pub fn thinned(&self, depths: &'a Depths, stride: usize, directions: &[Direction]) -> Self {
        let thinned = directions.iter().map(|direction| direction.thinned(stride)).collect();
        Fitter::new((self.setup, self.observation), depths, thinned, self.balanced)
    }

    /// Rows without nodes are not clipped: they stay as the user gave them.
    fn clip(&mut self, model: &Model) {
        self.clipped.assign(model);
        for (direction, masked) in self.directions.iter().zip(&mut self.masked) {
            let ((low, high), values) = (traits(direction.row).range, model.row(direction.row));
            for ((masked, &weight), value) in masked.weights.iter_mut().zip(&direction.weights).zip(values) {
                *masked = if (low..=high).contains(value) { weight } else { 0.0 };
            }
        }
        for direction in self.directions.chunk_by(|one, other| one.row == other.row).map(|nodes| &nodes[0]) {
            let (low, high) = traits(direction.row).range;
            for row in direction.rows() {
                self.clipped.row_mut(row).iter_mut().for_each(|value| *value = value.clamp(low, high));
            }
        }
    }

    /// The profiles of `model`, which is left with its pressure in equilibrium.
    pub fn spectra<'f>(
        &mut self,
        forward: &'f mut dyn Forward,
        model: &mut Model,
        slopes: bool,
    ) -> &'f Spectra {
        self.clip(model);
        let directions = if slopes { &self.masked[..] } else { &[] };
        let (depths, balanced, wanted) = (self.depths, self.balanced, self.observation.wanted);
        let spectra =
            forward.evaluate(self.setup, Request { depths, balanced, directions, wanted }, &mut self.clipped);
        for component in (0..model.components()).filter(|&component| balanced[component]) {
            model.row_mut(row_of(component, PRESSURE)).copy_from_slice(self.clipped.of(component, PRESSURE));
        }
        spectra
    }

    /// Lifts quantities that lie wholly at a bound, where the fit could not see them.
    pub fn begin(&mut self, forward: &mut dyn Forward, mut model: Model) -> State {
        let mut amounts = vec![];
        for nodes in self.directions.chunk_by(|one, other| one.row == other.row) {
            let (traits, (least, most)) = (traits(nodes[0].row), model.extremes(nodes[0].row));
            let lift = (traits.range.0 + traits.margin - most).max(0.0)
                + (traits.range.1 - traits.margin - least).min(0.0);
            nodes.iter().for_each(|direction| direction.add_to(&mut model, lift));
            amounts.extend(nodes.iter().map(|_| lift));
        }
        let (products, profiles) = (DMatrix::zeros(0, 0), vec![]);
        let mut state = State { model, chi_square: f64::NAN, amounts, products, profiles };
        self.linearise(forward, &mut state);
        state
    }

    fn linearise(&mut self, forward: &mut dyn Forward, state: &mut State) {
        let spectra = self.spectra(forward, &mut state.model, true);
        state.products = self.observation.products(spectra, self.directions.len(), &mut self.scratch);
        state.chi_square = state.products[(0, 0)];
        state.profiles.clear();
        spectra.append_column(0, &mut state.profiles);
    }

    fn freedoms(&self, state: &State) -> Vec<Freedom> {
        self.directions.iter().map(|direction| Freedom::new(direction, &state.model)).collect()
    }

    /// A step from `state` of at most `reach` scales, for which `damping` is raised as far as needed.
    fn plan(&self, state: &State, damping: &mut f64, reach: f64) -> Option<Step> {
        let freedoms = self.freedoms(state);
        loop {
            let (step, gain) = damped_step(&state.products, &freedoms, *damping)?;
            let length =
                step.iter().zip(&freedoms).map(|(step, way)| step.abs() / way.scale).fold(0.0, f64::max);
            if length <= reach || *damping > 1e6 * state.chi_square {
                let changes = step.iter().zip(&freedoms).map(|(&step, way)| way.change(step)).collect();
                return Some(Step { changes, gain, length });
            }
            *damping *= (length / reach).clamp(1.3, 3.0);
        }
    }

    pub fn take(&mut self, forward: &mut dyn Forward, state: &mut State, changes: &[f64]) {
        for ((direction, amount), change) in self.directions.iter().zip(&mut state.amounts).zip(changes) {
            direction.add_to(&mut state.model, *change);
            *amount += change;
        }
        self.linearise(forward, state);
    }

    /// Whether the linear model, with no more than `damping`, sees `tolerance` misfits of a sample to gain.
    pub fn can_gain(&self, state: &State, tolerance: f64, damping: f64) -> bool {
        let worthwhile = tolerance * self.observation.level(state.chi_square);
        damped_step(&state.products, &self.freedoms(state), damping.min(worthwhile))
            .is_some_and(|(_, gain)| gain >= worthwhile)
    }

    /// Returns how many steps it tried.
    pub fn descend(&mut self, forward: &mut dyn Forward, state: &mut State, effort: Effort) -> usize {
        let (mut damping, mut reach) = (effort.damping * state.chi_square, REACH.0);
        let mut trial = state.clone();
        let (mut rejections, mut small_gains, mut relief) = (0, 0, 0.2);
        for done in 0..effort.steps {
            let level = self.observation.level(state.chi_square);
            let worthwhile = effort.tolerance * level;
            damping = damping.max(LEAST_DAMPING * level);
            if !self.can_gain(state, effort.tolerance, damping) {
                return done;
            }
            let Some(step) = self.plan(state, &mut damping, reach) else { return done };
            trial.model.assign(&state.model);
            trial.amounts.clone_from(&state.amounts);
            self.take(forward, &mut trial, &step.changes);
            let agreement = (state.chi_square - trial.chi_square) / step.gain;
            // A step along a curved valley climbs its wall, and a second one from there often lands lower.
            if agreement <= 0.0
                && let Some(second) = self.plan(&trial, &mut (3.0 * damping), reach)
                && trial.chi_square - second.gain < state.chi_square - 0.3 * step.gain
            {
                self.take(forward, &mut trial, &second.changes);
            }
            let gain = state.chi_square - trial.chi_square;
            if gain > 0.0 {
                std::mem::swap(state, &mut trial);
                if agreement > 0.75 {
                    damping *= relief;
                    (relief, reach) =
                        (f64::max(0.6 * relief, 0.1), (2.0 * step.length).clamp(reach, REACH.1));
                } else {
                    damping *= if gain > 0.4 * step.gain { 0.8 } else { 2.0 };
                }
                small_gains = if gain < 0.3 * worthwhile { small_gains + 1 } else { 0 };
                rejections = 0;
            } else {
                rejections += 1;
                damping *= 1.0 + 3.0 * rejections as f64;
                (relief, reach) = (0.5, (0.6 * step.length).min(reach));
            }
            if small_gains == 3 || rejections == MOST_REJECTIONS {
                return done + 1;
            }
        }
        effort.steps
    }

    /// None if the profiles are not finite.
    pub fn finish(&mut self, state: State) -> Option<Fit> {
        let count = self.directions.len();
        let variance =
            (state.chi_square / self.observation.count.saturating_sub(count).max(1) as f64).max(1.0);
        let mut curvature = state.products.view((1, 1), (count, count)) / variance;
        for (place, direction) in self.directions.iter().enumerate() {
            // What the profiles say nothing about gets an error of a hundred scales.
            curvature[(place, place)] += (100.0 * traits(direction.row).scale).powi(-2);
        }
        let covariance = curvature.cholesky().filter(|_| state.chi_square.is_finite())?.inverse();
        let mut errors = Model { values: vec![0.0; state.model.values.len()], depths: state.model.depths };
        for (one, first) in self.directions.iter().enumerate() {
            for (other, second) in self.directions.iter().enumerate().filter(|(_, way)| way.row == first.row)
            {
                for row in first.rows() {
                    for (depth, sum) in errors.row_mut(row).iter_mut().enumerate() {
                        *sum += covariance[(one, other)]
                            * f64::from(first.weights[depth] * second.weights[depth]);
                    }
                }
            }
        }
        errors.values.iter_mut().for_each(|error| *error = error.max(0.0).sqrt());
        self.clip(&state.model);
        let mut model = self.clipped.clone();
        for row in (0..model.components()).map(|component| row_of(component, AZIMUTH)) {
            if self.directions.iter().any(|direction| direction.rows().any(|moved| moved == row)) {
                let turns = (model.row(row)[model.depths / 2] / 180.0).floor();
                model.row_mut(row).iter_mut().for_each(|azimuth| *azimuth -= 180.0 * turns);
            }
        }
        Some(Fit { model, errors, profiles: state.profiles })
    }
}
