//! The optimality conditions, linearized at a solution. Every derivative is a solve with this system.
//!
//! Write each side as `c_k'x - t_k <= limit_k`. For a right-hand side `r`, the system is
//!
//! ```text
//! Q u + A'w_eq + sum_k w_k c_k = r_x
//!           s_k / sigma_k - w_k = r_t[k]      sigma:  violated inf,  smoothed t^2 / mu,  else 0
//!                           A u = r_eq
//!     c_k'u - s_k - gamma_k w_k = r_k         gamma:  slack inf,  smoothed mu / y^2,  else 0
//! ```
//!
//! It is symmetric, so it serves both modes, whichever method found the point. Unless sides are smoothed it
//! is itself a QP, with the active sides as equalities, which the forward solver answers and certifies.

use std::sync::Arc;

use karush_core::dense::Vector;
use karush_core::{Error, Result, threads};

use super::stacked::{Site, Stacked};
use crate::canonical::{Contact, Settings, Sizes};
use crate::lanes::LANES;
use crate::lockstep::Group;
use crate::qp::data::Data;
use crate::qp::groups::{lanes_from, scatter};
use crate::qp::load::Loader;
use crate::qp::shared::Shared;
use crate::qp::solver::Solver;
use crate::qp::{Point, Qp, contact};

/// The system for a whole batch.
pub struct System<'a> {
    pub site: Site<'a>,
    /// The solution, or no rows if nothing needs it.
    pub point: Stacked,
    pub settings: Settings,
    /// Absent for an empty batch.
    shared: Option<Arc<Shared>>,
}

impl<'a> System<'a> {
    /// The system itself needs the point only if sides are smoothed.
    pub fn new(qp: &'a Qp<'_>, at: &Point<'_>, needs_point: bool) -> Result<Self> {
        let (site, settings) = (Site::new(Data::new(qp)?, at)?, qp.options.settings()?);
        let point =
            if needs_point || settings.smooth > 0.0 { site.stack(&at.outputs)? } else { Stacked::default() };
        let shared =
            (site.data.count > 0).then(|| Shared::get(qp.cache, &site.data, &settings)).transpose()?;
        Ok(Self { site, point, settings, shared })
    }

    /// Replaces each instance's row `r` by `(u, s, w)`. A failed instance's row must be zero.
    pub fn solve(&self, rows: &mut Stacked) -> Result<()> {
        let (Some(shared), data) = (&self.shared, &self.site.data) else { return Ok(()) };
        let (items, width) = (data.items(), rows.width);
        let job = Job {
            system: self,
            shared,
            loader: Loader::new(data, &shared.structure, &items, &self.settings),
        };
        let (len, in_groups) = shared.plan.pieces(data.count);
        threads::for_each(
            rows.entries.chunks_mut(len * width).enumerate(),
            Workspace::default,
            |space, (piece, rows)| {
                let step = if in_groups { LANES } else { 1 };
                let mut runs = (piece * len..).step_by(step).zip(rows.chunks_mut(step * width));
                runs.try_for_each(|(i, rows)| {
                    if in_groups { job.run_group(space, i, rows) } else { job.run(space, i, rows) }
                })
            },
        )
    }
}

/// A side that takes part: `coefficient * value[constraint] - compliance * w = target`.
#[derive(Clone, Copy)]
struct Link {
    side: usize,
    constraint: usize,
    coefficient: f64,
    compliance: f64,
    target: f64,
}

impl Link {
    fn stiffness(&self) -> f64 {
        self.coefficient * self.coefficient / self.compliance
    }
}

#[derive(Default)]
struct Workspace {
    solver: Solver,
    group: Option<Group>,
    /// The rows of `G` that are loaded.
    general: Vec<usize>,
    links: Vec<Link>,
    held: Vec<Contact>,
    /// Each constraint's stiffness, the sum of its links', and the inverse of that.
    stiffness: Vector,
    compliance: Vector,
    /// Over the rows: the multipliers of violated ones, and `Cu`.
    prices: Vector,
    values: Vector,
    unused: Vector,
}

struct Job<'a> {
    system: &'a System<'a>,
    shared: &'a Shared,
    loader: Loader<'a>,
}

impl Job<'_> {
    /// Solves up to eight small instances in lockstep, and those that it leaves one by one.
    fn run_group(&self, space: &mut Workspace, first: usize, rows: &mut [f64]) -> Result<()> {
        let (site, dims) = (&self.system.site, self.loader.dims);
        let (width, mut group) =
            (site.layout.width(), space.group.take().unwrap_or_else(|| self.loader.group()));
        let instances = lanes_from(first, first + rows.len() / width - 1);
        self.loader.group_matrices(&mut group, instances, false);
        for (lane, instance) in instances.into_iter().enumerate() {
            let (gradient, targets) = rows[(instance - first) * width..][..width].split_at(dims.variables);
            group.q.iter_mut().zip(gradient).for_each(|(q, r)| q.0[lane] = -r);
            group.limits.iter_mut().zip(targets).for_each(|(limit, r)| limit.0[lane] = *r);
            let masks = group.equality[dims.equalities..].iter_mut().zip(site.contact(instance));
            masks.for_each(|(mask, &side)| mask.set(lane, side == contact::ACTIVE));
        }
        group.solve_equalities(&self.system.settings);
        for (lane, row) in rows.chunks_mut(width).enumerate().filter(|(lane, _)| site.solved[first + lane]) {
            if group.solved.get(lane) {
                scatter(&group.x, lane, row);
                scatter(&group.y, lane, &mut row[dims.variables..]);
            } else {
                self.run(space, first + lane, row)?;
            }
        }
        space.group = Some(group);
        Ok(())
    }

    fn run(&self, space: &mut Workspace, instance: usize, row: &mut [f64]) -> Result<()> {
        if Stacked::settle_trivial(row) {
            return Ok(());
        }
        let sizes = self.load(space, instance);
        self.link(space, instance, sizes, row);
        self.pose(space, instance, sizes, row);
        let solved = space.solver.solve_held(self.shared, &self.system.settings, &space.held)? || {
            space.compliance.assign(&space.stiffness);
            space.compliance.iter_mut().for_each(|entry| *entry = 1.0 / *entry);
            space.solver.solve_linear(self.shared, &space.compliance)?
        };
        if !solved {
            return Err(Error::Numerical(format!(
                "the derivative of instance {instance} is too ill-conditioned to compute; add curvature to Q"
            )));
        }
        self.read(space, instance, sizes, row);
        Ok(())
    }

    /// Loads the matrices. Slack rows are left out, unless that would undo shared work.
    fn load(&self, space: &mut Workspace, instance: usize) -> Sizes {
        let (structure, contact) = (self.loader.structure, self.system.site.contact(instance));
        let all =
            structure.rows.is_some() || (self.shared.rows.is_some() && !self.shared.factors.leave_rows());
        space.general.clear();
        space
            .general
            .extend(structure.general.iter().filter(|&&side| all || contact[side] != contact::SLACK));
        space.solver.load(self.shared, &self.loader, instance, &space.general)
    }

    /// `sigma` of a smoothed side.
    fn softness(&self, instance: usize, side: usize) -> f64 {
        let violations = &self.system.point.row(instance)[self.system.site.layout.violation.clone()];
        violations.get(side).map_or(0.0, |t| t * t / self.system.settings.smooth)
    }

    /// Lists the active and the smoothed sides, with `s` eliminated.
    fn link(&self, space: &mut Workspace, instance: usize, sizes: Sizes, row: &[f64]) {
        let (System { site, point, settings, .. }, side_of) =
            (self.system, self.loader.bound_reader(instance));
        let (layout, contact) = (&site.layout, site.contact(instance));
        let linked = |side: usize| matches!(contact[side], contact::ACTIVE | contact::SMOOTHED);
        let rows = (sizes.first_row()..)
            .zip(&space.general)
            .filter(|(_, side)| linked(**side))
            .map(|(j, &side)| (side, j, 1.0));
        let bounds = self
            .loader
            .structure
            .bounds
            .iter()
            .filter(|b| linked(b.side))
            .map(|b| (b.side, b.variable, side_of(b).0));
        space.links.clear();
        space.links.extend(rows.chain(bounds).map(|(side, constraint, coefficient)| {
            let mut link =
                Link { side, constraint, coefficient, compliance: 0.0, target: row[layout.sides()][side] };
            if contact[side] == contact::SMOOTHED {
                let (y, softness) =
                    (point.row(instance)[layout.sides()][side], self.softness(instance, side));
                link.compliance = settings.smooth / (y * y) + softness;
                link.target += row[layout.violation.clone()].get(side).map_or(0.0, |r| softness * r);
            }
            link
        }));
        space.links.retain(|link| link.compliance.is_finite());
    }

    /// Writes the canonical system. Two smoothed sides of one variable combine as parallel springs.
    fn pose(&self, space: &mut Workspace, instance: usize, sizes: Sizes, row: &[f64]) {
        let site = &self.system.site;
        let Workspace { solver, general, links, held, stiffness, prices, unused, .. } = space;
        let (rows, vectors) = solver.rows_and_vectors(self.shared);
        vectors.reset(sizes);
        vectors.q.iter_mut().zip(&row[site.layout.x.clone()]).for_each(|(q, r)| *q = -r);
        held.clear();
        held.resize(sizes.constraints(), Contact::Free);
        stiffness.reset(sizes.constraints(), 0.0);
        for (j, &target) in sizes.equality_rows().zip(&row[site.layout.eq.clone()]) {
            (vectors.lower[j], vectors.upper[j], stiffness[j]) = (target, target, f64::INFINITY);
        }
        for link in links.iter() {
            let j = link.constraint;
            (vectors.upper[j], held[j]) = (0.0, Contact::Upper);
            stiffness[j] += link.stiffness();
        }
        for link in links.iter() {
            let j = link.constraint;
            vectors.upper[j] += share(link, stiffness[j]) * link.target / link.coefficient;
            vectors.lower[j] = vectors.upper[j];
        }

        // A violated side's multiplier is fixed, and moves to the right-hand side.
        let (violation, contact) = (&row[site.layout.violation.clone()], site.contact(instance));
        if !violation.is_empty() {
            prices.reset(sizes.rows(), 0.0);
            unused.reset(sizes.constraints(), 0.0);
            let violated =
                prices.iter_mut().zip(&*general).filter(|(_, side)| contact[**side] == contact::VIOLATED);
            violated.for_each(|(price, &side)| *price = -violation[side]);
            rows.multiply_transposed(prices, &mut vectors.q, unused);
        }
    }

    /// Overwrites `row` with the solution.
    fn read(&self, space: &mut Workspace, instance: usize, sizes: Sizes, row: &mut [f64]) {
        let (site, solver) = (&self.system.site, &mut space.solver);
        let (layout, contact) = (&site.layout, site.contact(instance));
        row[layout.x.clone()].copy_from_slice(&solver.answer.x[..sizes.variables]);
        row[layout.eq.clone()].copy_from_slice(&solver.answer.y[sizes.equality_rows()]);
        let (front, sides) = row.split_at_mut(layout.sides().start);
        let (u, rest) = front.split_at_mut(sizes.variables);
        let violation = &mut rest[..layout.violation.len()];

        sides
            .iter_mut()
            .zip(contact)
            .for_each(|(w, &side)| *w = if side == contact::VIOLATED { *w } else { 0.0 });
        for link in &space.links {
            let j = link.constraint;
            let share = share(link, space.stiffness[j]);
            sides[link.side] = share * solver.answer.y[j] / link.coefficient;
            if space.stiffness[j] != link.stiffness() {
                sides[link.side] +=
                    (link.coefficient * solver.vectors.upper[j] - link.target) / link.compliance;
            }
        }
        if violation.is_empty() {
            return;
        }
        for (side, s) in violation.iter_mut().enumerate() {
            *s = if contact[side] == contact::SMOOTHED {
                self.softness(instance, side) * (*s + sides[side])
            } else {
                0.0
            };
        }
        space.values.reset(sizes.rows(), 0.0);
        solver.rows_and_vectors(self.shared).0.multiply(u, &mut space.values, &mut space.unused);
        for (k, &side) in
            space.general.iter().enumerate().filter(|(_, side)| contact[**side] == contact::VIOLATED)
        {
            (violation[side], sides[side]) = (space.values[k] - sides[side], space.prices[k]);
        }
    }
}

/// A link's part in the `total` stiffness of its constraint.
#[inline]
fn share(link: &Link, total: f64) -> f64 {
    if link.compliance == 0.0 { 1.0 } else { link.stiffness() / total }
}
