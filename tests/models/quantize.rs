//! `linewatch model quantize`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use linewatch_conveyor::{Conveyor, HEIGHT, WIDTH};
use linewatch_tests::files::{skip, test_data};

use super::expected::pairing;
use super::{assert_fails, linewatch, succeed};

fn footage(folder: &Path, frames: u64) {
    std::fs::create_dir(folder.join("footage")).unwrap();
    let mut conveyor = Conveyor::new(0);
    for second in 0..frames {
        let mut pixels = vec![0; 3 * WIDTH as usize * HEIGHT as usize];
        conveyor.render(Duration::from_secs(second), pixels.as_mut_slice().try_into().unwrap());
        let picture = [format!("P6 {WIDTH} {HEIGHT} 255\n").into_bytes(), pixels].concat();
        std::fs::write(folder.join(format!("footage/{second:02}.ppm")), picture).unwrap();
    }
}

fn quantize(folder: &Path, model: impl AsRef<Path>, out: &str, source: impl AsRef<Path>) -> Command {
    let mut command = linewatch(folder);
    command.args(["model", "quantize", "--out", out, "--model"]).args([model.as_ref(), source.as_ref()]);
    command
}

#[test]
fn the_copy_finds_the_same_parts_on_both_runtimes_and_is_not_quantised_twice() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    footage(folder, 8);
    let report = succeed(&mut quantize(folder, "builtin:conveyor", "int8.onnx", "footage"));
    assert!(report.contains("on 4 other frames") && report.contains("paired      100.0%"), "{report}");
    assert_fails(&mut quantize(folder, "int8.onnx", "again.onnx", "footage"), 2, &["quantised already"]);

    let labels = |model: &str, device: &str| {
        let line = succeed(linewatch(folder).args(["detect", "--model", model, "--device", device, "footage/03.ppm"]));
        let found: serde_json::Value = line.parse().unwrap();
        let mut labels: Vec<_> =
            found["detections"].as_array().unwrap().iter().map(|it| it["label"].to_string()).collect();
        labels.sort();
        labels
    };
    let wanted = labels("builtin:conveyor", "cpu");
    assert!(!wanted.is_empty() && labels("int8.onnx", "cpu") == wanted);
    if std::env::var_os("ORT_DYLIB_PATH").is_none() {
        return skip("ORT_DYLIB_PATH does not name ONNX Runtime's library");
    }
    assert_eq!(labels("int8.onnx", "onnxruntime-cpu"), wanted);
}

#[test]
fn bad_input_is_named_and_leaves_no_file() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    footage(folder, 3);
    std::fs::write(folder.join("parts.onnx"), linewatch_conveyor::MODEL).unwrap();
    for (out, source, words) in [
        ("int8.onnx", "footage", "has 3 frames"),
        ("int8.onnx", "builtin:conveyor", "has no end"),
        ("nowhere/int8.onnx", "footage", "cannot write"),
        ("./parts.onnx", "footage", "names the original"),
        ("footage/00.ppm", "footage", "ends in .onnx"),
    ] {
        for model in ["parts.onnx", "."] {
            assert_fails(&mut quantize(folder, model, out, source), 2, &[words]);
        }
    }
    let files = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file());
    assert_eq!(files.collect::<Vec<_>>(), [folder.join("parts.onnx")]);
}

/// It is calibrated on each clip, and judged on both against ONNX Runtime's FP32.
fn assert_yolov8n_pairs(device: &str) {
    let Some(data) = test_data(".") else { return };
    let folder = tempfile::tempdir().unwrap();
    for calibration in ["bottles", "visitors"] {
        let video = data.join(format!("video/{calibration}.mp4"));
        println!("{}", succeed(&mut quantize(folder.path(), data.join("models/yolov8n.onnx"), "int8.onnx", video)));
        for clip in ["bottles", "visitors"] {
            let (share, _) = pairing(&data, "yolov8n", &folder.path().join("int8.onnx"), clip, device, usize::MAX);
            assert!(share >= 0.97, "calibrated on {calibration}, judged on {clip}");
        }
    }
}

#[test]
#[ignore = "takes minutes"]
fn yolov8n_keeps_its_detections() {
    assert_yolov8n_pairs("cpu");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_yolov8n_keeps_its_detections() {
    assert_yolov8n_pairs("cuda");
}
