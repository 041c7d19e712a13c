//! The page, in a real browser.

use linewatch_tests::appliance::Appliance;
use linewatch_tests::http;
use linewatch_tests::wait;
use serde_json::json;

use crate::browser::Browser;
use crate::command::Demo;

/// One row of the live picture, or `false` while it is blank.
const PICTURE: &str = "{ const it = document.querySelector('.camera canvas');
    const row = it.getContext('2d').getImageData(0, it.height >> 2, it.width, 1).data;
    row.at(-1) == 255 && row.join() }";

fn total_of(rule: &str) -> String {
    format!(
        "Number([...document.querySelectorAll('.rule')]
            .find((row) => row.firstChild.textContent == {rule:?}).querySelector('.total').textContent)"
    )
}

#[test]
fn the_demo_is_live_and_a_drawn_line_and_zone_count() {
    let demo = Demo::start(&["--board", "orin-nx"]);
    let port = demo.port("http");
    http::wait_until_serving(port);
    let Some(mut browser) = Browser::open(port) else { return };
    let first = browser.wait_for(PICTURE);
    wait::until("the picture to change", || (browser.wait_for(PICTURE) != first).then_some(()));

    let drawings = [("line", &[[0.2, 0.005], [0.22, 0.995]][..]), ("zone", &[[0.45, 0.1], [0.58, 0.1], [0.52, 0.9]])];
    for (kind, points) in drawings {
        browser.go("#/setup", "Add line");
        browser.wait_for(PICTURE);
        browser.click(&format!("#add-{kind}"));
        points.iter().for_each(|[x, y]| browser.click_at(".camera canvas", *x, *y));
        browser.type_into(".editor [name=name]", &format!("my {kind}"));
        browser.screenshot(&format!("drawing-{kind}"));
        browser.click(".editor .primary");
        browser.wait_for_text("#view", "Saved in the");
        browser.go("#/live", "crossed");
        let total = total_of(&format!("my {kind}"));
        let start = browser.wait_for(&total);
        browser.wait_for(&format!("{total} >= {start} + 2"));
    }
    let line = &http::get(port, "/api/state").json()["cameras"][0]["lines"][1];
    assert!((line["points"][1][0].as_f64().unwrap() - 0.22).abs() < 0.005 && line["points"][1][1] == 1.0, "{line}");

    browser.go("#/events?snapshot=true", "Export CSV");
    browser.wait_for(
        "document.querySelector('#newest').click() ?? document.querySelector('#event-list img').naturalWidth > 0",
    );
    browser.go("#/system", "simulated");
    browser.check_layout("system");
    browser.type_into("[name=budget_w]", "20");
    browser.click_button("Set budget");
    browser.wait_for_text(".facts", "limit 20 W");
    browser.evaluate("window.confirm = () => true");
    browser.click_button("Restart");
    browser.wait_for_text("#view", "Not done: this page has no password");
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
}

#[test]
fn shapes_are_drawn_in_place_of_boxes_and_what_lies_outside_the_region_is_darkened() {
    let port = wait::free_port();
    let _appliance = Appliance::start(&format!(
        "http.listen = '127.0.0.1:{port}'\nmodel.path = 'builtin:conveyor'\n\
         [[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 1\nregion = [0.25, 0, 0.75, 1]\n"
    ));
    http::wait_until_serving(port);
    assert_eq!(http::get(port, "/api/state").json()["cameras"][0]["region"], json!([0.25, 0.0, 0.75, 1.0]));
    let Some(mut browser) = Browser::open(port) else { return };
    browser.wait_for(PICTURE);
    browser.evaluate("import('./overlay.js').then((module) => Object.assign(window, module))");
    browser.wait_for("'Overlay' in window");
    let mut drawn = |call: &str, pixels: &[[u32; 2]]| {
        browser.evaluate(&format!(
            "{{ const pen = new OffscreenCanvas(200, 200).getContext('2d');
                new Overlay({{ pen, width: 200, height: 200 }}).{call};
                {pixels:?}.map(([x, y]) => pen.getImageData(x, y, 1, 1).data[3] > 0) }}"
        ))
    };
    assert_eq!(drawn("region([0.25, 0, 0.75, 1])", &[[20, 100], [100, 100]]), json!([true, false]));
    let diamond = json!([[100, 40], [160, 100], [100, 160], [40, 100]]);
    let keypoints = json!([[70, 130, 0.9], [100, 100, 0.1]]);
    for (field, points) in [("outline", &diamond), ("corners", &diamond), ("keypoints", &keypoints)] {
        let object = json!({"id": 1, "label": "nut", "box": [40, 40, 160, 160]});
        let mut shaped = object.clone();
        shaped[field] = points.clone();
        let frame = json!({"tracks": [object], "detections": [shaped], "width": 200, "height": 200, "label_kinds": {}});
        let pixels = drawn(&format!("objects({frame})"), &[[70, 130], [100, 100], [160, 150]]);
        assert_eq!(pixels, json!([true, false, field == "keypoints"]), "{field}");
    }
    let maps = json!([{"box": [0, 0, 200, 200], "cells": [[10, 90]]}]);
    let frame = json!({"tracks": [], "detections": [], "width": 200, "height": 200, "heat_maps": maps});
    assert_eq!(drawn(&format!("objects({frame})"), &[[20, 100], [180, 100]]), json!([false, true]));
    let rows_of_labels =
        "{ const it = new Overlay({ pen: new OffscreenCanvas(200, 200).getContext('2d'), width: 200, height: 200 });
        for (const name of ['a', 'b']) it.zone({ name, points: [[0.5, 0.5], [0.6, 0.6], [0.4, 0.6]] });
        it.labels().map(({ top }) => top) }";
    assert_eq!(browser.evaluate(rows_of_labels), json!([83, 100]));
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
}

#[test]
fn hostile_names_stay_text_and_a_dead_camera_says_why() {
    let port = wait::free_port();
    let nobody = wait::free_port();
    let _appliance = Appliance::start(&format!(
        r#"
        http.listen = "127.0.0.1:{port}"
        model.path = "builtin:conveyor"
        model.labels = ["<script>alert(1)</script>", "=1+1", "<img src=x onerror=alert(2)>", "a\",b", "@A1", "-2"]
        [[camera]]
        name = "<script>alert(3)&x="
        source = "builtin:conveyor"
        fps = 10
        line = [{{ name = "=2-2", points = [[0.5, 0], [0.5, 1]] }}]
        inspection = [{{ name = "<b>cap", trigger = {{ rule = "=2-2" }}, expect = {{ "@A1" = 99 }}, deadline_ms = 5000 }}]
        [[camera]]
        name = "=3*3"
        source = "rtsp://admin:hunter2@127.0.0.1:{nobody}/stream"
        inspection = [{{ name = "seal", trigger = "command", expect = {{ "@A1" = 1 }} }}]
        "#
    ));
    http::wait_until_serving(port);
    let csv = wait::until("both labels in the CSV", || {
        Some(http::get(port, "/api/events.csv").text()).filter(|csv| csv.contains("=1+1") && csv.contains("alert(1)"))
    });
    assert!(csv.contains(r#","line_crossed","<script>alert(3)&x=","'=2-2","'=1+1","#), "{csv}");
    assert!(csv.contains(r#","'=3*3","#) && !csv.contains(",\"=") && !csv.contains(",="), "{csv}");
    assert!(!csv.contains("hunter2") && !http::get(port, "/api/state").text().contains("hunter2"));

    let Some(mut browser) = Browser::open(port) else { return };
    browser.wait_for(PICTURE);
    for (selector, text) in [
        (".camera h2", "<script>alert(3)&x="),
        (".rule", "<script>alert(1)</script>"),
        (".attention", "=3*3: Refused"),
        (".inspection", "<b>cap0passed, "),
        (".camera + .camera .inspection", "the camera is down: refusedNot ready"),
        (".camera + .camera .notice:not([hidden])", "Refused"),
    ] {
        browser.wait_for_text(selector, text);
    }
    browser.screenshot("hostile");
    for (address, text) in [
        ("#/events", "crossed =2-2"),
        ("#/events?kind=inspection", "<b>cap #"),
        ("#/production", "<script>alert(1)</script>"),
        ("#/setup/models", "<img src=x onerror=alert(2)>"),
        ("#/setup/camera/%3Cscript%3Ealert(3)%26x%3D", "<b>cap"),
    ] {
        browser.go(address, text);
        assert_eq!(browser.evaluate("document.querySelectorAll('main script, main img').length"), 0);
    }
    assert!(!http::get(port, "/api/settings").text().contains("hunter2"));
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
}
