//! What all instances of a family share: the choice of dense or sparse algebra, and the symbolic work.

use std::sync::OnceLock;

use karush_convex::kkt::{Analysis, MAX_FACTOR_BYTES};
use karush_convex::{Cache, Reuse};
use karush_core::{Error, Result};
use karush_expr::{Family, Sensitivity};

use crate::model::{DenseShape, Structure};

/// The most multiply-adds in one evaluation of a family with sparse derivatives.
pub const MAX_SPARSE_WORK: usize = 1 << 25;

/// A finite bound. Its gap is `sign * (y[variable] - limit)`.
#[derive(Clone, Copy, Debug)]
pub struct Bound {
    pub variable: usize,
    pub sign: f64,
    pub limit: f64,
}

/// How derivatives are found, stored and factored.
#[derive(Debug)]
pub enum Route {
    Dense(DenseShape),
    Sparse(Box<Structure>),
}

#[derive(Debug)]
pub struct Plan {
    pub route: Route,
    /// The bounds of the variables that are free to move.
    pub bounds: Vec<Bound>,
    /// The variables whose two bounds are equal.
    pub fixed: Vec<usize>,
    /// Whether the Lagrangian is a sum of functions of one variable each.
    pub separable: bool,
    /// Of the system that derivatives solve.
    pub analysis: Analysis,
    /// The QP solver's work on the matrices, if no parameter changes them.
    pub cache: Option<Cache>,
    sensitivity: OnceLock<Sensitivity>,
}

impl Plan {
    /// The plan for `family`, made on first use.
    pub fn of(family: &Family) -> Result<&Self> {
        family.prepared(|| Self::new(family))
    }

    fn new(family: &Family) -> Result<Self> {
        let (lb, ub) = family.bounds();
        let (fixed, free): (Vec<_>, Vec<_>) = (0..lb.len()).partition(|&j| lb[j] == ub[j]);
        let sides = |&variable: &usize| {
            [(1.0, lb[variable]), (-1.0, ub[variable])].map(|(sign, limit)| Bound { variable, sign, limit })
        };
        let bounds = free.iter().flat_map(sides).filter(|bound| bound.limit.is_finite()).collect();
        let dense = DenseShape::new(family);
        Ok(Self {
            route: choose(family, dense)?,
            separable: dense.separable,
            bounds,
            fixed,
            analysis: Analysis::default(),
            cache: family.matrices_ignore(family.parameters()).then(|| Cache::new(Reuse::Constant)),
            sensitivity: OnceLock::new(),
        })
    }

    /// Whether the factorization stays accurate when rows have next to no regularization.
    pub fn takes_rigid_rows(&self) -> bool {
        match &self.route {
            Route::Dense(_) => false,
            Route::Sparse(structure) => structure.variables_first(),
        }
    }

    /// The derivatives in the parameters, found on first use.
    pub fn sensitivity(&self, family: &Family) -> Result<&Sensitivity> {
        if let Some(known) = self.sensitivity.get() {
            return Ok(known);
        }
        let found = Sensitivity::new(family)?;
        Ok(self.sensitivity.get_or_init(|| found))
    }
}

/// The route whose step is estimated to take less time.
fn choose(family: &Family, dense: DenseShape) -> Result<Route> {
    let fits = dense.bytes() <= MAX_FACTOR_BYTES as f64;
    let cycles = if fits { family.dense_cycles(dense.separable) + dense.cycles() } else { f64::INFINITY };
    match Structure::new(family, MAX_SPARSE_WORK.min(cycles as usize))? {
        Some(sparse) if sparse.cycles() <= cycles => Ok(Route::Sparse(Box::new(sparse))),
        _ if fits => Ok(Route::Dense(dense)),
        _ => Err(Error::Input(format!(
            "the family is past the exact solver's limits: its derivatives take more than {MAX_SPARSE_WORK} \
             operations as sparse matrices, and more than {} GiB as dense ones",
            MAX_FACTOR_BYTES >> 30
        ))),
    }
}
