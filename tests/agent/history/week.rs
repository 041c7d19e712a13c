//! A simulated week of the real store and history, with restarts, steps of the clock and a change to summer time.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use linewatch_core::config::shifts::ShiftsConfig;
use linewatch_core::event::{Direction, Event, EventKind, NewEvent, Object};
use linewatch_core::history::{Cursor, EventQuery, Filter, HistoryReader};
use linewatch_core::period::{Period, RuleTallies};
use linewatch_core::time::Timestamp;
use linewatch_history::History;
use linewatch_store::{CameraTick, Commit, Listeners, Store, Tick};
use linewatch_tests::cell::time;
use linewatch_tests::wait;
use tempfile::TempDir;

const MINUTE_MS: i64 = 60_000;
const HOUR_MS: i64 = 60 * MINUTE_MS;

struct Node {
    store: Store,
    history: History,
    lifetime: Arc<Mutex<u64>>,
}

impl Node {
    fn start(folder: &Path) -> Self {
        let lifetime = Arc::new(Mutex::new(0));
        let shared = lifetime.clone();
        let on_commit = Box::new(move |commit: Commit| *shared.lock().unwrap() = commit.totals.values().sum::<u64>());
        let history = History::start(folder, Default::default()).unwrap();
        let listeners = Listeners { on_commit, archive: Some(history.archive()) };
        Self { store: Store::open_with(folder, Default::default(), "boot", listeners).unwrap(), history, lifetime }
    }

    fn tick(&self, at_ms: i64, time_ms: i64) {
        let time = Timestamp::from_unix_ms(time_ms);
        let starts = ["06:00", "14:00", "22:00"].map(String::from).into();
        let belt = CameraTick { accounted_until: time, rules: RuleTallies(vec![("gate".into(), "forward".into())]) };
        self.store.tick(Tick {
            at: Duration::from_millis(at_ms.unsigned_abs()),
            time,
            clock_synchronised: true,
            shifts: Some(ShiftsConfig { timezone: "Europe/Berlin".into(), starts }),
            cameras: [("belt".into(), belt)].into(),
        });
    }

    fn count(&self, time_ms: i64, label: &str, verdict: &str) {
        let object = Object { label: label.into(), verdict: Some(verdict.into()), ..Object::default() };
        let event = NewEvent::now(EventKind::LineCrossed { object, direction: Direction::Forward }).on_camera("belt");
        self.store
            .record(NewEvent { time: Timestamp::from_unix_ms(time_ms), rule: Some("gate".into()), ..event }, true);
    }

    /// Commits, and stands in for a broker that takes everything.
    fn deliver(&self, delivered: &mut BTreeMap<u64, Event>) {
        self.store.flush();
        let outbox = self.store.outbox();
        while let Poll::Ready(queued) = outbox.poll_after(0, &mut Context::from_waker(Waker::noop())) {
            delivered.insert(queued.seq, serde_json::from_slice(&queued.payload).unwrap());
            outbox.accept(queued.seq);
        }
    }

    fn catch_up(&self) {
        wait::until("the history", || {
            self.store.flush();
            self.history.extent().ok().filter(|extent| extent.problem.is_none())
        });
    }
}

#[test]
fn hours_shifts_history_and_lifetime_totals_agree_over_a_week() {
    let folder = TempDir::new().unwrap();
    let mut random = fastrand::Rng::with_seed(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
    let start_ms = time(&"2026-03-25T05:00:00Z".into()).unix_ms();
    let mut node = Node::start(folder.path());
    let mut delivered = BTreeMap::new();
    let mut parts = 0;
    let mut at_ms = 0;
    let mut time_ms = start_ms;
    while time_ms < start_ms + 7 * 24 * HOUR_MS {
        node.tick(at_ms, time_ms);
        for _ in 0..random.u8(..12) {
            let label = ["gear", "nut"][random.usize(..2)];
            let verdict = ["good", "bent"][random.usize(..2)];
            node.count(time_ms + random.i64(-20_000..1000), label, verdict);
            parts += 1;
        }
        node.deliver(&mut delivered);
        // Half the steps end within seconds of a full hour.
        let to_the_hour_ms = HOUR_MS - time_ms % HOUR_MS + random.i64(-3000..8000);
        let step_ms = if random.bool() { to_the_hour_ms.max(1) } else { random.i64(1..HOUR_MS) };
        at_ms += step_ms;
        time_ms += step_ms;
        match random.u8(..30) {
            0 => time_ms += random.i64(-2 * HOUR_MS..2 * HOUR_MS),
            fault @ 1..=3 => {
                node.catch_up();
                node.store.close();
                // Otherwise it loses all that it has not committed, as in a power cut.
                if fault == 1 {
                    node.history.close();
                }
                drop(node);
                time_ms += random.i64(0..90 * MINUTE_MS);
                node = Node::start(folder.path());
            }
            _ => {}
        }
    }
    node.tick(at_ms + 12 * HOUR_MS, time_ms + 12 * HOUR_MS);
    node.deliver(&mut delivered);
    node.catch_up();

    assert_eq!(*node.lifetime.lock().unwrap(), parts);
    let period = Timestamp::EARLIEST..Timestamp::LATEST;
    let query = EventQuery { filter: Filter::default(), period, cursor: Cursor::After(0), limit: usize::MAX };
    let kept = node.history.events(query).unwrap().into_iter();
    let kept: Vec<Event> = kept.map(|event| serde_json::from_value(event.fields.into()).unwrap()).collect();
    assert!(kept.iter().eq(delivered.values()), "{} of {} events", kept.len(), delivered.len());
    for wanted in [Period::Hour, Period::Shift] {
        let closed = kept.iter().filter_map(|event| match event.what.kind {
            EventKind::PeriodClosed { period, from, to, .. } if period == wanted => {
                Some((from..to, &event.totals.as_ref()?["gate"]))
            }
            _ => None,
        });
        let closed: Vec<_> = closed.collect();
        assert!(closed.windows(2).all(|pair| pair[0].0.end == pair[1].0.start));
        assert_eq!(closed.iter().map(|(_, totals)| totals.all["forward"]).sum::<u64>(), parts);
        let hours = closed.iter().map(|(period, _)| (period.end.unix_ms() - period.start.unix_ms()) / HOUR_MS);
        let unusual: Vec<_> = hours.filter(|hours| ![1, 8].contains(hours)).collect();
        assert_eq!(unusual, if wanted == Period::Shift { vec![7] } else { vec![] });
        for (period, totals) in &closed {
            let report = node.history.totals(Filter::default(), vec![period.start, period.end]).unwrap().remove(0);
            let in_history = report.cameras.get("belt").and_then(|belt| belt.totals.get("gate"));
            assert_eq!((in_history, report.complete), ((totals.all["forward"] > 0).then_some(*totals), true));
        }
        println!("{} periods of the kind {wanted:?} hold {parts} parts", closed.len());
    }
}
