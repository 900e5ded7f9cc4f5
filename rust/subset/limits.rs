//! Limits on a model's amounts and on their sum, as MESMA sets them.

use super::Candidate;
use super::basis::Fixed;
use super::design::Design;
use super::plan::Options;

/// Limits are widened by this share, so that rounding cannot bar an amount that lies on one.
const LEEWAY: f64 = 1e-9;

/// The least and the most, of one amount and of all together.
#[derive(Clone, Copy)]
pub struct Ranges {
    pub amount: (f64, f64),
    pub sum: (f64, f64),
}

pub struct Limits {
    ranges: Ranges,
    /// What a unit of each candidate adds to the sum, less what it takes from the components in `always`.
    pub weights: Vec<f64>,
    /// From a spectrum's coordinates among the fixed terms to its sum without any candidate.
    to_offset: Vec<f64>,
}

impl Limits {
    /// The components in `always` count in the sum.
    pub fn new(options: &Options, fixed: &Fixed, amount_per_unit: &[f64]) -> Option<Self> {
        let ranges = options.ranges?;
        let (mut weights, mut to_offset) = (amount_per_unit.to_vec(), vec![0.0; fixed.basis.rows()]);
        for term in options.always() {
            let unit = fixed.units[term];
            weights
                .iter_mut()
                .zip(fixed.carried.row(term))
                .for_each(|(weight, brought)| *weight -= unit * brought);
            to_offset.iter_mut().zip(fixed.to_amount.row(term)).for_each(|(to, factor)| *to += unit * factor);
        }
        let widened = |(low, high): (f64, f64)| {
            let size =
                [low, high].iter().filter(|end| end.is_finite()).fold(0.0, |size, end| end.abs().max(size));
            (low - LEEWAY * size, high + LEEWAY * size)
        };
        Some(Limits {
            ranges: Ranges { amount: widened(ranges.amount), sum: widened(ranges.sum) },
            weights,
            to_offset,
        })
    }

    /// The ranges for a spectrum once it is scaled from `norm` to one.
    pub fn scaled(&self, norm: f64, fixed: &[f64]) -> Ranges {
        let offset: f64 = self.to_offset.iter().zip(fixed).map(|(factor, value)| factor * value).sum();
        let Ranges { amount, sum } = self.ranges;
        Ranges {
            amount: (amount.0 / norm, amount.1 / norm),
            sum: ((sum.0 - offset) / norm, (sum.1 - offset) / norm),
        }
    }
}

impl Design {
    /// Whether a model may have these amounts of unit vectors, for a spectrum with those `ranges`.
    #[inline(always)]
    pub fn allows(&self, ranges: Option<&Ranges>, members: &[Candidate], amounts: &[f64]) -> bool {
        (!self.nonnegative || amounts.iter().all(|&amount| amount > 0.0))
            && ranges.is_none_or(|ranges| self.keeps_within(ranges, members, amounts.iter().copied()))
    }

    pub fn keeps_within(
        &self,
        ranges: &Ranges,
        members: &[Candidate],
        amounts: impl Iterator<Item = f64>,
    ) -> bool {
        let Some(limits) = &self.limits else { return true };
        let within = |value: f64, (low, high): (f64, f64)| low < value && value < high;
        let (mut sum, mut are_within) = (0.0, true);
        for (&member, amount) in members.iter().zip(amounts) {
            are_within &= within(amount * self.amount_per_unit[usize::from(member)], ranges.amount);
            sum += amount * limits.weights[usize::from(member)];
        }
        are_within && within(sum, ranges.sum)
    }
}
