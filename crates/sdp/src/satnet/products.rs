//! Matrix products for a whole batch at once.
//!
//! An array of shape `(batch, rank, rows)` is a matrix with a row for each row of `S` and the components
//! of all instances side by side, so that one product serves them all.

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use karush_core::dense::vectorized;
use karush_core::{Result, threads};
use ndarray::{Array2, Array3, ArrayRef2, ArrayRef3};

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

/// An array of vectors for products with `S`. A sure input has only a first component, so if nearly all
/// variables are such, the few other entries are taken one by one.
pub struct Components<'a, T> {
    array: &'a ArrayRef3<T>,
    /// Every this many columns of the [`stacked`] array go through a matrix product.
    step: usize,
    /// The entries of the others that are not zero, each after its column and its row.
    scattered: Vec<(usize, usize, T)>,
}

impl<'a, T: Real> Components<'a, T> {
    pub fn new(array: &'a ArrayRef3<T>) -> Self {
        /// An entry by itself costs about this many in a matrix product.
        const SCATTERED_COST: usize = 12;
        let (batch, rank, rows) = array.dim();
        let columns = array.as_slice().expect("standard layout").chunks(rows).enumerate();
        let entries = columns.filter(|(column, _)| column % rank > 0).flat_map(|(column, entries)| {
            entries
                .iter()
                .enumerate()
                .filter(|(_, entry)| !entry.is_zero())
                .map(move |(row, &entry)| (column, row, entry))
        });
        let most = batch * (rank - 1) * rows / SCATTERED_COST;
        let scattered = Vec::from_iter(entries.take(most));
        if scattered.len() < most {
            Self { array, step: rank, scattered }
        } else {
            Self { array, step: 1, scattered: Vec::new() }
        }
    }

    /// `S' vectors`, in the shape `(batch, rank, clauses)`.
    pub fn sums(&self, factor: MatRef<'_, T>) -> Result<Array3<T>> {
        let ((batch, rank, _), clauses) = (self.array.dim(), factor.ncols());
        let mut sums = Array3::zeros((batch, rank, clauses));
        let entries = sums.as_slice_mut().expect("standard layout");
        let (count, stride) = (batch * rank / self.step, self.step * clauses);
        let out = MatMut::from_column_major_slice_with_stride_mut(entries, clauses, count, stride);
        add_product(out, factor.transpose(), self.dense(self.array))?;
        for &(column, row, entry) in &self.scattered {
            let row = factor.row(row).try_as_row_major().expect("standard layout");
            add_scaled(&mut entries[column * clauses..], entry, row.as_slice());
        }
        Ok(sums)
    }

    /// `out += vectors sums'`, for `out` in the shape of `S`.
    pub fn add_outer(&self, out: &mut Array2<T>, sums: &Array3<T>) -> Result<()> {
        let ((rows, clauses), entries) = (out.dim(), out.as_slice_mut().expect("standard layout"));
        let transposed = MatMut::from_column_major_slice_mut(entries, clauses, rows);
        add_product(transposed, self.dense(sums), self.dense(self.array).transpose())?;
        let sums = sums.as_slice().expect("standard layout");
        for &(column, row, entry) in &self.scattered {
            add_scaled(&mut entries[row * clauses..], entry, &sums[column * clauses..][..clauses]);
        }
        Ok(())
    }

    /// The columns of `array` that go through a matrix product.
    fn dense<'b>(&self, array: &'b ArrayRef3<T>) -> MatRef<'b, T> {
        let ((batch, rank, len), entries) = (array.dim(), array.as_slice().expect("standard layout"));
        MatRef::from_column_major_slice_with_stride(entries, len, batch * rank / self.step, self.step * len)
    }
}

fn add_scaled<T: Real>(out: &mut [T], weight: T, row: &[T]) {
    vectorized(
        #[inline(always)]
        || out.iter_mut().zip(row).for_each(|(out, &entry)| *out += weight * entry),
    );
}
