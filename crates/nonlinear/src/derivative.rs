//! The derivative of the solutions in the parameters, from the optimality conditions.
//!
//! The active constraints stay active. With `z` the bound multipliers and `(r, c)` the change that the
//! parameters alone make in the Lagrangian's gradient and in the constraints,
//!
//! ```text
//! H dy + dz + J' dm = -r        J dy = -c  on the active rows        dy = 0  on the held variables
//! ```
//!
//! The system is symmetric, so the vector-Jacobian product solves it too.

use std::sync::OnceLock;

use karush_convex::canonical::{Instance, Matrix, Sizes, Vectors};
use karush_convex::kkt::{Linearized, accumulate, inner};
use karush_core::batch::{self, Input, Spread};
use karush_core::dense::Vector;
use karush_core::{Dual, Error, Result, Status, require, threads};
use karush_expr::{Instances, Sensitivity, SensitivityProbe};
use ndarray::{ArrayD, ArrayViewD, Axis, Slice};

use crate::answer::Answer;
use crate::model::{Model, all_finite};
use crate::plan::Plan;
use crate::units::Units;
use crate::warm::{Guesses, Multipliers, per_instance};

/// About the most entries of gradients that are held before they are summed.
const HELD: usize = 1 << 22;

/// The largest relative miss of a system that counts as solved.
const CONSISTENT: f64 = 1e-4;

/// One `T` for each differentiable output.
#[derive(Clone, Debug, Default)]
pub struct Outputs<T> {
    /// For the minimizers.
    pub x: T,
    /// For the optimal values.
    pub value: T,
    /// For the multipliers.
    pub dual: Dual<T>,
}

impl<T> From<[T; 6]> for Outputs<T> {
    /// From the order of the fields, with those of `dual` in its place.
    fn from([x, value, eq, ineq, lb, ub]: [T; 6]) -> Self {
        Self { x, value, dual: Dual { eq, ineq, lb, ub } }
    }
}

impl<T> From<Outputs<T>> for [T; 6] {
    fn from(Outputs { x, value, dual }: Outputs<T>) -> Self {
        [x, value, dual.eq, dual.ineq, dual.lb, dual.ub]
    }
}

/// A batch of solutions at which to differentiate. An instance that is not solved has a derivative of zero.
pub struct Linearization<'a> {
    instances: &'a Instances<'a>,
    multipliers: Guesses<'a>,
    solved: Vec<bool>,
    plan: &'a Plan,
    sensitivity: &'a Sensitivity,
}

impl<'a> Linearization<'a> {
    /// The instances' points must be the minimizers.
    pub fn new(
        instances: &'a Instances<'a>,
        multipliers: &Multipliers<'a>,
        status: ArrayViewD<Status>,
    ) -> Result<Self> {
        let family = instances.family();
        require!(status.shape() == instances.shape(), "the statuses must have the batch's shape");
        require!(instances.count() == 0 || instances.point(0).is_some(), "the minimizers are missing");
        let free = family.bounds().0.iter().zip(family.bounds().1).filter(|(low, high)| low < high).count();
        require!(
            family.has_objective() || family.equalities() >= free,
            "with no objective, {} equalities do not determine {free} variables: there is no derivative",
            family.equalities()
        );
        let (plan, solved) =
            (Plan::of(family)?, status.iter().map(|status| *status == Status::Solved).collect());
        let multipliers = Guesses::new(instances, Some(multipliers))?;
        Ok(Self { instances, multipliers, solved, plan, sensitivity: plan.sensitivity(family)? })
    }

    /// For each `wanted` parameter, in the family's order, the gradient of the outputs weighted by
    /// `cotangent`. It has the shape of that parameter's array. An absent weight is zero.
    pub fn vjp(
        &self,
        cotangent: Outputs<Option<ArrayViewD<f64>>>,
        wanted: &[bool],
    ) -> Result<Vec<Option<ArrayD<f64>>>> {
        let (instances, inputs) = (self.instances, self.instances.inputs());
        require!(wanted.len() == inputs.len(), "there must be one flag for each parameter");
        let given = <[_; 6]>::from(cotangent).into_iter().zip(self.output_shapes());
        let weights = given.map(|(array, item)| {
            array.map(|a| per_instance(instances, "a cotangent", &a, &item)).transpose()
        });
        let weights = weights.collect::<Result<Vec<_>>>()?;
        let chosen: Vec<_> = (0..inputs.len()).filter(|&k| wanted[k]).collect();
        let len = |k: usize| inputs[k].item_shape().iter().product::<usize>();
        let zeros = |(input, &wanted): (&Input, &bool)| {
            wanted.then(|| batch::zeros(input.name(), input.shape(), &[])).transpose()
        };
        let mut gradients = inputs.iter().zip(wanted).map(zeros).collect::<Result<Vec<_>>>()?;
        let width = chosen.iter().map(|&k| len(k)).sum::<usize>().max(1);
        let (count, mut table) = ((HELD / width).max(threads::num_threads()), Vec::new());
        for first in (0..instances.count()).step_by(count) {
            table.clear();
            table.resize(width * count.min(instances.count() - first), 0.0);
            self.for_each(first, &mut table, width, |worker, instance, mut row| {
                worker.pull_back(std::array::from_fn(|k| self.item(&weights[k], instance)))?;
                for &k in &chosen {
                    row.split_off_mut(..len(k))
                        .expect("the parts fill the row")
                        .copy_from_slice(worker.probe.gradient(k));
                }
                Ok(())
            })?;
            let mut offset = 0;
            for (k, gradient) in
                gradients.iter_mut().enumerate().filter_map(|(k, gradient)| Some((k, gradient.as_mut()?)))
            {
                let (sums, spread) = (
                    gradient.as_slice_mut().expect("zeros are contiguous"),
                    Spread::new(inputs[k].batch_shape(), instances.shape()),
                );
                for (instance, row) in (first..).zip(table.chunks(width)) {
                    accumulate(&mut sums[spread.item(instance) * len(k)..][..len(k)], 1.0, &row[offset..]);
                }
                offset += len(k);
            }
        }
        Ok(gradients)
    }

    /// The change in the outputs along `tangents`, one for each parameter in the family's order.
    pub fn jvp(&self, tangents: &[Option<ArrayViewD<f64>>]) -> Result<Outputs<ArrayD<f64>>> {
        let (instances, inputs, shapes) = (self.instances, self.instances.inputs(), self.output_shapes());
        require!(tangents.len() == inputs.len(), "there must be one tangent for each parameter");
        let mut checked = Vec::new();
        for (tangent, input) in tangents.iter().zip(inputs) {
            checked.push(
                tangent
                    .as_ref()
                    .map(|a| per_instance(instances, "a tangent", &a.view(), input.item_shape()))
                    .transpose()?,
            );
        }
        let width = shapes.iter().map(|item| item.iter().product::<usize>()).sum();
        let mut table = batch::zeros("the derivative", instances.shape(), &[width])?;
        self.for_each(
            0,
            table.as_slice_mut().expect("zeros are contiguous"),
            width,
            |worker, instance, row| {
                worker.push_forward(checked.iter().map(|tangent| self.item(tangent, instance)), row)
            },
        )?;
        let (last, mut end) = (Axis(table.ndim() - 1), 0);
        let outputs = shapes.map(|item| {
            let start = end;
            end += item.iter().product::<usize>();
            let columns = table.slice_axis(last, Slice::from(start..end));
            if item.is_empty() { columns.remove_axis(last) } else { columns }
                .as_standard_layout()
                .into_owned()
        });
        Ok(outputs.into())
    }

    fn output_shapes(&self) -> [Vec<usize>; 6] {
        let family = self.instances.family();
        let (n, equalities) = (family.variables(), family.equalities());
        [vec![n], vec![], vec![equalities], vec![family.constraints() - equalities], vec![n], vec![n]]
    }

    fn item<'i>(&self, input: &'i Option<Input>, instance: usize) -> Option<&'i [f64]> {
        input.as_ref().map(|input| input.over(self.instances.shape()).get(instance))
    }

    /// Lets `work` fill the row of `table` for each solved instance, counted from `first`.
    fn for_each(
        &self,
        first: usize,
        table: &mut [f64],
        width: usize,
        work: impl Fn(&mut Worker, usize, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<()> {
        threads::for_each(
            table.chunks_mut(width).enumerate(),
            || Worker::new(self),
            |worker, (k, row)| {
                let instance = first + k;
                if self.solved[instance] {
                    worker.load(self, instance)?;
                    work(worker, instance, row)?;
                    if worker.is_finite && !all_finite(row) {
                        return Err(worker.failure());
                    }
                }
                Ok(())
            },
        )
    }
}

/// One thread's workspace. Vectors over all constraints hold the bounds, padding, then the rows.
struct Worker<'a> {
    model: Model<'a>,
    probe: SensitivityProbe<'a>,
    instance: usize,
    answer: Answer,
    units: Units,
    sizes: Sizes,
    matrices: [Matrix; 2],
    linearized: Linearized,
    /// Zero for an active constraint, and infinite for the others.
    compliance: Vector,
    /// The right side and the solution, each along the variables and over all constraints.
    rhs: [Vector; 2],
    solution: [Vector; 2],
    conditions: Vec<f64>,
    /// Whether the tangent or cotangent is finite, so that the result must be.
    is_finite: bool,
}

impl<'a> Worker<'a> {
    fn new(at: &Linearization<'a>) -> Self {
        let family = at.instances.family();
        let (model, variables) = (Model::new(family, at.plan), family.variables());
        let sizes = Sizes { variables, inequalities: family.constraints(), equalities: 0, bounded: true };
        let pair = || [Vector::zeros(variables), Vector::zeros(sizes.constraints())];
        Self {
            probe: at.sensitivity.probe(),
            instance: 0,
            answer: Answer::new(family, ""),
            units: Units::new(&model),
            sizes,
            matrices: Default::default(),
            linearized: Linearized::indefinite(),
            compliance: Vector::default(),
            rhs: pair(),
            solution: pair(),
            conditions: vec![0.0; variables + family.constraints() + 1],
            is_finite: true,
            model,
        }
    }

    fn load(&mut self, at: &Linearization, instance: usize) -> Result<()> {
        self.instance = instance;
        at.multipliers.read(at.instances, instance, &mut self.answer);
        self.probe.load(at.instances, instance, &self.answer.y, &self.answer.multipliers);
        self.model.algebra.load(at.instances, instance);
        self.rhs.iter_mut().for_each(|vector| vector.fill(0.0));
        Ok(())
    }

    /// Solves for `rhs`. The value alone needs no system, since its derivative is that of the Lagrangian.
    fn solve(&mut self) -> Result<()> {
        self.solution.iter_mut().for_each(|vector| vector.fill(0.0));
        if self.rhs.iter().all(|vector| vector.iter().all(|entry| *entry == 0.0)) {
            return Ok(());
        }
        if !self.is_finite {
            self.solution.iter_mut().for_each(|vector| vector.fill(f64::NAN));
            return Ok(());
        }
        let (model, Answer { y, multipliers, .. }) = (&mut self.model, &self.answer);
        if !(model.move_to(y)
            && model.linearize(multipliers, &mut self.conditions[..y.len()])?
            && model.curve(1.0, multipliers)?)
        {
            return Err(self.failure());
        }
        self.find_active();
        let ([cost, rows], [rhs_x, rhs_y], [u, w]) = (&mut self.matrices, &self.rhs, &mut self.solution);
        self.model.algebra.matrices(&self.model.curvature, cost, rows);
        let instance = Instance {
            sizes: self.sizes,
            cost,
            rows,
            vectors: &Vectors::default(),
            scaling: &OnceLock::new(),
        };
        let analysis = &self.model.plan.analysis;
        let solved = self.linearized.solve(&instance, analysis, &self.compliance, rhs_x, rhs_y, u, w)?;
        if solved && self.is_consistent() { Ok(()) } else { Err(self.failure()) }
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

    /// Makes the probe ready to give gradients for these weights on the outputs.
    fn pull_back(&mut self, weights: [Option<&[f64]>; 6]) -> Result<()> {
        self.is_finite = weights.iter().flatten().all(|weights| all_finite(weights));
        let [x, value, eq, ineq, lb, ub] = weights.map(Option::unwrap_or_default);
        let (n, first_row, equalities) =
            (self.sizes.variables, self.sizes.first_row(), self.model.family.equalities());
        let [along, over] = &mut self.rhs;
        accumulate(along, 1.0, x);
        accumulate(&mut over[first_row..], 1.0, eq);
        accumulate(&mut over[first_row + equalities..], 1.0, ineq);
        for (side, weights) in [(-1.0, lb), (1.0, ub)] {
            for ((out, weight), multiplier) in
                over.iter_mut().zip(weights).zip(&self.answer.bound_multipliers)
            {
                *out += if side * multiplier > 0.0 { side * weight } else { 0.0 };
            }
        }
        self.solve()?;
        let ([u, w], value) = (&self.solution, value.first().copied().unwrap_or(0.0));
        let rows =
            w[first_row..].iter().zip(&self.answer.multipliers).map(|(w, multiplier)| value * multiplier - w);
        let weights = u[..n].iter().map(|u| -u).chain(rows).chain([value]);
        self.conditions.iter_mut().zip(weights).for_each(|(out, weight)| *out = weight);
        self.probe.set_cotangent(&self.conditions);
        Ok(())
    }

    /// Writes the changes in the outputs, end to end.
    fn push_forward<'t>(
        &mut self,
        tangents: impl Iterator<Item = Option<&'t [f64]>>,
        out: &mut [f64],
    ) -> Result<()> {
        let (n, first_row, rows) = (self.sizes.variables, self.sizes.first_row(), self.sizes.rows());
        let mut value = 0.0;
        self.is_finite = true;
        for (k, tangent) in tangents.enumerate().filter_map(|(k, tangent)| Some((k, tangent?))) {
            self.is_finite &= all_finite(tangent);
            let (slope, values) = self.probe.change(k, tangent).split_at(n);
            accumulate(&mut self.rhs[0], -1.0, slope);
            accumulate(&mut self.rhs[1][first_row..], -1.0, &values[..rows]);
            value += values[rows] + inner(&self.answer.multipliers, values);
        }
        self.solve()?;
        let [u, w] = &self.solution;
        let pushed = |side: f64| {
            w.iter()
                .zip(&self.answer.bound_multipliers)
                .map(move |(w, z)| if side * z > 0.0 { side * w } else { 0.0 })
        };
        let changes = u[..n]
            .iter()
            .chain([&value])
            .chain(&w[first_row..][..rows])
            .copied()
            .chain(pushed(-1.0))
            .chain(pushed(1.0));
        out.iter_mut().zip(changes).for_each(|(out, change)| *out = change);
        Ok(())
    }

    fn failure(&self) -> Error {
        Error::Numerical(format!(
            "the derivative of instance {} cannot be computed: at its solution the functions are not twice \
             differentiable, or the optimality conditions are singular or too ill-conditioned",
            self.instance
        ))
    }
}

/// Whether `left = right`, relative to the largest of the weighted `terms` that they are summed from.
fn is_met(left: &[f64], right: &[f64], terms: &[f64], weights: impl Iterator<Item = f64>) -> bool {
    if right.iter().all(|entry| *entry == 0.0) {
        return true; // zero is always in range, and `left` may be nothing but rounding
    }
    let (mut miss, mut size) = (0.0f64, 0.0f64);
    for (i, weight) in weights.enumerate() {
        miss = miss.max(weight * (left[i] - right[i]).abs());
        size = size.max(weight * (terms[i] + right[i].abs()));
    }
    miss <= CONSISTENT * size
}
