//! The rows of `A` in the frames of a [`Projection`], where each has a weight of its own.

use std::sync::Arc;

use karush_core::dense::Table;
use karush_core::{Result, interrupt};

use super::fill::{Fill, Run, runs};
use crate::canonical::{ConeInstance, Matrix, Pattern, Sizes};
use crate::cones::{Block, Kind, Projection};
use crate::kkt::Analysis;

/// A block with more rows takes long enough to rotate that reading the clock is free.
const SLOW_BLOCK: usize = 1000;
/// The entries of a large matrix.
const LARGE: usize = 1 << 16;

/// The patterns of the rotated problem, and their analysis.
pub struct Layout {
    pub sizes: Sizes,
    pub analysis: Analysis,
    pub blocks: Vec<Block>,
    /// The blocks that are lifted. Each has one of the last variables.
    pub lifted: Vec<usize>,
    filled: Vec<bool>,
    /// The runs of each column of `A`.
    runs: Vec<Vec<Run>>,
    /// `0..m`: the rows of a dense column.
    every: Vec<usize>,
    rows: Arc<Pattern>,
    /// Whether the rows are half full, and so kept as a table.
    dense: bool,
    /// The pattern of `Q` with the added variables, if it is kept sparse.
    cost: Option<Arc<Pattern>>,
}

impl Layout {
    pub fn new(instance: &ConeInstance<'_>, Fill { filled, .. }: &Fill) -> Self {
        let (blocks, every): (Vec<_>, Vec<_>) =
            (instance.cones.blocks().collect(), (0..instance.cones.rows()).collect());
        let lifted: Vec<_> =
            (0..blocks.len()).filter(|&k| blocks[k].kind.is_curved() && !filled[k]).collect();
        let (mut pattern, mut all_runs) = (Pattern { starts: vec![0], rows: Vec::new() }, Vec::new());
        for j in 0..instance.variables() {
            let rows = column(instance.rows, &every, j).0;
            all_runs.push(runs(&blocks, rows).collect::<Vec<_>>());
            for run in &all_runs[j] {
                let (block, rows) = (&blocks[run.block], &rows[run.entries.clone()]);
                if block.kind.is_curved() && !filled[run.block] && rows[0] != block.rows.start {
                    pattern.rows.push(block.rows.start);
                }
                pattern.rows.extend(if filled[run.block] { &every[block.rows.clone()] } else { rows });
            }
            pattern.starts.push(pattern.rows.len());
        }
        for &block in &lifted {
            pattern.rows.extend(blocks[block].rows.clone().skip(1));
            pattern.starts.push(pattern.rows.len());
        }
        let sizes = Sizes {
            variables: instance.variables() + lifted.len(),
            inequalities: every.len(),
            ..Sizes::default()
        };
        let dense = 2 * pattern.rows.len() >= every.len() * sizes.variables;
        // Beside large dense rows, a sparse cost would only prompt a long search for an ordering.
        let swamped = dense && pattern.rows.len() > LARGE && sizes.variables <= 2 * every.len();
        let cost = widened(instance.cost, sizes.variables).filter(|_| !swamped);
        let (analysis, filled, rows) = (Analysis::default(), filled.clone(), Arc::new(pattern));
        Self { sizes, analysis, blocks, lifted, filled, runs: all_runs, every, rows, dense, cost }
    }

    /// Writes `Q`, with zeros for the added variables.
    pub fn widen(&self, cost: &Matrix, out: &mut Matrix) {
        if let (Some(pattern), Matrix::Sparse(_, values)) = (&self.cost, cost) {
            return emptied(out, pattern).extend(values);
        }
        let table = out.make_dense();
        table.reset(self.sizes.variables, self.sizes.variables);
        (0..cost.columns()).for_each(|j| cost.add_column(j, 1.0, table.row_mut(j)));
    }

    /// Writes the rotated rows.
    pub fn rotate(
        &self,
        matrix: &Matrix,
        projection: &mut Projection,
        out: &mut Matrix,
        spare: &mut Vec<f64>,
    ) -> Result<()> {
        let (height, width) = (self.sizes.rows(), self.sizes.variables);
        if !self.dense {
            let values = emptied(out, &self.rows);
            return (0..width).try_for_each(|j| self.push_column(matrix, j, projection, values));
        }
        let table = out.make_dense();
        if self.lifted.is_empty() {
            matrix.write_table(height, table);
            return self.rotate_table(projection, table);
        }
        table.reset(width, height);
        for (j, span) in self.rows.spans().enumerate() {
            spare.clear();
            self.push_column(matrix, j, projection, spare)?;
            let column = table.row_mut(j);
            self.rows.rows[span].iter().zip(&*spare).for_each(|(&i, value)| column[i] = *value);
        }
        Ok(())
    }

    /// Rotates the columns in place. Rows of weight zero are dropped anyway, so a block of those is passed over.
    fn rotate_table(&self, projection: &mut Projection, table: &mut Table) -> Result<()> {
        for (index, block) in self.blocks.iter().enumerate().filter(|(index, _)| self.filled[*index]) {
            if projection.weights[block.rows.clone()].iter().any(|weight| *weight != 0.0) {
                for j in 0..self.sizes.variables {
                    rotate_block(projection, index, block, &mut table.row_mut(j)[block.rows.clone()])?;
                }
            }
        }
        Ok(())
    }

    fn push_column(
        &self,
        matrix: &Matrix,
        j: usize,
        projection: &mut Projection,
        out: &mut Vec<f64>,
    ) -> Result<()> {
        let Some(runs) = self.runs.get(j) else {
            out.extend(&projection.first_row(self.lifted[j - self.runs.len()])[1..]);
            return Ok(());
        };
        let (rows, values) = column(matrix, &self.every, j);
        for run in runs {
            let (block, start) = (&self.blocks[run.block], out.len());
            let (rows, values) = (&rows[run.entries.clone()], &values[run.entries.clone()]);
            let entries = rows.iter().map(|row| row - block.rows.start).zip(values);
            if self.filled[run.block] {
                out.resize(start + block.rows.len(), 0.0);
                entries.for_each(|(i, value)| out[start + i] = *value);
                rotate_block(projection, run.block, block, &mut out[start..])?;
            } else if block.kind == Kind::SecondOrder {
                let first_row = projection.first_row(run.block);
                out.push(entries.map(|(i, value)| first_row[i] * value).sum());
                out.extend(&values[usize::from(rows[0] == block.rows.start)..]);
            } else {
                out.extend(values);
            }
        }
        Ok(())
    }
}

#[inline]
fn rotate_block(projection: &mut Projection, index: usize, block: &Block, part: &mut [f64]) -> Result<()> {
    projection.rotate(index, block.kind, part);
    if part.len() > SLOW_BLOCK { interrupt::check() } else { Ok(()) }
}

/// The pattern of a sparse matrix, with empty columns up to this number.
fn widened(matrix: &Matrix, columns: usize) -> Option<Arc<Pattern>> {
    let Matrix::Sparse(pattern, values) = matrix else { return None };
    let mut starts = pattern.starts.clone();
    starts.resize(columns + 1, values.len());
    Some(Arc::new(Pattern { starts, rows: pattern.rows.clone() }))
}

/// The rows and the values of column `j`.
fn column<'a>(matrix: &'a Matrix, every: &'a [usize], j: usize) -> (&'a [usize], &'a [f64]) {
    match matrix {
        Matrix::Dense(table) => (every, table.row(j)),
        Matrix::Sparse(pattern, values) => (&pattern.rows[pattern.column(j)], &values[pattern.column(j)]),
    }
}

/// Puts `matrix` on this pattern, and gives its values to fill.
fn emptied<'a>(matrix: &'a mut Matrix, pattern: &Arc<Pattern>) -> &'a mut Vec<f64> {
    if let Matrix::Dense(_) = matrix {
        *matrix = Matrix::Sparse(pattern.clone(), Vec::with_capacity(pattern.rows.len()));
    }
    let Matrix::Sparse(_, values) = matrix else { unreachable!("it was just made sparse") };
    values.clear();
    values
}
