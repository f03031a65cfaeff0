//! Semidefinite programs with a unit diagonal, solved at low rank by the Mixing method.
//!
//! [`maxcut`] and [`maxsat`] take a proven bound from such a relaxation, and search from its roundings.
//! [`SatNet`] differentiates through one.

mod exhaustive;
mod maxcut;
mod maxsat;
mod mixing;
mod random;
mod read;
mod real;
mod relaxation;
pub mod satnet;
mod schedule;
mod search;
mod vectors;
mod weights;

pub use maxcut::{Graph, maxcut};
pub use maxsat::{Formula, maxsat};
pub use mixing::MAX_RANK;
pub use real::Real;
pub use relaxation::Relaxation;
pub use satnet::SatNet;
pub use search::{Answer, MAX_TERMS, MAX_VARIABLES, Search};
