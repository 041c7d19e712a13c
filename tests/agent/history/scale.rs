//! How a node answers with a million events stored, and with ten million.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use linewatch_core::config::history::HistoryConfig;
use linewatch_core::delivery::QueuedEvent;
use linewatch_core::history::HistoryReader;
use linewatch_core::time::Timestamp;
use linewatch_history::{FILE, History};
use linewatch_tests::appliance::Appliance;
use linewatch_tests::process::status_field;
use linewatch_tests::{http, wait};
use serde_json::json;
use tempfile::TempDir;

use crate::cell::{GATE, MODEL, belt};

const SHIFT_MS: i64 = 8 * 3_600_000;
const SHIFTS: i64 = 100;

/// The history itself writes one shift of eight cameras, whose rows are then copied for the others.
fn fill(folder: &Path, start_ms: i64, per_shift: i64) {
    let history = History::start(folder, HistoryConfig::default()).unwrap();
    let archive = history.archive();
    for seq in 1..=per_shift {
        let camera = if seq % 8 == 0 { "belt".to_owned() } else { format!("camera {}", seq % 8) };
        let event = json!({
            "epoch": "0123456789abcdef", "seq": seq, "boot_id": "00000000-0000-0000-0000-000000000000",
            "clock_synchronised": true, "time": Timestamp::from_unix_ms(start_ms + (seq - 1) * SHIFT_MS / per_shift),
            "camera": camera, "rule": "gate", "kind": "line_crossed", "track": seq, "direction": "forward",
            "label": if seq == 8 { "rare" } else if seq % 3 == 0 { "nut" } else { "gear" },
            "box": [310.5, 120.0, 352.5, 163.0], "score": 0.91,
        });
        while archive.next_wanted("0123456789abcdef", seq.unsigned_abs()).is_none() {
            let _ = history.extent();
        }
        let queued = QueuedEvent { seq: seq.unsigned_abs(), payload: event.to_string().into_bytes().into() };
        archive.offer(queued.seq, vec![queued]);
    }
    wait::until("the last events", || history.extent().ok());
    history.close();

    let database = rusqlite::Connection::open(folder.join(FILE)).unwrap();
    database.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF").unwrap();
    let end_ms = start_ms + SHIFT_MS;
    for (ids, ms) in (1..SHIFTS).map(|shift| (shift * per_shift, shift * SHIFT_MS)) {
        let copy = format!(
            "INSERT INTO events SELECT id + {ids}, series, time + {ms}, json FROM events WHERE id <= {per_shift};
             INSERT INTO hours SELECT start + {ms}, first_id + {ids}, last_id + {ids} FROM hours WHERE start < {end_ms};
             INSERT INTO totals SELECT length, start + {ms}, series, count FROM totals WHERE start < {end_ms}"
        );
        database.execute_batch(&copy).unwrap();
    }
    database.execute("UPDATE meta SET json = json_set(json, '$.last_id', ?)", [SHIFTS * per_shift]).unwrap();
}

/// The median time for a shift's totals, each time of another shift.
fn measure(events: i64) -> Duration {
    let dir = TempDir::new().unwrap();
    let start_ms = (Timestamp::now().unix_ms() / SHIFT_MS - SHIFTS) * SHIFT_MS;
    let state = dir.path().join("state");
    fs::create_dir(&state).unwrap();
    fill(&state, start_ms, events / SHIFTS);
    let port = wait::free_port();
    let config =
        format!("{MODEL}[history]\nmax_mb = 10000\n[http]\nlisten = '127.0.0.1:{port}'\n{}{GATE}", belt("belt"));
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
            reply.json()["periods"][0]["cameras"]["belt"]["totals"]["gate"]["all"]["forward"],
            events / SHIFTS / 8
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
