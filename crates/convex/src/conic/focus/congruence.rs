//! Units for the rows and columns of a semidefinite matrix.
//!
//! For a diagonal `D`, replacing `S` by `D S D` and `Z` by `inverse(D) Z inverse(D)` keeps the problem and each
//! `S_ii Z_ii`, which the terms of the objective bound. It does not keep `S_ii Z_jj`. So `D` is the least change
//! that brings those within the bound too.

use crate::canonical::{ConeAnswer, ConeInstance};
use crate::cones::{Cones, Kind, triangle};
use crate::conic::terms::Terms;
use crate::kkt::{fold_pairs, inner};

/// A matrix is left as it is until some `S_ii Z_jj` is this many times the terms of the objective.
const LOPSIDED: f64 = 1e5;
/// Those terms say nothing unless they are this many times what the point's errors account for.
const SIGNIFICANT: f64 = 10.0;

/// One semidefinite cone.
#[derive(Clone, Copy)]
struct Diagonal {
    first: usize,
    order: usize,
}

impl Diagonal {
    fn all(cones: &Cones) -> impl Iterator<Item = Self> {
        cones.blocks().filter_map(|block| match block.kind {
            Kind::Psd(order) => Some(Self { first: block.rows.start, order }),
            _ => None,
        })
    }

    fn of(self, rows: &[f64]) -> impl Iterator<Item = f64> {
        (0..self.order).map(move |k| rows[self.first + triangle(k) + k].abs())
    }

    fn largest(self, rows: &[f64]) -> f64 {
        self.of(rows).fold(0.0, f64::max)
    }

    /// Writes the factor on each of the cone's rows, for these entries of `D`.
    fn spread(self, entries: impl Iterator<Item = f64>, factors: &mut [f64]) {
        let entries: Vec<_> = entries.collect();
        for (j, own) in entries.iter().enumerate() {
            (0..=j).for_each(|i| factors[self.first + triangle(j) + i] = entries[i] * own);
        }
    }

    fn is_lopsided(self, slack: &[f64], dual: &[f64], worth: f64) -> bool {
        self.largest(slack) * self.largest(dual) > LOPSIDED * worth
    }
}

/// A quick test, which counts only some terms of the objective.
pub fn may_apply(instance: &ConeInstance<'_>, [x, slack, dual]: [&[f64]; 3]) -> bool {
    let absolute = |a, b| fold_pairs(a, b, |a, b| if a == 0.0 { 0.0 } else { (a * b).abs() }, |a, b| a + b);
    !instance.cones.psd.is_empty() && {
        let worth = absolute(x, instance.q) + absolute(dual, instance.b);
        Diagonal::all(instance.cones).any(|diagonal| diagonal.is_lopsided(slack, dual, worth))
    }
}

/// The factor on each row, unless no matrix needs one.
pub fn factors(instance: &ConeInstance<'_>, answer: &ConeAnswer, terms: &Terms) -> Option<Vec<f64>> {
    let (worth, ConeAnswer { s, z, .. }) = (worth(instance, answer, terms)?, answer);
    let mut all = None;
    for diagonal in Diagonal::all(instance.cones).filter(|diagonal| diagonal.is_lopsided(s, z, worth)) {
        // The size that both diagonals must stay below, in the units that make their largest entries equal.
        let ratio = (diagonal.largest(s) / diagonal.largest(z)).sqrt();
        let (most_slack, most_dual) = (worth.sqrt() * ratio, worth.sqrt() / ratio);
        let entry = |(s, z): (f64, f64)| (z / most_dual).max(1.0).min(most_slack / s).sqrt();
        diagonal.spread(
            diagonal.of(s).zip(diagonal.of(z)).map(entry),
            all.get_or_insert_with(|| vec![1.0; z.len()]),
        );
    }
    all
}

/// Likewise without a solution: the factors that even out the rows of `A` on each diagonal.
pub fn factors_of_rows(instance: &ConeInstance<'_>) -> Option<Vec<f64>> {
    let (units, mut sizes, mut all) = (&instance.scaling().variables, vec![0.0; instance.b.len()], None);
    instance.rows.for_each(|i, j, entry| sizes[i] = f64::max(sizes[i], entry.abs() * units[j]));
    for diagonal in Diagonal::all(instance.cones) {
        let top = diagonal.largest(&sizes);
        let shortfalls =
            || diagonal.of(&sizes).map(|size| if size > f64::EPSILON * top { top / size } else { 1.0 });
        if shortfalls().any(|shortfall| shortfall > LOPSIDED) {
            diagonal.spread(shortfalls().map(f64::sqrt), all.get_or_insert_with(|| vec![1.0; sizes.len()]));
        }
    }
    all
}

/// The size of the objective's terms, unless errors could account for it.
fn worth(instance: &ConeInstance<'_>, ConeAnswer { x, s, z, .. }: &ConeAnswer, terms: &Terms) -> Option<f64> {
    let (scaling, mut worth, mut doubt) = (instance.scaling(), 0.0, 0.0);
    for j in 0..instance.variables() {
        worth += x[j].abs() * terms.gradient_sizes[j] / scaling.variables[j];
        doubt += (x[j] * (terms.gradient[j] + instance.q[j])).abs();
    }
    for i in (0..instance.cones.rows()).filter(|&i| !instance.is_unlimited(i)) {
        worth += z[i].abs() * terms.row_sizes[i] / scaling.rows[i];
        doubt += (z[i] * (terms.values[i] + s[i] - instance.b[i])).abs();
    }
    let curved = instance.cones.zero + instance.cones.nonnegative;
    (worth > SIGNIFICANT * (doubt + inner(&s[curved..], &z[curved..]).abs())).then_some(worth)
}
