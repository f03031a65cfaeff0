//! Restates the cones of a file in Karush's, with new variables where that takes them.
//!
//! A *slot* is one of the file's affine expressions, or after those a new variable. Each row of a cone is a
//! weighted sum of slots.

use std::ops::Range;

use karush_convex::Cones;
use karush_core::{Result, interrupt, require};

use super::Conic;
use super::lines::Lines;
use crate::text::refuse;

/// A slot and its weight.
pub type Term = (usize, f64);

/// How many times more entries than the file gives, or than it may have rows, restating it may make.
const GROWTH: usize = 4;

/// In the order of the rows.
#[derive(Clone, Copy)]
pub enum Kind {
    Zero,
    Nonnegative,
    SecondOrder,
    Psd,
    Exponential,
    Power,
}

/// A coefficient of a slot. The column after the variables' is the constant.
pub struct Coefficient {
    pub slot: usize,
    pub column: usize,
    pub value: f64,
    pub line: usize,
}

/// Sorts coefficients by slot, and refuses one that is given twice.
pub fn sort_distinct(coefficients: &mut [Coefficient], lines: &mut Lines) -> Result<()> {
    coefficients.sort_by_key(|entry| (entry.slot, entry.column));
    let repeats =
        coefficients.windows(2).filter(|two| (two[0].slot, two[0].column) == (two[1].slot, two[1].column));
    let Some(line) = repeats.map(|two| two[1].line).min() else { return Ok(()) };
    lines.line = line;
    refuse("this entry was given before".into())
}

#[derive(Default)]
pub struct Membership {
    given_slots: usize,
    new_variables: usize,
    /// For each kind, its count of rows, and their terms after their numbers.
    rows: [(usize, Vec<(usize, Term)>); 6],
    cones: Cones,
}

impl Membership {
    pub fn new(given_slots: usize) -> Self {
        Self { given_slots, ..Self::default() }
    }

    /// The slot of a new variable.
    pub fn variable(&mut self) -> usize {
        self.new_variables += 1;
        self.given_slots + self.new_variables - 1
    }

    pub fn row(&mut self, kind: Kind, sum: impl IntoIterator<Item = Term>) {
        let (count, terms) = &mut self.rows[kind as usize];
        terms.extend(sum.into_iter().map(|term| (*count, term)));
        *count += 1;
    }

    /// Adds a row for each slot.
    pub fn each(&mut self, kind: Kind, slots: Range<usize>, sign: f64) {
        slots.for_each(|slot| self.row(kind, [(slot, sign)]));
    }

    /// `above >= |below|`.
    pub fn absolute(&mut self, above: Term, below: usize) {
        self.row(Kind::Nonnegative, [above, (below, 1.0)]);
        self.row(Kind::Nonnegative, [above, (below, -1.0)]);
    }

    /// The first sum is at least the norm of the other sums and of the slots.
    pub fn norm(&mut self, sums: &[&[Term]], slots: Range<usize>) {
        let length = sums.len() + slots.len();
        let kind = if length == 1 { Kind::Nonnegative } else { Kind::SecondOrder };
        sums.iter().for_each(|sum| self.row(kind, sum.iter().copied()));
        self.each(kind, slots, 1.0);
        self.cones.second_order.extend((length > 1).then_some(length));
    }

    /// The slots are a semidefinite matrix's rows.
    pub fn semidefinite(&mut self, order: usize, slots: impl Iterator<Item = usize>) {
        slots.for_each(|slot| self.row(Kind::Psd, [(slot, 1.0)]));
        self.cones.psd.push(order);
    }

    /// The weighted geometric mean of the bases is at least `|below|`: a chain of means of two.
    pub fn mean(&mut self, bases: &[Term], weights: &[f64], below: usize) {
        let (mut mean, mut total) = (bases[0], weights[0]);
        if bases.len() == 1 {
            self.absolute(mean, below);
        }
        for k in 1..bases.len() {
            let joined = (if k + 1 == bases.len() { below } else { self.variable() }, 1.0);
            [mean, bases[k], joined].into_iter().for_each(|term| self.row(Kind::Power, [term]));
            self.cones.power.push(total / (total + weights[k]));
            (mean, total) = (joined, total + weights[k]);
        }
    }

    /// The problem with this cost, in which the file's slots have these sorted coefficients.
    pub fn conic(self, mut cost: Vec<f64>, coefficients: &[Coefficient], most: usize) -> Result<Conic> {
        let variables = cost.len();
        let (mut entries, constant) = self.substitute(variables, coefficients, most)?;
        entries.sort_by_key(|&(column, row, _)| (column, row));
        interrupt::check()?;
        cost.resize(variables + self.new_variables, 0.0);
        let [zero, nonnegative, .., exponential, _] = self.rows.map(|(count, _)| count);
        let cones = Cones { zero, nonnegative, exponential: exponential / 3, ..self.cones };
        let mut conic = Conic { cost, constant, cones, ..Conic::default() };
        for same in entries.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            conic.matrix.push(same[0].1, same[0].0, -same.iter().map(|entry| entry.2).sum::<f64>());
        }
        require!(
            [&conic.cost, &conic.constant, &conic.matrix.values].into_iter().flatten().all(|x| x.is_finite()),
            "the file's numbers are so large that they overflow"
        );
        Ok(conic)
    }

    /// The rows in the variables: each `(column, row, value)`, and the constants.
    fn substitute(&self, variables: usize, coefficients: &[Coefficient], most: usize) -> Result<Rows> {
        let mut starts = vec![0; self.given_slots + 1];
        coefficients.iter().for_each(|entry| starts[entry.slot + 1] += 1);
        (0..self.given_slots).for_each(|slot| starts[slot + 1] += starts[slot]);
        let (mut entries, mut constant, limit) =
            (Vec::new(), Vec::new(), GROWTH * coefficients.len().max(most));
        for (count, terms) in &self.rows {
            let first = constant.len();
            constant.resize(first + count, 0.0);
            for &(row, (slot, weight)) in terms {
                if let Some(new) = slot.checked_sub(self.given_slots) {
                    entries.push((variables + new, first + row, weight));
                    continue;
                }
                for entry in &coefficients[starts[slot]..starts[slot + 1]] {
                    if entry.column == variables {
                        constant[first + row] += weight * entry.value;
                    } else {
                        entries.push((entry.column, first + row, weight * entry.value));
                    }
                }
                require!(entries.len() <= limit, "its cones take more than {limit} entries to restate");
            }
        }
        Ok((entries, constant))
    }
}

type Rows = (Vec<(usize, usize, f64)>, Vec<f64>);
