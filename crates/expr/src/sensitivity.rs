//! How a family's optimality conditions move with its parameters.
//!
//! The *conditions* are one vector: the Lagrangian's gradient, then the constraints, then the objective.

use karush_core::Result;

use crate::{Evaluator, Family, Graph, Instances, Node};

/// A family's graph, with the derivatives of its conditions in every parameter.
#[derive(Debug)]
pub struct Sensitivity {
    graph: Graph,
    /// An input, one entry per condition.
    cotangent: Node,
    /// For each parameter, the gradient of `cotangent' conditions`.
    gradients: Vec<Node>,
    /// For each parameter, an input of its length and the change in the conditions along it.
    changes: Vec<(Node, Node)>,
}

impl Sensitivity {
    /// Differentiates `family`.
    pub fn new(family: &Family) -> Result<Self> {
        let (mut graph, derived) = (family.graph.clone(), &family.derived);
        let conditions =
            graph.concat(vec![derived.gradient, derived.constraints, family.problem.objective])?;
        let cotangent = graph.input(graph.len(conditions))?;
        let (mut gradients, mut changes) = (Vec::new(), Vec::new());
        for parameter in family.parameters() {
            // A gradient is linear in the cotangent, so pulling it back once more pushes a tangent forward.
            let gradient = graph.pullback(conditions, cotangent, parameter.node)?;
            let tangent = graph.input(graph.len(parameter.node))?;
            changes.push((tangent, graph.pullback(gradient, tangent, cotangent)?));
            gradients.push(gradient);
        }
        Ok(Self { graph, cotangent, gradients, changes })
    }

    /// The working memory that evaluates it.
    pub fn probe(&self) -> SensitivityProbe<'_> {
        SensitivityProbe { sensitivity: self, evaluator: Evaluator::new(&self.graph) }
    }
}

/// Evaluates a [`Sensitivity`] for one instance at a time.
pub struct SensitivityProbe<'s> {
    sensitivity: &'s Sensitivity,
    evaluator: Evaluator<'s>,
}

impl SensitivityProbe<'_> {
    /// Takes an instance, its point and its multipliers.
    pub fn load(&mut self, instances: &Instances, instance: usize, point: &[f64], multipliers: &[f64]) {
        let Family { problem, derived, .. } = instances.family();
        let parameters =
            instances.parameters().map(|(parameter, items)| (parameter.node, items.get(instance)));
        let others =
            [(problem.variables, point), (derived.multipliers, multipliers), (derived.weight, &[1.0])];
        for (node, entries) in parameters.chain(others) {
            self.evaluator.set(node, 1).copy_from_slice(entries);
        }
    }

    /// Sets the weight of each condition.
    pub fn set_cotangent(&mut self, cotangent: &[f64]) {
        self.evaluator.set(self.sensitivity.cotangent, 1).copy_from_slice(cotangent);
    }

    /// The gradient of the weighted conditions in one parameter.
    pub fn gradient(&mut self, parameter: usize) -> &[f64] {
        self.evaluator.get(self.sensitivity.gradients[parameter]).lane(0)
    }

    /// The change in the conditions as one parameter moves along `tangent`.
    pub fn change(&mut self, parameter: usize, tangent: &[f64]) -> &[f64] {
        let (input, output) = self.sensitivity.changes[parameter];
        self.evaluator.set(input, 1).copy_from_slice(tangent);
        self.evaluator.get(output).lane(0)
    }
}
