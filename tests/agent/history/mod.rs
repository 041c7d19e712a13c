//! The history on a running node: its routes, a crash and damage.

mod filled;
mod scale;
mod week;

use std::fs;

use linewatch_tests::cell::{Cell, mentions};
use linewatch_tests::{http, wait};
use serde_json::Value;

use crate::cell::{GATE, MODEL, belt};

fn forward(port: u16, query: &str) -> Option<u64> {
    let reply = http::get(port, &format!("/api/totals?{query}"));
    let periods = (reply.status == 200).then(|| reply.json())?["periods"].take();
    let of_period = |period: &Value| period["cameras"]["belt"]["totals"]["gate"]["all"]["forward"].as_u64();
    periods.as_array()?.iter().map(of_period).sum()
}

fn lifetime(port: u16) -> Option<u64> {
    http::get(port, "/api/state").json()["cameras"][0]["counts"]["lines"]["gate"]["forward"].as_u64()
}

#[test]
fn pages_and_csv_add_up_to_the_totals_through_a_crash_and_a_damaged_history_costs_no_count() {
    let port = wait::free_port();
    let config = |camera: &str| format!("{MODEL}[http]\nlisten = '127.0.0.1:{port}'\n{camera}{GATE}");
    let dead_camera = |name: &str| {
        config(&format!("[[camera]]\nname = '{name}'\nsource = 'http://127.0.0.1:{}'\n", wait::free_port()))
    };
    let mut cell = Cell::start(&config(&belt("belt")));
    cell.counted("belt", 4);
    // The broker has these events, and the history has not committed them.
    cell.health(|health| health["outbox"]["depth"] == 0 && health["uptime_s"].as_u64() > Some(1));
    cell.counted("belt", lifetime(port).unwrap() + 2);
    cell.app.kill();
    cell.rewrite(&dead_camera("belt"));
    cell.app.start_again();
    let total = wait::until("the totals", || lifetime(port));
    wait::until("the history", || (forward(port, "from=2020-01-01") == Some(total)).then_some(()));
    assert_eq!(forward(port, "from=2020-01-01&label=none"), Some(0));

    let csv = http::get(port, "/api/events.csv?from=2020-01-01&to=2200-01-01&kind=line_crossed");
    assert_eq!(csv.text().lines().count() as u64, 1 + total);
    assert!(csv.head.contains("events_2020-01-01T000000Z_2200-01-01T000000Z.csv"), "{}", csv.head);
    let mut path = "/api/events?kind=line_crossed&rule=gate&limit=2".to_owned();
    let mut listed = 0;
    while let Value::Array(page) = http::get(port, &path).json()
        && let Some(last) = page.last()
    {
        listed += page.len() as u64;
        path = format!("/api/events?kind=line_crossed&rule=gate&limit=2&before={}", last["id"]);
    }
    assert_eq!(listed, total);
    for query in ["totals?from=soon", "totals?by=week", "totals?by=shift", "events?before=1&after=1"] {
        assert_eq!(http::get(port, &format!("/api/{query}")).status, 400, "{query}");
    }

    for (query, words) in [
        ("totals?camera=nope", "no camera \"nope\""),
        ("totals?camara=belt", "no parameter \"camara\""),
        ("events?camera=belt&rule=gaet", "did you mean \"gate\""),
        ("events.csv?kind=zone_left,line_crosed", "did you mean \"line_crossed\""),
    ] {
        let reply = http::get(port, &format!("/api/{query}"));
        assert!(reply.status == 400 && reply.text().contains(words), "{query}: {}", reply.text());
    }
    // Release 0.1.0 answered these, so its clients may send them.
    for query in ["events?camera=nope", "events.csv?limit=5&t=1", "history?t=1"] {
        assert_eq!(http::get(port, &format!("/api/{query}")).status, 200, "{query}");
    }

    assert!(cell.app.stop().success());
    cell.rewrite(&dead_camera("next"));
    cell.app.start_again();
    wait::until("the totals of a camera that is gone", || {
        (forward(port, "from=2020-01-01&camera=belt&rule=gate") == Some(total)).then_some(())
    });
    wait::until("a reading", || http::get(port, "/api/history?from=2020-01-01").text().contains("fps").then_some(()));
    assert!(cell.app.stop().success());
    cell.rewrite(&dead_camera("belt"));
    fs::write(cell.app.dir().join("state/history.sqlite"), [7; 10_000]).unwrap();
    cell.app.start_again();
    cell.health(|health| mentions(&health["alarms"]["history"], "set aside"));
    assert_eq!(lifetime(port), Some(total));
    cell.seen.wait_for_json("/events", |event| event["alarm"] == "history");
}
