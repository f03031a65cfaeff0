//! Derivatives from the compiled family, and the sparse factorization.

use std::sync::Arc;

use karush_convex::canonical::{Matrix, Pattern};
use karush_convex::kkt::{Elimination, Indefinite};
use karush_core::Result;
use karush_expr::{Family, Instances, Machine, Program};

use super::Algebra;

/// The symbolic work on a sparse family.
#[derive(Debug)]
pub struct Structure {
    program: Program,
    elimination: Elimination,
    hessian: ByColumns,
    jacobian: ByColumns,
}

impl Structure {
    /// None if compiling the family takes more than about `budget` operations.
    pub fn new(family: &Family, budget: usize) -> Result<Option<Self>> {
        let Some(program) = Program::new(family, budget)? else { return Ok(None) };
        let n = family.variables();
        let elimination = Elimination::new(n, family.constraints(), &program.hessian, &program.jacobian)?;
        let mirrored = program.hessian.iter().map(|&(i, j)| (j, i));
        let whole = (0..n as u32).map(|j| (j, j)).chain(program.hessian.iter().copied()).chain(mirrored);
        let (hessian, jacobian) =
            (ByColumns::new(n, whole), ByColumns::new(n, program.jacobian.iter().copied()));
        Ok(Some(Self { program, elimination, hessian, jacobian }))
    }

    pub fn variables_first(&self) -> bool {
        self.elimination.variables_first
    }

    /// Rough processor cycles for one step.
    pub fn cycles(&self) -> f64 {
        2.0 * self.program.work() as f64 + self.elimination.cycles()
    }
}

/// A list of positions, sorted into compressed columns.
#[derive(Debug)]
struct ByColumns {
    pattern: Arc<Pattern>,
    /// Where each entry of the pattern was in the list.
    sources: Vec<usize>,
}

impl ByColumns {
    fn new(columns: usize, positions: impl Iterator<Item = (u32, u32)>) -> Self {
        let mut sorted: Vec<_> =
            positions.enumerate().map(|(k, (i, j))| (j as usize, i as usize, k)).collect();
        sorted.sort_unstable();
        let starts = (0..=columns).map(|j| sorted.partition_point(|entry| entry.0 < j)).collect();
        let (rows, sources) = sorted.iter().map(|&(_, i, k)| (i, k)).unzip();
        Self { pattern: Arc::new(Pattern { starts, rows }), sources }
    }

    fn matrix(&self, listed: &[f64]) -> Matrix {
        Matrix::Sparse(self.pattern.clone(), self.sources.iter().map(|&k| listed[k]).collect())
    }
}

pub struct Sparse<'f> {
    structure: &'f Structure,
    machine: Machine<'f>,
    factor: Indefinite<'f>,
    rows: usize,
    /// The entries of `H` below its diagonal, then those of `J`.
    entries: Vec<f64>,
}

impl<'f> Sparse<'f> {
    pub fn new(family: &Family, structure: &'f Structure) -> Self {
        let Structure { program, elimination, .. } = structure;
        let entries = vec![0.0; program.hessian.len() + program.jacobian.len()];
        let (machine, factor) = (Machine::new(program), Indefinite::new(elimination));
        Self { structure, machine, factor, rows: family.constraints(), entries }
    }

    /// Visits `(row, column, value)` for each entry of `J`.
    #[inline(always)]
    fn for_each(&self, mut visit: impl FnMut(usize, usize, f64)) {
        let Program { hessian, jacobian, .. } = &self.structure.program;
        for (&(i, j), &entry) in jacobian.iter().zip(&self.entries[hessian.len()..]) {
            visit(i as usize, j as usize, entry);
        }
    }
}

impl Algebra for Sparse<'_> {
    fn load(&mut self, instances: &Instances, instance: usize) {
        self.machine.load(instances, instance);
    }

    fn start(&mut self, point: &mut [f64]) {
        self.machine.start(point);
    }

    fn values(&mut self, point: &[f64], constraints: &mut [f64]) -> f64 {
        self.machine.values(point, constraints)
    }

    fn slopes(&mut self, gradient: &mut [f64]) -> Result<()> {
        self.machine.slopes(gradient, &mut self.entries[self.structure.program.hessian.len()..]);
        Ok(())
    }

    fn curvature(&mut self, weight: f64, multipliers: &[f64], diagonal: &mut [f64]) -> Result<()> {
        let below = &mut self.entries[..self.structure.program.hessian.len()];
        self.machine.curvature(weight, multipliers, diagonal, below);
        Ok(())
    }

    fn lagrangian_gradient(&mut self, point: &[f64], multipliers: &[f64], out: &mut [f64]) -> Result<()> {
        self.values(point, &mut []);
        self.slopes(out)?;
        self.pull(multipliers, out);
        Ok(())
    }

    fn apply(&mut self, u: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        self.for_each(|i, j, entry| out[i] += entry * u[j]);
    }

    fn apply_sizes(&mut self, u: &[f64], out: &mut [f64]) {
        out.fill(0.0);
        self.for_each(|i, j, entry| out[i] += entry.abs() * u[j]);
    }

    fn pull(&mut self, w: &[f64], out: &mut [f64]) {
        self.for_each(|i, j, entry| out[j] += entry * w[i]);
    }

    fn pull_sizes(&mut self, w: &[f64], out: &mut [f64]) {
        self.for_each(|i, j, entry| out[j] += (entry * w[i]).abs());
    }

    fn bend(&mut self, curvature: &[f64], u: &[f64], out: &mut [f64]) {
        out.iter_mut().zip(curvature).zip(u).for_each(|((out, entry), u)| *out += entry * u);
        for (&(i, j), entry) in self.structure.program.hessian.iter().zip(&self.entries) {
            out[i as usize] += entry * u[j as usize];
            out[j as usize] += entry * u[i as usize];
        }
    }

    fn factor(&mut self, curvature: &[f64], diagonal: &[f64]) -> Result<isize> {
        Ok(self.factor.factor(curvature, &self.entries, diagonal)? as isize - self.rows as isize)
    }

    fn solve(&mut self, vector: &mut [f64]) {
        self.factor.solve(vector);
    }

    fn matrices(&self, curvature: &[f64], hessian: &mut Matrix, jacobian: &mut Matrix) {
        let (below, rows) = self.entries.split_at(self.structure.program.hessian.len());
        *hessian = self.structure.hessian.matrix(&[curvature, below, below].concat());
        *jacobian = self.structure.jacobian.matrix(rows);
    }
}
