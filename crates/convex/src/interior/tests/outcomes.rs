use karush_core::Status;

use super::planted::{Planted, Random, SETTINGS};
use crate::canonical::{Answer, Contact, Settings};
use crate::interior::InteriorPoint;

const CASES: u64 = 300;

fn planted(outcome: Status) -> impl Iterator<Item = (u64, Planted, Answer)> {
    let mut solver = InteriorPoint::default();
    (0..CASES).map(move |seed| {
        let problem = Planted::new(&mut Random::new(seed), 20, outcome);
        let answer = problem.solve(&mut solver, &SETTINGS, None);
        assert_eq!(answer.status, outcome, "seed {seed}");
        (seed, problem, answer)
    })
}

#[test]
fn the_planted_objective_is_reached() {
    for (seed, problem, answer) in planted(Status::Solved) {
        assert!((answer.objective - problem.objective(&problem.x)).abs() < 1e-7, "seed {seed}");
    }
}

#[test]
fn infeasibility_comes_with_a_farkas_certificate() {
    for (seed, problem, Answer { x, y, .. }) in planted(Status::Infeasible) {
        let limit = |j: usize| if y[j] > 0.0 { problem.vectors.upper[j] } else { problem.vectors.lower[j] };
        let support = (0..y.len()).filter(|&j| y[j] != 0.0).map(|j| y[j] * limit(j)).sum::<f64>();
        assert!(problem.gradient(&x, &y).iter().all(|entry| entry.abs() < -1e-4 * support), "seed {seed}");
    }
}

#[test]
fn a_warm_start_from_the_solution_takes_one_round() {
    let (mut solver, mut rounds) = (InteriorPoint::default(), Vec::new());
    for (seed, problem, cold) in planted(Status::Solved) {
        let warm = problem.solve(&mut solver, &SETTINGS, Some(&cold.contact));
        assert!(
            warm.status == Status::Solved && (warm.objective - cold.objective).abs() < 1e-7,
            "seed {seed}"
        );
        let misled = problem.solve(&mut solver, &SETTINGS, Some(&vec![Contact::Beyond; cold.contact.len()]));
        assert!(
            misled.status == Status::Solved && (misled.objective - cold.objective).abs() < 1e-7,
            "seed {seed}"
        );
        rounds.push(warm.iterations);
    }
    rounds.sort_unstable();
    assert_eq!(rounds[rounds.len() / 2], 1);
}

#[test]
fn the_limit_on_steps_is_kept() {
    let (mut solver, settings) = (InteriorPoint::default(), Settings { max_iter: Some(2), ..SETTINGS });
    for (seed, problem, _) in planted(Status::Solved) {
        let answer = problem.solve(&mut solver, &settings, None);
        assert!(answer.iterations <= 2, "seed {seed}");
        assert_eq!(answer.status == Status::Solved, answer.residual <= settings.tol, "seed {seed}");
    }
}

#[test]
fn a_slightly_indefinite_cost_is_invalid() {
    let mut solver = InteriorPoint::default();
    for seed in 0..CASES {
        let mut problem = Planted::new(&mut Random::new(seed), 20, Status::Solved);
        let eigenvalues = problem.cost.self_adjoint_eigenvalues(faer::Side::Lower).unwrap();
        let shift = eigenvalues[0] + 1e-4 * (1.0 + eigenvalues[eigenvalues.len() - 1]);
        (0..problem.sizes.variables).for_each(|j| problem.cost[(j, j)] -= shift);
        assert_eq!(problem.solve(&mut solver, &SETTINGS, None).status, Status::Invalid, "seed {seed}");
    }
}
