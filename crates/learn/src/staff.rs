//! Who runs a network in training: this process's threads, or a crew.

use std::time::Instant;

use karush_core::{Result, threads};

use crate::Method;
use crate::class::Class;
use crate::course::Course;
use crate::crew::Remote;
use crate::network::Network;
use crate::score::Score;
use crate::train::Progress;

pub struct Staff<'a> {
    pub network: &'a dyn Network,
    course: &'a Course<'a>,
    remote: Option<Remote<'a>>,
}

impl<'a> Staff<'a> {
    /// The course's crew is used if a batch of this length takes long enough to be worth sending.
    pub fn new(
        method: &Method,
        network: &'a dyn Network,
        course: &'a Course<'a>,
        progress: &Progress,
        batch: usize,
    ) -> Result<Self> {
        let mut staff = Self { network, course, remote: None };
        let Some(crew) = course.crew else { return Ok(staff) };
        let piece: Vec<_> = course.queue(0).take(network.piece_len().min(batch)).collect();
        let time = || -> Result<f64> {
            let began = Instant::now();
            Class::new(network, course, &piece)?.gradient(&progress.best, &mut Vec::new())?;
            Ok(began.elapsed().as_secs_f64())
        };
        // The first run also does what is done only once.
        let seconds = time()?.min(time()?) * batch.div_ceil(piece.len() * threads::num_threads()) as f64;
        if batch > piece.len() && seconds >= crew.least_seconds() {
            let brief = (method, &progress.constants);
            staff.remote = Some(Remote::for_network(crew, course.instances, brief, network.piece_len())?);
        }
        Ok(staff)
    }

    pub fn class<'b>(&'b self, batch: &'b [usize]) -> Result<Class<'b>> {
        match self.remote {
            Some(remote) => Ok(Class::of(remote.pieces(self.course, batch), batch.len())),
            None => Class::new(self.network, self.course, batch),
        }
    }

    pub fn scores(&self, weights: &[f32], chosen: &[usize], steps: &[usize]) -> Result<Vec<Score>> {
        match self.remote {
            Some(remote) => remote.scores(weights, chosen, steps),
            None => self.network.scores(weights, self.course.instances, chosen, steps),
        }
    }
}
