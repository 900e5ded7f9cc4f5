//! One spectrum's least-squares fit on a changing set of components, with its residual on the channels.

use pulp::Simd;

use super::channel_design::ChannelDesign;
use super::inflation::{FftWorkspace, Inflation, Residual};
use super::series::{add_scaled, combine_rows};
use super::structure::{ROUNDING_RSS, Structure, compute_feature_power};
use crate::numerics::vector::{Lanes, vectorized};
use crate::subset::{Candidate, Case, Scope, Spectrum, Sweep};

/// A spectrum in the coordinates of `design`. `totals.outside` is the noise that de-noising removed.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    pub design: &'a ChannelDesign,
    pub spectrum: Spectrum<'a>,
    /// The `rss` of the empty model.
    pub power: f64,
}

impl<'a> Problem<'a> {
    pub fn new(design: &'a ChannelDesign, spectrum: Spectrum<'a>) -> Self {
        Problem { design, spectrum, power: 1.0 }
    }

    #[inline(always)]
    pub fn case(self) -> Case<'a> {
        Case { design: &self.design.design, scope: Scope::default(), spectrum: self.spectrum }
    }

    #[inline(always)]
    pub fn channel_count(self) -> usize {
        self.design.design.dimensions.channels
    }

    pub fn min_rss(self) -> f64 {
        self.spectrum.totals.floor.max(ROUNDING_RSS)
    }
}

#[derive(Default)]
pub struct ChannelFit {
    pub sweep: Sweep,
    /// Padded like a design vector.
    residual: Vec<f64>,
    is_residual_current: bool,
    transformed: Residual,
    is_transform_current: bool,
    /// The transform of the unit direction last measured, and the index of its component in the model.
    direction: Vec<f32>,
    direction_index: Option<usize>,
    fft: FftWorkspace,
    singles: Vec<f32>,
    doubles: Vec<f64>,
}

impl ChannelFit {
    /// Starts from the empty model.
    pub fn start(&mut self, problem: Problem) {
        // A constrained sweep would keep out a candidate that displaces a member.
        self.sweep.start(problem.case(), problem.design.design.is_grouped);
        self.sweep.rss = problem.power;
        self.invalidate();
    }

    fn invalidate(&mut self) {
        (self.is_residual_current, self.is_transform_current, self.direction_index) = (false, false, None);
    }

    /// Adds `candidate`, if the groups allow it and it is independent of the model.
    pub fn add(&mut self, problem: Problem, candidate: Candidate) {
        if self.sweep.can_add(candidate) && self.size() + 1 < problem.design.design.dimensions.freedom() {
            self.sweep.add(problem.case(), candidate);
            self.invalidate();
        }
    }

    pub fn fit_candidates(&mut self, problem: Problem, candidates: &[Candidate]) {
        self.sweep.fit_candidates(problem.case(), candidates);
        self.invalidate();
    }

    pub fn remove(&mut self, problem: Problem, index: usize) {
        if self.is_transform_current {
            vectorized!(problem.design.design.width, |simd| {
                self.load_direction(simd, problem, index);
                self.transformed.add_scaled(simd, self.get_coordinate(index), &self.direction);
            });
        }
        self.sweep.remove(&problem.design.design, index);
        (self.is_residual_current, self.direction_index) = (false, None);
    }

    #[inline(always)]
    pub fn size(&self) -> usize {
        self.sweep.members.len()
    }

    /// The residual degrees of freedom.
    pub fn count_freedom(&self, problem: Problem) -> f64 {
        problem.design.design.dimensions.freedom().saturating_sub(self.size()) as f64
    }

    #[inline(always)]
    pub fn get_rss(&self, problem: Problem) -> f64 {
        self.sweep.rss.max(problem.min_rss())
    }

    /// The spectrum's coordinate along the part of component `index` that is orthogonal to the others.
    #[inline(always)]
    pub fn get_coordinate(&self, index: usize) -> f64 {
        self.sweep.amounts[index] / self.sweep.inverse.row(index)[index].sqrt()
    }

    /// Returns the residual, and replaces the sweep's `rss` by its sum of squares, which has more digits.
    pub fn update_residual(&mut self, problem: Problem) -> &[f64] {
        let (design, Sweep { members, amounts, rss, .. }) = (&problem.design.design, &mut self.sweep);
        if !self.is_residual_current {
            self.residual.resize(problem.spectrum.coordinates.len(), 0.0);
            *rss = problem.spectrum.totals.outside
                + vectorized!(design.width, |simd| {
                    simd.combine::<false>(
                        0..members.len() + 1,
                        #[inline(always)]
                        |term| match members.get(term) {
                            Some(&member) => (-amounts[term], design.vectors.row(member.into())),
                            None => (1.0, problem.spectrum.coordinates),
                        },
                        0,
                        &mut self.residual,
                        |_, _| (),
                    );
                    simd.dot(&self.residual, &self.residual)
                });
            self.is_residual_current = true;
        }
        &self.residual[..problem.channel_count()]
    }

    pub fn measure_structure(&mut self, problem: Problem) -> Structure {
        self.update_residual(problem);
        if self.sweep.rss <= problem.min_rss() {
            return Structure::default();
        }
        let residual = &self.residual[..problem.channel_count()];
        vectorized!(problem.design.design.width, |simd| Structure::measure(
            simd,
            residual,
            self.sweep.rss,
            &mut self.singles
        ))
    }

    pub fn measure_feature_power(&mut self, problem: Problem) -> f64 {
        self.update_residual(problem);
        let residual = &self.residual[..problem.channel_count()];
        vectorized!(problem.design.design.width, |simd| compute_feature_power(
            simd,
            residual,
            &mut self.doubles
        ))
    }

    #[inline(always)]
    fn update_transform(&mut self, problem: Problem) {
        if !self.is_transform_current {
            self.update_residual(problem);
            let (residual, removed_power) =
                (&self.residual[..problem.channel_count()], problem.spectrum.totals.outside);
            self.transformed.set(&problem.design.transformer, residual, removed_power, &mut self.fft);
            self.is_transform_current = true;
        }
    }

    #[inline(always)]
    fn load_direction<S: Simd>(&mut self, simd: S, problem: Problem, index: usize) {
        if self.direction_index.replace(index) == Some(index) {
            return;
        }
        self.direction.resize(problem.design.transformer.output_length(), 0.0);
        let (members, weights) = (&self.sweep.members, self.sweep.inverse.row(index));
        let factor = 1.0 / weights[index].sqrt();
        combine_rows(
            simd,
            members.len(),
            #[inline(always)]
            |i| (weights[i] * factor, problem.design.get_transform(members[i])),
            &mut self.direction,
        );
    }

    /// The inflation factors of component `index`.
    pub fn measure_inflation(&mut self, problem: Problem, index: usize) -> Inflation {
        vectorized!(problem.design.design.width, |simd| {
            self.update_transform(problem);
            self.load_direction(simd, problem, index);
            let (rss, coordinate) = (self.get_rss(problem), self.get_coordinate(index));
            Inflation::measure(
                simd,
                &problem.design.transformer,
                &mut self.transformed,
                rss,
                &self.direction,
                coordinate,
            )
        })
    }

    /// The inflation factors along any unit `direction` that is orthogonal to the residual.
    pub fn measure_inflation_along(
        &mut self,
        problem: Problem,
        direction: &[f64],
        coordinate: f64,
    ) -> Inflation {
        vectorized!(problem.design.design.width, |simd| {
            self.update_transform(problem);
            let (transformer, rss) = (&problem.design.transformer, self.get_rss(problem));
            transformer.apply(direction, &mut self.direction, &mut self.fft);
            self.direction_index = None;
            Inflation::measure(simd, transformer, &mut self.transformed, rss, &self.direction, coordinate)
        })
    }

    /// The correlation factor of the residual along `candidate`, which is outside the model.
    pub fn measure_null_inflation(&mut self, problem: Problem, candidate: Candidate) -> f64 {
        let (design, index) = (problem.design, usize::from(candidate));
        vectorized!(design.design.width, |simd| {
            self.update_transform(problem);
            design.get_transform(candidate).clone_into(&mut self.direction);
            self.direction_index = None;
            for (i, &member) in self.sweep.members.iter().enumerate() {
                add_scaled(
                    simd,
                    &mut self.direction,
                    -self.sweep.regression(i, index),
                    design.get_transform(member),
                );
            }
            let [correlation, _] =
                self.transformed.measure_correlation(simd, &design.transformer, &self.direction, 0.0);
            (correlation / (self.sweep.lefts.row(0)[index] * self.get_rss(problem))).max(1.0)
        })
    }
}
