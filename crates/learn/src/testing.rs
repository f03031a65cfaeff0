//! What the methods' tests share: a small family, and a check of a gradient against finite differences.

use karush_core::Result;
use karush_expr::{Binary, Factor, Family, Graph, Instances, Parameter, Problem, Unary};
use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::Method;
use crate::class::Class;
use crate::course::Course;
use crate::labels::Quota;

const VARIABLES: usize = 5;

/// Minimize `sum(y^2 + sin y)` subject to `row' sin(y) = x[0]`, `y^3 + y <= x[1:]`, and bounds on `y[0]`.
pub fn family() -> Result<Family> {
    let mut graph = Graph::default();
    let (y, x) = (graph.input(VARIABLES)?, graph.input(1 + VARIABLES)?);
    let (sines, squares) = (graph.unary(Unary::Sin, y)?, graph.binary(Binary::Multiply, y, y)?);
    let (terms, cubes) =
        (graph.binary(Binary::Add, sines, squares)?, graph.binary(Binary::Multiply, squares, y)?);
    let (row, bent) = (graph.constant(&[0.9, -1.4, 0.3, 2.0, -1.1])?, graph.binary(Binary::Add, cubes, y)?);
    let (target, limits) = (graph.gather(x, 0..1)?, graph.gather(x, 1..1 + VARIABLES as u32)?);
    let weighted = graph.matmul(Factor::new(row, 1, VARIABLES), Factor::new(sines, VARIABLES, 1))?;
    let reach: [f64; VARIABLES] = std::array::from_fn(|i| if i == 0 { 0.45 } else { f64::INFINITY });
    let parameters = vec![Parameter { name: "x".into(), shape: vec![1 + VARIABLES], node: x }];
    let problem = Problem {
        equalities: Some(graph.binary(Binary::Subtract, weighted, target)?),
        inequalities: Some(graph.binary(Binary::Subtract, bent, limits)?),
        lb: Some(graph.constant(&reach.map(|reach| -reach))?),
        ub: Some(graph.constant(&reach)?),
        ..Problem::new(y, parameters, graph.sum(terms)?)
    };
    Family::new(graph, problem)
}

/// Checks the gradient of a method's loss on [`family`], at weights within `disturbance` of its first ones.
pub fn check_gradient(method: &Method, disturbance: f32) -> Result<()> {
    let (family, mut rng) = (family()?, ChaCha8Rng::seed_from_u64(1));
    let data = Array2::from_shape_simple_fn((60, 1 + VARIABLES), || rng.random_range(-0.5..0.0));
    let instances = Instances::new(&family, &[("x", data.view().into_dyn())])?;
    let course = Course::new(&instances, 0)?.labelled(Quota { least: usize::MAX, seconds: 0.0 })?;
    let constants = method.recipe().measure(&course)?;
    let network = &*method.recipe().network(&family, &constants)?;
    let mut weights = network.initial_weights(&mut rng);
    weights.iter_mut().for_each(|weight| *weight += rng.random_range(-disturbance..disturbance));
    let batch = &course.training[..6];
    let measure = |weights: &[f32]| -> Result<(f64, Vec<f32>)> {
        let mut class = Class::new(network, &course, batch)?;
        let gradient = class.gradient(weights, &mut Vec::new())?.to_vec();
        Ok((class.loss() / batch.len() as f64, gradient))
    };
    let (gradient, mut misses) = (measure(&weights)?.1, Vec::new());
    let size = gradient.iter().fold(0f32, |most, entry| most.max(entry.abs()));
    for (index, &ours) in gradient.iter().enumerate() {
        let slope = |step: f32| -> Result<f32> {
            let shifted =
                |step: f32| [&weights[..index], &[weights[index] + step], &weights[index + 1..]].concat();
            Ok((measure(&shifted(step))?.0 - measure(&shifted(-step))?.0) as f32 / (2.0 * step))
        };
        // A kink may lie within one step, and rounding may swamp another.
        let close = |theirs: f32| (ours - theirs).abs() <= 1e-2 * theirs.abs() + 1e-3 * size;
        if !(close(slope(3e-3)?) || close(slope(3e-4)?)) {
            misses.push((index, ours, slope(1e-3)?));
        }
    }
    assert!(size > 0.0 && misses.is_empty(), "{misses:?}");
    Ok(())
}
