//! Follows each spectrum's best subsets, in double precision.

use pulp::Simd;

use super::block::Block;
use super::screen::narrow;
use super::{DOUBLES, FREE, Report};
use crate::numerics::vector::{Lanes, lanes_of, lanes_of_mut};
use crate::subset::tape::Node;

const SHORT_ROW: usize = 8;

impl<S: Simd, const RULE: u8> Block<'_, S, RULE> {
    #[inline(always)]
    pub fn run(&mut self, report: &mut Report) {
        if self.last == 0 {
            for candidate in 0..self.stride {
                narrow::<S>(&mut self.screen_t[candidate], &self.t[candidate]);
            }
            self.prepare_screen();
        }
        for node in &self.tape.nodes {
            if usize::from(node.depth) < self.last {
                self.descend(node, true);
                if usize::from(node.depth) + 1 == self.last {
                    self.prepare_screen();
                }
                continue;
            }
            let mut passed = self.screen(node);
            while passed != 0 {
                let single = passed.trailing_zeros() as usize;
                passed &= passed - 1;
                self.score(node, 2 * single, report);
                self.update_needed(single);
            }
        }
    }

    /// Scores the node's subsets for vectors `first` and `first + 1`.
    #[inline(always)]
    fn score(&mut self, node: &Node, first: usize, report: &mut Report) {
        let (simd, never) = (self.simd, self.simd.splat_f64s(-1.0));
        let steps = &self.tape.steps[node.first_step as usize..][..node.steps as usize];
        let level = &self.t[self.last * self.stride..][..self.stride];
        for v in [first % DOUBLES, (first + 1) % DOUBLES] {
            let member = level[usize::from(node.member)][v];
            let (high_before, low_before) = self.gain_with(node, member, v);
            let (mut sure, mut top, mut second) = (self.sure[v], self.top[v], self.second[v]);
            let mut leader = self.leader[v];
            for (place, step) in steps.iter().enumerate() {
                let other = level[usize::from(step.candidate)][v];
                let t = simd.scale_add(step.a, other, simd.mul_f64s(simd.splat_f64s(step.b), member));
                let square = simd.mul_f64s(t, t);
                let mut high = simd.scale_add(1.0 + step.spread, square, high_before);
                // Most steps of a long row matter to no lane; in a short one the test would only mispredict.
                if steps.len() > SHORT_ROW && !simd.any_above(high, sure) {
                    continue;
                }
                let mut low = if step.is_doubtful {
                    never
                } else {
                    simd.scale_add(1.0 - step.spread, square, low_before)
                };
                if RULE != FREE {
                    let is_allowed = self.is_allowed(node, place, (member, t), v);
                    (high, low) =
                        (simd.select_f64s(is_allowed, high, never), simd.select_f64s(is_allowed, low, never));
                }
                if let Report::Each(name) = report {
                    if simd.any_above(high, sure) {
                        sure = name_each::<S>(
                            high,
                            sure,
                            self.first + v * S::F64_LANES,
                            node.first_step as usize + place,
                            *name,
                        );
                    }
                    continue;
                }
                let number = simd.splat_f64s((node.first_step + place as u32).into());
                leader = simd.select_f64s(simd.greater_than_f64s(high, top), number, leader);
                second = simd.max_f64s(second, simd.min_f64s(high, top));
                (top, sure) = (simd.max_f64s(top, high), simd.max_f64s(sure, low));
            }
            (self.sure[v], self.top[v], self.second[v], self.leader[v]) = (sure, top, second, leader);
        }
    }
}

#[cold]
fn name_each<S: Simd>(
    high: S::f64s,
    mut sure: S::f64s,
    first: usize,
    step: usize,
    name: &mut dyn FnMut(usize, usize) -> f64,
) -> S::f64s {
    for (lane, (&high, sure)) in lanes_of(&high).iter().zip(lanes_of_mut(&mut sure)).enumerate() {
        if high > *sure {
            *sure = sure.max(name(first + lane, step));
        }
    }
    sure
}
