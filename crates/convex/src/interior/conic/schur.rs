//! A semidefinite cone's part of the Newton system. Its multipliers are eliminated, which adds the Schur
//! complement `M_ab = <A_a, G A_b G>` to the cost of the variables that it holds.
//!
//! Each `A_a` is multiplied out or taken entry by entry, whichever is cheaper, and the fullest go first, so
//! that the others are never summed against them entry by entry (Fujisawa, Kojima and Nakata).

use std::f64::consts::FRAC_1_SQRT_2;
use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatMut, MatRef, Par};
use karush_core::dense::vectorized;
use karush_core::{Result, interrupt};

use super::layout::Piece;
use crate::canonical::Pattern;
use crate::cones::packing::multiply;
use crate::cones::triangle;
use crate::kkt::{accumulate, inner, refill};

/// A matrix product does this many multiply-adds in the time of one term entry by entry.
const PRODUCT_SPEEDUP: usize = 32;
/// And takes as long as this many terms to set up.
const PRODUCT_OVERHEAD: usize = 100;
/// The terms between two checks for an interrupt.
const STRIDE: usize = 1 << 18;

/// An entry of some `A_a`.
#[derive(Clone, Copy, Debug)]
struct Entry {
    /// Its row in the cone.
    row: u32,
    /// Its place in the matrix.
    i: u32,
    j: u32,
    /// Its index among the entries of `A`.
    source: u32,
}

/// What follows from the pattern of one cone's rows.
#[derive(Debug)]
pub struct Schur {
    /// Each variable and its entries, the fullest first.
    columns: Vec<(usize, Range<usize>)>,
    entries: Vec<Entry>,
    /// How many variables have every entry.
    full: usize,
    /// Where each of [`Schur::pairs`] lies among the entries of the system's cost.
    pub places: Vec<u32>,
}

/// The space that forming a complement takes.
#[derive(Debug, Default)]
pub struct Scratch {
    /// `A_a = sum weight (e_i e_j' + e_j e_i')`, over its entries.
    weights: Vec<f64>,
    /// `G A_a G` at each entry.
    samples: Vec<f64>,
    /// The place of each row of the matrix among those that `A_a` touches.
    ranks: Vec<usize>,
    factors: [Vec<f64>; 2],
    product: Vec<f64>,
}

impl Schur {
    /// For the cone with these `rows` of `pattern`, and these pieces of it.
    pub fn new(pattern: &Pattern, rows: Range<usize>, mut pieces: Vec<Piece>) -> Self {
        pieces.sort_by_key(|piece| std::cmp::Reverse(piece.entries.len()));
        let full = pieces.partition_point(|piece| piece.entries.len() == rows.len());
        let (mut columns, mut entries) = (Vec::new(), Vec::new());
        for piece in pieces {
            columns.push((piece.variable, entries.len()..entries.len() + piece.entries.len()));
            entries.extend(piece.entries.map(|source| {
                let row = pattern.rows[source] - rows.start;
                let j = ((8 * row + 1).isqrt() - 1) / 2;
                Entry { row: row as u32, i: (row - triangle(j)) as u32, j: j as u32, source: source as u32 }
            }));
        }
        Self { columns, entries, full, places: Vec::new() }
    }

    pub fn variables(&self) -> impl ExactSizeIterator<Item = usize> + '_ {
        self.columns.iter().map(|(variable, _)| *variable)
    }

    /// The pairs of variables that the complement couples, in the order in which it is formed.
    pub fn pairs(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        self.variables().enumerate().flat_map(|(k, a)| self.variables().skip(k).map(move |b| (a, b)))
    }

    /// `out += A x`, for the cone's rows of the `A` with these values.
    pub fn multiply(&self, values: &[f64], x: &[f64], out: &mut [f64]) {
        for (variable, span) in &self.columns {
            for entry in &self.entries[span.clone()] {
                out[entry.row as usize] += values[entry.source as usize] * x[*variable];
            }
        }
    }

    /// `out += A'z`, likewise.
    pub fn multiply_transposed(&self, values: &[f64], z: &[f64], out: &mut [f64]) {
        for (variable, span) in &self.columns {
            let term = |entry: &Entry| values[entry.source as usize] * z[entry.row as usize];
            out[*variable] += self.entries[span.clone()].iter().map(term).sum::<f64>();
        }
    }

    /// Adds the complement for this `G` to `cost`.
    pub fn add_to(
        &self,
        cost: &mut [f64],
        values: &[f64],
        g: &Mat<f64>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let weight = |entry: &Entry| {
            values[entry.source as usize] * if entry.i == entry.j { 0.5 } else { FRAC_1_SQRT_2 }
        };
        scratch.weights.clear();
        scratch.weights.extend(self.entries.iter().map(weight));
        scratch.samples.resize(self.entries.len(), 0.0);
        let (order, mut places, mut work) = (g.nrows(), &self.places[..], 0);
        for (k, (_, own)) in self.columns.iter().enumerate() {
            let by_entries = own.len() * (self.entries.len() - own.start);
            let by_product = order * order * order.min(2 * own.len()) / PRODUCT_SPEEDUP + order * own.len();
            if self.full > k {
                self.sample_full(own, g, scratch);
            } else if by_entries <= by_product + PRODUCT_OVERHEAD + self.entries.len() - own.start {
                self.sample_by_entries(own, g, scratch);
            } else {
                self.sample_by_product(own, g, scratch);
            }
            self.add_column(k, cost, places, scratch);
            places = &places[self.columns.len() - k..];
            work += by_entries;
            if work > STRIDE {
                work = 0;
                interrupt::check()?;
            }
        }
        Ok(())
    }

    /// Adds the pairs of variable `k` with itself and those after it, from its samples.
    fn add_column(&self, k: usize, cost: &mut [f64], places: &[u32], scratch: &Scratch) {
        let (weights, samples, own) = (&scratch.weights[..], &scratch.samples[..], &self.columns[k].1);
        vectorized(
            #[inline(always)]
            || {
                for (index, ((_, other), &place)) in (k..).zip(self.columns[k..].iter().zip(places)) {
                    let at = if index < self.full { own } else { other };
                    cost[place as usize] += 2.0
                        * match other.len() {
                            1 => weights[other.start] * samples[at.start],
                            _ => inner(&weights[other.clone()], &samples[at.clone()]),
                        };
                }
            },
        );
    }

    /// Adds to each variable's `stiffness` this share of a bound on the terms of its diagonal entry.
    pub fn add_rounding(&self, stiffness: &mut [f64], share: f64, values: &[f64], g: &Mat<f64>) {
        let root = |i: u32| g[(i as usize, i as usize)].sqrt();
        for (variable, span) in &self.columns {
            let term = |entry: &Entry| values[entry.source as usize].abs() * root(entry.i) * root(entry.j);
            stiffness[*variable] += share * self.entries[span.clone()].iter().map(term).sum::<f64>().powi(2);
        }
    }

    /// Writes the samples from the entries `own` on, for the matrix that has those.
    fn sample_by_entries(&self, own: &Range<usize>, g: &Mat<f64>, scratch: &mut Scratch) {
        let samples = &mut scratch.samples[own.start..];
        samples.fill(0.0);
        for (entry, weight) in self.entries[own.clone()].iter().zip(&scratch.weights[own.clone()]) {
            let (left, right) = (g.col_as_slice(entry.i as usize), g.col_as_slice(entry.j as usize));
            for (sample, other) in samples.iter_mut().zip(&self.entries[own.start..]) {
                let (k, l) = (other.i as usize, other.j as usize);
                *sample += weight * (left[k] * right[l] + left[l] * right[k]);
            }
        }
    }

    /// The same for a matrix that has every entry. Its own samples then serve all those that do.
    fn sample_full(&self, own: &Range<usize>, g: &Mat<f64>, scratch: &mut Scratch) {
        let (order, Scratch { weights, samples, factors: [half, _], product, .. }) = (g.nrows(), scratch);
        half.resize(order * order, 0.0);
        product.resize(order * order, 0.0);
        for (entry, weight) in self.entries[own.clone()].iter().zip(&weights[own.clone()]) {
            let (i, j) = (entry.i as usize, entry.j as usize);
            [product[j * order + i], product[i * order + j]] =
                [if i == j { 2.0 * weight } else { *weight }; 2];
        }
        let [mut half, mut matrix] =
            [half, product].map(|m| MatMut::from_column_major_slice_mut(m, order, order));
        multiply(half.as_mut(), g.as_ref(), matrix.as_ref());
        multiply(matrix.as_mut(), half.as_ref(), g.as_ref());
        for k in own.clone().chain(self.full * own.len()..self.entries.len()) {
            samples[k] = matrix[(self.entries[k].i as usize, self.entries[k].j as usize)];
        }
    }

    /// The same, from the product of the columns of `G A_a` that are not zero and those rows of `G`.
    fn sample_by_product(&self, own: &Range<usize>, g: &Mat<f64>, scratch: &mut Scratch) {
        let (order, Scratch { weights, samples, ranks, factors: [left, right], product }) =
            (g.nrows(), scratch);
        refill(ranks, order, usize::MAX);
        left.clear();
        right.clear();
        vectorized(
            #[inline(always)]
            || {
                for (entry, &weight) in self.entries[own.clone()].iter().zip(&weights[own.clone()]) {
                    for (to, from) in
                        [(entry.i as usize, entry.j as usize), (entry.j as usize, entry.i as usize)]
                    {
                        if ranks[to] == usize::MAX {
                            ranks[to] = right.len() / order;
                            right.extend_from_slice(g.col_as_slice(to));
                            left.resize(right.len(), 0.0);
                        }
                        accumulate(&mut left[ranks[to] * order..][..order], weight, g.col_as_slice(from));
                    }
                }
            },
        );
        product.resize(order * order, 0.0);
        let [left, right] = [left, right].map(|m| MatRef::from_column_major_slice(m, order, m.len() / order));
        let out = MatMut::from_column_major_slice_mut(product, order, order);
        matmul(out, Accum::Replace, left, right.transpose(), 1.0, Par::Seq);
        for (sample, entry) in samples[own.start..].iter_mut().zip(&self.entries[own.start..]) {
            *sample = product[entry.j as usize * order + entry.i as usize];
        }
    }
}
