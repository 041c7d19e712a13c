//! The vision worker dies, freezes and is crashed by a camera.

use std::fs;

use linewatch_core::time::Timestamp;
use linewatch_tests::appliance::Signal;
use linewatch_tests::wait;
use rustix::process::{Pid, kill_process};

use crate::cell::{Cell, GATE, MODEL, belt, between, mentions, time};

#[test]
fn killing_the_worker_loses_no_count_and_health_keeps_coming() {
    let mut cell = Cell::start(&format!("{MODEL}{}{GATE}", belt("belt")));
    let before = cell.counted("belt", 3);
    cell.app.signal_worker(Signal::KILL);
    let killed = Timestamp::now();
    assert!(mentions(&cell.event("worker_restarted")["reason"], "was killed"));
    cell.health(|health| health["vision"]["restarts"] == 1);
    let gap = cell.event_because("coverage_gap", "worker down");
    assert!(time(&gap["from"]) <= killed && killed < time(&gap["to"]), "{gap}");
    println!("detections resumed {:?} after the kill", between(killed, time(&gap["to"])));

    cell.counted("belt", before + 4);
    assert!(cell.app.stop().success());
    cell.seen.wait_for("/status", |status| status.text() == "offline");
    let totals: Vec<_> =
        cell.seen.messages("/counts").iter().map(|it| it.json()["lines"]["gate"]["forward"].as_u64()).collect();
    assert!(totals.is_sorted(), "{totals:?}");
    assert_eq!(totals.last(), Some(&Some(cell.events("line_crossed").len() as u64)));
}

#[test]
fn a_frozen_worker_is_replaced_while_health_keeps_coming() {
    let cell = Cell::start(&format!("{MODEL}{}", belt("belt")));
    cell.fresh_frame("belt");
    let frozen = cell.app.worker_pid();
    cell.app.signal_worker(Signal::STOP);
    let stopped = Timestamp::now();
    cell.seen.clear();
    assert!(mentions(&cell.event("worker_restarted")["reason"], "no sign of life"));
    assert!(cell.seen.messages("/health").len() >= 5);
    println!("detections resumed {:?} after the freeze", between(stopped, time(&cell.fresh_frame("belt")["time"])));
    assert_ne!(cell.app.worker_pid(), frozen);
}

/// A signal sent to a thread's id is handled in that thread, as its own fault would be.
fn crash_thread(worker: u32, name: &str) -> Option<()> {
    let mut threads = fs::read_dir(format!("/proc/{worker}/task")).ok()?.flatten();
    let thread = threads.find(|it| fs::read_to_string(it.path().join("comm")).is_ok_and(|comm| comm.trim() == name))?;
    kill_process(Pid::from_raw(thread.file_name().to_str()?.parse().ok()?)?, Signal::ABORT).ok()
}

#[test]
fn a_camera_that_keeps_crashing_the_worker_is_set_aside_and_reported() {
    let cell = Cell::start(&format!("{MODEL}{}{}", belt("good"), belt("bad")));
    for crashes in 1..=3 {
        cell.fresh_frame("bad");
        wait::until("the camera's thread", || {
            crash_thread(cell.app.worker_pid(), &linewatch_capture::thread_name("bad"))
        });
        cell.health(|health| health["vision"]["restarts"] == crashes);
    }
    let health = cell.health(|it| it["cameras"][0]["state"] == "streaming" && it["cameras"][1]["state"] == "set_aside");
    assert_eq!(health["cameras"][1]["reason"], "crashed_worker");
    assert!(mentions(&health["alarms"]["camera_set_aside"], "bad"));
    cell.seen.wait_for_json("/events", |event| event["camera"] == "bad" && event["state"] == "set_aside");
    cell.seen.clear();
    cell.fresh_frame("good");
    cell.fresh_frame("good");
    assert!(cell.seen.messages("/bad/detections").is_empty());
}
