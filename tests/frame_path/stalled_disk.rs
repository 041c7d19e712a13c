//! The state folder's disk answers nothing for half a minute.

use std::collections::BTreeSet;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use linewatch_tests::appliance::Signal;
use linewatch_tests::cell::{Cell, CellOptions};
use linewatch_tests::disk::{DiskFault, FaultyDisk};
use linewatch_tests::wait;
use tempfile::TempDir;

use crate::belt::{BELT, COMMANDS, assert_no_frame_missed, run_alone};

const STALL: Duration = Duration::from_secs(30);

/// When the outbox and the folder of snapshots last changed.
fn last_writes(state: &Path) -> [SystemTime; 2] {
    ["outbox.redb", "snapshots"].map(|name| state.join(name).metadata().unwrap().modified().unwrap())
}

#[test]
fn tracking_misses_no_frame_while_the_disk_stalls_for_30_seconds() {
    let _alone = run_alone();
    let dir = TempDir::new().unwrap();
    let state = dir.path().join("state");
    let disk = FaultyDisk::new(dir.path());
    let environment = &disk.environment();
    let cell = Cell::start_in(dir, BELT, &CellOptions { mqtt: COMMANDS, environment, ..CellOptions::default() });
    let first_snapshot = state.join("snapshots").join(cell.event("line_crossed")["snapshot"].as_str().unwrap());
    wait::until("a snapshot", || first_snapshot.exists().then_some(()));
    cell.counted("belt", 5);
    let before = cell.seen.messages("/health").last().unwrap().json();

    disk.begin(DiskFault::Stalled);
    let began = Instant::now();
    // A write that had begun may still end.
    sleep(Duration::from_secs(2));
    let written = last_writes(&state);
    // A reload reads the state folder, as well as writing to it.
    cell.rewrite(&format!("{BELT}[snapshots]\nmax_mb = 100\n"));
    cell.app.signal(Signal::HUP);
    sleep(STALL - Duration::from_secs(2));
    assert_eq!(last_writes(&state), written, "the disk did not stall");
    disk.end(DiskFault::Stalled);
    let ended = Instant::now();

    // Frames that were only queued, and tracked once the disk was back, would leave a silence here.
    let arrivals = cell.seen.messages("/detections").into_iter().map(|message| message.received);
    let times: Vec<_> =
        [began].into_iter().chain(arrivals.filter(|time| (began..ended).contains(time))).chain([ended]).collect();
    let longest_silence = times.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap();
    assert!(longest_silence < Duration::from_secs(2), "no frame was tracked for {longest_silence:?}");

    cell.event("config_applied");
    let health = assert_no_frame_missed(&cell.seen, &before);
    assert!(cell.events("coverage_gap").is_empty() && cell.events("events_lost").is_empty());
    let crossings = cell.events("line_crossed");
    assert_eq!(cell.counted("belt", crossings.len() as u64), crossings.len() as u64);
    let snapshots: BTreeSet<_> = crossings.iter().map(|event| event["snapshot"].as_str().unwrap()).collect();
    let unsaved = snapshots.iter().filter(|name| !state.join("snapshots").join(name).exists()).count();
    assert_eq!(health["dropped"]["snapshots"], unsaved, "each snapshot is saved or counted as dropped");
}
