//! Gives the link the agent's health, counts and detections, and tells the agent how the link is doing.

use std::sync::Arc;
use std::time::Duration;

use linewatch_agent::{CameraCounts, Handle};
use linewatch_core::alarm::Alarm;
use linewatch_core::delivery::{LinkHealth, LinkProblemKind};
use linewatch_core::health::Health;
use linewatch_link::Link;
use tokio::sync::broadcast::error::RecvError;
use tokio::time::{MissedTickBehavior, interval};

use super::labels;

/// How often the agent is given the link's figures.
const REPORT_INTERVAL: Duration = Duration::from_millis(250);

pub struct Publisher {
    handle: Handle,
    /// What was published last, by this link or the one before.
    health: Arc<Health>,
    counts: Arc<CameraCounts>,
    /// How many connections the link had made when the `mqtt` alarm was raised.
    alarmed_at: Option<u64>,
}

impl Publisher {
    pub fn new(handle: Handle) -> Self {
        Self { handle, health: Arc::default(), counts: Arc::default(), alarmed_at: None }
    }

    /// Runs until it is dropped.
    pub async fn publish(&mut self, link: Option<&Link>) {
        self.alarmed_at = None;
        let Some(link) = link else {
            self.report(None);
            self.handle.set_alarm(Alarm::Backlog, None);
            return std::future::pending().await;
        };
        self.set_labels(link);
        // From the state that the link before it left, a link learns which retained topics are to be cleared.
        self.send_health(link);

        let mut health = self.handle.health();
        let mut counts = self.handle.counts();
        let mut frames = self.handle.frames();
        let mut reports = interval(REPORT_INTERVAL);
        reports.set_missed_tick_behavior(MissedTickBehavior::Delay);
        health.mark_changed();
        loop {
            tokio::select! {
                _ = reports.tick() => {
                    self.report(Some(link.health()));
                    let backlog = link.check_backlog(&self.handle.outbox_health());
                    self.handle.set_alarm(Alarm::Backlog, backlog.map(Into::into));
                }
                Ok(()) = health.changed() => self.publish_health(link),
                () = link.changed() => self.publish_health(link),
                Ok(()) = counts.changed() => self.publish_counts(link),
                frame = frames.recv() => match frame {
                    Ok(frame) => link.publish_detections(&frame.scene.camera, &frame.scene.detections),
                    Err(RecvError::Lagged(missed)) => link.count_missed_frames(missed),
                    Err(RecvError::Closed) => return std::future::pending().await,
                },
            }
        }
    }

    pub fn publish_health(&mut self, link: &Link) {
        self.read_state(link);
        self.send_health(link);
    }

    /// A trial must not take the connection that is closing for that of the new configuration.
    pub fn report_closing(&self, link: &Link) {
        self.handle.report_link(Some(LinkHealth { connected: false, ..link.health() }));
    }

    fn publish_counts(&mut self, link: &Link) {
        self.read_state(link);
        if self.has_health() {
            link.publish_counts(&self.health, &self.counts);
        }
    }

    fn read_state(&mut self, link: &Link) {
        self.health = self.handle.health().borrow().clone();
        self.counts = self.handle.counts().borrow().clone();
        self.set_labels(link);
    }

    fn set_labels(&self, link: &Link) {
        let config = self.handle.config().borrow().clone();
        if config.mqtt.as_ref().is_some_and(|mqtt| mqtt.sparkplug.is_some()) {
            link.set_labels(labels::by_rule(&config, &self.handle.labels()));
        }
    }

    fn has_health(&self) -> bool {
        !self.health.node.is_empty()
    }

    fn send_health(&self, link: &Link) {
        if self.has_health() {
            let outbox = self.handle.outbox_health();
            link.publish_health(&Health { mqtt: Some(link.health()), outbox, ..(*self.health).clone() }, &self.counts);
        }
    }

    fn report(&mut self, link: Option<LinkHealth>) {
        self.handle.set_alarm(Alarm::Certificate, link.as_ref().and_then(|link| link.certificate_warning.clone()));
        // A broker that is away is no alarm, and it does not clear one: only a connection shows that the cause is gone.
        // Brokers of a list that refuse for different reasons make one alarm, not one at every attempt.
        let connections = link.as_ref().map(|link| link.connections);
        match link.as_ref().and_then(|link| link.problem.as_ref()) {
            Some(problem) if problem.kind == LinkProblemKind::Unreachable || self.alarmed_at == connections => {}
            Some(problem) => {
                self.alarmed_at = connections;
                self.handle.set_alarm(Alarm::Mqtt, Some(problem.message.clone()));
            }
            None => {
                self.alarmed_at = None;
                self.handle.set_alarm(Alarm::Mqtt, None);
            }
        }
        self.handle.report_link(link);
    }
}
