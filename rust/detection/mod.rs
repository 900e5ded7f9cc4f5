//! Tests for a signature against the covariance of a scene.

pub mod ace;
