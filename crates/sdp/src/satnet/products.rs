//! Matrix products for a whole batch at once.
//!
//! An array of shape `(batch, rank, rows)` is a matrix with a row for each row of `S` and the components
//! of all instances side by side, so that one product serves them all.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use karush_core::{Result, threads};
use ndarray::{Array3, ArrayRef2, ArrayRef3};

use crate::Real;

/// A standard-layout array of shape `(batch, rank, rows)` as a matrix of `rows` by `batch * rank`.
pub fn stacked<T>(array: &ArrayRef3<T>) -> MatRef<'_, T> {
    let (batch, rank, rows) = array.dim();
    MatRef::from_column_major_slice(array.as_slice().expect("standard layout"), rows, batch * rank)
}

/// Like [`stacked`], to write.
pub fn stacked_mut<T>(array: &mut Array3<T>) -> MatMut<'_, T> {
    let (batch, rank, rows) = array.dim();
    MatMut::from_column_major_slice_mut(array.as_slice_mut().expect("standard layout"), rows, batch * rank)
}

/// A standard-layout array as a matrix.
pub fn matrix<T>(array: &ArrayRef2<T>) -> MatRef<'_, T> {
    MatRef::from_row_major_slice(array.as_slice().expect("standard layout"), array.nrows(), array.ncols())
}

/// `out += left * right`, in strips of columns that do not depend on the number of threads.
pub fn add_product<T: Real>(out: MatMut<'_, T>, left: MatRef<'_, T>, right: MatRef<'_, T>) -> Result<()> {
    /// Narrower strips would spend their time reading `left`.
    const NARROWEST: usize = 160;
    const MULTIPLY_ADDS_PER_NANOSECOND: usize = 32;
    let width = threads::piece_len(left.nrows() * left.ncols() / MULTIPLY_ADDS_PER_NANOSECOND).max(NARROWEST);
    let (mut strips, mut rest) = (Vec::new(), out);
    for count in (1..=right.ncols().div_ceil(width)).rev() {
        let (first, len) = (right.ncols() - rest.ncols(), rest.ncols() / count);
        let (strip, others) = rest.split_at_col_mut(len);
        strips.push((strip, right.subcols(first, len)));
        rest = others;
    }
    threads::for_each(
        strips.into_iter(),
        || (),
        |(), (out, right)| {
            matmul(out, Accum::Add, left, right, T::of(1.0), Par::Seq);
            Ok(())
        },
    )
}

/// `left * right`.
pub fn product<T: Real>(left: MatRef<'_, T>, right: MatRef<'_, T>) -> Result<Mat<T>> {
    let mut out = Mat::zeros(left.nrows(), right.ncols());
    add_product(out.as_mut(), left, right)?;
    Ok(out)
}

/// `out += left * right' * vectors`, without forming the square matrix.
pub fn add_coupled<T: Real>(
    out: &mut Array3<T>,
    left: MatRef<'_, T>,
    right: MatRef<'_, T>,
    vectors: &ArrayRef3<T>,
) -> Result<()> {
    add_product(stacked_mut(out), left, product(right.transpose(), stacked(vectors))?.as_ref())
}
