use ndarray::{Array2, ArrayView2, s};
use rand::RngExt;

use super::*;
use crate::random::{Stream, normal};

/// Shapes `(n, m, aux, rank)` for both forms of the clauses, with ragged blocks and ranks.
const SHAPES: [(usize, usize, usize, usize); 3] = [(40, 60, 13, 5), (90, 16, 0, 19), (3, 4, 4, 8)];

struct Case {
    inputs: Inputs<Array2<f64>>,
    is_input: Array2<bool>,
    options: Options,
}

impl Case {
    fn new((n, m, aux, rank): (usize, usize, usize, usize), max_iter: u32) -> Self {
        let mut random = Stream::Chain(0).of(n as u64);
        let inputs = Inputs {
            S: Array2::from_shape_simple_fn((1 + n + aux, m), || normal(&mut random) / (m as f64).sqrt()),
            z: Array2::from_shape_simple_fn((2, n), || random.random_range(0.1..0.9)),
            evidence: Array2::from_shape_simple_fn((2, n), || normal(&mut random)),
        };
        let is_input = Array2::from_shape_fn((2, n), |(instance, i)| (i + instance) % 3 > 0 && i % 5 != 4);
        Self { inputs, is_input, options: Options { rank, max_iter, eps: 1e-26, ..Options::default() } }
    }

    fn layer(&self) -> SatNet<'_, f64> {
        let Inputs { S: clauses, z, evidence } = &self.inputs;
        let (is_input, evidence) = (self.is_input.view(), Some(evidence.view()));
        SatNet { S: clauses.view(), z: z.view(), is_input, evidence, options: self.options }
    }
}

fn inner(left: ArrayView2<'_, f64>, right: &Array2<f64>) -> f64 {
    (&left * right).sum()
}

#[test]
fn a_sweep_in_blocks_equals_one_by_single_variables() {
    for shape in SHAPES {
        let (case, solve) = (Case::new(shape, 1), |sweeps| Case::new(shape, sweeps).layer().solve().unwrap());
        let (mut vectors, expected): (Array2<f64>, _) =
            (solve(2).vectors.slice_move(s![1, .., ..]), solve(3).vectors);
        let mut gram = case.inputs.S.dot(&case.inputs.S.t());
        gram.diag_mut().fill(0.0);
        for i in (0..gram.nrows()).filter(|&i| case.layer().is_free(1, i)) {
            let mut field = vectors.dot(&gram.row(i));
            field[0] -= case.inputs.evidence.get((1, i - 1)).unwrap_or(&0.0);
            let turned = field.dot(&vectors.column(i)) / 3.0 * &vectors.column(i) - field;
            vectors.column_mut(i).assign(&(&turned / turned.dot(&turned).sqrt()));
        }
        assert!(
            (vectors - expected.slice(s![1, .., ..])).iter().all(|error| error.abs() < 1e-11),
            "{shape:?}"
        );
    }
}

#[test]
fn both_derivatives_match_finite_differences() {
    for shape in SHAPES {
        let (case, step) = (Case::new(shape, 50_000), 1e-6);
        let (solution, mut random) = (case.layer().solve().unwrap(), Stream::Chain(1).of(0));
        let mut like = |array: &Array2<f64>| array.map(|_| normal(&mut random));
        let weights = like(&solution.z);
        let tangent = Inputs { S: like(&case.inputs.S), z: like(&weights), evidence: like(&weights) };
        let moved = |step: f64| {
            let mut case = Case::new(shape, 50_000);
            case.inputs.S.scaled_add(step, &tangent.S);
            case.inputs.z.scaled_add(step, &tangent.z);
            case.inputs.evidence.scaled_add(step, &tangent.evidence);
            case.layer().solve().unwrap().z
        };
        let change = (moved(step) - moved(-step)) / (2.0 * step);
        let views = Inputs {
            S: Some(tangent.S.view()),
            z: Some(tangent.z.view()),
            evidence: Some(tangent.evidence.view()),
        };
        let (pushed, ending) = case.layer().jvp(solution.point(), views).unwrap();
        assert!(
            ending.residual.iter().chain(&solution.convergence.residual).all(|&r| r < 1e-20),
            "{ending:?}"
        );
        assert!((&pushed - &change).iter().all(|error| error.abs() < 1e-4), "{shape:?}");

        let wanted = Inputs { S: true, z: true, evidence: true };
        let (pulled, _) = case.layer().vjp(solution.point(), weights.view(), wanted).unwrap();
        let pairs = [(pulled.S, &tangent.S), (pulled.z, &tangent.z), (pulled.evidence, &tangent.evidence)];
        let total: f64 =
            pairs.iter().map(|(gradient, tangent)| inner(gradient.as_ref().unwrap().view(), tangent)).sum();
        assert!((total - inner(weights.view(), &pushed)).abs() < 1e-7, "{shape:?}");
    }
}
