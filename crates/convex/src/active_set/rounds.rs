//! The active-set method's rounds.
//!
//! Each takes the exact step from the current point under the cost `H` of the root, and then measures what
//! is left on the caller's data. One round is usually enough. Further rounds are iterative refinement when
//! `H = Q`, and proximal-point steps when `Q` is singular.

use karush_core::dense::{Vector, add_scaled, dot};
use karush_core::{Result, Status};

use super::elimination::Correction;
use super::metric::Metric;
use super::pivots::{Limits, Outcome, Pivots, clamp};
use super::root::Curvature;
use crate::canonical::{Answer, Certifier, Contact, Instance, Settings, Vectors};
use crate::kkt::largest;

const MAX_ROUNDS: usize = 12;
/// A vector that a later round shrinks by this factor was rounding noise around zero.
const COLLAPSED: f64 = 1e-5;
/// Proximal steps that stall can be far from the minimizer, so they must end this near the goal.
const PROXIMAL_MARGIN: f64 = 100.0;

/// One thread's workspace.
#[derive(Clone, Debug, Default)]
pub struct Rounds {
    pivots: Pivots,
    certifier: Certifier,
    correction: Correction,
    /// The step in the root's coordinates.
    direction: Vector,
    rescaled: Vectors,
}

impl Rounds {
    /// Solves `instance`, starting from the contacts in `warm` if there are any.
    /// What cannot be certified, an unbounded problem included, is left as not converged.
    pub fn solve(
        &mut self,
        instance: &Instance<'_>,
        metric: Metric<'_>,
        settings: &Settings,
        warm: Option<&[Contact]>,
        answer: &mut Answer,
    ) -> Result<()> {
        if metric.root.curvature != Curvature::Flat {
            return self.solve_in_rounds(instance, metric, settings, warm, answer);
        }
        // A linear program's `H` has no scale of its own, so the cost is brought to the scale of `H`.
        let mut vectors = std::mem::take(&mut self.rescaled);
        vectors.assign(instance.vectors);
        let unit = Some(largest(&vectors.q)).filter(|size| size.is_normal()).map_or(1.0, power_of_two_below);
        vectors.q.iter_mut().chain(vectors.penalty.iter_mut()).for_each(|price| *price /= unit);
        self.solve_in_rounds(&Instance { vectors: &vectors, ..*instance }, metric, settings, warm, answer)?;
        answer.y.iter_mut().chain([&mut answer.objective]).for_each(|price| *price *= unit);
        self.rescaled = vectors;
        Ok(())
    }

    fn solve_in_rounds(
        &mut self,
        instance: &Instance<'_>,
        metric: Metric<'_>,
        settings: &Settings,
        warm: Option<&[Contact]>,
        answer: &mut Answer,
    ) -> Result<()> {
        let budget = settings.max_iter.unwrap_or(50 + 8 * instance.sizes.constraints() as u32);
        answer.reset(instance.sizes);
        self.certifier.evaluate_origin(instance);
        self.pivots.reset(metric, budget, settings.noise());
        self.seed(instance, metric, warm)?;
        for round in 0..MAX_ROUNDS {
            let (before, outcome) = (answer.residual, self.step(instance, metric, round, answer)?);
            let pivoted =
                std::mem::replace(&mut answer.iterations, budget - self.pivots.budget) < answer.iterations;
            match outcome {
                Outcome::Optimal => answer.residual = self.measure(instance, settings, round, answer),
                Outcome::Infeasible
                    if self.certifier.proves_infeasible(instance, &answer.y, settings.tol) =>
                {
                    answer.status = Status::Infeasible;
                    return Ok(());
                }
                _ => {
                    answer.residual = f64::INFINITY;
                    return Ok(());
                }
            }
            let stalled = round > 1 && !pivoted && answer.residual > 0.25 * before;
            if answer.residual <= settings.goal() || answer.residual.is_infinite() || stalled {
                break;
            }
        }
        let exact = metric.root.curvature == Curvature::Definite;
        // Dependent constraints that are met only up to the data's noise leave that much.
        let dependent =
            metric.normals.elimination.as_ref().is_some_and(|kept| kept.rank() < instance.sizes.equalities);
        let floor = if self.pivots.excused || dependent { settings.noise() } else { 0.0 };
        if answer.residual <= settings.tol
            && (exact || answer.residual <= floor.max(PROXIMAL_MARGIN * settings.goal()))
        {
            answer.status = Status::Solved;
            self.certifier.describe(instance, answer);
        }
        Ok(())
    }

    /// Starts the working set from the equalities that were not eliminated, then the warm contacts.
    #[inline]
    fn seed(&mut self, instance: &Instance<'_>, metric: Metric<'_>, warm: Option<&[Contact]>) -> Result<()> {
        let (first, equalities) = (metric.normals.range.start, instance.sizes.equality_rows());
        let contacts = warm.map_or(&[][..], |contacts| &contacts[first..equalities.start]).iter().enumerate();
        let touching = contacts.filter(|(_, contact)| matches!(contact, Contact::Lower | Contact::Upper));
        let open = if metric.normals.elimination.is_none() { equalities } else { 0..0 };
        let held =
            open.map(|j| (j - first, true)).chain(touching.map(|(j, side)| (j, *side == Contact::Upper)));
        self.pivots.hold(metric, limits(instance, metric), held)
    }

    /// One round: with `g` the gradient that the certifier last measured, `x -= J'J (g + C'dy)`.
    fn step(
        &mut self,
        instance: &Instance<'_>,
        metric: Metric<'_>,
        round: usize,
        answer: &mut Answer,
    ) -> Result<Outcome> {
        let range = metric.normals.range.clone();
        self.predict(instance, metric, &answer.y);
        let (slack, distance) =
            (&self.certifier.value_sizes[range.clone()], dot(&self.direction, &self.direction));
        let outcome = self.pivots.run(metric, limits(instance, metric), slack, distance.sqrt())?;
        if outcome == Outcome::Infeasible {
            answer.y.fill(0.0);
            self.certifier.gradient.fill(0.0);
            self.correction.forget_error();
        }
        let before = (round > 0 && outcome == Outcome::Optimal)
            .then(|| [largest(&answer.x), largest(&answer.y[range])]);
        self.follow_pivots(instance, metric, answer);
        if let Some([x_before, y_before]) = before {
            clear_if_collapsed(&mut answer.x, x_before);
            clear_if_collapsed(&mut answer.y, y_before);
        }
        if instance.sizes.bounded {
            self.snap_to_bounds(instance, &mut answer.x);
        }
        Ok(outcome)
    }

    /// Finds the step that leaves the multipliers `y` as they are, and gives the pivots the values after it.
    #[inline]
    fn predict(&mut self, instance: &Instance<'_>, metric: Metric<'_>, y: &[f64]) {
        let (Self { certifier, pivots, direction, correction, .. }, range) =
            (self, metric.normals.range.clone());
        direction.reset(metric.root.dimension(), 0.0);
        metric.root.project(direction, &certifier.gradient);
        negate(direction);
        pivots.values.assign(&certifier.values[range.clone()]);
        pivots.y.assign(&y[range.clone()]);
        metric.add_values(&mut pivots.values, direction);
        if let Some(elimination) = &metric.normals.elimination {
            let (bounds, rows) = pivots.values.split_at_mut(instance.sizes.first_row() - range.start);
            elimination.begin(correction, &certifier.values, &instance.vectors.upper, bounds, rows);
            // Equalities that share a block with the last inequalities take no part.
            pivots.values[instance.sizes.equality_rows().start - range.start..].fill(f64::NAN);
        }
    }

    /// Takes that step, and the one that the pivots' change in the multipliers causes.
    #[inline]
    fn follow_pivots(&mut self, instance: &Instance<'_>, metric: Metric<'_>, answer: &mut Answer) {
        let (Self { certifier, pivots, direction, correction, .. }, range) =
            (self, metric.normals.range.clone());
        answer.y[range.clone()].copy_from_slice(&pivots.y);
        negate(direction);
        metric.add_normals(direction, &pivots.change);
        negate(direction);
        metric.root.lift(&mut answer.x, direction);
        if let Some(elimination) = &metric.normals.elimination {
            let (bounds, rows) = pivots.change.split_at(instance.sizes.first_row() - range.start);
            add_scaled(&mut answer.x, 1.0, &correction.shift);
            add_scaled(&mut certifier.gradient, 1.0, bounds);
            elimination.finish(correction, &certifier.gradient, rows, &mut answer.y);
        }
    }

    /// Puts `x` within its bounds, and exactly on those that are held.
    fn snap_to_bounds(&self, instance: &Instance<'_>, x: &mut [f64]) {
        let vectors = instance.vectors;
        for (x, (&lower, &upper)) in x.iter_mut().zip(vectors.lower.iter().zip(vectors.upper.iter())) {
            *x = clamp(*x, lower, upper);
        }
        let variables = x.len();
        self.pivots.held().filter(|&(j, _)| j < variables).for_each(|(j, limit)| x[j] = limit);
    }

    /// The residual. Its floors can cost more than a round, so they wait for the second.
    #[inline]
    fn measure(
        &mut self,
        instance: &Instance<'_>,
        settings: &Settings,
        round: usize,
        answer: &Answer,
    ) -> f64 {
        if round == 0 {
            self.certifier.strict_residual(instance, &answer.x, &answer.y)
        } else {
            self.certifier.residual(instance, &answer.x, &answer.y, settings.goal())
        }
    }
}

#[inline]
fn limits<'a>(instance: &Instance<'a>, metric: Metric<'_>) -> Limits<'a> {
    let (vectors, range) = (instance.vectors, || metric.normals.range.clone());
    Limits {
        lower: &vectors.lower[range()],
        upper: &vectors.upper[range()],
        penalty: &vectors.penalty[range()],
    }
}

#[inline]
fn negate(vector: &mut [f64]) {
    vector.iter_mut().for_each(|entry| *entry = -*entry);
}

/// Dividing by a power of two is exact.
fn power_of_two_below(value: f64) -> f64 {
    value.log2().floor().exp2()
}

fn clear_if_collapsed(vector: &mut [f64], size_before: f64) {
    if largest(vector) < COLLAPSED * size_before {
        vector.fill(0.0);
    }
}
