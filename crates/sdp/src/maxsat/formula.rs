//! Weighted clauses.

use karush_core::{Result, require};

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

    pub fn sign(self) -> f64 {
        if self.0 % 2 == 1 { 1.0 } else { -1.0 }
    }

    pub fn holds(self, assignment: &[bool]) -> bool {
        assignment[self.variable()] == (self.0 % 2 == 1)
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

    /// The clauses that can cost anything, each without repeated literals, and their weights.
    pub(super) fn clauses(&self) -> impl Iterator<Item = (&[Literal], f64)> + Clone {
        self.ends.iter().scan(0, |start, &(end, weight)| {
            Some((&self.literals[std::mem::replace(start, end)..end], weight))
        })
    }
}
