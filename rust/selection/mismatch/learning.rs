//! Learns a `Scene` from a sample of its spectra: members, then classes, then the covariance.

use super::channel_fit::{ChannelFit, Problem};
use super::covariance::{CovarianceModel, STRONG_EVIDENCE_FACTOR, Sample};
use super::evidence::compute_component_evidence;
use super::members::{find_classes, find_members};
use super::pruning::{MIN_CHANNEL_COUNT, Role};
use super::scene::{MismatchTest, Scene, Screening};
use super::stage::{Stage, Workspace};
use super::structure::{SUSPECT_SCORE, UNEXPLAINED_MISFIT};
use crate::numerics::matrix::Matrix;
use crate::numerics::parallel::{Crew, Interrupted};
use crate::subset::{Input, Plan};

/// The members are learned from the first so many spectra of the sample.
const MEMBER_SAMPLE_SIZE: usize = 1024;
/// A covariance of more channels takes seconds to learn, and then slows every fit.
const MAX_COVARIANCE_CHANNELS: usize = 2048;
/// In an explained scene, a spectrum with this misfit is a material that the library lacks. It defines no class.
const OUTLIER_MISFIT: f64 = 0.9;
/// The largest share of a spectrum's variance that a close fit leaves.
const MAX_RESIDUAL_SHARE: f64 = 0.2;
/// The share of a scene that must have close fits. Absent look-alikes fit only some of its materials.
const MIN_CLOSE_SHARE: f64 = 2.0 / 3.0;
const TILE_SIZE: usize = 64;

/// One spectrum of the sample, in the scene's design.
struct Observation {
    index: usize,
    spectrum: Vec<f64>,
    norm: f64,
    removed_power: f64,
    always_power: f64,
    /// Library rows, with their shares of the spectrum's norm.
    components: Vec<(usize, f64)>,
    /// The rows that have strong evidence, if minor components were sought.
    strong_rows: Vec<usize>,
    misfit: f64,
    /// See `is_close_fit`.
    is_close: bool,
    correlation: f64,
}

/// Whether `fit` leaves little of the variance of the unit `spectrum`, and that gain pays for naming its
/// components at the minimum channel count. Unlike the misfit, this tolerates wrong narrow features.
fn is_close_fit(problem: Problem, fit: &ChannelFit, spectrum: &[f64]) -> bool {
    let design = &problem.design.design;
    let variance = 1.0 - spectrum.iter().sum::<f64>().powi(2) / design.dimensions.channels as f64;
    let naming_cost = fit.size() as f64 * (design.count() as f64).ln();
    fit.sweep.rss < variance * MAX_RESIDUAL_SHARE.min((-2.0 * naming_cost / MIN_CHANNEL_COUNT).exp())
}

/// Fits the first `count` spectra. Models are pruned once the scene has members.
fn observe_spectra(
    plan: &Plan,
    test: &MismatchTest,
    input: Input,
    count: usize,
    seeks_minors: bool,
    crew: Crew,
) -> Result<Vec<Observation>, Interrupted> {
    let tiles = crew.map(count.div_ceil(TILE_SIZE), |workspace: &mut Workspace, number, halt| {
        let (stage, mut observations) =
            (Stage { plan, test, screening: Screening::default(), input, halt }, Vec::new());
        let spectra: Vec<usize> = (number * TILE_SIZE..count.min((number + 1) * TILE_SIZE)).collect();
        let mut restored = Matrix::default();
        stage.visit_spectra(&spectra, workspace, &mut |subject, model, fits, at| {
            let (problem, last) = (subject.problem, stage.nominate(subject, model, fits, at));
            if !problem.spectrum.totals.has_signal() {
                return;
            }
            let correlation = if test.members().is_empty() {
                model.fit.measure_structure(problem).correlation
            } else {
                model.prune(subject, last);
                f64::NAN
            };
            let components = model
                .iter_components()
                .map(|(candidate, amount)| (problem.design.get_row(candidate), amount.abs()))
                .collect();
            let (misfit, (spectrum, factor)) =
                (model.initial_misfit, subject.restore_spectrum(&mut model.fit, &mut restored));
            let (norm, removed_power) =
                (problem.spectrum.totals.norm / factor, problem.spectrum.totals.outside);
            let (spectrum, mut strong_rows) = (spectrum.to_vec(), Vec::new());
            let is_close = is_close_fit(problem, &model.fit, &spectrum);
            if seeks_minors {
                model.add_minor_components(subject);
                let min_excess = (STRONG_EVIDENCE_FACTOR - 1.0) * subject.prepared.threshold;
                let strong = compute_component_evidence(subject, model)
                    .into_iter()
                    .filter(|entry| entry.1 > min_excess);
                strong_rows.extend(strong.map(|entry| problem.design.get_row(entry.0)));
            }
            observations.push(Observation {
                index: at,
                always_power: subject
                    .iter_always_terms()
                    .map(|(coordinate, _)| coordinate * coordinate)
                    .sum(),
                spectrum,
                norm,
                removed_power,
                components,
                strong_rows,
                misfit,
                is_close,
                correlation,
            });
        })?;
        observations.sort_unstable_by_key(|observation| observation.index);
        Ok(observations)
    })?;
    Ok(tiles.into_iter().flatten().collect())
}

fn build_sample(observations: &[Observation], channel_count: usize) -> Sample {
    let mut spectra = Matrix::zeros(0, channel_count);
    spectra.reserve(observations.len());
    observations.iter().for_each(|observation| spectra.push(&observation.spectrum));
    Sample {
        spectra,
        norms: observations.iter().map(|observation| observation.norm).collect(),
        always_powers: observations.iter().map(|observation| observation.always_power).collect(),
        removed_powers: observations.iter().map(|observation| observation.removed_power).collect(),
    }
}

fn compute_median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    let middle = values.len() / 2;
    *values.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// `input` must be in random order, and `plan` must not weight the channels.
pub fn learn_scene(plan: &Plan, input: Input, crew: Crew) -> Result<Scene, Interrupted> {
    let (count, channel_count) = (input.spectra.count(), plan.options.channels.len());
    let test = MismatchTest::new(Some(Scene::default()));
    let observations = observe_spectra(plan, &test, input, count.min(MEMBER_SAMPLE_SIZE), false, crew)?;
    if observations.len() < 2 {
        return Ok(Scene::default());
    }
    let is_correlated = compute_median(observations.iter().map(|one| one.correlation)) > SUSPECT_SCORE;
    let is_scene_explained = compute_median(observations.iter().map(|one| one.misfit)) < UNEXPLAINED_MISFIT;
    let is_explained: Vec<bool> =
        observations.iter().map(|one| is_scene_explained && one.misfit < UNEXPLAINED_MISFIT).collect();
    let mut shares = vec![0.0; plan.options.library.rows()];
    observations.iter().flat_map(|one| &one.components).for_each(|&(row, share)| shares[row] += share);
    let sample = build_sample(&observations, channel_count);
    let search_members =
        |flags: &[bool]| crew.alone(|halt| find_members(test.prepare(plan), &sample, &shares, flags, halt));
    let mut members = search_members(&is_explained)?;
    // A library with zeros for its bad bands, for example, has the scene's materials and a large misfit.
    let is_close: Vec<bool> = observations.iter().map(|one| one.is_close).collect();
    let close_share = is_close.iter().filter(|&&flag| flag).count() as f64 / is_close.len() as f64;
    if members.is_empty() && close_share > MIN_CLOSE_SHARE {
        members = search_members(&is_close)?;
    }
    let mut scene = Scene { members, is_correlated, ..Scene::default() };
    if scene.members.is_empty() {
        return Ok(scene);
    }

    let test = MismatchTest::new(Some(Scene { members: scene.members.clone(), ..Scene::default() }));
    let has_covariance =
        is_scene_explained && is_correlated && channel_count < count.min(MAX_COVARIANCE_CHANNELS + 1);
    // Without correlation the residuals are noise, in which the tests keep their false-alarm rate.
    let seeks_minors = is_correlated && !has_covariance;
    let (prepared, observations) =
        (test.prepare(plan), observe_spectra(plan, &test, input, count, seeks_minors, crew)?);
    let sample = build_sample(&observations, channel_count);
    let is_outlier: Vec<bool> =
        observations.iter().map(|one| is_scene_explained && one.misfit >= OUTLIER_MISFIT).collect();
    scene.classes = find_classes(&prepared.design, &sample, &scene.members, &is_outlier);
    if has_covariance {
        let is_member = |&(row, _): &(usize, f64)| prepared.roles[row] == Role::Member;
        let is_training = observations.iter().map(|one| one.components.iter().all(is_member)).collect();
        let (design, roles) = (&prepared.design.design, &prepared.roles);
        if let Some((covariance, prevalences)) = crew.alone(|halt| {
            CovarianceModel::train(design, roles, &sample, is_training, prepared.threshold, halt)
        })? {
            return Ok(Scene { covariance: Some(covariance), prevalences, ..scene });
        }
    }
    scene.prevalences = vec![0.0; shares.len()];
    for &row in observations
        .iter()
        .flat_map(|one| &one.strong_rows)
        .filter(|&&row| prepared.roles[row] != Role::Member)
    {
        scene.prevalences[row] += 1.0;
    }
    // No spectrum may lower its own threshold.
    scene
        .prevalences
        .iter_mut()
        .for_each(|count| *count = (*count - 1.0).max(0.0) / observations.len() as f64);
    Ok(scene)
}
