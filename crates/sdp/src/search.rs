//! What MaxCut and MAXSAT share: their options, their answer, and when a bound proves it optimal.

use std::time::{Duration, Instant};

use karush_core::{Result, require};

use crate::Relaxation;
use crate::mixing::check_rank;

/// The most vertices of a graph, or variables of a formula.
pub const MAX_VARIABLES: usize = 1 << 24;
/// The most edges of a graph, or clauses and literals of a formula.
pub const MAX_TERMS: usize = 1 << 28;
/// The largest weight. Sums of such weights, and their squares, stay finite.
pub const MAX_WEIGHT: f64 = 1e100;

/// How long to search. With neither limit, the time limit is [`Search::DEFAULT_SECONDS`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Search {
    /// Seconds for the whole call.
    pub time_limit: Option<f64>,
    /// A fixed amount of work: each of four chains passes this many times over the variables.
    /// Without a time limit, the answer then repeats exactly. Zero leaves plain rounding.
    pub sweeps: Option<u64>,
    /// Seeds all that is random.
    pub seed: u64,
    /// The length of the relaxation's vectors. By default `sqrt(2 n)`, but at most 32.
    pub rank: Option<usize>,
}

impl Search {
    /// The time limit if no limit is given.
    pub const DEFAULT_SECONDS: f64 = 2.0;

    /// Checks the options, and starts the clock.
    pub(crate) fn start(&self) -> Result<Deadline> {
        self.rank.map_or(Ok(()), check_rank)?;
        let Some(seconds) = self.time_limit.or(self.sweeps.is_none().then_some(Self::DEFAULT_SECONDS)) else {
            return Ok(Deadline(None));
        };
        require!((0.0..=1e9).contains(&seconds), "time_limit must be from 0 to 1e9 seconds, not {seconds}");
        Ok(Deadline(Some(Instant::now() + Duration::from_secs_f64(seconds))))
    }
}

/// When some work must end, if ever.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    /// The seconds that are left. Infinite without a deadline.
    pub fn left(self) -> f64 {
        self.0.map_or(f64::INFINITY, |end| end.saturating_duration_since(Instant::now()).as_secs_f64())
    }

    /// The deadline of a stage that may take this share of the time that is left.
    pub fn share(self, share: f64) -> Self {
        Self(self.0.map(|_| Instant::now() + Duration::from_secs_f64(share * self.left())))
    }
}

/// The best assignment that was found, and a limit on how good any can be.
#[derive(Clone, Debug)]
pub struct Answer {
    /// The side of each vertex, or the truth of each variable.
    pub assignment: Vec<bool>,
    /// The weight of the cut, or of the falsified clauses, recomputed from the assignment.
    /// It is infinite if a hard clause is falsified.
    pub value: f64,
    /// Proven: no cut is heavier, or no assignment falsifies less.
    pub bound: f64,
    /// Whether the bound leaves no room for a better value.
    pub optimal: bool,
    /// How many hard clauses the assignment falsifies.
    pub violated: usize,
    /// The relaxation from which the search started.
    pub relaxation: Relaxation,
}

impl Answer {
    /// Whether every hard clause holds. A cut has none.
    pub fn ok(&self) -> bool {
        self.violated == 0
    }
}
