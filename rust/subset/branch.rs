//! Branch and bound for one spectrum, downwards from the model of all candidates.
//!
//! Dropping a member with amount β and variance V raises the `rss` by β²/V, and no subset of what is left
//! fits better. Each node orders its free members by that cost; its i-th child keeps the first i and drops
//! the next. Costs only add up, so nothing cancels at high signal-to-noise.

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

use super::Candidate;
use super::design::Design;
use super::judge::{Case, Ledger};
use super::tile::Spectrum;
use crate::numerics::matrix::Matrix;
use crate::numerics::parallel::{Halt, Interrupted};
use crate::numerics::vector::{Lanes, scale, vectorized};

/// Beyond this many candidates the bounds too often fail to tame the search. Sets fit in a `u64`.
const MOST_CANDIDATES: usize = 50;
const MOST_INFLATION: f64 = 1e11;
pub const NODE_NANOSECONDS: f64 = 100.0;

pub struct FullModel {
    /// Row j gives amount j from a spectrum's coordinates.
    solver: Matrix,
    /// The inverse of the Gram matrix.
    pub inverse: Matrix,
    /// Its trace.
    pub inflation: f64,
    /// The rounding of a sum of costs: relative to it, and absolute in its root.
    relative_error: f64,
    root_error: f64,
    /// The other members of each candidate's group, if there are groups.
    rivals: Vec<u64>,
}

impl FullModel {
    pub fn new(design: &Design) -> Option<Self> {
        let (count, triangle) = (design.count(), &design.vectors);
        if count > MOST_CANDIDATES || design.unreached == 0 || triangle.columns() != count {
            return None;
        }
        let (mut solver, mut inverse) = (Matrix::zeros(count, count), Matrix::zeros(count, count));
        vectorized!(design.width, |simd| for j in (0..count).rev() {
            solver.row_mut(j)[j] = 1.0;
            for later in j + 1..count {
                let (row, known) = solver.row_pair(j, later);
                simd.add_scaled(row, -triangle.row(later)[j], known);
            }
            scale(solver.row_mut(j), 1.0 / triangle.row(j)[j]);
        });
        vectorized!(design.width, |simd| for j in 0..count {
            for i in 0..=j {
                let product = simd.dot(solver.row(i), solver.row(j));
                (inverse.row_mut(i)[j], inverse.row_mut(j)[i]) = (product, product);
            }
        });
        let inflation = (0..count).map(|j| inverse.row(j)[j]).sum::<f64>();
        let is_rival = |a: usize, b: usize| a != b && design.groups[a] == design.groups[b];
        (inflation < MOST_INFLATION).then(|| FullModel {
            solver,
            inverse,
            inflation,
            relative_error: 1e-9 + 1e-14 * inflation,
            root_error: 1e-14 * inflation.sqrt(),
            rivals: (0..if design.is_grouped { count } else { 0 })
                .map(|a| (0..count).fold(0, |set, b| set | u64::from(is_rival(a, b)) << b))
                .collect(),
        })
    }

    pub fn has_clash(&self, set: u64) -> bool {
        each(set).any(|j| self.rivals[j] & set != 0)
    }

    fn amount(&self, j: usize, spectrum: Spectrum) -> f64 {
        pulp::Scalar128b.dot(self.solver.row(j), spectrum.coordinates)
    }

    /// At most what the `rss` rises by without this candidate.
    pub fn cost_of_dropping(&self, candidate: Candidate, spectrum: Spectrum) -> f64 {
        let j = usize::from(candidate);
        let root = self.amount(j, spectrum).abs() / self.inverse.row(j)[j].sqrt();
        (root - self.root_error).max(0.0).powi(2) * (1.0 - self.relative_error)
    }
}

#[derive(Default)]
pub struct Workspace {
    /// A row per number of members dropped.
    amounts: Matrix,
    variances: Matrix,
    costs: Matrix,
    /// What each drop took out of the inverse, as a column and its scale.
    columns: Matrix,
    column_scales: Vec<f64>,
    /// By size: the ledger's limit, and the highest limit from there on.
    limits: Vec<f64>,
    reaches: Vec<f64>,
}

struct Walk<'a> {
    case: Case<'a>,
    full: &'a FullModel,
    ledger: &'a mut dyn Ledger,
    space: &'a mut Workspace,
    halt: &'a Halt<'a>,
    nodes: u64,
    budget: u64,
}

/// Offers every model that can matter to `ledger`, and tells whether `nodes` were enough for that.
pub fn search(
    case: Case,
    ledger: &mut dyn Ledger,
    nodes: f64,
    space: &mut Workspace,
    halt: &Halt,
) -> Result<bool, Interrupted> {
    let Some(full) = case.design.full_model() else { return Ok(false) };
    let count = case.design.count();
    for matrix in [&mut space.amounts, &mut space.variances, &mut space.costs, &mut space.columns] {
        matrix.reshape(count + 1, count);
    }
    space.column_scales.resize(count, 0.0);
    for j in 0..count {
        let (amount, variance) = (full.amount(j, case.spectrum), full.inverse.row(j)[j]);
        (space.amounts.row_mut(0)[j], space.variances.row_mut(0)[j]) = (amount, variance);
        space.costs.row_mut(0)[j] = amount * amount / variance;
    }
    let mut walk = Walk { case, full, ledger, space, halt, nodes: 0, budget: nodes as u64 };
    walk.read_limits();
    let (mut members, mut rss) = ((1u64 << count) - 1, case.spectrum.totals.outside);
    if let Some(banned) = case.scope.banned {
        rss += walk.space.costs.row(0)[usize::from(banned)];
        walk.drop_member(0, banned.into());
        members ^= 1 << banned;
    }
    let kept = case.scope.required.map_or(0, |required| 1 << required);
    let is_finished = walk.visit(members, kept, rss);
    halt.check().map(|()| is_finished)
}

fn each(mut set: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

impl Walk<'_> {
    fn read_limits(&mut self) {
        let (design, Workspace { limits, reaches, .. }) = (self.case.design, &mut *self.space);
        limits.clear();
        limits.resize(design.count() + 2, -1.0);
        for size in 1..=design.cap() {
            let limit = self.ledger.limit(size);
            if limit >= self.case.spectrum.totals.floor {
                limits[size] =
                    (limit.sqrt() + self.full.root_error).powi(2) * (1.0 + self.full.relative_error);
            }
        }
        reaches.clone_from(limits);
        for size in (0..=design.count()).rev() {
            reaches[size] = reaches[size].max(reaches[size + 1]);
        }
    }

    /// Makes the rows of `depth + 1`.
    fn drop_member(&mut self, depth: usize, j: usize) {
        vectorized!(self.case.design.width, |simd| self.drop_with(simd, depth, j))
    }

    #[inline(always)]
    fn drop_with<S: Simd>(&mut self, simd: S, depth: usize, j: usize) {
        let Workspace { amounts, variances, costs, columns, column_scales, .. } = &mut *self.space;
        let mut factors = [0.0; MOST_CANDIDATES];
        for earlier in 0..depth {
            factors[earlier] = -columns.row(earlier)[j] * column_scales[earlier];
        }
        let scale = 1.0 / variances.row(depth)[j];
        column_scales[depth] = scale;
        let step = -amounts.row(depth)[j] * scale;
        let (new_amounts, amounts) = amounts.row_pair(depth + 1, depth);
        let (new_variances, variances) = variances.row_pair(depth + 1, depth);
        let [new_amounts, new_variances, costs] =
            [new_amounts, new_variances, costs.row_mut(depth + 1)].map(cast_slice_mut::<f64, S::f64s>);
        let [amounts, variances, inverse] =
            [amounts, variances, self.full.inverse.row(j)].map(cast_slice::<f64, S::f64s>);
        for v in 0..inverse.len() {
            let mut column = inverse[v];
            for earlier in 0..depth {
                column = simd.scale_add(factors[earlier], cast_slice(columns.row(earlier))[v], column);
            }
            cast_slice_mut(columns.row_mut(depth))[v] = column;
            let amount = simd.scale_add(step, column, amounts[v]);
            let variance = simd.scale_add(-scale, simd.mul_f64s(column, column), variances[v]);
            (new_amounts[v], new_variances[v]) = (amount, variance);
            costs[v] = simd.div_f64s(simd.mul_f64s(amount, amount), variance);
        }
    }

    fn has_clash(&self, set: u64) -> bool {
        self.case.design.is_grouped && self.full.has_clash(set)
    }

    fn offer(&mut self, members: u64, depth: usize) {
        let amounts = self.space.amounts.row(depth);
        let is_clearly_negative = |j: usize| amounts[j] < -self.full.relative_error;
        if self.has_clash(members) || (self.case.design.nonnegative && each(members).any(is_clearly_negative))
        {
            return;
        }
        let mut list = [0; MOST_CANDIDATES];
        list.iter_mut().zip(each(members)).for_each(|(place, j)| *place = j as Candidate);
        if self.ledger.offer(&list[..members.count_ones() as usize]) {
            self.read_limits();
        }
    }

    /// Covers the subsets of `members` that contain `kept`. Returns false when it has to give up.
    fn visit(&mut self, members: u64, mut kept: u64, rss: f64) -> bool {
        self.nodes += 1;
        if self.nodes > self.budget || (self.nodes.is_multiple_of(4096) && self.halt.check().is_err()) {
            return false;
        }
        let size = members.count_ones() as usize;
        let depth = self.case.design.count() - size;
        if rss <= self.space.limits[size] {
            self.offer(members, depth);
        }
        // A member too costly to drop makes every model larger, which may leave less room still.
        let costs = self.space.costs.row(depth);
        loop {
            let room = self.space.reaches[kept.count_ones() as usize] - rss;
            let forced = each(members ^ kept).fold(0, |set, j| set | u64::from(costs[j] > room) << j);
            if forced == 0 {
                break;
            }
            kept |= forced;
        }
        // Positive doubles sort as their bits do, and the lowest bits can carry the member.
        let (mut order, count) = ([0u64; MOST_CANDIDATES], (members ^ kept).count_ones() as usize);
        for (key, j) in order.iter_mut().zip(each(members ^ kept)) {
            *key = costs[j].abs().to_bits() & !63 | j as u64;
        }
        order[..count].sort_unstable();
        let mut others = members;
        for &key in &order[..count] {
            let (j, rss) = ((key & 63) as usize, rss + f64::from_bits(key & !63));
            others ^= 1 << j;
            if rss <= self.space.reaches[others.count_ones() as usize] && !self.has_clash(others) {
                self.drop_member(depth, j);
                if !self.visit(members ^ 1 << j, others, rss) {
                    return false;
                }
            }
        }
        true
    }
}
