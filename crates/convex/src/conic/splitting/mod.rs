//! Douglas and Rachford's splitting, for a cost with curvature.
//!
//! Each step projects `v = dual - slack` onto the cones, and solves with one matrix that never changes:
//!
//! ```text
//! Qx + A'y = -q,    Ax - y = b - slack - dual,    v <- v + RELAXATION (y - dual)
//! ```
//!
//! That costs far less than a step of the path, and a batch factors a shared matrix once. With the Jacobian
//! in place of the projection, the same steps solve the linearized conditions. They may converge slowly, so
//! every caller has a budget, and another method to fall back on.

mod anderson;
mod pace;

use std::sync::OnceLock;

use karush_core::dense::{Vector, dot, vectorized};
use karush_core::{Result, interrupt};

use super::shared::Task;
use crate::canonical::{ConeAnswer, ConeInstance, Instance, Scaling, Sizes, Vectors};
use crate::cones::{Cones, Projection};
use crate::kkt::{Convexity, Regularization, System};
use anderson::Anderson;
use pace::Pace;
pub use pace::{ACCURATE, CONVERGED, Effort, Reached};

const RELAXATION: f64 = 1.5;
/// The stiffness of all the rows together, over that of the cost.
const STIFFNESS: f64 = 2.0;
/// An equality is this many times as stiff as another row.
const RIGID: f64 = 100.0;
/// The stiffness that ties each `x` to the last, so that the matrix is never singular.
const TETHER: f64 = 1e-8;
/// With more rows than this for each variable, most are slack.
const MOST_ROWS: usize = 4;
/// From this many unknowns, a step takes long enough to check for an interrupt.
const LARGE: usize = 256;

/// What takes `v` to its dual.
#[derive(Clone, Copy, PartialEq)]
enum Map {
    Projection,
    Jacobian,
}

/// One thread's workspace for one batch. Its vectors are in the units of its system.
#[derive(Default)]
pub struct Splitting {
    system: System,
    convexity: Convexity,
    /// Whether the factorization is of the batch's shared matrices, and the rows that it leaves out.
    is_shared: bool,
    unlimited: Vec<usize>,
    /// `(-q, b)`, and `(x, y)`.
    constants: Vector,
    unknowns: Vector,
    x: Vector,
    v: Vector,
    dual: Vector,
    step: Vector,
    projection: Projection,
    guess: Vec<f64>,
    anderson: Anderson,
}

impl Splitting {
    /// Factors the matrix of an instance. Returns false if splitting does not suit it.
    pub fn prepare(&mut self, Task { instance, shared, settings }: Task<'_>) -> Result<bool> {
        let (n, m) = (instance.variables(), instance.cones.rows());
        let unlimited = (0..m).filter(|&i| instance.is_unlimited(i));
        if self.is_shared
            && shared.has_matrices_of(instance)
            && unlimited.clone().eq(self.unlimited.iter().copied())
        {
            return Ok(true);
        }
        if !suits(instance) {
            return Ok(false);
        }
        (self.is_shared, self.unlimited) = (false, unlimited.collect());
        let sizes = Sizes { variables: n, inequalities: m, ..Sizes::default() };
        let (cost, rows, scaling) = (instance.cost, instance.rows, &OnceLock::from(units(instance, sizes)));
        self.system
            .load(&Instance { sizes, cost, rows, vectors: &Vectors::default(), scaling }, &shared.plain)?;
        if !self.convexity.holds(cost, settings, &mut self.system)? {
            return Ok(false);
        }
        let (stiffness, compliance) = self.system.diagonal.split_at_mut(sizes.first_row());
        stiffness[..n].fill(TETHER);
        compliance[..m].fill(1.0);
        self.unlimited.iter().for_each(|&i| compliance[i] = f64::INFINITY);
        let is_stable = self.system.factor(Regularization::even(0.0, 1.0))?;
        self.is_shared = is_stable && shared.has_matrices_of(instance);
        Ok(is_stable)
    }

    /// Approaches the solution of the prepared instance, from an `x`, a slack and a dual or else from `x = 0`.
    pub fn solve(
        &mut self,
        instance: &ConeInstance<'_>,
        start: Option<[&[f64]; 3]>,
        effort: Effort,
    ) -> Result<Reached> {
        self.pose(-1.0, [instance.q, instance.b]);
        let (System { sizes, units, cost_scale, .. }, m) = (&self.system, instance.cones.rows());
        let row_units = &units[sizes.first_row()..];
        match start {
            Some([_, slack, dual]) => {
                (0..m).for_each(|i| self.v[i] = cost_scale * row_units[i] * dual[i] - slack[i] / row_units[i])
            }
            None => (0..m).for_each(|i| self.v[i] = -self.constants[sizes.first_row() + i]),
        }
        self.unlimited.iter().for_each(|&i| self.v[i] = 0.0);
        self.guess.clear();
        self.guess.resize(m, 0.0);
        self.iterate(instance.cones, Map::Projection, effort)
    }

    /// Writes the point that [`Splitting::solve`] reached, in the caller's units.
    pub fn store(&self, instance: &ConeInstance<'_>, out: &mut ConeAnswer) {
        out.reset(instance);
        self.read([&mut out.x, &mut out.z]);
        let row_units = &self.system.units[self.system.sizes.first_row()..];
        (0..instance.cones.rows()).for_each(|i| out.s[i] = self.projection.slack[i] * row_units[i]);
        if !self.unlimited.is_empty() {
            let [mut values, mut sizes] = [(); 2].map(|()| Vector::zeros(out.s.len()));
            instance.rows.multiply(&out.x, &mut values, &mut sizes);
            self.unlimited.iter().for_each(|&i| out.s[i] = instance.b[i] - values[i]);
        }
    }

    /// Solves the conditions, linearized at the point that [`Splitting::solve`] reached, in the caller's units.
    /// Returns whether that converged. Only then does the solution replace the right side.
    pub fn solve_linearized(&mut self, cones: &Cones, sides: [&mut [f64]; 2], budget: u32) -> Result<bool> {
        self.pose(1.0, [sides[0], sides[1]]);
        let converged = self.iterate(cones, Map::Jacobian, Effort::thorough(budget))?.error <= ACCURATE;
        if converged {
            self.read(sides);
        }
        Ok(converged)
    }

    /// Takes the right sides, the first with this sign, and moves to the origin.
    fn pose(&mut self, sign: f64, [on_variables, on_rows]: [&[f64]; 2]) {
        let System { sizes, units, cost_scale, .. } = &self.system;
        self.constants.reset(sizes.constraints(), 0.0);
        (0..sizes.variables).for_each(|j| self.constants[j] = sign * cost_scale * units[j] * on_variables[j]);
        let (limits, row_units) = (&mut self.constants[sizes.first_row()..], &units[sizes.first_row()..]);
        (0..sizes.rows()).for_each(|i| limits[i] = on_rows[i] / row_units[i]);
        self.unlimited.iter().for_each(|&i| limits[i] = 0.0);
        self.unknowns.resize(sizes.constraints());
        self.x.reset(sizes.variables, 0.0);
        for vector in [&mut self.v, &mut self.dual, &mut self.step] {
            vector.reset(sizes.rows(), 0.0);
        }
    }

    fn read(&self, [x, dual]: [&mut [f64]; 2]) {
        let System { sizes, units, cost_scale, .. } = &self.system;
        (0..sizes.variables).for_each(|j| x[j] = self.x[j] * units[j]);
        (0..sizes.rows()).for_each(|i| dual[i] = self.dual[i] / (cost_scale * units[sizes.first_row() + i]));
    }

    fn iterate(&mut self, cones: &Cones, map: Map, effort: Effort) -> Result<Reached> {
        let (sizes, mut pace) = (self.system.sizes, Pace::new(effort));
        self.anderson.reset(sizes.rows());
        loop {
            if sizes.constraints() >= LARGE {
                interrupt::check()?;
            }
            let error = if self.split(cones, map) { self.find_step() } else { f64::INFINITY };
            if let Some(reached) = pace.ending(error) {
                return Ok(reached);
            }
            self.anderson.advance(&mut self.v, &self.step);
        }
    }

    /// Finds the dual of `v`, unless that is too large to project.
    fn split(&mut self, cones: &Cones, map: Map) -> bool {
        let v = &self.v[..self.guess.len()];
        if map == Map::Jacobian {
            self.dual.assign(v);
            self.projection.apply_jacobian(cones, &mut self.dual);
        } else if dot(&self.v, &self.v).is_finite() {
            self.projection.project(cones, v, &self.guess);
            self.guess.copy_from_slice(&self.projection.slack);
            self.dual[..v.len()].copy_from_slice(&self.projection.dual);
        } else {
            return false;
        }
        true
    }

    /// Finds `x` and the step. Returns the error `y - dual`, relative to the dual and `Ax`.
    fn find_step(&mut self) -> f64 {
        let Self { system, constants, unknowns, x, v, dual, step, .. } = self;
        let ((pulls, limits), len) = (constants.split_at(x.len()), v.len());
        let (limits, v, dual, step) = (&limits[..len], &v[..], &dual[..len], &mut step[..len]);
        vectorized(
            #[inline(always)]
            || {
                let (forces, targets) = unknowns.split_at_mut(x.len());
                forces
                    .iter_mut()
                    .zip(pulls.iter().zip(x.iter()))
                    .for_each(|(out, (pull, x))| *out = pull + TETHER * x);
                (0..len).for_each(|i| step[i] = limits[i] + v[i] - 2.0 * dual[i]);
                targets.copy_from_slice(step);
                system.solve(unknowns);
                let (found, y) = unknowns.split_at(x.len());
                x.iter_mut().zip(found).for_each(|(x, found)| *x = TETHER * (found - *x));
                step.iter_mut().zip(y).for_each(|(value, y)| *value += y);
                let (drift, size) = (dot(x, x), dot(step, step) + dot(dual, dual));
                x.copy_from_slice(found);
                step.iter_mut()
                    .zip(y.iter().zip(dual))
                    .for_each(|(out, (y, dual))| *out = RELAXATION * (y - dual));
                ((dot(step, step) + drift) / (size + f64::MIN_POSITIVE)).sqrt() / RELAXATION
            },
        )
    }
}

/// Where most variables have only a linear cost, or most rows are slack, the path is faster.
pub fn suits(instance: &ConeInstance<'_>) -> bool {
    let curved = instance.scaling().curvatures.iter().filter(|curvature| **curvature > 0.0).count();
    2 * curved > instance.variables() && instance.cones.rows() <= MOST_ROWS * (instance.variables() + 2)
}

/// The balanced units, with the rows scaled so that each has a compliance of one.
fn units(instance: &ConeInstance<'_>, sizes: Sizes) -> Scaling {
    let (scaling, mut squares) = (instance.scaling(), 0.0);
    instance.rows.for_each(|i, j, entry| squares += (scaling.rows[i] * entry * scaling.variables[j]).powi(2));
    let trace = scaling.cost * scaling.curvatures.iter().sum::<f64>();
    let stiffness = if squares > 0.0 { STIFFNESS * trace / squares } else { 1.0 };
    let mut rows = scaling.rows.clone();
    for (i, factor) in rows.iter_mut().enumerate() {
        *factor *= (stiffness * if i < instance.cones.zero { RIGID } else { 1.0 }).sqrt();
    }
    Scaling::of_units(sizes, scaling.variables.clone(), rows, scaling.cost)
}
