//! The agent's threads, from opening the state folder to closing it.

mod event_loop;
mod loader;
mod worker;
mod writers;

use std::path::Path;
use std::sync::Arc;
use std::{fs, io, thread};

use linewatch_core::config::Config;
use linewatch_core::config::mqtt::OutboxConfig;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_history::History;
use linewatch_store::{Commit, Listeners, Store, is_disk_unwritable};
use tokio::runtime::Runtime;
use tokio::sync::{broadcast, mpsc, oneshot, watch};

use self::event_loop::{Committed, EventLoop};
use self::worker::Worker;
pub use self::worker::this_program;
use crate::clock::{self, Now};
use crate::control::{Control, Stop};
use crate::error::Error;
use crate::handle::{Handle, QUEUE, Shared};
use crate::host::Host;
use crate::setup::{ConfigFiles, Setup};
use crate::state::coverage_record::CoverageRecord;
use crate::state::last_run;
use crate::state::views::Views;

/// An agent that has its configuration and its store, and is ready to run.
pub struct Agent {
    handle: Handle,
    event_loop: EventLoop,
    /// That of the tracking thread.
    runtime: Runtime,
}

/// An agent that has stopped tracking. Its outbox can still be delivered.
#[must_use = "the store is to be closed"]
pub struct StoppedAgent {
    handle: Handle,
    ending: Result<Stop, Error>,
}

impl Agent {
    /// Opens the saved configuration, or else the last good one. It waits for the disk.
    ///
    /// The vision worker is this program, run with the argument `worker`.
    pub fn open(config_file: &Path, host: Arc<dyn Host>) -> Result<Self, Error> {
        let files = Arc::new(ConfigFiles::new(config_file, host.clone()));
        let error = match files.read_saved().and_then(|setup| Self::open_with(setup, None, &files, &host)) {
            Ok(agent) => return Ok(agent),
            Err(error) => error,
        };
        let last_good = files.read_last_good(None);
        last_good.and_then(|setup| Self::open_with(setup, Some(&error), &files, &host).ok()).ok_or(error)
    }

    fn open_with(
        setup: Setup,
        file_error: Option<&Error>,
        files: &Arc<ConfigFiles>,
        host: &Arc<dyn Host>,
    ) -> Result<Self, Error> {
        let config = setup.config.clone();
        let state_dir = &config.node.state_dir;
        fs::create_dir_all(state_dir)
            .and_then(|()| Ok(rustix::fs::access(state_dir, rustix::fs::Access::WRITE_OK)?))
            .or_else(|cause| if is_disk_unwritable(&cause) { Ok(()) } else { Err(cause) })
            .map_err(|cause| Error::StateDir { folder: state_dir.clone(), cause })?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().thread_name("agent-io").build()?;
        let _inside = runtime.enter();
        // The worker takes longest to start, so it goes first.
        let worker = Worker::spawn(setup.models.clone(), setup.cache_dir());

        let events = broadcast::Sender::new(QUEUE);
        let (totals_sender, totals) = watch::channel(Committed::default());
        let committed = events.clone();
        let on_commit = Box::new(move |commit: Commit| {
            totals_sender.send_replace((commit.totals, commit.periods));
            commit.events.into_iter().for_each(|event| drop(committed.send(Arc::new(event))));
        });
        let history = Arc::new(History::start(state_dir, config.history)?);
        let listeners = Listeners { on_commit, archive: Some(history.archive()) };
        let store = Store::open_with(state_dir, outbox_limits(&config), clock::boot_id(), listeners)?;

        let (input_sender, inputs) = mpsc::channel(QUEUE);
        let (trigger_sender, triggers) = mpsc::channel(QUEUE);
        let handle = Handle(Arc::new(Shared {
            host: host.clone(),
            store,
            history,
            files: files.clone(),
            config: watch::Sender::new(config.clone()),
            setup: watch::Sender::new(setup.clone()),
            health: watch::Sender::default(),
            counts: watch::Sender::default(),
            labels: watch::Sender::default(),
            progress: watch::Sender::default(),
            frames: broadcast::Sender::new(QUEUE),
            events,
            inspection_results: broadcast::Sender::new(QUEUE),
            readiness: watch::Sender::default(),
            inputs: input_sender,
            triggers: trigger_sender,
            dropped: Default::default(),
            unsent_alarms: Default::default(),
        }));
        let earlier_coverage = CoverageRecord::read(state_dir);
        // Only the store's lock shows that the folder is ours to write.
        if let Some(restart) = last_run::begin(state_dir) {
            tracing::info!(kind = restart.kind(), "{}", restart.reason());
            handle.record(NewEvent::now(EventKind::Power(restart)));
        }
        let mut control = Control::new(Now::read(), setup, file_error, earlier_coverage, Views::read(state_dir));
        control.restore_alarms(handle.0.store.alarms_at_opening());
        let event_loop = EventLoop::new(control, handle.clone(), inputs, triggers, totals, files.clone(), worker);
        Ok(Self { handle, event_loop, runtime })
    }

    /// What the services report through it before [`Self::run`] is in the first health message.
    pub fn handle(&self) -> Handle {
        self.handle.clone()
    }

    /// Tracks on a thread of its own, until `stop` resolves or the agent stops by itself.
    pub async fn run(self, stop: impl Future<Output = ()>) -> StoppedAgent {
        let Self { handle, event_loop, runtime } = self;
        let (ask_to_stop, asked_to_stop) = oneshot::channel();
        let (report_ending, mut ended) = oneshot::channel();
        let track = move || {
            let ending = runtime.block_on(event_loop.run(asked_to_stop));
            // A download, or a read that hangs on a dead disk, must not hold up the exit.
            runtime.shutdown_background();
            let _ = report_ending.send(ending);
        };
        if let Err(error) = thread::Builder::new().name("tracking".into()).spawn(track) {
            return StoppedAgent { handle, ending: Err(error.into()) };
        }
        let ending = tokio::select! {
            ending = &mut ended => ending,
            () = stop => {
                let _ = ask_to_stop.send(());
                // Whoever asked for the stop does not want a restart.
                ended.await.map(|ending| ending.map(|_| Stop::Asked))
            }
        };
        let ending = ending.unwrap_or_else(|_| Err(io::Error::other("the tracking thread failed").into()));
        StoppedAgent { handle, ending }
    }
}

impl StoppedAgent {
    /// Notes what has been delivered, frees the state folder, and says why the agent stopped.
    pub async fn close(self) -> Result<Stop, Error> {
        let Self { handle, ending } = self;
        let close = move || {
            handle.0.store.close();
            handle.0.history.close();
        };
        let _ = tokio::task::spawn_blocking(close).await;
        ending
    }
}

fn outbox_limits(config: &Config) -> OutboxConfig {
    config.mqtt.as_ref().map(|mqtt| mqtt.outbox).unwrap_or_default()
}
