//! Bindings for the parsers.

use karush::Cones;
use karush::read::{Conic, Entries, Layout, Mps};
use numpy::{IntoPyArray, PyArray1};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::call::released;

/// `(rows, columns, values)`.
fn entries(py: Python<'_>, Entries { rows, columns, values }: Entries) -> PyResult<Bound<'_, PyTuple>> {
    (rows.into_pyarray(py), columns.into_pyarray(py), values.into_pyarray(py)).into_pyobject(py)
}

/// `(maximize, offset, names, (cost, lb, ub, lower, upper), matrix, quadratic)`.
#[pyfunction]
fn parse_mps<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyTuple>> {
    let Mps { maximize, names, quadratic, cost, offset, matrix, lower, upper, lb, ub } =
        released(py, || Mps::parse(text))?;
    let vectors = [cost, lb, ub, lower, upper].map(|vector| vector.into_pyarray(py));
    (maximize, offset, names, vectors, entries(py, matrix)?, entries(py, quadratic)?).into_pyobject(py)
}

/// `(maximize, offset, (cost, constant), matrix, cones)`.
fn conic(py: Python<'_>, conic: Conic) -> PyResult<Bound<'_, PyTuple>> {
    let Conic { maximize, cost, offset, matrix, constant, cones } = conic;
    let Cones { zero, nonnegative, second_order, psd, exponential, power } = cones;
    let cones = (zero, nonnegative, second_order, psd, exponential, power);
    let vectors = [cost, constant].map(|vector| vector.into_pyarray(py));
    (maximize, offset, vectors, entries(py, matrix)?, cones).into_pyobject(py)
}

#[pyfunction]
fn parse_cbf<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyTuple>> {
    conic(py, released(py, || Conic::parse_cbf(text))?)
}

#[pyfunction]
fn parse_sdpa<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyTuple>> {
    conic(py, released(py, || Conic::parse_sdpa(text))?)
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
    module.add_function(wrap_pyfunction!(parse_cbf, module)?)?;
    module.add_function(wrap_pyfunction!(parse_sdpa, module)?)?;
    module.add_function(wrap_pyfunction!(parse_rows, module)?)
}
