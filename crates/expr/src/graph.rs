//! Building a graph. Every operation is checked as it is added, so a graph is always well formed.

use foldhash::HashMap;
use karush_core::{Error, Result, require};

use crate::evaluator::Spares;
use crate::{Binary, Factor, Node, Op, Span, Unary};

/// The most operations in a graph, its derivatives included.
const MAX_NODES: usize = 1 << 22;
/// The most entries in all nodes of a graph together, for one instance (1 GiB).
pub const MAX_GRAPH_ENTRIES: usize = 1 << 27;

/// Operations in the order of evaluation. It only ever grows, and adding an operation twice adds it once.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(crate) ops: Vec<Op>,
    pub(crate) numbers: Vec<f64>,
    pub(crate) indices: Vec<u32>,
    lens: Vec<usize>,
    entries: usize,
    known: HashMap<Op, Node>,
    pub(crate) spares: Spares,
}

impl Graph {
    /// The graph of these operations over these pools. Nodes keep their positions.
    pub(crate) fn restore(ops: Vec<Op>, numbers: Vec<f64>, indices: Vec<u32>) -> Result<Self> {
        let mut graph = Self { numbers, indices, ..Self::default() };
        for (position, op) in ops.into_iter().enumerate() {
            graph.append(op).map_err(|error| Error::Input(format!("operation {position}: {error}")))?;
        }
        Ok(graph)
    }

    /// The operation that computes `node`.
    pub(crate) fn op(&self, node: Node) -> &Op {
        &self.ops[node.index()]
    }

    /// The number of entries in `node`.
    pub fn len(&self, node: Node) -> usize {
        self.lens[node.index()]
    }

    /// The number of entries in all nodes together.
    pub(crate) fn entries(&self) -> usize {
        self.entries
    }

    /// The entries of `node`, if it is a constant.
    pub(crate) fn value(&self, node: Node) -> Option<&[f64]> {
        match self.ops.get(node.index())? {
            Op::Constant(span) => Some(&self.numbers[span.range()]),
            _ => None,
        }
    }

    /// A new vector whose entries are given at evaluation.
    pub fn input(&mut self, len: usize) -> Result<Node> {
        self.append(Op::Input(len))
    }

    /// A constant vector.
    pub fn constant(&mut self, values: &[f64]) -> Result<Node> {
        let span = pooled(&mut self.numbers, values.iter().copied())?;
        self.push(Op::Constant(span))
    }

    /// `function(a)`, entry by entry.
    pub fn unary(&mut self, function: Unary, a: Node) -> Result<Node> {
        self.push(Op::Unary(function, a))
    }

    /// `function(a, b)`, entry by entry. An operand of length 1 is repeated.
    pub fn binary(&mut self, function: Binary, a: Node, b: Node) -> Result<Node> {
        self.push(Op::Binary(function, a, b))
    }

    /// The entries of `a` at `indices`.
    pub fn gather(&mut self, a: Node, indices: impl ExactSizeIterator<Item = u32>) -> Result<Node> {
        let span = pooled(&mut self.indices, indices)?;
        self.push(Op::Gather(a, span))
    }

    /// A vector of length `len` in which each entry of `a` is added at its index.
    pub fn scatter(
        &mut self,
        a: Node,
        indices: impl ExactSizeIterator<Item = u32>,
        len: usize,
    ) -> Result<Node> {
        let span = pooled(&mut self.indices, indices)?;
        self.push(Op::Scatter(a, span, len))
    }

    /// The sum of the entries of `a`.
    pub fn sum(&mut self, a: Node) -> Result<Node> {
        self.scatter(a, std::iter::repeat_n(0, self.checked_len(a)?), 1)
    }

    /// The parts, end to end.
    pub fn concat(&mut self, parts: Vec<Node>) -> Result<Node> {
        self.push(Op::Concat(parts))
    }

    /// The matrix product, row-major.
    pub fn matmul(&mut self, a: Factor, b: Factor) -> Result<Node> {
        self.push(Op::Matmul(a, b))
    }

    pub(crate) fn push(&mut self, op: Op) -> Result<Node> {
        self.known.get(&op).copied().map_or_else(|| self.append(op), Ok)
    }

    fn append(&mut self, op: Op) -> Result<Node> {
        let len = self.result_len(&op)?;
        require!(self.ops.len() < MAX_NODES, "the graph is past the limit of {MAX_NODES} operations");
        require!(
            len <= MAX_GRAPH_ENTRIES - self.entries,
            "the graph is past the limit of {MAX_GRAPH_ENTRIES} entries for one instance"
        );
        let node = Node(self.ops.len() as u32);
        self.entries += len;
        self.lens.push(len);
        self.known.insert(op.clone(), node);
        self.ops.push(op);
        Ok(node)
    }

    pub(crate) fn checked_len(&self, node: Node) -> Result<usize> {
        require!(node.index() < self.lens.len(), "node {} is used before it is defined", node.0);
        Ok(self.len(node))
    }

    /// The length of what `op` computes, or why it makes no sense.
    fn result_len(&self, op: &Op) -> Result<usize> {
        op.operands().try_for_each(|operand| self.checked_len(operand).map(drop))?;
        match *op {
            Op::Input(len) => Ok(len),
            Op::Constant(span) => Ok(spanned(&self.numbers, span)?.len()),
            Op::Unary(_, a) => Ok(self.len(a)),
            Op::Binary(_, a, b) => {
                let (a, b) = (self.len(a), self.len(b));
                require!(a == b || a == 1 || b == 1, "lengths {a} and {b} do not match");
                Ok(if a == 1 { b } else { a })
            }
            Op::Gather(a, span) => self.count_indices(span, self.len(a)),
            Op::Scatter(a, span, len) => {
                require!(self.count_indices(span, len)? == self.len(a), "each entry needs one index");
                Ok(len)
            }
            Op::Concat(ref parts) => {
                Ok(parts.iter().fold(0, |len, &part| self.len(part).saturating_add(len)))
            }
            Op::Matmul(a, b) => {
                for Factor { node, rows, cols, .. } in [a, b] {
                    let len = self.len(node);
                    require!(
                        len > 0 && rows.checked_mul(cols) == Some(len),
                        "{len} entries do not make a {rows} by {cols} factor"
                    );
                }
                require!(a.cols == b.rows, "{} columns cannot multiply {} rows", a.cols, b.rows);
                Ok(a.rows.saturating_mul(b.cols))
            }
        }
    }

    fn count_indices(&self, span: Span, len: usize) -> Result<usize> {
        let indices = spanned(&self.indices, span)?;
        require!(indices.iter().all(|&index| (index as usize) < len), "an index is past the length {len}");
        Ok(indices.len())
    }
}

fn pooled<T>(pool: &mut Vec<T>, items: impl ExactSizeIterator<Item = T>) -> Result<Span> {
    require!(
        items.len() <= MAX_GRAPH_ENTRIES.saturating_sub(pool.len()),
        "the graph is past the limit of {MAX_GRAPH_ENTRIES} constants or indices"
    );
    let span = Span(pool.len() as u32, items.len() as u32);
    pool.extend(items);
    Ok(span)
}

fn spanned<T>(pool: &[T], span: Span) -> Result<&[T]> {
    pool.get(span.range()).ok_or_else(|| Error::Input("it reads past the end of its pool".into()))
}
