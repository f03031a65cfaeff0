//! `L D L'` of a dense block of columns: the whole of a dense system, or one supernode of a sparse one.
//!
//! faer does the products. The loop around them is here because it must stop on Ctrl-C, and because it
//! judges each pivot against the terms that were summed into it rather than against one fixed threshold.

use std::ops::Range;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};
use karush_core::dense::vectorized;
use karush_core::{Result, interrupt};

use super::twofold::Real;
use super::{accumulate, inner};

/// Columns are updated this many at a time, with a check for an interrupt in between.
pub const WIDE: usize = 96;
/// This few columns are factored without matrix products.
const NARROW: usize = 12;
/// Substitution takes this many columns at once, so that they do not wait for each other.
const GROUP: usize = 4;
/// Each pivot grows by this many roundings of its terms. That outweighs the errors made so far, so the
/// matrix that is really factored is still quasi-definite.
const MARGIN: f64 = 4.0;
/// A pivot that is lost in rounding is replaced by this many.
const REPAIR: f64 = 4096.0;

/// The pivots of a factorization in progress.
#[derive(Debug, Default)]
pub struct Pivots<T = f64> {
    /// Each pivot; until it is reached, the sign that it should have.
    pub values: Vec<T>,
    /// Whether any had to be replaced.
    pub repaired: bool,
    /// Whether a pivot of the other sign is accepted too.
    pub any_sign: bool,
}

impl<T: Real> Pivots<T> {
    /// Starts over, with pivots that should have these signs.
    pub fn reset(&mut self, signs: &[f64]) {
        self.values.clear();
        self.values.extend(signs.iter().map(|&sign| T::from(sign)));
        self.repaired = false;
    }

    /// Accepts or replaces pivot `k`, a sum of terms whose absolute values add up to `mass`.
    #[inline(always)]
    pub fn settle(&mut self, k: usize, pivot: T, mass: f64) -> T {
        let (mut sign, rounding) = (self.values[k].rounded(), T::EPSILON * mass);
        if self.any_sign && sign * pivot.rounded() < -MARGIN * rounding {
            sign = -sign;
        }
        self.values[k] = if sign * pivot.rounded() > MARGIN * rounding {
            pivot.minus_product((-sign * MARGIN).into(), rounding.into())
        } else {
            self.repaired = true;
            (sign * (pivot.rounded().abs() + REPAIR * rounding + f64::MIN_POSITIVE.sqrt())).into()
        };
        self.values[k]
    }
}

/// Columns of a symmetric matrix from their diagonal block down, one after another.
#[derive(Debug)]
pub struct Panel<'a> {
    pub entries: &'a mut [f64],
    pub height: usize,
    /// The pivot of the first column.
    pub first: usize,
    /// For each column, the absolute sum of the terms in its diagonal entry so far.
    pub masses: &'a mut [f64],
    pub pivots: &'a mut Pivots,
    pub scratch: &'a mut Vec<f64>,
}

impl Panel<'_> {
    /// Overwrites the part below the diagonal with `L`.
    pub fn factor(&mut self) -> Result<()> {
        for wide in blocks(0..self.masses.len(), WIDE) {
            if wide.start > 0 {
                interrupt::check()?;
            }
            self.update(0..wide.start, wide.clone());
            for narrow in blocks(wide.clone(), NARROW) {
                self.update(wide.start..narrow.start, narrow.clone());
                self.eliminate(narrow);
            }
        }
        Ok(())
    }

    /// Subtracts from the columns `next` what the finished columns `done` contribute.
    fn update(&mut self, done: Range<usize>, next: Range<usize>) {
        if done.is_empty() {
            return;
        }
        let (height, below) = (self.height, self.height - next.start);
        let (left, right) = self.entries.split_at_mut(next.start * height);
        let left = MatRef::from_column_major_slice(&left[done.start * height..], height, done.len());
        let out = MatMut::from_column_major_slice_mut(&mut right[..next.len() * height], height, next.len());
        let pivots = &self.pivots.values[self.first..][done];
        let (out, left) = (out.subrows_mut(next.start, below), left.subrows(next.start, below));
        subtract_product(out, Accum::Add, left, pivots, &mut self.masses[next], self.scratch);
    }

    fn eliminate(&mut self, columns: Range<usize>) {
        let height = self.height;
        vectorized(
            #[inline(always)]
            || {
                for j in columns.clone() {
                    let (left, right) = self.entries.split_at_mut(j * height);
                    let (column, mut mass) = (&mut right[j..height], self.masses[j]);
                    for k in columns.start..j {
                        let source = &left[k * height..][j..height];
                        let weight = source[0] * self.pivots.values[self.first + k];
                        mass += (weight * source[0]).abs();
                        accumulate(column, -weight, source);
                    }
                    let inverse = 1.0 / self.pivots.settle(self.first + j, column[0], mass);
                    column.iter_mut().for_each(|entry| *entry *= inverse);
                }
            },
        );
    }
}

/// Adds `-L D T'` to `out`, or stores it there, where `T` is the top rows of `L`: one for each of the
/// `masses`, which grow by the diagonal terms.
pub fn subtract_product(
    out: MatMut<'_, f64>,
    mode: Accum,
    l: MatRef<'_, f64>,
    pivots: &[f64],
    masses: &mut [f64],
    scratch: &mut Vec<f64>,
) {
    scratch.clear();
    for (column, pivot) in l.col_iter().zip(pivots) {
        let top = &column.try_as_col_major().expect("columns are contiguous").as_slice()[..masses.len()];
        scratch.extend(top.iter().map(|entry| entry * pivot));
        masses.iter_mut().zip(top).for_each(|(mass, entry)| *mass += entry * entry * pivot.abs());
    }
    let weighted = MatRef::from_column_major_slice(scratch, masses.len(), pivots.len());
    matmul(out, mode, l, weighted.transpose(), -1.0, Par::Seq);
}

/// Applies the inverse of a factored panel's `L` to `vector`, which is as long as the panel is high.
#[inline(always)]
pub fn forward(entries: &[f64], vector: &mut [f64]) {
    let height = vector.len();
    let column = |j: usize, from: usize| &entries[j * height..][from..height];
    let (width, mut j) = (entries.len() / height, 0);
    while j + GROUP <= width {
        let (head, tail) =
            vector[j..].split_first_chunk_mut::<GROUP>().expect("a panel is no wider than high");
        for k in 0..GROUP {
            (k + 1..GROUP).for_each(|i| head[i] -= head[k] * column(j + k, j)[i]);
        }
        subtract_group(tail, *head, std::array::from_fn(|k| column(j + k, j + GROUP)));
        j += GROUP;
    }
    for j in j..width {
        let (head, tail) = vector.split_at_mut(j + 1);
        accumulate(tail, -head[j], column(j, j + 1));
    }
}

/// Applies the inverse of its `D L'`.
#[inline(always)]
pub fn backward(entries: &[f64], pivots: &[f64], vector: &mut [f64]) {
    let (height, whole) = (vector.len(), pivots.len() - pivots.len() % GROUP);
    let column = |j: usize, from: usize| &entries[j * height..][from..height];
    for j in (whole..pivots.len()).rev() {
        vector[j] = vector[j] / pivots[j] - inner(column(j, j + 1), &vector[j + 1..]);
    }
    for j in (0..whole).step_by(GROUP).rev() {
        let (head, tail) =
            vector[j..].split_first_chunk_mut::<GROUP>().expect("a panel is no wider than high");
        for k in 0..GROUP {
            head[k] = head[k] / pivots[j + k] - inner(column(j + k, j + GROUP), tail);
        }
        for k in (0..GROUP).rev() {
            (k + 1..GROUP).for_each(|i| head[k] -= head[i] * column(j + k, j)[i]);
        }
    }
}

/// `out -= sum_k weights[k] * columns[k]`, in one pass.
#[inline(always)]
fn subtract_group(out: &mut [f64], weights: [f64; GROUP], columns: [&[f64]; GROUP]) {
    let ([a, b, c, d], len) = (columns, out.len());
    let (a, b, c, d) = (&a[..len], &b[..len], &c[..len], &d[..len]);
    for i in 0..len {
        out[i] -= (weights[0] * a[i] + weights[1] * b[i]) + (weights[2] * c[i] + weights[3] * d[i]);
    }
}

/// `range` cut into pieces of at most `len`.
pub fn blocks(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> {
    range.clone().step_by(len).map(move |start| start..range.end.min(start + len))
}
