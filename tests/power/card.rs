//! A discrete GPU through NVML. Nothing here sets a card's limit or clocks.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use linewatch_tests::files::{program, skip, skip_for_hardware, test_data};
use linewatch_tests::wait;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::appliance::Rig;

fn status(environment: &[(&str, &str)]) -> Value {
    let output = Command::new(program("linewatch"))
        .args(["status", "--json"])
        .envs(environment.iter().copied())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Builds the stand-in for NVML in `dir`, and gives the file that holds its draw.
fn build_stand_in(dir: &Path) -> Option<PathBuf> {
    std::fs::write(dir.join("nvml.c"), include_str!("nvml_stand_in.c")).unwrap();
    let arguments = ["-shared", "-fPIC", "-o", "libnvidia-ml.so.1", "nvml.c"];
    let Ok(built) = Command::new("cc").args(arguments).current_dir(dir).status() else {
        skip("there is no C compiler");
        return None;
    };
    assert!(built.success());
    std::fs::write(dir.join("draw"), "123456").unwrap();
    Some(dir.join("draw"))
}

#[test]
fn a_card_is_read_through_nvml_and_each_unsupported_call_is_only_a_null() {
    let dir = TempDir::new().unwrap();
    let Some(draw) = build_stand_in(dir.path()) else { return };
    let status =
        status(&[("LD_LIBRARY_PATH", dir.path().to_str().unwrap()), ("LINEWATCH_TEST_DRAW", draw.to_str().unwrap())]);
    if status["part"].is_string() {
        return skip_for_hardware("on a Jetson, sysfs leads");
    }
    let expected = json!({
        "module": "Stand-in", "power_w": 123.456, "power_limit_w": 700.0, "temperature_c": 41.0, "throttle_point_c": 89.0,
        "throttled": true, "throttle_causes": ["power limit"], "fan_percent": null, "gpu_memory": null,
    });
    expected.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&status[key], value, "{key}"));
    assert!(status["memory"]["total_bytes"].as_u64() > Some(0));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_status_reads_the_card() {
    let status = status(&[]);
    println!("{status}");
    assert!(status["module"].is_string() && status["throttled"].is_boolean() && status["gpu_load_percent"].is_number());
    assert!((5.0..status["power_limit_w"].as_f64().unwrap()).contains(&status["power_w"].as_f64().unwrap()));
    assert!((5.0..100.0).contains(&status["temperature_c"].as_f64().unwrap()));
    assert!(status["gpu_clock"]["mhz"].as_f64() > Some(0.0) && status["gpu_memory"]["total_bytes"].as_u64() > Some(0));
}

/// The mean draw and frame rate over `seconds`, after `settling` seconds.
fn measure(rig: &Rig, what: &str, settling: u64, seconds: u64) -> (f64, f64) {
    let began = Instant::now();
    let mut samples = Vec::new();
    while began.elapsed() < Duration::from_secs(settling + seconds) || samples.len() < 2 {
        let health = rig.health(|health| health["board"]["power_w"].is_number());
        let at_s = began.elapsed().as_secs_f64();
        let watts = health["board"]["power_w"].as_f64().unwrap();
        println!(
            "{what} {at_s:4.1} s: {watts:.1} W, {} at {} fps",
            health["power"]["state"], health["power"]["load_budget_fps"]
        );
        samples.extend((at_s > settling as f64).then(|| (at_s, watts, health["vision"]["frames"].as_f64().unwrap())));
    }
    let first = samples[0];
    let last = samples[samples.len() - 1];
    (samples.iter().map(|sample| sample.1).sum::<f64>() / samples.len() as f64, (last.2 - first.2) / (last.0 - first.0))
}

/// Measures idle and full load, sets a budget halfway between, and checks where the draw settles.
fn assert_settles_at_a_budget(rig: &Rig) {
    let before =
        rig.health(|health| health["cameras"].as_array().unwrap().iter().all(|it| it["frames"].as_u64() > Some(10)));
    rig.reply_to(json!({"command": "pause"}));
    let (idle_w, _) = measure(rig, "idle", 4, 3);
    rig.reply_to(json!({"command": "resume"}));
    let (full_w, full_fps) = measure(rig, "full", 4, 4);
    let budget_w = f64::midpoint(idle_w, full_w).round();
    rig.reply_to(json!({"command": "set_budget", "budget_w": budget_w}));
    let (held_w, held_fps) = measure(rig, "held", 14, 12);
    let percent = 100.0 * (held_w / budget_w - 1.0);
    println!(
        "idle {idle_w:.1} W; full load {full_w:.1} W at {full_fps:.0} fps; budget {budget_w} W; held {held_w:.1} W ({percent:+.1}%) at {held_fps:.0} fps"
    );
    assert!(full_w > 1.07 * budget_w, "the load is too light to show anything");
    assert!(percent.abs() <= 5.0 && held_fps > 0.0);
    let after = rig.health(|_| true);
    assert_eq!(
        (&after["power"]["cause"], &after["board"]["power_limit_w"]),
        (&json!("power_budget"), &before["board"]["power_limit_w"])
    );
}

fn start_unpaced(model: &str, clip: &Path, cameras: usize, environment: &[(&str, &str)]) -> Rig {
    let camera = |index| format!("[[camera]]\nname = 'c{index}'\nsource = {clip:?}\nunpaced = true\nmin_fps = 0\n");
    let config = format!("[model]\n{model}\n{}", (0..cameras).map(camera).collect::<String>());
    Rig::start(TempDir::new().unwrap(), &config, environment, "linewatch/+/health")
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_power_settles_within_five_percent_of_a_budget_by_shedding_alone() {
    let clip = std::env::var_os("LINEWATCH_TEST_CLIP_1080P").map(|path| std::fs::canonicalize(path).unwrap());
    let Some((model, clip)) = test_data("models/yolov8n.onnx").zip(clip.or_else(|| test_data("video/bottles.mp4")))
    else {
        return;
    };
    assert_settles_at_a_budget(&start_unpaced(&format!("path = {model:?}\ndevice = 'cuda'"), &clip, 12, &[]));
}

#[test]
#[ignore = "takes a minute, and needs a machine that is otherwise idle"]
fn the_same_loop_settles_on_a_stand_in_card_whose_draw_follows_the_frames() {
    let dir = TempDir::new().unwrap();
    let Some((draw, clip)) = build_stand_in(dir.path()).zip(test_data("video/bottles.mp4")) else { return };
    let environment =
        [("LD_LIBRARY_PATH", dir.path().to_str().unwrap()), ("LINEWATCH_TEST_DRAW", draw.to_str().unwrap())];
    let rig = start_unpaced("path = 'builtin:conveyor'\ndevice = 'cpu'", &clip, 2, &environment);
    let frames = rig.cell.broker.subscribe("linewatch/+/camera/+/detections");
    let folder = dir.path().to_owned();
    // It ends when the folder is gone.
    std::thread::spawn(move || {
        wait::poll(|| {
            let last_second =
                frames.messages("").iter().filter(|frame| frame.received.elapsed().as_secs() == 0).count();
            std::thread::sleep(Duration::from_millis(75));
            let written = std::fs::write(folder.join("draft"), (120_000 + 3000 * last_second).to_string());
            written.and_then(|()| std::fs::rename(folder.join("draft"), folder.join("draw"))).err()
        })
    });
    assert_settles_at_a_budget(&rig);
}
