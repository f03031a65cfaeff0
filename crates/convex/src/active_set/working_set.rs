//! The constraints held at a limit, and a factorization of their Gram matrix `K_WW`.
//!
//! The factor is `S` with `S K_WW S' = I`. It need not stay triangular, so a member joins with one new row
//! and leaves with one reflection, and every solve is two matrix-vector products.
//! Vectors here run over the members in order; a *candidate* sits just after the last.

use karush_core::dense::{BLOCK, Table, Vector, combine, dot, dots, padded, rank_one_update};

use super::metric::Metric;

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
