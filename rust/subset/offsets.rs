//! The shift and stretch at which one model fits best, by Gauss-Newton steps with the amounts projected out.

use std::f64::consts::TAU;

use super::basis::Fixed;
use super::design::Design;
use super::movable::{Movable, Offsets};
use super::plan::Options;
use super::spline::Taps;
use crate::numerics::cube::Cube;
use crate::numerics::matrix::Matrix;
use crate::numerics::orthogonal::normalise;
use crate::numerics::vector::{Lanes, vectorized};

const MOST_STEPS: usize = 30;
/// Steps end once the next would save this share of the noise's variance.
const NEGLIGIBLE: f64 = 0.01;
/// Rounding leaves about this share of a spectrum's sum of squares.
const ROUNDING: f64 = 1e-26;
/// A component with a squared t under this may be noise, which cannot hold the offsets in place.
const SURE: f64 = 9.0;

#[derive(Default)]
pub struct Workspace {
    pub taps: Taps,
    /// How the fitted model changes with each offset, in the spectrum's units; zero where that one is held.
    pub tangents: Matrix,
    spectrum: Matrix,
    residual: Vec<f64>,
    terms: Matrix,
    moves: Matrix,
    spare: Matrix,
    sum: Vec<f64>,
}

/// One spectrum, at unit norm, and the components of its model.
pub struct Aligning<'a> {
    options: &'a Options,
    movable: &'a Movable,
    design: &'a Design,
    space: &'a mut Workspace,
    norm: f64,
    /// By their places in `Movable`.
    components: Vec<usize>,
}

/// The model's least-squares fit at some offsets.
pub struct Trial {
    pub offsets: Offsets,
    terms: Fixed,
    rss: f64,
    /// Of the noise.
    variance: f64,
    amounts: Vec<f64>,
    squared_t: Vec<f64>,
}

/// The products of the two tangents, beside the model's terms: with each other and with the residual.
#[derive(Default)]
struct Curvature {
    own: [f64; 2],
    mixed: f64,
    pull: [f64; 2],
}

/// In nats, what stating the offsets adds to a model.
pub struct Cost {
    /// Beside the model with no candidate.
    pub whole: f64,
    /// Beside the model without its weakest member.
    pub weakest: f64,
}

impl Curvature {
    /// The second tangent's square beside the first.
    fn second(&self) -> f64 {
        (self.own[1] - self.mixed * self.mixed / self.own[0].max(1e-300)).max(0.0)
    }

    /// The least of the quadratic within the square of ±`most`: inside it, or else on one of its sides.
    fn step(&self, from: Offsets, most: f64) -> (Offsets, f64) {
        let gain = |step: Offsets| {
            let each = |p: usize| step[p] * (2.0 * self.pull[p] - self.own[p] * step[p]);
            each(0) + each(1) - 2.0 * self.mixed * step[0] * step[1]
        };
        let allowed = |p: usize, step: f64| (from[p] + step).clamp(-most, most) - from[p];
        let beside = |p: usize, other: f64| {
            let mut step = [other; 2];
            step[p] = allowed(p, (self.pull[p] - self.mixed * other) / self.own[p].max(1e-300));
            (step, gain(step))
        };
        let inside = (self.pull[1] - self.mixed * self.pull[0] / self.own[0].max(1e-300))
            / (self.second() + 1e-9 * self.own[1] + 1e-300);
        let sides = [-most, most].map(|side| [beside(0, side - from[1]), beside(1, side - from[0])]);
        let sides = sides.into_iter().flatten().filter(|_| self.own[1] > 0.0);
        sides.fold(beside(0, allowed(1, inside)), |best, side| if side.1 > best.1 { side } else { best })
    }
}

impl<'a> Aligning<'a> {
    pub fn new(
        (options, movable, design): (&'a Options, &'a Movable, &'a Design),
        (source, spectrum): (&Cube, usize),
        space: &'a mut Workspace,
    ) -> Self {
        source.gather(design.width, &[spectrum], &design.channels, &mut space.spectrum);
        design.whitener.centre(design.width, &mut space.spectrum);
        design.whitener.whiten(design.width, &mut space.spectrum, &mut space.spare);
        let factor = vectorized!(design.width, |simd| normalise(simd, space.spectrum.row_mut(0)));
        let norm = if factor > 0.0 { 1.0 / factor } else { 0.0 };
        Aligning { options, movable, design, space, norm, components: Vec::new() }
    }

    /// Fits the offsets of the model with these rows of the library, starting `from` others.
    pub fn refine(&mut self, rows: &[u16], from: Offsets) -> Trial {
        let always = self.options.n_always;
        self.components = (0..always).chain(rows.iter().map(|&row| always + usize::from(row))).collect();
        let (mut best, mut steps) = (self.try_at(from), 0);
        'descent: while steps < MOST_STEPS {
            let (mut step, mut gain) =
                self.curvature(&best, &best.amounts).step(best.offsets, self.movable.reach.most);
            while gain > NEGLIGIBLE * best.variance {
                let trial = self.try_at([0, 1].map(|p| best.offsets[p] + step[p]));
                steps += 1;
                if trial.rss < best.rss {
                    best = trial;
                    continue 'descent;
                }
                (step, gain) =
                    (step.map(|step| 0.3 * step), if steps < MOST_STEPS { 0.3 * gain } else { 0.0 });
                if gain <= NEGLIGIBLE * best.variance {
                    best = self.try_at(best.offsets);
                }
            }
            break;
        }
        best
    }

    fn try_at(&mut self, offsets: Offsets) -> Trial {
        let (design, space, baseline) = (self.design, &mut *self.space, self.options.always().start);
        self.movable.aim(design, offsets, &mut space.taps);
        space.terms.reshape(baseline + self.components.len(), design.dimensions.channels);
        (0..baseline).for_each(|row| space.terms.row_mut(row).fill(0.0));
        for (row, &component) in (baseline..).zip(&self.components) {
            space.taps.read(design.width, self.movable.spline(component), space.terms.row_mut(row));
        }
        design.whitener.whiten(design.width, &mut space.terms, &mut space.spare);
        space.spectrum.row(0).clone_into(&mut space.residual);
        vectorized!(design.width, |simd| {
            let terms = Fixed::new(simd, &mut space.terms, Some((&design.fixed, baseline)), 0);
            let mut shares = vec![0.0; terms.basis.rows()];
            for (row, share) in shares.iter_mut().enumerate() {
                *share = simd.remove(&mut space.residual, terms.basis.row(row));
            }
            let rss = simd.dot(&space.residual, &space.residual);
            let variance = rss.max(ROUNDING) / (design.dimensions.channels - shares.len()).max(1) as f64;
            let (mut amounts, mut squared_t) = (Vec::new(), Vec::new());
            for term in baseline..terms.count() {
                let factors = terms.to_amount.row(term);
                let units = simd.dot(&shares, factors);
                amounts.push(units * terms.units[term]);
                squared_t.push(units * units / (variance * simd.dot(factors, factors)).max(1e-300));
            }
            Trial { offsets, terms, rss, variance, amounts, squared_t }
        })
    }

    /// For the trial last made, with other `amounts` if need be. Leaves their tangents in the workspace.
    fn curvature(&mut self, trial: &Trial, amounts: &[f64]) -> Curvature {
        let (design, movable, space) = (self.design, self.movable, &mut *self.space);
        movable.mix(
            self.options,
            self.components.iter().copied().zip(amounts.iter().copied()),
            &mut space.sum,
        );
        let parameters = movable.reach.parameters;
        space.tangents.reshape(parameters, design.dimensions.channels);
        space.taps.read_slope(design.width, &space.sum, space.tangents.row_mut(0));
        if parameters == 2 {
            let (stretching, shifting) = space.tangents.row_pair(1, 0);
            let channels = stretching.iter_mut().zip(shifting).zip(&design.channels.list);
            vectorized!(design.width, |_| channels
                .for_each(|((to, from), &at)| *to = from * movable.lever(at)));
        }
        space.moves.clone_from(&space.tangents);
        design.whitener.whiten(design.width, &mut space.moves, &mut space.spare);
        let (mut curvature, moves, basis) = (Curvature::default(), &mut space.moves, &trial.terms.basis);
        vectorized!(design.width, |simd| for p in 0..parameters {
            for row in 0..basis.rows() {
                simd.remove(moves.row_mut(p), basis.row(row));
            }
            curvature.own[p] = simd.dot(moves.row(p), moves.row(p));
            curvature.pull[p] = simd.dot(moves.row(p), &space.residual);
            curvature.mixed = if p == 1 { simd.dot(moves.row(0), moves.row(1)) } else { 0.0 };
        });
        curvature
    }

    /// The log of the number of places in the range that the fit can tell apart.
    ///
    /// By Hotelling's tube formula, that number is also the factor by which trying them all raises the
    /// chance of a false alarm. So one term serves the code length and the false-alarm rate.
    fn nats(&self, trial: &Trial, curvature: &Curvature) -> f64 {
        let places = |square: f64| 2.0 * self.movable.reach.most * (square / (TAU * trial.variance)).sqrt();
        let [shifts, stretches] = curvature.own.map(places);
        (shifts + stretches + shifts * places(curvature.second())).ln_1p()
    }

    /// The cost of the trial last made. Leaves its tangents in the workspace.
    pub fn cost(&mut self, trial: &Trial) -> Cost {
        let (always, count) = (self.options.n_always, self.components.len());
        let mut nats_of = |is_kept: &dyn Fn(usize) -> bool| {
            let sure = |i: usize| trial.amounts[i] * (1.0 - SURE / trial.squared_t[i]).max(0.0);
            let amounts: Vec<f64> = (0..count).map(|i| if is_kept(i) { sure(i) } else { 0.0 }).collect();
            if amounts.iter().all(|&amount| amount == 0.0) {
                return 0.0;
            }
            let curvature = self.curvature(trial, &amounts);
            self.nats(trial, &curvature)
        };
        let weakest = (always..count).min_by(|&a, &b| trial.squared_t[a].total_cmp(&trial.squared_t[b]));
        let (empty, smaller) = (nats_of(&|i| i < always), nats_of(&|i| Some(i) != weakest));
        let curvature = self.curvature(trial, &trial.amounts);
        let nats = self.nats(trial, &curvature);

        // A tangent stands for its offset only while a linear move stays well within the range.
        let most = self.movable.reach.most;
        for (p, square) in [curvature.own[0], curvature.second()].into_iter().enumerate() {
            let is_free =
                trial.offsets[p].abs() < most * (1.0 - 1e-9) && square * most * most > 4.0 * trial.variance;
            if p < self.movable.reach.parameters {
                let factor = if is_free { self.norm } else { 0.0 };
                self.space.tangents.row_mut(p).iter_mut().for_each(|value| *value *= factor);
            }
        }
        Cost { whole: (nats - empty).max(0.0), weakest: (nats - smaller).max(0.0) }
    }

    /// The design at the offsets last costed, in which every model can still move them a little.
    pub fn design(&self) -> Design {
        self.movable.design(self.options, self.design, &self.space.taps, &self.space.tangents)
    }
}
