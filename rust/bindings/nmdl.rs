//! The single-model functions over arrays.

use numpy::{PyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::false_alarm::single_model::SingleModel;

/// Applies the named function to each row of (value, m, k, K).
#[pyfunction]
pub fn single_model<'py>(
    py: Python<'py>,
    name: &str,
    rows: PyReadonlyArray2<f64>,
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let function: fn(SingleModel, f64) -> f64 = match name {
        "code_length" => SingleModel::code_length,
        "stirling_code_length" => SingleModel::stirling_code_length,
        "low" => |model, delta| model.glrt_bounds(delta).0,
        "high" => |model, delta| model.glrt_bounds(delta).1,
        "pfa" => |model, delta| model.ln_rate(delta).exp(),
        "threshold" => SingleModel::threshold,
        _ => return Err(PyValueError::new_err(format!("no function is named {name:?}"))),
    };
    let rows = rows.as_slice()?.as_chunks::<4>().0;
    let apply = |&[value, m, k, candidates]: &[f64; 4]| {
        if value.is_nan() { value } else { function(SingleModel::new(m, k, candidates), value) }
    };
    let values = super::detached(py, 1, |crew| crew.map(rows.len(), |(), row, _| Ok(apply(&rows[row]))))?;
    Ok(PyArray1::from_vec(py, values))
}
