//! What the mismatch test knows before it sees a spectrum: its threshold, and what was learned of the scene.

use std::f64::consts::SQRT_2;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::channel_design::ChannelDesign;
use super::covariance::{CovarianceModel, compute_threshold};
use super::inflation::Transformer;
use super::pruning::Role;
use super::rare::RareTest;
use crate::numerics::parallel::Crew;
use crate::numerics::special::last_nonpositive;
use crate::subset::{Design, Options, Plan, Search, Threshold};

/// The false-alarm rate of the mismatch test where none is given.
const DEFAULT_PFA: f64 = 1e-4;

/// A scene whose residuals are mismatch. Indices are rows of the library.
#[derive(Default)]
pub struct Scene {
    /// The few materials that make up the scene.
    pub members: Vec<usize>,
    /// Candidates that alone fit some of its spectra better than the members together.
    pub classes: Vec<usize>,
    /// Whether most residuals are autocorrelated, and not only uneven.
    pub is_correlated: bool,
    /// For each row, the share of the sample with strong evidence for it as a minor component.
    pub prevalences: Vec<f64>,
    pub covariance: Option<CovarianceModel>,
}

/// Which spectra are tested where there is no `Scene`.
#[derive(Clone, Copy, Default)]
pub struct Screening {
    /// Whether a sample showed that the residuals are noise. Only certain structure is tested then.
    pub is_noise_verified: bool,
    /// If the noise has one level, a spectrum whose residual variance is within these limits is not examined.
    pub low_variance: f64,
    pub high_variance: f64,
    /// Whether the limits are shares of each spectrum's power.
    pub is_relative: bool,
}

pub struct MismatchTest {
    /// With a scene every spectrum is tested; without one, only those with a structured residual.
    pub scene: Option<Scene>,
    prepared: OnceBox<Prepared>,
}

/// What is needed once a spectrum has to be tested. Most calls on noise never build it.
pub struct Prepared {
    /// The plan's options, for designs without a span.
    pub options: Options,
    pub design: ChannelDesign,
    /// The evidence, in nats, that a component needs.
    pub threshold: f64,
    /// By library row.
    pub roles: Vec<Role>,
    pub weighted_thresholds: Vec<f64>,
    pub rare_test: Option<RareTest>,
    /// Under limits on amounts, the search among the scene's materials alone.
    pub background_plan: Option<Plan>,
}

impl MismatchTest {
    pub fn new(scene: Option<Scene>) -> Self {
        MismatchTest { scene, prepared: OnceBox::new() }
    }

    pub fn members(&self) -> &[usize] {
        self.scene.as_ref().map_or(&[], |scene| &scene.members)
    }

    pub fn estimate_nanoseconds(&self, plan: &Plan) -> f64 {
        if self.scene.is_some() { 15.0 * plan.design.dimensions.channels as f64 } else { 0.0 }
    }

    pub fn prepare(&self, plan: &Plan) -> &Prepared {
        self.prepared.get_or_init(|| Box::new(Prepared::new(plan, self.scene.as_ref())))
    }
}

impl Prepared {
    fn new(plan: &Plan, scene: Option<&Scene>) -> Self {
        let options = Options {
            allows_span: false,
            search: Search::Exchange,
            threshold: Threshold::Nats(0.0),
            ..plan.options.clone()
        };
        let whitener = options.noise.whitener(&options.channels).expect("the plan has the same whitener");
        let transformer = Arc::new(Transformer::new(options.channels.len()));
        let design =
            ChannelDesign::new(Design::new(&options, options.channels.clone(), whitener), transformer);

        let pfa = if let Threshold::FalseAlarmRate(pfa) = plan.options.threshold { pfa } else { DEFAULT_PFA };
        let test_count = design.design.count().max(1) * if options.nonnegative { 1 } else { 2 };
        let tail = pfa / test_count as f64;
        let quantile = last_nonpositive(40.0, |z| tail - 0.5 * libm::erfc(z / SQRT_2));
        let threshold = quantile.max(1.0).powi(2) / 2.0;

        let mut roles = vec![Role::Other; options.library.rows()];
        for (rows, role) in
            scene.iter().flat_map(|scene| [(&scene.classes, Role::Class), (&scene.members, Role::Member)])
        {
            for &row in rows {
                roles[row] = role;
                // The candidates of a group are variants of one material.
                let group_rows =
                    (0..options.groups.len()).filter(|&other| options.groups[other] == options.groups[row]);
                group_rows.for_each(|other| roles[other] = role);
            }
        }
        let covariance = scene.and_then(|scene| scene.covariance.as_ref());
        let mut prevalences = scene.map_or(Vec::new(), |scene| scene.prevalences.clone());
        prevalences.resize(roles.len(), 0.0);
        let rare_test =
            covariance.map(|model| RareTest::new(model, &prevalences, &design, &roles, threshold));
        let weighted_thresholds = prevalences
            .iter()
            .map(|&prevalence| compute_threshold(prevalence, threshold).min(threshold))
            .collect();
        let candidates: Vec<usize> =
            options.candidates.iter().copied().filter(|&row| roles[row] != Role::Other).collect();
        let background_plan = (options.ranges.is_some() && !candidates.is_empty())
            .then(|| {
                let options = Options { candidates, threshold: Threshold::Nats(0.0), ..plan.options.clone() };
                Plan::new(options, None, Crew { threads: 1, is_interrupted: &|| false }).ok()
            })
            .flatten();
        Prepared { options, design, threshold, roles, weighted_thresholds, rare_test, background_plan }
    }
}
