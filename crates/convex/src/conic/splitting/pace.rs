//! When splitting stops: at a solution, where another method would be faster, or when it gets nowhere.

/// The relative error at which the steps end.
pub const CONVERGED: f64 = 2e-13;
/// Below this error, a point needs no other method.
pub const ACCURATE: f64 = 1e-10;
/// The steps over which the rate of convergence is measured.
const WINDOW: usize = 3;
/// The error must halve within each of this many shares of the budget, of at least so many steps.
const SHARES: u32 = 5;
const LEAST_PATIENCE: u32 = 12;

/// When to stop short of [`CONVERGED`].
#[derive(Clone, Copy)]
pub struct Effort {
    /// The most steps.
    pub budget: u32,
    /// Below this error, it stops once the rest of the way would take more steps than are `worthwhile`.
    pub enough: f64,
    pub worthwhile: f64,
}

impl Effort {
    /// For a caller that wants an [`ACCURATE`] point.
    pub fn thorough(budget: u32) -> Self {
        Self { budget, enough: ACCURATE, worthwhile: 20.0 }
    }
}

/// Where the steps ended.
#[derive(Clone, Copy)]
pub struct Reached {
    pub error: f64,
    pub steps: u32,
}

/// Watches the errors of one run.
pub struct Pace {
    effort: Effort,
    steps: u32,
    recent: [f64; WINDOW],
    /// Where the error had last halved.
    halved: Reached,
}

impl Pace {
    pub fn new(effort: Effort) -> Self {
        Self {
            effort,
            steps: 0,
            recent: [f64::INFINITY; WINDOW],
            halved: Reached { error: f64::INFINITY, steps: 0 },
        }
    }

    /// Takes the error of the next step, and says whether that is the last.
    pub fn ending(&mut self, error: f64) -> Option<Reached> {
        let earlier = std::mem::replace(&mut self.recent[self.steps as usize % WINDOW], error);
        self.steps += 1;
        let (Effort { budget, enough, worthwhile }, reached) =
            (self.effort, Reached { error, steps: self.steps });
        if error <= 0.5 * self.halved.error {
            self.halved = reached;
        }
        let is_stuck = self.steps - self.halved.steps > LEAST_PATIENCE.max(budget / SHARES);
        let is_slow = || WINDOW as f64 * (error / CONVERGED).ln() > worthwhile * (earlier / error).ln();
        let goes_on = error > CONVERGED && error.is_finite() && self.steps < budget && !is_stuck;
        (!goes_on || (error <= enough && is_slow())).then_some(reached)
    }
}
