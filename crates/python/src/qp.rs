//! Bindings for the QP solver and its derivatives.

use karush::ndarray::{ArrayD, ArrayViewD};
use karush::{Certificate, Coordinates, Dual, Operand, Options, Parts, Point, Qp, QpSolution, Reuse, Status};
use numpy::{IntoPyArray, PyArrayDyn, PyReadonlyArray1, PyReadonlyArrayDyn};
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::call::{exception, released};
use crate::convert::{self, Optional, views};
use crate::outputs::{self, Output, Outputs};

/// Keeps the work on shared matrices. A copy starts empty.
#[pyclass(frozen, weakref, module = "karush._native")]
pub struct Cache {
    reuse: String,
    pub inner: karush::Cache,
}

#[pymethods]
impl Cache {
    #[new]
    fn new(reuse: String) -> Self {
        let inner = karush::Cache::new(match &*reuse {
            "once" => Reuse::Once,
            "constant" => Reuse::Constant,
            _ => Reuse::Checked,
        });
        Self { reuse, inner }
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> (Bound<'py, PyType>, (String,)) {
        (this.get_type(), (this.get().reuse.clone(),))
    }
}

/// The shape, the rows and the columns of a sparse matrix, or `None` for a dense one.
pub type Pattern<'py> = Option<([usize; 2], PyReadonlyArray1<'py, usize>, PyReadonlyArray1<'py, usize>)>;

/// Everything about a call but its differentiable inputs: the fields of `QPOperation`.
#[derive(FromPyObject)]
struct Setup<'py>([Pattern<'py>; 3], f64, Option<u32>, f64, String, Option<Bound<'py, Cache>>);

impl Setup<'_> {
    fn problem<'a>(&'a self, py: Python<'_>, inputs: &'a [Optional<'_>; 9]) -> PyResult<Qp<'a>> {
        let Self(patterns, tol, max_iter, smooth, on_failure, cache) = self;
        let on_failure = on_failure.parse().map_err(|error| exception(py, error))?;
        let Parts { Q, q, G, h, A, b, lb, ub, soft } = views(inputs).into();
        let [cost, inequalities, equalities] = patterns;
        let (cost, inequalities, equalities) =
            (operand(cost, Q)?, operand(inequalities, G)?, operand(equalities, A)?);
        Ok(Qp {
            parts: Parts { Q: cost, q, G: inequalities, h, A: equalities, b, lb, ub, soft },
            options: Options { tol: *tol, max_iter: *max_iter, smooth: *smooth, on_failure },
            warm: None,
            cache: cache.as_ref().map(|cache| &cache.get().inner),
        })
    }
}

pub fn operand<'a>(
    pattern: &'a Pattern<'_>,
    values: Option<ArrayViewD<'a, f64>>,
) -> PyResult<Option<Operand<'a>>> {
    let Some((shape, rows, columns)) = pattern else { return Ok(values.map(Operand::Dense)) };
    let coordinates = Coordinates { shape: *shape, rows: rows.as_slice()?, columns: columns.as_slice()? };
    Ok(values.map(|values| Operand::Sparse(coordinates, values)))
}

/// A solution at which to differentiate: its seven outputs, its statuses and its contacts.
#[derive(FromPyObject)]
struct At<'py>([Optional<'py>; 7], PyReadonlyArrayDyn<'py, i8>, PyReadonlyArrayDyn<'py, i8>);

impl At<'_> {
    fn point<'a>(&'a self, statuses: &'a ArrayD<Status>) -> Point<'a> {
        Point { outputs: views(&self.0).into(), contact: self.2.as_array(), status: statuses.view() }
    }
}

/// Returns the solution with the violations, then the contacts and a certificate.
#[pyfunction]
fn qp_solve<'py>(
    py: Python<'py>,
    setup: Setup<'py>,
    inputs: [Optional<'py>; 9],
    warm: Option<PyReadonlyArrayDyn<'py, i8>>,
) -> PyResult<Outputs> {
    let qp = Qp { warm: warm.as_ref().map(|warm| warm.as_array()), ..setup.problem(py, &inputs)? };
    let QpSolution { solution, violation, contact, certificate } = released(py, || qp.solve())?;
    let found = certificate.map(|Certificate { x, dual }| [x, dual.eq, dual.ineq, dual.lb, dual.ub]);
    let Dual { eq, ineq, lb, ub } = &solution.dual;
    let proof = outputs::proof(qp.options.on_failure, found, [&solution.x, eq, ineq, lb, ub]);
    Ok(Outputs::of_solution(solution, Some(violation)).then([Output::Codes(contact)]).then(proof))
}

/// Returns the derivative of each output along a tangent, or the second derivative along two.
#[pyfunction]
fn qp_jvp<'py>(
    py: Python<'py>,
    setup: Setup<'py>,
    inputs: [Optional<'py>; 9],
    at: At<'py>,
    tangent: [Optional<'py>; 9],
    second: Option<[Optional<'py>; 9]>,
) -> PyResult<[Bound<'py, PyArrayDyn<f64>>; 7]> {
    let (qp, statuses) = (setup.problem(py, &inputs)?, convert::read_statuses(&at.1));
    let (point, tangent, second) = (at.point(&statuses), views(&tangent).into(), second.as_ref().map(views));
    let changes = released(py, || match second {
        Some(second) => qp.second_jvp(&point, [&tangent, &second.into()]),
        None => qp.jvp(&point, &tangent),
    })?;
    Ok(<[_; 7]>::from(changes).map(|change| change.into_pyarray(py)))
}

/// Returns the gradient of each wanted input, or its derivative along a tangent.
#[pyfunction]
fn qp_vjp<'py>(
    py: Python<'py>,
    setup: Setup<'py>,
    inputs: [Optional<'py>; 9],
    at: At<'py>,
    cotangent: [Optional<'py>; 7],
    tangent: Option<[Optional<'py>; 9]>,
    wanted: [bool; 9],
) -> PyResult<[Option<Bound<'py, PyArrayDyn<f64>>>; 9]> {
    let (qp, statuses) = (setup.problem(py, &inputs)?, convert::read_statuses(&at.1));
    let (point, cotangent, tangent) =
        (at.point(&statuses), views(&cotangent).into(), tangent.as_ref().map(views));
    let gradients = released(py, || match tangent {
        Some(tangent) => qp.second_vjp(&point, &cotangent, &tangent.into(), wanted.into()),
        None => qp.vjp_for(&point, &cotangent, wanted.into()),
    })?;
    Ok(<[_; 9]>::from(gradients).map(|gradient| gradient.map(|gradient| gradient.into_pyarray(py))))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_class::<Cache>()?;
    module.add_function(wrap_pyfunction!(qp_solve, module)?)?;
    module.add_function(wrap_pyfunction!(qp_jvp, module)?)?;
    module.add_function(wrap_pyfunction!(qp_vjp, module)?)
}
