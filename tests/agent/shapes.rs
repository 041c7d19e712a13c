//! Shapes, regions and tiles, from a model's file to the events of rules.

use std::fs;

use linewatch_model::graph::Tensor;
use linewatch_model::{Attribute, OnnxWriter};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cell::{Cell, GATE, MODEL, belt, linewatch, refusal};
use crate::counting::replay;

/// The rows of a raw YOLO head at 64 pixels.
const ROWS: usize = 84;
const EVERYWHERE: &str = "points = [[0, 0], [1, 0], [1, 1], [0, 1]]";

/// An oriented-box model that always finds two bolts. In the conveyor's pixels, one is 200 by 40 and turned by 30°,
/// and the other is 160 by 40 and level.
fn two_bolts(dir: &TempDir) -> String {
    let bolts = [[40.0, 32.0, 20.0, 4.0, 0.9, 30.0_f32.to_radians()], [12.0, 32.0, 16.0, 4.0, 0.8, 0.0]];
    let number = |at: usize| bolts.get(at % ROWS).map_or(0.0, |bolt| bolt[at / ROWS]);
    let mut writer = OnnxWriter::new("images", &[1, 3, 64, 64], 17);
    let table = writer.constant(&Tensor::from_floats(&[1, 6, ROWS], (0..6 * ROWS).map(number).collect::<Vec<_>>()));
    let mean = writer.node("ReduceMean", &["images"], &[("keepdims", Attribute::Int(0))]);
    let nothing = writer.node("Sub", &[&mean, &mean], &[]);
    let output = writer.node("Add", &[&table, &nothing], &[]);
    writer.output(&output, "output0");
    writer.describe("task", "obb");
    writer.describe("names", "{0: 'bolt'}");
    let file = dir.path().join("bolts.onnx");
    fs::write(&file, writer.finish()).unwrap();
    format!("[model]\npath = {file:?}\ndevice = 'cpu'\n")
}

#[test]
fn a_running_node_publishes_corners_and_sorts_parts_by_their_length_in_millimetres() {
    let dir = TempDir::new().unwrap();
    let zone = |name, key| format!("[[camera.zone]]\nname = '{name}'\n{EVERYWHERE}\n{key} = {{ length = [48, 52] }}\n");
    let scale = "scale = { points = [[0.25, 0.5], [0.75, 0.5]], mm = 80 }\n";
    let cell = Cell::start(
        &[&two_bolts(&dir), &belt("belt"), scale, &zone("good", "within"), &zone("bad", "outside")].concat(),
    );
    for (rule, expected) in [("good", [50.0, 10.0, 500.0, 30.0]), ("bad", [40.0, 10.0, 400.0, 0.0])] {
        let measured = cell.seen.wait_for_json("/events", |event| event["rule"] == rule)["measured"].clone();
        let figures = ["length", "width", "area", "angle"].map(|key| measured[key].as_f64().unwrap());
        assert!(figures.iter().zip(expected).all(|(got, wanted)| (got - wanted).abs() < 0.6), "{measured}");
        assert_eq!(measured["unit"], "mm");
    }
    let frame = cell.seen.wait_for_json("/detections", |frame| frame["detections"][1].is_object());
    assert_eq!(
        frame["detections"][1]["corners"],
        json!([[40.0, 160.0], [200.0, 160.0], [200.0, 200.0], [40.0, 200.0]])
    );
}

#[test]
fn a_rule_that_needs_a_shape_which_its_model_lacks_is_refused() {
    let dir = TempDir::new().unwrap();
    let cases =
        [(MODEL.into(), "within = { angle = [-5, 5] }", "no angle"), (two_bolts(&dir), "keypoint = 0", "key point")];
    for (model, setting, words) in cases {
        let message = refusal(&linewatch(&["check"], &format!("{model}{}{GATE}{setting}\n", belt("belt"))));
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn a_line_on_a_seam_and_one_in_a_region_count_the_same_parts_as_one_in_the_whole_picture() {
    let camera = |name, setting| format!("{}{setting}\n{GATE}", belt(name));
    let cameras = [camera("whole", ""), camera("tiled", "tile = 360"), camera("region", "region = [0.2, 0, 0.8, 1]")];
    let events = replay(&["--seconds", "8"], &format!("{MODEL}{}", cameras.concat()));
    let labels = |camera: &str| {
        let of_it = events.iter().filter(|event| event["camera"] == camera && event["kind"] == "line_crossed");
        let mut labels: Vec<_> = of_it.map(|event: &Value| event["label"].to_string()).collect();
        labels.sort();
        labels
    };
    assert!(labels("whole").len() >= 15, "{events:?}");
    assert_eq!([labels("tiled"), labels("region")], [labels("whole"), labels("whole")]);
}
