//! The work that a batch's instances share.

use std::sync::{Arc, OnceLock};

use karush_core::Result;

use super::cache::Cache;
use super::data::Data;
use super::load::Loader;
use super::method::{Method, Plan};
use super::structure::Structure;
use crate::active_set::Factors;
use crate::canonical::{Matrix, Scaling, Settings};
use crate::kkt::Analysis;

/// What is computed once for a batch. A matrix is absent if it differs between instances.
#[derive(Debug)]
pub struct Shared {
    pub structure: Structure,
    pub plan: Plan,
    pub cost: Option<Matrix>,
    pub rows: Option<Matrix>,
    /// Used only if both matrices are shared.
    pub scaling: OnceLock<Scaling>,
    pub factors: Factors,
    pub analysis: Analysis,
}

impl Shared {
    /// The work for a batch that is not empty, from the cache if that has it.
    pub fn get(cache: Option<&Cache>, data: &Data<'_>, settings: &Settings) -> Result<Arc<Self>> {
        let suits = |shared: &Self| shared.structure.bounds.iter().all(|bound| data.is_hard(bound.side));
        Cache::get(cache, data, settings, suits, |uses| Self::new(data, settings, uses))
    }

    /// `uses` is the number of instances that the work is expected to serve.
    fn new(data: &Data<'_>, settings: &Settings, uses: usize) -> Result<Self> {
        let (structure, items) = (Structure::new(data, settings.smooth > 0.0), data.items());
        let (cost, rows) = Loader::new(data, &structure, &items, settings).shared();
        let uses = if cost.is_some() && rows.is_some() { uses } else { 1 };
        let analysis = Analysis::default();
        let plan = Plan::choose(data, &structure, settings, uses, &analysis);
        let factors = match plan.method {
            Method::ActiveSet => Factors::new(structure.sizes, cost.as_ref(), rows.as_ref(), settings, uses)?,
            Method::InteriorPoint => Factors::default(),
        };
        Ok(Self { structure, plan, cost, rows, scaling: OnceLock::new(), factors, analysis })
    }
}
