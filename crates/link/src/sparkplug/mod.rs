//! The Sparkplug B edge node. It has a connection of its own, because a connection has only one will.

mod edge;
mod metrics;
mod payload;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use linewatch_core::delivery::LinkProblemKind as Kind;
use linewatch_core::time::Timestamp;
use tokio::sync::watch;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep};

pub use self::edge::Edge;
pub use self::metrics::NodeMetrics;
use crate::client::{Client, Dialer, Incoming, LinkError, Qos};
use crate::queue::PublishQueue;

/// How long the primary host is waited for on one broker, when there are others to try.
const HOST_TIMEOUT: Duration = Duration::from_secs(5);

const CERTIFICATE_CHECK_INTERVAL: Duration = Duration::from_secs(2);

pub struct SparkplugTask {
    pub edge: Edge,
    pub dialer: Dialer,
    pub has_other_brokers: bool,
    pub metrics: watch::Receiver<Option<NodeMetrics>>,
    pub queue: Arc<PublishQueue>,
    pub stopping: watch::Receiver<bool>,
}

impl SparkplugTask {
    pub async fn run(mut self) {
        let mut last_error = None;
        self.set_online(false);
        loop {
            let dialled = tokio::select! {
                dialled = self.dialer.dial(|| Some(self.edge.handle_connecting(Timestamp::now()))) => dialled,
                _ = self.stopping.wait_for(|stop| *stop) => return,
            };
            let error = match dialled {
                Ok(client) => self.serve(client).await.err(),
                Err(error) => Some(error),
            };
            self.set_online(false);
            if let Some(error) = error.as_ref().filter(|_| error != last_error) {
                tracing::warn!("Sparkplug: {}: {error}", self.dialer.broker());
            }
            last_error = error;
            tokio::select! {
                () = sleep(self.dialer.back_off(!self.edge.is_host_offline())) => {}
                _ = self.stopping.wait_for(|stop| *stop) => return,
            }
        }
    }

    async fn serve(&mut self, mut client: Client) -> Result<(), LinkError> {
        for filter in self.edge.subscriptions() {
            client.subscribe(&filter, Qos::AtLeastOnce)?;
        }
        let since = Instant::now();
        let mut certificate_check = interval(CERTIFICATE_CHECK_INTERVAL);
        certificate_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let outcome = loop {
            let has_waited = self.has_other_brokers && since.elapsed() > HOST_TIMEOUT;
            if self.edge.is_host_offline() && (self.edge.has_sent_birth() || has_waited) {
                break Err(LinkError::new(Kind::Unreachable, "the primary host is offline"));
            }
            // While the link is slow, changes merge in the channel. None is dropped, so `seq` has no holes.
            if let Some(metrics) = self.metrics.borrow_and_update().as_ref().filter(|_| client.has_room()) {
                for message in self.edge.poll(metrics, Timestamp::now()) {
                    client.check_size(&message).map_err(|refusal| refusal.on_topic(&message.topic))?;
                    client.publish(&message)?;
                }
            }
            self.set_online(self.edge.has_sent_birth());
            tokio::select! {
                incoming = client.next() => match incoming? {
                    Incoming::Message(message) => self.edge.handle_message(&message),
                    Incoming::Ack { refusal: Some(refusal), .. } => tracing::warn!("Sparkplug: {}", refusal.on_topic("NCMD or STATE")),
                    _ => {}
                },
                Ok(()) = self.metrics.changed() => {}
                _ = certificate_check.tick() => if self.dialer.has_new_certificates() { break Ok(()) },
                _ = self.stopping.changed() => break Ok(()),
            }
        };
        // On MQTT 5 the will must not be cancelled.
        let cancel_will = !client.is_v5();
        client.disconnect(Some(&self.edge.death(Timestamp::now())), cancel_will).await;
        outcome
    }

    fn set_online(&self, online: bool) {
        self.queue.state().health.sparkplug_online = Some(online);
    }
}
