//! Arithmetic that knows nothing of spectra.

pub mod cholesky;
pub mod cube;
pub mod elementary;
pub mod matrix;
pub mod orthogonal;
pub mod pack;
pub mod parallel;
pub mod product;
pub mod real;
pub mod special;
pub mod table;
pub mod vector;
