//! From vectors to single numbers. Gathers and joins vanish, and so do the zeros of constant matrices.

use karush_core::{Result, interrupt};

use super::terms::{Kind, Scalars, Term, VARIABLES};
use crate::{Binary, Factor, Graph, Node, Op, Unary};

/// The entries of a graph's nodes, as terms.
pub struct Lowering {
    pub scalars: Scalars,
    graph: Graph,
    entries: Vec<Vec<Term>>,
    budget: usize,
}

impl Lowering {
    /// It gives up once there are more than `budget` operations and monomials.
    pub fn new(graph: &Graph, budget: usize) -> Self {
        Self {
            scalars: Scalars::new(),
            graph: graph.clone(),
            entries: vec![Vec::new(); graph.ops.len()],
            budget,
        }
    }

    /// Declares an input. The inputs' entries are numbered in the order of these calls, from 1.
    pub fn input(&mut self, node: Node, sources: u8) {
        self.entries[node.index()] = (0..self.graph.len(node)).map(|_| self.scalars.input(sources)).collect();
    }

    /// The entries of a node that has been lowered.
    pub fn entries(&self, node: Node) -> Vec<Term> {
        (0..self.graph.len(node)).map(|i| self.entry(node, i)).collect()
    }

    /// Lowers `outputs`, and the slopes of the functions in them. Returns whether the budget sufficed.
    pub fn lower(&mut self, outputs: &[Node], variables: Node) -> Result<bool> {
        let functions = self.add_slopes(outputs, variables)?;
        let slopes = functions.iter().flat_map(|(_, _, slopes)| slopes);
        let wanted: Vec<_> = outputs.iter().chain(slopes).copied().collect();
        self.entries.resize(self.graph.ops.len(), Vec::new());
        for node in self.graph.ancestors(&wanted) {
            interrupt::check()?;
            if !matches!(self.graph.op(node), Op::Input(_) | Op::Constant(_)) {
                self.entries[node.index()] = self.compute(node)?;
            }
            if self.scalars.size() > self.budget {
                return Ok(false);
            }
        }
        for (node, kind, slopes) in functions {
            for i in 0..self.graph.len(node) {
                let (value, slopes) = (self.entry(node, i), slopes.map(|slope| self.entry(slope, i)));
                if self.scalars.sources[value.id as usize] & VARIABLES != 0
                    && !self.is_operand(node, i, value)
                {
                    self.scalars.set_slopes(value, kind, slopes);
                }
            }
        }
        Ok(true)
    }

    /// Whether the function at `node` was simplified to a multiple of its operand, as in `a / 2`.
    fn is_operand(&self, node: Node, i: usize, value: Term) -> bool {
        self.graph.op(node).operands().any(|operand| self.entry(operand, i).id == value.id)
    }

    /// Adds to the graph the derivatives of every function of the variables that is not arithmetic.
    fn add_slopes(&mut self, outputs: &[Node], variables: Node) -> Result<Vec<(Node, Kind, [Node; 2])>> {
        let (graph, mut functions) = (&mut self.graph, Vec::new());
        let degrees = graph.degrees(&[variables]);
        let (zero, one) = (graph.constant(&[0.0])?, graph.constant(&[1.0])?);
        for node in graph.ancestors(outputs).into_iter().filter(|node| degrees[node.index()] > 0) {
            match *graph.op(node) {
                Op::Unary(Unary::Negative, _)
                | Op::Binary(Binary::Add | Binary::Subtract | Binary::Multiply, ..) => {}
                Op::Unary(function, a) => {
                    functions.push((node, Kind::Unary(function), [graph.slope(function, a, node)?, zero]));
                }
                Op::Binary(function, a, b) => {
                    let mut slope = |side: usize| match degrees[[a, b][side].index()] {
                        0 => Ok(zero),
                        _ => graph.binary_adjoint(function, [a, b], side, node, one),
                    };
                    functions.push((node, Kind::Binary(function), [slope(0)?, slope(1)?]));
                }
                _ => {}
            }
        }
        Ok(functions)
    }

    /// Entry `i` of `node`, or its only one.
    #[inline]
    fn entry(&self, node: Node, i: usize) -> Term {
        let i = if self.graph.len(node) == 1 { 0 } else { i };
        self.graph
            .value(node)
            .map_or_else(|| self.entries[node.index()][i], |values| Term::constant(values[i]))
    }

    fn compute(&mut self, node: Node) -> Result<Vec<Term>> {
        let each = 0..self.graph.len(node);
        Ok(match self.graph.op(node).clone() {
            Op::Input(_) | Op::Constant(_) => self.entries(node),
            Op::Unary(function, a) => each.map(|i| self.scalars.unary(function, self.entry(a, i))).collect(),
            Op::Binary(function, a, b) => {
                each.map(|i| self.scalars.binary(function, self.entry(a, i), self.entry(b, i))).collect()
            }
            Op::Gather(a, span) => {
                self.graph.indices[span.range()].iter().map(|&i| self.entry(a, i as usize)).collect()
            }
            Op::Scatter(a, span, len) => {
                let mut sums = vec![Vec::new(); len];
                for (i, &target) in self.graph.indices[span.range()].iter().enumerate() {
                    sums[target as usize].push(self.entry(a, i).scaled(1.0));
                }
                sums.iter_mut().map(|monomials| self.scalars.sum(monomials)).collect()
            }
            Op::Concat(parts) => parts.iter().flat_map(|&part| self.entries(part)).collect(),
            Op::Matmul(a, b) => self.product(a, b)?,
        })
    }

    /// Stops short if it passes the budget.
    fn product(&mut self, a: Factor, b: Factor) -> Result<Vec<Term>> {
        let (mut out, mut monomials) = (Vec::new(), Vec::new());
        for (i, j) in (0..a.rows).flat_map(|i| (0..b.cols).map(move |j| (i, j))) {
            if self.scalars.size() > self.budget {
                break;
            }
            if j == 0 {
                interrupt::check()?;
            }
            let terms = (0..a.cols)
                .map(|k| self.entry(a.node, a.place(i, k)).times(self.entry(b.node, b.place(k, j))));
            monomials.extend(terms.filter(|monomial| monomial.coef != 0.0));
            out.push(self.scalars.sum(&mut monomials));
        }
        Ok(out)
    }
}
