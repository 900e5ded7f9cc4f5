//! Writes a model that was selected under mismatch: amounts, inflated errors, misfit and status.

use super::evidence::write_evidence;
use super::model::Model;
use super::structure::{CERTAIN_SCORE, SUSPECT_SCORE, UNEXPLAINED_MISFIT};
use super::subject::Subject;
use crate::numerics::orthogonal::normalise;
use crate::numerics::vector::{Lanes, vectorized};
use crate::subset::{Fits, Status};

/// The white-noise code length of `model`, in nats.
pub fn compute_code_length(subject: Subject, model: &Model) -> f64 {
    let size = model.iter_components().count();
    subject.problem.design.design.codes[size].length(model.fit.get_rss(subject.problem), 0.0)
}

/// Updates entry `at` of `fits`, which holds the search's result if there was a search.
pub fn write_model(
    subject: Subject,
    model: &mut Model,
    is_scene_correlated: bool,
    fits: &mut Fits,
    at: usize,
) {
    let (design, norm) = (&subject.problem.design.design, subject.problem.spectrum.totals.norm);
    let structure = model.fit.measure_structure(model.remainder.get_problem(subject.problem));
    let is_correlated = is_scene_correlated || structure.correlation > SUSPECT_SCORE;
    let is_fill = subject.is_constant && subject.problem.spectrum.totals.has_signal();
    fits.misfit[at] = match structure.score() > SUSPECT_SCORE {
        _ if is_fill => 1.0,
        true => model.measure_misfit(subject),
        false => 0.0,
    };

    let (problem, minors) = (model.remainder.get_problem(subject.problem), &model.remainder.minors);
    let rss = model.fit.get_rss(problem);
    let variance = rss / (model.fit.count_freedom(problem) - minors.len() as f64).max(1.0);
    // Candidate, amount, white-noise error, and inflation of the error.
    let mut components: Vec<_> =
        minors.iter().map(|minor| (minor.candidate, minor.amount, minor.error, 1.0)).collect();
    for index in 0..model.fit.size() {
        let inflation = model.fit.measure_inflation(problem, index).for_error(is_correlated).sqrt();
        let sweep = &model.fit.sweep;
        components.push((
            sweep.members[index],
            sweep.amounts[index],
            (variance * sweep.inverse.row(index)[index]).sqrt(),
            inflation,
        ));
    }
    components.sort_unstable_by_key(|component| component.0);

    let rows = components.iter().map(|component| design.rows[usize::from(component.0)] as u16);
    let is_unchanged = Status::is_fitted(fits.status[at])
        && minors.is_empty()
        && rows.clone().eq(fits.members(at).iter().copied());
    if is_unchanged {
        let entries = fits.entries(at);
        fits.error[entries].iter_mut().zip(&components).for_each(|(error, component)| *error *= component.3);
    } else {
        let members = rows.zip(&components).map(|(row, &(candidate, amount, error, inflation))| {
            let unit = norm * design.amount_per_unit[usize::from(candidate)];
            (row, amount * unit, error * inflation * unit)
        });
        fits.set_members(at, members);
        (fits.rss[at], fits.code_length[at]) = (rss * norm * norm, compute_code_length(subject, model));
        fits.status[at] = if subject.is_constant { Status::Optimal } else { Status::Unproven } as u8;
        write_fixed_terms(subject, model, variance, fits, at);
    }
    inflate_always_errors(subject, model, is_correlated, fits, at);
    if is_fill || (structure.score() > CERTAIN_SCORE && fits.misfit[at] >= UNEXPLAINED_MISFIT) {
        fits.status[at] = Status::Unexplained as u8;
    }
    let spectrum_count = fits.count.len();
    // The shift of an unexplained spectrum may show that `max_shift` is too small.
    let keeps_shift = fits.status[at] == Status::Unexplained as u8 && !subject.is_constant;
    if components.is_empty() && !keeps_shift && subject.prepared.options.n_always == 0 {
        get_row(&mut fits.alignment, spectrum_count, at).fill(f64::NAN);
    }
    if !fits.evidence.is_empty() {
        write_evidence(subject, model, get_row(&mut fits.evidence, spectrum_count, at));
    }
}

fn get_row(table: &mut [f64], row_count: usize, row: usize) -> &mut [f64] {
    let length = table.len() / row_count;
    &mut table[row * length..][..length]
}

/// The amounts of the major components in the regression of fixed term `term`'s estimator on them.
fn regress_fixed_term(subject: Subject, model: &Model, term: usize) -> impl Iterator<Item = (usize, f64)> {
    let (sweep, carried) = (&model.fit.sweep, subject.problem.design.design.fixed.carried.row(term));
    sweep.members.iter().enumerate().map(move |(index, &member)| {
        let products = sweep
            .members
            .iter()
            .zip(sweep.inverse.row(index))
            .map(|(&other, weight)| weight * carried[usize::from(other)]);
        (member.into(), products.sum())
    })
}

fn write_fixed_terms(subject: Subject, model: &Model, variance: f64, fits: &mut Fits, at: usize) {
    let (fixed, norm) = (&subject.problem.design.design.fixed, subject.problem.spectrum.totals.norm);
    for term in 0..fixed.count() {
        let (to_amount, carried, unit) =
            (fixed.to_amount.row(term), fixed.carried.row(term), fixed.units[term]);
        let own: f64 = to_amount.iter().zip(subject.fixed_coordinates).map(|(a, b)| a * b).sum();
        let brought: f64 =
            model.iter_components().map(|(candidate, amount)| amount * carried[usize::from(candidate)]).sum();
        let spread = to_amount.iter().map(|factor| factor * factor).sum::<f64>()
            + regress_fixed_term(subject, model, term)
                .map(|(member, amount)| amount * carried[member])
                .sum::<f64>();
        let entry = at * fixed.count() + term;
        fits.fixed_amounts[entry] = unit * (own - norm * brought);
        fits.fixed_errors[entry] =
            if unit > 0.0 { unit * norm * (spread * variance).sqrt() } else { f64::INFINITY };
    }
}

fn inflate_always_errors(
    subject: Subject,
    model: &mut Model,
    is_correlated: bool,
    fits: &mut Fits,
    at: usize,
) {
    let (design, norm) = (&subject.problem.design.design, subject.problem.spectrum.totals.norm);
    let fixed = &design.fixed;
    for term in subject.prepared.options.always().filter(|&term| fixed.units[term] > 0.0) {
        let mut direction = vec![0.0; design.dimensions.channels];
        let factor = vectorized!(design.width, |simd| {
            for row in 0..fixed.basis.rows() {
                simd.add_scaled(&mut direction, fixed.to_amount.row(term)[row], fixed.basis.row(row));
            }
            for (member, amount) in regress_fixed_term(subject, model, term) {
                simd.add_scaled(&mut direction, -amount, design.vectors.row(member));
            }
            normalise(simd, &mut direction)
        });
        let entry = at * fixed.count() + term;
        let coordinate = (fits.fixed_amounts[entry] / (fixed.units[term] * norm) * factor).clamp(-1e6, 1e6);
        let inflation = model.fit.measure_inflation_along(
            model.remainder.get_problem(subject.problem),
            &direction,
            coordinate,
        );
        fits.fixed_errors[entry] *= inflation.for_error(is_correlated).sqrt();
    }
}
