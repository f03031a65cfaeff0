//! The training loop that every method shares: batches, the learning rate, and selection on validation.

use std::f64::consts::PI;

use karush_core::{Error, Result, interrupt, require};
use karush_expr::{Family, Instances, Named, Probe};
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use crate::adam::Adam;
use crate::score::Score;
use crate::{Epoch, Method, Solver};

/// The most instances in one epoch. More data gives more variety, not longer epochs.
const EPOCH_INSTANCES: usize = 200;
/// The most instances held out for validation.
const VALIDATION_INSTANCES: usize = 100;

/// How to train, whatever the method.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Training {
    /// Decides the first weights, the instances held out, and the order of the rest.
    pub seed: u64,
    /// Each epoch trains on 200 instances, or as many as there are, and then validates.
    pub epochs: usize,
    /// The instances behind one update of the weights.
    pub batch: usize,
    /// Adam's first rate. It falls to zero along half a cosine.
    pub learning_rate: f64,
}

impl Default for Training {
    fn default() -> Self {
        Self { seed: 0, epochs: 200, batch: 10, learning_rate: 1e-2 }
    }
}

impl Training {
    fn check(&self) -> Result<()> {
        let rate = self.learning_rate;
        require!(self.epochs > 0, "epochs must be at least 1");
        require!(self.batch > 0, "batch must be at least 1");
        require!(rate > 0.0 && rate <= 1.0, "learning_rate must be above 0 and at most 1, not {rate}");
        Ok(())
    }
}

/// Learns a solver for `family` from the instances in `data`. `watch` sees each epoch, and may stop with an
/// error.
///
/// A third of the instances, at most 100, are held out. The weights that did best on them are kept.
pub fn learn(
    family: &Family,
    data: &Named,
    method: &Method,
    training: &Training,
    mut watch: impl FnMut(&Epoch) -> Result<()>,
) -> Result<Solver> {
    let (network, instances) = (method.network(), Instances::new(family, data)?);
    network.check(family)?;
    training.check()?;
    check_instances(&instances)?;
    let mut rng = ChaCha8Rng::seed_from_u64(training.seed);
    let mut adam = Adam::new(network.initial_weights(&mut rng), training.learning_rate as f32);
    let mut split = Split::new(instances.count(), &mut rng);
    let mut best = None;
    for done in 0..training.epochs {
        adam.rate =
            (training.learning_rate * (1.0 + (PI * done as f64 / training.epochs as f64).cos()) / 2.0) as f32;
        let chosen = split.draw(instances.count().min(EPOCH_INSTANCES), &mut rng);
        network.train(&instances, &chosen.chunks(training.batch).collect::<Vec<_>>(), &mut adam)?;
        let epoch = Epoch::validate(done + 1, network, &adam.weights, &instances, &split.validation)?;
        let rank = epoch.rank(network.slack());
        if rank.is_some() && best.as_ref().is_none_or(|(best, _)| rank < *best) {
            best = Some((rank, adam.weights.clone()));
        }
        watch(&epoch)?;
    }
    let diverged =
        || Error::Numerical("training diverged: rescale the family, or lower learning_rate".into());
    let (_, weights) = best.ok_or_else(diverged)?;
    Ok(Solver { family: family.clone(), method: method.clone(), training: training.clone(), weights })
}

/// Refuses data that training could only turn into NaN.
fn check_instances(instances: &Instances) -> Result<()> {
    require!(instances.count() > 0, "there are no instances to learn from");
    let family = instances.family();
    let (mut probe, mut start) = (Probe::new(family), vec![0.0; family.variables()]);
    for instance in 0..instances.count() {
        interrupt::check()?;
        if let Some(name) = instances.nan_in(instance) {
            return Err(Error::Input(format!("parameter {name:?} holds NaN in instance {instance}")));
        }
        probe.load(instances, &[instance]);
        probe.start(&mut start);
        probe.move_to(&start);
        let smooth = probe.objective_gradient().lane(0).iter().all(|entry| entry.is_finite());
        require!(
            smooth && Score::at(&mut probe, family, 0).is_finite(),
            "the objective, its gradient or a constraint is not finite at the start of instance {instance}: \
             check its parameters, or give the family a start inside its domain"
        );
    }
    Ok(())
}

/// The instances held out, and the rest in the order of their next use.
struct Split {
    validation: Vec<usize>,
    training: Vec<usize>,
    used: usize,
}

impl Split {
    /// With fewer than three instances, the same ones train and validate.
    fn new(count: usize, rng: &mut ChaCha8Rng) -> Self {
        let mut training: Vec<_> = (0..count).collect();
        training.shuffle(rng);
        let held = (count / 3).min(VALIDATION_INSTANCES);
        let validation = if held == 0 { training.clone() } else { training.split_off(count - held) };
        Self { validation, training, used: 0 }
    }

    fn draw(&mut self, count: usize, rng: &mut ChaCha8Rng) -> Vec<usize> {
        let next = |_| {
            if self.used == self.training.len() {
                self.training.shuffle(rng);
                self.used = 0;
            }
            self.used += 1;
            self.training[self.used - 1]
        };
        (0..count).map(next).collect()
    }
}
