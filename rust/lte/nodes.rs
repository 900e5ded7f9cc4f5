//! Nodes: the directions in which a fit may move an atmosphere.

use nalgebra::DMatrix;

use super::model::{Model, PRESSURE, TEMPERATURE, quantity_of, row_of, traits};

/// The count of a quantity that is a copy of the other component's.
const SHARED: i64 = -1;

/// One free parameter: a shape in depth, added to a row.
#[derive(Clone)]
pub struct Direction {
    pub row: usize,
    /// The other component's row, if that is a copy.
    pub twin: Option<usize>,
    /// How many nodes the row has.
    pub count: usize,
    pub weights: Vec<f32>,
}

impl Direction {
    pub fn rows(&self) -> impl Iterator<Item = usize> {
        std::iter::once(self.row).chain(self.twin)
    }

    pub fn add_to(&self, model: &mut Model, amount: f64) {
        for row in self.rows() {
            for (value, &weight) in model.row_mut(row).iter_mut().zip(&self.weights) {
                *value += amount * f64::from(weight);
            }
        }
    }

    pub fn thinned(&self, stride: usize) -> Direction {
        Direction { weights: self.weights.iter().step_by(stride).copied().collect(), ..*self }
    }
}

/// The row that copies `row`, given each row's count.
pub fn twin_of(counts: &[i64], row: usize) -> Option<usize> {
    let other = quantity_of(row).map(|(component, quantity)| row_of(1 - component, quantity));
    other.filter(|&other| counts.get(other) == Some(&SHARED) && counts[row] != SHARED)
}

pub fn copy_shared_rows(counts: &[i64], model: &mut Model) {
    for row in 0..counts.len() {
        if let Some(twin) = twin_of(counts, row) {
            model.values.copy_within(row * model.depths..(row + 1) * model.depths, twin * model.depths);
        }
    }
}

/// For each component, whether its pressure follows from its temperature.
pub fn balanced(counts: &[i64]) -> [bool; 2] {
    let is_free = |component: usize, quantity| match counts.get(row_of(component, quantity)) {
        Some(&SHARED) => counts.get(row_of(1 - component, quantity)).is_some_and(|&count| count > 0),
        count => count.is_some_and(|&count| count > 0),
    };
    [0, 1].map(|component| is_free(component, TEMPERATURE) && !is_free(component, PRESSURE))
}

pub fn directions(counts: &[i64], log_tau: &[f64]) -> Vec<Direction> {
    (0..counts.len()).flat_map(|row| row_directions(counts, row, log_tau)).collect()
}

pub fn row_directions(
    counts: &[i64],
    row: usize,
    log_tau: &[f64],
) -> impl Iterator<Item = Direction> + use<> {
    let (count, twin) = (counts[row].max(0) as usize, twin_of(counts, row));
    splines(count, log_tau).into_iter().map(move |weights| Direction { row, twin, count, weights })
}

/// For each of `count` evenly spaced nodes, the curve that is 1 there and 0 at the others: a constant,
/// a line, a parabola, or a cubic spline with not-a-knot ends.
fn splines(count: usize, log_tau: &[f64]) -> Vec<Vec<f32>> {
    if count < 2 {
        return vec![vec![1.0; log_tau.len()]; count];
    }
    let (mut system, mut jumps) = (DMatrix::identity(count, count), DMatrix::zeros(count, count));
    for node in 1..count - 1 {
        for (other, weight, jump) in [(node - 1, 1.0, 6.0), (node, 4.0, -12.0), (node + 1, 1.0, 6.0)] {
            (system[(node, other)], jumps[(node, other)]) = (weight, jump);
        }
    }
    if count == 3 {
        (system[(0, 1)], system[(2, 1)]) = (-1.0, -1.0);
    } else if count > 3 {
        (system[(0, 1)], system[(0, 2)]) = (-2.0, 1.0);
        (system[(count - 1, count - 2)], system[(count - 1, count - 3)]) = (-2.0, 1.0);
    }
    let curvatures: DMatrix<f64> = system.lu().solve(&jumps).expect("evenly spaced nodes have a spline");
    let step = (log_tau[log_tau.len() - 1] - log_tau[0]) / (count - 1) as f64;
    let value = |node: usize, depth: f64| {
        let place = (depth - log_tau[0]) / step;
        let above = (place as usize).min(count - 2);
        let ends = [(above, 1.0 - (place - above as f64)), (above + 1, place - above as f64)];
        let part = |(end, share): (usize, f64)| {
            f64::from(u8::from(end == node)) * share + curvatures[(end, node)] * (share.powi(3) - share) / 6.0
        };
        (part(ends[0]) + part(ends[1])) as f32
    };
    (0..count).map(|node| log_tau.iter().map(|&depth| value(node, depth)).collect()).collect()
}

/// Continues each row of `directions` in a straight line where it has been clipped at an end of the grid.
/// The atmosphere stays the same, and the point where it meets its bound can move smoothly either way.
pub fn unclip(model: &mut Model, directions: &[Direction]) {
    for direction in directions.iter().filter(|direction| direction.count > 1) {
        let (low, high) = traits(direction.row).range;
        for row in direction.rows() {
            let row = model.row_mut(row);
            for _ in 0..2 {
                row.reverse();
                let Some(edge) = row[..row.len() - 1].iter().position(|&value| value != low && value != high)
                else {
                    continue;
                };
                let (from, slope) = (row[edge], row[edge] - row[edge + 1]);
                for (distance, value) in (1..).zip(row[..edge].iter_mut().rev()) {
                    let line = from + f64::from(distance) * slope;
                    *value = if *value == low { line.min(low) } else { line.max(high) };
                }
            }
        }
    }
}
