//! The live, production and events views, in a real browser.

use linewatch_conveyor::WIDTH;
use linewatch_tests::appliance::Appliance;
use linewatch_tests::{http, wait};
use serde_json::{Value, json};

use crate::browser::Browser;

const LIST: &str = "document.querySelector('#event-list').textContent";

#[test]
fn each_view_says_what_happened_and_fits_every_width() {
    let port = wait::free_port();
    let nobody = wait::free_port();
    let modbus = wait::free_port();
    let _appliance = Appliance::start(&format!(
        r#"
        http.listen = "127.0.0.1:{port}"
        model.path = "builtin:conveyor"
        modbus.listen = "127.0.0.1:{modbus}"
        health.interval_s = 1
        shifts.timezone = "Asia/Tokyo"
        [[camera]]
        name = "belt"
        source = "builtin:conveyor"
        fps = 5
        line = [{{ name = "gate", points = [[0.5, 0], [0.5, 1]], snapshot = true }}]
        zone = [{{ name = "all", points = [[0, 0], [1, 0], [1, 1], [0, 1]] }}]
        [[camera]]
        name = "palletiser-north-outfeed-camera-with-a-very-long-name"
        source = "rtsp://127.0.0.1:{nobody}/stream"
        "#
    ));
    http::wait_until_serving(port);
    let Some(mut browser) = Browser::open(port) else { return };

    browser.wait_for_text(".attention li", "with-a-very-long-name: Refused");
    browser.wait_for_text(".camera .rate", "of 5 fps");
    browser.check_layout("live");
    // The suites of power and MQTT bring these about for real.
    browser.alter_health(
        "health.cameras[0].target_fps = 1; Object.assign(health.power, { load_budget_fps: 1, cause: 'temperature' });
        health.outbox.dropped = 7; health.vision.overload_fps = 3",
    );
    browser.wait_for_text(".camera .rate", "slowed to 1 of 5 fps, temperature");
    for words in ["belt: ", "7 events lost", "The engine is overloaded"] {
        browser.wait_for_text(".attention", words);
    }
    browser.click_button("Acknowledge");
    browser.wait_for("!document.querySelector('.attention').textContent.includes('events lost')");
    browser.alter_health("health.dropped.pulses = 1");
    browser.wait_for_text(".attention", "1 output pulse missed");
    browser.wait_for(
        "!document.querySelector('.attention').textContent.includes('pulse') || [...document.querySelectorAll('.attention li')]
            .find((it) => it.textContent.includes('pulse')).querySelector('button').click()",
    );
    // The service has started again, and has missed another.
    browser.alter_health("health.dropped.pulses = 1; health.uptime_s = 0; state.timezone = 'Mars/Olympus'");
    browser.wait_for_text(".attention", "1 output pulse missed");
    browser.alter_health(
        "const message = health.alarms.mqtt = 'mqtt://b:1883: login refused';
        health.mqtt = { broker: 'mqtt://b:1883', connected: false, problem: { message } }",
    );
    browser.wait_for_text(".attention", "The broker mqtt://b:1883 is not connected · login refused");
    assert_eq!(browser.evaluate("document.querySelector('.attention').textContent.match(/login refused/g).length"), 1);
    browser.alter_health(
        "health.alarms.inspection_not_ready = 'belt/cap: too slow';
        health.inspections = [{ camera: 'belt', name: 'cap', ready: false, reason: 'too slow' }]",
    );
    browser.wait_for_text(".attention", "belt/cap cannot inspect: too slow");
    assert_eq!(browser.evaluate("document.querySelector('.attention').textContent.match(/too slow/g).length"), 1);
    browser.alter_health("for (const key of 'abcdef') health.alarms[key] = `fault ${key}`");
    browser.wait_for_text(".attention", "Fault f");
    browser.wait_for_text(".attention summary", " more");
    assert_eq!(browser.evaluate("document.querySelector('ul.attention').children.length"), 5);
    browser.wait_for_text(".attention li", "with-a-very-long-name: Refused");
    browser.click(".attention summary");
    browser.wait_for("document.querySelector('.attention').innerText.includes('Fault f')");
    browser.alter_health("health.cameras = []");
    browser.wait_for_text(".attention", "belt, palletiser-north-outfeed-camera-with-a-very-long-name: Connecting");
    browser.alter_health("");
    browser.go("#/live/belt", "All cameras");
    assert_eq!(browser.evaluate("document.querySelectorAll('.camera').length"), 1);
    browser.click_button("Full screen");
    browser.wait_for("document.fullscreenElement.querySelector('canvas').clientWidth == innerWidth");
    browser.resolve("document.exitFullscreen()");

    wait::until("a crossing", || http::get(port, "/api/events?kind=line_crossed").json().get(0).cloned());
    browser.go("#/production?period=hour&camera=belt", "belt · gate");
    browser.wait_for(
        "[...document.querySelectorAll('.report')].every((it) => it.querySelector('.value').textContent != '0')",
    );
    browser.wait_for_text("#view", "Asia/Tokyo");
    browser.wait_for_text(".report", "To record stops, add an alarm");
    browser.check_layout("production");
    let stops = "import('./production/figures.js').then(({ stopsOf }) => stopsOf(
        [['alarm_raised', 5], ['alarm_cleared', 20], ['alarm_raised', 95]]
            .map(([kind, seconds]) => ({ kind, time: new Date(seconds * 1000).toISOString() })), 5, 10000, 100000))";
    assert_eq!(browser.resolve(stops), json!({"count": 2, "seconds": 20}));

    // The view opens before the camera's size is known, and must still outline an object later.
    let show_altered = |browser: &mut Browser, change: &str| {
        browser.alter_health(&format!("{change}; window.answers++"));
        browser.evaluate("window.answers = 0");
        browser.wait_for("window.answers > 1");
    };
    show_altered(&mut browser, "health.cameras = []");
    browser.go("#/events?rule=gate", "crossed gate");
    let listed = browser.evaluate(LIST);
    assert!(!listed.as_str().unwrap().contains("entered"), "{listed}");
    browser.wait_for("document.querySelector('#newest.primary') != null");
    assert_eq!(browser.evaluate(LIST), listed);
    browser.click("#newest");
    browser.wait_for(&format!("{LIST} != {listed}"));
    browser.check_layout("events");
    let first = http::get(port, "/api/events?rule=gate&after=0&limit=1").json()[0]["id"].as_i64().unwrap();
    browser.evaluate(&format!("location.hash = '#/events?rule=gate&before={}'", first + 1));
    browser.wait_for("document.querySelectorAll('#event-list li').length == 1");
    browser.click("#newer");
    browser.wait_for("document.querySelectorAll('#event-list li').length > 1");

    show_altered(&mut browser, "");
    browser.wait_for("document.querySelector('#event-list .thumbnail').click() ?? true");
    let object = "{ const [mark, image] = ['.object', '#viewed img'].map((it) => document.querySelector(it).getBoundingClientRect());
        (mark.x + mark.width / 2 - image.x) / image.width }";
    let middle = browser.wait_for(object).as_f64().unwrap();
    let shown = browser.evaluate("decodeURIComponent(document.querySelector('#viewed img').src.split('/').at(-1))");
    let events = http::get(port, "/api/events?rule=gate").json();
    let mut of_it = events.as_array().unwrap().iter().filter(|event| event["snapshot"] == shown);
    let edge = |event: &Value, index: usize| event["box"][index].as_f64().unwrap() / f64::from(WIDTH);
    assert!(of_it.any(|it| ((edge(it, 0) + edge(it, 2)) / 2.0 - middle).abs() < 0.01), "{middle} in {shown}: {events}");
    browser.evaluate("document.querySelector('#viewer').close()");

    let gap = json!({"kind": "coverage_gap", "from": "2027-01-01T00:59:04Z", "to": "2027-01-04T00:59:04Z", "reason": "inference_stopped"});
    let worded = browser
        .resolve(&format!("import('./events/wording.js').then((it) => [it.titleOf({gap}), it.detailsOf({gap})])"));
    assert_eq!(worded[0], "Not covered for 3 d");
    for words in ["from 2027-01-01 09:59:04", "to 2027-01-04 09:59:04", "detection was stopped"] {
        assert!(worded[1].as_str().unwrap().contains(words), "{worded}");
    }

    browser.go("#/system", "Frame rate");
    browser.wait_for("document.querySelector('.chart:last-child strong').textContent.includes('fps')");
    assert_eq!(browser.evaluate("document.querySelector('.chart .legend').textContent"), "");
    browser.wait_for_text(".chart:last-child .legend", "allowed");
    let allowed = browser.evaluate(
        "Number(document.querySelector('.chart:last-child .legend').textContent.match(/[\\d.]+ fps/)[0].slice(0, -4))",
    );
    assert!(allowed.as_f64().unwrap() <= 5.0, "the camera that is down is allowed frames: {allowed}");
    browser.wait_for_text("#plc", "heartbeat");
    wait::until("the line's total in its registers", || {
        let blocks = http::get(port, "/api/plc").json()["blocks"].take();
        let fields = blocks.as_array()?.iter().find(|block| block["name"] == "rule/belt/gate")?["fields"].as_array()?;
        fields.iter().find(|field| field["name"] == "forward")?["value"].as_u64().filter(|total| *total > 0)
    });
    browser.click("#doctor");
    browser.wait_for_text("#findings", "clock");
    browser.check_layout("system-with-plc");
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);

    browser.alter_health("health.alarms = null");
    browser.wait_for_text("#verdict", "The page is out of date");
}
