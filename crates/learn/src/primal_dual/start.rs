//! Where the iteration starts. A descent ends in the nearest well, and no gradient points to a deeper one. So
//! one variable at a time is thrown far from the mean solution, and the start follows if the iteration then
//! ends lower on the whole. This needs no labels either.

use karush_core::{Result, threads};
use rand::seq::SliceRandom;

use super::scales::Scales;
use super::sizes::zero_weights;
use super::walk::Iteration;
use crate::course::{Course, Draw};
use crate::statistics::mean;

/// The steps of a trial. The iteration is untrained, and must come close to its end.
const STEPS: usize = 80;
/// How far a variable is thrown, as multiples of the typical way from the start to the solution.
const THROWS: [f64; 4] = [-6.0, -3.5, 3.5, 6.0];
/// The instances that each throw is tried on, and those that confirm one.
const TRIED: usize = 4;
const CONFIRMING: usize = 32;
/// The most sweeps over the variables, and the most throws that are followed up in each.
const SWEEPS: usize = 4;
const FOLLOWED: usize = 8;
/// A change in the mean merit counts if it is this share of its fall from the start.
const NOTICED: f64 = 2e-4;

/// Means over the instances of a trial.
#[derive(Clone, Default)]
struct Outcome {
    /// The objective at the start. At the end, the Lagrangian, which errs only to second order, plus the residuals.
    merits: [f64; 2],
    /// From the first point to the last.
    travel: Vec<f64>,
}

struct Search<'a> {
    course: &'a Course<'a>,
    iteration: Iteration<'a>,
    chosen: Vec<usize>,
}

/// The shift from the family's start.
pub fn search(course: &Course, scales: &Scales) -> Result<Vec<f64>> {
    let family = course.family();
    let iteration = Iteration::new(family, scales, &zero_weights(scales, STEPS));
    let search =
        Search { course, iteration, chosen: course.queue(0).take(family.lanes(CONFIRMING)).collect() };
    let mut shift = vec![0.0; family.variables()];
    let mut best = search.trial(&shift, CONFIRMING)?;
    let noticed = NOTICED * (best.merits[0] - best.merits[1]).abs();
    let way = mean(best.travel.iter().map(|travel| travel * travel)).sqrt();
    let mut throws: Vec<_> = (0..shift.len()).flat_map(|j| THROWS.map(|throw| (j, throw * way))).collect();
    let mut rng = course.rng(Draw::Weights);
    for sweep in 0..=SWEEPS {
        let centre: Vec<_> = shift.iter().zip(&best.travel).map(|(shift, travel)| shift + travel).collect();
        let centred = search.trial(&centre, CONFIRMING)?;
        if centred.merits[1] <= best.merits[1] + noticed {
            (shift, best) = (centre, centred);
        }
        if sweep == SWEEPS {
            break;
        }
        // A family whose graph is large gets fewer throws.
        let (count, before) = (family.lanes(throws.len()), best.merits[1]);
        for (j, throw) in search.promising(&shift, throws.partial_shuffle(&mut rng, count).0, noticed)? {
            let moved = thrown(&shift, j, throw);
            let outcome = search.trial(&moved, CONFIRMING)?;
            if outcome.merits[1] < best.merits[1] - noticed {
                (shift, best) = (moved, outcome);
            }
        }
        if best.merits[1] >= before || before.is_nan() {
            break;
        }
    }
    Ok(shift)
}

fn thrown(shift: &[f64], variable: usize, throw: f64) -> Vec<f64> {
    let mut moved = shift.to_vec();
    moved[variable] += throw;
    moved
}

impl Search<'_> {
    /// The throws that end lowest on a few instances, best first.
    fn promising(&self, shift: &[f64], throws: &[(usize, f64)], noticed: f64) -> Result<Vec<(usize, f64)>> {
        let mut ends: Vec<_> = throws.iter().map(|&throw| (f64::NAN, throw)).collect();
        threads::for_each(
            ends.iter_mut(),
            || (),
            |(), (merit, (j, throw))| {
                *merit = self.trial(&thrown(shift, *j, *throw), TRIED)?.merits[1];
                Ok(())
            },
        )?;
        let unthrown = self.trial(shift, TRIED)?.merits[1];
        ends.retain(|(merit, _)| *merit < unthrown - noticed);
        ends.sort_by(|a, b| a.0.total_cmp(&b.0));
        Ok(ends.into_iter().take(FOLLOWED).map(|(_, throw)| throw).collect())
    }

    fn trial(&self, shift: &[f64], instances: usize) -> Result<Outcome> {
        let (piece, variables) = (&self.chosen[..self.chosen.len().min(instances)], shift.len());
        let mut outcome = Outcome { travel: vec![0.0; variables], ..Outcome::default() };
        self.iteration.run(self.course.instances, piece, shift, |step, state, probe| {
            let Some(end) = [0, STEPS].iter().position(|&end| end == step) else { return };
            probe.move_to(&state.positions[0]);
            let (objective, constraints) = (probe.objective(), state.constraints.len() / piece.len());
            let merit = |lane: usize| {
                let work: f64 = state
                    .pulls(lane)
                    .zip(&state.constraints[lane * constraints..])
                    .map(|(pull, c)| pull * c)
                    .sum();
                let residual = variables as f64 * state.lanes[lane].residual;
                objective.lane(lane)[0] / self.iteration.scales.unit
                    + if end == 1 { work + residual } else { 0.0 }
            };
            outcome.merits[end] = mean((0..piece.len()).map(merit));
            let share = [-1.0, 1.0][end] / piece.len() as f64;
            for point in state.positions[0].chunks(variables) {
                outcome.travel.iter_mut().zip(point).for_each(|(travel, y)| *travel += share * y);
            }
        })?;
        Ok(outcome)
    }
}
