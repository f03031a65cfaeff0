//! Sharing a search among threads and over time.
//!
//! Independent *chains* each run *rounds*, every one from a new rounding and four times as long as the one
//! before. So an easy problem ends early, and a hard one spends most of its budget on one slow round.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use karush_core::{Result, interrupt, threads};

use crate::exhaustive::Exhaustive;
use crate::random::{Random, Stream};
use crate::search::{Deadline, Search};

/// The chains that share a fixed amount of work, however many threads there are.
const FIXED_CHAINS: usize = 4;
const GROWTH: u64 = 4;
/// The clock is read after about this many entries of the problem have been visited.
const VISITS_BETWEEN_CHECKS: usize = 1 << 15;
/// The exhaustive search visits this many times the entries that the round before it did.
const PROOF_EFFORT: usize = 16;
/// The chains leave the rest of the time for weighing their results.
const SEARCH_SHARE: f64 = 0.95;
/// The last round leaves the time of this many sweeps for what follows it.
const SPARE_SWEEPS: f64 = 200.0;

/// Runs `chain` several times. `size` is the number of entries that one sweep visits. Between its rounds, the
/// first chain goes on with the `exhaustive` search, whose optimum is also returned if it finishes.
///
/// With a fixed amount of work, the results repeat up to and including the first that is optimal.
pub fn run_chains<Best: Send>(
    search: &Search,
    deadline: Deadline,
    size: usize,
    exhaustive: Option<Exhaustive>,
    chain: impl Fn(&mut Schedule<'_>, &mut Random) -> Result<Best> + Sync,
) -> Result<(Vec<Best>, Option<Vec<bool>>)> {
    let deadline = deadline.share(SEARCH_SHARE);
    let count = if search.sweeps.is_some() { FIXED_CHAINS } else { threads::num_threads() };
    let (mut results, solved) = (Vec::from_iter((0..count).map(|_| None)), AtomicUsize::new(usize::MAX));
    let schedule = |number| Schedule {
        deadline,
        sweeps_left: search.sweeps,
        precedence: if search.sweeps.is_some() { number } else { count },
        number,
        solved: &solved,
        size,
        period: VISITS_BETWEEN_CHECKS.div_ceil(size.max(1)) as u64,
        round: Round::new(1, 0.0),
        exhaustive: None,
        proven: None,
    };
    let mut schedules = Vec::from_iter((0..count).map(schedule));
    schedules[0].exhaustive = exhaustive;
    let run = |(): &mut (), (schedule, result): (&mut Schedule<'_>, &mut Option<Best>)| {
        if schedule.number == 0 || !schedule.is_over() {
            *result = Some(chain(schedule, &mut Stream::Chain(schedule.number).of(search.seed))?);
        }
        Ok(())
    };
    threads::for_each(schedules.iter_mut().zip(&mut results), || (), run)?;
    Ok((results.into_iter().flatten().collect(), schedules[0].proven.take()))
}

/// The budget of one chain.
pub struct Schedule<'a> {
    deadline: Deadline,
    sweeps_left: Option<u64>,
    number: usize,
    /// An optimal answer from a chain with a lower number than this ends this one.
    precedence: usize,
    /// The lowest number of a chain that has an optimal answer.
    solved: &'a AtomicUsize,
    /// The entries that one sweep visits.
    size: usize,
    /// The sweeps between two looks at the clock.
    period: u64,
    round: Round,
    exhaustive: Option<Exhaustive>,
    /// The optimum that it has found.
    proven: Option<Vec<bool>>,
}

/// It ends after its sweeps or its seconds, whichever come first.
struct Round {
    sweeps: u64,
    seconds: f64,
    began: Instant,
    done: u64,
    share_of_time: f64,
}

impl Round {
    fn new(sweeps: u64, seconds: f64) -> Self {
        Self { sweeps, seconds, began: Instant::now(), done: 0, share_of_time: 0.0 }
    }
}

impl Schedule<'_> {
    /// Starts a round, unless the budget is spent.
    pub fn next_round(&mut self) -> Result<bool> {
        if self.is_over() || self.sweeps_left == Some(0) || self.round.sweeps == u64::MAX || self.prove()? {
            return Ok(false);
        }
        let sweeps = self.round.sweeps.saturating_mul(GROWTH);
        // A round takes all that is left, unless one more could follow it and be much longer.
        self.round = if let Some(left) = &mut self.sweeps_left {
            let sweeps = if sweeps > *left / GROWTH { *left } else { sweeps };
            *left -= sweeps;
            Round::new(sweeps, f64::INFINITY)
        } else {
            let pace = self.round.began.elapsed().as_secs_f64() / self.round.sweeps as f64;
            let left = self.deadline.left();
            let last = self.round.done > 0 && pace * sweeps as f64 > left / (2 * GROWTH) as f64;
            let spare = (SPARE_SWEEPS * pace).clamp(0.02 * left, 0.1 * left);
            Round::new(if last { u64::MAX } else { sweeps }, left - spare)
        };
        Ok(true)
    }

    /// Gives the exhaustive search its turn. Returns whether it has finished.
    fn prove(&mut self) -> Result<bool> {
        let Some(mut exhaustive) = self.exhaustive.take() else { return Ok(false) };
        let earned = (self.round.sweeps as usize).saturating_mul(PROOF_EFFORT * self.size);
        let (mut checks_left, mut visited) = (earned / VISITS_BETWEEN_CHECKS, 0);
        self.proven = exhaustive.resume(&mut |visits| {
            visited += visits;
            if visited < VISITS_BETWEEN_CHECKS {
                return Ok(true);
            }
            (checks_left, visited) = (checks_left.saturating_sub(1), 0);
            interrupt::check().map(|()| checks_left > 0 && !self.is_over())
        })?;
        self.exhaustive = Some(exhaustive);
        if self.proven.is_some() {
            self.declare_optimal();
        }
        Ok(self.proven.is_some())
    }

    /// Starts a sweep, unless the round is over. Returns how much of the round is done, from 0 to 1.
    pub fn next_sweep(&mut self) -> Result<Option<f64>> {
        if self.round.done.is_multiple_of(self.period) {
            interrupt::check()?;
            if self.is_over() {
                return Ok(None);
            }
            self.round.share_of_time = self.round.began.elapsed().as_secs_f64() / self.round.seconds;
        }
        let progress = (self.round.done as f64 / self.round.sweeps as f64).max(self.round.share_of_time);
        self.round.done += 1;
        Ok((progress < 1.0).then_some(progress))
    }

    /// The sweeps of this round so far.
    pub fn sweeps_done(&self) -> u64 {
        self.round.done
    }

    /// Ends the search, because this chain has an optimal answer.
    pub fn declare_optimal(&mut self) {
        self.solved.fetch_min(self.number, Ordering::Relaxed);
        self.sweeps_left = Some(0);
    }

    /// Whether the time is up, or another chain has made this one needless.
    pub fn is_over(&self) -> bool {
        self.solved.load(Ordering::Relaxed) < self.precedence || self.deadline.left() == 0.0
    }
}
