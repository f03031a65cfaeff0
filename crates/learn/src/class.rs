//! One batch in training: its pieces, and their mean gradient.

use karush_core::{Result, threads};

use crate::course::Course;
use crate::network::{Lesson, Network, Threads};

/// The pieces of one batch, wherever they run.
pub trait Pieces {
    /// Goes through the next window. Writes each piece's gradient in turn, and returns their losses.
    fn learn(&mut self, weights: &[f32], gradients: &mut Vec<f32>) -> Result<Vec<f64>>;
}

/// A lesson for each piece of `batch`, to run on this process's threads.
pub fn lessons<'a>(
    network: &'a dyn Network,
    course: &'a Course,
    batch: &'a [usize],
) -> Result<Vec<Lesson<'a>>> {
    batch.chunks(network.piece_len()).map(|piece| network.lesson(course, piece)).collect()
}

impl Pieces for Vec<Lesson<'_>> {
    fn learn(&mut self, weights: &[f32], gradients: &mut Vec<f32>) -> Result<Vec<f64>> {
        gradients.resize(self.len() * weights.len(), 0.0);
        let (mut losses, each) = (
            vec![0.0; self.len()],
            if self.len() == 1 && threads::num_threads() > 1 { Threads::All } else { Threads::One },
        );
        let pieces = self.iter_mut().zip(gradients.chunks_mut(weights.len())).zip(&mut losses);
        threads::for_each(
            pieces,
            || (),
            |(), ((lesson, gradient), loss)| {
                gradient.fill(0.0);
                lesson(weights, gradient, each).map(|own| *loss = own)
            },
        )?;
        Ok(losses)
    }
}

/// One batch in training.
pub struct Class<'a> {
    pieces: Box<dyn Pieces + 'a>,
    instances: usize,
    losses: Vec<f64>,
}

impl<'a> Class<'a> {
    pub fn new(network: &'a dyn Network, course: &'a Course, batch: &'a [usize]) -> Result<Self> {
        Ok(Self::of(lessons(network, course, batch)?, batch.len()))
    }

    pub fn of(pieces: impl Pieces + 'a, instances: usize) -> Self {
        Self { pieces: Box::new(pieces), instances, losses: Vec::new() }
    }

    /// The mean gradient of the next window. `room` is kept from call to call.
    pub fn gradient<'r>(&mut self, weights: &[f32], room: &'r mut Vec<f32>) -> Result<&'r [f32]> {
        self.losses = self.pieces.learn(weights, room)?;
        // The sum is in the pieces' own order, so it does not depend on who ran which.
        let (mean, others) = room.split_at_mut(weights.len());
        for other in others.chunks(weights.len()) {
            mean.iter_mut().zip(other).for_each(|(sum, term)| *sum += term);
        }
        let share = (self.instances as f32).recip();
        mean.iter_mut().for_each(|sum| *sum *= share);
        Ok(mean)
    }

    /// The sum of the losses of the last window.
    pub fn loss(&self) -> f64 {
        self.losses.iter().sum()
    }
}
