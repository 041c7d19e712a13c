use std::fs;

use linewatch_core::delivery::QueuedEvent;
use linewatch_core::history::{Cursor, MAX_PERIODS};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use super::*;
use crate::database::Caps;

/// Midnight in UTC, some years ago.
const START_MS: i64 = 1_700_006_400_000;
const HOUR_S: i64 = 3600;
const DAY_S: i64 = 24 * HOUR_S;

fn time(seconds: i64) -> Timestamp {
    Timestamp::from_unix_ms(START_MS + seconds * 1000)
}

fn event(seq: u64, seconds: i64, fields: Value) -> QueuedEvent {
    let mut event = json!({"epoch": "e", "seq": seq, "time": time(seconds), "camera": "belt", "rule": null});
    event.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    QueuedEvent { seq, payload: event.to_string().into_bytes().into() }
}

fn crossing(seq: u64, seconds: i64, label: &str) -> QueuedEvent {
    let fields = json!({"kind": "line_crossed", "rule": "gate", "label": label, "track": seq, "direction": "forward"});
    event(seq, seconds, fields)
}

fn open() -> (TempDir, Database) {
    let folder = tempdir().unwrap();
    let database = Database::open(&folder.path().join(FILE)).unwrap();
    (folder, database)
}

fn report(database: &Database, period: Range<i64>) -> PeriodReport {
    database.totals(&Filter::default(), &[time(period.start), time(period.end)]).unwrap().remove(0)
}

fn parts(report: &PeriodReport) -> u64 {
    report.cameras.get("belt").and_then(|belt| belt.totals.get("gate")).map_or(0, |gate| gate.all["forward"])
}

fn everything() -> EventQuery {
    let period = Timestamp::EARLIEST..Timestamp::LATEST;
    EventQuery { filter: Filter::default(), period, cursor: Cursor::After(0), limit: usize::MAX }
}

fn prune(database: &mut Database, limits: HistoryConfig, room: u64, now_s: i64, is_clock_synchronised: bool) {
    while !database.prune(&Caps { limits, room, now: time(now_s), is_clock_synchronised }).unwrap() {}
    database.commit().unwrap();
}

#[test]
fn the_pages_and_totals_of_any_period_hold_exactly_its_events_whatever_their_order() {
    let mut random = fastrand::Rng::with_seed(1);
    let (_folder, mut database) = open();
    let truth: Vec<_> =
        (1..=600).map(|seq| (seq, seq * 20 + random.i64(-2000..200), ["gear", "nut"][random.usize(..2)])).collect();
    let events: Vec<_> = truth.iter().map(|&(seq, seconds, label)| crossing(seq as u64, seconds, label)).collect();
    events.chunks(70).for_each(|batch| database.add_events(batch).unwrap());
    database.add_events(&events[500..]).unwrap();

    for _ in 0..40 {
        let start = random.i64(-2000..10_000);
        let period = start..start + random.i64(0..9000);
        let label = random.bool().then_some("nut");
        let filter = Filter { label: label.map(Into::into), ..Filter::default() };
        let wanted = truth.iter().filter(|it| period.contains(&it.1) && label.is_none_or(|label| label == it.2));
        let wanted: Vec<_> = wanted.map(|it| it.0).collect();
        let bounds = [time(period.start), time(period.end)];
        assert_eq!(parts(&database.totals(&filter, &bounds).unwrap()[0]), wanted.len() as u64);

        let is_rising = random.bool();
        let cursor = |id| if is_rising { Cursor::After(id) } else { Cursor::Before(id) };
        let first = cursor(if is_rising { 0 } else { i64::MAX });
        let mut query = EventQuery { filter, period: bounds[0]..bounds[1], cursor: first, limit: 37 };
        let mut found = Vec::new();
        while let page = database.events(&query).unwrap()
            && let Some(last) = page.last()
        {
            query.cursor = cursor(last.id);
            found.extend(page.iter().map(|event| event.fields["seq"].as_i64().unwrap()));
        }
        if !is_rising {
            found.reverse();
        }
        assert_eq!(found, wanted);
    }
}

#[test]
fn an_unknown_kind_is_kept_and_users_text_is_only_text() {
    let (_folder, mut database) = open();
    let label = "'); DROP TABLE events; --\0%";
    database.add_events(&[event(1, 0, json!({"kind": "later", "news": [1]})), crossing(2, 0, label)]).unwrap();
    let only = |filter| database.events(&EventQuery { filter, ..everything() }).unwrap();
    assert_eq!(only(Filter { kinds: vec!["later".into()], ..Filter::default() })[0].fields["news"], json!([1]));
    assert_eq!(only(Filter { label: Some(label.into()), ..Filter::default() })[0].fields["label"], label);
    assert_eq!(only(Filter { label: Some("%".into()), ..Filter::default() }), []);
}

#[test]
fn a_rules_past_follows_its_rename_and_is_set_aside_for_a_new_rule_of_its_name() {
    let (folder, mut database) = open();
    let exit = json!({"kind": "line_crossed", "rule": "exit", "label": "nut", "track": 1, "direction": "forward"});
    let events = [
        crossing(1, 0, "nut"),
        event(2, 1, json!({"kind": "rule_added", "rule": "gate"})),
        event(3, 2, exit.clone()),
        event(4, 3, exit),
        crossing(5, 4, "nut"),
        event(6, 5, json!({"kind": "rule_renamed", "rule": "gate", "earlier_name": "exit"})),
        crossing(7, 6, "nut"),
    ];
    database.add_events(&events).unwrap();
    database.commit().unwrap();
    let check = |database: &Database| {
        for period in [0..10, 0..HOUR_S] {
            let totals = report(database, period).cameras.remove("belt").unwrap().totals;
            let parts: Vec<_> = totals.iter().map(|(rule, totals)| (rule.as_str(), totals.all["forward"])).collect();
            assert_eq!(parts, [("deleted/gate", 1), ("gate", 4)]);
        }
        let filter = Filter { rule: Some("gate".into()), label: Some("nut".into()), ..Filter::default() };
        assert_eq!(database.events(&EventQuery { filter, ..everything() }).unwrap().len(), 4);
    };
    check(&database);
    drop(database);
    check(&Database::open(&folder.path().join(FILE)).unwrap());
}

#[test]
fn gaps_count_once_also_while_they_go_on_and_missing_events_make_a_period_incomplete() {
    let (_folder, mut database) = open();
    let gap = |seq, from, to, ongoing: bool| {
        let fields =
            json!({"kind": "coverage_gap", "from": time(from), "to": time(to), "reason": "", "ongoing": ongoing});
        event(seq, to, fields)
    };
    database.add_events(&[gap(1, 10, 30, false), gap(2, 20, 40, false), gap(3, 3000, 3060, true)]).unwrap();
    let uncovered_s = |database: &Database, period| report(database, period).cameras["belt"].uncovered_s;
    assert_eq!([uncovered_s(&database, 0..HOUR_S), uncovered_s(&database, HOUR_S..2 * HOUR_S)], [640.0, 3600.0]);
    assert_eq!(uncovered_s(&database, -DAY_S..HOUR_S - DAY_S), 3600.0, "it was not watched yet");
    database.add_events(&[gap(4, 3060, 3700, false), crossing(8, 4000, "nut")]).unwrap();
    assert_eq!(uncovered_s(&database, HOUR_S..2 * HOUR_S), 100.0);
    let findings = [0..HOUR_S, HOUR_S..2 * HOUR_S].map(|period| report(&database, period));
    assert_eq!(findings.map(|report| (report.missing_events, report.complete)), [(0, true), (3, false)]);
}

#[test]
fn past_its_size_or_the_disks_room_the_oldest_events_go_and_their_totals_stay() {
    for (max_mb, room) in [(1, u64::from(u32::MAX)), (1000, 0)] {
        let (folder, mut database) = open();
        let events: Vec<_> = (1..=6000).map(|seq| crossing(seq, seq as i64, &"x".repeat(300))).collect();
        for batch in events.chunks(300) {
            database.add_events(batch).unwrap();
            prune(&mut database, HistoryConfig { max_mb, max_days: 400 }, room, 6000, true);
        }
        let kept = database.events(&everything()).unwrap();
        assert!((1000..3500).contains(&kept.len()), "{}", kept.len());
        assert_eq!(database.extent().events_from.unix_ms(), time(kept[0].id - 1).unix_ms() + 1);
        let whole = report(&database, 0..2 * HOUR_S);
        assert_eq!((parts(&whole), whole.complete), (6000, true));
        let overtaken = database.events(&EventQuery { cursor: Cursor::After(5), ..everything() });
        assert!(matches!(overtaken, Err(Fault::Refused(HistoryError::Deleted))));
        drop(database);
        assert!(fs::metadata(folder.path().join(FILE)).unwrap().len() < 1_600_000);
    }
}

#[test]
fn what_is_too_old_goes_but_not_by_a_clock_that_may_be_wrong() {
    let (_folder, mut database) = open();
    let events: Vec<_> = (1..=96).map(|hour| crossing(hour, hour as i64 * HOUR_S - 1, "nut")).collect();
    database.add_events(&events).unwrap();
    prune(&mut database, HistoryConfig { max_mb: 10, max_days: 3 }, 0, 9000 * DAY_S, false);
    assert_eq!(database.events(&everything()).unwrap().len(), 73);
    prune(&mut database, HistoryConfig { max_mb: 10, max_days: 2 }, 0, 4 * DAY_S, true);
    assert_eq!(database.events(&everything()).unwrap().len(), 48);
    let findings = [0..4 * DAY_S, 2 * DAY_S..4 * DAY_S].map(|period| report(&database, period));
    assert_eq!(findings.map(|report| (parts(&report), report.complete)), [(48, false), (48, true)]);
}

#[test]
fn the_readings_of_a_long_period_are_thinned() {
    let (_folder, database) = open();
    for minute in 0..2000 {
        database.add_reading(&Reading { time: time(minute * 60 + 7), ..Reading::default() }).unwrap();
    }
    assert_eq!(database.readings(&(time(0)..time(DAY_S))).unwrap().len(), 1440);
    let thinned = database.readings(&(Timestamp::EARLIEST..time(2000 * 60))).unwrap();
    assert!((MAX_PERIODS / 2..=MAX_PERIODS).contains(&thinned.len()) && thinned[0].time == time(7));
}

/// Stands in for a store that has these events.
fn feed(history: &History, events: &[QueuedEvent]) {
    let archive = history.archive();
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        match archive.next_wanted("e", events.len() as u64) {
            Some(wanted) if wanted > events.len() as u64 => return,
            Some(wanted) => archive.offer(wanted, events[wanted as usize - 1..].to_vec()),
            None => assert!(history.extent().is_ok() || Instant::now() < deadline, "{:?}", history.problem()),
        }
    }
}

#[test]
fn a_damaged_file_is_set_aside_and_reported_and_the_next_takes_what_the_store_has() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [|file| file.fill(7), |file| file.truncate(20_000), |file| file[50_000..70_000].fill(0xff)];
    for damage in damages {
        let folder = tempdir().unwrap();
        let events: Vec<_> = (1..=500).map(|seq| crossing(seq, 0, "nut")).collect();
        let history = History::start(folder.path(), HistoryConfig::default()).unwrap();
        feed(&history, &events);
        history.close();
        assert_eq!((history.archive().saved_seq(), history.problem()), (500, None));
        let mut bytes = fs::read(folder.path().join(FILE)).unwrap();
        damage(&mut bytes);
        fs::write(folder.path().join(FILE), &bytes).unwrap();

        let history = History::start(folder.path(), HistoryConfig::default()).unwrap();
        feed(&history, &events);
        assert_eq!(history.events(everything()).unwrap().len(), 500);
        assert!(history.problem().unwrap().contains("set aside as history.damaged.sqlite"));
        assert!(fs::read(folder.path().join("history.damaged.sqlite")).unwrap() == bytes);
    }
}

#[test]
fn a_later_format_is_left_as_it_is() {
    let folder = tempdir().unwrap();
    let file = folder.path().join(FILE);
    rusqlite::Connection::open(&file).unwrap().execute_batch("PRAGMA user_version = 2").unwrap();
    assert!(matches!(Database::open(&file), Err(Fault::Failing(reason)) if reason.contains("format 2")));
}

#[test]
fn a_question_that_takes_too_long_is_given_up_and_loses_nothing() {
    let (_folder, mut database) = open();
    let events: Vec<_> = (1..=3000).map(|seq| crossing(seq, 0, "nut")).collect();
    database.add_events(&events).unwrap();
    let late = database.within(Duration::ZERO, |database| database.totals(&Filter::default(), &[time(0), time(1)]));
    assert!(matches!(late, Err(Fault::Refused(HistoryError::TooSlow))));
    database.commit().unwrap();
    assert_eq!(parts(&report(&database, 0..1)), 3000);
}
