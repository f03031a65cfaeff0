//! Values between Python and Rust.

use karush::Status;
use karush::ndarray::{ArrayD, ArrayViewD};
use numpy::{IntoPyArray, PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::real::Real;

/// An array, or `None`.
pub type Optional<'py> = Option<Real<'py>>;

/// A count, with an error that names it if it is negative.
pub fn count(name: &str, value: i64) -> PyResult<usize> {
    let negative = |_| PyValueError::new_err(format!("{name} must not be negative, but is {value}"));
    usize::try_from(value).map_err(negative)
}

/// Borrows each array that is present.
pub fn views<'a, const N: usize>(arrays: &'a [Optional<'_>; N]) -> [Option<ArrayViewD<'a, f64>>; N] {
    arrays.each_ref().map(|array| array.as_ref().map(|array| array.as_array()))
}

/// Statuses as the integers of `karush.Status`.
pub fn statuses(py: Python<'_>, status: ArrayD<Status>) -> Bound<'_, PyArrayDyn<i8>> {
    status.mapv(|status| status as i8).into_pyarray(py)
}

/// The inverse of [`statuses`]. An unknown code counts as not converged.
pub fn read_statuses(codes: &PyReadonlyArrayDyn<'_, i8>) -> ArrayD<Status> {
    codes.as_array().mapv(|code| Status::try_from(code).unwrap_or_default())
}
