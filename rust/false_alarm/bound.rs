//! The expected number of models that noise takes under a threshold. No search reports more often.

use std::f64::consts::LN_2;

use super::single_model::SingleModel;
use crate::criteria::Dimensions;
use crate::numerics::special::{last_nonpositive, ln_binomial, ln_sum};
use crate::subset::Design;

/// All models of one size.
#[derive(Clone, Copy)]
pub struct Stratum {
    pub size: usize,
    pub model: SingleModel,
    ln_count: f64,
}

impl Stratum {
    /// The logit R² above which a model passes. Searches score a low R² as the peak.
    pub fn least_logit(&self, delta: f64) -> f64 {
        if delta > self.model.peak() { f64::NEG_INFINITY } else { self.model.upper_logit(delta) }
    }

    pub fn ln_expected(&self, delta: f64) -> f64 {
        self.ln_count + self.model.r2.ln_above(self.least_logit(delta))
    }
}

pub struct Bound {
    pub strata: Vec<Stratum>,
}

impl Bound {
    pub fn new(design: &Design, dimensions: Dimensions, cap: usize) -> Self {
        let stratum = |size: usize| {
            let model =
                SingleModel::new(dimensions.freedom() as f64, size as f64, dimensions.candidates as f64);
            let ln_count = design.subsets[size].ln().min(ln_binomial(design.count() as f64, size as f64));
            // Noise and its negative are as likely, and at most one of them has positive amounts.
            Stratum { size, model, ln_count: ln_count - if design.nonnegative { LN_2 } else { 0.0 } }
        };
        Bound { strata: (1..=cap).map(stratum).collect() }
    }

    /// The threshold at which the bound is `exp(ln_rate)`.
    pub fn delta(&self, ln_rate: f64) -> f64 {
        self.weighted_delta(ln_rate, &vec![1.0; self.strata.len()])
    }

    /// The same where only a share of each size's passing models is reported.
    pub fn weighted_delta(&self, ln_rate: f64, shares: &[f64]) -> f64 {
        let Some(first) = self.strata.first() else { return 0.0 };
        // Above the peak of single components, every spectrum would report one.
        last_nonpositive(first.model.peak(), |delta| {
            let terms = self
                .strata
                .iter()
                .zip(shares)
                .map(|(stratum, share)| stratum.ln_expected(delta) + share.ln());
            terms.fold(f64::NEG_INFINITY, ln_sum) - ln_rate
        })
    }
}
