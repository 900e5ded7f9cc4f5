//! The linearised problem: normal equations, and their damped and bounded solution.

use std::borrow::Cow;

use nalgebra::{DMatrix, DVector};

use super::forward::Spectra;
use super::model::{MACROTURBULENCE, MICROTURBULENCE, Model, quantity_of, traits};
use super::nodes::Direction;
use crate::numerics::vector::{Lanes, Width, vectorized};

/// One pixel's profiles, by Stokes parameter and then by sample.
pub struct Observation<'a> {
    values: Cow<'a, [f64]>,
    /// One over the noise.
    weights: Vec<f64>,
    pub wanted: [bool; 4],
    /// The samples that have any weight.
    pub count: usize,
}

impl<'a> Observation<'a> {
    pub fn new(values: &'a [f64], sigma: &[f64]) -> Self {
        let weights: Vec<f64> = sigma.iter().map(|sigma| sigma.recip()).collect();
        let samples = values.len() / 4;
        let wanted =
            [0, 1, 2, 3].map(|stokes| weights[stokes * samples..][..samples].iter().any(|&w| w > 0.0));
        let count = weights.iter().filter(|&&weight| weight > 0.0).count();
        Observation { values: values.into(), wanted, count, weights }
    }

    /// The observation that leaves the `rough` profiles the residuals that this one leaves the `exact`.
    pub fn as_seen_by(&self, rough: &[f64], exact: &[f64]) -> Self {
        let moved =
            self.values.iter().zip(exact).zip(rough).map(|((value, exact), rough)| value - exact + rough);
        Observation { values: moved.collect(), weights: self.weights.clone(), ..*self }
    }

    /// The chi-square of one set of profiles against another.
    pub fn distance(&self, one: &[f64], other: &[f64]) -> f64 {
        one.iter()
            .zip(other)
            .zip(&self.weights)
            .map(|((one, other), weight)| ((one - other) * weight).powi(2))
            .sum()
    }

    /// Each sample's value and weight.
    pub fn stokes(&self, stokes: usize) -> impl Iterator<Item = (f64, f64)> + Clone {
        let samples = self.values.len() / 4;
        let range = stokes * samples..(stokes + 1) * samples;
        self.values[range.clone()].iter().copied().zip(self.weights[range].iter().copied())
    }

    /// The share of one Stokes parameter in chi-square.
    pub fn misfit(&self, stokes: usize, model: impl Iterator<Item = f64>) -> f64 {
        self.stokes(stokes)
            .zip(model)
            .map(|((value, weight), model)| ((value - model) * weight).powi(2))
            .sum()
    }

    /// The sum of the products of neighbouring weighted residuals: their power, less that of white noise.
    pub fn smooth_misfit(&self, stokes: usize, model: impl Iterator<Item = f64>) -> f64 {
        let residuals =
            self.stokes(stokes).zip(model).map(|((value, weight), model)| (value - model) * weight);
        residuals.fold((0.0, 0.0), |(sum, last), residual| (sum + last * residual, residual)).0
    }

    /// The misfit of one sample, which differences of chi-square are measured against.
    pub fn level(&self, chi_square: f64) -> f64 {
        (chi_square / self.count.max(1) as f64).max(1e-3)
    }

    /// The products of the weighted residual (first) and the `columns` derivatives with one another.
    pub fn products(&self, spectra: &Spectra, columns: usize, scratch: &mut Vec<f64>) -> DMatrix<f64> {
        scratch.clear();
        for column in 0..=columns {
            for stokes in (0..4).filter(|&stokes| self.wanted[stokes]) {
                let samples = self.stokes(stokes).zip(spectra.column(column, stokes));
                if column == 0 {
                    scratch.extend(samples.map(|((value, weight), model)| (value - model) * weight));
                } else {
                    scratch.extend(samples.map(|((_, weight), slope)| slope * weight));
                }
            }
        }
        let (length, mut products) =
            (scratch.len() / (columns + 1), DMatrix::zeros(columns + 1, columns + 1));
        vectorized!(Width::current(), |simd| {
            for one in 0..=columns {
                for other in 0..=one {
                    let product = simd.dot(&scratch[one * length..][..length], &scratch[other * length..]);
                    (products[(one, other)], products[(other, one)]) = (product, product);
                }
            }
        });
        products
    }
}

/// How far one parameter may move from where it is.
#[derive(Clone, Copy)]
pub struct Freedom {
    pub scale: f64,
    pub range: (f64, f64),
    /// The present value, if the profiles depend on the square of this parameter.
    root: Option<f64>,
}

impl Freedom {
    pub fn new(direction: &Direction, model: &Model) -> Self {
        let traits = traits(direction.row);
        if direction.count > 1 {
            return Freedom { scale: traits.scale, range: (f64::NEG_INFINITY, f64::INFINITY), root: None };
        }
        let (least, most) = model.extremes(direction.row);
        let (floor, high) = (traits.range.0 + traits.margin, traits.range.1 - traits.margin - least);
        let quantity = quantity_of(direction.row).map(|(_, quantity)| quantity);
        if !matches!(quantity, Some(MICROTURBULENCE | MACROTURBULENCE)) {
            // Other parameters lose their effect at some bounds, so those are approached by degrees.
            let is_trap = traits.margin > 0.0;
            let part =
                |room: f64| if is_trap { room.min((0.7 * room).max(0.2 * traits.scale)) } else { room };
            return Freedom { scale: traits.scale, range: (-part(most - floor), part(high)), root: None };
        }
        // Steps are taken in the square, so that a small speed neither overshoots nor stays stuck near zero.
        let range = ((floor * floor - most * most) / (2.0 * most), high);
        Freedom { scale: traits.scale / most.min(1.0), range, root: Some(most) }
    }

    /// The change of the parameter that has the effect which the linear model gives to `step`.
    pub fn change(&self, step: f64) -> f64 {
        self.root.map_or(step, |root| (root * (root + 2.0 * step)).max(0.0).sqrt() - root)
    }
}

/// The step that minimises chi-square plus `damping` times its scaled length squared, and the fall of
/// chi-square that the linear model gives it. `products` is as `Observation::products` makes it.
pub fn damped_step(
    products: &DMatrix<f64>,
    freedoms: &[Freedom],
    damping: f64,
) -> Option<(DVector<f64>, f64)> {
    let count = freedoms.len();
    let (curvature, gradient) = (products.view((1, 1), (count, count)), products.view((1, 0), (count, 1)));
    let (mut system, mut target) = (curvature.into_owned(), gradient.column(0).into_owned());
    for (place, freedom) in freedoms.iter().enumerate() {
        system[(place, place)] += damping / freedom.scale.powi(2);
    }
    let mut held = vec![false; count];
    loop {
        let step = system.clone().cholesky()?.solve(&target);
        let allowed = |place: usize| step[place].max(freedoms[place].range.0).min(freedoms[place].range.1);
        let excess = |place: usize| (step[place] - allowed(place)).abs() / freedoms[place].scale;
        let strays = (0..count).filter(|&place| !held[place] && excess(place) > 0.0);
        let Some(worst) = strays.max_by(|&one, &other| excess(one).total_cmp(&excess(other))) else {
            let gain = 2.0 * step.dot(&gradient) - step.dot(&(curvature * &step));
            return gain.is_finite().then_some((step, gain));
        };
        // Hold it at its bound, and solve for the others again.
        target.axpy(-allowed(worst), &system.column(worst), 1.0);
        system.row_mut(worst).fill(0.0);
        system.column_mut(worst).fill(0.0);
        (system[(worst, worst)], target[worst], held[worst]) = (1.0, allowed(worst), true);
    }
}
