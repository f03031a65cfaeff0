//! Bindings for the SATNet layer, in the precision of `S`.

use karush::sdp::satnet::{Convergence, Inputs, Options, Point};
use karush::sdp::{Real, SatNet};
use numpy::{Element, IntoPyArray, PyArray1, PyArray2, PyReadonlyArray2, PyReadonlyArray3};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::call::released;

type Matrix<'py, T> = PyReadonlyArray2<'py, T>;
type Fields<'py> = PyResult<Bound<'py, PyTuple>>;

/// `(S, z, is_input, evidence, (rank, max_iter, eps, prox_lam, seed))`.
type Batch<'py, T> =
    (Matrix<'py, T>, Matrix<'py, T>, Matrix<'py, bool>, Option<Matrix<'py, T>>, (usize, u32, f64, f64, u64));
/// `(vectors, multipliers)` of a solution.
type At<'py, T> = (PyReadonlyArray3<'py, T>, Matrix<'py, T>);

fn layer<'a, T: Element>((clauses, z, is_input, evidence, options): &'a Batch<'_, T>) -> SatNet<'a, T> {
    let (rank, max_iter, eps, prox_lam, seed) = *options;
    SatNet {
        S: clauses.as_array(),
        z: z.as_array(),
        is_input: is_input.as_array(),
        evidence: evidence.as_ref().map(|evidence| evidence.as_array()),
        options: Options { rank, max_iter, eps, prox_lam, seed },
    }
}

fn point<'a, T: Element>((vectors, multipliers): &'a At<'_, T>) -> Point<'a, T> {
    Point { vectors: vectors.as_array(), multipliers: multipliers.as_array() }
}

/// `(iterations, residual)`.
fn convergence(py: Python<'_>, ending: Convergence) -> (Bound<'_, PyArray1<i32>>, Bound<'_, PyArray1<f64>>) {
    (ending.iterations.mapv(|sweeps| sweeps as i32).into_pyarray(py), ending.residual.into_pyarray(py))
}

fn solve<'py, T: Real + Element>(py: Python<'py>, batch: Batch<'py, T>) -> Fields<'py> {
    let layer = layer(&batch);
    let solution = released(py, || layer.solve())?;
    let [z, multipliers] = [solution.z, solution.multipliers].map(|array| array.into_pyarray(py));
    let (iterations, residual) = convergence(py, solution.convergence);
    (z, solution.vectors.into_pyarray(py), multipliers, iterations, residual).into_pyobject(py)
}

fn decode<'py, T: Real + Element>(py: Python<'py>, (batch, rounds): (Batch<'py, T>, usize)) -> Fields<'py> {
    let layer = layer(&batch);
    (released(py, || layer.decode(rounds))?.into_pyarray(py),).into_pyobject(py)
}

fn vjp<'py, T: Real + Element>(
    py: Python<'py>,
    (batch, at, cotangent, [clauses, z, evidence]): (Batch<'py, T>, At<'py, T>, Matrix<'py, T>, [bool; 3]),
) -> Fields<'py> {
    let (layer, point, cotangent) = (layer(&batch), point(&at), cotangent.as_array());
    let (gradients, ending) =
        released(py, || layer.vjp(point, cotangent, Inputs { S: clauses, z, evidence }))?;
    let [clauses, z, evidence] =
        [gradients.S, gradients.z, gradients.evidence].map(|array| array.map(|array| array.into_pyarray(py)));
    let (iterations, residual) = convergence(py, ending);
    (clauses, z, evidence, iterations, residual).into_pyobject(py)
}

fn jvp<'py, T: Real + Element>(
    py: Python<'py>,
    (batch, at, tangents): (Batch<'py, T>, At<'py, T>, [Option<Matrix<'py, T>>; 3]),
) -> Fields<'py> {
    let (layer, point) = (layer(&batch), point(&at));
    let [clauses, z, evidence] =
        tangents.each_ref().map(|array| array.as_ref().map(|array| array.as_array()));
    let (change, ending) = released(py, || layer.jvp(point, Inputs { S: clauses, z, evidence }))?;
    let (iterations, residual) = convergence(py, ending);
    (change.into_pyarray(py), iterations, residual).into_pyobject(py)
}

/// Runs the step that is named. `arguments` starts with a [`Batch`].
#[pyfunction]
fn satnet<'py>(py: Python<'py>, step: &str, arguments: Bound<'py, PyTuple>) -> Fields<'py> {
    fn run<'py, T: Real + Element>(
        py: Python<'py>,
        step: &str,
        arguments: &Bound<'py, PyTuple>,
    ) -> Fields<'py> {
        match step {
            "vjp" => vjp::<T>(py, arguments.extract()?),
            "jvp" => jvp::<T>(py, arguments.extract()?),
            "decode" => decode::<T>(py, arguments.extract()?),
            _ => solve::<T>(py, arguments.get_item(0)?.extract()?),
        }
    }
    if arguments.get_item(0)?.get_item(0)?.is_instance_of::<PyArray2<f32>>() {
        run::<f32>(py, step, &arguments)
    } else {
        run::<f64>(py, step, &arguments)
    }
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(satnet, module)?)
}
