//! The page on a node with 16 cameras and ten million events.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use linewatch_core::time::Timestamp;
use linewatch_tests::appliance::Appliance;
use linewatch_tests::{http, wait};
use tempfile::TempDir;

use crate::browser::Browser;
use crate::filled::{CAMERAS, SHIFT_MS, SHIFTS, fill};

const EVENTS: i64 = 10_000_000;
const PERIOD: Duration = Duration::from_secs(30);
/// The cameras that a large screen shows at once.
const ON_SCREEN: i64 = 8;

/// Each view's address, and what holds once it shows its data.
const VIEWS: [(&str, &str); 8] = [
    ("live", "document.querySelector('.camera canvas').style.getPropertyValue('--aspect') != ''"),
    ("production", "document.querySelectorAll('.report').length == 16"),
    ("production?period=week", "document.querySelectorAll('.report').length == 16"),
    ("production?period=month", "document.querySelectorAll('.report').length == 16"),
    ("events", "document.querySelectorAll('#event-list li').length == 50"),
    ("events?label=rare", "document.querySelectorAll('#event-list li').length == 50"),
    ("setup", "document.querySelector('#view').textContent.includes('camera-15')"),
    ("system", "document.querySelector('.chart:last-child strong').textContent.includes('fps')"),
];

fn start(port: u16) -> Appliance {
    let dir = TempDir::new().unwrap();
    let state = dir.path().join("state");
    fs::create_dir(&state).unwrap();
    fill(&state, (Timestamp::now().unix_ms() / SHIFT_MS - SHIFTS) * SHIFT_MS, EVENTS / SHIFTS);
    let mut config = format!(
        "model.path = 'builtin:conveyor'\nhistory.max_mb = 10000\nhealth.interval_s = 1\nhttp.listen = '127.0.0.1:{port}'\n"
    );
    for camera in 0..CAMERAS {
        config += &format!(
            "[[camera]]\nname = 'camera-{camera}'\nsource = 'builtin:conveyor'\nfps = 1\n\
             line = [{{ name = 'gate', points = [[0.5, 0], [0.5, 1]] }}]\n\
             alarm = [{{ name = 'stopped', rule = 'gate', when = 'idle', for_s = 600 }}]\n"
        );
    }
    let node = Appliance::start_in(dir, &config, &[]);
    http::wait_until_serving(port);
    wait::until("the history", || (http::get(port, "/api/totals").status == 200).then_some(()));
    node
}

/// From the request for the page to its data on the screen, by the browser's clock.
fn time_to_open(browser: &mut Browser, view: &str, is_shown: &str) -> f64 {
    browser.evaluate(&format!("window.isOld = true; history.replaceState(null, '', '#/{view}'); location.reload()"));
    browser.wait_for(&format!("!window.isOld && {is_shown} && performance.now()")).as_f64().unwrap()
}

fn frame_rate(port: u16) -> f64 {
    let next_count = || {
        let health = || http::get(port, "/api/state").json()["health"].take();
        let old = health()["time"].take();
        let new = wait::until("new health", || Some(health()).filter(|health| health["time"] != old));
        (Instant::now(), new["vision"]["frames"].as_f64().unwrap())
    };
    let (start, before) = next_count();
    thread::sleep(PERIOD);
    let (end, after) = next_count();
    (after - before) / (end - start).as_secs_f64()
}

/// Asks for what the live, events and production views together do. Ten browsers would need a machine of their own.
fn view(port: u16, viewer: i64, is_done: &AtomicBool) {
    for second in (viewer..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
        let next = Instant::now() + Duration::from_secs(1);
        let pictures = (0..ON_SCREEN).map(|place| format!("/api/preview?camera=camera-{}", (viewer + place) % CAMERAS));
        let totals = (second % 10 == 0).then_some("/api/totals?by=hour");
        let others = ["/api/state", "/api/events?limit=1"].into_iter().chain(totals).map(str::to_owned);
        for path in pictures.chain(others) {
            assert_eq!(http::get(port, &path).status, 200, "{path}");
        }
        thread::sleep(next.saturating_duration_since(Instant::now()));
    }
}

#[test]
#[ignore = "a benchmark that writes 3 GB, for an idle machine"]
fn each_view_opens_within_a_second_and_ten_viewers_do_not_slow_detection() {
    let port = wait::free_port();
    let _node = start(port);
    let alone = frame_rate(port);
    let is_done = AtomicBool::new(false);
    let watched = thread::scope(|scope| {
        for viewer in 0..10 {
            let is_done = &is_done;
            scope.spawn(move || view(port, viewer, is_done));
        }
        let rate = frame_rate(port);
        is_done.store(true, Ordering::Relaxed);
        rate
    });
    println!("{alone:.1} fps alone, {watched:.1} fps with ten viewers");

    let Some(mut browser) = Browser::open(port) else { return };
    browser.wait_for_text("#view", "camera-15");
    let slowest = VIEWS.map(|(view, is_shown)| {
        let mut times = [(); 5].map(|()| time_to_open(&mut browser, view, is_shown));
        times.sort_by(f64::total_cmp);
        println!("{view}: {:.0} ms, at most {:.0}", times[2], times[4]);
        browser.screenshot(&format!("sixteen-{}", view.replace(['?', '='], "-")));
        times[4]
    });
    assert!(watched > 0.97 * alone);
    assert!(slowest.iter().all(|ms| *ms < 1000.0));
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
}
