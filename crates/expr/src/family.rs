//! A family of problems that differ only in their parameters `p`:
//!
//! ```text
//! minimize f(y, p)  subject to  c(y, p) = 0,  g(y, p) <= 0,  lb <= y <= ub
//! ```
//!
//! Solvers see one vector of *constraints*: the equalities, then the inequalities.

use std::any::Any;
use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use karush_core::{Error, Result, batch, require};
use serde::{Deserialize, Serialize};

use crate::probe::Product;
use crate::structure::Reach;
use crate::{Binary, Graph, Node, Op};

/// The most axes of one parameter.
const MAX_AXES: usize = 16;

/// An array that differs from one instance to the next.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Parameter {
    /// The name under which callers pass it.
    pub name: String,
    /// Its shape for one instance.
    pub shape: Vec<usize>,
    /// The input that holds its entries, row-major.
    pub node: Node,
}

/// Which nodes of a graph play which part in a family.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Problem {
    /// What to call the family.
    pub name: Option<String>,
    /// The input `y`.
    pub variables: Node,
    /// Every other input.
    pub parameters: Vec<Parameter>,
    /// `f`, of length 1.
    pub objective: Node,
    /// `c`.
    pub equalities: Option<Node>,
    /// `g`.
    pub inequalities: Option<Node>,
    /// Constant lower bounds, one per variable.
    pub lb: Option<Node>,
    /// Constant upper bounds, one per variable.
    pub ub: Option<Node>,
    /// The first iterate, from the parameters alone. Zero if absent.
    pub start: Option<Node>,
}

impl Problem {
    /// An unconstrained problem, to which struct update syntax adds the rest.
    pub fn new(variables: Node, parameters: Vec<Parameter>, objective: Node) -> Self {
        let (name, equalities, inequalities, lb, ub, start) = Default::default();
        Self { name, variables, parameters, objective, equalities, inequalities, lb, ub, start }
    }

    fn check_inputs(&self, graph: &Graph) -> Result<()> {
        let mut names = HashSet::new();
        for Parameter { name, shape, node } in &self.parameters {
            require!(names.insert(name), "two parameters are named {name:?}");
            require!(shape.len() <= MAX_AXES, "parameter {name:?} has more than {MAX_AXES} axes");
            let entries = batch::entries(name, shape)?;
            require!(graph.checked_len(*node)? == entries, "parameter {name:?} does not fit its node");
        }
        let mut declared: Vec<_> = self.parameters.iter().map(|p| p.node).chain([self.variables]).collect();
        declared.sort();
        let inputs = (0..).map(Node).zip(&graph.ops).filter(|(_, op)| matches!(op, Op::Input(_)));
        require!(
            inputs.map(|(node, _)| node).eq(declared),
            "the graph's inputs must be exactly the variables and the parameters"
        );
        require!(graph.len(self.variables) > 0, "a family needs at least one variable");
        Ok(())
    }

    fn check_outputs(&self, graph: &Graph) -> Result<()> {
        let len = graph.checked_len(self.objective)?;
        require!(len == 1, "the objective must be one number, but has {len} entries");
        if let Some(start) = self.start {
            let (len, variables) = (graph.checked_len(start)?, graph.len(self.variables));
            require!(len == variables, "start has {len} entries, but there are {variables} variables");
            require!(
                !graph.ancestors(&[start]).contains(&self.variables),
                "start must not use the variables"
            );
        }
        Ok(())
    }

    fn bounds(&self, graph: &Graph) -> Result<(Vec<f64>, Vec<f64>)> {
        let variables = graph.len(self.variables);
        let side = |name: &str, node: Option<Node>, absent: f64| match node.map(|node| graph.value(node)) {
            None => Ok(vec![absent; variables]),
            Some(Some(values)) if values.len() == variables => Ok(values.to_vec()),
            Some(_) => Err(Error::Input(format!("{name} must be a constant of {variables} entries"))),
        };
        let (lb, ub) = (side("lb", self.lb, f64::NEG_INFINITY)?, side("ub", self.ub, f64::INFINITY)?);
        for (i, (&low, &high)) in lb.iter().zip(&ub).enumerate() {
            require!(
                low <= high && low < f64::INFINITY && high > f64::NEG_INFINITY,
                "variable {i} has no value between lb = {low} and ub = {high}"
            );
        }
        Ok((lb, ub))
    }
}

/// The nodes that a family adds to its graph. `J` is the Jacobian of the constraints, and the Lagrangian is
/// `weight * f + multipliers' constraints`.
#[derive(Clone, Debug)]
pub(crate) struct Derived {
    pub constraints: Node,
    /// An input of one entry.
    pub weight: Node,
    /// An input, one entry per constraint.
    pub multipliers: Node,
    pub objective_gradient: Node,
    /// `J' multipliers`.
    pub constraint_gradient: Node,
    /// Of the Lagrangian.
    pub gradient: Node,
    /// The product with `J'`, or with `J` if that has far fewer columns than rows.
    pub jacobian: Product,
    /// The product with the Lagrangian's Hessian.
    pub hessian: Product,
}

impl Derived {
    fn new(graph: &mut Graph, problem: &Problem) -> Result<Self> {
        let y = problem.variables;
        let constraints =
            graph.concat(problem.equalities.into_iter().chain(problem.inequalities).collect())?;
        let (weight, multipliers) = (graph.input(1)?, graph.input(graph.len(constraints))?);
        let one = graph.constant(&[1.0])?;
        let objective_gradient = graph.pullback(problem.objective, one, y)?;
        let constraint_gradient = graph.pullback(constraints, multipliers, y)?;
        let weighted = graph.binary(Binary::Multiply, weight, objective_gradient)?;
        let gradient = graph.binary(Binary::Add, weighted, constraint_gradient)?;
        let jacobian = if graph.len(constraints) > 2 * graph.len(y) {
            Product::new(graph, constraint_gradient, multipliers)?
        } else {
            Product::new(graph, constraints, y)?
        };
        let hessian = Product::new(graph, gradient, y)?;
        Ok(Self {
            constraints,
            weight,
            multipliers,
            objective_gradient,
            constraint_gradient,
            gradient,
            jacobian,
            hessian,
        })
    }
}

/// A checked problem, with its first and second derivatives.
#[derive(Clone, Debug)]
pub struct Family {
    pub(crate) graph: Graph,
    pub(crate) problem: Problem,
    pub(crate) derived: Derived,
    /// How many operations, numbers and indices the graph had before the derivatives.
    pub(crate) given: [usize; 3],
    bounds: (Vec<f64>, Vec<f64>),
    /// Of the objective, of the constraints and of the equalities alone, in the variables.
    degrees: [u32; 3],
    has_kinks: bool,
    /// For each parameter, whether the Hessian or the Jacobian depends on it.
    pub(crate) moves_matrices: Vec<bool>,
    prepared: Arc<OnceLock<Box<dyn Any + Send + Sync>>>,
}

impl Family {
    /// Checks that `problem` makes sense in `graph`, and differentiates it.
    pub fn new(mut graph: Graph, problem: Problem) -> Result<Self> {
        problem.check_inputs(&graph)?;
        problem.check_outputs(&graph)?;
        let bounds = problem.bounds(&graph)?;
        let given = [graph.ops.len(), graph.numbers.len(), graph.indices.len()];
        let derived = Derived::new(&mut graph, &problem)?;
        let degrees = graph.degrees(&[problem.variables]);
        let has_kinks = graph.has_kinks(&degrees[..given[0]]);
        let degrees = [Some(problem.objective), Some(derived.constraints), problem.equalities]
            .map(|node| node.map_or(0, |node| degrees[node.index()]));
        let sources = graph.ancestors(&[derived.hessian.output, derived.jacobian.output]);
        let moves_matrices =
            problem.parameters.iter().map(|p| sources.binary_search(&p.node).is_ok()).collect();
        Ok(Self {
            graph,
            problem,
            derived,
            given,
            bounds,
            degrees,
            has_kinks,
            moves_matrices,
            prepared: Arc::default(),
        })
    }

    /// The exact solver's symbolic work on this family, which `prepare` does once for it and its clones.
    pub fn prepared<T: Any + Send + Sync>(&self, prepare: impl FnOnce() -> Result<T>) -> Result<&T> {
        if self.prepared.get().is_none() {
            let work = prepare()?;
            self.prepared.get_or_init(|| Box::new(work));
        }
        Ok(self.prepared.get().and_then(|work| work.downcast_ref()).expect("one solver prepares a family"))
    }

    /// What the family is called, if anything.
    pub fn name(&self) -> Option<&str> {
        self.problem.name.as_deref()
    }

    /// The arrays that make an instance.
    pub fn parameters(&self) -> &[Parameter] {
        &self.problem.parameters
    }

    /// The number of variables.
    pub fn variables(&self) -> usize {
        self.graph.len(self.problem.variables)
    }

    /// The number of equalities. They come first among the constraints.
    pub fn equalities(&self) -> usize {
        self.problem.equalities.map_or(0, |node| self.graph.len(node))
    }

    /// The number of equalities and inequalities together.
    pub fn constraints(&self) -> usize {
        self.graph.len(self.derived.constraints)
    }

    /// The lower and upper bounds, infinite where there is none.
    pub fn bounds(&self) -> (&[f64], &[f64]) {
        (&self.bounds.0, &self.bounds.1)
    }

    /// Moves each of `points`, which lie end to end, to the nearest one within the bounds.
    pub fn project(&self, points: &mut [f64]) {
        let (lb, ub) = self.bounds();
        for point in points.chunks_mut(lb.len()) {
            point.iter_mut().zip(lb).zip(ub).for_each(|((y, &low), &high)| {
                *y = if *y < low {
                    low
                } else if *y > high {
                    high
                } else {
                    *y
                }
            });
        }
    }

    /// The part of each constraint's value that is not allowed: `c` itself, and `max(g, 0)`. NaN stays NaN.
    pub fn excess<'a>(&self, constraints: &'a [f64]) -> impl Iterator<Item = f64> + use<'a> {
        let equalities = self.equalities();
        constraints
            .iter()
            .enumerate()
            .map(move |(i, &value)| if i >= equalities && value < 0.0 { 0.0 } else { value })
    }

    /// Whether the objective depends on the variables. If not, any feasible point is a solution.
    pub fn has_objective(&self) -> bool {
        self.degrees[0] > 0
    }

    /// Whether the graph shows that the Lagrangian's Hessian is diagonal.
    pub fn is_separable(&self) -> bool {
        let reaches = self.graph.reaches(self.derived.gradient, self.problem.variables);
        (0..).zip(reaches).all(|(j, reach)| reach == Reach::Nothing || reach == Reach::One(j))
    }

    /// The constraints that, as the graph shows, ignore the variables.
    pub fn constant_constraints(&self) -> impl Iterator<Item = usize> {
        let reaches = self.graph.reaches(self.derived.constraints, self.problem.variables);
        (0..reaches.len()).filter(move |&i| reaches[i] == Reach::Nothing)
    }

    /// Whether a slope in the variables may jump.
    pub fn has_kinks(&self) -> bool {
        self.has_kinks
    }

    /// Whether the graph shows that every constraint is affine in the variables.
    pub fn has_linear_constraints(&self) -> bool {
        self.degrees[1] <= 1
    }

    /// Whether the graph shows that every equality is affine in the variables.
    pub fn has_linear_equalities(&self) -> bool {
        self.degrees[2] <= 1
    }

    /// Whether the graph shows a quadratic objective under affine constraints. It need not be convex.
    pub fn is_quadratic(&self) -> bool {
        self.degrees[0] <= 2 && self.has_linear_constraints()
    }

    /// Whether the graph shows that the Hessian and the Jacobian depend on no parameter.
    pub fn has_fixed_matrices(&self) -> bool {
        !self.moves_matrices.contains(&true)
    }

    /// How many lanes to evaluate at once: `wanted`, unless the graph is so large that memory allows fewer.
    pub fn lanes(&self, wanted: usize) -> usize {
        const ENTRIES: usize = 1 << 23;
        wanted.min(ENTRIES / self.graph.entries()).max(1)
    }
}
