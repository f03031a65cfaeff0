//! The forward pass over a batch.

use std::sync::atomic::{AtomicBool, Ordering};

use karush_core::batch::Tuple;
use karush_core::{Dual, Error, Result, Solution, Status, threads};
use ndarray::ArrayD;

use super::data::Data;
use super::groups::lanes_from;
use super::load::{Defect, Loader, Owners, Sides};
use super::piece::Piece;
use super::shared::Shared;
use super::solver::Solver;
use super::{Certificate, Qp, QpSolution, contact};
use crate::canonical::{Contact, Settings};
use crate::lanes::LANES;
use crate::lockstep::Group;

impl Qp<'_> {
    /// Solves every instance.
    pub fn solve(&self) -> Result<QpSolution> {
        let (data, settings) = (Data::new(self)?, self.options.settings()?);
        let warm = self.warm_contacts(&data)?;
        let mut result = allocate(&data);
        if data.count > 0 {
            let (shared, items) = (Shared::get(self.cache, &data, &settings)?, data.items());
            let loader = Loader::new(&data, &shared.structure, &items, &settings);
            let warm = warm.as_ref().and_then(|contacts| contacts.as_slice());
            let job = Job { shared: &shared, loader, settings, warm, fell_back: AtomicBool::new(false) };
            job.run_all(Piece::all(&mut result))?;
            result.solution.method = shared.plan.name(job.fell_back.into_inner());
        }
        if !result.ok() {
            let Solution { x, dual, status, .. } = &result.solution;
            result.certificate = Certificate::new(status, x, |keep| dual.as_ref().map(keep));
            self.options.on_failure.apply(status, [&mut result.violation])?;
            result.solution = result.solution.settle(self.options.on_failure)?;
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
        method: "none",
    };
    let contact = ArrayD::zeros(data.shape(&[dims.sides()]));
    QpSolution { solution, violation: zeros(dims.inequalities), contact, certificate: None }
}

#[derive(Default)]
struct Workspace {
    solver: Solver,
    group: Option<Group>,
    owners: Owners,
    warm: Vec<Contact>,
    multipliers: Vec<f64>,
}

struct Job<'a> {
    shared: &'a Shared,
    loader: Loader<'a>,
    settings: Settings,
    warm: Option<&'a [i8]>,
    /// Whether the interior-point method took over any instance.
    fell_back: AtomicBool,
}

impl Job<'_> {
    fn run_all(&self, mut rest: Piece<'_>) -> Result<()> {
        let (count, dims) = (rest.status.len(), self.loader.dims);
        let (len, in_groups) = self.shared.plan.pieces(count);
        let pieces = (0..count).step_by(len).map(|first| (first, rest.split_off(len, dims)));
        threads::for_each(pieces, Workspace::default, |space, (first, mut piece)| {
            let mut instances = first..first + piece.status.len();
            if in_groups {
                instances
                    .step_by(LANES)
                    .try_for_each(|i| self.run_group(space, i, piece.split_off(LANES, dims)))
            } else {
                instances.try_for_each(|i| self.run(space, i, piece.split_off(1, dims)))
            }
        })
    }

    /// Solves up to eight small instances in lockstep, and those that it leaves one by one.
    fn run_group(&self, space: &mut Workspace, first: usize, mut outputs: Piece<'_>) -> Result<()> {
        let (dims, count) = (self.loader.dims, outputs.status.len());
        let mut group = space.group.take().unwrap_or_else(|| self.loader.group());
        let instances = lanes_from(first, first + count - 1);
        self.loader.group_matrices(&mut group, instances, false);
        self.loader.group_vectors(&mut group, instances);
        for (lane, sides) in instances.iter().filter_map(|&instance| self.warm_sides(instance)).enumerate() {
            group.warm[dims.equalities..]
                .iter_mut()
                .zip(sides)
                .for_each(|(mask, &side)| mask.set(lane, side == contact::ACTIVE));
        }
        group.solve(&self.settings);
        for lane in 0..count {
            let out = outputs.split_off(1, dims);
            if group.solved.get(lane) {
                out.store_lane(&group, lane, dims);
            } else {
                self.run(space, first + lane, out)?;
            }
        }
        space.group = Some(group);
        Ok(())
    }

    fn warm_sides(&self, instance: usize) -> Option<&[i8]> {
        let sides = self.loader.dims.sides();
        self.warm.map(|contacts| &contacts[instance * sides..][..sides])
    }

    /// Solves one instance. If it fails, its proof is left where `x` or the multipliers would be.
    fn run(&self, space: &mut Workspace, instance: usize, mut out: Piece<'_>) -> Result<()> {
        let (loader, dims) = (&self.loader, self.loader.dims);
        space.multipliers.clear();
        space.multipliers.resize(dims.sides(), 0.0);
        match loader.vectors(instance, self.settings.tol, &mut space.solver.vectors, &mut space.owners) {
            None => {
                self.solve(space, instance)?;
                self.store(space, &mut out);
            }
            Some(Defect::Invalid) => (out.status[0], out.residual[0]) = (Status::Invalid, f64::INFINITY),
            Some(Defect::Contradiction(sides)) => {
                (out.status[0], out.residual[0]) = (Status::Infeasible, f64::INFINITY);
                sides.into_iter().for_each(|(side, weight)| space.multipliers[side] = weight);
            }
        }
        out.dual.ineq.copy_from_slice(&space.multipliers[..dims.inequalities]);
        out.dual.lb[..dims.lower].copy_from_slice(&space.multipliers[dims.lower_sides()]);
        out.dual.ub[..dims.upper].copy_from_slice(&space.multipliers[dims.upper_sides()]);
        Ok(())
    }

    fn solve(&self, space: &mut Workspace, instance: usize) -> Result<()> {
        let (Workspace { solver, warm, .. }, loader) = (space, &self.loader);
        solver.load(self.shared, loader, instance, &loader.structure.general);
        let warm = self.warm_sides(instance).map(|sides| {
            loader.warm(instance, sides, warm);
            &warm[..]
        });
        let mut fell_back = solver.solve(self.shared, &self.settings, warm)?;
        if solver.answer.status != Status::Solved {
            let (rows, vectors) = solver.rows_and_vectors(self.shared);
            if loader.forgive_empty_rows(instance, self.settings.tol, rows, vectors) {
                fell_back = solver.solve(self.shared, &self.settings, warm)?;
            }
        }
        if fell_back {
            self.fell_back.store(true, Ordering::Relaxed);
        }
        Ok(())
    }

    fn store(&self, space: &mut Workspace, out: &mut Piece<'_>) {
        let (Workspace { solver, owners, multipliers, .. }, loader) = (space, &self.loader);
        let answer = &solver.answer;
        (out.status[0], out.residual[0], out.iterations[0]) =
            (answer.status, answer.residual, answer.iterations);
        out.value[0] = answer.objective;
        out.x.copy_from_slice(&answer.x[..loader.dims.variables]);
        out.dual.eq.copy_from_slice(&answer.y[loader.structure.sizes.equality_rows()]);
        if answer.status == Status::Solved {
            let sides = Sides { multipliers, contact: out.contact, violation: out.violation };
            loader.store(answer, &solver.vectors, owners, &self.settings, sides);
        } else if answer.status == Status::Infeasible {
            loader.multipliers(&answer.y, owners, multipliers);
        }
    }
}
