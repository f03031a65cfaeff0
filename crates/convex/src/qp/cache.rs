//! The work that a batch's instances share, and keeping it between calls.

use std::sync::{Arc, OnceLock};

use arc_swap::ArcSwapOption;
use karush_core::Result;

use super::data::{Data, Dims, MatrixInput};
use super::load::Loader;
use super::method::{Method, choose};
use super::structure::Structure;
use crate::active_set::{Curvature, Normals, Root};
use crate::canonical::{Matrix, Scaling, Settings};

/// A cache that lives on is assumed to serve this many instances.
const EXPECTED_USES: usize = 10_000;

/// What a [`Cache`] may assume.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reuse {
    /// It serves one solve and its derivatives.
    Once,
    /// It serves many calls. The matrices are compared at each, and the work is redone if they changed.
    #[default]
    Checked,
    /// It serves many calls, and the caller promises that `Q`, `G` and `A` never change.
    Constant,
}

/// Keeps the factorization of shared matrices between calls. It can be used from many threads.
#[derive(Debug, Default)]
pub struct Cache {
    reuse: Reuse,
    last: ArcSwapOption<(Key, Arc<Shared>)>,
}

/// Everything that [`Shared`] was computed from.
#[derive(Debug)]
struct Key {
    dims: Dims,
    tol: f64,
    smoothed: bool,
    uses: usize,
    matrices: [Option<MatrixCopy>; 3],
}

#[derive(Debug)]
struct MatrixCopy {
    values: Vec<f64>,
    pattern: Option<[Vec<usize>; 2]>,
}

impl MatrixCopy {
    fn new(matrix: &MatrixInput<'_>) -> Self {
        let pattern = matrix.pattern.map(|pattern| [pattern.rows.to_vec(), pattern.columns.to_vec()]);
        Self { values: matrix.values.shared().unwrap_or_default().to_vec(), pattern }
    }

    fn equals(&self, matrix: &MatrixInput<'_>) -> bool {
        let bits = bytemuck::cast_slice::<f64, u64>;
        let pattern = self.pattern.as_ref().map(|[rows, columns]| (&rows[..], &columns[..]));
        matrix.values.shared().map(bits) == Some(bits(&self.values))
            && pattern == matrix.pattern.map(|p| (p.rows, p.columns))
    }
}

impl Cache {
    /// An empty cache.
    pub fn new(reuse: Reuse) -> Self {
        Self { reuse, last: ArcSwapOption::empty() }
    }

    /// The shared work for `data`, from the last call if it applies.
    pub(super) fn get(cache: Option<&Self>, data: &Data<'_>, settings: &Settings) -> Result<Arc<Shared>> {
        let all_shared = data.matrices().iter().flatten().all(|matrix| matrix.values.shared().is_some());
        let Some(cache) = cache.filter(|_| all_shared) else {
            return Shared::new(data, settings, data.count).map(Arc::new);
        };
        let uses = if cache.reuse == Reuse::Once { data.count } else { EXPECTED_USES };
        let mut key = Key {
            dims: data.dims,
            tol: settings.tol,
            smoothed: settings.smooth > 0.0,
            uses,
            matrices: Default::default(),
        };
        if let Some((_, shared)) = cache.last.load().as_deref().filter(|last| cache.applies(last, &key, data))
        {
            return Ok(shared.clone());
        }
        if cache.reuse != Reuse::Constant {
            key.matrices = data.matrices().map(|matrix| matrix.map(MatrixCopy::new));
        }
        let shared = Arc::new(Shared::new(data, settings, uses)?);
        cache.last.store(Some(Arc::new((key, shared.clone()))));
        Ok(shared)
    }

    fn applies(&self, (old, shared): &(Key, Arc<Shared>), new: &Key, data: &Data<'_>) -> bool {
        let same = |(copy, matrix): (&Option<MatrixCopy>, Option<&MatrixInput<'_>>)| match (copy, matrix) {
            (Some(copy), Some(matrix)) => copy.equals(matrix),
            (copy, matrix) => copy.is_none() && matrix.is_none(),
        };
        (old.dims, old.tol, old.smoothed, old.uses) == (new.dims, new.tol, new.smoothed, new.uses)
            && shared.structure.bounds.iter().all(|bound| data.is_hard(bound.side))
            && (self.reuse == Reuse::Constant || old.matrices.iter().zip(data.matrices()).all(same))
    }
}

/// What is computed once for a batch. A part is absent if it differs between instances.
#[derive(Debug)]
pub(super) struct Shared {
    pub structure: Structure,

    pub cost: Option<Matrix>,
    pub rows: Option<Matrix>,
    /// Used only if both matrices are shared.
    pub scaling: OnceLock<Scaling>,
    pub root: Option<Root>,
    pub normals: Option<Normals>,
}

impl Shared {
    /// `uses` is the number of instances that the work is expected to serve.
    fn new(data: &Data<'_>, settings: &Settings, uses: usize) -> Result<Self> {
        let (structure, items) = (Structure::new(data, settings.smooth > 0.0), data.items());
        let loader = Loader { dims: data.dims, structure: &structure, items: &items };
        let (mut cost, mut rows) = (None, None);
        if items.Q.is_shared() {
            loader.cost(0, cost.insert(Matrix::default()));
        }
        if items.G.is_shared() && items.A.is_shared() {
            loader.rows(0, rows.insert(Matrix::default()));
        }
        let uses = if cost.is_some() && rows.is_some() { uses } else { 1 };
        let method = choose(&structure, settings, uses)?;
        let mut shared = Self { structure, cost, rows, scaling: OnceLock::new(), root: None, normals: None };
        if method == Method::ActiveSet {
            shared.factor(settings, uses)?;
        }
        Ok(shared)
    }

    fn factor(&mut self, settings: &Settings, uses: usize) -> Result<()> {
        /// Eliminating equalities and storing the Gram matrix pay from this many instances.
        const WORTH_PREPARING: usize = 8;
        let Some(cost) = &self.cost else { return Ok(()) };
        let (root, sizes) = (self.root.insert(Root::default()), self.structure.sizes);
        root.factor(cost, settings)?;
        let Some(rows) = self.rows.as_ref().filter(|_| root.curvature != Curvature::Nonconvex) else {
            return Ok(());
        };
        let normals = self.normals.insert(Normals::default());
        if uses >= WORTH_PREPARING && rows.is_finite() {
            (*root, *normals) = Normals::prepare(sizes, root, rows);
            self.scaling.get_or_init(|| Scaling::new(sizes, cost, rows));
        } else {
            normals.build(sizes, root, rows);
        }
        Ok(())
    }
}
