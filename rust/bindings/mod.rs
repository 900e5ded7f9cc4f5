//! The Python module: convert, release the GIL, call, and turn errors into exceptions.

mod arrays;
mod lte;
mod mismatch;
mod nmdl;
mod noise;
mod plan;
mod text;
mod two_part;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::numerics::parallel::{Crew, Interrupted};
use crate::numerics::vector::Width;

/// Runs `work` without the GIL, and stops it when a signal handler raises.
fn detached<T: Send>(
    py: Python,
    threads: usize,
    work: impl FnOnce(Crew) -> Result<T, Interrupted> + Send,
) -> PyResult<T> {
    py.detach(|| {
        let raised = std::cell::Cell::new(None);
        let is_interrupted =
            &|| Python::attach(|py| py.check_signals()).map_err(|error| raised.set(Some(error))).is_err();
        work(Crew { threads: threads.max(1), is_interrupted })
            .map_err(|_| raised.take().expect("only a signal interrupts"))
    })
}

/// The vector instructions that the search uses on this processor.
#[pyfunction]
fn vector_width() -> &'static str {
    Width::current().name()
}

#[pyfunction]
fn vector_widths() -> Vec<&'static str> {
    Width::available().map(Width::name).collect()
}

#[pyfunction]
fn use_vector_width(name: &str) -> PyResult<()> {
    let refusal = || PyValueError::new_err(format!("this processor has {:?}, not {name:?}", vector_widths()));
    Width::choose(name).then_some(()).ok_or_else(refusal)
}

#[pymodule]
mod _core {
    #[pymodule_export]
    use super::{
        arrays::expand, mismatch::find_probe, mismatch::screen_probes, mismatch::select_sample,
        nmdl::single_model, plan::PyPlan, plan::displaced, plan::shift_margin, use_vector_width,
        vector_width, vector_widths,
    };

    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init(module: &pyo3::Bound<pyo3::types::PyModule>) -> pyo3::PyResult<()> {
        super::lte::register(module)?;
        super::noise::register(module)?;
        super::text::register(module)?;
        super::two_part::register(module)
    }
}
