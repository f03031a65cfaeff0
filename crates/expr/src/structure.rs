//! What a graph's shape says about it, without evaluating anything.

use crate::{Binary, Graph, Node, Op, Unary};

/// The degree of whatever is not known to be a polynomial.
const NOT_POLYNOMIAL: u32 = u32::MAX;

impl Graph {
    /// For every node, a bound on its degree as a polynomial in `inputs`. Zero means that it ignores them.
    pub(crate) fn degrees(&self, inputs: &[Node]) -> Vec<u32> {
        let mut degrees = vec![0u32; self.ops.len()];
        inputs.iter().for_each(|input| degrees[input.index()] = 1);
        for (position, op) in self.ops.iter().enumerate() {
            let of = |node: Node| degrees[node.index()];
            let highest = op.operands().fold(degrees[position], |highest, operand| highest.max(of(operand)));
            if highest == 0 {
                continue;
            }
            let is_zero = |node: Node| self.value(node) == Some(&[0.0]);
            degrees[position] = match *op {
                Op::Binary(Binary::Multiply, a, b) if is_zero(a) || is_zero(b) => 0,
                Op::Binary(Binary::Multiply, a, b) => of(a).saturating_add(of(b)),
                Op::Matmul(a, b) => of(a.node).saturating_add(of(b.node)),
                Op::Binary(Binary::Divide, _, b) if of(b) == 0 => highest,
                Op::Binary(Binary::Add | Binary::Subtract, ..) | Op::Unary(Unary::Negative, _) => highest,
                Op::Binary(..) | Op::Unary(..) => NOT_POLYNOMIAL,
                _ => highest,
            };
        }
        degrees
    }

    /// What each entry of `output` depends on in `input`, as far as the graph shows.
    pub(crate) fn reaches(&self, output: Node, input: Node) -> Vec<Reach> {
        let mut reaches = vec![Vec::new(); self.ops.len()];
        reaches[output.index()] = vec![Reach::Nothing; self.len(output)];
        for node in self.between(input, output) {
            reaches[node.index()] = self.reach(node, &reaches);
        }
        reaches.swap_remove(output.index())
    }

    /// What each entry of `node` depends on, given that for the earlier nodes that depend on anything.
    fn reach(&self, node: Node, reaches: &[Vec<Reach>]) -> Vec<Reach> {
        let of = |node: Node, i: usize| match reaches[node.index()][..] {
            [] => Reach::Nothing,
            [only] => only,
            ref all => all[i],
        };
        let each = 0..self.len(node);
        match *self.op(node) {
            Op::Input(_) | Op::Constant(_) => each.map(|j| Reach::One(j as u32)).collect(),
            Op::Unary(_, a) => reaches[a.index()].clone(),
            Op::Binary(_, a, b) => each.map(|i| of(a, i).and(of(b, i))).collect(),
            Op::Gather(a, span) => self.indices[span.range()].iter().map(|&i| of(a, i as usize)).collect(),
            Op::Scatter(a, span, len) => {
                let mut out = vec![Reach::Nothing; len];
                for (i, &target) in self.indices[span.range()].iter().enumerate() {
                    out[target as usize] = out[target as usize].and(of(a, i));
                }
                out
            }
            Op::Concat(ref parts) => {
                parts.iter().flat_map(|&part| (0..self.len(part)).map(move |i| of(part, i))).collect()
            }
            Op::Matmul(a, b) => {
                let is_zero = |node: Node, i: usize| self.value(node).is_some_and(|values| values[i] == 0.0);
                let entry = |out: usize| {
                    let mut places =
                        (0..a.cols).map(|k| (a.place(out / b.cols, k), b.place(k, out % b.cols)));
                    places.try_fold(Reach::Nothing, |reach, (i, j)| {
                        let skipped = is_zero(a.node, i) || is_zero(b.node, j);
                        let reach = if skipped { reach } else { reach.and(of(a.node, i)).and(of(b.node, j)) };
                        (reach != Reach::Several).then_some(reach)
                    })
                };
                each.map(|out| entry(out).unwrap_or(Reach::Several)).collect()
            }
        }
    }

    /// Whether `abs`, `sign` or `maximum` is applied to anything whose degree is not zero.
    pub(crate) fn has_kinks(&self, degrees: &[u32]) -> bool {
        let is_kink = |op: &Op| {
            matches!(op, Op::Unary(Unary::Absolute | Unary::Sign, _) | Op::Binary(Binary::Maximum, ..))
        };
        self.ops.iter().zip(degrees).any(|(op, &degree)| degree > 0 && is_kink(op))
    }

    /// The nodes on the way from `input` to `output`.
    pub(crate) fn between(&self, input: Node, output: Node) -> impl Iterator<Item = Node> {
        let degrees = self.degrees(&[input]);
        self.ancestors(&[output]).into_iter().filter(move |node| degrees[node.index()] > 0)
    }

    /// `nodes` and all that they are computed from, in the order of evaluation.
    pub(crate) fn ancestors(&self, nodes: &[Node]) -> Vec<Node> {
        let end = nodes.iter().max().map_or(0, |last| last.0 + 1);
        let mut needed = vec![false; end as usize];
        nodes.iter().for_each(|node| needed[node.index()] = true);
        for position in (0..needed.len()).rev() {
            if needed[position] {
                self.ops[position].operands().for_each(|operand| needed[operand.index()] = true);
            }
        }
        (0..end).map(Node).filter(|node| needed[node.index()]).collect()
    }
}

/// The entries of an input that one entry of a node depends on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Nothing,
    One(u32),
    Several,
}

impl Reach {
    fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, reach) | (reach, Self::Nothing) => reach,
            _ if self == other => self,
            _ => Self::Several,
        }
    }
}
