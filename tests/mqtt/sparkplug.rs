//! The Sparkplug node on a real broker.

use linewatch_tests::appliance::Appliance;
use linewatch_tests::mosquitto::{Message, Mosquitto, Subscriber};
use serde_json::{Value, json};

use crate::rig::*;

fn wait_for_count(seen: &Subscriber, suffix: &str, count: usize) {
    seen.wait_until(suffix, |all| {
        (all.iter().filter(|message| message.topic.ends_with(suffix)).count() >= count).then_some(())
    });
}

#[test]
fn pysparkplug_decodes_a_whole_life() {
    let Some(python) = python_with("pysparkplug") else { return };
    let broker = Mosquitto::start();
    let seen = broker.subscribe("spBv1.0/#");
    let plain = broker.subscribe("linewatch/#");
    let mut app = Appliance::start(&config(&broker.url(), "sparkplug = { group = 'plant', aliases = true }"));
    plain.wait_for_json("/counts", |counts| counts["lines"]["exit"]["forward"].as_u64() > Some(3));
    wait_for_count(&seen, "/DDATA/test-node/belt", 1);
    app.signal_worker(rustix::process::Signal::KILL);
    wait_for_count(&seen, "/DDEATH/test-node/belt", 1);
    // A payload with one metric: the name, the type Boolean, and true.
    seen.publish(
        "spBv1.0/plant/NCMD/test-node",
        [&[0x12, 26, 0x0a, 20][..], b"Node Control/Rebirth", &[0x20, 11, 0x70, 1]].concat(),
    );
    seen.wait_until("a birth after the command", |all| {
        let mut after = all.iter().skip_while(|message| !message.topic.contains("NCMD"));
        (after.any(|message| message.topic.contains("NBIRTH")) && after.any(|message| message.topic.contains("DBIRTH")))
            .then_some(())
    });
    app.kill();
    wait_for_count(&seen, "/NDEATH/test-node", 1);

    let pair = |message: &Message| (!message.topic.contains("NCMD")).then(|| json!([message.topic, message.payload]));
    let life = run_script(python, "decode_sparkplug.py", &seen.messages("").iter().filter_map(pair).collect());
    let (will, life) = life.as_array().unwrap().split_last().unwrap();
    assert_eq!(*will, json!({"kind": "NDEATH", "device": null, "seq": null, "bdSeq": 0}));
    assert_eq!(
        (&life[0]["kind"], &life[0]["Properties/Version"]),
        (&json!("NBIRTH"), &json!(env!("CARGO_PKG_VERSION")))
    );
    let mut seq = 0;
    for message in life {
        if message["kind"] == "NBIRTH" {
            assert_eq!((&message["bdSeq"], &message["Node Control/Rebirth"]), (&json!(0), &json!(false)));
            seq = 0;
        }
        assert_eq!(message["seq"], seq % 256);
        seq += 1;
    }
    let has = |test: fn(&Value) -> bool| life.iter().any(test);
    assert!(has(|message| message["kind"] == "DDATA" && message["Frame Rate"].as_f64() > Some(0.0)));
    assert!(has(|message| message["device"] == "belt" && message["Lines/exit/Forward"].as_u64() > Some(3)));
    assert!(has(|message| message["kind"] == "DDEATH" && message["device"] == "belt"));
}

#[test]
fn message_flow_edge_node_birth_publish_phid_offline() {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("spBv1.0/plant/#");
    let plain = broker.subscribe("linewatch/#");
    let state = |online: bool, timestamp: u64| {
        seen.publish_retained("spBv1.0/STATE/scada", json!({"online": online, "timestamp": timestamp}).to_string())
    };
    let mut app =
        Appliance::start(&quiet_config(&broker.url(), "sparkplug = { group = 'plant', primary_host = 'scada' }"));
    plain.wait_for("/detections", |_| true);
    assert!(seen.messages("").is_empty());
    state(true, 1);
    wait_for_count(&seen, "/NBIRTH/test-node", 1);
    state(false, 1);
    wait_for_count(&seen, "/NDEATH/test-node", 1);
    state(true, 2);
    wait_for_count(&seen, "/NBIRTH/test-node", 2);
    seen.clear();
    assert!(app.stop().success());
    assert_eq!(seen.wait_for("/NDEATH/test-node", |_| true).qos, 1);
}

#[derive(prost::Message)]
struct Payload {
    #[prost(message, repeated, tag = "2")]
    metrics: Vec<Metric>,
}

#[derive(prost::Message)]
struct Metric {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint64, tag = "11")]
    value: u64,
}

fn metric(message: &Message, name: &str) -> Option<u64> {
    let payload: Payload = prost::Message::decode(&message.payload[..]).unwrap();
    payload.metrics.iter().find(|metric| metric.name == name).map(|metric| metric.value)
}

#[test]
fn each_run_has_one_birth_one_death_and_the_next_bd_seq() {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("spBv1.0/#");
    let settings = |protocol| config(&broker.url(), &format!("protocol = '{protocol}'\nsparkplug = {{ group = 'g' }}"));
    let mut app = Appliance::start(&settings("5"));
    let counted = |data: &Message| metric(data, "Lines/exit/Labels/gear/Forward").is_some();
    for bd_seq in 0..2 {
        seen.wait_for("/DDATA/test-node/belt", counted);
        assert!(app.stop().success());
        wait_for_count(&seen, "/NDEATH/test-node", 1);
        seen.publish("spBv1.0/g/END/test-node", "");
        wait_for_count(&seen, "/END/test-node", 1);

        let life = seen.messages("");
        let mut kinds: Vec<_> = life.iter().map(|message| message.topic.split('/').nth(2).unwrap()).collect();
        assert_eq!(kinds[..2], ["NBIRTH", "DBIRTH"]);
        kinds.retain(|kind| !["NDATA", "DDATA", "DDEATH"].contains(kind));
        assert_eq!(kinds, ["NBIRTH", "DBIRTH", "NDEATH", "END"]);
        assert_eq!([&life[0], &life[life.len() - 2]].map(|message| metric(message, "bdSeq")), [Some(bd_seq); 2]);
        seen.clear();
        app.rewrite(&settings("3.1.1"));
        app.start_again();
    }
}
