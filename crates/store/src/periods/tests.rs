use linewatch_core::counts::Tally;
use linewatch_core::event::{Direction, Object};
use serde_json::json;

use super::*;

/// Midnight in UTC.
const DAY_MS: i64 = 1_799_971_200_000;
const HOUR_S: i64 = 3600;

#[derive(Debug, PartialEq)]
struct Closed {
    from_s: i64,
    to_s: i64,
    parts: u64,
    uncovered_s: f64,
}

/// Times are in seconds from [`DAY_MS`].
struct Rig {
    periods: Periods,
    at: Duration,
    time_s: i64,
    is_synchronised: bool,
    blind_since_s: Option<i64>,
    starts: Vec<String>,
    closed: Vec<(NewEvent, TotalsByRule)>,
}

fn time(seconds: i64) -> Timestamp {
    Timestamp::from_unix_ms(DAY_MS + seconds * 1000)
}

fn closed(from_s: i64, to_s: i64, parts: u64, uncovered_s: i64) -> Closed {
    Closed { from_s, to_s, parts, uncovered_s: uncovered_s as f64 }
}

impl Rig {
    fn at(time_s: i64) -> Self {
        let mut rig = Self {
            periods: Periods::default(),
            at: Duration::ZERO,
            time_s,
            is_synchronised: false,
            blind_since_s: None,
            starts: vec!["00:00".into(), "08:00".into()],
            closed: Vec::new(),
        };
        rig.wait(0);
        rig
    }

    fn wait(&mut self, seconds: i64) {
        self.at += Duration::from_secs(seconds as u64);
        self.step_clock(seconds);
    }

    fn step_clock(&mut self, seconds: i64) {
        self.time_s += seconds;
        let camera = CameraTick {
            accounted_until: time(self.blind_since_s.unwrap_or(self.time_s)),
            rules: RuleTallies(vec![("gate".into(), Tally::Forward.name())]),
        };
        self.periods.handle_tick(Tick {
            at: self.at,
            time: time(self.time_s),
            clock_synchronised: self.is_synchronised,
            shifts: Some(ShiftsConfig { timezone: "UTC".into(), starts: self.starts.clone() }),
            cameras: [("belt".into(), camera)].into(),
        });
        let is_due = self.periods.is_closing_due();
        let closed = self.periods.close();
        assert_eq!(is_due, !closed.is_empty());
        self.closed.extend(closed);
    }

    fn restart(&mut self, events_elsewhere: u64) {
        let state: PeriodState = serde_json::from_value(json!(self.periods.state)).unwrap();
        let last_seq = state.last_seq + events_elsewhere;
        self.periods = Periods::resume(state, last_seq);
    }

    fn event(&mut self, time_s: i64, kind: EventKind) -> Option<Timestamp> {
        let event = NewEvent { time: time(time_s), rule: Some("gate".into()), ..NewEvent::now(kind).on_camera("belt") };
        self.periods.handle_event(&event)
    }

    fn count_at(&mut self, time_s: i64, verdict: Option<&str>) -> Option<Timestamp> {
        let object = Object { label: "gear".into(), verdict: verdict.map(Into::into), ..Object::default() };
        self.event(time_s, EventKind::LineCrossed { object, direction: Direction::Forward })
    }

    fn count(&mut self) -> Option<Timestamp> {
        self.count_at(self.time_s, None)
    }

    fn gap(&mut self, from_s: i64, to_s: i64) {
        let gap = EventKind::CoverageGap { from: time(from_s), to: time(to_s), reason: String::new(), ongoing: false };
        self.event(self.time_s, gap);
    }

    fn closed(&self, wanted: Period) -> Vec<Closed> {
        let seconds = |time: Timestamp| (time.unix_ms() - DAY_MS) / 1000;
        let summary = |(event, totals): &(NewEvent, TotalsByRule)| match event.kind {
            EventKind::PeriodClosed { period, from, to, uncovered_s } if period == wanted => Some(Closed {
                from_s: seconds(from),
                to_s: seconds(to),
                parts: totals["gate"].all["forward"],
                uncovered_s,
            }),
            _ => None,
        };
        self.closed.iter().filter_map(summary).collect()
    }
}

#[test]
fn an_hour_closes_by_label_and_verdict_with_the_events_that_come_just_late() {
    let mut rig = Rig::at(600);
    rig.count_at(600, Some("good"));
    rig.wait(3002);
    assert_eq!([rig.count_at(3599, Some("bent")), rig.count_at(3600, None)], [None, None]);
    assert_eq!(rig.periods.state.current().hour.unwrap().cameras["belt"]["gate"].all["forward"], 1);
    assert!(rig.closed.is_empty());

    rig.wait(3);
    assert_eq!(rig.closed(Period::Hour), [closed(0, HOUR_S, 2, 600)]);
    let expected = json!({"gate": {
        "all": {"forward": 2},
        "labels": {"gear": {"forward": 2}},
        "verdicts": {"good": {"forward": 1}, "bent": {"forward": 1}},
    }});
    assert_eq!(json!(rig.closed[0].1), expected);

    assert_eq!(rig.count_at(3590, None), Some(time(3605)));
    rig.wait(7 * HOUR_S);
    assert_eq!(
        rig.closed(Period::Hour)[1..3],
        [closed(HOUR_S, 2 * HOUR_S, 2, 0), closed(2 * HOUR_S, 3 * HOUR_S, 0, 0)]
    );
    assert_eq!(rig.closed(Period::Shift), [closed(0, 8 * HOUR_S, 4, 600)]);
}

#[test]
fn the_time_not_covered_counts_overlaps_once_and_includes_a_gap_that_goes_on() {
    let mut rig = Rig::at(0);
    rig.wait(3000);
    (0..10).for_each(|index| rig.gap(index * 100, index * 100 + 10));
    rig.gap(905, 920);
    rig.blind_since_s = Some(3000);
    rig.wait(700);
    assert_eq!(rig.closed(Period::Hour), [closed(0, HOUR_S, 0, 110 + 600)]);

    rig.gap(3000, 3700);
    rig.blind_since_s = None;
    rig.wait(8 * HOUR_S);
    assert_eq!(rig.closed(Period::Hour)[1].uncovered_s, 100.0);
    assert_eq!(rig.closed(Period::Shift)[0].uncovered_s, 810.0);
}

#[test]
fn the_hours_of_a_shutdown_close_at_the_next_start_as_not_covered() {
    let mut rig = Rig::at(0);
    rig.count();
    rig.wait(1800);
    rig.restart(0);
    rig.blind_since_s = Some(1800);
    rig.wait(2 * HOUR_S);
    assert_eq!(rig.closed(Period::Hour), [closed(0, HOUR_S, 1, 1800), closed(HOUR_S, 2 * HOUR_S, 0, HOUR_S)]);
}

#[test]
fn the_time_in_which_an_older_release_counted_is_not_covered() {
    let mut rig = Rig::at(0);
    rig.restart(50);
    rig.wait(1000);
    rig.wait(HOUR_S);
    assert_eq!(rig.closed(Period::Hour), [closed(0, HOUR_S, 0, 1000)]);
}

#[test]
fn what_the_clock_jumps_over_closes_as_not_covered_and_in_one_piece_if_it_is_long() {
    let mut rig = Rig::at(0);
    rig.count();
    rig.wait(600);
    rig.step_clock(2 * HOUR_S);
    assert_eq!(rig.closed(Period::Hour), [closed(0, HOUR_S, 1, 3000), closed(HOUR_S, 2 * HOUR_S, 0, HOUR_S)]);
    rig.step_clock(100_000 * HOUR_S);
    assert_eq!(rig.closed(Period::Hour)[3..], [closed(3 * HOUR_S, 100_002 * HOUR_S, 0, 99_999 * HOUR_S)]);
}

#[test]
fn a_clock_that_goes_back_closes_no_hour_twice() {
    let mut rig = Rig::at(0);
    rig.wait(HOUR_S + 100);
    rig.step_clock(-1000);
    assert_eq!(rig.count(), Some(time(HOUR_S + 100)));
    rig.gap(2600, 2630);
    rig.wait(2 * HOUR_S);
    assert_eq!(rig.closed(Period::Hour), [closed(0, HOUR_S, 0, 0), closed(HOUR_S, 2 * HOUR_S, 1, 30)]);
}

#[test]
fn a_start_in_1970_waits_for_the_clock_but_a_clock_that_was_years_ahead_is_not_waited_for() {
    let mut rig = Rig::at(100);
    rig.restart(0);
    rig.step_clock(-DAY_MS / 1000);
    rig.count();
    rig.wait(60);
    rig.is_synchronised = true;
    rig.step_clock(DAY_MS / 1000 + HOUR_S);
    assert_eq!(rig.closed(Period::Hour), [closed(0, HOUR_S, 1, HOUR_S)]);

    for is_synchronised in [true, false] {
        let mut rig = Rig::at(100_000 * HOUR_S);
        rig.count();
        rig.is_synchronised = is_synchronised;
        rig.step_clock(-100_000 * HOUR_S);
        assert_eq!(rig.closed.is_empty(), !is_synchronised);
        rig.wait(HOUR_S);
        assert_eq!(rig.count(), None);
        rig.wait(HOUR_S + 10);
        let hours = rig.closed(Period::Hour);
        assert_eq!((hours[0].parts, hours.last()), (1, Some(&closed(HOUR_S, 2 * HOUR_S, 1, 0))));
    }
}

#[test]
fn new_shifts_take_over_from_the_running_one() {
    let mut rig = Rig::at(0);
    rig.wait(HOUR_S);
    rig.count();
    rig.starts = vec!["00:30".into(), "02:00".into(), "03:00".into()];
    rig.wait(0);
    rig.wait(HOUR_S + 10);
    rig.starts.clear();
    rig.wait(HOUR_S);
    assert_eq!(rig.periods.state.current().shift, None);
    rig.starts = vec!["00:00".into(), "04:00".into()];
    rig.wait(0);
    rig.wait(HOUR_S);
    let expected =
        [closed(0, 2 * HOUR_S, 1, 0), closed(2 * HOUR_S, 3 * HOUR_S, 0, 0), closed(3 * HOUR_S, 4 * HOUR_S, 0, 10)];
    assert_eq!(rig.closed(Period::Shift), expected);
}

#[test]
fn whatever_the_clock_does_the_periods_join_up_and_hold_each_count_once() {
    for seed in 0..40 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut rig = Rig::at(random.i64(0..24 * HOUR_S));
        let mut counted_at = Vec::new();
        for _ in 0..200 {
            match random.u8(..20) {
                0 => {
                    let latest_s = (rig.periods.state.latest.unix_ms() - DAY_MS) / 1000;
                    rig.step_clock(latest_s - rig.time_s + random.i64(-20 * HOUR_S..20 * HOUR_S));
                }
                1 => {
                    rig.restart(0);
                    rig.wait(random.i64(0..3 * HOUR_S));
                }
                2..8 => rig.wait(random.i64(0..1000)),
                _ => {
                    let time_s = rig.time_s + random.i64(-100..100);
                    counted_at.push(rig.count_at(time_s, None).unwrap_or(time(time_s)));
                }
            }
        }
        rig.wait(48 * HOUR_S);
        for period in [Period::Hour, Period::Shift] {
            let closed = rig.closed(period);
            assert!(closed.windows(2).all(|pair| pair[0].to_s == pair[1].from_s), "seed {seed}");
            assert_eq!(closed.iter().map(|closed| closed.parts).sum::<u64>(), counted_at.len() as u64, "seed {seed}");
            for Closed { from_s, to_s, parts, .. } in closed {
                let inside = counted_at.iter().filter(|at| (time(from_s)..time(to_s)).contains(at));
                assert_eq!(inside.count() as u64, parts, "seed {seed}");
            }
        }
    }
}

#[test]
fn the_running_hour_and_shift_follow_a_rename_and_begin_again_for_a_new_rule() {
    let mut rig = Rig::at(10);
    let parts = |rig: &Rig| {
        let OpenPeriods { hour, shift } = rig.periods.state.current();
        let [hour, shift] = [hour, shift].map(|period| period.unwrap().cameras.remove("belt").unwrap());
        assert_eq!(hour, shift);
        json!(hour.iter().map(|(rule, it)| (rule, it.labels["gear"]["forward"])).collect::<BTreeMap<_, _>>())
    };
    rig.count();
    rig.count();
    rig.event(10, EventKind::RuleAdded);
    rig.count();
    assert_eq!(parts(&rig), json!({"deleted/gate": 2, "gate": 1}));
    rig.event(10, EventKind::RuleRenamed { earlier_name: "deleted/gate".into() });
    assert_eq!(parts(&rig), json!({"gate": 3}));
}
