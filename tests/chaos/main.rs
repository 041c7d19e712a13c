//! A live scene that knows its truth, through every kind of fault in a random order. `SEED` chooses another order.

#![allow(clippy::unwrap_used, reason = "a test helper fails by panicking")]

mod audit;
mod budget;
mod camera;
mod clock;
mod observer;
mod site;

use std::collections::BTreeMap;
use std::ops::Range;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::Value;

use self::clock::now_s;
use self::site::{Fault, Site};

/// Longer than health may stay green.
const LONG_FAULT: Duration = Duration::from_secs(13);
const SHORT_FAULT_MS: Range<u64> = 500..3000;
/// From the first frames after a fault to the next fault. Delivery and the disk may still be recovering.
const PAUSE_MS: Range<u64> = 500..3000;

/// An event, with when it first reached the subscriber.
struct Received {
    event: Value,
    at_s: f64,
}

#[test]
fn every_kind_of_fault_once() {
    run(Fault::ALL.len(), 12);
}

#[test]
#[ignore = "takes twenty minutes"]
fn soak_two_hundred_faults() {
    run(200, 5);
}

/// One fault in `long_every` is a long one.
fn run(faults: usize, long_every: usize) {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let mut random = fastrand::Rng::with_seed(seed);
    let mut site = Site::start(seed);
    site.observer.wait_until("the first counts", |sample| sample.is_connected && sample.total > Some(3));
    let began_s = now_s();

    let mut risks = Vec::new();
    let mut kinds = Vec::new();
    for index in 0..faults {
        if kinds.is_empty() {
            kinds = Fault::ALL.to_vec();
            random.shuffle(&mut kinds);
        }
        let fault = kinds.pop().unwrap();
        let is_long = index % long_every == 0;
        let length = if is_long { LONG_FAULT } else { Duration::from_millis(random.u64(SHORT_FAULT_MS)) };
        let from_s = now_s();
        println!("{:7.1} s: {fault:?} for {length:?}", from_s - began_s);
        site.inject(fault, length, &mut random);
        if fault.is_a_risk() {
            risks.push((format!("{fault:?}"), now_s() - length.as_secs_f64()..now_s()));
        }
        site.observer.wait_until("frames again", |sample| sample.is_streaming);
        sleep(Duration::from_millis(random.u64(PAUSE_MS)));
    }
    let ended_s = now_s();
    site.observer.wait_until("the backlog to drain", |sample| sample.is_connected && sample.is_delivered);
    sleep(Duration::from_secs(2));
    assert!(site.app.stop().success());
    // The broker may still be passing on what it has accepted.
    sleep(Duration::from_secs(1));
    audit_run(&site, began_s..ended_s, risks);
}

fn audit_run(site: &Site, run: Range<f64>, mut risks: Vec<(String, Range<f64>)>) {
    let events = distinct_events(site);
    let of_kind = |kind: &'static str| events.iter().map(|it| &it.event).filter(move |event| event["kind"] == kind);
    let true_s = |time: &Value| site.clock.true_s(time);
    let since_start = |times: &[f64]| times.iter().map(|time| format!("{:.2}", time - run.start)).collect::<Vec<_>>();
    let belts_gaps = || of_kind("coverage_gap").filter(|gap| gap["camera"] == "belt");
    let gaps: Vec<_> = belts_gaps().map(|gap| true_s(&gap["from"])..true_s(&gap["to"])).collect();
    let crossed = |direction: &'static str| {
        of_kind("line_crossed").filter(move |event| event["direction"] == direction).map(|event| true_s(&event["time"]))
    };
    let backward: Vec<_> = crossed("backward").filter(|time| !audit::is_in_a_gap(*time, &gaps)).collect();
    let mut counted: Vec<_> = crossed("forward").collect();
    counted.sort_by(f64::total_cmp);
    let mut crossings = audit::match_crossings(&site.camera.crossings_s(), &counted, &gaps);
    crossings.missed.retain(|part| run.contains(part));
    for gap in belts_gaps() {
        println!("gap {:?}: {}", since_start(&[true_s(&gap["from"]), true_s(&gap["to"])]), gap["reason"]);
    }
    println!("{} parts were covered and {} counted, with {} gaps", crossings.covered, crossings.counted, gaps.len());

    let published = site.seen.messages("/belt/counts");
    let published: Vec<_> = published.iter().filter_map(|it| it.json()["lines"]["gate"]["forward"].as_u64()).collect();
    let total = *published.last().unwrap() as usize;
    // Damage can cost an event whose part is in the total. The node must then have said so.
    let reported_lost: u64 = of_kind("events_lost").map(|event| event["count"].as_u64().unwrap()).sum();
    let without_event = total.saturating_sub(crossings.counted);
    // A crash on a disk that takes no write costs the counts whose events were sent from memory. A gap covers them.
    let counted_for_good = counted.iter().filter(|time| !gaps.iter().any(|gap| gap.contains(time))).count();
    let samples = site.observer.samples();
    risks.extend(events.iter().map(|it| (format!("event {}", it.event["seq"]), true_s(&it.event["time"])..it.at_s)));

    let mut violations = Vec::new();
    let mut require = |holds: bool, violation: String| violations.extend((!holds).then_some(violation));
    require(crossings.missed.len() <= without_event, format!("missed at {:?}", since_start(&crossings.missed)));
    require(crossings.surplus.is_empty(), format!("counted twice at {:?}", since_start(&crossings.surplus)));
    require(backward.is_empty(), format!("counted backward at {:?}", since_start(&backward)));
    require(total >= counted_for_good, format!("the total is only {total}, not {counted_for_good}"));
    require(without_event as u64 <= reported_lost, format!("{without_event} events are missing, unreported"));
    require(crossings.covered as f64 > 0.1 * (run.end - run.start), "hardly any time was covered".into());
    require(samples.iter().any(|it| it.is_green && run.contains(&it.time_s)), "health was never green".into());
    let on_the_page = audit::falls(samples.iter().filter_map(|sample| sample.total));
    require(on_the_page.is_empty(), format!("the page's total fell: {on_the_page:?}"));
    let on_the_broker = audit::falls(published.into_iter());
    require(on_the_broker.is_empty(), format!("the broker's total fell: {on_the_broker:?}"));
    for (what, risk) in &risks {
        if let Some(length) = audit::green_for_too_long(&samples, risk) {
            require(false, format!("green for {length:.1} s of {what}, from {:.1}", risk.start - run.start));
        }
    }
    assert!(violations.is_empty(), "{violations:#?}");
}

/// Delivery is at least once, and `epoch` and `seq` tell a repeat.
fn distinct_events(site: &Site) -> Vec<Received> {
    let now = Instant::now();
    let now_s = now_s();
    let mut events = BTreeMap::new();
    for message in site.seen.messages("/events") {
        let event = message.json();
        let key = (event["epoch"].to_string(), event["seq"].as_u64().unwrap());
        let at_s = now_s - (now - message.received).as_secs_f64();
        let first = events.entry(key).or_insert(Received { event: event.clone(), at_s });
        assert_eq!(first.event, event, "two events have one number");
    }
    events.into_values().collect()
}
