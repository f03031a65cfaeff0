//! The checks behind every status of a cone program, made on the caller's own data.
//!
//! As for a QP, each equation's error is divided by the size of its terms. But no finite number of steps
//! reaches a curved boundary, so terms that vanish at the solution never become exactly zero. Every equation
//! therefore also counts a share of the size that the data leads one to expect, in balanced units.
//!
//! Those errors say how little the data must change for the point to be a solution. Without a strict interior
//! the optimal value can change by their square root, so the duality gap has a limit of its own.

use std::ops::Range;

use karush_core::Status;
use karush_core::dense::{Vector, dot};

use super::{ConeAnswer, ConeInstance, Expected};
use crate::canonical::certificate::ratio;
use crate::cones::membership::{Membership, Side};
use crate::cones::{Block, Kind};
use crate::kkt::{fold_pairs, larger, largest};

/// The share of its expected size that each equation, and the objective, count as.
const FLOOR: f64 = 0.1;
/// Likewise for the largest variable or multiplier.
const PEAK_FLOOR: f64 = 1e-6;
/// Terms of the objective that cancel excuse at most this much more gap.
const CANCELLATION: f64 = 10.0;
/// Terms of a row excuse at most this many times the error that its expected size does. Else any point far
/// enough along a direction that no constraint limits would be feasible.
const FARTHEST: f64 = 1e4;
/// The duality gap may be this many times the residual, but no more than its square root.
const GAP_ALLOWANCE: f64 = 1e3;
/// A point this near to a cone, relative to its own size, is in it.
const ON_BOUNDARY: f64 = 1e-12;
/// The share of its terms by which an equation of a certificate may be off.
const ROUNDING: f64 = 1e-13;

/// A proof that is nearer than this to a curved boundary could owe its place in the cone to rounding. Moving
/// along that boundary by the root of the rounding would then gain this share of its terms for nothing.
const SHALLOW: f64 = 1e-11;
const UNEARNED: f64 = 1e-5;

/// Evaluates the optimality conditions and certificates.
#[derive(Debug, Default)]
pub struct ConeCertifier {
    /// The relative duality gap of the answer last judged.
    pub(crate) gap: f64,
    /// `Ax` and `|A| |x|`.
    values: Vector,
    value_sizes: Vector,
    /// `Qx + q + A'z` or a part of it, and the size of its terms.
    gradient: Vector,
    gradient_sizes: Vector,
    membership: Membership,
    shifted: Vec<f64>,
}

#[derive(Default)]
struct RowErrors {
    /// The largest relative error in `Ax + s = b`.
    worst: f64,
    /// Those errors times their multipliers.
    drift: f64,
    /// `s'z` and `|s|' |z|`.
    product: f64,
    product_size: f64,
}

impl ConeCertifier {
    /// Sets the answer's objective, status and residual, and returns that: the largest relative error in
    /// feasibility, stationarity and the gap. It is infinite on NaN, and outside the cones.
    pub fn judge(&mut self, instance: &ConeInstance<'_>, answer: &mut ConeAnswer, tol: f64) -> f64 {
        self.judge_expecting(instance, &Expected::new(instance), answer, tol)
    }

    pub(crate) fn judge_expecting(
        &mut self,
        instance: &ConeInstance<'_>,
        expected: &Expected,
        answer: &mut ConeAnswer,
        tol: f64,
    ) -> f64 {
        let ConeAnswer { x, s, z, .. } = &*answer;
        let (reach, pull) = (reach(instance, x), pull(instance, z));
        let length = reach.clamp(expected.least_length, expected.length);
        self.evaluate(instance, x);
        let (curvature, slope) = (dot(x, &self.gradient), dot(x, instance.q));
        let mut terms = 0.0;
        for (j, q) in instance.q.iter().enumerate() {
            self.gradient[j] += q;
            self.gradient_sizes[j] += q.abs();
            terms += x[j].abs() * self.gradient_sizes[j];
        }
        instance.rows.multiply_transposed(z, &mut self.gradient, &mut self.gradient_sizes);

        let rows = self.row_errors(instance, (s, z), FLOOR * length + PEAK_FLOOR * reach, expected);
        let floor = FLOOR * expected.force + PEAK_FLOOR * pull;
        let stationarity = (self.gradient.iter().zip(self.gradient_sizes.iter()))
            .zip(instance.scaling().unit_gradient.iter())
            .map(|((error, size), unit)| ratio(error.abs(), size + floor * unit))
            .fold(0.0, larger);
        let objective_size = terms.min(CANCELLATION * (curvature.abs() + slope.abs()))
            + FLOOR * length * expected.force / instance.scaling().cost;
        let gap = rows.product.abs() + rows.drift.abs() + dot(x, &self.gradient).abs();
        self.gap = ratio(gap, objective_size).min(1.0);
        let complementarity = ratio(rows.product.abs(), objective_size + rows.product_size);
        let errors =
            [rows.worst, stationarity, complementarity, self.gap / GAP_ALLOWANCE, self.gap * self.gap];
        let mut residual = errors.into_iter().fold(0.0, larger);
        let is_finite = (gap + terms + reach + pull).is_finite();
        if !is_finite
            || (residual <= tol
                && !(self.is_member(instance, Side::Primal, s) && self.is_member(instance, Side::Dual, z)))
        {
            residual = f64::INFINITY;
        }
        (answer.objective, answer.residual) = (0.5 * curvature + slope, residual);
        answer.status = if residual <= tol { Status::Solved } else { Status::NotConverged };
        residual
    }

    /// `floor` is the balanced size that each row counts as.
    fn row_errors(
        &self,
        instance: &ConeInstance<'_>,
        (s, z): (&[f64], &[f64]),
        floor: f64,
        expected: &Expected,
    ) -> RowErrors {
        let (units, length) = (&instance.scaling().unit_values, expected.length.max(expected.forced));
        let mut rows = RowErrors::default();
        for (i, b) in instance.b.iter().enumerate() {
            if instance.is_unlimited(i) {
                rows.product += if z[i] == 0.0 { 0.0 } else { f64::INFINITY };
                continue;
            }
            let error = self.values[i] + s[i] - b;
            let size =
                (self.value_sizes[i] + floor * units[i]).min(FARTHEST * (length * units[i] + s[i].abs()));
            rows.worst = larger(rows.worst, ratio(error.abs(), size + b.abs()));
            rows.drift += z[i] * error;
            rows.product += z[i] * s[i];
            rows.product_size += (z[i] * s[i]).abs();
        }
        rows
    }

    /// How far `z` is from proving the constraints infeasible (Farkas): `z` in `K*`, `A'z = 0` and `b'z < 0`.
    /// With an error of `e`, every feasible point is `1 / e` times as large as expected.
    pub(crate) fn infeasibility_error(
        &mut self,
        instance: &ConeInstance<'_>,
        expected: &Expected,
        z: &[f64],
        tol: f64,
    ) -> f64 {
        let (scaling, length, pull) =
            (instance.scaling(), expected.length.max(expected.forced), pull(instance, z));
        let terms = instance.b.iter().zip(z).filter(|(_, z)| **z != 0.0).map(|(b, z)| b * z);
        let (gain, size) = terms.fold((0.0, 0.0), |(gain, size), term| (gain - term, size + term.abs()));
        let least = length * FLOOR * pull / scaling.cost;
        let unearned = self.unearned(instance, Side::Dual, z, |rows| largest(&instance.b[rows]));
        if !(gain > tol * (size + least) + unearned && self.is_member(instance, Side::Dual, z)) {
            return f64::INFINITY;
        }
        self.clear(instance);
        instance.rows.multiply_transposed(z, &mut self.gradient, &mut self.gradient_sizes);
        // An exponential cone's last row is expected to be as large as it is where `z` touches the cone.
        self.values.fill(1.0);
        for block in instance.cones.blocks().filter(|block| block.kind == Kind::Exponential) {
            let last = block.rows.end - 1;
            self.values[last] = larger(1.0, -z[block.rows.start] / z[last]);
        }
        let mut units = scaling.variables.clone();
        instance.rows.for_each(|i, j, _| units[j] = units[j].max(scaling.variables[j] * self.values[i]));
        // And every variable is expected to be as large as the limits that `z` presses on.
        let groups = scaling.groups.iter().filter(|(_, rows)| !instance.is_constant(rows.start));
        let pressed = groups.map(|(_, rows)| largest(&instance.b[rows.clone()]) * largest(&z[rows.clone()]));
        let length = length.max(ratio(scaling.cost * pressed.fold(0.0, larger), pull));
        length * beyond_rounding(&self.gradient, &self.gradient_sizes, &units) / gain
    }

    /// How far `x` is from being a direction of unlimited descent: `Qx = 0`, `Ax + s = 0`, `s` in `K` and
    /// `q'x < 0`. With an error of `e`, every solution is `1 / e` times as large as expected.
    pub(crate) fn descent_error(
        &mut self,
        instance: &ConeInstance<'_>,
        expected: &Expected,
        (x, s): (&[f64], &[f64]),
        tol: f64,
    ) -> f64 {
        let (scaling, gain) = (instance.scaling(), -dot(instance.q, x));
        let size = instance.q.iter().zip(x).map(|(q, x)| (q * x).abs()).sum::<f64>();
        let least = FLOOR * reach(instance, x) * expected.force.min(expected.slope) / scaling.cost;
        let (length, force) = (expected.length.max(expected.forced), expected.force.max(expected.slope));
        let unearned =
            self.unearned(instance, Side::Primal, s, |rows| scaling.rows[rows.start] * force / scaling.cost);
        if !(gain > tol * (size + least) + unearned && self.is_member(instance, Side::Primal, s)) {
            return f64::INFINITY;
        }
        self.evaluate(instance, x);
        for (i, (value, s)) in self.values.iter_mut().zip(s).enumerate() {
            *value = if instance.is_unlimited(i) { 0.0 } else { *value + s };
        }
        let crossing = beyond_rounding(&self.values, &self.value_sizes, &scaling.rows);
        let bending = beyond_rounding(&self.gradient, &self.gradient_sizes, &scaling.variables);
        (force * crossing / scaling.cost + length * bending) / gain
    }

    /// The gain that a proof may have only by rounding. `worth` gives that of a unit in some rows.
    fn unearned(
        &mut self,
        instance: &ConeInstance<'_>,
        side: Side,
        proof: &[f64],
        worth: impl Fn(Range<usize>) -> f64,
    ) -> f64 {
        let is_shallow = |block: &Block| {
            block.kind.is_curved() && !self.is_inside(block.kind, side, &proof[block.rows.clone()], -SHALLOW)
        };
        let shallow = instance.cones.blocks().filter(is_shallow);
        UNEARNED * shallow.map(|Block { rows, .. }| largest(&proof[rows.clone()]) * worth(rows)).sum::<f64>()
    }

    /// Whether each block of `point` is in its cone, but for rounding.
    fn is_member(&mut self, instance: &ConeInstance<'_>, side: Side, point: &[f64]) -> bool {
        instance.cones.blocks().all(|block| self.is_inside(block.kind, side, &point[block.rows], ON_BOUNDARY))
    }

    /// Whether `part` is in its cone once it has moved inward by this share of its size, if the cone is curved.
    fn is_inside(&mut self, kind: Kind, side: Side, part: &[f64], inward: f64) -> bool {
        let size = if kind.is_curved() { largest(part) } else { 0.0 };
        self.shifted.clear();
        self.shifted.extend(part.iter().map(|entry| if size > 0.0 { entry / size } else { *entry }));
        kind.add_center(if size > 0.0 { inward } else { 1e-150 }, &mut self.shifted);
        self.membership.is_inside(kind, side, &self.shifted)
    }

    fn clear(&mut self, instance: &ConeInstance<'_>) {
        for vector in [&mut self.values, &mut self.value_sizes] {
            vector.reset(instance.b.len(), 0.0);
        }
        for vector in [&mut self.gradient, &mut self.gradient_sizes] {
            vector.reset(instance.variables(), 0.0);
        }
    }

    /// Sets the values to `Ax` and the gradient to `Qx`.
    fn evaluate(&mut self, instance: &ConeInstance<'_>, x: &[f64]) {
        self.clear(instance);
        instance.rows.multiply(x, &mut self.values, &mut self.value_sizes);
        instance.cost.multiply(x, &mut self.gradient, &mut self.gradient_sizes);
    }
}

/// The largest variable that is in a matrix, in balanced units.
fn reach(instance: &ConeInstance<'_>, x: &[f64]) -> f64 {
    let scaling = instance.scaling();
    scaling.cost * weighted_largest(x, &scaling.unit_gradient)
}

/// The largest multiplier of a row with entries, in balanced units.
fn pull(instance: &ConeInstance<'_>, z: &[f64]) -> f64 {
    let scaling = instance.scaling();
    scaling.cost * weighted_largest(z, &scaling.unit_values)
}

fn weighted_largest(vector: &[f64], weights: &[f64]) -> f64 {
    fold_pairs(vector, weights, |entry, weight| entry.abs() * weight, larger)
}

/// The largest weighted error that the rounding of its terms does not explain.
fn beyond_rounding(errors: &[f64], sizes: &[f64], weights: &[f64]) -> f64 {
    let excess = |((error, size), weight): ((&f64, &f64), &f64)| (error.abs() - ROUNDING * size) * weight;
    errors.iter().zip(sizes).zip(weights).map(excess).fold(0.0, larger)
}
