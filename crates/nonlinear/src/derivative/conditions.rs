//! The linearized optimality conditions of one solved instance, and their solution.

use std::sync::OnceLock;

use karush_convex::canonical::{Instance, Matrix, Sizes, Vectors};
use karush_convex::kkt::{Linearized, accumulate};
use karush_core::Result;
use karush_core::dense::Vector;

use crate::answer::Answer;
use crate::doubt::kink_at;
use crate::model::Model;
use crate::system::System;
use crate::units::Units;

/// The largest relative miss of a system that counts as solved.
const CONSISTENT: f64 = 1e-4;
/// A move below this share of a variable's size is rounding.
const UNMOVED: f64 = 1e-10;

/// One thread's workspace. Vectors over all constraints hold the bounds, padding, then the rows.
pub struct Conditions<'a> {
    pub model: Model<'a>,
    pub answer: Answer,
    pub sizes: Sizes,
    /// The right side and the solution, each along the variables and over all constraints.
    pub rhs: [Vector; 2],
    pub solution: [Vector; 2],
    units: Units,
    /// The solver's own system, which serves wherever the conditions are regular, and a vector for it.
    system: System,
    vector: Vec<f64>,
    /// What takes over where they are not.
    linearized: Linearized,
    matrices: [Matrix; 2],
    /// Zero for an active constraint, and infinite for the others.
    compliance: Vector,
}

impl<'a> Conditions<'a> {
    pub fn new(model: Model<'a>) -> Self {
        let (family, variables) = (model.family, model.family.variables());
        let sizes = Sizes { variables, inequalities: family.constraints(), equalities: 0, bounded: true };
        let pair = || [Vector::zeros(variables), Vector::zeros(sizes.constraints())];
        Self {
            answer: Answer::new(family, ""),
            sizes,
            rhs: pair(),
            solution: pair(),
            units: Units::new(&model),
            system: System::new(&model),
            vector: vec![0.0; variables + family.constraints()],
            linearized: Linearized::indefinite(),
            matrices: Default::default(),
            compliance: Vector::default(),
            model,
        }
    }

    /// Solves for `rhs` at `answer`, and tells whether there is a solution. The value alone needs no system,
    /// since its derivative is that of the Lagrangian.
    pub fn solve(&mut self) -> Result<bool> {
        self.solution.iter_mut().for_each(|vector| vector.fill(0.0));
        if self.rhs.iter().all(|vector| is_zero(vector)) {
            return Ok(true);
        }
        if !self.linearize()? {
            return Ok(false);
        }
        self.find_active();
        if self.model.family.has_kinks() {
            let jump = kink_at(&mut self.model, &self.units, &self.answer)?;
            if !self.linearize()? || !jump.map_or(Ok(true), |jump| self.holds_against(&jump))? {
                return Ok(false);
            }
        }
        self.solve_linearized()
    }

    fn solve_linearized(&mut self) -> Result<bool> {
        Ok(self.solve_regular()? || (self.solve_any()? && self.is_consistent()))
    }

    /// Whether the active constraints take up all of this force, so that a kink with that jump moves nothing.
    fn holds_against(&mut self, force: &[f64]) -> Result<bool> {
        let mut rhs = [Vector::zeros(force.len()), Vector::zeros(self.sizes.constraints())];
        rhs[0][..force.len()].copy_from_slice(force);
        let asked = std::mem::replace(&mut self.rhs, rhs);
        let holds = self.solve_linearized()? && self.units.extent(&self.solution[0][..force.len()]) < UNMOVED;
        self.rhs = asked;
        self.solution.iter_mut().for_each(|vector| vector.fill(0.0));
        Ok(holds)
    }

    fn linearize(&mut self) -> Result<bool> {
        let (model, Answer { y, multipliers, .. }) = (&mut self.model, &self.answer);
        Ok(model.move_to(y)
            && model.linearize(multipliers, &mut self.vector[..y.len()])?
            && model.curve(1.0, multipliers)?)
    }

    /// An inequality or bound is active if its multiplier outweighs its slack.
    fn find_active(&mut self) {
        let (model, units, answer) = (&mut self.model, &mut self.units, &self.answer);
        units.measure(model, &answer.y);
        units.cost = units.current_cost(model);
        self.compliance.reset(self.sizes.constraints(), f64::INFINITY);
        let ((lb, ub), (bounds, rows)) =
            (model.family.bounds(), self.compliance.split_at_mut(self.sizes.first_row()));
        for (j, (&y, &multiplier)) in answer.y.iter().zip(&answer.bound_multipliers).enumerate() {
            let slack = if multiplier > 0.0 { ub[j] - y } else { y - lb[j] };
            if lb[j] == ub[j] || units.outweighs(multiplier.abs(), slack, units.sizes[j]) {
                bounds[j] = 0.0;
            }
        }
        for (i, (&value, &multiplier)) in model.constraints.iter().zip(&answer.multipliers).enumerate() {
            if i < model.family.equalities() || units.outweighs(multiplier, -value, units.rows[i]) {
                rows[i] = 0.0;
            }
        }
    }

    /// Declines a system that is singular or nearly so, and one that moves a bound.
    fn solve_regular(&mut self) -> Result<bool> {
        let Self { model, units, system, vector, compliance, rhs: [rhs_x, rhs_y], solution: [u, w], .. } =
            self;
        let (n, first_row, rows) = (self.sizes.variables, self.sizes.first_row(), self.sizes.rows());
        let stiffness = compliance[..n].iter().map(|compliance| 1.0 / compliance);
        let diagonal = stiffness.chain(compliance[first_row..].iter().copied());
        system.diagonal.iter_mut().zip(diagonal).for_each(|(out, entry)| *out = entry);
        system.balance(if units.cost > 0.0 { units.cost } else { 1.0 }, units);
        vector[..n].copy_from_slice(&rhs_x[..n]);
        vector[n..].copy_from_slice(&rhs_y[first_row..][..rows]);
        if !(is_zero(&rhs_y[..n])
            && system.factor(model, units, 0.0)?
            && system.solve_exactly(model, units, vector))
        {
            return Ok(false);
        }
        u[..n].copy_from_slice(&vector[..n]);
        w[first_row..][..rows].copy_from_slice(&vector[n..]);
        // The bounds that hold take up the force that is left.
        model.algebra.bend(&model.curvature, &vector[..n], &mut w[..n]);
        model.algebra.pull(&vector[n..], &mut w[..n]);
        accumulate(&mut w[..n], -1.0, rhs_x);
        (0..n).for_each(|j| w[j] = if compliance[j] == 0.0 { -w[j] } else { 0.0 });
        Ok(true)
    }

    fn solve_any(&mut self) -> Result<bool> {
        let ([cost, rows], [rhs_x, rhs_y], [u, w]) = (&mut self.matrices, &self.rhs, &mut self.solution);
        self.model.algebra.matrices(&self.model.curvature, cost, rows);
        let (vectors, scaling) = (&Vectors::default(), &OnceLock::new());
        let instance = Instance { sizes: self.sizes, cost, rows, vectors, scaling };
        self.linearized.solve(&instance, &self.model.plan.analysis, &self.compliance, rhs_x, rhs_y, u, w)
    }

    /// Whether the solution meets the system, and is not just its best fit. A miss along the variables means
    /// that the point is singular. A miss in the rows is a kink, where a finite answer will do, unless the
    /// rows are all that there is.
    fn is_consistent(&self) -> bool {
        let ([cost, rows], [rhs_x, rhs_y], [u, w]) = (&self.matrices, &self.rhs, &self.solution);
        let (n, first_row) = (self.sizes.variables, self.sizes.first_row());
        let (mut forces, mut terms) = (Vector::zeros(n), Vector::zeros(n));
        forces.copy_from_slice(&w[..first_row]);
        cost.multiply(u, &mut forces, &mut terms);
        rows.multiply_transposed(&w[first_row..], &mut forces, &mut terms);
        if !is_met(&forces, rhs_x, &terms, self.units.sizes.iter().copied()) {
            return false;
        }
        let family = self.model.family;
        family.has_objective() || {
            let (mut values, mut terms) =
                (Vector::zeros(self.sizes.rows()), Vector::zeros(self.sizes.rows()));
            rows.multiply(u, &mut values, &mut terms);
            let weights = self.units.rows[..family.equalities()].iter().map(|unit| 1.0 / unit);
            is_met(&values, &rhs_y[first_row..], &terms, weights)
        }
    }
}

fn is_zero(vector: &[f64]) -> bool {
    vector.iter().all(|entry| *entry == 0.0)
}

/// Whether `left = right`, relative to the largest of the weighted `terms` that they are summed from.
fn is_met(left: &[f64], right: &[f64], terms: &[f64], weights: impl Iterator<Item = f64>) -> bool {
    if is_zero(right) {
        return true; // zero is always in range, and `left` may be nothing but rounding
    }
    let (mut miss, mut size) = (0.0f64, 0.0f64);
    for (i, weight) in weights.enumerate() {
        miss = miss.max(weight * (left[i] - right[i]).abs());
        size = size.max(weight * (terms[i] + right[i].abs()));
    }
    miss <= CONSISTENT * size
}
