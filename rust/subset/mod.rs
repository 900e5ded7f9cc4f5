//! Which candidates of a library describe a spectrum best.
//!
//! A `Plan` holds the library and the options. A `Design` is that library made ready for one set of
//! channels: whitened, without the fixed terms, and of unit norm. A `Tile` holds spectra in the design's
//! coordinates, also of unit norm, so every `rss` and `gain` below is a share of one. `search` finds each
//! spectrum's model, and `refit` its amounts.
//!
//! The searches are fast because they work from the Gram matrix, which loses digits. They therefore only
//! nominate: whatever they cannot decide within their error bounds goes to the `Judge`, who refits stably.

mod alignment;
mod basis;
mod branch;
mod design;
mod entrants;
mod evidence;
mod explain;
mod fit;
mod fitted_model;
mod gaps;
mod gram;
mod greedy;
mod judge;
mod lanes;
mod levels;
mod limits;
mod movable;
mod offsets;
mod plan;
mod refit;
mod regression;
mod results;
mod reweighted;
mod rough;
mod runner;
mod scan;
mod search;
mod shortcut;
mod solo;
mod source;
mod spikes;
mod spline;
mod sweep;
mod tape;
mod tile;
mod weights;
mod worker;

pub use design::{Design, count_subsets};
pub use explain::{Explanation, Listed};
pub use fit::Fit;
pub use fitted_model::FittedModel;
pub use gaps::{Gaps, kept};
pub use judge::{Case, Scope};
pub use limits::Ranges;
pub use movable::{Reach, displace};
pub use plan::{Options, Plan, PlanError, Search, Threshold};
pub use results::{Fits, Listing, Status};
pub use runner::{Runner, Workspace};
pub use source::{Channels, Input};
pub use spline::Taps;
pub use sweep::Sweep;
pub use tile::{Spectrum, Tile};
pub use worker::Worker;

/// A candidate's place in a design.
pub type Candidate = u16;

/// A set is dependent if a member's squared distance from the span of the others is under this.
const DEPENDENT: f64 = 1e-12;
