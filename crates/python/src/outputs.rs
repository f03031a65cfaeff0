//! The outputs of a solve as one flat list, which is how every front takes them.

use karush::ndarray::ArrayD;
use karush::{Dual, OnFailure, Solution, Status};
use numpy::IntoPyArray;
use pyo3::prelude::*;
use pyo3::types::{PyInt, PyIterator, PyList, PyType};

use crate::convert;

/// The names that a method's code stands for. Of two codes in one batch, the later describes it.
pub const METHODS: [&str; 6] =
    ["none", "active_set", "interior_point", "active_set+interior_point", "newton", "splitting"];

/// An array that is on its way to NumPy.
pub enum Output {
    Real(ArrayD<f64>),
    Codes(ArrayD<i8>),
    Status(ArrayD<Status>),
    Steps(ArrayD<u32>),
    Made(Py<PyAny>),
}

impl Output {
    fn array<'py>(&mut self, py: Python<'py>) -> Bound<'py, PyAny> {
        let array = match std::mem::replace(self, Self::Made(py.None())) {
            Self::Real(array) => array.into_pyarray(py).into_any(),
            Self::Codes(codes) => codes.into_pyarray(py).into_any(),
            Self::Status(status) => convert::statuses(py, status).into_any(),
            Self::Steps(steps) => steps.mapv(|steps| steps as i32).into_pyarray(py).into_any(),
            Self::Made(array) => array.into_bound(py),
        };
        *self = Self::Made(array.clone().unbind());
        array
    }
}

/// A list whose arrays are handed to NumPy as they are first read. Handing over all of them would cost as
/// much as solving a small problem. It pickles as a plain list.
#[pyclass(sequence, module = "karush._native")]
pub struct Outputs(Vec<Output>);

impl Outputs {
    /// The outputs that have derivatives, then the status, residual, iterations and method of each instance.
    pub fn new(
        differentiable: impl IntoIterator<Item = ArrayD<f64>>,
        status: ArrayD<Status>,
        residual: ArrayD<f64>,
        iterations: ArrayD<u32>,
        method: &str,
    ) -> Self {
        let code = METHODS.iter().position(|name| *name == method).unwrap_or_default();
        let method = Output::Codes(ArrayD::from_elem(status.raw_dim(), code as i8));
        let mut outputs = Vec::with_capacity(17);
        outputs.extend(differentiable.into_iter().map(Output::Real));
        outputs.extend([Output::Status(status), Output::Real(residual), Output::Steps(iterations), method]);
        Self(outputs)
    }

    /// The fields of a solution. One more output with a derivative may follow its multipliers.
    pub fn of_solution(solution: Solution, more: Option<ArrayD<f64>>) -> Self {
        let Solution { x, value, dual: Dual { eq, ineq, lb, ub }, status, residual, iterations, method } =
            solution;
        Self::new([x, value, eq, ineq, lb, ub].into_iter().chain(more), status, residual, iterations, method)
    }

    pub fn then(mut self, more: impl IntoIterator<Item = Output>) -> Self {
        self.0.extend(more);
        self
    }
}

/// The arrays of a certificate, unless failure raises. With nothing to prove they are zeros `like` these.
pub fn proof<const N: usize>(
    on_failure: OnFailure,
    found: Option<[ArrayD<f64>; N]>,
    like: [&ArrayD<f64>; N],
) -> impl Iterator<Item = Output> + use<N> {
    let arrays = || found.unwrap_or_else(|| like.map(|array| ArrayD::zeros(array.raw_dim())));
    (on_failure != OnFailure::Raise).then(arrays).into_iter().flatten().map(Output::Real)
}

#[pymethods]
impl Outputs {
    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn __getitem__<'py>(&mut self, key: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let place = key.is_exact_instance_of::<PyInt>().then(|| key.extract::<usize>().ok());
        match place.flatten().and_then(|place| self.0.get_mut(place)) {
            Some(output) => Ok(output.array(key.py())),
            None => self.list(key.py())?.as_any().get_item(key),
        }
    }

    fn __iter__<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        self.list(py)?.try_iter()
    }

    fn __reduce__<'py>(&mut self, py: Python<'py>) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyList>,))> {
        Ok((py.get_type::<PyList>(), (self.list(py)?,)))
    }
}

impl Outputs {
    fn list<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        PyList::new(py, self.0.iter_mut().map(|output| output.array(py)))
    }
}
