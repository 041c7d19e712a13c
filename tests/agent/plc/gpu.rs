//! The time to a result on a busy GPU. It takes the same clip and model as `tests/vision/gpu.rs`.

use std::path::PathBuf;
use std::time::Duration;

use linewatch_tests::cell::{Cell, CellOptions};
use linewatch_tests::files::{skip, test_data};
use linewatch_tests::wait;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::rig::{Plc, percentiles};

const PARTS: u16 = 900;
const STREAMING_CAMERAS: usize = 16;
const INSPECTION: &str = "inspection/station/part";

fn named_file(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(|path| std::fs::canonicalize(path).unwrap())
}

/// It runs from the frame's capture time, which is no later than its arrival, to a client's having read the register.
#[test]
#[ignore = "needs a GPU"]
fn gpu_a_result_is_in_its_register_within_10_ms_of_its_frame_beside_sixteen_cameras() {
    let Some(clip) = named_file("LINEWATCH_TEST_CLIP_1080P") else {
        return skip("LINEWATCH_TEST_CLIP_1080P is not set");
    };
    let Some(model) = named_file("LINEWATCH_TEST_MODEL").or_else(|| test_data("models/yolov8n.onnx")) else { return };
    let port = wait::free_port();
    let camera = |name: &str| format!("[[camera]]\nname = '{name}'\nsource = {clip:?}\nfps = 30\n");
    let config = format!(
        "[model]\npath = {model:?}\ndevice = 'cuda'\n[modbus]\nlisten = '127.0.0.1:{port}'\n{}{}\
         [[camera.inspection]]\nname = 'part'\ntrigger = 'modbus'\nexpect = {{ bottle = 6 }}\n",
        (0..STREAMING_CAMERAS).map(|index| camera(&format!("c{index}"))).collect::<String>(),
        camera("station"),
    );
    let options = CellOptions { health_interval_s: 1.0, ..CellOptions::default() };
    let cell = Cell::start_in(TempDir::new().unwrap(), &config, &options);
    let all_stream =
        |health: &Value| health["cameras"].as_array().unwrap().iter().all(|it| it["fps"].as_f64() > Some(29.0));
    assert_eq!(cell.health(all_stream)["vision"]["engine"], "cuda");
    let mut plc = Plc::connect(&cell.app, port);
    plc.wait_for(INSPECTION, "ready", 1);

    cell.seen.clear();
    let inspected: Vec<_> = (0..PARTS)
        .map(|part| {
            std::thread::sleep(Duration::from_micros(fastrand::u64(..20_000)));
            plc.inspect(INSPECTION, part)
        })
        .collect();
    let health = cell.seen.messages("/health").last().unwrap().json();
    let events =
        wait::until("every event", || Some(cell.events("inspection")).filter(|it| it.len() == inspected.len()));
    let not_judged: Vec<_> = events.iter().filter(|event| event["result"] == "no_result").collect();
    let latencies_ms = events.iter().filter_map(|event| {
        let part = &inspected[event["part"].as_str()?.parse::<usize>().ok()?];
        Some((part.answered - part.triggered).as_secs_f64() * 1e3 - event["frame_after_ms"].as_f64()?)
    });
    let [p50, p99, max] = percentiles(latencies_ms.collect());
    let figures = json!({"parts": PARTS, "no_result": not_judged.len(), "p50": p50, "p99": p99, "max": max});
    println!("\nFIGURES {}", json!({"frame_to_register_ms": figures}));
    assert!(not_judged.is_empty(), "{not_judged:?}");
    assert!(all_stream(&health) && p99 < 10.0, "{health}");
}
