//! A family with its exact sparse Jacobian and Hessian, compiled to operations on single numbers.
//!
//! The graph is lowered to single numbers, and the constraints and the Lagrangian's gradient are
//! differentiated forward. Only entries that can be nonzero ever exist, so the patterns come for free.

mod gradients;
mod lower;
mod tape;
mod terms;

use karush_core::Result;

use crate::{Family, Instances};
use lower::Lowering;
use tape::Tape;
use terms::{Term, VARIABLES, WEIGHTS};

/// The stages of the tape.
const PARAMETERS: usize = 0;
const VALUES: usize = 1;
const SLOPES: usize = 2;
const CURVATURE: usize = 3;
const START: usize = 4;

/// A compiled family.
#[derive(Debug)]
pub struct Program {
    /// The `(constraint, variable)` of each entry of the Jacobian, sorted.
    pub jacobian: Vec<(u32, u32)>,
    /// The `(row, column)` of each entry of the Hessian below its diagonal, sorted.
    pub hessian: Vec<(u32, u32)>,
    tape: Tape,
    variables: usize,
    constraints: usize,
}

impl Program {
    /// Compiles `family`, unless that takes more than about `budget` multiply-adds.
    pub fn new(family: &Family, budget: usize) -> Result<Option<Self>> {
        let Family { graph, problem, derived, .. } = family;
        let (variables, constraints) = (family.variables(), family.constraints());
        let parameters = || problem.parameters.iter().map(|parameter| parameter.node);
        if variables + constraints + parameters().map(|node| graph.len(node)).sum::<usize>() > budget {
            return Ok(None);
        }
        let mut lowering = Lowering::new(graph, budget);
        lowering.input(problem.variables, VARIABLES);
        [derived.weight, derived.multipliers].into_iter().for_each(|node| lowering.input(node, WEIGHTS));
        parameters().for_each(|node| lowering.input(node, 0));
        let outputs = [problem.objective, derived.constraints, derived.objective_gradient, derived.gradient];
        if !lowering.lower(&[&outputs[..], problem.start.as_slice()].concat(), problem.variables)? {
            return Ok(None);
        }
        let start =
            problem.start.map_or(vec![Term::constant(0.0); variables], |start| lowering.entries(start));
        let [objective, values, mut slopes, gradient] = outputs.map(|node| lowering.entries(node));
        let (mut scalars, differentiated) = (lowering.scalars, [&values[..], &gradient].concat());
        let Some(rows) = gradients::gradients(&mut scalars, &differentiated, variables, budget)? else {
            return Ok(None);
        };
        let (mut jacobian, mut hessian) = (Vec::new(), Vec::new());
        let mut curvature = vec![Term::constant(0.0); variables];
        for (i, j, entry) in entries(&rows[..constraints]) {
            jacobian.push((i, j));
            slopes.push(entry);
        }
        for (i, j, entry) in entries(&rows[constraints..]) {
            if j == i {
                curvature[j as usize] = entry;
            } else if j < i {
                hessian.push((i, j));
                curvature.push(entry);
            }
        }
        let tape = Tape::new(&scalars, &[[objective, values].concat(), slopes, curvature, start]);
        Ok(Some(Self { jacobian, hessian, tape, variables, constraints }))
    }

    /// The multiply-adds that evaluate everything once.
    pub fn work(&self) -> usize {
        self.tape.work()
    }
}

fn entries(rows: &[gradients::Gradient]) -> impl Iterator<Item = (u32, u32, Term)> {
    (0..).zip(rows).flat_map(|(i, row)| row.iter().map(move |&(j, entry)| (i, j, entry)))
}

/// The working memory that runs a [`Program`]. Each method relies on those above it having been called.
pub struct Machine<'p> {
    program: &'p Program,
    /// The number 1, the variables, the objective's weight, the multipliers, the parameters, all the rest.
    memory: Vec<f64>,
    scratch: Vec<f64>,
}

impl<'p> Machine<'p> {
    /// A machine with no instance loaded.
    pub fn new(program: &'p Program) -> Self {
        Self { program, memory: program.tape.memory(), scratch: Vec::new() }
    }

    /// Takes the parameters of one instance.
    pub fn load(&mut self, instances: &Instances, instance: usize) {
        let mut first = 2 + self.program.variables + self.program.constraints;
        for (_, items) in instances.parameters() {
            let entries = items.get(instance);
            self.memory[first..][..entries.len()].copy_from_slice(entries);
            first += entries.len();
        }
        self.run(PARAMETERS);
    }

    /// Writes the family's first iterate.
    pub fn start(&self, point: &mut [f64]) {
        self.program.tape.read(START, 0, &self.memory, point);
    }

    /// Moves to `point`, writes the constraints and returns the objective.
    pub fn values(&mut self, point: &[f64], constraints: &mut [f64]) -> f64 {
        let mut objective = [0.0];
        self.memory[1..=self.program.variables].copy_from_slice(point);
        self.run_and_read(VALUES, &mut objective, constraints);
        objective[0]
    }

    /// Writes the objective's gradient and the entries of the Jacobian.
    pub fn slopes(&mut self, gradient: &mut [f64], jacobian: &mut [f64]) {
        self.run_and_read(SLOPES, gradient, jacobian);
    }

    /// Writes the Hessian of `weight * objective + multipliers' constraints`: its diagonal, and the entries
    /// below it.
    pub fn curvature(&mut self, weight: f64, multipliers: &[f64], diagonal: &mut [f64], below: &mut [f64]) {
        let weights = &mut self.memory[1 + self.program.variables..][..=self.program.constraints];
        weights[0] = weight;
        weights[1..].copy_from_slice(multipliers);
        self.run_and_read(CURVATURE, diagonal, below);
    }

    fn run(&mut self, stage: usize) {
        self.program.tape.run(stage, &mut self.memory, &mut self.scratch);
    }

    fn run_and_read(&mut self, stage: usize, head: &mut [f64], tail: &mut [f64]) {
        self.run(stage);
        self.program.tape.read(stage, 0, &self.memory, head);
        self.program.tape.read(stage, head.len(), &self.memory, tail);
    }
}
