//! Values between Python and Rust.

use karush::Status;
use karush::ndarray::ArrayD;
use numpy::{IntoPyArray, PyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

/// A count, with an error that names it if it is negative.
pub fn count(name: &str, value: i64) -> PyResult<usize> {
    usize::try_from(value)
        .map_err(|_| PyValueError::new_err(format!("{name} must not be negative, but is {value}")))
}

/// Statuses as the integers of `karush.Status`.
pub fn statuses(py: Python<'_>, status: ArrayD<Status>) -> Bound<'_, PyArrayDyn<i8>> {
    status.mapv(|status| status as i8).into_pyarray(py)
}
