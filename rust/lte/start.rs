//! An inversion: trial fits from several starts on a coarse grid, and then the fit itself.

use std::ops::Range;

use super::depths::Depths;
use super::fit::{Effort, Fit, Fitter, State};
use super::forward::{Forward, Setup};
use super::least_squares::Observation;
use super::model::{INCLINATION, Model, TEMPERATURE, VELOCITY, quantity_of, row_of};
use super::nodes::{Direction, balanced, copy_shared_rows, directions, unclip};
use super::seed::Seed;

/// How many of the surveyed fields are always fitted, beside the guess.
const RESTARTS: usize = 2;
/// A fit that leaves more than this share of the polarisation unexplained is poor.
const POOR: f64 = 0.03;
/// Within this many degrees of the line of sight, the azimuth no longer steers a field.
const POLE: f64 = 5.0;
/// In km/s: how far apart two components are tried.
const SEPARATION: f64 = 2.5;

/// How many times cheaper a draft must be, to take over from a fit on the fine grids.
const DRAFT_SAVING: usize = 4;
/// A draft's error changes along the way, so it cannot guide a fit whose misfit is this many times smaller.
const DRAFT_TRUST: f64 = 25.0;

const TRIAL: Effort = Effort { steps: 12, tolerance: 10.0, damping: 1e-2 };
const APPROACH: Effort = Effort { steps: 25, tolerance: 2.0, damping: 1e-3 };
const DIRECT: Effort = Effort { steps: 15, tolerance: 5.0, damping: 1e-2 };
const FINAL: Effort = Effort { steps: 60, tolerance: 0.25, damping: 1e-3 };

/// Adds splines with these counts to `start`. If it `is_near`, the fit descends from there and tries no
/// other.
pub fn invert(
    forward: &mut dyn Forward,
    pixel: (&Setup, &Observation),
    depths: &Depths,
    counts: &[i64],
    mut start: Model,
    is_near: bool,
) -> Option<Fit> {
    copy_shared_rows(counts, &mut start);
    let mut fitter = Fitter::new(pixel, depths, directions(counts, &depths.log_tau), balanced(counts));
    unclip(&mut start, &fitter.directions);
    if !is_near {
        explore(forward, &fitter, counts, &mut start);
    }
    let mut state = fitter.begin(forward, start);
    let steps = FINAL.steps.saturating_sub(shortcut(forward, &mut fitter, &mut state)).max(DIRECT.steps);
    fitter.descend(forward, &mut state, Effort { steps, ..FINAL });
    fitter.finish(state)
}

/// Descends on the coarse grids, with their error at `state` taken out. Returns how many steps that saved.
///
/// Going there and back costs nearly two fine steps, so it pays only for a long way and a cheap draft.
fn shortcut(forward: &mut dyn Forward, fine: &mut Fitter, state: &mut State) -> usize {
    let stride = fine.depths.draft_stride();
    let points =
        |is_draft| fine.setup.windows.iter().map(|window| window.grid(is_draft).points).sum::<usize>();
    let resolves = |direction: &Direction| 3 * direction.count * stride <= 2 * fine.depths.len();
    let is_cheap = DRAFT_SAVING * points(true) <= stride * points(false);
    if !(is_cheap
        && fine.directions.iter().all(resolves)
        && fine.can_gain(state, DIRECT.tolerance, FINAL.damping * state.chi_square))
    {
        return 0;
    }
    let depths = fine.depths.draft(stride);
    let (mut model, mut rough) = (state.model.thinned(stride), vec![]);
    let mut coarse = fine.thinned(&depths, stride, &fine.directions);
    coarse.spectra(forward, &mut model, false).append_column(0, &mut rough);
    let least_misfit = fine.observation.distance(&rough, &state.profiles) / DRAFT_TRUST;
    if state.chi_square < least_misfit {
        return 0;
    }
    let observation = fine.observation.as_seen_by(&rough, &state.profiles);
    coarse.observation = &observation;
    let (mut sketch, mut trial) = (coarse.begin(forward, model), state.clone());
    let steps = coarse.descend(forward, &mut sketch, FINAL);
    if sketch.chi_square < least_misfit {
        return 0;
    }
    fine.take(forward, &mut trial, &sketch.amounts);
    if trial.chi_square < state.chi_square {
        *state = trial;
        return steps;
    }
    0
}

/// Moves `start` into the deepest valley that is found. Every move is one that the nodes could make too.
fn explore(forward: &mut dyn Forward, fine: &Fitter, counts: &[i64], start: &mut Model) {
    let log_tau = &fine.depths.log_tau;
    let stride = fine.depths.draft_stride();
    let depths = fine.depths.draft(stride);
    let fewest = |(row, &count): (usize, &i64)| {
        count.min(if matches!(quantity_of(row), Some((_, TEMPERATURE))) { 2 } else { 1 })
    };
    let simple = directions(&counts.iter().enumerate().map(fewest).collect::<Vec<_>>(), log_tau);
    let mut fitter = fine.thinned(&depths, stride, &simple);
    let guess = Seed { shifts: vec![0.0; simple.len()], model: start.thinned(stride) };
    let (best, unfitted) = best_start(forward, &mut fitter, guess);
    let mut fitter = fine.thinned(&depths, stride, &fine.directions);
    let mut approach = |fitter: &mut Fitter, seed: Seed, effort| {
        let mut state = fitter.begin(forward, seed.model);
        fitter.descend(forward, &mut state, effort);
        (seed.shifts, state)
    };
    let mut best = approach(&mut fitter, best, APPROACH);
    // A fit without gradients can mimic them in ways that lead astray, so try without that fit too.
    for seed in unfitted.into_iter().filter(|_| simple.len() < fine.directions.len()) {
        if verdict(&fitter, &best.1, 0..4) != Verdict::Noise {
            let other = approach(&mut fitter, seed, DIRECT);
            best = if other.1.chi_square < best.1.chi_square { other } else { best };
        }
    }
    let moves = simple.iter().zip(best.0).chain(fine.directions.iter().zip(best.1.amounts));
    moves.for_each(|(direction, amount)| direction.add_to(start, amount));
}

/// The best fit with few nodes, and the most promising starts as they were before it.
fn best_start(forward: &mut dyn Forward, fitter: &mut Fitter, mut guess: Seed) -> (Seed, Vec<Seed>) {
    let components = 0..guess.model.components();
    guess.match_intensity(forward, fitter);
    let mut best = guess.clone().fitted(forward, fitter, TRIAL);
    let (mut reserve, mut unfitted) = (vec![], vec![]);
    for component in components.clone() {
        let mut seeds = guess.survey(forward, fitter, component);
        reserve.extend(seeds.drain(RESTARTS.min(seeds.len())..));
        unfitted.extend(seeds.iter().cloned());
        improve(forward, fitter, &mut best, seeds);
    }
    if verdict(fitter, &best.1, 1..4) == Verdict::Poor {
        improve(forward, fitter, &mut best, reserve.into_iter().take(RESTARTS));
    }
    for component in components.clone() {
        let row = row_of(component, INCLINATION);
        let is_at_pole = fitter.has_nodes(row) && (best.0.middle(row) - 90.0).abs() > 90.0 - POLE;
        if is_at_pole || verdict(fitter, &best.1, 1..4) == Verdict::Poor {
            let seeds = best.0.survey(forward, fitter, component);
            improve(forward, fitter, &mut best, seeds.into_iter().take(1));
        }
    }
    for component in components.clone().filter(|_| components.len() > 1) {
        for speed in [-SEPARATION, SEPARATION] {
            if verdict(fitter, &best.1, 1..4) == Verdict::Poor {
                let mut moved = guess.clone();
                moved.shift(fitter, row_of(component, VELOCITY), speed);
                let seeds = moved.survey(forward, fitter, component);
                improve(forward, fitter, &mut best, seeds.into_iter().take(1));
            }
        }
    }
    (best.0, unfitted)
}

fn improve(
    forward: &mut dyn Forward,
    fitter: &mut Fitter,
    best: &mut (Seed, State),
    seeds: impl IntoIterator<Item = Seed>,
) {
    for seed in seeds {
        let trial = seed.fitted(forward, fitter, TRIAL);
        if trial.1.chi_square < best.1.chi_square || best.1.chi_square.is_nan() {
            *best = trial;
        }
    }
}

/// What a fit leaves of some Stokes parameters. It is judged by its smoothness, since sigmas may be mere
/// weights.
#[derive(PartialEq)]
enum Verdict {
    Noise,
    Fair,
    Poor,
}

fn verdict(fitter: &Fitter, state: &State, judged: Range<usize>) -> Verdict {
    let (observation, samples) = (fitter.observation, state.profiles.len() / 4);
    let (mut all, mut smooth, mut signal) = (0.0, 0.0, 0.0);
    for (stokes, model) in
        state.profiles.chunks(samples).enumerate().filter(|(stokes, _)| judged.contains(stokes))
    {
        all += observation.misfit(stokes, model.iter().copied());
        smooth += observation.smooth_misfit(stokes, model.iter().copied());
        signal += observation.smooth_misfit(stokes, std::iter::repeat(0.0));
    }
    if smooth <= 2.5 * all / (samples as f64).sqrt() {
        Verdict::Noise
    } else if smooth <= POOR * signal {
        Verdict::Fair
    } else {
        Verdict::Poor
    }
}
