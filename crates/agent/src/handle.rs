//! How the services watch the agent and ask things of it.

mod commands;
mod config_commands;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::board::Board;
use linewatch_core::config::Config;
use linewatch_core::context::{Context, ContextChanges, ContextError};
use linewatch_core::delivery::{LinkHealth, Outbox, OutboxHealth};
use linewatch_core::event::{Event, NewEvent};
use linewatch_core::evidence::Evidence;
use linewatch_core::health::{Dropped, Health};
use linewatch_core::history::HistoryReader;
use linewatch_core::inspection::{Cause, Finding, InspectionResult, MAX_PART_BYTES, Origin, Readiness, Trigger};
use linewatch_core::power::PowerStatus;
use linewatch_history::History;
use linewatch_store::Store;
use tokio::sync::mpsc::error::TrySendError;
use tokio::sync::{broadcast, mpsc, watch};

use crate::clock::{self, Now};
use crate::command::CommandError;
use crate::control::{CameraCounts, Input, ModelLabels, Progress, TrackedFrame};
use crate::drops::DropCounter;
use crate::error::WorkerFault;
use crate::host::Host;
use crate::inspector::Decision;
use crate::setup::{ConfigFiles, Setup};
use crate::unsent_alarms::UnsentAlarms;

/// How many inputs may wait for the agent, and how far a listener may fall behind before it misses something.
pub(crate) const QUEUE: usize = 1024;

/// The channels between the tracking thread and everyone else.
pub(crate) struct Shared {
    pub host: Arc<dyn Host>,
    pub store: Store,
    pub history: Arc<History>,
    pub files: Arc<ConfigFiles>,
    pub setup: watch::Sender<Setup>,
    pub config: watch::Sender<Arc<Config>>,
    pub health: watch::Sender<Arc<Health>>,
    pub counts: watch::Sender<Arc<CameraCounts>>,
    pub labels: watch::Sender<Arc<ModelLabels>>,
    pub progress: watch::Sender<Progress>,
    pub frames: broadcast::Sender<Arc<TrackedFrame>>,
    pub events: broadcast::Sender<Arc<Event>>,
    pub inspection_results: broadcast::Sender<Arc<InspectionResult>>,
    pub readiness: watch::Sender<Arc<Vec<Readiness>>>,
    pub inputs: mpsc::Sender<Input>,
    /// Apart from `inputs`, so that they can be answered while the control waits for a worker to close.
    pub triggers: mpsc::Sender<Trigger>,
    pub dropped: DropCounter,
    pub unsent_alarms: UnsentAlarms,
}

/// A way to the agent, from any task or thread. Only [`Self::execute`] waits.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

impl Handle {
    /// The configuration in use. A service follows its own table.
    pub fn config(&self) -> watch::Receiver<Arc<Config>> {
        self.0.config.subscribe()
    }

    /// Sent every `health.interval_s`, and at once on a change of state. Until the first, `node` is empty.
    pub fn health(&self) -> watch::Receiver<Arc<Health>> {
        self.0.health.subscribe()
    }

    /// Committed totals and live occupancy.
    pub fn counts(&self) -> watch::Receiver<Arc<CameraCounts>> {
        self.0.counts.subscribe()
    }

    /// The classes of the models that served last. It is empty until one has, and a change brings a health message.
    pub fn labels(&self) -> Arc<ModelLabels> {
        self.0.labels.borrow().clone()
    }

    /// Changes only while the tracking thread runs.
    pub fn progress(&self) -> watch::Receiver<Progress> {
        self.0.progress.subscribe()
    }

    /// Each analysed frame, with its tracks and events. It does not wait for the disk.
    pub fn frames(&self) -> broadcast::Receiver<Arc<TrackedFrame>> {
        self.0.frames.subscribe()
    }

    /// Events, once they are committed. A listener that falls behind misses some.
    pub fn events(&self) -> broadcast::Receiver<Arc<Event>> {
        self.0.events.subscribe()
    }

    /// Asks for a part to be inspected. It never waits and needs no runtime.
    ///
    /// Whatever happens, exactly one result follows in [`Self::inspection_results`], so subscribe first. The trigger's
    /// time is a reading of [`monotonic_now`](crate::clock::monotonic_now).
    pub fn trigger(&self, mut trigger: Trigger) {
        // The next part's weight may be written before this one has its result.
        trigger.context.get_or_insert_with(|| self.context());
        match self.0.triggers.try_send(trigger) {
            Ok(()) => {}
            Err(TrySendError::Full(trigger)) => self.refuse(trigger, Finding::new(Cause::Overrun, CommandError::Busy)),
            Err(TrySendError::Closed(trigger)) => {
                self.refuse(trigger, Finding::new(Cause::WorkerDown, CommandError::Interrupted));
            }
        }
    }

    /// Carries out an `inspect` command that came at the monotonic time `at`, and says what was done. It never waits.
    pub fn inspect(
        &self,
        camera: String,
        inspection: String,
        part: String,
        at: Duration,
    ) -> Result<String, CommandError> {
        let config = self.0.config.borrow().clone();
        match config.inspection(&camera, &inspection) {
            _ if part.len() > MAX_PART_BYTES => Err(CommandError::PartTooLong),
            None if config.cameras.iter().all(|known| known.name != camera) => Err(CommandError::NoSuchCamera(camera)),
            None => Err(CommandError::NoSuchInspection(inspection)),
            // Its pass could let a part through the PLC's gate.
            Some(found) if found.trigger.origin() != Origin::Command => Err(CommandError::NotByCommand(inspection)),
            Some(_) => {
                self.trigger(Trigger {
                    camera,
                    inspection,
                    part,
                    origin: Origin::Command,
                    token: 0,
                    at,
                    context: None,
                });
                Ok("triggered; the result comes as an event".into())
            }
        }
    }

    /// Gives no result to a trigger that the control cannot take.
    pub(crate) fn refuse(&self, trigger: Trigger, finding: Finding) {
        let now = Now::read();
        let is_known = self.0.config.borrow().inspection(&trigger.camera, &trigger.inspection).is_some();
        let decision = Decision::without_frame(now.at, trigger, finding);
        let event = is_known.then(|| decision.event(now, None));
        drop(self.0.inspection_results.send(Arc::new(decision.result)));
        event.into_iter().for_each(|event| self.0.store.record(event, clock::is_synchronised()));
    }

    /// The result of every trigger, of any origin, as soon as it is known. It does not wait for the disk.
    ///
    /// A thread without a runtime waits with `blocking_recv`. A listener that falls 1,024 behind is told how many it
    /// missed. One that gives a pass to a machine must set its `is_in_time`, or the event says `no_result`.
    pub fn inspection_results(&self) -> broadcast::Receiver<Arc<InspectionResult>> {
        self.0.inspection_results.subscribe()
    }

    /// Every inspection, in the order of the file, sent at once on a change. One that is not listed is not ready.
    pub fn readiness(&self) -> watch::Receiver<Arc<Vec<Readiness>>> {
        self.0.readiness.subscribe()
    }

    /// The committed events that wait for delivery. It has one reader at a time, and outlives any of them.
    pub fn outbox(&self) -> Arc<dyn Outbox> {
        self.0.store.outbox()
    }

    /// The events, totals and readings of the past. Its calls wait for the disk.
    pub fn history(&self) -> Arc<dyn HistoryReader> {
        self.0.history.clone()
    }

    /// The state of the outbox at this moment.
    pub fn outbox_health(&self) -> OutboxHealth {
        self.0.store.health()
    }

    /// The folder of the pictures that events name.
    pub fn snapshot_dir(&self) -> PathBuf {
        Evidence::Snapshot.folder(&self.state_dir())
    }

    /// The state folder, which does not change while the agent runs.
    pub fn state_dir(&self) -> PathBuf {
        self.0.config.borrow().node.state_dir.clone()
    }

    /// Stores an event and has it delivered.
    pub fn record(&self, event: NewEvent) {
        self.tell(Input::Event(event));
    }

    /// What events are being stamped with.
    pub fn context(&self) -> Context {
        self.0.store.context()
    }

    /// Changes some keys of the context at once, and leaves the others. `null` or empty text removes a key.
    ///
    /// It is for a PLC, which may do so on every scan: unlike the command `set_context`, it makes no event and does not
    /// wait for the disk. The next commit saves it, or one of its own within half a minute.
    pub fn change_context(&self, changes: &ContextChanges) -> Result<(), ContextError> {
        self.0.store.change_context(changes)
    }

    /// Raises an alarm, or with `None` clears it. It is listed in health, and each change is an event.
    ///
    /// One that finds the agent busy goes with the next call. The power service makes one at every heartbeat.
    pub fn set_alarm(&self, alarm: Alarm, message: Option<String>) {
        self.0.unsent_alarms.send(alarm, message, |alarm, message| self.tell(Input::Alarm(alarm, message)));
    }

    /// Names the inspections whose trigger's input cannot be read, each after its camera. They are not ready.
    ///
    /// Gives false if the agent was too busy to take it.
    pub fn report_unreadable_triggers(&self, inspections: Vec<(String, String)>) -> bool {
        self.tell(Input::UnreadableTriggers(inspections))
    }

    /// Gives the board's readings and the governor's decision, whose load budget then limits the cameras.
    pub fn report_power(&self, board: Board, status: PowerStatus) {
        self.tell(Input::Power(Box::new(board), Box::new(status)));
    }

    /// Says that inference has stalled, so that the vision worker is replaced.
    pub fn report_stall(&self, reason: String) {
        self.tell(Input::WorkerEnded(WorkerFault::Stalled(reason)));
    }

    /// Gives the state of the connection to the broker, or `None` if there is to be none.
    pub fn report_link(&self, link: Option<LinkHealth>) {
        self.tell(Input::Link(link.map(Box::new)));
    }

    /// Adds to the counts of what has been dropped. `add` runs under a lock, so it must do nothing else.
    pub fn count_dropped(&self, add: impl FnOnce(&mut Dropped)) {
        add(&mut self.0.dropped.counts());
    }

    /// Gives false if the queue is full.
    pub(crate) fn tell(&self, input: Input) -> bool {
        let is_full = matches!(self.0.inputs.try_send(input), Err(TrySendError::Full(_)));
        self.0.dropped.counts().requests += u64::from(is_full);
        !is_full
    }
}
