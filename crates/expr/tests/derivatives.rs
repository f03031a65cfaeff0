//! Jacobians and Hessians against finite differences, and damaged encodings.

use karush_core::Result;
use karush_core::dense::Table;
use karush_expr::{
    Binary, Encoded, Factor, Family, Graph, Instances, Machine, Node, Probe, Problem, Program, Unary,
};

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
    let (mut probe, instances) = (Probe::new(&family), Instances::new(&family, &[]).unwrap());
    probe.load(&instances, &[0]);
    let (dense, sparse) = (dense(&mut probe, &multipliers), sparse(&instances, &multipliers));
    if family.is_separable() {
        assert!((0..n * n).all(|k| k / n == k % n || dense[(1 + m) * n + k] == 0.0), "{what:?}");
    }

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
        for (row, (above, below)) in shifted(j, 1e-6).iter().zip(shifted(j, -1e-6)).enumerate() {
            let (estimate, exact) = ((above - below) / 2e-6, dense[row * n + j]);
            assert!(
                (exact - estimate).abs() < 1e-7 * (1.0 + exact.abs()),
                "{what:?}: {exact} against {estimate}"
            );
            assert!((exact - sparse[row * n + j]).abs() < 1e-12 * (1.0 + exact.abs()), "{what:?}: row {row}");
        }
    }
}

/// The gradient, the Jacobian and the Hessian at `POINT`, as the rows of one matrix.
fn dense(probe: &mut Probe, multipliers: &[f64]) -> Vec<f64> {
    let n = POINT.len();
    let (mut jacobian, mut hessian) = (Table::zeros(multipliers.len(), n), Table::zeros(n, n));
    probe.weigh(1.0, multipliers);
    // Matrices from an earlier point must not linger.
    for point in [[0.5; 6], POINT] {
        probe.move_to(&point);
        probe.jacobian(&mut jacobian).unwrap();
        probe.hessian(&mut hessian).unwrap();
    }
    let rows = (0..multipliers.len()).map(|i| jacobian.row(i)).chain((0..n).map(|i| hessian.row(i)));
    probe.objective_gradient().lane(0).iter().chain(rows.flat_map(|row| &row[..n])).copied().collect()
}

/// The same from the compiled family.
fn sparse(instances: &Instances, multipliers: &[f64]) -> Vec<f64> {
    let (n, m) = (POINT.len(), multipliers.len());
    let program = Program::new(instances.family(), 1 << 20).unwrap().unwrap();
    let (mut machine, mut out, mut diagonal) =
        (Machine::new(&program), vec![0.0; (1 + m + n) * n], vec![0.0; n]);
    let (mut jacobian, mut hessian) = (vec![0.0; program.jacobian.len()], vec![0.0; program.hessian.len()]);
    machine.load(instances, 0);
    machine.values(&POINT, &mut vec![0.0; m]);
    machine.slopes(&mut out[..n], &mut jacobian);
    machine.curvature(1.0, multipliers, &mut diagonal, &mut hessian);
    let mut set = |i: usize, j: u32, entry: f64| out[(1 + i) * n + j as usize] = entry;
    program.jacobian.iter().zip(jacobian).for_each(|(&(i, j), entry)| set(i as usize, j, entry));
    diagonal.iter().enumerate().for_each(|(j, &entry)| set(m + j, j as u32, entry));
    for (&(i, j), entry) in program.hessian.iter().zip(hessian) {
        set(m + i as usize, j, entry);
        set(m + j as usize, i, entry);
    }
    out
}

#[test]
fn zeros_of_a_constant_matrix_leave_no_entries() {
    let diagonal = family(|graph, y| {
        let entries: Vec<_> = (0..36).map(|k| f64::from(k % 7 == 0)).collect();
        let (matrix, sines) = (graph.constant(&entries)?, graph.unary(Unary::Sin, y)?);
        graph.matmul(Factor::new(matrix, 6, 6), Factor::new(sines, 6, 1))
    });
    let diagonal = diagonal.unwrap();
    let program = Program::new(&diagonal, 1 << 20).unwrap().unwrap();
    assert_eq!(program.jacobian, (0..6).map(|j| (j, j)).collect::<Vec<_>>());
    assert!(program.hessian.is_empty() && diagonal.is_separable());
    assert!(Program::new(&diagonal, 20).unwrap().is_none());
}

#[test]
fn constant_operands_and_chains_that_simplify() {
    use Binary::*;
    for (function, number) in
        [Divide, Power, Maximum, Arctan2].into_iter().flat_map(|f| [0.0, 1.0, 3.0, 0.4].map(|n| (f, n)))
    {
        for flipped in [false, true]
            .into_iter()
            .filter(|&flipped| number != 0.0 || (function, flipped) == (Power, false))
        {
            check((function, number, flipped), |graph, y| {
                let (sines, number) = (graph.unary(Unary::Sin, y)?, graph.constant(&[number])?);
                let inner = graph.binary(function, sines, y)?;
                let [a, b] = if flipped { [number, inner] } else { [inner, number] };
                graph.binary(function, a, b)
            });
        }
    }
}

#[test]
fn elementwise_functions() {
    use Binary::*;
    use Unary::*;
    let unary = [
        Negative, Absolute, Sign, Sqrt, Exp, Expm1, Log, Log1p, Sin, Cos, Tan, Arcsin, Arccos, Arctan, Sinh,
        Cosh, Tanh, Arcsinh, Expit, Softplus,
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
fn repeats_and_many_more_rows_than_variables() {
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
