//! Sharing the work of learning among other processes.
//!
//! Jobs and replies are bytes, and a [`Crew`] only carries them to [`Worker`]s. A job holds its own instances,
//! so no worker needs all of the data. Gradients come back piece by piece and are summed in their usual order,
//! so a crew changes nothing but the time.

mod message;
#[cfg(test)]
mod tests;
mod worker;

use karush_core::{Error, Result, Status};
use karush_expr::Instances;
use message::{Job, LABELS, LOSSES, REPLY, WEIGHTS};
pub use worker::Worker;

use crate::Method;
use crate::archive::Archive;
use crate::class::Pieces;
use crate::constants::Constants;
use crate::course::Course;
use crate::labels::Label;
use crate::score::Score;

/// Some [`Worker`]s, wherever they run. One may be lost and made anew at any time.
pub trait Crew: Sync {
    /// How many there are: at least one.
    fn size(&self) -> usize;

    /// A gradient that takes less time than this here is not worth sending for.
    fn least_seconds(&self) -> f64;

    /// Sets what each worker is to be made from, before its next job.
    fn brief(&self, brief: Vec<u8>) -> Result<()>;

    /// Gives job `k` to worker `k`, and returns the replies.
    fn run(&self, jobs: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>>;
}

/// A crew that has been briefed on some instances, and perhaps on a network.
#[derive(Clone, Copy)]
pub(crate) struct Remote<'a> {
    crew: &'a dyn Crew,
    instances: &'a Instances<'a>,
    /// A shard is a whole number of pieces of this length.
    piece_len: usize,
}

impl<'a> Remote<'a> {
    pub fn for_labels(crew: &'a dyn Crew, instances: &'a Instances<'a>) -> Result<Self> {
        crew.brief(message::brief(instances, None).to_bytes()?)?;
        Ok(Self { crew, instances, piece_len: 1 })
    }

    pub fn for_network(
        crew: &'a dyn Crew,
        instances: &'a Instances<'a>,
        network: (&Method, &Constants),
        piece_len: usize,
    ) -> Result<Self> {
        crew.brief(message::brief(instances, Some(network)).to_bytes()?)?;
        Ok(Self { crew, instances, piece_len })
    }

    pub fn size(&self) -> usize {
        self.crew.size()
    }

    /// For each of `chosen`, its solution or the status that says why it has none.
    pub fn labels(&self, chosen: &[usize]) -> Result<Vec<(Status, Label)>> {
        let mut labels = Vec::new();
        for reply in self.run(chosen, |shard| message::job(Job::Label, self.instances, shard))? {
            let statuses =
                reply.tensor::<u32>(REPLY, None)?.into_iter().map(|code| Status::try_from(code as i8));
            let rows = Label::from_rows(self.instances.family(), &reply.tensor(LABELS, None)?);
            labels.extend(statuses.collect::<Result<Vec<_>>>()?.into_iter().zip(rows));
        }
        Ok(labels)
    }

    /// As the network's own `scores`.
    pub fn scores(&self, weights: &[f32], chosen: &[usize], steps: &[usize]) -> Result<Vec<Score>> {
        let replies = self.run(chosen, |shard| {
            let mut job = message::job(Job::Score { steps: steps.to_vec() }, self.instances, shard);
            job.put_tensor(WEIGHTS, None, weights);
            job
        })?;
        Ok(bytemuck::cast_slice(&gather::<f64>(&replies, REPLY)?).to_vec())
    }

    pub fn pieces(self, course: &'a Course<'a>, batch: &'a [usize]) -> impl Pieces + 'a {
        RemotePieces { remote: self, course, batch, history: Vec::new() }
    }

    /// The replies to a job for each shard of `chosen`.
    fn run(&self, chosen: &[usize], job: impl Fn(&[usize]) -> Archive) -> Result<Vec<Archive>> {
        let shard_len = chosen.len().div_ceil(self.size()).next_multiple_of(self.piece_len);
        let jobs = chosen.chunks(shard_len).map(|shard| job(shard).to_bytes());
        self.crew.run(jobs.collect::<Result<_>>()?)?.iter().map(|reply| Archive::from_bytes(reply)).collect()
    }
}

/// The pieces of one batch. Each worker keeps its lessons from one window to the next.
struct RemotePieces<'a> {
    remote: Remote<'a>,
    course: &'a Course<'a>,
    batch: &'a [usize],
    /// The weights of every window so far, with which a new worker catches up.
    history: Vec<f32>,
}

impl RemotePieces<'_> {
    fn begin(&self, windows: usize, shard: &[usize]) -> Archive {
        let mut job = message::job(Job::Learn { windows }, self.remote.instances, shard);
        job.put_tensor(WEIGHTS, None, &self.history);
        if let Some(labels) = &self.course.labels {
            job.put_tensor(LABELS, None, &Label::rows(shard.iter().map(|&instance| labels.of(instance))));
        }
        job
    }
}

impl Pieces for RemotePieces<'_> {
    fn learn(&mut self, weights: &[f32], gradients: &mut Vec<f32>) -> Result<Vec<f64>> {
        let done = self.history.len() / weights.len();
        self.history.extend(weights);
        let go_on = |_: &[usize]| {
            let mut job = message::job(Job::GoOn { done }, self.remote.instances, &[]);
            job.put_tensor(WEIGHTS, None, weights);
            job
        };
        let mut replies = if done > 0 { self.remote.run(self.batch, go_on)? } else { Vec::new() };
        if done == 0 || !replies.iter().all(|reply| reply.has_tensor(REPLY)) {
            replies = self.remote.run(self.batch, |shard| self.begin(done + 1, shard))?;
        }
        *gradients = gather(&replies, REPLY)?;
        let losses = gather(&replies, LOSSES)?;
        match gradients.len() == losses.len() * weights.len() && !losses.is_empty() {
            true => Ok(losses),
            false => {
                Err(Error::Input("a worker's gradient does not fit: it must run the same release".into()))
            }
        }
    }
}

fn gather<T: crate::archive::Entry>(replies: &[Archive], name: &str) -> Result<Vec<T>> {
    Ok(replies.iter().map(|reply| reply.tensor(name, None)).collect::<Result<Vec<_>>>()?.concat())
}
