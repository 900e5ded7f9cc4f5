//! The evidence for each candidate under mismatch, in nats beyond the threshold of its test.

use super::model::Model;
use super::pruning::Pruner;
use super::subject::Subject;
use crate::subset::Candidate;

/// Evidence that is no more than this is zero, but has a sign.
const MIN_MAGNITUDE: f64 = 1e-9;

/// For each component: its candidate, its evidence, and the candidate that would replace it.
///
/// The evidence is that of its test, or the loss from its best replacement where that is smaller.
pub fn compute_component_evidence(
    subject: Subject,
    model: &mut Model,
) -> Vec<(Candidate, f64, Option<Candidate>)> {
    let problem = model.remainder.get_problem(subject.problem);
    let (pruner, fit) = (Pruner { problem, ..model.build_pruner(subject) }, &mut model.fit);
    let mut entries: Vec<_> =
        model.remainder.minors.iter().map(|minor| (minor.candidate, minor.evidence, None)).collect();
    for index in 0..fit.size() {
        let (evidence, rss) = (pruner.compute_evidence(fit, index), fit.get_rss(problem));
        let replacement =
            fit.sweep.best_entrant(problem.case(), Some(index), 0.0).map(|(candidate, gain)| {
                let ratio = (rss + fit.sweep.cost_of_removing(index) - gain).max(problem.min_rss()) / rss;
                (candidate, 0.5 * pruner.count_channels(fit, index) * ratio.ln())
            });
        entries.push(match replacement.filter(|&(_, loss)| loss < evidence) {
            Some((candidate, loss)) => (fit.sweep.members[index], loss, Some(candidate)),
            None => (fit.sweep.members[index], evidence, None),
        });
    }
    entries.iter_mut().for_each(|entry| entry.1 = entry.1.max(MIN_MAGNITUDE));
    entries.sort_unstable_by_key(|entry| entry.0);
    entries
}

/// Fills `row`, which has an entry for each row of the library: positive for components, negative otherwise.
pub fn write_evidence(subject: Subject, model: &mut Model, row: &mut [f64]) {
    let (design, threshold) = (subject.problem.design, subject.prepared.threshold);
    row.fill(f64::NEG_INFINITY);
    if design.design.cap() == 0 || subject.is_constant || !subject.problem.spectrum.totals.has_signal() {
        return;
    }
    let (problem, fit) = (model.remainder.get_problem(subject.problem), &mut model.fit);
    for candidate in 0..design.design.count() as Candidate {
        let (product, left) = (
            fit.sweep.products.row(0)[usize::from(candidate)],
            fit.sweep.lefts.row(0)[usize::from(candidate)],
        );
        let mut evidence = -threshold;
        if fit.sweep.can_add(candidate) && (product > 0.0 || !design.design.nonnegative) {
            let share = (product * product / (left * fit.get_rss(problem))).min(1.0 - f64::EPSILON);
            let channel_count =
                (fit.count_freedom(problem) - 1.0) / fit.measure_null_inflation(problem, candidate);
            evidence -= 0.5 * channel_count * (-share).ln_1p();
        }
        row[design.get_row(candidate)] = evidence.min(-MIN_MAGNITUDE);
    }
    for (candidate, evidence, _) in compute_component_evidence(subject, model) {
        row[design.get_row(candidate)] = evidence;
    }
}
