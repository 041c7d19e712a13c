//! Events: what the appliance promises to deliver.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::camera::{CameraFault, CameraState, PictureFault};
use crate::comparison::Comparison;
use crate::context::Context;
use crate::counter::{CounterKey, Tally};
use crate::detection::BoundingBox;
use crate::evidence::Evidence;
use crate::inspection::InspectionReport;
use crate::period::{Period, TotalsByRule};
use crate::power::PowerEvent;
use crate::revision::Revision;
use crate::shape::Measurements;
use crate::time::Timestamp;
use crate::update::UpdateReport;

/// An event with its place in the store: the payload of the `events` topic.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    /// Names the store. With `seq`, it identifies the event for good.
    pub epoch: String,
    /// Rises by one per event, across restarts.
    pub seq: u64,
    /// The kernel's identifier of the boot in which it happened.
    pub boot_id: String,
    /// Whether the clock that gave `time` was synchronised.
    pub clock_synchronised: bool,
    /// What happened.
    #[serde(flatten)]
    pub what: NewEvent,
    /// The closing totals of a `period_closed`, or those that a `counter_reset` cleared, by rule.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub totals: Option<TotalsByRule>,
    /// The time that decides its hour and shift, if that is not `time`: they had closed, or the clock had stepped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub counted_at: Option<Timestamp>,
    /// What `set_context` had set when it was recorded.
    #[serde(default, skip_serializing_if = "Context::is_empty")]
    pub context: Context,
}

impl Event {
    /// An event that has nothing but its place.
    pub fn new(epoch: &str, seq: u64, boot_id: &str, clock_synchronised: bool, what: NewEvent) -> Self {
        Self {
            epoch: epoch.to_owned(),
            seq,
            boot_id: boot_id.to_owned(),
            clock_synchronised,
            what,
            totals: None,
            counted_at: None,
            context: Context::default(),
        }
    }
}

/// Something that happened, before the store has numbered it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NewEvent {
    /// When the frame or reading was taken.
    pub time: Timestamp,
    /// The camera, unless it concerns the whole node.
    pub camera: Option<String>,
    /// The zone, line or inspection, if one is concerned.
    pub rule: Option<String>,
    /// What happened.
    #[serde(flatten)]
    pub kind: EventKind,
}

impl NewEvent {
    /// An event of the whole node at the present time.
    pub fn now(kind: EventKind) -> Self {
        Self { time: Timestamp::now(), camera: None, rule: None, kind }
    }

    /// The same event, about one camera.
    pub fn on_camera(self, camera: &str) -> Self {
        Self { camera: Some(camera.to_owned()), ..self }
    }

    /// The verdict on the object that set off a rule.
    pub fn verdict(&self) -> Option<&str> {
        use EventKind::{DwellExceeded, LineCrossed, ZoneEntered, ZoneLeft};
        match &self.kind {
            ZoneEntered { object }
            | ZoneLeft { object, .. }
            | DwellExceeded { object, .. }
            | LineCrossed { object, .. } => object.verdict.as_deref(),
            _ => None,
        }
    }

    /// The counter that this event raises by one.
    pub fn counter(&self) -> Option<CounterKey> {
        let (object, tally) = match &self.kind {
            EventKind::ZoneEntered { object } => (object, Tally::Entered),
            EventKind::ZoneLeft { object, .. } => (object, Tally::Left),
            EventKind::LineCrossed { object, direction: Direction::Forward } => (object, Tally::Forward),
            EventKind::LineCrossed { object, direction: Direction::Backward } => (object, Tally::Backward),
            EventKind::Inspection(report) => {
                return Some(CounterKey::of_inspection(self.camera.as_ref()?, self.rule.as_ref()?, report.result));
            }
            _ => return None,
        };
        Some(CounterKey { camera: self.camera.clone()?, rule: self.rule.clone()?, label: object.label.clone(), tally })
    }
}

/// The object that set off a rule.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
pub struct Object {
    /// Its class.
    pub label: String,
    /// Its track's number, which is unique on its camera until the service restarts.
    pub track: u64,
    /// The class that the camera's classifier has lately given it most often.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub verdict: Option<String>,
    /// The name of its picture in the `snapshots` folder, if the rule asks for one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
    /// The name of its video in the `clips` folder, if the rule asks for one. It is written once it has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub clip: Option<String>,
    /// Where it is in the frame that raised the event, or where it was last seen.
    #[serde(default, rename = "box", skip_serializing_if = "Option::is_none")]
    pub bounds: Option<BoundingBox>,
    /// The model's confidence in that frame.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub score: Option<f32>,
    /// Its size and angle, if the rule has limits or the camera has a scale.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measured: Option<Measurements>,
}

/// The way in which a line was crossed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    /// Left to right, over a line drawn from top to bottom.
    Forward,
    /// The other way.
    Backward,
}

/// The kinds of event, with their own fields.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum EventKind {
    /// An object entered a zone.
    ZoneEntered {
        /// The object.
        #[serde(flatten)]
        object: Object,
    },
    /// An object left a zone, or was no longer seen in it.
    ZoneLeft {
        /// The object.
        #[serde(flatten)]
        object: Object,
        /// Seconds from its entry to its exit.
        dwell_s: f64,
    },
    /// An object has been in a zone for longer than its `dwell_alarm_s`.
    DwellExceeded {
        /// The object.
        #[serde(flatten)]
        object: Object,
        /// Seconds since its entry.
        dwell_s: f64,
    },
    /// An object crossed a line.
    LineCrossed {
        /// The object.
        #[serde(flatten)]
        object: Object,
        /// Which way.
        direction: Direction,
    },
    /// A part was inspected. The event's time is that of its trigger.
    Inspection(InspectionReport),
    /// A camera was blind or under its lowest rate, so its counts may be short.
    CoverageGap {
        /// The last moment that was covered.
        from: Timestamp,
        /// When cover returned, or when the next part of a long gap begins.
        to: Timestamp,
        /// Why.
        reason: String,
        /// Whether the gap goes on after `to`.
        ongoing: bool,
    },
    /// The totals of the event's `camera` and `rule` went back to zero. One that is `null` stands for all.
    CounterReset,
    /// The event's `rule` has been given its name on the page. The hour, the shift and the history keep what another
    /// rule of that name has counted under `deleted/NAME`.
    RuleAdded,
    /// The event's `rule` had another name until now, and takes over the totals of that name.
    RuleRenamed {
        /// That name.
        earlier_name: String,
    },
    /// An hour or a shift has ended. The event's `totals` are what its `camera` counted in it.
    PeriodClosed {
        /// Which of the two.
        period: Period,
        /// When it began, which is when the one before it ended.
        from: Timestamp,
        /// When it ended.
        to: Timestamp,
        /// For how many of its seconds the camera could not count.
        uncovered_s: f64,
    },
    /// The command `set_context` was carried out. The event's `context` is the new one.
    ContextChanged,
    /// A camera's state changed.
    CameraChanged {
        /// The new state.
        state: CameraState,
        /// Why, if it is not working.
        reason: Option<CameraFault>,
    },
    /// A camera delivers frames, but they are frozen, black, covered, blurred or of another view.
    PictureFault {
        /// Which of these.
        fault: PictureFault,
    },
    /// A camera's picture is usable again.
    PictureRestored,
    /// A camera's picture changed size.
    ResolutionChanged {
        /// The new width in pixels.
        width: u32,
        /// The new height in pixels.
        height: u32,
    },
    /// The vision worker is being replaced.
    WorkerRestarted {
        /// Why.
        reason: String,
    },
    /// Another model has taken over.
    ModelChanged {
        /// Its table: a name under `models`, or `default` for `[model]`.
        model: String,
        /// Its SHA-256.
        digest: String,
    },
    /// A new model has run beside the one that serves, in a trial or as a shadow.
    ModelCompared {
        /// What the two found.
        #[serde(flatten)]
        comparison: Comparison,
        /// How it differs too much to take over, if it does.
        fault: Option<String>,
        /// Why the comparison ended.
        reason: String,
    },
    /// A new configuration is in force.
    ConfigApplied,
    /// The configuration has a new revision, which a restart would use too.
    ConfigChanged(Revision),
    /// A new configuration or model was refused or undone.
    ConfigRejected {
        /// Why.
        reason: String,
    },
    /// Something needs a person's attention. It is listed in health until it clears.
    AlarmRaised {
        /// The alarm's name.
        alarm: String,
        /// What is wrong.
        message: String,
        /// The name of its picture in the `snapshots` folder, if it is a process alarm that asks for one.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        snapshot: Option<String>,
        /// The name of its video in the `clips` folder, likewise. It is written once it has ended.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        clip: Option<String>,
    },
    /// An alarm no longer holds.
    AlarmCleared {
        /// The alarm's name.
        alarm: String,
    },
    /// Events were dropped before the broker had them.
    EventsLost {
        /// The first `seq` that is missing, if they had been numbered.
        first_seq: Option<u64>,
        /// The last `seq` that is missing.
        last_seq: Option<u64>,
        /// How many.
        count: u64,
        /// Why.
        reason: String,
    },
    /// The store could not be read and was set aside, so a new `epoch` began.
    StoreReplaced {
        /// The name that the old file now has.
        set_aside_as: String,
        /// What was wrong with it.
        reason: String,
    },
    /// A software update made progress or ended.
    Update(UpdateReport),
    /// The governor or recovery did or found something. These carry their own `kind`.
    #[serde(untagged)]
    Power(PowerEvent),
}

impl EventKind {
    /// An alarm that names no picture or clip.
    pub fn alarm_raised(alarm: String, message: String) -> Self {
        Self::AlarmRaised { alarm, message, snapshot: None, clip: None }
    }

    /// The object of an event that can have a snapshot and a clip. One that has left may be out of sight.
    pub fn pictured_object(&self) -> Option<&Object> {
        match self {
            Self::ZoneEntered { object } | Self::DwellExceeded { object, .. } | Self::LineCrossed { object, .. } => {
                Some(object)
            }
            _ => None,
        }
    }

    /// The object that it counts as a part: one that crosses a line, or enters a zone.
    pub fn part(&self) -> Option<&Object> {
        match self {
            Self::ZoneEntered { object } | Self::LineCrossed { object, .. } => Some(object),
            _ => None,
        }
    }

    /// The name of its snapshot or its clip.
    pub fn file(&self, kind: Evidence) -> Option<&str> {
        match self {
            Self::AlarmRaised { snapshot, clip, .. } => kind.choose(snapshot, clip).as_deref(),
            Self::Inspection(report) => kind.choose(report.snapshot.as_deref(), None),
            _ => self.pictured_object().and_then(|object| kind.choose(&object.snapshot, &object.clip).as_deref()),
        }
    }

    /// Names its snapshot or its clip, if it can have one.
    pub fn set_file(&mut self, kind: Evidence, name: String) {
        match self {
            Self::AlarmRaised { snapshot, clip, .. } => *kind.choose(snapshot, clip) = Some(name),
            Self::ZoneEntered { object } | Self::DwellExceeded { object, .. } | Self::LineCrossed { object, .. } => {
                *kind.choose(&mut object.snapshot, &mut object.clip) = Some(name);
            }
            _ => {}
        }
    }
}
