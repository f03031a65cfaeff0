//! What a graph's shape says about it, without evaluating anything.

use crate::{Binary, Graph, Node, Op, Unary};

/// The degree of whatever is not known to be a polynomial.
const NOT_POLYNOMIAL: u32 = u32::MAX;

impl Graph {
    /// For every node, a bound on its degree as a polynomial in `inputs`. Zero means that it ignores them.
    pub fn degrees(&self, inputs: &[Node]) -> Vec<u32> {
        let mut degrees = vec![0u32; self.ops.len()];
        inputs.iter().for_each(|input| degrees[input.index()] = 1);
        for (position, op) in self.ops.iter().enumerate() {
            let of = |node: Node| degrees[node.index()];
            let highest = op.operands().map(of).max().unwrap_or(degrees[position]);
            degrees[position] = match *op {
                Op::Binary(Binary::Multiply, a, b) => of(a).saturating_add(of(b)),
                Op::Matmul(a, b) => of(a.node).saturating_add(of(b.node)),
                Op::Binary(Binary::Divide, _, b) if of(b) == 0 => highest,
                Op::Binary(Binary::Add | Binary::Subtract, ..) | Op::Unary(Unary::Negative, _) => highest,
                Op::Binary(..) | Op::Unary(..) if highest > 0 => NOT_POLYNOMIAL,
                _ => highest,
            };
        }
        degrees
    }

    /// `node` and all that it is computed from, in the order of evaluation.
    pub(crate) fn ancestors(&self, node: Node) -> Vec<Node> {
        let mut needed = vec![false; node.index() + 1];
        needed[node.index()] = true;
        for position in (0..=node.index()).rev() {
            if needed[position] {
                self.ops[position].operands().for_each(|operand| needed[operand.index()] = true);
            }
        }
        (0..=node.0).map(Node).filter(|node| needed[node.index()]).collect()
    }
}
