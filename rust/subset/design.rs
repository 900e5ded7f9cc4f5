//! A library made ready for one set of channels. Nothing here depends on a spectrum.

use std::sync::Arc;

use once_cell::race::OnceBox;

use super::Candidate;
use super::basis::{Basis, Fixed, IN_FIXED_TERMS, factorise};
use super::branch::FullModel;
use super::gram::Gram;
use super::limits::Limits;
use super::plan::{Options, Search};
use super::rough::Rough;
use super::source::Channels;
use super::tape::Tape;
use crate::criteria::{Code, Criterion, Dimensions};
use crate::noise::Whitener;
use crate::numerics::matrix::Matrix;
use crate::numerics::orthogonal::{normalise, orthogonalise};
use crate::numerics::product::Panels;
use crate::numerics::vector::{Lanes, Width, scale, vectorized};

/// The span of more candidates than this bounds too little to repay its factorisation.
const SPANNED: usize = 128;
/// A forward search uses no bounds, and gains from a span only by its short vectors.
const SPANNED_FORWARD: usize = 32;

pub struct Design {
    pub width: Width,
    pub channels: Arc<Channels>,
    pub whitener: Arc<Whitener>,
    pub fixed: Fixed,
    pub dimensions: Dimensions,
    /// Orthonormal rows that span the fixed terms and then the candidates, if those are few and leave
    /// something out. Spectra and candidates are then held as coordinates in the candidates' rows.
    pub span: Option<Basis>,
    /// Dimensions of a spectrum that no candidate reaches. Zero if there is no span.
    pub unreached: usize,
    /// A unit vector per candidate that can be selected.
    pub vectors: Matrix,
    pub correlator: Panels,
    /// For each candidate: its row in the library, the amount of that in one unit, and its group.
    pub rows: Vec<usize>,
    pub amount_per_unit: Vec<f64>,
    pub groups: Vec<usize>,
    pub is_grouped: bool,
    /// Whether this is the design of all the channels asked for, rather than of one spectrum's own.
    pub is_reused: bool,
    pub nonnegative: bool,
    pub limits: Option<Limits>,
    pub criterion: Criterion,
    pub search: Search,
    pub epsilon: f64,
    pub removed_noise_power: f64,
    /// By size, from 0 to the cap.
    pub codes: Vec<Code>,
    pub subsets: Vec<f64>,
    pub tapes: Vec<OnceBox<Vec<Tape>>>,
    /// The same at each offset of the first grid, where spectra are aligned.
    pub displaced: OnceBox<Vec<Design>>,
    pub gram: Gram,
    rough: OnceBox<Rough>,
    full_model: OnceBox<Option<FullModel>>,
}

/// How many ways there are to take 0, 1, ... members from different groups, one group after another.
pub fn count_subsets(
    group_sizes: impl Iterator<Item = usize>,
    cap: usize,
    mut before_each: impl FnMut(&[f64]),
) -> Vec<f64> {
    let mut counts = vec![0.0; cap + 1];
    counts[0] = 1.0;
    for (groups_before, members) in group_sizes.enumerate() {
        before_each(&counts);
        for size in (1..=cap.min(groups_before + 1)).rev() {
            counts[size] += counts[size - 1] * members as f64;
        }
    }
    counts
}

impl Design {
    pub fn new(options: &Options, channels: Vec<usize>, whitener: Whitener) -> Self {
        let channels = Arc::new(Channels::new(channels));
        let read = |row: usize, out: &mut [f64]| channels.gather(options.library.row(row), out);
        let mut terms = Matrix::zeros(options.fixed.rows(), channels.list.len());
        (0..terms.rows()).for_each(|term| channels.gather(options.fixed.row(term), terms.row_mut(term)));
        Design::from_rows(options, Arc::clone(&channels), Arc::new(whitener), (terms, None), &read)
    }

    /// Takes the fixed `terms` on the channels, as `Fixed::new` does, and a way to `read` a row of the
    /// library.
    pub fn from_rows(
        options: &Options,
        channels: Arc<Channels>,
        whitener: Arc<Whitener>,
        (mut terms, known): (Matrix, Option<(&Fixed, usize)>),
        read: &dyn Fn(usize, &mut [f64]),
    ) -> Self {
        let width = options.width;
        // The full model also holds the rows that cannot be selected. They come last, and go once it is
        // known.
        let is_barred =
            |row: &usize| options.needs_full_model() && options.candidates.binary_search(row).is_err();
        let offered: Vec<usize> =
            options.candidates.iter().copied().chain((0..options.library.rows()).filter(is_barred)).collect();
        let mut vectors = Matrix::zeros(offered.len(), channels.list.len());
        offered.iter().enumerate().for_each(|(place, &row)| read(row, vectors.row_mut(place)));
        whitener.whiten(width, &mut terms, &mut Matrix::default());
        whitener.whiten(width, &mut vectors, &mut Matrix::default());
        let mut fixed = vectorized!(width, |simd| Fixed::new(simd, &mut terms, known, vectors.rows()));

        let (mut rows, mut amount_per_unit) =
            (Vec::with_capacity(offered.len()), Vec::with_capacity(offered.len()));
        let mut coordinates = vec![0.0; fixed.count()];
        let least_left = IN_FIXED_TERMS.max(4.0 * options.epsilon);
        vectorized!(width, |simd| for (place, &row) in offered.iter().enumerate() {
            let values = vectors.row_mut(place);
            coordinates.fill(0.0);
            let factor = normalise(simd, values);
            let left = orthogonalise(simd, &fixed.basis, values, &mut coordinates);
            if factor > 0.0 && left >= least_left {
                scale(values, 1.0 / left);
                for term in 0..fixed.count() {
                    fixed.carried.row_mut(term)[rows.len()] =
                        simd.dot(&coordinates, fixed.to_amount.row(term)) / left;
                }
                if rows.len() < place {
                    let (to, from) = vectors.row_pair(rows.len(), place);
                    to.copy_from_slice(from);
                }
                rows.push(row);
                amount_per_unit.push(factor / left);
            }
        });
        vectors.reshape(rows.len(), channels.list.len());

        let dimensions = Dimensions {
            channels: channels.list.len(),
            fixed: fixed.basis.rows(),
            candidates: options.n_candidates,
        };
        let (mut span, spanned) =
            (None, if options.search == Search::Stepwise { SPANNED_FORWARD } else { SPANNED });
        if options.allows_span
            && rows.len() < dimensions.freedom()
            && (rows.len() <= spanned || options.needs_full_model())
        {
            let (basis, coordinates) = vectorized!(width, |simd| factorise(simd, &fixed.basis, vectors));
            (span, vectors) = (Some(Basis::new(basis)), coordinates);
        }

        rows.retain(|row| !is_barred(row));
        vectors.reshape(rows.len(), vectors.columns());

        let groups: Vec<usize> =
            rows.iter().map(|&row| options.groups.get(row).copied().unwrap_or(row)).collect();
        let mut sorted = groups.clone();
        sorted.sort_unstable();
        let group_sizes = sorted.chunk_by(|a, b| a == b).map(<[usize]>::len);
        let n_groups = group_sizes.clone().count();
        let cap = options.criterion.size_cap(dimensions, options.max_components).min(n_groups);
        let mut design = Design {
            width,
            limits: Limits::new(options, &fixed, &amount_per_unit),
            displaced: OnceBox::new(),
            channels,
            whitener,
            fixed,
            dimensions,
            unreached: span.as_ref().map_or(0, |span| dimensions.channels - span.rows.rows()),
            span,
            correlator: Panels::default(),
            vectors,
            amount_per_unit,
            groups,
            is_grouped: n_groups < rows.len(),
            is_reused: false,
            nonnegative: options.nonnegative,
            criterion: options.criterion,
            search: options.search,
            epsilon: options.epsilon,
            removed_noise_power: options.removed_noise_power,
            codes: (0..=cap).map(|size| options.criterion.code(size, dimensions)).collect(),
            subsets: count_subsets(group_sizes, cap, |_| ()),
            tapes: (0..=cap).map(|_| OnceBox::new()).collect(),
            gram: Gram::default(),
            rough: OnceBox::new(),
            rows,
            full_model: OnceBox::new(),
        };
        design.renew_gram();
        design
    }

    /// A copy of the candidates alone, to be changed and then given to `renew`.
    pub fn without_channels(&self) -> Self {
        Design {
            channels: Arc::new(Channels::new(Vec::new())),
            whitener: Arc::clone(&self.whitener),
            fixed: self.fixed.clone(),
            span: None,
            vectors: self.vectors.clone(),
            correlator: Panels::default(),
            rows: self.rows.clone(),
            amount_per_unit: self.amount_per_unit.clone(),
            groups: self.groups.clone(),
            is_reused: false,
            limits: None,
            codes: self.codes.clone(),
            subsets: self.subsets.clone(),
            tapes: self.tapes.iter().map(|_| OnceBox::new()).collect(),
            displaced: OnceBox::new(),
            gram: Gram::default(),
            rough: OnceBox::new(),
            full_model: OnceBox::new(),
            ..*self
        }
    }

    /// Brings all else in line with changed `vectors`, amounts and fixed terms, on fewer channels than
    /// `base`.
    pub fn renew(&mut self, options: &Options, base: &Design, dimensions: Dimensions) {
        if dimensions.channels != self.dimensions.channels {
            let cap = self.criterion.size_cap(dimensions, options.max_components).min(base.cap());
            self.codes = (0..=cap).map(|size| self.criterion.code(size, dimensions)).collect();
            base.subsets[..=cap].clone_into(&mut self.subsets);
            (self.dimensions, self.unreached) = (dimensions, dimensions.freedom() - self.vectors.columns());
        }
        self.limits = Limits::new(options, &self.fixed, &self.amount_per_unit);
        self.tapes.fill_with(OnceBox::new);
        self.full_model = OnceBox::new();
        self.renew_gram();
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.rows.len()
    }

    #[inline(always)]
    pub fn cap(&self) -> usize {
        self.codes.len() - 1
    }

    /// Whether a search has to know the amounts of a subset to allow it.
    pub fn needs_amounts(&self) -> bool {
        self.nonnegative || self.limits.is_some()
    }

    pub fn has_enough_channels(&self) -> bool {
        self.criterion.size_cap(self.dimensions, Some(1)) == 1
    }

    pub fn subsets_up_to(&self, size: usize) -> f64 {
        self.subsets[1..=size].iter().sum()
    }

    /// Whether a tile's cosines may be rough.
    #[inline(always)]
    pub fn allows_rough(&self) -> bool {
        self.search == Search::Stepwise && self.unreached == 0 && self.is_reused
    }

    pub fn rough(&self) -> &Rough {
        self.rough.get_or_init(|| Box::new(Rough::new(self)))
    }

    /// The model of all candidates, where it is well enough conditioned to bound the others.
    pub fn full_model(&self) -> Option<&FullModel> {
        self.full_model.get_or_init(|| Box::new(FullModel::new(self))).as_ref()
    }

    #[inline(always)]
    pub fn share_a_group(&self, a: Candidate, b: Candidate) -> bool {
        self.groups[usize::from(a)] == self.groups[usize::from(b)]
    }
}
