//! Dense algebra for the small matrices inside a batch.
//!
//! A solver makes dozens of matrix-vector products per microsecond, where a general library's checks and
//! ragged edges cost more than the arithmetic. So every row here is aligned and padded with zeros to whole
//! SIMD blocks, and the kernels have no edge cases. Products of large matrices go to faer.

mod kernels;
mod product;
mod table;

pub use kernels::{
    add_column_norms, add_scaled, combine, combine_sparse, combine_with_size, dot, dots, dots_with_size,
    rank_one_update,
};
pub use product::{WHOLE, add_product, multiply};
pub use table::{BLOCK, Rows, RowsMut, Table, Vector, padded};

/// Runs `work` compiled for the widest SIMD of this processor, so that its plain loops vectorize.
/// The closure must be marked `#[inline(always)]`.
#[inline(always)]
pub fn vectorized<T>(work: impl FnOnce() -> T) -> T {
    pulp::Arch::new().dispatch(work)
}

/// Marks the body of a loop over SIMD blocks. Without it the compiler may vectorize across that loop's
/// iterations instead of across the lanes, with gathers that are many times slower.
#[inline(always)]
pub fn across_lanes_only() {
    std::hint::black_box(());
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

/// Small integers, so that every sum is exact in any order.
#[cfg(test)]
fn integers(rows: usize, columns: usize) -> faer::Mat<f64> {
    faer::Mat::from_fn(rows, columns, |i, j| ((7 * i + 13 * j + i * j) % 11) as f64 - 5.0)
}
