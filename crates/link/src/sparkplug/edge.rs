//! The edge node's messages, in the order and with the numbers that Sparkplug 3.0 demands. Pure.

use std::collections::BTreeMap;

use linewatch_core::config::mqtt::SparkplugConfig;
use linewatch_core::time::Timestamp;
use prost::Message as _;
use serde::Deserialize;

use super::metrics::{MetricValue, MetricValues, NodeMetrics};
use super::payload::{Metric, Payload, PropertySet, PropertyValue, Value, datatype};
use crate::client::Message;

const NAMESPACE: &str = "spBv1.0";
const BD_SEQ: &str = "bdSeq";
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
    /// What has been reported since the last NBIRTH.
    reported: Option<NodeMetrics>,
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
            reported: None,
            aliases: BTreeMap::new(),
        }
    }

    /// That of the latest CONNECT.
    pub fn bd_seq(&self) -> Option<u8> {
        self.bd_seq
    }

    /// Goes on from the `bdSeq` of an earlier run.
    pub fn resume_after(&mut self, bd_seq: Option<u8>) {
        self.bd_seq = bd_seq;
    }

    /// Begins a session, and gives the will for its CONNECT packet.
    pub fn handle_connecting(&mut self, now: Timestamp) -> Message {
        self.bd_seq = Some(self.bd_seq.map_or(0, |last| last.wrapping_add(1)));
        self.host = None;
        self.reported = None;
        self.death(now)
    }

    pub fn death(&self, now: Timestamp) -> Message {
        let payload = Payload { timestamp: unix_ms(now), metrics: vec![self.bd_seq_metric(now)], seq: None };
        Message::reliable(self.topic("NDEATH", None), payload.encode_to_vec())
    }

    pub fn subscriptions(&self) -> impl Iterator<Item = String> {
        [self.topic("NCMD", None)].into_iter().chain(self.state_topic())
    }

    pub fn has_sent_birth(&self) -> bool {
        self.reported.is_some()
    }

    /// Whether a primary host is configured and not online on this broker.
    pub fn is_host_offline(&self) -> bool {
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
            self.reported = None;
        }
    }

    /// The messages that bring the hosts up to date with `current`.
    pub fn poll(&mut self, current: &NodeMetrics, now: Timestamp) -> Vec<Message> {
        let mut messages = Vec::new();
        if self.is_host_offline() {
            return messages;
        }
        // Data may name only what a birth has declared, so a new rule or model means new births.
        let is_declared = |reported: &NodeMetrics| {
            reported
                .devices
                .iter()
                .all(|(name, old)| current.devices.get(name).is_none_or(|new| new.keys().eq(old.keys())))
        };
        let mut node = current.node.clone();
        let reported = self.reported.take().filter(is_declared);
        if reported.is_none() {
            self.seq = 0;
            self.aliases.clear();
            messages.extend(self.report(None, None, &current.node, now));
        }
        let no_devices = BTreeMap::new();
        let devices = reported.as_ref().map_or(&no_devices, |reported| &reported.devices);
        for name in devices.keys().filter(|name| !current.devices.contains_key(*name)) {
            messages.push(self.numbered("DDEATH", Some(name), Vec::new(), now));
        }
        // All births come before any data.
        for (name, values) in current.devices.iter().filter(|(name, _)| !devices.contains_key(*name)) {
            messages.extend(self.report(Some(name), None, values, now));
        }
        match &reported {
            Some(reported) if current.is_starting => node.clone_from(&reported.node),
            Some(reported) => messages.extend(self.report(None, Some(&reported.node), &current.node, now)),
            None => {}
        }
        for (name, values) in &current.devices {
            if let Some(before) = devices.get(name) {
                messages.extend(self.report(Some(name), Some(before), values, now));
            }
        }
        self.reported = Some(NodeMetrics { node, ..current.clone() });
        messages
    }

    /// A birth if nothing has been reported, or else data with what has changed.
    fn report(
        &mut self,
        device: Option<&str>,
        reported: Option<&MetricValues>,
        values: &MetricValues,
        now: Timestamp,
    ) -> Option<Message> {
        let (kind, mut metrics) = match (device, reported) {
            (None, None) => {
                let bd_seq = Metric { alias: self.alias(None, BD_SEQ), ..self.bd_seq_metric(now) };
                ("NBIRTH", vec![bd_seq, named_metric(REBIRTH, &MetricValue::flag(Some(false)), now)])
            }
            (None, Some(_)) => ("NDATA", Vec::new()),
            (Some(_), None) => ("DBIRTH", Vec::new()),
            (Some(_), Some(_)) => ("DDATA", Vec::new()),
        };
        for (name, value) in
            values.iter().filter(|(name, value)| reported.is_none_or(|reported| reported.get(*name) != Some(value)))
        {
            let mut metric =
                Metric { properties: Some(properties(value, reported.is_none())), ..named_metric(name, value, now) };
            metric.alias = self.alias(device, name);
            if metric.alias.is_some() && reported.is_some() {
                metric.name = None;
                metric.datatype = None;
            }
            metrics.push(metric);
        }
        (!metrics.is_empty()).then(|| self.numbered(kind, device, metrics, now))
    }

    fn alias(&mut self, device: Option<&str>, name: &str) -> Option<u64> {
        let next = self.aliases.len() as u64 + 1;
        self.config.aliases.then(|| *self.aliases.entry((device.map(Into::into), name.into())).or_insert(next))
    }

    fn numbered(&mut self, kind: &str, device: Option<&str>, metrics: Vec<Metric>, now: Timestamp) -> Message {
        let payload = Payload { timestamp: unix_ms(now), metrics, seq: Some(self.seq.into()) };
        self.seq = self.seq.wrapping_add(1);
        Message::live(self.topic(kind, device), payload.encode_to_vec())
    }

    fn bd_seq_metric(&self, now: Timestamp) -> Metric {
        named_metric(BD_SEQ, &MetricValue::integer(self.bd_seq.unwrap_or(0).into()), now)
    }

    fn topic(&self, kind: &str, device: Option<&str>) -> String {
        [NAMESPACE, &self.config.group, kind, &self.node].into_iter().chain(device).collect::<Vec<_>>().join("/")
    }

    fn state_topic(&self) -> Option<String> {
        self.config.primary_host.as_ref().map(|host| format!("{NAMESPACE}/STATE/{host}"))
    }
}

fn named_metric(name: &str, value: &MetricValue, now: Timestamp) -> Metric {
    Metric {
        name: Some(name.to_owned()),
        timestamp: unix_ms(now),
        datatype: Some(value.datatype),
        is_null: value.value.is_none().then_some(true),
        value: value.value.clone(),
        ..Metric::default()
    }
}

fn properties(value: &MetricValue, with_unit: bool) -> PropertySet {
    let quality = PropertyValue { datatype: Some(datatype::INT32), int_value: Some(value.quality), string_value: None };
    let unit = value.unit.filter(|_| with_unit).map(|unit| {
        (
            "engUnit".to_owned(),
            PropertyValue { datatype: Some(datatype::STRING), int_value: None, string_value: Some(unit.into()) },
        )
    });
    let (keys, values) = [("Quality".to_owned(), quality)].into_iter().chain(unit).unzip();
    PropertySet { keys, values }
}

fn unix_ms(time: Timestamp) -> Option<u64> {
    u64::try_from(time.unix_ms()).ok()
}
