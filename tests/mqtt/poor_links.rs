//! Events go first on a thin link, past a broker's limits, and away from a broker that takes nothing.

use std::time::Duration;

use linewatch_core::config::mqtt::OutboxConfig;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_store::Store;
use linewatch_tests::appliance::Appliance;
use linewatch_tests::mosquitto::Mosquitto;
use linewatch_tests::proxy::Proxy;
use tempfile::TempDir;

use crate::rig::*;

#[test]
fn a_backlog_drains_on_a_thin_link_and_a_stop_leaves_the_last_state() {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("linewatch/#");
    let proxy = Proxy::start(broker.port());
    // Events need half of it, and the other messages would fill it twice over.
    proxy.limit(5000);
    proxy.delay(Duration::from_millis(200));
    let mut app = Appliance::start_in(folder_with_backlog(40), &config(&proxy.url, ""), &[]);
    expect_events_through(&seen, 55);
    let link =
        seen.wait_for_json("/health", |health| health["mqtt"]["dropped_live"].as_u64() > Some(10))["mqtt"].take();
    assert!(link["connections"] == 1 && link["skipped_states"].as_u64() > Some(0), "{link}");

    assert!(app.stop().success());
    seen.wait_for("/status", |status| status.text() == "offline");
    let retained = broker.subscribe("linewatch/#");
    let (store, stored) = open_store(&app.dir().join("state"));
    store.flush();
    assert_eq!(retained.wait_for_json("/health", |_| true)["outbox"]["depth"], store.health().depth);
    let counts = retained.wait_for_json("/counts", |_| true);
    let [line, zone] = [&counts["lines"]["exit"], &counts["zones"]["table"]];
    let totals = [&line["forward"], &line["backward"], &zone["entered"], &zone["left"]];
    let published: u64 = totals.iter().map(|total| total.as_u64().unwrap()).sum();
    assert_eq!(published, stored);
}

#[test]
fn a_broker_that_stops_acknowledging_raises_alarms_and_is_left_for_the_next() {
    let [first, second] = [(); 2].map(|()| Mosquitto::start());
    let seen = second.subscribe("linewatch/#");
    let proxy = Proxy::start(first.port());
    let urls = format!("{:?}", [proxy.url.clone(), second.url()]);
    let _app = Appliance::start(&config("URLS", "").replace("\"URLS\"", &urls));
    first.subscribe("linewatch/#").wait_for_json("/events", |event| event["kind"] == "line_crossed");
    proxy.swallow_acks();
    for kind in ["alarm_raised", "alarm_cleared"] {
        seen.wait_for_json("/events", |event| event["kind"] == kind && event["alarm"] == "backlog");
    }
    let problem = seen.wait_for_json("/health", |_| true)["mqtt"]["last_problem"].take();
    assert!(problem["message"].as_str().unwrap().contains("stopped acknowledging"), "{problem}");
}

/// Sends ten crossings with a large event in their middle, and checks that all arrive.
fn send_a_large_event(broker: &Mosquitto, url: &str, mqtt: &str) {
    let folder = TempDir::new().unwrap();
    let store =
        Store::open(&folder.path().join("state"), OutboxConfig::default(), "boot", Box::new(|_, _| {})).unwrap();
    (0..5).for_each(|track| store.record(crossing(track), true));
    store.record(NewEvent::now(EventKind::ConfigRejected { reason: "mistake ".repeat(1500) }), true);
    (5..10).for_each(|track| store.record(crossing(track), true));
    drop(store);

    let seen = broker.subscribe("linewatch/#");
    let _app = Appliance::start_in(folder, &quiet_config(url, mqtt), &[]);
    expect_events_through(&seen, 11);
    let event = seen.wait_for_json("/events", |event| event["seq"] == 6);
    let reason = event["reason"].as_str().unwrap();
    assert!(reason.starts_with("mistake mistake") && reason.ends_with("[cut short]"), "{event}");
    seen.wait_for_json("/health", |health| health["mqtt"]["replaced_events"] == 1);
}

#[test]
fn an_event_over_an_announced_limit_is_cut_short_and_blocks_nothing() {
    let broker = Mosquitto::start_with("max_packet_size 8000");
    send_a_large_event(&broker, &broker.url(), "");
}

#[test]
fn an_event_that_the_broker_hangs_up_on_is_cut_short_and_blocks_nothing() {
    let broker = Mosquitto::start();
    let proxy = Proxy::start(broker.port());
    proxy.limit_packets(8000);
    send_a_large_event(&broker, &proxy.url, "protocol = '3.1.1'");
}

#[test]
fn health_that_the_broker_hangs_up_on_is_named_and_blocks_no_event() {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("linewatch/#");
    let proxy = Proxy::start(broker.port());
    proxy.limit_packets(900);
    let _app = Appliance::start_in(folder_with_backlog(20), &quiet_config(&proxy.url, "protocol = '3.1.1'"), &[]);
    seen.wait_for_json("/events", |event| {
        event["message"].as_str().is_some_and(|message| message.contains("too small for the topic"))
    });
    expect_events_through(&seen, 20);
}
