//! A sparse quadratic function of signs.

use std::ops::Range;

use karush_core::{Result, interrupt};
use pulp::Simd;

use crate::Real;
use crate::mixing::{Coupling, Update};
use crate::real::{lanes, lanes_mut};
use crate::vectors::Vectors;

/// `constant + sum_{i < j} C_ij x_i x_j`, to be minimized over `x` in `{-1, 1}^n`. Both triangles are stored.
pub struct Quadratic {
    pub constant: f64,
    /// The most by which rounding has moved the function's values, or can move a sum of its terms.
    pub error: f64,
    starts: Vec<usize>,
    links: Vec<Link>,
    /// The weight of each link, in full.
    weights: Vec<f64>,
    order: Vec<u32>,
}

/// An entry of `C`, as the fast loops read it.
#[derive(Clone, Copy, Default)]
pub struct Link {
    pub to: u32,
    /// Relative to the largest entry.
    pub weight: f32,
}

impl Quadratic {
    /// The sum of terms `(i, j, c)`, each `c x_i x_j`. Those with `i = j` are constant.
    pub fn new(len: usize, terms: impl Iterator<Item = (u32, u32, f64)> + Clone) -> Result<Self> {
        let (mut starts, mut constant, mut size, mut count) = (vec![0; len + 1], 0.0, 0.0, 0.0);
        terms.clone().for_each(|(i, j, weight)| {
            (size, count) = (size + weight.abs(), count + 1.0);
            if i == j {
                constant += weight;
            } else {
                [i, j].iter().for_each(|&end| starts[end as usize + 1] += 1);
            }
        });
        (0..len).for_each(|i| starts[i + 1] += starts[i]);
        let (mut next, mut entries) = (starts.clone(), vec![(0, 0.0); starts[len]]);
        interrupt::check()?;
        terms.filter(|(i, j, _)| i != j).for_each(|(i, j, weight)| {
            for (from, to) in [(i as usize, j), (j as usize, i)] {
                entries[next[from]] = (to, weight);
                next[from] += 1;
            }
        });
        interrupt::check()?;

        let (mut links, mut weights) = (Vec::with_capacity(entries.len()), Vec::with_capacity(entries.len()));
        for i in 0..len {
            let row = &mut entries[starts[i]..starts[i + 1]];
            // The sort is stable, so the two copies of a repeated entry add up alike.
            row.sort_by_key(|entry| entry.0);
            starts[i] = links.len();
            for repeats in row.chunk_by(|a, b| a.0 == b.0) {
                let weight: f64 = repeats.iter().map(|entry| entry.1).sum();
                if weight != 0.0 {
                    links.push(Link { to: repeats[0].0, weight: 0.0 });
                    weights.push(weight);
                }
            }
        }
        starts[len] = links.len();
        let largest = weights.iter().fold(0.0, |largest: f64, weight| largest.max(weight.abs()));
        links.iter_mut().zip(&weights).for_each(|(link, weight)| link.weight = (weight / largest) as f32);
        // Among subnormal numbers, rounding is absolute.
        let error = 4.0 * (count + len as f64) * (f64::EPSILON * size.max(f64::MIN_POSITIVE));
        Ok(Self { constant, error, order: sweep_order(&starts), starts, links, weights })
    }

    /// The number of variables.
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// The stored entries, which are twice the terms.
    pub fn entries(&self) -> usize {
        self.links.len()
    }

    /// The variables, in the order that a sweep takes them.
    #[inline(always)]
    pub fn order(&self) -> impl Iterator<Item = usize> {
        self.order.iter().map(|&i| i as usize)
    }

    #[inline(always)]
    fn range(&self, i: usize) -> Range<usize> {
        self.starts[i]..self.starts[i + 1]
    }

    /// Row `i` of `C`, in single precision.
    #[inline(always)]
    pub fn links(&self, i: usize) -> &[Link] {
        &self.links[self.range(i)]
    }

    /// Row `i` of `C`, as `(j, C_ij)` by rising `j`.
    #[inline(always)]
    pub fn row(&self, i: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        self.links(i)
            .iter()
            .zip(&self.weights[self.range(i)])
            .map(|(link, &weight)| (link.to as usize, weight))
    }

    /// The bound that holds if every term is at its least.
    pub fn termwise_bound(&self) -> f64 {
        self.constant - 0.5 * self.weights.iter().map(|weight| weight.abs()).sum::<f64>() - self.error
    }

    /// A function that is nowhere larger: each term between two parts is replaced by its least value.
    pub fn within(&self, parts: &[u32]) -> Result<Self> {
        let terms = (0..self.len()).flat_map(|i| {
            self.row(i).filter(move |&(j, _)| j < i).map(move |(j, weight)| match parts[i] == parts[j] {
                true => (i as u32, j as u32, weight),
                false => (0, 0, -weight.abs()),
            })
        });
        let inner = Self::new(self.len(), terms.chain([(0, 0, self.constant)]))?;
        Ok(Self { error: inner.error + self.error, ..inner })
    }
}

/// Within short runs, rows of equal length come together, so that the processor predicts where each ends.
/// Even and odd variables come apart, so that on a lattice no update waits for the one before it.
fn sweep_order(starts: &[usize]) -> Vec<u32> {
    const RUN: usize = 1024;
    let mut order = Vec::from_iter(0..starts.len() as u32 - 1);
    let key = |&i: &u32| (starts[i as usize + 1] - starts[i as usize], i % 2);
    order.chunks_mut(RUN).for_each(|run| run.sort_by_key(key));
    order
}

impl Coupling<f32> for &Quadratic {
    #[inline(always)]
    fn sweep<S: Simd>(&mut self, simd: S, vectors: &mut Vectors<f32>, update: &mut impl Update<f32>) -> f64 {
        let mut field = Vectors::<f32>::zeros(1, vectors.rank());
        let (field, vectors) = (lanes_mut::<f32, S>(field.entries_mut()), vectors.entries_mut());
        let (span, mut motion) = (field.len(), 0.0);
        for i in self.order() {
            let (others, links) = (lanes::<f32, S>(vectors), self.links(i));
            let (pairs, odd) = field.as_chunks_mut::<2>();
            for (k, pair) in pairs.iter_mut().enumerate() {
                *pair = combine(simd, links, &others[2 * k..], span);
            }
            if let [last] = odd {
                [*last] = combine(simd, links, &others[span - 1..], span);
            }
            let vector = &mut lanes_mut::<f32, S>(vectors)[i * span..][..span];
            motion += update.apply(simd, i, field, vector).wide();
        }
        motion
    }
}

/// The first `N` registers of the weighted sum of the linked rows, which take `span` registers each.
#[inline(always)]
fn combine<S: Simd, const N: usize>(simd: S, links: &[Link], rows: &[S::f32s], span: usize) -> [S::f32s; N] {
    let mut sums = [simd.splat_f32s(0.0); N];
    for link in links {
        let (weight, row) = (simd.splat_f32s(link.weight), &rows[link.to as usize * span..][..N]);
        for k in 0..N {
            sums[k] = simd.mul_add_e_f32s(weight, row[k], sums[k]);
        }
    }
    sums
}
