//! Local search from rounded points. Each round anneals, and then goes on by clause weighting.
//!
//! Annealing is the better on formulas with many conflicts. Weighting, which raises the penalties of
//! clauses that stay falsified, is the better at meeting hard clauses and on nearly satisfiable formulas.

use karush_core::Result;
use rand::RngExt;

use super::state::{Clauses, Loss, Set, State, UNIT};
use crate::random::{Random, Tolerances};
use crate::relaxation::Relaxation;
use crate::schedule::Schedule;
use crate::weights::quantile;

/// The share of a round that anneals.
const ANNEALING: f64 = 0.4;
/// Its first and last temperatures, relative to the heavier and the lighter clauses.
const HOT: f64 = 0.6;
const COLD: f64 = 0.15;
/// A greedy step takes the best of this many variables.
const SAMPLE: usize = 32;
/// Added penalties fall one step after this many local minima that meet the hard clauses.
const MEMORY: u32 = 10;
/// If more soft clauses are falsified than a few, each is raised by less, so that their ratios last.
const FEW: i64 = 4;
const MANY: i64 = 48;
/// No penalty grows past this, so that their sums cannot overflow.
const HEAVIEST: i64 = UNIT << 10;

/// The best assignment of one chain, and its loss.
pub fn chain(
    clauses: &Clauses<'_>,
    relaxation: &Relaxation,
    schedule: &mut Schedule<'_>,
    random: &mut Random,
) -> Result<(Loss, Vec<bool>)> {
    let rounded = |random: &mut Random| {
        State::new(clauses, relaxation.split(random).iter().map(|signs| signs[0] > 0).collect())
    };
    let (annealing, mut state) = (Annealing::new(clauses, random), rounded(random));
    let mut best = state.best.clone();

    while best.0 > clauses.goal && schedule.next_round()? {
        let mut weighting = Weighting::new(clauses);
        while let Some(progress) = schedule.next_sweep()?.filter(|_| !state.is_optimal()) {
            if progress < ANNEALING {
                annealing.sweep(&mut state, progress / ANNEALING, random);
            } else {
                weighting.sweep(&mut state, random);
            }
        }
        if state.best.0 < best.0 {
            best.clone_from(&state.best);
        }
        if !schedule.is_over() {
            state = rounded(random);
        }
    }
    if best.0 <= clauses.goal {
        schedule.declare_optimal();
    }
    Ok(best)
}

struct Annealing {
    tolerances: Tolerances,
    hot: f64,
    cold: f64,
}

impl Annealing {
    fn new(clauses: &Clauses<'_>, random: &mut Random) -> Self {
        let soft = clauses.all.iter().filter(|clause| clause.cost.is_some());
        let mut penalties = Vec::from_iter(soft.map(|clause| clause.plain as f64));
        let [light, heavy] = [0.2, 0.8].map(|share| quantile(&mut penalties, share).unwrap_or(UNIT as f64));
        Self { tolerances: Tolerances::new(random), hot: HOT * heavy, cold: COLD * light }
    }

    /// Offers every variable a flip, by Metropolis's rule.
    fn sweep(&self, state: &mut State<'_>, progress: f64, random: &mut Random) {
        let temperature = (self.hot * (self.cold / self.hot).powf(progress)) as f32;
        for variable in 0..state.gains.len() {
            let [tolerance] = self.tolerances.draw(random);
            if -state.gains[variable] as f32 <= temperature * tolerance {
                state.flip(variable);
            }
        }
    }
}

struct Weighting {
    /// The step at which each variable last flipped. Ties go to the one that has rested longest.
    flipped: Vec<u64>,
    step: u64,
    /// The clauses whose penalty is above their plain one.
    raised: Set,
    minima: u32,
}

impl Weighting {
    fn new(clauses: &Clauses<'_>) -> Self {
        Self { flipped: vec![0; clauses.variables], step: 0, raised: Set::new(clauses.all.len()), minima: 0 }
    }

    /// Takes about as long as a sweep of annealing.
    fn sweep(&mut self, state: &mut State<'_>, random: &mut Random) {
        const WORK_PER_FLIP: usize = 8;
        let mut work = 0;
        while work < state.gains.len() && !state.is_optimal() {
            let Some(variable) = self.greedy(state, random).or_else(|| {
                work += self.reweigh(state) / WORK_PER_FLIP;
                self.repair(state, random)
            }) else {
                return;
            };
            state.flip(variable);
            (self.step, work) = (self.step + 1, work + WORK_PER_FLIP);
            self.flipped[variable] = self.step;
        }
    }

    fn merit(&self, state: &State<'_>, variable: usize) -> (i64, u64) {
        (state.gains[variable], self.step - self.flipped[variable])
    }

    /// A variable whose flip gains, if there is one.
    fn greedy(&self, state: &mut State<'_>, random: &mut Random) -> Option<usize> {
        let (mut best, mut seen) = (None, 0);
        while seen < SAMPLE.min(state.promising.members.len()) {
            let members = &state.promising.members;
            let variable = members
                [if members.len() > SAMPLE { random.random_range(0..members.len()) } else { seen }]
                as usize;
            if state.gains[variable] > 0 {
                (best, seen) = (best.max(Some((self.merit(state, variable), variable))), seen + 1);
            } else {
                state.promising.remove(variable);
            }
        }
        best.map(|(_, variable)| variable)
    }

    /// The best variable of a random falsified clause, which is hard if any is.
    fn repair(&self, state: &State<'_>, random: &mut Random) -> Option<usize> {
        let falsified = Self::falsified(state);
        let clause = falsified.get(random.random_range(0..falsified.len().max(1)))?;
        let variables = state.clauses.all[*clause as usize].literals.iter().map(|literal| literal.variable());
        variables.max_by_key(|&variable| self.merit(state, variable))
    }

    fn falsified<'s>(state: &'s State<'_>) -> &'s [u32] {
        if state.hard.members.is_empty() { &state.soft.members } else { &state.hard.members }
    }

    /// Raises the penalties of the falsified clauses, and now and then lowers the raised ones.
    /// Returns how many clauses it visited.
    fn reweigh(&mut self, state: &mut State<'_>) -> usize {
        let (all, mut visited) = (&state.clauses.all, Self::falsified(state).len());
        let many = (state.soft.members.len() as i64).clamp(FEW, MANY);
        let step = |clause: usize| all[clause].cost.map_or(UNIT, |_| (all[clause].plain * FEW / many).max(1));
        for place in 0..visited {
            let clause = Self::falsified(state)[place] as usize;
            if state.penalty(clause) < HEAVIEST {
                state.penalize(clause, step(clause));
                self.raised.insert(clause);
            }
        }
        self.minima += u32::from(state.hard.members.is_empty());
        if self.minima == MEMORY {
            (self.minima, visited) = (0, visited + self.raised.members.len());
            for place in (0..self.raised.members.len()).rev() {
                let clause = self.raised.members[place] as usize;
                state.penalize(clause, -step(clause).min(state.penalty(clause) - all[clause].plain));
                if state.penalty(clause) == all[clause].plain {
                    self.raised.remove(clause);
                }
            }
        }
        visited
    }
}
