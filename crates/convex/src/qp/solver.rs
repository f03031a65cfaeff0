//! One instance's matrices, and the methods that run on them.

use std::sync::OnceLock;

use karush_core::{Result, Status};

use super::load::Loader;
use super::method::Method;
use super::shared::Shared;
use crate::active_set::ActiveSet;
use crate::canonical::{Answer, Contact, Instance, Matrix, Scaling, Settings, Sizes, Vectors};
use crate::interior::InteriorPoint;
use crate::kkt::{Analysis, Linearized};

/// One thread's workspace.
#[derive(Default)]
pub struct Solver {
    pub vectors: Vectors,
    pub answer: Answer,
    own: Own,
    active_set: ActiveSet,
    interior_point: Option<Box<InteriorPoint>>,
    linearized: Option<Box<Linearized>>,
}

/// The matrices that the batch does not share.
#[derive(Default)]
struct Own {
    sizes: Sizes,
    cost: Matrix,
    rows: Matrix,
    /// Whether `rows` stand in for the batch's.
    has_rows: bool,
    scaling: OnceLock<Scaling>,
}

impl Own {
    #[inline]
    fn instance<'a>(&'a self, shared: &'a Shared, vectors: &'a Vectors) -> Instance<'a> {
        let (cost, rows) = (shared.cost.as_ref(), shared.rows.as_ref().filter(|_| !self.has_rows));
        let scaling = if cost.is_some() && rows.is_some() { &shared.scaling } else { &self.scaling };
        Instance {
            sizes: self.sizes,
            cost: cost.unwrap_or(&self.cost),
            rows: rows.unwrap_or(&self.rows),
            vectors,
            scaling,
        }
    }
}

impl Solver {
    /// Reads the matrices of `instance` that are not shared, with the `general` rows of `G`. Those may be
    /// fewer than the structure's only if the rows are dense, and have no shared normals.
    #[inline]
    pub fn load(
        &mut self,
        shared: &Shared,
        loader: &Loader<'_>,
        instance: usize,
        general: &[usize],
    ) -> Sizes {
        if shared.cost.is_none() {
            loader.cost(instance, &mut self.own.cost);
        }
        self.own.has_rows = shared.rows.is_none() || general.len() < shared.structure.general.len();
        if self.own.has_rows {
            loader.rows(instance, general, &mut self.own.rows);
        }
        self.own.scaling.take();
        self.own.sizes = Sizes { inequalities: general.len(), ..shared.structure.sizes };
        self.own.sizes
    }

    /// `C` of the loaded instance, beside the vectors to change.
    pub fn rows_and_vectors<'a>(&'a mut self, shared: &'a Shared) -> (&'a Matrix, &'a mut Vectors) {
        (shared.rows.as_ref().filter(|_| !self.own.has_rows).unwrap_or(&self.own.rows), &mut self.vectors)
    }

    /// Solves the loaded matrices with `vectors`, into `answer`. Returns whether the second method ran.
    pub fn solve(&mut self, shared: &Shared, settings: &Settings, warm: Option<&[Contact]>) -> Result<bool> {
        let (instance, answer) = (self.own.instance(shared, &self.vectors), &mut self.answer);
        let second = shared.plan.method == Method::ActiveSet;
        answer.reset(instance.sizes);
        if second {
            self.active_set.solve(&instance, &shared.factors, settings, warm, answer)?;
        }
        if answer.status != Status::Solved && !(instance.cost.is_finite() && instance.rows.is_finite()) {
            answer.status = Status::Invalid;
        }
        let spent = answer.iterations;
        let (settings, warm) = (settings.after(spent), warm.filter(|_| !second));
        if answer.status != Status::NotConverged || (second && settings.max_iter == Some(0)) {
            return Ok(false);
        }
        self.interior_point.get_or_insert_default().solve(
            &instance,
            &settings,
            &shared.analysis,
            warm,
            answer,
        )?;
        answer.iterations += spent;
        Ok(second)
    }

    /// Solves a QP whose only constraints are the equalities `held`, by the active-set method if that is
    /// the plan. Returns whether the answer is certified.
    pub fn solve_held(&mut self, shared: &Shared, settings: &Settings, held: &[Contact]) -> Result<bool> {
        if !shared.plan.holds_by_pivots(self.own.sizes, held) {
            return Ok(false);
        }
        let (instance, settings) =
            (self.own.instance(shared, &self.vectors), Settings { max_iter: None, ..*settings });
        self.active_set.solve(&instance, &shared.factors, &settings, Some(held), &mut self.answer)?;
        Ok(self.answer.status == Status::Solved
            && self.answer.residual <= settings.noise().max(100.0 * settings.goal()))
    }

    /// Solves the system of [`Linearized`], with right sides `-q` and `upper`, into `answer`.
    pub fn solve_linear(&mut self, shared: &Shared, compliance: &[f64]) -> Result<bool> {
        self.vectors.q.iter_mut().for_each(|q| *q = -*q);
        self.vectors.upper.iter_mut().filter(|target| target.is_infinite()).for_each(|target| *target = 0.0);
        let (instance, answer) = (self.own.instance(shared, &self.vectors), &mut self.answer);
        let analysis = if instance.sizes == shared.structure.sizes {
            shared.analysis.clone()
        } else {
            Analysis::default()
        };
        answer.reset(instance.sizes);
        let (linearized, Vectors { q, upper, .. }) = (self.linearized.get_or_insert_default(), &self.vectors);
        linearized.solve(&instance, &analysis, compliance, q, upper, &mut answer.x, &mut answer.y)
    }
}
