//! Counts against the truth.

use std::process::Command;
use std::time::Duration;

use linewatch_conveyor::{Conveyor, HEIGHT, WIDTH};
use linewatch_core::config::rules::LineConfig;
use linewatch_core::counts::Tally;
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::time::Timestamp;
use linewatch_scene::Scene;
use linewatch_tests::files;
use serde_json::Value;

use crate::cell::{GATE, MODEL, belt, linewatch, refusal};

/// Long enough for 1,000 parts to pass, at the scene's 30 frames a second.
const FRAMES: u64 = 340 * 30;

fn position(frame: u64) -> Duration {
    Duration::from_secs(frame) / 30
}

pub fn replay(arguments: &[&str], config: &str) -> Vec<Value> {
    let output = linewatch(&[&["replay"], arguments].concat(), config);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The fewest and the most parts that have crossed by `at`: one that is on the line may fall to either side.
fn truth(conveyor: &Conveyor, at: Duration) -> (i64, i64) {
    let line = WIDTH as f32 / 2.0;
    let offsets: Vec<_> = conveyor.parts(at).iter().map(|it| it.bounds.x1.midpoint(it.bounds.x2) - line).collect();
    let within = |low, high| offsets.iter().filter(|offset| (low..=high).contains(*offset)).count() as i64;
    let crossed = conveyor.crossed(line, at) as i64;
    (crossed - within(0.0, 4.0), crossed + within(-4.0, 0.0))
}

/// Counts at 30 fps, at 10, and switching between them. Each second is held against the truth on its own, so that
/// a part that is missed cannot make up for one counted twice.
fn assert_counts_right(frames: &[FrameDetections]) {
    let conveyor = Conveyor::new(0);
    let mut random = fastrand::Rng::with_seed(4);
    let truths: Vec<_> = (0..FRAMES / 30).map(|second| truth(&conveyor, Duration::from_secs(second))).collect();
    let switching: Vec<_> = (0..FRAMES / 30).map(|_| if random.bool() { 1 } else { 3 }).collect();
    let rates: [(_, &dyn Fn(usize) -> u64); 3] = [("30", &|_| 1), ("10", &|_| 3), ("30 and 10", &|s| switching[s])];
    for (rate, step_in_second) in rates {
        let gate = LineConfig { name: "gate".into(), points: vec![[0.5, 0.0], [0.5, 1.0]], ..Default::default() };
        let mut scene = Scene::new("belt");
        scene.configure(0.25, &[], &[gate], &[]);
        let mut counted = 0;
        let mut drift = 0;
        let mut errors = 0;
        for frame in frames.iter().filter(|it| it.frame % step_in_second(it.frame as usize / 30) == 0) {
            let at = position(frame.frame);
            for event in scene.observe(at, frame.clone()).1 {
                if event.counter().unwrap().tally == Tally::Forward { counted += 1 } else { errors += 1 }
            }
            if frame.frame % 30 == 0 {
                let (fewest, most) = truths[frame.frame as usize / 30];
                let surplus = counted - drift - (counted - drift).clamp(fewest, most);
                drift += surplus;
                errors += surplus.abs();
            }
        }
        let parts = conveyor.crossed(WIDTH as f32 / 2.0, position(FRAMES - 1));
        println!("at {rate} fps: {counted} counted of {parts} parts, with {errors} wrong");
        assert!(parts >= 1000 && errors as f64 <= parts as f64 * 0.005);
    }
}

#[test]
fn a_thousand_parts_are_counted_from_noisy_and_missing_boxes_at_a_changing_rate() {
    let conveyor = Conveyor::new(0);
    let mut random = fastrand::Rng::with_seed(5);
    let frames: Vec<_> = (0..FRAMES)
        .map(|frame| {
            let detect = |part: linewatch_conveyor::Part| {
                let bounds = <[f32; 4]>::from(part.bounds).map(|edge| edge + (random.f32() - 0.5) * 6.0).into();
                // None is missed as a second ends, where a count that is merely late would look wrong.
                let is_found = part.visible > 0.8 && (frame % 30 == 0 || random.f32() > 0.1);
                is_found.then(|| Detection::new(part.label, 0.15 + random.f32() * 0.85, bounds))
            };
            let detections = conveyor.parts(position(frame)).into_iter().filter_map(detect).collect();
            FrameDetections::new(Timestamp::default(), frame, (WIDTH, HEIGHT), detections)
        })
        .collect();
    assert_counts_right(&frames);
}

#[test]
#[ignore = "runs the model on 10,200 frames"]
fn a_thousand_parts_are_counted_through_the_model_at_a_changing_rate() {
    let numbers: Vec<_> = (0..FRAMES).map(|frame| frame.to_string()).collect();
    let score = linewatch_scene::candidate_score(0.25).to_string();
    let mut detect = Command::new(files::program("linewatch"));
    detect.args(["detect", "--model", "builtin:conveyor", "--score", &score, "--frames", &numbers.join(",")]);
    let lines = String::from_utf8(detect.arg("builtin:conveyor").output().unwrap().stdout).unwrap();
    let frames: Vec<_> = lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(frames.len() as u64, FRAMES);
    assert_counts_right(&frames);
}

#[test]
fn replay_counts_each_camera_on_its_own_time_and_gives_the_same_lines_every_time() {
    let config = format!("{MODEL}{}{GATE}{}{GATE}", belt("a"), belt("b"));
    let events = replay(&["--seconds", "6"], &config);
    assert_eq!(events, replay(&["--seconds", "6"], &config));
    assert!(events.iter().zip(1..).all(|(event, seq)| event["seq"] == seq && event["direction"] == "forward"));
    assert!(events.is_sorted_by_key(|event| event["time"].as_str()));
    let truth = Conveyor::new(0).crossed(WIDTH as f32 / 2.0, Duration::from_millis(5900));
    for camera in ["a", "b"] {
        assert_eq!(events.iter().filter(|event| event["camera"] == camera).count() as u64, truth);
    }
}

#[test]
fn replay_ends_with_totals_and_follows_parts_that_pass_a_neighbour_each_frame() {
    let config = format!("{MODEL}[[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 1\n{GATE}");
    let output = linewatch(&["replay", "--seconds", "20"], &config);
    let truth = Conveyor::new(0).crossed(WIDTH as f32 / 2.0, Duration::from_secs(19));
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(log.contains("camera \"belt\": 20 frames") && log.contains(", needs "), "{log}");
    assert!(String::from_utf8(output.stdout).unwrap().contains("its rate is too low for what it sees"));
    assert!(log.contains(&format!("  line \"gate\": {truth} forward, 0 backward\n    bolt: ")), "{truth}: {log}");
}

#[test]
fn replay_reports_a_faulty_picture_with_its_gap_also_in_a_recording_too_short_for_the_alarm() {
    let folder = tempfile::TempDir::new().unwrap();
    let events_with = |filter: &str| {
        let video = folder.path().join("recording.mkv");
        let arguments = format!("-v error -y -f lavfi -i testsrc2=s=320x180:r=2:d=6 -vf {filter} -c:v mjpeg");
        assert!(
            std::process::Command::new("ffmpeg").args(arguments.split(' ')).arg(&video).status().unwrap().success()
        );
        replay(&[], &format!("{MODEL}[[camera]]\nname = 'a'\nsource = {video:?}\nfps = 2\nblank_alarm_s = 1\n"))
    };
    assert_eq!(events_with("null"), [] as [Value; 0]);

    let [fault, gap] = &events_with("gblur=sigma=5")[..] else { panic!("not a fault and its gap") };
    assert!(fault["fault"] == "blurred" && gap["from"] == "1970-01-01T00:00:00.000Z", "{fault} {gap}");

    let events = events_with("drawbox=t=fill:enable='between(t,2,4)'");
    let [fault, restored, gap] = &events[..] else { panic!("{events:?}") };
    assert!(fault["fault"] == "black" && restored["kind"] == "picture_restored", "{events:?}");
    assert!(gap["reason"] == "the picture is black" && gap["to"] == "1970-01-01T00:00:04.500Z", "{gap}");
}

#[test]
fn replay_refuses_what_it_cannot_play() {
    let camera = |source: &str| format!("{MODEL}[[camera]]\nname = 'a'\nsource = '{source}'\n");
    for (config, words) in [
        (camera("rtsp://camera.example/"), "no camera whose source is a file"),
        (camera("absent.mp4"), "absent.mp4"),
        (format!("{}{GATE}labels = ['person']", camera("builtin:conveyor")), "line 10: the model has no label"),
    ] {
        let message = refusal(&linewatch(&["replay"], &config));
        assert!(message.contains(words), "{message}");
    }
}

fn assert_six_visits(fps: u32) {
    let Some(model) = files::test_data("models/yolox-nano.onnx") else { return };
    let Some(video) = files::test_data("video/visitors.mp4") else { return };
    let config = format!(
        "[model]\npath = {model:?}\n[[camera]]\nname = 'room'\nsource = {video:?}\nfps = {fps}\n[[camera.zone]]\n\
         name = 'table'\npoints = [[0.4, 0.0], [0.8, 0.0], [0.8, 1.0], [0.4, 1.0]]\nlabels = ['person']\n"
    );
    let events = replay(&[], &config);
    let kinds: Vec<_> = events.iter().map(|event| event["kind"].as_str().unwrap()).collect();
    assert_eq!(kinds, ["zone_entered", "zone_left"].repeat(6), "{events:#?}");
    let dwells = events.iter().filter_map(|event| event["dwell_s"].as_f64());
    for (dwell, expected) in dwells.zip([13.0, 21.0, 18.0, 11.0, 26.0, 11.0]) {
        assert!((dwell - expected).abs() < 2.0, "{dwell} s, not about {expected}");
    }
}

#[test]
fn six_visitors_give_six_entries_and_six_exits_at_2_fps() {
    assert_six_visits(2);
}

#[test]
#[ignore = "runs YOLOX on 1,400 frames"]
fn six_visitors_give_six_entries_and_six_exits_at_10_fps() {
    assert_six_visits(10);
}
