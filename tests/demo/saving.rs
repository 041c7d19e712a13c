//! What a change from the page does to the totals and to the file.

use std::fs;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::process::Command;

use linewatch_tests::appliance::{Appliance, Signal};
use linewatch_tests::cell::{Cell, CellOptions};
use linewatch_tests::http::{self, Reply};
use linewatch_tests::process::succeed;
use linewatch_tests::{files, wait};
use serde_json::{Value, json};

use crate::rtsp_server::{RtspServer, Stream};

/// `more` follows the keys of the camera `belt`.
fn start(more: &str) -> (Appliance, u16) {
    let port = wait::free_port();
    let appliance = Appliance::start(&format!(
        "[http]\nlisten = '127.0.0.1:{port}'\n[model]\npath = 'builtin:conveyor'\n\
         [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 10\n{more}"
    ));
    http::wait_until_serving(port);
    (appliance, port)
}

fn post(port: u16, path: &str, body: &Value) -> Reply {
    http::exchange(http::connect(port), &format!("POST {path}"), &["Content-Type: application/json"], &body.to_string())
}

#[track_caller]
fn save(port: u16, replaces: Option<&str>, rule: Value) {
    let reply = post(port, "/api/rules", &json!({"camera": "belt", "replaces": replaces, "rule": rule}));
    assert_eq!(reply.status, 200, "{}", reply.text());
}

fn counts(port: u16) -> Value {
    http::get(port, "/api/state").json()["cameras"][0]["counts"].take()
}

#[test]
fn a_renamed_rule_keeps_its_total_and_a_new_one_starts_from_zero() {
    let (mut appliance, port) = start("[[camera.line]]\nname = 'old'\npoints = [[0.5, 0], [0.5, 1]]\n");
    let total = |name: &str| counts(port)["lines"][name]["forward"].as_u64();
    let counted = wait::until("a crossing", || total("old").filter(|total| *total > 0));

    // Nothing moves backward, so from here on the total can only have been carried over.
    let line = |name: &str| json!({"line": {"name": name, "points": [[0.4, 0], [0.4, 1]], "direction": "backward"}});
    save(port, Some("old"), line("new"));
    wait::until("the total to follow", || total("new").filter(|total| *total >= counted));
    appliance.stop();
    appliance.start_again();
    http::wait_until_serving(port);
    assert!(wait::until("the totals", || total("new")) >= counted);
    let in_history = |name: &str| {
        let totals = http::get(port, "/api/totals?from=2020-01-01").json();
        totals["periods"][0]["cameras"]["belt"]["totals"][name]["all"]["forward"].as_u64()
    };
    wait::until("the history to follow", || in_history("new").filter(|total| *total >= counted));
    assert_eq!(in_history("old"), None);

    save(port, Some("new"), Value::Null);
    save(port, None, line("new"));
    wait::until("the total to be 0", || total("new").filter(|total| *total == 0));
    wait::until("the past to be set aside", || in_history("deleted/new").filter(|total| *total >= counted));
    assert_eq!(in_history("new"), Some(0));
}

#[test]
fn what_is_inside_a_renamed_zone_does_not_enter_again() {
    let (_appliance, port) = start("[[camera.zone]]\nname = 'old'\npoints = [[0, 0], [1, 0], [1, 1], [0, 1]]\n");
    let entries = |rule: &str| -> Vec<Value> {
        let events = http::get(port, "/api/events?kind=zone_entered").json();
        events
            .as_array()
            .into_iter()
            .flatten()
            .filter(|event| event["rule"] == rule)
            .map(|event| event["track"].clone())
            .collect()
    };
    wait::until("an entry", || entries("old").pop());
    save(port, Some("old"), json!({"zone": {"name": "new", "points": [[0, 0], [1, 0], [1, 1], [0, 1]]}}));
    wait::until("an entry under the new name", || entries("new").pop());
    let before = entries("old");
    assert!(entries("new").iter().all(|track| !before.contains(track)));
}

#[test]
fn a_camera_whose_file_has_gone_blocks_no_change_and_is_allowed_no_frames() {
    let (appliance, port) = start("");
    let file = appliance.dir().join("linewatch.toml");
    let video = appliance.dir().join("gone.mp4");
    fs::write(&video, "not a video").unwrap();
    let second = format!("[[camera]]\nname = 'gone'\nsource = '{}'\n[health]\ninterval_s = 1\n", video.display());
    fs::write(&file, format!("{}\n{second}", fs::read_to_string(&file).unwrap())).unwrap();
    appliance.signal(Signal::HUP);
    let is_down = || http::get(port, "/api/state").json()["health"]["cameras"][1]["state"] == "reconnecting";
    wait::until("the second camera", || is_down().then_some(()));
    fs::remove_file(&video).unwrap();

    save(port, None, json!({"line": {"name": "gate", "points": [[0.5, 0], [0.5, 1]]}}));
    wait::until("a reading of one camera's rate", || {
        let readings = http::get(port, "/api/history").json();
        readings.as_array()?.last()?["target_fps"].as_f64().filter(|fps| *fps <= 10.0)
    });
}

#[test]
fn a_camera_with_a_wrong_password_is_refused_before_its_trial_is_over() {
    let server = RtspServer::start(Stream::default());
    let (_appliance, port) = start("");
    let source = format!("rtsp://127.0.0.1:{}/stream", server.port);
    let patch = format!(
        "camera = [{{ name = 'new', add = true, source = '{source}', username = 'admin', password = 'wrong' }}]"
    );
    let request = json!({"id": "a", "command": "patch_config", "patch": patch, "timeout_s": 3600});
    let reply = wait::until("the reply", || Some(post(port, "/api/command", &request)).filter(|it| it.status == 200));
    assert_eq!(reply.json()["error"], "the configuration was undone: camera \"new\" is not streaming (login refused)");
}

#[test]
fn a_mistyped_label_is_refused_without_a_line_of_the_file() {
    let (_appliance, port) = start("");
    let line = json!({"line": {"name": "gate", "points": [[0.5, 0], [0.5, 1]], "labels": ["nutt"]}});
    let refusal = post(port, "/api/rules", &json!({"camera": "belt", "rule": line})).text();
    assert!(refusal.contains("did you mean \"nut\"") && !refusal.contains("labels ="), "{refusal}");
}

#[test]
fn a_command_that_is_sent_again_is_answered_and_not_run_even_after_a_restart() {
    let (mut appliance, port) = start("");
    let send = |id: &str, patch: &str| {
        let request = json!({"id": id, "command": "patch_config", "patch": patch});
        wait::until("the reply", || Some(post(port, "/api/command", &request)).filter(|it| it.status == 200)).json()
    };
    let add = "camera = [{ name = 'belt', line = [{ name = 'gate', add = true, points = [[0.5, 0], [0.5, 1]] }] }]";
    let first = send("one", add);
    assert_eq!(first["result"], "saved in the configuration file", "{first}");
    assert_eq!(send("one", add), first);
    assert_eq!(send("reused", "health.interval_s = 2")["ok"], true);
    appliance.stop();
    appliance.start_again();
    http::wait_until_serving(port);
    assert_eq!(send("one", add)["data"]["revision"], first["data"]["revision"]);
    assert_eq!(http::get(port, "/api/settings").json()["tables"]["camera"][0]["line"][0]["name"], "gate");

    for (id, patch, words) in [
        ("two", add, "the name is taken"),
        ("two", "model.score = 0.5", "another command has this id"),
        ("reused", "health.interval_s = 3", "has this id"),
        ("three", "http.listen = '127.0.0.1:1'", "cannot be changed by a command"),
        ("four", "camera = [{ name = 'belt', source = 'gst:videotestsrc' }]", "raw pipeline"),
        ("outside", "model.labels = '../names.txt'", "outside the state folder"),
        ("", "model.score = 0.5", "id must have"),
    ] {
        let reply = send(id, patch);
        assert!(reply["error"].as_str().is_some_and(|error| error.contains(words)), "{reply}");
    }
    for mut request in [
        json!({"command": "reboot"}),
        json!({"command": "restart"}),
        json!({"command": "update", "url": "http://127.0.0.1:1/update.raucb"}),
        json!({"command": "update_rollback"}),
        json!({"command": "set_power_mode", "mode": "MAXN"}),
        json!({"command": "set_budget", "budget_w": null}),
        json!({"command": "patch_config", "patch": "power.max_temp_c = 45"}),
    ] {
        request["id"] = "five".into();
        request["dry_run"] = true.into();
        let reply = post(port, "/api/command", &request).text();
        assert!(reply.contains("this page has no password"), "{request}: {reply}");
    }
    let misspelt = json!({"id": "six", "command": "reset_counter", "camera": "belt", "rul": "gate"});
    assert!(post(port, "/api/command", &misspelt).text().contains("has no field"));
    assert!(http::get(port, "/api/support.tar").text().contains("health.json"));
}

#[test]
fn an_uploaded_model_can_be_named_and_one_that_is_cut_short_is_not_kept() {
    let (appliance, port) = start("");
    let model = fs::read(files::repository().join("crates/conveyor/conveyor.onnx")).unwrap();
    let upload = |sent: &[u8]| {
        let mut stream = http::connect(port);
        let head = "POST /api/models?name=..%2Fparts.onnx HTTP/1.1\r\nHost: localhost\r\nConnection: close";
        write!(stream, "{head}\r\nContent-Length: {}\r\n\r\n", model.len()).unwrap();
        stream.write_all(sent).unwrap();
        if sent.len() < model.len() {
            stream.shutdown(Shutdown::Write).unwrap();
        }
        let _ = stream.read_to_end(&mut Vec::new());
        http::get(port, "/api/settings").json()["model_files"].take()
    };
    assert_eq!(upload(&model[..1000]), json!([]));
    let stored = upload(&model);
    let path = stored[0].as_str().unwrap();
    assert!(path.contains("state/uploads/___parts-") && fs::read(path).unwrap() == model, "{path}");

    let request = json!({"id": "a", "command": "patch_config", "patch": format!("models.parts.path = '{path}'")});
    let reply = wait::until("the reply", || Some(post(port, "/api/command", &request)).filter(|it| it.status == 200));
    assert_eq!(reply.json()["ok"], true, "{}{}", reply.text(), appliance.log());
}

#[test]
fn the_model_key_holds_on_every_route_and_a_listed_command_needs_no_password() {
    let folder = tempfile::tempdir().unwrap();
    let sign = "openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out own.key
        openssl pkey -in own.key -pubout -out own.pem
        printf signed | openssl dgst -sha256 -sign own.key | base64 -w0";
    let signature = succeed(Command::new("sh").args(["-ec", sign]).current_dir(folder.path()));
    let port = wait::free_port();
    let config = format!(
        "[http]\nlisten = '127.0.0.1:{port}'\n[model]\npath = 'builtin:conveyor'\n\
         [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 1\n"
    );
    let options = CellOptions { mqtt: "model_key = 'own.pem'\ncommands = ['reboot']", ..CellOptions::default() };
    let _cell = Cell::start_in(folder, &config, &options);
    http::wait_until_serving(port);

    let signed = format!("&signature={}", signature.trim().replace('+', "%2B"));
    for (query, body, status) in
        [("", "signed", 422), (signed.as_str(), "another", 422), (signed.as_str(), "signed", 200)]
    {
        let reply = http::exchange(http::connect(port), &format!("POST /api/models?name=a{query}"), &[], body);
        assert_eq!(reply.status, status, "{query} {body}: {}", reply.text());
    }
    assert_eq!(http::get(port, "/api/settings").json()["model_files"].as_array().unwrap().len(), 1);
    let url = format!("http://127.0.0.1:{port}/a.onnx");
    let fetch = json!({"id": "a", "command": "update_model", "url": url, "sha256": "0".repeat(64)});
    for (path, body) in [("/api/teaching", json!({"camera": "belt", "pictures": 1})), ("/api/command", fetch)] {
        let refusal = post(port, path, &body).text();
        assert!(refusal.contains("only signed models"), "{path}: {refusal}");
    }
    let is_allowed = |name: &str| {
        post(port, "/api/command", &json!({"id": name, "command": name, "dry_run": true})).json()["ok"].take()
    };
    assert_eq!(["reboot", "restart"].map(is_allowed), [true, false]);
}
