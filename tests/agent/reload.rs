//! Changes while running, and starting from a broken file.

use std::fs;

use linewatch_tests::wait;
use serde_json::Value;
use tempfile::TempDir;

use crate::cell::{Cell, CellOptions, GATE, MODEL, belt, mentions};

fn names(health: &Value) -> Vec<&str> {
    health["cameras"].as_array().unwrap().iter().filter_map(|camera| camera["name"].as_str()).collect()
}

/// A folder that holds the built-in model as a file, and the table that names it.
fn model_file() -> (TempDir, String) {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("parts.onnx"), linewatch_conveyor::MODEL).unwrap();
    (dir, MODEL.replace("builtin:conveyor", "parts.onnx"))
}

#[test]
fn cameras_are_added_changed_and_removed_without_touching_the_others() {
    let cell = Cell::start(&format!("{MODEL}{}{}{}", belt("kept"), belt("turned"), belt("removed")));
    cell.fresh_frame("turned");
    let before = cell.seen.wait_for_json("/kept/detections", |frame| frame["frame"].as_u64() > Some(30));
    let worker = cell.app.worker_pid();

    let kept = belt("kept").replace("fps = 10", "fps = 12");
    cell.reload(&format!("{MODEL}{kept}{GATE}{}rotate = 90\n{}", belt("turned"), belt("added")));
    cell.event("config_applied");
    cell.health(|health| names(health) == ["kept", "turned", "added"] && health["cameras"][0]["target_fps"] == 12.0);
    cell.fresh_frame("added");
    let resized = cell.event("resolution_changed");
    assert_eq!((&resized["camera"], &resized["width"]), (&"turned".into(), &360.into()));
    cell.counted("kept", 1);

    assert_eq!(cell.app.worker_pid(), worker);
    let numbers: Vec<_> = cell.seen.messages("/kept/detections").iter().map(|it| it.json()["frame"].as_u64()).collect();
    assert!(numbers.is_sorted() && numbers[0] >= before["frame"].as_u64(), "its pipeline restarted: {numbers:?}");
    assert!(
        cell.events("camera_changed").iter().all(|event| event["camera"] != "kept" || event["state"] == "streaming")
    );
    cell.seen.clear();
    cell.fresh_frame("kept");
    assert!(cell.seen.messages("/removed/detections").is_empty());
}

#[test]
fn an_invalid_file_changes_nothing_and_raises_an_alarm_until_it_is_mended() {
    let good = format!("{MODEL}{}{GATE}", belt("belt"));
    let cell = Cell::start(&good);
    cell.fresh_frame("belt");
    let worker = cell.app.worker_pid();
    let other = good.replace("'belt'", "'other'");
    for (config, words) in [
        (format!("{other}labels = [gear]\n"), "line 12"),
        (format!("{other}labels = ['cog']\n"), "no label \"cog\""),
        (other.replacen("builtin:conveyor", "linewatch.toml", 1), "linewatch.toml"),
    ] {
        cell.reload(&config);
        assert!(mentions(&cell.event("config_rejected")["reason"], words));
        assert_eq!(names(&cell.health(|health| mentions(&health["alarms"]["configuration"], words))), ["belt"]);
        cell.fresh_frame("belt");
    }
    cell.reload(&good);
    assert_eq!(cell.event("alarm_cleared")["alarm"], "configuration");
    assert_eq!(cell.app.worker_pid(), worker);
}

#[test]
fn a_new_model_takes_over_once_it_has_loaded() {
    let (dir, model) = model_file();
    let cell = Cell::start_in(dir, &format!("{MODEL}{}{GATE}", belt("belt")), &CellOptions::default());
    let before = cell.counted("belt", 1);
    let worker = cell.app.worker_pid();
    cell.reload(&format!("{model}{}{GATE}", belt("belt")));
    cell.health(|health| health["vision"]["model"] == "parts.onnx" && health["vision"]["restarts"] == 0);
    cell.counted("belt", before + 3);
    assert_eq!((cell.app.worker_pid(), cell.events("camera_changed")), (worker, Vec::new()));
}

#[test]
fn a_start_with_a_broken_configuration_or_model_uses_the_last_good_one() {
    let (dir, model) = model_file();
    let good = format!("{model}{}{GATE}labels = ['gear', 'nut']\n", belt("belt"));
    let mut cell = Cell::start_in(dir, &good, &CellOptions::default());
    wait::until("the last good copy", || cell.app.dir().join("state/last-good/record.json").exists().then_some(()));
    let mut restart_expecting = |config: &str, model: &[u8], alarm: &str| {
        assert!(cell.app.stop().success());
        cell.rewrite(config);
        fs::write(cell.app.dir().join("parts.onnx"), model).unwrap();
        cell.app.start_again();
        let health = cell.health(|it| mentions(&it["alarms"]["configuration"], alarm) && it["vision"]["ready"] == true);
        assert_eq!(names(&health), ["belt"]);
        cell.fresh_frame("belt");
    };
    let model = linewatch_conveyor::MODEL;
    restart_expecting(&good.replace("'belt'", "“other”"), model, "curly quotes");
    restart_expecting(&good.replace("'belt'", "'other'").replace("nut", "nib"), model, "no label \"nib\"");
    restart_expecting(&good, &model[..model.len() / 2], "parts.onnx");

    assert!(cell.app.stop().success());
    fs::write(cell.app.dir().join("linewatch.toml"), "").unwrap();
    cell.app.start_again();
    cell.health(|health| mentions(&health["alarms"]["configuration"], "`model` is missing"));

    fs::write(cell.app.dir().join("parts.onnx"), model).unwrap();
    cell.reload(&good);
    cell.seen.wait_for_json("/events", |event| event["kind"] == "alarm_cleared" && event["alarm"] == "configuration");
}

#[test]
fn falling_back_to_the_cpu_raises_an_alarm() {
    let config = format!("{}{}", MODEL.replace("cpu", "auto"), belt("belt"));
    let options = CellOptions { environment: &[("CUDA_VISIBLE_DEVICES", "")], ..CellOptions::default() };
    let cell = Cell::start_in(TempDir::new().unwrap(), &config, &options);
    assert_eq!(cell.health(|health| health["alarms"]["cpu_fallback"].is_string())["vision"]["engine"], "cpu");
}

#[test]
fn a_new_page_address_leaves_the_broker_alone_and_a_new_node_id_restarts_the_service() {
    let config = format!("{MODEL}{}{GATE}", belt("belt"));
    let cell = Cell::start(&config);
    let before = cell.counted("belt", 1);
    let port = wait::free_port();
    cell.reload(&format!("{config}[http]\nlisten = '127.0.0.1:{port}'\n"));
    cell.event("config_applied");
    wait::until("the page", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());
    assert!(cell.seen.messages("/status").is_empty());

    cell.reload(&format!("{config}[node]\nid = 'renamed'\nstate_dir = 'state'\n"));
    cell.seen.wait_for("/test-node/status", |status| status.text() == "offline");
    cell.seen.wait_for("/renamed/status", |status| status.text() == "online");
    cell.counted("renamed/camera/belt", before + 1);
}
