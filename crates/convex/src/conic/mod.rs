//! A batch of cone programs as the caller states it.
//!
//! Without its cones, such a batch has the inputs and the Lagrangian of a QP with equalities `Ax = b`.
//! So that QP's code checks the shapes, finds the sparsity and sums the gradients.

mod conditions;
mod derivative;
mod fill;
mod focus;
mod linear;
mod newton;
mod polish;
mod polyhedral;
mod rotated;
mod sensitivity;
mod shared;
mod solve;
mod solver;
mod splitting;
mod terms;

use karush_core::{Result, Status, require};
use ndarray::{ArrayBase, ArrayD, ArrayViewD, Dimension};

use crate::canonical::Settings;
use crate::cones::Cones;
use crate::qp::data::Data;
use crate::qp::{Cache, Operand, Options, Parts, Qp};

/// One `M` for each matrix of a cone program and one `V` for each vector.
#[derive(Clone, Debug, Default)]
#[allow(non_snake_case, reason = "the letters of the mathematics")]
pub struct ConeParts<M, V = M> {
    /// The quadratic cost, `(.., n, n)`. Only its symmetric part counts. Without it the cost is linear.
    pub Q: M,
    /// The linear cost, `(.., n)`.
    pub q: V,
    /// The rows, `(.., m, n)`, in the order of the cones.
    pub A: M,
    /// Their right-hand sides, `(.., m)`. Infinity switches a row of the nonnegative cone off.
    pub b: V,
}

impl<T> From<[T; 4]> for ConeParts<T> {
    /// From the order of the fields.
    fn from([cost, q, rows, b]: [T; 4]) -> Self {
        Self { Q: cost, q, A: rows, b }
    }
}

impl<M: Default, V: Default> From<ConeParts<M, V>> for Parts<M, V> {
    fn from(parts: ConeParts<M, V>) -> Self {
        Self { Q: parts.Q, q: parts.q, A: parts.A, b: parts.b, ..Self::default() }
    }
}

/// A batch of problems: minimize `1/2 x'Qx + q'x` subject to `Ax + s = b` with `s` in the cones.
///
/// Leading axes are batch axes, and broadcast. An input without them is shared, and its work is done once.
#[derive(Clone, Debug)]
pub struct ConeProgram<'a> {
    /// The arrays. Only `Q` may be absent.
    pub parts: ConeParts<Option<Operand<'a>>, Option<ArrayViewD<'a, f64>>>,
    /// The cones, which the whole batch shares.
    pub cones: &'a Cones,
    /// How to solve. Smoothing is refused.
    pub options: Options,
    /// The `x`, the slack and the dual of a nearby problem, to start from.
    pub warm: Option<[ArrayViewD<'a, f64>; 3]>,
    /// Keeps the work on shared matrices between calls.
    pub cache: Option<&'a Cache>,
}

impl<'a> ConeProgram<'a> {
    /// The problem with linear cost `q`, in which `limits - rows x` lies in the cones.
    pub fn new(
        q: &'a ArrayBase<impl ndarray::Data<Elem = f64>, impl Dimension>,
        rows: impl Into<Operand<'a>>,
        limits: &'a ArrayBase<impl ndarray::Data<Elem = f64>, impl Dimension>,
        cones: &'a Cones,
    ) -> Self {
        let (q, b) = (Some(q.view().into_dyn()), Some(limits.view().into_dyn()));
        let parts = ConeParts { Q: None, q, A: Some(rows.into()), b };
        Self { parts, cones, options: Options::default(), warm: None, cache: None }
    }

    /// Adds `1/2 x'Qx` to the cost.
    pub fn quadratic(mut self, cost: impl Into<Operand<'a>>) -> Self {
        self.parts.Q = Some(cost.into());
        self
    }

    /// Starts from `previous`.
    pub fn warm(self, previous: &'a ConeSolution) -> Self {
        Self { warm: Some([&previous.x, &previous.slack, &previous.dual].map(|array| array.view())), ..self }
    }

    /// Keeps the work on shared matrices in `cache`, for later solves and for the derivative.
    pub fn cached(self, cache: &'a Cache) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Replaces the options.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// The same arrays, with every row an equality.
    fn without_cones(&self) -> Qp<'a> {
        Qp { parts: self.parts.clone().into(), options: self.options, warm: None, cache: self.cache }
    }

    /// Checks the arrays of [`ConeProgram::without_cones`], the cones and the options.
    fn check<'q>(&self, plain: &'q Qp<'_>) -> Result<(Data<'q>, Settings)> {
        self.cones.check()?;
        require!(self.parts.A.is_some() && self.parts.b.is_some(), "A and b are required");
        require!(self.options.smooth == 0.0, "a cone program cannot be smoothed");
        let (data, needed) = (Data::new(plain)?, self.cones.rows());
        let given = data.dims.equalities;
        require!(given == needed, "A has {given} rows, but the cones have {needed}");
        Ok((data, self.options.settings()?))
    }
}

/// The solutions of a [`ConeProgram`]. Every array leads with the batch's axes.
#[derive(Clone, Debug)]
pub struct ConeSolution {
    /// The minimizers.
    pub x: ArrayD<f64>,
    /// The objective at `x`.
    pub value: ArrayD<f64>,
    /// `b - Ax`, which is in the cones.
    pub slack: ArrayD<f64>,
    /// The multipliers. They are in the dual cones and orthogonal to the slack, and `Qx + q + A'dual = 0`.
    pub dual: ArrayD<f64>,
    /// How each instance ended.
    pub status: ArrayD<Status>,
    /// The largest relative error in the optimality conditions.
    pub residual: ArrayD<f64>,
    /// The steps taken.
    pub iterations: ArrayD<u32>,
    /// The name of the method that ran.
    pub method: &'static str,
    /// The proofs, if any instance is infeasible or unbounded.
    pub certificate: Option<crate::qp::Certificate<ArrayD<f64>>>,
}

impl ConeSolution {
    /// Whether every instance was solved.
    pub fn ok(&self) -> bool {
        self.status.iter().all(|status| *status == Status::Solved)
    }

    /// What a derivative needs of it.
    pub fn point(&self) -> ConePoint<'_> {
        let [x, slack, dual] = [&self.x, &self.slack, &self.dual].map(|array| array.view());
        ConePoint { x, slack, dual, status: self.status.view() }
    }
}

/// One `T` for each differentiable output.
#[derive(Clone, Debug, Default)]
pub struct ConeOutputs<T> {
    /// For the minimizers.
    pub x: T,
    /// For the optimal values.
    pub value: T,
    /// For the slacks.
    pub slack: T,
    /// For the multipliers.
    pub dual: T,
}

/// A solution as plain arrays, at which to differentiate.
#[derive(Clone, Debug)]
pub struct ConePoint<'a> {
    /// The minimizers.
    pub x: ArrayViewD<'a, f64>,
    /// The slacks.
    pub slack: ArrayViewD<'a, f64>,
    /// The multipliers.
    pub dual: ArrayViewD<'a, f64>,
    /// An instance that is not solved has no derivative, and contributes zero.
    pub status: ArrayViewD<'a, Status>,
}
