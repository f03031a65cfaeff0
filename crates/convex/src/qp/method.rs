//! The choice of method. It is made here alone, from the structure, before any number is looked at.

use karush_core::threads;

use super::data::Data;
use super::structure::{Gather, Structure};
use crate::canonical::Settings;
use crate::lockstep::{self, LANES};

/// The active-set method is dense, and is not used past this many entries in its tables (400 MB).
const MOST_ENTRIES: f64 = 5e7;
/// Nor past this many variables when the matrices are sparse.
const MOST_SPARSE_VARIABLES: f64 = 1000.0;

/// The method that is tried first. The interior-point method takes whatever the other cannot certify.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    ActiveSet,
    InteriorPoint,
}

/// How a batch is solved.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    pub method: Method,
    /// Whether the instances are tiny enough to go in lockstep.
    tiny: bool,
    /// A rough time for one instance.
    nanoseconds: f64,
}

impl Plan {
    /// Chooses the method whose estimated time is less. `uses` instances share the matrices.
    pub fn choose(data: &Data<'_>, structure: &Structure, settings: &Settings, uses: usize) -> Self {
        let (sizes, dims) = (structure.sizes, data.dims);
        let (n, rows) = (sizes.variables as f64, sizes.rows() as f64);
        let stored =
            |sparse: &Option<Gather>, dense| sparse.as_ref().map_or(dense, |s| s.pattern.rows.len() as f64);

        // Factor once, apply the tables a few times, and hold half the constraints that there is room for.
        let limited = sizes.limited().len() as f64;
        let held = 0.5 * (n - sizes.equalities as f64).clamp(0.0, limited);
        let setup = n * n * (n + rows) / 20.0;
        let active_set = 300.0 + setup / uses as f64 + n * (n + rows) / 4.0 + held * held * limited / 15.0;

        // Twenty iterations, each of a few products and a factorization.
        let dense_cost = if structure.cost.is_some() { 0.0 } else { n * n * n / 3.0 };
        let dense_rows = if structure.rows.is_some() { 0.0 } else { n * rows * n.min(rows) };
        let entries = stored(&structure.cost, n * n / 16.0) + stored(&structure.rows, n * rows / 16.0);
        let interior_point = 2e4 + 300.0 * (entries + 4.0 * (n + rows)) + dense_cost + dense_rows;

        let sparse = structure.cost.is_some() && structure.rows.is_some();
        let fits = n * (n + rows) <= MOST_ENTRIES && !(sparse && n > MOST_SPARSE_VARIABLES);
        if settings.smooth > 0.0 || !fits || interior_point < active_set {
            return Self { method: Method::InteriorPoint, tiny: false, nanoseconds: interior_point };
        }
        let plain = dims.soft == 0 && data.matrices().iter().flatten().all(|matrix| matrix.pattern.is_none());
        let tiny = plain
            && data.parts.Q.is_some()
            && lockstep::suits(dims.variables, dims.equalities + dims.sides());
        Self { method: Method::ActiveSet, tiny, nanoseconds: active_set }
    }

    /// How many of `count` instances make one thread's piece, and whether they go in lockstep.
    pub fn pieces(&self, count: usize) -> (usize, bool) {
        if self.tiny && count >= LANES / 2 {
            (LANES * threads::piece_len(2 * self.nanoseconds as usize), true)
        } else {
            (threads::piece_len(self.nanoseconds as usize), false)
        }
    }

    /// What the result calls it.
    pub fn name(&self, fell_back: bool) -> &'static str {
        match (self.method, fell_back) {
            (Method::ActiveSet, false) => "active_set",
            (Method::ActiveSet, true) => "active_set+interior_point",
            (Method::InteriorPoint, _) => "interior_point",
        }
    }
}
