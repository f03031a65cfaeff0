//! A family built, solved, warm-started and differentiated from Rust alone.

use karush::expr::{Binary, Graph, Instances, Parameter, Problem, Unary};
use karush::ndarray::{arr0, array};
use karush::nonlinear::{self, Linearization, Options, Outputs};
use karush::{Family, Result};

/// Minimize `sum(exp(y))` subject to `total <= sum(y)`. Both variables are then half the total.
fn family() -> Result<Family> {
    let mut graph = Graph::default();
    let (y, total) = (graph.input(2)?, graph.input(1)?);
    let (terms, sum) = (graph.unary(Unary::Exp, y)?, graph.sum(y)?);
    let (objective, shortfall) = (graph.sum(terms)?, graph.binary(Binary::Subtract, total, sum)?);
    let parameters = vec![Parameter { name: "total".into(), shape: vec![], node: total }];
    Family::new(graph, Problem { inequalities: Some(shortfall), ..Problem::new(y, parameters, objective) })
}

#[test]
fn solve_warm_start_and_differentiate() -> Result<()> {
    let (family, totals, options) = (family()?, array![-1.0, 3.0].into_dyn(), Options::default());
    let instances = Instances::new(&family, &[("total", totals.view())])?;
    let cold = nonlinear::solve(&instances, &options)?;
    assert!((cold.x[[1, 0]] - 1.5).abs() < 1e-9);

    let solved = instances.with_points("x", cold.x.view())?;
    let multipliers = cold.dual.as_ref().map(|array| array.view());
    let warm = nonlinear::solve_warm(&solved, Some(&multipliers), &options)?;
    assert!(warm.iterations.iter().all(|&steps| steps == 1));

    let (at, one) = (Linearization::new(&solved, &multipliers, cold.status.view())?, arr0(1.0).into_dyn());
    let change = at.jvp(&[Some(one.view())])?;
    assert!(change.x.iter().all(|slope| (slope - 0.5).abs() < 1e-9));
    let gradients = at.vjp(Outputs { value: Some(one.view()), ..Outputs::default() }, &[true])?;
    assert!(gradients[0].as_ref().is_some_and(|gradient| (gradient[1] - 1.5f64.exp()).abs() < 1e-8));
    Ok(())
}
