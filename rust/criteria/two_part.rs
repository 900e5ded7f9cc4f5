//! Two-part codes after Asensio Ramos (2006), in bits: first a model, then the data given that model.

use crate::numerics::elementary::lesser;

/// Rissanen's constant, with which the integer code's Kraft sum is 1.
const KRAFT_CONSTANT: f64 = 2.865064;
/// What the threshold code spends on the number of parameters.
const INTEGER_WORD: f64 = 16.0;

/// log*(i), for i from 1.
pub fn integer_bits(i: f64) -> f64 {
    let terms = std::iter::successors(Some(i.log2()), |term| Some(term.log2()));
    KRAFT_CONSTANT.log2() + terms.take_while(|&term| term > 0.0).take(8).sum::<f64>()
}

/// A real as the signed integer nearest to `steps`. Magnitudes count from zero, which has no sign.
pub fn real_bits(steps: f64) -> f64 {
    let magnitude = steps.abs().round_ties_even();
    if magnitude.is_nan() { f64::NAN } else { integer_bits(magnitude + 1.0) + f64::from(magnitude > 0.0) }
}

/// The number of parameters, and each to the precision that so many samples can give it.
pub fn estimated_model_bits(parameters: f64, samples: f64) -> f64 {
    integer_bits(parameters.max(1.0)) + parameters / 2.0 * samples.max(1.0).log2()
}

/// The number of parameters, and each as a machine word.
pub fn stored_model_bits(parameters: f64, word: f64) -> f64 {
    INTEGER_WORD + parameters * word
}

/// The model with the least finite sum of its two lengths, or -1. Ties go to the first.
pub fn shortest(model: &[f64], data: &[f64]) -> i64 {
    let (mut best, mut least) = (-1, f64::INFINITY);
    for (number, (model, data)) in model.iter().zip(data).enumerate() {
        best = std::hint::select_unpredictable(model + data < least, number as i64, best);
        least = lesser(model + data, least);
    }
    best
}
