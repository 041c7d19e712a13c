//! Joins the running agent to the updater: tells the health gate what works, and makes events of the journal.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use linewatch_agent::Handle;
use linewatch_core::camera::{CameraHealth, CameraState};
use linewatch_core::durable::write_durably;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::update::{SERVICE, SOCKET, Service};
use rustix::time::{ClockId, clock_gettime};
use serde::Serialize;
use tokio::sync::broadcast::error::RecvError;
use tokio::task::spawn_blocking;

use super::{MODELS_IN_USE, read_journal};

const INTERVAL: Duration = Duration::from_secs(1);

/// Runs until it is dropped. It does nothing on a machine without the image's updater.
pub async fn relay(handle: Handle, root: PathBuf) {
    if root.join(SOCKET).exists() {
        tokio::join!(write_service_status(&handle, &root), record_update_steps(&handle, &root));
    }
}

/// Writes only when the tracking thread has made progress, so that the status of a stuck agent grows old.
async fn write_service_status(handle: &Handle, root: &Path) {
    let mut progress = handle.progress();
    let mut has_warned = false;
    while progress.changed().await.is_ok() {
        let now = progress.borrow().clone();
        let working = now.cameras.into_iter().filter(|camera| now.worker_ready && is_working(camera));
        let service = Service {
            written_s: clock_gettime(ClockId::Boottime).tv_sec.unsigned_abs(),
            run: format!("{}.{}", std::process::id(), now.worker_restarts),
            engine: handle.health().borrow().vision.engine.clone(),
            cameras: working.map(|camera| camera.name).collect(),
            broker: now.broker_connected,
        };
        let models = handle.config().borrow().models_in_use();
        // Both are in memory, so neither write can stall the runtime.
        let written = replace(&root.join(MODELS_IN_USE), &models).and_then(|()| replace(&root.join(SERVICE), &service));
        if let Err(error) = written
            && !std::mem::replace(&mut has_warned, true)
        {
            tracing::warn!("the health gate cannot be told what works: {error}");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

/// A process alarm is about the line, which may stop during an update through no fault of the release.
fn is_working(camera: &CameraHealth) -> bool {
    camera.state == CameraState::Streaming && camera.frames > 0 && camera.picture.is_none()
}

fn replace(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write_durably(path, &serde_json::to_vec(value)?)
}

/// A step counts as passed on once its event is on disk, so a reboot may repeat one but loses none.
async fn record_update_steps(handle: &Handle, root: &Path) {
    let mark = handle.state_dir().join("update-step");
    let mut recorded = tokio::fs::read_to_string(&mark).await.ok().and_then(|text| text.parse().ok()).unwrap_or(0);
    let mut committed = handle.events();
    let mut ticks = tokio::time::interval(INTERVAL);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = ticks.tick() => {
                let journal = read_journal(root).await;
                if (1..recorded).contains(&journal.last_step()) {
                    // The journal was lost and has begun again.
                    recorded = 0;
                }
                for entry in journal.after(recorded) {
                    recorded = entry.report.step;
                    handle.record(NewEvent { time: entry.time, ..NewEvent::now(EventKind::Update(entry.report)) });
                }
            }
            event = committed.recv() => match event.as_ref().map(|event| &event.what.kind) {
                Ok(EventKind::Update(report)) => {
                    let mark = mark.clone();
                    let step = report.step.to_string();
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

#[cfg(test)]
mod tests {
    use linewatch_core::alarm::{AlarmHealth, AlarmState};
    use linewatch_core::camera::PictureFault;

    use super::*;

    #[test]
    fn only_what_a_release_can_break_counts_against_a_camera() {
        let mut camera = CameraHealth { state: CameraState::Streaming, frames: 1, ..CameraHealth::default() };
        camera.alarms.insert("line stopped".into(), AlarmHealth { state: AlarmState::Raised, raised: None });
        camera.alarms.insert("slow".into(), AlarmHealth::default());
        assert!(is_working(&camera));
        assert!(!is_working(&CameraHealth { picture: Some(PictureFault::Black), ..camera }));
    }
}
