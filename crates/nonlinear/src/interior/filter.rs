//! Which trial points a line search accepts: the filter of Waechter and Biegler (2006).

/// What a point is judged by, in units.
#[derive(Clone, Copy, Debug, Default)]
pub struct Merit {
    pub violation: f64,
    /// The objective with its barrier.
    pub barrier: f64,
}

/// The shares of the violation by which a trial must improve one of the two.
const VIOLATION_MARGIN: f64 = 1e-5;
const BARRIER_MARGIN: f64 = 1e-8;
/// The share of its predicted decrease that a step for the objective must achieve.
const ARMIJO: f64 = 1e-8;
/// A violation that is only rounding.
const NOISE: f64 = 1e-13;

#[derive(Default)]
pub struct Filter {
    /// No point may be worse in both respects than one of these.
    corners: Vec<Merit>,
    /// Below this violation, steps are taken for the objective's sake.
    small: f64,
    largest: f64,
}

impl Filter {
    /// Starts over from a point with this violation.
    pub fn restart(&mut self, violation: f64) {
        (self.small, self.largest) = (1e-4 * violation.max(1.0), 1e4 * violation.max(1.0));
        self.clear();
    }

    /// Forgets earlier points, as when the barrier's weight changes.
    pub fn clear(&mut self) {
        self.corners.clear();
    }

    /// Whether a step of this `length` leads from `here` to an acceptable `trial`, which is then recorded.
    /// `slope` is that of the barrier objective along the whole step.
    pub fn accepts(&mut self, here: Merit, trial: Merit, slope: f64, length: f64) -> bool {
        let rounding = 10.0 * f64::EPSILON * here.barrier.abs();
        let escapes = |corner: &Merit| {
            trial.violation <= corner.violation || trial.barrier <= corner.barrier + rounding
        };
        if !(trial.violation <= self.largest && trial.barrier.is_finite() && self.corners.iter().all(escapes))
        {
            return false;
        }
        let descends = slope < 0.0 && length * (-slope).powf(2.3) > here.violation.powf(1.1);
        let decreased = trial.barrier <= here.barrier + ARMIJO * length * slope + rounding;
        let corner = Merit {
            violation: (1.0 - VIOLATION_MARGIN) * here.violation,
            barrier: here.barrier - BARRIER_MARGIN * here.violation,
        };
        if here.violation <= NOISE || (descends && here.violation <= self.small) {
            return decreased;
        }
        let accepted = escapes(&corner);
        if accepted && !(descends && decreased) {
            self.corners.push(corner);
        }
        accepted
    }
}
