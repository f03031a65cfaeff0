//! Dense algebra for the small matrices inside a batch.
//!
//! A solver makes dozens of matrix-vector products per microsecond, where a general library's checks and
//! ragged edges cost more than the arithmetic. So every row here is aligned and padded with zeros to whole
//! SIMD blocks, and the kernels have no edge cases. Products of large matrices go to faer.

mod kernels;
mod table;

use faer::linalg::matmul::matmul;
use faer::{Accum, Par};

pub use kernels::{
    add_scaled, combine, combine_sparse, combine_with_size, dot, dots, dots_with_size, rank_one_update,
};
pub use table::{BLOCK, Rows, RowsMut, Table, Vector, padded};

/// Runs `work` compiled for the widest SIMD of this processor, so that its plain loops vectorize.
/// The closure must be marked `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// `out += left * right`, where `left` has a column for each row of `right`.
pub fn multiply(mut out: RowsMut<'_>, left: Rows<'_>, right: Rows<'_>) {
    /// Below this many entries `right` stays in the first-level cache, and a row at a time is fastest.
    const CACHED: usize = 1024;
    let inner = right.len();
    if inner * right.width() <= CACHED {
        (0..out.len()).for_each(|i| combine(out.row(i), right, &left.row(i)[..inner]));
    } else {
        let left = left.as_faer().subcols(0, inner).transpose();
        matmul(out.as_faer().transpose_mut(), Accum::Add, right.as_faer().transpose(), left, 1.0, Par::Seq);
    }
}

/// Becomes the transpose of the matrix with `len` rows of `width` entries that `row` gives.
#[inline]
pub fn transpose<'a>(out: &mut Table, len: usize, width: usize, row: impl Fn(usize) -> &'a [f64]) {
    out.resize(width, len);
    let whole = len - len % BLOCK;
    for first in (0..whole).step_by(BLOCK) {
        let rows: [&[f64]; BLOCK] = std::array::from_fn(|i| &row(first + i)[..width]);
        for j in 0..width {
            out.row_mut(j)[first..first + BLOCK].iter_mut().zip(&rows).for_each(|(to, row)| *to = row[j]);
        }
    }
    if whole < len {
        (0..width).for_each(|j| out.row_mut(j)[whole..whole + BLOCK].fill(0.0));
        for i in whole..len {
            row(i)[..width].iter().enumerate().for_each(|(j, &entry)| out.row_mut(j)[i] = entry);
        }
    }
}
