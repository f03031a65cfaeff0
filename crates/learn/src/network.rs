//! A method's network. Training, prediction and the model file are written on this.

use karush_core::{Result, threads};
use karush_expr::Instances;
use rand_chacha::ChaCha8Rng;

use crate::course::Course;
use crate::selection::Selection;

/// One named part of the weights.
pub struct Tensor {
    pub name: String,
    pub shape: Vec<usize>,
}

impl Tensor {
    pub fn new(name: &str, shape: &[usize]) -> Self {
        Self { name: name.into(), shape: shape.to_vec() }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

/// One iterate of some instances. Each slice holds one vector per instance, end to end.
pub struct Iterate<'a> {
    /// The steps taken so far.
    pub step: usize,
    /// Within the bounds.
    pub points: &'a [f64],
    /// For the constraints, then for the bounds: positive at an upper bound, negative at a lower one.
    pub multipliers: Option<&'a [f64]>,
}

/// A network for one family. Its weights are one flat vector, kept by the caller.
pub trait Network: Sync {
    /// The tensors, in their order among the weights.
    fn tensors(&self) -> Vec<Tensor>;

    fn initial_weights(&self, rng: &mut ChaCha8Rng) -> Vec<f32>;

    /// The steps from the start to the prediction: at least one.
    fn steps(&self) -> usize;

    /// How many instances to run together. It must not depend on the number of threads.
    fn piece_len(&self) -> usize;

    fn selection(&self) -> Selection;

    /// How many updates of the weights one batch gives.
    fn windows(&self) -> usize {
        1
    }

    /// Begins to train on one piece.
    fn lesson<'a>(&'a self, course: &'a Course, piece: &'a [usize]) -> Result<Lesson<'a>>;

    /// Shows `visit` the iterate of one piece after every step.
    fn run(
        &self,
        weights: &[f32],
        instances: &Instances,
        piece: &[usize],
        visit: &mut dyn FnMut(Iterate),
    ) -> Result<()>;
}

/// One piece of a batch, on its way through training. A call goes through the next window at some weights. It
/// adds the gradient of the loss, summed over the instances, and returns that loss if it selects the network.
pub type Lesson<'a> = Box<dyn FnMut(&[f32], &mut [f32], Threads) -> Result<f64> + Send + 'a>;

/// The threads that a lesson may use. Its result does not depend on them.
#[derive(Clone, Copy, PartialEq)]
pub enum Threads {
    /// The others have pieces of their own.
    One,
    All,
}

impl dyn Network + '_ {
    /// Calls `work` on all threads, with each piece of `chosen` and its share of `out`.
    pub fn for_pieces<T: Send>(
        &self,
        chosen: &[usize],
        out: &mut [T],
        work: impl Fn(&[usize], &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let (len, share) = (self.piece_len(), (out.len() / chosen.len().max(1)).max(1));
        threads::for_each(
            chosen.chunks(len).zip(out.chunks_mut(len * share)),
            || (),
            |(), (piece, out)| work(piece, out),
        )
    }
}
