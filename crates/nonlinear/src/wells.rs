//! Looking past a local minimum of a separable family.
//!
//! There the Lagrangian is a sum of functions of one variable each, `sum_j L_j(y_j)`, and no feasible point
//! is better unless some `L_j` is lower elsewhere. Shifting all variables at once scans every `L_j` together.
//! The other variables must then make room, so moving `y_j` by `t` changes the optimum by about
//!
//! ```text
//! L_j(y_j + t) - L_j(y_j) + 1/2 k_j t^2,      k_j = 1 / inverse(system)_jj - H_jj
//! ```

use karush_convex::kkt::{accumulate, larger};
use karush_core::Result;

use crate::answer::Answer;
use crate::model::Model;
use crate::workspace::Workspace;

/// The scan takes this many strides to each side.
const STRIDES: usize = 5;
const STRIDE: f64 = 1.25;
/// How many variables, by the depth of their wells, are weighed against their stiffness.
const CANDIDATES: usize = 6;
/// The share of that stiffness that counts. On a long move some constraints let go.
const YIELD: f64 = 0.85;

pub struct Wells {
    /// For each shift, the change in every `L_j`. It is infinite where `y_j` cannot go.
    changes: Vec<Vec<f64>>,
    point: Vec<f64>,
    slopes: [Vec<f64>; 2],
    response: Vec<f64>,
}

impl Wells {
    pub fn new(model: &Model) -> Self {
        let zeros = || model.gradient.clone();
        let response = vec![0.0; model.gradient.len() + model.constraints.len()];
        Self { changes: vec![zeros(); 2 * STRIDES], point: zeros(), slopes: [zeros(), zeros()], response }
    }

    /// Writes a guess in the most promising other well, and tells whether there is one. The system must
    /// still be factored at `answer`.
    pub fn find(&mut self, space: &mut Workspace, answer: &Answer, guess: &mut Answer) -> Result<bool> {
        self.scan(&mut space.model, answer)?;
        let depths = &mut self.point;
        depths.fill(0.0);
        for changes in &self.changes {
            depths.iter_mut().zip(changes).for_each(|(depth, change)| *depth = larger(*depth, -change));
        }
        let least = 1e-6 * space.units.cost;
        let mut best = least;
        for _ in 0..CANDIDATES {
            let j =
                (0..depths.len()).fold(0, |deepest, j| if depths[j] > depths[deepest] { j } else { deepest });
            if std::mem::take(&mut depths[j]) <= best {
                break;
            }
            self.response.fill(0.0);
            self.response[j] = 1.0;
            space.system.solve(&mut space.model, &space.units, &mut self.response, 0);
            let stiffness = YIELD * (1.0 / self.response[j] - space.model.curvature[j]).max(0.0);
            for (k, changes) in self.changes.iter().enumerate() {
                let (gain, force) =
                    (-changes[j] - 0.5 * stiffness * shift(k).powi(2), shift(k) / self.response[j]);
                if gain > best {
                    best = gain;
                    guess.copy_from(answer);
                    accumulate(&mut guess.y, force, &self.response);
                    accumulate(&mut guess.multipliers, force, &self.response[answer.y.len()..]);
                }
            }
        }
        Ok(best > least)
    }

    /// Integrates the slopes outward by the trapezoidal rule, which never shows a well in a convex function.
    fn scan(&mut self, model: &mut Model, answer: &Answer) -> Result<()> {
        let (lb, ub) = model.family.bounds();
        for k in 0..2 * STRIDES {
            let ([near, far], (done, rest)) = (&mut self.slopes, self.changes.split_at_mut(k));
            let changes = &mut rest[0];
            if k % STRIDES == 0 {
                near.iter_mut()
                    .zip(&answer.bound_multipliers)
                    .for_each(|(slope, multiplier)| *slope = -multiplier);
                changes.fill(0.0);
            } else {
                changes.copy_from_slice(&done[k - 1]);
            }
            let (shift, half) = (shift(k), 0.5 * STRIDE.copysign(shift(k)));
            self.point.iter_mut().zip(&answer.y).for_each(|(out, y)| *out = y + shift);
            let is_inside = |j: usize, point: &[f64]| (lb[j] < point[j]) & (point[j] < ub[j]);
            if !(0..lb.len()).any(|j| is_inside(j, &self.point)) {
                changes.fill(f64::INFINITY);
                continue;
            }
            model.family.project(&mut self.point);
            model.algebra.lagrangian_gradient(&self.point, &answer.multipliers, far)?;
            for j in 0..changes.len() {
                let change = changes[j] + half * (near[j] + far[j]);
                let reachable = change.is_finite() & is_inside(j, &self.point);
                changes[j] = if reachable { change } else { f64::INFINITY };
            }
            self.slopes.swap(0, 1);
        }
        Ok(())
    }
}

/// The shifts upward, then those downward.
fn shift(k: usize) -> f64 {
    (k % STRIDES + 1) as f64 * if k < STRIDES { STRIDE } else { -STRIDE }
}
