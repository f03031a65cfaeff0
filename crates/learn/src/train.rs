//! The training loop that every method shares: batches, the learning rate, selection, and recovery.

use std::f64::consts::PI;
use std::time::Instant;

use karush_core::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::adam::Adam;
use crate::constants::Constants;
use crate::course::{Course, Draw};
use crate::method::Schedule;
use crate::selection::{Rank, Selection, Trial};
use crate::staff::Staff;
use crate::{Epoch, Method, Training};

/// Training ends after this many returns to the best weights, each of which halves the rate.
const MAX_SETBACKS: i32 = 12;

/// All that one method's training has come to after an epoch.
#[derive(Clone)]
pub struct Progress {
    pub constants: Constants,
    pub adam: Adam,
    /// The weights that have done best, or else the first ones.
    pub best: Vec<f32>,
    pub standing: Standing,
}

/// The part of [`Progress`] that is not arrays.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Standing {
    pub epochs: usize,
    pub setbacks: i32,
    /// Of the best weights. None if all so far have diverged.
    pub rank: Option<Rank>,
    /// Of the first weights, if doing worse than them counts as diverging.
    pub untrained: Option<Rank>,
}

impl Progress {
    /// Before the first epoch.
    pub fn new(method: &Method, course: &Course) -> Result<Self> {
        let constants = method.recipe().measure(course)?;
        if !constants.are_finite() {
            return Err(Error::Numerical("the instances overflow: rescale the family".into()));
        }
        let best = method
            .recipe()
            .network(course.family(), &constants)?
            .initial_weights(&mut course.rng(Draw::Weights));
        Ok(Self { constants, adam: Adam::new(best.clone()), best, standing: Standing::default() })
    }

    /// Keeps the weights if they are the best yet, and returns to the best if they have diverged.
    fn judge(&mut self, rank: Option<Rank>) {
        let standing = &mut self.standing;
        standing.epochs += 1;
        let finite = self.adam.weights.iter().all(|weight| weight.is_finite());
        if !finite || rank.is_none() || (standing.untrained.is_some() && rank > standing.untrained) {
            standing.setbacks += 1;
            self.adam = Adam::new(self.best.clone());
        } else if standing.rank.is_none() || rank < standing.rank {
            standing.rank = rank;
            self.best.clone_from(&self.adam.weights);
        }
    }
}

/// Trains by `method` for at most `seconds`. `progress` changes only by whole epochs, each of which `watch`
/// sees.
pub fn train(
    method: &Method,
    course: &Course,
    training: &Training,
    seconds: f64,
    progress: &mut Progress,
    mut watch: impl FnMut(&Epoch, &Progress) -> Result<()>,
) -> Result<()> {
    let constants = progress.constants.clone();
    let network = &*method.recipe().network(course.family(), &constants)?;
    let schedule = training.amend(method.recipe().schedule(course, progress.best.len()));
    let pace = Pace { schedule, began: Instant::now(), seconds };
    let staff = &Staff::new(method, network, course, progress, schedule.batch.min(schedule.epoch_len))?;
    let held = &course.validation[..course.validation.len().min((schedule.epoch_len / 4).max(100))];
    if progress.standing.epochs == 0 && network.selection() == Selection::Loss {
        let rank = Trial::new(staff, &progress.best, held)?.rank(Selection::Loss);
        progress.standing = Standing { rank, untrained: rank, ..Standing::default() };
    }
    let mut queue = course.queue(progress.standing.epochs.saturating_mul(schedule.epoch_len));
    while progress.standing.epochs < schedule.epochs && progress.standing.setbacks < MAX_SETBACKS {
        let chosen: Vec<_> = queue.by_ref().take(schedule.epoch_len).collect();
        let adam = epoch(staff, &chosen, &pace, progress)?;
        let trial = Trial::new(staff, &adam.weights, held)?;
        progress.adam = adam;
        progress.judge(trial.rank(network.selection()));
        let (number, total, Trial { objective, violation, .. }) =
            (progress.standing.epochs, schedule.epochs, trial);
        watch(&Epoch { method: method.name(), number, total, objective, violation }, progress)?;
        if pace.is_late() {
            break;
        }
    }
    Ok(())
}

/// The optimizer after the `chosen` instances.
fn epoch(staff: &Staff, chosen: &[usize], pace: &Pace, progress: &Progress) -> Result<Adam> {
    let (mut adam, mut room, batches) =
        (progress.adam.clone(), Vec::new(), chosen.chunks(pace.schedule.batch));
    let (Standing { epochs, setbacks, .. }, count) = (progress.standing, batches.len() as f64);
    for (number, batch) in batches.enumerate() {
        let rate = pace.rate(epochs as f64 + number as f64 / count) * 0.5f64.powi(setbacks);
        let mut class = staff.class(batch)?;
        for _ in 0..staff.network.windows() {
            let gradient = class.gradient(&adam.weights, &mut room)?;
            adam.update(gradient, rate as f32);
        }
        if pace.is_late() {
            break;
        }
    }
    Ok(adam)
}

/// How far along training is, by its epochs and by the clock.
struct Pace {
    schedule: Schedule,
    began: Instant,
    seconds: f64,
}

impl Pace {
    /// The rate falls to zero along half a cosine. Training that would overrun its time is hurried along it in
    /// the second half of that time.
    fn rate(&self, epochs: f64) -> f64 {
        let by_clock = 2.0 * self.began.elapsed().as_secs_f64() / self.seconds - 1.0;
        let share = (epochs / self.schedule.epochs as f64).max(by_clock).min(1.0);
        self.schedule.rate * (1.0 + (PI * share).cos()) / 2.0
    }

    fn is_late(&self) -> bool {
        self.began.elapsed().as_secs_f64() >= self.seconds
    }
}
