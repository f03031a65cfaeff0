//! An array of real numbers of any type, read as float64.

use karush::batch;
use karush::ndarray::{ArrayD, ArrayViewD, IxDyn};
use numpy::{PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::exception;

/// The most axes that an array may have. NumPy's own helpers stop at 32, and a derivative may add two.
pub const MAX_AXES: usize = 30;

pub enum Real<'py> {
    Borrowed(PyReadonlyArrayDyn<'py, f64>),
    /// A copy in which an axis that only repeats itself still takes no memory, and the whole shape.
    Widened(ArrayD<f64>, IxDyn),
}

impl Real<'_> {
    pub fn as_array(&self) -> ArrayViewD<'_, f64> {
        match self {
            Self::Borrowed(array) => array.as_array(),
            Self::Widened(distinct, shape) => {
                distinct.broadcast(shape.clone()).expect("only repeats were dropped")
            }
        }
    }

    /// Widens here, and not in NumPy, whose large blocks are new pages that are slow to touch.
    fn widened(single: ArrayViewD<'_, f32>) -> karush::Result<Self> {
        let (shape, axes) = (single.raw_dim(), single.ndim());
        let distinct = batch::without_repeats(single, axes);
        batch::entries("an array", distinct.shape())?;
        Ok(Self::Widened(distinct.mapv(f64::from), shape))
    }
}

impl<'py> FromPyObject<'_, 'py> for Real<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let (py, array) = (object.py(), object.cast::<PyUntypedArray>()?);
        if array.ndim() > MAX_AXES {
            return Err(PyValueError::new_err(format!("an array has more than {MAX_AXES} axes")));
        }
        if array.is_aligned() {
            if let Ok(double) = object.cast::<PyArrayDyn<f64>>() {
                return Ok(Self::Borrowed(double.try_readonly()?));
            }
            if let Ok(single) = object.cast::<PyArrayDyn<f32>>() {
                return Self::widened(single.try_readonly()?.as_array())
                    .map_err(|error| exception(py, error));
            }
        }
        let converted = py.import("karush._arrays")?.call_method1("as_float64", (&*object,))?;
        Ok(Self::Borrowed(converted.extract()?))
    }
}
