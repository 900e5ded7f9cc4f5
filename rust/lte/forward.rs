//! From an atmosphere to the observed profiles and their derivatives.

use pulp::Simd;

use super::BOLTZMANN;
use super::depths::Depths;
use super::gas::Mixture;
use super::hydrostatic::Column;
use super::instrument::{Gaussian, add_column, add_rows};
use super::layers::Layers;
use super::model::{
    FIELD, FILLING, MACROTURBULENCE, Model, PRESSURE, STRAY, TEMPERATURE, quantity_of, row_of,
};
use super::nodes::Direction;
use super::opacity::{Continuum, OPACITY_UNIT, REFERENCE_WAVELENGTH};
use super::solver::{Projection, Solver, Term};
use super::window::{Grid, Window};
use crate::numerics::pack::Pack;
use crate::numerics::vector::{Width, vectorized, with_features};

/// What all pixels share.
pub struct Setup {
    pub mixture: Mixture,
    pub windows: Vec<Window>,
    pub reference: Continuum,
    /// I, Q, U and V of the stray light at each sample, or nothing.
    stray: Vec<[f32; 4]>,
    pub mu: f64,
    /// Each component's gas pressure at the top, or 0 to keep the electron pressure there.
    top_pressure: [f64; 2],
}

impl Setup {
    pub fn new(mixture: Mixture, windows: Vec<Window>, stray: Vec<[f32; 4]>, mu: f64, top: [f64; 2]) -> Self {
        Setup {
            mixture,
            windows,
            reference: Continuum::new(REFERENCE_WAVELENGTH),
            stray,
            mu,
            top_pressure: top,
        }
    }

    pub fn samples(&self) -> usize {
        self.windows.iter().map(|window| window.samples.len()).sum()
    }
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub depths: &'a Depths,
    /// For each component, whether to put its pressure into hydrostatic equilibrium first.
    pub balanced: [bool; 2],
    pub directions: &'a [Direction],
    /// The Stokes parameters whose derivatives are needed.
    pub wanted: [bool; 4],
}

/// For each sample, a row of `stride` numbers: I, Q, U and V, then their derivatives along each direction.
#[derive(Default)]
pub struct Spectra {
    pub values: Vec<f32>,
    pub stride: usize,
}

impl Spectra {
    /// Column 0 holds the profiles.
    pub fn column(&self, column: usize, stokes: usize) -> impl Iterator<Item = f64> {
        self.values.chunks_exact(self.stride).map(move |row| f64::from(row[4 * column + stokes]))
    }

    /// By Stokes parameter, then by sample.
    pub fn append_column(&self, column: usize, values: &mut Vec<f64>) {
        (0..4).for_each(|stokes| values.extend(self.column(column, stokes)));
    }
}

/// The forward model at one vector width, with its buffers.
pub trait Forward {
    fn evaluate(&mut self, setup: &Setup, request: Request, model: &mut Model) -> &Spectra;
    fn balance(&mut self, setup: &Setup, depths: &Depths, model: &mut Model, component: usize);
    /// The gas pressure, the density, and the reference opacity per cm.
    fn gas(&mut self, setup: &Setup, temperature: &[f64], ln_electrons: &[f64]) -> Vec<[f64; 3]>;
}

pub struct Workspace(pub Box<dyn Forward>);

impl Default for Workspace {
    fn default() -> Self {
        Workspace(vectorized!(Width::current(), |simd| Box::new(Buffers::new(simd)) as Box<dyn Forward>))
    }
}

struct Buffers<S: Simd> {
    simd: S,
    solver: Solver<S>,
    column: Column,
    layers: Layers,
    projections: [Projection; 2],
    pressure_change: Vec<f32>,
    gaussian: Gaussian,
    /// One component on a window's grid, with the ends repeated for the Gaussian; and the smoothed mixture.
    sharp: Vec<f32>,
    mixed: Vec<f32>,
    spectra: Spectra,
}

impl<S: Simd> Forward for Buffers<S> {
    fn evaluate(&mut self, setup: &Setup, request: Request, model: &mut Model) -> &Spectra {
        self.solver.reserve(model.depths);
        for component in 0..model.components() {
            if request.balanced[component] {
                self.balance(setup, request.depths, model, component);
            }
            self.project(request, component);
        }
        let stride = (4 * (1 + request.directions.len())).next_multiple_of(Pack::<S>::LANES);
        self.spectra.stride = stride;
        self.spectra.values.clear();
        for window in &setup.windows {
            let grid = window.grid(request.depths.is_draft);
            self.mixed.clear();
            self.mixed.resize(grid.points * stride, 0.0);
            for component in 0..model.components() {
                self.layers.fill(self.simd, setup, window, request.depths, model, component);
                self.gaussian.set(model.of(component, MACROTURBULENCE)[0] * grid.resolution);
                if self.projections[component].terms.is_empty() {
                    self.synthesize::<false>(window, request, component);
                } else {
                    self.synthesize::<true>(window, request, component);
                }
                self.mix(request, model, component, grid.resolution as f32);
            }
            self.observe(grid);
        }
        self.add_stray_light(setup, request, model.row(STRAY)[0] as f32);
        &self.spectra
    }

    fn balance(&mut self, setup: &Setup, depths: &Depths, model: &mut Model, component: usize) {
        let (temperature, ln_electrons) = model.temperature_and_pressure(component);
        self.column.balance(
            self.simd,
            setup,
            depths,
            setup.top_pressure[component],
            temperature,
            ln_electrons,
        );
    }

    fn gas(&mut self, setup: &Setup, temperature: &[f64], ln_electrons: &[f64]) -> Vec<[f64; 3]> {
        self.column.weigh(self.simd, setup, temperature, ln_electrons);
        let Column { ln_gas, opacity, nuclei, .. } = &self.column;
        let state = |point: usize| {
            let density = f64::from(nuclei[point]) / (BOLTZMANN * temperature[point]);
            let opacity = f64::from(opacity[point].value) * OPACITY_UNIT;
            [f64::from(ln_gas[point].value).exp(), density * setup.mixture.grams, density * opacity]
        };
        (0..temperature.len()).map(state).collect()
    }
}

impl<S: Simd> Buffers<S> {
    fn new(simd: S) -> Self {
        Buffers {
            simd,
            solver: Solver::new(simd),
            column: Column::default(),
            layers: Layers::default(),
            projections: Default::default(),
            pressure_change: vec![],
            gaussian: Gaussian::default(),
            sharp: vec![],
            mixed: vec![],
            spectra: Spectra::default(),
        }
    }

    /// Lists what each direction does to a component. In equilibrium, a temperature moves the pressure too.
    fn project(&mut self, request: Request, component: usize) {
        let Projection { terms, weights } = &mut self.projections[component];
        terms.clear();
        weights.clear();
        for (column, direction) in (1..).zip(request.directions) {
            let own = direction.rows().filter_map(quantity_of).find(|&(owner, _)| owner == component);
            let Some((_, quantity)) = own.filter(|&(_, quantity)| quantity != MACROTURBULENCE) else {
                continue;
            };
            terms.push(Term { column, quantity });
            weights.extend(&direction.weights);
            if quantity == TEMPERATURE && request.balanced[component] {
                self.column.follow(request.depths, &direction.weights, &mut self.pressure_change);
                terms.push(Term { column, quantity: PRESSURE });
                weights.extend(&self.pressure_change);
            }
        }
    }

    fn synthesize<const SLOPES: bool>(&mut self, window: &Window, request: Request, component: usize) {
        let (simd, stride, reach) = (self.simd, self.spectra.stride, self.gaussian.reach());
        let grid = window.grid(request.depths.is_draft);
        let terms = &self.projections[component].terms;
        let is_polarised = self.layers.is_magnetic || terms.iter().any(|term| term.quantity == FIELD);
        let wanted = [0, 1, 2, 3].map(|stokes| request.wanted[stokes] && (is_polarised || stokes == 0));
        self.sharp.clear();
        self.sharp.resize((grid.offsets.len() + 2 * reach) * stride, 0.0);
        with_features(
            simd,
            #[inline(always)]
            || {
                for start in (0..grid.points).step_by(Pack::<S>::LANES) {
                    self.solver.solve::<SLOPES>(
                        Pack::load(simd, &grid.offsets[start..]),
                        (window, &self.layers),
                        (&self.projections[component], wanted),
                        (&mut self.sharp[(reach + start) * stride..], stride),
                    );
                }
            },
        );
        let last = reach + grid.points - 1;
        for extra in 1..=reach {
            self.sharp.copy_within(reach * stride..(reach + 1) * stride, (reach - extra) * stride);
            self.sharp.copy_within(last * stride..(last + 1) * stride, (last + extra) * stride);
        }
    }

    /// Smooths a component by its macroturbulence, and adds its share to the mixture.
    fn mix(&mut self, request: Request, model: &Model, component: usize, resolution: f32) {
        let (simd, stride, filling) = (self.simd, self.spectra.stride, model.row(FILLING)[0] as f32);
        let (share, by_filling) = match (model.components(), component) {
            (1, _) => (1.0, 0.0),
            (_, 0) => (filling, 1.0),
            _ => (1.0 - filling, -1.0),
        };
        with_features(
            simd,
            #[inline(always)]
            || {
                for (point, row) in self.mixed.chunks_exact_mut(stride).enumerate() {
                    add_rows(simd, row, share, &self.gaussian.weights, &self.sharp[point * stride..]);
                }
            },
        );
        for (column, direction) in (1..).zip(request.directions) {
            let (kernel, factor) = if direction.row == FILLING {
                (&self.gaussian.weights, by_filling)
            } else if direction.rows().any(|row| row == row_of(component, MACROTURBULENCE)) {
                (&self.gaussian.slopes, share * resolution)
            } else {
                continue;
            };
            for (point, row) in self.mixed.chunks_exact_mut(stride).enumerate() {
                let (sum, rows) = (&mut row[4 * column..][..4], &self.sharp[point * stride..]);
                add_column(sum, factor * direction.weights[0], kernel, rows, stride);
            }
        }
    }

    fn observe(&mut self, grid: &Grid) {
        let (simd, stride, done) = (self.simd, self.spectra.stride, self.spectra.values.len());
        self.spectra.values.resize(done + grid.bands.len() * stride, 0.0);
        with_features(
            simd,
            #[inline(always)]
            || {
                for (row, band) in self.spectra.values[done..].chunks_exact_mut(stride).zip(&grid.bands) {
                    add_rows(simd, row, 1.0, &band.weights, &self.mixed[band.first * stride..]);
                }
            },
        );
    }

    fn add_stray_light(&mut self, setup: &Setup, request: Request, share: f32) {
        for (row, stray) in self.spectra.values.chunks_exact_mut(self.spectra.stride).zip(&setup.stray) {
            let difference: [f32; 4] = std::array::from_fn(|stokes| stray[stokes] - row[stokes]);
            row[4..].iter_mut().for_each(|slope| *slope *= 1.0 - share);
            let moved = (1..).zip(request.directions).filter(|(_, direction)| direction.row == STRAY);
            for (column, factor) in moved.map(|(column, way)| (column, way.weights[0])).chain([(0, share)]) {
                for stokes in 0..4 {
                    row[4 * column + stokes] += factor * difference[stokes];
                }
            }
        }
    }
}
