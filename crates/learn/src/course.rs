//! The instances to learn from: which are held out, and in what order the rest come.

use std::any::Any;
use std::sync::OnceLock;

use karush_core::{Error, Result, interrupt, require};
use karush_expr::{Family, Instances};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;

use crate::crew::{Crew, Remote};
use crate::labels::{Labels, Quota};

/// What random numbers are drawn for. Each use has a stream of its own, so training can resume anywhere.
#[derive(Clone, Copy)]
pub enum Draw {
    Split,
    Weights,
    /// The order of one pass over the training instances.
    Pass(usize),
}

pub struct Course<'a> {
    pub instances: &'a Instances<'a>,
    pub training: Vec<usize>,
    pub validation: Vec<usize>,
    /// The solutions of all of those, for a method that asks for them.
    pub labels: Option<Labels>,
    pub crew: Option<&'a dyn Crew>,
    seed: u64,
    prepared: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl<'a> Course<'a> {
    /// All of `instances`, which must be free of NaN.
    pub fn new(instances: &'a Instances<'a>, seed: u64) -> Result<Self> {
        require!(instances.count() > 0, "there are no instances to learn from");
        for instance in 0..instances.count() {
            interrupt::check()?;
            if let Some(name) = instances.nan_in(instance) {
                return Err(Error::Input(format!(
                    "parameter {name:?} holds NaN in instance {instance}: leave such instances out"
                )));
            }
        }
        let mut order: Vec<_> = (0..instances.count()).collect();
        order.shuffle(&mut stream(seed, Draw::Split));
        Ok(Self::split(instances, order, None, seed))
    }

    /// The part of this course that the exact solver solves within `quota`, with the solutions.
    pub fn labelled(&self, quota: Quota) -> Result<Self> {
        let held = if self.validation == self.training { &[] } else { &self.validation[..] };
        let remote = self.crew.map(|crew| Remote::for_labels(crew, self.instances)).transpose()?;
        let (order, labels) = Labels::find(self.instances, &[held, &self.training].concat(), quota, remote)?;
        Ok(Self { crew: self.crew, ..Self::split(self.instances, order, Some(labels), self.seed) })
    }

    /// With nothing held out.
    pub fn whole(instances: &'a Instances<'a>, training: Vec<usize>, labels: Option<Labels>) -> Self {
        Self {
            instances,
            training,
            validation: Vec::new(),
            labels,
            crew: None,
            seed: 0,
            prepared: OnceLock::new(),
        }
    }

    /// Holds out a third of up to 300 instances, and a tenth of 1,000 to 5,000. Fewer than three both train
    /// and validate.
    fn split(instances: &'a Instances<'a>, order: Vec<usize>, labels: Option<Labels>, seed: u64) -> Self {
        let held = (order.len() / 3).min(100).max((order.len() / 10).min(500));
        let validation = if held == 0 { order.clone() } else { order[..held].to_vec() };
        Self { validation, seed, ..Self::whole(instances, order[held..].to_vec(), labels) }
    }

    pub fn family(&self) -> &'a Family {
        self.instances.family()
    }

    /// What the network that learns from the labels makes of them, once.
    pub fn prepared<T: Any + Send + Sync>(&self, prepare: impl FnOnce() -> T) -> &T {
        self.prepared
            .get_or_init(|| Box::new(prepare()))
            .downcast_ref()
            .expect("one network reads the labels")
    }

    pub fn rng(&self, draw: Draw) -> ChaCha8Rng {
        stream(self.seed, draw)
    }

    /// The training instances without end, in one shuffled pass after another, after the first `skipped`.
    pub fn queue(&self, skipped: usize) -> impl Iterator<Item = usize> {
        let pass = |number| {
            let mut order = self.training.clone();
            order.shuffle(&mut self.rng(Draw::Pass(number)));
            order
        };
        (skipped / self.training.len()..).flat_map(pass).skip(skipped % self.training.len())
    }
}

fn stream(seed: u64, draw: Draw) -> ChaCha8Rng {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    rng.set_stream(match draw {
        Draw::Split => 0,
        Draw::Weights => 1,
        Draw::Pass(number) => 2 + number as u64,
    });
    rng
}
