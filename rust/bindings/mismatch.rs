//! Conversions for the mismatch test, and the sample that it learns from.

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::arrays::{Block, matrix};
use crate::selection::mismatch::{CovarianceModel, MismatchTest, Scene, Screening};
use crate::selection::sampling::{self, PROBE_LENGTH, screen_spectra, select_entries};
use crate::subset::{Channels, Options};

#[derive(Clone, Copy, FromPyObject)]
pub struct PyScreening(bool, f64, f64, bool);

impl From<PyScreening> for Screening {
    fn from(fields: PyScreening) -> Self {
        Screening {
            is_noise_verified: fields.0,
            low_variance: fields.1,
            high_variance: fields.2,
            is_relative: fields.3,
        }
    }
}

#[derive(FromPyObject)]
struct PyScene<'py> {
    members: PyReadonlyArray1<'py, i64>,
    classes: PyReadonlyArray1<'py, i64>,
    is_correlated: bool,
    whitening: PyReadonlyArray2<'py, f64>,
    mean_squared_scores: PyReadonlyArray1<'py, f64>,
    prevalences: PyReadonlyArray1<'py, f64>,
    leverages: PyReadonlyArray2<'py, f64>,
}

/// Builds the test for Python's `Scene`, or for `None`.
pub fn build_test(scene: Bound<PyAny>, options: &Options) -> PyResult<MismatchTest> {
    let Some(scene) = scene.extract::<Option<PyScene>>()? else { return Ok(MismatchTest::new(None)) };
    let convert_rows =
        |rows: &PyReadonlyArray1<i64>| rows.as_array().iter().map(|&row| row as usize).collect::<Vec<_>>();
    let (members, classes) = (convert_rows(&scene.members), convert_rows(&scene.classes));
    let whitening = matrix(&scene.whitening);
    let covariance = (whitening.rows() > 0).then(|| CovarianceModel {
        whitening,
        mean_squared_scores: scene.mean_squared_scores.as_array().to_vec(),
        leverages: scene.leverages.as_array().iter().copied().collect::<Vec<_>>().as_chunks().0.to_vec(),
    });
    let (row_count, channel_count) = (options.library.rows(), options.channels.len());
    let is_valid = members.iter().chain(&classes).all(|&row| row < row_count)
        && covariance.as_ref().is_none_or(|model| {
            [model.whitening.rows(), model.whitening.columns()] == [channel_count; 2]
                && model.mean_squared_scores.len() == row_count
        });
    if !is_valid {
        return Err(PyValueError::new_err(format!(
            "noise.scene does not match a library of {row_count} spectra on {channel_count} fitted channels"
        )));
    }
    Ok(MismatchTest::new(Some(Scene {
        members,
        classes,
        is_correlated: scene.is_correlated,
        prevalences: scene.prevalences.as_array().to_vec(),
        covariance,
    })))
}

/// Returns keyword arguments for Python's `Scene`.
pub fn export_scene(py: Python, scene: Scene) -> PyResult<Bound<PyDict>> {
    let fields = PyDict::new(py);
    fields.set_item("members", scene.members)?;
    fields.set_item("classes", scene.classes)?;
    fields.set_item("is_correlated", scene.is_correlated)?;
    fields.set_item("prevalences", scene.prevalences)?;
    if let Some(CovarianceModel { whitening, mean_squared_scores, leverages }) = scene.covariance {
        let size = whitening.rows();
        let values = (0..size).flat_map(|row| &whitening.row(row)[..size]).copied();
        fields.set_item("whitening", PyArray1::from_iter(py, values).reshape([size, size])?)?;
        fields.set_item("mean_squared_scores", mean_squared_scores)?;
        fields.set_item(
            "leverages",
            PyArray1::from_slice(py, leverages.as_flattened()).reshape([leverages.len(), 2])?,
        )?;
    }
    Ok(fields)
}

/// Returns a row of key, hash and flat index for at most `size` spectra of `block`, by rising key.
#[pyfunction]
pub fn select_sample<'py>(
    py: Python<'py>,
    block: Block,
    mask: PyReadonlyArray1<bool>,
    size: usize,
    max_key: u64,
) -> PyResult<Bound<'py, numpy::PyArray2<u64>>> {
    let (cube, channels) = (block.cube(mask.len())?, Channels::new(list_channels(&mask)));
    let entries = py.detach(|| select_entries(&cube, &channels, size, max_key));
    let values = entries.iter().flat_map(|entry| [entry.key, entry.hash, entry.index as u64]);
    PyArray1::from_iter(py, values).reshape([entries.len(), 3])
}

fn list_channels(mask: &PyReadonlyArray1<bool>) -> Vec<usize> {
    mask.as_array()
        .iter()
        .enumerate()
        .filter(|&(_, &is_fitted)| is_fitted)
        .map(|(channel, _)| channel)
        .collect()
}

/// Returns the channels that a spectrum's key is taken from, or `None` if `mask` has too few.
#[pyfunction]
pub fn find_probe(mask: PyReadonlyArray1<bool>) -> Option<[usize; PROBE_LENGTH]> {
    sampling::find_probe(&list_channels(&mask))
}

/// Returns the flat indices of the spectra that may have a key up to `max_key`, given only their `probes`.
#[pyfunction]
pub fn screen_probes<'py>(
    py: Python<'py>,
    probes: Block,
    max_key: u64,
) -> PyResult<Bound<'py, PyArray1<usize>>> {
    let passed =
        screen_spectra(&probes.cube(PROBE_LENGTH)?, Some(std::array::from_fn(|channel| channel)), max_key);
    Ok(PyArray1::from_iter(py, passed.into_iter().map(|(index, _)| index)))
}
