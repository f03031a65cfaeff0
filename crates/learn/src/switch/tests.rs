//! The meta-gradient against finite differences of a separate, double-precision unrolling.

use karush_core::Result;
use karush_expr::{Binary, Factor, Graph, Instances, Parameter, Problem, Unary};
use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::*;
use crate::constants::Constants;
use crate::course::Course;
use crate::lstm::reference::Coordinate;
use crate::method::Recipe;

const VARIABLES: usize = 7;
const INSTANCES: usize = 6;
const SLACK: f64 = 0.1;
const BOUND: f64 = 0.03;
const ROW: [f64; VARIABLES] = [0.9, -1.4, 0.3, 2.0, 1.1, -0.2, 0.7];

/// Minimize `sum(sin y)` subject to `ROW'y = x[0]`, `y <= x[1:]`, and bounds on the first two variables.
fn family() -> Result<Family> {
    let mut graph = Graph::default();
    let (y, x) = (graph.input(VARIABLES)?, graph.input(1 + VARIABLES)?);
    let (sines, row) = (graph.unary(Unary::Sin, y)?, graph.constant(&ROW)?);
    let (target, limits) = (graph.gather(x, 0..1)?, graph.gather(x, 1..1 + VARIABLES as u32)?);
    let weighted = graph.matmul(Factor::new(row, 1, VARIABLES), Factor::new(y, VARIABLES, 1))?;
    let parameters = vec![Parameter { name: "x".into(), shape: vec![1 + VARIABLES], node: x }];
    let reach: [f64; VARIABLES] = std::array::from_fn(|i| if i < 2 { BOUND } else { f64::INFINITY });
    let problem = Problem {
        equalities: Some(graph.binary(Binary::Subtract, weighted, target)?),
        inequalities: Some(graph.binary(Binary::Subtract, y, limits)?),
        lb: Some(graph.constant(&reach.map(|reach| -reach))?),
        ub: Some(graph.constant(&reach)?),
        ..Problem::new(y, parameters, graph.sum(sines)?)
    };
    Family::new(graph, problem)
}

/// The switching loss, its gradient, and whether it is the objective.
fn switching_loss(y: &[f64], x: &[f64]) -> (f64, Vec<f64>, bool) {
    let miss = y.iter().zip(ROW).map(|(y, a)| y * a).sum::<f64>() - x[0];
    let over: Vec<_> = y.iter().zip(&x[1..]).map(|(y, limit)| (y - limit).max(0.0)).collect();
    if miss.abs() <= SLACK && over.iter().all(|&over| over <= SLACK) {
        return (y.iter().map(|y| y.sin()).sum(), y.iter().map(|y| y.cos()).collect(), true);
    }
    let gradient = over.iter().zip(ROW).map(|(over, a)| 2.0 * (over + miss * a)).collect();
    (miss * miss + over.iter().map(|over| over * over).sum::<f64>(), gradient, false)
}

/// One instance's iterate and network state.
#[derive(Clone)]
struct Reference<'x> {
    x: &'x [f64],
    y: Vec<f64>,
    network: Vec<Coordinate>,
}

impl Reference<'_> {
    fn step(&mut self, weights: &[f64], inputs: &[f64]) -> f64 {
        for (i, (y, coordinate)) in self.y.iter_mut().zip(&mut self.network).enumerate() {
            *y += 0.1 * coordinate.step(weights, &inputs[i..=i]);
            *y = if i < 2 { y.clamp(-BOUND, BOUND) } else { *y };
        }
        switching_loss(&self.y, self.x).0
    }

    /// The loss of a window that is fed the given inputs, as the meta-gradient holds them fixed.
    fn replay(mut self, weights: &[f64], inputs: &[Vec<f64>]) -> f64 {
        inputs.iter().map(|inputs| self.step(weights, inputs)).sum()
    }
}

#[test]
fn the_meta_gradient_matches_finite_differences() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    let (family, constants) = (family().unwrap(), Constants::default());
    let network = Switch { slack: SLACK, steps: 7, unroll: 4 }.network(&family, &constants).unwrap();
    let weights: Vec<f32> =
        network.initial_weights(&mut rng).iter().map(|_| rng.random_range(-0.45..0.45)).collect();
    let exact: Vec<f64> = weights.iter().map(|&weight| weight.into()).collect();
    let data = Array2::from_shape_simple_fn((INSTANCES, 1 + VARIABLES), || rng.random_range(-0.12..0.3));
    let instances = Instances::new(&family, &[("x", data.view().into_dyn())]).unwrap();
    let (course, all) = (Course::new(&instances, 0).unwrap(), Vec::from_iter(0..INSTANCES));
    let (mut piece, mut path) = (network.lesson(&course, &all).unwrap(), Vec::new());
    network.run(&weights, &instances, &all, &mut |iterate| path.push(iterate.points.to_vec())).unwrap();
    let reference =
        |x| Reference { x, y: vec![0.0; VARIABLES], network: vec![Coordinate::default(); VARIABLES] };
    let mut references: Vec<_> = data.as_slice().unwrap().chunks(1 + VARIABLES).map(reference).collect();
    let (mut sides, mut bounded) = ([false; 2], false);

    // The second window begins from the state that the first left.
    for (steps, points) in [(4, &path[3]), (3, &path[6])] {
        let mut meta_gradient = vec![0.0; weights.len()];
        piece(&weights, &mut meta_gradient, crate::network::Threads::All).unwrap();
        let (firsts, mut inputs) = (references.clone(), vec![Vec::new(); INSTANCES]);
        for (reference, inputs) in references.iter_mut().zip(&mut inputs) {
            for _ in 0..steps {
                let (_, gradient, feasible) = switching_loss(&reference.y, reference.x);
                reference.step(&exact, &gradient);
                inputs.push(gradient);
                sides[usize::from(feasible)] = true;
                bounded |= reference.y[0].abs() == BOUND;
            }
        }
        for (ours, theirs) in points.iter().zip(references.iter().flat_map(|reference| &reference.y)) {
            assert!((ours - theirs).abs() < 1e-5, "{ours} against {theirs}");
        }
        let loss = |index: usize, shift: f64| {
            let mut weights = exact.clone();
            weights[index] += shift;
            firsts
                .iter()
                .zip(&inputs)
                .map(|(first, inputs)| first.clone().replay(&weights, inputs))
                .sum::<f64>()
        };
        // A stride of 37 reaches every row and every column of both layers.
        for index in (0..weights.len()).step_by(37).chain(weights.len() - 21..weights.len()) {
            let (ours, theirs) =
                (f64::from(meta_gradient[index]), (loss(index, 1e-6) - loss(index, -1e-6)) / 2e-6);
            assert!(
                (ours - theirs).abs() < 2e-5 + 1e-4 * theirs.abs(),
                "weight {index}: {ours} against {theirs}"
            );
        }
    }
    assert!(sides == [true; 2] && bounded, "the case must cross the switch and reach a bound");
}
