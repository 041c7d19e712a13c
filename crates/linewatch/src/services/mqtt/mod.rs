//! The agent's side of MQTT: joins the store, the link and the agent's handle.

mod commands;
mod remote_config;
mod remote_model;
mod trial;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use linewatch_core::config::{Config, Problems};
use linewatch_core::delivery::LinkProblemKind;
use linewatch_core::event::NewEvent;
use linewatch_core::health::Health;
use linewatch_link::Link;
use linewatch_link::commands::ModelKey;
use linewatch_store::Store;
use tokio::sync::broadcast::error::RecvError;
use tokio::task::{JoinSet, spawn_blocking};

use crate::agent::{Handle, clock};
use crate::failure::Failure;

/// How often the agent's health is given the figures of the store and the link.
const REPORT_INTERVAL: Duration = Duration::from_millis(250);

/// Reports a password, certificate or key file that cannot be used.
pub fn check(config: &Config, problems: &mut Problems) {
    if let Some(Err(fault)) = config.mqtt.as_ref().map(linewatch_link::check_credentials) {
        problems.add("mqtt", fault);
    }
    if let Some(Err(fault)) = config.mqtt.as_ref().and_then(|mqtt| mqtt.model_key.as_deref()).map(ModelKey::read) {
        problems.add("mqtt.model_key", fault);
    }
}

pub struct Uplink {
    parts: Arc<Parts>,
    tasks: JoinSet<()>,
}

struct Parts {
    handle: Handle,
    store: Store,
    link: Option<Arc<Link>>,
    /// One more than the connections made when the `mqtt` alarm was last raised.
    alarmed_at: AtomicU64,
}

impl Uplink {
    /// Opens the store and, if a broker is configured, connects to it in the background for ever.
    pub fn start(config: &Config, handle: Handle) -> Result<Self, Failure> {
        let limits = config.mqtt.as_ref().map(|mqtt| mqtt.outbox).unwrap_or_default();
        let listener = handle.clone();
        let on_commit = Box::new(move |events, totals| listener.committed(events, totals));
        let store =
            Store::open(&config.node.state_dir, limits, clock::boot_id(), on_commit).map_err(Failure::bad_input)?;
        let mut tasks = JoinSet::new();
        let link = config.mqtt.as_ref().map(|mqtt| {
            let (link, requests) = Link::start(&config.node.id, mqtt, store.outbox(), clock::is_synchronised);
            let link = Arc::new(link);
            tasks.spawn(commands::serve(handle.clone(), link.clone(), mqtt.commands.clone(), requests));
            link
        });
        let parts = Arc::new(Parts { handle, store, link, alarmed_at: AtomicU64::new(0) });
        parts.report();
        // After a reload this is still the old state, so the link learns which topics the new one leaves behind.
        parts.link.iter().for_each(|link| parts.publish_state(link, true));
        tasks.spawn(parts.clone().keep_reporting());
        tasks.spawn(parts.clone().publish());
        Ok(Self { parts, tasks })
    }

    /// Commits the event with the counter that it changes, and then sends it. Never blocks.
    pub fn record(&self, event: NewEvent) {
        self.parts.store.record(event, clock::is_synchronised());
    }

    /// Commits what is waiting, sends what it can, and publishes `offline`.
    pub async fn stop(self) {
        let Self { parts, mut tasks } = self;
        let flushed = parts.clone();
        let _ = spawn_blocking(move || flushed.store.flush()).await;
        tasks.shutdown().await;
        if let Some(link) = &parts.link {
            parts.publish_state(link, true);
            link.stop().await;
        }
        let _ = spawn_blocking(move || drop(parts)).await;
    }
}

impl Parts {
    async fn keep_reporting(self: Arc<Self>) {
        loop {
            tokio::time::sleep(REPORT_INTERVAL).await;
            self.report();
        }
    }

    fn report(&self) {
        let (outbox, mqtt) = (self.store.health(), self.link.as_ref().map(|link| link.health()));
        self.handle.set_alarm("outbox", outbox.problem.clone());
        self.handle.set_alarm("certificate", mqtt.as_ref().and_then(|mqtt| mqtt.certificate_warning.clone()));
        // A broker that is away is no alarm, and it does not clear one: only a connection shows that the cause is gone.
        // Brokers of a list that refuse for different reasons make one alarm, not one at every attempt.
        let connection = mqtt.as_ref().map_or(0, |mqtt| mqtt.connections + 1);
        match mqtt.as_ref().and_then(|mqtt| mqtt.problem.as_ref()) {
            Some(problem) if problem.kind == LinkProblemKind::Unreachable => {}
            Some(_) if self.alarmed_at.swap(connection, Ordering::Relaxed) == connection => {}
            Some(problem) => self.handle.set_alarm("mqtt", Some(problem.message.clone())),
            None => {
                self.alarmed_at.store(0, Ordering::Relaxed);
                self.handle.set_alarm("mqtt", None);
            }
        }
        self.handle.report(|health| (health.outbox, health.mqtt) = (outbox, mqtt));
    }

    fn publish_state(&self, link: &Link, with_health: bool) {
        let (health, counts) = (self.handle.health().borrow().clone(), self.handle.counts().borrow().clone());
        let has_first_health = !health.node.is_empty();
        if has_first_health && with_health {
            link.publish_health(
                &Health { mqtt: Some(link.health()), outbox: self.store.health(), ..(*health).clone() },
                &counts,
            );
        } else if has_first_health {
            link.publish_counts(&health, &counts);
        }
    }

    async fn publish(self: Arc<Self>) {
        let Some(link) = &self.link else { return };
        let (mut health, mut counts, mut frames) = (self.handle.health(), self.handle.counts(), self.handle.frames());
        health.mark_changed();
        loop {
            tokio::select! {
                Ok(()) = health.changed() => self.publish_state(link, true),
                () = link.changed() => self.publish_state(link, true),
                Ok(()) = counts.changed() => self.publish_state(link, false),
                frame = frames.recv() => match frame {
                    Ok(frame) => link.publish_detections(&frame.camera, &frame.detections),
                    Err(RecvError::Lagged(missed)) => link.count_missed_frames(missed),
                    Err(RecvError::Closed) => return,
                },
            }
        }
    }
}
