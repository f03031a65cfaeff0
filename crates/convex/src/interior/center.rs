//! The check on a point of the central path, which is what a smoothed problem asks for.

use super::form::{Form, Point};
use crate::canonical::{Answer, Certifier, Instance};

/// The most that errors and rounding may be worth, as a share of one barrier term's weight.
const RESOLVED: f64 = 0.25;

/// The largest relative error in the conditions for the barrier's minimizer, on the caller's data.
/// `answer` holds `point` in the caller's units, and gets its values and objective.
///
/// Without a strict interior, or without a minimizer, those errors still vanish as the point runs away.
/// But then they stay worth about `mu` in the objective, and the result is infinite.
pub fn residual(
    form: &Form,
    instance: &Instance<'_>,
    point: &Point,
    mu: f64,
    certifier: &mut Certifier,
    answer: &mut Answer,
) -> f64 {
    let (vectors, units, cost_scale) = (instance.vectors, &form.system.units, form.system.cost_scale);
    certifier.strict_residual(instance, &answer.x, &answer.y);
    certifier.describe(instance, answer);
    answer.objective = certifier.cost;
    let (mut worst, mut worth, mut rounding) = (0.0, 0.0, 0.0);
    let mut count = |error: f64, size: f64, own_size: f64, price: f64| {
        worst = f64::max(worst, error.abs() / (size + f64::MIN_POSITIVE));
        worth += (price * error).abs();
        rounding = f64::max(rounding, f64::EPSILON * own_size * price.abs());
    };
    certifier.floored_residual(instance, &answer.y);
    let mut soft = form.violations().peekable();
    for (k, slot) in form.slots.iter().enumerate() {
        let j = slot.constraint;
        let (z, limit) = (
            point.z[k] / (units[j] * cost_scale),
            if slot.sign > 0.0 { vectors.upper[j] } else { vectors.lower[j] },
        );
        let mut slack = slot.sign * (limit - certifier.values[j]);
        let mut size = certifier.value_sizes[j] + limit.abs();
        if let Some((_, _, own)) = soft.next_if(|&(row, _, _)| row == k) {
            let (t, price) = (point.s[own] * units[j], point.z[own] / (units[j] * cost_scale));
            count(t * price - mu, mu, 0.0, 1.0);
            count(vectors.penalty[j] - z - price, vectors.penalty[j], vectors.penalty[j], t);
            (slack, size) = (slack + t, size + t);
            answer.objective += vectors.penalty[j] * t;
        }
        let central = if k < form.equalities { 0.0 } else { mu / z };
        count(slack - central, size, limit.abs() + certifier.values[j].abs(), z);
    }
    // Two bounds share one multiplier, which is their difference.
    for (slot, z) in form.slots.iter().zip(&point.z).skip(form.rows) {
        certifier.gradient_sizes[slot.constraint] += z / (units[slot.constraint] * cost_scale);
    }
    for (j, &x) in answer.x.iter().enumerate() {
        count(certifier.gradient[j], certifier.gradient_sizes[j], vectors.q[j].abs(), x);
    }
    if worth + rounding <= RESOLVED * mu { worst } else { f64::INFINITY }
}
