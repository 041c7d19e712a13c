//! The export of a long history.

use std::fs;

use linewatch_core::time::Timestamp;
use linewatch_tests::appliance::{Appliance, Signal};
use linewatch_tests::{http, wait};

use crate::filled::{SHIFT_MS, SHIFTS, fill};

const PER_SHIFT: i64 = 64;

#[test]
fn an_export_of_over_5000_events_adds_up_to_the_totals_before_and_after_a_change_of_http() {
    let folder = tempfile::tempdir().unwrap();
    let state = folder.path().join("state");
    fs::create_dir(&state).unwrap();
    fill(&state, (Timestamp::now().unix_ms() / SHIFT_MS - SHIFTS) * SHIFT_MS, PER_SHIFT);
    let config = |port: u16| format!("model.path = 'builtin:conveyor'\nhttp.listen = '127.0.0.1:{port}'\n");
    let export = |port: u16| {
        let ask = || http::get(port, "/api/totals?from=2020-01-01");
        let totals = wait::until("the history", || Some(ask()).filter(|reply| reply.status == 200)).json();
        let cameras = totals["periods"][0]["cameras"].as_object().unwrap().values();
        let total: i64 = cameras.filter_map(|camera| camera["totals"]["gate"]["all"]["forward"].as_i64()).sum();
        let csv = http::get(port, "/api/events.csv?kind=line_crossed").text();
        assert_eq!([csv.lines().count() as i64 - 1, total], [SHIFTS * PER_SHIFT; 2]);
        csv
    };

    let [first, second] = [wait::free_port(), wait::free_port()];
    let appliance = Appliance::start_in(folder, &config(first), &[]);
    http::wait_until_serving(first);
    let before = export(first);
    appliance.rewrite(&config(second));
    appliance.signal(Signal::HUP);
    assert!(export(second) == before, "the rows have changed");
}
