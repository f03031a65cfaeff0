//! The race among starts for the exact solver, on instances held out. Its own start runs too.

use karush_core::{Error, Result, Solution, Status};
use karush_expr::{Instances, Probe};
use karush_nonlinear::Finished;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::course::Course;
use crate::labels::Label;
use crate::learn::School;
use crate::probing::move_to_start;
use crate::solver::finish_from;
use crate::statistics::mean;
use crate::timing::{lenient, timed};
use crate::{Method, PrimalDual, Solver, WarmStart};

/// A start must take at most this share of the leader's time to take the lead.
const CLEAR_LEAD: f64 = 0.9;
/// By what share of its range the mean objective may be worse than a cold solve's, and still count as no worse.
const SAME_OBJECTIVE: f64 = 3e-4;
/// The most instances in the race are as many as a cold solve gets through in this time.
const HEAT_SECONDS: f64 = 0.5;

/// How one start did in the race.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entrant {
    /// A method's name, or `cold`.
    pub start: String,
    /// The time to a certified answer, per instance.
    pub seconds: f64,
    /// By how much its mean objective is above a cold solve's, as a share of the objective's range.
    pub excess: f64,
    /// Whether it solved every instance, and to an objective no worse than a cold solve's.
    pub qualified: bool,
}

/// Each method, with the share of the time limit by which its training ends.
fn candidates() -> [(Method, f64); 2] {
    [(Method::WarmStart(WarmStart::default()), 0.65), (Method::PrimalDual(PrimalDual::default()), 0.92)]
}

/// Trains the methods that could win, and returns the fastest. If a cold start wins, the solver is marked so.
/// A method that cannot be trained is passed over, unless none can.
pub fn run(school: &mut School) -> Result<Solver> {
    let heat = Heat::new(school)?;
    let mut race =
        vec![Entrant { start: "cold".into(), seconds: heat.cold_seconds, excess: 0.0, qualified: true }];
    let (mut lead, mut fastest, mut has_winner, mut first_fault) =
        (heat.cold_seconds, f64::INFINITY, false, None);
    for (method, share) in candidates() {
        let rival = (race.len() > 1).then_some(CLEAR_LEAD * lead);
        let solver = match heat.train(school, &method, share, rival)? {
            Outcome::Trained(solver) => *solver,
            Outcome::Outrun => continue,
            Outcome::Unfit(fault) => {
                first_fault.get_or_insert(fault);
                continue;
            }
        };
        let entrant = heat.enter(&solver)?;
        let leads = entrant.qualified && entrant.seconds <= CLEAR_LEAD * lead;
        if leads {
            (lead, has_winner) = (entrant.seconds, true);
        }
        if leads || (!has_winner && entrant.seconds < fastest) {
            (fastest, school.best) = (entrant.seconds, Some(solver));
        }
        race.push(entrant);
        if let Some(best) = &mut school.best {
            (best.record.race, best.record.starts_cold) = (race.clone(), !has_winner);
        }
    }
    match first_fault {
        Some(fault) if race.len() == 1 => Err(fault),
        _ => Ok(school.best.take().expect("a method has entered")),
    }
}

/// What came of a candidate.
enum Outcome {
    Trained(Box<Solver>),
    /// It could not win, or there is no time left for it.
    Outrun,
    /// It does not suit the family, or it diverged.
    Unfit(Error),
}

/// The instances of the race, and how a cold solve does on them.
struct Heat<'a> {
    instances: Instances<'a>,
    cold: Solution,
    cold_seconds: f64,
    /// The time per instance from the solutions themselves, which no start can beat.
    least_seconds: f64,
    /// How far the objective moves: from the start to the solution, or from instance to instance.
    range: f64,
}

impl<'a> Heat<'a> {
    fn new(school: &School<'a>) -> Result<Self> {
        let Course { instances: all, validation, labels, .. } = school.course;
        let labels = labels.as_ref().expect("a race has labels");
        let cold =
            |instances: &Instances| timed(instances, || karush_nonlinear::solve(instances, &lenient()));
        let (_, seconds) = cold(&all.select(&validation[..validation.len().min(4)]))?;
        let solved = &validation[..validation.len().min(((HEAT_SECONDS / seconds) as usize).max(8))];
        // A prediction only delays an instance that has no solution, so those take part in their proportion.
        let unsolved = (solved.len() * labels.unsolved.len() / labels.solved.len()).min(solved.len());
        let instances = all.select(&[solved, &labels.unsolved[..unsolved]].concat());
        let (cold, cold_seconds) = cold(&instances)?;

        let mut rows = Label::rows(solved.iter().map(|&instance| labels.of(instance)));
        let shape = (instances.count(), rows.len() / solved.len());
        rows.resize(shape.0 * shape.1, f64::NAN);
        let solutions = Array2::from_shape_vec(shape, rows).expect("a row for each instance").into_dyn();
        let (_, least_seconds) = timed(&instances, || finish_from(&instances, &solutions, &lenient()))?;
        Ok(Self { range: objective_range(&instances, &cold), instances, cold, cold_seconds, least_seconds })
    }

    /// Trains by `method` until `share` of the time has passed. If there is a `rival` time, it must be able to
    /// beat that with perfect predictions.
    fn train(&self, school: &mut School, method: &Method, share: f64, rival: Option<f64>) -> Result<Outcome> {
        if rival.is_some() && school.time_used() >= share {
            return Ok(Outcome::Outrun);
        }
        let progress =
            match method.recipe().check(self.instances.family()).and_then(|()| school.progress(method)) {
                Err(fault @ (Error::Input(_) | Error::Numerical(_))) => return Ok(Outcome::Unfit(fault)),
                outcome => outcome?,
            };
        if let Some(rival) = rival {
            let untrained = school.solver(method, &progress);
            if timed(&self.instances, || untrained.guesses(&self.instances))?.1 + self.least_seconds >= rival
            {
                return Ok(Outcome::Outrun);
            }
        }
        match school.train(method, share) {
            Err(fault @ Error::Numerical(_)) => Ok(Outcome::Unfit(fault)),
            outcome => Ok(Outcome::Trained(Box::new(outcome?))),
        }
    }

    fn enter(&self, solver: &Solver) -> Result<Entrant> {
        let (Finished { solution, .. }, seconds) =
            timed(&self.instances, || solver.finish(&self.instances, &lenient()))?;
        let rises = solution.value.iter().zip(&self.cold.value).map(|(own, cold)| own - cold);
        let excess = mean(rises.filter(|rise| rise.is_finite())) / self.range;
        let mut statuses = solution.status.iter().zip(&self.cold.status);
        let solved = statuses.all(|(own, cold)| *own == Status::Solved || *cold != Status::Solved);
        Ok(Entrant {
            start: solver.method.name().into(),
            seconds,
            excess,
            qualified: solved && excess <= SAME_OBJECTIVE,
        })
    }
}

/// It moves with the objective's scale, and not with its offset.
fn objective_range(instances: &Instances, cold: &Solution) -> f64 {
    let mut probe = Probe::new(instances.family());
    let optima = || cold.value.iter().copied().filter(|value| value.is_finite());
    let falls = cold.value.iter().enumerate().map(|(instance, optimum)| {
        move_to_start(&mut probe, instances, &[instance]);
        (probe.objective().lane(0)[0] - optimum).abs()
    });
    let (fall, centre) = (mean(falls.filter(|fall| fall.is_finite())), mean(optima()));
    let range = fall.max(mean(optima().map(|optimum| (optimum - centre).abs())));
    if range > 0.0 { range } else { 1.0 }
}
