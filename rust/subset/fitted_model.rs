//! Evaluation of one spectrum's fitted model on the plan's channels.

use super::plan::Plan;
use super::results::Fits;
use super::spline::Taps;
use crate::numerics::vector::{Lanes, vectorized};

#[derive(Default)]
pub struct FittedModel {
    pub values: Vec<f64>,
    sum: Vec<f64>,
    taps: Taps,
}

impl FittedModel {
    /// The fit on all of the plan's channels.
    pub fn evaluate(&mut self, plan: &Plan, fits: &Fits, at: usize) {
        let (options, channels) = (&plan.options, &plan.options.channels);
        let fixed = &fits.fixed_amounts[at * (fits.fixed_amounts.len() / fits.count.len())..];
        let members =
            fits.members(at).iter().map(|&row| usize::from(row)).zip(fits.amounts(at).iter().copied());
        self.values.clear();
        self.values.resize(channels.len(), 0.0);
        let (mut still_terms, mut still_members) = (options.fixed.rows(), usize::MAX);
        if let Some(movable) = &plan.movable {
            let always = options.always().enumerate().map(|(component, term)| (component, fixed[term]));
            let selected = members.clone().map(|(row, amount)| (options.n_always + row, amount));
            movable.mix(options, always.chain(selected), &mut self.sum);
            movable.aim(&plan.design, movable.get_offsets(fits, at), &mut self.taps);
            self.taps.read(options.width, &self.sum, &mut self.values);
            (still_terms, still_members) = (options.always().start, 0);
        }
        let terms = (0..still_terms).map(|term| (options.fixed.row(term), fixed[term]));
        let members = members.take(still_members).map(|(row, amount)| (options.library.row(row), amount));
        let mean = Some((&options.noise.mean[..], 1.0)).filter(|(mean, _)| !mean.is_empty());
        vectorized!(options.width, |simd| for (row, amount) in terms.chain(members).chain(mean) {
            let mut first = 0;
            for run in &plan.design.channels.runs {
                simd.add_scaled(&mut self.values[first..][..run.len()], amount, &row[run.clone()]);
                first += run.len();
            }
        })
    }
}
