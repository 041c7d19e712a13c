//! A new model beside the old one, and the frames that are collected for the next.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use linewatch_conveyor::MODEL;
use linewatch_model::graph::Tensor;
use linewatch_model::{Attribute, OnnxWriter};
use linewatch_tests::cell::{Cell, mentions};
use linewatch_tests::files::{program, test_data};
use linewatch_tests::process::succeed;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::commands::{ask, refusal};
use crate::models::{BELT, expect_ok, release, sha256, start, update};

/// A sound detector that finds nothing.
pub fn blind() -> Vec<u8> {
    fixed_boxes(0.01)
}

/// A detector that gives a row of eight boxes with this score, whatever it is shown.
pub fn fixed_boxes(score: f32) -> Vec<u8> {
    let mut writer = OnnxWriter::new("images", &[1, 3, 64, 64], 17);
    let zero = writer.constant(&Tensor::from_floats(&[], [0.0]));
    let mut fields = [0.0, 32.0, 6.0, 6.0, score].map(|it| [it; 84]);
    fields[0] = std::array::from_fn(|row| 4.0 + 8.0 * (row % 8) as f32);
    let rows = writer.constant(&Tensor::from_floats(&[1, 5, 84], fields.concat()));
    let mean = writer.node("ReduceMean", &["images"], &[("keepdims", Attribute::Int(0))]);
    let nothing = writer.node("Mul", &[&mean, &zero], &[]);
    let head = writer.node("Add", &[&nothing, &rows], &[]);
    writer.output(&head, "output0");
    writer.finish()
}

#[test]
fn a_blind_model_is_refused_on_a_running_line_and_on_an_idle_one_unless_it_is_forced() {
    let cell = start(TempDir::new().unwrap(), BELT, "");
    let error = refusal(update(&cell.seen, "1", &blind(), json!({})));
    assert!(error.contains("far less on camera \"belt\"") && error.contains("the new one 0,"), "{error}");
    let compared = &cell.event("model_compared")["cameras"]["belt"]["objects"];
    assert!(compared["old"].as_u64() >= Some(20) && compared["new"] == 0, "{compared}");

    expect_ok(ask(&cell.seen, "2", r#""command": "pause""#));
    let error = refusal(update(&cell.seen, "3", &blind(), json!({})));
    assert!(error.contains("far less") && !error.contains(" 0 kept"), "{error}");
    assert!(cell.events("model_changed").is_empty());
    let reply = update(&cell.seen, "4", &release(1), json!({}));
    assert!(mentions(&reply["result"], "kept frames, the old model found"), "{reply}");

    expect_ok(update(&cell.seen, "5", &blind(), json!({"force": true})));
    cell.health(|health| health["vision"]["digest"] == sha256(&blind()));
    assert!(!cell.app.dir().join("state/collected").exists());
}

#[test]
fn a_shadow_changes_no_count_and_the_frames_on_which_it_disagrees_become_a_set() {
    let vision = format!("{BELT}snapshot = true\n[collect]\nenabled = true\ninterval_s = 0.5\nmax_side = 320\n");
    let cell = start(TempDir::new().unwrap(), &vision, "");
    let shadow =
        |id, file: &[u8], share: f64| update(&cell.seen, id, file, json!({"command": "shadow_model", "share": share}));
    assert!(refusal(shadow("1", &blind(), 2.0)).contains("share must be"));
    assert!(refusal(shadow("2", MODEL, 1.0)).contains("serves already"));
    expect_ok(shadow("3", &blind(), 1.0));
    let is_under_way = |vision: &Value| {
        vision["shadow"]["cameras"]["belt"]["live_frames"].as_u64() > Some(4)
            && vision["collected"]["frames"].as_u64() > Some(2)
    };
    let vision = cell.health(|health| is_under_way(&health["vision"]))["vision"].take();
    assert!(mentions(&vision["shadow"]["fault"], "far less") && vision["digest"] == sha256(MODEL), "{vision}");
    assert!(mentions(&ask(&cell.seen, "4", r#""command": "stop_shadow""#)["result"], "a trial would refuse it"));
    assert_eq!(cell.event("model_compared")["models"]["default"], sha256(&blind()));

    let crossing = cell.seen.wait_for_json("/events", |event| {
        event["snapshot"].as_str().is_some_and(|name| cell.app.dir().join("state/snapshots").join(name).exists())
    });
    expect_ok(ask(
        &cell.seen,
        "5",
        &format!(r#""command": "mark_wrong", "camera": "belt", "snapshot": {}"#, crossing["snapshot"]),
    ));
    expect_ok(ask(&cell.seen, "6", r#""command": "mark_wrong", "camera": "belt""#));
    let Cell { mut app, .. } = cell;
    app.stop();

    let linewatch =
        |arguments: &str| succeed(Command::new(program("linewatch")).current_dir(app.dir()).args(arguments.split(' ')));
    linewatch("dataset export --val 1 --out set");
    let set: Value = serde_json::from_slice(&fs::read(app.dir().join("set/annotations/val.json")).unwrap()).unwrap();
    let count = |reason: &str| set["images"].as_array().unwrap().iter().filter(|it| it["reason"] == reason).count();
    assert!(count("disagreement") > 0 && count("marked_wrong") == 2, "{}", set["images"]);
    // The model finds its own boxes again only if they lie where they should in the smaller pictures.
    for form in ["set/data.yaml", "set/annotations/val.json"] {
        let line = linewatch(&format!("model eval --json --device cpu --model builtin:conveyor {form}"));
        assert!(serde_json::from_str::<Value>(&line).unwrap()["recall"].as_f64() > Some(0.7), "{line}");
    }
}

#[test]
fn a_model_is_not_loaded_into_the_last_of_the_memory() {
    let dir = TempDir::new().unwrap();
    let meminfo = dir.path().join("board/proc/meminfo");
    fs::create_dir_all(meminfo.parent().unwrap()).unwrap();
    fs::write(meminfo, "MemTotal: 3700000 kB\nMemAvailable: 200000 kB\n").unwrap();
    let cell = start(dir, BELT, "");
    let error = refusal(update(&cell.seen, "1", &release(1), json!({"force": true})));
    assert!(error.contains("204 MB were available, and 256 MB must stay free"), "{error}");
    cell.fresh_frame("belt");
}

/// What the agent and its workers hold in memory, with shared pages counted once.
fn resident_mb(agent: u32) -> u64 {
    let read = |pid: &str, file: &str| fs::read_to_string(Path::new("/proc").join(pid).join(file)).unwrap_or_default();
    let pids = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
    let ours =
        pids.filter(|pid| *pid == agent.to_string() || read(pid, "status").contains(&format!("\nPPid:\t{agent}\n")));
    let kib =
        |pid: String| read(&pid, "smaps_rollup").split_once("Pss:")?.1.split_whitespace().next()?.parse::<u64>().ok();
    ours.filter_map(kib).sum::<u64>() * 1024 / 1_000_000
}

/// `LINEWATCH_TEST_DEVICE` chooses the engine.
#[test]
#[ignore = "a benchmark"]
fn the_peak_of_memory_in_a_swap() {
    let Some((model, clip)) = test_data("models/yolov8n.onnx").zip(test_data("video/bottles.mp4")) else { return };
    let device = std::env::var("LINEWATCH_TEST_DEVICE").unwrap_or_else(|_| "cpu".into());
    let vision =
        format!("[model]\npath = {model:?}\ndevice = {device:?}\n[[camera]]\nname = 'a'\nsource = {clip:?}\nfps = 1\n");
    let cell = start(TempDir::new().unwrap(), &vision, "");
    cell.health(|health| health["vision"]["frames"].as_u64() > Some(5));
    let agent = cell.app.pid();
    let before = resident_mb(agent);
    let is_done = AtomicBool::new(false);
    let (reply, peak) = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let samples = std::iter::repeat_with(|| {
                std::thread::sleep(Duration::from_millis(20));
                resident_mb(agent)
            });
            samples.take_while(|_| !is_done.load(Ordering::Relaxed)).max()
        });
        let reply = update(&cell.seen, "1", &[fs::read(&model).unwrap(), vec![0x32, 1, b'1']].concat(), json!({}));
        is_done.store(true, Ordering::Relaxed);
        (reply, watcher.join().unwrap().unwrap())
    });
    println!("{before} MB before, {peak} MB at the peak, {} MB after: {}", resident_mb(agent), reply["result"]);
    expect_ok(reply);
}
