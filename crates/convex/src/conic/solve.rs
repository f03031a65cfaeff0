//! The forward pass over a batch.

use karush_core::batch::{Input, Tuple, zeros};
use karush_core::{Result, Status, require, threads};
use ndarray::{ArrayD, Axis, Slice};

use super::shared::{Own, Shared, Task};
use super::solver::{Method, Solver};
use super::{ConeProgram, ConeSolution};
use crate::canonical::ConeAnswer;
use crate::qp::Certificate;
use crate::qp::data::Data;

impl ConeProgram<'_> {
    /// Solves every instance.
    pub fn solve(&self) -> Result<ConeSolution> {
        let plain = self.without_cones();
        let (data, settings) = self.check(&plain)?;
        let warm = self.warm_inputs(&data)?;
        if self.cones.is_polyhedral() {
            return self.solve_polyhedral(data);
        }
        let (n, m) = (data.dims.variables, data.dims.equalities);
        let mut points = zeros("the solution", &data.batch, &[n + 2 * m])?;
        let mut endings = ArrayD::<Ending>::default(&data.batch[..]);
        if data.count > 0 {
            let (shared, items) = (Shared::get(self, &data, &settings)?, data.items());
            let warm = warm.as_ref().map(|inputs| inputs.each_ref().map(|input| input.over(&data.batch)));
            let loader = shared.loader(&data, &items);
            let rows = points.as_slice_mut().expect("a new array is contiguous").chunks_mut(n + 2 * m);
            let pieces = rows.zip(&mut endings).enumerate();
            threads::for_each(pieces, <(Own, Solver)>::default, |(own, solver), (k, (row, ending))| {
                let warm = warm.as_ref().map(|warm| warm.each_ref().map(|items| items.get(k)));
                *ending = match &own.load(&shared, &loader, k) {
                    Some(instance) => solve_into(
                        row,
                        solver,
                        Task { instance, shared: &shared, settings: &settings },
                        warm,
                    )?,
                    None => Ending::at_once(Status::Invalid),
                };
                Ok(())
            })?;
        }
        let columns = [0..n, n..n + m, n + m..n + 2 * m].map(Slice::from);
        let part =
            |columns| points.slice_axis(Axis(data.batch.len()), columns).as_standard_layout().into_owned();
        self.conclude(columns.map(part), &endings)
    }

    /// The warm start, checked against the problem.
    fn warm_inputs(&self, data: &Data<'_>) -> Result<Option<[Input<'_>; 3]>> {
        let Some([x, slack, dual]) = &self.warm else { return Ok(None) };
        let (n, m) = (data.dims.variables, data.dims.equalities);
        for (name, array, len) in [("x", x, n), ("slack", slack, m), ("dual", dual, m)] {
            let shape = data.shape(&[len]);
            require!(
                array.shape().last() == Some(&len) && array.broadcast(&shape[..]).is_some(),
                "warm comes from another problem: its {name} is {}, not {}",
                Tuple(array.shape()),
                Tuple(&shape)
            );
        }
        let [x, slack, dual] = [x, slack, dual].map(|array| Input::new("warm", array.view(), 1));
        Ok(Some([x?, slack?, dual?]))
    }

    /// Sets the proofs aside, and applies `on_failure`.
    fn conclude(&self, [x, slack, dual]: [ArrayD<f64>; 3], endings: &ArrayD<Ending>) -> Result<ConeSolution> {
        let status = endings.map(|ending| ending.status);
        let method = endings.iter().map(|ending| ending.method).max().unwrap_or_default().name();
        let certificate = Certificate::new(&status, &x, |keep| keep(&dual));
        let mut outputs = [x, endings.map(|ending| ending.value), slack, dual];
        self.options.on_failure.apply(&status, &mut outputs)?;
        let [x, value, slack, dual] = outputs;
        let (residual, iterations) =
            (endings.map(|ending| ending.residual), endings.map(|ending| ending.iterations));
        Ok(ConeSolution { x, value, slack, dual, status, residual, iterations, method, certificate })
    }
}

/// How one instance ended.
#[derive(Clone, Copy, Default)]
struct Ending {
    status: Status,
    value: f64,
    residual: f64,
    iterations: u32,
    method: Method,
}

impl Ending {
    /// For an instance that needs no solver.
    fn at_once(status: Status) -> Self {
        Self { status, residual: f64::INFINITY, ..Self::default() }
    }
}

/// Solves one instance into `(x, slack, dual)`. If it fails, its proof is left there.
fn solve_into(
    out: &mut [f64],
    solver: &mut Solver,
    task: Task<'_>,
    warm: Option<[&[f64]; 3]>,
) -> Result<Ending> {
    let (x, rest) = out.split_at_mut(task.instance.variables());
    let (slack, dual) = rest.split_at_mut(task.instance.cones.rows());
    if let Some(row) = task.instance.b.iter().position(|&limit| limit == f64::NEG_INFINITY) {
        dual[row] = 1.0;
        return Ok(Ending::at_once(Status::Infeasible));
    }
    let (answer, method) = solver.solve(task, warm)?;
    for (out, found) in [x, slack, dual].into_iter().zip(answer.point()) {
        out.copy_from_slice(&found[..out.len()]);
    }
    let ConeAnswer { status, objective: value, residual, iterations, .. } = *answer;
    Ok(Ending { status, value, residual, iterations, method })
}
