//! Rules out most rows of subsets in single precision.

use bytemuck::{cast, cast_slice, cast_slice_mut};
use pulp::Simd;

use super::block::Block;
use super::{SINGLES, Singles};
use crate::numerics::vector::{Lanes, unrolled};
use crate::subset::tape::{AMOUNT_SCALE, Node, ScreenStep};

#[inline(always)]
pub fn narrow<S: Simd>(to: &mut [S::f32s], from: &[S::f64s]) {
    for (to, &from) in cast_slice_mut::<_, f32>(to).iter_mut().zip(cast_slice::<_, f64>(from)) {
        *to = from as f32;
    }
}

/// Comparing as integers leaves the multipliers' ports free. It misorders negative numbers only among
/// themselves.
#[inline(always)]
fn lower<S: Simd>(simd: S, a: S::f32s, b: S::f32s) -> S::f32s {
    cast(simd.min_i32s(cast(a), cast(b)))
}

#[inline(always)]
fn higher<S: Simd>(simd: S, a: S::f32s, b: S::f32s) -> S::f32s {
    cast(simd.max_i32s(cast(a), cast(b)))
}

impl<S: Simd, const RULE: u8> Block<'_, S, RULE> {
    #[inline(always)]
    pub fn prepare_screen(&mut self) {
        for i in 0..if self.is_signed() { self.last } else { 0 } {
            narrow::<S>(&mut self.screen_amounts[i], &self.amounts[self.last * (self.last + 1) + i]);
        }
        self.screen_amounts[self.last] = [self.simd.splat_f32s(0.0); SINGLES];
        for single in 0..SINGLES {
            self.update_needed(single);
        }
    }

    #[inline(always)]
    pub fn update_needed(&mut self, single: usize) {
        let (simd, gain, v) = (self.simd, &self.gains[2 * self.last], 2 * single);
        let needed = [simd.sub_f64s(self.sure[v], gain[v]), simd.sub_f64s(self.sure[v + 1], gain[v + 1])];
        narrow::<S>(&mut self.needed[single..=single], &needed);
    }

    /// A bit for each vector of singles in which one of the node's subsets may matter.
    #[inline(always)]
    pub fn screen(&mut self, node: &Node) -> u32 {
        let (member, mut needed) = (self.screen_t[usize::from(node.member)], *self.needed);
        for v in 0..SINGLES {
            needed[v] = self.simd.mul_f32s(needed[v], self.simd.splat_f32s(node.deflation));
        }
        let steps = &self.tape.screen_steps[node.first_step as usize..][..node.steps as usize];
        if self.is_signed() {
            let members = self.last + 1;
            unrolled!(members in [1, 2, 3] => self.screen_signed((node, members), steps, member, needed))
        } else {
            self.screen_free(steps, member, needed)
        }
    }

    /// A last member matters if |t| exceeds a reach s. That is where t + s lies outside 0 to 2s, which one
    /// comparison of the bits tells, since those of a negative number are the highest.
    #[inline(always)]
    fn screen_free(&self, steps: &[ScreenStep], member: Singles<S>, needed: Singles<S>) -> u32 {
        let (simd, zero) = (self.simd, self.simd.splat_f32s(0.0));
        let (mut reach, mut highest) = ([zero; SINGLES], [simd.splat_u32s(0); SINGLES]);
        for v in 0..SINGLES {
            let square = simd.fma32(simd.neg_f32s(member[v]), member[v], needed[v]);
            reach[v] = simd.sqrt_f32s(simd.max_f32s(square, zero));
            // Where the others gain enough already, the sign bit lets the row through.
            highest[v] = simd.and_u32s(cast(square), simd.splat_u32s(1 << 31));
        }
        for step in steps {
            let (a, b) = (simd.splat_f32s(step.a), simd.splat_f32s(step.b));
            // SAFETY: the tape is of this design, and `screen_t` has a row for each of its candidates.
            let t = unsafe { self.screen_t.get_unchecked(step.candidate as usize) };
            for v in 0..SINGLES {
                highest[v] =
                    simd.max_u32s(highest[v], cast(simd.fma32(a, t[v], simd.fma32(b, member[v], reach[v]))));
            }
        }
        let mut passed = 0;
        for v in 0..SINGLES {
            let is_beyond = simd.greater_than_u32s(highest[v], cast(simd.add_f32s(reach[v], reach[v])));
            passed |= u32::from(simd.any(is_beyond)) << v;
        }
        passed
    }

    #[inline(always)]
    fn screen_signed(
        &mut self,
        (node, members): (&Node, usize),
        steps: &[ScreenStep],
        member: Singles<S>,
        needed: Singles<S>,
    ) -> u32 {
        let simd = self.simd;
        let amounts = &self.tape.screen_amounts[node.first_amount as usize..];
        let (scale, slack) = (simd.splat_f32s(AMOUNT_SCALE as f32), simd.splat_f32s(node.amount_slack));
        for i in 0..members {
            for v in 0..SINGLES {
                let before = simd.fma32(scale, self.screen_amounts[i][v], slack);
                self.row_amounts[i][v] = simd.fma32(simd.splat_f32s(amounts[i]), member[v], before);
            }
        }
        // With this added, a t that may be positive surely is.
        let lift = simd.splat_f32s(node.amount_slack / AMOUNT_SCALE as f32);
        let mut highest = [simd.splat_f32s(-1.0); SINGLES];
        let before = &self.row_amounts[..members];
        for (step, factors) in steps.iter().zip(amounts[members..].chunks_exact(members)) {
            let (a, b) = (simd.splat_f32s(step.a), simd.splat_f32s(step.b));
            let others = &self.screen_t[step.candidate as usize];
            for v in 0..SINGLES {
                let t = simd.fma32(a, others[v], simd.mul_f32s(b, member[v]));
                let mut allowed = simd.add_f32s(t, lift);
                for i in 0..members {
                    allowed = lower(simd, allowed, simd.fma32(simd.splat_f32s(factors[i]), t, before[i][v]));
                }
                highest[v] = higher(simd, highest[v], allowed);
            }
        }
        let mut passed = 0;
        for v in 0..SINGLES {
            let t = simd.fma32(simd.splat_f32s(-0.999), lift, highest[v]);
            let gain = simd.fma32(member[v], member[v], simd.mul_f32s(t, t));
            // Where no subset has the right signs, the member's own gain does not count.
            let gain =
                simd.select_f32s(simd.greater_than_f32s(highest[v], simd.splat_f32s(0.0)), gain, needed[v]);
            passed |= u32::from(simd.any_above32(gain, needed[v])) << v;
        }
        passed
    }
}
