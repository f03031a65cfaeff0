//! One QP in the form that every method takes, and the checks that every answer must pass.
//!
//! ```text
//! minimize    1/2 x'Qx + q'x + sum_j penalty_j max(0, v_j - upper_j)
//! subject to  lower <= v,  v_j <= upper_j where penalty_j is infinite,   v = (x, Cx)
//! ```
//!
//! A *constraint* is a variable's bounds or a row of `C`. Each has one signed multiplier `y_j`: positive
//! at its upper limit, negative at its lower one, so that `Qx + q + y_bounds + C'y_rows = 0`.
//! Vectors are padded to whole SIMD blocks; a padding constraint has infinite limits.

mod certificate;
mod conic;
mod matrix;
mod scaling;

use std::ops::Range;
use std::sync::OnceLock;

use karush_core::Status;
use karush_core::dense::{Vector, padded};

pub use certificate::{BLURRED, Certifier, NO_LIMIT, TOUCHING};
pub(crate) use conic::Expected;
pub use conic::{ConeAnswer, ConeCertifier, ConeInstance, ConeScaling};
pub use matrix::{Matrix, Pattern};
pub use scaling::Scaling;
pub(crate) use scaling::exponent;

/// The sizes of a problem, and where each constraint sits in a vector over all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sizes {
    /// The number of variables.
    pub variables: usize,
    /// The first rows of `C`. Their lower limits are infinite.
    pub inequalities: usize,
    /// The last rows of `C`.
    pub equalities: usize,
    /// Whether any variable may have a finite bound.
    pub bounded: bool,
}

impl Sizes {
    /// The rows of `C`.
    #[inline]
    pub fn rows(self) -> usize {
        self.inequalities + self.equalities
    }

    /// The constraint that is row 0 of `C`. Constraint `i` below `variables` is the bounds of `x_i`.
    #[inline]
    pub fn first_row(self) -> usize {
        padded(self.variables)
    }

    /// The constraints that are the equality rows.
    #[inline]
    pub fn equality_rows(self) -> Range<usize> {
        self.first_row() + self.inequalities..self.first_row() + self.rows()
    }

    /// The length of a vector over all constraints.
    #[inline]
    pub fn constraints(self) -> usize {
        self.first_row() + padded(self.rows())
    }

    /// The constraints that are not padding.
    #[inline]
    pub fn present(self) -> impl Iterator<Item = usize> {
        (0..self.variables).chain(self.first_row()..self.first_row() + self.rows())
    }

    /// The constraints that may have a finite limit.
    #[inline]
    pub fn limited(self) -> Range<usize> {
        if self.bounded { 0..self.constraints() } else { self.first_row()..self.constraints() }
    }
}

/// The vectors of a problem.
#[derive(Clone, Debug, Default)]
pub struct Vectors {
    /// The linear cost.
    pub q: Vector,
    /// Each constraint's lower limit, never above its upper one.
    pub lower: Vector,
    /// Each constraint's upper limit.
    pub upper: Vector,
    /// The price of exceeding each upper limit, which caps its multiplier. Only an inequality row's is finite.
    pub penalty: Vector,
}

impl Vectors {
    /// Becomes a problem with no cost and no limits.
    #[inline]
    pub fn reset(&mut self, sizes: Sizes) {
        self.q.reset(sizes.variables, 0.0);
        self.lower.reset(sizes.constraints(), f64::NEG_INFINITY);
        self.upper.reset(sizes.constraints(), f64::INFINITY);
        self.penalty.reset(sizes.constraints(), f64::INFINITY);
    }

    /// Becomes a copy of `other`. Allocates only to grow.
    pub fn assign(&mut self, other: &Self) {
        self.q.assign(&other.q);
        self.lower.assign(&other.lower);
        self.upper.assign(&other.upper);
        self.penalty.assign(&other.penalty);
    }
}

/// One problem.
#[derive(Clone, Copy, Debug)]
pub struct Instance<'a> {
    /// Its sizes.
    pub sizes: Sizes,
    /// `Q`, symmetric, with both triangles stored.
    pub cost: &'a Matrix,
    /// `C`.
    pub rows: &'a Matrix,
    /// Its vectors.
    pub vectors: &'a Vectors,
    /// The equilibration of `cost` and `rows`, computed on first use and shared as widely as they are.
    pub scaling: &'a OnceLock<Scaling>,
}

impl<'a> Instance<'a> {
    /// The equilibration of the matrices.
    pub fn scaling(&self) -> &'a Scaling {
        self.scaling.get_or_init(|| Scaling::new(self.sizes, self.cost, self.rows))
    }
}

/// How a constraint stands at a solution. The derivative keeps each as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(i8)]
pub enum Contact {
    /// On its lower limit.
    Lower = -1,
    /// Strictly within its limits.
    #[default]
    Free = 0,
    /// On its upper limit. An equality is always so.
    Upper = 1,
    /// Past its upper limit, with its multiplier at the penalty.
    Beyond = 2,
}

/// What a method found for one instance.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// How it ended.
    pub status: Status,
    /// The minimizer, or for an unbounded problem a direction of unlimited descent.
    pub x: Vector,
    /// The multipliers, or for an infeasible problem a Farkas certificate.
    pub y: Vector,
    /// How each constraint stands, if solved.
    pub contact: Vec<Contact>,
    /// `(x, Cx)`, if solved.
    pub values: Vector,
    /// The objective, penalties included, if solved.
    pub objective: f64,
    /// What [`Certifier::residual`] gave.
    pub residual: f64,
    /// The steps taken.
    pub iterations: u32,
}

impl Answer {
    /// Becomes the origin, not converged.
    #[inline]
    pub fn reset(&mut self, sizes: Sizes) {
        self.x.reset(sizes.variables, 0.0);
        self.y.reset(sizes.constraints(), 0.0);
        (self.status, self.residual, self.iterations) = (Status::NotConverged, f64::INFINITY, 0);
    }
}

/// What a method must reach, and may spend.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The largest residual that counts as solved.
    pub tol: f64,
    /// The most steps, or none for the method's own limit.
    pub max_iter: Option<u32>,
    /// The weight of a logarithmic barrier on every inequality and bound. Zero solves the problem itself.
    pub smooth: f64,
}

impl Settings {
    /// The residual at which a method stops refining.
    pub fn goal(&self) -> f64 {
        self.tol.min(1e-12)
    }

    /// The same, with `spent` steps fewer.
    pub fn after(&self, spent: u32) -> Self {
        Self { max_iter: self.max_iter.map(|most| most.saturating_sub(spent)), ..*self }
    }

    /// The share of the data that is only rounding, if `tol` is as loose as float32 needs. Rows that are
    /// dependent but for that much count as dependent: meeting them exactly would follow the noise.
    pub fn noise(&self) -> f64 {
        if self.tol >= 1e-6 { 1e-6 } else { 0.0 }
    }

    /// `Q` counts as convex if it is positive definite once each diagonal entry has grown by this much.
    /// That forgives the rounding in a product such as `L L'`, and no more.
    pub fn convexity_allowance(&self, diagonal: f64, largest_diagonal: f64) -> f64 {
        let share = (10.0 * self.tol).clamp(1e-10, 1e-5);
        share * (diagonal.abs() + 1e-7 * largest_diagonal) + f64::MIN_POSITIVE.sqrt()
    }
}
