//! The choice of method, and one instance solved by it.

use std::sync::OnceLock;

use karush_core::batch::entries;
use karush_core::{Result, Status};

use super::cache::Shared;
use super::load::Loader;
use super::structure::Structure;
use crate::active_set::{ActiveSet, Curvature, Metric, Normals, Root};
use crate::canonical::{Answer, Contact, Instance, Matrix, Scaling, Settings, Vectors};

/// The method that is tried first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    ActiveSet,
}

/// Chooses from the structure, and from the number of instances that share the matrices.
pub fn choose(structure: &Structure, _settings: &Settings, _uses: usize) -> Result<Method> {
    let sizes = structure.sizes;
    entries("the dense factorization", &[sizes.variables, sizes.constraints()])?;
    Ok(Method::ActiveSet)
}

/// A rough time for one instance, in nanoseconds.
pub fn nanoseconds(shared: &Shared) -> usize {
    let sizes = shared.structure.sizes;
    let entries = sizes.variables.saturating_mul(sizes.constraints());
    200 + if shared.normals.is_some() { entries / 4 } else { entries.saturating_mul(2) }
}

/// One thread's copy of whatever the batch does not share.
#[derive(Default)]
pub struct Solver {
    pub vectors: Vectors,
    pub answer: Answer,
    cost: Matrix,
    rows: Matrix,
    scaling: OnceLock<Scaling>,
    root: Root,
    normals: Normals,
    active_set: ActiveSet,
}

impl Solver {
    /// Reads the matrices of `instance` that are not shared.
    #[inline]
    pub fn load(&mut self, shared: &Shared, loader: &Loader<'_>, instance: usize) {
        if shared.cost.is_none() {
            loader.cost(instance, &mut self.cost);
        }
        if shared.rows.is_none() {
            loader.rows(instance, &mut self.rows);
        }
        self.scaling.take();
    }

    /// `C` of the loaded instance, beside the vectors to change.
    pub fn rows_and_vectors<'a>(&'a mut self, shared: &'a Shared) -> (&'a Matrix, &'a mut Vectors) {
        (shared.rows.as_ref().unwrap_or(&self.rows), &mut self.vectors)
    }

    /// Solves the loaded matrices with `vectors`, into `answer`.
    pub fn solve(&mut self, shared: &Shared, settings: &Settings, warm: Option<&[Contact]>) -> Result<()> {
        let instance = Instance {
            sizes: shared.structure.sizes,
            cost: shared.cost.as_ref().unwrap_or(&self.cost),
            rows: shared.rows.as_ref().unwrap_or(&self.rows),
            vectors: &self.vectors,
            scaling: if shared.cost.is_some() && shared.rows.is_some() {
                &shared.scaling
            } else {
                &self.scaling
            },
        };
        let answer = &mut self.answer;
        if shared.root.is_none() {
            self.root.factor(instance.cost, settings)?;
        }
        let root = shared.root.as_ref().unwrap_or(&self.root);
        if root.curvature == Curvature::Nonconvex {
            answer.reset(instance.sizes);
            answer.status = Status::Invalid;
            return Ok(());
        }
        if shared.normals.is_none() {
            self.normals.build(instance.sizes, root, instance.rows);
        }
        let metric = Metric { root, normals: shared.normals.as_ref().unwrap_or(&self.normals) };
        self.active_set.solve(&instance, metric, settings, warm, answer)?;
        if answer.status != Status::Solved && !instance.rows.is_finite() {
            answer.status = Status::Invalid;
        }
        Ok(())
    }
}
