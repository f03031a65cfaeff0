//! The cone of positive semidefinite matrices, under Nesterov and Todd's scaling.
//!
//! A matrix `R` takes both sides to one diagonal matrix `V`, and `G = R R'` takes `S` to `Z`:
//!
//! ```text
//! R' S R = V = inverse(R) Z inverse(R'),     inverse(H) X = G X G
//! ```
//!
//! `H` itself is never formed. Nor is `G` applied as it stands: its rounding would swamp the small eigenvalues
//! of `Z`, and that of its two factors does not.

use faer::{Mat, MatRef};
use karush_core::{Error, Result, interrupt};

use super::{Cone, Pair, search_fall};
use crate::cones::eigen::Eigen;
use crate::cones::membership::Cholesky;
use crate::cones::packing::{self, pack, unpack};
use crate::cones::triangle;
use crate::kkt::accumulate;

/// From this order on, a product takes long enough to check for an interrupt.
const LARGE: usize = 64;

#[derive(Debug)]
pub struct Semidefinite {
    order: usize,
    /// `R`.
    root: Mat<f64>,
    /// `inverse(R')`.
    inverse_root: Mat<f64>,
    /// `G`.
    pub stiffness: Mat<f64>,
    /// `V`.
    values: Vec<f64>,
    cholesky: Cholesky,
    work: [Mat<f64>; 3],
    rows: Vec<f64>,
    eigen: Eigen,
}

impl Semidefinite {
    pub fn new(order: usize) -> Self {
        let matrix = || Mat::zeros(order, order);
        Self {
            order,
            root: matrix(),
            inverse_root: matrix(),
            stiffness: matrix(),
            values: vec![0.0; order],
            cholesky: Cholesky::new(order),
            work: [matrix(), matrix(), matrix()],
            rows: vec![0.0; triangle(order)],
            eigen: Eigen::default(),
        }
    }

    /// With `Z = L L'` and `L' S L = U V^2 U'`, the root is `R = L U / sqrt(V)`, and `inverse(R') = S R / V`.
    /// A point that rounding has put outside gives NaN.
    pub fn linearize(&mut self, Pair { s, z }: Pair<'_>) -> Result<()> {
        let is_definite = self.cholesky.succeeds(z);
        let (lower, [slack, vectors, product]) = (&mut self.cholesky.factor, &mut self.work);
        (0..self.order).for_each(|j| lower.col_as_slice_mut(j)[..j].fill(0.0));
        unpack(s, slack.as_mut());
        multiply(product, slack.as_ref(), lower.as_ref())?;
        multiply(&mut self.root, lower.transpose(), product.as_ref())?;
        let is_inside = self.eigen.decompose(self.root.as_ref()) && is_definite;
        vectors.copy_from(self.eigen.vectors());
        for j in 0..self.order {
            self.values[j] = if is_inside { self.eigen.values[j].sqrt() } else { f64::NAN };
            let weight = 1.0 / self.values[j].sqrt();
            vectors.col_as_slice_mut(j).iter_mut().for_each(|entry| *entry *= weight);
        }
        multiply(&mut self.root, lower.as_ref(), vectors.as_ref())?;
        multiply(&mut self.inverse_root, product.as_ref(), vectors.as_ref())?;
        for j in 0..self.order {
            let weight = 1.0 / self.values[j];
            self.inverse_root.col_as_slice_mut(j).iter_mut().for_each(|entry| *entry *= weight);
        }
        multiply(&mut self.stiffness, self.root.as_ref(), self.root.transpose())
    }

    /// `out = inverse(H) vector`.
    pub fn stiffen(&mut self, vector: &[f64], out: &mut [f64]) -> Result<()> {
        let [matrix, _, spare] = &mut self.work;
        unpack(vector, matrix.as_mut());
        transform(matrix, self.root.as_ref(), spare)?;
        transform(matrix, self.root.transpose(), spare)?;
        pack(matrix.as_ref(), out);
        Ok(())
    }
}

impl Cone for Semidefinite {
    fn degree(&self) -> usize {
        self.order
    }

    /// `V o (dS + dZ) = mu I - V V - dS_trial o dZ_trial`, where the steps are scaled as `S` and `Z` are, and
    /// `A o B = (A B + B A) / 2`.
    fn offset(&mut self, point: Pair<'_>, trial: Pair<'_>, mu: f64, out: &mut [f64]) -> Result<()> {
        let [ds, dz, product] = &mut self.work;
        unpack(trial.s, ds.as_mut());
        unpack(trial.z, dz.as_mut());
        transform(ds, self.root.as_ref(), product)?;
        transform(dz, self.inverse_root.as_ref(), product)?;
        multiply(product, ds.as_ref(), dz.as_ref())?;
        // Packing takes the symmetric part.
        let values = &self.values;
        for (j, own) in values.iter().enumerate() {
            let column = product.col_as_slice_mut(j);
            column[j] -= mu;
            column.iter_mut().zip(values).for_each(|(entry, other)| *entry *= 2.0 / (own + other));
        }
        transform(product, self.inverse_root.transpose(), ds)?;
        pack(product.as_ref(), out);
        accumulate(out, 1.0, point.s);
        Ok(())
    }

    /// A few Cholesky factorizations cost less than the least eigenvalue.
    fn fall(&mut self, point: Pair<'_>, step: Pair<'_>, least: [f64; 2]) -> Result<[f64; 2]> {
        let mut fall = least[0].max(least[1]);
        for (point, step) in [(point.s, step.s), (point.z, step.z)] {
            fall = search_fall::<Error>(fall, |t| {
                check_interrupt(self.order)?;
                self.rows.iter_mut().zip(point.iter().zip(step)).for_each(|(out, (x, dx))| *out = t * x + dx);
                Ok(self.cholesky.succeeds(&self.rows))
            })?;
        }
        Ok([fall; 2])
    }
}

fn check_interrupt(order: usize) -> Result<()> {
    if order >= LARGE { interrupt::check() } else { Ok(()) }
}

fn multiply(out: &mut Mat<f64>, left: MatRef<'_, f64>, right: MatRef<'_, f64>) -> Result<()> {
    packing::multiply(out.as_mut(), left, right);
    check_interrupt(out.nrows())
}

/// `matrix = by' matrix by`.
fn transform(matrix: &mut Mat<f64>, by: MatRef<'_, f64>, spare: &mut Mat<f64>) -> Result<()> {
    multiply(spare, matrix.as_ref(), by)?;
    multiply(matrix, by.transpose(), spare.as_ref())
}
