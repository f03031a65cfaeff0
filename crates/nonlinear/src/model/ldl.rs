//! `L D L'` of a small dense matrix with a diagonal block, and pivots of either sign.
//!
//! ```text
//! [ -diag(1 / weights)   terms ]
//! [ terms'               base  ]     leaves     base + sum_k weight_k term_k term_k'
//! ```
//!
//! A finished column changes the later ones just as a term does, with minus the inverse of its pivot as the
//! weight. So one left-looking kernel both forms the sum and factors it, and keeps its sums in registers.

use karush_core::dense::{BLOCK, Table, Vector, add_scaled, combine, dot, dots, padded, vectorized};
use karush_core::{Result, interrupt};
use pulp::{Arch, Simd, WithSimd};

/// The terms that one pass adds, so that their strips stay in the cache.
const PASS: usize = 256;

type Block = [f64; BLOCK];

#[derive(Default)]
pub struct Ldl {
    /// The terms, then the columns of `base`, which become those of `L D` with zeros down to the diagonal.
    pub table: Table,
    /// One for each row of the table. The caller gives those of the terms.
    pub weights: Vec<f64>,
    terms: usize,
    /// For each row in a pass, its weight times its entries in the block of columns being updated.
    scaled: Vec<Block>,
}

impl Ldl {
    /// Zeros for a matrix of this size, after the table's first `terms` rows. Those must be as wide.
    pub fn reset(&mut self, terms: usize, size: usize) {
        self.terms = terms;
        self.table.resize(terms + padded(size), size);
        self.weights.resize(terms, 0.0);
        for j in 0..padded(size) {
            self.column(j).fill(0.0);
            self.column(j)[j] = f64::from(j >= size);
        }
    }

    /// Column `j` of `base`. Only the entries from the diagonal down count.
    pub fn column(&mut self, j: usize) -> &mut [f64] {
        self.table.row_mut(self.terms + j)
    }

    /// Returns how many pivots are not positive.
    pub fn factor(&mut self) -> Result<usize> {
        for first in (0..self.table.rows().width()).step_by(BLOCK) {
            for pass in (0..self.terms + first).step_by(PASS) {
                if pass > 0 {
                    interrupt::check()?;
                }
                let rows = pass..(pass + PASS).min(self.terms + first);
                Arch::new().dispatch(Update { ldl: self, first, rows });
            }
            vectorized(
                #[inline(always)]
                || self.eliminate(first),
            );
        }
        Ok(self.weights[self.terms..].iter().filter(|weight| !(weight.is_finite() && **weight < 0.0)).count())
    }

    /// Factors one block of columns, which has been updated by all before it.
    #[inline(always)]
    fn eliminate(&mut self, first: usize) {
        let (_, mut block) = self.table.split(self.terms + first..self.terms + first + BLOCK);
        let (mut corner, mut shares, mut weights) =
            ([[0.0; BLOCK]; BLOCK], [[0.0; BLOCK]; BLOCK], [0.0; BLOCK]);
        for (j, column) in corner.iter_mut().enumerate() {
            *column = *piece(block.row(j), first);
        }
        for j in 0..BLOCK {
            weights[j] = -1.0 / corner[j][j];
            corner[j][..=j].fill(0.0);
            let column = corner[j];
            for i in j + 1..BLOCK {
                shares[j][i] = weights[j] * column[i];
                add_scaled(&mut corner[i], shares[j][i], &column);
            }
            *piece(block.row(j), first) = column;
        }
        self.weights.extend(weights);
        for start in (first + BLOCK..block.row(0).len()).step_by(BLOCK) {
            for j in 1..BLOCK {
                let mut sum = *piece(block.row(j), start);
                for (k, shares) in shares[..j].iter().enumerate() {
                    add_scaled(&mut sum, shares[j], piece(block.row(k), start));
                }
                *piece(block.row(j), start) = sum;
            }
        }
    }

    /// Overwrites the two parts of a right-hand side with the solution. `gone` has an entry for each term.
    pub fn solve(&self, gone: &mut [f64], left: &mut Vector) {
        let (terms, (given, weights)) =
            (self.table.rows().slice(0..self.terms), self.weights.split_at(self.terms));
        gone.iter_mut().zip(given).for_each(|(entry, weight)| *entry *= weight);
        combine(left, terms, gone);
        let (blocks, weights) = (left.as_chunks_mut().0, weights.as_chunks().0);
        vectorized(
            #[inline(always)]
            || {
                for b in 0..weights.len() {
                    forward(self.block(b), &weights[b], &mut blocks[b..]);
                }
                for b in (0..weights.len()).rev() {
                    backward(self.block(b), &weights[b], &mut blocks[b..]);
                }
            },
        );
        let mut products = [0.0; PASS];
        for (pass, (gone, given)) in gone.chunks_mut(PASS).zip(given.chunks(PASS)).enumerate() {
            dots(&mut products, terms.slice(pass * PASS..pass * PASS + gone.len()), left);
            for ((entry, weight), product) in gone.iter_mut().zip(given).zip(&mut products) {
                *entry = weight * std::mem::take(product) - *entry;
            }
        }
    }

    /// The finished columns of block `b`, from that block down.
    #[inline(always)]
    fn block(&self, b: usize) -> [&[Block]; BLOCK] {
        let mut columns: [&[Block]; BLOCK] = [&[]; BLOCK];
        for (j, column) in columns.iter_mut().enumerate() {
            *column = &self.table.row(self.terms + b * BLOCK + j).as_chunks().0[b..];
        }
        columns
    }
}

/// One block's part of applying the inverse of `L`. It leaves minus the block's own entries over the pivots.
#[inline(always)]
fn forward(columns: [&[Block]; BLOCK], weights: &Block, vector: &mut [Block]) {
    let (mut head, mut shares) = (vector[0], [0.0; BLOCK]);
    for j in 0..BLOCK {
        shares[j] = head[j] * weights[j];
        add_scaled(&mut head, shares[j], &columns[j][0]);
    }
    vector[0] = shares;
    for b in 1..vector.len() {
        let mut sum = vector[b];
        for j in 0..BLOCK {
            add_scaled(&mut sum, shares[j], &columns[j][b]);
        }
        vector[b] = sum;
    }
}

/// Its part of applying the inverse of `L'`.
#[inline(always)]
fn backward(columns: [&[Block]; BLOCK], weights: &Block, vector: &mut [Block]) {
    let mut sums = [0.0; BLOCK];
    for j in 0..BLOCK {
        sums[j] = dot(columns[j][1..].as_flattened(), vector[1..].as_flattened());
    }
    let mut head = vector[0];
    for j in (0..BLOCK).rev() {
        head[j] = weights[j] * sums[j] - head[j];
        for i in 0..j {
            sums[i] += columns[i][0][j] * head[j];
        }
    }
    vector[0] = head;
}

#[inline(always)]
fn piece(row: &mut [f64], start: usize) -> &mut Block {
    row[start..].first_chunk_mut().expect("rows are whole blocks")
}

/// Adds what some rows of the table contribute to the block of columns that begins at `first`.
struct Update<'a> {
    ldl: &'a mut Ldl,
    first: usize,
    rows: std::ops::Range<usize>,
}

impl Update<'_> {
    /// Updates `N` registers, from entry `start`, of each of `C` columns. Returns the entries covered.
    #[inline(always)]
    fn tile<S: Simd, const C: usize, const N: usize>(&mut self, simd: S, start: usize) -> usize {
        let (Ldl { table, terms, scaled, .. }, span) = (&mut *self.ldl, N * S::F64_LANES);
        let (done, mut block) = table.split(*terms + self.first..*terms + self.first + BLOCK);
        for group in (0..BLOCK).step_by(C) {
            let mut sums = [[simd.splat_f64s(0.0); N]; C];
            for (k, scaled) in self.rows.clone().zip(scaled.iter()) {
                let row = S::as_simd_f64s(&done.row(k)[start..][..span]).0;
                for c in 0..C {
                    let share = simd.splat_f64s(scaled[group + c]);
                    for r in 0..N {
                        sums[c][r] = simd.mul_add_e_f64s(share, row[r], sums[c][r]);
                    }
                }
            }
            for (c, sums) in sums.iter().enumerate() {
                let out = S::as_mut_simd_f64s(&mut block.row(group + c)[start..][..span]).0;
                for r in 0..N {
                    out[r] = simd.add_f64s(out[r], sums[r]);
                }
            }
        }
        span
    }

    #[inline(always)]
    fn tiles<S: Simd, const C: usize>(&mut self, simd: S) {
        let (mut start, end) = (self.first, self.ldl.table.rows().width());
        while start < end {
            start += match (end - start) / S::F64_LANES {
                1 => self.tile::<S, C, 1>(simd, start),
                2 | 4 => self.tile::<S, C, 2>(simd, start),
                _ => self.tile::<S, C, 3>(simd, start),
            };
        }
    }
}

impl WithSimd for Update<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        let Ldl { table, weights, scaled, .. } = &mut *self.ldl;
        scaled.resize(self.rows.len(), [0.0; BLOCK]);
        for (scaled, k) in scaled.iter_mut().zip(self.rows.clone()) {
            *scaled = piece(table.row_mut(k), self.first).map(|entry| weights[k] * entry);
        }
        if S::REGISTER_COUNT >= 32 { self.tiles::<S, 8>(simd) } else { self.tiles::<S, 4>(simd) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn solves_and_counts_at_every_shape() {
        for (terms, size) in [(0, 1), (3, 7), (5, 8), (40, 33), (300, 50)] {
            let term = |k: usize, i: usize| ((7 * k + 3 * i + k * i) as f64).sin() / (terms as f64).sqrt();
            let sign = |i: usize| if i.is_multiple_of(3) { -1.0 } else { 1.0 };
            let base = |i: usize, j: usize| if i == j { 200.0 * sign(i) } else { ((i * j) as f64).cos() };
            let mut ldl = Ldl::default();
            ldl.table.reset(terms, size);
            (0..terms).for_each(|k| (0..size).for_each(|i| ldl.table.row_mut(k)[i] = term(k, i)));
            ldl.weights.extend((0..terms).map(sign));
            ldl.reset(terms, size);
            (0..size).for_each(|j| (j..size).for_each(|i| ldl.column(j)[i] = base(i, j)));
            assert_eq!(ldl.factor().unwrap(), size.div_ceil(3));

            // The solution is 1 for each term, and `j` for each other unknown.
            let times_solution =
                |entry: &dyn Fn(usize) -> f64| (0..size).map(|j| entry(j) * j as f64).sum::<f64>();
            let mut gone: Vec<_> = (0..terms).map(|k| times_solution(&|j| term(k, j)) - sign(k)).collect();
            let mut left = Vector::zeros(size);
            (0..size).for_each(|i| {
                left[i] = times_solution(&|j| base(i, j)) + (0..terms).map(|k| term(k, i)).sum::<f64>()
            });
            ldl.solve(&mut gone, &mut left);
            assert!((0..size).all(|j| (left[j] - j as f64).abs() < 1e-11), "{terms} terms, size {size}");
            assert!(gone.iter().all(|entry| (entry - 1.0).abs() < 1e-11), "{terms} terms, size {size}");
        }
    }
}
