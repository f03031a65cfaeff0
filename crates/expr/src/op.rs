//! The operations of a graph. Their serialized names are part of the model format: add, but never rename.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{Binary, Unary};

/// A vector in a graph: the position of the operation that computes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Node(pub(crate) u32);

impl Node {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// A start and a length in one of a graph's two pools, of numbers and of indices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Span(pub(crate) u32, pub(crate) u32);

impl Span {
    pub(crate) fn range(self) -> Range<usize> {
        self.0 as usize..self.0 as usize + self.1 as usize
    }
}

/// A node read as a matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Factor {
    /// The entries.
    pub node: Node,
    /// The matrix's height.
    pub rows: usize,
    /// The matrix's width.
    pub cols: usize,
    /// Whether the entries run down the columns, rather than along the rows.
    #[serde(default)]
    pub column_major: bool,
}

impl Factor {
    /// The matrix whose rows lie one after another in `node`.
    pub fn new(node: Node, rows: usize, cols: usize) -> Self {
        Self { node, rows, cols, column_major: false }
    }

    /// Where the entry in row `i` and column `j` lies in `node`.
    pub(crate) fn place(self, i: usize, j: usize) -> usize {
        if self.column_major { j * self.rows + i } else { i * self.cols + j }
    }

    /// The same entries, read as the transpose.
    pub fn transpose(self) -> Self {
        Self { node: self.node, rows: self.cols, cols: self.rows, column_major: !self.column_major }
    }
}

/// How a node is computed from earlier ones.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    /// A vector of this length, given at evaluation.
    Input(usize),
    /// Numbers from the pool.
    Constant(Span),
    /// `out[i] = f(a[i])`.
    Unary(Unary, Node),
    /// `out[i] = f(a[i], b[i])`. An operand of length 1 is repeated.
    Binary(Binary, Node, Node),
    /// `out[i] = a[index[i]]`.
    Gather(Node, Span),
    /// `out[index[i]] += a[i]`, into zeros of the given length.
    Scatter(Node, Span, usize),
    /// The operands, end to end.
    Concat(Vec<Node>),
    /// The matrix product, row-major.
    Matmul(Factor, Factor),
}

impl Op {
    /// The nodes that this operation reads.
    pub fn operands(&self) -> impl Iterator<Item = Node> + '_ {
        let (few, many): (_, &[Node]) = match *self {
            Self::Input(_) | Self::Constant(_) => ([None, None], &[]),
            Self::Unary(_, a) | Self::Gather(a, _) | Self::Scatter(a, ..) => ([Some(a), None], &[]),
            Self::Binary(_, a, b) => ([Some(a), Some(b)], &[]),
            Self::Matmul(a, b) => ([Some(a.node), Some(b.node)], &[]),
            Self::Concat(ref parts) => ([None, None], parts),
        };
        few.into_iter().flatten().chain(many.iter().copied())
    }
}
