//! Commands, from the broker to their effect and their reply.

use linewatch_tests::appliance::Appliance;
use linewatch_tests::mosquitto::{Mosquitto, Subscriber, free_port};
use serde_json::{Value, json};

use crate::rig::*;

const TOPIC: &str = "linewatch/test-node/command";

fn request(id: &str, fields: &str) -> String {
    format!(r#"{{"id": "{id}", "expires": "2999-01-01T00:00:00Z", {fields}}}"#)
}

/// Sends a command and gives its reply.
pub fn ask(seen: &Subscriber, id: &str, fields: &str) -> Value {
    seen.publish(TOPIC, request(id, fields));
    seen.wait_for_json("/command/reply", |reply| reply["id"] == id)
}

pub fn apply(seen: &Subscriber, id: &str, config: &str, timeout_s: u32) -> Value {
    ask(seen, id, &format!(r#""command": "apply_config", "config": {}, "timeout_s": {timeout_s}"#, json!(config)))
}

pub fn refusal(reply: Value) -> String {
    assert_eq!(reply["ok"], false, "{reply}");
    reply["error"].as_str().unwrap().to_owned()
}

fn streaming(mqtt: &str) -> (Mosquitto, Subscriber, Appliance) {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("linewatch/#");
    let app = Appliance::start(&config(&broker.url(), mqtt));
    seen.wait_for("/detections", |_| true);
    (broker, seen, app)
}

fn wait_for_camera(seen: &Subscriber, field: &str, value: impl Into<Value>) {
    let value = value.into();
    seen.clear();
    seen.wait_for_json("/health", |health| health["cameras"][0][field] == value);
}

#[test]
fn each_command_has_its_effect_also_after_the_broker_restarts() {
    let (mut broker, seen, _app) = streaming("commands = ['pause', 'snapshot', 'set_camera_rate', 'reset_counter']");
    seen.wait_for_json("/counts", |counts| counts["lines"]["exit"]["forward"].as_u64() > Some(0));
    broker.restart();
    seen.wait_for_json("/health", |health| health["mqtt"]["connections"] == 2);

    assert_eq!(ask(&seen, "1", r#""command": "snapshot", "camera": "belt""#)["ok"], true);
    assert!(seen.wait_for("/camera/belt/snapshot", |_| true).payload.starts_with(&[0xff, 0xd8]));
    assert_eq!(ask(&seen, "2", r#""command": "set_camera_rate", "camera": "belt", "fps": 2"#)["ok"], true);
    wait_for_camera(&seen, "target_fps", 2.0);
    assert_eq!(ask(&seen, "3", r#""command": "pause""#)["ok"], true);
    wait_for_camera(&seen, "state", "paused");
    assert_eq!(ask(&seen, "4", r#""command": "reset_counter", "camera": "belt", "rule": "exit""#)["ok"], true);
    seen.wait_for_json("/counts", |counts| {
        counts["lines"]["exit"]["forward"] == 0 && counts["zones"]["table"]["entered"] != 0
    });
    assert_eq!(ask(&seen, "5", r#""command": "resume", "camera": "belt""#)["ok"], true);
    wait_for_camera(&seen, "state", "streaming");
    assert!(refusal(ask(&seen, "6", r#""command": "pause", "camera": "roof""#)).contains("roof"));
    assert!(refusal(ask(&seen, "7", r#""command": "set_camera_rate", "camera": "belt", "fps": -1"#)).contains("fps"));
}

#[test]
fn bad_commands_get_an_error_and_retained_ones_are_ignored() {
    for protocol in ["5", "3.1.1"] {
        let broker = Mosquitto::start();
        let seen = broker.subscribe("linewatch/#");
        seen.publish_retained(TOPIC, request("retained", r#""command": "pause""#));
        seen.wait_for("/command", |_| true);
        let app =
            Appliance::start(&quiet_config(&broker.url(), &format!("protocol = '{protocol}'\ncommands = ['pause']")));
        app.wait_for_log("ignored a retained command");

        assert!(refusal(ask(&seen, "1", r#""command": "restart""#)).contains("not allowed"));
        let huge = format!(r#""command": "pause", "camera": "{}""#, "x".repeat(3_000_000));
        assert!(refusal(ask(&seen, "2", &huge)).contains("too large"));
        seen.publish(TOPIC, [0xff, 0, 1]);
        assert!(refusal(seen.wait_for_json("/reply", |reply| reply["id"].is_null())).contains("not a JSON object"));
        seen.publish(TOPIC, request("3", r#""command": "pause""#).replace("2999", "2001"));
        assert!(refusal(seen.wait_for_json("/reply", |reply| reply["id"] == "3")).contains("expired"));
        assert_eq!((seen.messages("/reply").len(), seen.messages("/status").len()), (4, 1));
    }
}

#[test]
fn power_commands_reach_the_governor() {
    let broker = Mosquitto::start();
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("board")).unwrap();
    let seen = broker.subscribe("linewatch/#");
    let allowed = "commands = ['set_budget', 'set_power_mode', 'reboot']";
    let _app = Appliance::start_in(folder, &quiet_config(&broker.url(), allowed), &[]);
    seen.wait_for("/health", |_| true);
    // The appliance has an empty board and no watchdog, so each must be refused there, not for its form.
    for (id, fields) in
        [r#""set_budget", "budget_w": -5"#, r#""set_power_mode", "mode": "none""#, r#""reboot""#].iter().enumerate()
    {
        let error = refusal(ask(&seen, &id.to_string(), &format!(r#""command": {fields}"#)));
        assert!(
            ["budget", "watchdog"].iter().any(|word| error.contains(word)) && !error.contains("malformed"),
            "{error}"
        );
    }
}

#[test]
fn a_repeated_restart_runs_once() {
    let (_broker, seen, app) = streaming("commands = ['restart']");
    let first = ask(&seen, "again", r#""command": "restart""#);
    seen.wait_until("a new start", |all| {
        (all.iter().filter(|message| message.text() == "online").count() == 2).then_some(())
    });
    seen.clear();
    assert_eq!((ask(&seen, "again", r#""command": "restart""#), &first["ok"]), (first.clone(), &json!(true)));
    assert_eq!(app.log().matches("running the command").count(), 1);
}

#[test]
fn a_good_configuration_is_kept_across_a_new_connection_and_a_crash() {
    let (broker, seen, mut app) = streaming("commands = ['apply_config']");
    let new =
        config(&broker.url(), "commands = ['apply_config']\ndetections = { mode = 'off' }").replace("belt", "infeed");
    assert_eq!(apply(&seen, "1", &new, 80)["ok"], true);
    assert_eq!(seen.messages("/reply").len(), 1);
    seen.wait_for("/camera/belt/counts", |counts| counts.payload.is_empty());
    app.kill();
    seen.wait_until("the will", |all| (all.last()?.text() == "offline").then_some(()));
    app.start_again();
    wait_for_camera(&seen, "name", "infeed");
    wait_for_camera(&seen, "state", "streaming");
    assert!(seen.messages("/detections").is_empty());
}

#[test]
fn a_configuration_is_refused_past_its_limits_and_undone_if_unhealthy_or_interrupted() {
    let (_broker, seen, mut app) = streaming("commands = ['apply_config']");
    let with_source = |source: &str| VISION.replace("source = \"builtin:conveyor\"", &format!("source = {source:?}"));
    assert!(refusal(apply(&seen, "1", &with_source("gst:videotestsrc"), 5)).contains("raw pipeline"));
    assert!(refusal(apply(&seen, "2", &format!("{VISION}[http]\nlisten = '127.0.0.1:0'"), 5)).contains("http"));

    let dead_camera = with_source(&format!("rtsp://127.0.0.1:{}/none", free_port()));
    assert!(refusal(apply(&seen, "3", &dead_camera, 5)).contains("undone: camera \"belt\" is not streaming"));
    wait_for_camera(&seen, "state", "streaming");

    seen.publish(TOPIC, request("4", &format!(r#""command": "apply_config", "config": {}"#, json!(dead_camera))));
    wait_for_camera(&seen, "state", "reconnecting");
    assert!(refusal(apply(&seen, "5", VISION, 5)).contains("on trial"));
    app.start_again();
    assert!(refusal(seen.wait_for_json("/reply", |reply| reply["id"] == "4")).contains("undone"));
    wait_for_camera(&seen, "state", "streaming");
}
