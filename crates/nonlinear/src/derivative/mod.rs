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

mod conditions;
mod worker;

use karush_convex::kkt::accumulate;
use karush_core::batch::{self, Input, Spread};
use karush_core::{Dual, Result, Status, require, threads};
use karush_expr::{Instances, Sensitivity};
use ndarray::{ArrayD, ArrayViewD, Axis, Slice};

use crate::plan::Plan;
use crate::warm::{Guesses, Multipliers, per_instance};
use worker::Worker;

/// About the most entries of gradients that are held before they are summed.
const HELD: usize = 1 << 22;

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
        let zeros = |&k: &usize| batch::zeros(inputs[k].name(), inputs[k].shape(), &[]);
        let mut gradients = chosen.iter().map(zeros).collect::<Result<Vec<_>>>()?;
        let width = chosen.iter().map(|&k| item_len(&inputs[k])).sum::<usize>().max(1);
        let (count, mut table) = ((HELD / width).max(threads::num_threads()), Vec::new());
        for first in (0..instances.count()).step_by(count) {
            table.clear();
            table.resize(width * count.min(instances.count() - first), 0.0);
            self.for_each(first, &mut table, width, |worker, instance, row| {
                let weights = std::array::from_fn(|k| self.item(&weights[k], instance).unwrap_or_default());
                worker.pull_back(weights, &chosen, row)
            })?;
            let mut offset = 0;
            for (input, gradient) in chosen.iter().map(|&k| &inputs[k]).zip(&mut gradients) {
                let (spread, len) = (Spread::new(input.batch_shape(), instances.shape()), item_len(input));
                let sums = gradient.as_slice_mut().expect("zeros are contiguous");
                for (instance, row) in (first..).zip(table.chunks(width)) {
                    accumulate(&mut sums[spread.item(instance) * len..][..len], 1.0, &row[offset..]);
                }
                offset += len;
            }
        }
        let mut gradients = gradients.into_iter();
        Ok(wanted.iter().map(|&wanted| if wanted { gradients.next() } else { None }).collect())
    }

    /// The change in the outputs along `tangents`, one for each parameter in the family's order.
    pub fn jvp(&self, tangents: &[Option<ArrayViewD<f64>>]) -> Result<Outputs<ArrayD<f64>>> {
        let (instances, inputs, shapes) = (self.instances, self.instances.inputs(), self.output_shapes());
        require!(tangents.len() == inputs.len(), "there must be one tangent for each parameter");
        let checked = tangents.iter().zip(inputs).map(|(tangent, input)| {
            tangent
                .as_ref()
                .map(|a| per_instance(instances, input.name(), &a.view(), input.item_shape()))
                .transpose()
        });
        let checked = checked.collect::<Result<Vec<_>>>()?;
        let width = shapes.iter().map(|item| item.iter().product::<usize>()).sum();
        let mut table = batch::zeros("the derivative", instances.shape(), &[width])?;
        let rows = table.as_slice_mut().expect("zeros are contiguous");
        self.for_each(0, rows, width, |worker, instance, row| {
            worker.push_forward(checked.iter().map(|tangent| self.item(tangent, instance)), row)
        })?;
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
        let len = self.plan.piece;
        let pieces = table.chunks_mut(len * width).enumerate();
        threads::for_each(
            pieces,
            || Worker::new(self),
            |worker, (k, rows)| {
                let rows = (first + k * len..).zip(rows.chunks_mut(width));
                rows.filter(|(instance, _)| self.solved[*instance]).try_for_each(|(instance, row)| {
                    worker.load(self, instance);
                    work(worker, instance, row)
                })
            },
        )
    }
}

fn item_len(input: &Input) -> usize {
    input.item_shape().iter().product()
}
