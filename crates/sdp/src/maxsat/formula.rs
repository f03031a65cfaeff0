//! Weighted clauses.

use karush_core::{Result, require};

use crate::exhaustive::Term;
use crate::search::{MAX_TERMS, MAX_VARIABLES, MAX_WEIGHT};

/// A variable or its negation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Literal(u32);

impl Literal {
    /// The literal that holds when `variable`, numbered from 0, has this value.
    pub fn new(variable: usize, value: bool) -> Self {
        Self(2 * variable as u32 + u32::from(value))
    }

    pub fn variable(self) -> usize {
        self.index() / 2
    }

    /// Numbers the literals from 0.
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The value of its variable at which it holds.
    fn value(self) -> bool {
        self.0 % 2 == 1
    }

    pub fn sign(self) -> f64 {
        if self.value() { 1.0 } else { -1.0 }
    }

    pub fn holds(self, assignment: &[bool]) -> bool {
        assignment[self.variable()] == self.value()
    }
}

/// Soft clauses that far outweigh all the lighter ones on any variable.
#[derive(Clone, Copy)]
pub struct Gap {
    /// The least weight among them.
    pub heavy: f64,
    /// The most weight of lighter clauses on one variable.
    pub stake: f64,
}

impl Gap {
    const RATIO: f64 = 64.0;

    /// `weight`, with the heavy clauses scaled down until the gap is as narrow as a gap can be.
    pub fn narrowed(self, weight: f64) -> f64 {
        if weight < self.heavy { weight } else { weight / self.heavy * (Self::RATIO * self.stake) }
    }
}

/// A conjunction of weighted clauses. The default has no variables and no clauses.
#[derive(Clone, Debug, Default)]
pub struct Formula {
    variables: usize,
    literals: Vec<Literal>,
    /// Where each clause's literals end, and its weight.
    ends: Vec<(usize, f64)>,
}

impl Formula {
    /// The weight of a clause that must hold.
    pub const HARD: f64 = f64::INFINITY;

    /// A formula without clauses. It gains more variables if a clause names them.
    pub fn new(variables: usize) -> Result<Self> {
        require!(variables <= MAX_VARIABLES, "{variables} variables are past the limit of {MAX_VARIABLES}");
        Ok(Self { variables, ..Self::default() })
    }

    /// Adds a clause, written as in DIMACS files: `3` is the third variable, and `-3` its negation.
    ///
    /// An empty clause is always falsified, and one with a variable and its negation never.
    pub fn add_clause(&mut self, literals: &[i64], weight: f64) -> Result<()> {
        require!(
            (0.0..=MAX_WEIGHT).contains(&weight) || weight == Self::HARD,
            "a weight is {weight:e}, but must be from 0 to {MAX_WEIGHT:e}, or infinite for a hard clause"
        );
        require!(!literals.contains(&0), "0 is not a literal: variables are numbered from 1");
        let last = literals.iter().map(|literal| literal.unsigned_abs()).max().unwrap_or(0);
        require!(last <= MAX_VARIABLES as u64, "variable {last} is past the limit of {MAX_VARIABLES}");
        let start = self.literals.len();
        require!(
            start + self.ends.len() + literals.len() < MAX_TERMS,
            "the clauses and literals are past the limit of {MAX_TERMS}"
        );
        self.variables = self.variables.max(last as usize);

        let mut clause =
            Vec::from_iter(literals.iter().map(|&l| Literal::new(l.unsigned_abs() as usize - 1, l > 0)));
        clause.sort_unstable();
        clause.dedup();
        if weight > 0.0 && clause.windows(2).all(|pair| pair[0].variable() != pair[1].variable()) {
            self.literals.extend(clause);
            self.ends.push((self.literals.len(), weight));
        }
        Ok(())
    }

    /// The number of variables.
    pub fn variables(&self) -> usize {
        self.variables
    }

    /// The weight of the clauses that `assignment` falsifies, and how many of them are hard.
    /// Panics if a variable has no value.
    pub fn falsified(&self, assignment: &[bool]) -> (f64, usize) {
        let falsified = self.clauses().filter(|(literals, _)| !literals.iter().any(|l| l.holds(assignment)));
        falsified.fold((0.0, 0), |(sum, hard), (_, weight)| {
            (sum + weight, hard + usize::from(weight == Self::HARD))
        })
    }

    /// For each variable, the weight of its clauses that are lighter than `limit`.
    pub(super) fn stakes(&self, limit: f64) -> Vec<f64> {
        let mut stakes = vec![0.0; self.variables];
        for (literals, weight) in self.clauses().filter(|&(_, weight)| weight < limit) {
            literals.iter().for_each(|literal| stakes[literal.variable()] += weight);
        }
        stakes
    }

    /// The highest gap among the weights, if there is one.
    pub(super) fn gap(&self) -> Option<Gap> {
        let soft = self.clauses().filter(|(_, weight)| weight.is_finite());
        let weights = soft.clone().map(|(_, weight)| weight);
        if weights.clone().fold(0.0, f64::max) <= Gap::RATIO * weights.fold(Self::HARD, f64::min) {
            return None;
        }
        let (mut soft, mut stakes, mut stake, mut gap) =
            (Vec::from_iter(soft), vec![0.0; self.variables], 0.0, None);
        soft.sort_by(|a, b| a.1.total_cmp(&b.1));
        for (literals, weight) in soft {
            if stake > 0.0 && weight > Gap::RATIO * stake {
                gap = Some(Gap { heavy: weight, stake });
            }
            for literal in literals {
                stakes[literal.variable()] += weight;
                stake = f64::max(stake, stakes[literal.variable()]);
            }
        }
        gap
    }

    /// What each clause with literals loses. A hard one loses more than all the soft ones.
    pub(super) fn terms(&self) -> impl Iterator<Item = Term> {
        let soft: f64 = self.clauses().map(|(_, weight)| weight).filter(|weight| weight.is_finite()).sum();
        self.clauses().filter(|(literals, _)| !literals.is_empty()).map(move |(literals, weight)| {
            Term::new(literals.iter().map(|l| (l.variable(), !l.value())), weight.min(2.0 * soft + 1.0))
        })
    }

    /// The clauses that can cost anything, each without repeated literals, and their weights.
    pub(super) fn clauses(&self) -> impl Iterator<Item = (&[Literal], f64)> + Clone {
        self.ends.iter().scan(0, |start, &(end, weight)| {
            Some((&self.literals[std::mem::replace(start, end)..end], weight))
        })
    }
}
