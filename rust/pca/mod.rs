//! Principal components: their sums, and projection on them.
//!
//! Kernels run in single or double precision on tiles of spectra, less a centre and times a scale.

mod gaps;
mod misses;
mod projection;
mod sums;
mod tile;

pub use gaps::fill_gaps;
pub use misses::Misses;
pub use projection::{Projection, Rebuilt};
pub use sums::Sums;
pub use tile::{Frame, enter};
