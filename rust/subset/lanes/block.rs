//! A block of spectra on its way down the subset tree.

use pulp::Simd;

use super::screen::narrow;
use super::{DOUBLES, Doubles, FREE, LIMITED, Pass, SIGNED, Singles, Workspace};
use crate::numerics::vector::{Lanes, lanes_of_mut};
use crate::subset::design::Design;
use crate::subset::limits::Ranges;
use crate::subset::tape::{Node, Tape, rounding};
use crate::subset::tile::Tile;

pub struct Block<'a, S: Simd, const RULE: u8> {
    pub simd: S,
    pub design: &'a Design,
    pub tape: &'a Tape,
    /// With limits: the least and most of an amount, then of their sum.
    pub ranges: &'a mut [Doubles<S>],
    pub stride: usize,
    /// The depth of the nodes whose steps complete a subset.
    pub last: usize,
    /// By depth, for the members before it: each candidate's t, their amounts, their gain's two ends.
    pub t: &'a mut [Doubles<S>],
    pub amounts: &'a mut [Doubles<S>],
    pub gains: &'a mut [Doubles<S>],
    pub sure: &'a mut Doubles<S>,
    pub top: &'a mut Doubles<S>,
    pub second: &'a mut Doubles<S>,
    pub leader: &'a mut Doubles<S>,
    /// The last depth again, for the screen.
    pub screen_t: &'a mut [Singles<S>],
    pub screen_amounts: &'a mut [Singles<S>],
    pub row_amounts: &'a mut [Singles<S>],
    /// What the last two members must gain together.
    pub needed: &'a mut Singles<S>,
    pub first: usize,
}

impl<'a, S: Simd, const RULE: u8> Block<'a, S, RULE> {
    #[inline(always)]
    pub fn new(simd: S, pass: Pass<'a>, workspace: &'a mut Workspace) -> Self {
        let (stride, depths) = (pass.design.count() + 1, pass.size.max(2) - 1);
        let doubles = workspace.doubles.take::<Doubles<S>>(depths * (stride + depths + 2) + 8);
        let (t, rest) = doubles.split_at_mut(depths * stride);
        let (amounts, rest) = rest.split_at_mut(depths * depths);
        let (gains, rest) = rest.split_at_mut(2 * depths);
        let [sure, top, second, leader, ranges @ ..] = rest else { unreachable!("eight rows are left") };
        let (screen_t, rest) =
            workspace.singles.take::<Singles<S>>(stride + 2 * depths + 1).split_at_mut(stride);
        let (screen_amounts, rest) = rest.split_at_mut(depths);
        let (needed, row_amounts) = rest.split_first_mut().expect("rows are left");
        let (tape, last) = (pass.tape, depths - 1);
        let block = Block {
            simd,
            design: pass.design,
            tape,
            ranges,
            stride,
            last,
            t,
            amounts,
            gains,
            sure,
            top,
            second,
            leader,
            screen_t,
            screen_amounts,
            row_amounts,
            needed,
            first: 0,
        };
        let error = rounding(pass.design, pass.size);
        block.gains[0] = [simd.splat_f64s(error); DOUBLES];
        block.gains[1] = [simd.splat_f64s(-error); DOUBLES];
        block
    }

    #[inline(always)]
    pub fn all(&self, value: f64) -> Doubles<S> {
        [self.simd.splat_f64s(value); DOUBLES]
    }

    #[inline(always)]
    pub fn load(&mut self, tile: &Tile, spectra: &[usize]) {
        let zeros = self.all(0.0);
        if spectra.len() < DOUBLES * S::F64_LANES {
            self.t[..self.stride].fill(zeros);
        }
        self.t[self.stride - 1] = zeros;
        for (lane, &spectrum) in spectra.iter().enumerate() {
            let lane = lane % (DOUBLES * S::F64_LANES);
            for (t, &cosine) in self.t[..self.stride - 1].iter_mut().zip(tile.cosines.row(spectrum)) {
                lanes_of_mut(t)[lane] = cosine;
            }
            if RULE == LIMITED {
                let Ranges { amount, sum } = tile.ranges[spectrum];
                for (row, end) in self.ranges.iter_mut().zip([amount.0, amount.1, sum.0, sum.1]) {
                    lanes_of_mut(row)[lane] = end;
                }
            }
        }
    }

    #[inline(always)]
    pub fn is_signed(&self) -> bool {
        RULE == SIGNED || (RULE == LIMITED && self.design.nonnegative)
    }

    /// The two ends of the gain once the node's member has joined.
    #[inline(always)]
    pub fn gain_with(&self, node: &Node, t: S::f64s, v: usize) -> (S::f64s, S::f64s) {
        let (simd, depth) = (self.simd, usize::from(node.depth));
        let square = simd.mul_f64s(t, t);
        (
            simd.scale_add(1.0 + node.spread, square, self.gains[2 * depth][v]),
            simd.scale_add(1.0 - node.spread, square, self.gains[2 * depth + 1][v]),
        )
    }

    /// The amount of member `i` once the node's member has joined.
    #[inline(always)]
    pub fn amount_with(&self, node: &Node, t: S::f64s, v: usize, i: usize) -> S::f64s {
        let depth = usize::from(node.depth);
        let before =
            if i < depth { self.amounts[depth * (self.last + 1) + i][v] } else { self.simd.splat_f64s(0.0) };
        self.simd.scale_add(self.tape.amounts[node.first_amount as usize + i], t, before)
    }

    #[inline(always)]
    pub fn descend(&mut self, node: &Node, is_screened: bool) {
        let (simd, depth) = (self.simd, usize::from(node.depth));
        let member = self.t[depth * self.stride + usize::from(node.member)];
        for v in 0..DOUBLES {
            (self.gains[2 * depth + 2][v], self.gains[2 * depth + 3][v]) = self.gain_with(node, member[v], v);
        }
        for i in 0..if RULE != FREE { depth + 1 } else { 0 } {
            for v in 0..DOUBLES {
                self.amounts[(depth + 1) * (self.last + 1) + i][v] = self.amount_with(node, member[v], v, i);
            }
        }
        let (from, to) = self.t[depth * self.stride..].split_at_mut(self.stride);
        for step in &self.tape.steps[node.first_step as usize..][..node.steps as usize] {
            let candidate = usize::from(step.candidate);
            let (mut t, b) = (from[candidate], simd.splat_f64s(step.b));
            for v in 0..DOUBLES {
                t[v] = simd.scale_add(step.a, t[v], simd.mul_f64s(b, member[v]));
            }
            to[candidate] = t;
            if is_screened && depth + 1 == self.last {
                narrow::<S>(&mut self.screen_t[candidate], &t);
            }
        }
    }

    /// The lanes of vector `v` in which a last step's subset has allowed amounts.
    #[inline(always)]
    pub fn is_allowed(
        &self,
        node: &Node,
        place: usize,
        (member, t): (S::f64s, S::f64s),
        v: usize,
    ) -> S::m64s {
        let (simd, members) = (self.simd, self.last + 1);
        let mut least = if self.is_signed() { t } else { simd.splat_f64s(1.0) };
        let is_alone = usize::from(node.member) == self.stride - 1;
        let amounts = &self.tape.amounts[node.first_amount as usize + (place + 1) * members..];
        for i in 0..if is_alone || !self.is_signed() { 0 } else { members } {
            least = simd.min_f64s(least, simd.scale_add(amounts[i], t, self.amount_with(node, member, v, i)));
        }
        if RULE == LIMITED {
            least = simd.min_f64s(least, self.room(node, place, (member, t), v));
        }
        simd.greater_than_f64s(least, simd.splat_f64s(0.0))
    }

    /// How far the amounts of a step's subset, and their sum, stay within their limits.
    #[inline(always)]
    fn room(&self, node: &Node, place: usize, (member, t): (S::f64s, S::f64s), v: usize) -> S::f64s {
        let (simd, tape, members) = (self.simd, self.tape, self.last + 1);
        let weights = self.design.limits.as_ref().map_or(&[][..], |limits| &limits.weights);
        let factors = &tape.amounts[node.first_amount as usize + (place + 1) * members..];
        let step = node.first_step as usize + place;
        let mut candidate = usize::from(tape.steps[step].candidate);
        let mut amount = simd.mul_f64s(simd.splat_f64s(tape.own_amounts[step]), t);
        let mut sum = simd.mul_f64s(simd.splat_f64s(weights[candidate]), amount);
        let mut least = simd.mul_f64s(simd.splat_f64s(self.design.amount_per_unit[candidate]), amount);
        let (mut most, mut ancestor) = (least, node);
        for i in (0..if usize::from(node.member) == self.stride - 1 { 0 } else { members }).rev() {
            (candidate, ancestor) = (ancestor.member.into(), &tape.nodes[ancestor.parent as usize]);
            amount = simd.scale_add(factors[i], t, self.amount_with(node, member, v, i));
            sum = simd.scale_add(weights[candidate], amount, sum);
            amount = simd.mul_f64s(simd.splat_f64s(self.design.amount_per_unit[candidate]), amount);
            (least, most) = (simd.min_f64s(least, amount), simd.max_f64s(most, amount));
        }
        let [low, high, low_sum, high_sum] = [0, 1, 2, 3].map(|end| self.ranges[end][v]);
        simd.min_f64s(
            simd.min_f64s(simd.sub_f64s(least, low), simd.sub_f64s(high, most)),
            simd.min_f64s(simd.sub_f64s(sum, low_sum), simd.sub_f64s(high_sum, sum)),
        )
    }
}
