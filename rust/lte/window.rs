//! A stretch of spectrum: its lines, the even grid that it is synthesised on, and how it is observed.

use super::instrument::{Band, Kernel};
use super::line::Line;
use super::opacity::Continuum;
use super::{LIGHT_SPEED, SECOND_RADIATION};
use crate::numerics::pack::WIDEST_PACK;

/// The widest step in km/s that resolves a line: where the samples are points of the grid, and where they
/// must be interpolated. The narrowest step is one that loses nothing in interpolation.
const WIDEST_STEP: f64 = 1.45;
const INTERPOLATED_STEP: f64 = 0.5;
const NARROWEST_STEP: f64 = 0.15;
/// The first two again, for a draft.
const DRAFT_STEPS: (f64, f64) = (2.1, 1.25);
/// The grid reaches this far beyond the samples, in km/s, for macroturbulence to draw on: at least, and where
/// they end on a line, beyond which the spectrum is far from flat.
const MARGINS: (f64, f64) = (3.0, 15.0);
/// 2hc^2, for intensities per cm of wavelength and wavelengths in A.
const FIRST_RADIATION: f64 = 1.191_043e35;

/// The disc-centre continuum of the HSRA (Gingerich et al. 1971), which the profiles are divided by, as SIR
/// and Hazel fit it: each polynomial in the wavelength, and where it ends.
const HSRA: [(f64, [f64; 5]); 5] = [
    (6250.0, [-1.025961e15, 1.3172859e12, -3.873465e8, 46486.541, -2.049]),
    (8300.0, [4.861821e15, -2.2589885e12, 4.3764376e8, -39279.61444, 1.34388]),
    (8850.0, [1.758394e15, -3.293986e11, 1.6782617e7, 0.0, 0.0]),
    (10000.0, [1.61455557e16, -6.544209e12, 1.0159316e9, -70695.58136, 1.852022]),
    (17000.0, [7.97805136e14, -1.16906597e11, 5.315222e6, -4.57327954, -3.473452e-3]),
];

pub struct Window {
    pub lines: Vec<Line>,
    /// The wavelength that offsets count from.
    pub origin: f64,
    pub continuum: Continuum,
    /// The source function is this over exp(h nu / kT) - 1.
    pub planck_scale: f32,
    /// The observed offsets.
    pub samples: Vec<f64>,
    grid: Grid,
    /// A coarser one, if that is good enough to find the right valley and saves work.
    draft: Option<Grid>,
}

pub struct Grid {
    /// Continued beyond `points` to fill whole packs of any width.
    pub offsets: Vec<f32>,
    pub points: usize,
    /// Steps for each km/s.
    pub resolution: f64,
    /// How each sample is made from the points.
    pub bands: Vec<Band>,
}

impl Window {
    /// `samples` are offsets from the first line. `psf` holds offsets, and weights that add up to 1.
    pub fn new(lines: Vec<Line>, samples: Vec<f64>, psf: &[(f64, f64)]) -> Self {
        let origin = lines[0].wavelength;
        let per_speed = origin / LIGHT_SPEED;
        let mut sorted = samples.clone();
        sorted.sort_by(f64::total_cmp);
        let ends = [sorted[0], sorted[sorted.len() - 1]].map(|end| {
            let distances = lines.iter().map(|line| (line.wavelength - origin - end).abs());
            let nearest = distances.fold(f64::INFINITY, f64::min);
            (end, (MARGINS.1 * per_speed - nearest).max(MARGINS.0 * per_speed))
        });
        let grid = |step: f64| Grid::new(&samples, ends, psf, step, per_speed);
        let step = aligned_step(&sorted, per_speed, WIDEST_STEP).unwrap_or(INTERPOLATED_STEP * per_speed);
        let draft =
            aligned_step(&sorted, per_speed, DRAFT_STEPS.0).unwrap_or(0.0).max(DRAFT_STEPS.1 * per_speed);
        Window {
            lines,
            origin,
            continuum: Continuum::new(origin),
            planck_scale: planck_scale(origin) as f32,
            grid: grid(step),
            draft: (step < 0.8 * draft).then(|| grid(draft)),
            samples,
        }
    }

    pub fn grid(&self, is_draft: bool) -> &Grid {
        self.draft.as_ref().filter(|_| is_draft).unwrap_or(&self.grid)
    }
}

impl Grid {
    /// `ends` has the first and the last sample, each with the margin beyond it.
    fn new(
        samples: &[f64],
        [(first, before), (last, after)]: [(f64, f64); 2],
        psf: &[(f64, f64)],
        step: f64,
        per_speed: f64,
    ) -> Self {
        let beyond = |reach: f64| psf.iter().filter(|(at, _)| at.abs() > reach).map(|(_, w)| w).sum::<f64>();
        let psf_reach = (0..).map(|steps| f64::from(steps) * step).find(|&reach| beyond(reach) < 0.02);
        let steps = |margin: f64| ((margin + psf_reach.unwrap_or(0.0)) / step).ceil();
        let start = first - steps(before) * step;
        let points = ((last - start) / step + steps(after)).round() as usize + 1;
        let kernel = Kernel::new(psf.iter().map(|&(offset, weight)| (-offset / step, weight)));
        let band = |sample: &f64| {
            let place = (sample - start) / step;
            // Files round their wavelengths.
            let place = if (place - place.round()).abs() < 1e-3 { place.round() } else { place };
            kernel.band(place, points)
        };
        let offsets = (0..points.next_multiple_of(WIDEST_PACK)).map(|point| start + point as f64 * step);
        Grid {
            offsets: offsets.map(|offset| offset as f32).collect(),
            points,
            resolution: per_speed / step,
            bands: samples.iter().map(band).collect(),
        }
    }
}

/// A step of at most `widest` km/s that puts a point on every sample.
fn aligned_step(sorted: &[f64], per_speed: f64, widest: f64) -> Option<f64> {
    let span = sorted[sorted.len() - 1] - sorted[0];
    let gaps = sorted.windows(2).map(|pair| pair[1] - pair[0]).filter(|&gap| gap > 0.0);
    let least = gaps.fold(f64::INFINITY, f64::min);
    let step = least / (least / (widest * per_speed)).ceil();
    let step = span / (span / step).round();
    let is_on_grid = |sample: &f64| {
        let place = (sample - sorted[0]) / step;
        (place - place.round()).abs() < 0.02
    };
    (step >= NARROWEST_STEP * per_speed && sorted.iter().all(is_on_grid)).then_some(step)
}

fn planck_scale(wavelength: f64) -> f64 {
    let (end, terms) = HSRA.iter().find(|(end, _)| wavelength < *end).unwrap_or(&HSRA[HSRA.len() - 1]);
    let fitted = wavelength.min(*end);
    let continuum = terms.iter().rev().fold(0.0, |sum, term| sum * fitted + term);
    // Beyond the last fit the brightness temperature stays as it is there.
    let brightness = SECOND_RADIATION / fitted / (FIRST_RADIATION / fitted.powi(5) / continuum).ln_1p();
    (SECOND_RADIATION / (wavelength * brightness)).exp_m1()
}
