//! The constraints held at a limit, and a factorization of their Gram matrix `K_WW`.
//!
//! The factor is `S` with `S K_WW S' = I`. It need not stay triangular, so a member joins with one new row
//! and leaves with one reflection, and every solve is two matrix-vector products.
//! Vectors here run over the members in order; a *candidate* sits just after the last.

use karush_core::Result;
use karush_core::dense::{
    BLOCK, Table, Vector, WHOLE, add_product, combine, dot, dots, padded, rank_one_update,
};

use super::cholesky::invert_root;
use super::metric::Metric;
use crate::kkt::fold_pairs;

/// A candidate is dependent if its squared distance from the members' span is below this share of the
/// terms that cancelled in computing it.
const DEPENDENT: f64 = 1e-12;

#[derive(Clone, Debug, Default)]
pub struct WorkingSet {
    /// The constraint of each member.
    pub members: Vec<usize>,
    /// The change in the multipliers that [`Self::propose`] or [`Self::solve`] found.
    pub step: Vector,
    /// `S`.
    factor: Table,
    /// Each member's row of the Gram matrix.
    gram: Table,
    dimension: usize,
    image: Vector,
    spare: Vector,
    block: Block,
}

/// Candidates `N` that join together. With `B = K_NW S'` and `T (K_NN - B B') T' = I`, their rows are `[-T B S, T]`.
#[derive(Clone, Debug, Default)]
struct Block {
    /// `K_NW`, and then `B S`.
    cross: Table,
    /// `B`.
    image: Table,
    /// `K_NN`, and then `T`.
    corner: Table,
}

impl WorkingSet {
    /// Becomes empty, and returns the most members and candidates that it may hold.
    #[inline]
    pub fn reset(&mut self, metric: Metric<'_>) -> usize {
        let width = metric.normals.range.len();
        self.dimension = metric.root.dimension();
        let capacity = self.dimension.min(width) + 1;
        self.members.clear();
        self.factor.resize(capacity, capacity);
        self.gram.resize(capacity, width);
        capacity
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.members.len()
    }

    /// Sets `step` to the change that raises the candidate's multiplier by one and keeps the members at
    /// their limits: `(-K_WW^-1 K_Wj, 1)`. Returns the fall in the candidate's value, zero if it is dependent.
    #[inline]
    pub fn propose(&mut self, metric: Metric<'_>, candidate: usize) -> f64 {
        let len = self.len();
        self.step.reset(len + 1, 0.0);
        self.step
            .iter_mut()
            .zip(self.gram.rows().slice(0..len).column(candidate))
            .for_each(|(to, k)| *to = -k);
        let fall = metric.normals.squares[candidate] - self.solve();
        self.step[len] = 1.0;
        let sizes = &metric.normals.sizes;
        let cancelled = self.members.iter().zip(self.step.iter()).map(|(&j, step)| step * step * sizes[j]);
        let independent =
            len < self.dimension && fall > DEPENDENT * (sizes[candidate] + cancelled.sum::<f64>());
        if independent { fall } else { 0.0 }
    }

    /// Replaces `step` by `K_WW^-1 step`, and returns their inner product.
    #[inline]
    pub fn solve(&mut self) -> f64 {
        if self.members.is_empty() {
            return 0.0;
        }
        let factor = self.factor.rows().slice(0..self.len()).narrow(self.len());
        self.image.reset(factor.len(), 0.0);
        dots(&mut self.image, factor, &self.step);
        self.step.fill(0.0);
        combine(&mut self.step, factor, &self.image);
        dot(&self.image, &self.image)
    }

    /// Stores the candidate's Gram row, which [`Self::admit`] and [`Self::move_values`] need.
    #[inline]
    pub fn fetch(&mut self, metric: Metric<'_>, candidate: usize) {
        metric.gram_row(candidate, self.gram.row_mut(self.members.len()), &mut self.spare);
    }

    /// `values -= length * K step`, for the first `slots` entries of `step`.
    #[inline]
    pub fn move_values(&mut self, values: &mut [f64], length: f64, slots: usize) {
        self.image.resize(slots);
        self.image.iter_mut().zip(self.step.iter()).for_each(|(weight, step)| *weight = -length * step);
        combine(values, self.gram.rows().slice(0..slots), &self.image);
    }

    /// `values -= change * K`'s row for the member in `slot`.
    pub fn move_values_by_one(&self, values: &mut [f64], change: f64, slot: usize) {
        combine(values, self.gram.rows().slice(slot..slot + 1), &[-change]);
    }

    /// Makes the last candidate a member. `fall` is what [`Self::propose`] returned.
    #[inline]
    pub fn admit(&mut self, candidate: usize, fall: f64) {
        let (len, scale) = (self.len(), 1.0 / fall.sqrt());
        if len % BLOCK == 0 {
            (0..len).for_each(|i| self.factor.row_mut(i)[len..len + BLOCK].fill(0.0));
        }
        self.factor.row_mut(len).iter_mut().zip(self.step.iter()).for_each(|(to, step)| *to = scale * step);
        self.members.push(candidate);
    }

    /// Makes members of the `candidates` before the first that is dependent, and returns how many.
    pub fn admit_all(&mut self, metric: Metric<'_>, candidates: &[usize]) -> Result<usize> {
        let (len, sizes) = (self.len(), &metric.normals.sizes);
        let candidates = &candidates[..candidates.len().min(self.dimension - len)];
        self.fetch_block(metric, candidates)?;
        let Block { cross, image, corner } = &mut self.block;
        let count = invert_root(corner, |i| DEPENDENT * sizes[candidates[i]], image)?;
        let width = padded(len + count);
        (0..len).for_each(|i| self.factor.row_mut(i)[len..width].fill(0.0));
        for i in 0..count {
            let row = &mut self.factor.row_mut(len + i)[..width];
            row.fill(0.0);
            row[len..=len + i].copy_from_slice(&corner.row(i)[..=i]);
        }
        if len > 0 {
            let mut rows = self.factor.split(len..len + count).1;
            let (out, root) = rows.as_faer().split_at_col_mut(len);
            let factors = [root.as_ref(), cross.rows().slice(0..count).as_faer()];
            add_product(out, -1.0, factors, |band| [WHOLE, 0..band.end])?;
        }

        // A row of `S` is a proposed step over the root of its fall, so this is the test of `propose`.
        self.members.extend_from_slice(&candidates[..count]);
        self.spare.reset(width, 0.0);
        self.spare.iter_mut().zip(&self.members).for_each(|(size, &j)| *size = sizes[j]);
        let is_independent = |i: &usize| {
            let terms = |entry: f64, size: f64| entry * entry * size;
            DEPENDENT * fold_pairs(&self.spare, self.factor.row(*i), terms, |sum, term| sum + term) < 1.0
        };
        let count = (len..len + count).take_while(is_independent).count();
        self.members.truncate(len + count);
        Ok(count)
    }

    /// Stores the candidates' Gram rows, and sets `cross = B S` and `corner = K_NN - B B'`.
    fn fetch_block(&mut self, metric: Metric<'_>, candidates: &[usize]) -> Result<()> {
        let (len, count, Block { cross, image, corner }) =
            (self.members.len(), candidates.len(), &mut self.block);
        cross.reset(count, len);
        corner.reset(count, count);
        for (i, &candidate) in candidates.iter().enumerate() {
            let row = self.gram.row_mut(len + i);
            metric.gram_row(candidate, row, &mut self.spare);
            cross.row_mut(i).iter_mut().zip(&self.members).for_each(|(to, &j)| *to = row[j]);
            corner.row_mut(i).iter_mut().zip(candidates).for_each(|(to, &j)| *to = row[j]);
        }
        if len == 0 {
            return Ok(());
        }
        let (factor, all) = (self.factor.rows().as_faer().get(..len, ..len), |_| [WHOLE; 2]);
        image.reset(count, len);
        add_product(
            image.rows_mut().as_faer().get_mut(.., ..len),
            1.0,
            [cross.rows().as_faer(), factor.transpose()],
            all,
        )?;
        let image = image.rows().as_faer();
        add_product(corner.rows_mut().as_faer().get_mut(.., ..count), -1.0, [image, image.transpose()], all)?;
        cross.reset(count, len);
        add_product(cross.rows_mut().as_faer().get_mut(.., ..len), 1.0, [image, factor], all)
    }

    /// Removes the member in `slot`. The last member takes its place, and the candidate's row follows.
    ///
    /// A reflection gathers column `slot` of `S` into the last row; the other rows then factor the rest.
    pub fn remove(&mut self, slot: usize) {
        let (len, last) = (self.len(), self.len() - 1);
        let (axis, image) = (&mut self.spare, &mut self.image);
        axis.reset(len, 0.0);
        axis.iter_mut()
            .zip(self.factor.rows().slice(0..len).column(slot))
            .for_each(|(to, entry)| *to = entry);
        let length = dot(axis, axis).sqrt().copysign(axis[last]);
        axis[last] += length;
        image.reset(len, 0.0);
        combine(image, self.factor.rows().slice(0..len).narrow(len), axis);
        let scale = -1.0 / (length * axis[last]);
        image.iter_mut().for_each(|entry| *entry *= scale);
        rank_one_update(self.factor.split(0..last).1.narrow(len), axis, image);
        for i in 0..last {
            let row = &mut self.factor.row_mut(i)[..padded(len)];
            row[slot] = row[last];
            row[last] = 0.0;
        }
        self.members.swap_remove(slot);
        self.gram.copy_row(last, slot);
        self.gram.copy_row(len, last);
    }
}
