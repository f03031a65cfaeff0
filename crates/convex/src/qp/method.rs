//! The choice of method. It is made here alone, from the structure, before any number is looked at.

use karush_core::threads;

use super::data::Data;
use super::structure::{Gather, Structure};
use crate::active_set::Restriction;
use crate::canonical::{Contact, Settings, Sizes};
use crate::kkt::Analysis;
use crate::lanes::LANES;
use crate::lockstep;

/// The active-set method is dense, and is not used past this many entries in its tables (400 MB).
const MOST_ENTRIES: f64 = 5e7;
/// Nor past this many variables when the matrices are sparse.
const MOST_SPARSE_VARIABLES: f64 = 1000.0;
/// Pivots take this many times longer for a linear cost: they fill the working set, and then exchange members.
const EXCHANGES: f64 = 24.0;
/// The nanoseconds, over a whole path, for each operation of one sparse factorization.
const FACTORING: f64 = 2.5;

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
    /// A rough time for a group, if the instances are small enough to go in lockstep.
    group_nanoseconds: Option<usize>,
    /// A rough time for one instance.
    nanoseconds: f64,
    /// A derivative that holds more inequalities and bounds than this is faster by sparse algebra.
    most_held: usize,
}

impl Plan {
    /// Chooses the method whose estimated time is less. `uses` instances share the matrices.
    pub fn choose(
        data: &Data<'_>,
        structure: &Structure,
        settings: &Settings,
        uses: usize,
        analysis: &Analysis,
    ) -> Self {
        let (sizes, dims) = (structure.sizes, data.dims);
        let (n, rows) = (sizes.variables as f64, sizes.rows() as f64);
        let active_set = active_set_time(structure, uses);
        let mut interior_point = interior_point_time(structure);
        let patterns = structure.cost.as_ref().zip(structure.rows.as_ref());
        // The fill takes an ordering to find, so that waits until it could matter.
        if let Some((cost, rows)) = patterns.filter(|_| interior_point < active_set) {
            interior_point += FACTORING * analysis.operations(sizes, &cost.pattern, &rows.pattern);
        }

        let fits = n * (n + rows) <= MOST_ENTRIES && !(patterns.is_some() && n > MOST_SPARSE_VARIABLES);
        if settings.smooth > 0.0 || !fits || interior_point < active_set {
            return Self {
                method: Method::InteriorPoint,
                group_nanoseconds: None,
                nanoseconds: interior_point,
                most_held: 0,
            };
        }
        // Holding `k` constraints takes `k^3 / 10`, and one sparse linear solve a third of a whole path.
        let has_rival = patterns.is_some() && !Restriction::suits(sizes);
        let most_held = (10.0 * interior_point / 3.0).cbrt() as usize;
        let most_held =
            if has_rival && most_held + sizes.equalities < sizes.variables { most_held } else { usize::MAX };
        let plain = dims.soft == 0 && data.matrices().iter().flatten().all(|matrix| matrix.pattern.is_none());
        let group_nanoseconds =
            lockstep::nanoseconds(dims.variables, dims.equalities + dims.sides(), uses > 1)
                .filter(|_| plain && data.parts.Q.is_some());
        Self { method: Method::ActiveSet, group_nanoseconds, nanoseconds: active_set, most_held }
    }

    /// Whether the active-set method is the faster for a derivative that holds these contacts.
    pub fn holds_by_pivots(&self, sizes: Sizes, held: &[Contact]) -> bool {
        let count =
            || held[..sizes.equality_rows().start].iter().filter(|side| **side != Contact::Free).count();
        self.method == Method::ActiveSet && (self.most_held == usize::MAX || count() <= self.most_held)
    }

    /// How many of `count` instances make one thread's piece, and whether they go in lockstep.
    pub fn pieces(&self, count: usize) -> (usize, bool) {
        match self.group_nanoseconds {
            Some(time) if count >= LANES / 2 => (LANES * threads::piece_len(time), true),
            _ => (threads::piece_len(self.nanoseconds as usize), false),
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

/// Nanoseconds to factor once, apply the tables a few times, and hold half the constraints that there is room
/// for. That errs low, because the method is far faster still when few are active.
fn active_set_time(structure: &Structure, uses: usize) -> f64 {
    let sizes = structure.sizes;
    let (n, rows) = (sizes.variables as f64, sizes.rows() as f64);
    let room = sizes.variables.saturating_sub(sizes.equalities) as f64;
    let limited = (sizes.limited().len() - sizes.equalities) as f64;
    let held = 0.5 * room.min(limited);
    let flat = structure.cost.as_ref().map_or(0, |cost| {
        let empty = (0..sizes.variables).filter(|&j| cost.pattern.column(j).is_empty());
        empty.count().saturating_sub(sizes.equalities)
    });
    let pivots = held * held * limited / 15.0 * (1.0 + EXCHANGES * flat as f64 / room.max(1.0));
    300.0 + n * n * (n + rows) / 20.0 / uses as f64 + n * (n + rows) / 4.0 + pivots
}

/// Nanoseconds for a dozen steps, each of a few products and a factorization, without a sparse one's fill.
fn interior_point_time(structure: &Structure) -> f64 {
    let (n, rows) = (structure.sizes.variables as f64, structure.sizes.rows() as f64);
    let stored =
        |sparse: &Option<Gather>, dense| sparse.as_ref().map_or(dense, |s| s.pattern.rows.len() as f64);
    let dense_cost = if structure.cost.is_some() { 0.0 } else { n * n * n / 6.0 };
    let dense_rows = if structure.rows.is_some() { 0.0 } else { n * rows * n.min(rows) / 2.0 };
    let entries = stored(&structure.cost, n * n / 8.0) + stored(&structure.rows, n * rows / 8.0);
    2e4 + 75.0 * (entries + 4.0 * (n + rows)) + dense_cost + dense_rows
}
