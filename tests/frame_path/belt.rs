//! The camera that these tests watch, and the evidence that none of its frames was missed.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use linewatch_conveyor::{Conveyor, WIDTH};
use linewatch_tests::appliance::NODE;
use linewatch_tests::mosquitto::Subscriber;
use serde_json::{Value, json};

/// A line across the built-in scene, which saves snapshots.
pub const BELT: &str = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n\
    [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 6\n\
    [[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\nsnapshot = true\n";
/// The line of the `[mqtt]` table that [`pause`] needs.
pub const COMMANDS: &str = "commands = ['pause']";
pub const SCENE_FPS: u32 = 30;
/// The scene's frames from one that is analysed to the next.
const STRIDE: u64 = 5;

/// These tests allow no dropped frame, so they take turns at the machine.
pub fn run_alone() -> MutexGuard<'static, ()> {
    static MACHINE: Mutex<()> = Mutex::new(());
    MACHINE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Pauses the camera, and gives health once its counters have come to rest.
pub fn pause(seen: &Subscriber) -> Value {
    assert_eq!(seen.command(NODE, "pause", json!({"command": "pause"}))["ok"], true);
    seen.wait_for_json("/health", |health| {
        health["cameras"][0]["state"] == "paused" && health["cameras"][0]["fps"] == 0.0
    })
}

/// The numbers of the frames that were tracked and published.
pub fn published_frames(seen: &Subscriber) -> Vec<u64> {
    seen.messages("/detections").iter().map(|message| message.json()["frame"].as_u64().unwrap()).collect()
}

/// Pauses the camera, and checks that every frame after the health message `before` was analysed and tracked.
/// Gives the last health message.
pub fn assert_no_frame_missed(seen: &Subscriber, before: &Value) -> Value {
    let after = pause(seen);
    for counter in ["/cameras/0/dropped", "/cameras/0/reconnects", "/vision/restarts"] {
        assert_eq!(after.pointer(counter).unwrap(), before.pointer(counter).unwrap(), "{counter} in {after}");
    }
    let dropped = after["dropped"].as_object().unwrap();
    assert!(dropped.iter().all(|(name, count)| name == "snapshots" || count == 0), "{dropped:?}");

    let frames = published_frames(seen);
    let gaps: Vec<_> = frames.windows(2).filter(|pair| pair[1] - pair[0] >= 2 * STRIDE - 1).collect();
    assert!(gaps.is_empty(), "frames are missing between {gaps:?}");
    let last = *frames.last().unwrap();
    let analysed = after["cameras"][0]["frames"].as_u64().unwrap() + before["cameras"][0]["dropped"].as_u64().unwrap();
    assert!(analysed >= last / STRIDE, "only {analysed} frames were analysed up to number {last}");

    // A part whose centre is on the line in the last frame may be counted or not.
    let end = Duration::from_secs(last) / SCENE_FPS;
    let scene = Conveyor::new(0);
    let [fewest, most] = [8.0, -8.0].map(|margin| scene.crossed(WIDTH as f32 / 2.0 + margin, end));
    let total = |counts: &Value| counts["lines"]["gate"]["forward"].as_u64();
    seen.wait_for_json("/counts", |counts| total(counts) >= Some(fewest));
    let counted = total(&seen.messages("/counts").last().unwrap().json()).unwrap();
    assert!(counted <= most, "{counted} parts were counted, and at most {most} crossed");
    after
}
