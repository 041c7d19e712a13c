//! The life of a camera's rules in a real browser: what becomes of their totals, their file and their events.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use linewatch_tests::appliance::{Appliance, Signal};
use linewatch_tests::{files, http, wait};
use serde_json::json;

use crate::browser::Browser;
use crate::setup::{camera, save};

const CONFIG: &str = r#"
[model]
path = "builtin:conveyor"
score = 0.98

[shifts]
timezone = "Asia/Tokyo"

[[camera]]
name = "belt"
source = "builtin:conveyor"
fps = 5

[[camera.zone]]
name = "bin"
points = [
    [0.1, 0.2], # by the guard
    [0.4, 0.2], # by the post
    [0.4, 0.9],
]

[[camera]]
name = "gone"
source = "gone.mp4"
# min_fps = 2
"#;

/// Keeps every label that is drawn on the picture.
const NOTE_LABELS: &str =
    "{ window.drawn = []; const pen = CanvasRenderingContext2D.prototype; const real = pen.fillText;
    pen.fillText = function (text, ...rest) { drawn.push(text); real.call(this, text, ...rest) } }";

#[track_caller]
fn add_line(browser: &mut Browser, name: &str) {
    browser.click("#add-line");
    ["Enter"; 2].iter().for_each(|key| browser.press(key));
    browser.set(".editor [name=name]", name);
    save(browser);
}

#[track_caller]
fn delete(browser: &mut Browser, opener: &str) {
    browser.click(opener);
    browser.click_button("Delete");
    browser.wait_for("!document.querySelector('.editor')");
}

/// A script that gives the parts on the card of this title in Production.
fn parts_of(title: &str) -> String {
    format!(
        "Number([...document.querySelectorAll('.report')]
            .find((it) => it.querySelector('h2').textContent == {title:?}).querySelector('.value').textContent)"
    )
}

fn total(port: u16, line: &str) -> Option<u64> {
    http::get(port, "/api/state").json()["cameras"][0]["counts"]["lines"][line]["forward"].as_u64()
}

fn comments_stay_and_a_missing_video_blocks_nothing(browser: &mut Browser, appliance: &Appliance) {
    fs::remove_file(appliance.dir().join("gone.mp4")).unwrap();
    add_line(browser, "gate");
    browser.click("#edit-zone-0");
    browser.press("ArrowDown");
    save(browser);
    browser.go("#/setup/camera/gone", "gone.mp4");
    browser.click("#add-line");
    ["Enter"; 2].iter().for_each(|key| browser.press(key));
    browser.click_button("Turn the arrow");
    browser.wait_for_text(".editor", "Point 2 of 2: 50% across, 0% down");
    browser.set(".editor [name=name]", "other");
    save(browser);
    let text = fs::read_to_string(appliance.dir().join("linewatch.toml")).unwrap();
    for kept in ["[0.1, 0.21], # by the guard\n    [0.4, 0.2], # by the post", "\"gone.mp4\"\n# min_fps = 2\n"] {
        assert!(text.contains(kept), "{text}");
    }
    delete(browser, "#edit-camera");
    browser.wait_for_text("#view", "There is no camera named");
}

fn a_total_follows_a_rename_and_a_new_rule_starts_from_zero(browser: &mut Browser, port: u16) {
    let counted = wait::until("some crossings", || total(port, "gate").filter(|total| *total >= 3));
    browser.go("#/setup/camera/belt", "Add line");
    browser.click("#edit-line-0");
    browser.set(".editor [name=name]", "exit");
    // Nothing moves backward, so from here on the total can only have been carried over.
    browser.set("[name=direction]", "\"backward\"");
    save(browser);
    wait::until("the history to follow", || {
        let totals = http::get(port, "/api/totals?from=2020-01-01").json();
        totals["periods"][0]["cameras"]["belt"]["totals"]["gate"].is_null().then_some(())
    });
    browser.go("#/production?period=hour&camera=belt", "belt · exit");
    let carried = browser.wait_for(&parts_of("belt · exit"));
    assert!(carried.as_u64() >= Some(counted), "{carried} of {counted}");

    browser.go("#/setup", "Add line");
    delete(browser, "#edit-line-0");
    browser.click("#add-line");
    ["Enter"; 2].iter().for_each(|key| browser.press(key));
    browser.set(".editor [name=name]", "exit");
    browser.set("[name=direction]", "\"backward\"");
    save(browser);
    wait::until("the past to be set aside", || {
        (http::get(port, "/api/totals?rule=deleted/exit").status == 200).then_some(())
    });
    browser.go("#/production?period=hour&camera=belt", "belt · exit (deleted)");
    let parts = ["belt · exit", "belt · exit (deleted)"].map(|title| browser.wait_for(&parts_of(title)));
    assert_eq!((parts, total(port, "exit")), ([json!(0), carried], Some(0)));
}

fn limits_and_checks_are_written_and_follow_their_zone(browser: &mut Browser, port: u16) {
    browser.go("#/setup", "Add line");
    browser.click("#edit-scale");
    ["Enter"; 2].iter().for_each(|key| browser.press(key));
    browser.set("[name=mm]", "400");
    save(browser);
    browser.click("#add-inspection");
    browser.set(".editor [name=name]", "size");
    browser.click_button("Add a measurement");
    browser.set("[name='width.from']", "1");
    browser.set("[name='width.to']", "50.5");
    browser.click_button("Add a further check");
    browser.set(".part [name=zone]", "\"bin\"");
    browser.set(".part [name='expect.nut']", "1-3");
    browser.check_layout("inspection");
    save(browser);
    browser.click("#edit-zone-0");
    browser.click_button("Delete");
    browser.wait_for_text(".editor .outcome", "it is used by the inspection “size”");
    browser.set(".editor [name=name]", "tray");
    browser.click(".editor [name=labels][value=nut]");
    browser.click_button("Count only objects within limits");
    browser.set("[name='length.from']", "10");
    browser.set("[name='length.to']", "90");
    save(browser);
    let belt = camera(port);
    assert_eq!(belt["scale"], json!({"points": [[0.2, 0.5], [0.8, 0.5]], "mm": 400}));
    assert_eq!(belt["zone"][0]["labels"], json!(["nut"]));
    assert_eq!(belt["zone"][0]["within"], json!({"length": [10, 90]}));
    assert_eq!(belt["inspection"][0]["measure"], json!({"gear": {"width": [1, 50.5]}}));
    assert_eq!(belt["inspection"][0]["check"], json!([{"zone": "tray", "expect": {"nut": [1, 3]}}]));
}

fn a_lower_threshold_shows_what_it_would_add(browser: &mut Browser) {
    browser.click("#edit-thresholds");
    browser.set("[name=score]", "0.3");
    browser.evaluate(NOTE_LABELS);
    browser.wait_for(r"drawn.some((text) => /^\w+ 0\.([3-8]\d|9[0-6])$/.test(text))");
    browser.press("Escape");
}

fn a_line_outlasts_an_edit_of_a_read_only_file(browser: &mut Browser, appliance: &Appliance, port: u16) {
    let file = appliance.dir().join("linewatch.toml");
    fs::set_permissions(&file, Permissions::from_mode(0o440)).unwrap();
    add_line(browser, "kept");
    browser.wait_for_text("#view", "Saved in the state folder");
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("fps = 5", "fps = 6")).unwrap();
    appliance.signal(Signal::HUP);
    browser.wait_for_text(".camera", "of 6 fps");
    let before = total(port, "kept").unwrap();
    wait::until("the line to count", || total(port, "kept").filter(|total| *total > before));
}

fn an_export_after_a_restart_adds_up(browser: &mut Browser, appliance: &mut Appliance, port: u16) {
    browser.go("#/live", "crossed");
    appliance.stop();
    browser.wait_for_text("#offline:not([hidden])", "The appliance does not answer. What is shown is from 20");
    appliance.start_again();
    http::wait_until_serving(port);
    browser.wait_for("document.querySelector('#offline').hidden");
    browser.go("#/events?rule=kept&kind=line_crossed", "crossed kept");
    browser.forget_failed_requests();
    let least = total(port, "kept").unwrap();
    let in_history = || http::get(port, "/api/events?rule=kept&kind=line_crossed").json().as_array().map(Vec::len);
    wait::until("the history", || in_history().filter(|count| *count as u64 >= least));
    let shown = browser.evaluate("[...document.querySelectorAll('#event-list time')].at(-1).textContent");
    let (name, csv) = browser.download("#export");
    let rows = csv.lines().count() as u64 - 1;
    assert!((least..=total(port, "kept").unwrap()).contains(&rows), "{rows} rows for a total of {least}");
    assert!(name.starts_with("events_20") && name.ends_with("Z.csv"), "{name}");
    assert!(csv.contains(&format!(",{shown}\r\n")), "no row has the page's local time {shown}: {csv}");
}

/// Its steps share one node and one browser, since starting those takes longer than any step.
#[test]
fn rules_are_drawn_renamed_limited_deleted_and_exported_without_losing_anything() {
    let port = wait::free_port();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("gone.mp4"), "not a video").unwrap();
    let config = format!("[node]\nid = 'n'\nstate_dir = 'state'\n[http]\nlisten = '127.0.0.1:{port}'\n{CONFIG}");
    let mut appliance = Appliance::start_in(folder, &config, &[]);
    http::wait_until_serving(port);
    let Some(mut browser) = Browser::open_at(port, "#/setup/models") else { return };
    browser.choose_file("[name=file]", &files::repository().join("crates/conveyor/conveyor.onnx"));
    browser.click("#upload");
    browser.wait_for_text("#view", "conveyor.onnx is stored");
    browser.check_layout("models");
    assert!(http::get(port, "/api/settings").json()["model_files"][0].as_str().unwrap().contains("/conveyor-"));
    browser.evaluate("window.confirm = () => true");
    browser.go("#/setup", "Add line");

    comments_stay_and_a_missing_video_blocks_nothing(&mut browser, &appliance);
    a_total_follows_a_rename_and_a_new_rule_starts_from_zero(&mut browser, port);
    limits_and_checks_are_written_and_follow_their_zone(&mut browser, port);
    a_lower_threshold_shows_what_it_would_add(&mut browser);
    a_line_outlasts_an_edit_of_a_read_only_file(&mut browser, &appliance, port);
    an_export_after_a_restart_adds_up(&mut browser, &mut appliance, port);
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
}
