//! Between a symmetric matrix and the rows of its semidefinite cone, and the product of two matrices.

use std::f64::consts::FRAC_1_SQRT_2;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::triangle;

/// Writes both triangles of the matrix that `rows` stand for.
pub fn unpack(rows: &[f64], mut matrix: MatMut<'_, f64>) {
    for j in 0..matrix.ncols() {
        let column = &rows[triangle(j)..=triangle(j) + j];
        for (i, entry) in column[..j].iter().enumerate() {
            let entry = entry * FRAC_1_SQRT_2;
            (matrix[(i, j)], matrix[(j, i)]) = (entry, entry);
        }
        matrix[(j, j)] = column[j];
    }
}

/// Writes the rows that stand for the symmetric part of `matrix`.
pub fn pack(matrix: MatRef<'_, f64>, rows: &mut [f64]) {
    for j in 0..matrix.ncols() {
        let column = &mut rows[triangle(j)..=triangle(j) + j];
        for (i, entry) in column[..j].iter_mut().enumerate() {
            *entry = (matrix[(i, j)] + matrix[(j, i)]) * FRAC_1_SQRT_2;
        }
        column[j] = matrix[(j, j)];
    }
}

/// `out = left * right`, which is square. At the smallest orders a loop is done before faer has chosen a kernel.
#[inline]
pub fn multiply(out: MatMut<'_, f64>, left: MatRef<'_, f64>, right: MatRef<'_, f64>) {
    match out.nrows() {
        2 => multiply_tiny::<2>(out, left, right),
        3 => multiply_tiny::<3>(out, left, right),
        4 => multiply_tiny::<4>(out, left, right),
        _ => matmul(out, Accum::Replace, left, right, 1.0, Par::Seq),
    }
}

fn multiply_tiny<const ORDER: usize>(
    mut out: MatMut<'_, f64>,
    left: MatRef<'_, f64>,
    right: MatRef<'_, f64>,
) {
    let mut columns = [[0.0; ORDER]; ORDER];
    for k in 0..left.ncols() {
        let own: [f64; ORDER] = std::array::from_fn(|i| left[(i, k)]);
        for (j, column) in columns.iter_mut().enumerate() {
            *column = std::array::from_fn(|i| column[i] + own[i] * right[(k, j)]);
        }
    }
    for (j, column) in columns.iter().enumerate() {
        (0..ORDER).for_each(|i| out[(i, j)] = column[i]);
    }
}
