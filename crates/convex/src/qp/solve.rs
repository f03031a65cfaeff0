//! The forward pass over a batch.

use karush_core::batch::Tuple;
use karush_core::{Dual, Error, Result, Solution, Status, threads};
use ndarray::{ArrayD, Axis, Zip};

use super::cache::{Cache, Shared};
use super::data::{Data, Dims};
use super::load::{Defect, Loader, Owners, Sides};
use super::method::{Solver, nanoseconds};
use super::{Certificate, Qp, QpSolution};
use crate::canonical::{Contact, Settings};

impl Qp<'_> {
    /// Solves every instance.
    pub fn solve(&self) -> Result<QpSolution> {
        let (data, settings) = (Data::new(self)?, self.options.settings()?);
        let warm = self.warm_contacts(&data)?;
        let mut result = allocate(&data);
        if data.count > 0 {
            let (shared, items) = (Cache::get(self.cache, &data, &settings)?, data.items());
            let loader = Loader { dims: data.dims, structure: &shared.structure, items: &items };
            let warm = warm.as_ref().and_then(|contacts| contacts.as_slice());
            let job = Job { shared: &shared, loader, settings, warm };
            let (mut rest, len) = (Piece::all(&mut result), threads::piece_len(nanoseconds(&shared)));
            let pieces = (0..data.count).step_by(len).map(|first| (first, rest.split_off(len, data.dims)));
            threads::for_each(pieces, Workspace::default, |space, (first, mut piece)| {
                (first..first + piece.status.len())
                    .try_for_each(|i| job.run(space, i, piece.split_off(1, data.dims)))
            })?;
        }
        result.certificate = certificate(&result.solution);
        result.solution = result.solution.settle(self.options.on_failure)?;
        if !result.ok() && self.options.on_failure == karush_core::OnFailure::Nan {
            let rows = result.violation.lanes_mut(Axis(data.batch.len()));
            Zip::from(rows).and(&result.solution.status).for_each(|mut row, status| {
                if *status != Status::Solved {
                    row.fill(f64::NAN);
                }
            });
        }
        Ok(result)
    }

    /// The warm contacts, one row per instance.
    fn warm_contacts(&self, data: &Data<'_>) -> Result<Option<ArrayD<i8>>> {
        let Some(warm) = &self.warm else { return Ok(None) };
        let shape = data.shape(&[data.dims.sides()]);
        let spread =
            warm.broadcast(&shape[..]).filter(|_| warm.shape().last() == shape.last()).ok_or_else(|| {
                let (own, needed) = (Tuple(warm.shape()), Tuple(&shape));
                Error::Input(format!(
                    "warm comes from another problem: its inequalities and bounds are {own}, not {needed}"
                ))
            })?;
        Ok(Some(spread.as_standard_layout().into_owned()))
    }
}

fn allocate(data: &Data<'_>) -> QpSolution {
    let (dims, batch) = (data.dims, &data.batch[..]);
    let zeros = |len: usize| ArrayD::zeros(data.shape(&[len]));
    let lengths =
        Dual { eq: dims.equalities, ineq: dims.inequalities, lb: dims.variables, ub: dims.variables };
    let solution = Solution {
        x: zeros(dims.variables),
        value: ArrayD::zeros(batch),
        dual: lengths.map(zeros),
        status: ArrayD::default(batch),
        residual: ArrayD::zeros(batch),
        iterations: ArrayD::zeros(batch),
        method: "active_set",
    };
    let contact = ArrayD::zeros(data.shape(&[dims.sides()]));
    QpSolution { solution, violation: zeros(dims.inequalities), contact, certificate: None }
}

/// The proofs that failed instances left in their outputs.
fn certificate(solution: &Solution) -> Option<Certificate> {
    let keep = |kept: Status, array: &ArrayD<f64>| {
        let mut array = array.clone();
        Zip::from(array.lanes_mut(Axis(solution.status.ndim()))).and(&solution.status).for_each(
            |mut row, status| {
                if *status != kept {
                    row.fill(0.0);
                }
            },
        );
        array
    };
    solution.status.iter().any(|status| matches!(status, Status::Infeasible | Status::Unbounded)).then(|| {
        Certificate {
            x: keep(Status::Unbounded, &solution.x),
            dual: solution.dual.as_ref().map(|array| keep(Status::Infeasible, array)),
        }
    })
}

/// The outputs of consecutive instances.
struct Piece<'a> {
    x: &'a mut [f64],
    value: &'a mut [f64],
    dual: Dual<&'a mut [f64]>,
    violation: &'a mut [f64],
    contact: &'a mut [i8],
    status: &'a mut [Status],
    residual: &'a mut [f64],
    iterations: &'a mut [u32],
}

impl<'a> Piece<'a> {
    fn all(result: &'a mut QpSolution) -> Self {
        fn flat<T>(array: &mut ArrayD<T>) -> &mut [T] {
            array.as_slice_mut().expect("outputs are contiguous")
        }
        let Solution { x, value, dual: Dual { eq, ineq, lb, ub }, status, residual, iterations, .. } =
            &mut result.solution;
        Self {
            x: flat(x),
            value: flat(value),
            dual: Dual { eq, ineq, lb, ub }.map(flat),
            violation: flat(&mut result.violation),
            contact: flat(&mut result.contact),
            status: flat(status),
            residual: flat(residual),
            iterations: flat(iterations),
        }
    }

    /// Takes up to `count` instances from the front.
    #[inline(always)]
    fn split_off(&mut self, count: usize, dims: Dims) -> Self {
        fn front<'a, T>(rest: &mut &'a mut [T], len: usize) -> &'a mut [T] {
            rest.split_off_mut(..len).expect("outputs have a row per instance")
        }
        let count = count.min(self.status.len());
        Self {
            x: front(&mut self.x, count * dims.variables),
            value: front(&mut self.value, count),
            dual: Dual {
                eq: front(&mut self.dual.eq, count * dims.equalities),
                ineq: front(&mut self.dual.ineq, count * dims.inequalities),
                lb: front(&mut self.dual.lb, count * dims.variables),
                ub: front(&mut self.dual.ub, count * dims.variables),
            },
            violation: front(&mut self.violation, count * dims.inequalities),
            contact: front(&mut self.contact, count * dims.sides()),
            status: front(&mut self.status, count),
            residual: front(&mut self.residual, count),
            iterations: front(&mut self.iterations, count),
        }
    }
}

#[derive(Default)]
struct Workspace {
    solver: Solver,
    owners: Owners,
    warm: Vec<Contact>,
    multipliers: Vec<f64>,
}

struct Job<'a> {
    shared: &'a Shared,
    loader: Loader<'a>,
    settings: Settings,
    warm: Option<&'a [i8]>,
}

impl Job<'_> {
    /// Solves one instance. If it fails, its proof is left where `x` or the multipliers would be.
    #[inline]
    fn run(&self, space: &mut Workspace, instance: usize, out: Piece<'_>) -> Result<()> {
        let Workspace { solver, owners, warm, multipliers } = space;
        let (loader, dims) = (&self.loader, self.loader.dims);
        multipliers.clear();
        multipliers.resize(dims.sides(), 0.0);
        solver.load(self.shared, loader, instance);
        if let Some(defect) = loader.vectors(instance, self.settings.tol, &mut solver.vectors, owners) {
            (out.status[0], out.residual[0]) = (Status::Invalid, f64::INFINITY);
            if let Defect::Contradiction(sides) = defect {
                out.status[0] = Status::Infeasible;
                sides.into_iter().for_each(|(side, weight)| multipliers[side] = weight);
            }
        } else {
            let warm = self.warm.map(|contacts| {
                loader.warm(instance, &contacts[instance * dims.sides()..][..dims.sides()], warm);
                &warm[..]
            });
            solver.solve(self.shared, &self.settings, warm)?;
            if solver.answer.status != Status::Solved {
                let (rows, vectors) = solver.rows_and_vectors(self.shared);
                if loader.forgive_empty_rows(instance, self.settings.tol, rows, vectors) {
                    solver.solve(self.shared, &self.settings, warm)?;
                }
            }
            let answer = &solver.answer;
            (out.status[0], out.residual[0], out.iterations[0]) =
                (answer.status, answer.residual, answer.iterations);
            out.value[0] = answer.objective;
            out.x.copy_from_slice(&answer.x[..dims.variables]);
            out.dual.eq.copy_from_slice(&answer.y[loader.structure.sizes.equality_rows()]);
            if answer.status == Status::Solved {
                let sides = Sides { multipliers, contact: out.contact, violation: out.violation };
                loader.store(answer, &solver.vectors, owners, &self.settings, sides);
            } else if answer.status == Status::Infeasible {
                loader.multipliers(&answer.y, owners, multipliers);
            }
        }
        out.dual.ineq.copy_from_slice(&multipliers[..dims.inequalities]);
        out.dual.lb[..dims.lower].copy_from_slice(&multipliers[dims.lower_sides()]);
        out.dual.ub[..dims.upper].copy_from_slice(&multipliers[dims.upper_sides()]);
        Ok(())
    }
}
