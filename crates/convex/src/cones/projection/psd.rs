//! The projection onto a semidefinite cone, which is its own dual.
//!
//! With `v = V diag(e) V'`, the dual takes the positive eigenvalues. The frame is `V`, which rotates `M` into
//! `V'MV`. The weight of entry `(i, j)` is the slope of `max(e, 0)` between `e_i` and `e_j` (Daleckii and
//! Krein). It divides only by eigenvalues of opposite signs, so repeated ones are harmless.

use std::f64::consts::FRAC_1_SQRT_2;

use faer::{MatMut, MatRef};
use karush_core::dense::vectorized;

use super::Split;
use crate::cones::eigen::Eigen;
use crate::cones::packing::{multiply, pack, unpack};
use crate::cones::triangle;

#[derive(Debug, Default)]
pub struct Scratch {
    matrix: Vec<f64>,
    product: Vec<f64>,
    eigen: Eigen,
}

/// The frame holds `V` by rows.
pub fn project(order: usize, v: &[f64], out: Split<'_>, scratch: &mut Scratch) {
    let Scratch { matrix, product, eigen } = scratch;
    let (mut matrix, mut roots) = (unpacked(order, v, matrix), square(order, product));
    if !eigen.decompose(matrix.as_ref()) {
        return [out.slack, out.dual, out.weights, out.frame]
            .into_iter()
            .for_each(|part| part.fill(f64::NAN));
    }
    for j in 0..order {
        let (high, vectors) = (eigen.values[j], eigen.vectors());
        let root = high.abs().sqrt();
        for i in 0..order {
            (out.frame[i * order + j], roots[(i, j)]) = (vectors[(i, j)], root * vectors[(i, j)]);
        }
        for (weight, &low) in out.weights[triangle(j)..triangle(j + 1)].iter_mut().zip(&eigen.values) {
            *weight = if high > 0.0 { high / (high - low.min(0.0)) } else { 0.0 };
        }
    }
    // Each part is a product of its own: as a difference, the smaller could be outside the cone.
    let (negative, positive) =
        roots.as_ref().split_at_col(eigen.values.partition_point(|&value| value <= 0.0));
    for (roots, part) in [(negative, out.slack), (positive, out.dual)] {
        multiply(matrix.as_mut(), roots, roots.transpose());
        pack(matrix.as_ref(), part);
    }
}

/// A few entries, as a column of a sparse matrix has, are rotated one by one.
pub fn rotate(order: usize, frame: &[f64], vector: &mut [f64], scratch: &mut Scratch) {
    let entries = vector.iter().filter(|entry| **entry != 0.0).count();
    if entries == 0 {
        return;
    }
    if entries > 1 + order / 8 {
        return congruence(MatRef::from_row_major_slice(frame, order, order), vector, scratch);
    }
    scratch.matrix.clear();
    scratch.matrix.extend_from_slice(vector);
    vector.fill(0.0);
    let row = |i: usize| &frame[i * order..][..order];
    for j in 0..order {
        let column = scratch.matrix[triangle(j)..triangle(j + 1)].iter().enumerate();
        for (i, entry) in column.filter(|(_, entry)| **entry != 0.0) {
            add_symmetric(if i == j { FRAC_1_SQRT_2 * entry } else { *entry }, row(i), row(j), vector);
        }
    }
    (0..order).for_each(|j| vector[triangle(j) + j] *= FRAC_1_SQRT_2);
}

pub fn rotate_back(order: usize, frame: &[f64], vector: &mut [f64], scratch: &mut Scratch) {
    congruence(MatRef::from_column_major_slice(frame, order, order), vector, scratch);
}

/// Adds the upper triangle of `weight (a b' + b a')`.
fn add_symmetric(weight: f64, a: &[f64], b: &[f64], out: &mut [f64]) {
    vectorized(
        #[inline(always)]
        || {
            for (j, (on_b, on_a)) in a.iter().zip(b).map(|(a, b)| (weight * a, weight * b)).enumerate() {
                let column = out[triangle(j)..triangle(j + 1)].iter_mut();
                column.zip(a.iter().zip(b)).for_each(|(out, (a, b))| *out += on_a * a + on_b * b);
            }
        },
    );
}

/// `M` becomes `V'MV`.
fn congruence(basis: MatRef<'_, f64>, vector: &mut [f64], scratch: &mut Scratch) {
    let order = basis.nrows();
    let (mut matrix, mut product) =
        (unpacked(order, vector, &mut scratch.matrix), square(order, &mut scratch.product));
    multiply(product.as_mut(), matrix.as_ref(), basis);
    multiply(matrix.as_mut(), basis.transpose(), product.as_ref());
    pack(matrix.as_ref(), vector);
}

fn square(order: usize, entries: &mut Vec<f64>) -> MatMut<'_, f64> {
    entries.resize(order * order, 0.0);
    MatMut::from_column_major_slice_mut(entries, order, order)
}

fn unpacked<'a>(order: usize, vector: &[f64], entries: &'a mut Vec<f64>) -> MatMut<'a, f64> {
    let mut matrix = square(order, entries);
    unpack(vector, matrix.as_mut());
    matrix
}
