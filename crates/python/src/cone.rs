//! Bindings for the cone solver and its derivatives.

use karush::ndarray::ArrayD;
use karush::{ConeOutputs, ConeParts, ConePoint, ConeProgram, ConeSolution, Cones, Options, Status};
use numpy::{IntoPyArray, PyArrayDyn, PyReadonlyArrayDyn};
use pyo3::prelude::*;

use crate::call::{exception, released};
use crate::convert::{self, Optional, views};
use crate::outputs::{self, Outputs};
use crate::qp::{Cache, Pattern, operand};
use crate::real::Real;

/// Everything about a call but its arrays: the fields of `ConeOperation`.
#[derive(FromPyObject)]
struct Setup<'py>(
    #[pyo3(from_py_with = cones)] Cones,
    [Pattern<'py>; 2],
    f64,
    Option<u32>,
    String,
    Bound<'py, Cache>,
);

fn cones(fields: &Bound<'_, PyAny>) -> PyResult<Cones> {
    let (zero, nonnegative, second_order, psd, exponential, power) = fields.extract()?;
    Ok(Cones { zero, nonnegative, second_order, psd, exponential, power })
}

impl Setup<'_> {
    fn problem<'a>(&'a self, py: Python<'_>, inputs: &'a [Optional<'_>; 4]) -> PyResult<ConeProgram<'a>> {
        let Self(cones, patterns, tol, max_iter, on_failure, cache) = self;
        let on_failure = on_failure.parse().map_err(|error| exception(py, error))?;
        let [cost, q, rows, b] = views(inputs);
        Ok(ConeProgram {
            parts: ConeParts { Q: operand(&patterns[0], cost)?, q, A: operand(&patterns[1], rows)?, b },
            cones,
            options: Options { tol: *tol, max_iter: *max_iter, smooth: 0.0, on_failure },
            warm: None,
            cache: Some(&cache.get().inner),
        })
    }
}

/// A solution at which to differentiate: its `x`, slack and dual, and its statuses.
#[derive(FromPyObject)]
struct At<'py>([Real<'py>; 3], PyReadonlyArrayDyn<'py, i8>);

impl At<'_> {
    fn point<'a>(&'a self, statuses: &'a ArrayD<Status>) -> ConePoint<'a> {
        let [x, slack, dual] = self.0.each_ref().map(|array| array.as_array());
        ConePoint { x, slack, dual, status: statuses.view() }
    }
}

/// Returns the arrays of a `karush.ConeSolution`, in the order of its fields.
#[pyfunction]
fn cone_solve<'py>(
    py: Python<'py>,
    setup: Setup<'py>,
    inputs: [Optional<'py>; 4],
    warm: Option<[Real<'py>; 3]>,
) -> PyResult<Outputs> {
    let warm = warm.as_ref().map(|arrays| arrays.each_ref().map(|array| array.as_array()));
    let program = ConeProgram { warm, ..setup.problem(py, &inputs)? };
    let ConeSolution { x, value, slack, dual, status, residual, iterations, method, certificate } =
        released(py, || program.solve())?;
    let found = certificate.map(|proof| [proof.x, proof.dual]);
    let proof = outputs::proof(program.options.on_failure, found, [&x, &dual]);
    Ok(Outputs::new([x, value, slack, dual], status, residual, iterations, method).then(proof))
}

/// Returns the derivative of `x`, the value, the slack and the dual along a tangent.
#[pyfunction]
fn cone_jvp<'py>(
    py: Python<'py>,
    setup: Setup<'py>,
    inputs: [Optional<'py>; 4],
    at: At<'py>,
    tangent: [Optional<'py>; 4],
) -> PyResult<[Bound<'py, PyArrayDyn<f64>>; 4]> {
    let (program, statuses) = (setup.problem(py, &inputs)?, convert::read_statuses(&at.1));
    let (point, tangent) = (at.point(&statuses), views(&tangent).into());
    let ConeOutputs { x, value, slack, dual } = released(py, || program.jvp(&point, &tangent))?;
    Ok([x, value, slack, dual].map(|change| change.into_pyarray(py)))
}

/// Returns the gradient of each wanted input.
#[pyfunction]
fn cone_vjp<'py>(
    py: Python<'py>,
    setup: Setup<'py>,
    inputs: [Optional<'py>; 4],
    at: At<'py>,
    cotangent: [Optional<'py>; 4],
    wanted: [bool; 4],
) -> PyResult<[Option<Bound<'py, PyArrayDyn<f64>>>; 4]> {
    let (program, statuses) = (setup.problem(py, &inputs)?, convert::read_statuses(&at.1));
    let (point, [x, value, slack, dual]) = (at.point(&statuses), views(&cotangent));
    let cotangent = ConeOutputs { x, value, slack, dual };
    let all = released(py, || program.vjp_for(&point, &cotangent, wanted.into()))?;
    Ok([all.Q, all.q, all.A, all.b].map(|gradient| gradient.map(|gradient| gradient.into_pyarray(py))))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cone_solve, module)?)?;
    module.add_function(wrap_pyfunction!(cone_jvp, module)?)?;
    module.add_function(wrap_pyfunction!(cone_vjp, module)?)
}
