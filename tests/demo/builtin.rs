//! The built-in model on the built-in scene.

use std::process::Command;
use std::time::Duration;

use linewatch_conveyor::{Accuracy, Conveyor, HEIGHT, MODEL, NAME, WIDTH};
use linewatch_core::config::model::ModelConfig;
use linewatch_core::detector::Detector;
use linewatch_core::frame::{Frame, PixelFormat};
use linewatch_model::Model;
use linewatch_model::cpu::CpuEngine;
use linewatch_tests::files;

/// Training uses seeds from 2^32 up.
#[test]
fn the_model_reaches_98_percent_on_scenes_it_has_not_seen() {
    assert!(MODEL.len() < 1_500_000);
    let config = ModelConfig::new(NAME);
    let mut engine = CpuEngine::new(&Model::from_bytes(MODEL, &config).unwrap(), config.thresholds()).unwrap();
    let mut all = Accuracy::default();
    let mut defective = Accuracy::default();
    for seed in 1000..1030 {
        let mut scene = Conveyor::new(seed);
        // Far enough apart that no part is met twice.
        for time in (0..10).map(|step| Duration::from_millis(step * 6100)) {
            let rgb = scene.frame(time);
            let mut found = engine.detect(&[Frame::packed(PixelFormat::Rgb, WIDTH, HEIGHT, &rgb)]).unwrap().concat();
            let mut parts = scene.parts(time);
            all.add(&parts, &found);
            parts.retain(|part| part.label == "defective");
            found.retain(|detection| &*detection.label == "defective");
            defective.add(&parts, &found);
        }
    }
    for marks in [all, defective] {
        println!("{marks:?}: precision {:.4}, recall {:.4}", marks.precision(), marks.recall());
        assert!(marks.found > 300 && marks.precision() >= 0.98 && marks.recall() >= 0.98);
    }
}

fn self_test(device: &str, environment: &[(&str, &str)]) -> (Option<i32>, String) {
    let mut command = Command::new(files::program("linewatch"));
    let output = command.args(["self-test", "--device", device]).envs(environment.iter().copied()).output().unwrap();
    let said = if output.status.success() { output.stdout } else { output.stderr };
    (output.status.code(), String::from_utf8(said).unwrap())
}

#[test]
fn the_self_test_passes_and_fails_without_gstreamer_plugins() {
    let (status, said) = self_test("cpu", &[]);
    assert!(status == Some(0) && said.starts_with("passed: the cpu engine"), "{said}");

    let empty = tempfile::tempdir().unwrap();
    let folder = empty.path().to_str().unwrap();
    let registry = empty.path().join("registry");
    let names = ["GST_PLUGIN_SYSTEM_PATH_1_0", "GST_PLUGIN_PATH_1_0", "GST_REGISTRY_1_0"];
    let environment: Vec<_> = names.into_iter().zip([folder, folder, registry.to_str().unwrap()]).collect();
    let (status, said) = self_test("cpu", &environment);
    assert!(status == Some(1) && said.contains("the self-test failed") && said.contains("appsrc"), "{said}");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_self_test_passes() {
    let (status, said) = self_test("cuda", &[]);
    println!("{said}");
    assert!(status == Some(0) && said.starts_with("passed: the cuda engine"));
}
