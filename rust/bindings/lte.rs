//! The LTE engine. Python checks the values; this checks only what would make an index go astray.
//!
//! Atmospheres are (pixels, rows, depths), with the top first and the logarithm of the electron pressure.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::detached;
use crate::lte::{
    self, Depths, Direction, Element, Fit, Line, Mixture, Model, Observation, Request, STENCIL, Setup,
    Transition, Window, Workspace, rows_of,
};

type Flat<'py> = Bound<'py, PyArray1<f64>>;

/// The element's place in the list and its stage, then the fields of `Transition` in their order.
type LineRow = (usize, usize, f64, f64, f64, (f64, f64), (f64, f64), f64, f64, f64);
type ElementRow = (f64, f64, [f32; 2], [[f32; 5]; 3]);

fn require(holds: bool, what: &str) -> PyResult<()> {
    holds.then_some(()).ok_or_else(|| PyValueError::new_err(format!("the LTE engine needs {what}")))
}

fn depths(log_tau: Vec<f64>) -> PyResult<Depths> {
    require(log_tau.len() >= STENCIL, "at least 4 depths")?;
    Ok(Depths::new(log_tau))
}

/// Atmospheres on one grid.
struct Models<'a> {
    values: &'a [f64],
    count: usize,
    rows: usize,
    depths: Depths,
}

impl<'a> Models<'a> {
    fn new(log_tau: Vec<f64>, values: &'a PyReadonlyArray3<f64>) -> PyResult<Self> {
        let &[count, rows, points] = values.shape() else { unreachable!("the type has three axes") };
        let is_whole = (rows == rows_of(1) || rows == rows_of(2)) && points == log_tau.len();
        require(is_whole && values.is_c_contiguous(), "one or two whole components")?;
        Ok(Models { values: values.as_slice()?, count, rows, depths: depths(log_tau)? })
    }

    /// A single atmosphere serves for every pixel.
    fn get(&self, pixel: usize) -> Model {
        let (depths, size) = (self.depths.len(), self.rows * self.depths.len());
        Model { values: self.values[pixel % self.count * size..][..size].to_vec(), depths }
    }
}

/// Observed profiles, their noise, and each row's count of nodes.
#[derive(FromPyObject)]
struct PixelArrays<'py>(PyReadonlyArray3<'py, f64>, PyReadonlyArray3<'py, f64>, PyReadonlyArray2<'py, i64>);

struct Pixels<'a> {
    observed: &'a [f64],
    sigma: &'a [f64],
    counts: &'a [i64],
    count: usize,
}

impl<'a> Pixels<'a> {
    fn new(
        PixelArrays(observed, sigma, counts): &'a PixelArrays,
        setup: &Setup,
        models: &Models,
    ) -> PyResult<Self> {
        let count = observed.shape()[0];
        let fits = observed.shape() == [count, 4, setup.samples()] && sigma.shape() == observed.shape();
        require(
            fits && counts.shape() == [count, models.rows] && models.count > 0,
            "arrays of matching shapes",
        )?;
        Ok(Pixels {
            observed: observed.as_slice()?,
            sigma: sigma.as_slice()?,
            counts: counts.as_slice()?,
            count,
        })
    }

    fn part<T>(&self, values: &'a [T], pixel: usize) -> &'a [T] {
        let size = values.len() / self.count;
        &values[pixel * size..][..size]
    }

    fn get(&self, pixel: usize) -> (Observation<'a>, &'a [i64]) {
        (
            Observation::new(self.part(self.observed, pixel), self.part(self.sigma, pixel)),
            self.part(self.counts, pixel),
        )
    }
}

#[pyclass(frozen, name = "LteEngine", module = "specmdl._core")]
struct Engine(Setup);

#[pymethods]
impl Engine {
    #[new]
    fn new(
        elements: Vec<ElementRow>,
        windows: Vec<(Vec<LineRow>, Vec<f64>)>,
        psf: Vec<(f64, f64)>,
        stray: Vec<[f32; 4]>,
        mu: f64,
        top_pressure: [f64; 2],
    ) -> PyResult<Self> {
        let element =
            |(abundance, mass, ionisation, partition)| Element { abundance, mass, ionisation, partition };
        let elements: Vec<Element> = elements.into_iter().map(element).collect();
        let is_known = |line: &LineRow| line.0 < elements.len() && line.1 < 2;
        let is_whole = |(lines, samples): &(Vec<LineRow>, Vec<f64>)| {
            !lines.is_empty() && !samples.is_empty() && lines.iter().all(is_known)
        };
        require(elements.len() > 1 && !psf.is_empty() && windows.iter().all(is_whole), "lines and samples")?;
        let line = |row: LineRow| {
            let (element, stage, wavelength, excitation, log_gf, lower, upper, alpha, sigma, unsold_factor) =
                row;
            let element = elements[element];
            Line::new(&Transition {
                element,
                stage,
                wavelength,
                excitation,
                log_gf,
                lower,
                upper,
                alpha,
                sigma,
                unsold_factor,
            })
        };
        let window = |(lines, samples): (Vec<LineRow>, _)| {
            Window::new(lines.into_iter().map(line).collect(), samples, &psf)
        };
        let windows = windows.into_iter().map(window).collect();
        Ok(Engine(Setup::new(Mixture::new(&elements), windows, stray, mu, top_pressure)))
    }

    /// For each atmosphere: the profiles, then their derivatives by `shapes` in depth of the given `rows`.
    fn synthesize<'py>(
        &self,
        py: Python<'py>,
        log_tau: Vec<f64>,
        models: PyReadonlyArray3<f64>,
        shapes: Vec<(usize, Vec<f32>)>,
        hydrostatic: bool,
        threads: usize,
    ) -> PyResult<Flat<'py>> {
        let models = Models::new(log_tau, &models)?;
        let fits =
            |(row, weights): &(usize, Vec<f32>)| *row < models.rows && weights.len() == models.depths.len();
        require(shapes.iter().all(fits), "a weight for each depth")?;
        let direction = |(row, weights)| Direction { row, twin: None, count: 1, weights };
        let directions = &shapes.into_iter().map(direction).collect::<Vec<_>>();
        let request =
            Request { depths: &models.depths, balanced: [hydrostatic; 2], directions, wanted: [true; 4] };
        let profiles = detached(py, threads, |crew| {
            crew.map(models.count, |workspace: &mut Workspace, pixel, _| {
                let spectra = workspace.0.evaluate(&self.0, request, &mut models.get(pixel));
                let mut columns = Vec::with_capacity(4 * (1 + directions.len()) * self.0.samples());
                (0..=directions.len()).for_each(|column| spectra.append_column(column, &mut columns));
                Ok(columns)
            })
        })?;
        Ok(PyArray1::from_vec(py, profiles.concat()))
    }

    /// The atmospheres with their pressures in hydrostatic equilibrium.
    fn balance<'py>(
        &self,
        py: Python<'py>,
        log_tau: Vec<f64>,
        models: PyReadonlyArray3<f64>,
        threads: usize,
    ) -> PyResult<Flat<'py>> {
        let models = Models::new(log_tau, &models)?;
        let balanced = detached(py, threads, |crew| {
            crew.map(models.count, |workspace: &mut Workspace, pixel, _| {
                let mut model = models.get(pixel);
                for component in 0..model.components() {
                    workspace.0.balance(&self.0, &models.depths, &mut model, component);
                }
                Ok(model.values)
            })
        })?;
        Ok(PyArray1::from_vec(py, balanced.concat()))
    }

    /// For each point: the gas pressure, the density, and the opacity per cm at 5000 A.
    fn gas<'py>(
        &self,
        py: Python<'py>,
        temperature: PyReadonlyArray1<f64>,
        ln_electrons: PyReadonlyArray1<f64>,
    ) -> PyResult<Flat<'py>> {
        require(temperature.len() == ln_electrons.len(), "arrays of matching shapes")?;
        let states = Workspace::default().0.gas(&self.0, temperature.as_slice()?, ln_electrons.as_slice()?);
        Ok(PyArray1::from_vec(py, states.into_flattened()))
    }

    /// For each pixel in turn: its atmosphere, the errors of that, and its profiles, which are NaN if it
    /// failed.
    fn invert<'py>(
        &self,
        py: Python<'py>,
        log_tau: Vec<f64>,
        starts: PyReadonlyArray3<f64>,
        pixels: PixelArrays,
        is_near: bool,
        threads: usize,
    ) -> PyResult<Flat<'py>> {
        let starts = Models::new(log_tau, &starts)?;
        let pixels = Pixels::new(&pixels, &self.0, &starts)?;
        let fits = detached(py, threads, |crew| {
            crew.map(pixels.count, |workspace: &mut Workspace, pixel, _| {
                let ((observation, counts), start) = (pixels.get(pixel), starts.get(pixel));
                let fit = lte::invert(
                    &mut *workspace.0,
                    (&self.0, &observation),
                    &starts.depths,
                    counts,
                    start,
                    is_near,
                );
                Ok(match fit {
                    Some(Fit { model, errors, profiles }) => [model.values, errors.values, profiles].concat(),
                    None => vec![f64::NAN; 2 * starts.rows * starts.depths.len() + 4 * self.0.samples()],
                })
            })
        })?;
        Ok(PyArray1::from_vec(py, fits.concat()))
    }

    /// `models` holds the guess and then each pixel's fit. `trials` is (pixels, trials, rows).
    fn predicted_gains<'py>(
        &self,
        py: Python<'py>,
        log_tau: Vec<f64>,
        models: PyReadonlyArray3<f64>,
        pixels: PixelArrays,
        trials: PyReadonlyArray3<i64>,
        threads: usize,
    ) -> PyResult<Flat<'py>> {
        let models = Models::new(log_tau, &models)?;
        let pixels = Pixels::new(&pixels, &self.0, &models)?;
        require(
            trials.shape()[0] == pixels.count && trials.shape()[2] == models.rows,
            "counts for each row",
        )?;
        let (guess, trials) = (models.get(0), trials.as_slice()?);
        let gains = detached(py, threads, |crew| {
            crew.map(pixels.count, |workspace: &mut Workspace, pixel, _| {
                let ((observation, counts), trials) = (pixels.get(pixel), pixels.part(trials, pixel));
                let (pixel, both) = ((&self.0, &observation), (&guess, models.get(pixel + 1)));
                Ok(lte::predicted_gains(&mut *workspace.0, pixel, &models.depths, both, counts, trials))
            })
        })?;
        Ok(PyArray1::from_vec(py, gains.concat()))
    }
}

/// The formal solver alone, for tests: each depth has the matrix's seven entries and the source function.
#[pyfunction]
fn emergent_stokes(log_tau: Vec<f64>, points: Vec<[f32; 8]>) -> PyResult<[f32; 4]> {
    require(points.len() == log_tau.len(), "a matrix for each depth")?;
    Ok(lte::emergent_stokes(&depths(log_tau)?, &points))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Engine>()?;
    module.add_function(wrap_pyfunction!(emergent_stokes, module)?)
}
