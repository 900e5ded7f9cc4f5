//! Selection for blocks of spectra: the subset search, then the test for library mismatch.

pub mod mismatch;
mod output;
mod run;
pub mod sampling;

pub use output::Arrays;
pub use run::Selector;
