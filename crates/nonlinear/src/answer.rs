//! What a method found for one instance, and the batch's solution put together from those.

use karush_core::{Dual, Solution, Status};
use karush_expr::{Family, Instances};
use ndarray::ArrayD;

#[derive(Clone, Debug, Default)]
pub struct Answer {
    pub status: Status,
    pub y: Vec<f64>,
    pub objective: f64,
    /// For the equalities, then the inequalities.
    pub multipliers: Vec<f64>,
    /// Positive at an upper bound, negative at a lower one.
    pub bound_multipliers: Vec<f64>,
    pub residual: f64,
    pub iterations: u32,
    /// The name of the method that found it. Empty if none ran.
    pub method: &'static str,
}

impl Answer {
    /// Not converged, at `y`.
    pub fn new(family: &Family, y: Vec<f64>, method: &'static str) -> Self {
        let (multipliers, bound_multipliers) = (vec![0.0; family.constraints()], vec![0.0; y.len()]);
        Self { y, multipliers, bound_multipliers, residual: f64::INFINITY, method, ..Self::default() }
    }
}

/// The solution whose instances ended as `answers` say.
pub fn assemble(instances: &Instances, answers: &[Answer]) -> Solution {
    fn array<T>(batch: &[usize], item: &[usize], entries: impl Iterator<Item = T>) -> ArrayD<T> {
        ArrayD::from_shape_vec([batch, item].concat(), entries.collect()).expect("one answer per instance")
    }
    let (family, batch, each) = (instances.family(), instances.shape(), || answers.iter());
    let (variables, equalities) = (family.variables(), family.equalities());
    let side =
        |sign: f64| each().flat_map(|answer| &answer.bound_multipliers).map(move |z| (sign * z).max(0.0));
    let mut methods = each().map(|answer| answer.method).filter(|method| !method.is_empty());
    let method = methods.next().unwrap_or("none");
    Solution {
        x: array(batch, &[variables], each().flat_map(|answer| &answer.y).copied()),
        value: array(batch, &[], each().map(|answer| answer.objective)),
        dual: Dual {
            eq: array(
                batch,
                &[equalities],
                each().flat_map(|answer| &answer.multipliers[..equalities]).copied(),
            ),
            ineq: array(
                batch,
                &[family.constraints() - equalities],
                each().flat_map(|answer| &answer.multipliers[equalities..]).copied(),
            ),
            lb: array(batch, &[variables], side(-1.0)),
            ub: array(batch, &[variables], side(1.0)),
        },
        status: array(batch, &[], each().map(|answer| answer.status)),
        residual: array(batch, &[], each().map(|answer| answer.residual)),
        iterations: array(batch, &[], each().map(|answer| answer.iterations)),
        method: if methods.all(|other| other == method) { method } else { "mixed" },
    }
}
