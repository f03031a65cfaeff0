use karush_core::Status;

use super::planted::{Planted, Random};
use crate::kkt::{Analysis, Linearized};

/// A right-hand side or a solution: one entry for each variable, and one for each constraint.
type Parts = (Vec<f64>, Vec<f64>);

struct Case {
    problem: Planted,
    compliance: Vec<f64>,
}

impl Case {
    fn new(random: &mut Random) -> Self {
        let (problem, smoothed) = (Planted::new(random, 20, Status::Solved), random.chance(0.3));
        let mut compliance = vec![f64::INFINITY; problem.sizes.constraints()];
        for j in problem.sizes.present() {
            let open = if smoothed {
                random.magnitude(6.0)
            } else {
                random.pick(&[0.0, f64::INFINITY, f64::INFINITY])
            };
            compliance[j] = if problem.sizes.equality_rows().contains(&j) { 0.0 } else { open };
        }
        Self { problem, compliance }
    }

    fn draw(&self, random: &mut Random) -> Parts {
        let u = (0..self.problem.sizes.variables).map(|_| random.signed()).collect();
        (u, self.compliance.iter().map(|compliance| random.signed() / (1.0 + compliance)).collect())
    }

    fn multiply(&self, (u, w): &Parts) -> Parts {
        let give = |(j, value): (usize, f64)| {
            if self.compliance[j].is_finite() { value - self.compliance[j] * w[j] } else { 0.0 }
        };
        (self.problem.gradient(u, w), self.problem.values(u).into_iter().enumerate().map(give).collect())
    }

    /// Solves in random units, and converts back.
    fn solve(&self, solver: &mut Linearized, random: &mut Random, (rhs_x, rhs_y): &Parts) -> Option<Parts> {
        let (scaled, units) = self.problem.rescaled(random);
        let convert = |vector: &[f64], power: i32, factor: f64| -> Vec<f64> {
            vector.iter().zip(&units.values).map(|(entry, unit)| entry * unit.powi(power) * factor).collect()
        };
        let compliance = convert(&self.compliance, 2, 1.0 / units.cost);
        let (rhs_x, rhs_y) = (convert(rhs_x, -1, units.cost), convert(rhs_y, 1, 1.0));
        let (mut u, mut w) = (vec![0.0; rhs_x.len()], vec![0.0; rhs_y.len()]);
        let accurate = solver.solve(
            &scaled.stored().instance(),
            &Analysis::default(),
            &compliance,
            &rhs_x,
            &rhs_y,
            &mut u,
            &mut w,
        );
        accurate.unwrap().then(|| (convert(&u, -1, 1.0), convert(&w, 1, 1.0 / units.cost)))
    }
}

fn entries((first, second): &Parts) -> impl Iterator<Item = f64> {
    first.iter().chain(second).copied()
}

/// The largest residual for a right side that has a solution with entries below one.
fn residual(seed: u64, solver: &mut Linearized) -> f64 {
    let random = &mut Random::new(seed);
    let case = Case::new(random);
    let rhs = case.multiply(&case.draw(random));
    let Some(solution) = case.solve(solver, random, &rhs) else { return f64::INFINITY };
    entries(&case.multiply(&solution)).zip(entries(&rhs)).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

/// The largest entry of the solution for an arbitrary right side, over that of the least-squares one.
fn excess(seed: u64, solver: &mut Linearized) -> f64 {
    let random = &mut Random::new(seed);
    let case = Case::new(random);
    let (rhs, n) = (case.draw(random), case.problem.sizes.variables);
    let len = n + case.compliance.len();
    let columns = (0..len).map(|j| {
        let present = j < n || case.compliance[j - n].is_finite();
        let unit: Vec<f64> = (0..len).map(|i| f64::from(i == j && present)).collect();
        entries(&case.multiply(&(unit[..n].to_vec(), unit[n..].to_vec()))).collect()
    });
    let columns: Vec<Vec<f64>> = columns.collect();
    let singular_values = faer::Mat::from_fn(len, len, |i, j| columns[j][i]).singular_values().unwrap();
    let least = singular_values.into_iter().filter(|value| *value > 1e-14).fold(1.0, f64::min);
    case.solve(solver, random, &rhs)
        .map_or(f64::INFINITY, |found| least * entries(&found).map(f64::abs).fold(0.0, f64::max))
}

#[test]
fn solvable_systems_are_solved_in_any_units() {
    let mut solver = Linearized::default();
    for seed in 0..100 {
        assert!(residual(seed, &mut solver) < 1e-8, "seed {seed}");
    }
}

#[test]
fn singular_systems_get_a_bounded_answer() {
    let mut solver = Linearized::default();
    for seed in 0..100 {
        assert!(excess(seed, &mut solver) < 1e6, "seed {seed}");
    }
}
