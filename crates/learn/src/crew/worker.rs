//! The far end of a crew.

use std::sync::mpsc::{Receiver, Sender, channel};

use karush_core::{Error, Result, require};
use karush_expr::Instances;

use super::message::{self, Job, LABELS, LOSSES, RELEASE, REPLY, WEIGHTS};
use crate::Method;
use crate::archive::Archive;
use crate::class::{Pieces, lessons};
use crate::course::Course;
use crate::labels::{self, Label, Labels};
use crate::network::Network;

/// Does the jobs that a [`Crew`](super::Crew) carries.
///
/// A lesson borrows its network, instances and family, and lasts for several jobs. So all of those live on
/// the stack of a thread, which ends when this is dropped.
pub struct Worker {
    jobs: Sender<Archive>,
    replies: Receiver<Result<Archive>>,
}

/// The thread's ends of those channels.
struct Desk {
    jobs: Receiver<Archive>,
    replies: Sender<Result<Archive>>,
}

impl Worker {
    /// One that knows what [`Crew::brief`](super::Crew::brief) was given.
    pub fn new(brief: &[u8]) -> Result<Self> {
        let (brief, (jobs, inbox), (outbox, replies)) = (Archive::from_bytes(brief)?, channel(), channel());
        let theirs = brief.text("release")?;
        require!(theirs == RELEASE, "a worker has Karush {RELEASE}, but its caller has {theirs}");
        let desk = Desk { jobs: inbox, replies: outbox };
        std::thread::spawn(move || desk.serve(&brief).or_else(|error| desk.replies.send(Err(error))).is_ok());
        Ok(Self { jobs, replies })
    }

    /// The reply to `job`. After an error, the worker does no more.
    pub fn work(&mut self, job: &[u8]) -> Result<Vec<u8>> {
        // If the thread has ended, its error waits among the replies.
        drop(self.jobs.send(Archive::from_bytes(job)?));
        self.replies.recv().map_err(|_| Error::Input("the worker has ended".into()))??.to_bytes()
    }
}

impl Desk {
    fn next_job(&self) -> Result<Archive> {
        self.jobs.recv().map_err(|_| Error::Interrupted)
    }

    fn reply(&self, reply: Archive) -> Result<Archive> {
        self.replies.send(Ok(reply)).map_err(|_| Error::Interrupted)?;
        self.next_job()
    }

    fn serve(&self, brief: &Archive) -> Result<()> {
        let (family, constants) = (brief.family()?, brief.constants("constants.")?);
        let method: Option<Method> = brief.has("method").then(|| brief.json("method")).transpose()?;
        let network =
            method.as_ref().map(|method| method.recipe().network(&family, &constants)).transpose()?;
        let network = || network.as_deref().ok_or_else(|| Error::Input("the worker has no network".into()));
        let (shared, mut job) = (message::parameters(&family, brief, &[])?, self.next_job()?);
        loop {
            let (kind, count): (Job, usize) = job.json("job")?;
            let own = message::parameters(&family, &job, &[count])?;
            let data: Vec<_> = shared.iter().chain(&own).map(|(name, array)| (*name, array.view())).collect();
            let instances = Instances::new(&family, &data)?;
            // If every parameter is shared, there is one instance.
            let chosen: Vec<_> = (0..count).map(|k| k % instances.count()).collect();
            job = match kind {
                Job::Label => self.reply(label(&instances, &chosen)?)?,
                Job::Score { steps } => {
                    let scores =
                        network()?.scores(&job.tensor(WEIGHTS, None)?, &instances, &chosen, &steps)?;
                    let mut reply = Archive::default();
                    reply.put_tensor::<f64>(REPLY, None, bytemuck::cast_slice(&scores));
                    self.reply(reply)?
                }
                Job::Learn { windows } => self.teach(network()?, &instances, &chosen, &job, windows)?,
                Job::GoOn { .. } => self.reply(Archive::default())?,
            };
        }
    }

    /// Goes through the windows of `job`, and any that follow. Returns the first job that is something else.
    fn teach(
        &self,
        network: &dyn Network,
        instances: &Instances,
        chosen: &[usize],
        job: &Archive,
        mut windows: usize,
    ) -> Result<Archive> {
        let rows = job.has_tensor(LABELS).then(|| job.tensor(LABELS, None)).transpose()?;
        let labels = rows.map(|rows| Labels {
            solved: chosen.iter().copied().zip(Label::from_rows(instances.family(), &rows)).collect(),
            unsolved: Vec::new(),
        });
        let course = Course::whole(instances, chosen.to_vec(), labels);
        let (mut pieces, mut history) =
            (lessons(network, &course, chosen)?, job.tensor::<f32>(WEIGHTS, None)?);
        let (len, mut gradients) = (history.len() / windows.max(1), Vec::new());
        loop {
            let mut reply = Archive::default();
            for weights in history.chunks(len.max(1)) {
                reply.put_tensor(LOSSES, None, &pieces.learn(weights, &mut gradients)?);
            }
            reply.put_tensor(REPLY, None, &gradients);
            let next = self.reply(reply)?;
            if !matches!(next.json::<(Job, usize)>("job")?, (Job::GoOn { done }, _) if done == windows) {
                return Ok(next);
            }
            (history, windows) = (next.tensor(WEIGHTS, None)?, windows + 1);
        }
    }
}

fn label(instances: &Instances, chosen: &[usize]) -> Result<Archive> {
    let (outcomes, mut reply) = (labels::solve(instances, chosen)?, Archive::default());
    reply.put_tensor(REPLY, None, &outcomes.iter().map(|(status, _)| *status as u32).collect::<Vec<_>>());
    reply.put_tensor(LABELS, None, &Label::rows(outcomes.iter().map(|(_, label)| label)));
    Ok(reply)
}
