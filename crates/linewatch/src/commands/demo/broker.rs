//! A small MQTT 3.1.1 broker, so that the demo has something to publish to and any client can listen in.
//!
//! It has wildcards, retained messages and wills. It keeps no sessions and delivers at QoS 0.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::BytesMut;
use rumqttc::{
    ConnAck, ConnectReturnCode, Packet, Protocol, PubAck, PubComp, PubRec, Publish, QoS, SubAck, SubscribeReasonCode,
    UnsubAck,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::task::JoinSet;

const MAX_CLIENTS: usize = 64;
const MAX_FILTERS: usize = 64;
const MAX_RETAINED: usize = 256;
const MAX_PACKET_BYTES: usize = 1 << 20;
/// A client that falls this many messages behind is disconnected.
const BACKLOG: usize = 1024;

struct Topics {
    live: broadcast::Sender<Publish>,
    retained: Mutex<BTreeMap<String, Publish>>,
}

impl Topics {
    fn retained(&self) -> MutexGuard<'_, BTreeMap<String, Publish>> {
        self.retained.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn publish(&self, Publish { topic, payload, retain, .. }: Publish) {
        let message = Publish::from_bytes(topic, QoS::AtMostOnce, payload);
        if retain {
            let mut retained = self.retained();
            retained.remove(&message.topic);
            if !message.payload.is_empty() && retained.len() < MAX_RETAINED {
                retained.insert(message.topic.clone(), Publish { retain, ..message.clone() });
            }
        }
        let _ = self.live.send(message);
    }
}

/// Serves until it is dropped.
pub async fn serve(listener: TcpListener) {
    let topics = Arc::new(Topics { live: broadcast::Sender::new(BACKLOG), retained: Mutex::default() });
    let mut clients = JoinSet::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            // The process is out of descriptors, or the client has gone already.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        while clients.try_join_next().is_some() {}
        if clients.len() == MAX_CLIENTS {
            tracing::warn!("the demo's broker has {MAX_CLIENTS} clients, and refused another");
            continue;
        }
        let mut client = Client { topics: topics.clone(), is_connected: false, filters: Vec::new(), will: None };
        clients.spawn(async move {
            if let Err(error) = client.converse(stream).await {
                tracing::debug!("a client of the demo's broker has gone: {error}");
            }
            client.will.into_iter().for_each(|will| client.topics.publish(will));
        });
    }
}

struct Client {
    topics: Arc<Topics>,
    is_connected: bool,
    filters: Vec<String>,
    will: Option<Publish>,
}

impl Client {
    async fn converse(&mut self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut input = BytesMut::new();
        let mut live = self.topics.live.subscribe();
        loop {
            let mut replies = Vec::new();
            let mut is_over = false;
            tokio::select! {
                // Messages first, so that a new subscription gets nothing older than its retained ones.
                biased;
                message = live.recv() => match message {
                    Ok(message) if self.filters.iter().any(|filter| matches(&message.topic, filter)) => {
                        replies.push(Packet::Publish(message));
                    }
                    Ok(_) => {}
                    Err(RecvError::Lagged(_) | RecvError::Closed) => return Err(io::Error::other("it fell behind")),
                },
                count = stream.read_buf(&mut input) => {
                    is_over = count? == 0;
                    while !is_over {
                        match Packet::read(&mut input, MAX_PACKET_BYTES) {
                            Ok(packet) => is_over = !self.answer(packet, &mut replies),
                            Err(rumqttc::Error::InsufficientBytes(_)) => break,
                            Err(_) if !self.is_connected => is_over = !refuse_version(&mut replies),
                            Err(error) => return Err(io::Error::other(error)),
                        }
                    }
                }
            }
            let mut output = BytesMut::new();
            for reply in replies {
                reply.write(&mut output, usize::MAX).map_err(io::Error::other)?;
            }
            stream.write_all(&output).await?;
            if is_over {
                return Ok(());
            }
        }
    }

    /// Whether the conversation goes on.
    fn answer(&mut self, packet: Packet, replies: &mut Vec<Packet>) -> bool {
        match packet {
            Packet::Connect(connect) if connect.protocol != Protocol::V4 => return refuse_version(replies),
            Packet::Connect(connect) if !self.is_connected => {
                self.is_connected = true;
                self.will = connect.last_will.map(|will| Publish {
                    retain: will.retain,
                    ..Publish::from_bytes(will.topic, will.qos, will.message)
                });
                replies.push(Packet::ConnAck(ConnAck::new(ConnectReturnCode::Success, false)));
            }
            _ if !self.is_connected => return false,
            Packet::Publish(message) if rumqttc::valid_topic(&message.topic) => {
                replies.extend(match message.qos {
                    QoS::AtMostOnce => None,
                    QoS::AtLeastOnce => Some(Packet::PubAck(PubAck::new(message.pkid))),
                    QoS::ExactlyOnce => Some(Packet::PubRec(PubRec::new(message.pkid))),
                });
                self.topics.publish(message);
            }
            Packet::PubRel(release) => replies.push(Packet::PubComp(PubComp::new(release.pkid))),
            Packet::Subscribe(request) => {
                let codes = request.filters.iter().map(|filter| self.subscribe(&filter.path)).collect();
                replies.push(Packet::SubAck(SubAck::new(request.pkid, codes)));
                let is_wanted = |message: &&Publish| request.filters.iter().any(|it| matches(&message.topic, &it.path));
                replies.extend(self.topics.retained().values().filter(is_wanted).cloned().map(Packet::Publish));
            }
            Packet::Unsubscribe(request) => {
                self.filters.retain(|filter| !request.topics.contains(filter));
                replies.push(Packet::UnsubAck(UnsubAck::new(request.pkid)));
            }
            Packet::PingReq => replies.push(Packet::PingResp),
            Packet::Disconnect => {
                self.will = None;
                return false;
            }
            _ => return false,
        }
        true
    }

    fn subscribe(&mut self, filter: &str) -> SubscribeReasonCode {
        self.filters.retain(|known| known != filter);
        if !rumqttc::valid_filter(filter) || self.filters.len() == MAX_FILTERS {
            return SubscribeReasonCode::Failure;
        }
        self.filters.push(filter.to_owned());
        SubscribeReasonCode::Success(QoS::AtMostOnce)
    }
}

/// The answer that makes an MQTT 5 client try 3.1.1. The conversation does not go on.
fn refuse_version(replies: &mut Vec<Packet>) -> bool {
    replies.push(Packet::ConnAck(ConnAck::new(ConnectReturnCode::RefusedProtocolVersion, false)));
    false
}

/// rumqttc's own `matches` panics on a topic that begins with a letter outside ASCII.
fn matches(topic: &str, filter: &str) -> bool {
    let mut levels = topic.split('/');
    for wanted in filter.split('/') {
        match levels.next() {
            _ if wanted == "#" => return true,
            Some(level) if wanted == "+" || wanted == level => {}
            _ => return false,
        }
    }
    levels.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wildcards_match_whole_levels() {
        for (topic, filter) in [("é/b", "#"), ("a", "a/#"), ("a/b/c", "a/+/c"), ("a/", "a/+")] {
            assert!(matches(topic, filter), "{topic} {filter}");
        }
        for (topic, filter) in [("a/b", "a"), ("a", "a/+"), ("a/b/c", "a/+"), ("ab", "a/#")] {
            assert!(!matches(topic, filter), "{topic} {filter}");
        }
    }
}
