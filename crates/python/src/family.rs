//! Families of problems.

use std::collections::BTreeMap;

use karush::Dual;
use karush::expr::{Encoded, Instances, Parameter, Values};
use karush::ndarray::ArrayViewD;
use karush::nonlinear::{self, Linearization, Multipliers, Options};
use numpy::{IntoPyArray, PyArray1, PyArrayDyn, PyReadonlyArray1, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::outputs::Outputs;
use crate::real::Real;
use crate::{call, convert};

/// Parameter arrays by name.
pub type Data<'py> = BTreeMap<String, Real<'py>>;

/// `(eq, ineq, lb, ub)`.
type Duals<'py> = [Real<'py>; 4];
/// The minimizers, the multipliers and the statuses.
type Point<'py> = (Real<'py>, Duals<'py>, PyReadonlyArrayDyn<'py, i8>);

fn multipliers<'a>([eq, ineq, lb, ub]: &'a Duals<'_>) -> Multipliers<'a> {
    Dual { eq, ineq, lb, ub }.map(|array| array.as_array())
}

/// Views of `data`, which may be read without the GIL.
pub fn named<'a>(data: &'a Data<'_>) -> Vec<(&'a str, ArrayViewD<'a, f64>)> {
    data.iter().map(|(name, array)| (name.as_str(), array.as_array())).collect()
}

/// The exact solver's options. Those left out keep their defaults.
pub fn options(
    py: Python<'_>,
    tol: Option<f64>,
    max_iter: Option<i64>,
    on_failure: &str,
) -> PyResult<Options> {
    let max_iter = max_iter.map(|limit| convert::count("max_iter", limit)).transpose()?;
    Ok(Options {
        tol,
        max_iter: max_iter.map(|limit| limit.try_into().unwrap_or(u32::MAX)),
        on_failure: on_failure.parse().map_err(|error| call::exception(py, error))?,
    })
}

#[pyclass(frozen, module = "karush._native")]
pub struct Family(pub karush::Family);

impl Family {
    /// Runs `work` on the solutions `at` of the instances in `data`.
    fn linearized<T: Send>(
        &self,
        py: Python<'_>,
        data: &Data,
        (x, dual, status): &Point,
        work: impl FnOnce(&Linearization) -> karush::Result<T> + Send,
    ) -> PyResult<T> {
        let (data, x, dual) = (named(data), x.as_array(), multipliers(dual));
        let status = convert::read_statuses(status);
        call::released(py, || {
            let instances = Instances::new(&self.0, &data)?.with_points("x", x)?;
            work(&Linearization::new(&instances, &dual, status.view())?)
        })
    }
}

#[pymethods]
impl Family {
    #[new]
    fn new(
        py: Python<'_>,
        text: String,
        numbers: PyReadonlyArray1<f64>,
        indices: PyReadonlyArray1<u32>,
    ) -> PyResult<Self> {
        let encoded =
            Encoded { text, numbers: numbers.as_array().to_vec(), indices: indices.as_array().to_vec() };
        call::released(py, || karush::Family::decode(encoded)).map(Self)
    }

    fn __getnewargs__<'py>(
        &self,
        py: Python<'py>,
    ) -> (String, Bound<'py, PyArray1<f64>>, Bound<'py, PyArray1<u32>>) {
        let Encoded { text, numbers, indices } = self.0.encode();
        (text, numbers.into_pyarray(py), indices.into_pyarray(py))
    }

    fn name(&self) -> Option<&str> {
        self.0.name()
    }

    /// The numbers of variables, equalities and inequalities.
    fn sizes(&self) -> (usize, usize, usize) {
        (self.0.variables(), self.0.equalities(), self.0.constraints() - self.0.equalities())
    }

    fn parameters(&self) -> Vec<(String, Vec<usize>)> {
        self.0.parameters().iter().cloned().map(|Parameter { name, shape, .. }| (name, shape)).collect()
    }

    fn is_quadratic(&self) -> bool {
        self.0.is_quadratic()
    }

    fn batch_shape(&self, py: Python<'_>, data: Data) -> PyResult<Vec<usize>> {
        let data = named(&data);
        call::released(py, || Ok(Instances::new(&self.0, &data)?.shape().to_vec()))
    }

    fn solve(
        &self,
        py: Python<'_>,
        data: Data,
        warm: Option<(Real, Option<Duals>)>,
        tol: Option<f64>,
        max_iter: Option<i64>,
        on_failure: &str,
    ) -> PyResult<Outputs> {
        let (data, options) = (named(&data), options(py, tol, max_iter, on_failure)?);
        let start = warm.as_ref().map(|(start, _)| start.as_array());
        let dual = warm.as_ref().and_then(|(_, dual)| dual.as_ref().map(multipliers));
        let solve = || {
            let mut instances = Instances::new(&self.0, &data)?;
            if let Some(start) = start {
                instances = instances.with_points("start", start)?;
            }
            nonlinear::solve_warm(&instances, dual.as_ref(), &options)
        };
        Ok(Outputs::of_solution(call::released(py, solve)?, None))
    }

    fn prepare(&self, py: Python<'_>) -> PyResult<()> {
        call::released(py, || nonlinear::prepare(&self.0))
    }

    fn vjp<'py>(
        &self,
        py: Python<'py>,
        data: Data,
        at: Point,
        cotangents: [convert::Optional; 6],
        wanted: Vec<bool>,
    ) -> PyResult<Vec<Option<Bound<'py, PyArrayDyn<f64>>>>> {
        let cotangents = convert::views(&cotangents).into();
        let gradients = self.linearized(py, &data, &at, |at| at.vjp(cotangents, &wanted))?;
        Ok(gradients.into_iter().map(|gradient| Some(gradient?.into_pyarray(py))).collect())
    }

    fn jvp<'py>(
        &self,
        py: Python<'py>,
        data: Data,
        at: Point,
        tangents: Vec<convert::Optional>,
    ) -> PyResult<[Bound<'py, PyArrayDyn<f64>>; 6]> {
        let tangents: Vec<_> = tangents.iter().map(|tangent| Some(tangent.as_ref()?.as_array())).collect();
        let changes = self.linearized(py, &data, &at, |at| at.jvp(&tangents))?;
        Ok(<[_; 6]>::from(changes).map(|array| array.into_pyarray(py)))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        y: Real,
        data: Data,
    ) -> PyResult<[Bound<'py, PyArrayDyn<f64>>; 4]> {
        let (y, data) = (y.as_array(), named(&data));
        let Values { objective, gradient, equalities, inequalities } =
            call::released(py, || self.0.evaluate(y, &data))?;
        Ok([objective, gradient, equalities, inequalities].map(|array| array.into_pyarray(py)))
    }
}
