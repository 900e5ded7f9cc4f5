//! The false-alarm rate of the real search, at any depth, by importance sampling.
//!
//! A false alarm reports exactly one model, and that model passes the threshold. So the rate is a sum
//! over sizes: the expected number of passing models, which is known, times the share of them that the
//! search reports. That share is found by running the search on noise drawn so that a given model passes.
//! It is not small however rare the alarms are, and it hardly moves with the threshold.

use super::Control;
use super::bound::{Bound, Stratum};
use super::draws::{Draws, Subsets};
use crate::numerics::parallel::{Crew, Halt, Interrupted};
use crate::numerics::vector::{Lanes, scale, vectorized};
use crate::subset::{Design, Fit, Worker};

/// Hits wanted in each round. The first ones only bring the threshold near; the last gives about 2%.
const HITS: [f64; 3] = [60.0, 200.0, 2000.0];
const BATCH: usize = 128;
const MOST_DRAWS: usize = 1 << 18;
/// Sizes are given up once they add less than this share of the rate.
const NEGLIGIBLE: f64 = 0.005;

/// Leaves a draw's odds right to about five digits.
const DRAW_TOLERANCE: f64 = 3e-3;

struct Trial<'a> {
    design: &'a Design,
    control: &'a Control,
    stratum: Stratum,
    subsets: Subsets,
    least_logit: f64,
    round: usize,
}

pub fn calibrate(design: &Design, control: &mut Control, rate: f64, crew: Crew) -> Result<f64, Interrupted> {
    let bound = Bound::new(design, design.dimensions, design.cap());
    let mut delta = bound.weighted_delta(rate.ln(), &[1.0]);
    for (round, hits) in HITS.into_iter().enumerate() {
        control.delta = Some(delta);
        // The rate so far in units of the size-one bound, and the draws that one such unit gets.
        let (mut shares, mut found, mut draws_per_unit, mut idle) = (Vec::new(), 0.0, 0.0, 0);
        for &stratum in &bound.strata {
            let (subsets, least_logit) = (Subsets::new(design, stratum.size), stratum.least_logit(delta));
            let trial = Trial { design, control, stratum, subsets, least_logit, round };
            let weight = (stratum.ln_expected(delta) - bound.strata[0].ln_expected(delta)).exp();
            let share;
            if stratum.size == 1 {
                (share, draws_per_unit) = trial.share_from_hits(hits, crew)?;
            } else {
                share = trial.share_from_draws(weight * draws_per_unit, crew)?;
            }
            shares.push(share);
            found += weight * share;
            idle = if weight * share < NEGLIGIBLE * found { idle + 1 } else { 0 };
            if idle == 2 {
                break;
            }
        }
        delta = bound.weighted_delta(rate.ln(), &shares);
    }
    Ok(delta)
}

impl Trial<'_> {
    /// Draws until there are about `hits`, and returns their share and the number of draws.
    fn share_from_hits(&self, hits: f64, crew: Crew) -> Result<(f64, f64), Interrupted> {
        let (mut found, mut batches) = (0.0, 0);
        while found < 0.9 * hits && batches * BATCH < MOST_DRAWS {
            let wanted = hits * batches.max(1) as f64 / if batches == 0 { BATCH as f64 } else { found + 1.0 };
            let end = (wanted.ceil() as usize).clamp(batches + 1, MOST_DRAWS / BATCH);
            found += self.hits(batches..end, crew)?;
            batches = end;
        }
        let draws = (batches * BATCH) as f64;
        Ok((found.max(1.0) / draws, draws))
    }

    /// Takes a quarter of `draws` first, which is enough where hits are rare.
    fn share_from_draws(&self, draws: f64, crew: Crew) -> Result<f64, Interrupted> {
        let all = (draws.min(MOST_DRAWS as f64) as usize).div_ceil(BATCH).max(1);
        let mut batches = all.div_ceil(4);
        let mut found = self.hits(0..batches, crew)?;
        if found >= 10.0 {
            found += self.hits(batches..all, crew)?;
            batches = all;
        }
        Ok(found / (batches * BATCH) as f64)
    }

    fn hits(&self, batches: std::ops::Range<usize>, crew: Crew) -> Result<f64, Interrupted> {
        let batch =
            |worker: &mut Worker, number, halt: &Halt| self.batch(batches.start + number, worker, halt);
        Ok(crew.map(batches.len(), batch)?.into_iter().sum::<usize>() as f64)
    }

    /// How many of a batch of draws the search answers with the very model that was made to pass.
    fn batch(&self, number: usize, worker: &mut Worker, halt: &Halt) -> Result<usize, Interrupted> {
        let (design, size, r2) = (self.design, self.stratum.size, self.stratum.model.r2);
        let mut draws = Draws::new(design, [self.round, size, number]);
        let (mut fit, mut drawn, mut inside) = (Fit::default(), vec![Vec::new(); BATCH], vec![0.0; size]);
        let ln_tail = r2.ln_above(self.least_logit);
        worker.tile.fill(design, BATCH, |at, coordinates| {
            self.subsets.draw(&mut draws, &mut drawn[at]);
            let outside = draws.noise(coordinates);
            if !fit.factorise(design, &drawn[at]) {
                return outside;
            }
            let odds =
                r2.quantile_within(ln_tail + draws.uniform().ln(), self.least_logit, DRAW_TOLERANCE).exp();
            vectorized!(design.width, |simd| {
                for q in 0..size {
                    inside[q] = simd.remove(coordinates, fit.basis.row(q));
                }
                let residual = outside + simd.dot(coordinates, coordinates);
                // The bound counts half of the noise under `nonnegative`: that with a positive last amount.
                let factor = (odds * residual / simd.dot(&inside, &inside)).sqrt().copysign(inside[size - 1]);
                scale(&mut inside, factor);
                for q in 0..size {
                    simd.add_scaled(coordinates, inside[q], fit.basis.row(q));
                }
            });
            outside
        });
        let fits = worker.solve(design, self.control, 0, halt)?;
        let rows = |at: usize| drawn[at].iter().map(|&member| design.rows[usize::from(member)] as u16);
        Ok((0..BATCH).filter(|&at| rows(at).eq(fits.members(at).iter().copied())).count())
    }
}
