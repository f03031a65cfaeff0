//! Reverse-mode differentiation, from graph to graph.
//!
//! At a kink the derivative is the mean of the two sides: 0 for `|a|`, and a half each for `max(a, a)`.

use karush_core::{Result, require};

use crate::Binary::{self, Add, Divide, Multiply, Subtract};
use crate::{Factor, Graph, Node, Op, Span, Unary};

/// The contributions to one node's adjoint.
#[derive(Clone, Default)]
struct Terms {
    whole: Vec<Node>,
    /// From gathers: values, and the entries that they add to. They become one scatter, so that a loop over
    /// the entries of a vector costs its length and not the square of it.
    scattered: Vec<(Node, Span)>,
}

impl Graph {
    /// Adds the vector-Jacobian product `(d output / d input)' seed`, and returns its node.
    pub fn pullback(&mut self, output: Node, seed: Node, input: Node) -> Result<Node> {
        let input_len = self.checked_len(input)?;
        require!(
            self.checked_len(output)? == self.checked_len(seed)?,
            "a seed must be as long as its output"
        );
        let degrees = self.degrees(&[input]);
        let varies = |node: Node| degrees[node.index()] > 0;
        let mut terms = vec![Terms::default(); self.ops.len()];
        terms[output.index()].whole.push(seed);
        for node in self.ancestors(&[output]).into_iter().rev().filter(|&node| varies(node)) {
            let Some(adjoint) = self.total(std::mem::take(&mut terms[node.index()]), self.len(node))? else {
                continue;
            };
            match *self.op(node) {
                Op::Input(_) => return Ok(adjoint),
                Op::Gather(a, indices) => terms[a.index()].scattered.push((adjoint, indices)),
                _ => self.pass_on(node, adjoint, varies, &mut terms)?,
            }
        }
        self.constant(&vec![0.0; input_len])
    }

    /// The sum of `terms`, or none if there are none.
    fn total(&mut self, Terms { mut whole, scattered }: Terms, len: usize) -> Result<Option<Node>> {
        if !scattered.is_empty() {
            let indices: Vec<_> =
                scattered.iter().flat_map(|(_, span)| &self.indices[span.range()]).copied().collect();
            let values = self.concat(scattered.iter().map(|&(values, _)| values).collect())?;
            whole.push(self.scatter(values, indices.into_iter(), len)?);
        }
        let Some(first) = whole.pop() else { return Ok(None) };
        whole.into_iter().try_fold(first, |sum, term| self.binary(Add, sum, term)).map(Some)
    }

    /// Adds what `node`, whose adjoint is given, contributes to each operand that varies.
    fn pass_on(
        &mut self,
        node: Node,
        adjoint: Node,
        varies: impl Fn(Node) -> bool,
        terms: &mut [Terms],
    ) -> Result<()> {
        let (op, mut offset) = (self.op(node).clone(), 0);
        for (side, operand) in op.operands().enumerate() {
            let len = self.len(operand);
            let place = offset..offset + len as u32;
            offset = place.end;
            if !varies(operand) {
                continue;
            }
            let term = match op {
                Op::Input(_) | Op::Constant(_) | Op::Gather(..) | Op::Unary(Unary::Sign, _) => continue,
                Op::Unary(function, a) => {
                    let slope = self.slope(function, a, node)?;
                    self.binary(Multiply, adjoint, slope)?
                }
                Op::Binary(function, a, b) => {
                    let term = self.binary_adjoint(function, [a, b], side, node, adjoint)?;
                    if self.len(term) == len { term } else { self.sum(term)? }
                }
                Op::Scatter(_, indices, _) => self.push(Op::Gather(adjoint, indices))?,
                Op::Concat(_) => self.gather(adjoint, place)?,
                Op::Matmul(a, b) => self.factor_adjoint([a, b], side, adjoint)?,
            };
            terms[operand.index()].whole.push(term);
        }
        Ok(())
    }

    /// For `C = A B`: `dA = dC B'` and `dB = A' dC`, each laid out as its factor is.
    fn factor_adjoint(&mut self, factors: [Factor; 2], side: usize, adjoint: Node) -> Result<Node> {
        let [a, b] = factors;
        let adjoint = Factor::new(adjoint, a.rows, b.cols);
        let (left, right) = if side == 0 { (adjoint, b.transpose()) } else { (a.transpose(), adjoint) };
        if factors[side].column_major {
            self.matmul(right.transpose(), left.transpose())
        } else {
            self.matmul(left, right)
        }
    }

    /// The derivative of `value = function(a)`.
    pub(crate) fn slope(&mut self, function: Unary, a: Node, value: Node) -> Result<Node> {
        match function {
            Unary::Negative => self.constant(&[-1.0]),
            Unary::Sign => self.constant(&[0.0]),
            Unary::Absolute => self.unary(Unary::Sign, a),
            Unary::Sqrt => self.with_number(0.5, Divide, value),
            Unary::Exp => Ok(value),
            Unary::Expm1 => self.unary(Unary::Exp, a),
            Unary::Log => self.with_number(1.0, Divide, a),
            Unary::Log1p => self.with_number(1.0, Add, a).and_then(|sum| self.with_number(1.0, Divide, sum)),
            Unary::Sin => self.unary(Unary::Cos, a),
            Unary::Cos => self.unary(Unary::Sin, a).and_then(|sine| self.unary(Unary::Negative, sine)),
            Unary::Tan => self.one_with_square(Add, value),
            Unary::Arcsin | Unary::Arccos => {
                let square = self.one_with_square(Subtract, a)?;
                let root = self.unary(Unary::Sqrt, square)?;
                self.with_number(if function == Unary::Arcsin { 1.0 } else { -1.0 }, Divide, root)
            }
            Unary::Arctan => self.one_with_square(Add, a).and_then(|sum| self.with_number(1.0, Divide, sum)),
            Unary::Sinh => self.unary(Unary::Cosh, a),
            Unary::Cosh => self.unary(Unary::Sinh, a),
            Unary::Tanh => self.one_with_square(Subtract, value),
            Unary::Arcsinh | Unary::Arccosh => {
                let slope =
                    self.unary(if function == Unary::Arcsinh { Unary::Cosh } else { Unary::Sinh }, value)?;
                self.with_number(1.0, Divide, slope)
            }
            Unary::Expit => {
                let rest = self.with_number(1.0, Subtract, value)?;
                self.binary(Multiply, value, rest)
            }
            Unary::Softplus => self.unary(Unary::Expit, a),
        }
    }

    /// `adjoint` times the derivative of `value = function(a, b)` in `a` (side 0) or `b` (side 1).
    pub(crate) fn binary_adjoint(
        &mut self,
        function: Binary,
        operands: [Node; 2],
        side: usize,
        value: Node,
        adjoint: Node,
    ) -> Result<Node> {
        let ([a, b], own, other) = (operands, operands[side], operands[1 - side]);
        let slope = match (function, side) {
            (Add, _) | (Subtract, 0) => return Ok(adjoint),
            (Subtract, _) => return self.unary(Unary::Negative, adjoint),
            (Divide, 0) => return self.binary(Divide, adjoint, b),
            (Divide, _) => {
                self.binary(Divide, value, b).and_then(|ratio| self.unary(Unary::Negative, ratio))?
            }
            (Multiply, _) => other,
            // b a^(b - 1), with the exponent held at 0 where b is 0, so that a = 0 gives no NaN.
            (Binary::Power, 0) => {
                let sign = self.unary(Unary::Sign, b)?;
                let nonzero = self.unary(Unary::Absolute, sign)?;
                let exponent = self.binary(Subtract, b, nonzero)?;
                let power = self.binary(Binary::Power, a, exponent)?;
                self.binary(Multiply, b, power)?
            }
            (Binary::Power, _) => {
                self.unary(Unary::Log, a).and_then(|log| self.binary(Multiply, value, log))?
            }
            // (1 + sign(own - other)) / 2
            (Binary::Maximum, _) => {
                let lead = self.binary(Subtract, own, other)?;
                let sign = self.unary(Unary::Sign, lead)?;
                let step = self.with_number(1.0, Add, sign)?;
                self.with_number(0.5, Multiply, step)?
            }
            // (b, -a) / (a^2 + b^2)
            (Binary::Arctan2, _) => {
                let (a_squared, b_squared) = (self.binary(Multiply, a, a)?, self.binary(Multiply, b, b)?);
                let radius_squared = self.binary(Add, a_squared, b_squared)?;
                let numerator = if side == 0 { b } else { self.unary(Unary::Negative, a)? };
                self.binary(Divide, numerator, radius_squared)?
            }
        };
        self.binary(Multiply, adjoint, slope)
    }

    /// `function(number, a)`.
    fn with_number(&mut self, number: f64, function: Binary, a: Node) -> Result<Node> {
        let number = self.constant(&[number])?;
        self.binary(function, number, a)
    }

    /// `function(1, a^2)`.
    fn one_with_square(&mut self, function: Binary, a: Node) -> Result<Node> {
        let square = self.binary(Multiply, a, a)?;
        self.with_number(1.0, function, square)
    }
}
