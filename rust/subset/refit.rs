//! Amounts and standard errors of the chosen models, for spectra of one model size in the lanes.
//!
//! The numbers depend on the spectrum and its members alone, never on how the search found them.

use pulp::Simd;

use super::design::Design;
use super::fit::Fit;
use super::judge::Model;
use super::regression::{Regression, TRUSTED_VARIANCE};
use super::results::Fits;
use super::tile::Tile;
use crate::false_alarm::Control;
use crate::numerics::matrix::Buffer;
use crate::numerics::vector::{Lanes, lanes_of, lanes_of_mut, unrolled, vectorized};

/// Above this share, the Gram matrix's amounts are still good enough to take the residual with.
const RESIDUAL_RSS: f64 = 1e-11;
/// Vectors taken through each step together.
const BATCH: usize = 8;

#[derive(Default)]
pub struct Workspace {
    by_size: Vec<Vec<usize>>,
    vectors: Buffer,
    fit: Fit,
    residual: Vec<f64>,
}

pub struct Refit<'a> {
    pub design: &'a Design,
    pub control: &'a Control,
    pub tile: &'a Tile,
    pub models: &'a mut [Model],
    pub fits: &'a mut Fits,
}

impl Refit<'_> {
    /// Writes the fits of `spectra`, after dropping the members that fail the control's test.
    pub fn run(&mut self, spectra: impl Iterator<Item = usize>, workspace: &mut Workspace) {
        let Workspace { by_size, vectors, fit, residual } = workspace;
        for at in spectra {
            let size = self.models[at].members.len();
            if by_size.len() <= size {
                by_size.resize(size + 1, Vec::new());
            }
            by_size[size].push(at);
        }
        for size in (0..by_size.len()).rev() {
            let (smaller, [spectra, ..]) = by_size.split_at_mut(size) else { continue };
            if !spectra.is_empty() {
                vectorized!(self.design.width, |simd| unrolled!(size in [1, 2, 3, 4] => {
                    self.run_size(simd, spectra, &mut smaller[..size], vectors, (fit, residual))
                }));
                spectra.clear();
            }
        }
    }

    #[inline(always)]
    fn run_size<S: Simd>(
        &mut self,
        simd: S,
        spectra: &[usize],
        smaller: &mut [Vec<usize>],
        vectors: &mut Buffer,
        (fit, residual): (&mut Fit, &mut Vec<f64>),
    ) {
        let (design, size) = (self.design, smaller.len());
        let (lanes, stride) = (S::F64_LANES, size * (size + 4) + 2);
        let vectors = vectors.take::<S::f64s>(BATCH.min(spectra.len().div_ceil(lanes)) * stride);
        // Each step is a chain of dependent operations. Taking it for several vectors lets them overlap.
        for batch in spectra.chunks(BATCH * lanes) {
            macro_rules! for_each_vector {
                (|$regression:ident, $spectra:pat_param| $step:expr) => {
                    for ($spectra, vectors) in batch.chunks(lanes).zip(vectors.chunks_exact_mut(stride)) {
                        let $regression = &mut Regression::new(simd, size, vectors);
                        $step;
                    }
                };
            }
            for_each_vector!(|regression, spectra| self.gather(regression, spectra));
            for_each_vector!(|regression, _| {
                regression.factorise();
                regression.solve();
            });
            for_each_vector!(|regression, spectra| {
                let mut is_changed = false;
                for (lane, &at) in spectra.iter().enumerate() {
                    let is_trusted = lanes_of(regression.doubts)[lane] < 1.0;
                    if !is_trusted
                        && !self.mend_rss(regression, lane, at, residual)
                        && fit.run(design, &self.models[at].members, self.tile.spectrum(at))
                    {
                        regression.take(lane, fit);
                        is_changed = true;
                    }
                }
                if is_changed {
                    regression.solve();
                }
                self.write(regression, spectra, smaller);
            });
        }
    }

    /// Replaces an `rss` that cancelled by that of the residual itself, and tells whether that will do.
    #[inline(always)]
    fn mend_rss<S: Simd>(
        &self,
        regression: &mut Regression<S>,
        lane: usize,
        at: usize,
        residual: &mut Vec<f64>,
    ) -> bool {
        let (simd, spectrum) = (regression.simd, self.tile.spectrum(at));
        let (mut variance, mut reach) = (0.0, 1.0);
        spectrum.coordinates.clone_into(residual);
        for (q, &member) in self.models[at].members.iter().enumerate() {
            let amount = lanes_of(&regression.amounts[q])[lane];
            (variance, reach) =
                (variance + lanes_of(&regression.variances[q])[lane], reach + amount * amount);
            simd.add_scaled(residual, -amount, self.design.vectors.row(member.into()));
        }
        let rss = spectrum.totals.outside + simd.dot(residual, residual);
        lanes_of_mut(regression.rss)[lane] = rss;
        variance < TRUSTED_VARIANCE && rss > RESIDUAL_RSS * reach
    }

    #[inline(always)]
    fn gather<S: Simd>(&self, regression: &mut Regression<S>, spectra: &[usize]) {
        let size = regression.size;
        if spectra.len() < S::F64_LANES {
            regression.inverse.fill(regression.simd.splat_f64s(0.0));
            regression.gathered.fill(regression.simd.splat_f64s(0.0));
        }
        for (lane, &at) in spectra.iter().enumerate().take(S::F64_LANES) {
            let (members, cosines) = (&self.models[at].members[..size], self.tile.cosines.row(at));
            for (q, &member) in members.iter().enumerate() {
                lanes_of_mut(&mut regression.gathered[q])[lane] = if self.design.allows_rough() {
                    regression.simd.dot(self.design.vectors.row(member.into()), self.tile.coordinates.row(at))
                } else {
                    cosines[usize::from(member)]
                };
                let gram = if q > 0 { self.design.gram(member) } else { &[] };
                for (cosine, &earlier) in regression.inverse[q * size..].iter_mut().zip(&members[..q]) {
                    lanes_of_mut(cosine)[lane] = gram[usize::from(earlier)];
                }
            }
        }
    }

    #[inline(always)]
    fn write<S: Simd>(
        &mut self,
        regression: &mut Regression<S>,
        spectra: &[usize],
        smaller: &mut [Vec<usize>],
    ) {
        let (simd, design, size) = (regression.simd, self.design, regression.size);
        let (mut floors, mut slopes, mut norms) =
            (simd.splat_f64s(1.0), simd.splat_f64s(0.0), simd.splat_f64s(0.0));
        for (lane, &at) in spectra.iter().enumerate() {
            let totals = self.tile.totals[at];
            (lanes_of_mut(&mut floors)[lane], lanes_of_mut(&mut slopes)[lane]) = (totals.floor, totals.slope);
            lanes_of_mut(&mut norms)[lane] = totals.norm;
        }
        let rss = simd.max_f64s(*regression.rss, floors);
        let (mut lengths, code) = (rss, design.codes[size]);
        for (length, &slope) in lanes_of_mut(&mut lengths).iter_mut().zip(lanes_of(&slopes)) {
            *length = code.length(*length, slope) - slope;
        }
        let noise = simd.mul_f64s(rss, simd.splat_f64s(1.0 / (design.dimensions.freedom() - size) as f64));
        self.write_fixed(regression, spectra, norms, noise);
        for variance in &mut *regression.variances {
            *variance = simd.sqrt_f64s(simd.mul_f64s(*variance, noise));
        }
        let (amounts, errors) = (&*regression.amounts, &*regression.variances);
        let least_t = self.control.least_t.get(size).filter(|_| size > 0);
        let strength = |amount| if design.nonnegative { amount } else { simd.abs_f64s(amount) };
        let mut margins = simd.splat_f64s(f64::INFINITY);
        for (&amount, &error) in amounts.iter().zip(errors) {
            margins =
                simd.min_f64s(margins, simd.scale_add(-least_t.unwrap_or(&0.0), error, strength(amount)));
        }
        for (lane, &at) in spectra.iter().enumerate() {
            let (members, length, norm) =
                (&mut self.models[at].members, lanes_of(&lengths)[lane], lanes_of(&norms)[lane]);
            if least_t.is_some() {
                // Dropping one member can take the others past their limits.
                let own = amounts.iter().map(|amount| lanes_of(amount)[lane]);
                let is_within =
                    self.tile.ranges.get(at).is_none_or(|ranges| design.keeps_within(ranges, members, own));
                if lanes_of(&margins)[lane] <= 0.0 || !is_within {
                    let t = |q: usize| lanes_of(&strength(amounts[q]))[lane] / lanes_of(&errors[q])[lane];
                    members
                        .remove((0..size).fold(0, |weakest, q| if t(q) <= t(weakest) { q } else { weakest }));
                } else if self.control.delta.is_some_and(|delta| length >= delta) {
                    members.clear();
                }
                if members.len() < size {
                    smaller[members.len()].push(at);
                    continue;
                }
            }
            let fits = &mut *self.fits;
            (fits.count[at], fits.code_length[at]) = (size as u16, if size > 0 { length } else { 0.0 });
            (fits.rss[at], fits.power[at]) =
                (lanes_of(&rss)[lane] * norm * norm, self.tile.compute_power(at));
            for (q, &member) in members[..size].iter().enumerate() {
                let (entry, unit) = (fits.start[at] + q, norm * design.amount_per_unit[usize::from(member)]);
                fits.index[entry] = design.rows[usize::from(member)] as u16;
                fits.amount[entry] = lanes_of(&amounts[q])[lane] * unit;
                fits.error[entry] = lanes_of(&errors[q])[lane] * unit;
            }
        }
    }

    /// The fixed terms take what the spectrum has of them, less what the members bring along.
    #[inline(always)]
    fn write_fixed<S: Simd>(
        &mut self,
        regression: &mut Regression<S>,
        spectra: &[usize],
        norms: S::f64s,
        noise: S::f64s,
    ) {
        let (simd, fixed) = (regression.simd, &self.design.fixed);
        for term in 0..fixed.count() {
            let (to_amount, carried, unit) =
                (fixed.to_amount.row(term), fixed.carried.row(term), fixed.units[term]);
            for (lane, &at) in spectra.iter().enumerate() {
                for (gathered, &member) in regression.gathered.iter_mut().zip(&self.models[at].members) {
                    lanes_of_mut(gathered)[lane] = carried[usize::from(member)];
                }
            }
            let (mut brought, mut variance) =
                (simd.splat_f64s(0.0), simd.splat_f64s(simd.dot(to_amount, to_amount)));
            for q in 0..regression.size {
                let along = regression.row_times(q, regression.gathered);
                (brought, variance) =
                    (simd.fma(along, regression.shares[q], brought), simd.fma(along, along, variance));
            }
            let brought = simd.mul_f64s(brought, norms);
            let errors = simd.mul_f64s(simd.sqrt_f64s(simd.mul_f64s(variance, noise)), norms);
            for (lane, &at) in spectra.iter().enumerate() {
                let own = simd.dot(to_amount, self.tile.fixed.row(at));
                let entry = at * fixed.count() + term;
                self.fits.fixed_amounts[entry] = unit * (own - lanes_of(&brought)[lane]);
                self.fits.fixed_errors[entry] =
                    if unit > 0.0 { unit * lanes_of(&errors)[lane] } else { f64::INFINITY };
            }
        }
    }
}
