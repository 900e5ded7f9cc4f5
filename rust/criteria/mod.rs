//! Code lengths of linear models, in nats.
//!
//! `rss` is always a share of the residual sum of squares of the model with no candidate: 1 - R².

mod gaussian;
pub mod residuals;
pub mod two_part;

use crate::numerics::elementary::{exp_above, greater, lesser, ln};
use crate::numerics::special::{ln_beta, ln_binomial};

#[derive(Clone, Copy, PartialEq)]
pub enum Criterion {
    Nmdl,
    Aic,
    Aicc,
    Bic,
    Ric,
    Cp,
}

/// What a code length depends on, beside the fit.
#[derive(Clone, Copy)]
pub struct Dimensions {
    pub channels: usize,
    /// Independent terms that are in every model.
    pub fixed: usize,
    pub candidates: usize,
}

impl Dimensions {
    /// The paper's m.
    pub fn freedom(self) -> usize {
        self.channels - self.fixed
    }
}

/// The paper's L_k: the cost of naming `size` of the candidates. The mixed bases are as published.
pub fn naming_cost(size: f64, candidates: f64) -> f64 {
    ln_binomial(candidates, size) + size.ln() + (1.0 + candidates.ln()).log2()
}

/// The code length of models of one size: `explained ln R² + residual ln(1 - R²) + constant`.
///
/// Cp is `slope * rss + constant` instead, with a slope that each spectrum brings; for the others that is
/// zero. So the model with no candidate has length `slope`. That is taken off only in results, since it
/// can be large enough to round all differences away.
#[derive(Clone, Copy, Default)]
pub struct Code {
    explained: f64,
    residual: f64,
    constant: f64,
    /// nMDL peaks at R² = k/m and falls again below, which would reward explaining nothing.
    least_r2: f64,
    ln_least_r2: f64,
    ln_most_rss: f64,
}

/// An `rss` with the logarithms that the codes of all sizes share.
#[derive(Clone, Copy)]
pub struct Misfit {
    ln_r2: f64,
    ln_rss: f64,
    linear: f64,
}

impl Misfit {
    #[inline(always)]
    pub fn new(rss: f64, slope: f64) -> Self {
        Misfit { ln_r2: ln(greater(1.0 - rss, 1e-300)), ln_rss: ln(rss), linear: slope * rss }
    }
}

/// Those of many spectra, laid out for vector loops.
#[derive(Default)]
pub struct Misfits([Vec<f64>; 3]);

impl Misfits {
    /// Computes one for each slope, and returns the way to read them.
    #[inline(always)]
    pub fn of(&mut self, rss: &[f64], slopes: &[f64]) -> impl Fn(usize) -> Misfit + use<'_> {
        let count = slopes.len();
        self.0.iter_mut().for_each(|part| part.resize(count, 0.0));
        let [ln_r2, ln_rss, linear] = &mut self.0;
        let (rss, ln_r2, ln_rss, linear) =
            (&rss[..count], &mut ln_r2[..count], &mut ln_rss[..count], &mut linear[..count]);
        for i in 0..count {
            Misfit { ln_r2: ln_r2[i], ln_rss: ln_rss[i], linear: linear[i] } = Misfit::new(rss[i], slopes[i]);
        }
        let (ln_r2, ln_rss, linear) = (&*ln_r2, &*ln_rss, &*linear);
        move |i| Misfit { ln_r2: ln_r2[i], ln_rss: ln_rss[i], linear: linear[i] }
    }
}

impl Code {
    #[inline(always)]
    pub fn of(&self, misfit: Misfit) -> f64 {
        self.explained * greater(misfit.ln_r2, self.ln_least_r2)
            + self.residual * lesser(misfit.ln_rss, self.ln_most_rss)
            + self.constant
            + misfit.linear
    }

    #[inline(always)]
    pub fn length(&self, rss: f64, slope: f64) -> f64 {
        self.of(Misfit::new(rss, slope))
    }

    /// An `rss` above which no model is as short as `length`.
    #[inline(always)]
    pub fn limit(&self, length: f64, slope: f64) -> f64 {
        let room = length - self.constant;
        if self.residual == 0.0 {
            return lesser(room / slope * (1.0 + 1e-15), 2.0);
        }
        // Any lower bound on R² gives a limit, and that limit a better bound.
        let rough = exp_above((room - self.explained * self.ln_least_r2) * (1.0 / self.residual));
        let ln_r2 = ln(greater(1.0 - rough, greater(self.least_r2, 1e-300)));
        let limit = exp_above((room - self.explained * ln_r2) * (1.0 / self.residual));
        if limit < 1.0 - self.least_r2 { limit } else { 2.0 }
    }

    /// How many nats an error of `error` in `rss` can cost.
    #[inline(always)]
    pub fn uncertainty(&self, rss: f64, error: f64, slope: f64) -> f64 {
        error * (self.residual / rss + slope)
    }
}

impl Criterion {
    /// The largest model that can be scored, or that is worth scoring if none is `asked` for.
    pub fn size_cap(self, dimensions: Dimensions, asked: Option<usize>) -> usize {
        let freedom = dimensions.freedom();
        let possible = freedom.saturating_sub(if self == Criterion::Aicc { 3 } else { 1 });
        // Sizes near m fit noise perfectly. The classical criteria keep them, as other programs do.
        let is_classical_table = self != Criterion::Nmdl && dimensions.candidates < freedom;
        possible.min(asked.unwrap_or(if is_classical_table { possible } else { freedom / 2 }))
    }

    pub fn code(self, size: usize, dimensions: Dimensions) -> Code {
        let (k, m) = (size as f64, dimensions.channels as f64);
        let candidates = dimensions.candidates as f64;
        let likelihood_plus = |constant| Code { residual: m / 2.0, constant, ..Code::default() };
        match self {
            _ if size == 0 => Code::default(),
            Criterion::Nmdl => {
                let m = dimensions.freedom() as f64;
                let (explained, residual) = (k / 2.0, (m - k) / 2.0);
                Code {
                    explained,
                    residual,
                    constant: naming_cost(k, candidates) - ln_beta(explained, residual),
                    least_r2: k / m,
                    ln_least_r2: ln(k / m),
                    ln_most_rss: ln(1.0 - k / m),
                }
            }
            Criterion::Aic => likelihood_plus(k),
            Criterion::Aicc => {
                // The variance counts as a parameter.
                let penalty = |q: f64| q + q * (q + 1.0) / (m - q - 1.0);
                let shared = dimensions.fixed as f64 + 1.0;
                likelihood_plus(penalty(shared + k) - penalty(shared))
            }
            Criterion::Bic => likelihood_plus(k / 2.0 * m.ln()),
            Criterion::Ric => likelihood_plus(k * candidates.ln()),
            Criterion::Cp => Code { constant: k, ..Code::default() },
        }
    }
}

/// The paper's standard threshold, -ln ln(b/a), with b/a read as 1/R² of the full model.
pub fn estimated_delta(full_rss: f64) -> f64 {
    -(-(-full_rss.min(1.0 - f64::EPSILON)).ln_1p()).ln()
}
