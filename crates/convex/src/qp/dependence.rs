//! Equalities that are dependent but for the rounding of single-precision data.
//!
//! Met exactly, such a row would be a new constraint in the direction of its rounding errors, with a huge
//! multiplier. So it is moved, by no more than those errors, into the span of the others.

use karush_core::dense::{Table, Vector, dot, dots, rank_one_update};

/// The row-major `entries` with each row that is within `noise` of dependent made so, if there is any.
///
/// Gram-Schmidt on unit rows, always taking the longest remainder, leaves just those rows' distances.
pub fn made_exact(entries: &[f64], width: usize, noise: f64) -> Option<Vec<f64>> {
    let count = entries.len() / width;
    let (mut remainders, mut lengths) = (Table::zeros(count, width), Vec::with_capacity(count));
    for (i, row) in entries.chunks_exact(width).enumerate() {
        let length = row.iter().map(|entry| entry * entry).sum::<f64>().sqrt().max(f64::MIN_POSITIVE);
        remainders.row_mut(i).iter_mut().zip(row).for_each(|(unit, entry)| *unit = entry / length);
        lengths.push(length);
    }
    let (mut axis, mut overlaps) = (Vector::default(), Vector::default());
    for _ in 0..count {
        let squares = (0..count).map(|i| (i, dot(remainders.row(i), remainders.row(i))));
        let (pivot, square) = squares.max_by(|a, b| a.1.total_cmp(&b.1))?;
        if square <= noise * noise {
            let errors =
                (0..count).flat_map(|i| remainders.row(i)[..width].iter().zip(std::iter::repeat(lengths[i])));
            return Some(
                entries.iter().zip(errors).map(|(entry, (error, length))| entry - error * length).collect(),
            );
        }
        axis.assign(remainders.row(pivot));
        overlaps.reset(count, 0.0);
        dots(&mut overlaps, remainders.rows(), &axis);
        overlaps.iter_mut().for_each(|overlap| *overlap /= -square);
        rank_one_update(remainders.rows_mut(), &overlaps, &axis);
        remainders.row_mut(pivot).fill(0.0);
    }
    None
}
