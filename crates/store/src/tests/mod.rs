mod damage;
mod stamps;

use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

use linewatch_core::event::{Direction, EventKind, Object};
use linewatch_core::time::Timestamp;
use tempfile::{TempDir, tempdir};

use super::*;

/// A store, and the totals and number of batches that it has reported.
struct Rig {
    store: Store,
    commits: Arc<Mutex<(u64, usize)>>,
}

impl Rig {
    fn open(folder: &TempDir, max_mb: u32) -> Self {
        let commits = Arc::new(Mutex::new((0, 0)));
        let seen = commits.clone();
        let on_commit = move |events: Vec<Event>, totals: Arc<Totals>| {
            let mut seen = seen.lock().unwrap();
            *seen = (totals.values().sum(), seen.1 + usize::from(!events.is_empty()));
        };
        let limits = OutboxConfig { max_mb, commit_interval_ms: 60_000 };
        Self { store: Store::open(folder.path(), limits, "boot", Box::new(on_commit)).unwrap(), commits }
    }

    fn count(&self, parts: u64) {
        self.record(parts);
        self.store.flush();
    }

    fn record(&self, parts: u64) {
        for track in 0..parts {
            let object = Object { label: "gear".into(), track, ..Object::default() };
            let kind = EventKind::LineCrossed { object, direction: Direction::Forward };
            self.store.record(NewEvent { rule: Some("exit".into()), ..NewEvent::now(kind).on_camera("belt") }, true);
        }
    }

    fn total(&self) -> u64 {
        self.commits.lock().unwrap().0
    }

    /// Reads and accepts up to `limit` events.
    fn deliver(&self, limit: usize) -> Vec<Event> {
        let outbox = self.store.outbox();
        let mut events = Vec::new();
        self.store.flush();
        while events.len() < limit && self.store.health().depth > 0 {
            while events.len() < limit
                && let Poll::Ready(event) = outbox.poll_after(0, &mut Context::from_waker(Waker::noop()))
            {
                events.push(serde_json::from_slice(&event.payload).unwrap());
                outbox.accept(event.seq);
            }
            self.store.flush();
        }
        events
    }
}

fn numbers(events: &[Event]) -> Vec<u64> {
    events.iter().map(|event| event.seq).collect()
}

#[test]
fn events_and_counters_survive_a_restart_until_accepted() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 10);
    rig.count(5);
    let first = rig.deliver(2);
    assert_eq!((numbers(&first), rig.store.health().depth), (vec![1, 2], 3));
    drop(rig);

    let rig = Rig::open(&folder, 10);
    assert_eq!(rig.total(), 5);
    assert!(rig.store.health().oldest_age_s.is_some());
    rig.count(1);
    let rest = rig.deliver(usize::MAX);
    assert_eq!((numbers(&rest), rig.total()), (vec![3, 4, 5, 6], 6));
    assert_eq!(rest[3].epoch, first[0].epoch);
    assert_eq!((rig.store.health().bytes, rig.store.health().oldest_age_s), (0, None));
}

#[test]
fn a_raised_process_alarm_is_known_after_a_restart_even_once_its_event_is_gone() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 10);
    for alarm in ["belt/jam", "belt/idle", "mqtt"] {
        rig.store.record(NewEvent::now(EventKind::alarm_raised(alarm.into(), "why".into())), true);
    }
    rig.store.record(NewEvent::now(EventKind::AlarmCleared { alarm: "belt/idle".into() }), true);
    let since = rig.deliver(usize::MAX)[0].what.time;
    drop(rig);
    let expected = [("belt/jam".to_owned(), RaisedAlarm { since, message: "why".into() })].into();
    assert_eq!(*Rig::open(&folder, 10).store.alarms_at_opening(), expected);
}

#[test]
fn a_burst_is_one_commit_and_is_not_offered_before_it() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 10);
    rig.count(1);
    rig.store.record(NewEvent::now(EventKind::ConfigApplied), true);
    assert!(rig.store.outbox().poll_after(1, &mut Context::from_waker(Waker::noop())).is_pending());
    rig.count(500);
    assert_eq!(*rig.commits.lock().unwrap(), (501, 2));
}

#[test]
fn an_event_is_uncommitted_until_the_disk_has_it() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 10);
    rig.count(1);
    assert_eq!(rig.store.oldest_uncommitted(), None);
    let before = Instant::now();
    rig.store.record(NewEvent::now(EventKind::ConfigApplied), true);
    let between = Instant::now();
    rig.store.record(NewEvent::now(EventKind::ConfigApplied), true);
    assert!((before..=between).contains(&rig.store.oldest_uncommitted().unwrap()));
    rig.store.flush();
    assert_eq!(rig.store.oldest_uncommitted(), None);
}

#[test]
fn a_reset_takes_effect_in_order_and_lasts() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 10);
    rig.count(3);
    rig.store.record(NewEvent::now(EventKind::CounterReset).on_camera("other"), true);
    rig.count(1);
    assert_eq!(rig.total(), 4);
    rig.store.record(NewEvent::now(EventKind::CounterReset).on_camera("belt"), true);
    rig.count(2);
    assert_eq!(rig.total(), 2);
    rig.store.record(NewEvent::now(EventKind::CounterReset), true);
    drop(rig);
    assert_eq!(Rig::open(&folder, 10).total(), 0);
}

#[test]
fn a_long_outage_keeps_the_newest_events_and_one_report_names_the_rest() {
    let folder = tempdir().unwrap();
    for _ in 0..3 {
        Rig::open(&folder, 1).count(4000);
    }
    let rig = Rig::open(&folder, 1);
    let health = rig.store.health();
    assert!(health.bytes <= 1_000_000 && health.dropped > 5000, "{health:?}");
    assert_eq!((health.depth + health.dropped, rig.total()), (12_000, 12_000));

    let events = rig.deliver(usize::MAX);
    assert_eq!(numbers(&events), (health.dropped + 1..=12_001).collect::<Vec<_>>());
    let last_seq = Some(health.dropped);
    let reason = "the outbox was full".into();
    let report = EventKind::EventsLost { first_seq: Some(1), last_seq, count: health.dropped, reason };
    assert_eq!(events.last().unwrap().what.kind, report);
}

#[test]
fn events_lost_to_a_stall_are_reported_even_if_the_store_closes_next() {
    let folder = tempdir().unwrap();
    let stall = Arc::new(std::sync::Barrier::new(2));
    let for_writer = stall.clone();
    let stall_on_the_first = move |events: Vec<Event>, _| {
        if events.first().is_some_and(|event| event.seq == 1) {
            for_writer.wait();
            for_writer.wait();
        }
    };
    let store = Store::open(folder.path(), OutboxConfig::default(), "boot", Box::new(stall_on_the_first)).unwrap();
    let record = || store.record(NewEvent::now(EventKind::ConfigApplied), true);
    record();
    stall.wait();
    (0..queue::MAX_INTAKE + 3).for_each(|_| record());
    store.queue.close();
    stall.wait();
    drop(store);

    let last = Rig::open(&folder, 10).deliver(usize::MAX).pop().unwrap();
    assert!(matches!(last.what.kind, EventKind::EventsLost { count: 3, .. }), "{last:?}");
}

#[test]
fn a_durable_event_keeps_its_place_and_is_answered_once_a_crash_would_keep_it() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 10);
    rig.count(3);
    rig.record(2);
    let (sender, answer) = std::sync::mpsc::channel();
    let path = folder.path().to_owned();
    let done = move |result| sender.send((result, disk::Disk::new(&path).load().unwrap().unwrap())).unwrap();
    rig.store.record_durably(NewEvent::now(EventKind::CounterReset), true, Box::new(done));
    rig.record(4);
    let (result, on_disk) = answer.recv().unwrap();
    assert_eq!((result, on_disk.ledger.last_seq, on_disk.totals.len()), (Ok(()), 6, 0));
    drop(rig);
    assert_eq!(Rig::open(&folder, 10).total(), 4);
}

#[test]
fn a_huge_text_is_clipped() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 10);
    rig.store.record(NewEvent::now(EventKind::ConfigRejected { reason: "é\n".repeat(100_000) }), true);
    assert_eq!(rig.deliver(1)[0].what.kind, EventKind::ConfigRejected { reason: "é\n".repeat(500) });
}

#[test]
fn a_second_user_of_the_folder_is_refused() {
    let folder = tempdir().unwrap();
    let _first = Rig::open(&folder, 10);
    let second = Store::open(folder.path(), OutboxConfig::default(), "boot", Box::new(|_, _| {}));
    assert!(matches!(second, Err(OpenError::InUse(_))));
}

/// Format 1, spelled out, with all that a later release may add to it. If this must change, a rollback breaks.
#[test]
fn a_file_from_a_later_release_opens_and_keeps_its_additions() {
    use redb::{ReadableDatabase, TableDefinition as Table};
    let folder = tempdir().unwrap();
    let path = folder.path().join("outbox.redb");
    let line = r#"{"epoch":"e","seq":8,"kind":"not_invented_yet"}"#;
    let body = [&8u64.to_le_bytes()[..], &0u64.to_le_bytes(), &5i64.to_le_bytes(), line.as_bytes(), b"\n"].concat();
    let row = [&<sha2::Sha256 as sha2::Digest>::digest(&body)[..8], &body].concat();
    let ledger = r#"{"format":1,"epoch":"e","last_seq":8,"gone":7,"bytes":48,"dropped":0,"gaps":[],"new":true}"#;
    let database = redb::Database::create(&path).unwrap();
    let transaction = database.begin_write().unwrap();
    transaction.open_table(Table::<&str, &str>::new("meta")).unwrap().insert("ledger", ledger).unwrap();
    transaction.open_table(Table::<u64, &[u8]>::new("events")).unwrap().insert(8, row.as_slice()).unwrap();
    transaction.open_table(Table::<u8, u8>::new("new")).unwrap().insert(1, 1).unwrap();
    for tally in ["forward", "new"] {
        let key = format!(r#"{{"camera":"belt","rule":"exit","label":"gear","tally":"{tally}"}}"#);
        transaction.open_table(Table::<&str, u64>::new("counters")).unwrap().insert(key.as_str(), 7).unwrap();
    }
    transaction.commit().unwrap();
    drop(database);

    let rig = Rig::open(&folder, 10);
    rig.count(1);
    let first = rig.store.outbox().poll_after(0, &mut Context::from_waker(Waker::noop()));
    assert_eq!(first.map(|event| event.payload.to_vec()), Poll::Ready(line.into()));
    assert_eq!((rig.total(), rig.store.health().epoch.as_str()), (8, "e"));
    assert!(rig.store.health().oldest_age_s.unwrap() > (Timestamp::now().unix_ms() / 2000) as f64);
    drop(rig);

    assert_eq!(fs::read(&path).unwrap()[64], 3, "redb writes a file format that the previous release may not open");
    let database = redb::Database::open(&path).unwrap();
    let meta = database.begin_read().unwrap().open_table(disk::META).unwrap();
    assert!(redb::ReadableTable::get(&meta, "ledger").unwrap().unwrap().value().contains(r#""new":true"#));
}

#[test]
fn a_new_cap_holds_without_reopening_and_costs_no_total() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 100);
    rig.count(10_000);
    let before = rig.store.health();
    assert!(before.bytes > 1_500_000 && before.dropped == 0, "{before:?}");

    rig.store.set_limits(OutboxConfig { max_mb: 1, commit_interval_ms: 0 });
    rig.count(1);
    let after = rig.store.health();
    assert!(after.bytes <= 1_000_000 && after.dropped > 0, "{after:?}");
    assert_eq!((after.epoch, rig.total()), (before.epoch, 10_001));
}

#[test]
fn closing_commits_and_frees_the_folder_while_the_store_is_still_held() {
    let folder = tempdir().unwrap();
    let rig = Rig::open(&folder, 1);
    rig.count(3);
    rig.store.close();
    rig.store.flush();
    assert_eq!(Rig::open(&folder, 1).total(), 3);
}
