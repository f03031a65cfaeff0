//! Bindings for the parsers.

use karush::read::{Entries, Layout, Mps};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::call::released;

/// `(maximize, offset, names, (cost, lb, ub, lower, upper), (matrix, quadratic))`, where a matrix is
/// `(rows, columns, values)`.
#[pyfunction]
fn parse_mps<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyTuple>> {
    let Mps { maximize, names, quadratic, cost, offset, matrix, lower, upper, lb, ub } =
        released(py, || Mps::parse(text))?;
    let vectors = [cost, lb, ub, lower, upper].map(|vector| vector.into_pyarray(py));
    let matrices = [matrix, quadratic].map(|Entries { rows, columns, values }| {
        (rows.into_pyarray(py), columns.into_pyarray(py), values.into_pyarray(py))
    });
    (maximize, offset, names, vectors, matrices).into_pyobject(py)
}

#[pyfunction]
fn parse_rows<'py>(
    py: Python<'py>,
    text: &str,
    separator: char,
    decimal: Option<char>,
    numeric: Vec<bool>,
) -> PyResult<Option<Bound<'py, PyArray1<f64>>>> {
    let cells = released(py, || Layout { separator, decimal, numeric }.read(text))?;
    Ok(cells.map(|cells| cells.into_pyarray(py)))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(parse_mps, module)?)?;
    module.add_function(wrap_pyfunction!(parse_rows, module)?)
}
