//! Everything that the tracking thread wants written: records, snapshots and the log. None of it makes that thread wait.

use std::io::Write;
use std::sync::Arc;
use std::time::{Duration, Instant};

use linewatch_core::alarm::Alarm;
use linewatch_core::collection::Sample;
use linewatch_core::evidence::{CappedFolder, Evidence};
use linewatch_worker::protocol::LoadedModels;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinSet, spawn_blocking};
use tracing::Level;

use crate::control::{Input, LogLine};
use crate::drops::DropCounter;
use crate::handle::Handle;
use crate::setup::{ConfigFiles, Setup};
use crate::state::collected;
use crate::state::coverage_record::CoverageRecord;
use crate::state::views::Views;

/// What may wait for a slow disk or journal.
const MAX_WAITING_SNAPSHOTS: usize = 16;
const MAX_WAITING_LINES: usize = 256;
const COMMIT_POLL: Duration = Duration::from_millis(250);
/// How long the last writes may take when the service stops.
const FINISH_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Writers {
    coverage: watch::Sender<Option<(CoverageRecord, Instant)>>,
    records: watch::Sender<Option<Setup>>,
    last_good: watch::Sender<Option<(Setup, LoadedModels)>>,
    views: watch::Sender<Option<Views>>,
    snapshots: mpsc::Sender<(String, Vec<u8>)>,
    samples: mpsc::Sender<(Box<Sample>, Vec<u8>)>,
    log: LogQueue,
    handle: Handle,
    tasks: JoinSet<()>,
}

impl Writers {
    /// Must be called inside a tokio runtime.
    pub fn start(handle: &Handle, files: Arc<ConfigFiles>) -> Self {
        let mut tasks = JoinSet::new();
        let (coverage, latest) = watch::channel(None);
        tasks.spawn(write_coverage(latest, handle.clone()));

        let record_files = files.clone();
        let records = write_latest(&mut tasks, move |setup: Setup| {
            if let Err(error) = record_files.save_records(&setup) {
                tracing::warn!("the configuration's revisions cannot be saved: {error}");
            }
        });

        let agent = handle.clone();
        let last_good = write_latest(&mut tasks, move |(setup, models)| {
            let error = files.save_as_last_good(&setup, &models).err();
            agent.set_alarm(
                Alarm::LastGood,
                error.map(|error| format!("no copy to fall back on can be saved: {error}")),
            );
        });

        let agent = handle.clone();
        let views = write_latest(&mut tasks, move |views: Views| {
            if let Err(error) = views.write(&agent.state_dir()) {
                tracing::warn!("the cameras' views cannot be saved: {error}");
            }
        });

        let (snapshots, waiting) = mpsc::channel(MAX_WAITING_SNAPSHOTS);
        let agent = handle.clone();
        tasks.spawn_blocking(move || write_snapshots(waiting, &agent));

        let (samples, waiting) = mpsc::channel(MAX_WAITING_SNAPSHOTS);
        let agent = handle.clone();
        tasks.spawn_blocking(move || write_samples(waiting, &agent));

        let (log, mut lines) = mpsc::channel(MAX_WAITING_LINES);
        tasks.spawn_blocking(move || std::iter::from_fn(|| lines.blocking_recv()).for_each(write_line));
        Self {
            coverage,
            records,
            last_good,
            views,
            snapshots,
            samples,
            log: LogQueue { lines: log, left_out: 0 },
            handle: handle.clone(),
            tasks,
        }
    }

    pub fn save_coverage(&self, record: CoverageRecord) {
        self.coverage.send_replace(Some((record, Instant::now())));
    }

    pub fn save_records(&self, setup: Setup) {
        self.records.send_replace(Some(setup));
    }

    pub fn save_last_good(&self, setup: Setup, models: LoadedModels) {
        self.last_good.send_replace(Some((setup, models)));
    }

    pub fn save_views(&self, views: Views) {
        self.views.send_replace(Some(views));
    }

    /// Fails if the picture cannot even wait. Otherwise the agent is told the result later.
    pub fn save_snapshot(&self, name: String, jpeg: Vec<u8>) -> Result<(), TrySendError<(String, Vec<u8>)>> {
        self.snapshots.try_send((name, jpeg))
    }

    /// Says whether the frame could wait. If so, the agent is told the result later.
    pub fn save_sample(&self, sample: Box<Sample>, jpeg: Vec<u8>) -> bool {
        self.samples.try_send((sample, jpeg)).is_ok()
    }

    pub fn log(&mut self, line: LogLine) {
        self.log.push(line, &self.handle.0.dropped);
    }

    /// Waits for what has been queued, but not for a disk that hangs.
    pub async fn finish(self) {
        let Self { coverage, records, last_good, views, snapshots, samples, log, tasks, .. } = self;
        drop((coverage, records, last_good, views, snapshots, samples, log));
        let _ = tokio::time::timeout(FINISH_TIMEOUT, tasks.join_all()).await;
    }
}

struct LogQueue {
    lines: mpsc::Sender<LogLine>,
    /// Since the last line that found room.
    left_out: u64,
}

impl LogQueue {
    fn push(&mut self, mut line: LogLine, dropped: &DropCounter) {
        if self.left_out > 0 {
            line.text = format!("{} ({} earlier lines were left out)", line.text, self.left_out);
        }
        if self.lines.try_send(line).is_ok() {
            self.left_out = 0;
        } else {
            self.left_out += 1;
            dropped.counts().log_lines += 1;
        }
    }
}

/// Starts a writer for a record of which only the latest matters, so that nothing has to be dropped or queued.
fn write_latest<T: Clone + Send + Sync + 'static>(
    tasks: &mut JoinSet<()>,
    write: impl Fn(T) + Send + Sync + 'static,
) -> watch::Sender<Option<T>> {
    let (sender, mut latest) = watch::channel(None);
    let write = Arc::new(write);
    tasks.spawn(async move {
        while latest.changed().await.is_ok() {
            let record = latest.borrow_and_update().clone();
            let write = write.clone();
            let _ = spawn_blocking(move || record.map(&*write)).await;
        }
    });
    sender
}

/// A record says that a time's events are known, so it waits until those recorded before it are on the disk.
async fn write_coverage(mut latest: watch::Receiver<Option<(CoverageRecord, Instant)>>, handle: Handle) {
    while latest.changed().await.is_ok() {
        let Some((record, made_at)) = latest.borrow_and_update().clone() else { continue };
        while handle.0.store.oldest_uncommitted().is_some_and(|oldest| oldest <= made_at) {
            let is_stopping = latest.has_changed().is_err();
            if is_stopping {
                return;
            }
            tokio::time::sleep(COMMIT_POLL).await;
        }
        let state_dir = handle.state_dir();
        // If this fails, the older record makes the next gap longer than it was, which errs on the safe side.
        let _ = spawn_blocking(move || record.write(&state_dir)).await;
    }
}

fn write_snapshots(mut waiting: mpsc::Receiver<(String, Vec<u8>)>, handle: &Handle) {
    let mut folder = CappedFolder::open(Evidence::Snapshot, &handle.state_dir());
    while let Some((name, jpeg)) = waiting.blocking_recv() {
        let max_bytes = (handle.config().borrow().snapshots.max_mb * 1e6) as u64;
        // Not a durable write: a picture is not worth a wait for the flash.
        let saved = folder.save(&name, jpeg.len() as u64, max_bytes, |mut file| file.write_all(&jpeg));
        handle.tell(Input::SnapshotSaved(saved));
    }
}

fn write_samples(mut waiting: mpsc::Receiver<(Box<Sample>, Vec<u8>)>, handle: &Handle) {
    let mut folder = None;
    while let Some((sample, jpeg)) = waiting.blocking_recv() {
        let max_bytes = (handle.config().borrow().collect.max_mb * 1e6) as u64;
        let folder = folder.get_or_insert_with(|| collected::Folder::open(&handle.state_dir()));
        handle.tell(Input::SampleSaved(folder.save(*sample, &jpeg, max_bytes)));
    }
}

fn write_line(LogLine { level, alarm, text }: LogLine) {
    let alarm = alarm.map(Alarm::name);
    match level {
        Level::ERROR => tracing::error!(alarm, "{text}"),
        Level::WARN => tracing::warn!(alarm, "{text}"),
        _ => tracing::info!(alarm, "{text}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_find_the_log_full_are_counted_and_the_next_one_says_so() {
        let (lines, mut written) = mpsc::channel(1);
        let mut log = LogQueue { lines, left_out: 0 };
        let dropped = DropCounter::default();
        let mut push = |text: &str| log.push(LogLine { level: Level::INFO, alarm: None, text: text.into() }, &dropped);
        ["a", "b", "c"].into_iter().for_each(&mut push);
        assert_eq!(written.try_recv().unwrap().text, "a");
        push("d");
        assert_eq!(written.try_recv().unwrap().text, "d (2 earlier lines were left out)");
        assert_eq!(dropped.counts().log_lines, 2);
    }
}
