//! `linewatch replay --annotate`.

use std::fs;
use std::path::Path;
use std::process::Command;

use linewatch_conveyor::{HEIGHT, WIDTH};
use tempfile::TempDir;

use crate::cell::{GATE, MODEL, belt, linewatch, refusal};
use crate::counting::replay;

/// Each frame of a video of the conveyor, as RGB.
fn frames_of(video: &Path) -> Vec<Vec<u8>> {
    let steps = "! matroskademux ! avdec_h264 ! videoconvert ! video/x-raw,format=RGB ! fdsink".split(' ');
    let mut decode = Command::new("gst-launch-1.0");
    decode.args(["-q", "filesrc", &format!("location={}", video.display())]).args(steps);
    decode.output().unwrap().stdout.chunks_exact((WIDTH * HEIGHT * 3) as usize).map(Vec::from).collect()
}

fn pixel(frame: &[u8], x: u32, y: u32) -> [u8; 3] {
    *frame[((y * WIDTH + x) * 3) as usize..].first_chunk().unwrap()
}

#[test]
fn each_camera_gets_a_video_of_its_line_and_tracks_with_a_count_that_changes_with_each_crossing() {
    let folder = TempDir::new().unwrap();
    let camera = |name| format!("[[camera]]\nname = '{name}'\nsource = 'builtin:conveyor'\nfps = 5\n");
    let config = format!("{MODEL}{}{GATE}{}", camera("a"), camera("b"));
    let out = folder.path().join("audit.mkv");
    let events = replay(&["--seconds", "3", "--annotate", out.to_str().unwrap()], &config);
    assert_eq!(frames_of(&folder.path().join("audit-b.mkv")).len(), 15);
    let frames = frames_of(&folder.path().join("audit-a.mkv"));
    assert_eq!(frames.len(), 15);

    let is_cyan = |[red, green, blue]: [u8; 3]| red.saturating_add(60) < green.min(blue);
    let line = (0..HEIGHT).filter(|y| (WIDTH / 2 - 1..=WIDTH / 2 + 1).any(|x| is_cyan(pixel(&frames[0], x, *y))));
    assert!(line.count() as u32 > HEIGHT * 3 / 4);

    // Where "gate: N" has its number, in the table's first of two rows.
    let number = |frame: &[u8]| -> Vec<bool> {
        (HEIGHT - 26..HEIGHT - 13).flat_map(|y| (42..56).map(move |x| pixel(frame, x, y)[1] > 128)).collect()
    };
    let changes: Vec<_> = (1..frames.len()).filter(|at| number(&frames[*at]) != number(&frames[at - 1])).collect();
    let mut crossings = Vec::new();
    for event in events.iter().filter(|event| event["kind"] == "line_crossed") {
        let seconds: f64 = event["time"].as_str().unwrap()[17..].trim_end_matches('Z').parse().unwrap();
        let index = (seconds * 5.0).round() as usize;
        let [x1, _, x2, y2]: [f32; 4] = serde_json::from_value(event["box"].clone()).unwrap();
        let is_white = |x: &u32| pixel(&frames[index], *x, y2 as u32).iter().all(|sample| *sample > 190);
        assert!((x1 as u32..x2 as u32).filter(is_white).count() as f32 > (x2 - x1) / 2.0, "{event}");
        crossings.push(index);
    }
    crossings.dedup();
    assert!(crossings.len() > 3, "{events:?}");
    assert_eq!(changes, crossings);
}

#[test]
fn an_unusable_name_is_refused_and_no_recording_is_overwritten() {
    let folder = TempDir::new().unwrap();
    let recording = folder.path().join("out-a.mp4");
    fs::write(&recording, "footage").unwrap();
    let config = format!("{MODEL}{}[[camera]]\nname = 'b'\nsource = {recording:?}\n", belt("a"));
    for (name, words) in [("out.mp4", "the source itself"), ("out.gif", ".mp4")] {
        let out = folder.path().join(name);
        let message = refusal(&linewatch(&["replay", "--annotate", out.to_str().unwrap()], &config));
        assert!(message.contains(words), "{message}");
    }
    assert_eq!(fs::read(&recording).unwrap(), b"footage");
}
