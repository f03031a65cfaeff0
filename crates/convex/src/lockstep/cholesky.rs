//! Cholesky factors and Gram matrices of eight instances, stored row by row.
//!
//! Rows are taken a band at a time, so that each load of another row serves them all.

use crate::lanes::{Lanes, Mask, across_lanes_only};

/// The rows in a band. A matrix has a whole number of them.
pub const BAND: usize = 4;

/// Zeros for at least this many rows.
pub fn zeros(rows: usize, width: usize) -> Vec<Lanes> {
    vec![Lanes::ZERO; rows.next_multiple_of(BAND) * width]
}

/// Overwrites the lower triangle of the first `width` rows with `L`, its diagonal inverted, and each later row
/// `c` with `L^-1 c`. Unknown `j` is dropped in the lanes that `keep(j, pivot, diagonal entry)` leaves out.
#[inline(always)]
pub fn factor(matrix: &mut [Lanes], width: usize, mut keep: impl FnMut(usize, Lanes, Lanes) -> Mask) {
    for first in (0..matrix.len() / width.max(1)).step_by(BAND) {
        for j in 0..width.min(first + BAND) {
            let sums = band_dots(&matrix[first * width..], width, &matrix[j * width..][..j]);
            if j >= first {
                let (entry, pivot) = (matrix[j * width + j], matrix[j * width + j] - sums[j - first]);
                matrix[j * width + j] = (Lanes::ONE / pivot.sqrt()).only(keep(j, pivot, entry));
            }
            let inverse = matrix[j * width + j];
            for (i, sum) in (first..).zip(sums) {
                if i > j {
                    matrix[i * width + j] = (matrix[i * width + j] - sum) * inverse;
                }
            }
        }
    }
}

/// Overwrites `vector` with `L^-T vector`.
#[inline(always)]
pub fn substitute_back(factor: &[Lanes], vector: &mut [Lanes]) {
    let width = vector.len();
    for i in (0..width).rev() {
        let value = vector[i] * factor[i * width + i];
        vector[i] = value;
        for (out, &entry) in vector[..i].iter_mut().zip(&factor[i * width..]) {
            across_lanes_only();
            *out = *out - entry * value;
        }
    }
}

/// Writes the lower triangle of the inner products of `rows`, as far as `out` has rows and columns.
#[inline(always)]
pub fn gram(rows: &[Lanes], width: usize, out: &mut [Lanes], columns: usize) {
    for (first, band) in (0..).step_by(BAND).zip(out.chunks_exact_mut(BAND * columns.max(1))) {
        for j in 0..columns.min(first + BAND) {
            let sums = band_dots(&rows[first * width..], width, &rows[j * width..][..width]);
            for (i, sum) in sums.into_iter().enumerate() {
                band[i * columns + j] = sum;
            }
        }
    }
}

/// The inner products of `vector` with the starts of the first rows of `band`.
#[inline(always)]
fn band_dots(band: &[Lanes], width: usize, vector: &[Lanes]) -> [Lanes; BAND] {
    let len = vector.len();
    let rows = [&band[..len], &band[width..][..len], &band[2 * width..][..len], &band[3 * width..][..len]];
    let mut sums = [Lanes::ZERO; BAND];
    for (k, &entry) in vector.iter().enumerate() {
        across_lanes_only();
        for i in 0..BAND {
            sums[i] = sums[i] + rows[i][k] * entry;
        }
    }
    sums
}
