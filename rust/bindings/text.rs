//! Reading and writing text tables.

use std::borrow::Cow;

use numpy::{PyArray1, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::{PyIndexError, PyValueError};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::{PyBytes, PySlice};

use super::detached;
use crate::text::grid::{self, Grid};
use crate::text::numeral::{self, Kind};
use crate::text::table::Table;
use crate::text::{jcamp, print, split, survey};

type Array<'py, T> = Bound<'py, PyArray1<T>>;

fn ascii(delimiter: char) -> PyResult<u8> {
    let refusal = || PyValueError::new_err(format!("the delimiter {delimiter:?} is not an ASCII character"));
    delimiter.is_ascii().then_some(delimiter as u8).ok_or_else(refusal)
}

/// The table in a text. Its rows are numbered among all that have something in them.
#[pyclass(frozen, module = "specmdl._core")]
struct Sheet {
    text: PyBackedStr,
    delimiter: u8,
    grid: Grid,
    table: Table,
    /// Of the table's cells, row after row.
    #[pyo3(get)]
    values: Py<PyAny>,
}

impl Sheet {
    fn checked(&self, row: usize) -> PyResult<usize> {
        (row < self.grid.n_rows()).then_some(row).ok_or_else(|| PyIndexError::new_err(row))
    }
}

#[pymethods]
impl Sheet {
    #[new]
    fn new(py: Python, text: PyBackedStr, delimiter: char, decimal: char, threads: usize) -> PyResult<Sheet> {
        let (delimiter, decimal) = (ascii(delimiter)?, ascii(decimal)?);
        if text.len() >= u32::MAX as usize {
            return Err(PyValueError::new_err("the text is too long to be read as a table"));
        }
        let stretches = grid::stretches(&text, delimiter, threads);
        let size: usize = stretches.iter().map(|stretch| stretch.most_cells).sum();
        // NumPy asks for large pages, and reports a lack of memory.
        let values: Array<f64> = py.import("numpy")?.call_method1("empty", (size,))?.extract()?;
        let mut borrowed = values.readwrite();
        let room = borrowed.as_slice_mut()?;
        let found = detached(py, threads, |crew| {
            let grid = Grid::new(crew, &text, &stretches, [delimiter, decimal], room)?;
            Ok(Table::find(&grid, &text).map(|table| (table.gather(&grid, room), grid, table)))
        })?;
        match found {
            Some((.., table)) if table.columns.is_empty() => {
                Err(PyValueError::new_err("it holds no column of numbers"))
            }
            Some((cells, grid, table)) => {
                let cells = PySlice::new(py, cells.start as isize, cells.end as isize, 1);
                Ok(Sheet { text, delimiter, grid, table, values: values.get_item(cells)?.unbind() })
            }
            None => Err(PyValueError::new_err("it holds no table of numbers")),
        }
    }

    #[getter]
    fn width(&self) -> usize {
        self.table.width
    }

    /// Those that hold numbers.
    fn columns(&self) -> Vec<usize> {
        self.table.columns.clone()
    }

    /// Those in which nothing stands.
    fn empty_columns(&self) -> Vec<usize> {
        let is_empty =
            |&column: &usize| self.table.rows().all(|row| self.grid.kinds(row)[column] == Kind::Empty);
        self.table.columns.iter().copied().filter(is_empty).collect()
    }

    /// The table's first and last row.
    fn ends(&self) -> Option<(usize, usize)> {
        self.table.rows().next().zip(self.table.rows().next_back())
    }

    /// Every `step`th row of the table.
    fn rows(&self, step: std::num::NonZero<usize>) -> Vec<usize> {
        self.table.rows().step_by(step.get()).collect()
    }

    /// The rows that do not fit the table, each with its count of numbers.
    fn misfits(&self) -> Vec<(usize, usize)> {
        self.table.misfits.iter().map(|&row| (row, self.grid.n_numbers(row))).collect()
    }

    fn is_comment(&self, row: usize) -> PyResult<bool> {
        Ok(self.grid.is_comment(&self.text, self.checked(row)?))
    }

    fn line(&self, row: usize) -> PyResult<usize> {
        Ok(split::line_number(&self.text, self.grid.start(self.checked(row)?)))
    }

    fn text(&self, row: usize) -> PyResult<&str> {
        Ok(split::first_row(&self.text[self.grid.start(self.checked(row)?)..], self.delimiter))
    }

    fn column(&self, column: usize) -> Vec<Cow<'_, str>> {
        let cells = |row| split::Cells::new(&self.text[self.grid.start(row)..], self.delimiter);
        self.table.rows().map(|row| cells(row).nth(column).unwrap_or_default()).collect()
    }
}

#[pyfunction]
fn split_cells(line: &str, delimiter: char) -> PyResult<Vec<Cow<'_, str>>> {
    Ok(split::Cells::new(line, ascii(delimiter)?).collect())
}

#[pyfunction]
fn last_lines(text: &str, count: usize, length: usize) -> Vec<&str> {
    survey::last_lines(text, count, length)
}

/// Whether `values` run one way in steady steps, but for a few gaps or jumps between detectors.
#[pyfunction]
fn looks_like_axis(values: PyReadonlyArray1<f64>) -> bool {
    survey::looks_like_axis(values.as_array())
}

/// The value of a cell: NaN if it is empty or marked as missing, None if it is text.
#[pyfunction]
fn cell_value(cell: &str, decimal: char) -> Option<f64> {
    let (kind, value) = numeral::read(cell, decimal);
    (kind != Kind::Text).then_some(value)
}

/// The cells that speak for a point and for a comma, and the first that could be either, with its line.
type Votes = (usize, usize, Option<(String, usize)>);

#[pyfunction]
fn decimal_votes(text: &str, delimiter: char, enough: usize) -> PyResult<Votes> {
    let votes = survey::decimal_votes(text, ascii(delimiter)?, enough);
    Ok((
        votes.point,
        votes.comma,
        votes.doubtful.map(|(cell, offset)| (cell, split::line_number(text, offset))),
    ))
}

#[pyfunction]
fn jcamp_ordinates<'py>(
    py: Python<'py>,
    table: &str,
    count: u32,
    first_line: u32,
) -> PyResult<Array<'py, f64>> {
    let values = jcamp::ordinates(table, count as usize).map_err(|jcamp::Damage(token, line)| {
        let line = first_line as usize + line;
        PyValueError::new_err(format!("'{token:.40}' in line {line} does not fit the table; it is damaged"))
    })?;
    Ok(PyArray1::from_vec(py, values))
}

/// Lines of CSV in UTF-8. Each starts with its entry of `heads`, if there is one.
#[pyfunction]
fn csv_rows<'py>(
    py: Python<'py>,
    heads: Vec<PyBackedStr>,
    values: PyReadonlyArray2<f64>,
    is_whole: Vec<bool>,
) -> Bound<'py, PyBytes> {
    let (values, mut text) = (values.as_array(), Vec::with_capacity(16 * values.as_array().len()));
    py.detach(|| {
        for (number, row) in values.outer_iter().enumerate() {
            text.extend_from_slice(heads.get(number).map_or(b"", |head| head.as_bytes()));
            print::csv_row(&mut text, row.iter().copied(), &is_whole);
        }
    });
    PyBytes::new(py, &text)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<Sheet>()?;
    module.add_function(wrap_pyfunction!(csv_rows, module)?)?;
    module.add_function(wrap_pyfunction!(last_lines, module)?)?;
    module.add_function(wrap_pyfunction!(looks_like_axis, module)?)?;
    module.add_function(wrap_pyfunction!(split_cells, module)?)?;
    module.add_function(wrap_pyfunction!(cell_value, module)?)?;
    module.add_function(wrap_pyfunction!(decimal_votes, module)?)?;
    module.add_function(wrap_pyfunction!(jcamp_ordinates, module)?)
}
