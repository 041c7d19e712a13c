//! Whether a node has come back healthy from a new configuration. Pure.

use std::collections::BTreeSet;
use std::ops::Add;
use std::time::Duration;

use crate::camera::{CameraFault, CameraHealth};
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
    ends_at_refused_login: bool,
    login_refused_since: Option<T>,
}

impl<T: Copy + Ord + Add<Duration, Output = T>> Trial<T> {
    /// Begins the trial of `new`. `cameras` is how they were doing under `old`.
    pub fn new(old: &Config, cameras: &[CameraHealth], new: &Config, deadline: T) -> Self {
        let was_down = |name: &str| cameras.iter().any(|camera| camera.name == name && !camera.state.is_up());
        let required = new.cameras.iter().filter(|camera| {
            !(was_down(&camera.name)
                && old.cameras.iter().any(|old| (&old.name, &old.source) == (&camera.name, &camera.source)))
        });
        let required = required.map(|camera| camera.name.clone()).collect();
        Self { required, deadline, healthy_since: None, ends_at_refused_login: false, login_refused_since: None }
    }

    /// Makes it fail before its deadline if a camera keeps refusing its login, for someone who waits to correct it.
    pub fn end_at_refused_login(&mut self) {
        self.ends_at_refused_login = true;
    }

    /// The result, once there is one.
    pub fn observe(&mut self, evidence: &Evidence<'_>, now: T) -> Option<Result<(), String>> {
        let refuses = |camera: &&CameraHealth| {
            camera.reason == Some(CameraFault::LoginRefused) && self.required.contains(&camera.name)
        };
        let refusing = evidence.cameras.iter().find(refuses).filter(|_| self.ends_at_refused_login);
        self.login_refused_since = refusing.and(self.login_refused_since.or(Some(now)));
        // The first reports may still be of the login that was replaced.
        if self.login_refused_since.is_some_and(|since| now >= since + SETTLE) {
            return refusing.map(|camera| Err(not_streaming(&camera.name, camera.reason)));
        }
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
            camera => Some(not_streaming(name, camera.and_then(|camera| camera.reason))),
        })
    }
}

fn not_streaming(camera: &str, reason: Option<CameraFault>) -> String {
    let reason = reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    format!("camera {camera:?} is not streaming{reason}")
}
