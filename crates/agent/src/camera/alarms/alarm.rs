//! One process alarm.
//!
//! ```text
//!          its condition has held for `for_s`
//! clear ─────────────────────────────────────────► raised
//!       ◄─────────────────────────────────────────
//!          it has been over for `clear_after_s`
//! ```
//!
//! Only time that the camera has seen counts toward either. While it cannot see, the alarm stays where it is, and is
//! published as unknown.

use std::time::Duration;

use linewatch_core::alarm::{AlarmHealth, AlarmState, RaisedAlarm, process_key};
use linewatch_core::config::alarm::AlarmConfig;
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_scene::Scene;

use super::condition::{self, Evidence, Memory};
use crate::clock::Now;

/// After a gap, the objects that are in a zone are found and enter it anew within this long, and this many frames.
const SETTLING: Duration = Duration::from_secs(1);
const SETTLING_FRAMES: u32 = 4;

pub struct ProcessAlarm {
    pub config: AlarmConfig,
    pub raised: Option<RaisedAlarm>,
    camera: String,
    /// The `min_dwell_s` of its rule, if that is a zone.
    entry_delay: Option<Duration>,
    sight: Option<Sight>,
    memory: Memory,
    /// For how long the findings have spoken for a change.
    contrary_for: Option<Duration>,
}

/// An unbroken run of frames that can be trusted.
struct Sight {
    first: Duration,
    last: Duration,
    frames: u32,
    has_finding: bool,
}

impl ProcessAlarm {
    pub fn new(config: &AlarmConfig, camera: &CameraConfig) -> Self {
        Self {
            config: config.clone(),
            raised: None,
            camera: camera.name.clone(),
            entry_delay: entry_delay(config, camera),
            sight: None,
            memory: Memory::default(),
            contrary_for: None,
        }
    }

    /// Whether `config` is still this alarm, though perhaps with another limit or time.
    pub fn is_same(&self, config: &AlarmConfig) -> bool {
        self.config.name == config.name && self.config.rule == config.rule && self.config.when == config.when
    }

    pub fn reconfigure(self, config: &AlarmConfig, camera: &CameraConfig) -> Self {
        Self { config: config.clone(), entry_delay: entry_delay(config, camera), ..self }
    }

    pub fn health(&self, is_planned_stop: bool) -> AlarmHealth {
        let state = match (&self.sight, &self.raised) {
            _ if self.is_suppressed(is_planned_stop) => AlarmState::Suppressed,
            (Some(Sight { has_finding: true, .. }), Some(_)) => AlarmState::Raised,
            (Some(Sight { has_finding: true, .. }), None) => AlarmState::Clear,
            _ => AlarmState::Unknown,
        };
        AlarmHealth { state, raised: self.raised.clone() }
    }

    pub fn is_suppressed(&self, is_planned_stop: bool) -> bool {
        is_planned_stop && self.config.when.is_about_flow()
    }

    pub fn lose_sight(&mut self) {
        self.sight = None;
    }

    /// Loses sight if no frame has been trusted since `deadline`.
    pub fn expire_sight(&mut self, deadline: Duration) {
        self.sight.take_if(|sight| sight.last < deadline);
    }

    /// Takes the events of a frame that lies in a gap. A crossing there is still a sign that the line runs.
    pub fn handle_doubtful_frame(&mut self, events: &[NewEvent]) {
        self.memory.has_had_a_part |= self.entry_delay.is_none() && self.parts_in(events) > 0;
    }

    /// Takes a frame that can be trusted, after `scene` has made `events` of it.
    pub fn handle_frame(&mut self, now: Now, scene: &Scene, events: &[NewEvent]) -> Option<NewEvent> {
        let parts = self.parts_in(events);
        let sight = self.sight.get_or_insert(Sight { first: now.at, last: now.at, frames: 0, has_finding: false });
        let step = now.at.saturating_sub(std::mem::replace(&mut sight.last, now.at));
        sight.frames = sight.frames.saturating_add(1);
        let is_settling = |delay| sight.frames <= SETTLING_FRAMES || now.at < sight.first + delay + SETTLING;
        if self.entry_delay.is_some_and(is_settling) {
            sight.has_finding = false;
            return None;
        }
        let stays = scene.stays(&self.config.rule);
        let evidence = Evidence { at: now.at, step, parts, stays, follows_a_gap: !sight.has_finding };
        let finding = self.memory.assess(&self.config, self.raised.is_some(), &evidence);
        sight.has_finding = finding.is_some();
        let finding = finding?;

        let lasted = self.contrary_for.map_or(Duration::ZERO, |before| before + step);
        self.contrary_for = (finding.holds != self.raised.is_some()).then_some(lasted);
        self.contrary_for.take_if(|lasted| *lasted >= finding.delay)?;
        if !finding.holds {
            return self.clear(now);
        }
        let message = condition::message(&self.config, &finding, self.entry_delay.is_some());
        self.raised = Some(RaisedAlarm { since: now.time, message: message.clone() });
        Some(self.event(now, EventKind::alarm_raised(self.key(), message)))
    }

    /// Clears it and forgets what it has seen, because it is removed or a planned stop begins.
    pub fn reset(&mut self, now: Now) -> Option<NewEvent> {
        self.sight = None;
        self.memory = Memory::default();
        self.contrary_for = None;
        self.clear(now)
    }

    fn clear(&mut self, now: Now) -> Option<NewEvent> {
        self.raised.take()?;
        Some(self.event(now, EventKind::AlarmCleared { alarm: self.key() }))
    }

    fn parts_in(&self, events: &[NewEvent]) -> usize {
        let of_its_rule = events.iter().filter(|event| event.rule.as_ref() == Some(&self.config.rule));
        of_its_rule.filter(|event| event.kind.part().is_some()).count()
    }

    fn key(&self) -> String {
        process_key(&self.camera, &self.config.name)
    }

    fn event(&self, now: Now, kind: EventKind) -> NewEvent {
        NewEvent { rule: Some(self.config.rule.clone()), ..now.event(kind) }.on_camera(&self.camera)
    }
}

fn entry_delay(config: &AlarmConfig, camera: &CameraConfig) -> Option<Duration> {
    let zone = camera.zones.iter().find(|zone| zone.name == config.rule)?;
    Some(Duration::try_from_secs_f64(zone.min_dwell_s).unwrap_or_default())
}
