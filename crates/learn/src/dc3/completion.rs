//! Completion: the equalities `c(y) = 0` as a map from the free variables to all of them.
//!
//! Let `B` and `N` be the columns of their Jacobian for the completed variables and for the free ones.
//! Newton's method on `B` finds the completed variables, and the implicit function theorem says how they move:
//!
//! ```text
//! dy = Z dz,    Z = [ -inv(B) N ] W
//!                   [     I     ]
//! ```
//!
//! `z` measures each free variable in its width `W`.

use std::rc::Rc;

use faer::linalg::solvers::{PartialPivLu, Solve};
use faer::{Col, Mat};
use karush_core::dense::Table;
use karush_core::{Result, interrupt};
use karush_expr::{Family, Instances, Probe, ProductProbe};

use super::partition::Partition;
use crate::probing::move_to_start;
use crate::statistics::largest;

/// Newton's method ends at a step of this relative size.
const CONVERGED: f64 = 1e-11;
/// Below this size, a step that is no shorter than the last is rounding.
const ROUNDING: f64 = 1e-7;
/// `B` is factored again unless each step is this many times shorter than the last.
const CONTRACTION: f64 = 3.0;
/// The most factorizations in one completion.
const FACTORIZATIONS: usize = 8;

/// The factors of `B` at some point. There are none if nothing is completed.
#[derive(Clone, Default)]
pub struct Basis(Option<Rc<PartialPivLu<f64>>>);

/// Completes the points of one instance at a time.
pub struct Completion<'f> {
    pub family: &'f Family,
    pub partition: &'f Partition,
    pub probe: Probe<'f>,
    jacobian: Table,
    latest: Basis,
}

impl<'f> Completion<'f> {
    pub fn new(family: &'f Family, partition: &'f Partition) -> Self {
        let rows = if partition.rows.is_empty() { 0 } else { family.constraints() };
        let (probe, jacobian) = (Probe::new(family), Table::zeros(rows, family.variables()));
        Self { family, partition, probe, jacobian, latest: Basis::default() }
    }

    /// Turns to `instance`. Gives its start, and the basis there.
    pub fn load(&mut self, instances: &Instances, instance: usize) -> Result<(Vec<f64>, Basis)> {
        Ok((move_to_start(&mut self.probe, instances, &[instance]), self.factor()?))
    }

    /// Solves for the completed variables in `y`, given the basis at a point nearby. On success the probe is
    /// at `y`, and the result is the basis there.
    pub fn complete(&mut self, y: &mut [f64], near: &Basis) -> Result<Option<Basis>> {
        let (mut basis, mut factored, mut before) = (near.clone(), 0, f64::INFINITY);
        loop {
            self.probe.move_to(y);
            let (mut step, mut size) = self.newton_step(y, &basis);
            if size <= CONVERGED || (before <= size && size <= ROUNDING) {
                return Ok(Some(if self.family.has_linear_equalities() { basis } else { self.factor()? }));
            }
            if size.is_nan() || CONTRACTION * size >= before {
                (basis, factored) = (self.factor()?, factored + 1);
                (step, size) = self.newton_step(y, &basis);
            }
            if !size.is_finite() || factored > FACTORIZATIONS {
                return Ok(None);
            }
            self.partition.completed.iter().zip(step.iter()).for_each(|(&j, step)| y[j] -= step);
            before = size;
        }
    }

    /// `Z' gradient`. It also writes, among `multipliers`, those of the completing rows that make
    /// `gradient + J' multipliers` vanish at the completed variables.
    pub fn reduce(&mut self, basis: &Basis, gradient: &[f64], multipliers: &mut [f64]) -> Vec<f64> {
        let Partition { rows, completed, free } = self.partition;
        let Some(factors) = &basis.0 else {
            return free.iter().map(|free| free.width * gradient[free.index]).collect();
        };
        let mut solved = Col::from_fn(rows.len(), |k| -gradient[completed[k]]);
        factors.solve_transpose_in_place(&mut solved);
        let mut own = vec![0.0; multipliers.len()];
        rows.iter().zip(solved.iter()).for_each(|(&i, &entry)| (own[i], multipliers[i]) = (entry, entry));
        let pulled = self.probe.constraint_gradient(&own).lane(0);
        free.iter().map(|free| free.width * (gradient[free.index] + pulled[free.index])).collect()
    }

    /// `Z direction`, where `products` is.
    pub fn tangent(&self, products: &mut ProductProbe, basis: &Basis, direction: &[f64]) -> Vec<f64> {
        let mut tangent = vec![0.0; self.family.variables()];
        self.partition
            .free
            .iter()
            .zip(direction)
            .for_each(|(free, entry)| tangent[free.index] = free.width * entry);
        if basis.0.is_some() {
            let solved = solve(basis, self.partition, products.change(&tangent).lane(0));
            self.partition.completed.iter().zip(solved.iter()).for_each(|(&j, entry)| tangent[j] = -entry);
        }
        tangent
    }

    /// `inv(B) c`, and its size relative to `y`.
    fn newton_step(&mut self, y: &[f64], basis: &Basis) -> (Col<f64>, f64) {
        let step = solve(basis, self.partition, self.probe.constraints().lane(0));
        let size = largest(step.iter().map(|entry| entry.abs()));
        (step, size / (1.0 + largest(y.iter().map(|entry| entry.abs()))))
    }

    /// The basis where the probe is. An unchanged Jacobian is not factored again.
    fn factor(&mut self) -> Result<Basis> {
        interrupt::check()?;
        let Partition { rows, completed, .. } = self.partition;
        if !rows.is_empty() && self.probe.jacobian(&mut self.jacobian)? {
            let block = Mat::from_fn(rows.len(), rows.len(), |i, j| self.jacobian.row(rows[i])[completed[j]]);
            self.latest = Basis(Some(Rc::new(block.partial_piv_lu())));
        }
        Ok(self.latest.clone())
    }
}

/// `inv(B)` times the completing rows of `values`.
fn solve(basis: &Basis, partition: &Partition, values: &[f64]) -> Col<f64> {
    let mut solved = Col::from_fn(partition.rows.len(), |k| values[partition.rows[k]]);
    basis.0.iter().for_each(|factors| factors.solve_in_place(&mut solved));
    solved
}
