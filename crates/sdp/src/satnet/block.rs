//! Sweeps over the free variables of one instance, at the speed of a matrix product.
//!
//! Variables are taken in blocks. The fields of a whole block come from one product with the vectors as
//! they stood before it. Each is then corrected for the steps of the block's earlier variables, so the
//! result is that of updating one variable at a time.

use std::ops::Range;

use faer::{Mat, MatRef};
use karush_core::{Result, interrupt};
use ndarray::{ArrayView2, ArrayViewMut2};
use pulp::Simd;

use super::Options;
use super::kernels::{BLOCK, combine, multiply};
use super::products::product;
use crate::Real;
use crate::mixing::{self, Coupling, Update};
use crate::real::{lanes, lanes_mut};
use crate::vectors::Vectors;

/// `C = S S'`, in the form that is cheaper to sweep with.
pub enum Clauses<'a, T> {
    /// `C` itself among the rows that are free in some instance, with a zero diagonal, and each row's place in it.
    Gram(Mat<T>, Vec<usize>),
    /// `S`, if it has far fewer columns than such rows, or if `C` would be too large.
    Factor(MatRef<'a, T>),
}

impl<'a, T: Real> Clauses<'a, T> {
    /// For instances whose free rows are among the rising `open` ones.
    pub fn new(factor: MatRef<'a, T>, open: &[usize]) -> Result<Self> {
        const MOST_GRAM_ROWS: usize = 8192;
        if open.len() > (5 * factor.ncols()).min(MOST_GRAM_ROWS) {
            return Ok(Self::Factor(factor));
        }
        let (columns, mut places) =
            (Mat::from_fn(factor.ncols(), open.len(), |j, i| factor[(open[i], j)]), vec![0; factor.nrows()]);
        open.iter().enumerate().for_each(|(place, &row)| places[row] = place);
        let mut gram = product(columns.transpose(), columns.as_ref())?;
        gram.diagonal_mut().fill(T::of(0.0));
        Ok(Self::Gram(gram, places))
    }
}

/// One sweep of a pass.
#[derive(Clone, Copy)]
pub struct Sweep {
    /// Counted from 1.
    pub number: u32,
    /// Its motion over that of the first.
    pub residual: f64,
}

/// How a pass went.
pub struct Descent {
    pub last: Sweep,
    /// The sweep with the least motion.
    pub calmest: Sweep,
}

/// The coupling among the free variables of the instance that was loaded last.
pub struct Blocks<'a, T> {
    clauses: &'a Clauses<'a, T>,
    /// The rows of `S` that are free.
    pub free: Vec<usize>,
    /// For each block, a row of [`BLOCK`] entries for each free variable of `C`, or each clause of `S`.
    panels: Vectors<T>,
    offsets: Vectors<T>,
    /// Only for [`Clauses::Factor`]: `S'V`, and the diagonal blocks of `C`.
    sums: Vectors<T>,
    within: Vectors<T>,
    /// For the current block: its products by component, then its fields and its steps by variable.
    tile: Vectors<T>,
    fields: Vectors<T>,
    steps: Vectors<T>,
}

impl<'a, T: Real> Blocks<'a, T> {
    pub fn new(clauses: &'a Clauses<'a, T>, rank: usize) -> Self {
        let [panels, offsets, sums, within] = std::array::from_fn(|_| Vectors::default());
        let [fields, steps] = std::array::from_fn(|_| Vectors::zeros(BLOCK, rank));
        let tile = Vectors::zeros(fields.width(), BLOCK);
        Self { clauses, free: Vec::new(), panels, offsets, sums, within, tile, fields, steps }
    }

    /// Packs the coupling among `free`. `offsets` has a column for each row of `S`; its missing rows are zero.
    pub fn load(&mut self, free: impl Iterator<Item = usize> + Clone, offsets: ArrayView2<'_, T>) {
        if !free.clone().eq(self.free.iter().copied()) {
            self.free.clear();
            self.free.extend(free);
            self.pack();
        }
        self.offsets.reset(self.free.len(), self.fields.rank());
        gather(&mut self.offsets, &self.free, offsets);
    }

    fn is_factored(&self) -> bool {
        matches!(self.clauses, Clauses::Factor(_))
    }

    fn depth(&self) -> usize {
        match self.clauses {
            Clauses::Gram(..) => self.free.len(),
            Clauses::Factor(factor) => factor.ncols(),
        }
    }

    fn pack(&mut self) {
        let (depth, blocks) = (self.depth(), self.free.len().div_ceil(BLOCK));
        self.panels.reset(blocks * depth, BLOCK);
        let panels = self.panels.entries_mut().as_chunks_mut::<BLOCK>().0;
        match self.clauses {
            Clauses::Gram(gram, places) => {
                let free = Vec::from_iter(self.free.iter().map(|&row| places[row]));
                for (j, &column) in free.iter().enumerate() {
                    let column = gram.col_as_slice(column);
                    for (block, rows) in free.chunks(BLOCK).enumerate() {
                        panels[block * depth + j].iter_mut().zip(rows).for_each(|(to, &i)| *to = column[i]);
                    }
                }
            }
            Clauses::Factor(factor) => {
                self.within.reset(blocks * BLOCK, BLOCK);
                for (place, &i) in self.free.iter().enumerate() {
                    let panel = &mut panels[place / BLOCK * depth..][..depth];
                    panel.iter_mut().zip(factor.row(i).iter()).for_each(|(to, &s)| to[place % BLOCK] = s);
                    let within = self.within.row_mut(place);
                    for row in panel {
                        within.iter_mut().zip(&*row).for_each(|(to, &s)| *to += s * row[place % BLOCK]);
                    }
                }
            }
        }
    }

    /// Sweeps until they converge or run out.
    pub fn descend(
        &mut self,
        vectors: &mut Vectors<T>,
        update: &mut impl Update<T>,
        options: &Options,
    ) -> Result<Descent> {
        const MULTIPLY_ADDS_BETWEEN_CHECKS: usize = 1 << 26;
        if let Clauses::Factor(factor) = self.clauses {
            self.sums.reset(factor.ncols(), vectors.rank());
            for (place, &i) in self.free.iter().enumerate() {
                for (j, &s) in factor.row(i).iter().enumerate() {
                    let sum = self.sums.row_mut(j);
                    sum.iter_mut().zip(vectors.row(place)).for_each(|(sum, &v)| *sum += s * v);
                }
            }
        }
        let work = (self.depth() + BLOCK) * (vectors.len() + 1) * vectors.width();
        let period = MULTIPLY_ADDS_BETWEEN_CHECKS.div_ceil(work) as u32;
        let first = mixing::sweep(self, vectors, update);
        let mut last = Sweep { number: 1, residual: if first == 0.0 { 0.0 } else { 1.0 } };
        let mut calmest = last;
        while last.number < options.max_iter && last.residual > options.eps {
            if last.number.is_multiple_of(period) {
                interrupt::check()?;
            }
            last = Sweep { number: last.number + 1, residual: mixing::sweep(self, vectors, update) / first };
            if last.residual < calmest.residual {
                calmest = last;
            }
        }
        Ok(Descent { last, calmest })
    }
}

/// Row `place` of `out` becomes column `free[place]` of `columns`.
pub fn gather<T: Real>(out: &mut Vectors<T>, free: &[usize], columns: ArrayView2<'_, T>) {
    let width = out.width();
    for (component, row) in columns.outer_iter().enumerate() {
        out.entries_mut().chunks_exact_mut(width).zip(free).for_each(|(to, &i)| to[component] = row[i]);
    }
}

/// The reverse of [`gather`].
pub fn scatter<T: Real>(rows: &Vectors<T>, free: &[usize], mut columns: ArrayViewMut2<'_, T>) {
    for (component, mut row) in columns.outer_iter_mut().enumerate() {
        rows.entries().chunks_exact(rows.width()).zip(free).for_each(|(from, &i)| row[i] = from[component]);
    }
}

impl<T: Real> Coupling<T> for Blocks<'_, T> {
    #[inline(always)]
    fn sweep<S: Simd>(&mut self, simd: S, vectors: &mut Vectors<T>, update: &mut impl Update<T>) -> f64 {
        let mut motion = 0.0;
        for first in (0..vectors.len()).step_by(BLOCK) {
            let block = first..vectors.len().min(first + BLOCK);
            self.compute_fields(simd, vectors, &block);
            motion += self.update_in_turn(simd, vectors, &block, update);
            if self.is_factored() {
                self.add_steps_to_sums(simd, &block);
            }
        }
        motion
    }
}

impl<T: Real> Blocks<'_, T> {
    /// The product of the block's rows of `C` with the vectors.
    #[inline(always)]
    fn compute_fields<S: Simd>(&mut self, simd: S, vectors: &Vectors<T>, block: &Range<usize>) {
        let (panel, right) =
            (panel(&self.panels, self.depth(), block), if self.is_factored() { &self.sums } else { vectors });
        multiply(simd, &mut self.tile, panel, right);
        let tile = &self.tile.entries().as_chunks::<BLOCK>().0[..vectors.rank()];
        for (r, field) in (0..block.len()).zip(self.fields.entries_mut().chunks_exact_mut(vectors.width())) {
            field.iter_mut().zip(tile).for_each(|(to, row)| *to = row[r]);
        }
    }

    /// Completes each field with its offset and the block's earlier steps, and updates its vector.
    #[inline(always)]
    fn update_in_turn<S: Simd>(
        &mut self,
        simd: S,
        vectors: &mut Vectors<T>,
        block: &Range<usize>,
        update: &mut impl Update<T>,
    ) -> f64 {
        let within = if self.is_factored() {
            self.within.entries().as_chunks().0
        } else {
            panel(&self.panels, self.depth(), block)
        };
        let (offsets, vectors) =
            (lanes::<T, S>(self.offsets.entries()), lanes_mut::<T, S>(vectors.entries_mut()));
        let fields = lanes_mut::<T, S>(self.fields.entries_mut());
        let steps = lanes_mut::<T, S>(self.steps.entries_mut());
        let (span, mut motion) = (steps.len() / BLOCK, 0.0);
        for (r, i) in block.clone().enumerate() {
            let (field, vector) = (&mut fields[r * span..][..span], &mut vectors[i * span..][..span]);
            let (weights, (earlier, step)) = (&within[i], steps.split_at_mut(r * span));
            for k in 0..span {
                // A variable's own term is no part of its field.
                let own = T::times(simd, T::splat(simd, weights[r]), vector[k]);
                let start = T::minus(simd, offsets[i * span + k], T::minus(simd, own, field[k]));
                (field[k], step[k]) = (combine(simd, start, &weights[..r], earlier, k, span), vector[k]);
            }
            motion += update.apply(simd, i, field, vector).wide();
            for k in 0..span {
                step[k] = T::minus(simd, vector[k], step[k]);
            }
        }
        motion
    }

    #[inline(always)]
    fn add_steps_to_sums<S: Simd>(&mut self, simd: S, block: &Range<usize>) {
        let (panel, steps) = (panel(&self.panels, self.depth(), block), lanes::<T, S>(self.steps.entries()));
        let span = steps.len() / BLOCK;
        for (sum, weights) in lanes_mut::<T, S>(self.sums.entries_mut()).chunks_exact_mut(span).zip(panel) {
            for (k, sum) in sum.iter_mut().enumerate() {
                *sum = combine(simd, *sum, &weights[..block.len()], steps, k, span);
            }
        }
    }
}

/// The `depth` rows that belong to a block.
#[inline(always)]
fn panel<'a, T: Real>(panels: &'a Vectors<T>, depth: usize, block: &Range<usize>) -> &'a [[T; BLOCK]] {
    &panels.entries().as_chunks().0[block.start / BLOCK * depth..][..depth]
}
