//! Plays a tape for a block of spectra, one in each vector lane.
//!
//! To find the best subsets, a single-precision `screen` costs three instructions a subset and errs only
//! towards letting one through. What it lets through gets a `score` in double precision, as an interval that
//! holds the true gain. A `census` instead looks at every subset.

mod block;
mod census;
mod score;
mod screen;

use pulp::Simd;

use self::block::Block;
pub use self::census::Census;
use super::design::Design;
use super::tape::Tape;
use super::tile::Tile;
use crate::numerics::elementary::greater;
use crate::numerics::matrix::Buffer;
use crate::numerics::vector::{WIDEST, lanes_of, lanes_of_mut, vectorized};

/// Vectors in a block: enough to hide the latency of the screen, within sixteen registers.
const SINGLES: usize = 4;
const DOUBLES: usize = 2 * SINGLES;
pub const LARGEST_BLOCK: usize = DOUBLES * WIDEST;

/// What a subset's amounts must obey: nothing, their signs, or limits and perhaps signs.
const FREE: u8 = 0;
const SIGNED: u8 = 1;
const LIMITED: u8 = 2;

type Doubles<S> = [<S as Simd>::f64s; DOUBLES];
type Singles<S> = [<S as Simd>::f32s; SINGLES];

/// How one spectrum's subsets have fared.
#[derive(Clone, Copy)]
pub struct Lead {
    /// A gain that is surely reached, or that must be to matter. Subsets surely below it may go unseen.
    pub sure: f64,
    /// The two highest upper ends of intervals.
    pub top: f64,
    pub second: f64,
}

impl Lead {
    #[inline(always)]
    pub fn new(sure: f64) -> Self {
        Lead { sure, top: -1.0, second: -1.0 }
    }

    /// Of the leader, if the sure gain is its own.
    #[inline(always)]
    pub fn rss(&self) -> f64 {
        greater(1.0 - 0.5 * (self.top + self.sure), 1e-300)
    }
}

/// What to do with subsets that may reach a spectrum's sure gain. Spectra go by their place in the list.
pub enum Report<'a> {
    /// Keep the leads, and after each tape name the step of each new top.
    Leaders(&'a mut dyn FnMut(usize, usize)),
    /// Name each step at once. The answer is the new sure gain.
    Each(&'a mut dyn FnMut(usize, usize) -> f64),
}

#[derive(Default)]
pub struct Workspace {
    doubles: Buffer,
    singles: Buffer,
}

/// One tape and the spectra to play it for.
#[derive(Clone, Copy)]
pub struct Pass<'a> {
    pub design: &'a Design,
    pub size: usize,
    pub tape: &'a Tape,
    pub tile: &'a Tile,
    pub spectra: &'a [usize],
}

/// Runs `body` at the design's width, with the constant `RULE` that the pass's amounts must obey.
macro_rules! with_rule {
    ($pass:expr, |$simd:ident, $rule:ident| $body:expr) => {
        if !$pass.tile.ranges.is_empty() {
            with_rule!(@ $pass, $simd, $rule, LIMITED, $body)
        } else if $pass.design.nonnegative {
            with_rule!(@ $pass, $simd, $rule, SIGNED, $body)
        } else {
            with_rule!(@ $pass, $simd, $rule, FREE, $body)
        }
    };
    (@ $pass:expr, $simd:ident, $rule:ident, $value:ident, $body:expr) => {{
        const $rule: u8 = $value;
        vectorized!($pass.design.width, |$simd| $body)
    }};
}

impl Pass<'_> {
    pub fn play(self, leads: &mut [Lead], mut report: Report, workspace: &mut Workspace) {
        with_rule!(self, |simd, RULE| self.play_with::<_, RULE>(simd, leads, &mut report, workspace))
    }

    pub fn count(self, census: &mut Census, workspace: &mut Workspace) {
        with_rule!(self, |simd, RULE| census.count(self, Block::<_, RULE>::new(simd, self, workspace)))
    }

    #[inline(always)]
    fn play_with<S: Simd, const RULE: u8>(
        self,
        simd: S,
        leads: &mut [Lead],
        report: &mut Report,
        workspace: &mut Workspace,
    ) {
        let mut block = Block::<S, RULE>::new(simd, self, workspace);
        let lanes = DOUBLES * S::F64_LANES;
        for (spectra, leads) in self.spectra.chunks(lanes).zip(leads.chunks_mut(lanes)) {
            block.load(self.tile, spectra);
            // Unused lanes can never reach their sure gain.
            (*block.sure, *block.leader) = (block.all(f64::INFINITY), block.all(-1.0));
            for (lane, lead) in leads.iter().enumerate().take(lanes) {
                lanes_of_mut(block.sure)[lane] = lead.sure;
                lanes_of_mut(block.top)[lane] = lead.top;
                lanes_of_mut(block.second)[lane] = lead.second;
            }
            block.run(report);
            for (lane, lead) in leads.iter_mut().enumerate() {
                let (sure, top, second) = (lanes_of(block.sure), lanes_of(block.top), lanes_of(block.second));
                *lead = Lead { sure: sure[lane], top: top[lane], second: second[lane] };
                let step = lanes_of(block.leader)[lane];
                if let (Report::Leaders(name), true) = (&mut *report, step >= 0.0) {
                    name(block.first + lane, step as u32 as usize);
                }
            }
            block.first += lanes;
        }
    }
}
