//! Each test is named after the rule of Sparkplug 3.0 that it checks: its id without `tck-id-`.

use linewatch_core::config::mqtt::SparkplugConfig;
use prost::Message as _;

use super::metrics::{BAD, GOOD, MetricValue, MetricValues};
use super::payload::{Metric, Payload, Value, datatype};
use super::*;
use crate::client::{Message, Qos};

fn now() -> Timestamp {
    Timestamp::from_unix_ms(1234)
}

fn connected(primary_host: Option<&str>, aliases: bool) -> Edge {
    let mut edge =
        Edge::new(&SparkplugConfig { group: "g".into(), primary_host: primary_host.map(Into::into), aliases }, "n");
    edge.handle_connecting(now());
    edge
}

fn born(aliases: bool) -> Edge {
    let mut edge = connected(None, aliases);
    poll(&mut edge, 0);
    edge
}

fn named<const N: usize>(values: [(&str, MetricValue); N]) -> MetricValues {
    values.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

fn metrics(count: u64) -> NodeMetrics {
    let node = named([
        ("Heat", MetricValue { unit: Some("°C"), ..MetricValue::number(None) }),
        ("Sum", MetricValue::integer(count)),
    ]);
    let device = named([("Fixed", MetricValue::integer(7)), ("Sum", MetricValue::integer(count))]);
    NodeMetrics { node, devices: [("a".into(), device.clone()), ("b".into(), device)].into(), is_starting: false }
}

fn poll(edge: &mut Edge, count: u64) -> Vec<Message> {
    edge.poll(&metrics(count), now())
}

fn payload(message: &Message) -> Payload {
    Payload::decode(&message.payload[..]).unwrap()
}

fn metric(message: &Message, name: &str) -> Metric {
    payload(message).metrics.into_iter().find(|metric| metric.name() == name).unwrap()
}

fn kinds(messages: &[Message]) -> Vec<&str> {
    messages.iter().map(|message| message.topic.strip_prefix("spBv1.0/g/").unwrap()).collect()
}

fn rebirth(value: bool) -> Message {
    let metric =
        Metric { name: Some("Node Control/Rebirth".into()), value: Some(Value::Boolean(value)), ..Metric::default() };
    Message::live("spBv1.0/g/NCMD/n", Payload { metrics: vec![metric], ..Payload::default() }.encode_to_vec())
}

fn state(online: bool, timestamp: u64) -> Message {
    Message::retained("spBv1.0/STATE/scada", format!(r#"{{"online":{online},"timestamp":{timestamp}}}"#))
}

#[test]
fn principles_birth_certificates_order() {
    let mut edge = connected(None, false);
    assert_eq!(kinds(&poll(&mut edge, 0)), ["NBIRTH/n", "DBIRTH/n/a", "DBIRTH/n/b"]);
    assert_eq!(kinds(&poll(&mut edge, 1)), ["NDATA/n", "DDATA/n/a", "DDATA/n/b"]);
    edge.handle_connecting(now());
    assert_eq!(kinds(&poll(&mut edge, 2))[0], "NBIRTH/n");
}

#[test]
fn principles_birth_certificates_order_while_cameras_start() {
    let starting = |count| NodeMetrics { devices: Default::default(), is_starting: true, ..metrics(count) };
    let mut edge = connected(None, false);
    assert_eq!(kinds(&edge.poll(&starting(0), now())), ["NBIRTH/n"]);
    assert_eq!(edge.poll(&starting(1), now()), []);
    assert_eq!(kinds(&poll(&mut edge, 1)), ["DBIRTH/n/a", "DBIRTH/n/b", "NDATA/n"]);
}

#[test]
fn message_flow_edge_node_birth_publish_will_message() {
    let will = connected(None, false).handle_connecting(now());
    assert_eq!((will.topic.as_str(), will.qos, will.retain), ("spBv1.0/g/NDEATH/n", Qos::AtLeastOnce, false));
    assert_eq!((payload(&will).metrics.len(), payload(&will).seq), (1, None));
    assert_eq!(metric(&will, "bdSeq").datatype, Some(datatype::INT64));
}

#[test]
fn topics_nbirth_bdseq_increment() {
    let mut edge = connected(None, false);
    assert_eq!(metric(&edge.death(now()), "bdSeq").value, Some(Value::Long(0)));
    for connects in 1..300 {
        let will = metric(&edge.handle_connecting(now()), "bdSeq");
        assert_eq!(will.value, Some(Value::Long(connects % 256)));
        assert_eq!(metric(&poll(&mut edge, 0)[0], "bdSeq"), will);
    }
}

#[test]
fn payloads_sequence_num_incrementing() {
    let mut edge = connected(None, false);
    for (index, message) in (0..100).flat_map(|count| poll(&mut edge, count)).enumerate() {
        assert_eq!(payload(&message).seq, Some(index as u64 % 256));
    }
}

#[test]
fn topics_nbirth_mqtt_and_topics_ddata_mqtt() {
    let mut edge = connected(None, false);
    assert!(
        (0..2)
            .flat_map(|count| poll(&mut edge, count))
            .all(|message| message.qos == Qos::AtMostOnce && !message.retain)
    );
}

#[test]
fn payloads_name_birth_data_requirement() {
    let mut edge = connected(None, false);
    for payload in (0..2).flat_map(|count| poll(&mut edge, count)).map(|message| payload(&message)) {
        assert!(payload.timestamp == Some(1234) && payload.metrics.iter().all(|metric| metric.timestamp == Some(1234)));
    }
}

#[test]
fn operational_behavior_data_publish_nbirth_values() {
    let unknown = metric(&poll(&mut connected(None, false), 0)[0], "Heat");
    assert_eq!((unknown.is_null, unknown.value, unknown.datatype), (Some(true), None, Some(datatype::DOUBLE)));
}

#[test]
fn payloads_propertyset_quality_value_value() {
    let birth = &poll(&mut connected(None, false), 0)[0];
    let [heat, sum] = ["Heat", "Sum"].map(|name| metric(birth, name).properties.unwrap());
    assert_eq!(heat.keys, ["Quality", "engUnit"]);
    assert_eq!((heat.values[0].int_value, heat.values[1].string_value()), (Some(BAD), "°C"));
    assert_eq!((sum.values[0].datatype, sum.values[0].int_value), (Some(datatype::INT32), Some(GOOD)));
}

#[test]
fn principles_rbe_recommended() {
    let mut edge = born(false);
    assert_eq!(poll(&mut edge, 0), []);
    assert!(poll(&mut edge, 1).iter().all(|data| payload(data).metrics == [metric(data, "Sum")]));
}

#[test]
fn topics_nbirth_metric_reqs() {
    let mut grown = metrics(0);
    grown.devices.get_mut("a").unwrap().insert("New".into(), MetricValue::integer(1));
    assert_eq!(kinds(&born(false).poll(&grown, now())), ["NBIRTH/n", "DBIRTH/n/a", "DBIRTH/n/b"]);
}

#[test]
fn topics_nbirth_rebirth_metric() {
    let rebirth = metric(&poll(&mut connected(None, true), 0)[0], "Node Control/Rebirth");
    assert_eq!((rebirth.value, rebirth.alias), (Some(Value::Boolean(false)), None));
}

#[test]
fn operational_behavior_data_commands_rebirth_action() {
    let mut edge = connected(None, false);
    let births = poll(&mut edge, 0);
    edge.handle_message(&rebirth(false));
    edge.handle_message(&Message { retain: true, ..rebirth(true) });
    edge.handle_message(&Message::live("spBv1.0/g/NCMD/n", "not protobuf"));
    assert_eq!(poll(&mut edge, 0), []);
    edge.handle_message(&rebirth(true));
    assert_eq!(poll(&mut edge, 0), births);
}

#[test]
fn operational_behavior_device_ddeath() {
    let mut edge = born(false);
    let mut without = metrics(0);
    without.devices.remove("a");
    let death = edge.poll(&without, now());
    assert_eq!((kinds(&death), payload(&death[0]).seq), (vec!["DDEATH/n/a"], Some(3)));
    assert_eq!(kinds(&poll(&mut edge, 0)), ["DBIRTH/n/a"]);
}

#[test]
fn payloads_alias_uniqueness() {
    let births = poll(&mut connected(None, true), 0);
    let aliases = births.iter().flat_map(|birth| payload(birth).metrics).filter_map(|metric| metric.alias);
    assert_eq!(aliases.collect::<std::collections::BTreeSet<_>>().len(), 7);
    assert!(metric(&births[0], "bdSeq").alias.is_some());
}

#[test]
fn payloads_alias_data_cmd_requirement() {
    let mut edge = connected(None, true);
    let alias = metric(&poll(&mut edge, 0)[2], "Sum").alias;
    let data = payload(&poll(&mut edge, 1)[2]).metrics.remove(0);
    assert_eq!((data.alias, data.name, data.datatype), (alias, None, None));
}

#[test]
fn message_flow_edge_node_birth_publish_phid_wait() {
    let mut edge = connected(Some("scada"), false);
    assert_eq!(edge.subscriptions().collect::<Vec<_>>(), ["spBv1.0/g/NCMD/n", "spBv1.0/STATE/scada"]);
    for too_early in [rebirth(true), state(false, 5), state(true, 4), Message::live("spBv1.0/STATE/scada", "ONLINE")] {
        edge.handle_message(&too_early);
        assert_eq!(poll(&mut edge, 0), []);
    }
    edge.handle_message(&state(true, 5));
    assert_eq!(kinds(&poll(&mut edge, 0))[0], "NBIRTH/n");
}

#[test]
fn operational_behavior_edge_node_termination_host_offline_timestamp() {
    let mut edge = connected(Some("scada"), false);
    edge.handle_message(&state(true, 5));
    edge.handle_message(&state(false, 4));
    assert!(!edge.is_host_offline());
    edge.handle_message(&state(false, 5));
    assert!(edge.is_host_offline());
}
