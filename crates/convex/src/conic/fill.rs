//! Which entries the rows of `A` gain when they are rotated into the frames of their cones.
//!
//! A column that meets a curved cone fills that cone's rows. But in a sparse second-order cone it fills only the
//! first, and the cone is *lifted*: it gains a variable without cost that moves the others along their free
//! direction.

use std::ops::Range;

use crate::canonical::Pattern;
use crate::cones::{Block, Cones, Kind};

/// A second-order cone is lifted if filling it would take this many times as many entries.
const LIFT: usize = 3;
/// Newton's method takes as long as this many steps of splitting on even the smallest problem.
const LEAST_PRICE: f64 = 12.0;

/// How many entries the rotated rows have.
#[derive(Clone, Debug, Default)]
pub struct Fill {
    pub all: usize,
    /// Those in the rows of semidefinite cones.
    pub semidefinite: usize,
    /// Those of `A` itself.
    given: usize,
    /// Whether each block is filled.
    pub filled: Vec<bool>,
}

impl Fill {
    /// For a matrix `A` with this pattern, or a dense one.
    pub fn new(cones: &Cones, variables: usize, pattern: Option<&Pattern>) -> Self {
        let (blocks, every): (Vec<_>, Vec<_>) = (cones.blocks().collect(), (0..cones.rows()).collect());
        let mut counts = vec![(0, 0); blocks.len()];
        for j in 0..variables {
            let rows = pattern.map_or(&every[..], |pattern| &pattern.rows[pattern.column(j)]);
            for Run { block, entries } in runs(&blocks, rows) {
                counts[block] = (counts[block].0 + entries.len(), counts[block].1 + blocks[block].rows.len());
            }
        }
        let mut fill = Self::default();
        for (Block { kind, rows }, (given, full)) in blocks.iter().zip(counts) {
            let is_lifted = *kind == Kind::SecondOrder && full > LIFT * (given + rows.len());
            let is_filled = kind.is_curved() && !is_lifted;
            fill.filled.push(is_filled);
            fill.given += given;
            fill.all += if is_filled { full } else { given };
            fill.semidefinite += if matches!(kind, Kind::Psd(_)) { full } else { 0 };
        }
        fill
    }

    /// How many steps of splitting take as long as Newton's method, by rough counts of their operations.
    pub fn newton_price(&self, cones: &Cones) -> f64 {
        let (rows, rotated) = (cones.rows() as f64, self.all as f64);
        let eigen = |order: f64| order * order * (25.0 * order + 600.0);
        let projection = 100.0 * rows + cones.psd.iter().map(|&order| eigen(order as f64)).sum::<f64>();
        LEAST_PRICE + rotated * (1.5 * rotated / rows + 100.0) / (8.0 * self.given as f64 + projection)
    }
}

/// The entries of one column that lie in one block.
pub struct Run {
    pub block: usize,
    pub entries: Range<usize>,
}

/// Groups ascending `rows` by block.
pub fn runs(blocks: &[Block], rows: &[usize]) -> impl Iterator<Item = Run> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, &first) = (end, rows.get(end)?);
        let block = blocks.partition_point(|block| block.rows.end <= first);
        end += rows[start..].partition_point(|&row| row < blocks[block].rows.end);
        Some(Run { block, entries: start..end })
    })
}
