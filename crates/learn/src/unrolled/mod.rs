//! Optimizers whose steps come from coordinate-wise LSTMs, trained by truncated backpropagation.

mod path;
mod window;

use std::sync::{Mutex, PoisonError};

use karush_core::{Result, interrupt, require};
use karush_expr::{Family, Instances};
pub use path::{Path, keep_finite};
use rand_chacha::ChaCha8Rng;
pub use window::Window;

use crate::constants::Constants;
use crate::course::Course;
use crate::lstm::{self, Disposition, Memory};
use crate::method::{Recipe, Schedule, check_count, check_size};
use crate::network::{Iterate, Lesson, Network, Tensor};
use crate::selection::Selection;
use crate::units;

/// A step is this multiple of the network's output.
pub const OUTPUT_SCALE: f64 = 0.1;
/// The most steps from the start to a prediction.
const MAX_STEPS: usize = 100_000;
/// The longest window.
const MAX_UNROLL: usize = 1000;
/// The most coordinate-steps in the record of one window, at 1 KiB each.
const MAX_RECORDED: usize = 1 << 21;
/// A piece holds about this many coordinates.
const PIECE_COORDINATES: usize = 512;

/// A method of this kind, with its settings.
pub trait Rule: Sync {
    /// For each LSTM, what its tensors' names begin with.
    const PLAYERS: &[&str];
    /// How many numbers an LSTM sees of each coordinate.
    const INPUTS: usize;
    /// How much the objective weighs beside the constraints, in its usual unit.
    const OBJECTIVE_WEIGHT: f64;
    const DISPOSITION: Disposition;
    const SCHEDULE: Schedule;

    fn horizon(&self) -> Horizon;

    /// How many coordinates each LSTM moves, in one instance.
    fn coordinates(family: &Family) -> Vec<usize>;

    /// Begins at the start of `path`. The networks see the objective in this `unit`.
    fn walk<'f>(&self, path: Path<'f>, unit: f64) -> impl Walk + 'f;
}

/// The settings that all such methods have.
#[derive(Clone, Copy)]
pub struct Horizon {
    pub slack: f64,
    pub steps: usize,
    pub unroll: usize,
}

/// A method's iteration on a few instances. Its LSTMs have equal shares of the weights, and a window each.
pub trait Walk: Send {
    /// One point per instance, end to end.
    fn points(&self) -> &[f64];

    /// Takes one step, on the windows' tapes.
    fn step(&mut self, weights: &[f32], windows: &mut [Window]);

    /// Records that step, and the loss's derivative in the iterate that it reached.
    fn record(&self, windows: &mut [Window]);
}

impl<R: Rule> Recipe for R {
    fn check(&self, family: &Family) -> Result<()> {
        let Horizon { slack, steps, unroll } = self.horizon();
        let coordinates: usize = R::coordinates(family).iter().sum();
        check_size("slack", slack)?;
        check_count("steps", steps, 1..=MAX_STEPS)?;
        check_count("unroll", unroll, 1..=MAX_UNROLL)?;
        require!(
            coordinates <= MAX_RECORDED / unroll,
            "{coordinates} coordinates unrolled by {unroll} are past the limit of {MAX_RECORDED} for their \
             product"
        );
        Ok(())
    }

    fn schedule(&self, course: &Course, _weights: usize) -> Schedule {
        Schedule { epoch_len: R::SCHEDULE.epoch_len.min(course.instances.count()), ..R::SCHEDULE }
    }

    fn measure(&self, course: &Course) -> Result<Constants> {
        units::measure(course).map(|constants| units::weighed(constants, R::OBJECTIVE_WEIGHT))
    }

    fn network<'a>(&'a self, family: &'a Family, constants: &'a Constants) -> Result<Box<dyn Network + 'a>> {
        let unit = units::objective(constants)?;
        Ok(Box::new(Optimizer { rule: self, family, unit, idle_windows: Mutex::default() }))
    }
}

/// A method on one family.
struct Optimizer<'a, R> {
    rule: &'a R,
    family: &'a Family,
    unit: f64,
    idle_windows: Mutex<Vec<Vec<Window>>>,
}

impl<R: Rule> Optimizer<'_, R> {
    fn begin<'f>(&self, instances: &Instances<'f>, piece: &[usize]) -> (impl Walk + 'f, Vec<Memory>) {
        let memories = R::coordinates(self.family).into_iter().map(|each| Memory::new(each * piece.len()));
        (self.rule.walk(Path::new(instances, piece), self.unit), memories.collect())
    }
}

impl<R: Rule> Network for Optimizer<'_, R> {
    fn tensors(&self) -> Vec<Tensor> {
        let own = |player| {
            lstm::tensors(R::INPUTS).map(|(name, shape)| Tensor { name: format!("{player}{name}"), shape })
        };
        R::PLAYERS.iter().flat_map(own).collect()
    }

    fn initial_weights(&self, rng: &mut ChaCha8Rng) -> Vec<f32> {
        R::PLAYERS.iter().flat_map(|_| lstm::initial_weights(R::INPUTS, &R::DISPOSITION, rng)).collect()
    }

    fn steps(&self) -> usize {
        self.rule.horizon().steps
    }

    fn piece_len(&self) -> usize {
        self.family.lanes(PIECE_COORDINATES / R::coordinates(self.family)[0])
    }

    fn selection(&self) -> Selection {
        Selection::Tolerating(self.rule.horizon().slack)
    }

    fn windows(&self) -> usize {
        self.steps().div_ceil(self.rule.horizon().unroll)
    }

    fn lesson<'a>(&'a self, course: &'a Course, piece: &'a [usize]) -> Result<Lesson<'a>> {
        let (mut walk, mut memories) = self.begin(course.instances, piece);
        let Horizon { steps: mut left, unroll, .. } = self.rule.horizon();
        let idle = || self.idle_windows.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(Box::new(move |weights, gradient, threads| {
            let (mut windows, steps) = (idle().pop().unwrap_or_default(), unroll.min(left));
            left -= steps;
            open(&mut windows, &memories, steps);
            for _ in 0..steps {
                interrupt::check()?;
                walk.step(weights, &mut windows);
                walk.record(&mut windows);
            }
            let share = weights.len() / windows.len();
            let players = weights.chunks(share).zip(gradient.chunks_mut(share));
            for ((window, memory), (weights, gradient)) in windows.iter_mut().zip(&mut memories).zip(players)
            {
                window.tape.remember(memory);
                window.add_gradient(weights, steps, gradient, threads)?;
            }
            idle().push(windows);
            Ok(f64::NAN)
        }))
    }

    fn run(
        &self,
        weights: &[f32],
        instances: &Instances,
        piece: &[usize],
        visit: &mut dyn FnMut(Iterate),
    ) -> Result<()> {
        let ((mut walk, memories), mut windows) = (self.begin(instances, piece), Vec::new());
        open(&mut windows, &memories, 1);
        for step in 1..=self.steps() {
            interrupt::check()?;
            walk.step(weights, &mut windows);
            visit(Iterate { step, points: walk.points(), multipliers: None });
        }
        Ok(())
    }
}

/// Readies a window of `steps` for each LSTM.
fn open(windows: &mut Vec<Window>, memories: &[Memory], steps: usize) {
    windows.resize_with(memories.len(), Window::default);
    windows.iter_mut().zip(memories).for_each(|(window, memory)| window.begin(memory, steps));
}
