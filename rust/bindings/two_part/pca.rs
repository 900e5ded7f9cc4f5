//! The kernels of de-noising.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis};
use numpy::{
    Element, IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyReadwriteArray2, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::bindings::arrays::Block;
use crate::bindings::detached;
use crate::numerics::cube::Cube;
use crate::numerics::real::Real;
use crate::pca::{self, Frame, Misses, Projection, Rebuilt, Sums};

/// Spectra in one thread's share of the work. It is fixed, so that sums do not depend on the threads.
const PART: usize = 1 << 13;

#[derive(FromPyObject)]
struct PyFrame<'py> {
    centre: PyReadonlyArray1<'py, f64>,
    scale: f64,
    unused: Vec<usize>,
}

fn require(holds: bool) -> PyResult<()> {
    holds.then_some(()).ok_or_else(|| PyValueError::new_err("the arrays of this basis do not fit together"))
}

impl PyFrame<'_> {
    fn checked(&self) -> PyResult<Frame<'_>> {
        let centre = self.centre.as_slice()?;
        require(!centre.is_empty() && self.unused.iter().all(|&channel| channel < centre.len()))?;
        Ok(Frame { centre, scale: self.scale, unused: &self.unused })
    }
}

fn with_spectra<T>(
    block: &Block,
    frame: &PyFrame,
    work: impl FnOnce(Cube, &Frame) -> PyResult<T>,
) -> PyResult<T> {
    let frame = frame.checked()?;
    work(block.cube(frame.centre.len())?, &frame)
}

fn part(number: usize, count: usize) -> Range<usize> {
    number * PART..count.min((number + 1) * PART)
}

type PySums<'py> = ([usize; 4], Bound<'py, PyArray1<f64>>, Bound<'py, PyArray2<f64>>);

/// The count of each quality, and the sums of the whole spectra and of their outer products.
#[pyfunction]
fn pca_sums<'py>(
    block: Block<'py>,
    frame: PyFrame<'py>,
    is_double: bool,
    threads: usize,
) -> PyResult<PySums<'py>> {
    let py = frame.centre.py();
    with_spectra(&block, &frame, |spectra, frame| {
        let (count, m) = (spectra.count(), frame.centre.len());
        let sum = if is_double { Sums::of::<f64> } else { Sums::of::<f32> };
        let parts = detached(py, threads, |crew| {
            crew.map(count.div_ceil(PART), |(): &mut (), i, halt| sum(spectra, frame, part(i, count), halt))
        })?;
        let sums = parts.into_iter().reduce(Sums::merge).unwrap_or_else(|| Sums::zeros(m));
        let products = Array2::from_shape_fn((m, m), |(i, j)| sums.product(i, j));
        Ok((
            sums.counts,
            Array1::from_shape_fn(m, |i| sums.total(i)).into_pyarray(py),
            products.into_pyarray(py),
        ))
    })
}

/// Fills the rows of `out` with the spectra in the frame, or zeros unless whole. Returns their qualities.
#[pyfunction]
fn pca_enter<'py>(
    block: Block<'py>,
    frame: PyFrame<'py>,
    out: &Bound<'py, PyUntypedArray>,
) -> PyResult<Bound<'py, PyArray1<u8>>> {
    fn enter<T: Real + Element>(spectra: Cube, frame: &Frame, out: &Bound<PyArray2<T>>) -> PyResult<Vec<u8>> {
        require(out.shape() == [spectra.count(), frame.centre.len()] && out.is_c_contiguous())?;
        let mut rows = out.try_readwrite()?;
        let rows = rows.as_slice_mut()?;
        Ok(out.py().detach(|| pca::enter(spectra, frame, rows)))
    }
    let qualities = with_spectra(&block, &frame, |spectra, frame| match out.cast::<PyArray2<f32>>() {
        Ok(out) => enter(spectra, frame, out),
        Err(_) => enter(spectra, frame, out.cast::<PyArray2<f64>>()?),
    });
    Ok(qualities?.into_pyarray(out.py()))
}

type Marks<'py> = (Bound<'py, PyArray1<f32>>, Bound<'py, PyArray1<u8>>);

#[derive(FromPyObject)]
struct PyProjection<'py>(PyReadonlyArray2<'py, f64>, PyReadonlyArray2<'py, f64>, PyReadonlyArray1<'py, f64>);

/// Fills `out`, in whose precision it works, and returns each spectrum's misfit and quality.
#[pyfunction]
fn pca_rebuild<'py>(
    block: Block<'py>,
    frame: PyFrame<'py>,
    projection: PyProjection,
    out: &Bound<'py, PyUntypedArray>,
    threads: usize,
) -> PyResult<Marks<'py>> {
    with_spectra(&block, &frame, |spectra, frame| match out.cast::<PyArray2<f32>>() {
        Ok(out) => rebuild(spectra, frame, &projection, out, threads),
        Err(_) => rebuild(spectra, frame, &projection, out.cast::<PyArray2<f64>>()?, threads),
    })
}

fn rebuild<'py, T: Real + Element>(
    spectra: Cube,
    frame: &Frame,
    PyProjection(filters, loadings, weights): &PyProjection,
    out: &Bound<'py, PyArray2<T>>,
    threads: usize,
) -> PyResult<Marks<'py>> {
    let (py, count, m) = (out.py(), spectra.count(), frame.centre.len());
    require(filters.shape() == loadings.shape() && filters.shape()[1] == m && weights.len() == m)?;
    require(
        out.shape() == [count, m] && (count == 0 || m == 1 || out.strides()[1] == size_of::<T>() as isize),
    )?;
    let projection = Projection::<T>::new(filters.as_array(), loadings.as_array(), weights.as_slice()?);
    let (mut misfits, mut qualities, mut out) = (vec![0.0; count], vec![0; count], out.try_readwrite()?);
    let mut out = out.as_array_mut();
    let marks = misfits.chunks_mut(PART).zip(qualities.chunks_mut(PART));
    let parts = out.axis_chunks_iter_mut(Axis(0), PART).zip(marks);
    let parts =
        parts.map(|(spectra, (misfits, qualities))| Rebuilt { spectra, misfits, qualities }).enumerate();
    let work = |(i, part): (usize, Rebuilt<T>)| projection.rebuild(spectra, frame, i * PART, part);
    detached(py, threads, |crew| crew.share(parts, 2 * count * m * size_of::<T>(), work))?;
    Ok((misfits.into_pyarray(py), qualities.into_pyarray(py)))
}

/// How many residuals of the whole spectra pass each threshold, flat by (rank from 0, threshold).
#[pyfunction]
fn pca_misses<'py>(
    block: Block<'py>,
    frame: PyFrame<'py>,
    components: PyReadonlyArray2<f64>,
    thresholds: Vec<f64>,
    is_double: bool,
    threads: usize,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, components) = (frame.centre.py(), components.as_array());
    with_spectra(&block, &frame, |spectra, frame| {
        require(components.ncols() == frame.centre.len() && !thresholds.is_empty())?;
        let count = spectra.count();
        macro_rules! counted {
            ($real:ty) => {{
                let misses = Misses::<$real>::new(components, &thresholds);
                detached(py, threads, |crew| {
                    crew.map(count.div_ceil(PART), |(): &mut (), i, halt| {
                        misses.count(spectra, frame, part(i, count), halt)
                    })
                })
            }};
        }
        let mut total = Array1::zeros((components.nrows() + 1) * thresholds.len());
        for counts in if is_double { counted!(f64) } else { counted!(f32) }? {
            total += &Array1::from_vec(counts);
        }
        Ok(total.into_pyarray(py))
    })
}

/// Fills the gaps of `rows` in place, and adds the covariance of the guesses' errors to `doubt`.
#[pyfunction]
fn pca_fill<'py>(
    mut rows: PyReadwriteArray2<'py, f64>,
    frame: PyFrame,
    precision: PyReadonlyArray2<f64>,
    mut doubt: Option<PyReadwriteArray2<f64>>,
) -> PyResult<()> {
    let (py, m) = (rows.py(), rows.shape()[1]);
    let frame = &frame.checked()?;
    require(m == frame.centre.len() && rows.is_c_contiguous() && precision.shape() == [m, m])?;
    require(doubt.as_ref().is_none_or(|doubt| doubt.shape() == [m, m]))?;
    let doubt = doubt.as_mut().map(|doubt| doubt.as_slice_mut()).transpose()?.unwrap_or_default();
    let (rows, precision) = (rows.as_slice_mut()?, precision.as_slice()?);
    detached(py, 1, |crew| crew.alone(|halt| pca::fill_gaps(rows, frame, precision, doubt, halt)))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(pca_sums, module)?)?;
    module.add_function(wrap_pyfunction!(pca_enter, module)?)?;
    module.add_function(wrap_pyfunction!(pca_rebuild, module)?)?;
    module.add_function(wrap_pyfunction!(pca_misses, module)?)?;
    module.add_function(wrap_pyfunction!(pca_fill, module)?)
}
