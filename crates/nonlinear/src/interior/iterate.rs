//! A point strictly inside the inequalities and bounds, and a direction from it.
//!
//! Each inequality `g + s = 0` and each bound is a *pair*: a positive gap, and its positive price. The pairs
//! of the inequalities come first.

use karush_convex::kkt::{accumulate, fold_pairs, inner, larger};
use karush_core::dense::{BLOCK, vectorized};

use crate::answer::Answer;
use crate::model::Model;
use crate::units::Units;

/// An iterate, or a change in one.
#[derive(Clone)]
pub struct Iterate {
    /// The variables, the multipliers of the equalities, then the prices. So it begins with the unknowns of
    /// the Newton system.
    pub unknowns: Vec<f64>,
    pub gaps: Vec<f64>,
    variables: usize,
    rows: usize,
}

impl Iterate {
    pub fn new(model: &Model) -> Self {
        let (variables, rows, bounds) =
            (model.gradient.len(), model.constraints.len(), model.plan.bounds.len());
        let gaps = vec![0.0; rows - model.family.equalities() + bounds];
        Self { unknowns: vec![0.0; variables + rows + bounds], gaps, variables, rows }
    }

    pub fn y(&self) -> &[f64] {
        &self.unknowns[..self.variables]
    }

    pub fn y_mut(&mut self) -> &mut [f64] {
        &mut self.unknowns[..self.variables]
    }

    /// Of the equalities, then the inequalities.
    pub fn multipliers(&self) -> &[f64] {
        &self.unknowns[self.variables..][..self.rows]
    }

    pub fn prices(&self) -> &[f64] {
        &self.unknowns[self.first_price()..]
    }

    /// The gaps and the prices.
    pub fn pairs_mut(&mut self) -> (&mut [f64], &mut [f64]) {
        let first = self.first_price();
        (&mut self.gaps, &mut self.unknowns[first..])
    }

    pub fn first_price(&self) -> usize {
        self.unknowns.len() - self.gaps.len()
    }

    /// The number of pairs that are inequalities.
    pub fn inequalities(&self) -> usize {
        self.variables + self.rows - self.first_price()
    }

    /// The mean of gap times price, or zero if there are no pairs.
    pub fn complementarity(&self) -> f64 {
        fold_pairs(&self.gaps, self.prices(), |gap, price| gap * price, |a, b| a + b)
            / self.gaps.len().max(1) as f64
    }

    /// The same after steps of these primal and dual lengths.
    pub fn complementarity_after(&self, step: &Self, [primal, dual]: [f64; 2]) -> f64 {
        let sum = vectorized(
            #[inline(always)]
            || {
                let with = |prices: &[f64]| inner(&self.gaps, prices) + primal * inner(&step.gaps, prices);
                with(self.prices()) + dual * with(step.prices())
            },
        );
        sum.max(0.0) / self.gaps.len() as f64
    }

    /// The longest primal and dual steps, up to 1, that use no more than `share` of any gap or price.
    pub fn reach(&self, step: &Self, share: f64) -> [f64; 2] {
        let length = |values, changes| {
            share / fold_pairs(values, changes, |value, change| -change / value, larger).max(share)
        };
        [length(&self.gaps, &step.gaps), length(self.prices(), step.prices())]
    }

    /// Becomes `from` moved along `step`. The multipliers of the equalities move with the variables.
    pub fn combine(&mut self, from: &Self, step: &Self, [primal, dual]: [f64; 2]) {
        self.unknowns.copy_from_slice(&from.unknowns);
        self.gaps.copy_from_slice(&from.gaps);
        let first = self.first_price();
        vectorized(
            #[inline(always)]
            || {
                accumulate(&mut self.unknowns[..first], primal, &step.unknowns);
                accumulate(&mut self.unknowns[first..], dual, step.prices());
                accumulate(&mut self.gaps, primal, &step.gaps);
            },
        );
    }

    /// The sum of the logarithms of the gaps: their exponents are added, and their mantissas multiplied.
    pub fn log_gaps(&self) -> f64 {
        const MANTISSA: u64 = (1 << 52) - 1;
        let split = |gap: f64| {
            (f64::from_bits(gap.to_bits() & MANTISSA | 1f64.to_bits()), (gap.to_bits() >> 52) as i64 - 1023)
        };
        let piece = |gaps: &[f64]| {
            let (mut products, mut exponents) = ([1.0; BLOCK], [0; BLOCK]);
            let (blocks, rest) = gaps.as_chunks::<BLOCK>();
            let mut include = |gaps: &[f64]| {
                for (lane, (mantissa, exponent)) in gaps.iter().copied().map(split).enumerate() {
                    products[lane] *= mantissa;
                    exponents[lane] += exponent;
                }
            };
            blocks.iter().for_each(|block| include(block));
            include(rest);
            products.iter().product::<f64>().ln()
                + exponents.iter().sum::<i64>() as f64 * std::f64::consts::LN_2
        };
        self.gaps.chunks(1000).map(piece).sum()
    }

    /// Adds to `slope` what the bounds contribute. Fixed variables take up any force.
    pub fn add_bound_forces(&self, model: &Model, slope: &mut [f64]) {
        for (bound, price) in model.plan.bounds.iter().zip(&self.prices()[self.inequalities()..]) {
            slope[bound.variable] -= bound.sign * price;
        }
        model.plan.fixed.iter().for_each(|&j| slope[j] = 0.0);
    }

    /// Writes the point and its multipliers. With `units`, a pair whose gap outweighs its price gets no
    /// multiplier, and the other bounds are put in contact.
    pub fn export(&self, model: &Model, units: Option<&Units>, slope: &[f64], answer: &mut Answer) {
        answer.y.copy_from_slice(self.y());
        answer.multipliers.copy_from_slice(self.multipliers());
        answer.bound_multipliers.fill(0.0);
        let (equalities, count) = (model.family.equalities(), self.inequalities());
        let is_slack = |units: &Units, pair: usize, unit: f64| {
            !units.outweighs(self.prices()[pair], self.gaps[pair], unit)
        };
        for (pair, i) in (equalities..self.rows).enumerate() {
            if units.is_some_and(|units| is_slack(units, pair, units.rows[i])) {
                answer.multipliers[i] = 0.0;
            }
        }
        for (pair, bound) in (count..).zip(&model.plan.bounds) {
            if !units.is_some_and(|units| is_slack(units, pair, units.sizes[bound.variable])) {
                answer.bound_multipliers[bound.variable] -= bound.sign * self.prices()[pair];
                answer.y[bound.variable] = units.map_or(answer.y[bound.variable], |_| bound.limit);
            }
        }
        model.plan.fixed.iter().for_each(|&j| answer.bound_multipliers[j] = -slope[j]);
    }
}
