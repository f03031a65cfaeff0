use karush_core::Status;

use super::planted::{Planted, Random, SETTINGS};
use crate::canonical::{Settings, Vectors};
use crate::interior::InteriorPoint;

/// A problem with a strict interior and a box around it.
fn roomy(random: &mut Random) -> Planted {
    let mut problem = Planted::new(random, 20, Status::Solved);
    problem.sizes.bounded = true;
    let Vectors { lower, upper, .. } = &mut problem.vectors;
    for j in problem.sizes.present() {
        if lower[j] < upper[j] {
            let far = if j < problem.sizes.variables { 10.0 } else { f64::INFINITY };
            (lower[j], upper[j]) = ((lower[j] - 0.1).max(-far), (upper[j] + 0.1).min(far));
        }
    }
    problem
}

/// The largest error in the conditions for the barrier's minimizer, from their definition.
fn error(seed: u64, solver: &mut InteriorPoint) -> f64 {
    let random = &mut Random::new(seed);
    let (problem, mu) = (roomy(random), random.pick(&[100.0, 1.0, 1e-2, 1e-5]));
    let (scaled, units) = problem.rescaled(random);
    let answer = scaled.solve(solver, &Settings { smooth: mu * units.cost, ..SETTINGS }, None);
    if answer.status != Status::Solved {
        return f64::INFINITY;
    }
    let x: Vec<f64> = answer.x.iter().zip(&units.values).map(|(x, unit)| x / unit).collect();
    let y: Vec<f64> = answer.y.iter().zip(&units.values).map(|(y, unit)| y * unit / units.cost).collect();
    let (values, Vectors { q, lower, upper, penalty }) = (problem.values(&x), &problem.vectors);
    let mut errors: Vec<f64> =
        problem.gradient(&x, &y).iter().zip(q.iter()).map(|(a, b)| (a + b) / (1.0 + mu)).collect();
    let mut hard = problem.clone();
    hard.vectors.penalty.fill(f64::INFINITY);
    let mut objective = hard.objective(&x);
    for j in problem.sizes.present().filter(|&j| upper[j] < 1e20) {
        let t = mu / (penalty[j] - y[j]);
        objective += if penalty[j].is_finite() { penalty[j] * t } else { 0.0 };
        let (above, below) = (upper[j] + t - values[j], values[j] - lower[j]);
        let pull = mu / above - mu / below;
        errors.push(if lower[j] == upper[j] { below } else { (y[j] - pull) / (1.0 + mu + pull * pull / mu) });
    }
    errors.push(1e-3 * (answer.objective / units.cost - objective) / (1.0 + objective.abs()));
    errors.into_iter().map(f64::abs).fold(0.0, f64::max)
}

#[test]
fn the_barrier_is_minimized_to_rounding() {
    let mut solver = InteriorPoint::default();
    for seed in 0..300 {
        assert!(error(seed, &mut solver) < 1e-9, "seed {seed}");
    }
}
