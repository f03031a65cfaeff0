//! The dense dual active-set method.
//!
//! [`root`] factors the cost, [`metric`] measures the constraints in it, [`pivots`] finds the active set
//! and [`rounds`] certifies the answer. [`restriction`] wraps them when most variables rest on a bound, and
//! [`screening`] when most rows are slack.

mod cholesky;
mod elimination;
mod metric;
mod pivots;
mod restriction;
mod root;
mod rounds;
mod screening;
mod working_set;

use karush_core::{Result, Status};

use crate::canonical::{Answer, Contact, Instance, Matrix, Settings, Sizes};
use metric::{Metric, Normals};
pub use restriction::Restriction;
use root::{Curvature, Root};
use rounds::Rounds;
use screening::Screening;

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
        let screened = root.curvature == Curvature::Definite && Screening::always_suits(sizes);
        let rows = rows.filter(|rows| root.curvature != Curvature::Nonconvex && rows.is_finite());
        let normals = match rows {
            None => None,
            Some(Matrix::Dense(_)) if screened => None,
            Some(rows) if uses >= WORTH_PREPARING => {
                let (confined, normals) = Normals::prepare(sizes, &root, rows, settings.noise())?;
                root = confined;
                Some(normals)
            }
            Some(rows) => {
                let mut normals = Normals::default();
                normals.build(sizes, &root, rows)?;
                Some(normals)
            }
        };
        Ok(Self { root: Some(root), normals })
    }

    /// Whether the cost is factored, and the rows are left for each instance to choose from.
    pub fn leave_rows(&self) -> bool {
        self.root.is_some() && self.normals.is_none()
    }
}

/// One thread's workspace.
#[derive(Debug, Default)]
pub struct ActiveSet {
    root: Root,
    normals: Normals,
    rounds: Rounds,
    restriction: Option<Box<Restriction>>,
    screening: Screening,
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
        let definite = root.curvature == Curvature::Definite;
        let restrictable = definite && Restriction::suits(instance.sizes);
        if restrictable && self.restriction.get_or_insert_default().solve(instance, settings, warm, answer)? {
            return Ok(());
        }
        if shared.normals.is_none() {
            if definite && self.screening.solve(instance, root, settings, warm, answer)? {
                return Ok(());
            }
            self.normals.build(instance.sizes, root, instance.rows)?;
        }
        let metric = Metric { root, normals: shared.normals.as_ref().unwrap_or(&self.normals) };
        self.rounds.solve(instance, metric, settings, warm, answer)
    }
}

/// Removes the `count` indices with the largest scores, or all if there are fewer.
fn take_largest(scored: &mut Vec<(f64, usize)>, count: usize) -> impl Iterator<Item = usize> {
    let staying = scored.len().saturating_sub(count);
    if staying > 0 {
        scored.select_nth_unstable_by(staying - 1, |a, b| a.0.total_cmp(&b.0));
    }
    scored.drain(staying..).map(|(_, index)| index)
}
