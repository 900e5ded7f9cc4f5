//! Two-part code lengths.

mod pca;

use numpy::{PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::Block;
use super::detached;
use crate::criteria::residuals::{DataCode, Fits};
use crate::criteria::two_part;

/// Samples in one thread's share of the work.
const PART: usize = 1 << 18;

/// One of the formulas that take two numbers, for each pair.
#[pyfunction]
fn formula_bits<'py>(
    name: &str,
    first: PyReadonlyArray1<'py, f64>,
    second: PyReadonlyArray1<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let formula: fn(f64, f64) -> f64 = match name {
        "integer" => |i, _| two_part::integer_bits(i),
        "real" => |x, precision| two_part::real_bits(x / precision),
        "estimated_model" => two_part::estimated_model_bits,
        "stored_model" => two_part::stored_model_bits,
        _ => return Err(PyValueError::new_err(format!("there is no formula {name:?}"))),
    };
    // Over a map, most pairs repeat the one before.
    let mut last = (f64::NAN, f64::NAN, f64::NAN);
    let bits = first.as_slice()?.iter().zip(second.as_slice()?).map(|(&a, &b)| {
        if (a, b) != (last.0, last.1) {
            last = (a, b, formula(a, b));
        }
        last.2
    });
    Ok(PyArray1::from_iter(first.py(), bits))
}

type Lengths<'py> = (Bound<'py, PyArray2<f64>>, Bound<'py, PyArray1<i64>>);

/// Each spectrum's length given each of its fits, and the number of samples that these cover.
///
/// The first block is observed, and the others are its fits.
#[pyfunction]
fn data_bits<'py>(
    py: Python<'py>,
    code: (String, usize),
    channels: usize,
    threads: usize,
    blocks: Vec<Block>,
    scales: Option<Block>,
) -> PyResult<Lengths<'py>> {
    let (name, setting) = code;
    let code = match (&name[..], scales.is_some()) {
        ("universal", true) => DataCode::Universal,
        ("threshold" | "relative", true) => {
            DataCode::Threshold { word: setting as f64, is_relative: name == "relative" }
        }
        ("gaussian", _) => DataCode::Gaussian,
        ("tolerant", _) => DataCode::Tolerant { order: setting },
        _ => return Err(PyValueError::new_err(format!("there is no code {name:?} with these scales"))),
    };
    let cubes = blocks.iter().map(|block| block.cube(channels)).collect::<PyResult<Vec<_>>>()?;
    let (&observed, fitted) = cubes.split_first().ok_or_else(|| PyValueError::new_err("no blocks"))?;
    let scales = scales.as_ref().map(|scales| scales.cube(channels)).transpose()?;
    let fits = Fits { observed, fitted, scales, channels };
    let (count, models) = (fits.observed.count(), fitted.len());
    let agree = fitted.iter().all(|fit| fit.count() == count)
        && scales.is_none_or(|scales| [1, count].contains(&scales.count()));
    if !agree || models * channels == 0 {
        return Err(PyValueError::new_err("the blocks do not fit together"));
    }
    let (bits, samples) = (PyArray2::zeros(py, [count, models], false), PyArray1::zeros(py, count, false));
    // SAFETY: the arrays are new, so nothing else refers to them.
    let cells = unsafe { (bits.as_slice_mut()?, samples.as_slice_mut()?) };
    let step = PART.div_ceil(channels);
    let parts = cells.0.chunks_mut(step * models).zip(cells.1.chunks_mut(step)).enumerate();
    let work = |(part, (bits, samples))| fits.data_bits(code, part * step, bits, samples);
    detached(py, threads, |crew| crew.share(parts, 8 * count * channels * models, work))?;
    Ok((bits, samples))
}

/// For each row, the model with the least finite sum of two lengths, or -1. Ties go to the first.
#[pyfunction]
fn shortest<'py>(
    model: PyReadonlyArray2<'py, f64>,
    data: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let models = model.shape()[1].max(1);
    let rows = model.as_slice()?.chunks(models).zip(data.as_slice()?.chunks(models));
    Ok(PyArray1::from_iter(model.py(), rows.map(|(model, data)| two_part::shortest(model, data))))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    pca::register(module)?;
    module.add_function(wrap_pyfunction!(shortest, module)?)?;
    module.add_function(wrap_pyfunction!(formula_bits, module)?)?;
    module.add_function(wrap_pyfunction!(data_bits, module)?)
}
