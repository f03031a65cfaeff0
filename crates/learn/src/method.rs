//! The ways of learning a solver, and what each must provide.

use std::ops::RangeInclusive;

use karush_core::{Error, Result, require};
use karush_expr::Family;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::constants::Constants;
use crate::course::Course;
use crate::network::Network;
use crate::{Dc3, PrimalDual, Switch, Twin, WarmStart};

/// A way of learning a solver, with its settings. Its serialized form is part of the model format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// Switch-L2O.
    Switch(Switch),
    /// A learned primal-dual iteration.
    PrimalDual(PrimalDual),
    /// Twin-L2O.
    Twin(Twin),
    /// DC3.
    Dc3(Dc3),
    /// A predictor of the solution and its multipliers.
    WarmStart(WarmStart),
}

impl Method {
    /// Every method, with its default settings.
    pub fn all() -> Vec<Self> {
        vec![
            Self::Switch(Switch::default()),
            Self::PrimalDual(PrimalDual::default()),
            Self::Twin(Twin::default()),
            Self::Dc3(Dc3::default()),
            Self::WarmStart(WarmStart::default()),
        ]
    }

    /// The name that [`named`](Self::named) takes.
    pub fn name(&self) -> &'static str {
        self.parts().0
    }

    pub(crate) fn recipe(&self) -> &dyn Recipe {
        self.parts().1
    }

    fn parts(&self) -> (&'static str, &dyn Recipe) {
        match self {
            Self::Switch(settings) => ("switch", settings),
            Self::PrimalDual(settings) => ("primal_dual", settings),
            Self::Twin(settings) => ("twin", settings),
            Self::Dc3(settings) => ("dc3", settings),
            Self::WarmStart(settings) => ("warm_start", settings),
        }
    }

    /// The method of this name, with some of its settings changed. `"auto"` gives none, which leaves the
    /// choice to a race; with settings, it gives the first method that has them.
    pub fn named(name: &str, settings: &[(&str, f64)]) -> Result<Option<Self>> {
        let all = Self::all();
        let method = match (name, settings.first()) {
            ("auto", None) => return Ok(None),
            ("auto", Some((key, _))) => {
                let found = all.iter().find(|method| json!(method)[key].is_number());
                found.ok_or_else(|| Error::Input(format!("no method has a setting {key:?}")))?
            }
            _ => all.iter().find(|method| method.name() == name).ok_or_else(|| {
                let names: Vec<_> = all.iter().map(Self::name).collect();
                Error::Input(format!("method must be one of auto, {}, not {name:?}", names.join(", ")))
            })?,
        };
        method.with(settings).map(Some)
    }

    fn with(&self, settings: &[(&str, f64)]) -> Result<Self> {
        let mut fields = json!(self);
        for &(key, number) in settings {
            require!(fields[key].is_number(), "the method {} has no setting {key:?}", self.name());
            require!(number.is_finite(), "{key} must be finite, not {number}");
            let counts = fields[key].is_u64();
            require!(
                !counts || (number >= 0.0 && number.fract() == 0.0),
                "{key} must be a whole number that is not negative, but is {number}"
            );
            fields[key] = if counts { Value::from(number as u64) } else { Value::from(number) };
        }
        serde_json::from_value(fields).map_err(|error| Error::Input(error.to_string()))
    }
}

/// How much to train, unless the user says otherwise.
#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    pub epochs: usize,
    /// The instances in one epoch.
    pub epoch_len: usize,
    /// The instances behind one update.
    pub batch: usize,
    /// Adam's first rate.
    pub rate: f64,
}

/// A method's settings, from which it makes a network for a family.
pub(crate) trait Recipe {
    /// Refuses settings that make no sense for `family`.
    fn check(&self, family: &Family) -> Result<()>;

    /// Whether it learns from the exact solver's solutions.
    fn needs_labels(&self) -> bool {
        false
    }

    /// For a network of this many weights.
    fn schedule(&self, course: &Course, weights: usize) -> Schedule;

    /// What the network must know of the instances before it trains.
    fn measure(&self, course: &Course) -> Result<Constants>;

    /// Every prediction calls this, so it should be quick. It refuses constants that do not fit.
    fn network<'a>(&'a self, family: &'a Family, constants: &'a Constants) -> Result<Box<dyn Network + 'a>>;
}

/// Refuses a setting that counts, if it is out of `range`.
pub(crate) fn check_count(name: &str, count: usize, range: RangeInclusive<usize>) -> Result<()> {
    require!(range.contains(&count), "{name} must be from {} to {}, not {count}", range.start(), range.end());
    Ok(())
}

/// Refuses a setting that measures, if it is negative or not finite.
pub(crate) fn check_size(name: &str, size: f64) -> Result<()> {
    require!(size >= 0.0 && size.is_finite(), "{name} must be finite and not negative, but is {size}");
    Ok(())
}
