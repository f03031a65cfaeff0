//! A family's functions and derivatives, at one point for each of some instances.

use karush_core::{Result, interrupt};

use crate::{Evaluator, Family, Instances, Lanes, Node};

/// The most rows of a matrix that one evaluation finds.
const DIRECTIONS: usize = 64;

/// Evaluates a family. Call [`load`](Self::load), then [`move_to`](Self::move_to), then read what is needed.
pub struct Probe<'f> {
    family: &'f Family,
    evaluator: Evaluator<'f>,
    lanes: usize,
}

impl<'f> Probe<'f> {
    /// A probe with no instance loaded.
    pub fn new(family: &'f Family) -> Self {
        Self { family, evaluator: Evaluator::new(&family.graph), lanes: 0 }
    }

    /// Puts each of the `chosen` instances, of which there must be at least one, in a lane.
    pub fn load(&mut self, instances: &Instances, chosen: &[usize]) {
        self.lanes = chosen.len();
        for (parameter, items) in instances.parameters() {
            let lanes = if items.is_shared() { 1 } else { chosen.len() };
            let len = self.family.graph.len(parameter.node).max(1);
            for (lane, &instance) in self.evaluator.set(parameter.node, lanes).chunks_mut(len).zip(chosen) {
                lane.copy_from_slice(items.get(instance));
            }
        }
    }

    /// Writes each lane's first iterate, within the bounds.
    pub fn start(&mut self, points: &mut [f64]) {
        match self.family.problem.start {
            Some(start) => self.evaluator.get(start).copy_to(points),
            None => points.fill(0.0),
        }
        self.family.project(points);
    }

    /// Sets the variables: one point per lane, end to end.
    pub fn move_to(&mut self, points: &[f64]) {
        self.evaluator.set(self.family.problem.variables, self.lanes).copy_from_slice(points);
    }

    /// The objective.
    pub fn objective(&mut self) -> Lanes<'_> {
        self.evaluator.get(self.family.problem.objective)
    }

    /// The equalities, then the inequalities.
    pub fn constraints(&mut self) -> Lanes<'_> {
        self.evaluator.get(self.family.derived.constraints)
    }

    /// The gradient of the objective.
    pub fn objective_gradient(&mut self) -> Lanes<'_> {
        self.evaluator.get(self.family.derived.objective_gradient)
    }

    /// The gradient of `multipliers' constraints`, given multipliers for each lane.
    pub fn constraint_gradient(&mut self, multipliers: &[f64]) -> Lanes<'_> {
        self.evaluator.set(self.family.derived.multipliers, self.lanes).copy_from_slice(multipliers);
        self.evaluator.get(self.family.derived.constraint_gradient)
    }

    /// Writes the Jacobian of the constraints, row-major. One instance must be loaded.
    pub fn jacobian(&mut self, out: &mut [f64]) -> Result<()> {
        self.matrix(self.family.derived.multipliers, self.family.derived.constraint_gradient, out)
    }

    /// Writes the Hessian of `objective + multipliers' constraints`. One instance must be loaded.
    pub fn hessian(&mut self, multipliers: &[f64], out: &mut [f64]) -> Result<()> {
        self.evaluator.set(self.family.derived.multipliers, 1).copy_from_slice(multipliers);
        self.matrix(self.family.derived.direction, self.family.derived.curvature, out)
    }

    /// The matrix whose row `i` is `output` when `seed` is the unit vector `i`. Each row takes a lane.
    fn matrix(&mut self, seed: Node, output: Node, out: &mut [f64]) -> Result<()> {
        assert_eq!(self.lanes, 1, "a matrix is found for one instance at a time");
        let (height, width) = (self.family.graph.len(seed), self.family.variables());
        let lanes = self.family.lanes(DIRECTIONS);
        for (block, rows) in out.chunks_mut(lanes * width).enumerate() {
            interrupt::check()?;
            let units = self.evaluator.set(seed, rows.len() / width);
            units.fill(0.0);
            units.iter_mut().skip(block * lanes).step_by(height + 1).for_each(|entry| *entry = 1.0);
            self.evaluator.get(output).copy_to(rows);
        }
        Ok(())
    }
}
