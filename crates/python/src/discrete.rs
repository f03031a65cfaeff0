//! Bindings for MaxCut and MAXSAT.

use std::path::PathBuf;

use karush::sdp::Relaxation;
use karush::{Answer, Error, Search};
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::call::released;

/// `(time_limit, sweeps, seed, rank)`.
type Limits = (Option<f64>, Option<u64>, u64, Option<usize>);

/// `(assignment, value, bound, optimal, violated, (vectors, anchored, value))`.
fn solve(
    py: Python<'_>,
    (time_limit, sweeps, seed, rank): Limits,
    solver: impl FnOnce(&Search) -> karush::Result<Answer> + Send,
) -> PyResult<Bound<'_, PyTuple>> {
    let Answer { assignment, value, bound, optimal, violated, relaxation } =
        released(py, || solver(&Search { time_limit, sweeps, seed, rank }))?;
    let relaxation = (relaxation.vectors.into_pyarray(py), relaxation.anchored, relaxation.value);
    (assignment.into_pyarray(py), value, bound, optimal, violated, relaxation).into_pyobject(py)
}

#[pyclass(frozen, module = "karush._native")]
struct Graph(karush::Graph);

#[pymethods]
impl Graph {
    #[new]
    fn new(
        py: Python<'_>,
        vertices: usize,
        rows: PyReadonlyArray1<'_, usize>,
        columns: PyReadonlyArray1<'_, usize>,
        weights: PyReadonlyArray1<'_, f64>,
    ) -> PyResult<Self> {
        let mut edges = rows.as_slice()?.iter().zip(columns.as_slice()?).zip(weights.as_slice()?);
        released(py, || {
            let mut graph = karush::Graph::new(vertices)?;
            edges.try_for_each(|((&from, &to), &weight)| graph.add_edge(from, to, weight))?;
            Ok(Self(graph))
        })
    }

    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        released(py, || karush::Graph::read(path)).map(Self)
    }

    fn solve<'py>(&self, py: Python<'py>, limits: Limits) -> PyResult<Bound<'py, PyTuple>> {
        solve(py, limits, |search| karush::maxcut(&self.0, search))
    }
}

#[pyclass(frozen, module = "karush._native")]
struct Formula(karush::Formula);

#[pymethods]
impl Formula {
    /// Clause `k` takes the next `lengths[k]` literals.
    #[new]
    fn new(
        py: Python<'_>,
        variables: usize,
        literals: PyReadonlyArray1<'_, i64>,
        lengths: PyReadonlyArray1<'_, usize>,
        weights: PyReadonlyArray1<'_, f64>,
    ) -> PyResult<Self> {
        let (mut literals, clauses) =
            (literals.as_slice()?, lengths.as_slice()?.iter().zip(weights.as_slice()?));
        released(py, || {
            let mut formula = karush::Formula::new(variables)?;
            for (number, (&length, &weight)) in clauses.enumerate() {
                let added = formula.add_clause(literals.split_off(..length).unwrap_or_default(), weight);
                added.map_err(|cause| Error::Input(format!("clause {number}: {cause}")))?;
            }
            Ok(Self(formula))
        })
    }

    #[staticmethod]
    fn read(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        released(py, || karush::Formula::read(path)).map(Self)
    }

    fn solve<'py>(&self, py: Python<'py>, limits: Limits) -> PyResult<Bound<'py, PyTuple>> {
        solve(py, limits, |search| karush::maxsat(&self.0, search))
    }
}

/// `count` plain roundings of a relaxation's vectors.
#[pyfunction]
fn round_vectors<'py>(
    py: Python<'py>,
    vectors: PyReadonlyArray2<'py, f32>,
    anchored: bool,
    count: usize,
    seed: u64,
) -> PyResult<Bound<'py, PyArray2<bool>>> {
    let relaxation = Relaxation { vectors: vectors.as_array().to_owned(), anchored, value: f64::NAN };
    Ok(released(py, || relaxation.round(count, seed))?.into_pyarray(py))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("DEFAULT_SEARCH_SECONDS", Search::DEFAULT_SECONDS)?;
    module.add("MAX_DISCRETE_VARIABLES", karush::sdp::MAX_VARIABLES)?;
    module.add("MAX_RANK", karush::sdp::MAX_RANK)?;
    module.add_class::<Graph>()?;
    module.add_class::<Formula>()?;
    module.add_function(wrap_pyfunction!(round_vectors, module)?)
}
