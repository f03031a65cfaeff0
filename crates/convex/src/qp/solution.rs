//! What solving a batch of QPs gives, and what its derivatives take of that.

use karush_core::{Dual, Solution, Status};
use ndarray::{ArrayD, ArrayViewD};

/// The solutions of a [`Qp`](super::Qp). It dereferences to the [`Solution`] that every solver returns.
#[derive(Clone, Debug)]
pub struct QpSolution {
    /// The minimizers, multipliers and statuses.
    pub solution: Solution,
    /// By how much each inequality row is violated, `(.., m)`. Zero on hard rows.
    pub violation: ArrayD<f64>,
    /// How each inequality row, then each given lower bound, then each given upper bound stands:
    /// 0 if slack, 1 if active, 2 if violated at a price, 3 if smoothed.
    pub contact: ArrayD<i8>,
    /// The proofs, if any instance is infeasible or unbounded.
    pub certificate: Option<Certificate>,
}

impl std::ops::Deref for QpSolution {
    type Target = Solution;

    fn deref(&self) -> &Solution {
        &self.solution
    }
}

impl QpSolution {
    /// What a derivative needs of it.
    pub fn point(&self) -> Point<'_> {
        let dual = self.dual.as_ref().map(|array| Some(array.view()));
        let outputs =
            Outputs { x: Some(self.x.view()), value: None, dual, violation: Some(self.violation.view()) };
        Point { outputs, contact: self.contact.view(), status: self.status.view() }
    }
}

/// Why instances have no solution. Entries are zero for the other instances.
#[derive(Clone, Debug)]
pub struct Certificate<D = Dual> {
    /// For an unbounded instance, a direction along which the objective falls without limit.
    pub x: ArrayD<f64>,
    /// For an infeasible instance, multipliers that add the constraints up to `0 <= a negative number`.
    pub dual: D,
}

impl<D> Certificate<D> {
    /// The proofs that failed instances left in their outputs. `dual` applies its argument to the multipliers.
    pub(crate) fn new(
        status: &ArrayD<Status>,
        x: &ArrayD<f64>,
        dual: impl FnOnce(&dyn Fn(&ArrayD<f64>) -> ArrayD<f64>) -> D,
    ) -> Option<Self> {
        let keep = |kept: Status, array: &ArrayD<f64>| {
            let mut array = array.clone();
            kept.fill_others(status, &mut array, 0.0);
            array
        };
        let any = status.iter().any(|status| matches!(status, Status::Infeasible | Status::Unbounded));
        any.then(|| Self {
            x: keep(Status::Unbounded, x),
            dual: dual(&|array| keep(Status::Infeasible, array)),
        })
    }
}

/// One `T` for each differentiable output.
#[derive(Clone, Debug, Default)]
pub struct Outputs<T> {
    /// For the minimizers.
    pub x: T,
    /// For the optimal values.
    pub value: T,
    /// For the multipliers.
    pub dual: Dual<T>,
    /// For the violations of soft rows.
    pub violation: T,
}

impl<T> From<[T; 7]> for Outputs<T> {
    /// From the order of the fields, with those of `dual` in its place.
    fn from([x, value, eq, ineq, lb, ub, violation]: [T; 7]) -> Self {
        Self { x, value, dual: Dual { eq, ineq, lb, ub }, violation }
    }
}

impl<T> From<Outputs<T>> for [T; 7] {
    fn from(Outputs { x, value, dual: Dual { eq, ineq, lb, ub }, violation }: Outputs<T>) -> Self {
        [x, value, eq, ineq, lb, ub, violation]
    }
}

/// A solution as plain arrays, at which to differentiate.
#[derive(Clone, Debug)]
pub struct Point<'a> {
    /// The outputs. The value is not read.
    pub outputs: Outputs<Option<ArrayViewD<'a, f64>>>,
    /// See [`QpSolution::contact`].
    pub contact: ArrayViewD<'a, i8>,
    /// An instance that is not solved has no derivative, and contributes zero.
    pub status: ArrayViewD<'a, Status>,
}

/// The values of [`QpSolution::contact`].
pub(super) mod contact {
    pub const SLACK: i8 = 0;
    pub const ACTIVE: i8 = 1;
    pub const VIOLATED: i8 = 2;
    pub const SMOOTHED: i8 = 3;
}
