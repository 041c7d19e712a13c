//! Models sent by command.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::time::{Duration, Instant};

use linewatch_conveyor::{Conveyor, MODEL, WIDTH};
use linewatch_tests::appliance::{Appliance, Signal};
use linewatch_tests::cell::{Cell, CellOptions};
use linewatch_tests::mosquitto::Subscriber;
use linewatch_tests::process::succeed;
use linewatch_tests::wait;
use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::commands::{apply, ask, refusal};

pub const BELT: &str = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n\
    [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 5\nmin_fps = 0\n\
    [[camera.line]]\nname = 'exit'\npoints = [[0.5, 0.0], [0.5, 1.0]]\n";

/// The built-in model with another checksum: a `doc_string` is appended.
pub fn release(number: u8) -> Vec<u8> {
    [MODEL, &[0x32, 1, b'0' + number]].concat()
}

pub fn sha256(file: &[u8]) -> String {
    openssl::sha::sha256(file).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Serves one file on loopback, and gives its address.
pub fn serve(file: &[u8]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let file = file.to_vec();
    let url = format!("http://{}/model?token=hunter2", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let head = format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", file.len());
            let _ = stream.write_all(&[head.as_bytes(), &file].concat());
        }
    });
    url
}

/// `changes` replaces fields of a command that is right.
pub fn update(seen: &Subscriber, id: &str, file: &[u8], changes: Value) -> Value {
    let mut fields = json!({"command": "update_model", "url": serve(file), "sha256": sha256(file)});
    fields.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let text = fields.to_string();
    ask(seen, id, &text[1..text.len() - 1])
}

pub fn start(dir: TempDir, vision: &str, mqtt: &str) -> Cell {
    let mqtt = &format!("commands = ['update_model', 'apply_config', 'pause', 'mark_wrong']\n{mqtt}");
    let cell = Cell::start_in(dir, vision, &CellOptions { mqtt, ..CellOptions::default() });
    cell.seen.wait_for("/detections", |_| true);
    cell
}

#[track_caller]
fn expect_serving(seen: &Subscriber, file: &[u8]) {
    seen.clear();
    seen.wait_for_json("/health", |health| health["vision"]["digest"] == sha256(file));
    seen.wait_for("/detections", |_| true);
}

#[track_caller]
pub fn expect_ok(reply: Value) {
    assert_eq!(reply["ok"], true, "{reply}");
}

/// An unpaced camera keeps the engine busy all the time, and shows any frame that is lost, however slow the machine.
#[test]
fn a_swap_under_full_load_loses_no_frame_and_no_event() {
    let Cell { broker: _broker, seen, app, .. } =
        start(TempDir::new().unwrap(), &BELT.replace("fps = 5", "unpaced = true"), "");
    let worker = app.worker_pid();
    expect_ok(update(&seen, "1", &release(1), json!({})));
    expect_ok(ask(&seen, "2", r#""command": "rollback_model""#));
    expect_ok(ask(&seen, "3", r#""command": "pause""#));
    let has_rested = |camera: &Value| camera["state"] == "paused" && camera["frame_age_s"].as_f64() > Some(2.0);
    let camera = seen.wait_for_json("/health", |health| has_rested(&health["cameras"][0]))["cameras"][0].take();

    let last_frame = seen.messages("/detections").last().unwrap().json()["frame"].as_u64().unwrap();
    assert_eq!(
        [&camera["frames"], &camera["dropped"], &camera["reconnects"]],
        [&json!(last_frame + 1), &json!(0), &json!(0)]
    );
    assert_eq!(app.worker_pid(), worker);

    let events: Vec<_> = seen.messages("/events").iter().map(|message| message.json()).collect();
    let of = |kind: &'static str| events.iter().filter(move |event| event["kind"] == kind);
    assert!(
        of("model_changed").map(|event| event["digest"].as_str().unwrap()).eq([sha256(&release(1)), sha256(MODEL)])
    );
    let scene = Conveyor::new(0);
    let end = Duration::from_secs(last_frame) / 30;
    let [fewest, most] = [4.0, -4.0].map(|margin| scene.crossed(WIDTH as f32 / 2.0 + margin, end) as usize);
    let tracks: BTreeSet<_> = of("line_crossed").map(|event| event["track"].as_u64()).collect();
    assert_eq!(of("line_crossed").count(), tracks.len(), "a track crossed twice");
    assert!((fewest..=most).contains(&tracks.len()), "{} crossings, truth {fewest} to {most}", tracks.len());
}

#[test]
fn a_model_outlasts_a_restart_and_a_new_configuration_and_can_be_rolled_back() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("own.onnx"), MODEL).unwrap();
    let vision = BELT.replacen("builtin:conveyor", "own.onnx", 1);
    let Cell { broker: _broker, seen, mut app, .. } = start(dir, &vision, "");
    assert!(refusal(ask(&seen, "0", r#""command": "rollback_model""#)).contains("no earlier model"));
    expect_ok(update(&seen, "1", &release(1), json!({})));
    app.start_again();
    expect_serving(&seen, &release(1));
    expect_ok(apply(&seen, "2", &vision.replace("fps = 5", "fps = 4"), 60));
    expect_serving(&seen, &release(1));
    expect_ok(ask(&seen, "3", r#""command": "rollback_model""#));
    app.start_again();
    expect_serving(&seen, MODEL);
}

#[test]
fn a_bad_update_leaves_the_old_model_serving() {
    let Cell { broker: _broker, seen, app, .. } =
        start(TempDir::new().unwrap(), &format!("{BELT}labels = ['gear']\n"), "");
    let worker = app.worker_pid();
    let good = release(1);
    let gear = MODEL.windows(4).rposition(|word| word == b"gear").unwrap();
    let renamed = [&MODEL[..gear], b"cogs", &MODEL[gear + 4..]].concat();
    for (index, (file, changes, words)) in [
        (&good[..], json!({"sha256": sha256(b"other")}), "was discarded"),
        (&good, json!({"sha256": "abc"}), "64 hexadecimal digits"),
        (&good, json!({"url": "file:///model.onnx"}), "HTTP or HTTPS"),
        (&good, json!({"model": "seal"}), "no model named \"seal\""),
        (&good[..good.len() / 2], json!({}), "truncated"),
        (&renamed, json!({}), "no label \"gear\""),
    ]
    .into_iter()
    .enumerate()
    {
        let error = refusal(update(&seen, &index.to_string(), file, changes));
        assert!(error.contains(words) && !error.contains("hunter2"), "{error}");
    }
    assert!(seen.messages("/events").iter().all(|event| event.json()["kind"] != "model_changed"));
    expect_serving(&seen, MODEL);
    assert_eq!((app.worker_pid(), fs::read_dir(app.dir().join("state/models")).unwrap().count()), (worker, 0));
    assert!(!app.log().contains("hunter2"));
}

/// Has the file read again, and holds up any change of model that follows until `meanwhile` has returned.
fn during_a_reload(app: &Appliance, meanwhile: impl FnOnce()) {
    let worker = Pid::from_raw(app.worker_pid().cast_signed()).unwrap();
    kill_process(worker, Signal::STOP).unwrap();
    app.signal(Signal::HUP);
    meanwhile();
    kill_process(worker, Signal::CONT).unwrap();
}

#[test]
fn the_reply_tells_which_model_serves_when_a_reload_outlasts_the_trial() {
    let Cell { broker: _broker, seen, app, .. } = start(TempDir::new().unwrap(), BELT, "");
    let has_reply = || !seen.messages("/command/reply").is_empty();
    let reply = std::thread::scope(|scope| {
        scope.spawn(|| {
            seen.wait_for_json("/events", |event| event["kind"] == "model_changed");
            during_a_reload(&app, || {
                assert!(!has_reply(), "the trial ended before the reload began");
                // The reply may wait for the reload, which cannot be held for ever: a silent worker is replaced at 8 s.
                let limit = Instant::now() + Duration::from_secs(6);
                wait::until("the trial to end", || (has_reply() || Instant::now() > limit).then_some(()));
            });
        });
        update(&seen, "1", &release(1), json!({}))
    });
    seen.wait_for_json("/events", |event| event["kind"] == "config_applied");
    expect_serving(&seen, &if reply["ok"] == true { release(1) } else { MODEL.to_vec() });
}

#[test]
fn a_model_neither_displaces_an_edit_of_the_file_nor_hides_that_one_was_refused() {
    let Cell { broker: _broker, seen, app, .. } = start(TempDir::new().unwrap(), BELT, "");
    let text = fs::read_to_string(app.dir().join("linewatch.toml")).unwrap();
    app.rewrite(&text.replace("[model]", "[model]\nscore = 0.3"));
    during_a_reload(&app, || {
        assert!(refusal(ask(&seen, "1", r#""command": "rollback_model""#)).contains("being loaded"));
    });
    seen.wait_for_json("/events", |event| event["kind"] == "config_applied");

    app.rewrite(&text.replace("[model]", "[model]\nscore = 7"));
    app.signal(Signal::HUP);
    seen.wait_for_json("/health", |health| health["alarms"]["configuration"].is_string());
    expect_ok(update(&seen, "2", &release(1), json!({})));
    expect_serving(&seen, &release(1));
    assert!(seen.wait_for_json("/health", |_| true)["alarms"]["configuration"].is_string());
}

#[test]
fn a_queued_roll_out_waits_for_a_reload() {
    let Cell { broker: _broker, seen, app, .. } = start(TempDir::new().unwrap(), BELT, "");
    let text = fs::read_to_string(app.dir().join("linewatch.toml")).unwrap();
    app.rewrite(&text.replace("[model]", "[model]\nscore = 0.3"));
    let request = json!({"id": "q", "rollout": "back", "expires": "2999-01-01T00:00:00Z", "command": "rollback_model"});
    let queue = json!({"format": 1, "time": "2020-01-01T00:00:00Z", "queued": [request]});
    during_a_reload(&app, || {
        seen.publish_retained("linewatch/test-node/command", queue.to_string());
        app.wait_for_log("the queued command \"q\" waits");
    });
    // Only a command that has got past the reload is refused for its own reason.
    assert!(refusal(seen.wait_for_json("/reply", |_| true)).contains("no earlier model"));
}

#[test]
fn a_site_with_a_key_takes_only_what_that_key_signed() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("1.onnx"), release(1)).unwrap();
    let shell = |line: &str| succeed(Command::new("sh").args(["-ec", line]).current_dir(dir.path()));
    let [own, other] = ["own", "other"].map(|key| {
        shell(&format!(
            "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out {key}.key
             openssl pkey -in {key}.key -pubout -out {key}.pem
             openssl dgst -sha256 -sign {key}.key 1.onnx | base64"
        ))
    });
    let Cell { broker: _broker, seen, app: _app, .. } = start(dir, BELT, "model_key = 'own.pem'");
    for (id, number, signature, words) in [
        ("1", 1, Value::Null, "only signed models"),
        ("2", 1, other.into(), "not that of this model"),
        ("3", 2, own.clone().into(), "not that of this model"),
        ("4", 1, "?".into(), "not Base64"),
    ] {
        assert!(refusal(update(&seen, id, &release(number), json!({"signature": signature}))).contains(words), "{id}");
    }
    expect_ok(update(&seen, "5", &release(1), json!({"signature": own})));
    expect_serving(&seen, &release(1));
}
