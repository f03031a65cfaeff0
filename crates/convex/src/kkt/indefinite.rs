//! The sparse factorization for a cost that need not be convex.
//!
//! Pivots keep the signs that they come with. By Sylvester's law of inertia, the cost is convex along the
//! constraints exactly if as many are negative as there are rows.

use karush_core::{Error, Result};

use super::analysis::{Ordering, Structure, Symbolic};
use super::sparse::Sparse;
use crate::canonical::Sizes;

/// Up to this many unknowns, fill costs next to nothing.
const TINY: usize = 16;

/// An order of elimination for the pattern of `[Q C'; C 0]`, and the structure of its factor.
#[derive(Debug)]
pub struct Elimination {
    symbolic: Symbolic,
    cycles: f64,
    /// Whether every variable is eliminated before any row. Only then may a compliance be next to zero.
    pub variables_first: bool,
}

impl Elimination {
    /// `cost` lists the positions below the diagonal of `Q`, and `rows` those in `C`, which is `height` high.
    pub fn new(variables: usize, height: usize, cost: &[(u32, u32)], rows: &[(u32, u32)]) -> Result<Self> {
        let sizes = Sizes { variables, inequalities: height, equalities: 0, bounded: true };
        let below = cost.iter().copied().chain(rows.iter().map(|&(i, j)| (variables as u32 + i, j)));
        let mut ordering =
            Ordering::of_pairs(sizes, below.map(|(i, j)| (j, i)).collect()).map_err(Error::Input)?;
        let variables_first = variables + height <= TINY;
        if variables_first {
            ordering.undo();
        }
        let (entries, work) = (ordering.work.n_div, ordering.work.n_mult_subs_ldl);
        let symbolic = ordering.fastest().map_err(Error::Input)?;
        let per_step = if matches!(symbolic.factor, Structure::Supernodal(_)) { 0.7 } else { 2.0 };
        Ok(Self { symbolic, variables_first, cycles: 20.0 * entries + per_step * work })
    }

    /// Rough processor cycles to factor once and solve twice.
    pub fn cycles(&self) -> f64 {
        self.cycles
    }
}

/// A factorization on an [`Elimination`]. Its vectors hold the variables and then the rows, with no padding.
#[derive(Debug)]
pub struct Indefinite<'e> {
    symbolic: &'e Symbolic,
    sparse: Sparse,
}

impl<'e> Indefinite<'e> {
    /// Room for the factorization.
    pub fn new(Elimination { symbolic, .. }: &'e Elimination) -> Self {
        let mut sparse = Sparse::default();
        sparse.allow_any_sign();
        sparse.prepare(symbolic);
        Self { symbolic, sparse }
    }

    /// Factors `[Q + diag(stiffness), C'; C, -diag(compliance)]`, and returns how many pivots are negative.
    /// `curvature` is the diagonal of `Q`, and `couplings` are the other entries in the order of the pattern.
    /// An infinite entry of `diagonal` drops its unknown; a dropped row still counts as negative.
    pub fn factor(&mut self, curvature: &[f64], couplings: &[f64], diagonal: &[f64]) -> Result<usize> {
        self.sparse.set_values(self.symbolic, curvature, couplings);
        self.sparse.factor(self.symbolic, diagonal)?;
        Ok(self.sparse.pivots(self.symbolic).iter().filter(|pivot| **pivot < 0.0).count())
    }

    /// Overwrites a right-hand side, which must be zero at the dropped unknowns, with the solution.
    pub fn solve(&mut self, vector: &mut [f64]) {
        self.sparse.solve(self.symbolic, vector);
    }
}
