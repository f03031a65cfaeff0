//! Passes over whole arrays that NumPy would make too slowly.

use karush::batch::without_repeats;
use karush::threads;
use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::call::released;
use crate::real::Real;

/// The bytes that one thread takes at a time.
const PIECE: usize = 1 << 18;

/// A number that changes if any entry does.
#[pyfunction]
fn fingerprint(py: Python<'_>, arrays: Vec<Real<'_>>) -> PyResult<u64> {
    arrays.iter().try_fold(0, |hash, array| {
        let array = array.as_array();
        let distinct = without_repeats(array.view(), array.ndim());
        let own = match distinct.as_slice_memory_order() {
            Some(entries) if size_of_val(entries) <= PIECE => checksum(entries),
            Some(entries) => released(py, || checksum_of_pieces(entries))?,
            None => distinct.fold(0, |hash, entry| mix(hash, entry.to_bits())),
        };
        Ok(mix(hash, own))
    })
}

fn mix(hash: u64, more: u64) -> u64 {
    (hash ^ more).wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29)
}

/// Fletcher's two running sums, in eight lanes: the second makes the order count.
fn checksum(entries: &[f64]) -> u64 {
    let (mut sums, mut weighted) = ([0u64; 8], [0u64; 8]);
    let (blocks, rest) = entries.as_chunks::<8>();
    for block in blocks {
        for (lane, bits) in block.map(f64::to_bits).into_iter().enumerate() {
            sums[lane] = sums[lane].wrapping_add(bits ^ (bits >> 32));
            weighted[lane] = weighted[lane].wrapping_add(sums[lane]);
        }
    }
    sums.into_iter().chain(weighted).chain(rest.iter().map(|entry| entry.to_bits())).fold(0, mix)
}

fn checksum_of_pieces(entries: &[f64]) -> karush::Result<u64> {
    let pieces = entries.chunks(PIECE / size_of::<f64>());
    let mut sums = vec![0; pieces.len()];
    let sum = |(): &mut (), (sum, piece): (&mut u64, &[f64])| {
        *sum = checksum(piece);
        Ok(())
    };
    threads::for_each(sums.iter_mut().zip(pieces), || (), sum)?;
    Ok(sums.into_iter().fold(0, mix))
}

/// Copies on all threads.
#[pyfunction]
fn copy_bytes(
    py: Python<'_>,
    mut target: PyReadwriteArray1<'_, u8>,
    source: PyReadonlyArray1<'_, u8>,
) -> PyResult<()> {
    let (target, source) = (target.as_slice_mut()?, source.as_slice()?);
    if target.len() != source.len() {
        return Err(PyValueError::new_err("the arrays differ in size"));
    }
    let copy = |(): &mut (), (target, source): (&mut [u8], &[u8])| {
        target.copy_from_slice(source);
        Ok(())
    };
    released(py, || threads::for_each(target.chunks_mut(PIECE).zip(source.chunks(PIECE)), || (), copy))
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(fingerprint, module)?)?;
    module.add_function(wrap_pyfunction!(copy_bytes, module)?)
}
