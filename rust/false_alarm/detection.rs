//! The least amount of each candidate that the real search finds, when it is alone in noise.

use super::Control;
use super::draws::Draws;
use crate::numerics::parallel::{Crew, Halt, Interrupted};
use crate::numerics::vector::{Lanes, vectorized};
use crate::subset::{Design, Worker};

/// The range searched, as powers of two of the signal-to-noise ratio, and its halvings.
const RANGE: (f64, f64) = (-4.0, 28.0);
const HALVINGS: usize = 12;
/// Draws that miss at the limit. Their number sets its precision, about 2%.
const MISSES: f64 = 100.0;

/// For each candidate of `design`, per unit of noise; infinite where no amount is enough.
pub fn detection_limits(
    design: &Design,
    control: &Control,
    probability: f64,
    crew: Crew,
) -> Result<Vec<f64>, Interrupted> {
    let count = (MISSES / probability.min(1.0 - probability)).max(1000.0) as usize;
    crew.map(design.count(), |worker: &mut Worker, candidate, halt: &Halt| {
        let (length, row) = (design.vectors.columns(), design.rows[candidate] as u16);
        let (mut draws, mut noise) = (Draws::new(design, [0, 0, candidate]), vec![0.0; count * length]);
        let outside: Vec<f64> = noise.chunks_mut(length).map(|noise| draws.noise(noise)).collect();
        let (mut low, mut high) = RANGE;
        for _ in 0..HALVINGS {
            let middle = 0.5 * (low + high);
            worker.tile.fill(design, count, |at, coordinates| {
                coordinates.copy_from_slice(&noise[at * length..][..length]);
                vectorized!(design.width, |simd| simd.add_scaled(
                    coordinates,
                    middle.exp2(),
                    design.vectors.row(candidate)
                ));
                outside[at]
            });
            let fits = worker.solve(design, control, 0, halt)?;
            let found = (0..count).filter(|&at| fits.members(at).contains(&row)).count();
            if found as f64 >= probability * count as f64 { high = middle } else { low = middle }
        }
        Ok(if high < RANGE.1 { high.exp2() * design.amount_per_unit[candidate] } else { f64::INFINITY })
    })
}
