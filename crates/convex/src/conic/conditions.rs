//! The optimality conditions as equations, in balanced units.
//!
//! With `v = dual - slack`, the projection gives back a slack and a dual that are in their cones and
//! orthogonal. What is left is `Qx + q + A'dual(v) = 0` and `Ax + slack(v) - b = 0`.

use karush_core::dense::Vector;

use super::terms::{Terms, Units};
use crate::canonical::{ConeAnswer, ConeInstance};
use crate::cones::Projection;
use crate::kkt::fold_pairs;

/// A point, and by how much it misses the conditions.
#[derive(Default)]
pub struct Iterate {
    pub projection: Projection,
    /// The two equations' balanced errors.
    pub stationarity: Vector,
    pub feasibility: Vector,
    /// The Euclidean norm of the errors, each relative to the terms of its equation.
    pub error: f64,
    /// `x`, `Ax` and the dual, in the caller's units.
    x: Vector,
    values: Vector,
    dual: Vector,
    v: Vec<f64>,
}

/// Evaluates the conditions of one instance.
#[derive(Default)]
pub struct Conditions {
    /// Those of the first point, with the factor on the cost and a floor in their sizes.
    pub terms: Terms,
    unused: Vector,
    /// The rows that have no limit.
    unlimited: Vec<usize>,
}

impl Conditions {
    /// Chooses the units for a point near this one, and evaluates it.
    pub fn start(&mut self, instance: &ConeInstance<'_>, [x, slack, dual]: [&[f64]; 3], out: &mut Iterate) {
        let (cones, scaling) = (instance.cones, instance.scaling());
        self.unlimited.clear();
        self.unlimited.extend((0..cones.rows()).filter(|&i| instance.is_unlimited(i)));
        out.x.assign(x);
        out.dual.assign(dual);
        self.terms.measure(instance, &out.x, &out.dual);
        out.values.assign(&self.terms.values);
        self.unused.reset(out.x.len().max(out.dual.len()), 0.0);
        let Units { cost, length } = self.terms.units;
        self.terms.gradient_sizes.iter_mut().for_each(|size| *size = cost * *size + length);
        self.terms.row_sizes.iter_mut().for_each(|size| *size += length);
        out.v.clear();
        out.v
            .extend((0..cones.rows()).map(|i| cost * dual[i] / scaling.rows[i] - scaling.rows[i] * slack[i]));
        let guess: Vec<_> =
            slack.iter().zip(scaling.rows.iter()).map(|(slack, factor)| slack * factor).collect();
        self.evaluate(instance, &guess, out);
    }

    /// Moves by a share of a balanced step in `x` and the dual. The slack follows as the rows demand.
    pub fn step(
        &mut self,
        instance: &ConeInstance<'_>,
        from: &Iterate,
        share: f64,
        [dx, dy]: [&[f64]; 2],
        out: &mut Iterate,
    ) {
        let scaling = instance.scaling();
        out.x.assign(&from.x);
        (0..instance.variables()).for_each(|j| out.x[j] += share * scaling.variables[j] * dx[j]);
        out.values.reset(from.values.len(), 0.0);
        instance.rows.multiply(&out.x, &mut out.values, &mut self.unused);
        out.v.clear();
        out.v.extend(from.v.iter().enumerate().map(|(i, v)| {
            v + share * (dy[i] + from.feasibility[i]) + scaling.rows[i] * (out.values[i] - from.values[i])
        }));
        self.evaluate(instance, &from.projection.slack, out);
    }

    /// Completes a point that has its `x`, `Ax` and `v`, with a guess of its slack.
    fn evaluate(&mut self, instance: &ConeInstance<'_>, guess: &[f64], at: &mut Iterate) {
        let (scaling, Units { cost, length }) = (instance.scaling(), self.terms.units);
        self.unlimited.iter().for_each(|&i| at.v[i] = -length);
        at.error = f64::INFINITY;
        if !at.v.iter().all(|entry| entry.abs() < f64::MAX.sqrt()) {
            return;
        }
        at.projection.project(instance.cones, &at.v, guess);
        at.dual.reset(at.v.len(), 0.0);
        at.feasibility.reset(at.v.len(), 0.0);
        for (i, (slack, dual)) in at.projection.slack.iter().zip(&at.projection.dual).enumerate() {
            at.dual[i] = dual * scaling.rows[i] / cost;
            at.feasibility[i] = scaling.rows[i] * (at.values[i] - instance.b[i]) + slack;
        }
        self.unlimited.iter().for_each(|&i| at.feasibility[i] = 0.0);
        at.stationarity.assign(instance.q);
        instance.cost.multiply(&at.x, &mut at.stationarity, &mut self.unused);
        instance.rows.multiply_transposed(&at.dual, &mut at.stationarity, &mut self.unused);
        at.stationarity
            .iter_mut()
            .zip(scaling.variables.iter())
            .for_each(|(entry, unit)| *entry *= cost * unit);
        let squares = |errors: &[f64], sizes: &[f64]| {
            fold_pairs(errors, sizes, |error, size| (error / size).powi(2), |a, b| a + b)
        };
        let sum = squares(&at.stationarity, &self.terms.gradient_sizes)
            + squares(&at.feasibility, &self.terms.row_sizes);
        at.error = if sum.is_nan() { f64::INFINITY } else { sum.sqrt() };
    }

    /// Writes a point in the caller's units.
    pub fn store(&self, instance: &ConeInstance<'_>, at: &Iterate, out: &mut ConeAnswer) {
        out.x.assign(&at.x);
        out.z.assign(&at.dual);
        out.s.assign(&at.projection.slack);
        out.s[..at.v.len()]
            .iter_mut()
            .zip(instance.scaling().rows.iter())
            .for_each(|(s, factor)| *s /= factor);
        self.unlimited.iter().for_each(|&i| out.s[i] = instance.b[i] - at.values[i]);
    }
}
