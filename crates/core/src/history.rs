//! What happened and when: how the store hands it to the history, and what can be asked of that.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::camera::CameraState;
use crate::counts::{CounterKey, Renaming};
use crate::delivery::QueuedEvent;
use crate::health::Health;
use crate::period::TotalsByRule;
use crate::power::{PowerCause, PowerState};
use crate::time::Timestamp;

/// The most events in one answer.
pub const MAX_EVENTS: usize = 5000;
/// The most periods, or readings, in one answer. A day has 1,440 minutes.
pub const MAX_PERIODS: usize = 1500;

/// A second reader of the outbox. The store keeps an event until this has saved it. No call blocks.
pub trait Archive: Send + Sync {
    /// The number of the event that it wants next, if it has room. The store is at `last_seq` of `epoch`.
    fn next_wanted(&self, epoch: &str, last_seq: u64) -> Option<u64>;

    /// Takes the event `wanted` and some that follow it, or else the first that the store still has after it.
    fn offer(&self, wanted: u64, events: Vec<QueuedEvent>);

    /// The newest event that it would still have after a power cut.
    fn saved_seq(&self) -> u64;
}

/// The questions that the history answers. Each may wait a few seconds for the disk.
pub trait HistoryReader: Send + Sync {
    /// What time it has data for.
    fn extent(&self) -> Result<Extent, HistoryError>;

    /// Whether it has ever had an event that `filter` admits.
    fn has_seen(&self, filter: Filter) -> Result<bool, HistoryError>;

    /// One page of events.
    fn events(&self, query: EventQuery) -> Result<Vec<StoredEvent>, HistoryError>;

    /// The totals from each of `bounds` to the next.
    fn totals(&self, filter: Filter, bounds: Vec<Timestamp>) -> Result<Vec<PeriodReport>, HistoryError>;

    /// The readings of a period, oldest first, thinned evenly to [`MAX_PERIODS`].
    fn readings(&self, period: Range<Timestamp>) -> Result<Vec<Reading>, HistoryError>;
}

/// Why a question got no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message says what it means")]
pub enum HistoryError {
    #[error("{0}")]
    Unavailable(String),
    #[error("the history is busy: ask again")]
    Busy,
    #[error("that takes too long: ask for a shorter period")]
    TooSlow,
    #[error("the events that follow that one have been deleted to make room")]
    Deleted,
}

/// What time the history has data for.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Extent {
    /// The earliest and the latest time of any event that it has had.
    pub seen: Option<[Timestamp; 2]>,
    /// Some events from before this were deleted, or are older than the history.
    pub events_from: Timestamp,
    /// The same for the totals, which are kept longer.
    pub totals_from: Timestamp,
    /// Why the newest events may be lacking.
    #[serde(skip)]
    pub problem: Option<String>,
}

/// Which events are meant. What is `None` stands for any.
#[derive(Debug, Clone, PartialEq, Eq, Default)]
#[allow(missing_docs, reason = "each is the event's field of that name")]
pub struct Filter {
    pub camera: Option<String>,
    pub rule: Option<String>,
    pub label: Option<String>,
    pub verdict: Option<String>,
    /// Any of these kinds, unless it is empty.
    pub kinds: Vec<String>,
    /// Only those that name a picture.
    pub with_snapshot: bool,
}

impl Filter {
    /// Whether the events of `series` are meant.
    pub fn admits(&self, series: &Series) -> bool {
        let fits = |wanted: &Option<String>, own: &Option<String>| wanted.is_none() || wanted == own;
        fits(&self.camera, &series.camera)
            && fits(&self.rule, &series.rule)
            && fits(&self.label, &series.label)
            && fits(&self.verdict, &series.verdict)
            && (self.kinds.is_empty() || self.kinds.contains(&series.kind))
            && (series.has_snapshot || !self.with_snapshot)
    }
}

/// What events are filtered and totalled by.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Series {
    kind: String,
    camera: Option<String>,
    rule: Option<String>,
    label: Option<String>,
    /// The verdict on their objects.
    pub verdict: Option<String>,
    has_snapshot: bool,
    /// What each of them raises by one.
    pub counter: Option<CounterKey>,
}

impl Series {
    /// That of a published event. An inspection's result stands for its label.
    pub fn of(event: &Value, counter: Option<CounterKey>) -> Self {
        let text = |field: &str| event[field].as_str().map(str::to_owned);
        Self {
            kind: text("kind").unwrap_or_default(),
            camera: text("camera"),
            rule: text("rule"),
            label: text("label").or_else(|| Some(counter.as_ref()?.label.clone())),
            verdict: text("verdict"),
            has_snapshot: event["snapshot"].is_string(),
            counter,
        }
    }

    /// Takes its rule's new name, and says whether it is of that rule.
    pub fn follow(&mut self, renaming: &Renaming<'_>) -> bool {
        let is_meant = self.camera.as_deref() == Some(renaming.camera) && self.rule.as_deref() == Some(renaming.from);
        if is_meant {
            self.rule = Some(renaming.to.clone());
            self.counter = self.counter.as_ref().map(|counter| counter.renamed(&renaming.to));
        }
        is_meant
    }
}

/// Where a page begins, and which way it runs. Events are in the order in which they were committed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cursor {
    /// Newest first, from the one before this `id`.
    Before(i64),
    /// Oldest first, from the one after this `id`. 0 stands for the start.
    After(i64),
}

/// Asks for a page of events.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EventQuery {
    /// Which ones.
    pub filter: Filter,
    /// It holds their `counted_at`, or else their `time`.
    pub period: Range<Timestamp>,
    /// Where the page begins.
    pub cursor: Cursor,
    /// How many at most. It is cut to [`MAX_EVENTS`].
    pub limit: usize,
}

/// An event in the history.
#[derive(Debug, Clone, PartialEq)]
pub struct StoredEvent {
    /// Its place, for a [`Cursor`].
    pub id: i64,
    /// The event as it was published. A later release may have written it.
    pub fields: serde_json::Map<String, Value>,
}

/// What was counted in one period.
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
pub struct PeriodReport {
    /// When it began.
    pub from: Timestamp,
    /// When it ended.
    pub to: Timestamp,
    /// By camera. One that has neither a count nor a gap is left out.
    pub cameras: BTreeMap<String, CameraReport>,
    /// How many events that may belong to it never reached the history.
    pub missing_events: u64,
    /// Whether the history has every count of it.
    pub complete: bool,
}

/// One camera's part of a [`PeriodReport`].
#[derive(Debug, Clone, PartialEq, Default, Serialize)]
pub struct CameraReport {
    /// By rule.
    pub totals: TotalsByRule,
    /// The seconds in its coverage gaps.
    pub uncovered_s: f64,
}

/// What the charts need of one health message.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
#[allow(missing_docs, reason = "each is the field of that name in health")]
pub struct Reading {
    pub time: Timestamp,
    /// The charts' axis, which a step of the clock does not disturb.
    pub uptime_s: u64,
    pub temperature_c: Option<f64>,
    pub max_temp_c: Option<f64>,
    pub power_w: Option<f64>,
    pub budget_w: Option<f64>,
    pub gpu_mhz: Option<f64>,
    pub cpu_mhz: Option<f64>,
    pub fps: f64,
    pub target_fps: f64,
    pub state: PowerState,
    pub cause: Option<PowerCause>,
    pub power_mode: Option<String>,
}

impl Reading {
    /// Rates are those of all streaming cameras together.
    pub fn of(Health { time, uptime_s, board, power, cameras, .. }: &Health) -> Self {
        Self {
            time: *time,
            uptime_s: *uptime_s,
            temperature_c: board.temperature_c,
            max_temp_c: power.max_temp_c,
            power_w: board.power_w,
            budget_w: power.budget_w,
            gpu_mhz: board.gpu_clock.mhz,
            cpu_mhz: board.cpu_clock.mhz,
            fps: cameras.iter().map(|camera| camera.fps).sum(),
            target_fps: cameras.iter().filter(|it| it.state == CameraState::Streaming).map(|it| it.target_fps).sum(),
            state: power.state,
            cause: power.cause,
            power_mode: board.power_mode.clone(),
        }
    }
}
