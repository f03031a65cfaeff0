//! A model file that also holds the state of training, so that it can go on where it stopped.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use karush_core::file::write_atomically;
use karush_core::{Result, require};
use karush_expr::Instances;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::adam::Adam;
use crate::archive::Archive;
use crate::course::Course;
use crate::labels::Quota;
use crate::network::Tensor;
use crate::train::{Progress, Standing};
use crate::{Method, Solver, Training};

/// The time between two writes.
const PERIOD: Duration = Duration::from_secs(5);
/// The arrays of one method's progress, besides its constants.
const ARRAYS: [&str; 4] = ["weights", "first_moments", "second_moments", "best"];

/// Each method's progress, and the file that keeps it, if there is one.
pub struct Checkpoint {
    /// The time spent before this run.
    pub earlier_seconds: f64,
    path: Option<PathBuf>,
    task: Task,
    methods: BTreeMap<String, Progress>,
    labelling: Labelling,
    written: Cell<Instant>,
}

/// What must be the same for training to resume, by name.
type Task = BTreeMap<String, String>;

/// How many labels the methods learned from, and the time allowed for them unless it had no limit.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Labelling {
    count: usize,
    seconds: Option<f64>,
}

/// The text of a checkpoint.
#[derive(Serialize, Deserialize)]
struct State {
    task: Task,
    seconds: f64,
    labelling: Labelling,
    /// For each method: its standing, and Adam's count of updates and typical norm.
    methods: BTreeMap<String, (Standing, i32, Option<f64>)>,
}

impl Checkpoint {
    /// Reads the file that `training` names, if it exists. One that is for another task is refused.
    pub fn open(instances: &Instances, method: Option<&Method>, training: &Training) -> Result<Self> {
        let (path, written) = (training.checkpoint.clone(), Instant::now().into());
        let mut checkpoint = Self {
            earlier_seconds: 0.0,
            path,
            task: Task::new(),
            methods: BTreeMap::new(),
            labelling: Labelling::default(),
            written,
        };
        let Some(path) = &training.checkpoint else { return Ok(checkpoint) };
        checkpoint.task = task(instances, method, training);
        if path.exists() {
            Archive::open(path, |archive| checkpoint.read(archive))?;
        } else {
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
            require!(
                folder.is_none_or(|folder| folder.is_dir()),
                "the folder of checkpoint {} does not exist",
                path.display()
            );
        }
        Ok(checkpoint)
    }

    fn read(&mut self, archive: &Archive) -> Result<()> {
        require!(archive.has("progress"), "this is a model with no state of training, not a checkpoint");
        let state: State = archive.json("progress")?;
        for (part, text) in &self.task {
            require!(
                state.task.get(part) == Some(text),
                "the checkpoint was made with other {part}: restore that, or name another checkpoint"
            );
        }
        (self.earlier_seconds, self.labelling) = (state.seconds, state.labelling);
        for (name, (standing, updates, typical_norm)) in state.methods {
            let [weights, first, second, best] =
                ARRAYS.map(|array| archive.tensor(&format!("progress.{name}.{array}"), None));
            let adam = Adam { weights: weights?, moments: [first?, second?], updates, typical_norm };
            let constants = archive.constants(&format!("progress.{name}.constants."))?;
            self.methods.insert(name, Progress { constants, adam, best: best?, standing });
        }
        Ok(())
    }

    /// Labels as many instances as before. With more `seconds` than before it may label more, and then what was
    /// learned from the fewer is forgotten.
    pub fn label<'a>(&mut self, course: &Course<'a>, seconds: f64) -> Result<Course<'a>> {
        let Labelling { count: least, seconds: before } = self.labelling;
        let has_more = least == 0 || before.is_some_and(|before| seconds > before);
        let labelled = course.labelled(Quota { least, seconds: if has_more { seconds } else { 0.0 } })?;
        let count = labelled.labels.as_ref().map_or(0, |labels| labels.solved.len());
        if count != least {
            self.methods.clear();
        }
        if has_more {
            self.labelling = Labelling { count, seconds: seconds.is_finite().then_some(seconds) };
        }
        Ok(labelled)
    }

    /// Where `method` stands: as it was last recorded, or else at its beginning.
    pub fn progress(&mut self, method: &Method, course: &Course) -> Result<Progress> {
        let Some(progress) = self.methods.get(method.name()) else {
            let progress = Progress::new(method, course)?;
            self.record(method, &progress);
            return Ok(progress);
        };
        let tensors = method.recipe().network(course.family(), &progress.constants)?.tensors();
        let len: usize = tensors.iter().map(Tensor::len).sum();
        require!(
            arrays(progress).iter().all(|array| array.len() == len),
            "the checkpoint does not fit its network"
        );
        Ok(progress.clone())
    }

    pub fn record(&mut self, method: &Method, progress: &Progress) {
        self.methods.insert(method.name().into(), progress.clone());
    }

    pub fn is_due(&self) -> bool {
        self.path.is_some() && self.written.get().elapsed() >= PERIOD
    }

    /// Writes `solver` and all that has been recorded, if there is a file to write.
    pub fn save(&self, solver: &Solver, seconds: f64) -> Result<()> {
        let Some(path) = &self.path else { return Ok(()) };
        let mut archive = solver.to_archive()?;
        let mut state =
            State { task: self.task.clone(), seconds, labelling: self.labelling, methods: BTreeMap::new() };
        for (name, progress) in &self.methods {
            let Progress { constants, adam, standing, .. } = progress;
            state.methods.insert(name.clone(), (*standing, adam.updates, adam.typical_norm));
            archive.put_constants(&format!("progress.{name}.constants."), constants);
            for (array, entries) in ARRAYS.iter().zip(arrays(progress)) {
                archive.put_tensor(&format!("progress.{name}.{array}"), None, entries);
            }
        }
        archive.put_json("progress", &state);
        write_atomically(path, &archive.to_bytes()?)?;
        self.written.set(Instant::now());
        Ok(())
    }
}

/// In the order of [`ARRAYS`].
fn arrays(Progress { adam, best, .. }: &Progress) -> [&[f32]; 4] {
    [&adam.weights, &adam.moments[0], &adam.moments[1], best]
}

/// The time limit is no part of it: a run that ran out of time may go on with more.
fn task(instances: &Instances, method: Option<&Method>, training: &Training) -> Task {
    let mut data = crc32fast::Hasher::new();
    instances.inputs().iter().for_each(|input| data.update(bytemuck::cast_slice(input.stored())));
    let parts = [
        ("functions in the family", Archive::of_family(instances.family()).checksum()),
        ("data", format!("{} {:08x}", instances.count(), data.finalize())),
        ("settings of the method", json!(method).to_string()),
        (
            "seed, epochs, batch or learning_rate",
            json!(Training { time_limit: None, ..training.clone() }).to_string(),
        ),
    ];
    parts.into_iter().map(|(part, text)| (part.into(), text)).collect()
}
