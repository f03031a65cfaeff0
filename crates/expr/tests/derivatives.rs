//! Jacobians and Hessians against finite differences, and damaged encodings.

use karush_core::Result;
use karush_expr::{Binary, Encoded, Factor, Family, Graph, Instances, Node, Probe, Problem, Unary};

const POINT: [f64; 6] = [0.31, 0.72, 0.55, 0.18, 0.86, 0.43];

/// The constraints are `build(y)`, and the objective is the sum of their squares.
fn family(build: impl Fn(&mut Graph, Node) -> Result<Node>) -> Result<Family> {
    let mut graph = Graph::default();
    let y = graph.input(POINT.len())?;
    let constraints = build(&mut graph, y)?;
    let squares = graph.binary(Binary::Multiply, constraints, constraints)?;
    let objective = graph.sum(squares)?;
    Family::new(graph, Problem { equalities: Some(constraints), ..Problem::new(y, vec![], objective) })
}

fn check(what: impl std::fmt::Debug, build: impl Fn(&mut Graph, Node) -> Result<Node>) {
    let family = Family::decode(family(build).unwrap().encode()).unwrap();
    let (n, m) = (family.variables(), family.constraints());
    let multipliers: Vec<_> = (0..m).map(|i| (i as f64 + 1.0).cos()).collect();
    let mut probe = Probe::new(&family);
    probe.load(&Instances::new(&family, &[]).unwrap(), &[0]);
    let (mut jacobian, mut hessian, mut gradient) = (vec![0.0; m * n], vec![0.0; n * n], vec![0.0; n]);
    probe.move_to(&POINT);
    probe.jacobian(&mut jacobian).unwrap();
    probe.hessian(&multipliers, &mut hessian).unwrap();
    probe.objective_gradient().copy_to(&mut gradient);

    // The objective, the constraints and the Lagrangian's gradient, with variable `j` shifted.
    let mut shifted = |j: usize, shift: f64| {
        let mut y = POINT;
        y[j] += shift;
        probe.move_to(&y);
        let mut values = probe.objective().lane(0).to_vec();
        values.extend(probe.constraints().lane(0));
        let pull = probe.constraint_gradient(&multipliers).lane(0).to_vec();
        values.extend(probe.objective_gradient().lane(0).iter().zip(pull).map(|(a, b)| a + b));
        values
    };
    for j in 0..n {
        let exact = gradient.chunks(n).chain(jacobian.chunks(n)).chain(hessian.chunks(n)).map(|row| row[j]);
        for ((above, below), exact) in shifted(j, 1e-6).iter().zip(shifted(j, -1e-6)).zip(exact) {
            let estimate = (above - below) / 2e-6;
            assert!(
                (exact - estimate).abs() < 1e-7 * (1.0 + exact.abs()),
                "{what:?}: {exact} against {estimate}"
            );
        }
    }
}

#[test]
fn elementwise_functions() {
    use Binary::*;
    use Unary::*;
    let unary = [
        Negative, Absolute, Sign, Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tan, Arcsin, Arccos, Arctan, Sinh,
        Cosh, Tanh, Expit, Softplus,
    ];
    for function in unary {
        check(function, |graph, y| graph.unary(function, y));
    }
    for function in [Add, Subtract, Multiply, Divide, Power, Maximum, Arctan2] {
        for (left, right) in [(0..3, 3..6), (0..1, 1..6), (0..5, 5..6)] {
            check(function, |graph, y| {
                let (a, b) = (graph.gather(y, left.clone())?, graph.gather(y, right.clone())?);
                graph.binary(function, a, b)
            });
        }
    }
}

#[test]
fn products_in_every_layout() {
    for (rows, inner, cols) in [(2, 3, 2), (1, 6, 1), (6, 1, 6), (3, 2, 3)] {
        for (left, right) in [(false, false), (false, true), (true, false), (true, true)] {
            check((rows, inner, left, right), |graph, y| {
                let sines = graph.unary(Unary::Sin, y)?;
                let a = Factor { column_major: left, ..Factor::new(y, rows, inner) };
                graph.matmul(a, Factor { column_major: right, ..Factor::new(sines, inner, cols) })
            });
        }
    }
}

#[test]
fn repeats_and_more_rows_than_one_evaluation_holds() {
    check("concat", |graph, y| {
        let (repeated, total) = (graph.gather(y, (0..150).map(|i| i * i % 6))?, graph.sum(y)?);
        let joined = graph.concat(vec![y, repeated, total, y])?;
        graph.unary(Unary::Cos, joined)
    });
}

#[test]
fn a_changed_digit_is_an_error_or_another_sound_family() {
    let product = |graph: &mut Graph, y| {
        let (part, matrix) = (graph.gather(y, 1..4)?, graph.constant(&POINT)?);
        graph.matmul(Factor::new(matrix, 2, 3), Factor::new(part, 3, 1))
    };
    let encoded = family(product).unwrap().encode();
    let mut refused = 0;
    for (position, _) in encoded.text.match_indices(|c: char| c.is_ascii_digit()) {
        for number in ["0", "1", "2", "3", "7", "4294967295", "18446744073709551615"] {
            let mut text = encoded.text.clone();
            text.replace_range(position..=position, number);
            match Family::decode(Encoded { text, ..encoded.clone() }) {
                Ok(family) => {
                    let y = ndarray::ArrayD::ones(vec![3, family.variables()]);
                    assert_eq!(family.evaluate(y.view(), &[]).unwrap().objective.shape(), [3]);
                }
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 100, "{refused}");
}
