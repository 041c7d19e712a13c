//! Real exports on real clips, against the detections that their makers' own code gives.

use std::path::Path;

use linewatch_core::detection::Detection;
use linewatch_tests::files::{skip, test_data};
use serde::Deserialize;

use super::{linewatch, succeed};

const MODELS: [&str; 5] = ["yolox-nano", "yolov8n", "yolo11n-dynamic", "yolo26n-end2end", "dfine-n"];
const CLIPS: [&str; 2] = ["bottles", "visitors"];
/// The frames of a quick check.
const FEW: usize = 6;

#[derive(Deserialize)]
struct Line {
    frame: u64,
    detections: Vec<Detection>,
}

fn parse(text: &str) -> Vec<Line> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The overlap of each detection that scores 0.5 or more with its partner: one of the same label, with a score
/// within 0.2 and an overlap of 0.8 or more. A partner serves once.
fn overlaps(wanted: &[Detection], offered: &[Detection]) -> Vec<Option<f32>> {
    let mut free = offered.to_vec();
    let pair = |one: &Detection| {
        let alike = free
            .iter()
            .enumerate()
            .filter(|(_, other)| other.label == one.label && (other.score - one.score).abs() <= 0.2);
        let best =
            alike.map(|(index, other)| (index, one.bounds.iou(&other.bounds))).max_by(|a, b| a.1.total_cmp(&b.1));
        let (index, overlap) = best.filter(|&(_, overlap)| overlap >= 0.8)?;
        free.remove(index);
        Some(overlap)
    };
    wanted.iter().filter(|one| one.score >= 0.5).map(pair).collect()
}

/// Whether, over the first `frames` expected frames, 97% of detections have a partner and the median overlap is 0.97.
fn agrees(data: &Path, model: &str, clip: &str, device: &str, frames: usize) -> bool {
    let file =
        data.join(if model == "dfine-n" { "models/dfine-n/model.onnx".into() } else { format!("models/{model}.onnx") });
    let (share, median) = pairing(data, model, &file, clip, device, frames);
    share >= 0.97 && median >= 0.97
}

/// The share of detections that have a partner among those expected of `model`, and the median overlap.
pub fn pairing(data: &Path, model: &str, file: &Path, clip: &str, device: &str, frames: usize) -> (f32, f32) {
    let mut expected = parse(&std::fs::read_to_string(data.join(format!("expected/{model}.{clip}.jsonl"))).unwrap());
    expected.truncate(frames);
    let numbers: Vec<String> = expected.iter().map(|line| line.frame.to_string()).collect();
    let folder = tempfile::tempdir().unwrap();
    let mut command = linewatch(folder.path());
    command.args(["detect", "--device", device, "--frames", &numbers.join(","), "--model"]).arg(file);
    let actual = parse(&succeed(command.arg(data.join(format!("video/{clip}.mp4")))));
    assert!(actual.iter().map(|line| line.frame).eq(expected.iter().map(|line| line.frame)));

    let both_ways = |(one, other): (&Line, &Line)| {
        [overlaps(&one.detections, &other.detections), overlaps(&other.detections, &one.detections)].concat()
    };
    let all: Vec<_> = expected.iter().zip(&actual).flat_map(both_ways).collect();
    let mut paired: Vec<f32> = all.iter().flatten().copied().collect();
    paired.sort_by(f32::total_cmp);
    let share = paired.len() as f32 / all.len() as f32;
    let median = paired.get(paired.len() / 2).copied().unwrap_or(0.0);
    println!("{model} on {clip} with {device}: {:.1}% of {} paired, median IoU {median:.3}", share * 100.0, all.len());
    (share, median)
}

fn check(models: &[&str], clips: &[&str], device: &str, frames: usize) {
    let Some(data) = test_data(".") else { return };
    let cases = models.iter().flat_map(|model| clips.iter().map(move |clip| (model, clip)));
    let failed: Vec<_> = cases.filter(|(model, clip)| !agrees(&data, model, clip, device, frames)).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
fn yolox_on_both_clips() {
    check(&MODELS[..1], &CLIPS, "cpu", usize::MAX);
}

#[test]
fn the_raw_ultralytics_heads_on_both_clips() {
    check(&MODELS[1..3], &CLIPS, "cpu", usize::MAX);
}

#[test]
fn the_heads_without_suppression_on_a_few_frames() {
    check(&MODELS[3..], &CLIPS[..1], "cpu", FEW);
}

#[test]
#[ignore = "takes a minute"]
fn the_heads_without_suppression_on_both_clips() {
    check(&MODELS[3..], &CLIPS, "cpu", usize::MAX);
}

#[test]
fn every_model_on_a_few_frames_with_onnx_runtime() {
    if std::env::var_os("ORT_DYLIB_PATH").is_none() {
        return skip("ORT_DYLIB_PATH does not name ONNX Runtime's library");
    }
    check(&MODELS, &CLIPS[..1], "onnxruntime-cpu", FEW);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_every_model_on_both_clips() {
    check(&MODELS, &CLIPS, "cuda", usize::MAX);
}
