//! One instance, from one start after another until it is solved.

use karush_convex::kkt::largest;
use karush_core::{Result, Status};
use karush_expr::Instances;

use crate::Options;
use crate::answer::Answer;
use crate::doubt::{Examiner, Scrutiny};
use crate::feasibility::{Goal, Outcome};
use crate::interior::{Depth, Ending, Interior, Pace};
use crate::model::Model;
use crate::warm::{Guess, Guesses};
use crate::wells::Wells;
use crate::workspace::Workspace;

/// The most Newton steps on the active constraints of a guess.
const WARM_STEPS: u32 = 10;
/// The most moves from one well to a deeper one.
const HOPS: usize = 2;
/// How far inside a run starts: from a guess with multipliers, from one without, and in another well.
const NEAR_BOTH: Depth = Depth { gap: 1e-3, weight: 1e-4 };
const NEAR_POINT: Depth = Depth { gap: 1e-3, weight: 1e-3 };
const OTHER_WELL: Depth = Depth { gap: 1e-2, weight: 1e-2 };
/// A solution below this share of the variables' unit is found again at its own scale, up to so many times.
const TINY: f64 = 1e-4;
const ZOOMS: usize = 3;

/// A start, disturbed by `share` of each variable's size, which is at least `unit`.
#[derive(Clone, Copy)]
struct Attempt {
    share: f64,
    unit: f64,
    /// Of the barrier.
    weight: f64,
    pace: Pace,
}

impl Attempt {
    const fn careful(share: f64, unit: f64, weight: f64) -> Self {
        Self { share, unit, weight, pace: Pace::Careful }
    }
}

/// The runs from the family's start. Far from it a function may be flat from underflow alone, so no doubtful
/// answer counts there.
const COLD: [Attempt; 9] = [
    Attempt { share: 0.0, unit: 1.0, weight: 1e-2, pace: Pace::Fast },
    Attempt::careful(0.0, 1.0, 1e-1),
    Attempt::careful(0.05, 1.0, 1e-2),
    Attempt::careful(-0.05, 1.0, 1e-2),
    Attempt::careful(1.0, 1.0, 1e-1),
    Attempt::careful(-4.0, 1.0, 1e-1),
    Attempt { share: 1.0, unit: 30.0, weight: 1e-1, pace: Pace::Fast },
    Attempt { share: -1.0, unit: 1e3, weight: 1e-1, pace: Pace::Fast },
    Attempt { share: 1.0, unit: 1e6, weight: 1e-1, pace: Pace::Fast },
];
/// The runs around a doubtful answer, in pairs. A heavy barrier would push the near ones back.
const AROUND: [[Attempt; 2]; 2] = [
    [Attempt::careful(0.05, 1.0, 1e-6), Attempt::careful(-0.05, 1.0, 1e-6)],
    [Attempt::careful(1.0, 1.0, 1e-1), Attempt::careful(-4.0, 1.0, 1e-1)],
];

/// One thread's solver.
pub struct Attempts<'f> {
    space: Workspace<'f>,
    interior: Interior,
    examiner: Examiner,
    wells: Option<Wells>,
    /// Where the next run starts.
    start: Answer,
    max_iter: Option<u32>,
}

impl<'f> Attempts<'f> {
    pub fn new(model: Model<'f>, options: &Options) -> Self {
        let (interior, start) = (Interior::new(&model), Answer::new(model.family, ""));
        let wells = (model.plan.separable && model.family.has_objective()).then(|| Wells::new(&model));
        let (examiner, space) = (Examiner::new(&model), Workspace::new(model, options));
        Self { space, interior, examiner, wells, start, max_iter: options.max_iter }
    }

    pub fn solve(&mut self, instances: &Instances, guesses: &Guesses, instance: usize) -> Result<Answer> {
        if instances.nan_in(instance).is_some() {
            return Ok(Answer { status: Status::Invalid, ..Answer::new(instances.family(), "") });
        }
        self.space.load(instances, instance);
        let warm = match guesses.read(instances, instance, &mut self.start) {
            Guess::None => None,
            Guess::PointAndMultipliers => self.resume(NEAR_BOTH)?,
            Guess::Point => self.run_if_solved(NEAR_POINT)?,
        };
        let (cold, answer) = (warm.is_none(), warm.map_or_else(|| self.cold(), Ok)?);
        let answer = self.zoom(answer)?;
        Ok(Answer { iterations: self.space.iterations, cold, ..answer })
    }

    /// From a guess of both the point and the multipliers.
    fn resume(&mut self, depth: Depth) -> Result<Option<Answer>> {
        self.polish()?.map_or_else(|| self.run_if_solved(depth), |answer| Ok(Some(answer)))
    }

    /// By Newton steps on the constraints that the guess marks as active.
    fn polish(&mut self) -> Result<Option<Answer>> {
        self.allow(Pace::Fast);
        let (active, space) = (&mut self.interior.active, &mut self.space);
        active.answer.copy_from(&self.start);
        let is_solved = space.model.family.has_objective()
            && active.solve(space, WARM_STEPS)?
            && active.needs_no_idle_constraint(space)?
            && !self.examiner.doubts(space, &active.answer, Scrutiny::Quick)?;
        Ok(is_solved.then(|| Answer { status: Status::Solved, ..active.answer.clone() }))
    }

    /// From the family's start.
    fn cold(&mut self) -> Result<Answer> {
        let (family, mut infeasible, mut defined) = (self.space.model.family, 0, false);
        for attempt in COLD {
            let is_far = attempt.unit > 1.0;
            // More care would reach the same least violation, and three of them are not a matter of scale.
            if (attempt.share == 0.0 && infeasible > 0) || (is_far && (!defined || infeasible > 2)) {
                continue;
            }
            let (ending, answer) = self.attempt(None, attempt)?;
            match ending {
                Ending::Solved if is_far && self.underflows(&answer)? => {}
                Ending::Solved => return self.improve(answer),
                Ending::Doubtful if !is_far => return self.escape(answer),
                Ending::Unbounded => return Ok(self.failure(Status::Unbounded)),
                Ending::Infeasible if family.has_linear_constraints() => {
                    return Ok(self.failure(Status::Infeasible));
                }
                Ending::Infeasible => infeasible += 1,
                Ending::Doubtful | Ending::Undefined | Ending::Stalled => {}
            }
            defined |= ending != Ending::Undefined;
        }
        Ok(self.failure(match infeasible > 1 && self.space.lowest == f64::INFINITY {
            true => Status::Infeasible,
            false if defined => Status::NotConverged,
            false => Status::Invalid,
        }))
    }

    /// Whether some constraint has neither a value nor a slope at `answer`, and so may only seem to hold.
    fn underflows(&mut self, answer: &Answer) -> Result<bool> {
        let (Workspace { model, units, .. }, scratch) = (&mut self.space, &mut self.start);
        model.move_to(&answer.y);
        model.linearize(&answer.multipliers, &mut scratch.y)?;
        model.algebra.apply_sizes(&units.sizes, &mut scratch.multipliers);
        let mut rows = model.constraints.iter().zip(&scratch.multipliers);
        Ok(rows.any(|(value, reach)| value.abs() + reach < f64::MIN_POSITIVE))
    }

    /// From around a doubtful answer. The best stands if runs met feasible points, and none that was lower.
    fn escape(&mut self, mut best: Answer) -> Result<Answer> {
        let Workspace { units, tol, lowest, .. } = &mut self.space;
        let margin = 10.0 * *tol * (units.cost + units.pull(&best.multipliers));
        *lowest = f64::INFINITY;
        for pair in AROUND {
            let (centre, mut converged) = (best.clone(), true);
            for attempt in pair {
                match self.attempt(Some(&centre), attempt)? {
                    (Ending::Unbounded, _) => return Ok(self.failure(Status::Unbounded)),
                    (Ending::Solved, other) if other.objective <= best.objective => {
                        return self.improve(other);
                    }
                    (Ending::Solved | Ending::Doubtful, other) => {
                        self.space.lowest = self.space.lowest.min(other.objective);
                        best = if other.objective <= best.objective { other } else { best };
                    }
                    _ => converged = false,
                }
            }
            if converged && best.objective >= centre.objective - margin {
                break;
            }
        }
        let stands = (best.objective - margin..f64::INFINITY).contains(&self.space.lowest);
        Ok(if stands { best } else { self.failure(Status::NotConverged) })
    }

    /// Runs from near `centre`, or else near the family's start.
    fn attempt(&mut self, centre: Option<&Answer>, attempt: Attempt) -> Result<(Ending, Answer)> {
        let (Workspace { model, units, .. }, start) = (&mut self.space, &mut self.start);
        match centre {
            Some(centre) => start.y.copy_from_slice(&centre.y),
            None => model.algebra.start(&mut start.y),
        }
        model.family.project(&mut start.y);
        units.least = attempt.unit;
        if attempt.share != 0.0 {
            units.disturb(model, &mut start.y, attempt.share);
        }
        start.multipliers.fill(0.0);
        start.bound_multipliers.fill(0.0);
        self.run(Depth { gap: 1e-2, weight: attempt.weight }, attempt.pace, Scrutiny::Thorough)
    }

    /// Solves again where all variables are far smaller than their unit, which hides their errors. If that
    /// fails the answer is zero but for rounding, and stands.
    fn zoom(&mut self, mut answer: Answer) -> Result<Answer> {
        for _ in 0..ZOOMS {
            let (size, units) = (largest(&answer.y), &mut self.space.units);
            if answer.status != Status::Solved || !(1e-40..TINY * units.least.min(1.0)).contains(&size) {
                break;
            }
            units.least = size;
            self.start.copy_from(&answer);
            let closer = match self.polish()? {
                Some(closer) => closer,
                None => match self.run(NEAR_BOTH, Pace::Fast, Scrutiny::Quick)? {
                    (Ending::Solved | Ending::Doubtful, closer) => closer,
                    _ => break,
                },
            };
            answer = Answer { method: answer.method, ..closer };
        }
        Ok(answer)
    }

    /// Moves on to deeper wells, if the family is separable and shows any.
    fn improve(&mut self, mut best: Answer) -> Result<Answer> {
        for _ in 0..HOPS {
            let Some(wells) = &mut self.wells else { break };
            if !wells.find(&mut self.space, &best, &mut self.start)? {
                break;
            }
            match self.resume(OTHER_WELL)? {
                Some(other) if other.objective < best.objective => {
                    best = Answer { method: best.method, ..other }
                }
                _ => break,
            }
        }
        Ok(best)
    }

    fn run_if_solved(&mut self, depth: Depth) -> Result<Option<Answer>> {
        let (ending, answer) = self.run(depth, Pace::Fast, Scrutiny::Quick)?;
        Ok((ending == Ending::Solved).then_some(answer))
    }

    /// Runs from `start`. The answer counts only if the run ends solved or doubtful.
    fn run(&mut self, depth: Depth, pace: Pace, scrutiny: Scrutiny) -> Result<(Ending, Answer)> {
        self.allow(pace);
        let (space, interior) = (&mut self.space, &mut self.interior);
        let ending = match space.model.family.has_objective() {
            true => match interior.run(space, &self.start, depth, pace)? {
                Ending::Solved if self.examiner.doubts(space, &interior.answer, scrutiny)? => {
                    Ending::Doubtful
                }
                ending => ending,
            },
            false => self.find_root(pace)?,
        };
        Ok((ending, Answer { status: Status::Solved, ..self.last_answer().clone() }))
    }

    fn allow(&mut self, pace: Pace) {
        let steps = self.max_iter.unwrap_or(if pace == Pace::Fast { 200 } else { 1000 });
        self.space.limit = self.space.iterations.saturating_add(steps);
    }

    fn find_root(&mut self, pace: Pace) -> Result<Ending> {
        let (Workspace { model, units, .. }, root) = (&mut self.space, &mut self.interior.feasibility);
        root.is_cautious = pace == Pace::Careful;
        root.answer.y.copy_from_slice(&self.start.y);
        model.family.project(&mut root.answer.y);
        if !units.survey(model, &root.answer.y, &root.answer.multipliers, &mut self.start.y)? {
            return Ok(Ending::Undefined);
        }
        Ok(match root.solve(&mut self.space, Goal::Root)? {
            Outcome::Reached => Ending::Solved,
            Outcome::Infeasible => Ending::Infeasible,
            Outcome::Stalled => Ending::Stalled,
        })
    }

    fn last_answer(&self) -> &Answer {
        let interior = &self.interior;
        if self.space.model.family.has_objective() { &interior.answer } else { &interior.feasibility.answer }
    }

    fn failure(&self, status: Status) -> Answer {
        Answer { status, ..Answer::new(self.space.model.family, self.last_answer().method) }
    }
}
