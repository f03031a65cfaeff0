//! The factorization of a dense system.
//!
//! A row of stiffness `1 / compliance` acts like two springs side by side. One is folded into the variables'
//! block, as `Q + stiffness * c c'`. Folding in a very stiff row would round `Q` away, so there it takes a
//! unit share, which keeps that block well conditioned, and the other spring stays a row of the matrix.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, Par};
use karush_core::dense::{Table, Vector, combine, dots, transpose, vectorized};
use karush_core::{Result, interrupt};

use super::panel::{Panel, Pivots, WIDE, backward, blocks, forward};
use super::refill;
use crate::canonical::{Matrix, Sizes};

/// A row stiffer than this many units is kept.
const STIFF: f64 = 1e5;
/// The most stiffness that a row folds in when no more rows can be kept.
const STIFFEST: f64 = 1e8;

/// The most rows that stay in the matrix. Beyond the number of variables they are dependent anyway.
pub fn most_kept(sizes: Sizes) -> usize {
    sizes.rows().min(2 * sizes.variables + 8)
}

#[derive(Debug, Default)]
pub struct Dense {
    sizes: Sizes,
    /// The rows of `C`.
    rows: Table,
    /// The rows that are present, each times the root of the stiffness that it folds in.
    weighted: Table,
    /// That stiffness for every row.
    folded: Vector,
    kept: Vec<usize>,
    /// 1 for a variable that is present and 0 for one that is dropped.
    present: Vector,
    entries: Vec<f64>,
    pub pivots: Pivots,
    masses: Vec<f64>,
    scratch: Vec<f64>,
    forces: Vector,
}

impl Dense {
    pub fn load(&mut self, sizes: Sizes, rows: &Matrix) {
        self.sizes = sizes;
        if let Matrix::Dense(columns) = rows {
            return transpose(&mut self.rows, sizes.variables, sizes.rows(), |j| columns.row(j));
        }
        self.rows.reset(sizes.rows(), sizes.variables);
        let (width, entries) = (self.rows.rows().width(), self.rows.entries_mut());
        rows.for_each(|i, j, entry| entries[i * width + j] = entry);
    }

    pub fn factor(&mut self, cost: &Matrix, diagonal: &[f64], balance: f64) -> Result<bool> {
        let n = self.sizes.variables;
        let (stiffness, compliance) = diagonal.split_at(self.sizes.first_row());
        self.present.reset(n, 0.0);
        (0..n).for_each(|j| self.present[j] = f64::from(stiffness[j].is_finite()));
        let count = self.split_rows(compliance, balance);
        let height = n + self.kept.len();
        refill(&mut self.entries, height * height, 0.0);
        self.fold_rows(count, height)?;
        for (j, column) in self.entries.chunks_exact_mut(height.max(1)).enumerate() {
            if j >= n {
                let i = self.kept[j - n];
                column[j] = -1.0 / (1.0 / compliance[i] - self.folded[i]);
            } else if self.present[j] == 0.0 {
                column[j] = 1.0;
            } else {
                match cost {
                    Matrix::Dense(table) => {
                        add_where(&mut column[j..n], &table.row(j)[j..], &self.present[j..])
                    }
                    sparse => sparse.for_each_in(j, |i, entry| column[i] += entry * self.present[i]),
                }
                column[j] += stiffness[j];
                column[n..].iter_mut().zip(&self.kept).for_each(|(out, &i)| *out = self.rows.row(i)[j]);
            }
        }
        refill(&mut self.pivots.values, height, -1.0);
        self.pivots.values[..n].fill(1.0);
        self.pivots.repaired = false;
        self.masses.clear();
        self.masses.extend(self.entries.iter().step_by(height + 1).map(|entry| entry.abs()));
        let Self { entries, masses, pivots, scratch, .. } = self;
        Panel { entries, height, first: 0, masses, pivots, scratch }.factor()?;
        Ok(!self.pivots.repaired)
    }

    /// Decides what each row folds in and whether it is kept. Returns how many are present.
    fn split_rows(&mut self, compliance: &[f64], balance: f64) -> usize {
        let sizes = self.sizes;
        self.folded.reset(sizes.rows(), 0.0);
        self.weighted.resize(sizes.rows(), sizes.variables);
        self.kept.clear();
        let mut count = 0;
        // Equalities come last, and have the first claim to be kept.
        for i in (0..sizes.rows()).rev().filter(|&i| compliance[i].is_finite()) {
            self.folded[i] = (1.0 / compliance[i]).min(STIFFEST * balance);
            if self.folded[i] > STIFF * balance && self.kept.len() < most_kept(sizes) {
                self.folded[i] = balance;
                self.kept.push(i);
            }
            let (root, out) = (self.folded[i].sqrt(), self.weighted.row_mut(count));
            let terms = out.iter_mut().zip(self.rows.row(i)).zip(self.present.iter());
            vectorized(
                #[inline(always)]
                || terms.for_each(|((out, entry), present)| *out = root * entry * present),
            );
            count += 1;
        }
        count
    }

    /// Writes the lower triangle of `C' diag(folded) C`.
    fn fold_rows(&mut self, count: usize, height: usize) -> Result<()> {
        let n = self.sizes.variables;
        let mut matrix = MatMut::from_column_major_slice_mut(&mut self.entries, height, height);
        for rows in blocks(0..count, 32 * WIDE) {
            let weighted = self.weighted.rows().slice(rows).as_faer();
            for block in blocks(0..n, WIDE / 2) {
                let (start, below) = (block.start, n - block.start);
                let out = matrix.as_mut().submatrix_mut(start, start, below, block.len());
                let (left, right) = (weighted.subcols(start, below), weighted.subcols(start, block.len()));
                matmul(out, Accum::Add, left.transpose(), right, 1.0, Par::Seq);
                interrupt::check()?;
            }
        }
        Ok(())
    }

    pub fn solve(&mut self, vector: &mut [f64]) {
        let (n, height) = (self.sizes.variables, self.pivots.values.len());
        let (u, w) = vector.split_at_mut(self.sizes.first_row());
        self.forces.assign(w);
        self.forces.iter_mut().zip(self.folded.iter()).for_each(|(force, folded)| *force *= folded);
        combine(u, self.rows.rows(), &self.forces);
        self.scratch.clear();
        self.scratch.extend(u[..n].iter().zip(self.present.iter()).map(|(u, present)| u * present));
        self.scratch.extend(self.kept.iter().map(|&i| w[i]));
        if height > 0 {
            vectorized(
                #[inline(always)]
                || {
                    forward(&self.entries, &mut self.scratch);
                    backward(&self.entries, &self.pivots.values, &mut self.scratch);
                },
            );
        }
        u[..n].copy_from_slice(&self.scratch[..n]);
        w.iter_mut().for_each(|entry| *entry = -*entry);
        dots(w, self.rows.rows(), u);
        w.iter_mut().zip(self.folded.iter()).for_each(|(w, folded)| *w *= folded);
        self.kept.iter().zip(&self.scratch[n..]).for_each(|(&i, force)| w[i] += force);
    }
}

/// `out += entries * present`.
#[inline]
fn add_where(out: &mut [f64], entries: &[f64], present: &[f64]) {
    out.iter_mut().zip(entries).zip(present).for_each(|((out, entry), present)| *out += entry * present);
}
