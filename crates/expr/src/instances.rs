//! A batch of instances of a family: one array per parameter, broadcast as in NumPy.

use karush_core::batch::{self, Input, Items};
use karush_core::{Error, Result, require};
use ndarray::ArrayViewD;

use crate::{Evaluator, Family, Parameter};

/// Arrays by name. Each has any batch axes, then its parameter's shape.
pub type Named<'a> = [(&'a str, ArrayViewD<'a, f64>)];

/// Parameter arrays that have been checked against a family.
#[derive(Clone, Debug)]
pub struct Instances<'a> {
    family: &'a Family,
    inputs: Vec<Input<'a>>,
    points: Option<Input<'a>>,
    shape: Vec<usize>,
}

impl<'a> Instances<'a> {
    /// Matches `arrays` to the family's parameters, each exactly once.
    pub fn new(family: &'a Family, arrays: &Named<'a>) -> Result<Self> {
        let expected: Vec<_> = family.parameters().iter().map(|parameter| parameter.name.as_str()).collect();
        for (position, (name, _)) in arrays.iter().enumerate() {
            require!(expected.contains(name), "unknown parameter {name:?}: the family has {expected:?}");
            require!(arrays[..position].iter().all(|(other, _)| other != name), "{name:?} is given twice");
        }
        let input = |Parameter { name, shape, .. }: &'a Parameter| {
            let found = arrays.iter().find(|(given, _)| given == name);
            let (_, array) = found.ok_or_else(|| Error::Input(format!("parameter {name:?} is missing")))?;
            Input::of_shape(name, array.clone(), shape)
        };
        let inputs = family.parameters().iter().map(input).collect::<Result<Vec<_>>>()?;
        let shape = batch::broadcast(&inputs)?;
        Ok(Self { family, inputs, points: None, shape })
    }

    /// Gives each instance a value of the variables. Its batch axes broadcast with the parameters'.
    pub fn with_points(self, name: &'a str, points: ArrayViewD<'a, f64>) -> Result<Self> {
        let points = Input::of_shape(name, points, &[self.family.variables()])?;
        let shape = batch::broadcast(self.inputs.iter().chain([&points]))?;
        Ok(Self { points: Some(points), shape, ..self })
    }

    /// The `chosen` instances along one batch axis, without their points.
    pub fn select(&self, chosen: &[usize]) -> Instances<'_> {
        let inputs = self.inputs.iter().map(|input| input.select(&self.shape, chosen)).collect();
        Instances { family: self.family, inputs, points: None, shape: vec![chosen.len()] }
    }

    /// The point that [`with_points`](Self::with_points) gave to `instance`.
    pub fn point(&self, instance: usize) -> Option<&[f64]> {
        self.points.as_ref().map(|points| points.over(&self.shape).get(instance))
    }

    /// The family that these are instances of.
    pub fn family(&self) -> &'a Family {
        self.family
    }

    /// The batch axes.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of instances. They are numbered in row-major order.
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The name of a parameter that is NaN somewhere in `instance`, if there is one.
    pub fn nan_in(&self, instance: usize) -> Option<&'a str> {
        let has_nan =
            |input: &&Input| input.over(&self.shape).get(instance).iter().any(|entry| entry.is_nan());
        self.inputs.iter().find(has_nan).map(Input::name)
    }

    /// Whether the graph shows that all instances have, at any one point, the same Hessian and Jacobian.
    pub fn share_matrices(&self) -> bool {
        self.parameters()
            .zip(&self.family.moves_matrices)
            .all(|((_, items), moves)| items.is_shared() || !moves)
    }

    /// Each parameter's array, in the family's order.
    pub fn inputs(&self) -> &[Input<'a>] {
        &self.inputs
    }

    /// Puts the parameters of each of the `chosen` instances in a lane.
    pub(crate) fn load(&self, evaluator: &mut Evaluator, chosen: &[usize]) {
        for (parameter, items) in self.parameters() {
            if items.is_shared() {
                evaluator.share(parameter.node, items.get(0));
                continue;
            }
            let len = self.family.graph.len(parameter.node).max(1);
            for (lane, &instance) in evaluator.set(parameter.node, chosen.len()).chunks_mut(len).zip(chosen) {
                lane.copy_from_slice(items.get(instance));
            }
        }
    }

    pub(crate) fn parameters(&self) -> impl Iterator<Item = (&'a Parameter, Items<'_>)> {
        self.family.parameters().iter().zip(self.inputs.iter().map(|input| input.over(&self.shape)))
    }
}
