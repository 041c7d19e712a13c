//! The task that keeps the node on a broker for ever.

mod connection;
mod history;
mod size_limit;

use std::sync::Arc;
use std::time::Instant;

use bytes::Bytes;
use linewatch_core::config::mqtt::MqttConfig;
use linewatch_core::delivery::Outbox;
use tokio::sync::{mpsc, watch};
use tokio::time::sleep;

use self::connection::Connection;
pub use self::history::History;
use crate::client::{Cause, Dialer, Message};
use crate::queue::PublishQueue;
use crate::topics::Topics;

pub struct SessionTask {
    pub config: MqttConfig,
    pub topics: Topics,
    pub dialer: Dialer,
    pub outbox: Arc<dyn Outbox>,
    pub queue: Arc<PublishQueue>,
    pub commands: mpsc::Sender<Bytes>,
    pub stopping: watch::Receiver<Option<Instant>>,
    pub history: History,
    /// The number of the newest event that a broker has accepted.
    pub accepted: u64,
    /// The number of the newest event that has been counted as replaced. It may be sent more than once.
    pub last_replaced: u64,
}

impl SessionTask {
    pub async fn run(mut self) {
        let offline = Message::retained(self.topics.status(), "offline");
        let mut stopping = self.stopping.clone();
        loop {
            let broker = self.dialer.broker().to_string();
            self.queue.state().health.broker.clone_from(&broker);
            let dialled = tokio::select! {
                dialled = self.dialer.dial(|| Some(offline.clone())) => dialled,
                _ = stopping.wait_for(Option::is_some) => return,
            };
            let error = match dialled {
                Ok(client) => Connection::new(&mut self, client).serve(&offline).await.err(),
                Err(error) => {
                    self.history.handle_dial_failed();
                    Some(error.at(broker))
                }
            };
            self.queue.set_problem(error.as_ref());
            let has_stalled = error.is_some_and(|error| error.cause == Some(Cause::Unacknowledged));
            tokio::select! {
                () = sleep(self.dialer.back_off(!has_stalled)) => {}
                _ = stopping.wait_for(Option::is_some) => return,
            }
        }
    }
}
