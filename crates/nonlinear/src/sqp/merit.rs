//! The line search, on the exact penalty function `f + sum_i price_i violation_i`.
//!
//! A point must improve on the worst of the last few (Grippo, Lampariello and Lucidi, 1986). That lets
//! through the full steps near a solution which raise the penalty function for one iteration.

use std::collections::VecDeque;

use ndarray::aview1;

use crate::local::Local;

const REMEMBERED: usize = 3;
/// The share of the predicted decrease that a step must reach.
const SUFFICIENT: f64 = 1e-4;
const HALVINGS: i32 = 30;

pub struct Merit {
    prices: Vec<f64>,
    /// The objective and the constraints at the latest iterates.
    recent: VecDeque<(f64, Vec<f64>)>,
}

impl Merit {
    pub fn new(constraints: usize) -> Self {
        Self { prices: vec![0.0; constraints], recent: VecDeque::new() }
    }

    /// Moves `y` and `local` along `direction`, and gives the share of it taken, or none if no share will do.
    /// A point where a function is not finite only shortens the step.
    pub fn search(
        &mut self,
        local: &mut Local,
        y: &mut Vec<f64>,
        direction: &[f64],
        multipliers: &[f64],
    ) -> Option<f64> {
        // Powell's rule: above the multipliers, so that the direction descends, and slow to fall.
        for (price, multiplier) in self.prices.iter_mut().zip(multipliers) {
            *price = (1.5 * multiplier.abs()).max((*price + multiplier.abs()) / 2.0);
        }
        self.recent.truncate(REMEMBERED - 1);
        self.recent.push_front((local.objective, local.constraints.clone()));
        let merits =
            self.recent.iter().map(|(objective, constraints)| objective + self.penalty(local, constraints));
        let worst = merits.fold(f64::NEG_INFINITY, f64::max);
        let rounding = 64.0 * f64::EPSILON * (worst.abs() + aview1(&local.gradient).dot(&aview1(y)).abs());
        let decrease = self.predicted_decrease(local, direction).max(0.0);
        (0..HALVINGS).map(|halvings| 0.5f64.powi(halvings)).find(|share| {
            let mut trial: Vec<_> = y.iter().zip(direction).map(|(y, d)| y + share * d).collect();
            local.family.project(&mut trial);
            let accepted = local.move_to(&trial)
                && local.objective + self.penalty(local, &local.constraints)
                    <= worst + rounding - SUFFICIENT * share * decrease;
            if accepted {
                *y = trial;
            }
            accepted
        })
    }

    fn penalty(&self, local: &Local, constraints: &[f64]) -> f64 {
        local.family.excess(constraints).zip(&self.prices).map(|(excess, price)| price * excess.abs()).sum()
    }

    fn predicted_decrease(&self, local: &Local, direction: &[f64]) -> f64 {
        let linearized = (local.jacobian.dot(&aview1(direction)) + aview1(&local.constraints)).to_vec();
        let slope = aview1(&local.gradient).dot(&aview1(direction));
        self.penalty(local, &local.constraints) - self.penalty(local, &linearized) - slope
    }
}
