//! The dense dual active-set method.
//!
//! [`root`] factors the cost, [`metric`] measures the constraints in it, [`pivots`] finds the active set
//! and [`rounds`] certifies the answer. [`restriction`] wraps them when most variables rest on a bound.

mod elimination;
mod metric;
mod pivots;
mod restriction;
mod root;
mod rounds;
mod working_set;

use karush_core::{Result, Status};

use crate::canonical::{Answer, Contact, Instance, Matrix, Settings, Sizes};
use metric::{Metric, Normals};
pub use restriction::Restriction;
use root::{Curvature, Root};
use rounds::Rounds;

/// Eliminating equalities and storing the Gram matrix pay from this many instances.
const WORTH_PREPARING: usize = 8;

/// The factorizations that a batch shares. Each is absent if its matrices differ between instances.
#[derive(Debug, Default)]
pub struct Factors {
    root: Option<Root>,
    normals: Option<Normals>,
}

impl Factors {
    /// Factors the matrices that are shared, for about `uses` instances.
    pub fn new(
        sizes: Sizes,
        cost: Option<&Matrix>,
        rows: Option<&Matrix>,
        settings: &Settings,
        uses: usize,
    ) -> Result<Self> {
        let Some(cost) = cost else { return Ok(Self::default()) };
        let mut root = Root::default();
        root.factor(cost, settings)?;
        let normals =
            rows.filter(|rows| root.curvature != Curvature::Nonconvex && rows.is_finite()).map(|rows| {
                let mut normals = Normals::default();
                if uses >= WORTH_PREPARING {
                    (root, normals) = Normals::prepare(sizes, &root, rows, settings.noise());
                } else {
                    normals.build(sizes, &root, rows);
                }
                normals
            });
        Ok(Self { root: Some(root), normals })
    }
}

/// One thread's workspace.
#[derive(Debug, Default)]
pub struct ActiveSet {
    root: Root,
    normals: Normals,
    rounds: Rounds,
    restriction: Option<Box<Restriction>>,
}

impl ActiveSet {
    /// Solves `instance`, starting from the contacts in `warm` if there are any.
    /// What cannot be certified, an unbounded problem included, is left as not converged.
    pub fn solve(
        &mut self,
        instance: &Instance<'_>,
        shared: &Factors,
        settings: &Settings,
        warm: Option<&[Contact]>,
        answer: &mut Answer,
    ) -> Result<()> {
        if shared.root.is_none() {
            self.root.factor(instance.cost, settings)?;
        }
        let root = shared.root.as_ref().unwrap_or(&self.root);
        if root.curvature == Curvature::Nonconvex {
            answer.reset(instance.sizes);
            answer.status = Status::Invalid;
            return Ok(());
        }
        let restrictable = root.curvature == Curvature::Definite && Restriction::suits(instance.sizes);
        if restrictable && self.restriction.get_or_insert_default().solve(instance, settings, warm, answer)? {
            return Ok(());
        }
        if shared.normals.is_none() {
            self.normals.build(instance.sizes, root, instance.rows);
        }
        let metric = Metric { root, normals: shared.normals.as_ref().unwrap_or(&self.normals) };
        self.rounds.solve(instance, metric, settings, warm, answer)
    }
}
