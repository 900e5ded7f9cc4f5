//! NumPy arrays in and out.

use ndarray::{ArrayView3, Axis};
use numpy::{
    Element, PyArray1, PyArray2, PyArrayDyn, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2,
    PyReadonlyArrayDyn, PyUntypedArrayMethods,
};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::detached;
use crate::numerics::cube::Cube;
use crate::numerics::matrix::Matrix;
use crate::selection::Arrays;
use crate::subset::Listing;

pub fn matrix(array: &PyReadonlyArray2<f64>) -> Matrix {
    let view = array.as_array();
    let mut matrix = Matrix::zeros(view.nrows(), view.ncols());
    for (row, values) in view.rows().into_iter().enumerate() {
        ndarray::aview_mut1(&mut matrix.row_mut(row)[..values.len()]).assign(&values);
    }
    matrix
}

fn view<'a, T: Element>(array: &'a PyReadonlyArrayDyn<T>, channels: usize) -> PyResult<ArrayView3<'a, T>> {
    let is_aligned = array.data().is_aligned()
        && array.strides().iter().all(|stride| stride % size_of::<T>() as isize == 0);
    if !(is_aligned && (1..=3).contains(&array.ndim()) && array.shape().last() == Some(&channels)) {
        return Err(PyValueError::new_err(format!(
            "a block must be aligned, with up to 3 axes and {channels} channels"
        )));
    }
    let mut view = array.as_array();
    while view.ndim() < 3 {
        view.insert_axis_inplace(Axis(0));
    }
    Ok(view.into_dimensionality().expect("three axes"))
}

/// Spectra in a type that the kernels read.
pub enum Block<'py> {
    F64(PyReadonlyArrayDyn<'py, f64>),
    F32(PyReadonlyArrayDyn<'py, f32>),
    U16(PyReadonlyArrayDyn<'py, u16>),
    I16(PyReadonlyArrayDyn<'py, i16>),
}

impl<'py> FromPyObject<'_, 'py> for Block<'py> {
    type Error = PyErr;

    fn extract(block: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        macro_rules! try_types {
            ($($variant:ident),*) => {$(
                if let Ok(array) = block.cast::<PyArrayDyn<_>>() {
                    return Ok(Block::$variant(array.try_readonly()?));
                }
            )*};
        }
        try_types!(F64, F32, U16, I16);
        Err(PyTypeError::new_err("a block must be native float64, float32, uint16 or int16"))
    }
}

impl Block<'_> {
    pub fn cube(&self, channels: usize) -> PyResult<Cube<'_>> {
        Ok(match self {
            Block::F64(array) => Cube::F64(view(array, channels)?),
            Block::F32(array) => Cube::F32(view(array, channels)?),
            Block::U16(array) => Cube::U16(view(array, channels)?),
            Block::I16(array) => Cube::I16(view(array, channels)?),
        })
    }
}

/// The sizes of a result's arrays.
pub struct Extent {
    pub spectra: usize,
    pub largest_model: usize,
    pub fixed: usize,
    pub evidence: usize,
    pub alignment: usize,
    pub spikes: usize,
    pub misfit: usize,
}

/// The fields of Python's `Packed`, filled by `work`, which returns the number of members.
pub fn packed<'py>(
    py: Python<'py>,
    extent: Extent,
    work: impl FnOnce(Arrays) -> PyResult<usize>,
) -> PyResult<Bound<'py, PyTuple>> {
    let Extent { spectra, largest_model, fixed, evidence, alignment, spikes, misfit } = extent;
    // Room that no model takes is never touched, and is given back below.
    let room = spectra * largest_model;
    // SAFETY: the arrays are new and contiguous, and nothing else refers to them. The slices end with
    // `work`, which fills all that is left after the resizing. If it fails, the arrays are dropped unread.
    unsafe {
        let [count, index] = [spectra, room].map(|length| PyArray1::<u16>::new(py, length, false));
        let [amount, error, code_length, rss] =
            [room, room, spectra, spectra].map(|length| PyArray1::<f64>::new(py, length, false));
        let [fixed_amounts, fixed_errors, evidence, alignment, misfit] =
            [fixed, fixed, evidence, alignment, misfit]
                .map(|columns| PyArray2::<f64>::new(py, [spectra, columns], false));
        let n_spikes = PyArray2::<u16>::new(py, [spectra, spikes], false);
        let status = PyArray1::<u8>::new(py, spectra, false);
        macro_rules! lent {
            ($($field:ident),*) => {
                Arrays { $($field: std::slice::from_raw_parts_mut($field.data().cast(), $field.len())),* }
            };
        }
        let members = work(lent!(
            count,
            index,
            amount,
            error,
            fixed_amounts,
            fixed_errors,
            code_length,
            rss,
            status,
            evidence,
            alignment,
            n_spikes,
            misfit
        ))?;
        index.resize(members)?;
        amount.resize(members)?;
        error.resize(members)?;
        macro_rules! build_tuple {
            ($($field:ident),*) => { PyTuple::new(py, [$($field.into_any()),*]) };
        }
        build_tuple!(
            count,
            index,
            amount,
            error,
            fixed_amounts,
            fixed_errors,
            code_length,
            rss,
            status,
            evidence,
            alignment,
            n_spikes,
            misfit
        )
    }
}

/// Spreads packed values into a row per spectrum: zero where not selected, NaN where not fitted.
#[pyfunction]
pub fn expand<'py>(
    count: PyReadonlyArray1<'py, u16>,
    index: PyReadonlyArray1<u16>,
    values: PyReadonlyArray1<f64>,
    status: PyReadonlyArray1<u8>,
    n_components: usize,
    threads: usize,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let py = count.py();
    let listing = Listing {
        count: count.as_slice()?,
        index: index.as_slice()?,
        values: values.as_slice()?,
        status: status.as_slice()?,
    };
    if !listing.fits_together(n_components) {
        return Err(PyValueError::new_err("the packed arrays of this result do not fit together"));
    }
    let dense = PyArray2::<f64>::zeros(py, [listing.count.len(), n_components], false);
    // SAFETY: the array is new, so nothing else refers to it.
    let cells = unsafe { dense.as_slice_mut()? };
    // Parts of two huge pages keep two threads from faulting on the same one.
    let (bytes, rows) = (size_of_val(cells), (1usize << 19).div_ceil(n_components));
    let parts = listing.parts(rows).zip(cells.chunks_mut(rows * n_components));
    let spread = |(part, cells): (Listing, &mut [f64])| part.spread(cells, n_components);
    if bytes < 1 << 16 {
        // Releasing the GIL would cost more than this.
        parts.for_each(spread);
    } else {
        detached(py, threads, |crew| crew.share(parts, bytes, spread))?;
    }
    Ok(dense)
}
