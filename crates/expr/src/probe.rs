//! A family's functions and derivatives, at one point for each of some instances.

use karush_core::dense::Table;
use karush_core::{Result, interrupt};

use crate::{Evaluator, Family, Graph, Instances, Lanes, Node, Op};

/// The most entries that the seeds of one matrix make at once.
const SEEDED_ENTRIES: usize = 1 << 22;

/// Evaluates a family. Call [`load`](Self::load), then [`move_to`](Self::move_to), then read what is needed.
pub struct Probe<'f> {
    family: &'f Family,
    evaluator: Evaluator<'f>,
    lanes: usize,
    /// The evaluator's time when each matrix was last written.
    jacobian: Option<u64>,
    hessian: Option<u64>,
    ones: Vec<f64>,
}

impl<'f> Probe<'f> {
    /// A probe with no instance loaded.
    pub fn new(family: &'f Family) -> Self {
        let evaluator = Evaluator::new(&family.graph);
        Self { family, evaluator, lanes: 0, jacobian: None, hessian: None, ones: Vec::new() }
    }

    /// Puts each of the `chosen` instances, of which there must be at least one, in a lane.
    pub fn load(&mut self, instances: &Instances, chosen: &[usize]) {
        self.lanes = chosen.len();
        instances.load(&mut self.evaluator, chosen);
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

    /// Writes the Jacobian of the constraints, a row for each. One instance must be loaded, and `out` must
    /// be as the last call left it: a Jacobian that cannot have changed is not written again. Returns
    /// whether it was.
    pub fn jacobian(&mut self, out: &mut Table) -> Result<bool> {
        let product = &self.family.derived.jacobian;
        let by_rows = product.height == self.family.constraints();
        product.rows(&mut self.evaluator, &mut self.jacobian, |i, row| match by_rows {
            true => out.row_mut(i)[..row.len()].copy_from_slice(row),
            false => row.iter().enumerate().for_each(|(k, &entry)| out.row_mut(k)[i] = entry),
        })
    }

    /// Sets the weights in the Lagrangian `weight * objective + multipliers' constraints` of one instance.
    pub fn weigh(&mut self, weight: f64, multipliers: &[f64]) {
        self.evaluator.share(self.family.derived.weight, &[weight]);
        self.evaluator.share(self.family.derived.multipliers, multipliers);
    }

    /// The gradient of the Lagrangian.
    pub fn lagrangian_gradient(&mut self) -> Lanes<'_> {
        self.evaluator.get(self.family.derived.gradient)
    }

    /// Like [`jacobian`](Self::jacobian), for the Hessian of the Lagrangian.
    pub fn hessian(&mut self, out: &mut Table) -> Result<bool> {
        let write = |i: usize, row: &[f64]| out.row_mut(i)[..row.len()].copy_from_slice(row);
        self.family.derived.hessian.rows(&mut self.evaluator, &mut self.hessian, write)
    }

    /// The sums of the Hessian's rows, which for a separable family are its diagonal.
    pub fn hessian_sums(&mut self) -> &[f64] {
        let product = &self.family.derived.hessian;
        self.ones.resize(product.height, 1.0);
        self.evaluator.share(product.seed, &self.ones);
        self.evaluator.get(product.output).lane(0)
    }
}

/// A matrix, known by its product with any seed.
#[derive(Clone, Debug)]
pub(crate) struct Product {
    seed: Node,
    pub output: Node,
    /// The length of the seed.
    height: usize,
    /// The entries that each seed makes, and the multiply-adds of its matrix products.
    entries: usize,
    multiplications: usize,
}

impl Product {
    /// For the derivative of `output` in `input`.
    pub fn new(graph: &mut Graph, output: Node, input: Node) -> Result<Self> {
        let height = graph.len(output);
        let seed = graph.input(height)?;
        let output = graph.pullback(output, seed, input)?;
        let (mut entries, mut multiplications) = (1, 0usize);
        for node in graph.between(seed, output) {
            entries += graph.len(node);
            if let Op::Matmul(a, _) = graph.op(node) {
                multiplications = multiplications.saturating_add(graph.len(node) * a.cols);
            }
        }
        Ok(Self { seed, output, height, entries, multiplications })
    }

    /// Rough processor cycles for one seed.
    fn cycles(&self) -> f64 {
        self.entries as f64 / 2.0 + self.multiplications as f64 / 8.0
    }

    /// Visits the output for each unit seed, in lanes. If all fit at once they stay in place, so that later
    /// calls compute only what has changed. Returns whether anything may have.
    fn rows(
        &self,
        evaluator: &mut Evaluator,
        written: &mut Option<u64>,
        mut visit: impl FnMut(usize, &[f64]),
    ) -> Result<bool> {
        let (before, lanes) = (*written, (SEEDED_ENTRIES / self.entries).max(1));
        for first in (0..self.height).step_by(lanes) {
            if lanes < self.height {
                interrupt::check()?;
            }
            let units = first..self.height.min(first + lanes);
            evaluator.set_units(self.seed, units.clone());
            let rows = evaluator.get(self.output);
            if before != Some(rows.time) {
                units.enumerate().for_each(|(lane, i)| visit(i, rows.lane(lane)));
            }
            *written = Some(rows.time);
        }
        Ok(*written != before)
    }
}

impl Family {
    /// Rough processor cycles for a [`Probe`] to find the Jacobian, and the Hessian or only its diagonal.
    pub fn dense_cycles(&self, diagonal: bool) -> f64 {
        let (jacobian, hessian) = (&self.derived.jacobian, &self.derived.hessian);
        let seeds = if diagonal { 1 } else { hessian.height };
        let overhead = 100 * self.graph.ops.len();
        jacobian.height as f64 * jacobian.cycles() + seeds as f64 * hessian.cycles() + overhead as f64
    }
}
