//! One spectrum that is to be tested, in the design that its gaps, spikes and shift call for.

use super::channel_fit::{ChannelFit, Problem};
use super::scene::Prepared;
use crate::numerics::matrix::Matrix;
use crate::numerics::vector::{Lanes, scale, vectorized};

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub prepared: &'a Prepared,
    pub problem: Problem<'a>,
    pub placement: Placement<'a>,
    /// Its coordinates in the basis of the fixed terms, in the input's units.
    pub fixed_coordinates: &'a [f64],
    pub is_constant: bool,
}

impl<'a> Subject<'a> {
    /// Returns the spectrum in the scene's design, and the factor that gave it unit norm there.
    ///
    /// A spectrum with a design of its own is rebuilt from its model without the shift, plus its residual,
    /// which is interpolated across gaps and spikes.
    pub fn restore_spectrum<'b>(self, fit: &mut ChannelFit, out: &'b mut Matrix) -> (&'b [f64], f64)
    where
        'a: 'b,
    {
        let Placement::Own(channels) = self.placement else {
            return (self.problem.spectrum.coordinates, 1.0);
        };
        let (own, shared) = (self.problem.design, &self.prepared.design);
        let channel_count = shared.design.dimensions.channels;
        out.reshape(1, channel_count);
        let (restored, residual) = (out.row_mut(0), fit.update_residual(self.problem));
        restored[..channels[0]].fill(residual[0]);
        restored[channels[channels.len() - 1]..channel_count].fill(residual[channels.len() - 1]);
        for (&[first, next], &[start, end]) in channels.array_windows().zip(residual.array_windows()) {
            for (step, value) in restored[first..next].iter_mut().enumerate() {
                *value = start + (end - start) * step as f64 / (next - first) as f64;
            }
        }
        let factor = vectorized!(own.design.width, |simd| {
            for (&member, amount) in fit.sweep.members.iter().zip(&fit.sweep.amounts) {
                if let Some(index) = shared.find_candidate(own.get_row(member)).map(usize::from) {
                    let unit = own.design.amount_per_unit[usize::from(member)]
                        / shared.design.amount_per_unit[index];
                    simd.add_scaled(restored, amount * unit, shared.design.vectors.row(index));
                }
            }
            for term in 0..shared.design.fixed.basis.rows() {
                simd.remove(restored, shared.design.fixed.basis.row(term));
            }
            (simd.dot(restored, restored) + self.problem.spectrum.totals.outside).max(1e-300).sqrt().recip()
        });
        scale(restored, factor);
        (out.row(0), factor)
    }

    /// For each direction that the `always` components add to the baseline: the spectrum's coordinate along it,
    /// and the direction.
    pub fn iter_always_terms(&self) -> impl Iterator<Item = (f64, &[f64])> {
        let (fixed, norm) = (&self.problem.design.design.fixed, self.problem.spectrum.totals.norm);
        let first =
            fixed.units[..self.prepared.options.always().start].iter().filter(|&&unit| unit > 0.0).count();
        (first..fixed.basis.rows()).map(move |row| (self.fixed_coordinates[row] / norm, fixed.basis.row(row)))
    }
}

#[derive(Clone, Copy)]
pub enum Placement<'a> {
    /// In the scene's design, as this row of the spectra that the rare test has filtered.
    Shared(usize),
    /// In a design of its own, on these indices of the plan's channels.
    Own(&'a [usize]),
}
