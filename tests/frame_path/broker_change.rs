//! `[mqtt]` changes while a large backlog waits.

use std::fs;
use std::time::{Duration, Instant};

use linewatch_tests::appliance::{Appliance, Signal};
use linewatch_tests::backlog::folder_with_backlog;
use linewatch_tests::mosquitto::Mosquitto;
use linewatch_tests::{http, wait};
use serde_json::Value;

use crate::belt::{BELT, COMMANDS, assert_no_frame_missed, published_frames, run_alone};

const EVENTS: u64 = 1_000_000;

/// The bytes that a process has read from files and pipes.
fn bytes_read(pid: u32) -> u64 {
    let io = fs::read_to_string(format!("/proc/{pid}/io")).unwrap();
    io.lines().find_map(|line| line.strip_prefix("rchar: ")).unwrap().parse().unwrap()
}

/// The frame that the page shows as tracked. No broker can tell while the link is being replaced.
fn tracked_frame(port: u16) -> Option<u64> {
    let body = http::get(port, "/api/preview?camera=belt").body;
    let caption = body.split(|byte| *byte == b'\n').next().unwrap();
    serde_json::from_slice::<Value>(caption).unwrap()["frame"].as_u64()
}

#[test]
fn tracking_misses_no_frame_during_a_change_of_broker_with_a_million_events_waiting() {
    let _alone = run_alone();
    let folder = folder_with_backlog(EVENTS);
    let outbox_bytes = folder.path().join("state/outbox.redb").metadata().unwrap().len();
    let port = wait::free_port();
    let config = |url: &str| {
        format!(
            "{BELT}[mqtt]\nurl = '{url}'\n{COMMANDS}\n[health]\ninterval_s = 0.25\n[http]\nlisten = '127.0.0.1:{port}'\n"
        )
    };
    let broker = Mosquitto::start();
    let seen = broker.subscribe("linewatch/+/camera/#");
    // All but the events, which would only load the machine.
    seen.also_subscribe("linewatch/+/health");
    seen.also_subscribe("linewatch/+/command/reply");
    let app = Appliance::start_in(folder, &config(&format!("mqtt://127.0.0.1:{}", wait::free_port())), &[]);
    let before = wait::until("the camera to run", || {
        let health = http::get(port, "/api/state").json()["health"].take();
        (health["cameras"][0]["frames"].as_u64() > Some(12)).then_some(health)
    });
    assert!(before["outbox"]["depth"].as_u64() >= Some(EVENTS), "{before}");

    let read_before = bytes_read(app.pid());
    let mut frame = tracked_frame(port);
    let mut frame_since = Instant::now();
    let mut longest_wait = Duration::ZERO;
    app.rewrite(&config(&broker.url()));
    app.signal(Signal::HUP);
    wait::until("detections on the new broker", || {
        let has_connected = !published_frames(&seen).is_empty();
        let newest = tracked_frame(port);
        longest_wait = longest_wait.max(frame_since.elapsed());
        if newest > frame {
            frame = newest;
            frame_since = Instant::now();
        }
        has_connected.then_some(())
    });
    let read = bytes_read(app.pid()) - read_before;

    wait::until("more frames while the backlog drains", || (published_frames(&seen).len() > 30).then_some(()));
    let after = assert_no_frame_missed(&seen, &before);
    assert!(after["outbox"]["depth"].as_u64() < Some(EVENTS) && after["outbox"]["dropped"] == 0, "{after}");
    let events = http::get(port, "/api/events").text();
    assert!(events.contains("config_applied") && !events.contains("coverage_gap"), "{events}");

    println!("the longest wait for a frame was {longest_wait:?}, and {read} bytes were read");
    assert!(longest_wait < Duration::from_secs(1), "no frame was tracked for {longest_wait:?}");
    // A fast machine could hide that wait, but not the reading.
    assert!(read < outbox_bytes / 4, "the outbox was opened again: {read} of its {outbox_bytes} bytes were read");
}
