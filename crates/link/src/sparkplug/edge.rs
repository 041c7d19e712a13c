//! The edge node's messages, in the order and with the numbers that Sparkplug 3.0 demands. Pure.

use std::collections::BTreeMap;

use linewatch_core::config::mqtt::SparkplugConfig;
use linewatch_core::time::Timestamp;
use prost::Message as _;
use serde::Deserialize;

use super::payload::{Metric, Payload, PropertySet, PropertyValue, Value, datatype};
use super::tags::{Snapshot, Tag, Tags};
use crate::client::Message;

const NAMESPACE: &str = "spBv1.0";
const REBIRTH: &str = "Node Control/Rebirth";

/// The payload of a host's STATE topic.
#[derive(Debug, Clone, Copy, Deserialize)]
struct HostState {
    online: bool,
    timestamp: u64,
}

pub struct Edge {
    config: SparkplugConfig,
    node: String,
    /// That of the latest CONNECT.
    bd_seq: Option<u8>,
    seq: u8,
    host: Option<HostState>,
    /// What the hosts have been told since the last NBIRTH.
    told: Option<Snapshot>,
    /// By device and name.
    aliases: BTreeMap<(Option<String>, String), u64>,
}

impl Edge {
    pub fn new(config: &SparkplugConfig, node: &str) -> Self {
        Self {
            config: config.clone(),
            node: node.into(),
            bd_seq: None,
            seq: 0,
            host: None,
            told: None,
            aliases: BTreeMap::new(),
        }
    }

    /// Begins a session, and gives the will for its CONNECT packet.
    pub fn handle_connecting(&mut self, now: Timestamp) -> Message {
        self.bd_seq = Some(self.bd_seq.map_or(0, |last| last.wrapping_add(1)));
        (self.host, self.told) = (None, None);
        self.death(now)
    }

    pub fn death(&self, now: Timestamp) -> Message {
        let payload = Payload { timestamp: stamp(now), metrics: vec![self.bd_seq_metric(now)], seq: None };
        Message::reliable(self.topic("NDEATH", None), payload.encode_to_vec())
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = String> {
        [self.topic("NCMD", None)].into_iter().chain(self.state_topic())
    }

    pub fn is_born(&self) -> bool {
        self.told.is_some()
    }

    /// Whether a primary host is configured and not online on this broker.
    pub fn lacks_host(&self) -> bool {
        self.config.primary_host.is_some() && self.host.is_none_or(|host| !host.online)
    }

    pub fn handle_message(&mut self, message: &Message) {
        if self.state_topic().is_some_and(|topic| topic == message.topic) {
            let state = serde_json::from_slice::<HostState>(&message.payload).ok();
            self.host = state.filter(|new| self.host.is_none_or(|old| new.timestamp >= old.timestamp)).or(self.host);
        } else if !message.retain
            && let Ok(command) = Payload::decode(&message.payload[..])
            && command
                .metrics
                .iter()
                .any(|metric| metric.name() == REBIRTH && metric.value == Some(Value::Boolean(true)))
        {
            self.told = None;
        }
    }

    /// The messages that bring the hosts up to date with `snapshot`.
    pub fn poll(&mut self, snapshot: &Snapshot, now: Timestamp) -> Vec<Message> {
        let mut messages = Vec::new();
        if self.lacks_host() {
            return messages;
        }
        // Data may name only what a birth has declared, so a new rule or label means new births.
        let is_declared = |told: &Snapshot| {
            told.devices
                .iter()
                .all(|(name, old)| snapshot.devices.get(name).is_none_or(|new| new.keys().eq(old.keys())))
        };
        let told = self.told.replace(snapshot.clone()).filter(is_declared);
        if told.is_none() {
            self.seq = 0;
            self.aliases.clear();
        }
        messages.extend(self.report(None, told.as_ref().map(|told| &told.node), &snapshot.node, now));
        let told = told.unwrap_or_default().devices;
        for name in told.keys().filter(|name| !snapshot.devices.contains_key(*name)) {
            messages.push(self.numbered("DDEATH", Some(name), Vec::new(), now));
        }
        for (name, tags) in &snapshot.devices {
            messages.extend(self.report(Some(name), told.get(name), tags, now));
        }
        messages
    }

    /// A birth if nothing has been told, or else data with what has changed.
    fn report(&mut self, device: Option<&str>, told: Option<&Tags>, tags: &Tags, now: Timestamp) -> Option<Message> {
        let (kind, mut metrics) = match (device, told) {
            (None, None) => ("NBIRTH", vec![self.bd_seq_metric(now), plain(REBIRTH, &Tag::flag(Some(false)), now)]),
            (None, Some(_)) => ("NDATA", Vec::new()),
            (Some(_), None) => ("DBIRTH", Vec::new()),
            (Some(_), Some(_)) => ("DDATA", Vec::new()),
        };
        for (name, tag) in tags.iter().filter(|(name, tag)| told.is_none_or(|told| told.get(*name) != Some(tag))) {
            let mut metric = Metric { properties: Some(properties(tag, told.is_none())), ..plain(name, tag, now) };
            if self.config.aliases {
                let next = self.aliases.len() as u64 + 1;
                metric.alias = Some(*self.aliases.entry((device.map(Into::into), name.clone())).or_insert(next));
                if told.is_some() {
                    (metric.name, metric.datatype) = (None, None);
                }
            }
            metrics.push(metric);
        }
        (!metrics.is_empty()).then(|| self.numbered(kind, device, metrics, now))
    }

    fn numbered(&mut self, kind: &str, device: Option<&str>, metrics: Vec<Metric>, now: Timestamp) -> Message {
        let payload = Payload { timestamp: stamp(now), metrics, seq: Some(self.seq.into()) };
        self.seq = self.seq.wrapping_add(1);
        Message::live(self.topic(kind, device), payload.encode_to_vec())
    }

    fn bd_seq_metric(&self, now: Timestamp) -> Metric {
        plain("bdSeq", &Tag::count(self.bd_seq.unwrap_or(0).into()), now)
    }

    fn topic(&self, kind: &str, device: Option<&str>) -> String {
        [NAMESPACE, &self.config.group, kind, &self.node].into_iter().chain(device).collect::<Vec<_>>().join("/")
    }

    fn state_topic(&self) -> Option<String> {
        self.config.primary_host.as_ref().map(|host| format!("{NAMESPACE}/STATE/{host}"))
    }
}

fn plain(name: &str, tag: &Tag, now: Timestamp) -> Metric {
    Metric {
        name: Some(name.to_owned()),
        timestamp: stamp(now),
        datatype: Some(tag.datatype),
        is_null: tag.value.is_none().then_some(true),
        value: tag.value.clone(),
        ..Metric::default()
    }
}

fn properties(tag: &Tag, with_unit: bool) -> PropertySet {
    let quality = PropertyValue { datatype: Some(datatype::INT32), int_value: Some(tag.quality), string_value: None };
    let unit = tag.unit.filter(|_| with_unit).map(|unit| {
        (
            "engUnit".to_owned(),
            PropertyValue { datatype: Some(datatype::STRING), int_value: None, string_value: Some(unit.into()) },
        )
    });
    let (keys, values) = [("Quality".to_owned(), quality)].into_iter().chain(unit).unzip();
    PropertySet { keys, values }
}

fn stamp(time: Timestamp) -> Option<u64> {
    u64::try_from(time.unix_ms()).ok()
}
