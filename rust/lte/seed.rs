//! Starting atmospheres made from the profiles.

use super::fit::{Effort, Fitter, State};
use super::forward::{Forward, Spectra};
use super::least_squares::Observation;
use super::model::{AZIMUTH, FIELD, INCLINATION, Model, TEMPERATURE, VELOCITY, row_of};
use super::{LIGHT_SPEED, SECOND_RADIATION};

const SURVEY_FIELDS: [f64; 6] = [100.0, 400.0, 900.0, 1600.0, 2500.0, 3600.0];
const SURVEY_INCLINATIONS: [f64; 3] = [25.0, 60.0, 82.0];

/// A starting atmosphere, and how far it lies from the guess along each direction.
#[derive(Clone)]
pub struct Seed {
    pub model: Model,
    pub shifts: Vec<f64>,
}

impl Seed {
    /// Adds a constant to a quantity, if it has nodes.
    pub fn shift(&mut self, fitter: &Fitter, row: usize, amount: f64) {
        for (direction, shift) in fitter.directions.iter().zip(&mut self.shifts) {
            if direction.row == row && amount.is_finite() {
                direction.add_to(&mut self.model, amount);
                *shift += amount;
            }
        }
    }

    /// Where a fit from here ends, and its state there.
    pub fn fitted(self, forward: &mut dyn Forward, fitter: &mut Fitter, effort: Effort) -> (Seed, State) {
        let mut state = fitter.begin(forward, self.model);
        fitter.descend(forward, &mut state, effort);
        let shifts = self.shifts.iter().zip(&state.amounts).map(|(shift, amount)| shift + amount).collect();
        (Seed { model: state.model.clone(), shifts }, state)
    }

    /// A row's value about where the lines form.
    pub fn middle(&self, row: usize) -> f64 {
        self.model.row(row)[self.model.depths * 3 / 5]
    }

    /// Matches the brightness and the centre of gravity of Stokes I.
    pub fn match_intensity(&mut self, forward: &mut dyn Forward, fitter: &mut Fitter) {
        let model: Vec<f64> = fitter.spectra(forward, &mut self.model, false).column(0, 0).collect();
        let mut intensities = fitter.observation.stokes(0).zip(model);
        let (mut warming, mut speed, mut windows) = (0.0, 0.0, 0.0);
        for window in &fitter.setup.windows {
            let samples = window.samples.iter().zip(intensities.by_ref());
            let used = samples.filter(|(_, ((_, weight), _))| *weight > 0.0);
            let (observed, model): (Vec<_>, Vec<_>) =
                used.map(|(&offset, ((value, _), model))| ((offset, value), (offset, model))).unzip();
            let ((observed_top, observed_centre), (top, centre)) = (outline(&observed), outline(&model));
            let temperature = self.middle(row_of(0, TEMPERATURE));
            let coolness = 1.0 - (observed_top / top).ln() * temperature * window.origin / SECOND_RADIATION;
            let changes = (temperature / coolness.max(0.7) - temperature, observed_centre - centre);
            if changes.0.is_finite() && changes.1.is_finite() {
                warming += changes.0;
                speed += changes.1 * LIGHT_SPEED / window.origin;
                windows += 1.0;
            }
        }
        for component in 0..self.model.components() {
            self.shift(fitter, row_of(component, TEMPERATURE), warming / windows);
            self.shift(fitter, row_of(component, VELOCITY), (speed / windows).clamp(-8.0, 8.0));
        }
    }

    /// For each strength of field, the direction that fits best. The best of them comes first.
    pub fn survey(&self, forward: &mut dyn Forward, fitter: &mut Fitter, component: usize) -> Vec<Seed> {
        let [field, inclination, azimuth] = [FIELD, INCLINATION, AZIMUTH].map(|name| row_of(component, name));
        let (turns, tilts) = (fitter.has_nodes(azimuth), fitter.has_nodes(inclination));
        let fields = if fitter.has_nodes(field) {
            &SURVEY_FIELDS[..]
        } else {
            &[self.middle(field)][..usize::from(tilts)]
        };
        let inclinations = if tilts { &SURVEY_INCLINATIONS[..] } else { &[self.middle(inclination)] };
        let mut found = vec![];
        for strength in fields {
            let mut best = (f64::INFINITY, self.clone());
            for tilt in inclinations {
                let mut seed = self.clone();
                seed.shift(fitter, field, strength - self.middle(field));
                seed.shift(fitter, inclination, tilt - self.middle(inclination));
                let observation = fitter.observation;
                let spectra = fitter.spectra(forward, &mut seed.model, false);
                for is_mirrored in [false, true].into_iter().filter(|&is_mirrored| tilts || !is_mirrored) {
                    let (misfit, turn) =
                        oriented(observation, spectra, self.middle(azimuth), is_mirrored, turns);
                    if misfit < best.0 {
                        best = (misfit, seed.clone());
                        best.1.shift(fitter, azimuth, turn);
                        best.1.shift(fitter, inclination, if is_mirrored { 180.0 - 2.0 * tilt } else { 0.0 });
                    }
                }
            }
            found.push(best);
        }
        found.sort_by(|one, other| one.0.total_cmp(&other.0));
        found.into_iter().map(|(_, seed)| seed).collect()
    }
}

/// The continuum of (offset, intensity) samples, and the centre of their deeper half.
fn outline(samples: &[(f64, f64)]) -> (f64, f64) {
    let mut sorted: Vec<f64> = samples.iter().map(|sample| sample.1).collect();
    sorted.sort_by(f64::total_cmp);
    let Some(&top) = sorted.get(sorted.len() * 9 / 10) else { return (f64::NAN, f64::NAN) };
    let level = top - 0.3 * (top - sorted[0]);
    let depth = |sample: &(f64, f64)| (level - sample.1).max(0.0);
    let moment: f64 = samples.iter().map(|sample| sample.0 * depth(sample)).sum();
    (top, moment / samples.iter().map(depth).sum::<f64>())
}

/// Chi-square for the field of `spectra` or its opposite polarity, and the turn of its azimuth that gives it.
///
/// Neither needs a synthesis: a turn rotates Q and U, and the other polarity changes the signs of V and,
/// in the frame of the field, of U.
fn oriented(
    observation: &Observation,
    spectra: &Spectra,
    azimuth: f64,
    mirror: bool,
    turns: bool,
) -> (f64, f64) {
    let (sign, (sin, cos)) = (if mirror { -1.0 } else { 1.0 }, (2.0 * azimuth.to_radians()).sin_cos());
    let linear = || {
        let both = spectra.column(0, 1).zip(spectra.column(0, 2));
        both.map(|(q, u)| (q * cos + u * sin, sign * (u * cos - q * sin)))
    };
    let (mut along, mut across) = (0.0, 0.0);
    for ((q, u), (seen_q, seen_u)) in linear().zip(observation.stokes(1).zip(observation.stokes(2))) {
        let (seen_q, seen_u) = (seen_q.0 * seen_q.1 * seen_q.1, seen_u.0 * seen_u.1 * seen_u.1);
        along += seen_q * q + seen_u * u;
        across += seen_u * q - seen_q * u;
    }
    let best = if turns { across.atan2(along) } else { 2.0 * azimuth.to_radians() };
    let (sin, cos) = best.sin_cos();
    let misfit = observation.misfit(0, spectra.column(0, 0))
        + observation.misfit(1, linear().map(|(q, u)| q * cos - u * sin))
        + observation.misfit(2, linear().map(|(q, u)| q * sin + u * cos))
        + observation.misfit(3, spectra.column(0, 3).map(|v| sign * v));
    (misfit, best.to_degrees() / 2.0 - azimuth)
}
