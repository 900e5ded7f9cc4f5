//! Goes through all subsets of one size for a single spectrum, with the last member in the vector lanes.
//!
//! The Cholesky factors are made on the way, which is far quicker than writing a tape that few would play.
//! The intervals are those of `tape`: rounding moves a gain by at most `rounding(size)` (1 + Σ w² t²).

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::Simd;

use super::judge::Case;
use super::lanes::Lead;
use super::tape::{is_doubtful, rounding};
use super::{Candidate, DEPENDENT};
use crate::numerics::elementary::greater;
use crate::numerics::matrix::Matrix;
use crate::numerics::parallel::{Halt, Interrupted};
use crate::numerics::vector::{Lanes, WIDEST, lanes_of, unrolled, vectorized};

/// What is left of a candidate that may not join: so much that it gains nothing.
const CLOSED: f64 = 1e200;
/// Last members between two looks for an interrupt.
const ROWS_PER_LOOK: usize = 1 << 12;
/// A vector read from here at `WIDEST - n` closes its first n lanes.
static CLOSING: [[f64; WIDEST]; 2] = [[CLOSED; WIDEST], [0.0; WIDEST]];

/// The members up to one of them.
#[derive(Clone, Copy, Default)]
struct Prefix {
    /// Of that member: one over its distance from those before, its share t, and its w.
    own: f64,
    t: f64,
    w: f64,
    w_sum: f64,
    /// The ends of their gain.
    high: f64,
    low: f64,
}

#[derive(Default)]
pub struct Workspace {
    /// A row for each number of members before: the candidates' squared distances from them, their products
    /// with the residual, and their components along the next member.
    lefts: Matrix,
    products: Matrix,
    factors: Matrix,
    spare: Matrix,
    /// Entry 0 stands for no member.
    prefixes: Vec<Prefix>,
    members: Vec<Candidate>,
    amounts: Vec<f64>,
}

/// Told of each allowed subset that may reach the sure gain, with the two ends of its gain.
pub type Meet<'a> = &'a mut dyn FnMut(&mut Lead, &[Candidate], f64, f64);

struct Walk<'a> {
    case: Case<'a>,
    size: usize,
    rounding: f64,
    lead: &'a mut Lead,
    meet: Meet<'a>,
    space: &'a mut Workspace,
}

pub fn scan(
    case: Case,
    size: usize,
    (lead, meet): (&mut Lead, Meet),
    space: &mut Workspace,
    halt: &Halt,
) -> Result<(), Interrupted> {
    let (design, count) = (case.design, case.design.count());
    let rounding = rounding(design, size);
    for rows in [&mut space.lefts, &mut space.products, &mut space.factors, &mut space.spare] {
        rows.reshape(size, count);
    }
    space.prefixes.resize(size + 1, Prefix::default());
    space.prefixes[0] = Prefix { high: rounding, low: -rounding, ..Prefix::default() };
    space.members.resize(size, 0);
    space.amounts.resize(size, 0.0);
    space.products.row_mut(0).copy_from_slice(case.spectrum.cosines);
    let lefts = space.lefts.row_mut(0);
    lefts.fill(CLOSED);
    lefts[..count].fill(1.0);
    if let Some(banned) = case.scope.banned {
        lefts[usize::from(banned)] = CLOSED;
    }
    let mut walk = Walk { case, size, rounding, lead, meet, space };
    if size == 1 {
        let firsts = case.scope.required.map_or(0..count, |only| only.into()..usize::from(only) + 1);
        for j in firsts {
            let cosine = case.spectrum.cosines[j];
            if cosine * cosine + 3.0 * rounding > walk.lead.sure {
                walk.weigh(j, walk.space.lefts.row(0)[j], cosine);
            }
        }
        return Ok(());
    }
    vectorized!(design.width, |simd| walk.run(simd, halt))
}

impl Walk<'_> {
    #[inline(always)]
    fn run<S: Simd>(&mut self, simd: S, halt: &Halt) -> Result<(), Interrupted> {
        let (count, required) = (self.case.design.count(), self.case.scope.required.map(usize::from));
        let (mut depth, mut next, mut rows) = (0, required.unwrap_or(0), 0usize);
        loop {
            // A required member comes first, and any other may follow it.
            let only = required.filter(|_| depth == 0);
            if next >= only.map_or(count + depth + 1 - self.size, |only| only + 1) {
                if depth == 0 {
                    return Ok(());
                }
                depth -= 1;
                next = usize::from(self.space.members[depth]) + 1;
                continue;
            }
            let (member, from) = (next, if only.is_some() { 0 } else { next + 1 });
            next += 1;
            let (left, product) =
                (self.space.lefts.row(depth)[member], self.space.products.row(depth)[member]);
            if !self.join(depth, member, left, product) {
                continue;
            }
            if only.is_some() {
                self.space.lefts.row_mut(0)[member] = CLOSED;
            }
            if depth + 2 < self.size {
                self.eliminate(simd, depth, from);
                (depth, next) = (depth + 1, from);
                continue;
            }
            unrolled!(depth in [0, 1, 2] => self.complete(simd, depth, from));
            rows += 1;
            if rows.is_multiple_of(ROWS_PER_LOOK) {
                halt.check()?;
            }
        }
    }

    /// Makes `candidate` the member after `depth` others, unless it is closed or depends on them.
    #[inline(always)]
    fn join(&mut self, depth: usize, candidate: usize, left: f64, product: f64) -> bool {
        if !(0.5 * DEPENDENT..2.0).contains(&left) {
            return false;
        }
        let Workspace { factors, prefixes, members, .. } = &mut *self.space;
        let (own, before) = (1.0 / left.sqrt(), prefixes[depth]);
        let reach = (0..depth).fold(1.0, |sum, q| sum + factors.row(q)[candidate].abs() * prefixes[q + 1].w);
        let (t, w) = (product * own, reach * own);
        let spread = self.rounding * w * w;
        let (high, low) = (before.high + (1.0 + spread) * t * t, before.low + (1.0 - spread) * t * t);
        prefixes[depth + 1] = Prefix { own, t, w, w_sum: before.w_sum + w, high, low };
        members[depth] = candidate as Candidate;
        true
    }

    /// Makes the rows beside the member at `depth` too, for the candidates `from` on.
    #[inline(always)]
    fn eliminate<S: Simd>(&mut self, simd: S, depth: usize, from: usize) {
        let (design, Workspace { lefts, products, factors, spare, prefixes, members, .. }) =
            (self.case.design, &mut *self.space);
        let (member, Prefix { own, t, .. }) = (members[depth], prefixes[depth + 1]);
        let (start, new_factors) = (from - from % WIDEST, spare.row_mut(0));
        new_factors.copy_from_slice(design.gram(member));
        factors.add_rows(simd, 0..depth, |q| -factors.row(q)[usize::from(member)], from, new_factors);
        let ((new_lefts, lefts), (new_products, products)) =
            (lefts.row_pair(depth + 1, depth), products.row_pair(depth + 1, depth));
        let factors = factors.row_mut(depth);
        for j in start..factors.len() {
            let factor = own * new_factors[j];
            (factors[j], new_lefts[j], new_products[j]) =
                (factor, lefts[j] - factor * factor, products[j] - factor * t);
        }
        for j in from..if design.is_grouped { design.count() } else { 0 } {
            if design.share_a_group(member, j as Candidate) {
                new_lefts[j] = CLOSED;
            }
        }
    }

    /// Tries each candidate `from` on as the last member. `depth` is that of the one before it.
    #[inline(always)]
    fn complete<S: Simd>(&mut self, simd: S, depth: usize, from: usize) {
        let (design, lanes, prefix) = (self.case.design, S::F64_LANES, self.space.prefixes[depth + 1]);
        let member = self.space.members[depth];
        let cosines: &[S::f64s] = cast_slice(design.gram(member));
        // A last member's w is under (1 + Σ w) over its distance, so this much less left covers its spread.
        let slack = simd.splat_f64s(-self.rounding * (1.0 + prefix.w_sum).powi(2));
        let closing = S::as_simd_f64s(&CLOSING.as_flattened()[WIDEST - from % lanes..]).0[0];
        // Where the others gain enough already, any candidate passes that has the right sign.
        let (least, least_needed) =
            if design.nonnegative { (0.0, 0.0) } else { (f64::NEG_INFINITY, -1e-100) };
        let least = simd.splat_f64s(least);
        let (first, end) = (from / lanes, design.count().div_ceil(lanes));
        macro_rules! for_each_vector {
            (|$v:ident, $factor:ident, $left:ident, $product:ident, $excess:ident| $body:expr) => {
                let mut margin = simd.add_f64s(slack, closing);
                for $v in first..end {
                    let Workspace { lefts, products, factors, .. } = &*self.space;
                    let mut $factor = cosines[$v];
                    for q in 0..depth {
                        let earlier = factors.row(q);
                        $factor =
                            simd.scale_add(-earlier[usize::from(member)], cast_slice(earlier)[$v], $factor);
                    }
                    $factor = simd.mul_f64s($factor, simd.splat_f64s(prefix.own));
                    let $left = simd.fma(simd.neg_f64s($factor), $factor, cast_slice(lefts.row(depth))[$v]);
                    let $product = simd.scale_add(-prefix.t, $factor, cast_slice(products.row(depth))[$v]);
                    let square = simd.mul_f64s(simd.max_f64s($product, least), $product);
                    let needed = greater(self.lead.sure - prefix.high, least_needed);
                    let $excess = simd.scale_add(-needed, simd.add_f64s($left, margin), square);
                    margin = slack;
                    $body
                }
            };
        }
        // Most rows hold nothing, which is quicker to see without a branch for each vector.
        let (zero, mut most) = (simd.splat_f64s(0.0), simd.splat_f64s(0.0));
        for_each_vector!(|v, factor, left, product, excess| most = simd.max_f64s(most, excess));
        if !simd.any_above(most, zero) {
            return;
        }
        for_each_vector!(|v, factor, left, product, excess| if simd.any_above(excess, zero) {
            cast_slice_mut(self.space.factors.row_mut(depth))[v] = factor;
            for lane in (from.saturating_sub(v * lanes)..lanes).filter(|&lane| lanes_of(&excess)[lane] > 0.0)
            {
                self.weigh(v * lanes + lane, lanes_of(&left)[lane], lanes_of(&product)[lane]);
            }
        });
    }

    /// Scores the subset that `candidate` completes.
    fn weigh(&mut self, candidate: usize, left: f64, product: f64) {
        let (design, last) = (self.case.design, self.size - 1);
        if !self.join(last, candidate, left, product) {
            return;
        }
        let Workspace { factors, prefixes, members, amounts, .. } = &mut *self.space;
        let Prefix { high, low, w_sum, .. } = prefixes[self.size];
        if high <= self.lead.sure || (last > 0 && design.share_a_group(members[last - 1], members[last])) {
            return;
        }
        if design.needs_amounts() {
            for q in (0..=last).rev() {
                let taken: f64 =
                    (q + 1..=last).map(|i| factors.row(q)[usize::from(members[i])] * amounts[i]).sum();
                amounts[q] = prefixes[q + 1].own * (prefixes[q + 1].t - taken);
            }
            if !design.allows(self.case.spectrum.ranges, members, amounts) {
                return;
            }
        }
        (self.meet)(self.lead, members, high, if is_doubtful(w_sum) { -1.0 } else { low });
    }
}
