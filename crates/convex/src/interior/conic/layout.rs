//! Where each row of a cone program goes in the Newton system. It follows from the patterns alone.
//!
//! | Rows | Become |
//! | --- | --- |
//! | An inequality on one variable | A term of the diagonal |
//! | Other inequalities, and equalities | Rows as they are |
//! | A second-order, exponential or power cone | Rows turned into the cone's frame |
//! | A semidefinite cone | A block of the cost: its Schur complement |

use std::ops::Range;
use std::sync::Arc;

use super::schur::Schur;
use crate::canonical::{ConeInstance, Matrix, Pattern, Sizes};
use crate::cones::{Block, Cones, Kind, triangle};
use crate::kkt::{Analysis, check_memory};

/// A second-order cone is expanded if mixing its rows would store this many times as many entries.
const FILL: usize = 3;
/// The doubles that each entry of the system takes, with its indices, until the system is ordered.
const ENTRY_SIZE: f64 = 6.0;
/// The square matrices that a semidefinite cone works with, the path's vectors among them.
const MATRICES: f64 = 30.0;

/// The entries that one variable has in one block of rows.
#[derive(Clone, Debug)]
pub struct Piece {
    pub variable: usize,
    /// Among those of `A`.
    pub entries: Range<usize>,
    /// Where they start among those of the system's rows.
    pub place: usize,
}

/// An inequality on one variable.
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub row: usize,
    pub variable: usize,
    /// Among those of `A`.
    pub entry: usize,
}

/// The rows of a framed cone.
#[derive(Debug)]
pub struct Frame {
    /// In `A`.
    pub rows: Range<usize>,
    /// In the system.
    pub turned: Range<usize>,
    pub pieces: Vec<Piece>,
    /// The entries of its own variable among those of the system's rows, if it is expanded. The first two
    /// turned rows then mix all the rows, and the others are those of `A` after the first.
    pub own_column: Option<Range<usize>>,
}

#[derive(Debug)]
pub struct Layout {
    pub cones: Cones,
    /// The patterns of `Q` and `A`.
    pub given: [Arc<Pattern>; 2],
    /// The system's sizes, and the patterns of the lower triangle of its cost and of its rows.
    pub sizes: Sizes,
    pub system: [Arc<Pattern>; 2],
    /// For each of the two, the entries that are copies: the index in the system, and in `Q` or `A`.
    pub copies: [Vec<(usize, usize)>; 2],
    pub bounds: Vec<Bound>,
    /// The rows of `A` that are the system's first rows.
    pub plain: Vec<usize>,
    pub frames: Vec<Frame>,
    pub complements: Vec<Schur>,
    pub analysis: Analysis,
}

impl Layout {
    /// Fails, and says why, if the system would be past the limit on memory.
    pub fn new(instance: &ConeInstance<'_>) -> Result<Self, String> {
        let (cones, n) = (instance.cones, instance.variables());
        let given = [pattern_of(instance.cost, n), pattern_of(instance.rows, cones.rows())];
        let mut layout = Self {
            cones: cones.clone(),
            given,
            sizes: Sizes::default(),
            system: Default::default(),
            copies: Default::default(),
            bounds: Vec::new(),
            plain: Vec::new(),
            frames: Vec::new(),
            complements: Vec::new(),
            analysis: Analysis::default(),
        };
        layout.find_bounds();
        layout.assign_blocks()?;
        layout.lay_out_rows();
        layout.lay_out_cost();
        Ok(layout)
    }

    /// The frames within these rows of `A`, and their rows in the system.
    pub fn run(&self, rows: &Range<usize>) -> [Range<usize>; 2] {
        let [first, end] =
            [rows.start, rows.end].map(|i| self.frames.partition_point(|frame| frame.rows.start < i));
        [first..end, self.frames[first].turned.start..self.frames[end - 1].turned.end]
    }

    /// Sorts the equalities and inequalities into bounds and plain rows.
    fn find_bounds(&mut self) {
        let (pattern, zero) = (&self.given[1], self.cones.zero);
        let mut seen = vec![(0, None); zero + self.cones.nonnegative];
        for (variable, span) in pattern.spans().enumerate() {
            for (entry, row) in span.map(|entry| (entry, pattern.rows[entry])) {
                if let Some((count, last)) = seen.get_mut(row) {
                    (*count, *last) = (*count + 1, Some(Bound { row, variable, entry }));
                }
            }
        }
        for (row, seen) in seen.into_iter().enumerate() {
            match seen {
                (1, Some(bound)) if row >= zero => self.bounds.push(bound),
                _ => self.plain.push(row),
            }
        }
    }

    /// Gives each curved cone its frame or its complement, and the system its sizes.
    fn assign_blocks(&mut self) -> Result<(), String> {
        let (pattern, mut height) = (&self.given[1], self.plain.len());
        let blocks: Vec<_> = self.cones.blocks().filter(|block| block.kind.is_curved()).collect();
        let mut doubles = ENTRY_SIZE * (self.given[0].rows.len() + pattern.rows.len()) as f64;
        for (pieces, Block { kind, rows }) in cut_into_pieces(pattern, &blocks).into_iter().zip(blocks) {
            if let Kind::Psd(order) = kind {
                doubles += ENTRY_SIZE * triangle(pieces.len()) as f64 + MATRICES * (order * order) as f64;
                self.complements.push(Schur::new(pattern, rows, pieces));
                continue;
            }
            let mixed = rows.len() * pieces.len();
            let kept = rows.len() + pieces.iter().map(|piece| piece.entries.len() + 2).sum::<usize>();
            let is_expanded = kind == Kind::SecondOrder && (rows.len() == 1 || mixed > FILL * kept);
            doubles += ENTRY_SIZE * if is_expanded { kept } else { mixed } as f64;
            let turned = height..height + rows.len() + usize::from(is_expanded);
            height = turned.end;
            self.frames.push(Frame { rows, turned, pieces, own_column: is_expanded.then_some(0..0) });
        }
        let own = self.frames.iter().filter(|frame| frame.own_column.is_some()).count();
        let (variables, equalities) = (pattern.starts.len() - 1 + own, self.cones.zero);
        self.sizes = Sizes { variables, inequalities: height - equalities, equalities, bounded: false };
        check_memory(doubles)
    }

    fn lay_out_rows(&mut self) {
        let (given, copies) = (&self.given[1], &mut self.copies[1]);
        let mut ranks = vec![None; self.cones.zero + self.cones.nonnegative];
        self.plain.iter().enumerate().for_each(|(rank, &row)| ranks[row] = Some(rank));
        let (mut pattern, mut next) =
            (Pattern { starts: vec![0], rows: Vec::new() }, vec![0; self.frames.len()]);
        for span in given.spans() {
            let (rows, mut entry) = (&mut pattern.rows, span.start);
            while entry < span.end {
                let row = given.rows[entry];
                let k = self.frames.partition_point(|frame| frame.rows.end <= row);
                let Some(frame) = self.frames.get_mut(k).filter(|frame| frame.rows.contains(&row)) else {
                    if let Some(&Some(rank)) = ranks.get(row) {
                        copies.push((rows.len(), entry));
                        rows.push(rank);
                    }
                    entry += 1;
                    continue;
                };
                let piece = &mut frame.pieces[next[k]];
                (piece.place, entry, next[k]) = (rows.len(), piece.entries.end, next[k] + 1);
                if frame.own_column.is_none() {
                    rows.extend(frame.turned.clone());
                    continue;
                }
                rows.extend(frame.turned.clone().take(2));
                for source in piece.entries.clone().filter(|&source| given.rows[source] > frame.rows.start) {
                    copies.push((rows.len(), source));
                    rows.push(frame.turned.start + 1 + given.rows[source] - frame.rows.start);
                }
            }
            pattern.starts.push(pattern.rows.len());
        }
        for frame in &mut self.frames {
            if let Some(column) = &mut frame.own_column {
                pattern.rows.extend(frame.turned.clone().skip(2));
                *column = pattern.starts[pattern.starts.len() - 1]..pattern.rows.len();
                pattern.starts.push(column.end);
            }
        }
        self.system[1] = Arc::new(pattern);
    }

    fn lay_out_cost(&mut self) {
        let (given, mut holders) = (&self.given[0], vec![Vec::new(); self.sizes.variables]);
        for schur in &self.complements {
            schur.variables().for_each(|j| holders[j].push(schur));
        }
        let (mut pattern, mut column) = (Pattern { starts: vec![0], rows: Vec::new() }, Vec::new());
        for (j, holders) in holders.iter().enumerate() {
            let own = if j + 1 < given.starts.len() { &given.rows[given.column(j)] } else { &[] };
            let coupled = holders.iter().flat_map(|schur| schur.variables());
            column.extend(own.iter().copied().chain(coupled).filter(|&i| i >= j));
            column.sort_unstable();
            column.dedup();
            pattern.rows.append(&mut column);
            pattern.starts.push(pattern.rows.len());
        }
        let place = |(a, b): (usize, usize)| {
            let span = pattern.column(a.min(b));
            let is_full = span.len() == self.sizes.variables - a.min(b);
            span.start
                + if is_full { a.abs_diff(b) } else { pattern.rows[span].partition_point(|&i| i < a.max(b)) }
        };
        for (j, span) in given.spans().enumerate() {
            let lower = span.filter(|&entry| given.rows[entry] >= j);
            self.copies[0].extend(lower.map(|entry| (place((given.rows[entry], j)), entry)));
        }
        for schur in &mut self.complements {
            schur.places = schur.pairs().map(|pair| place(pair) as u32).collect();
        }
        self.system[0] = Arc::new(pattern);
    }
}

/// A dense matrix has every entry.
fn pattern_of(matrix: &Matrix, height: usize) -> Arc<Pattern> {
    match matrix {
        Matrix::Sparse(pattern, _) => pattern.clone(),
        Matrix::Dense(_) => Arc::new(Pattern {
            starts: (0..=matrix.columns()).map(|j| j * height).collect(),
            rows: (0..matrix.columns()).flat_map(|_| 0..height).collect(),
        }),
    }
}

/// The pieces of each of `blocks`, which are the last rows of `pattern`.
fn cut_into_pieces(pattern: &Pattern, blocks: &[Block]) -> Vec<Vec<Piece>> {
    let mut pieces = vec![Vec::new(); blocks.len()];
    for (variable, span) in pattern.spans().enumerate() {
        let reach = |row: usize| span.start + pattern.rows[span.clone()].partition_point(|&i| i < row);
        let mut entry = reach(blocks.first().map_or(usize::MAX, |block| block.rows.start));
        while entry < span.end {
            let k = blocks.partition_point(|block| block.rows.end <= pattern.rows[entry]);
            let entries = entry..reach(blocks[k].rows.end);
            entry = entries.end;
            pieces[k].push(Piece { variable, entries, place: 0 });
        }
    }
    pieces
}
