//! MQTT 5 and 3.1.1 as bytes. rumqttc makes and parses the packets and keeps the protocol's state; no other file names it.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use linewatch_core::delivery::LinkProblemKind as Kind;
use rumqttc::v5::mqttbytes::v5 as packet5;
use rumqttc::{self as v4, v5};

use super::{Cause, Incoming, LinkError, Message, Qos};

/// A longer packet is cut to this length, so a huge message costs neither memory nor the connection.
const MAX_PACKET_BYTES: usize = 512 * 1024;

/// Packet ids wrap here, far above the number in flight, so that none is reused while it is out.
const PACKET_IDS: u16 = 2048;

const PINGRESP: [u8; 2] = [0xd0, 0];

/// rumqttc's requests cannot give a DISCONNECT a reason.
const DISCONNECT_WITH_WILL: [u8; 3] = [0xe0, 1, 0x04];

enum State {
    V5(v5::MqttState),
    V311(v4::MqttState),
}

/// The limits in a broker's CONNACK.
#[derive(Debug, Default)]
pub struct BrokerLimits {
    pub receive_max: Option<u16>,
    pub max_packet_bytes: Option<u32>,
    pub keep_alive_s: Option<u16>,
}

pub struct Codec {
    state: State,
    pub input: BytesMut,
    pub output: BytesMut,
    /// What is still to come of a packet that was cut.
    skip: usize,
    pings: u64,
    pongs: u64,
}

impl Codec {
    /// Begins a clean session: the outbox is the only queue.
    pub fn connect(
        is_v5: bool,
        client_id: &str,
        keep_alive: u16,
        login: Option<(&str, &str)>,
        will: Option<&Message>,
    ) -> Result<Self, LinkError> {
        let mut output = BytesMut::new();
        let state = if is_v5 {
            let connect =
                packet5::Connect { keep_alive, client_id: client_id.into(), clean_start: true, properties: None };
            let will = will.map(|m| packet5::LastWill::new(&m.topic, m.payload.clone(), qos5(m.qos), m.retain, None));
            let login = login.map(|(name, password)| packet5::Login::new(name, password));
            packet5::Packet::Connect(connect, will, login).write(&mut output, None).map_err(protocol_error)?;
            State::V5(v5::MqttState::new(PACKET_IDS, false))
        } else {
            let last_will = will.map(|m| v4::LastWill::new(&m.topic, m.payload.clone(), qos4(m.qos), m.retain));
            let login = login.map(|(name, password)| v4::Login::new(name, password));
            v4::Connect { keep_alive, last_will, login, ..v4::Connect::new(client_id) }
                .write(&mut output)
                .map_err(protocol_error)?;
            State::V311(v4::MqttState::new(PACKET_IDS, false))
        };
        Ok(Self { state, input: BytesMut::new(), output, skip: 0, pings: 0, pongs: 0 })
    }

    pub fn is_v5(&self) -> bool {
        matches!(self.state, State::V5(_))
    }

    /// The messages that the broker has not acknowledged.
    pub fn in_flight(&self) -> u16 {
        match &self.state {
            State::V5(state) => state.inflight(),
            State::V311(state) => state.inflight(),
        }
    }

    /// Gives the packet's id, which is 0 at QoS 0.
    pub fn publish(&mut self, message: &Message) -> Result<u16, LinkError> {
        let topic = &message.topic;
        let payload = &message.payload;
        let retain = message.retain;
        self.request(
            || {
                v5::Request::Publish(packet5::Publish {
                    retain,
                    ..packet5::Publish::new(topic, qos5(message.qos), payload.clone(), None)
                })
            },
            || {
                v4::Request::Publish(v4::Publish {
                    retain,
                    ..v4::Publish::from_bytes(topic, qos4(message.qos), payload.clone())
                })
            },
        )
    }

    /// On MQTT 5 a message keeps its retain flag even if it is published after this.
    pub fn subscribe(&mut self, filter: &str, qos: Qos) -> Result<u16, LinkError> {
        let filter5 = packet5::Filter { preserve_retain: true, ..packet5::Filter::new(filter, qos5(qos)) };
        self.request(
            || v5::Request::Subscribe(packet5::Subscribe::new(filter5, None)),
            || v4::Request::Subscribe(v4::Subscribe::new(filter, qos4(qos))),
        )
    }

    /// The caller times out on silence, not on a missing PINGRESP, which may be queued behind other traffic.
    pub fn ping(&mut self) -> Result<u64, LinkError> {
        match &mut self.state {
            State::V5(state) => state.await_pingresp = false,
            State::V311(state) => state.await_pingresp = false,
        }
        self.request(|| v5::Request::PingReq, || v4::Request::PingReq(v4::PingReq))?;
        self.pings += 1;
        Ok(self.pings)
    }

    pub fn disconnect(&mut self) -> Result<(), LinkError> {
        self.request(|| v5::Request::Disconnect, || v4::Request::Disconnect(v4::Disconnect)).map(drop)
    }

    /// On MQTT 3.1.1, that is asked for by closing the connection without a word.
    pub fn disconnect_with_will(&mut self) {
        if self.is_v5() {
            self.output.put_slice(&DISCONNECT_WITH_WILL);
        }
    }

    fn request(
        &mut self,
        five: impl FnOnce() -> v5::Request,
        four: impl FnOnce() -> v4::Request,
    ) -> Result<u16, LinkError> {
        let stuck = || LinkError::new(Kind::Refused, "the broker has left a message unacknowledged");
        match &mut self.state {
            State::V5(state) => {
                let packet = state.handle_outgoing_packet(five()).map_err(protocol_error)?.ok_or_else(stuck)?;
                state.events.clear();
                packet.write(&mut self.output, None).map_err(protocol_error)?;
                Ok(match packet {
                    packet5::Packet::Publish(publish) => publish.pkid,
                    packet5::Packet::Subscribe(subscribe) => subscribe.pkid,
                    _ => 0,
                })
            }
            State::V311(state) => {
                let packet = state.handle_outgoing_packet(four()).map_err(protocol_error)?.ok_or_else(stuck)?;
                state.events.clear();
                packet.write(&mut self.output, usize::MAX).map_err(protocol_error)?;
                Ok(match packet {
                    v4::Packet::Publish(publish) => publish.pkid,
                    v4::Packet::Subscribe(subscribe) => subscribe.pkid,
                    _ => 0,
                })
            }
        }
    }

    /// The next packet of `input` that concerns the caller.
    pub fn decode(&mut self) -> Result<Option<Incoming>, LinkError> {
        while let Some(frame) = self.next_frame()? {
            if frame[..] == PINGRESP {
                self.pongs = self.pings.min(self.pongs + 1);
                return Ok(Some(Incoming::Pong(self.pongs)));
            }
            let incoming = match &mut self.state {
                State::V5(state) => decode5(state, frame, &mut self.output)?,
                State::V311(state) => decode4(state, frame, &mut self.output)?,
            };
            if incoming.is_some() {
                return Ok(incoming);
            }
        }
        Ok(None)
    }

    fn next_frame(&mut self) -> Result<Option<BytesMut>, LinkError> {
        let skipped = self.skip.min(self.input.len());
        self.input.advance(skipped);
        self.skip -= skipped;
        match v4::check(self.input.iter(), MAX_PACKET_BYTES) {
            Ok(header) => Ok(Some(self.input.split_to(header.frame_length()))),
            Err(v4::Error::InsufficientBytes(_)) => Ok(None),
            Err(v4::Error::PayloadSizeLimitExceeded(_)) if self.input.len() < MAX_PACKET_BYTES + 5 => Ok(None),
            Err(v4::Error::PayloadSizeLimitExceeded(length)) => {
                let mut frame = BytesMut::new();
                frame.put_u8(self.input.get_u8());
                while self.input.get_u8() & 0x80 != 0 {}
                frame.put_slice(&[0x80, 0x80, (MAX_PACKET_BYTES >> 14) as u8]);
                frame.put(self.input.split_to(MAX_PACKET_BYTES));
                self.skip = length - MAX_PACKET_BYTES;
                Ok(Some(frame))
            }
            Err(error) => Err(protocol_error(error)),
        }
    }
}

fn decode5(
    state: &mut v5::MqttState,
    mut frame: BytesMut,
    output: &mut BytesMut,
) -> Result<Option<Incoming>, LinkError> {
    use packet5::{ConnectReturnCode as Code, Packet, PubAckReason, SubscribeReasonCode};
    // rumqttc cannot parse a DISCONNECT in its short forms.
    if let [0xe0, _, rest @ ..] = &frame[..] {
        let reason = packet5::DisconnectReasonCode::try_from(rest.first().copied().unwrap_or(0));
        return Err(match reason.map_err(protocol_error)? {
            packet5::DisconnectReasonCode::SessionTakenOver => {
                LinkError::new(Kind::Refused, "another client has this node's id").caused_by(Cause::TakenOver)
            }
            reason => LinkError::new(Kind::Unreachable, format!("the broker ended the connection: {reason:?}")),
        });
    }
    let packet = Packet::read(&mut frame, None).map_err(protocol_error)?;
    let incoming = match &packet {
        Packet::ConnAck(ack) => {
            return match ack.code {
                Code::Success => {
                    Ok(Some(Incoming::ConnAck(ack.properties.as_ref().map_or_else(BrokerLimits::default, |limits| {
                        BrokerLimits {
                            receive_max: limits.receive_max,
                            max_packet_bytes: limits.max_packet_size,
                            keep_alive_s: limits.server_keep_alive,
                        }
                    }))))
                }
                code => Err(connection_refused(matches!(code, Code::BadUserNamePassword | Code::NotAuthorized), code)),
            };
        }
        Packet::Publish(publish) => {
            Some(received(String::from_utf8_lossy(&publish.topic), &publish.payload, publish.retain))
        }
        Packet::PubAck(ack) => Some(Incoming::Ack {
            id: ack.pkid,
            refusal: match ack.reason {
                PubAckReason::Success | PubAckReason::NoMatchingSubscribers => None,
                PubAckReason::NotAuthorized => Some(denied()),
                PubAckReason::QuotaExceeded => Some(refused(ack.reason)),
                reason => Some(refused(reason).caused_by(Cause::Objection)),
            },
        }),
        Packet::SubAck(ack) => {
            let granted = matches!(ack.return_codes[..], [SubscribeReasonCode::Success(_)]);
            Some(Incoming::Ack { id: ack.pkid, refusal: (!granted).then(denied) })
        }
        _ => None,
    };
    if let Some(ack) = state.handle_incoming_packet(packet).map_err(protocol_error)? {
        ack.write(output, None).map_err(protocol_error)?;
    }
    state.events.clear();
    Ok(incoming)
}

fn decode4(
    state: &mut v4::MqttState,
    mut frame: BytesMut,
    output: &mut BytesMut,
) -> Result<Option<Incoming>, LinkError> {
    use v4::{ConnectReturnCode as Code, Packet};
    let packet = Packet::read(&mut frame, MAX_PACKET_BYTES).map_err(protocol_error)?;
    let incoming = match &packet {
        Packet::ConnAck(ack) if ack.code == Code::Success => {
            return Ok(Some(Incoming::ConnAck(BrokerLimits::default())));
        }
        Packet::ConnAck(v4::ConnAck { code, .. }) => {
            return Err(connection_refused(matches!(code, Code::BadUserNamePassword | Code::NotAuthorized), code));
        }
        Packet::Publish(publish) => Some(received(&publish.topic, &publish.payload, publish.retain)),
        Packet::PubAck(ack) => Some(Incoming::Ack { id: ack.pkid, refusal: None }),
        Packet::SubAck(ack) => {
            let refusal = ack.return_codes.contains(&v4::SubscribeReasonCode::Failure).then(denied);
            Some(Incoming::Ack { id: ack.pkid, refusal })
        }
        _ => None,
    };
    if let Some(ack) = state.handle_incoming_packet(packet).map_err(protocol_error)? {
        ack.write(output, usize::MAX).map_err(protocol_error)?;
    }
    state.events.clear();
    Ok(incoming)
}

fn received(topic: impl Into<String>, payload: &Bytes, retain: bool) -> Incoming {
    Incoming::Message(Message { retain, ..Message::live(topic, payload.clone()) })
}

fn connection_refused(for_login: bool, code: impl std::fmt::Debug) -> LinkError {
    if for_login {
        LinkError::new(
            Kind::LoginRefused,
            format!("login refused: wrong username or password, or not authorised ({code:?})"),
        )
    } else {
        LinkError::new(Kind::Refused, format!("the broker refused the connection ({code:?})"))
    }
}

fn refused(reason: packet5::PubAckReason) -> LinkError {
    LinkError::new(Kind::Refused, format!("the broker refuses ({reason:?})"))
}

fn denied() -> LinkError {
    LinkError::new(Kind::TopicDenied, "the broker has denied")
}

fn protocol_error(cause: impl std::fmt::Display) -> LinkError {
    LinkError::new(Kind::Refused, format!("the other end does not speak this version of MQTT: {cause}"))
}

fn qos5(qos: Qos) -> v5::mqttbytes::QoS {
    match qos {
        Qos::AtMostOnce => v5::mqttbytes::QoS::AtMostOnce,
        Qos::AtLeastOnce => v5::mqttbytes::QoS::AtLeastOnce,
    }
}

fn qos4(qos: Qos) -> v4::QoS {
    match qos {
        Qos::AtMostOnce => v4::QoS::AtMostOnce,
        Qos::AtLeastOnce => v4::QoS::AtLeastOnce,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_message_is_cut_and_the_next_is_whole_however_the_bytes_arrive() {
        let mut random = fastrand::Rng::with_seed(1);
        for is_v5 in [true, false] {
            let [mut sender, mut receiver] = [(); 2].map(|()| Codec::connect(is_v5, "id", 1, None, None).unwrap());
            sender.output.clear();
            sender.publish(&Message::reliable("huge", vec![b'x'; 3_000_000])).unwrap();
            sender.publish(&Message::reliable("next", "whole")).unwrap();
            let mut lengths = Vec::new();
            while !sender.output.is_empty() {
                receiver.input.put(sender.output.split_to(random.usize(1..100_000).min(sender.output.len())));
                while let Some(Incoming::Message(message)) = receiver.decode().unwrap() {
                    lengths.push(message.payload.len());
                }
                assert!(receiver.input.len() < MAX_PACKET_BYTES + 5);
            }
            assert!(matches!(lengths[..], [500_000..MAX_PACKET_BYTES, 5]), "{lengths:?}");
        }
    }

    #[test]
    fn garbage_from_a_broker_never_panics() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut codecs = [true, false].map(|is_v5| Codec::connect(is_v5, "id", 1, None, None).unwrap());
        let mut refused = 0;
        for _ in 0..20_000 {
            let codec = &mut codecs[random.usize(..2)];
            let length = random.u8(..12);
            codec.input = [random.u8(..), length]
                .into_iter()
                .chain((0..length).map(|_| random.u8(..) >> random.u8(..8)))
                .collect();
            refused += usize::from(codec.decode().is_err());
        }
        assert!(refused > 10_000);
    }
}
