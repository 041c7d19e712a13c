//! A state folder whose events have not been sent.

use linewatch_core::config::mqtt::OutboxConfig;
use linewatch_core::event::{Direction, EventKind, NewEvent, Object};
use linewatch_store::Store;
use tempfile::TempDir;

/// A gear that crosses the line `exit` of the camera `belt`.
pub fn crossing(track: u64) -> NewEvent {
    let object = Object { label: "gear".into(), track, ..Object::default() };
    let kind = EventKind::LineCrossed { object, direction: Direction::Forward };
    NewEvent { rule: Some("exit".into()), ..NewEvent::now(kind).on_camera("belt") }
}

/// An appliance's folder whose outbox already holds events.
pub fn folder_with_backlog(events: u64) -> TempDir {
    let folder = TempDir::new().unwrap();
    let boot_id = "00000000-0000-0000-0000-000000000000";
    let store =
        Store::open(&folder.path().join("state"), OutboxConfig::default(), boot_id, Box::new(|_, _| {})).unwrap();
    for track in 0..events {
        store.record(crossing(track), true);
        if track % 10_000 == 0 {
            store.flush();
        }
    }
    folder
}
