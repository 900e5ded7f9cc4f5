//! The library, wherever on the axis a spectrum's features may have moved it.

use std::sync::Arc;

use super::design::Design;
use super::plan::Options;
use super::results::Fits;
use super::spline::{Displacement, HALF_SUPPORT, Taps, to_coefficients};
use crate::numerics::matrix::Matrix;
use crate::numerics::vector::{Lanes, Width, vectorized};

/// In channels: the shift, and what the stretch adds at the last fitted channel and takes at the first.
pub type Offsets = [f64; 2];

/// Between neighbours of the first grid, the roughest spectrum turns by about this many radians.
const GRID_ANGLE: f64 = 0.5;
/// The points of that grid on either side of zero, for each offset.
const LEAST_STEPS: [f64; 2] = [2.0, 0.0];
const MOST_STEPS: [f64; 2] = [12.0, 1.0];

/// Which offsets are fitted, and how far each may go.
#[derive(Clone, Copy)]
pub struct Reach {
    pub parameters: usize,
    pub most: f64,
}

impl Reach {
    /// The library must have values for so many channels on either side of a fitted one.
    pub fn margin(self) -> usize {
        (self.parameters as f64 * self.most).ceil() as usize + HALF_SUPPORT
    }

    /// Whether `channels` leave that margin within spectra of `length`.
    pub fn suits(self, channels: &[usize], length: usize) -> bool {
        let ends = channels.first().zip(channels.last());
        ends.is_some_and(|(&first, &last)| first >= self.margin() && last + self.margin() < length)
    }
}

pub struct Movable {
    pub reach: Reach,
    /// Of the splines through the components in `always`, then through the rows of the library.
    coefficients: Matrix,
    centre: f64,
    pub half_length: f64,
    /// Where every spectrum is tried first, by rising shift.
    pub grid: Vec<Offsets>,
}

/// The middle of the fitted channels, and its distance from their ends.
fn middle(channels: &[usize]) -> (f64, f64) {
    let (first, last) = (channels[0] as f64, channels[channels.len() - 1] as f64);
    (0.5 * (first + last), (0.5 * (last - first)).max(1.0))
}

impl Movable {
    pub fn new(options: &Options, design: &Design, reach: Reach) -> Self {
        let (library, m) = (&options.library, options.library.columns());
        let mut coefficients = Matrix::zeros(0, m);
        options.always().for_each(|term| coefficients.push(options.fixed.row(term)));
        (0..library.rows()).for_each(|row| coefficients.push(library.row(row)));
        (0..coefficients.rows()).for_each(|row| to_coefficients(&mut coefficients.row_mut(row)[..m]));
        let (centre, half_length) = middle(&options.channels);
        let mut movable = Movable { reach, coefficients, centre, half_length, grid: Vec::new() };

        // With a stretch, the coarse steps of that cause most of the mismatch anyway.
        let angle = GRID_ANGLE * reach.parameters as f64;
        let steps = movable.roughness(options, design) * reach.most / angle;
        let points = |parameter: usize| {
            let steps = if parameter < reach.parameters {
                steps.clamp(LEAST_STEPS[parameter], MOST_STEPS[parameter]).round()
            } else {
                0.0
            };
            (-steps as i32..=steps as i32).map(move |step| f64::from(step) * reach.most / (steps + 0.5))
        };
        movable.grid = points(0).flat_map(|shift| points(1).map(move |stretch| [shift, stretch])).collect();
        movable
    }

    /// The most radians by which a spectrum turns, beside the baseline, as it moves by one channel.
    fn roughness(&self, options: &Options, design: &Design) -> f64 {
        let (mut taps, mut pair, mut spare) = (Taps::default(), Matrix::default(), Matrix::default());
        self.aim(design, [0.0; 2], &mut taps);
        let baseline =
            design.fixed.units[..options.always().start].iter().filter(|&&unit| unit > 0.0).count();
        let mut roughest: f64 = 0.0;
        for row in (0..options.n_always).chain(design.rows.iter().map(|row| options.n_always + row)) {
            pair.reshape(2, design.dimensions.channels);
            taps.read(design.width, self.coefficients.row(row), pair.row_mut(0));
            taps.read_slope(design.width, self.coefficients.row(row), pair.row_mut(1));
            design.whitener.whiten(design.width, &mut pair, &mut spare);
            let [value, slope] = [0, 1].map(|row| {
                vectorized!(design.width, |simd| {
                    (0..baseline)
                        .for_each(|term| _ = simd.remove(pair.row_mut(row), design.fixed.basis.row(term)));
                    simd.dot(pair.row(row), pair.row(row))
                })
            });
            roughest = roughest.max((slope / value).sqrt());
        }
        roughest
    }

    /// The fitted offsets of spectrum `at`; zero where it has none.
    pub fn get_offsets(&self, fits: &Fits, at: usize) -> Offsets {
        let alignment = &fits.alignment[at * self.reach.parameters..][..self.reach.parameters];
        let known = |p: usize| alignment.get(p).copied().filter(|value| !value.is_nan()).unwrap_or(0.0);
        [known(0), known(1) * self.half_length]
    }

    pub fn aim(&self, design: &Design, [shift, at_end]: Offsets, taps: &mut Taps) {
        let moved = Displacement { shift, stretch: at_end / self.half_length, centre: self.centre };
        taps.set(design.width, &design.channels.list, moved);
    }

    /// The spline of a component: the places of `always` come first, then the rows of the library.
    pub fn spline(&self, component: usize) -> &[f64] {
        self.coefficients.row(component)
    }

    /// The spline of a sum of components, as far as fitted channels can read it.
    pub fn mix(&self, options: &Options, parts: impl Iterator<Item = (usize, f64)>, sum: &mut Vec<f64>) {
        let (channels, margin) = (&options.channels, self.reach.margin());
        let read = channels[0] - margin..channels[channels.len() - 1] + margin + 1;
        sum.resize(read.end, 0.0);
        sum[read.clone()].fill(0.0);
        vectorized!(options.width, |simd| for (component, amount) in parts {
            simd.add_scaled(&mut sum[read.clone()], amount, &self.spline(component)[read.clone()]);
        })
    }

    /// The share of the stretch's offset that a channel gets.
    #[inline(always)]
    pub fn lever(&self, channel: usize) -> f64 {
        (f64::from(channel as i32) - self.centre) * (1.0 / self.half_length)
    }

    /// `design` with its components where `taps` reads them, and with the `tangents` as further fixed terms.
    pub fn design(&self, options: &Options, design: &Design, taps: &Taps, tangents: &Matrix) -> Design {
        let channels = &design.channels;
        let mut terms = Matrix::zeros(options.fixed.rows() + tangents.rows(), channels.list.len());
        for (component, term) in options.always().enumerate() {
            taps.read(design.width, self.spline(component), terms.row_mut(term));
        }
        (0..tangents.rows())
            .for_each(|row| terms.row_mut(options.fixed.rows() + row).copy_from_slice(tangents.row(row)));
        let read =
            |row: usize, out: &mut [f64]| taps.read(design.width, self.spline(options.n_always + row), out);
        let baseline = Some((&design.fixed, options.always().start));
        Design::from_rows(
            options,
            Arc::clone(channels),
            Arc::clone(&design.whitener),
            (terms, baseline),
            &read,
        )
    }
}

/// Each row of `spectra` on `channels`, moved by its shift and stretch. None if one is not within `reach`.
pub fn displace(
    mut spectra: Matrix,
    channels: &[usize],
    moves: &[[f64; 2]],
    reach: Reach,
) -> Option<Vec<f64>> {
    let (width, m, mut taps) = (Width::current(), spectra.columns(), Taps::default());
    let (centre, half_length) = reach.suits(channels, m).then(|| middle(channels))?;
    let mut moved = vec![0.0; moves.len() * channels.len()];
    for (row, (out, &[shift, stretch])) in moved.chunks_mut(channels.len()).zip(moves).enumerate() {
        let farthest = reach.parameters as f64 * reach.most * (1.0 + 1e-12);
        (shift.abs() + stretch.abs() * half_length <= farthest).then_some(())?;
        to_coefficients(&mut spectra.row_mut(row)[..m]);
        taps.set(width, channels, Displacement { shift, stretch, centre });
        taps.read(width, spectra.row(row), out);
    }
    Some(moved)
}
