//! A batch of QPs as the caller states it.

mod cache;
pub(crate) mod data;
mod dependence;
pub(crate) mod derivative;
mod groups;
pub(crate) mod load;
mod method;
mod piece;
mod shared;
mod solution;
mod solve;
mod solver;
pub(crate) mod structure;

use ndarray::{ArrayBase, ArrayViewD, Data, Dimension};

use karush_core::{OnFailure, Result, require};

use crate::canonical::Settings;
pub use cache::{Cache, Reuse};
pub use derivative::{Cotangent, Gradients, Tangent};
use solution::contact;
pub use solution::{Certificate, Outputs, Point, QpSolution};

/// One `M` for each matrix of a QP and one `V` for each vector.
#[derive(Clone, Debug, Default)]
#[allow(non_snake_case, reason = "the letters of the mathematics")]
pub struct Parts<M, V = M> {
    /// The quadratic cost, `(.., n, n)`. Only its symmetric part counts. Without it the problem is an LP.
    pub Q: M,
    /// The linear cost, `(.., n)`.
    pub q: V,
    /// The inequality rows, `(.., m, n)`.
    pub G: M,
    /// Their limits, `(.., m)`. An infinite one switches its row off.
    pub h: V,
    /// The equality rows, `(.., p, n)`.
    pub A: M,
    /// Their right-hand sides, `(.., p)`.
    pub b: V,
    /// Lower bounds, `(.., n)` or a scalar.
    pub lb: V,
    /// Upper bounds, `(.., n)` or a scalar.
    pub ub: V,
    /// The price per unit of violating each inequality row, `(.., m)` or a scalar. Infinite for a hard row.
    pub soft: V,
}

impl<T> From<[T; 9]> for Parts<T> {
    /// From the order of the fields.
    #[allow(non_snake_case)]
    fn from([Q, q, G, h, A, b, lb, ub, soft]: [T; 9]) -> Self {
        Self { Q, q, G, h, A, b, lb, ub, soft }
    }
}

impl<T> From<Parts<T>> for [T; 9] {
    fn from(parts: Parts<T>) -> Self {
        [parts.Q, parts.q, parts.G, parts.h, parts.A, parts.b, parts.lb, parts.ub, parts.soft]
    }
}

/// A matrix input.
#[derive(Clone, Debug)]
pub enum Operand<'a> {
    /// Every entry, in the last two axes.
    Dense(ArrayViewD<'a, f64>),
    /// Values, in the last axis, on a pattern that the batch shares. Their gradient is on the same pattern.
    Sparse(Coordinates<'a>, ArrayViewD<'a, f64>),
}

impl Operand<'_> {
    /// The same matrix, for as long as this one is borrowed.
    pub(crate) fn view(&self) -> Operand<'_> {
        match self {
            Self::Dense(array) => Operand::Dense(array.view()),
            Self::Sparse(pattern, values) => Operand::Sparse(*pattern, values.view()),
        }
    }
}

/// Where the values of a sparse matrix go. Values at a repeated position add up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Coordinates<'a> {
    /// The numbers of rows and columns.
    pub shape: [usize; 2],
    /// The row of each value.
    pub rows: &'a [usize],
    /// The column of each value.
    pub columns: &'a [usize],
}

impl<'a, S: Data<Elem = f64>, D: Dimension> From<&'a ArrayBase<S, D>> for Operand<'a> {
    fn from(array: &'a ArrayBase<S, D>) -> Self {
        Self::Dense(array.view().into_dyn())
    }
}

/// How to solve.
#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// The largest relative error in the optimality conditions that counts as solved.
    pub tol: f64,
    /// The most steps for one instance. By default it grows with the problem.
    pub max_iter: Option<u32>,
    /// If positive, the weight of a logarithmic barrier on every inequality and bound, which makes the
    /// solution a smooth function of the inputs.
    pub smooth: f64,
    /// What to do about instances that are not solved.
    pub on_failure: OnFailure,
}

impl Default for Options {
    fn default() -> Self {
        Self { tol: 1e-8, max_iter: None, smooth: 0.0, on_failure: OnFailure::Raise }
    }
}

impl Options {
    pub(crate) fn settings(&self) -> Result<Settings> {
        let Self { tol, max_iter, smooth, .. } = *self;
        require!(tol > 0.0 && tol < 1.0, "tol must be between 0 and 1, not {tol}");
        require!(smooth >= 0.0 && smooth.is_finite(), "smooth must be zero or positive, not {smooth}");
        Ok(Settings { tol, max_iter, smooth })
    }
}

/// A batch of problems: minimize `1/2 x'Qx + q'x` subject to `Gx <= h`, `Ax = b` and `lb <= x <= ub`.
///
/// Leading axes are batch axes, and broadcast. An input without them is shared, and its work is done once.
#[derive(Clone, Debug, Default)]
pub struct Qp<'a> {
    /// The arrays. Only `q` is required.
    pub parts: Parts<Option<Operand<'a>>, Option<ArrayViewD<'a, f64>>>,
    /// How to solve.
    pub options: Options,
    /// The [`QpSolution::contact`] of a nearby problem, to start from.
    pub warm: Option<ArrayViewD<'a, i8>>,
    /// Keeps the work on shared matrices between calls.
    pub cache: Option<&'a Cache>,
}

impl<'a> Qp<'a> {
    /// The problem with linear cost `q` and nothing else.
    pub fn new<S: Data<Elem = f64>, D: Dimension>(q: &'a ArrayBase<S, D>) -> Self {
        Self { parts: Parts { q: Some(q.view().into_dyn()), ..Parts::default() }, ..Self::default() }
    }

    /// Adds `1/2 x'Qx` to the cost.
    pub fn quadratic(mut self, cost: impl Into<Operand<'a>>) -> Self {
        self.parts.Q = Some(cost.into());
        self
    }

    /// Requires `rows x <= limits`.
    pub fn inequalities<S: Data<Elem = f64>, D: Dimension>(
        mut self,
        rows: impl Into<Operand<'a>>,
        limits: &'a ArrayBase<S, D>,
    ) -> Self {
        (self.parts.G, self.parts.h) = (Some(rows.into()), Some(limits.view().into_dyn()));
        self
    }

    /// Requires `rows x = targets`.
    pub fn equalities<S: Data<Elem = f64>, D: Dimension>(
        mut self,
        rows: impl Into<Operand<'a>>,
        targets: &'a ArrayBase<S, D>,
    ) -> Self {
        (self.parts.A, self.parts.b) = (Some(rows.into()), Some(targets.view().into_dyn()));
        self
    }

    /// Requires `lower <= x <= upper`. Entries may be infinite.
    pub fn bounds<S: Data<Elem = f64>, D: Dimension>(
        mut self,
        lower: &'a ArrayBase<S, D>,
        upper: &'a ArrayBase<S, D>,
    ) -> Self {
        (self.parts.lb, self.parts.ub) = (Some(lower.view().into_dyn()), Some(upper.view().into_dyn()));
        self
    }

    /// Starts from the constraints that were active in `previous`.
    pub fn warm(self, previous: &'a QpSolution) -> Self {
        Self { warm: Some(previous.contact.view()), ..self }
    }

    /// Keeps the work on shared matrices in `cache`, for later solves and for the derivative.
    pub fn cached(self, cache: &'a Cache) -> Self {
        Self { cache: Some(cache), ..self }
    }

    /// Replaces the options.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }
}
