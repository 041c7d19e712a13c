//! How a node answers with a million events stored, and with ten million.

use std::fs;
use std::time::{Duration, Instant};

use linewatch_core::time::Timestamp;
use linewatch_history::FILE;
use linewatch_tests::appliance::Appliance;
use linewatch_tests::process::status_field;
use linewatch_tests::{http, wait};
use tempfile::TempDir;

use super::filled::{CAMERAS, SHIFT_MS, SHIFTS, fill};
use crate::cell::{GATE, MODEL, belt};

/// The median time for a shift's totals, each time of another shift.
fn measure(events: i64) -> Duration {
    let dir = TempDir::new().unwrap();
    let start_ms = (Timestamp::now().unix_ms() / SHIFT_MS - SHIFTS) * SHIFT_MS;
    let state = dir.path().join("state");
    fs::create_dir(&state).unwrap();
    fill(&state, start_ms, events / SHIFTS);
    let port = wait::free_port();
    let config =
        format!("{MODEL}[history]\nmax_mb = 10000\n[http]\nlisten = '127.0.0.1:{port}'\n{}{GATE}", belt("camera-0"));
    let node = Appliance::start_in(dir, &config, &[]);
    http::wait_until_serving(port);
    wait::until("the history", || (http::get(port, "/api/totals").status == 200).then_some(()));

    let timed = |path: &str| {
        let began = Instant::now();
        let reply = http::get(port, path);
        assert_eq!(reply.status, 200, "{}", reply.text());
        (began.elapsed(), reply)
    };
    let period = |first: i64, shifts: i64| {
        let [from, to] = [first, first + shifts].map(|shift| Timestamp::from_unix_ms(start_ms + shift * SHIFT_MS));
        format!("from={from}&to={to}")
    };
    let of_shift = |shift| {
        let (time, reply) = timed(&format!("/api/totals?{}", period(shift, 1)));
        assert_eq!(
            reply.json()["periods"][0]["cameras"]["camera-0"]["totals"]["gate"]["all"]["forward"],
            events / SHIFTS / CAMERAS
        );
        time
    };
    let mut times: Vec<_> = (0..SHIFTS).map(of_shift).collect();
    times.sort();
    let (by_hour, _) = timed(&format!("/api/totals?by=hour&{}", period(0, SHIFTS)));
    let (rare, _) = timed("/api/events?label=rare&limit=50");
    let (download, csv) = timed(&format!("/api/events.csv?{}", period(50, 1)));
    assert_eq!(csv.text().lines().count() as i64, 1 + events / SHIFTS);
    let peak_kb = status_field(node.pid(), "VmHWM");
    let median = times[times.len() / 2];
    let slowest = times[times.len() - 1];
    println!(
        "{events} events in {} MB: a shift's totals in {median:.1?} (at most {slowest:.1?}), 800 hours in {by_hour:.1?}, \
         50 rare events in {rare:.1?}, a shift's CSV in {download:.1?}; the agent took at most {} MB",
        fs::metadata(state.join(FILE)).unwrap().len() / 1_000_000,
        peak_kb / 1000,
    );
    assert!(median < Duration::from_millis(100) && peak_kb < 80_000);
    median
}

#[test]
#[ignore = "a benchmark that writes 3 GB"]
fn ten_million_events_cost_under_twice_the_time_of_one_million() {
    let [fewer, more] = [1_000_000, 10_000_000].map(measure);
    assert!(more < 2 * fewer);
}
