//! A total never goes down, and no command is answered in vain, whatever happens to the disk.

use linewatch_tests::appliance::{Appliance, NODE};
use linewatch_tests::backlog::folder_with_backlog;
use linewatch_tests::cell::{Cell, CellOptions, mentions};
use linewatch_tests::disk::{DiskFault, FaultyDisk};
use linewatch_tests::mosquitto::Mosquitto;
use linewatch_tests::wait;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rig::{config, expect_events_through, quiet_config};

const BELT: &str = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n\
    [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 6\n\
    [[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\n";

fn counting_cell() -> (Cell, FaultyDisk) {
    let dir = TempDir::new().unwrap();
    let disk = FaultyDisk::new(dir.path());
    let mqtt = "commands = ['reset_counter', 'pause']";
    let cell = Cell::start_in(dir, BELT, &CellOptions { mqtt, environment: &disk.environment(), ..Default::default() });
    cell.counted("belt", 2);
    (cell, disk)
}

/// The highest total that has been published.
fn highest_total(cell: &Cell) -> u64 {
    let counts = cell.seen.messages("/belt/counts");
    counts.iter().filter_map(|counts| counts.json()["lines"]["gate"]["forward"].as_u64()).max().unwrap()
}

/// Cuts the power, and gives the highest total before that and the first after it.
fn crash(cell: &mut Cell) -> (u64, u64) {
    cell.app.kill();
    cell.seen.wait_for("/status", |status| status.text() == "offline");
    let before = highest_total(cell);
    cell.seen.clear();
    cell.app.start_again();
    (before, cell.counted("belt", 0))
}

fn alarm(cell: &Cell, words: &str) -> Value {
    cell.health(|health| mentions(&health["alarms"]["outbox"], words))
}

fn wait_for_crossings(cell: &Cell, more: usize) {
    let wanted = cell.events("line_crossed").len() + more;
    wait::until("more crossings", || (cell.events("line_crossed").len() >= wanted).then_some(()));
}

fn reset(cell: &Cell, id: &str) -> Value {
    cell.seen.command(NODE, id, json!({"command": "reset_counter", "camera": "belt"}))
}

#[test]
fn totals_rise_on_a_full_disk_and_outlive_a_crash_on_it() {
    let (mut cell, disk) = counting_cell();
    disk.begin(DiskFault::Full);
    alarm(&cell, "No space left");
    cell.counted("belt", highest_total(&cell) + 3);
    assert!(mentions(&reset(&cell, "refused")["error"], "No space left"));
    let (before, after) = crash(&mut cell);
    assert!(after >= before, "{before} fell to {after}");

    cell.counted("belt", after + 1);
    disk.end(DiskFault::Full);
    cell.seen.clear();
    cell.health(|health| health["alarms"]["outbox"].is_null());
}

#[test]
fn a_read_only_disk_stops_neither_a_start_nor_the_events_and_no_total_falls() {
    let (mut cell, disk) = counting_cell();
    disk.begin(DiskFault::ReadOnly);
    alarm(&cell, "totals stand still");
    wait_for_crossings(&cell, 2);
    let (before, after) = crash(&mut cell);
    assert!(after >= before, "{before} fell to {after}");

    alarm(&cell, "Read-only");
    wait_for_crossings(&cell, 3);
    assert_eq!(reset(&cell, "refused")["ok"], false);
    assert_eq!(cell.seen.command(NODE, "pause", json!({"command": "pause"}))["ok"], true);
    disk.end(DiskFault::ReadOnly);
    cell.counted("belt", after + 3);
}

#[test]
fn a_stalled_disk_shows_in_health_with_the_events_that_wait() {
    let (cell, disk) = counting_cell();
    disk.begin(DiskFault::Stalled);
    let first = alarm(&cell, "does not answer")["outbox"]["depth"].as_u64().unwrap();
    assert!(first > 0);
    cell.health(|health| health["outbox"]["depth"].as_u64() > Some(first + 1));
    disk.end(DiskFault::Stalled);
    let cleared = cell.seen.wait_for_json("/events", |it| it["kind"] == "alarm_cleared" && it["alarm"] == "outbox");
    expect_events_through(&cell.seen, cleared["seq"].as_u64().unwrap());
}

#[test]
fn a_reset_that_was_answered_outlives_a_crash() {
    let dir = folder_with_backlog(500);
    let mqtt = "commands = ['reset_counter']\noutbox = { commit_interval_ms = 60000 }";
    let mut cell = Cell::start_in(dir, &BELT.replace("gate", "exit"), &CellOptions { mqtt, ..Default::default() });
    let total = |cell: &Cell| cell.seen.wait_for_json("/counts", |_| true)["lines"]["exit"]["forward"].as_u64();
    assert!(total(&cell) >= Some(500));
    cell.fresh_frame("belt");
    assert_eq!(reset(&cell, "shift")["ok"], true);
    cell.app.kill();
    cell.seen.wait_for("/status", |status| status.text() == "offline");
    cell.seen.clear();
    cell.app.start_again();
    assert!(total(&cell).unwrap() < 100);
}

/// A node with a backlog that is longer than what it reads ahead, and whose broker is down.
fn node_with_backlog(events: u64) -> (Appliance, FaultyDisk, Mosquitto) {
    let mut broker = Mosquitto::start();
    broker.stop();
    let dir = folder_with_backlog(events);
    let disk = FaultyDisk::new(dir.path());
    let app = Appliance::start_in(dir, &quiet_config(&broker.url(), ""), &disk.environment());
    wait::until("a start", || app.dir().join("state/last-run.json").exists().then_some(()));
    (app, disk, broker)
}

#[test]
fn a_disk_that_the_backlog_has_filled_recovers_once_that_is_sent() {
    let mut broker = Mosquitto::start();
    broker.stop();
    let dir = folder_with_backlog(5000);
    let disk = FaultyDisk::new(dir.path());
    disk.begin(DiskFault::Small(800_000));
    let mut app = Appliance::start_in(dir, &config(&broker.url(), ""), &disk.environment());
    app.wait_for_log("No space left");
    app.wait_for_log("held in memory");
    broker.restart();
    let seen = broker.subscribe("linewatch/#");
    app.wait_for_log("its file is made anew");
    seen.clear();
    seen.wait_for_json("/health", |health| health["alarms"]["outbox"].is_null() && health["outbox"]["dropped"] == 0);

    let total = || seen.wait_for_json("/counts", |_| true)["lines"]["exit"]["forward"].as_u64();
    let before = total();
    assert!(app.stop().success());
    seen.wait_for("/status", |status| status.text() == "offline");
    seen.clear();
    app.start_again();
    assert!(total() >= before && before >= Some(5000));
}

#[test]
fn read_errors_that_pass_cost_no_event() {
    let (app, disk, mut broker) = node_with_backlog(15_000);
    disk.begin(DiskFault::Unreadable);
    broker.restart();
    let seen = broker.subscribe("linewatch/+/health");
    seen.wait_for_json("/health", |health| mentions(&health["alarms"]["outbox"], "Input/output error"));
    disk.end(DiskFault::Unreadable);
    disk.begin(DiskFault::OneReadError);
    let health = seen.wait_for_json("/health", |it| it["outbox"]["depth"] == 0 && it["alarms"]["outbox"].is_null());
    assert!(health["outbox"]["dropped"] == 0 && health["outbox"]["set_aside"].is_null(), "{health}");
    assert!(!disk.has(DiskFault::OneReadError) && !app.log().contains("corrupt"));
}

#[test]
fn a_reset_whose_commit_fails_is_refused_and_leaves_no_trace() {
    let dir = folder_with_backlog(500);
    let disk = FaultyDisk::new(dir.path());
    let outbox = dir.path().join("state/outbox.redb");
    let options = CellOptions {
        mqtt: "commands = ['reset_counter', 'pause']",
        environment: &disk.environment(),
        ..Default::default()
    };
    let mut cell = Cell::start_in(dir, &BELT.replace("gate", "exit"), &options);
    cell.fresh_frame("belt");
    assert_eq!(cell.seen.command(NODE, "pause", json!({"command": "pause"}))["ok"], true);
    // The reset's commit is to be the next, and accepted events are removed within 5 s.
    let idle_s = || outbox.metadata().unwrap().modified().unwrap().elapsed().unwrap_or_default().as_secs();
    wait::until("an idle outbox", || (idle_s() >= 7).then_some(()));
    disk.begin(DiskFault::OneSyncError);
    assert!(mentions(&reset(&cell, "shift")["error"], "Input/output error"));
    cell.seen.wait_for_json("/events", |event| event["kind"] == "alarm_cleared" && event["alarm"] == "outbox");
    assert!(cell.events("counter_reset").is_empty());

    assert!(cell.app.stop().success());
    cell.seen.wait_for("/status", |status| status.text() == "offline");
    cell.seen.clear();
    cell.app.start_again();
    assert!(cell.seen.wait_for_json("/counts", |_| true)["lines"]["exit"]["forward"].as_u64() >= Some(500));
}

#[test]
fn a_block_that_can_never_be_read_costs_only_its_events() {
    let dir = folder_with_backlog(500);
    let outbox = std::fs::read(dir.path().join("state/outbox.redb")).unwrap();
    let offset = outbox.windows(10).position(|text| text == br#""seq":250,"#).unwrap();
    let disk = FaultyDisk::new(dir.path());
    disk.begin(DiskFault::BadBlock(offset as u64));
    let options = CellOptions { environment: &disk.environment(), ..Default::default() };
    let cell = Cell::start_in(dir, &BELT.replace("gate", "exit"), &options);
    alarm(&cell, "damaged");
    let loss = cell.event("events_lost");
    let lost = loss["first_seq"].as_u64().unwrap()..=loss["last_seq"].as_u64().unwrap();
    assert!(lost.contains(&250) && loss["count"].as_u64() <= Some(20), "{loss}");
    let crossings = cell.events("line_crossed");
    assert!((1..=500).all(|seq| lost.contains(&seq) != crossings.iter().any(|event| event["seq"] == seq)));
    assert!(cell.seen.wait_for_json("/counts", |_| true)["lines"]["exit"]["forward"].as_u64() >= Some(500));
}
