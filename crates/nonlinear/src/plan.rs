//! What all instances of a family share: the choice of dense or sparse algebra, and the symbolic work.

use std::sync::OnceLock;

use karush_convex::kkt::{Analysis, MAX_FACTOR_BYTES};
use karush_core::{Error, Result, threads};
use karush_expr::{Family, Sensitivity};

use crate::model::{DenseShape, Structure};
use crate::quadratic::Constant;

/// The most multiply-adds in one evaluation of a family with sparse derivatives.
const MAX_SPARSE_WORK: usize = 1 << 25;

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
    /// For a QP whose matrices no parameter changes.
    pub constant: Option<Constant>,
    /// How many instances make one thread's piece.
    pub piece: usize,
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
        let (route, cycles) = choose(family, dense)?;
        Ok(Self {
            route,
            separable: dense.separable,
            bounds,
            fixed,
            analysis: Analysis::default(),
            constant: family.has_fixed_matrices().then(Constant::new),
            piece: threads::piece_len((1000.0 + 2.0 * cycles) as usize),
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
        get_or_make(&self.sensitivity, || Sensitivity::new(family))
    }
}

/// What `cell` holds, which is made first if need be. No lock is held meanwhile, so it may be interrupted.
pub fn get_or_make<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(known) => Ok(known),
        None => make().map(|made| cell.get_or_init(|| made)),
    }
}

/// The route whose step is estimated to take less time, and those cycles.
fn choose(family: &Family, dense: DenseShape) -> Result<(Route, f64)> {
    let fits = dense.bytes() <= MAX_FACTOR_BYTES as f64;
    let cycles = if fits { family.dense_cycles(dense.separable) + dense.cycles() } else { f64::INFINITY };
    match Structure::new(family, MAX_SPARSE_WORK.min(cycles as usize))? {
        Some(sparse) if sparse.cycles() <= cycles => {
            let cycles = sparse.cycles();
            Ok((Route::Sparse(Box::new(sparse)), cycles))
        }
        _ if fits => Ok((Route::Dense(dense), cycles)),
        _ => Err(Error::Input(format!(
            "the family is past the exact solver's limits: its derivatives take more than {MAX_SPARSE_WORK} \
             operations as sparse matrices, and more than {} GiB as dense ones",
            MAX_FACTOR_BYTES >> 30
        ))),
    }
}
