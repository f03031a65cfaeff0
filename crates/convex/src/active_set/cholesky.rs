//! The inverse of a Cholesky factor, in place.
//!
//! The row operations that turn `H` into its Cholesky factor `U` turn the identity into `J = U^-T`, for which
//! `J H J' = I`. The two are triangular on opposite sides, so they share the table: a finished row `k` holds `J` up
//! to column `k` and `U` after it, and each entry of `U` is cleared once it has been used.
//!
//! ```text
//! row_i = (row_i - sum_{k < i} U_ki row_k) / sqrt(pivot_i)
//! ```

use std::ops::Range;

use karush_core::Result;
use karush_core::dense::{BLOCK, Table, WHOLE, across_lanes_only, add_product, combine, vectorized};

/// Rows are eliminated in panels of this many, so that most of the work is a matrix product.
pub const PANEL: usize = 2 * BLOCK;
/// This many are updated at once from all the earlier ones, which are then read that much less often.
const WIDE: usize = 8 * PANEL;

/// Overwrites a symmetric `table` with `J`, as far as the first pivot `i` that does not exceed `least(i)`.
/// Returns the number of rows before that. If it is not all, they are right only up to the diagonal.
pub fn invert_root(table: &mut Table, least: impl Fn(usize) -> f64, spare: &mut Table) -> Result<usize> {
    let len = table.rows().len();
    for wide in (0..len).step_by(WIDE).map(|first| first..len.min(first + WIDE)) {
        update(table, 0..wide.start, wide.clone(), spare)?;
        for panel in wide.clone().step_by(PANEL).map(|first| first..len.min(first + PANEL)) {
            update(table, wide.start..panel.start, panel.clone(), spare)?;
            if let Some(failed) = panel.clone().find(|&i| !eliminate(table, panel.start, i, least(i))) {
                return Ok(failed);
            }
        }
    }
    Ok(len)
}

/// Subtracts the finished rows `done` from the rows `next`, which follow them.
#[inline]
fn update(table: &mut Table, done: Range<usize>, next: Range<usize>, weights: &mut Table) -> Result<()> {
    if done.is_empty() {
        return Ok(());
    }
    weights.resize(done.len(), next.len());
    for k in done.clone() {
        weights.row_mut(k - done.start)[..next.len()].copy_from_slice(&table.row(k)[next.clone()]);
    }
    next.clone().for_each(|i| table.row_mut(i)[done.clone()].fill(0.0));
    let (finished, mut rows) = table.split(next.clone());
    let factors = [finished.slice(done.clone()).as_faer().transpose(), weights.rows().as_faer()];
    // Row `k` is zero between its diagonal and `next`.
    add_product(rows.as_faer().transpose_mut(), -1.0, factors, |columns| {
        let first = if columns.end <= next.start { columns.start.saturating_sub(done.start) } else { 0 };
        [WHOLE, first..done.len()]
    })?;
    done.for_each(|k| table.row_mut(k)[next.clone()].fill(0.0));
    Ok(())
}

/// Finishes row `i` of the panel that starts at `first`. False unless its pivot exceeds `least`.
#[inline]
fn eliminate(table: &mut Table, first: usize, i: usize, least: f64) -> bool {
    let mut weights = [0.0; PANEL];
    for k in first..i {
        weights[k - first] = -table.row(k)[i];
        table.row_mut(i)[k] = 0.0;
    }
    let (finished, mut rest) = table.split(i..i + 1);
    let row = rest.row(0);
    combine(row, finished.slice(first..i), &weights);
    let pivot = std::mem::replace(&mut row[i], 1.0);
    if !(pivot > least && pivot.is_finite()) {
        return false;
    }
    let scale = 1.0 / pivot.sqrt();
    vectorized(
        #[inline(always)]
        move || {
            for block in row.as_chunks_mut::<BLOCK>().0 {
                across_lanes_only();
                *block = block.map(|entry| entry * scale);
            }
        },
    );
    (first..i).for_each(|k| table.row_mut(k)[i] = 0.0);
    true
}
