//! Whether a node has come back healthy from a new configuration. Pure.

use std::collections::BTreeSet;
use std::ops::Add;
use std::time::Duration;

use crate::camera::CameraHealth;
use crate::config::Config;

/// How long the node must be healthy without a break.
const SETTLE: Duration = Duration::from_secs(3);

/// What is known of the node at one moment.
pub struct Evidence<'a> {
    /// Whether the model is serving.
    pub model_ready: bool,
    /// Whether the broker is connected.
    pub connected: bool,
    /// The cameras.
    pub cameras: &'a [CameraHealth],
}

/// The period in which a new configuration must prove healthy. `T` is a reading of any monotonic clock.
#[derive(Debug)]
pub struct Trial<T> {
    /// The cameras that must work. One that was already down, at the same source, is excused.
    required: BTreeSet<String>,
    deadline: T,
    healthy_since: Option<T>,
}

impl<T: Copy + Ord + Add<Duration, Output = T>> Trial<T> {
    /// Begins the trial of `new`. `cameras` is how they were doing under `old`.
    pub fn new(old: &Config, cameras: &[CameraHealth], new: &Config, deadline: T) -> Self {
        let was_down = |name: &str| cameras.iter().any(|camera| camera.name == name && !camera.state.is_up());
        let required = new.cameras.iter().filter(|camera| {
            !(was_down(&camera.name)
                && old.cameras.iter().any(|old| (&old.name, &old.source) == (&camera.name, &camera.source)))
        });
        Self { required: required.map(|camera| camera.name.clone()).collect(), deadline, healthy_since: None }
    }

    /// The result, once there is one.
    pub fn observe(&mut self, evidence: &Evidence<'_>, now: T) -> Option<Result<(), String>> {
        match self.find_fault(evidence) {
            None => (now >= *self.healthy_since.get_or_insert(now) + SETTLE).then_some(Ok(())),
            Some(fault) => {
                self.healthy_since = None;
                (now >= self.deadline).then_some(Err(fault))
            }
        }
    }

    fn find_fault(&self, evidence: &Evidence<'_>) -> Option<String> {
        if !evidence.model_ready {
            return Some("the model is not serving".into());
        }
        if !evidence.connected {
            return Some("the broker is not connected".into());
        }
        self.required.iter().find_map(|name| match evidence.cameras.iter().find(|camera| camera.name == *name) {
            Some(camera) if camera.state.is_up() => None,
            Some(CameraHealth { reason: Some(reason), .. }) => {
                Some(format!("camera {name:?} is not streaming ({reason})"))
            }
            _ => Some(format!("camera {name:?} is not streaming")),
        })
    }
}
