//! What every Karush solver shares: batched inputs, the result type, statuses, errors and threads.

pub mod batch;
pub mod dense;
mod error;
pub mod file;
pub mod interrupt;
mod solution;
mod status;
pub mod threads;

pub use error::{Error, Result};
pub use solution::{Dual, Solution};
pub use status::{Failure, OnFailure, Status};
