//! Selection under library mismatch, where the residual is structure and not noise.
//!
//! The search's result stands wherever its residual is noise (`structure`). Elsewhere each component is
//! tested at an effective number of channels (`inflation`, `pruning`). The materials that make up a scene
//! need less evidence (`members`). Minor components that pruning cannot keep are then tested against the
//! scene's covariance (`rare`), or else against the spectrum's own residual (`weighted`).
//!
//! Every spectrum and candidate here has unit norm after whitening and removal of the fixed terms.

mod channel_design;
mod channel_fit;
mod covariance;
mod evidence;
mod inflation;
mod learning;
mod members;
mod model;
mod pruning;
mod rare;
mod report;
mod scene;
mod screen;
mod series;
mod stage;
mod structure;
mod subject;
mod weighted;

pub use covariance::CovarianceModel;
pub use learning::learn_scene;
pub use scene::{MismatchTest, Scene, Screening};
pub use stage::{ResidualMeasure, Stage, Workspace};
