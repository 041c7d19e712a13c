//! Commands that change part of a configuration, read it back and roll it back.

use linewatch_conveyor::MODEL;
use linewatch_model::graph::Tensor;
use linewatch_model::{Attribute, OnnxWriter};
use linewatch_tests::appliance::NODE;
use linewatch_tests::cell::{Cell, CellOptions, mentions};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::commands::refusal;
use crate::judging::fixed_boxes;
use crate::models::{release, serve, sha256};

const SITE: &str = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n\
    [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 2\nmin_fps = 0\n\
    [[camera.line]]\nname = 'gate'\npoints = [[0.5, 0.0], [0.5, 1.0]]\n";

fn start() -> Cell {
    let options = CellOptions { mqtt: "commands = ['apply_config', 'update_model']", ..CellOptions::default() };
    let cell = Cell::start_in(TempDir::new().unwrap(), SITE, &options);
    cell.fresh_frame("belt");
    cell
}

fn send(cell: &Cell, command: Value) -> Value {
    cell.seen.command(NODE, &format!("id-{}", fastrand::u32(..)), command)
}

#[track_caller]
fn carry_out(cell: &Cell, command: Value) -> Value {
    let reply = send(cell, command);
    assert_eq!(reply["ok"], true, "{reply}");
    reply
}

#[test]
fn a_text_without_cameras_keeps_them_and_a_conflicting_edit_of_the_file_is_an_alarm() {
    let mut cell = start();
    let only_model = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\nscore = 0.3\n[health]\ninterval_s = 0.25";
    let reply = carry_out(&cell, json!({"command": "apply_config", "config": only_model, "if_revision": 1}));
    let event = cell.event("config_changed");
    let expected = json!([2, "mqtt", "apply_config", reply["id"], ["model.score: not set -> 0.3"]]);
    for said in [&event, &reply["data"]] {
        assert_eq!(json!(["revision", "route", "command", "request", "changes"].map(|key| &said[key])), expected);
    }
    cell.health(|health| health["config"]["sha256"] == event["sha256"] && health["cameras"][0]["name"] == "belt");

    let patch = |camera: &str, more: &str| format!("[[camera]]\nname = '{camera}'\n{more}");
    let mistyped = patch("belt", "[[camera.line]]\nname = 'gate'\nlabels = ['gaer']");
    for (command, words) in [
        (json!({"command": "patch_config", "patch": patch("roof", "fps = 1")}), "no camera named \"roof\""),
        (json!({"command": "patch_config", "patch": patch("belt", "fps = 1"), "if_revision": 1}), "stale"),
        (json!({"command": "patch_config", "patch": mistyped, "dry_run": true}), "did you mean \"gear\""),
        (json!({"command": "rollback_config", "revision": 1, "undo": "a"}), "only one"),
        (json!({"command": "rollback_config", "sha256": "00000000"}), "no revision with the checksum"),
    ] {
        assert!(refusal(send(&cell, command)).contains(words), "{words}");
    }
    let dry = carry_out(&cell, json!({"command": "rollback_config", "dry_run": true}));
    assert_eq!(dry["data"]["changes"], json!(["model.score: 0.3 -> not set"]));

    cell.reload(&SITE.replace("[model]", "[model]\nscore = 0.5"));
    let has_conflict = |health: &Value| mentions(&health["alarms"]["configuration"], "model.score is 0.5 in the file");
    cell.health(has_conflict);
    assert!(cell.app.stop().success());
    cell.seen.wait_for("/status", |status| status.text() == "offline");
    cell.seen.clear();
    cell.app.start_again();
    cell.health(|health| has_conflict(health) && health["config"]["revision"] == 2);

    cell.reload(&SITE.replace("fps = 2", "fps = 3"));
    assert_eq!(cell.event("config_changed")["changes"], json!(["camera[belt].fps: 2 -> 3"]));
    let read = carry_out(&cell, json!({"command": "get_config"}));
    assert!(["score = 0.3", "fps = 3", "name = \"gate\""].iter().all(|line| mentions(&read["result"], line)), "{read}");
    let listed = carry_out(&cell, json!({"command": "list_revisions"}));
    assert_eq!(listed["data"]["revisions"][0], read["data"]);
    assert_eq!(listed["data"]["revisions"].as_array().unwrap().len(), 3);
}

#[test]
fn a_threshold_that_nothing_passes_is_refused_unless_it_is_forced() {
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("boxes.onnx"), fixed_boxes(0.6)).unwrap();
    let options = CellOptions { mqtt: "commands = ['apply_config']", ..CellOptions::default() };
    let cell = Cell::start_in(dir, &SITE.replace("path = 'builtin:conveyor'", "path = 'boxes.onnx'"), &options);
    cell.fresh_frame("belt");
    let patch = |force: bool| json!({"command": "patch_config", "patch": "model.score = 0.7", "force": force});
    let error = refusal(send(&cell, patch(false)));
    assert!(error.contains("with the new scores, the model finds far less on camera \"belt\""), "{error}");
    assert_eq!(carry_out(&cell, patch(true))["data"]["revision"], 2);
}

/// It judges a crop by whether it is redder than it is blue.
fn classifier() -> Vec<u8> {
    let mut writer = OnnxWriter::new("input", &[0, 3, 32, 32], 17);
    let means =
        writer.node("ReduceMean", &["input"], &[("axes", Attribute::Ints(&[2, 3])), ("keepdims", Attribute::Int(0))]);
    let weights = writer.constant(&Tensor::from_floats(&[3, 2], [1.0, 0.0, 0.0, 0.0, 0.0, 1.0]));
    let logits = writer.node("MatMul", &[&means, &weights], &[]);
    writer.output(&logits, "logits");
    writer.finish()
}

#[test]
fn a_classifier_is_added_by_command_and_outlasts_a_restart() {
    let mut cell = start();
    let patch = "[models.tint]\ndevice = 'cpu'\nlabels = ['warm', 'cool']\n[[camera]]\nname = '*'\nclassifier = 'tint'";
    let add = |name: &str, file: &[u8]| json!({"command": "add_model", "model": name, "url": serve(file), "sha256": sha256(file), "patch": patch.replace("tint", name)});
    assert!(refusal(send(&cell, add("tint", &classifier()[..100]))).contains("truncated"));
    let mut misnamed = add("../tint", &classifier());
    misnamed["patch"] = Value::Null;
    assert!(refusal(send(&cell, misnamed)).contains("letters, digits"));
    assert_eq!(std::fs::read_dir(cell.app.dir().join("state/models")).unwrap().count(), 0);

    assert_eq!(carry_out(&cell, add("tint", &classifier()))["data"]["revision"], 2);
    assert!(refusal(send(&cell, add("tint", MODEL))).contains("update_model"));
    cell.app.kill();
    cell.seen.wait_for("/status", |status| status.text() == "offline");
    cell.seen.clear();
    cell.app.start_again();
    cell.health(|health| health["vision"]["models"]["tint"]["digest"] == sha256(&classifier()));
    cell.seen.wait_for_json("/detections", |frame| frame["detections"][0]["verdict"]["label"].is_string());
}

#[test]
fn a_model_is_added_first_and_a_whole_text_then_uses_it() {
    let cell = start();
    let text = SITE.replace(
        "[[camera]]\n",
        "[models.tint]\npath = 'state/tint.onnx'\ndevice = 'cpu'\n[[camera]]\nclassifier = 'tint'\n",
    );
    let apply = json!({"command": "apply_config", "config": text});
    assert!(refusal(send(&cell, apply.clone())).contains("tint.onnx"));
    let file = classifier();
    carry_out(&cell, json!({"command": "add_model", "model": "tint", "url": serve(&file), "sha256": sha256(&file)}));
    carry_out(&cell, apply);
    cell.health(|health| health["vision"]["models"]["tint"]["digest"] == sha256(&file));
}

#[test]
fn a_rollback_that_names_its_model_can_be_sent_twice() {
    let cell = start();
    let new = release(1);
    carry_out(&cell, json!({"command": "update_model", "url": serve(&new), "sha256": sha256(&new), "force": true}));
    let roll_back = |file: &[u8]| json!({"command": "rollback_model", "sha256": sha256(file)[..12].to_uppercase()});
    assert!(refusal(send(&cell, roll_back(&release(2)))).contains("neither the serving model nor the earlier one"));
    carry_out(&cell, roll_back(MODEL));
    assert_eq!(carry_out(&cell, roll_back(MODEL))["result"], "that model is serving already");
    cell.seen.clear();
    cell.health(|health| health["vision"]["digest"] == sha256(MODEL));
}
