//! The set-up view, in a real browser.

use std::path::Path;

use linewatch_tests::appliance::Appliance;
use linewatch_tests::{http, wait};
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::fixtures;

const CANVAS: &str = ".camera canvas";
const SAVE: &str = ".editor .primary";
/// The next command reaches the node, and its answer is lost.
const CUT_THE_NETWORK: &str = "{ const real = fetch; window.fetch = async (address, options) => {
    const answer = await real(address, options);
    if (options.method != 'POST') return answer;
    window.fetch = real;
    throw new TypeError('Failed to fetch') } }";
/// The next command is refused before the node has looked at it.
const END_THE_SIGN_IN: &str = "{ const real = fetch; window.fetch = async (address, options) => {
    if (options.method != 'POST') return real(address, options);
    Object.assign(window, { fetch: real, wasRefused: true });
    return new Response('your sign-in has ended', { status: 401 }) } }";
const IS_READY_FOR_A_STEP: &str = "!/Leave the part in place|Deleting/.test(document.body.innerText)";
/// The conveyor itself has no such area of red, below the row of the picture's own label.
const HAS_A_HEAT_MAP: &str = "{ const it = document.querySelector('.camera canvas');
    const { data } = it.getContext('2d').getImageData(0, 30, it.width, it.height - 30);
    let tinted = 0;
    for (let at = 0; at < data.length; at += 4) tinted += data[at] - data[at + 2] > 70;
    tinted > data.length / 4 / 5 }";

pub fn camera(port: u16) -> Value {
    http::get(port, "/api/settings").json()["tables"]["camera"][0].take()
}

#[track_caller]
pub fn save(browser: &mut Browser) {
    browser.click(SAVE);
    browser.wait_for("!document.querySelector('.editor') && document.querySelector('#add-line').checkVisibility()");
}

fn patch_elsewhere(port: u16, id: &str, zone: &str) {
    let patch = format!("camera = [{{ name = 'belt', zone = [{{ name = 'bin', {zone} }}] }}]");
    let request = json!({"id": id, "command": "patch_config", "patch": patch}).to_string();
    let send =
        || http::exchange(http::connect(port), "POST /api/command", &["Content-Type: application/json"], &request);
    let reply = wait::until("the reply", || Some(send()).filter(|it| it.status == 200)).json();
    assert_eq!(reply["ok"], true, "{reply}");
}

#[test]
fn a_node_without_a_camera_is_set_up_by_mouse_finger_and_keyboard_and_loses_no_work() {
    let port = wait::free_port();
    let _appliance = Appliance::start(&format!("http.listen = '127.0.0.1:{port}'\nmodel.path = 'builtin:conveyor'\n"));
    http::wait_until_serving(port);
    let Some(mut browser) = Browser::open_at(port, "#/setup") else { return };
    for (key, text) in [("name", "belt"), ("source", "builtin:conveyor"), ("fps", "2")] {
        browser.type_into(&format!("[name={key}]"), text);
    }
    save(&mut browser);

    browser.click("#add-zone");
    for key in ["Enter"; 4].into_iter().chain(["ArrowDown"]) {
        browser.press(key);
    }
    browser.type_into("[name=name]", "bin");
    browser.check_layout("setup");
    browser.evaluate("window.confirm = () => false");
    browser.press("Escape");
    browser.evaluate(CUT_THE_NETWORK);
    browser.click(SAVE);
    browser.wait_for_text(".editor .outcome", "may or may not be saved");
    browser.evaluate(END_THE_SIGN_IN);
    browser.click(SAVE);
    browser.wait_for("window.wasRefused");
    browser.wait_for_text(".editor .outcome", "may or may not be saved");
    save(&mut browser);
    browser.wait_for_text("#view", "Saved in the configuration file");
    assert_eq!(
        camera(port)["zone"],
        json!([{"name": "bin", "points": [[0.3, 0.3], [0.7, 0.3], [0.7, 0.7], [0.3, 0.71]]}])
    );

    browser.click("#edit-zone-0");
    patch_elsewhere(port, "first", "min_dwell_s = 2");
    browser.swipe(CANVAS, [0.5, 0.5], [0.6, 0.5]);
    browser.wait_for_text(".editor", "Point 1 of 4: 40% across, 30% down");
    browser.swipe(CANVAS, [0.375, 0.3], [0.275, 0.3]);
    browser.wait_for_text(".editor", "Point 1 of 4: 30% across, 30% down");
    save(&mut browser);
    browser.wait_for("document.activeElement.id == 'edit-zone-0'");
    let zone = camera(port)["zone"][0].take();
    assert!(zone["min_dwell_s"].as_f64() == Some(2.0) && zone["points"][1][0].as_f64().unwrap() > 0.79, "{zone}");

    browser.click("#edit-zone-0");
    patch_elsewhere(port, "second", "dwell_alarm_s = 9");
    browser.type_into("[name=dwell_alarm_s]", "5");
    browser.click(SAVE);
    browser.wait_for_text(".editor .outcome", "changed elsewhere");
    browser.evaluate("window.confirm = () => true");
    browser.press("Escape");

    browser.click("#add-alarm");
    browser.type_into("[name=name]", "stopped");
    browser.type_into("[name=for_s]", "30");
    save(&mut browser);
    browser.click("#edit-zone-0");
    browser.type_into("[name=name]", "2");
    save(&mut browser);
    assert_eq!(camera(port)["alarm"][0]["rule"], "bin2");
    browser.click("[aria-label='Reset bin2']");
    browser.wait_for_text("#view", "The totals are zero");

    browser.go("#/setup/revisions", "In force");
    browser.check_layout("revisions");
    browser.click(".revisions button");
    wait::until("the earlier name", || (camera(port)["zone"][0]["name"] == "bin").then_some(()));

    browser.go("#/setup/plant", "no shifts");
    browser.click("#edit-shifts");
    browser.type_into("[name=starts]", "06:00, 18:00");
    browser.check_layout("shifts");
    browser.click(SAVE);
    browser.wait_for_text("#view", "UTC · 06:00, 18:00");
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
}

/// A node on the CPU with a small backbone in its cache.
fn node_to_teach(port: u16, cache: &Path) -> Appliance {
    let backbone = cache.join("linewatch/backbones/dinov2-small");
    std::fs::create_dir_all(&backbone).unwrap();
    fixtures::write_dinov2(&backbone.join("model.safetensors"));
    let config = format!(
        "http.listen = '127.0.0.1:{port}'\nmodel = {{ path = 'builtin:conveyor', device = 'cpu' }}\n\
         [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 3\n"
    );
    let environment = [("XDG_CACHE_HOME", cache.to_str().unwrap())];
    let appliance = Appliance::start_in(tempfile::tempdir().unwrap(), &config, &environment);
    http::wait_until_serving(port);
    appliance
}

#[test]
fn a_whole_picture_is_taught_by_hand_and_inspected_by_a_button() {
    let port = wait::free_port();
    let cache = tempfile::tempdir().unwrap();
    let appliance = node_to_teach(port, cache.path());
    let unasked = http::exchange(http::connect(port), "POST /api/teaching/picture", &[], "");
    assert!(unasked.text().contains("no lesson is waiting"), "{}", unasked.text());
    let Some(mut browser) = Browser::open_at(port, "#/setup") else { return };
    browser.wait_for("document.querySelector('#teach [value=gear]') != null");
    browser.evaluate("document.querySelector('[name=pictures]').value = 4; window.confirm = () => true");
    browser.click_button("Start by hand");
    browser.wait_for_text("#teach", "0 of 4 pictures taken");
    let too_early = http::exchange(http::connect(port), "DELETE /api/teaching/picture", &[], "");
    assert_eq!(too_early.text(), "no picture has been taken");
    browser.click_button("Take a picture");
    browser.wait_for_text("#teach", "1 of 4 pictures taken");
    browser.wait_for(IS_READY_FOR_A_STEP);
    browser.click_button("Take the last one back");
    browser.wait_for_text("#teach", "0 of 4 pictures taken");
    assert_eq!(std::fs::read_dir(appliance.dir().join("state/teaching/good")).unwrap().count(), 0);
    for taken in 0..4 {
        browser.wait_for_text("#teach", &format!("{taken} of 4 pictures taken"));
        browser.wait_for(IS_READY_FOR_A_STEP);
        // A double click takes one picture.
        browser.evaluate("for (const _ of [1, 2]) document.querySelector('#teach .primary').click()");
    }
    browser.wait_for_text("#teach", "of 4 good parts would be rejected");
    browser.wait_for("document.querySelector('.camera canvas').style.getPropertyValue('--aspect') != ''");
    assert_eq!(browser.evaluate(HAS_A_HEAT_MAP), false);
    // Every picture is over so low a limit, and so has a heat map.
    browser.set("[name=limit]", "0.05");
    browser.click_button("Move the limit here");
    browser.wait_for_text("#teach", "Back to the usual limit");
    browser.click_button("Use this model");
    browser.wait_for(
        "document.querySelector('#start-teaching') != null && !document.querySelector('#teach [value=gear]')",
    );
    assert_eq!(camera(port)["model"], "belt-taught");
    assert_eq!(http::get(port, "/api/settings").json()["tables"]["models"]["belt-taught"]["device"], "cpu");

    browser.click("#add-inspection");
    for (key, text) in [("name", "surface"), ("anomaly_limit", "0.01"), ("deadline_ms", "10000")] {
        browser.type_into(&format!(".editor [name={key}]"), text);
    }
    save(&mut browser);
    browser.click_button("Inspect");
    browser.wait_for_text("#view", "surface: fail · the anomaly score is");

    browser.go("#/live", "surface");
    browser.wait_for(HAS_A_HEAT_MAP);
    browser.screenshot("heat-map");
    let name = "import('./setup/teach.js').then((it) => it.nameOfTaughtModel('線', { camera: [{ name: '帯', model: '_-taught' }] }))";
    assert_eq!(browser.resolve(name), "_-taught-2");
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
}

#[test]
fn parts_are_taught_as_they_pass_and_the_model_becomes_the_classifier() {
    let port = wait::free_port();
    let cache = tempfile::tempdir().unwrap();
    let _appliance = node_to_teach(port, cache.path());
    let Some(mut browser) = Browser::open_at(port, "#/setup") else { return };
    for label in ["gear", "nut", "washer", "bolt", "bracket"] {
        browser.click(&format!("#teach [value={label}]"));
    }
    browser.evaluate("document.querySelector('[name=pictures]').value = 2");
    browser.click("#start-teaching");
    browser.wait_for_text("#teach", "good parts would be rejected");
    browser.click("#teach button:nth-child(2)");
    wait::until("the classifier", || (camera(port)["classifier"] == "belt-taught").then_some(()));
    assert_eq!(camera(port)["classify"], json!(["gear", "nut", "washer", "bolt", "bracket"]));
    browser.wait_for("document.querySelector('#start-teaching') != null");
    browser.wait_for(
        "document.querySelector('.editor [name=classify]:checked')?.value
            ?? (document.querySelector('.editor .grow + button') ?? document.querySelector('#edit-camera')).click()",
    );
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
}
