//! Splits a block of spectra into tiles, and runs the search and the mismatch test on each.

use super::mismatch::{MismatchTest, ResidualMeasure, Screening, Stage, Workspace};
use super::output::{Arrays, Output};
use crate::numerics::cube::Cube;
use crate::numerics::parallel::{Crew, Halt, Interrupted};
use crate::subset::{Explanation, Input, Plan, Runner};

/// Work that makes a thread worth starting.
const NANOSECONDS_PER_THREAD: f64 = 2e5;

pub struct Selector {
    pub plan: Plan,
    pub test: MismatchTest,
}

impl Selector {
    /// An estimate of one spectrum's cost.
    pub fn estimate_nanoseconds(&self) -> f64 {
        self.plan.nanoseconds() + self.test.estimate_nanoseconds(&self.plan)
    }

    /// Fills `arrays`, and returns the number of members of all models. Without `screening`, nothing is
    /// tested for mismatch.
    pub fn run(
        &self,
        input: Input,
        screening: Option<Screening>,
        arrays: Arrays,
        mut crew: Crew,
    ) -> Result<usize, Interrupted> {
        let (plan, count) = (&self.plan, input.spectra.count());
        let each = self.estimate_nanoseconds() * if input.sigma.is_some() { 50.0 } else { 1.0 };
        crew.threads = crew.threads.min(1 + (each * count as f64 / NANOSECONDS_PER_THREAD) as usize);
        // The lanes want many spectra for each size; greedy searches want their rows still in the cache.
        let largest = match plan.design.count() {
            _ if !plan.design.search.has_proofs() => 64,
            ..=16 => 2048,
            17..=128 => 1024,
            _ if plan.design.is_exact() => 1024,
            _ => 64,
        };
        let tiles = count.div_ceil(largest).next_multiple_of(crew.threads);
        let size =
            count.div_ceil(tiles.max(1)).next_multiple_of(if count >= 64 * tiles { 64 } else { 1 }).max(1);
        let output = Output::new(arrays);
        let members = crew.map(count.div_ceil(size), |workspace: &mut Workspace, number, halt| {
            let spectra: Vec<usize> = (number * size..count.min((number + 1) * size)).collect();
            let fits = match screening {
                Some(screening) => {
                    Stage { plan, test: &self.test, screening, input, halt }.select(&spectra, workspace)?
                }
                None => Runner { plan, input, halt, space: &mut workspace.search }.run(&spectra)?,
            };
            let members = fits.index.len();
            output.deliver(number, fits);
            Ok(members)
        })?;
        Ok(members.iter().sum())
    }

    /// See `Stage::measure_residuals`.
    pub fn measure_residuals(
        &self,
        spectra: &Cube,
        halt: &Halt,
    ) -> Result<Vec<ResidualMeasure>, Interrupted> {
        let (input, test) = (Input { spectra, sigma: None }, &self.test);
        let indices: Vec<usize> = (0..spectra.count()).collect();
        if indices.is_empty() {
            return Ok(Vec::new());
        }
        Stage { plan: &self.plan, test, screening: Screening::default(), input, halt }
            .measure_residuals(&indices, &mut Workspace::default())
    }

    /// Explains the first spectrum, with `model_count` models of each size.
    pub fn explain(
        &self,
        spectra: &Cube,
        screening: Option<Screening>,
        model_count: usize,
        halt: &Halt,
    ) -> Result<Explanation, Interrupted> {
        let (plan, input, workspace) =
            (&self.plan, Input { spectra, sigma: None }, &mut Workspace::default());
        let mut explanation =
            Runner { plan, input, halt, space: &mut workspace.search }.explain(model_count)?;
        if let Some(screening) = screening {
            Stage { plan, test: &self.test, screening, input, halt }.amend_explanation(
                &mut explanation,
                model_count,
                workspace,
            )?;
        }
        Ok(explanation)
    }
}
