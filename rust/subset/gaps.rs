//! The channels that one spectrum lacks.

use super::design::Design;
use super::source::Input;
use super::spikes::Measured;
use crate::numerics::matrix::Matrix;
use crate::numerics::vector::vectorized;

#[derive(Default)]
pub struct Gaps {
    /// 1 for each of the design's channels that has a value (and sigma). Bytes compare fast.
    pub is_usable: Vec<u8>,
    values: Matrix,
    sigmas: Matrix,
}

/// The items whose flag is set.
pub fn kept<T: Copy>(flags: &[u8], items: &[T]) -> Vec<T> {
    flags.iter().zip(items).filter(|&(&flag, _)| flag != 0).map(|(_, &item)| item).collect()
}

impl Gaps {
    /// Looks at a spectrum, and tells whether it has data: some channel usable, and none infinite.
    pub fn find(&mut self, design: &Design, input: Input, spectrum: usize) -> bool {
        [input.spectra].into_iter().chain(input.sigma).for_each(|cube| cube.fetch(spectrum + 2));
        input.spectra.gather(design.width, &[spectrum], &design.channels, &mut self.values);
        let values = &self.values.row(0)[..design.channels.list.len()];
        self.is_usable.resize(values.len(), 0);
        let has_infinity = vectorized!(design.width, |_| {
            self.is_usable.iter_mut().zip(values).for_each(|(flag, value)| *flag = u8::from(!value.is_nan()));
            values.iter().fold(false, |any, value| any | value.is_infinite())
        });
        if let Some(source) = input.sigma {
            source.gather(design.width, &[spectrum], &design.channels, &mut self.sigmas);
            vectorized!(design.width, |_| for (flag, &sigma) in
                self.is_usable.iter_mut().zip(self.sigmas.row(0))
            {
                *flag &= u8::from((sigma > 0.0) & (sigma < f64::INFINITY));
            });
        }
        !has_infinity && self.is_usable.contains(&1)
    }

    /// The spectrum on the design's channels, with NaN at its gaps.
    pub fn values(&self) -> &[f64] {
        &self.values.row(0)[..self.is_usable.len()]
    }

    /// The spectrum's own, if it came with any.
    pub fn sigmas(&self) -> &[f64] {
        self.sigmas.row(0)
    }

    pub fn measured<'a>(&'a self, input: Input, shared_sigmas: &'a [f64]) -> Measured<'a> {
        Measured {
            values: self.values.row(0),
            sigmas: if input.sigma.is_some() { self.sigmas() } else { shared_sigmas },
            is_usable: &self.is_usable,
            epsilon: input.spectra.epsilon(),
        }
    }
}
