//! Learned solvers: networks trained on a family of problems, whose answers an exact solver then certifies.
//!
//! [`learn`] trains by a [`Method`] and gives a [`Solver`]. All methods share its training loop, its
//! optimizer and its model file.

mod adam;
mod file;
mod lstm;
mod method;
mod report;
mod score;
mod selection;
mod solver;
mod switch;
mod train;

pub use file::{FORMAT_VERSION, MAX_FILE_BYTES};
pub use method::Method;
pub use report::Report;
pub use selection::Epoch;
pub use solver::Solver;
pub use switch::Switch;
pub use train::{Training, learn};
