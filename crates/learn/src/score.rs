//! How good an iterate is, as far as can be told without the optimum.

use karush_expr::{Family, Probe};

/// One instance's figures. A violation is `|c|` or `max(g, 0)`; the bounds always hold.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    pub objective: f64,
    pub mean_violation: f64,
    pub worst_violation: f64,
}

impl Score {
    /// The score of the instance in one lane of `probe`.
    pub fn at(probe: &mut Probe, family: &Family, lane: usize) -> Self {
        let objective = probe.objective().lane(lane)[0];
        let constraints = probe.constraints().lane(lane);
        let violations = || family.excess(constraints).map(f64::abs);
        Self { objective, mean_violation: mean(violations()), worst_violation: largest(violations()) }
    }

    pub fn is_finite(self) -> bool {
        self.objective.is_finite() && self.worst_violation.is_finite()
    }
}

/// The mean, or zero of nothing.
pub fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let (sum, count) = values.fold((0.0, 0usize), |(sum, count), value| (sum + value, count + 1));
    sum / count.max(1) as f64
}

/// The largest of zero and the values. It is NaN if any is.
pub fn largest(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(0.0, |most, value| if value > most || value.is_nan() { value } else { most })
}
