//! Certificates, made exact from a point that is running away.
//!
//! Both kinds are null vectors of the system. A direction of descent has `Qx = 0`, and `Cx = 0` on the
//! limits that it slides along. A Farkas certificate has `C'y = 0` but for the variables whose bounds take
//! it up. So each is found by guessing those sets, and refining toward a zero right-hand side.

use karush_core::dense::Vector;
use karush_core::{Result, Status};

use super::form::{Form, Point};
use crate::canonical::{Answer, Certifier, Instance, Vectors};
use crate::kkt::{Refiner, Regularization, System, largest};

/// The most guesses at the sets.
const ROUNDS: usize = 4;
/// An entry below this share of the largest is not guessed to be part of a certificate.
const FAINT: f64 = 1e-9;

#[derive(Debug, Default)]
pub struct Rays {
    /// The runaway part of the point, with a largest entry of one.
    anchor: Vector,
    point: Vector,
    zeros: Vector,
    refiner: Refiner,
}

impl Rays {
    /// Tries to turn the variables of `runaway` into a proof that the objective has no floor, or else its
    /// multipliers into one that no point is feasible. Returns whether `trial` now holds that proof.
    pub fn certify(
        &mut self,
        claim: Status,
        form: &mut Form,
        runaway: &Point,
        check: Check<'_, '_>,
        trial: &mut Answer,
    ) -> Result<bool> {
        let (sizes, descent) = (form.system.sizes, claim == Status::Unbounded);
        form.flatten(runaway, &mut self.anchor);
        let (x, y) = self.anchor.split_at_mut(sizes.first_row());
        if descent {
            y.fill(0.0)
        } else {
            x.fill(0.0)
        }
        let size = largest(&self.anchor);
        if !size.is_normal() {
            return Ok(false);
        }
        self.anchor.iter_mut().for_each(|entry| *entry /= size);
        self.zeros.reset(sizes.constraints(), 0.0);
        self.point.assign(&self.anchor);
        let Form { system, vectors, .. } = form;
        system.diagonal.fill(f64::INFINITY);
        self.refiner.measure(system, &self.zeros, &self.point, 1.0);
        if descent {
            system.diagonal[..sizes.variables].fill(0.0)
        } else {
            self.guess_support(system, vectors)
        }
        for round in 0..ROUNDS {
            let changed =
                if descent { self.hold_crossed(system, vectors) } else { self.drop_pulling(system, vectors) };
            if round > 0 && !changed {
                break;
            }
            self.project(system)?;
            trial.reset(sizes);
            let Check { instance, tol, .. } = check;
            let proven = if descent {
                self.write_descent(system, vectors, &mut trial.x)
                    && check.certifier.proves_descent(instance, &trial.x, tol)
            } else {
                self.write_farkas(system, vectors, &mut trial.y)
                    && check.certifier.proves_infeasible(instance, &trial.y, tol)
            };
            // What the projection all but wipes out was no certificate.
            if proven || largest(&self.point) < 1e-3 {
                trial.status = claim;
                return Ok(proven);
            }
        }
        Ok(false)
    }

    /// Moves the anchor into the null space of the unknowns that are present.
    fn project(&mut self, system: &mut System) -> Result<()> {
        for (j, entry) in self.point.iter_mut().enumerate() {
            *entry = if system.diagonal[j].is_finite() { self.anchor[j] } else { 0.0 };
        }
        system.factor(Regularization::even(1e-8, 1.0))?;
        let error = self.refiner.measure(system, &self.zeros, &self.point, 1.0);
        self.refiner.refine(system, &self.zeros, &mut self.point, 1.0, error).map(drop)
    }

    /// Holds at zero each value that heads for a hard limit. Returns whether there was a new one.
    fn hold_crossed(&self, system: &mut System, vectors: &Vectors) -> bool {
        let (first_row, mut changed) = (system.sizes.first_row(), false);
        for j in system.sizes.limited() {
            let (value, held) =
                if j < first_row { (self.point[j], f64::INFINITY) } else { (self.refiner.product[j], 0.0) };
            if system.diagonal[j] != held
                && (presses(vectors, j, value + FAINT) && value > -FAINT
                    || presses(vectors, j, value - FAINT) && value < FAINT)
            {
                (system.diagonal[j], changed) = (held, true);
            }
        }
        changed
    }

    /// Takes the rows with a multiplier to speak of, and frees the equations that a bound can balance.
    fn guess_support(&self, system: &mut System, vectors: &Vectors) {
        let sizes = system.sizes;
        for j in 0..sizes.variables {
            let y = -self.refiner.product[j];
            system.diagonal[j] = if y.abs() > FAINT && presses(vectors, j, y) { f64::INFINITY } else { 0.0 };
        }
        for j in (sizes.first_row()..sizes.equality_rows().end).filter(|&j| self.anchor[j].abs() > FAINT) {
            system.diagonal[j] = 0.0;
        }
    }

    /// Drops each multiplier that has no hard limit to press on. Returns whether there was one.
    fn drop_pulling(&self, system: &mut System, vectors: &Vectors) -> bool {
        let (sizes, mut changed) = (system.sizes, false);
        for j in (0..sizes.variables).chain(sizes.first_row()..sizes.equality_rows().end) {
            let (y, dropped) = if j < sizes.variables {
                (-self.refiner.product[j], 0.0)
            } else {
                (self.point[j], f64::INFINITY)
            };
            // A loose limit would spoil the margin with the faintest multiplier.
            if system.diagonal[j] != dropped && (!presses(vectors, j, y) || y.abs() < FAINT) {
                (system.diagonal[j], changed) = (dropped, true);
            }
        }
        changed
    }

    fn write_descent(&self, system: &System, vectors: &Vectors, x: &mut [f64]) -> bool {
        for j in (0..system.sizes.variables).filter(|&j| !presses(vectors, j, self.point[j])) {
            x[j] = self.point[j] * system.units[j];
        }
        normalize(x)
    }

    fn write_farkas(&self, system: &System, vectors: &Vectors, y: &mut [f64]) -> bool {
        for j in system.sizes.limited() {
            let bound = if system.diagonal[j].is_finite() { 0.0 } else { -self.refiner.product[j] };
            let balanced = if j < system.sizes.first_row() { bound } else { self.point[j] };
            y[j] = if presses(vectors, j, balanced) { balanced / system.units[j] } else { 0.0 };
        }
        normalize(y)
    }
}

/// What judges a certificate.
pub struct Check<'a, 'b> {
    pub instance: &'a Instance<'b>,
    pub tol: f64,
    pub certifier: &'a mut Certifier,
}

/// Whether constraint `j` has a hard limit on the side that `sign` points to.
fn presses(vectors: &Vectors, j: usize, sign: f64) -> bool {
    vectors.penalty[j].is_infinite()
        && (if sign > 0.0 { vectors.upper[j] } else { vectors.lower[j] }).is_finite()
}

/// Scales the largest entry to one, if there is one.
fn normalize(vector: &mut [f64]) -> bool {
    let size = largest(vector);
    vector.iter_mut().for_each(|entry| *entry /= size);
    size.is_normal()
}
