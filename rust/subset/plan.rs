//! A library and options, frozen, and their application to any number of spectra.

use std::ops::Range;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::design::Design;
use super::limits::Ranges;
use super::movable::{Movable, Reach};
use super::search::FEASIBLE_SUBSETS;
use crate::criteria::{Criterion, Dimensions};
use crate::false_alarm::Control;
use crate::noise::Noise;
use crate::numerics::matrix::Matrix;
use crate::numerics::parallel::{Crew, Interrupted};
use crate::numerics::vector::Width;

#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    Auto,
    Exact,
    Stepwise,
    /// Forward with swaps and no proof. It nominates for the mismatch test, which applies the rate.
    Exchange,
}

#[derive(Clone, Copy)]
pub enum Threshold {
    Nats(f64),
    /// The paper's, from each spectrum's full model.
    Estimated,
    FalseAlarmRate(f64),
}

#[derive(Clone)]
pub struct Options {
    pub width: Width,
    pub library: Arc<Matrix>,
    /// The terms in every model, of which the last `n_always` are components.
    pub fixed: Matrix,
    pub n_always: usize,
    /// The rows of the library that may be selected, rising, and the K of the formulas.
    pub candidates: Vec<usize>,
    pub n_candidates: usize,
    pub channels: Vec<usize>,
    /// One for each row of the library, or none.
    pub groups: Vec<usize>,
    pub criterion: Criterion,
    pub threshold: Threshold,
    pub search: Search,
    /// Whether a design may hold vectors in the coordinates of their span, and not on the channels.
    pub allows_span: bool,
    pub max_components: Option<usize>,
    pub nonnegative: bool,
    pub ranges: Option<Ranges>,
    pub reach: Option<Reach>,
    pub reject_spikes: bool,
    pub evidence: bool,
    /// The relative rounding of the library.
    pub epsilon: f64,
    pub noise: Noise,
    /// The whitened sum of squares that de-noising removed from each spectrum. It is added to every `rss`.
    pub removed_noise_power: f64,
}

#[derive(Debug)]
pub enum PlanError {
    NoiseNotPositiveDefinite,
    /// Cp and the estimated threshold need a model of all candidates that leaves a residual.
    NoFullModel {
        candidates: usize,
        freedom: usize,
    },
    TooManySubsets {
        subsets: f64,
        feasible_size: usize,
    },
    Interrupted,
}

impl From<Interrupted> for PlanError {
    fn from(_: Interrupted) -> Self {
        PlanError::Interrupted
    }
}

pub struct Plan {
    pub options: Options,
    pub design: Design,
    pub control: Control,
    pub movable: Option<Movable>,
    /// For spectra with a design of their own, by its degrees of freedom.
    own_controls: Vec<OnceBox<Control>>,
}

impl Search {
    pub fn has_proofs(self) -> bool {
        matches!(self, Search::Auto | Search::Exact)
    }
}

impl Options {
    /// The fixed terms that are components.
    pub fn always(&self) -> Range<usize> {
        self.fixed.rows() - self.n_always..self.fixed.rows()
    }

    pub fn needs_full_model(&self) -> bool {
        self.criterion == Criterion::Cp || matches!(self.threshold, Threshold::Estimated)
    }

    fn lacks_full_model(&self, design: &Design) -> bool {
        self.needs_full_model() && design.unreached == 0
    }
}

impl Plan {
    /// `calibrated` is the `delta` of an equal plan, which saves finding it again.
    pub fn new(options: Options, calibrated: Option<f64>, crew: Crew) -> Result<Self, PlanError> {
        let whitener =
            options.noise.whitener(&options.channels).map_err(|_| PlanError::NoiseNotPositiveDefinite)?;
        let mut design = Design::new(&options, options.channels.clone(), whitener);
        design.is_reused = true;
        if design.has_enough_channels() && options.lacks_full_model(&design) {
            return Err(PlanError::NoFullModel {
                candidates: design.count(),
                freedom: design.dimensions.freedom(),
            });
        }
        if options.search == Search::Exact && !design.is_exact() {
            let feasible_size =
                (1..design.cap()).take_while(|&size| design.subsets_up_to(size) <= FEASIBLE_SUBSETS).count();
            return Err(PlanError::TooManySubsets {
                subsets: design.subsets_up_to(design.cap()),
                feasible_size,
            });
        }
        let (control, masks) = match options.threshold {
            Threshold::Nats(delta) => (Control::plain(Some(delta)), 0),
            Threshold::Estimated => (Control::plain(None), 0),
            Threshold::FalseAlarmRate(_) if options.search == Search::Exchange => {
                (Control::plain(Some(0.0)), 0)
            }
            Threshold::FalseAlarmRate(rate) => {
                (Control::calibrated(&design, rate, calibrated, crew)?, options.channels.len() + 1)
            }
        };
        let movable = options.reach.map(|reach| Movable::new(&options, &design, reach));
        Ok(Plan {
            options,
            design,
            control,
            movable,
            own_controls: (0..masks).map(|_| OnceBox::new()).collect(),
        })
    }

    pub fn control_for(&self, own: &Design) -> &Control {
        let (Threshold::FalseAlarmRate(rate), false) = (self.options.threshold, self.own_controls.is_empty())
        else {
            return &self.control;
        };
        let cap = own.criterion.size_cap(own.dimensions, self.options.max_components).min(self.design.cap());
        let bounded = || Box::new(Control::bounded(&self.design, own.dimensions, cap, rate));
        self.own_controls[own.dimensions.freedom()].get_or_init(bounded)
    }

    pub fn evidence_columns(&self) -> usize {
        if self.options.evidence { self.options.library.rows() } else { 0 }
    }

    pub fn alignment_columns(&self) -> usize {
        self.options.reach.map_or(0, |reach| reach.parameters)
    }

    pub fn can_fit(&self, design: &Design) -> bool {
        design.has_enough_channels() && !self.options.lacks_full_model(design)
    }

    /// A guess at one spectrum's cost, for sharing out work.
    pub fn nanoseconds(&self) -> f64 {
        let design = &self.design;
        let reading = 0.03 * (design.dimensions.channels * (design.count() + 8)) as f64;
        let all_subsets = 0.05 * design.subsets_up_to(design.cap());
        let searching = match design.is_exact() {
            // Bounds spare most of a deep search.
            true if all_subsets > 2e4 && design.full_model().is_some() => 2e4,
            true => all_subsets,
            false => 15.0 * design.count() as f64,
        };
        let once = reading + searching * (1 + self.evidence_columns()) as f64;
        // A design of a spectrum's own costs about as much as fifty spectra.
        let repeats = self.movable.as_ref().map_or(1, |movable| movable.grid.len() + 100);
        once * (repeats + 10 * usize::from(self.options.reject_spikes)) as f64
    }

    /// No model is larger, on any of the channels.
    pub fn largest_model(&self) -> usize {
        let Options { criterion, max_components, .. } = self.options;
        // On fewer channels a fixed term can vanish, which leaves a higher cap.
        let dimensions = Dimensions { fixed: 0, ..self.design.dimensions };
        criterion.size_cap(dimensions, max_components).min(self.options.candidates.len())
    }
}
