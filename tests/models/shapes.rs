//! Trained segmentation, pose and oriented-box exports, against the shapes that Ultralytics' own code gives.

use std::collections::BTreeMap;
use std::fs;

use linewatch_core::detection::BoundingBox;
use linewatch_tests::files::{skip, test_data};
use serde::Deserialize;

use super::{linewatch, succeed};

const MODELS: [&str; 6] = ["yolov8-seg", "yolo26-seg", "yolo11-pose", "yolo26-pose", "yolo11-obb", "yolo26-obb"];

#[derive(Deserialize)]
struct Line {
    picture: String,
    detections: Vec<Object>,
}

/// The expected files have no `area`, so they do not read as the program's own type.
#[derive(Deserialize)]
struct Object {
    label: String,
    score: f32,
    #[serde(rename = "box")]
    bounds: BoundingBox,
    #[serde(default, alias = "corners")]
    outline: Vec<[f32; 2]>,
    #[serde(default)]
    keypoints: Vec<[f32; 3]>,
}

fn parse(text: &str) -> BTreeMap<String, Vec<Object>> {
    let lines = text.lines().map(|line| serde_json::from_str::<Line>(line).unwrap());
    lines.map(|line| (line.picture, line.detections)).collect()
}

impl Object {
    /// The stretches of a line of the picture that lie inside the outline.
    fn stretches(&self, y: f32) -> Vec<[f32; 2]> {
        let edges = self.outline.iter().zip(self.outline.iter().cycle().skip(1));
        let crossing = edges.filter(|(from, to)| (from[1] > y) != (to[1] > y));
        let mut places: Vec<_> =
            crossing.map(|(from, to)| from[0] + (y - from[1]) / (to[1] - from[1]) * (to[0] - from[0])).collect();
        places.sort_by(f32::total_cmp);
        places.as_chunks().0.to_vec()
    }

    fn outline_iou(&self, other: &Self) -> f32 {
        let heights = self.outline.iter().chain(&other.outline).map(|point| point[1] as i32);
        let mut shared = 0.0;
        let mut both = 0.0;
        for line in heights.clone().min().unwrap()..=heights.max().unwrap() {
            let [own, others] = [self, other].map(|object| object.stretches(line as f32 + 0.501));
            both += own.iter().chain(&others).map(|[from, to]| to - from).sum::<f32>();
            for [from, to] in own {
                shared += others.iter().map(|other| (to.min(other[1]) - from.max(other[0])).max(0.0)).sum::<f32>();
            }
        }
        shared / (both - shared)
    }

    /// The same label, and outlines with an IoU of 0.8 or key points within 2% of the box's longer side.
    fn is_partner_of(&self, other: &Self) -> bool {
        if self.label != other.label || self.bounds.iou(&other.bounds) == 0.0 {
            return false;
        }
        if self.keypoints.is_empty() {
            return !self.outline.is_empty() && !other.outline.is_empty() && self.outline_iou(other) >= 0.8;
        }
        let slack = 0.02 * (self.bounds.x2 - self.bounds.x1).max(self.bounds.y2 - self.bounds.y1);
        let is_near = |(one, other): (&[f32; 3], &[f32; 3])| (one[0] - other[0]).hypot(one[1] - other[1]) <= slack;
        self.keypoints.len() == other.keypoints.len() && self.keypoints.iter().zip(&other.keypoints).all(is_near)
    }
}

/// Of the objects that score 0.6 or more, on either side, 95% must have a partner on the other.
fn check(device: &str) {
    let Some(data) = test_data("shapes") else { return };
    let folder = tempfile::tempdir().unwrap();
    let falls_short = |model: &&str| {
        let expected = parse(&fs::read_to_string(data.join(format!("expected/{model}.jsonl"))).unwrap());
        let mut command = linewatch(folder.path());
        command.args(["detect", "--device", device, "--model"]).arg(data.join(format!("models/{model}.onnx")));
        let actual = parse(&succeed(command.arg(data.join("pictures"))));
        assert!(actual.keys().eq(expected.keys()));
        let mut paired = Vec::new();
        for (one, other) in expected.values().zip(actual.values()).chain(actual.values().zip(expected.values())) {
            let sure = one.iter().filter(|object| object.score >= 0.6);
            paired.extend(sure.map(|object| other.iter().any(|partner| object.is_partner_of(partner))));
        }
        let count = paired.iter().filter(|is_paired| **is_paired).count();
        println!("{model} with {device}: {count} of {} paired", paired.len());
        count == 0 || 100 * count < 95 * paired.len()
    };
    let failed: Vec<_> = MODELS.into_iter().filter(falls_short).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
fn every_shape_on_the_cpu() {
    check("cpu");
}

#[test]
fn every_shape_with_onnx_runtime() {
    if std::env::var_os("ORT_DYLIB_PATH").is_none() {
        return skip("ORT_DYLIB_PATH does not name ONNX Runtime's library");
    }
    check("onnxruntime-cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_every_shape() {
    check("cuda");
}
