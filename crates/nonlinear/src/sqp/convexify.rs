//! A positive definite stand-in for the Hessian `H` of the Lagrangian.
//!
//! ```text
//! B = H + stiffness N'N + shift I
//! ```
//!
//! The rows of `N` are the unit normals of the active constraints and bounds. Stiffening along them leaves
//! Newton's step as it is while they stay active, and near a strict minimum it is enough. So it is tried
//! first.

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, Par};
use ndarray::Array2;

use crate::answer::Answer;
use crate::local::{Local, largest};

/// In units of the largest entry of `H`.
const STIFFNESSES: [f64; 4] = [0.0, 1.0, 30.0, 1000.0];
/// The one used when a shift is needed anyway.
const MODERATE: f64 = STIFFNESSES[2];

pub struct Convexified {
    pub matrix: Array2<f64>,
    pub stiffness: f64,
    pub shift: f64,
}

/// `shift` is at least `damping`, and at least twice what definiteness needs.
pub fn convexify(local: &Local, answer: &Answer, damping: f64) -> Convexified {
    let (unit, normals, variables) =
        (largest(&local.hessian), normal_products(local, answer), answer.y.len());
    let entry = |i: usize, j: usize, stiffness: f64, shift: f64| {
        (local.hessian[[i, j]] + local.hessian[[j, i]]) / 2.0
            + stiffness * normals[(i, j)]
            + if i == j { shift } else { 0.0 }
    };
    let definite = |&(stiffness, shift): &(f64, f64)| {
        is_definite(Mat::from_fn(variables, variables, |i, j| entry(i, j, stiffness, shift / 2.0)))
    };
    let stiffened = STIFFNESSES.map(|stiffness| (stiffness * unit, damping));
    // By Gershgorin's theorem this shift is always enough.
    let ample = (4.0 * variables as f64 * unit).max(damping);
    let shifts = std::iter::successors(Some((4.0 * damping).max(1e-6 * unit)), |shift| Some(4.0 * shift));
    let shifted = shifts.take_while(|&shift| shift < ample).map(|shift| (MODERATE * unit, shift));
    let (stiffness, shift) = stiffened.into_iter().chain(shifted).find(definite).unwrap_or((0.0, ample));
    let matrix =
        Array2::from_shape_fn((variables, variables), |(i, j)| entry(i.max(j), i.min(j), stiffness, shift));
    Convexified { matrix, stiffness, shift }
}

/// Whether constraint `row` is among the normals.
pub fn is_active(local: &Local, answer: &Answer, row: usize) -> bool {
    row < local.family.equalities() || answer.multipliers[row] > 0.0
}

/// `N'N`.
fn normal_products(local: &Local, answer: &Answer) -> Mat<f64> {
    let rows =
        local.jacobian.rows().into_iter().enumerate().filter(|(row, _)| is_active(local, answer, *row));
    let rows: Vec<_> = rows.map(|(_, row)| (row, row.dot(&row).sqrt().max(f64::MIN_POSITIVE))).collect();
    let normals = Mat::from_fn(answer.y.len(), rows.len(), |j, i| rows[i].0[j] / rows[i].1);
    let held = |i: usize, j: usize| f64::from(i == j && answer.bound_multipliers[i] != 0.0);
    let mut products = Mat::from_fn(answer.y.len(), answer.y.len(), held);
    matmul(&mut products, Accum::Add, &normals, normals.transpose(), 1.0, Par::Seq);
    products
}

fn is_definite(mut matrix: Mat<f64>) -> bool {
    let mut memory =
        MemBuffer::new(cholesky_in_place_scratch::<f64>(matrix.nrows(), Par::Seq, Default::default()));
    let stack = MemStack::new(&mut memory);
    cholesky_in_place(matrix.as_mut(), Default::default(), Par::Seq, stack, Default::default()).is_ok()
}
