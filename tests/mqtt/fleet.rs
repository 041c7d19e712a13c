//! `linewatch fleet`.

use std::process::Command;
use std::time::Instant;

use linewatch_core::health::Health;
use linewatch_tests::appliance::Appliance;
use linewatch_tests::files;
use linewatch_tests::mosquitto::{Mosquitto, free_port};
use serde_json::{Value, json};

use crate::rig::*;

/// The exit status, and all that was printed.
fn fleet(url: &str, arguments: &str) -> (i32, String) {
    let run = Command::new(files::program("linewatch"))
        .args(["fleet", "--mqtt", url])
        .args(arguments.split_whitespace())
        .output()
        .unwrap();
    (run.status.code().unwrap(), String::from_utf8([run.stdout, run.stderr].concat()).unwrap())
}

#[test]
fn two_hundred_nodes_are_listed() {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("linewatch/#");
    for node in 0..200 {
        let mut health = json!(Health::default());
        health["version"] = "1.\u{1b}2".into();
        health["board"]["temperature_c"] = 61.27.into();
        health["outbox"]["depth"] = node.into();
        health["cameras"] =
            ["streaming", "reconnecting", "paused", "a later release's"].map(|state| json!({"state": state})).into();
        seen.publish_retained(
            &format!("linewatch/cell-{node:03}/status"),
            if node == 7 { "offline" } else { "online" },
        );
        seen.publish_retained(
            &format!("linewatch/cell-{node:03}/health"),
            if node == 8 { "junk".into() } else { health.to_string() },
        );
    }
    seen.wait_for("cell-199/health", |_| true);
    let began = Instant::now();
    let (status, table) = fleet(&broker.url(), "");
    println!("listed in {:?}", began.elapsed());
    let rows: Vec<String> = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!((status, rows.len()), (0, 201));
    assert!(rows[8].starts_with("cell-007 offline 1. 2 61.3 - 2 7 - "), "{}", rows[8]);
    assert_eq!(rows[9], format!("cell-008 online{}", " -".repeat(11)));
    let (_, lines) = fleet(&broker.url(), "--json --node cell-19* --node cell-000");
    let backlogs: Vec<Value> =
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["backlog"].clone()).collect();
    assert_eq!(backlogs, [0].into_iter().chain(190..200).collect::<Vec<_>>());
}

#[test]
fn a_command_reaches_only_the_chosen_nodes_and_each_outcome_is_shown() {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("linewatch/#");
    let url = broker.url();
    seen.publish_retained("linewatch/test-away/status", "offline");
    seen.publish_retained("linewatch/other/status", "online");
    let _app = Appliance::start(&quiet_config(&url, "commands = ['set_camera_rate']"));
    seen.wait_for("/health", |_| true);
    let (status, table) = fleet(&url, "send set_camera_rate camera=belt fps=1.5 --node test-node");
    assert!(status == 0 && table.contains("test-node  true  the rate is set"), "{table}");
    let (status, table) = fleet(&url, "send pause --node test-*");
    assert!(status == 1 && table.contains("not allowed") && table.contains("offline, so not sent"), "{table}");
    assert!(seen.messages("/other/command").is_empty());
    assert!(fleet(&url, "send pause --node other --timeout 1").1.contains("no reply in time"));

    for (arguments, expected) in
        [("send pause", "--node"), ("send pause camra=a --node *", "camra"), ("--node none", "no node")]
    {
        let (status, error) = fleet(&url, arguments);
        assert!(status == 2 && error.contains(expected), "{error}");
    }
    assert_eq!(fleet(&format!("mqtt://127.0.0.1:{}", free_port()), "").0, 1);
}
