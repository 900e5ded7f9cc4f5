//! The structure test on the residual of a search, which needs no design of its own.

use super::structure::{ROUNDING_RSS, Structure};
use crate::numerics::matrix::Matrix;
use crate::numerics::orthogonal::{inverse_norm, is_ordinary, normalise};
use crate::numerics::vector::vectorized;
use crate::subset::{Fits, FittedModel, Gaps, Plan, kept};

#[derive(Default)]
pub struct Screen {
    fitted: FittedModel,
    residual: Matrix,
    whitening_buffer: Matrix,
    singles: Vec<f32>,
}

impl Screen {
    /// The structure of the search's residual, for the spectrum loaded in `gaps`.
    pub fn measure_structure(&mut self, plan: &Plan, gaps: &Gaps, fits: &Fits, at: usize) -> Structure {
        let (design, Screen { fitted, residual, whitening_buffer, singles }) = (&plan.design, self);
        let is_in_range = is_ordinary(fits.power[at]);
        if is_in_range && fits.rss[at] <= ROUNDING_RSS * fits.power[at] {
            return Structure::default();
        }
        fitted.evaluate(plan, fits, at);
        residual.reshape(1, fitted.values.len());
        let has_gaps = gaps.is_usable.contains(&0);
        vectorized!(design.width, |_| {
            for ((difference, model), value) in
                residual.row_mut(0).iter_mut().zip(&fitted.values).zip(gaps.values())
            {
                *difference = value - model;
            }
        });
        if has_gaps {
            residual
                .row_mut(0)
                .iter_mut()
                .zip(&gaps.is_usable)
                .filter(|&(_, &flag)| flag == 0)
                .for_each(|(value, _)| *value = 0.0);
        }
        if !design.whitener.is_identity() {
            design.whitener.whiten(design.width, residual, whitening_buffer);
        }
        let (mut values, mut compacted) = (&mut residual.row_mut(0)[..gaps.is_usable.len()], Vec::new());
        if has_gaps {
            compacted.extend(kept(&gaps.is_usable, values));
            values = &mut compacted;
        }
        vectorized!(design.width, |simd| {
            if is_in_range {
                return Structure::measure(simd, values, fits.rss[at], singles);
            }
            // The sums of squares overflowed or underflowed.
            let ratio = inverse_norm(simd, &fitted.values) / normalise(simd, values);
            if ratio > 0.0 && ratio * ratio <= ROUNDING_RSS {
                Structure::default()
            } else {
                Structure::measure(simd, values, 1.0, singles)
            }
        })
    }
}
