//! The cosines among a design's candidates.

use std::sync::atomic::{AtomicUsize, Ordering};

use once_cell::race::OnceBox;

use super::Candidate;
use super::design::Design;
use crate::numerics::matrix::Matrix;

/// Among more candidates than this, a greedy search of few spectra needs only a few rows.
const WHOLE: usize = 128;
/// Rows made in one pass over the library, which costs as much as making seven alone.
const BLOCK: usize = 32;
/// Rows are made alone until one in so many has been.
const ALONE_ONE_IN: usize = 32;

/// All rows, or cells for single rows and for blocks of them, filled on first use with the same numbers.
/// Cells take no lock, which a fork could leave held.
#[derive(Default)]
pub struct Gram {
    whole: Matrix,
    singles: Vec<OnceBox<Matrix>>,
    blocks: Vec<OnceBox<Matrix>>,
    made_alone: AtomicUsize,
}

impl Design {
    /// Follows a change of `vectors`.
    pub fn renew_gram(&mut self) {
        self.correlator.set(&self.vectors);
        if self.count() > WHOLE {
            let cells = |count| (0..count).map(|_| OnceBox::new()).collect();
            self.gram = Gram {
                singles: cells(self.count()),
                blocks: cells(self.count().div_ceil(BLOCK)),
                ..Gram::default()
            };
        } else {
            self.gram.whole.reshape(self.count(), self.count());
            self.correlator.apply_to_all(self.width, &self.vectors, &mut self.gram.whole);
        }
    }

    /// One candidate's cosines with all.
    #[inline(always)]
    pub fn gram(&self, candidate: Candidate) -> &[f64] {
        let at = usize::from(candidate);
        if self.gram.blocks.is_empty() {
            return self.gram.whole.row(at);
        }
        self.gram.blocks[at / BLOCK]
            .get()
            .map_or_else(|| self.row_outside_blocks(at), |block| block.row(at % BLOCK))
    }

    fn row_outside_blocks(&self, at: usize) -> &[f64] {
        if let Some(single) = self.gram.singles[at].get() {
            return single.row(0);
        }
        let is_alone =
            self.gram.made_alone.fetch_add(1, Ordering::Relaxed) < BLOCK.max(self.count() / ALONE_ONE_IN);
        let (cell, first, count) = if is_alone {
            (&self.gram.singles[at], at, 1)
        } else {
            (&self.gram.blocks[at / BLOCK], at - at % BLOCK, BLOCK)
        };
        let rows = cell.get_or_init(|| {
            let candidates = first..self.count().min(first + count);
            let vectors: Vec<_> = candidates.map(|j| self.vectors.row(j)).collect();
            let mut rows = Matrix::zeros(vectors.len(), self.count());
            self.correlator.apply(self.width, &vectors, &mut rows, 0, vectors[0].as_ptr().cast());
            Box::new(rows)
        });
        rows.row(at - first)
    }
}
