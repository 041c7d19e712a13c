//! Joins the running agent to the updater: tells the health gate what works, and makes events of the journal.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use linewatch_core::camera::CameraState;
use linewatch_core::durable::write_durably;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::update::{Journal, SERVICE, SOCKET, Service};
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;
use tokio::sync::broadcast::error::RecvError;
use tokio::task::{JoinSet, spawn_blocking};

use super::MODEL_IN_FORCE;
use crate::agent::Handle;

const INTERVAL: Duration = Duration::from_secs(1);

/// Runs until it is dropped. It does nothing on a machine without the image's updater.
pub struct Relay {
    _tasks: JoinSet<()>,
}

impl Relay {
    pub fn start(handle: &Handle) -> Self {
        let mut tasks = JoinSet::new();
        if handle.root().join(SOCKET).exists() {
            tasks.spawn(testify(handle.clone()));
            tasks.spawn(pass_on_reports(handle.clone()));
        }
        Self { _tasks: tasks }
    }
}

/// Speaks only when the agent's loop has turned, so that a stuck agent falls silent.
async fn testify(handle: Handle) {
    let mut progress = handle.progress();
    let mut complained = false;
    while progress.changed().await.is_ok() {
        let now = progress.borrow().clone();
        let working = now.cameras.into_iter().filter(|camera| {
            now.worker_ready && camera.state == CameraState::Streaming && camera.frames > 0 && camera.picture.is_none()
        });
        let mut service = Service {
            written_s: clock_gettime(ClockId::Boottime).tv_sec.unsigned_abs(),
            run: format!("{}.{}", std::process::id(), now.worker_restarts),
            engine: handle.health().borrow().vision.engine.clone(),
            cameras: working.map(|camera| camera.name).collect(),
            broker: false,
        };
        handle.report(|health| service.broker = health.mqtt.as_ref().is_some_and(|link| link.connected));
        // Both are in memory, so neither write can stall the runtime.
        let written = replace(&handle.root().join(MODEL_IN_FORCE), &handle.config().borrow().models_in_use())
            .and_then(|()| replace(&handle.root().join(SERVICE), &service));
        if let Err(error) = written
            && !std::mem::replace(&mut complained, true)
        {
            tracing::warn!("the health gate cannot be told what works: {error}");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

fn replace(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write_durably(path, &serde_json::to_vec(value)?)
}

/// A step counts as passed on once its event is on disk, so a reboot may repeat one but loses none.
async fn pass_on_reports(handle: Handle) {
    let mark: PathBuf = handle.config().borrow().node.state_dir.join("update-step");
    let mut raised = fs::read_to_string(&mark).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
    let mut committed = handle.events();
    let mut ticks = tokio::time::interval(INTERVAL);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => {
                let root = handle.root().to_owned();
                let journal = spawn_blocking(move || Journal::read(&root)).await.unwrap_or_default();
                if (1..raised).contains(&journal.last_step()) {
                    // The journal was lost and has begun again.
                    raised = 0;
                }
                for entry in journal.after(raised) {
                    raised = entry.report.step;
                    handle.raise(NewEvent { time: entry.time, ..NewEvent::now(EventKind::Update(entry.report)) });
                }
            }
            event = committed.recv() => match event.as_ref().map(|event| &event.what.kind) {
                Ok(EventKind::Update(report)) => {
                    let (mark, step) = (mark.clone(), report.step.to_string());
                    if let Ok(Err(error)) = spawn_blocking(move || write_durably(&mark, step.as_bytes())).await {
                        tracing::warn!("update events may be repeated after a restart: {error}");
                    }
                }
                Err(RecvError::Closed) => return,
                _ => {}
            }
        }
    }
}
