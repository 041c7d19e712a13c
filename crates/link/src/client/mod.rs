//! One connection to a broker.
//!
//! The socket is driven here, and not by rumqttc's event loop, which queues messages out of sight, drops them when it
//! reconnects, and disconnects on an oversized one. Here a publish gives its packet id, and nothing outlives a connection.

mod codec;
mod dialer;
mod tls;

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Buf, Bytes};
use linewatch_core::delivery::LinkProblemKind as Kind;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::time::{Instant, Sleep, sleep, timeout};

use self::codec::{BrokerLimits, Codec};
pub use self::dialer::{Dialer, check_credentials};
pub use self::tls::Expiry;

/// The most messages that wait for an acknowledgement, unless the broker asks for fewer.
pub const MAX_IN_FLIGHT: u16 = 200;

/// Nothing more is queued while this much waits for the socket.
const MAX_OUTPUT_BYTES: usize = 64 * 1024;

/// More than a PUBLISH packet's header needs beside its topic.
const HEADER_BYTES: usize = 16;

trait Socket: AsyncRead + AsyncWrite + Send {}
impl<T: AsyncRead + AsyncWrite + Send> Socket for T {}
type Stream = Pin<Box<dyn Socket>>;

/// Why a connection or a message failed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct LinkError {
    /// What sort of failure it is.
    pub kind: Kind,
    pub(crate) message: String,
    pub(crate) cause: Option<Cause>,
}

/// The causes of failure that bear on what is tried next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// The broker closed the connection, and gave no reason.
    HungUp,
    /// The broker said that another client has the same id.
    TakenOver,
    /// The broker read a message and did not acknowledge it.
    Unacknowledged,
    /// The broker refused a message, and not for its topic or a quota. It may take another.
    Objection,
}

impl LinkError {
    pub(crate) fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), cause: None }
    }

    pub(crate) fn caused_by(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    /// A broker's refusal of our certificate comes as a TLS alert, which OpenSSL gives only as text.
    fn from_transport(error: impl std::fmt::Display) -> Self {
        let text = error.to_string();
        match text.split(':').find(|part| part.contains(" alert ")) {
            Some(alert) if alert.contains("expired") => {
                Self::new(Kind::CertificateExpired, "this node's certificate has expired")
            }
            Some(alert) => {
                Self::new(Kind::CertificateRefused, format!("the broker refused this node's certificate: {alert}"))
            }
            None => Self::new(Kind::Unreachable, text),
        }
    }

    pub(crate) fn at(self, broker: impl std::fmt::Display) -> Self {
        Self { message: format!("{broker}: {}", self.message), ..self }
    }

    /// Completes a refusal with the topic that it concerns.
    pub(crate) fn on_topic(self, topic: &str) -> Self {
        Self::new(self.kind, format!("{} the topic {topic}", self.message))
    }
}

/// MQTT's quality of service. Level 2 is not used.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Qos {
    /// QoS 0.
    AtMostOnce,
    /// QoS 1: the broker acknowledges it.
    AtLeastOnce,
}

/// A message to or from the broker.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Message {
    /// Its topic.
    pub topic: String,
    /// Its payload.
    pub payload: Bytes,
    /// Its quality of service.
    pub qos: Qos,
    /// Whether the broker keeps it.
    pub retain: bool,
}

impl Message {
    pub(crate) fn live(topic: impl Into<String>, payload: impl Into<Bytes>) -> Self {
        Self { topic: topic.into(), payload: payload.into(), qos: Qos::AtMostOnce, retain: false }
    }

    pub(crate) fn reliable(topic: impl Into<String>, payload: impl Into<Bytes>) -> Self {
        Self { qos: Qos::AtLeastOnce, ..Self::live(topic, payload) }
    }

    pub(crate) fn retained(topic: impl Into<String>, payload: impl Into<Bytes>) -> Self {
        Self { retain: true, ..Self::reliable(topic, payload) }
    }
}

#[derive(Debug)]
pub enum Incoming {
    ConnAck(BrokerLimits),
    Message(Message),
    /// A PUBACK or a SUBACK.
    Ack {
        id: u16,
        refusal: Option<LinkError>,
    },
    /// The answer to the ping with this number. The broker has read all that was sent before that.
    Pong(u64),
    /// The socket has caught up, so there may be room again.
    Drained,
}

pub struct Client {
    stream: Stream,
    codec: Codec,
    limits: BrokerLimits,
    keep_alive: Duration,
    ping_timer: Pin<Box<Sleep>>,
    /// Whether anything has come since the last ping.
    received_since_ping: bool,
    /// The first expiry among the certificates in use.
    pub expiry: Option<Expiry>,
}

impl Client {
    async fn handshake(
        stream: Stream,
        codec: Codec,
        keep_alive_s: u16,
        expiry: Option<Expiry>,
    ) -> Result<Self, LinkError> {
        let keep_alive = Duration::ZERO;
        let ping_timer = Box::pin(sleep(Duration::MAX));
        let mut client = Self {
            stream,
            codec,
            limits: BrokerLimits::default(),
            keep_alive,
            ping_timer,
            received_since_ping: true,
            expiry,
        };
        let Incoming::ConnAck(limits) = client.next().await? else {
            return Err(LinkError::new(Kind::Refused, "the other end does not speak MQTT"));
        };
        client.keep_alive = Duration::from_secs(limits.keep_alive_s.filter(|s| *s > 0).unwrap_or(keep_alive_s).into());
        client.ping_timer.as_mut().reset(Instant::now() + client.keep_alive);
        Ok(Self { limits, ..client })
    }

    pub fn is_v5(&self) -> bool {
        self.codec.is_v5()
    }

    /// Whether a message at QoS 0 may be published now.
    pub fn has_room(&self) -> bool {
        self.codec.output.len() < MAX_OUTPUT_BYTES
    }

    /// Whether a message at QoS 1 may be published now.
    pub fn has_window(&self) -> bool {
        self.has_room()
            && self.codec.in_flight() < self.limits.receive_max.unwrap_or(MAX_IN_FLIGHT).clamp(1, MAX_IN_FLIGHT)
    }

    pub fn is_idle(&self) -> bool {
        self.codec.in_flight() == 0 && self.codec.output.is_empty()
    }

    /// The longest payload that the broker takes on a topic, if it has announced a limit.
    pub fn max_payload_bytes(&self, topic: &str) -> Option<usize> {
        self.limits.max_packet_bytes.map(|limit| (limit as usize).saturating_sub(topic.len() + HEADER_BYTES))
    }

    /// Refuses a message that the broker would disconnect on.
    pub fn check_size(&self, message: &Message) -> Result<(), LinkError> {
        match self.limits.max_packet_bytes {
            Some(limit) if message.topic.len() + message.payload.len() + HEADER_BYTES > limit as usize => {
                Err(LinkError::new(Kind::Refused, format!("the broker's limit of {limit} bytes is too small for")))
            }
            _ => Ok(()),
        }
    }

    /// Queues a message, which [`Client::next`] sends, and gives the id that its acknowledgement will have.
    pub fn publish(&mut self, message: &Message) -> Result<u16, LinkError> {
        self.codec.publish(message)
    }

    pub fn subscribe(&mut self, filter: &str, qos: Qos) -> Result<u16, LinkError> {
        self.codec.subscribe(filter, qos)
    }

    /// Queues a ping, and gives its number.
    pub fn ping(&mut self) -> Result<u64, LinkError> {
        self.codec.ping()
    }

    /// Sends what is queued, keeps the link alive, and gives what comes. It may be cancelled at any point.
    pub async fn next(&mut self) -> Result<Incoming, LinkError> {
        poll_fn(|context| self.poll_next(context)).await
    }

    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Result<Incoming, LinkError>> {
        loop {
            if let Some(incoming) = self.codec.decode()? {
                return Poll::Ready(Ok(incoming));
            }
            let was_full = !self.has_room();
            while !self.codec.output.is_empty()
                && let Poll::Ready(written) = self.stream.as_mut().poll_write(context, &self.codec.output)
            {
                match written {
                    Ok(length) => self.codec.output.advance(length),
                    // A broker that disconnects may have said why, so the error is left for the read to find.
                    Err(_) => self.codec.output.clear(),
                }
            }
            if was_full && self.has_room() {
                return Poll::Ready(Ok(Incoming::Drained));
            }
            self.codec.input.reserve(16 * 1024);
            if let Poll::Ready(read) = std::pin::pin!(self.stream.read_buf(&mut self.codec.input)).poll(context) {
                if read.map_err(|error| LinkError::from_transport(error).caused_by(Cause::HungUp))? == 0 {
                    let closed = LinkError::new(Kind::Unreachable, "the broker closed the connection");
                    return Poll::Ready(Err(closed.caused_by(Cause::HungUp)));
                }
                self.received_since_ping = true;
                continue;
            }
            ready!(self.ping_timer.as_mut().poll(context));
            if !std::mem::take(&mut self.received_since_ping) {
                return Poll::Ready(Err(LinkError::new(Kind::Unreachable, "the broker has gone silent")));
            }
            self.codec.ping()?;
            self.ping_timer.as_mut().reset(Instant::now() + self.keep_alive);
        }
    }

    /// Publishes a last message and disconnects. The will is cancelled only once that has been acknowledged.
    pub async fn disconnect(mut self, last_message: Option<&Message>, cancel_will: bool) {
        let disconnect = async {
            if let Some(message) = last_message {
                while !self.has_window() {
                    self.next().await?;
                }
                let sent = self.publish(message)?;
                while !matches!(self.next().await?, Incoming::Ack { id, .. } if id == sent) {}
            }
            if cancel_will {
                self.codec.disconnect()?;
            } else {
                self.codec.disconnect_with_will();
            }
            self.stream.write_all(&self.codec.output).await.map_err(LinkError::from_transport)?;
            self.stream.shutdown().await.map_err(LinkError::from_transport)
        };
        let _ = timeout(Duration::from_secs(1), disconnect).await;
    }
}
