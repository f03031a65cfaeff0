//! Learned solvers.

use std::path::PathBuf;

use karush::{Epoch, Error, Method, Training};
use numpy::{IntoPyArray, PyArrayDyn};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::family::{Data, Family, named, options};
use crate::{call, convert};

fn count_or(name: &str, value: Option<i64>, default: usize) -> PyResult<usize> {
    value.map_or(Ok(default), |value| convert::count(name, value))
}

#[pyclass(frozen, module = "karush._native")]
pub struct Solver(karush::Solver);

#[pymethods]
impl Solver {
    #[new]
    fn new(py: Python<'_>, content: &[u8]) -> PyResult<Self> {
        call::released(py, || karush::Solver::from_bytes(content)).map(Self)
    }

    fn __getnewargs__(&self, py: Python<'_>) -> PyResult<(Vec<u8>,)> {
        call::released(py, || Ok((self.0.to_bytes()?,)))
    }

    /// `watch` is called after each epoch. An exception that it raises ends the training.
    #[staticmethod]
    #[allow(clippy::too_many_arguments, reason = "as arguments, they are named in type errors")]
    fn learn(
        py: Python<'_>,
        family: &Family,
        data: Data,
        watch: Py<PyAny>,
        method: &str,
        seed: u64,
        slack: Option<f64>,
        steps: Option<i64>,
        unroll: Option<i64>,
        epochs: Option<i64>,
        batch: Option<i64>,
        learning_rate: Option<f64>,
    ) -> PyResult<Self> {
        let mut method = Method::named(method).map_err(|error| call::exception(py, error))?;
        if let Method::Switch(switch) = &mut method {
            switch.slack = slack.unwrap_or(switch.slack);
            switch.steps = count_or("steps", steps, switch.steps)?;
            switch.unroll = count_or("unroll", unroll, switch.unroll)?;
        }
        let (data, default) = (named(&data), Training::default());
        let training = Training {
            seed,
            epochs: count_or("epochs", epochs, default.epochs)?,
            batch: count_or("batch", batch, default.batch)?,
            learning_rate: learning_rate.unwrap_or(default.learning_rate),
        };
        let mut raised = None;
        let watch = |&Epoch { number, objective, violation, .. }: &Epoch| {
            raised =
                Python::attach(|py| watch.call1(py, (number, training.epochs, objective, violation)).err());
            if raised.is_some() { Err(Error::Interrupted) } else { Ok(()) }
        };
        let solver = call::released(py, || karush::learn(&family.0, &data, &method, &training, watch));
        raised.map_or(solver.map(Self), Err)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        call::released(py, || karush::Solver::load(path)).map(Self)
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> PyResult<()> {
        call::released(py, || self.0.save(path))
    }

    fn family(&self) -> Family {
        Family(self.0.family().clone())
    }

    fn method(&self) -> &'static str {
        self.0.method().name()
    }

    fn predict<'py>(&self, py: Python<'py>, data: Data) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        let data = named(&data);
        Ok(call::released(py, || self.0.predict(&data))?.into_pyarray(py))
    }

    fn solve<'py>(
        &self,
        py: Python<'py>,
        data: Data,
        tol: Option<f64>,
        max_iter: Option<i64>,
        on_failure: &str,
    ) -> PyResult<Bound<'py, PyTuple>> {
        let (data, options) = (named(&data), options(py, tol, max_iter, on_failure)?);
        convert::solution(py, call::released(py, || self.0.solve(&data, &options))?)
    }

    fn evaluate<'py>(&self, py: Python<'py>, data: Data) -> PyResult<Bound<'py, PyDict>> {
        let (data, figures) = (named(&data), PyDict::new(py));
        let report = call::released(py, || self.0.evaluate(&data))?;
        figures.set_item("instances", report.instances)?;
        figures.set_item("unsolved", report.unsolved)?;
        figures.set_item("gap", report.gap)?;
        figures.set_item("mean_violation", report.mean_violation)?;
        figures.set_item("worst_violation", report.worst_violation)?;
        figures.set_item("distance", report.distance)?;
        figures.set_item("predict_seconds", report.predict_seconds)?;
        figures.set_item("reference_seconds", report.reference_seconds)?;
        figures.set_item("gap_by_step", report.gap_by_step)?;
        figures.set_item("violation_by_step", report.violation_by_step)?;
        Ok(figures)
    }
}
