//! A model for each camera, and a classifier on the crops.

use std::fs;
use std::time::Duration;

use linewatch_conveyor::{Conveyor, LABELS, WIDTH};
use linewatch_model::graph::Tensor;
use linewatch_model::{Attribute, OnnxWriter};
use serde_json::Value;
use tempfile::TempDir;

use crate::cell::{Cell, GATE, MODEL, belt, linewatch, refusal, time};
use crate::counting::replay;

/// How much redder than blue a warm part's box is, on average.
const WARM_FROM: f32 = 5.0;

/// Tables for a classifier named `tint`, whose file is written to `dir`, and for a detector with labels in capitals.
fn further_models(dir: &TempDir) -> String {
    let mut writer = OnnxWriter::new("input", &[0, 3, 32, 32], 17);
    let axes = [("axes", Attribute::Ints(&[2, 3])), ("keepdims", Attribute::Int(0))];
    let means = writer.node("ReduceMean", &["input"], &axes);
    let weights = writer.constant(&Tensor::from_floats(&[3, 2], [1.0, 0.0, 0.0, 0.0, 0.0, 1.0]));
    let bias = writer.constant(&Tensor::from_floats(&[2], [0.0, WARM_FROM]));
    let logits = writer.node("Gemm", &[&means, &weights, &bias], &[]);
    writer.output(&logits, "logits");
    let file = dir.path().join("tint.onnx");
    fs::write(&file, writer.finish()).unwrap();
    fs::write(file.with_extension("txt"), "warm\ncool\n").unwrap();
    format!(
        "{MODEL}[models.tint]\npath = {file:?}\ndevice = 'cpu'\npixel_max = 255\nmean = [0, 0, 0]\nstd = [1, 1, 1]\n\
         [models.loud]\npath = 'builtin:conveyor'\ndevice = 'cpu'\nlabels = {:?}\n",
        LABELS.map(str::to_uppercase)
    )
}

/// Red less blue, in the box of each part with this label that is at the gate.
fn warmth_at_the_gate(scene: &mut Conveyor, at: Duration, label: &str) -> Vec<f32> {
    let pixels = scene.frame(at);
    let at_gate =
        scene.parts(at).into_iter().filter(|part| (part.bounds.x1..part.bounds.x2).contains(&(WIDTH as f32 / 2.0)));
    let warmth = |[x1, y1, x2, y2]: [usize; 4]| {
        let starts = (y1..y2).flat_map(|y| (x1..x2).map(move |x| 3 * (y * WIDTH as usize + x)));
        starts.map(|at| f32::from(pixels[at]) - f32::from(pixels[at + 2])).sum::<f32>() / ((x2 - x1) * (y2 - y1)) as f32
    };
    at_gate
        .filter(|part| part.label == label)
        .map(|part| warmth(<[f32; 4]>::from(part.bounds).map(|at| at as usize)))
        .collect()
}

#[test]
fn each_part_gets_the_verdict_of_its_own_crop_and_a_rule_can_count_one_verdict() {
    let dir = TempDir::new().unwrap();
    let only_warm = GATE.replace("gate", "warm") + "verdicts = ['Warm']\n";
    let config = format!("{}{}classifier = 'tint'\n{GATE}{only_warm}", further_models(&dir), belt("belt"));
    let events = replay(&["--seconds", "20"], &config);
    let on = |rule: &'static str| events.iter().filter(move |event| event["rule"] == rule);

    let mut scene = Conveyor::new(0);
    let mut judged = [0, 0];
    for event in on("gate") {
        let at = Duration::from_millis(time(&event["time"]).unix_ms() as u64);
        if let [warmth] = warmth_at_the_gate(&mut scene, at, event["label"].as_str().unwrap())[..]
            && (warmth - WARM_FROM).abs() > 4.0
        {
            assert_eq!(event["verdict"], if warmth > WARM_FROM { "warm" } else { "cool" }, "{warmth}: {event}");
            judged[usize::from(warmth > WARM_FROM)] += 1;
        }
    }
    assert!(judged.iter().all(|count| *count >= 5), "{judged:?}");
    let track = |event: &Value| event["track"].clone();
    assert!(on("warm").map(track).eq(on("gate").filter(|event| event["verdict"] == "warm").map(track)));
}

#[test]
fn a_part_that_the_classifier_cannot_judge_is_counted_as_unsure() {
    let dir = TempDir::new().unwrap();
    // No crop is so clearly warm or cool.
    let models = further_models(&dir).replace("pixel_max = 255", "pixel_max = 0.001\nscore = 0.999");
    let rule = |verdict| GATE.replace("gate", verdict) + &format!("verdicts = ['{verdict}']\n");
    let config = format!("{models}{}classifier = 'tint'\n{GATE}{}{}", belt("belt"), rule("unsure"), rule("cool"));
    let events = replay(&["--seconds", "3"], &config);
    let count = |rule: &str| events.iter().filter(|event| event["rule"] == rule).count();
    assert!(count("gate") >= 3, "{events:?}");
    assert_eq!([count("unsure"), count("cool")], [count("gate"), 0]);
}

#[test]
fn cameras_run_their_own_models_side_by_side_and_change_them_without_reconnecting() {
    let dir = TempDir::new().unwrap();
    let models = further_models(&dir);
    let plain = belt("plain");
    let own = belt("own") + "model = 'loud'\nclassifier = 'tint'\nclassify = ['gear', 'nut']\n";
    let cell = Cell::start(&format!("{models}{plain}{GATE}{own}{GATE}"));
    let crossing = |camera: &str, label: &str| {
        let is_it = |event: &Value| event["camera"] == camera && event["label"] == label;
        cell.seen.wait_for_json("/events", is_it)["verdict"].is_string()
    };
    assert_eq!([crossing("plain", "gear"), crossing("own", "GEAR"), crossing("own", "BOLT")], [false, true, false]);
    cell.health(|health| health["vision"]["models"]["tint"]["engine"] == "cpu");
    let worker = cell.app.worker_pid();

    cell.reload(&format!("{models}{plain}classifier = 'tint'\n{GATE}{}{GATE}", belt("own")));
    cell.event("config_applied");
    cell.seen.wait_for_json("/events", |event| event["camera"] == "plain" && event["verdict"].is_string());
    cell.health(|health| health["vision"]["models"].as_object().is_some_and(|models| models.keys().eq(["tint"])));
    assert_eq!((cell.app.worker_pid(), cell.events("camera_changed")), (worker, Vec::new()));
}

#[test]
fn a_model_in_the_wrong_role_and_a_verdict_that_it_lacks_are_refused() {
    let dir = TempDir::new().unwrap();
    for (camera, words) in [
        ("model = 'tint'\n".to_owned(), "this is a classifier"),
        ("classifier = 'loud'\n".to_owned(), "this is no classifier"),
        (format!("classifier = 'tint'\n{GATE}verdicts = ['warn']\n"), "did you mean \"warm\""),
    ] {
        let message = refusal(&linewatch(&["check"], &format!("{}{}{camera}", further_models(&dir), belt("belt"))));
        assert!(message.contains(words), "{message}");
    }
}
