//! `L D L'` a row at a time, for a factor too sparse to have dense blocks.

use faer::sparse::linalg::cholesky::simplicial::SymbolicSimplicialCholesky;
use karush_core::{Result, interrupt};

use super::analysis::Compressed;
use super::panel::Pivots;
use super::refill;
use super::sparse::Ordered;
use super::twofold::Real;

/// The rows between two checks for an interrupt.
const STRIDE: usize = 256;

/// The pattern of `L` below its diagonal, by columns and by rows.
#[derive(Debug)]
pub struct Columns {
    by_column: Compressed,
    /// The column of each entry.
    owners: Vec<u32>,
    /// The entries in each row, from left to right.
    by_row: Compressed,
}

impl Columns {
    pub fn new(symbolic: &SymbolicSimplicialCholesky<u32>) -> Self {
        let (len, pattern) = (symbolic.ncols(), symbolic.factor());
        let (mut by_column, mut owners) = (Compressed { starts: vec![0], indices: Vec::new() }, Vec::new());
        for j in 0..len {
            by_column.indices.extend_from_slice(&pattern.row_idx_of_col_raw(j)[1..]);
            by_column.starts.push(by_column.indices.len() as u32);
            owners.resize(by_column.indices.len(), j as u32);
        }
        let (by_row, _) = Compressed::new(len, (0..).zip(by_column.indices.iter().copied()));
        Self { by_column, owners, by_row }
    }
}

/// The values of a factorization on [`Columns`].
#[derive(Debug, Default)]
pub struct Simplicial<T> {
    entries: Vec<T>,
    pub pivots: Pivots<T>,
    vector: Vec<T>,
}

impl<T: Real> Simplicial<T> {
    /// Row `k` of `L D` solves `L[..k, ..k] row = matrix[..k, k]`. Returns whether no pivot was replaced.
    #[inline(always)]
    pub fn factor(&mut self, columns: &Columns, upper: &Compressed, matrix: &Ordered) -> Result<bool> {
        let Columns { by_column, owners, by_row } = columns;
        self.entries.resize(owners.len(), T::default());
        refill(&mut self.vector, matrix.signs.len(), T::default());
        self.pivots.reset(&matrix.signs);
        let (entries, row) = (&mut self.entries[..], &mut self.vector[..]);
        for (k, &diagonal) in matrix.diagonal.iter().enumerate() {
            if k % STRIDE == STRIDE - 1 {
                interrupt::check()?;
            }
            matrix.for_each_in(upper, k, |i, entry| row[i] = entry.into());
            let (mut pivot, mut mass) = (T::from(diagonal), diagonal.abs());
            for place in by_row.indices[by_row.column(k)].iter().map(|&place| place as usize) {
                let j = owners[place] as usize;
                let (value, above) = (std::mem::take(&mut row[j]), by_column.starts[j] as usize..place);
                for (&i, &entry) in by_column.indices[above.clone()].iter().zip(&entries[above]) {
                    row[i as usize] = row[i as usize].minus_product(entry, value);
                }
                entries[place] = value.over(self.pivots.values[j]);
                pivot = pivot.minus_product(entries[place], value);
                mass += (entries[place].rounded() * value.rounded()).abs();
            }
            self.pivots.settle(k, pivot, mass);
        }
        Ok(!self.pivots.repaired)
    }

    /// Columns are short, so one loop over all the entries beats a loop for each. The way back goes by rows,
    /// so that no step waits for the one before.
    #[inline(always)]
    pub fn solve(&mut self, columns: &Columns, order: &[u32], vector: &mut [f64]) {
        let ordered = &mut self.vector[..];
        ordered.iter_mut().zip(order).for_each(|(entry, &j)| *entry = vector[j as usize].into());
        let Columns { by_column: Compressed { indices: rows, .. }, owners, by_row } = columns;
        let (owners, entries) = (&owners[..rows.len()], &self.entries[..rows.len()]);
        for ((&i, &j), &entry) in rows.iter().zip(owners).zip(entries) {
            ordered[i as usize] = ordered[i as usize].minus_product(entry, ordered[j as usize]);
        }
        for (entry, &pivot) in ordered.iter_mut().zip(&self.pivots.values) {
            *entry = entry.over(pivot);
        }
        for place in by_row.indices.iter().rev().map(|&place| place as usize) {
            let (i, j) = (rows[place] as usize, owners[place] as usize);
            ordered[j] = ordered[j].minus_product(entries[place], ordered[i]);
        }
        ordered.iter().zip(order).for_each(|(entry, &j)| vector[j as usize] = entry.rounded());
    }
}
