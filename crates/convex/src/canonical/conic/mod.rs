//! One cone program, and the checks that every answer to it must pass.
//!
//! ```text
//! minimize 1/2 x'Qx + q'x   subject to   Ax + s = b,   s in K
//! Qx + q + A'z = 0,   z in K*,   s'z = 0
//! ```

mod certificate;
mod scaling;

use std::sync::OnceLock;

use karush_core::Status;
use karush_core::dense::Vector;

use super::{Matrix, NO_LIMIT};
use crate::cones::Cones;
pub use certificate::ConeCertifier;
pub use scaling::ConeScaling;
pub(crate) use scaling::Expected;

/// One problem. Its data is finite, but for inequalities without a limit.
#[derive(Clone, Copy, Debug)]
pub struct ConeInstance<'a> {
    /// `K`.
    pub cones: &'a Cones,
    /// `Q`, symmetric, with both triangles stored.
    pub cost: &'a Matrix,
    /// `A`.
    pub rows: &'a Matrix,
    /// The linear cost.
    pub q: &'a Vector,
    /// The right-hand side.
    pub b: &'a Vector,
    /// The equilibration of `cost` and `rows`, computed on first use and shared as widely as they are.
    pub scaling: &'a OnceLock<ConeScaling>,
}

impl<'a> ConeInstance<'a> {
    /// The length of `x`.
    pub fn variables(&self) -> usize {
        self.cost.columns()
    }

    /// The equilibration of the matrices.
    pub fn scaling(&self) -> &'a ConeScaling {
        self.scaling.get_or_init(|| ConeScaling::new(self.cones, self.cost, self.rows))
    }

    /// Whether row `i` is an inequality without a limit.
    #[inline]
    pub fn is_unlimited(&self, i: usize) -> bool {
        self.b[i] >= NO_LIMIT && (self.cones.zero..self.cones.zero + self.cones.nonnegative).contains(&i)
    }

    /// Whether the slack of row `i` is `b_i` whatever the variables are.
    #[inline]
    pub(crate) fn is_constant(&self, i: usize) -> bool {
        self.scaling().unit_values[i] == 0.0 || self.is_unlimited(i)
    }
}

/// What a method found for one cone program.
#[derive(Clone, Debug, Default)]
pub struct ConeAnswer {
    /// How it ended.
    pub status: Status,
    /// The minimizer, or for an unbounded problem a direction of unlimited descent.
    pub x: Vector,
    /// The slacks, or for an unbounded problem their change along `x`.
    pub s: Vector,
    /// The multipliers, or for an infeasible problem a Farkas certificate.
    pub z: Vector,
    /// The objective, if solved.
    pub objective: f64,
    /// What [`ConeCertifier::judge`] gave.
    pub residual: f64,
    /// The steps taken.
    pub iterations: u32,
}

impl ConeAnswer {
    /// Its `x`, slack and dual.
    pub fn point(&self) -> [&[f64]; 3] {
        [&self.x, &self.s, &self.z]
    }

    /// Becomes the origin, not converged.
    pub fn reset(&mut self, instance: &ConeInstance<'_>) {
        self.x.reset(instance.variables(), 0.0);
        self.s.reset(instance.b.len(), 0.0);
        self.z.reset(instance.b.len(), 0.0);
        self.objective = 0.0;
        (self.status, self.residual, self.iterations) = (Status::NotConverged, f64::INFINITY, 0);
    }
}
