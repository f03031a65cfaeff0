//! What a way of learning a solver must provide. Training, evaluation and the model file are written on this.

use karush_core::{Error, Result, threads};
use karush_expr::{Family, Instances, Probe};
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::Switch;
use crate::adam::Adam;

/// A way of learning a solver, with its settings. Its serialized form is part of the model format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Method {
    /// Switch-L2O.
    Switch(Switch),
}

impl Default for Method {
    fn default() -> Self {
        Self::Switch(Switch::default())
    }
}

impl Method {
    /// The method of this name, with its default settings. `"auto"` lets Karush choose.
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "auto" | "switch" => Ok(Self::default()),
            _ => Err(Error::Input(format!("method must be 'auto' or 'switch', not {name:?}"))),
        }
    }

    /// The name that [`named`](Self::named) takes.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Switch(_) => "switch",
        }
    }

    pub(crate) fn network(&self) -> &dyn Network {
        match self {
            Self::Switch(switch) => switch,
        }
    }
}

/// One iterate of some instances.
pub(crate) struct Iterate<'a, 'f> {
    /// The steps taken so far.
    pub step: usize,
    /// One point per instance, end to end.
    pub points: &'a [f64],
    /// A probe at those points.
    pub probe: &'a mut Probe<'f>,
}

/// A method's network. It holds settings only: the weights are one flat vector, kept by the caller.
pub(crate) trait Network: Sync {
    /// Refuses settings that make no sense for `family`.
    fn check(&self, family: &Family) -> Result<()>;

    /// The name and shape of each tensor, in their order among the weights.
    fn tensors(&self) -> Vec<(&'static str, &'static [usize])>;

    fn initial_weights(&self, rng: &mut ChaCha8Rng) -> Vec<f32>;

    /// The steps from the start to the prediction.
    fn steps(&self) -> usize;

    /// How many instances to run together. It must not depend on the number of threads.
    fn piece_len(&self, family: &Family) -> usize;

    /// The violation that the method tolerates by design.
    fn slack(&self) -> f64;

    /// Trains on each batch in turn.
    fn train(&self, instances: &Instances, batches: &[&[usize]], adam: &mut Adam) -> Result<()>;

    /// Shows `visit` the start and every later iterate of one piece.
    fn run(
        &self,
        weights: &[f32],
        instances: &Instances,
        piece: &[usize],
        visit: &mut dyn FnMut(Iterate),
    ) -> Result<()>;
}

impl dyn Network + '_ {
    /// Runs the `chosen` instances on all threads. `out` has an equal share for each instance, and `visit`
    /// gets every iterate of a piece together with the piece's instances and its share.
    pub(crate) fn run_all<T: Send>(
        &self,
        weights: &[f32],
        instances: &Instances,
        chosen: &[usize],
        out: &mut [T],
        visit: impl Fn(Iterate, &[usize], &mut [T]) + Sync,
    ) -> Result<()> {
        let (len, share) = (self.piece_len(instances.family()), (out.len() / chosen.len().max(1)).max(1));
        let pieces = chosen.chunks(len).zip(out.chunks_mut(len * share));
        threads::for_each(
            pieces,
            || (),
            |(), (piece, out)| self.run(weights, instances, piece, &mut |iterate| visit(iterate, piece, out)),
        )
    }
}
