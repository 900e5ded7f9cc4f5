//! `Plan`, made from Python's `Stage`.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use super::arrays::{Block, Extent, matrix, packed};
use super::detached;
use super::mismatch::{PyScreening, build_test, export_scene};
use crate::criteria::Criterion;
use crate::false_alarm::detection_limits;
use crate::noise::Noise;
use crate::numerics::parallel::Interrupted;
use crate::numerics::vector::Width;
use crate::selection::Selector;
use crate::selection::mismatch::{Screening, learn_scene};
use crate::subset::{
    Explanation, Input, Options, Plan, PlanError, Ranges, Reach, Search, Threshold, displace,
};

#[pyclass(frozen, name = "Plan", module = "specmdl._core")]
pub struct PyPlan(Selector);

macro_rules! field {
    ($object:expr, $name:literal) => {
        $object.getattr(intern!($object.py(), $name))?
    };
}

/// A shade spectrum is taken off every spectrum, as the mean of the noise is.
fn noise(noise: &Bound<PyAny>, shade: Bound<PyAny>) -> PyResult<Noise> {
    let values = |field: Bound<PyAny>| -> PyResult<Vec<f64>> {
        let array: Option<PyReadonlyArrayDyn<f64>> = field.extract()?;
        Ok(array.map_or(Vec::new(), |array| array.as_array().iter().copied().collect()))
    };
    let (mut mean, shade) = (values(field!(noise, "mean"))?, values(shade)?);
    mean.resize(mean.len().max(shade.len()), 0.0);
    mean.iter_mut().zip(shade).for_each(|(mean, shade)| *mean += shade);
    Ok(Noise {
        mean,
        sigma: values(field!(noise, "sigma"))?,
        autocorrelation: values(field!(noise, "autocorrelation"))?,
        order: field!(noise, "order").extract()?,
        covariance: values(field!(noise, "covariance"))?,
    })
}

fn options(stage: &Bound<PyAny>) -> PyResult<Options> {
    let library = matrix(&field!(stage, "library").extract::<PyReadonlyArray2<f64>>()?);
    let mask: Option<PyReadonlyArray1<bool>> = field!(stage, "channels").extract()?;
    let mask = mask.as_ref().map(PyReadonlyArray1::as_array);
    let unknown = |name: &str| PyValueError::new_err(format!("{name:?} is not known"));
    Ok(Options {
        width: Width::current(),
        fixed: matrix(&field!(stage, "fixed").extract::<PyReadonlyArray2<f64>>()?),
        candidates: field!(stage, "candidates").extract()?,
        n_candidates: field!(stage, "n_candidates").extract()?,
        channels: (0..library.columns()).filter(|&channel| mask.is_none_or(|mask| mask[channel])).collect(),
        library: library.into(),
        allows_span: true,
        removed_noise_power: field!(stage, "removed_noise_power").extract()?,
        groups: field!(stage, "groups").extract::<Option<_>>()?.unwrap_or_default(),
        criterion: match field!(stage, "criterion").extract()? {
            "nmdl" => Criterion::Nmdl,
            "aic" => Criterion::Aic,
            "aicc" => Criterion::Aicc,
            "bic" => Criterion::Bic,
            "ric" => Criterion::Ric,
            "cp" => Criterion::Cp,
            other => return Err(unknown(other)),
        },
        threshold: match (field!(stage, "pfa").extract()?, field!(stage, "delta").extract::<Option<f64>>()) {
            (Some(rate), _) => Threshold::FalseAlarmRate(rate),
            (None, Ok(nats)) => Threshold::Nats(nats.unwrap_or(0.0)),
            (None, Err(_)) => Threshold::Estimated,
        },
        search: match field!(stage, "search").extract()? {
            "auto" => Search::Auto,
            "exact" => Search::Exact,
            "stepwise" => Search::Stepwise,
            "exchange" => Search::Exchange,
            other => return Err(unknown(other)),
        },
        max_components: field!(stage, "max_components").extract()?,
        nonnegative: field!(stage, "nonnegative").extract()?,
        n_always: field!(stage, "n_always").extract()?,
        ranges: field!(stage, "ranges").extract::<Option<_>>()?.map(|(amount, sum)| Ranges { amount, sum }),
        reach: field!(stage, "reach")
            .extract::<Option<_>>()?
            .map(|(parameters, most)| Reach { parameters, most }),
        reject_spikes: field!(stage, "reject_spikes").extract()?,
        evidence: field!(stage, "evidence").extract()?,
        epsilon: field!(stage, "epsilon").extract()?,
        noise: noise(&field!(stage, "noise"), field!(stage, "shade"))?,
    })
}

fn refusal(error: PlanError) -> Result<PyErr, Interrupted> {
    Ok(PyValueError::new_err(match error {
        PlanError::Interrupted => return Err(Interrupted),
        PlanError::NoiseNotPositiveDefinite => {
            "the noise's covariance is not positive definite on the channels used; \
            leave out channels without noise, or add a little to its diagonal"
                .to_owned()
        }
        PlanError::NoFullModel { candidates, freedom } => format!(
            "criterion='cp' and delta='estimated' need fewer candidates than free channels, but there are \
             {candidates} candidates for {freedom}; use another criterion or threshold"
        ),
        PlanError::TooManySubsets { subsets, feasible_size } => format!(
            "search='exact' would have to try {subsets:.1e} subsets of each spectrum; \
             pass max_components={feasible_size} or less, or use search='auto'"
        ),
    }))
}

/// The library must have values for so many channels on either side of a fitted one.
#[pyfunction]
pub fn shift_margin(parameters: usize, most: f64) -> usize {
    Reach { parameters, most }.margin()
}

/// Each spectrum on `channels`, moved by its shift and stretch, in one flat array.
#[pyfunction]
pub fn displaced<'py>(
    spectra: PyReadonlyArray2<'py, f64>,
    channels: Vec<usize>,
    moves: PyReadonlyArray2<f64>,
    reach: (usize, f64),
) -> PyResult<Bound<'py, PyArray1<f64>>> {
    let (py, spectra, moves) = (spectra.py(), matrix(&spectra), moves.as_slice()?.as_chunks().0);
    let reach = Reach { parameters: reach.0, most: reach.1 };
    let moved =
        (moves.len() == spectra.rows()).then(|| py.detach(|| displace(spectra, &channels, moves, reach)));
    let refusal = || PyValueError::new_err("the shifts of this result do not fit its channels");
    Ok(PyArray1::from_vec(py, moved.flatten().ok_or_else(refusal)?))
}

type PyModel = (Vec<usize>, Vec<f64>, f64, f64);
type PyExplanation = (Vec<PyModel>, usize, Vec<(usize, f64, Option<usize>)>);

#[pymethods]
impl PyPlan {
    #[new]
    fn new(stage: &Bound<PyAny>, threads: usize, calibrated: Option<f64>) -> PyResult<Self> {
        let options = options(stage)?;
        let test = build_test(field!(field!(stage, "noise"), "scene"), &options)?;
        detached(stage.py(), threads, |crew| match Plan::new(options, calibrated, crew) {
            Ok(plan) => Ok(Ok(PyPlan(Selector { plan, test }))),
            Err(error) => refusal(error).map(Err),
        })?
    }

    #[getter]
    fn delta(&self) -> Option<f64> {
        self.0.plan.control.delta
    }

    /// The rows of the library that can be selected.
    #[getter]
    fn usable(&self) -> Vec<usize> {
        self.0.plan.design.rows.clone()
    }

    /// The fixed terms that depend on those before them.
    #[getter]
    fn dependent_terms(&self) -> Vec<usize> {
        let units = &self.0.plan.design.fixed.units;
        (0..units.len()).filter(|&term| units[term] == 0.0).collect()
    }

    /// A guess at one spectrum's cost.
    #[getter]
    fn seconds(&self) -> f64 {
        1e-9 * self.0.estimate_nanoseconds()
    }

    /// The numbers of allowed subsets of size 0, 1 and so on.
    #[getter]
    fn subsets(&self) -> Vec<f64> {
        self.0.plan.design.subsets.clone()
    }

    fn run<'py>(
        &self,
        py: Python<'py>,
        block: Block,
        threads: usize,
        sigma: Option<Block>,
        screening: Option<PyScreening>,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let (plan, channels) = (&self.0.plan, self.0.plan.options.library.columns());
        let sigma = sigma.as_ref().map(|sigma| sigma.cube(channels)).transpose()?;
        let input = Input { spectra: &block.cube(channels)?, sigma: sigma.as_ref() };
        let extent = Extent {
            spectra: input.spectra.count(),
            largest_model: plan.largest_model(),
            fixed: plan.design.fixed.count(),
            evidence: plan.evidence_columns(),
            alignment: plan.alignment_columns(),
            spikes: plan.options.reject_spikes.into(),
            misfit: screening.is_some().into(),
        };
        let screening = screening.map(Screening::from);
        packed(py, extent, |arrays| detached(py, threads, |crew| self.0.run(input, screening, arrays, crew)))
    }

    fn explain(
        &self,
        py: Python,
        spectrum: Block,
        places: usize,
        screening: Option<PyScreening>,
    ) -> PyResult<PyExplanation> {
        let spectrum = spectrum.cube(self.0.plan.options.library.columns())?;
        let Explanation { models, proven_size, members } = detached(py, 1, |crew| {
            crew.alone(|halt| self.0.explain(&spectrum, screening.map(Screening::from), places, halt))
        })?;
        let models =
            models.into_iter().map(|model| (model.rows, model.amounts, model.rss, model.code_length));
        Ok((models.collect(), proven_size, members))
    }

    /// The fields of Python's `ResidualMeasure` for each spectrum that can be fitted.
    fn measure_residuals(&self, py: Python, sample: Block) -> PyResult<Vec<(bool, bool, f64, f64)>> {
        let sample = sample.cube(self.0.plan.options.library.columns())?;
        let measures = detached(py, 1, |crew| crew.alone(|halt| self.0.measure_residuals(&sample, halt)))?;
        Ok(measures.iter().map(|one| (one.is_correlated, one.is_uneven, one.variance, one.power)).collect())
    }

    /// The fields of Python's `Scene` that are learned from a sample in random order.
    fn learn_scene<'py>(
        &self,
        py: Python<'py>,
        sample: Block,
        threads: usize,
    ) -> PyResult<Bound<'py, PyDict>> {
        let input = Input { spectra: &sample.cube(self.0.plan.options.library.columns())?, sigma: None };
        export_scene(py, detached(py, threads, |crew| learn_scene(&self.0.plan, input, crew))?)
    }

    /// For the rows in `usable`, per unit of noise.
    fn detection_limits(&self, py: Python, probability: f64, threads: usize) -> PyResult<Vec<f64>> {
        detached(py, threads, |crew| {
            detection_limits(&self.0.plan.design, &self.0.plan.control, probability, crew)
        })
    }
}
