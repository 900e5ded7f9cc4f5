//! Synthesis and inversion of Stokes profiles in local thermodynamic equilibrium.
//!
//! Depths run from the top down. Units are cgs, except for velocities (km/s), wavelengths (A, in air) and
//! angles (degrees).

mod depths;
mod dual;
mod fit;
mod forward;
mod gains;
mod gas;
mod hydrostatic;
mod instrument;
mod layers;
mod least_squares;
mod line;
mod model;
mod nodes;
mod opacity;
mod propagation;
mod seed;
mod solver;
mod start;
mod transfer;
mod window;
mod zeeman;

pub use depths::{Depths, STENCIL};
pub use fit::Fit;
pub use forward::{Request, Setup, Workspace};
pub use gains::predicted_gains;
pub use gas::{Element, Mixture};
pub use least_squares::Observation;
pub use line::{Line, Transition};
pub use model::{Model, rows_of};
pub use nodes::Direction;
pub use start::invert;
pub use transfer::emergent_stokes;
pub use window::Window;

/// km/s
const LIGHT_SPEED: f64 = 299_792.458;
/// erg/K
const BOLTZMANN: f64 = 1.380_649e-16;
/// g
const ATOMIC_MASS: f64 = 1.660_539e-24;
const KELVIN_PER_EV: f64 = 11_604.518;
/// hc/k in A K
const SECOND_RADIATION: f64 = 1.438_776_9e8;
