//! What other counts of nodes would gain, by the linear model about a fit.

use nalgebra::{DMatrix, DVector};

use super::depths::Depths;
use super::fit::{Fitter, LEAST_DAMPING};
use super::forward::{Forward, Setup};
use super::least_squares::{Freedom, Observation, damped_step};
use super::model::{Model, PRESSURE, quantity_of};
use super::nodes::{Direction, balanced, directions, row_directions, unclip};

/// The linear model holds over a few scales only.
const DAMPING: f64 = 10.0 * LEAST_DAMPING;

/// A row with some count: its columns, and that of the part of its correction which they cannot make.
struct Basis {
    row: usize,
    count: i64,
    nodes: std::ops::Range<usize>,
    lost: Option<usize>,
}

/// The fall of chi-square from `fit`, which has `counts`, for each set of counts in `trials`.
///
/// It is NaN where a trial would switch hydrostatic equilibrium on or off, which is not a small change.
pub fn predicted_gains(
    forward: &mut dyn Forward,
    pixel: (&Setup, &Observation),
    depths: &Depths,
    (guess, mut fit): (&Model, Model),
    counts: &[i64],
    trials: &[i64],
) -> Vec<f64> {
    unclip(&mut fit, &directions(counts, &depths.log_tau));
    let (mut bases, mut all): (Vec<Basis>, Vec<Direction>) = (vec![], vec![]);
    for trial in trials.chunks(counts.len()) {
        for (row, &count) in trial.iter().enumerate() {
            if bases.iter().any(|basis| (basis.row, basis.count) == (row, count)) {
                continue;
            }
            let first = all.len();
            all.extend(row_directions(trial, row, &depths.log_tau));
            let nodes = first..all.len();
            let follows =
                quantity_of(row).is_some_and(|(part, name)| name == PRESSURE && balanced(counts)[part]);
            let lost = (count != counts[row] && count >= 0 && counts[row] > 0 && !follows).then(|| {
                let present =
                    row_directions(counts, row, &depths.log_tau).next().expect("the count is positive");
                all.push(Direction {
                    weights: leftover(&all[nodes.clone()], guess.row(row), fit.row(row)),
                    ..present
                });
                all.len() - 1
            });
            bases.push(Basis { row, count, nodes, lost });
        }
    }
    let mut fitter = Fitter::new(pixel, depths, all, balanced(counts));
    let spectra = fitter.spectra(forward, &mut fit, true);
    let products = pixel.1.products(spectra, fitter.directions.len(), &mut vec![]);
    let damping = DAMPING * pixel.1.level(products[(0, 0)]);
    let gain = |trial: &[i64]| {
        let chosen = || bases.iter().filter(|basis| trial[basis.row] == basis.count);
        let nodes: Vec<usize> = chosen().flat_map(|basis| basis.nodes.clone()).collect();
        // Taking the leftovers out of the model adds their effect to the residual.
        let residual: Vec<usize> = chosen().filter_map(|basis| Some(basis.lost? + 1)).chain([0]).collect();
        let columns: Vec<usize> = nodes.iter().map(|node| node + 1).collect();
        let parts = |place: usize| if place == 0 { &residual[..] } else { &columns[place - 1..place] };
        let reduced = DMatrix::from_fn(nodes.len() + 1, nodes.len() + 1, |one, other| {
            parts(one)
                .iter()
                .flat_map(|&i| parts(other).iter().map(move |&j| (i, j)))
                .map(|at| products[at])
                .sum()
        });
        let freedoms: Vec<_> =
            nodes.iter().map(|&node| Freedom::new(&fitter.directions[node], &fit)).collect();
        let step = damped_step(&reduced, &freedoms, damping).filter(|_| balanced(trial) == balanced(counts));
        step.map_or(f64::NAN, |(_, gain)| products[(0, 0)] - reduced[(0, 0)] + gain)
    };
    trials.chunks(counts.len()).map(gain).collect()
}

/// What is left of `fit - guess` after the nearest spline on `nodes` is taken out.
fn leftover(nodes: &[Direction], guess: &[f64], fit: &[f64]) -> Vec<f32> {
    let mut correction = DVector::from_fn(fit.len(), |depth, _| fit[depth] - guess[depth]);
    let basis = DMatrix::from_fn(fit.len(), nodes.len(), |depth, node| f64::from(nodes[node].weights[depth]));
    if let Some(normal) = basis.tr_mul(&basis).cholesky() {
        correction -= &basis * normal.solve(&basis.tr_mul(&correction));
    }
    correction.iter().map(|&value| value as f32).collect()
}
