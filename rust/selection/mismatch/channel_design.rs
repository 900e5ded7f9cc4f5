//! A design whose vectors lie on the channels, with their transforms.

use std::sync::Arc;

use once_cell::race::OnceBox;

use super::inflation::{FftWorkspace, Transformer};
use crate::subset::{Candidate, Design};

pub struct ChannelDesign {
    /// It has no span.
    pub design: Design,
    pub transformer: Arc<Transformer>,
    /// By candidate, filled on first use.
    transforms: Vec<OnceBox<Vec<f32>>>,
}

impl ChannelDesign {
    pub fn new(design: Design, transformer: Arc<Transformer>) -> Self {
        ChannelDesign {
            transforms: (0..design.count()).map(|_| OnceBox::new()).collect(),
            design,
            transformer,
        }
    }

    #[inline(always)]
    pub fn get_transform(&self, candidate: Candidate) -> &[f32] {
        let cell = &self.transforms[usize::from(candidate)];
        cell.get().unwrap_or_else(|| cell.get_or_init(|| self.compute_transform(candidate)))
    }

    #[allow(clippy::box_collection, reason = "OnceBox takes a box of a sized type")]
    fn compute_transform(&self, candidate: Candidate) -> Box<Vec<f32>> {
        let (values, mut transform) = (self.design.vectors.row(candidate.into()), Box::default());
        let values = &values[..self.design.dimensions.channels];
        self.transformer.apply(values, &mut transform, &mut FftWorkspace::default());
        transform
    }

    /// The candidate for a row of the library, if it can be selected on these channels.
    #[inline(always)]
    pub fn find_candidate(&self, row: usize) -> Option<Candidate> {
        self.design.rows.binary_search(&row).ok().map(|index| index as Candidate)
    }

    #[inline(always)]
    pub fn get_row(&self, candidate: Candidate) -> usize {
        self.design.rows[usize::from(candidate)]
    }
}
