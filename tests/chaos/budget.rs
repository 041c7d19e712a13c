//! The conveyor on a board whose draw follows the frame rate, under a power budget that falls until frames are shed.

use std::thread::sleep;
use std::time::Duration;

use linewatch_tests::appliance::NODE;
use linewatch_tests::cell::{Cell, CellOptions, time};
use linewatch_tests::jetson::Jetson;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::audit;
use crate::camera::{Camera, FPS};
use crate::clock::now_s;

const IDLE_W: f64 = 6.0;
const JOULES_PER_FRAME: f64 = 1.0;

#[test]
#[ignore = "takes two minutes"]
fn under_a_falling_power_budget_every_part_is_counted_or_lies_in_a_gap() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    let camera = Camera::start(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
    let config = format!(
        "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n[[camera]]\nname = 'belt'\nsource = '{}'\nfps = {FPS}\n\
         [[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\n",
        camera.url
    );
    let mut cell =
        Cell::start_in(dir, &config, &CellOptions { mqtt: "commands = ['set_budget']", ..Default::default() });
    cell.counted("belt", 3);
    let began_s = now_s();
    let mut lowest_fps = FPS;
    for budget_w in [20.0, 13.0, 10.5, 9.0, 8.0, 7.0, 5.5, 20.0] {
        let command = json!({"command": "set_budget", "budget_w": budget_w});
        assert_eq!(cell.seen.command(NODE, &now_s().to_string(), command)["ok"], true);
        let mut belt = Value::Null;
        for _ in 0..60 {
            belt = cell.seen.messages("/health").last().unwrap().json()["cameras"][0].take();
            let fps = belt["target_fps"].as_f64().unwrap();
            board.rails("1-0040", &[("VDD_IN", ((IDLE_W + fps * JOULES_PER_FRAME) * 1000.0) as u32)]);
            lowest_fps = lowest_fps.min(fps);
            sleep(Duration::from_millis(250));
        }
        println!("{budget_w} W: {} fps are allowed, and {} needed", belt["target_fps"], belt["needed_fps"]);
    }
    let run = began_s..now_s();
    sleep(Duration::from_secs(2));
    assert!(cell.app.stop().success());
    // The broker may still be passing on what it has accepted.
    sleep(Duration::from_secs(1));

    let seconds = |value: &Value| time(value).unix_ms() as f64 / 1000.0;
    let gaps = cell.events("coverage_gap");
    for gap in &gaps {
        println!("{:.1} s to {:.1}: {}", seconds(&gap["from"]) - began_s, seconds(&gap["to"]) - began_s, gap["reason"]);
    }
    let gaps: Vec<_> = gaps.iter().map(|gap| seconds(&gap["from"])..seconds(&gap["to"])).collect();
    let (forward, backward): (Vec<_>, Vec<_>) =
        cell.events("line_crossed").into_iter().partition(|event| event["direction"] == "forward");
    let mut counted: Vec<_> = forward.iter().map(|event| seconds(&event["time"])).collect();
    counted.sort_by(f64::total_cmp);
    // A part from before the first frame would take the event of the next one.
    let parts: Vec<_> = camera.crossings_s().into_iter().filter(|part| *part > counted[0] - 0.5).collect();
    let mut crossings = audit::match_crossings(&parts, &counted, &gaps);
    crossings.missed.retain(|part| run.contains(part));
    for missed in &crossings.missed {
        let near = |times: &[f64]| {
            let offsets = times.iter().map(|time| time - missed).filter(|offset| offset.abs() < 3.0);
            offsets.map(|offset| format!("{offset:.2}")).collect::<Vec<_>>().join(" ")
        };
        println!(
            "around {:.1} s, parts came at {} and were counted at {}",
            missed - began_s,
            near(&parts),
            near(&counted)
        );
    }
    println!("of {} parts, {} were covered and {} counted", parts.len(), crossings.covered, crossings.counted);
    assert!(crossings.missed.is_empty() && crossings.surplus.is_empty(), "from {began_s}: {crossings:?}");
    assert!(backward.iter().all(|event| audit::is_in_a_gap(seconds(&event["time"]), &gaps)), "{backward:?}");
    assert!(lowest_fps < 1.0 && crossings.covered > parts.len() / 3);
}
