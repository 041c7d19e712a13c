//! Every event arrives, whatever happens to the broker, the network, the process or the disk.

use std::io::Read;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use linewatch_core::config::mqtt::MqttConfig;
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::time::Timestamp;
use linewatch_link::Link;
use linewatch_tests::appliance::{Appliance, write_config};
use linewatch_tests::files;
use linewatch_tests::mosquitto::{Mosquitto, Subscriber};
use linewatch_tests::process::status_field;
use linewatch_tests::proxy::Proxy;
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use serde_json::json;
use tempfile::TempDir;

use crate::rig::*;

/// A process with the real store and link, which counts parts from where its counter stands and publishes live
/// detections meanwhile. It ends with its parent.
#[test]
#[ignore = "the child process of the tests with faults"]
fn publisher() {
    let Ok(job) = env::var("LINEWATCH_TEST_PUBLISHER") else { return };
    let (folder, config, events, per_s): (String, MqttConfig, u64, u64) = serde_json::from_str(&job).unwrap();
    let (store, counted) = open_store(Path::new(&folder));
    let outbox = store.outbox();
    thread::spawn(move || {
        for track in counted..events {
            store.record(crossing(track), true);
            if track % 20 == 0 {
                thread::sleep(Duration::from_millis(20_000 / per_s));
            }
        }
        let _ = std::io::stdin().read(&mut [0]);
        std::process::exit(0);
    });
    tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
        let (link, _commands) = Link::start("n", &config, outbox, || true);
        let detections = vec![Detection::new("gear", 0.9, [10.0, 10.0, 50.0, 50.0].into()); 12];
        for frame in 0.. {
            let detections = detections.clone();
            let live = FrameDetections::new(Timestamp::now(), frame, (640, 360), detections);
            link.publish_detections("belt", &live);
            tokio::time::sleep(Duration::from_secs(1) / 30).await;
        }
    });
}

/// Waits until the newest event that has come is number `seq` or later.
fn wait_for_seq(seen: &Subscriber, seq: u64) {
    seen.wait_until(&format!("event {seq}"), |messages| {
        let newest = messages.iter().rfind(|message| message.topic.ends_with("/events"))?;
        (newest.json()["seq"].as_u64() >= Some(seq)).then_some(())
    });
}

fn survive_faults(seed: u64, events: u64, faults: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut broker = Mosquitto::start();
    let folder = TempDir::new().unwrap();
    let seen = broker.subscribe("linewatch/n/#");
    let proxy = Proxy::start(broker.port());
    // An event is about 300 bytes, so a backlog fills the link, and drains only a little faster than it grew.
    proxy.limit(events / faults * 500);
    let start = |random: &mut fastrand::Rng| {
        let config = json!({"url": proxy.url, "protocol": random.choice(["5", "3.1.1"])});
        let job = json!([folder.path(), config, events, events / faults]);
        let mut command = Command::new(env::current_exe().unwrap());
        command.args(["--ignored", "--exact", "delivery::publisher"]).env("LINEWATCH_TEST_PUBLISHER", job.to_string());
        command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap()
    };
    let kill = |publisher: &mut Child| publisher.kill().and_then(|()| publisher.wait()).unwrap();
    let mut publisher = start(&mut random);
    let mut kinds: Vec<u64> = (0..faults).map(|fault| fault % 3).collect();
    random.shuffle(&mut kinds);
    for (fault, kind) in (0..).zip(kinds) {
        wait_for_seq(&seen, fault * events / faults + random.u64(1..events / faults));
        match kind {
            0 => broker.restart(),
            1 => {
                proxy.go_silent();
                thread::sleep(Duration::from_millis(random.u64(..200)));
                proxy.cut();
            }
            _ => {
                kill(&mut publisher);
                publisher = start(&mut random);
            }
        }
    }
    wait_for_seq(&seen, events);
    kill(&mut publisher);
    let messages = seen.messages("/events");
    let first = first_copies(&messages);
    let misplaced =
        first.iter().zip(0u64..).find(|(event, index)| event["seq"] != index + 1 || event["track"] != *index);
    assert_eq!((misplaced, first.len() as u64, open_store(folder.path()).1), (None, events, events));
    let amid_the_events = messages[0].received..messages[messages.len() - 1].received;
    let live = seen.messages("/detections").iter().filter(|it| amid_the_events.contains(&it.received)).count();
    assert!(live as u64 >= faults * 5, "only {live} live messages came through");
    println!("{events} events in order through {faults} faults, with {} repeats", messages.len() - first.len());
}

#[test]
fn events_arrive_in_order_through_broker_restarts_cut_links_and_kills() {
    survive_faults(1, 3000, 6);
}

#[test]
#[ignore = "takes a minute or two"]
fn soak_100_000_events_through_50_faults() {
    let seed = env::var("SEED").map_or_else(|_| fastrand::u64(..), |seed| seed.parse().unwrap());
    println!("SEED={seed}");
    survive_faults(seed, 100_000, 50);
}

#[test]
#[ignore = "takes a few minutes and 600 MB of disk"]
fn soak_a_backlog_of_a_million_events() {
    const EVENTS: u64 = 1_000_000;
    let broker = Mosquitto::start();
    let folder = folder_with_backlog(EVENTS);
    let file_mb = fs::metadata(folder.path().join("state/outbox.redb")).unwrap().len() / 1_000_000;
    let seen = broker.subscribe("linewatch/+/events");
    let app = Appliance::start_in(folder, &quiet_config(&broker.url(), ""), &[]);
    wait_for_seq(&seen, 1);
    let began = Instant::now();
    (1..=10).for_each(|tenth| wait_for_seq(&seen, EVENTS / 10 * tenth));
    let rate = EVENTS as f64 / began.elapsed().as_secs_f64();
    let peak_kb = status_field(app.pid(), "VmHWM") as f64;
    println!(
        "a file of {file_mb} MB drained at {rate:.0} events a second; the agent's peak was {:.1} MB",
        peak_kb * 1.024 / 1000.0
    );
    seen.wait_until("the events", |messages| {
        assert!(
            messages.iter().zip(1..=EVENTS).all(|(message, seq)| message.text().contains(&format!("\"seq\":{seq},")))
        );
        Some(())
    });
    assert!(rate >= 5000.0 && peak_kb * 1024.0 < 60e6);
}

#[test]
fn a_backlog_starves_no_live_message_and_health_shows_it() {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("linewatch/#");
    let _app = Appliance::start_in(folder_with_backlog(15_000), &quiet_config(&broker.url(), ""), &[]);
    wait_for_seq(&seen, 15_000);
    let health = seen.wait_for("/health", |_| true);
    assert!(health.received < seen.messages("/events")[14_999].received);
    let outbox = &health.json()["outbox"];
    assert!(outbox["depth"].as_u64() > Some(0) && outbox["oldest_age_s"].is_number(), "{outbox}");
    seen.wait_for_json("/health", |health| health["outbox"]["depth"] == 0);
    seen.wait_for_json("/counts", |counts| counts["lines"]["exit"]["forward"].as_u64() >= Some(15_000));
}

#[test]
fn a_corrupt_outbox_is_set_aside_and_reported() {
    let broker = Mosquitto::start();
    let folder = folder_with_backlog(1);
    fs::write(folder.path().join("state/outbox.redb"), "not a database").unwrap();
    let seen = broker.subscribe("linewatch/#");
    let app = Appliance::start_in(folder, &quiet_config(&broker.url(), ""), &[]);
    let event = seen.wait_for_json("/events", |event| event["kind"] == "store_replaced");
    let name = event["set_aside_as"].as_str().unwrap();
    assert_eq!(fs::read_to_string(app.dir().join("state").join(name)).unwrap(), "not a database");
    seen.wait_for_json("/health", |health| health["outbox"]["set_aside"] == name);
    seen.wait_for_json("/health", |health| health["alarms"]["outbox"].is_string());
    let first_counts = seen.wait_for_json("/counts", |_| true);
    assert!(first_counts["lines"]["exit"]["forward"].as_u64() >= Some(1), "{first_counts}");
    app.wait_for_log("the outbox is corrupt");
}

/// An appliance whose writes can be made to fail, by a limit on the size of its files. That needs no privilege.
struct OnSmallDisk(Child);

impl OnSmallDisk {
    fn start(config_file: &Path) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", r#"trap '' XFSZ; exec "$0" run --config "$1""#]).arg(files::program("linewatch"));
        Self(command.arg(config_file).stderr(Stdio::null()).spawn().unwrap())
    }

    fn set_full(&self, full: bool) {
        prlimit(Some(Pid::from_child(&self.0)), Resource::Fsize, Rlimit { current: full.then_some(0), maximum: None })
            .unwrap();
    }
}

impl Drop for OnSmallDisk {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

#[test]
fn a_full_disk_is_reported_and_survived_and_a_crash_meanwhile_reuses_no_number() {
    let broker = Mosquitto::start();
    let folder = TempDir::new().unwrap();
    let seen = broker.subscribe("linewatch/#");
    let file = write_config(folder.path(), &config(&broker.url(), ""));
    let after = |kind: &str, seq: u64| {
        let is_it = |event: &serde_json::Value| {
            event["kind"] == kind
                && event["seq"].as_u64() > Some(seq)
                && (kind == "line_crossed" || event["alarm"] == "outbox")
        };
        seen.wait_for_json("/events", is_it)["seq"].as_u64().unwrap()
    };
    let app = OnSmallDisk::start(&file);
    let counting = after("line_crossed", 0);
    app.set_full(true);
    let counted_in_memory = after("line_crossed", after("alarm_raised", counting));
    seen.wait_for_json("/health", |health| {
        health["outbox"]["problem"].as_str().is_some_and(|it| it.contains("in memory"))
    });
    app.set_full(false);
    let recovered = after("alarm_cleared", counted_in_memory);
    app.set_full(true);
    expect_events_through(&seen, after("alarm_raised", recovered));

    drop(app);
    let _app = OnSmallDisk::start(&file);
    let loss = seen.wait_for_json("/events", |event| event["kind"] == "events_lost");
    assert_ne!(loss["epoch"], seen.messages("/events")[0].json()["epoch"]);
    assert!(loss["seq"].as_u64() > Some(recovered), "what was held in memory before the recovery must have been saved");
}
