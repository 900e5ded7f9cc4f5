//! The channels and spectra of a sample that noise can be learnt from.

use crate::numerics::vector::{Lanes, Width, vectorized};

/// The channels that vary, and that three quarters of the spectra with any data have.
pub fn usable_channels(width: Width, spectra: &[&[f64]], channels: usize) -> Vec<bool> {
    let (mut gaps, mut with_data) = (vec![0u32; channels], 0);
    vectorized!(width, |simd| for spectrum in spectra {
        if simd.dot(spectrum, spectrum).is_finite() {
            with_data += 1;
        } else if spectrum.iter().any(|value| value.is_finite()) {
            with_data += 1;
            gaps.iter_mut().zip(*spectrum).for_each(|(gaps, value)| *gaps += u32::from(!value.is_finite()));
        }
    });
    let varies = |channel: usize| {
        let mut values = spectra.iter().map(|spectrum| spectrum[channel]).filter(|value| !value.is_nan());
        values.next().is_some_and(|first| values.any(|value| value != first))
    };
    (0..channels).map(|channel| 4 * gaps[channel] <= with_data && varies(channel)).collect()
}

/// The places of the spectra without gaps, and of only the first among equal ones.
pub fn distinct_without_gaps(width: Width, spectra: &[&[f64]], channels: usize) -> Vec<usize> {
    let mut keys = Vec::with_capacity(spectra.len());
    vectorized!(width, |simd| {
        // Irrational weights tell spectra of whole numbers apart. Small ones keep the sum finite.
        let mut weights = vec![0.0; channels];
        for (channel, weight) in (2..).zip(&mut weights) {
            *weight = f64::sqrt(f64::from(channel)) / (1u64 << 32) as f64;
        }
        for (place, spectrum) in spectra.iter().enumerate() {
            let key = simd.dot(spectrum, &weights);
            if key.is_finite() {
                keys.push((key.to_bits(), place));
            }
        }
    });
    keys.sort_unstable();
    keys.dedup_by_key(|key| key.0);
    let mut places: Vec<usize> = keys.into_iter().map(|key| key.1).collect();
    places.sort_unstable();
    places
}
