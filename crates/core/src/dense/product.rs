//! Products of matrices.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::{Rows, RowsMut, combine};
use crate::{Result, threads};

/// Every index of an axis, in what [`add_product`] is told.
pub const WHOLE: Range<usize> = 0..usize::MAX;
/// A product of this many multiply-adds is worth waking threads for.
const LARGE: usize = 1 << 22;

/// `out += left * right`, where `left` has a column for each row of `right`.
pub fn multiply(mut out: RowsMut<'_>, left: Rows<'_>, right: Rows<'_>) {
    /// Below this many entries `right` stays in the first-level cache, and a row at a time is fastest.
    const CACHED: usize = 1024;
    let inner = right.len();
    if inner * right.width() <= CACHED {
        (0..out.len()).for_each(|i| combine(out.row(i), right, &left.row(i)[..inner]));
    } else {
        add_block(out.as_faer(), 1.0, left.as_faer().subcols(0, inner), right.as_faer());
    }
}

/// `out += factor * left * right`, in bands of rows. A large product uses the threads that no batch is using.
///
/// For a band, `reach` gives the columns that are wanted and the rows of `right` that it does not multiply by zero.
/// That spares the work on triangular and symmetric matrices. The bands do not depend on the number of threads.
pub fn add_product(
    out: MatMut<'_, f64>,
    factor: f64,
    [left, right]: [MatRef<'_, f64>; 2],
    reach: impl Fn(Range<usize>) -> [Range<usize>; 2] + Sync,
) -> Result<()> {
    let (len, width, depth) = (out.nrows(), out.ncols(), right.nrows());
    // A band that cuts across the contiguous axis must still fill the kernel's registers.
    let unit = if out.col_stride() == 1 { 16 } else { 96 };
    let (height, mut rest) = ((len / 8).clamp(1, 192).next_multiple_of(unit), Some(out));
    let mut bands = (0..len).step_by(height).map(|first| {
        let (band, below) = rest.take().expect("it was put back").split_at_row_mut(height.min(len - first));
        rest = Some(below);
        (first..first + band.nrows(), band)
    });
    let add_band = |(): &mut (), (rows, band): (Range<usize>, MatMut<'_, f64>)| {
        let [columns, inner] = reach(rows.clone());
        let (columns, inner) = (columns.start..columns.end.min(width), inner.start..inner.end.min(depth));
        if !(columns.is_empty() || inner.is_empty()) {
            let (left, right) = (left.get(rows, inner.clone()), right.get(inner, columns.clone()));
            add_block(band.get_mut(.., columns), factor, left, right);
        }
        Ok(())
    };
    if len * width * depth < LARGE {
        bands.try_for_each(|band| add_band(&mut (), band))
    } else {
        threads::for_each(bands, || (), add_band)
    }
}

/// faer is fastest when the columns of `out` are contiguous.
fn add_block(out: MatMut<'_, f64>, factor: f64, left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    if out.col_stride() == 1 {
        matmul(out.transpose_mut(), Accum::Add, right.transpose(), left.transpose(), factor, Par::Seq);
    } else {
        matmul(out, Accum::Add, left, right, factor, Par::Seq);
    }
}

#[cfg(test)]
mod tests {
    use faer::Mat;

    use super::super::{Table, integers};
    use super::*;

    #[test]
    fn products_match_faer_on_both_sides_of_the_switch() {
        for (len, inner, width) in [(3, 5, 9), (20, 70, 33)] {
            let (left, right) = (integers(len, inner), integers(inner, width));
            let [left_table, right_table] = [&left, &right].map(|matrix| Table::from_faer(matrix.as_ref()));
            let mut out = Table::zeros(len, width);
            multiply(out.rows_mut(), left_table.rows(), right_table.rows());
            assert_eq!(out.rows().as_faer().subcols(0, width), left * right);
        }
    }

    #[test]
    fn bands_skip_only_the_zeros_of_a_triangle() {
        for len in [1, 17, 203] {
            let (full, right) = (integers(len, len), integers(len, 111));
            let left = Mat::from_fn(len, len, |i, j| if j <= i { full[(i, j)] } else { 0.0 });
            let (mut by_columns, mut by_rows) = (Mat::zeros(len, 111), Mat::zeros(111, len));
            for out in [by_columns.as_mut(), by_rows.as_mut().transpose_mut()] {
                add_product(out, -1.0, [left.as_ref(), right.as_ref()], |rows| [WHOLE, 0..rows.end]).unwrap();
            }
            assert_eq!(by_columns, -(&left * &right));
            assert_eq!(by_rows.transpose(), by_columns);
        }
    }
}
