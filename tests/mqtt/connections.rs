//! Presence, reconnection, logins and access lists.

use std::fs;

use linewatch_tests::appliance::{Appliance, Signal};
use linewatch_tests::mosquitto::{Mosquitto, free_port};
use linewatch_tests::proxy::Proxy;

use crate::commands::ask;
use crate::rig::*;

const LOGIN: &str = "username = 'test-node'\npassword = 'right horse'";

#[test]
fn status_follows_a_start_a_crash_and_a_stop_under_any_prefix() {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("plant/hall 2/test-node/status");
    let expect = |statuses: &[&str]| {
        seen.wait_until("the statuses", |messages| {
            messages.iter().map(|m| m.text()).eq(statuses.iter().copied()).then_some(())
        });
    };
    let mut app = Appliance::start(&quiet_config(&broker.url(), "prefix = 'plant/hall 2'"));
    expect(&["online"]);
    app.kill();
    expect(&["online", "offline"]);
    app.start_again();
    expect(&["online", "offline", "online"]);
    assert!(app.stop().success());
    expect(&["online", "offline", "online", "offline"]);
    let last = broker.subscribe("plant/#").wait_for("/status", |_| true);
    assert_eq!((last.text().as_str(), last.retained, last.qos), ("offline", true, 1));
}

#[test]
fn the_next_broker_of_the_list_gets_the_state_and_its_commands_are_heard() {
    let mut first = Mosquitto::start();
    let second = Mosquitto::start();
    let urls = format!("{:?}", [format!("mqtt://127.0.0.1:{}", free_port()), first.url(), second.url()]);
    let config = quiet_config("URLS", "commands = ['pause']").replace("\"URLS\"", &urls);
    let _app = Appliance::start(&config);
    first.subscribe("linewatch/#").wait_for("/counts", |_| true);
    first.stop();
    let seen = second.subscribe("linewatch/#");
    seen.wait_for("/status", |status| status.text() == "online");
    seen.wait_for("/counts", |_| true);
    seen.wait_for_json("/health", |health| health["mqtt"]["broker"] == second.url());
    assert_eq!(ask(&seen, "1", r#""command": "pause""#)["ok"], true);
}

#[test]
fn a_broker_that_knows_only_3_1_1_is_served_and_a_silent_link_is_replaced() {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("linewatch/#");
    let proxy = Proxy::start(broker.port());
    proxy.refuse_v5();
    let _app = Appliance::start_in(folder_with_backlog(500), &quiet_config(&proxy.url, "keep_alive_s = 1"), &[]);
    expect_events_through(&seen, 500);
    seen.wait_for_json("/health", |health| health["mqtt"]["protocol"] == "3.1.1" && health["outbox"]["depth"] == 0);
    proxy.go_silent();
    seen.wait_for_json("/health", |health| health["mqtt"]["last_problem"]["kind"] == "unreachable");
}

#[test]
fn a_wrong_password_is_named_loses_nothing_and_is_mended_without_a_restart() {
    let locked = LockedBroker::start("pattern readwrite #", "");
    let folder = folder_with_backlog(20);
    let seen = locked.broker.subscribe("linewatch/#");
    let credentials = folder.path().to_owned();
    fs::write(credentials.join("mqtt"), "wrong horse\n").unwrap();
    let config = quiet_config(&locked.url, "username = 'test-node'\npassword = { credential = 'mqtt' }");
    let app = Appliance::start_in(folder, &config, &[("CREDENTIALS_DIRECTORY", credentials.to_str().unwrap())]);
    app.wait_for_log("wrong username or password");
    fs::write(credentials.join("mqtt"), "right horse\r\n").unwrap();
    expect_events_through(&seen, 20);
    seen.wait_for_json("/health", |health| health["mqtt"]["last_problem"]["kind"] == "login_refused");
    assert!(!app.log().contains("horse") && !seen.messages("").iter().any(|message| message.text().contains("horse")));
}

#[test]
fn a_changed_password_file_is_used_while_the_old_connection_still_works() {
    let locked = LockedBroker::start("pattern readwrite #", "");
    let folder = folder_with_backlog(1);
    let seen = locked.broker.subscribe("linewatch/#");
    let file = folder.path().join("password");
    fs::write(&file, "right horse").unwrap();
    let config = quiet_config(&locked.url, "username = 'test-node'\npassword = { file = 'password' }");
    let app = Appliance::start_in(folder, &config, &[]);
    expect_events_through(&seen, 1);
    fs::write(&file, "wrong horse").unwrap();
    app.signal(Signal::HUP);
    app.wait_for_log("wrong username or password");
}

#[test]
fn two_nodes_with_one_id_name_it_in_an_alarm() {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("linewatch/#");
    let _nodes = [(); 2].map(|()| Appliance::start(&quiet_config(&broker.url(), "")));
    let alarm = seen.wait_for_json("/events", |event| event["kind"] == "alarm_raised" && event["alarm"] == "mqtt");
    assert!(alarm["message"].as_str().unwrap().contains("this node's id"), "{alarm}");
}

/// Runs under the access list in `examples/`, first without its line for events.
fn deny_events(protocol: &str, broker_settings: &str) {
    let access = fs::read_to_string(repository().join("examples/mosquitto.acl")).unwrap();
    let locked = LockedBroker::start(&access.replace("pattern readwrite linewatch/%u/events", ""), broker_settings);
    let seen = locked.broker.subscribe("linewatch/#");
    let config = quiet_config(&locked.url, &format!("{LOGIN}\nprotocol = '{protocol}'\ncommands = ['pause']"));
    let app = Appliance::start_in(folder_with_backlog(300), &config, &[]);
    let health = seen.wait_for_json("/health", |health| health["mqtt"]["problem"]["kind"] == "topic_denied");
    assert!(health["outbox"]["depth"].as_u64() >= Some(300) && seen.messages("/events").is_empty());
    app.wait_for_log("the topic linewatch/test-node/events");
    locked.set_access(&access);
    expect_events_through(&seen, 300);
    assert_eq!(ask(&seen, "1", r#""command": "pause""#)["ok"], true);
    seen.wait_for_json("/health", |health| health["outbox"]["depth"] == 0 && health["mqtt"]["problem"].is_null());
}

#[test]
fn a_denied_topic_is_named_and_loses_nothing_on_mqtt_5() {
    deny_events("5", "");
}

#[test]
fn a_denied_topic_is_named_and_loses_nothing_on_mqtt_3_1_1() {
    deny_events("3.1.1", "");
}

/// With no limit on its queues, Debian's Mosquitto hangs up on a denied message, as some cloud brokers always do.
#[test]
fn a_denied_topic_is_named_and_loses_nothing_when_the_broker_hangs_up() {
    deny_events("3.1.1", "max_queued_messages 0");
}

#[test]
fn names_that_would_break_a_topic_are_refused_at_start() {
    let good = quiet_config(&format!("mqtt://127.0.0.1:{}", free_port()), "prefix = 'p'\nsparkplug = { group = 'g' }");
    let node = "\n[node]\nid = 'n'\nstate_dir = 'state'";
    for (from, to) in [("'p'", "'p/#'"), ("'g'", "'g/1'"), ("'n'", "'n+'"), ("\"belt\"", "'belt/1'")] {
        let mut app = Appliance::start(&format!("{good}{node}").replace(from, to));
        assert_eq!(app.wait().code(), Some(2));
        assert!(app.log().contains("topic"), "{}", app.log());
    }
}
