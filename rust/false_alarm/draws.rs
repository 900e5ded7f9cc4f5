//! Seeded noise, made directly in a design's coordinates.

use rand::{RngExt, SeedableRng};
use rand_distr::{ChiSquared, Distribution, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::numerics::vector::{Lanes, vectorized};
use crate::subset::{Candidate, Design, count_subsets};

pub struct Draws<'a> {
    design: &'a Design,
    random: Xoshiro256PlusPlus,
}

impl<'a> Draws<'a> {
    pub fn new(design: &'a Design, stream: [usize; 3]) -> Self {
        let seed = stream.iter().fold(0, |seed, &part| seed << 21 ^ part as u64);
        Draws { design, random: Xoshiro256PlusPlus::seed_from_u64(seed) }
    }

    /// In (0, 1].
    pub fn uniform(&mut self) -> f64 {
        1.0 - self.random.random::<f64>()
    }

    fn normal(&mut self) -> f64 {
        StandardNormal.sample(&mut self.random)
    }

    /// Fills in white noise of unit variance, and returns the sum of squares that lies outside.
    pub fn noise(&mut self, coordinates: &mut [f64]) -> f64 {
        let design = self.design;
        coordinates.fill_with(|| self.normal());
        if design.span.is_none() {
            vectorized!(design.width, |simd| for term in 0..design.fixed.basis.rows() {
                simd.remove(coordinates, design.fixed.basis.row(term));
            });
        }
        ChiSquared::new(design.unreached as f64).map_or(0.0, |outside| outside.sample(&mut self.random))
    }
}

/// Draws allowed subsets of one size, all as likely.
pub struct Subsets {
    size: usize,
    groups: Vec<Vec<Candidate>>,
    /// Row g: the numbers of subsets of the first g groups, by size.
    counts: Vec<Vec<f64>>,
}

impl Subsets {
    pub fn new(design: &Design, size: usize) -> Self {
        let mut candidates: Vec<Candidate> = (0..design.count() as Candidate).collect();
        candidates.sort_by_key(|&candidate| design.groups[usize::from(candidate)]);
        let groups: Vec<_> =
            candidates.chunk_by(|&a, &b| design.share_a_group(a, b)).map(<[_]>::to_vec).collect();
        let mut counts = Vec::new();
        let all = count_subsets(groups.iter().map(Vec::len), size, |so_far| counts.push(so_far.to_vec()));
        counts.push(all);
        Subsets { size, groups, counts }
    }

    pub fn draw(&self, draws: &mut Draws, members: &mut Vec<Candidate>) {
        members.clear();
        let mut groups = self.groups.len();
        for size in (1..=self.size).rev() {
            // The last group that the subset uses: those before it account for so many subsets.
            let rank = draws.uniform() * self.counts[groups][size];
            groups = self.counts[..groups].partition_point(|counts| counts[size] < rank) - 1;
            let group = &self.groups[groups];
            members.push(group[draws.random.random_range(0..group.len())]);
        }
        members.sort_unstable();
    }
}
