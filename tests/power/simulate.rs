//! `linewatch simulate`: the governor's promises, on the model.

use linewatch_tests::jetson::linewatch;
use serde_json::Value;
use tempfile::TempDir;

fn assert_promises_hold(corners: &str, random: &str, frames_percent: f64) {
    for board in ["orin-nano", "orin-nx", "agx-orin", "thor"] {
        let output = linewatch(&["simulate", "--board", board, "--corners", corners, "--random", random, "--json"]);
        let rows: Vec<Value> =
            serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect();
        let of = |policy: &'static str| rows.iter().filter(move |row| row["policy"] == policy);
        assert_eq!(of("governor").count(), 4, "{output:?}");
        for row in of("governor") {
            let figure = |key: &str| row[key].as_f64().unwrap_or(0.0);
            assert!(figure("throttled_s") == 0.0 && figure("budget_percent") <= 102.0, "{board}: {row}");
            assert!(
                figure("top_camera_percent") >= 99.0 && figure("frames_percent") >= frames_percent,
                "{board}: {row}"
            );
            assert!(row["swing_c"].as_f64().is_some_and(|swing_c| swing_c <= 5.0), "{board}: {row}");
        }
        assert!(
            of("no governor").take(2).all(|row| row["throttled_s"].as_f64() > Some(60.0)),
            "{board} is not tested hard"
        );
    }
}

#[test]
fn every_family_keeps_the_promises_on_the_nominal_model_and_a_few_others() {
    assert_promises_hold("4", "1", 95.0);
}

#[test]
#[ignore = "takes minutes in a debug build"]
fn every_family_keeps_the_promises_at_every_corner() {
    assert_promises_hold("512", "256", 90.0);
}

#[test]
fn it_prints_a_table_draws_a_chart_and_refuses_an_unknown_board() {
    let dir = TempDir::new().unwrap();
    let chart = dir.path().join("chart.svg");
    let output = linewatch(&["simulate", "--scenario", "budget-cut", "--svg", chart.to_str().unwrap()]);
    let table = String::from_utf8(output.stdout).unwrap();
    assert!(
        table.starts_with("Simulated Jetson Orin NX 16 GB") && table.contains("budget-cut    lowest mode"),
        "{table}"
    );
    assert_eq!(std::fs::read_to_string(chart).unwrap().matches("<polyline").count(), 12);
    assert_eq!(linewatch(&["simulate", "--board", "xavier"]).status.code(), Some(2));
}
