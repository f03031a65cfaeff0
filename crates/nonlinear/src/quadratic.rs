//! A local model as a QP. For a family that is a QP, the model at zero is the problem itself.

use karush_convex::{Cache, Qp, QpSolution};
use karush_core::{OnFailure, Result, Status};
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis, aview0, aview1, concatenate, s};

use crate::Options;
use crate::answer::Answer;
use crate::local::{Local, largest};

/// In an elastic step, how much more a unit of violation costs than the objective can gain.
const PRICE: f64 = 100.0;

/// Solves an instance of a quadratic family, whose model at zero is in `local`.
pub fn solve(
    local: &Local,
    warm: Option<Array1<i8>>,
    cache: Option<&Cache>,
    options: &Options,
) -> Result<Answer> {
    let Options { tol, max_iter, .. } = *options;
    let base = Qp { warm: warm.as_ref().map(|warm| warm.view().into_dyn()), cache, ..Qp::default() };
    let base = base.options(karush_convex::Options { tol, max_iter, ..keeping_failures() });
    let answer = solve_model(base, local, local.hessian.view(), &vec![0.0; local.gradient.len()])?;
    Ok(Answer { objective: answer.objective + local.objective, ..answer })
}

/// The inequalities and bounds that the model's point `y` has reached, as the QP solver takes them.
pub fn contacts(local: &Local, y: &[f64]) -> Array1<i8> {
    let (lb, ub) = local.family.bounds();
    let rows = local.constraints[local.family.equalities()..].iter().map(|&value| value >= 0.0);
    let bounds = [lb, ub].into_iter().flat_map(|side| side.iter().zip(y).map(|(bound, y)| bound == y));
    rows.chain(bounds).map(i8::from).collect()
}

/// The minimizer of the model at `y`, with this Hessian.
pub fn next_point(local: &Local, hessian: ArrayView2<f64>, y: &[f64]) -> Result<Answer> {
    solve_model(Qp::default().options(keeping_failures()), local, hessian, y)
}

/// A point near `y` for when the linearized constraints conflict: each may be violated, at a high price.
pub fn elastic_point(local: &Local, damping: f64, y: &[f64]) -> Result<Answer> {
    let (equalities, size) = (local.family.equalities(), largest(y).max(1.0));
    let damping = damping.max(largest(&local.gradient) / size);
    let hessian = Array2::from_diag_elem(y.len(), damping);
    let (cost, limits) = vectors(local, hessian.view(), y);
    let rows = concatenate![Axis(0), local.jacobian, -&local.jacobian.slice(s![..equalities, ..])];
    let limits = concatenate![Axis(0), limits, -&limits.slice(s![..equalities])];
    let price = PRICE * damping * size / Some(largest(&rows)).filter(|size| size.is_normal()).unwrap_or(1.0);
    let [lb, ub] = bounds(local);
    let mut qp = Qp::new(&cost).quadratic(&hessian).inequalities(&rows, &limits).bounds(&lb, &ub);
    qp.parts.soft = Some(aview0(&price).into_dyn());
    let mut next = answer(&qp.options(keeping_failures()).solve()?);
    let mirrored = next.multipliers.split_off(local.constraints.len());
    next.multipliers.iter_mut().zip(mirrored).for_each(|(multiplier, mirrored)| *multiplier -= mirrored);
    Ok(next)
}

fn solve_model(base: Qp, local: &Local, hessian: ArrayView2<f64>, y: &[f64]) -> Result<Answer> {
    let ((cost, limits), [lb, ub]) = (vectors(local, hessian, y), bounds(local));
    let (equality_rows, inequality_rows) = local.jacobian.view().split_at(Axis(0), local.family.equalities());
    let (targets, limits) = limits.view().split_at(Axis(0), local.family.equalities());
    let model = Qp::new(&cost).quadratic(&hessian).bounds(&lb, &ub);
    let model = model.equalities(&equality_rows, &targets).inequalities(&inequality_rows, &limits);
    let warm = base.warm.as_ref().map(|warm| warm.view());
    Ok(answer(&Qp { warm, cache: base.cache, options: base.options, ..model }.solve()?))
}

/// The linear cost and the right-hand sides. The unknown is the next point, not the step: the QP solver's
/// tolerance is relative, and a vanishing step would ask it for more digits than the model has.
fn vectors(local: &Local, hessian: ArrayView2<f64>, y: &[f64]) -> (Array1<f64>, Array1<f64>) {
    (
        &aview1(&local.gradient) - hessian.dot(&aview1(y)),
        local.jacobian.dot(&aview1(y)) - aview1(&local.constraints),
    )
}

fn bounds<'f>(local: &Local<'f>) -> [ArrayView1<'f, f64>; 2] {
    <[_; 2]>::from(local.family.bounds()).map(aview1)
}

fn keeping_failures() -> karush_convex::Options {
    karush_convex::Options { on_failure: OnFailure::Zero, ..Default::default() }
}

/// The one instance of `solution`.
fn answer(solution: &QpSolution) -> Answer {
    let dual = &solution.dual;
    Answer {
        status: solution.status.first().copied().unwrap_or(Status::NotConverged),
        y: solution.x.iter().copied().collect(),
        objective: solution.value.sum(),
        multipliers: dual.eq.iter().chain(&dual.ineq).copied().collect(),
        bound_multipliers: dual.ub.iter().zip(&dual.lb).map(|(upper, lower)| upper - lower).collect(),
        residual: solution.residual.sum(),
        iterations: solution.iterations.sum(),
        method: solution.method,
    }
}
