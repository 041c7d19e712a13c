//! Joins the Modbus server, the outputs and the inputs to the agent.
//!
//! They have a thread of their own, which is fed before anything is committed, and which writes to no disk or log.

mod modbus;
pub mod record;
mod signals;
mod wiring;

use std::future::pending;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use linewatch_agent::clock::monotonic_now;
use linewatch_agent::{Command, Handle, TrackedFrame};
use linewatch_core::alarm::Alarm;
use linewatch_core::command::Command::SetLineRunning;
use linewatch_core::config::wiring::When;
use linewatch_core::config::{Config, Problems};
use linewatch_core::inspection::{Finding, Readiness};
use linewatch_plc::modbus::map::{Map, MapError};
use tokio::runtime::Runtime;
use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, mpsc, oneshot, watch};
use tokio::task::{LocalSet, spawn_blocking, spawn_local};
use tokio::time::{MissedTickBehavior, interval, sleep};

use self::modbus::Modbus;
use self::signals::Question;
pub use self::signals::Signals;
use self::wiring::Wiring;
use crate::failure::Failure;

/// How often the alarms, the losses and "line running" are passed on.
const REPORT_INTERVAL: Duration = Duration::from_millis(100);

/// Reports a map that cannot be made, or that would move an address which a PLC may be using with `running`.
pub fn check(config: &Config, running: Option<&Config>, problems: &mut Problems) {
    let Some(map) = map_of(config) else { return };
    let old = running.and_then(map_of).and_then(Result::ok).unwrap_or_default();
    if let Err(error) = map.and_then(|map| map.check_follows(&old)) {
        problems.add("modbus", error);
    }
}

/// The map, if there is a `[modbus]` table.
fn map_of(config: &Config) -> Option<Result<Map, MapError>> {
    config.modbus.as_ref().map(|modbus| Map::new(config, modbus))
}

pub struct Plc {
    pub signals: Signals,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Plc {
    /// Its thread gets `runtime` to itself.
    pub fn start(handle: &Handle, runtime: Runtime) -> Result<Self, Failure> {
        let (stop, stopped) = oneshot::channel();
        let (asking, questions) = mpsc::channel(1);
        let handle = handle.clone();
        let serve = move || {
            LocalSet::new().block_on(&runtime, async { Service::new(handle).run(stopped, questions).await });
            runtime.shutdown_background();
        };
        let thread = std::thread::Builder::new().name("plc".into()).spawn(serve).map_err(Failure::failed)?;
        Ok(Self { signals: Signals(asking), stop, thread })
    }

    /// Waits until the outputs are at their safe levels.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = spawn_blocking(move || self.thread.join()).await;
    }
}

struct Service {
    handle: Handle,
    modbus: Modbus,
    wiring: Wiring,
    /// Only an output of crossings is worth waking for every frame.
    frames: Option<broadcast::Receiver<Arc<TrackedFrame>>>,
    modbus_alarm: Option<String>,
    io_alarm: Option<String>,
    is_line_running: watch::Sender<bool>,
}

impl Service {
    fn new(handle: Handle) -> Self {
        Self {
            modbus: Modbus::new(handle.clone()),
            wiring: Wiring::new(handle.clone()),
            handle,
            frames: None,
            modbus_alarm: None,
            io_alarm: None,
            is_line_running: watch::Sender::new(true),
        }
    }

    async fn run(mut self, mut stop: oneshot::Receiver<()>, mut questions: mpsc::Receiver<Question>) {
        let mut results = self.handle.inspection_results();
        let mut readiness = self.handle.readiness();
        let mut progress = self.handle.progress();
        let mut config = self.handle.config();
        let mut health = self.handle.health();
        let mut counts = self.handle.counts();
        let mut reports = interval(REPORT_INTERVAL);
        reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
        config.mark_changed();
        spawn_local(pass_on_line_running(self.handle.clone(), self.is_line_running.subscribe()));
        loop {
            tokio::select! {
                biased;
                _ = &mut stop => return,
                Ok(()) = config.changed() => {
                    let config = config.borrow_and_update().clone();
                    self.configure(&config);
                }
                result = results.recv() => match result {
                    Ok(result) => {
                        // The outputs and the registers must agree on whether it came in time.
                        let now = monotonic_now();
                        self.wiring.io.handle_result(now, &result);
                        self.modbus.handle_result(now, &result);
                    }
                    Err(RecvError::Lagged(missed)) => {
                        self.handle.count_dropped(|it| it.plc_results += missed);
                        self.wiring.io.handle_missed_results(missed);
                    }
                    Err(RecvError::Closed) => return,
                },
                Ok(()) = readiness.changed() => self.pass_on_state(),
                Ok(()) = progress.changed() => if !progress.borrow_and_update().is_stopping {
                    self.modbus.handle_progress();
                    self.pass_on_state();
                },
                _ = reports.tick() => self.report(),
                frame = next_frame(&mut self.frames) => match frame {
                    Ok(frame) => self.wiring.io.handle_events(&frame.events, frame.captured_at),
                    Err(RecvError::Lagged(_)) => self.wiring.note_missed_pulses(),
                    Err(RecvError::Closed) => return,
                },
                Ok(()) = health.changed() => {
                    self.modbus.refresh_readings();
                    self.pass_on_state();
                }
                Ok(()) = counts.changed() => self.modbus.refresh_readings(),
                Some(question) = questions.recv() => drop(question.send((self.modbus.read_all(), self.wiring.io.signals()))),
            }
        }
    }

    fn configure(&mut self, config: &Config) {
        self.wiring.configure(config);
        self.modbus.configure(config);
        self.pass_on_state();
        let wants_frames = config.outputs.iter().any(|output| output.when == When::Crossing);
        self.frames = wants_frames.then(|| self.frames.take().unwrap_or_else(|| self.handle.frames()));
    }

    /// Only news from the agent leads here, so the outputs of an agent that hangs go to their safe levels.
    fn pass_on_state(&mut self) {
        let mut readiness = Vec::clone(&self.handle.readiness().borrow());
        for Readiness { camera, inspection, obstacle } in &mut readiness {
            if self.wiring.io.misses_triggers_of(camera, inspection) {
                *obstacle = Some(Finding::unreadable_trigger());
            }
        }
        let health = self.handle.health().borrow().clone();
        self.wiring.io.handle_state(&health, &readiness);
        self.modbus.handle_readiness(&readiness);
    }

    fn report(&mut self) {
        self.wiring.report_unreadable_triggers();
        let modbus = (Alarm::Modbus, &mut self.modbus_alarm, self.modbus.poll_faults());
        let io = (Alarm::Io, &mut self.io_alarm, self.wiring.poll_faults());
        for (alarm, last_message, faults) in [modbus, io] {
            let message = (!faults.is_empty()).then(|| faults.join("; "));
            if message != *last_message {
                self.handle.set_alarm(alarm, message.clone());
                *last_message = message;
            }
        }
        let is_line_running = self.modbus.is_line_running() && self.wiring.io.is_line_running();
        self.is_line_running.send_if_modified(|last| std::mem::replace(last, is_line_running) != is_line_running);
    }
}

/// A change that finds the agent busy is sent again, since losing the end of a planned stop would silence alarms.
async fn pass_on_line_running(handle: Handle, mut is_running: watch::Receiver<bool>) {
    while is_running.changed().await.is_ok() {
        let running = *is_running.borrow_and_update();
        if handle.execute(Command::Operator(SetLineRunning { camera: None, running })).await.is_err() {
            is_running.mark_changed();
            sleep(REPORT_INTERVAL).await;
        }
    }
}

async fn next_frame(
    frames: &mut Option<broadcast::Receiver<Arc<TrackedFrame>>>,
) -> Result<Arc<TrackedFrame>, RecvError> {
    let Some(frames) = frames else { return pending().await };
    frames.recv().await
}
