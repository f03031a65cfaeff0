//! The same problem, restated around a solution so that its errors show.
//!
//! An error is measured against the terms of its equation and the size of the whole problem. That lets a wrong
//! point pass in three cases, which only a first answer reveals:
//!
//! | Case | Remedy |
//! | --- | --- |
//! | A small ball far from the origin, which its terms dwarf | The origin moves to the point |
//! | A semidefinite matrix in mixed units, whose small eigenvalues drown | `S` becomes `D S D`: see `congruence` |
//! | A part that is worth far less than the rest | It gets units of its own: see `parts` |

mod congruence;
mod parts;

use std::sync::OnceLock;

use karush_core::dense::Vector;

use super::polish::is_affordable;
use super::shared::Task;
use super::splitting;
use super::terms::Terms;
use crate::canonical::{ConeAnswer, ConeInstance, ConeScaling, Matrix};
use crate::kkt::rescale;
pub use parts::is_drowned;

/// A point is far if the terms of its curved cones' rows are this many times their slacks.
const FAR: f64 = 100.0;
/// The share of its terms below which a difference is rounding.
const ROUNDING: f64 = 1e-14;

/// Which remedies may be used.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// The first two.
    Cones,
    Everything,
}

impl Reach {
    /// Units of its own for a small part would slow splitting down, so not where all depends on that.
    pub fn of(task: Task<'_>) -> Self {
        if !is_affordable(task) && splitting::suits(task.instance) { Self::Cones } else { Self::Everything }
    }
}

/// One thread's workspace.
#[derive(Default)]
pub struct Focus {
    /// The solution, as one of the restated problem.
    pub answer: ConeAnswer,
    problem: Restated,
    /// The `x` that became the origin, and the factor on each row. Each is empty if it changes nothing.
    origin: Vec<f64>,
    factors: Vec<f64>,
    is_magnified: bool,
    terms: Terms,
}

#[derive(Default)]
struct Restated {
    q: Vector,
    b: Vector,
    /// Each is absent if it is the given problem's.
    rows: Option<Matrix>,
    scaling: Option<OnceLock<ConeScaling>>,
}

impl Restated {
    fn instance<'a>(&'a self, given: &ConeInstance<'a>) -> ConeInstance<'a> {
        let (rows, scaling) =
            (self.rows.as_ref().unwrap_or(given.rows), self.scaling.as_ref().unwrap_or(given.scaling));
        ConeInstance { q: &self.q, b: &self.b, rows, scaling, ..*given }
    }
}

impl Focus {
    /// Restates `given` around an `x`, a slack and a dual, if it needs that. Returns whether it did.
    pub fn aim(&mut self, given: &ConeInstance<'_>, point: [&[f64]; 3], reach: Reach) -> bool {
        let is_far = is_far(given, point[1]);
        let may_be_lopsided = congruence::may_apply(given, point);
        // Moving the origin leaves rounding for constants, which must not be taken for small parts.
        let may_have_parts = reach == Reach::Everything && !is_far && parts::may_apply(given);
        if !(is_far || may_be_lopsided || may_have_parts) {
            return false;
        }
        self.begin(given);
        [&mut self.answer.x, &mut self.answer.s, &mut self.answer.z]
            .into_iter()
            .zip(point)
            .for_each(|(own, given)| own.assign(given));
        if is_far {
            self.move_origin(given);
        }
        if may_be_lopsided {
            self.even_out_matrices(given);
        }
        self.is_magnified = may_have_parts && self.magnify_parts(given);
        is_far || !self.factors.is_empty() || self.is_magnified
    }

    /// Restates `given` with no solution to go by, if `A` shows a matrix in mixed units. Returns whether it did.
    pub fn aim_blindly(&mut self, given: &ConeInstance<'_>) -> bool {
        let Some(factors) = congruence::factors_of_rows(given) else { return false };
        self.begin(given);
        self.rescale_rows(given, factors);
        true
    }

    /// `given` as it was last restated.
    pub fn instance<'a>(&'a self, given: &ConeInstance<'a>) -> ConeInstance<'a> {
        self.problem.instance(given)
    }

    /// Whether a small part got units of its own.
    pub fn is_magnified(&self) -> bool {
        self.is_magnified
    }

    /// Takes a slack into the restated problem, or a dual out of it.
    pub fn apply_factors(&self, on_rows: &mut [f64]) {
        on_rows.iter_mut().zip(&self.factors).for_each(|(entry, factor)| *entry *= factor);
    }

    /// Takes a point of the restated problem back to the given one.
    pub fn restore(&self, answer: &mut ConeAnswer) {
        answer.x.iter_mut().zip(&self.origin).for_each(|(x, origin)| *x += origin);
        answer.s.iter_mut().zip(&self.factors).for_each(|(slack, factor)| *slack /= factor);
        self.apply_factors(&mut answer.z);
    }

    /// Becomes `given` as it stands.
    fn begin(&mut self, given: &ConeInstance<'_>) {
        self.problem.q.assign(given.q);
        self.problem.b.assign(given.b);
        (self.problem.rows, self.problem.scaling, self.is_magnified) = (None, None, false);
        self.origin.clear();
        self.factors.clear();
    }

    /// `b - Ax` and `q + Qx` take the place of `b` and `q`.
    fn move_origin(&mut self, given: &ConeInstance<'_>) {
        let (Restated { q, b, .. }, Terms { values, row_sizes: sizes, .. }) =
            (&mut self.problem, &mut self.terms);
        for (constants, sign, matrix) in [(q, 1.0, given.cost), (b, -1.0, given.rows)] {
            values.reset(constants.len(), 0.0);
            sizes.reset(constants.len(), 0.0);
            matrix.multiply(&self.answer.x, values, sizes);
            for (constant, (value, size)) in constants.iter_mut().zip(values.iter().zip(sizes.iter())) {
                let moved = *constant + sign * value;
                *constant = if moved.abs() <= ROUNDING * size { 0.0 } else { moved };
            }
        }
        self.origin.extend_from_slice(&self.answer.x);
        self.answer.x.fill(0.0);
    }

    fn even_out_matrices(&mut self, given: &ConeInstance<'_>) {
        let (instance, answer) = (self.problem.instance(given), &mut self.answer);
        self.terms.measure(&instance, &answer.x, &answer.z);
        let Some(factors) = congruence::factors(&instance, answer, &self.terms) else { return };
        for (i, factor) in factors.iter().enumerate() {
            (answer.s[i], answer.z[i]) = (answer.s[i] * factor, answer.z[i] / factor);
        }
        self.rescale_rows(given, factors);
    }

    fn rescale_rows(&mut self, given: &ConeInstance<'_>, factors: Vec<f64>) {
        let Restated { q, b, rows, scaling } = &mut self.problem;
        b.iter_mut().zip(&factors).for_each(|(limit, factor)| *limit *= factor);
        rescale(rows.insert(Matrix::default()), given.rows, 1.0, &factors, &vec![1.0; q.len()]);
        (self.factors, *scaling) = (factors, Some(OnceLock::new()));
    }

    fn magnify_parts(&mut self, given: &ConeInstance<'_>) -> bool {
        let instance = self.problem.instance(given);
        self.terms.measure(&instance, &self.answer.x, &self.answer.z);
        let Some(scaling) = parts::magnified(&instance, &self.answer, &self.terms) else { return false };
        self.problem.scaling = Some(OnceLock::from(scaling));
        true
    }
}

/// Only `b` is looked at: a small slack beside a large `b` means that `Ax` cancels it.
fn is_far(instance: &ConeInstance<'_>, slack: &[f64]) -> bool {
    let (cones, factors) = (instance.cones, &instance.scaling().rows);
    let curved = |values: &[f64]| {
        (cones.zero + cones.nonnegative..cones.rows())
            .map(|i| factors[i] * values[i].abs())
            .fold(0.0, f64::max)
    };
    let (terms, room) = (curved(instance.b), curved(slack));
    terms > FAR * room && room > ROUNDING * terms
}
