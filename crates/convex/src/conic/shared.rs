//! The work that a batch's instances share, and the loading of one.

use std::sync::{Arc, OnceLock};

use karush_core::Result;
use karush_core::batch::Items;
use karush_core::dense::Vector;

use super::ConeProgram;
use super::fill::Fill;
use super::rotated::Layout;
use crate::canonical::{ConeInstance, ConeScaling, Matrix, Settings};
use crate::cones::Cones;
use crate::interior::ConeAnalysis;
use crate::kkt::Analysis;
use crate::qp::data::Data;
use crate::qp::load::Loader;
use crate::qp::structure::Structure;
use crate::qp::{Cache, Parts};

/// What is computed once for a batch. A matrix is absent if it differs between instances.
pub struct Shared {
    pub cones: Cones,
    pub analysis: ConeAnalysis,
    /// That of `[Q A'; A 0]` as it stands.
    pub plain: Analysis,
    pub fill: Fill,
    /// How many steps of splitting take as long as Newton's method.
    pub newton_price: f64,
    structure: Structure,
    noise: f64,
    cost: Option<Matrix>,
    rows: Option<Matrix>,
    /// Whether the shared matrices are finite.
    finite: bool,
    /// Used only if both matrices are shared.
    scaling: OnceLock<ConeScaling>,
    layout: OnceLock<Layout>,
}

impl Shared {
    /// The work for a batch that is not empty, from the cache if that has it.
    pub fn get(program: &ConeProgram<'_>, data: &Data<'_>, settings: &Settings) -> Result<Arc<Self>> {
        let suits = |shared: &Self| shared.cones == *program.cones;
        Cache::get(program.cache, data, settings, suits, |_| {
            Ok(Self::new(program.cones, data, settings.noise()))
        })
    }

    fn new(cones: &Cones, data: &Data<'_>, noise: f64) -> Self {
        let (mut structure, items) = (Structure::new(data, false), data.items());
        structure.true_equalities = cones.zero;
        let (cost, rows) = Loader { dims: data.dims, structure: &structure, items: &items, noise }.shared();
        let fill = Fill::new(cones, data.dims.variables, structure.rows.as_ref().map(|rows| &*rows.pattern));
        Self {
            cones: cones.clone(),
            analysis: ConeAnalysis::default(),
            plain: Analysis::default(),
            newton_price: fill.newton_price(cones),
            fill,
            finite: cost.iter().chain(&rows).all(Matrix::is_finite),
            structure,
            noise,
            cost,
            rows,
            scaling: OnceLock::new(),
            layout: OnceLock::new(),
        }
    }

    /// Whether the matrices of `instance`, and their units, are those of the whole batch.
    pub fn has_matrices_of(&self, instance: &ConeInstance<'_>) -> bool {
        std::ptr::eq(instance.scaling, &self.scaling)
    }

    pub fn loader<'a>(&'a self, data: &Data<'_>, items: &'a Parts<Items<'a>>) -> Loader<'a> {
        Loader { dims: data.dims, structure: &self.structure, items, noise: self.noise }
    }
}

/// One instance, and what it must reach.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub instance: &'a ConeInstance<'a>,
    pub shared: &'a Shared,
    pub settings: &'a Settings,
}

impl<'a> Task<'a> {
    /// The patterns of the linearized conditions. They are built on first use, as they may be large.
    pub fn layout(self) -> &'a Layout {
        self.shared.layout.get_or_init(|| Layout::new(self.instance, &self.shared.fill))
    }
}

/// What one instance does not share.
#[derive(Default)]
pub struct Own {
    cost: Matrix,
    rows: Matrix,
    q: Vector,
    b: Vector,
    scaling: OnceLock<ConeScaling>,
}

impl Own {
    /// Reads one instance. Gives none if it holds a NaN or a misplaced infinity.
    pub fn load<'a>(
        &'a mut self,
        shared: &'a Shared,
        loader: &Loader<'_>,
        index: usize,
    ) -> Option<ConeInstance<'a>> {
        let (cones, mut finite) = (&shared.cones, shared.finite);
        if shared.cost.is_none() {
            loader.cost(index, &mut self.cost);
            finite &= self.cost.is_finite();
        }
        if shared.rows.is_none() {
            loader.rows(index, &[], &mut self.rows);
            finite &= self.rows.is_finite();
        }
        self.q.assign(loader.items.q.get(index));
        self.b.assign(loader.items.b.get(index));
        self.scaling.take();
        let inequalities = cones.zero..cones.zero + cones.nonnegative;
        let fits = |(i, b): (usize, &f64)| b.is_finite() || (b.is_infinite() && inequalities.contains(&i));
        let (cost, rows) = (shared.cost.as_ref(), shared.rows.as_ref());
        (finite && self.q.iter().all(|q| q.is_finite()) && self.b.iter().enumerate().all(fits)).then(|| {
            ConeInstance {
                cones,
                cost: cost.unwrap_or(&self.cost),
                rows: rows.unwrap_or(&self.rows),
                q: &self.q,
                b: &self.b,
                scaling: if cost.is_some() && rows.is_some() { &shared.scaling } else { &self.scaling },
            }
        })
    }
}
