//! The shortest code with and without every candidate, from one look at each subset.
//!
//! A subset lacks the candidates in the gaps between its rising members, and those after its last. So
//! whatever lies below a node's child counts as lacking every candidate between that node and the child.

use bytemuck::cast_slice_mut;
use pulp::Simd;

use super::block::Block;
use super::{DOUBLES, Doubles, FREE, LARGEST_BLOCK, Pass};
use crate::criteria::{Code, Misfits};
use crate::numerics::elementary::{greater, lesser};
use crate::numerics::matrix::{Buffer, Matrix};
use crate::numerics::vector::{Lanes, vectorized};
use crate::subset::design::Design;
use crate::subset::tape::Node;

/// The gain of no subset.
const NEVER: f64 = -1.0;

/// Every matrix has a column for each spectrum.
#[derive(Default)]
pub struct Census {
    /// A row per candidate: the best gains of the current size with it as the last member, with it as
    /// another, and without it.
    ending: Matrix,
    holding: Matrix,
    lacking: Matrix,
    /// A row per candidate: the shortest codes of the sizes done.
    with: Matrix,
    without: Matrix,
    slopes: Vec<f64>,
    /// How far a gain of the current size, and a code of the sizes done, can be off.
    errors: Matrix,
    doubts: Vec<f64>,
    misfits: Misfits,
    /// For each depth and candidate, the best gain below that child of the open node.
    below: Buffer,
    open: Vec<usize>,
}

#[inline(always)]
fn block_of<S: Simd>(matrix: &mut Matrix, row: usize, number: usize) -> &mut Doubles<S> {
    &mut cast_slice_mut(matrix.row_mut(row))[number]
}

#[inline(always)]
fn raise<S: Simd>(simd: S, to: &mut Doubles<S>, from: &Doubles<S>) {
    for v in 0..DOUBLES {
        to[v] = simd.max_f64s(to[v], from[v]);
    }
}

impl Census {
    /// Starts with the empty model, whose length is each spectrum's slope.
    pub fn start(&mut self, design: &Design, slopes: impl Iterator<Item = f64>) {
        self.slopes.clear();
        self.slopes.extend(slopes);
        // An odd number of blocks spreads the rows over the cache's sets.
        let columns = (self.slopes.len().div_ceil(LARGEST_BLOCK) | 1) * LARGEST_BLOCK;
        let Census { ending, holding, lacking, with, without, errors, .. } = self;
        for (matrix, value) in [(ending, NEVER), (holding, NEVER), (lacking, NEVER), (with, f64::INFINITY)] {
            matrix.reshape(design.count(), columns);
            matrix.cells_mut().fill(value);
        }
        without.reshape(design.count(), self.slopes.len());
        (0..design.count())
            .for_each(|row| without.row_mut(row)[..self.slopes.len()].copy_from_slice(&self.slopes));
        errors.reshape(1, columns);
        errors.row_mut(0).fill(0.0);
        self.doubts.clear();
        self.doubts.resize(self.slopes.len(), 0.0);
    }

    /// In nats: each candidate's evidence for the spectrum at `place`, and how far that can be off.
    pub fn evidence(&self, place: usize) -> (impl Iterator<Item = f64>, f64) {
        let evidence = move |row| self.without.row(row)[place] - self.with.row(row)[place];
        ((0..self.with.rows()).map(evidence), self.doubts[place])
    }

    #[inline(always)]
    pub(super) fn count<S: Simd, const RULE: u8>(&mut self, pass: Pass, mut block: Block<S, RULE>) {
        let (count, mut buffer) = (pass.design.count(), std::mem::take(&mut self.below));
        let below = buffer.take::<Doubles<S>>((block.last + 1) * count);
        below.fill(block.all(NEVER));
        for (number, spectra) in pass.spectra.chunks(DOUBLES * S::F64_LANES).enumerate() {
            block.load(pass.tile, spectra);
            for node in &pass.tape.nodes {
                let (depth, member) = (usize::from(node.depth), usize::from(node.member));
                while self.open.len() > depth {
                    self.close(&block, below, number);
                }
                if depth < block.last {
                    block.descend(node, false);
                    self.open.push(member);
                    continue;
                }
                let best = self.count_row(&block, node, number);
                if member < count {
                    below[depth * count + member] = best;
                }
            }
            for _ in 0..=self.open.len() {
                self.close(&block, below, number);
            }
        }
        self.below = buffer;
    }

    /// Books the children of the deepest open node, or of the root.
    #[inline(always)]
    fn close<S: Simd, const RULE: u8>(
        &mut self,
        block: &Block<S, RULE>,
        below: &mut [Doubles<S>],
        number: usize,
    ) {
        let (simd, count, depth) = (block.simd, block.design.count(), self.open.len());
        let (parent, mut best) = (self.open.pop(), block.all(NEVER));
        for candidate in (parent.map_or(0, |parent| parent + 1)..count).rev() {
            let own = std::mem::replace(&mut below[depth * count + candidate], block.all(NEVER));
            raise(simd, block_of::<S>(&mut self.lacking, candidate, number), &best);
            raise(simd, block_of::<S>(&mut self.holding, candidate, number), &own);
            raise(simd, &mut best, &own);
        }
        if let Some(parent) = parent {
            below[(depth - 1) * count + parent] = best;
        }
    }

    /// Books the subsets that a last node's steps complete, and returns their best gain.
    #[inline(always)]
    fn count_row<S: Simd, const RULE: u8>(
        &mut self,
        block: &Block<S, RULE>,
        node: &Node,
        number: usize,
    ) -> Doubles<S> {
        let (simd, count) = (block.simd, block.design.count());
        let steps = &block.tape.steps[node.first_step as usize..][..node.steps as usize];
        let level = &block.t[block.last * block.stride..][..block.stride];
        let (member, first) =
            (&level[usize::from(node.member)], (usize::from(node.member) + 1) % (count + 1));
        let (mut before, mut best, mut last_errors) = (block.all(0.0), block.all(NEVER), block.all(0.0));
        for v in 0..DOUBLES {
            let (high, low) = block.gain_with(node, member[v], v);
            before[v] = simd.mul_f64s(simd.add_f64s(high, low), simd.splat_f64s(0.5));
        }
        let mut steps = steps.iter().enumerate().rev().peekable();
        for candidate in (first..count).rev() {
            raise(simd, block_of::<S>(&mut self.lacking, candidate, number), &best);
            let Some((place, step)) = steps.next_if(|(_, step)| usize::from(step.candidate) == candidate)
            else {
                continue;
            };
            let (other, ending) = (&level[candidate], block_of::<S>(&mut self.ending, candidate, number));
            let least_error = if step.is_doubtful { 1.0 } else { 0.0 };
            for v in 0..DOUBLES {
                let t = simd.scale_add(step.a, other[v], simd.mul_f64s(simd.splat_f64s(step.b), member[v]));
                let square = simd.mul_f64s(t, t);
                let mut gain = simd.add_f64s(before[v], square);
                if RULE != FREE {
                    gain = simd.select_f64s(
                        block.is_allowed(node, place, (member[v], t), v),
                        gain,
                        simd.splat_f64s(NEVER),
                    );
                }
                let error = simd.scale_add(step.spread, square, simd.splat_f64s(least_error));
                last_errors[v] = simd.max_f64s(last_errors[v], error);
                (ending[v], best[v]) = (simd.max_f64s(ending[v], gain), simd.max_f64s(best[v], gain));
            }
        }
        let errors = block_of::<S>(&mut self.errors, 0, number);
        for v in 0..DOUBLES {
            let high = block.gain_with(node, member[v], v).0;
            errors[v] =
                simd.max_f64s(errors[v], simd.add_f64s(simd.sub_f64s(high, before[v]), last_errors[v]));
        }
        best
    }

    /// Turns the gains of `size` into code lengths, once all its tapes are counted.
    pub fn finish_size(&mut self, design: &Design, size: usize) {
        let (code, count) = (design.codes[size], self.slopes.len());
        let (slopes, doubts) = (&self.slopes[..count], &mut self.doubts[..count]);
        let Census { ending, holding, lacking, with, without, errors, misfits, .. } = self;
        let [mut tops, mut top_lengths, mut lengths] = [NEVER; 3].map(|value| vec![value; count]);
        let (tops, top_lengths, lengths) =
            (&mut tops[..count], &mut top_lengths[..count], &mut lengths[..count]);
        vectorized!(design.width, |_| {
            for row in 0..design.count() {
                raise_all(holding.row_mut(row), &ending.row(row)[..count]);
                raise_all(lacking.row_mut(row), tops);
                raise_all(tops, ending.row(row));
            }
            for (i, &error) in errors.row(0)[..count].iter().enumerate() {
                doubts[i] = greater(doubts[i], code.uncertainty(rss(tops[i]), error, slopes[i]));
            }
            top_lengths.copy_from_slice(tops);
            to_lengths(top_lengths, code, slopes, misfits);
            // The top subset either holds a candidate or lacks it, which spares half of the logarithms.
            for row in 0..design.count() {
                let (holding, lacking) = (&holding.row(row)[..count], &lacking.row(row)[..count]);
                for i in 0..count {
                    lengths[i] = lesser(holding[i], lacking[i]);
                }
                to_lengths(lengths, code, slopes, misfits);
                for (gains, shortest) in [(holding, with.row_mut(row)), (lacking, without.row_mut(row))] {
                    for (i, shortest) in shortest[..count].iter_mut().enumerate() {
                        let (top, other) = (top_lengths[i], lengths[i]);
                        *shortest = lesser(*shortest, if gains[i] == tops[i] { top } else { other });
                    }
                }
            }
            for (gains, value) in [(ending, NEVER), (holding, NEVER), (lacking, NEVER), (errors, 0.0)] {
                gains.cells_mut().fill(value);
            }
        })
    }
}

#[inline(always)]
fn rss(gain: f64) -> f64 {
    greater(1.0 - gain, 1e-300)
}

#[inline(always)]
fn raise_all(to: &mut [f64], from: &[f64]) {
    for (to, &from) in to.iter_mut().zip(from) {
        *to = greater(*to, from);
    }
}

/// Replaces gains by code lengths.
#[inline(always)]
fn to_lengths(values: &mut [f64], code: Code, slopes: &[f64], misfits: &mut Misfits) {
    for value in &mut *values {
        *value = rss(*value);
    }
    let (misfit, values) = (misfits.of(values, slopes), &mut values[..slopes.len()]);
    for i in 0..slopes.len() {
        values[i] = code.of(misfit(i)) + if values[i] < rss(0.5 * NEVER) { 0.0 } else { f64::INFINITY };
    }
}
