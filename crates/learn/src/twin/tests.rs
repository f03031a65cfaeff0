//! The meta-gradient against finite differences of a separate, double-precision unrolling.

use karush_core::Result;
use karush_expr::{Binary, Graph, Instances, Parameter, Probe, Problem, Unary};
use ndarray::Array2;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::constants::Constants;
use crate::course::Course;
use crate::lstm::reference::Coordinate;
use crate::method::Recipe;
use crate::testing;

const WINDOWS: [usize; 2] = [4, 3];

/// Minimize `sum(cos y + y)` subject to `sin y[:2] <= x`, with five variables: the constraints are repeated.
fn wide_family() -> Result<Family> {
    let mut graph = Graph::default();
    let (y, x) = (graph.input(5)?, graph.input(2)?);
    let (cosines, first) = (graph.unary(Unary::Cos, y)?, graph.gather(y, 0..2)?);
    let (terms, sines) = (graph.binary(Binary::Add, cosines, y)?, graph.unary(Unary::Sin, first)?);
    let parameters = vec![Parameter { name: "x".into(), shape: vec![2], node: x }];
    let inequalities = Some(graph.binary(Binary::Subtract, sines, x)?);
    let problem = Problem { inequalities, ..Problem::new(y, parameters, graph.sum(terms)?) };
    Family::new(graph, problem)
}

/// The variables or the multipliers of one instance, and their network's state.
#[derive(Clone)]
struct Player {
    values: Vec<f64>,
    limits: Vec<(f64, f64)>,
    network: Vec<Coordinate>,
}

impl Player {
    fn new(limits: impl Iterator<Item = (f64, f64)>) -> Self {
        let limits: Vec<_> = limits.collect();
        Self { values: vec![0.0; limits.len()], network: vec![Coordinate::default(); limits.len()], limits }
    }

    fn step(&mut self, weights: &[f64], [slope, values]: &[Vec<f64>; 2]) {
        for (k, (value, &(low, high))) in self.values.iter_mut().zip(&self.limits).enumerate() {
            let output = self.network[k].step(weights, &[slope[k % slope.len()], values[k % values.len()]]);
            *value = (*value + 0.1 * output).clamp(low, high);
        }
    }
}

fn lagrangian(probe: &mut Probe, y: &[f64], u: &[f64]) -> f64 {
    probe.move_to(y);
    let objective = probe.objective().lane(0)[0];
    objective + u.iter().zip(probe.constraints().lane(0).iter().cycle()).map(|(u, g)| u * g).sum::<f64>()
}

/// `dL/dy`, by differences, and `g`.
fn inputs(probe: &mut Probe, y: &[f64], u: &[f64]) -> [Vec<f64>; 2] {
    let mut at =
        |j: usize, shift: f64| lagrangian(probe, &[&y[..j], &[y[j] + shift], &y[j + 1..]].concat(), u);
    let slope = (0..y.len()).map(|j| (at(j, 1e-6) - at(j, -1e-6)) / 2e-6).collect();
    probe.move_to(y);
    [slope, probe.constraints().lane(0).to_vec()]
}

/// The gradient of one instance's next window, in the weights at `places`.
fn window(
    probe: &mut Probe,
    players: &mut [Player; 2],
    weights: &[f64],
    steps: usize,
    places: &[usize],
) -> Vec<f64> {
    let (firsts, half, mut moves) = (players.clone(), weights.len() / 2, [Vec::new(), Vec::new()]);
    for mover in [0, 1].repeat(steps) {
        let seen = inputs(probe, &players[0].values, &players[1].values);
        players[mover].step(&weights[mover * half..], &seen);
        moves[mover].push((seen, players[1 - mover].values.clone()));
    }
    // A player's brackets of loss (4), with its inputs and its rival's moves held fixed.
    let mut loss = |place: usize, shift: f64| {
        let (mover, mut weights) = (place / half, weights.to_vec());
        let mut player = firsts[mover].clone();
        weights[place] += shift;
        let brackets = moves[mover].iter().map(|(seen, rival)| {
            player.step(&weights[mover * half..], seen);
            match mover {
                0 => lagrangian(probe, &player.values, rival),
                _ => -lagrangian(probe, rival, &player.values),
            }
        });
        brackets.sum::<f64>()
    };
    places.iter().map(|&place| (loss(place, 1e-6) - loss(place, -1e-6)) / 2e-6).collect()
}

fn check(family: &Family) -> Result<()> {
    let (mut rng, count) = (ChaCha8Rng::seed_from_u64(5), family.constraints());
    let data = Array2::from_shape_fn((2, count), |(i, j)| [-0.4, 1.5, -1.2][(i + j) % 3]);
    let instances = Instances::new(family, &[("x", data.view().into_dyn())])?;
    let (settings, constants) = (Twin { steps: 7, unroll: 4, ..Twin::default() }, Constants::default());
    let (network, course) = (settings.network(family, &constants)?, Course::new(&instances, 0)?);
    let weights: Vec<f32> = network.initial_weights(&mut rng).iter().map(|weight| 2.0 * weight).collect();
    let exact: Vec<f64> = weights.iter().map(|&weight| weight.into()).collect();
    let places: Vec<_> = (0..weights.len()).step_by(37).collect();

    let (mut theirs, mut floored, (lb, ub)) = (vec![vec![0.0; places.len()]; 2], [false; 2], family.bounds());
    for instance in 0..2 {
        let floor = |k| if k % count < family.equalities() { f64::NEG_INFINITY } else { 0.0 };
        let multipliers = (0..count.max(family.variables())).map(|k| (floor(k), f64::INFINITY));
        let mut players = [Player::new(lb.iter().copied().zip(ub.iter().copied())), Player::new(multipliers)];
        let mut probe = Probe::new(family);
        probe.load(&instances, &[instance]);
        for (sums, steps) in theirs.iter_mut().zip(WINDOWS) {
            let slopes = window(&mut probe, &mut players, &exact, steps, &places);
            sums.iter_mut().zip(slopes).for_each(|(sum, slope)| *sum += slope);
            players[1].values.iter().for_each(|&u| floored[usize::from(u == 0.0)] = true);
        }
    }
    assert_eq!(floored, [true; 2], "the case must have multipliers on and off their floor");

    let mut lesson = network.lesson(&course, &[0, 1])?;
    for theirs in theirs {
        let mut gradient = vec![0.0; weights.len()];
        lesson(&weights, &mut gradient, crate::network::Threads::One)?;
        for (&place, theirs) in places.iter().zip(theirs) {
            let ours = f64::from(gradient[place]);
            assert!(
                (ours - theirs).abs() < 2e-5 + 1e-3 * theirs.abs(),
                "weight {place}: {ours} against {theirs}"
            );
        }
    }
    Ok(())
}

#[test]
fn the_meta_gradient_matches_finite_differences_with_repeated_constraints() -> Result<()> {
    check(&wide_family()?)
}

#[test]
fn the_meta_gradient_matches_finite_differences_with_an_equality_and_more_constraints() -> Result<()> {
    check(&testing::family()?)
}
