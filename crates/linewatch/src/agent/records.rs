//! The agent's small JSON files in the state folder. Each is versioned, and replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::{mpsc, oneshot};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// The record, unless it is absent, damaged or of another version. The service can start without any of them.
pub fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    let record = serde_json::from_slice::<Versioned<T>>(&fs::read(file).ok()?).ok().filter(|it| it.version == VERSION);
    if record.is_none() {
        tracing::warn!("{} is damaged or from another release, and is ignored", file.display());
    }
    Some(record?.content)
}

/// Writes a file that only its owner can read, and waits for the disk.
pub fn write<T: Serialize>(file: &Path, content: &T) -> io::Result<()> {
    let folder = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    partial.write_all(&serde_json::to_vec(&Versioned { version: VERSION, content })?)?;
    partial.as_file().sync_all()?;
    partial.persist(file)?;
    File::open(folder)?.sync_all()
}

/// Removes each folder in `parent` whose name `is_ours`, unless one of the relative paths in `used` leads into it.
pub fn remove_other_folders(parent: &Path, is_ours: fn(&str) -> bool, used: &[&Path]) -> io::Result<()> {
    let is_unused = |entry: &fs::DirEntry| !used.iter().any(|path| path.starts_with(entry.file_name()));
    let folders = fs::read_dir(parent)?.flatten().filter(|entry| entry.path().is_dir());
    let ours = folders.filter(|entry| entry.file_name().to_str().is_some_and(is_ours));
    ours.filter(is_unused).try_for_each(|entry| fs::remove_dir_all(entry.path()))
}

type Job = Box<dyn FnOnce() + Send>;

/// Does disk work in order on a thread of its own, so that a slow card never holds up the agent.
#[derive(Debug)]
pub struct Disk(mpsc::Sender<Job>);

impl Disk {
    const QUEUE: usize = 16;

    pub fn start() -> io::Result<Self> {
        let (queue, mut jobs) = mpsc::channel::<Job>(Self::QUEUE);
        let work = move || std::iter::from_fn(|| jobs.blocking_recv()).for_each(|job| job());
        std::thread::Builder::new().name("records".into()).spawn(work).map(|_| Self(queue))
    }

    /// Queues a job, unless the disk is hopelessly behind.
    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        if self.0.try_send(Box::new(job)).is_err() {
            tracing::warn!("the state folder is not keeping up, so a record was not written");
        }
    }

    /// Waits for the jobs so far.
    pub async fn finish(&self) {
        let (done, finished) = oneshot::channel::<()>();
        self.run(move || drop(done));
        let _ = finished.await;
    }
}
