//! The estimators of noise.

use std::borrow::Cow;

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::matrix;
use super::detached;
use crate::noise::autoregression::{self, Innovations};
use crate::noise::orders::{self, Search};
use crate::noise::span;
use crate::noise::stationary::{Sample, Stationary};
use crate::noise::{sample, variances};
use crate::numerics::vector::Width;

type Table<'py> = Bound<'py, PyArray2<f64>>;
type Vector<'py, T> = Bound<'py, PyArray1<T>>;
/// The fields of Python's `Stationary`.
type Model<Sigma> = (Sigma, usize, Vec<f64>, bool);

/// Lends the rows of `array` to `work`. Only those whose values are not adjacent are copied.
fn with_rows<T>(array: &PyReadonlyArray2<f64>, work: impl FnOnce(&[&[f64]]) -> T) -> T {
    let rows = array.as_array().into_outer_iter();
    let rows: Vec<Cow<[f64]>> =
        rows.map(|row| row.to_slice().map_or_else(|| row.to_vec().into(), Cow::from)).collect();
    work(&rows.iter().map(AsRef::as_ref).collect::<Vec<_>>())
}

/// A new array, and what `fill` returns. NumPy's memory has huge pages, which are far quicker to touch.
fn table<'py, T>(py: Python<'py>, shape: &[usize], fill: impl FnOnce(&mut [f64]) -> T) -> (Table<'py>, T) {
    let table = PyArray2::zeros(py, [shape[0], shape[1]], false);
    // SAFETY: the array is new, so nothing else refers to it.
    let returned = fill(unsafe { table.as_slice_mut() }.expect("a new array is contiguous"));
    (table, returned)
}

fn fitting(shapes_fit: bool) -> PyResult<()> {
    shapes_fit.then_some(()).ok_or_else(|| PyValueError::new_err("the arrays' shapes do not fit together"))
}

/// Lends `rows` to `work` as a sample beside the orthonormal rows `span`.
fn with_sample<T>(
    rows: &PyReadonlyArray2<f64>,
    span: &PyReadonlyArray2<f64>,
    work: impl FnOnce(&Sample) -> PyResult<T>,
) -> PyResult<T> {
    fitting(rows.shape()[1] == span.shape()[1] && span.shape()[0] < span.shape()[1])?;
    with_rows(rows, |rows| work(&Sample { width: Width::current(), rows, span: &matrix(span) }))
}

#[pyfunction]
fn usable_channels<'py>(spectra: PyReadonlyArray2<'py, f64>) -> Vector<'py, bool> {
    let usable = |rows: &[&[f64]]| sample::usable_channels(Width::current(), rows, spectra.shape()[1]);
    PyArray1::from_vec(spectra.py(), with_rows(&spectra, usable))
}

#[pyfunction]
fn distinct_without_gaps<'py>(spectra: PyReadonlyArray2<'py, f64>) -> Vector<'py, usize> {
    let places = |rows: &[&[f64]]| sample::distinct_without_gaps(Width::current(), rows, spectra.shape()[1]);
    PyArray1::from_vec(spectra.py(), with_rows(&spectra, places))
}

/// Rows scaled to unit length, whatever their units. Rows of zeros stay zero.
#[pyfunction]
fn unit_rows<'py>(rows: PyReadonlyArray2<'py, f64>) -> Table<'py> {
    table(rows.py(), rows.shape(), |out| {
        with_rows(&rows, |rows| span::unit_rows(Width::current(), rows, out))
    })
    .0
}

/// Orthonormal rows that span `first` and then `rest`. Rows that depend on earlier ones add none.
#[pyfunction]
fn basis<'py>(first: PyReadonlyArray2<'py, f64>, rest: PyReadonlyArray2<f64>) -> PyResult<Table<'py>> {
    let channels = first.shape()[1];
    fitting(rest.shape()[1] == channels)?;
    let basis = with_rows(&first, |first| {
        with_rows(&rest, |rest| span::basis(Width::current(), &[first, rest].concat(), channels))
    });
    let copy = |out: &mut [f64]| {
        (0..basis.rows())
            .for_each(|j| out[j * channels..][..channels].copy_from_slice(&basis.row(j)[..channels]))
    };
    Ok(table(first.py(), &[basis.rows(), channels], copy).0)
}

/// The rows of `parts` outside `span` that have over `least` of their spectrum's power, in units of its
/// length, and then spare rows; their places; and how many spectra are not zero.
#[pyfunction]
fn remainders<'py>(
    spectra: PyReadonlyArray2<'py, f64>,
    parts: PyReadonlyArray2<f64>,
    span: PyReadonlyArray2<f64>,
    least: f64,
) -> PyResult<(Table<'py>, Vector<'py, usize>, usize)> {
    let (py, span) = (spectra.py(), matrix(&span));
    fitting(spectra.shape() == parts.shape() && parts.shape()[1] == span.columns())?;
    let (rows, (places, nonzero)) = table(py, parts.shape(), |out| {
        with_rows(&spectra, |spectra| {
            with_rows(&parts, |parts| span::outside(Width::current(), spectra, parts, &span, least, out))
        })
    });
    Ok((rows, PyArray1::from_vec(py, places), nonzero))
}

/// Roughly what the best stationary model would save, for `rows` that are orthogonal to `span`.
#[pyfunction]
fn departure_from_white(rows: PyReadonlyArray2<f64>, span: PyReadonlyArray2<f64>) -> PyResult<f64> {
    with_sample(&rows, &span, |sample| Ok(sample.departure_from_white()))
}

/// The best model, the whitened residuals, each spectrum's variance, and the code length.
#[pyfunction]
#[allow(clippy::type_complexity)]
fn fit_stationary<'py>(
    rows: PyReadonlyArray2<'py, f64>,
    span: PyReadonlyArray2<f64>,
    orders: Vec<usize>,
    start: Option<Model<PyReadonlyArray1<f64>>>,
) -> PyResult<(Model<Vector<'py, f64>>, Table<'py>, Vector<'py, f64>, f64)> {
    let (py, channels) = (rows.py(), span.shape()[1]);
    let start = start.map(|(sigma, knots, reflections, is_moving_average)| {
        let sigma = sigma.as_array().to_vec();
        Stationary { sigma, knots, reflections, is_moving_average }
    });
    fitting(start.as_ref().is_none_or(|model| model.sigma.len() == channels && model.knots > 0))?;
    let (whitened, fit) = with_sample(&rows, &span, |sample| {
        let fit = detached(py, 1, |crew| crew.alone(|halt| Search { sample, halt }.best(&orders, start)))?;
        Ok((table(py, rows.shape(), |out| sample.whiten(&fit, out)).0, fit))
    })?;
    let Stationary { sigma, knots, reflections, is_moving_average } = fit.model;
    let model = (PyArray1::from_vec(py, sigma), knots, reflections, is_moving_average);
    Ok((model, whitened, PyArray1::from_vec(py, fit.variances), fit.length))
}

/// `rows` over `sigma`, less what the channels before each channel predict of it, at unit variance.
#[pyfunction]
fn innovations<'py>(
    rows: PyReadonlyArray2<'py, f64>,
    sigma: PyReadonlyArray1<f64>,
    reflections: Vec<f64>,
) -> PyResult<Table<'py>> {
    let (channels, width) = (sigma.len(), Width::current());
    fitting(rows.shape()[1] == channels && channels > 0)?;
    let mut innovations = Innovations::new(&sigma.as_array().to_vec(), &reflections);
    let whiten = |out: &mut [f64]| {
        with_rows(&rows, |rows| {
            rows.iter()
                .zip(out.chunks_mut(channels))
                .for_each(|(row, out)| innovations.whiten(width, row, out))
        })
    };
    Ok(table(rows.py(), rows.shape(), whiten).0)
}

/// Of the autoregression with these partial autocorrelations: from lag 0 until it has died away.
#[pyfunction]
fn autocorrelation(py: Python<'_>, reflections: Vec<f64>, most_lags: usize) -> Vector<'_, f64> {
    PyArray1::from_vec(py, autoregression::autocorrelation(&reflections, most_lags))
}

/// In nats, the cost of `count` parameters, each estimated from `values` numbers.
#[pyfunction]
fn parameter_cost(count: f64, values: f64) -> f64 {
    count * variances::parameter_cost(1, values)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("MARGIN", variances::MARGIN)?;
    module.add("LARGEST_REFLECTION", autoregression::LARGEST_REFLECTION)?;
    module.add("MOVING_AVERAGE_ORDER", orders::MOVING_AVERAGE_ORDER)?;
    module.add_function(wrap_pyfunction!(usable_channels, module)?)?;
    module.add_function(wrap_pyfunction!(distinct_without_gaps, module)?)?;
    module.add_function(wrap_pyfunction!(unit_rows, module)?)?;
    module.add_function(wrap_pyfunction!(basis, module)?)?;
    module.add_function(wrap_pyfunction!(remainders, module)?)?;
    module.add_function(wrap_pyfunction!(departure_from_white, module)?)?;
    module.add_function(wrap_pyfunction!(fit_stationary, module)?)?;
    module.add_function(wrap_pyfunction!(innovations, module)?)?;
    module.add_function(wrap_pyfunction!(autocorrelation, module)?)?;
    module.add_function(wrap_pyfunction!(parameter_cost, module)?)
}
