//! Learned solvers: networks trained on a family of problems, whose answers an exact solver then certifies.
//!
//! [`learn`] trains by a [`Method`], or races several, and gives a [`Solver`]. All methods share its training
//! loop, its optimizer and its model file.

mod adam;
mod archive;
mod checkpoint;
mod class;
mod constants;
mod course;
mod crew;
mod dc3;
mod features;
mod file;
mod labels;
mod learn;
mod lstm;
mod method;
mod mlp;
mod network;
mod primal_dual;
mod probing;
mod race;
mod report;
mod score;
mod selection;
mod solver;
mod staff;
mod statistics;
mod switch;
#[cfg(test)]
mod testing;
mod timing;
mod train;
mod twin;
mod units;
mod unrolled;
mod warm_start;

pub use archive::{FORMAT_VERSION, MAX_FILE_BYTES};
pub use crew::{Crew, Worker};
pub use dc3::Dc3;
pub use learn::{Stopped, Training, learn, learn_with};
pub use method::Method;
pub use primal_dual::PrimalDual;
pub use race::Entrant;
pub use report::Report;
pub use selection::Epoch;
pub use solver::{Record, Solver};
pub use switch::Switch;
pub use twin::Twin;
pub use warm_start::WarmStart;
