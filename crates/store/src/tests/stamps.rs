//! What the store adds to an event, and what it keeps for that across a restart.

use linewatch_core::period::Period;
use serde_json::{Value, json};

use super::*;

fn change_context(rig: &Rig, changes: Value) {
    rig.store.change_context(&serde_json::from_value(changes).unwrap()).unwrap();
}

fn generation(folder: &TempDir) -> u64 {
    disk::Disk::new(folder.path()).load().unwrap().unwrap().ledger.generation
}

#[test]
fn an_event_has_the_context_of_the_moment_it_was_recorded_also_after_a_restart() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 10);
    rig.count(1);
    change_context(&rig, json!({"batch": "A17", "order": 7}));
    rig.record(1);
    change_context(&rig, json!({"batch": "A18"}));
    rig.store.flush();
    change_context(&rig, json!({"order": 8}));
    drop(rig);

    let rig = Rig::open(&folder, 10);
    rig.count(1);
    let contexts: Vec<_> = rig.deliver(3).iter().map(|event| json!(event)["context"].take()).collect();
    assert_eq!(contexts, [Value::Null, json!({"batch": "A17", "order": 7}), json!({"batch": "A18", "order": 8})]);
}

#[test]
fn a_context_that_keeps_changing_and_the_ticks_of_an_hour_write_nothing() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 10);
    let tick = |second: u32| {
        let time = Timestamp::from_unix_ms(1_800_000_000_000 + i64::from(second) * 1000);
        rig.store.tick(Tick { at: std::time::Duration::from_secs(second.into()), time, ..Tick::default() });
        rig.store.flush();
    };
    tick(0);
    let before = generation(&folder);
    for second in 1..200 {
        change_context(&rig, json!({"serial": second}));
        tick(second);
    }
    assert_eq!(generation(&folder), before);
}

#[test]
fn a_reset_gives_the_totals_that_it_cleared_and_leaves_those_of_the_hour() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 10);
    let now = Timestamp::now();
    rig.store.tick(Tick { time: now, ..Tick::default() });
    rig.count(3);
    rig.record(2);
    rig.store.record(NewEvent::now(EventKind::CounterReset).on_camera("belt"), true);
    drop(rig);

    let rig = Rig::open(&folder, 10);
    rig.store.tick(Tick { time: Timestamp::from_unix_ms(now.unix_ms() + 3 * 3_600_000), ..Tick::default() });
    let events = rig.deliver(usize::MAX);
    assert_eq!(json!(events[5].totals), json!({"exit": {"all": {"forward": 5}, "labels": {"gear": {"forward": 5}}}}));
    // The test may run across a full hour.
    let hours = &events[6..];
    assert!(hours.iter().all(|event| matches!(event.what.kind, EventKind::PeriodClosed { period: Period::Hour, .. })));
    assert_eq!(hours.iter().map(|event| event.totals.as_ref().unwrap()["exit"].all["forward"]).sum::<u64>(), 5);
}
