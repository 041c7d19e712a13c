//! A history with millions of crossings, for benchmarks.

use std::path::Path;

use linewatch_core::config::history::HistoryConfig;
use linewatch_core::delivery::QueuedEvent;
use linewatch_core::history::HistoryReader;
use linewatch_core::time::Timestamp;
use linewatch_history::{FILE, History};
use linewatch_tests::wait;
use serde_json::json;

pub const CAMERAS: i64 = 16;
pub const SHIFT_MS: i64 = 8 * 3_600_000;
pub const SHIFTS: i64 = 100;

/// The history itself writes one shift of all cameras, whose rows are then copied for the others.
pub fn fill(folder: &Path, start_ms: i64, per_shift: i64) {
    let history = History::start(folder, HistoryConfig::default()).unwrap();
    let archive = history.archive();
    for seq in 1..=per_shift {
        let camera = format!("camera-{}", seq % CAMERAS);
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
