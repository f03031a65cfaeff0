//! The dual active-set iteration of Goldfarb and Idnani, on the Gram matrix alone.
//!
//! Stationarity always holds, so the constraints' values follow from the multipliers: `dv = -K dy`. The most
//! violated constraint's multiplier grows until that constraint is met. A member whose multiplier reaches
//! the end of its interval on the way leaves the working set. Indices count from the metric's `range`.

use karush_core::dense::{BLOCK, Vector, vectorized};
use karush_core::{Result, interrupt};

use super::metric::Metric;
use super::root::Curvature;
use super::take_largest;
use super::working_set::WorkingSet;

/// A violation below this share of the distance to be covered is rounding.
const ROUNDING: f64 = 1e-13;
/// In a dependence among constraints, a term below this share of the candidate's is rounding.
const NEGLIGIBLE: f64 = 1e-9;

/// This many constraints are held faster together than one by one.
const WORTH_A_BLOCK: usize = 6;
/// A leap holds one in this many of the violated constraints. With more, many would only have to leave again.
const LEAP_SHARE: usize = 4;

/// The limits of the constraints in the metric's range.
#[derive(Clone, Copy)]
pub struct Limits<'a> {
    pub lower: &'a [f64],
    pub upper: &'a [f64],
    pub penalty: &'a [f64],
}

/// How a run of pivots ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Optimal,
    /// The dual rises without limit along the ray left in `y`.
    Infeasible,
    OutOfSteps,
}

/// A member or candidate: the limit that it is held to, and its multiplier within an interval.
#[derive(Clone, Copy, Debug)]
struct Slot {
    target: f64,
    multiplier: f64,
    /// The part of the multiplier that this run added.
    moved: f64,
    least: f64,
    most: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Pivots {
    /// The constraints' values.
    pub values: Vector,
    /// The multipliers. Those of members are written back when a run ends.
    pub y: Vector,
    /// What the last run added to them. It is summed apart, as it may be below their last digit.
    pub change: Vector,
    /// The steps that may still be taken.
    pub budget: u32,
    /// Whether the last run left a dependent constraint unmet by rounding.
    pub excused: bool,
    /// [`NEGLIGIBLE`], or the noise in the data.
    negligible: f64,
    /// A constraint is violated if its value is outside these. A member never is.
    floor: Vector,
    ceiling: Vector,
    set: WorkingSet,
    slots: Vec<Slot>,
    /// How far each member is from its limit, while they are being restored.
    misses: Vec<f64>,
    /// The part of each member's move that the values had followed by then.
    settled: Vec<f64>,
    /// Constraints that are about to be held.
    newcomers: Vec<usize>,
    newcomer_slots: Vec<Slot>,
}

impl Pivots {
    /// Starts with no members and no multipliers.
    #[inline]
    pub fn reset(&mut self, metric: Metric<'_>, budget: u32, noise: f64) {
        self.slots.clear();
        self.slots.reserve(self.set.reset(metric));
        self.y.reset(metric.normals.range.len(), 0.0);
        (self.budget, self.negligible) = (budget, NEGLIGIBLE.max(noise));
    }

    /// The members, with the limits that they are held to.
    #[inline]
    pub fn held(&self) -> impl Iterator<Item = (usize, f64)> {
        self.set.members.iter().zip(&self.slots).map(|(&j, slot)| (j, slot.target))
    }

    /// Makes constraints members at their upper or lower limits without moving, but for those that are dependent.
    #[inline]
    pub fn hold(
        &mut self,
        metric: Metric<'_>,
        limits: Limits<'_>,
        constraints: impl Iterator<Item = (usize, bool)>,
    ) -> Result<()> {
        self.newcomers.clear();
        self.newcomer_slots.clear();
        for (j, at_upper) in constraints {
            let slot = self.slot(limits, j, at_upper);
            if slot.target.is_finite() {
                self.newcomers.push(j);
                self.newcomer_slots.push(slot);
            }
        }
        let together = if self.newcomers.len() >= WORTH_A_BLOCK {
            self.set.admit_all(metric, &self.newcomers)?
        } else {
            0
        };
        self.slots.extend_from_slice(&self.newcomer_slots[..together]);
        for (&j, &slot) in self.newcomers.iter().zip(&self.newcomer_slots).skip(together) {
            let fall =
                if self.set.len() < metric.root.dimension() { self.set.propose(metric, j) } else { break };
            if fall > 0.0 {
                self.set.fetch(metric, j);
                self.set.admit(j, fall);
                self.slots.push(slot);
            }
        }
        Ok(())
    }

    /// Holds the most violated hard constraints together, for as long as there are many and enough of them stay.
    /// That takes matrix products, where a pivot for each would read the whole working set.
    #[inline]
    fn leap(&mut self, metric: Metric<'_>, limits: Limits<'_>) -> Result<()> {
        while metric.root.dimension() - self.set.len() >= LEAP_SHARE * shortest_leap(self.set.len()) {
            let excess = |j: usize| (self.values[j] - self.ceiling[j]).max(self.floor[j] - self.values[j]);
            let violated = (0..self.y.len()).filter(|&j| excess(j) > 0.0 && limits.penalty[j].is_infinite());
            let mut violated =
                violated.map(|j| (excess(j) * metric.normals.weights[j], j)).collect::<Vec<_>>();
            let (before, room) = (self.set.len(), metric.root.dimension() - self.set.len());
            let count = (violated.len().min(room) / LEAP_SHARE).min(self.budget as usize);
            if count < shortest_leap(before) {
                break;
            }
            let chosen = take_largest(&mut violated, count).map(|j| (j, self.values[j] > self.ceiling[j]));
            self.hold(metric, limits, chosen.collect::<Vec<_>>().into_iter())?;
            for &j in &self.set.members[before..] {
                (self.floor[j], self.ceiling[j]) = (f64::NEG_INFINITY, f64::INFINITY);
            }
            self.budget -= count as u32;
            self.restore(metric, limits)?;
            if self.set.len() < before + count / LEAP_SHARE {
                break;
            }
        }
        Ok(())
    }

    /// Pivots from the current `values` and `y` until no constraint is violated by more than its `slack`.
    /// `distance` is the length of the step that gave the values.
    pub fn run(
        &mut self,
        metric: Metric<'_>,
        limits: Limits<'_>,
        slack: &[f64],
        distance: f64,
    ) -> Result<Outcome> {
        self.excused = false;
        self.open(limits, slack);
        self.restore(metric, limits)?;
        if metric.root.curvature == Curvature::Definite {
            self.leap(metric, limits)?;
        }
        let mut distance = distance;
        let outcome = loop {
            let (candidate, violation) = self.most_violated(&metric.normals.weights);
            // After an overflow the distance is NaN, and no constraint need be violated.
            if violation <= (ROUNDING * distance).max(0.0) {
                break Outcome::Optimal;
            }
            if self.budget == 0 {
                break Outcome::OutOfSteps;
            }
            if self.budget % 64 == 63 {
                interrupt::check()?;
            }
            if !self.enter(metric, limits, candidate) {
                return Ok(Outcome::Infeasible);
            }
            if self.set.members.last() == Some(&candidate) {
                distance = distance.max(violation);
            }
        };
        for (&j, slot) in self.set.members.iter().zip(&self.slots) {
            self.y[j] = slot.multiplier;
            self.change[j] += slot.moved;
        }
        Ok(outcome)
    }

    /// Reads the limits and the members' multipliers.
    #[inline]
    fn open(&mut self, limits: Limits<'_>, slack: &[f64]) {
        let len = self.y.len();
        self.change.reset(len, 0.0);
        self.floor.resize(len);
        self.ceiling.resize(len);
        let (floor, ceiling, y) = (&mut self.floor[..len], &mut self.ceiling[..len], &self.y[..len]);
        let (lower, upper, penalty) = (&limits.lower[..len], &limits.upper[..len], &limits.penalty[..len]);
        let slack = &slack[..len];
        vectorized(
            #[inline(always)]
            || {
                for j in 0..len {
                    let (low, high) = window(lower[j], upper[j], y[j] >= penalty[j]);
                    (floor[j], ceiling[j]) = (low - ROUNDING * slack[j], high + ROUNDING * slack[j]);
                }
            },
        );
        for (&j, slot) in self.set.members.iter().zip(&mut self.slots) {
            (floor[j], ceiling[j]) = (f64::NEG_INFINITY, f64::INFINITY);
            (slot.multiplier, slot.moved) = (y[j], 0.0);
        }
    }

    /// Brings every member to its limit, dropping those whose multipliers do not allow that.
    /// Every member covers the same share of its way at each step, so the values are moved only at the end.
    #[inline]
    fn restore(&mut self, metric: Metric<'_>, limits: Limits<'_>) -> Result<()> {
        self.misses.clear();
        self.misses
            .extend(self.set.members.iter().zip(&self.slots).map(|(&j, slot)| self.values[j] - slot.target));
        self.settled.clear();
        self.settled.extend(self.slots.iter().map(|slot| slot.moved));
        while !self.slots.is_empty() {
            self.set.step.assign(&self.misses);
            self.set.solve();
            let block = self.first_to_block(metric, 1.0);
            self.move_multipliers(block.map_or(1.0, |(_, length)| length));
            let Some((blocked, length)) = block else {
                let moves = self.slots.iter().zip(&self.settled).map(|(slot, settled)| slot.moved - settled);
                self.set.step.iter_mut().zip(moves).for_each(|(step, moved)| *step = moved);
                self.set.move_values(&mut self.values, 1.0, self.slots.len());
                break;
            };
            self.misses.swap_remove(blocked);
            self.misses.iter_mut().for_each(|miss| *miss *= 1.0 - length);
            let moved = self.slots[blocked].moved - self.settled.swap_remove(blocked);
            self.set.move_values_by_one(&mut self.values, moved, blocked);
            self.release(limits, blocked, 1.0);
            if self.slots.len() % 64 == 63 {
                interrupt::check()?;
            }
        }
        Ok(())
    }

    /// Moves the candidate's multiplier until the candidate is met, or pays its penalty in full.
    /// False if neither can happen, with the proof left in `y`.
    #[inline]
    fn enter(&mut self, metric: Metric<'_>, limits: Limits<'_>, candidate: usize) -> bool {
        let above = self.values[candidate] > self.ceiling[candidate];
        let sign = if above { 1.0 } else { -1.0 };
        let slot = self.slot(limits, candidate, above || limits.penalty[candidate].is_finite());
        self.slots.push(slot);
        (self.floor[candidate], self.ceiling[candidate]) = (f64::NEG_INFINITY, f64::INFINITY);
        self.set.fetch(metric, candidate);
        loop {
            self.budget = self.budget.saturating_sub(1);
            let fall = self.set.propose(metric, candidate);
            let full =
                if fall > 0.0 { (self.values[candidate] - slot.target) / fall } else { sign * f64::INFINITY };
            if fall == 0.0 {
                self.clean_dependence(metric, candidate);
            }
            match self.first_to_block(metric, full) {
                Some((blocked, length)) => {
                    self.advance(length);
                    if blocked == self.set.len() {
                        self.settle(limits, candidate, blocked, sign);
                        return true;
                    }
                    self.release(limits, blocked, sign);
                }
                None if fall > 0.0 => {
                    self.advance(full);
                    self.set.admit(candidate, fall);
                    return true;
                }
                None => return self.excuse_or_refute(candidate, sign),
            }
        }
    }

    /// A dependent candidate cannot be met. If it misses only by rounding, it is ignored for this run.
    /// Otherwise the dependence is a Farkas ray, which is left in `y`.
    #[cold]
    fn excuse_or_refute(&mut self, candidate: usize, sign: f64) -> bool {
        let terms = self.slots.iter().zip(self.set.step.iter()).map(|(slot, step)| sign * step * slot.target);
        let (support, size) = terms.fold((0.0, 0.0), |(sum, size), term| (sum + term, size + term.abs()));
        if support >= -self.negligible * size {
            self.excused = true;
            if let Some(slot) = self.slots.pop() {
                self.y[candidate] = slot.multiplier;
                self.change[candidate] += slot.moved;
            }
            return true;
        }
        self.y.fill(0.0);
        for (&j, step) in self.set.members.iter().chain([&candidate]).zip(self.set.step.iter()) {
            self.y[j] = sign * step;
        }
        self.change.copy_from_slice(&self.y);
        false
    }

    /// Zeroes the terms of a dependence that are only rounding, which would otherwise block a long step.
    #[cold]
    fn clean_dependence(&mut self, metric: Metric<'_>, candidate: usize) {
        let weights = &metric.normals.weights;
        for (&j, step) in self.set.members.iter().zip(self.set.step.iter_mut()) {
            if step.abs() * weights[candidate] < self.negligible * weights[j] {
                *step = 0.0;
            }
        }
    }

    /// The slot whose multiplier first reaches the end of its interval within a step of `length`, and when.
    /// Among ties, the one that moves fastest.
    #[inline]
    fn first_to_block(&self, metric: Metric<'_>, length: f64) -> Option<(usize, f64)> {
        let mut first: Option<(usize, f64, f64)> = None;
        for (k, (slot, step)) in self.slots.iter().zip(self.set.step.iter()).enumerate() {
            let end = slot.multiplier + length * step;
            if (end < slot.least) | (end > slot.most) {
                let reach =
                    ((if end < slot.least { slot.least } else { slot.most } - slot.multiplier) / step).abs();
                let speed = self.set.members.get(k).map_or(0.0, |&j| step.abs() / metric.normals.weights[j]);
                if first.is_none_or(|(_, best, fastest)| reach < best || (reach == best && speed > fastest)) {
                    first = Some((k, reach, speed));
                }
            }
        }
        first.map(|(k, reach, _)| (k, reach.copysign(length)))
    }

    #[inline]
    fn advance(&mut self, length: f64) {
        self.move_multipliers(length);
        self.set.move_values(&mut self.values, length, self.slots.len());
    }

    #[inline]
    fn move_multipliers(&mut self, length: f64) {
        for (slot, step) in self.slots.iter_mut().zip(self.set.step.iter()) {
            slot.multiplier = clamp(slot.multiplier + length * step, slot.least, slot.most);
            slot.moved += length * step;
        }
    }

    /// Drops the member in `slot`, which blocked a step of this sign.
    fn release(&mut self, limits: Limits<'_>, slot: usize, sign: f64) {
        let last = self.set.len() - 1;
        self.slots.swap(slot, last);
        self.set.step.swap(slot, last);
        self.settle(limits, self.set.members[slot], last, sign);
        self.set.remove(slot);
    }

    /// Leaves constraint `j` at the end of its interval that its slot ran into, and frees the slot.
    fn settle(&mut self, limits: Limits<'_>, j: usize, slot: usize, sign: f64) {
        let paying = sign * self.set.step[slot] > 0.0 && limits.penalty[j].is_finite();
        self.y[j] = if paying { limits.penalty[j] } else { 0.0 };
        (self.floor[j], self.ceiling[j]) = window(limits.lower[j], limits.upper[j], paying);
        self.change[j] += self.slots.remove(slot).moved;
    }

    #[inline]
    fn slot(&self, limits: Limits<'_>, j: usize, at_upper: bool) -> Slot {
        let (lower, upper, multiplier) = (limits.lower[j], limits.upper[j], self.y[j]);
        let (target, least, most) = match (lower == upper, at_upper) {
            (true, _) => (upper, f64::NEG_INFINITY, f64::INFINITY),
            (false, true) => (upper, 0.0, limits.penalty[j]),
            (false, false) => (lower, f64::NEG_INFINITY, 0.0),
        };
        Slot { target, multiplier, moved: 0.0, least, most }
    }

    /// The constraint that is farthest outside its limits, and how far. NaN counts as within them.
    #[inline]
    fn most_violated(&self, weights: &[f64]) -> (usize, f64) {
        let [values, floor, ceiling, weights] = [&self.values[..], &self.floor, &self.ceiling, weights]
            .map(|v| v[..self.y.len()].as_chunks::<BLOCK>().0);
        let (worst, block) = vectorized(
            #[inline(always)]
            || {
                let (mut worst, mut block) = ([0.0; BLOCK], [0; BLOCK]);
                for k in 0..values.len() {
                    let [value, floor, ceiling, weight] = [values[k], floor[k], ceiling[k], weights[k]];
                    for l in 0..BLOCK {
                        let (above, below) = (value[l] - ceiling[l], floor[l] - value[l]);
                        let distance = weight[l] * if above > below { above } else { below };
                        block[l] = if distance > worst[l] { k } else { block[l] };
                        worst[l] = if distance > worst[l] { distance } else { worst[l] };
                    }
                }
                (worst, block)
            },
        );
        let lane =
            (1..BLOCK).fold(0, |best, l| std::hint::select_unpredictable(worst[l] > worst[best], l, best));
        (block[lane] * BLOCK + lane, worst[lane])
    }
}

/// The fewest constraints that are worth a leap. Pivots get slow once the members' rows leave the cache.
fn shortest_leap(members: usize) -> usize {
    if members < 192 { 24 } else { WORTH_A_BLOCK }
}

/// The values that agree with a multiplier at rest: its limits, or past them if it is paying its penalty.
#[inline(always)]
fn window(lower: f64, upper: f64, paying: bool) -> (f64, f64) {
    if paying { (upper, f64::INFINITY) } else { (lower, upper) }
}

/// Unlike `f64::clamp`, it never panics.
#[inline(always)]
pub fn clamp(value: f64, least: f64, most: f64) -> f64 {
    let raised = if value < least { least } else { value };
    if raised > most { most } else { raised }
}
