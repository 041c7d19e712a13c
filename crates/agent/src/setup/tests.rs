//! The file, the page and commands, one after another on real files.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use linewatch_core::command::RuleChange;
use linewatch_core::revision::{Author, Route};
use linewatch_core::update::UpdateRequest;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::*;
use crate::config_edit::{ConfigEdit, EditKind, RollbackTarget};
use crate::host::{Host, HostError};

const FILE: &str = "[node]\nid = 'cell'\nstate_dir = 'state'\n\
    [mqtt]\nurl = 'mqtt://127.0.0.1'\nusername = 'cell'\npassword = 'hunter2'\n\
    [model]\npath = 'builtin:conveyor'  # ours\n\
    [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 5\n\
    [[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\n\
    [[camera]]\nname = 'roof'\nsource = 'rtsp://127.0.0.1:1/hunter2'\nusername = 'admin'\npassword = 'hunter2'\n";

/// Only configurations are asked of it.
struct Bench;

impl Host for Bench {
    fn check(&self, _: &Config, _: &mut Problems) {}
    fn available_memory(&self) -> Option<u64> {
        None
    }
    fn is_update_on_trial(&self) -> bool {
        false
    }
    fn check_budget(&self, _: f64) -> Result<(), HostError> {
        unreachable!()
    }
    fn set_power_mode(&self, _: String) -> Result<String, HostError> {
        unreachable!()
    }
    fn reboot(&self) -> Result<String, HostError> {
        unreachable!()
    }
    fn update_system(&self, _: UpdateRequest) -> Result<(), HostError> {
        unreachable!()
    }
    fn verify_model(&self, _: &Config, _: &str, _: &str, _: Option<&str>) -> Result<String, HostError> {
        unreachable!()
    }
    fn download_model(&self, _: &str, _: &str, _: &Path) -> Result<(), HostError> {
        unreachable!()
    }
    fn support_archive(&self, _: &Config, _: &[(&str, Value)]) -> Result<Vec<u8>, HostError> {
        unreachable!()
    }
}

/// Takes the steps that the control does, as if every trial passed. Its file is read-only.
struct Node {
    files: ConfigFiles,
    running: Setup,
    dir: TempDir,
}

fn write_file(dir: &TempDir, text: &str) {
    let file = dir.path().join("linewatch.toml");
    let _ = fs::remove_file(&file);
    fs::write(&file, text).unwrap();
    fs::set_permissions(file, Permissions::from_mode(0o444)).unwrap();
}

impl Node {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        fs::create_dir(dir.path().join("state")).unwrap();
        write_file(&dir, FILE);
        Self::start(dir)
    }

    fn start(dir: TempDir) -> Self {
        let files = ConfigFiles::new(&dir.path().join("linewatch.toml"), Arc::new(Bench));
        let mut node = Self { running: files.read_saved().unwrap(), files, dir };
        node.commit();
        node
    }

    fn commit(&mut self) {
        self.running.revisions.commit();
        self.files.save_records(&self.running).unwrap();
    }

    fn load(&mut self, source: ConfigSource) -> Result<(), String> {
        let mut next = self.files.read(source, &self.running).map_err(|error| error.to_string())?;
        if !next.is_lasting() {
            next.mark_saved(self.files.save(&next).unwrap());
        }
        self.running = next;
        self.commit();
        Ok(())
    }

    fn edit_file(&mut self, from: &str, to: &str) -> Result<(), String> {
        write_file(&self.dir, &self.file().replace(from, to));
        self.load(ConfigSource::File)
    }

    fn file(&self) -> String {
        fs::read_to_string(self.dir.path().join("linewatch.toml")).unwrap()
    }

    fn send(&mut self, route: Route, kind: EditKind, if_revision: Option<u64>) -> Result<(), String> {
        let author = Author { route, command: None, request: Some(format!("after {}", self.number())) };
        self.load(ConfigSource::Sent(Box::new(ConfigEdit { kind, if_revision, adds_model: None, author })))
    }

    fn patch(&mut self, text: &str) -> Result<(), String> {
        self.send(Route::Mqtt, EditKind::Patch(Some(text.into())), None)
    }

    fn roll_back(&mut self, target: RollbackTarget) -> Result<(), String> {
        self.send(Route::Mqtt, EditKind::Rollback(target), None)
    }

    fn draw(&mut self, name: &str, x: f32, replaces: Option<&str>, if_revision: Option<u64>) -> Result<(), String> {
        let rule = serde_json::from_value(json!({"line": {"name": name, "points": [[x, 0], [x, 1]]}})).unwrap();
        let replaces = replaces.map(Into::into);
        self.load(ConfigSource::Rule(RuleChange { camera: "belt".into(), replaces, rule, if_revision }))
    }

    fn number(&self) -> u64 {
        self.running.revisions.number()
    }

    /// The model's score, and the first camera's rate and lines.
    fn state(&self) -> String {
        let Config { model, cameras, .. } = &*self.running.config;
        let lines: Vec<_> = cameras[0].lines.iter().map(|line| line.name.as_str()).collect();
        format!("{} {} {}", model.score, cameras[0].fps, lines.join(","))
    }
}

#[test]
fn an_edit_of_a_read_only_file_keeps_what_the_page_and_commands_changed() {
    let mut node = Node::new();
    node.draw("exit", 0.9, None, None).unwrap();
    node.patch("model.score = 0.4").unwrap();
    node.edit_file("fps = 5", "fps = 6").unwrap();
    assert_eq!(node.state(), "0.4 6 gate,exit");

    write_file(&node.dir, &node.file().replace("fps = 6", "fps = 7"));
    let node = Node::start(node.dir);
    assert_eq!(node.state(), "0.4 7 gate,exit");
    let story =
        node.running.revisions.list().iter().map(|stored| json!([stored.summary.author.route, stored.summary.changes]));
    assert_eq!(
        Value::from_iter(story),
        json!([
            ["file", []],
            ["page", ["camera[belt].line[exit] added"]],
            ["mqtt", ["model.score: not set -> 0.4"]],
            ["file", ["camera[belt].fps: 5 -> 6"]],
            ["file", ["camera[belt].fps: 6 -> 7"]],
        ])
    );
}

#[test]
fn a_conflict_is_named_loses_neither_side_and_is_settled_as_its_message_says() {
    let mut node = Node::new();
    node.draw("exit", 0.9, None, None).unwrap();
    node.patch("[[camera]]\nname = 'belt'\nfps = 8").unwrap();
    let error = node.edit_file("fps = 5", "fps = 6").unwrap_err();
    assert!(error.contains("camera[belt].fps is 6 in the file and 8 in force"), "{error}");
    assert!(node.patch("model.score = 0.4").unwrap_err().contains("must be mended first"));
    assert!(node.files.read_saved().is_err() && node.file().contains("fps = 6"));

    node.edit_file("fps = 6", "fps = 8").unwrap();
    node.edit_file("fps = 8", "fps = 6").unwrap();
    assert_eq!(node.state(), "0.25 6 gate,exit");
    assert!(
        node.edit_file("name = 'belt'", "name = 'infeed'").unwrap_err().contains("camera[belt] is not set in the file")
    );
}

#[test]
fn a_stale_write_is_refused_by_every_route() {
    let mut node = Node::new();
    node.draw("gate", 0.6, Some("gate"), Some(1)).unwrap();
    let patch = || EditKind::Patch(Some("model.score = 0.4".into()));
    let whole = EditKind::Replace("[model]\npath = 'builtin:conveyor'".into());
    for kind in [patch(), whole, EditKind::Rollback(RollbackTarget::Previous)] {
        assert_eq!(node.send(Route::Page, kind, Some(1)).unwrap_err(), "revision 1 is stale: revision 2 is in force");
    }
    assert!(node.draw("gate", 0.7, Some("gate"), Some(1)).unwrap_err().contains("changed elsewhere"));
    node.send(Route::Page, patch(), Some(2)).unwrap();
    node.draw("gate", 0.7, Some("gate"), Some(2)).unwrap();

    write_file(&node.dir, &node.file().replace("fps = 5", "fps = 6"));
    assert!(node.send(Route::Mqtt, patch(), Some(4)).unwrap_err().contains("the file has been edited"));
    node.patch("model.score = 0.5").unwrap();
    assert_eq!((node.state().as_str(), node.number()), ("0.5 6 gate", 6));
}

#[test]
fn a_rollback_with_a_target_can_be_sent_twice_and_an_undo_keeps_later_changes() {
    let mut node = Node::new();
    assert!(node.roll_back(RollbackTarget::Previous).unwrap_err().contains("no earlier"));
    let first = node.running.revisions.health().unwrap().sha256;
    node.patch("model.score = 0.4").unwrap();
    node.draw("exit", 0.9, None, None).unwrap();
    let undo = |request: &str| RollbackTarget::Without(request.into());
    for (target, state, number) in [
        (undo("never came"), "0.4 5 gate,exit", 3),
        (undo("after 1"), "0.25 5 gate,exit", 4),
        (RollbackTarget::Number(2), "0.4 5 gate", 5),
        (RollbackTarget::Checksum(first[..8].into()), "0.25 5 gate", 6),
    ] {
        for _ in 0..2 {
            node.roll_back(target.clone()).unwrap();
            assert_eq!((node.state().as_str(), node.number()), (state, number), "{target:?}");
        }
    }
    node.roll_back(RollbackTarget::Previous).unwrap();
    assert_eq!(node.state(), "0.4 5 gate");
    node.patch("model.score = 0.6").unwrap();
    assert!(node.roll_back(undo("after 1")).unwrap_err().contains("model.score has been changed again"));
    assert!(node.roll_back(RollbackTarget::Number(99)).unwrap_err().contains("no revision 99"));
}

#[test]
fn no_route_does_what_apply_config_may_not() {
    let mut node = Node::new();
    node.edit_file("source = 'builtin:conveyor'", "source = 'udp://127.0.0.1:5000'").unwrap();
    node.edit_file("source = 'udp://127.0.0.1:5000'", "source = 'builtin:conveyor'").unwrap();
    node.edit_file("username = 'cell'", "username = 'renamed'").unwrap();
    assert!(node.roll_back(RollbackTarget::Number(2)).unwrap_err().contains("cannot open a port"));
    node.roll_back(RollbackTarget::Number(1)).unwrap();
    assert_eq!(node.running.config.mqtt.as_ref().unwrap().username.as_deref(), Some("renamed"));

    for (patch, expected) in [
        ("[[camera]]\nname = 'belt'\nsource = 'gst:videotestsrc'", "raw pipeline"),
        ("[[camera]]\nname = 'roof'\nsource = 'rtsp://127.0.0.1:2'", "another host"),
        ("[[camera]]\nname = 'belt'\ninspection = { name = 'i', trigger = 'modbus', expect = { nut = 1 } }", "odbus"),
        ("model.labels = 'state/revisions.json'", "may hold a secret"),
        ("model.path = 'other.onnx'", "outside the state folder"),
        ("model.onnxruntime_library = 'state/a.so'", "onnxruntime_library"),
        ("power.mode = 'MAXN'", "set_power_mode"),
        ("mqtt.commands = ['reboot']", "only `detections`"),
        ("[modbus]\nlisten = '127.0.0.1:1502'", "[modbus] cannot be changed"),
        ("model.score = 7", "score = 7: 7 is not from 0 to 1"),
        ("model.scor = 0.4", "did you mean `score`"),
    ] {
        for route in [Route::Mqtt, Route::Page] {
            let error = node.send(route, EditKind::Patch(Some(patch.into())), None).unwrap_err();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{patch}: {error}");
        }
    }
    assert_eq!(node.number(), 4);
}

#[test]
fn what_is_read_back_can_be_edited_and_applied() {
    let mut node = Node::new();
    let before = node.running.config.clone();
    let shown = node.running.revisions.latest().unwrap().shown_text();
    assert!(!shown.contains("hunter2"), "{shown}");
    let mut apply = |from, to| node.send(Route::Mqtt, EditKind::Replace(shown.replace(from, to)), None);
    assert!(apply("mqtt://127.0.0.1", "mqtt://127.0.0.2").unwrap_err().contains("[mqtt]"));
    assert!(apply("rtsp://127.0.0.1", "rtsp://127.0.0.2").unwrap_err().contains("another host"));
    apply("fps = 5", "fps = 6").unwrap();
    assert_eq!(node.running.revisions.latest().unwrap().summary.changes, ["camera[belt].fps: 5 -> 6"]);
    assert_eq!((&node.running.config.mqtt, &node.running.config.cameras[1]), (&before.mqtt, &before.cameras[1]));
}

#[test]
fn a_model_that_was_added_alone_serves_once_a_later_text_names_it() {
    let mut node = Node::new();
    let file = node.dir.path().join("state/models/ppe-0123456789abcdef/model.onnx");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    let kind = EditKind::Patch(None);
    let edit =
        Box::new(ConfigEdit { kind, if_revision: None, adds_model: Some("ppe".into()), author: Author::default() });
    node.load(ConfigSource::Model(ModelChange::Add { model: "ppe".into(), file: file.clone(), edit })).unwrap();
    assert!(!node.running.models.contains_key("ppe"));

    let text = "[model]\npath = 'builtin:conveyor'\n[models.ppe]\npath = 'state/ppe.onnx'\n\
        [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nclassifier = 'ppe'";
    node.send(Route::Mqtt, EditKind::Replace(text.into()), None).unwrap();
    assert_eq!(Node::start(node.dir).running.models["ppe"].path, file);
}

#[test]
fn only_the_page_writes_into_a_file_that_can_be_written() {
    let mut node = Node::new();
    fs::set_permissions(node.dir.path().join("linewatch.toml"), Permissions::from_mode(0o644)).unwrap();
    node.send(Route::Page, EditKind::Patch(Some("[[camera]]\nname = 'belt'\nfps = 8".into())), None).unwrap();
    node.patch("model.score = 0.4").unwrap();
    assert_eq!(node.file(), FILE.replace("fps = 5", "fps = 8"));
    node.edit_file("fps = 8", "fps = 9").unwrap();
    assert_eq!(node.state(), "0.4 9 gate");
}

#[test]
fn a_command_beside_the_service_reads_what_is_in_force_and_names_the_lines_of_the_file() {
    let mut node = Node::new();
    node.draw("exit", 0.9, None, None).unwrap();
    node.patch("model.score = 0.4").unwrap();
    let file = node.dir.path().join("linewatch.toml");
    assert_eq!(read_in_force(&file, |_, _| ()).unwrap(), *node.running.config);

    let refusal = |key: &str| read_in_force(&file, |_, problems| problems.add(key, "no")).unwrap_err().to_string();
    let line = FILE.lines().position(|line| line == "username = 'admin'").unwrap() + 1;
    let message = refusal("camera.1.username");
    assert!(message.starts_with(&format!("{}: line {line}: no", file.display())), "{message}");
    assert!(refusal("model.score").starts_with("the changes from the page or by command"));

    write_file(&node.dir, &FILE.replace("# ours", "\nscore = 0.5"));
    assert!(refusal("model.score").contains("model.score is 0.5 in the file and 0.4 in force"));
}

#[test]
fn a_patch_that_names_a_missing_video_is_refused_without_a_line_number() {
    let error = Node::new().patch("[[camera]]\nname = 'belt'\nsource = 'state/absent.mp4'").unwrap_err();
    assert!(error.contains("absent.mp4: there is no such file") && !error.contains(": line "), "{error}");
}
