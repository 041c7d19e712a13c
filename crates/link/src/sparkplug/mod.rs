//! The Sparkplug B edge node. It has a connection of its own, because a connection has only one will.

mod bd_seq;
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

pub use self::bd_seq::BdSeqFile;
pub use self::edge::Edge;
use self::metrics::NodeMetrics;
pub use self::metrics::{NodeState, RuleLabels};
use crate::client::{Client, Dialer, Incoming, LinkError, Qos};
use crate::queue::PublishQueue;

/// How long the primary host is waited for on one broker, when there are others to try.
const HOST_TIMEOUT: Duration = Duration::from_secs(5);

const CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// While events are behind, data is sent this seldom.
const THINNED_INTERVAL: Duration = Duration::from_secs(30);

/// After this many connections in a row have ended on their births, those are taken to be too large for the broker.
const MAX_LOST_BIRTHS: u32 = 3;
/// A flaky link looks the same, so a connection that is made this much later tries whole births again.
const LOST_BIRTHS_EXPIRE: Duration = Duration::from_secs(300);

pub struct SparkplugTask {
    pub edge: Edge,
    pub dialer: Dialer,
    pub has_other_brokers: bool,
    pub state: watch::Receiver<Option<NodeState>>,
    pub bd_seq_file: Option<BdSeqFile>,
    /// At [`MAX_LOST_BIRTHS`], only the classes that have been counted are declared.
    pub lost_births: u32,
    pub birth_lost_at: Instant,
    pub queue: Arc<PublishQueue>,
    pub stopping: watch::Receiver<Option<std::time::Instant>>,
}

impl SparkplugTask {
    pub async fn run(mut self) {
        let mut last_error = None;
        self.set_online(false);
        if let Some(file) = &mut self.bd_seq_file {
            self.edge.resume_after(file.read().await);
        }
        loop {
            let dialled = tokio::select! {
                dialled = self.dialer.dial(|| Some(self.edge.handle_connecting(Timestamp::now()))) => dialled,
                _ = self.stopping.wait_for(Option::is_some) => return,
            };
            // It is saved before a birth can carry it.
            if let (Some(file), Some(bd_seq)) = (&mut self.bd_seq_file, self.edge.bd_seq()) {
                file.save(bd_seq).await;
            }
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
                _ = self.stopping.wait_for(Option::is_some) => return,
            }
        }
    }

    async fn serve(&mut self, mut client: Client) -> Result<(), LinkError> {
        for filter in self.edge.subscriptions() {
            client.subscribe(&filter, Qos::AtLeastOnce)?;
        }
        if self.birth_lost_at.elapsed() > LOST_BIRTHS_EXPIRE {
            self.lost_births = 0;
        }
        let since = Instant::now();
        let mut check = interval(CHECK_INTERVAL);
        check.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // The ping that follows the latest messages, until it is answered.
        let mut unanswered = None;
        let mut last_sent = since;
        let mut has_answer = false;
        let outcome = loop {
            let has_waited = self.has_other_brokers && since.elapsed() > HOST_TIMEOUT;
            if self.edge.is_host_offline() && (self.edge.has_sent_birth() || has_waited) {
                break Err(LinkError::new(Kind::Unreachable, "the primary host is offline"));
            }
            // While the link is slow, changes merge in the channel. None is dropped, so `seq` has no holes.
            let gives_way = self.queue.state().is_behind && last_sent.elapsed() < THINNED_INTERVAL;
            let may_send = !self.edge.has_sent_birth() || (unanswered.is_none() && !gives_way);
            if may_send && client.has_room() && self.send_changes(&mut client)? {
                unanswered = Some(client.ping()?);
                last_sent = Instant::now();
            }
            self.set_online(self.edge.has_sent_birth());
            tokio::select! {
                incoming = client.next() => match incoming {
                    Ok(Incoming::Message(message)) => self.edge.handle_message(&message),
                    Ok(Incoming::Pong(ping)) => {
                        if unanswered.take_if(|awaited| ping >= *awaited).is_some() {
                            has_answer = true;
                            if self.lost_births < MAX_LOST_BIRTHS {
                                self.lost_births = 0;
                            }
                        }
                    }
                    Ok(Incoming::Ack { refusal: Some(refusal), .. }) => {
                        tracing::warn!("Sparkplug: {}", refusal.on_topic("NCMD or STATE"));
                    }
                    Ok(_) => {}
                    Err(error) => {
                        if unanswered.is_some() && !has_answer {
                            self.lost_births += 1;
                            self.birth_lost_at = Instant::now();
                        }
                        return Err(error);
                    }
                },
                Ok(()) = self.state.changed() => {}
                _ = check.tick() => if self.dialer.has_new_credentials() { break Ok(()) },
                _ = self.stopping.changed() => break Ok(()),
            }
        };
        // The host is to get one NDEATH. On MQTT 5 that must be the will, and on 3.1.1 it must be published.
        if client.is_v5() {
            client.disconnect(None, false).await;
        } else {
            client.disconnect(Some(&self.edge.death(Timestamp::now())), true).await;
        }
        outcome
    }

    /// Says whether there were any.
    fn send_changes(&mut self, client: &mut Client) -> Result<bool, LinkError> {
        let declares_labels = self.lost_births < MAX_LOST_BIRTHS;
        let metrics = self.state.borrow_and_update().as_ref().map(|state| NodeMetrics::new(state, declares_labels));
        let messages = metrics.map(|metrics| self.edge.poll(&metrics, Timestamp::now())).unwrap_or_default();
        for message in &messages {
            if let Err(refusal) = client.check_size(message) {
                self.lost_births = MAX_LOST_BIRTHS;
                self.birth_lost_at = Instant::now();
                return Err(refusal.on_topic(&message.topic));
            }
            client.publish(message)?;
        }
        Ok(!messages.is_empty())
    }

    fn set_online(&self, online: bool) {
        self.queue.state().health.sparkplug_online = Some(online);
    }
}
