//! The two products with the derivative of one instance's solution.

use karush_convex::kkt::{accumulate, inner};
use karush_core::{Error, Result};
use karush_expr::SensitivityProbe;

use super::Linearization;
use super::conditions::Conditions;
use crate::model::{Model, all_finite};

/// One thread's workspace.
pub struct Worker<'a> {
    conditions: Conditions<'a>,
    probe: SensitivityProbe<'a>,
    instance: usize,
    /// The weight of each condition.
    cotangent: Vec<f64>,
}

impl<'a> Worker<'a> {
    pub fn new(at: &Linearization<'a>) -> Self {
        let conditions = Conditions::new(Model::new(at.instances.family(), at.plan));
        Self { conditions, probe: at.sensitivity.probe(), instance: 0, cotangent: Vec::new() }
    }

    pub fn load(&mut self, at: &Linearization, instance: usize) {
        let Conditions { model, answer, rhs, .. } = &mut self.conditions;
        self.instance = instance;
        at.multipliers.read(at.instances, instance, answer);
        self.probe.load(at.instances, instance, &answer.y, &answer.multipliers);
        model.algebra.load(at.instances, instance);
        rhs.iter_mut().for_each(|vector| vector.fill(0.0));
    }

    /// Writes the gradients of the `chosen` parameters, end to end, for these weights on the outputs.
    pub fn pull_back(&mut self, weights: [&[f64]; 6], chosen: &[usize], out: &mut [f64]) -> Result<()> {
        let ([x, value, eq, ineq, lb, ub], is_finite) = (weights, weights.into_iter().all(all_finite));
        let Conditions { model, answer, sizes, rhs: [along, over], .. } = &mut self.conditions;
        let (n, first_row) = (sizes.variables, sizes.first_row());
        accumulate(along, 1.0, x);
        accumulate(&mut over[first_row..], 1.0, eq);
        accumulate(&mut over[first_row + model.family.equalities()..], 1.0, ineq);
        for (side, weights) in [(-1.0, lb), (1.0, ub)] {
            over.iter_mut()
                .zip(one_side(side, weights, &answer.bound_multipliers))
                .for_each(|(out, weight)| *out += weight);
        }
        self.solve(is_finite)?;
        let (Conditions { answer, solution: [u, w], .. }, value) =
            (&self.conditions, value.iter().sum::<f64>());
        let rows =
            w[first_row..].iter().zip(&answer.multipliers).map(|(w, multiplier)| value * multiplier - w);
        self.cotangent.clear();
        self.cotangent.extend(u[..n].iter().map(|u| -u).chain(rows).chain([value]));
        self.probe.set_cotangent(&self.cotangent);
        let mut rest = &mut *out;
        for &k in chosen {
            let gradient = self.probe.gradient(k);
            rest.split_off_mut(..gradient.len()).expect("the parts fill the row").copy_from_slice(gradient);
        }
        self.require(!is_finite || all_finite(out))
    }

    /// Writes the changes in the outputs, end to end.
    pub fn push_forward<'t>(
        &mut self,
        tangents: impl Iterator<Item = Option<&'t [f64]>>,
        out: &mut [f64],
    ) -> Result<()> {
        let Conditions { answer, sizes, rhs: [along, over], .. } = &mut self.conditions;
        let (n, first_row, rows) = (sizes.variables, sizes.first_row(), sizes.rows());
        let (mut value, mut is_finite) = (0.0, true);
        for (k, tangent) in tangents.enumerate().filter_map(|(k, tangent)| Some((k, tangent?))) {
            is_finite &= all_finite(tangent);
            let (slope, values) = self.probe.change(k, tangent).split_at(n);
            accumulate(along, -1.0, slope);
            accumulate(&mut over[first_row..], -1.0, &values[..rows]);
            value += values[rows] + inner(&answer.multipliers, values);
        }
        self.solve(is_finite)?;
        let Conditions { answer, solution: [u, w], .. } = &self.conditions;
        let bounds = [-1.0, 1.0].into_iter().flat_map(|side| one_side(side, w, &answer.bound_multipliers));
        let changes = u[..n].iter().chain([&value]).chain(&w[first_row..][..rows]).copied().chain(bounds);
        out.iter_mut().zip(changes).for_each(|(out, change)| *out = change);
        self.require(!is_finite || all_finite(out))
    }

    /// A direction that is not finite gives NaN, as it would through any other operation.
    fn solve(&mut self, is_finite: bool) -> Result<()> {
        if !is_finite {
            self.conditions.solution.iter_mut().for_each(|vector| vector.fill(f64::NAN));
            return Ok(());
        }
        let solved = self.conditions.solve()?;
        self.require(solved)
    }

    fn require(&self, exists: bool) -> Result<()> {
        if exists {
            return Ok(());
        }
        Err(Error::Numerical(format!(
            "the derivative of instance {} cannot be computed: at its solution the functions are not twice \
             differentiable, or the optimality conditions are singular or too ill-conditioned",
            self.instance
        )))
    }
}

/// `side` times each of `values` whose variable is pushed against the bound on that side, and else zero.
fn one_side<'v>(side: f64, values: &'v [f64], multipliers: &'v [f64]) -> impl Iterator<Item = f64> + 'v {
    values.iter().zip(multipliers).map(move |(value, z)| if side * z > 0.0 { side * value } else { 0.0 })
}
