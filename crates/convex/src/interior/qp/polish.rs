//! From a guess at the contacts to a solution that is exact to rounding.
//!
//! With the contacts fixed the optimality conditions are linear. Each round solves them, then releases the
//! contacts that pull the wrong way and adds the limits that are crossed (Hintermueller, Ito and Kunisch).
//! Rounds start from one anchor, so a solution that is not unique is taken near it.

use karush_core::dense::Vector;
use karush_core::{Result, interrupt};

use super::form::QpForm;
use crate::canonical::{Answer, Contact, Instance, Vectors};
use crate::interior::path::Path;
use crate::kkt::{FLOOR, Refiner, Regularization, System, largest};

/// A crossing or a wrong sign below this relative size is rounding.
const SLIGHT: f64 = 1e-12;
/// One above this needs no refinement to be believed.
const CLEAR: f64 = 1e-5;

#[derive(Debug, Default)]
pub struct Polisher {
    /// The guess.
    pub contact: Vec<Contact>,
    /// Whether the guess has nothing behind it. It is then dropped at the first sign that it will not settle.
    pub blind: bool,
    /// Variables and the rows' multipliers.
    anchor: Vector,
    point: Vector,
    rhs: Vector,
    refiner: Refiner,
}

impl Polisher {
    /// Takes the contacts of another solution, as far as they fit this problem's limits.
    pub fn guess_from(&mut self, form: &QpForm, contacts: &[Contact]) {
        let Vectors { lower, upper, penalty, .. } = &form.vectors;
        let fitted = |j: usize| match contacts.get(j) {
            _ if lower[j] == upper[j] => Contact::Upper,
            Some(Contact::Lower) if lower[j].is_finite() => Contact::Lower,
            Some(Contact::Beyond) if penalty[j].is_finite() => Contact::Beyond,
            Some(Contact::Upper | Contact::Beyond) if upper[j].is_finite() => Contact::Upper,
            _ => Contact::Free,
        };
        self.blind = false;
        self.contact.clear();
        self.contact.extend((0..lower.len()).map(fitted));
        self.anchor.reset(lower.len(), 0.0);
    }

    /// Guesses that a limit is touched if its slack is shrinking faster than its multiplier (Tapia).
    pub fn guess_along(&mut self, form: &QpForm, path: &Path) {
        self.guess_from(form, &[]);
        let (point, step) = (&path.point, &path.step);
        let touched = |k: usize| step.s[k] * point.z[k] < step.z[k] * point.s[k];
        let mut nearest = std::mem::take(&mut self.point);
        nearest.reset(self.contact.len(), f64::INFINITY);
        for (k, slot) in form.slots.iter().enumerate().skip(form.equalities) {
            if touched(k) && point.s[k] < nearest[slot.constraint] {
                nearest[slot.constraint] = point.s[k];
                self.contact[slot.constraint] = if slot.sign > 0.0 { Contact::Upper } else { Contact::Lower };
            }
        }
        for (row, _, _) in form.violations().filter(|&(row, _, slot)| touched(row) && !touched(slot)) {
            self.contact[form.slots[row].constraint] = Contact::Beyond;
        }
        self.point = nearest;
        form.flatten(point, &mut self.anchor);
    }

    /// Makes later rounds seek the least variables and multipliers.
    pub fn release_anchor(&mut self) {
        self.anchor.fill(0.0);
    }

    /// Corrects the guess for at most `rounds` rounds, which it adds to `spent`. If the guess becomes
    /// consistent, returns whether its equations were then solved to rounding.
    pub fn run(
        &mut self,
        form: &mut QpForm,
        added: Regularization,
        rounds: u32,
        spent: &mut u32,
    ) -> Result<Option<bool>> {
        let (mut fewest, mut setbacks) = (usize::MAX, 0);
        for _ in 0..rounds {
            *spent += 1;
            let (changes, error) = self.round(form, added)?;
            if changes == 0 {
                return Ok(error.is_finite().then_some(error <= SLIGHT));
            }
            setbacks += u32::from(changes >= fewest);
            fewest = fewest.min(changes);
            if 4 * setbacks > rounds || (self.blind && (setbacks > 1 || error > CLEAR)) {
                break;
            }
        }
        Ok(None)
    }

    /// Solves for the guess and revises it. Returns the number of changes, and the error of the solve.
    fn round(&mut self, form: &mut QpForm, added: Regularization) -> Result<(usize, f64)> {
        interrupt::check()?;
        self.hold(form);
        let (QpForm { system, vectors, .. }, balance) = (form, added.balance);
        system.factor(added)?;
        self.refiner.step(system, &self.rhs, &mut self.point);
        let error = self.refiner.measure(system, &self.rhs, &self.point, balance);
        // A rough solution is enough to reject a guess.
        let changes = if error < 0.1 * CLEAR { self.revise(system, vectors, CLEAR) } else { 0 };
        if changes > 0 {
            return Ok((changes, error));
        }
        if self.blind && error > CLEAR {
            return Ok((usize::MAX, error));
        }
        let error = self.refiner.refine(system, &self.rhs, &mut self.point, balance, error)?;
        Ok((self.revise(system, vectors, SLIGHT), error))
    }

    /// Sets the system and the starting point for the guess.
    fn hold(&mut self, form: &mut QpForm) {
        let (System { sizes, diagonal, .. }, vectors) = (&mut form.system, &form.vectors);
        self.point.assign(&self.anchor);
        self.rhs.reset(sizes.constraints(), 0.0);
        diagonal.fill(f64::INFINITY);
        for j in 0..sizes.variables {
            match self.contact[j] {
                Contact::Free => (diagonal[j], self.rhs[j]) = (0.0, -vectors.q[j]),
                Contact::Lower => self.point[j] = vectors.lower[j],
                Contact::Upper | Contact::Beyond => self.point[j] = vectors.upper[j],
            }
        }
        for j in sizes.first_row()..sizes.equality_rows().end {
            match self.contact[j] {
                Contact::Free => self.point[j] = 0.0,
                Contact::Beyond => self.point[j] = vectors.penalty[j],
                Contact::Lower | Contact::Upper => (diagonal[j], self.rhs[j]) = (0.0, vectors.upper[j]),
            }
        }
    }

    /// Changes each contact that the point contradicts by more than `share` of its terms. Returns how many.
    fn revise(&mut self, system: &System, vectors: &Vectors, share: f64) -> usize {
        let (first_row, Refiner { product, sizes, .. }) = (system.sizes.first_row(), &self.refiner);
        let length = FLOOR * largest(&self.point[..first_row]);
        let force = FLOOR * largest(&sizes[..first_row]);
        let mut changes = 0;
        for j in system.sizes.limited().filter(|&j| vectors.lower[j] < vectors.upper[j]) {
            let (value, near, y, weak) = if j < first_row {
                (self.point[j], self.point[j].abs() + length, -product[j] - vectors.q[j], sizes[j])
            } else {
                (product[j], sizes[j], self.point[j], force)
            };
            let (near, weak) = (share * near, share * weak);
            let revised = match self.contact[j] {
                Contact::Free if value > vectors.upper[j] + near => Contact::Upper,
                Contact::Free if value < vectors.lower[j] - near => Contact::Lower,
                Contact::Lower if y > weak => Contact::Free,
                Contact::Upper if y < -weak => Contact::Free,
                Contact::Upper if y > vectors.penalty[j] + weak => Contact::Beyond,
                Contact::Beyond if value < vectors.upper[j] - near => Contact::Upper,
                _ => continue,
            };
            self.contact[j] = revised;
            changes += 1;
        }
        changes
    }

    /// Writes the point of a consistent run in the caller's units, with rounding on the right side of each limit.
    pub fn restore(&self, form: &QpForm, instance: &Instance<'_>, answer: &mut Answer) {
        let (System { sizes, units, cost_scale, .. }, given) = (&form.system, instance.vectors);
        answer.reset(*sizes);
        for j in sizes.present() {
            let y = if j < sizes.variables {
                -self.refiner.product[j] - form.vectors.q[j]
            } else {
                self.point[j]
            };
            let y = y / (units[j] * cost_scale);
            let (value, y) = match self.contact[j] {
                _ if given.lower[j] == given.upper[j] => (given.upper[j], y),
                Contact::Free => ((self.point[j] * units[j]).min(given.upper[j]).max(given.lower[j]), 0.0),
                Contact::Lower => (given.lower[j], y.min(0.0)),
                Contact::Upper => (given.upper[j], y.max(0.0).min(given.penalty[j])),
                Contact::Beyond => (given.upper[j], given.penalty[j]),
            };
            answer.y[j] = y;
            if j < sizes.variables {
                answer.x[j] = value;
            }
        }
    }
}
