//! `linewatch model eval`, on the built-in scene, which knows its truth.

use std::fs;
use std::path::Path;
use std::time::Duration;

use linewatch_capture::encode_jpeg;
use linewatch_conveyor::{Conveyor, HEIGHT, LABELS, WIDTH};
use linewatch_core::collection::{Reason, Sample, Thumbnail, VERSION};
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::time::Timestamp;
use linewatch_tests::files::repository;
use linewatch_tests::process::python_with;
use serde_json::Value;
use tempfile::TempDir;

use super::{assert_fails, linewatch, succeed};

/// Frames as a node collects them, with the labels of a careless hand: loose, and some missing or wrong.
fn collect(folder: &Path) {
    fs::create_dir(folder).unwrap();
    let mut scene = Conveyor::new(5);
    let mut random = fastrand::Rng::with_seed(5);
    for second in 0..12 {
        let time = Duration::from_secs(3 * second);
        let mut objects = Vec::new();
        for part in scene.parts(time) {
            let label = if random.u8(..8) == 0 { "nut" } else { part.label };
            let bounds = <[f32; 4]>::from(part.bounds).map(|edge| edge + 8.0 * (random.f32() - 0.5));
            objects.extend((random.u8(..8) > 0).then(|| Detection::new(label, 0.9, bounds.into())));
        }
        let sample = Sample {
            version: VERSION,
            camera: "belt".into(),
            reason: Reason::Unsure,
            model: String::new(),
            classes: LABELS.map(Into::into).to_vec(),
            found: FrameDetections::new(Timestamp::default(), second, (WIDTH, HEIGHT), objects),
            thumbnail: Thumbnail::default(),
        };
        let jpeg = encode_jpeg(&scene.frame(time), WIDTH as u16, HEIGHT as u16).unwrap();
        fs::write(folder.join(format!("{second:02}.jpg")), jpeg).unwrap();
        fs::write(folder.join(format!("{second:02}.json")), serde_json::to_vec(&sample).unwrap()).unwrap();
    }
}

fn figures(folder: &Path, arguments: &str) -> Value {
    let fixed = ["model", "eval", "--json", "--device", "cpu", "--model", "builtin:conveyor"];
    serde_json::from_str(&succeed(linewatch(folder).args(fixed).args(arguments.split(' ')))).unwrap()
}

#[test]
fn an_export_loads_in_pycocotools_whose_map_is_that_of_both_its_forms() {
    let dir = TempDir::new().unwrap();
    let folder = dir.path();
    collect(&folder.join("collected"));
    fs::write(folder.join("collected/damaged.json"), "{").unwrap();
    let export = ["dataset", "export", "--val", "0.75", "--out", "set", "collected"];
    assert!(succeed(linewatch(folder).args(export)).starts_with("set: 12 pictures, 9 of them for validation"));
    assert_fails(linewatch(folder).args(export), 2, &["not an empty folder"]);
    let results = [figures(folder, "--predictions found.json set/annotations/val.json"), figures(folder, "set")];

    let label_file = folder.join("set/labels/val/11.txt");
    fs::write(label_file, "gear 10 20 30 40").unwrap();
    assert_fails(
        linewatch(folder).args(["model", "eval", "--model", "builtin:conveyor", "set"]),
        2,
        &["11.txt: line 1"],
    );

    let Some(mut peer) = python_with("pycocotools") else { return };
    peer.current_dir(folder).arg(repository().join("tests/models/coco_map.py"));
    let expected: Value =
        serde_json::from_str(&succeed(peer.args(["set/annotations/val.json", "found.json"]))).unwrap();
    for (result, figure) in results.iter().flat_map(|result| [(result, "map"), (result, "map50")]) {
        let [own, peers] = [result, &expected].map(|it| it[figure].as_f64().unwrap());
        println!("{figure}: {own:.6}, and pycocotools has {peers:.6}");
        assert!((own - peers).abs() < 0.001 && (0.2..0.95).contains(&own), "{figure}: {own} against {peers}");
    }
}

#[test]
fn a_recording_with_a_known_count_gives_each_models_error() {
    let dir = TempDir::new().unwrap();
    let folder = dir.path();
    succeed(linewatch(folder).args(["record", "--seconds", "2", "--out", "belt.mkv", "builtin:conveyor"]));
    let config = "[model]\npath = 'absent.onnx'\n[[camera]]\nname = 'a'\nsource = 'rtsp://camera.example/a'\n\
                  [[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\n";
    fs::write(folder.join("linewatch.toml"), config).unwrap();
    let truth = Conveyor::new(0).crossed(WIDTH as f32 / 2.0, Duration::from_secs(2));
    let result = figures(folder, &format!("--count {} belt.mkv", truth + 10));
    assert!((-11..=-10).contains(&result["error"].as_i64().unwrap()) && truth > 2, "{result} of {truth}");
    let other_rule = ["model", "eval", "--count", "1", "--rule", "exit", "belt.mkv"];
    assert_fails(linewatch(folder).args(other_rule), 2, &["--rule must name one of [\"gate\"]"]);
}
