//! Learned solvers.

use std::path::PathBuf;

use karush::learned::{Epoch, Stopped, learn_with};
use karush::{Error, Failure, Method, Training};
use numpy::{IntoPyArray, PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::prelude::*;
use serde_json::json;

use crate::crew::Crew;
use crate::family::{Data, Family, named, options};
use crate::outputs::Outputs;
use crate::{call, convert};

/// Raises the `SolveError` that a batch with these statuses would.
#[pyfunction]
pub fn raise_unsolved(py: Python<'_>, codes: PyReadonlyArrayDyn<'_, i8>) -> PyResult<()> {
    let status = convert::read_statuses(&codes);
    Err(call::exception(py, Failure { status }.into()))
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

    /// Returns the solver, or the best so far, and the exception that stopped the training, if one did.
    /// `watch` is called after each epoch.
    #[staticmethod]
    #[allow(clippy::too_many_arguments, reason = "as arguments, they are named in type errors")]
    fn learn(
        py: Python<'_>,
        family: &Family,
        data: Data,
        watch: Py<PyAny>,
        method: &str,
        settings: Vec<(String, f64)>,
        seed: u64,
        epochs: Option<i64>,
        batch: Option<i64>,
        learning_rate: Option<f64>,
        time_limit: Option<f64>,
        checkpoint: Option<PathBuf>,
        crew: Option<Bound<'_, PyAny>>,
    ) -> PyResult<(Option<Self>, Option<PyErr>)> {
        let settings: Vec<_> = settings.iter().map(|(name, value)| (name.as_str(), *value)).collect();
        let method = Method::named(method, &settings).map_err(|error| call::exception(py, error))?;
        let count = |name, value: Option<i64>| value.map(|value| convert::count(name, value)).transpose();
        let (epochs, batch) = (count("epochs", epochs)?, count("batch", batch)?);
        let training = Training { seed, epochs, batch, learning_rate, time_limit, checkpoint };
        let crew = crew.map(Crew::new).transpose()?;
        let (data, mut raised, mut kept) = (named(&data), None, None);
        let watch = |&Epoch { method, number, total, objective, violation }: &Epoch| {
            raised =
                Python::attach(|py| watch.call1(py, (method, number, total, objective, violation)).err());
            if raised.is_some() { Err(Error::Interrupted) } else { Ok(()) }
        };
        let outcome = call::released(py, || {
            let crew = crew.as_ref().map(|crew| crew as _);
            let cause;
            (kept, cause) = match learn_with(crew, &family.0, &data, method.as_ref(), &training, watch) {
                Ok(solver) => (Some(solver), Ok(())),
                Err(Stopped { cause, best }) => (best.map(|best| *best), Err(cause)),
            };
            cause
        });
        Ok((kept.map(Self), raised.or(crew.and_then(|crew| crew.raised.into_inner())).or(outcome.err())))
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

    /// As JSON.
    fn record(&self) -> String {
        json!(self.0.record()).to_string()
    }

    fn predict<'py>(&self, py: Python<'py>, data: Data) -> PyResult<Bound<'py, PyArrayDyn<f64>>> {
        let data = named(&data);
        Ok(call::released(py, || self.0.predict(&data))?.into_pyarray(py))
    }

    fn solve(
        &self,
        py: Python<'_>,
        data: Data,
        tol: Option<f64>,
        max_iter: Option<i64>,
        on_failure: &str,
    ) -> PyResult<Outputs> {
        let (data, options) = (named(&data), options(py, tol, max_iter, on_failure)?);
        Ok(Outputs::of_solution(call::released(py, || self.0.solve(&data, &options))?, None))
    }

    /// The report as JSON, in which a figure that is not finite is null.
    fn evaluate(&self, py: Python<'_>, data: Data) -> PyResult<String> {
        let data = named(&data);
        call::released(py, || Ok(json!(self.0.evaluate(&data)?).to_string()))
    }
}
