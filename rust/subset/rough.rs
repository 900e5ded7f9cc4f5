//! Cosines in single precision, for a forward search: it needs exact ones only for the few that come close.
//!
//! What the candidates have in common is kept in double precision. For a library of look-alikes that leaves
//! short vectors, and so errors far under the differences that matter.

use pulp::Simd;

use super::design::Design;
use crate::numerics::matrix::Matrix;
use crate::numerics::orthogonal::normalise;
use crate::numerics::table::{Product, ROWS, Table, Upcoming};
use crate::numerics::vector::{Lanes, vectorized};

/// Spectra multiplied at a time. Fewer than half as many do not repay the tables.
pub const GROUP: usize = 64;

pub struct Rough {
    /// The candidates' mean direction, and how much each has of it.
    common: Vec<f64>,
    shares: Vec<f64>,
    /// A column for what is left of each, and the most that its product with a unit vector can be off.
    rests: Table<f32>,
    error: f64,
}

#[derive(Default)]
pub struct Workspace(Option<[Table<f32>; 2]>);

impl Rough {
    pub fn new(design: &Design) -> Self {
        let (vectors, count, length) = (&design.vectors, design.count(), design.vectors.columns());
        let mut common = vec![0.0; length];
        let shares: Vec<f64> = vectorized!(design.width, |simd| {
            (0..count).for_each(|j| simd.add_scaled(&mut common, 1.0, vectors.row(j)));
            normalise(simd, &mut common);
            (0..count).map(|j| simd.dot(&common, vectors.row(j))).collect()
        });
        let rests = Table::from_fn(length, count, |i, j| vectors.row(j)[i] - shares[j] * common[i]);
        let longest = shares.iter().fold(1e-14, |most: f64, share| most.max(1.0 - share * share)).sqrt();
        // Half a unit in the last place for each factor, product and sum.
        Rough { common, shares, rests, error: longest * (length + 4) as f64 * 0.51 * f64::from(f32::EPSILON) }
    }

    /// Fills `cosines`, and adds to `roughness` how far each spectrum's can be off.
    pub fn correlate(
        &self,
        design: &Design,
        coordinates: &Matrix,
        (cosines, roughness): (&mut Matrix, &mut Vec<f64>),
        Workspace(tables): &mut Workspace,
    ) {
        let lengths = [self.common.len(), self.shares.len()];
        tables.take_if(|tables| tables.iter().map(|table| table.row(0).len()).ne(lengths));
        let tables = tables.get_or_insert_with(|| lengths.map(|length| Table::zeros(GROUP, length)));
        for first in (0..coordinates.rows()).step_by(GROUP) {
            vectorized!(design.width, |simd| self.correlate_group(
                simd,
                (coordinates, first),
                (cosines, roughness),
                tables
            ))
        }
    }

    #[inline(always)]
    fn correlate_group<S: Simd>(
        &self,
        simd: S,
        (coordinates, first): (&Matrix, usize),
        (cosines, roughness): (&mut Matrix, &mut Vec<f64>),
        [rests, products]: &mut [Table<f32>; 2],
    ) {
        let (count, mut shares) = (GROUP.min(coordinates.rows() - first), [0.0; GROUP]);
        for row in 0..count {
            let values = coordinates.row(first + row);
            let share = simd.dot(&self.common, values);
            for ((rest, value), common) in rests.row_mut(row).iter_mut().zip(values).zip(&self.common) {
                *rest = (value - share * common) as f32;
            }
            shares[row] = share;
            roughness.push(self.error * (1.0 - share * share).max(1e-14).sqrt() + 1e-14);
        }
        let product = Product::<_, false> { left: rests, right: &self.rests, terms: self.common.len() };
        product.whole(simd, count.next_multiple_of(ROWS), products, &mut { Upcoming::NOTHING });
        for row in 0..count {
            let targets = cosines.row_mut(first + row).iter_mut().zip(products.row(row));
            for ((cosine, &product), share) in targets.zip(&self.shares) {
                *cosine = f64::from(product) + shares[row] * share;
            }
        }
    }
}
