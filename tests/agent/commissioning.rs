//! The commands of the first hour: `init`, `doctor`, `check` and `status`.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use linewatch_core::config::Config;
use linewatch_core::time::Timestamp;
use linewatch_tests::appliance::{Appliance, Signal};
use linewatch_tests::mosquitto::Mosquitto;
use linewatch_tests::{files, wait};
use serde_json::Value;
use tempfile::TempDir;

use crate::cell::{GATE, MODEL, belt, linewatch, mentions, refusal};

fn run_in(dir: &Path, arguments: &[&str]) -> Output {
    Command::new(files::program("linewatch")).args(arguments).current_dir(dir).env("HOME", dir).output().unwrap()
}

fn sources(file: &Path) -> Vec<String> {
    Config::load(file).unwrap().cameras.iter().map(|camera| camera.source.to_string()).collect()
}

#[test]
fn init_lists_the_local_cameras_and_never_overwrites() {
    let dir = TempDir::new().unwrap();
    for (node, name, index) in
        [("video0", "vi-output, imx219 9-0010", 0), ("video1", "Webcam", 0), ("video2", "Webcam", 1)]
    {
        let node = dir.path().join("sys/class/video4linux").join(node);
        fs::create_dir_all(&node).unwrap();
        fs::write(node.join("name"), format!("{name}\n")).unwrap();
        fs::write(node.join("index"), format!("{index}\n")).unwrap();
    }
    fs::create_dir_all(dir.path().join("dev/v4l/by-path")).unwrap();
    std::os::unix::fs::symlink("../../video1", dir.path().join("dev/v4l/by-path/usb-0:2")).unwrap();

    assert!(String::from_utf8_lossy(&run_in(dir.path(), &["init", "--root", "."]).stdout).contains("(Webcam)"));
    assert!(refusal(&run_in(dir.path(), &["init", "--source", "other.mp4"])).contains("exists"));
    assert_eq!(sources(&dir.path().join("linewatch.toml")), ["csi://0", "/dev/v4l/by-path/usb-0:2"]);

    assert!(run_in(dir.path(), &["init", "--config", "dev/b.toml", "--source", "a \"é\".mp4"]).status.success());
    assert_eq!(sources(&dir.path().join("dev/b.toml")), [dir.path().join("a \"é\".mp4").to_str().unwrap()]);
}

#[test]
fn what_init_writes_passes_the_doctor() {
    let dir = TempDir::new().unwrap();
    let broker = Mosquitto::start();
    assert!(run_in(dir.path(), &["init", "--root", ".", "--mqtt", &broker.url()]).status.success());
    let output = run_in(dir.path(), &["doctor"]);
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && report.contains("gives 640x360") && report.contains("ok    broker"), "{report}");
    assert!(report.contains("ok    plugins") && !report.contains("demo model"), "{report}");
}

#[test]
fn the_doctor_gives_a_fix_for_each_failure_and_its_bundle_holds_no_secret() {
    let dir = TempDir::new().unwrap();
    let port = wait::free_port();
    let config = format!(
        "{MODEL}{}[[camera]]\nname = 'dead'\nsource = 'rtsp://u:hunter2@127.0.0.1:{port}/?key=hunter2' # hunter2\n\
         [mqtt]\nurl = 'mqtt://127.0.0.1:{port}'\nusername = 'u'\npassword = 'hunter2'\n",
        belt("belt")
    );
    let archive = dir.path().join("support.tar");
    let output = linewatch(&["doctor", "--json", "--bundle", archive.to_str().unwrap()], &config);
    let findings: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    let failed: Vec<_> = findings.iter().filter(|finding| finding["verdict"] == "fail").collect();
    assert_eq!((output.status.code(), failed.len()), (Some(1), 2), "{findings:#?}");
    assert!(failed[0]["check"] == "camera dead" && mentions(&failed[0]["fix"], "cable"));
    assert!(failed[1]["check"] == "broker" && mentions(&failed[1]["fix"], "mqtt.url"));

    let packed = String::from_utf8(Command::new("tar").arg("-xOf").arg(archive).output().unwrap().stdout).unwrap();
    assert!(packed.contains("camera dead") && packed.contains("\"belt\"") && !packed.contains("hunter2"), "{packed}");
}

#[test]
fn a_running_node_sends_its_bundle_when_asked() {
    let broker = Mosquitto::start();
    let seen = broker.subscribe("linewatch/#");
    let mqtt = format!(
        "[mqtt]\nurl = '{}'\nusername = 'u'\npassword = 'hunter2'\ncommands = ['support_bundle']",
        broker.url()
    );
    let _app = Appliance::start(&format!("{MODEL}{}{mqtt}", belt("belt")));
    seen.wait_for_json("/health", |health| health["cameras"][0]["state"] == "streaming");
    let expires = Timestamp::from_unix_ms(Timestamp::now().unix_ms() + 120_000);
    let request = serde_json::json!({"id": "1", "expires": expires, "command": "support_bundle"});
    seen.publish("linewatch/test-node/command", request.to_string());
    let archive = seen.wait_for("/test-node/support_bundle", |_| true).text();
    assert!(archive.contains("health.json") && archive.contains("\"streaming\"") && !archive.contains("hunter2"));
}

fn printed_in(dir: &Path, arguments: &[&str]) -> String {
    String::from_utf8(run_in(dir, arguments).stdout).unwrap()
}

#[test]
fn init_and_the_doctor_say_when_a_real_source_gets_the_demos_model() {
    let dir = TempDir::new().unwrap();
    let broker = format!("mqtt://127.0.0.1:{}", wait::free_port());
    let init = |more: &[&str]| printed_in(dir.path(), &[&["init", "--root", ".", "--mqtt", &broker], more].concat());
    assert!(init(&["--source", "line.mp4"]).contains("uses the demo's model"));
    let report = printed_in(dir.path(), &["doctor"]);
    assert!(report.contains("warn  demo model") && report.contains("used for camera-1"), "{report}");

    for more in [&["--config", "a.toml"][..], &["--config", "b.toml", "--source", "line.mp4", "--model", "parts.onnx"]]
    {
        let printed = init(more);
        assert!(printed.contains("Wrote") && !printed.contains("demo"), "{printed}");
    }
}

#[test]
fn check_and_run_find_the_file_that_init_writes() {
    let dir = TempDir::new().unwrap();
    if !Path::new("/etc/linewatch/linewatch.toml").exists() {
        assert!(refusal(&run_in(dir.path(), &["run"])).contains("linewatch init"));
    }
    assert!(run_in(dir.path(), &["init", "--root", "."]).status.success());
    assert!(printed_in(dir.path(), &["check"]).starts_with("valid"));
    fs::write(dir.path().join("linewatch.toml"), format!("{MODEL}{}misspelt = 1", belt("belt"))).unwrap();
    assert!(refusal(&run_in(dir.path(), &["run", "--root", "."])).contains("misspelt"));
}

#[test]
fn status_says_whether_the_service_runs_and_what_it_has_counted() {
    let dir = TempDir::new().unwrap();
    let board = dir.path().join("board");
    fs::create_dir(&board).unwrap();
    let status = || printed_in(&board, &["status", "--root", "."]);
    assert!(status().contains("Service       not running"));

    let mut app = Appliance::start_in(dir, &format!("{MODEL}{}{GATE}", belt("belt")), &[]);
    let has_counted = |text: &String| text.contains("gate: ") && !text.contains("gate: 0 forward, 0 backward");
    let text = wait::until("a count", || Some(status()).filter(has_counted));
    assert!(text.contains(&format!("running as process {}", app.pid())) && text.contains("belt: streaming"), "{text}");

    app.signal(Signal::STOP);
    wait::until("the frozen service to be noticed", || status().contains("does not answer").then_some(()));
    app.kill();
    assert!(status().contains("Service       not running"));
}
