//! Passes over whole arrays that NumPy would make too slowly.

use numpy::{PyReadonlyArray1, PyReadonlyArrayDyn, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::released;

/// A number that changes if any entry does.
#[pyfunction]
fn fingerprint(arrays: Vec<PyReadonlyArrayDyn<'_, f64>>) -> u64 {
    // Fletcher's two running sums, in eight lanes: the second makes the order count.
    let (mut sums, mut weighted) = ([0u64; 8], [0u64; 8]);
    for array in &arrays {
        let input = karush::batch::Input::new("", array.as_array(), 0);
        for block in input.iter().flat_map(|input| input.stored().chunks(8)) {
            for (lane, entry) in block.iter().enumerate() {
                let bits = entry.to_bits();
                sums[lane] = sums[lane].wrapping_add(bits ^ (bits >> 32));
                weighted[lane] = weighted[lane].wrapping_add(sums[lane]);
            }
        }
    }
    sums.iter()
        .chain(&weighted)
        .fold(0, |hash: u64, sum| (hash ^ sum).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29))
}

/// Copies on all threads.
#[pyfunction]
fn copy_bytes(
    py: Python<'_>,
    mut target: PyReadwriteArray1<'_, u8>,
    source: PyReadonlyArray1<'_, u8>,
) -> PyResult<()> {
    const PIECE: usize = 1 << 18;
    let (target, source) = (target.as_slice_mut()?, source.as_slice()?);
    if target.len() != source.len() {
        return Err(PyValueError::new_err("the arrays differ in size"));
    }
    let copy = |(): &mut (), (target, source): (&mut [u8], &[u8])| {
        target.copy_from_slice(source);
        Ok(())
    };
    released(py, || {
        karush::threads::for_each(target.chunks_mut(PIECE).zip(source.chunks(PIECE)), || (), copy)
    })
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fingerprint, module)?)?;
    module.add_function(wrap_pyfunction!(copy_bytes, module)?)
}
