//! Derivatives from matrix products, and the dense factorization.
//!
//! One block of the system is eliminated first, whichever leaves less work. A diagonal `H` lets the variables
//! go, which leaves `-compliance - J (H + stiffness)^-1 J'` on the rows that are present. Otherwise the
//! inequalities go, which adds `J' compliance^-1 J` to `H`.

use std::sync::Arc;

use karush_convex::canonical::{Matrix, Pattern};
use karush_convex::kkt::accumulate;
use karush_core::Result;
use karush_core::dense::{Table, Vector, combine, combine_with_size, dots, dots_with_size, transpose};
use karush_expr::{Family, Instances, Probe};

use super::Algebra;
use super::ldl::Ldl;

#[derive(Clone, Copy, Debug)]
pub struct DenseShape {
    variables: usize,
    equalities: usize,
    rows: usize,
    /// Whether `H` is diagonal.
    pub separable: bool,
}

impl DenseShape {
    pub fn new(family: &Family) -> Self {
        let (variables, equalities, rows) = (family.variables(), family.equalities(), family.constraints());
        Self { variables, equalities, rows, separable: family.is_separable() }
    }

    /// Whether to eliminate the variables when this many rows are present, and the numbers of unknowns that
    /// are then eliminated and that remain.
    fn split(&self, present: usize) -> (bool, [f64; 2]) {
        let without_variables = [self.variables, present].map(|count| count as f64);
        let folded =
            [present.saturating_sub(self.equalities), self.variables + self.equalities].map(|c| c as f64);
        let wanted = self.separable && multiplications(without_variables) <= multiplications(folded);
        (wanted, if wanted { without_variables } else { folded })
    }

    /// Rough processor cycles to factor once and solve twice.
    pub fn cycles(&self) -> f64 {
        multiplications(self.split(self.rows).1) / 6.0 + (self.variables * self.rows) as f64
    }

    /// The memory that one thread needs.
    pub fn bytes(&self) -> f64 {
        let ([gone, left], n) = (self.split(self.rows).1, self.variables as f64);
        8.0 * ((gone + left) * left + n * (self.rows as f64 + if self.separable { 0.0 } else { n }))
    }
}

fn multiplications([gone, left]: [f64; 2]) -> f64 {
    left * left * (gone / 2.0 + left / 6.0)
}

pub struct Dense<'f> {
    shape: DenseShape,
    probe: Probe<'f>,
    jacobian: Table,
    /// Empty if it is diagonal.
    hessian: Table,
    /// Whether it is diagonal at the moment. It is so whenever all of its weights are zero.
    is_diagonal: bool,
    ldl: Ldl,
    without_variables: bool,
    /// The rows that are present.
    present: Vec<usize>,
    /// The rows whose columns are still the terms of `ldl`.
    transposed: Option<Vec<usize>>,
    /// Scratch: two vectors along the variables, one along the rows, and one for the unknowns that remain.
    along: [Vector; 2],
    across: Vec<f64>,
    left: Vector,
}

impl<'f> Dense<'f> {
    pub fn new(family: &'f Family, shape: DenseShape) -> Self {
        let DenseShape { variables: n, rows, separable, .. } = shape;
        Self {
            shape,
            probe: Probe::new(family),
            jacobian: Table::zeros(rows, n),
            hessian: Table::zeros(if separable { 0 } else { n }, n),
            is_diagonal: separable,
            ldl: Ldl::default(),
            without_variables: false,
            present: Vec::new(),
            transposed: None,
            along: [Vector::zeros(n), Vector::zeros(n)],
            across: vec![0.0; rows],
            left: Vector::default(),
        }
    }

    fn factor_rows(&mut self, curvature: &[f64], stiffness: &[f64], compliance: &[f64]) -> Result<isize> {
        let (n, count, ldl) = (self.shape.variables, self.present.len(), &mut self.ldl);
        if self.transposed.as_ref() != Some(&self.present) {
            transpose(&mut ldl.table, count, n, |k| self.jacobian.row(self.present[k]));
            self.transposed = Some(self.present.clone());
        }
        ldl.weights.clear();
        ldl.weights.extend(curvature.iter().zip(stiffness).map(|(own, added)| -1.0 / (own + added)));
        let concave = ldl.weights.iter().filter(|weight| **weight > 0.0).count();
        ldl.reset(n, count);
        self.present.iter().enumerate().for_each(|(k, &i)| ldl.column(k)[k] = -compliance[i]);
        Ok((concave + ldl.factor()?) as isize - count as isize)
    }

    fn factor_variables(
        &mut self,
        curvature: &[f64],
        stiffness: &[f64],
        compliance: &[f64],
    ) -> Result<isize> {
        let (DenseShape { variables: n, equalities, .. }, ldl) = (self.shape, &mut self.ldl);
        self.transposed = None;
        let kept = |j: usize, entry: f64| if stiffness[j] < f64::INFINITY { entry } else { 0.0 };
        let copy_kept = |out: &mut [f64], row: &[f64]| (0..n).for_each(|j| out[j] = kept(j, row[j]));
        let folded = &self.present[equalities..];
        ldl.table.reset(folded.len(), n + equalities);
        folded.iter().enumerate().for_each(|(k, &i)| copy_kept(ldl.table.row_mut(k), self.jacobian.row(i)));
        ldl.weights.clear();
        ldl.weights.extend(folded.iter().map(|&i| 1.0 / compliance[i]));
        ldl.reset(folded.len(), n + equalities);
        for j in 0..n {
            let column = ldl.column(j);
            if stiffness[j] == f64::INFINITY {
                column[j] = 1.0;
                continue;
            }
            if !self.is_diagonal {
                copy_kept(column, self.hessian.row(j));
            }
            column[j] = curvature[j] + stiffness[j];
            (0..equalities).for_each(|i| column[n + i] = self.jacobian.row(i)[j]);
        }
        (0..equalities).for_each(|i| ldl.column(n + i)[n + i] = -compliance[i]);
        Ok(ldl.factor()? as isize - equalities as isize)
    }
}

impl Algebra for Dense<'_> {
    fn load(&mut self, instances: &Instances, instance: usize) {
        self.probe.load(instances, &[instance]);
    }

    fn start(&mut self, point: &mut [f64]) {
        self.probe.start(point);
    }

    fn values(&mut self, point: &[f64], constraints: &mut [f64]) -> f64 {
        self.probe.move_to(point);
        self.probe.constraints().copy_to(constraints);
        self.probe.objective().lane(0)[0]
    }

    fn slopes(&mut self, gradient: &mut [f64]) -> Result<()> {
        self.probe.objective_gradient().copy_to(gradient);
        if self.probe.jacobian(&mut self.jacobian)? {
            self.transposed = None;
        }
        Ok(())
    }

    fn curvature(&mut self, weight: f64, multipliers: &[f64], diagonal: &mut [f64]) -> Result<()> {
        self.probe.weigh(weight, multipliers);
        let vanishes = weight == 0.0 && multipliers.iter().all(|multiplier| *multiplier == 0.0);
        self.is_diagonal = self.shape.separable || vanishes;
        if vanishes {
            diagonal.fill(0.0);
        } else if self.shape.separable {
            diagonal.copy_from_slice(self.probe.hessian_sums());
        } else {
            self.probe.hessian(&mut self.hessian)?;
            diagonal.iter_mut().enumerate().for_each(|(j, entry)| *entry = self.hessian.row(j)[j]);
        }
        Ok(())
    }

    fn lagrangian_gradient(&mut self, point: &[f64], multipliers: &[f64], out: &mut [f64]) -> Result<()> {
        self.probe.move_to(point);
        self.probe.weigh(1.0, multipliers);
        self.probe.lagrangian_gradient().copy_to(out);
        Ok(())
    }

    fn apply(&mut self, u: &[f64], out: &mut [f64]) {
        self.along[0].assign(u);
        out.fill(0.0);
        dots(out, self.jacobian.rows(), &self.along[0]);
    }

    fn apply_sizes(&mut self, u: &[f64], out: &mut [f64]) {
        self.along[0].assign(u);
        out.fill(0.0);
        dots_with_size(&mut self.across, out, self.jacobian.rows(), &self.along[0]);
    }

    fn pull(&mut self, w: &[f64], out: &mut [f64]) {
        self.along[0].assign(out);
        combine(&mut self.along[0], self.jacobian.rows(), w);
        out.copy_from_slice(&self.along[0][..out.len()]);
    }

    fn pull_sizes(&mut self, w: &[f64], out: &mut [f64]) {
        let [sums, sizes] = &mut self.along;
        sizes.assign(out);
        combine_with_size(sums, sizes, self.jacobian.rows(), w);
        out.copy_from_slice(&sizes[..out.len()]);
    }

    fn bend(&mut self, curvature: &[f64], u: &[f64], out: &mut [f64]) {
        if self.is_diagonal {
            out.iter_mut().zip(curvature).zip(u).for_each(|((out, entry), u)| *out += entry * u);
        } else {
            self.along[0].fill(0.0);
            combine(&mut self.along[0], self.hessian.rows(), u);
            accumulate(out, 1.0, &self.along[0]);
        }
    }

    fn factor(&mut self, curvature: &[f64], diagonal: &[f64]) -> Result<isize> {
        let (stiffness, compliance) = diagonal.split_at(self.shape.variables);
        self.present.clear();
        self.present.extend((0..compliance.len()).filter(|&i| compliance[i].is_finite()));
        self.without_variables =
            DenseShape { separable: self.is_diagonal, ..self.shape }.split(self.present.len()).0;
        match self.without_variables {
            true => self.factor_rows(curvature, stiffness, compliance),
            false => self.factor_variables(curvature, stiffness, compliance),
        }
    }

    fn solve(&mut self, vector: &mut [f64]) {
        let DenseShape { variables: n, equalities, .. } = self.shape;
        if self.without_variables {
            let (u, w) = vector.split_at_mut(n);
            self.left.reset(self.present.len(), 0.0);
            self.left.iter_mut().zip(&self.present).for_each(|(out, &i)| *out = w[i]);
            self.ldl.solve(u, &mut self.left);
            self.left.iter().zip(&self.present).for_each(|(entry, &i)| w[i] = *entry);
        } else {
            let folded = &self.present[equalities..];
            self.left.assign(&vector[..n + equalities]);
            self.across.iter_mut().zip(folded).for_each(|(out, &i)| *out = vector[n + i]);
            self.ldl.solve(&mut self.across[..folded.len()], &mut self.left);
            self.across.iter().zip(folded).for_each(|(entry, &i)| vector[n + i] = *entry);
            vector[..n + equalities].copy_from_slice(&self.left[..n + equalities]);
        }
    }

    fn matrices(&self, curvature: &[f64], hessian: &mut Matrix, jacobian: &mut Matrix) {
        let DenseShape { variables: n, rows, separable, .. } = self.shape;
        transpose(jacobian.make_dense(), rows, n, |i| self.jacobian.row(i));
        if separable {
            let pattern = Pattern { starts: (0..=n).collect(), rows: (0..n).collect() };
            *hessian = Matrix::Sparse(Arc::new(pattern), curvature.to_vec());
        } else {
            hessian.make_dense().assign(&self.hessian);
        }
    }
}
