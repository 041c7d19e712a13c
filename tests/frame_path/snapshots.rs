//! A snapshot shows the frame in which its event happened.

use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use linewatch_conveyor::{Conveyor, FRAME_BYTES};
use linewatch_tests::appliance::Signal;
use linewatch_tests::cell::{Cell, CellOptions};
use linewatch_tests::wait;
use tempfile::TempDir;

use crate::belt::{BELT, COMMANDS, SCENE_FPS, pause, run_alone};

const CROSSINGS: usize = 20;

fn decode(jpeg: &Path) -> Vec<u8> {
    let steps = "! jpegdec ! videoconvert ! video/x-raw,format=RGB ! fdsink".split(' ');
    let mut command = Command::new("gst-launch-1.0");
    command.args(["-q", "filesrc", &format!("location={}", jpeg.display())]).args(steps);
    let rgb = command.output().unwrap().stdout;
    assert_eq!(rgb.len(), FRAME_BYTES, "{}", jpeg.display());
    rgb
}

/// Of the scene's frames around `near`, the one that the picture is most like. The belt moves in every frame.
fn frame_shown(rgb: &[u8], near: u64) -> u64 {
    let mut scene = Conveyor::new(0);
    let difference = |number: &u64| {
        let drawn = scene.frame(Duration::from_secs(*number) / SCENE_FPS);
        drawn.iter().zip(rgb).step_by(7).map(|(one, other)| u64::from(one.abs_diff(*other)).pow(2)).sum::<u64>()
    };
    (near.saturating_sub(3)..near + 12).min_by_key(difference).unwrap()
}

#[test]
fn a_snapshot_is_its_events_own_frame_though_the_worker_has_moved_on() {
    let _alone = run_alone();
    let config = BELT.replace("fps = 6", "unpaced = true");
    let cell =
        Cell::start_in(TempDir::new().unwrap(), &config, &CellOptions { mqtt: COMMANDS, ..CellOptions::default() });
    cell.fresh_frame("belt");
    let first_published = cell.seen.messages("/detections")[0].json()["time"].take();
    // While the agent stands still, the worker gets ahead of the frames that it will be asked for.
    wait::until("enough crossings", || {
        cell.app.signal(Signal::STOP);
        sleep(Duration::from_millis(100));
        cell.app.signal(Signal::CONT);
        (cell.events("line_crossed").len() >= CROSSINGS).then_some(())
    });
    let health = pause(&cell.seen);
    assert_eq!(health["dropped"]["snapshots"], 0, "{health}");

    let frames: Vec<_> = cell.seen.messages("/detections").iter().map(|message| message.json()).collect();
    let crossings = cell.events("line_crossed");
    let mut checked = 0;
    let mut wrong = Vec::new();
    for event in crossings.iter().filter(|event| event["time"].as_str() > first_published.as_str()).take(CROSSINGS) {
        // Times are in milliseconds, which two frames of an unpaced source may share.
        let at_that_time = frames.iter().filter(|frame| frame["time"] == event["time"]);
        let own: Vec<_> = at_that_time.map(|frame| frame["frame"].as_u64().unwrap()).collect();
        let file = cell.app.dir().join("state/snapshots").join(event["snapshot"].as_str().unwrap());
        let shown = frame_shown(&decode(&file), own[0]);
        if !own.contains(&shown) {
            wrong.push(format!("frame {shown} for an event in {own:?}"));
        }
        checked += 1;
    }
    assert!(wrong.is_empty(), "of {checked} snapshots, these show another frame: {wrong:?}");
    assert!(checked >= CROSSINGS / 2, "only {checked} snapshots were checked");
}
