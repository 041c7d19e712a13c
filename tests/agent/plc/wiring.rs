//! Outputs and inputs on an I/O block. Real GPIO lines are tested in `hil/`.

use std::process::Command;
use std::time::{Duration, Instant};

use linewatch_tests::appliance::{Appliance, Signal};
use linewatch_tests::cell::{Cell, CellOptions, mentions};
use linewatch_tests::files::program;
use linewatch_tests::process::succeed;
use linewatch_tests::wait;
use serde_json::json;
use tempfile::TempDir;

use super::block::Block;
use super::rig::{BAD, BELT, GOOD, Plc, percentiles};

const DELAY: Duration = Duration::from_secs(2);
/// A pulse that is late by half of this is left out, and a loaded machine must not cause that.
const PULSE: Duration = Duration::from_millis(600);

fn output(coil: usize, settings: &str) -> String {
    format!("[[output]]\nname = 'output {coil}'\nblock = 'cabinet'\ncoil = {coil}\n{settings}\n")
}

fn config(block: &Block, port: u16, wiring: &[String]) -> String {
    format!("{BELT}[modbus]\nlisten = '127.0.0.1:{port}'\n{}{}", block.table, wiring.concat())
}

#[test]
fn pulses_follow_their_triggers_with_several_parts_under_way_through_a_reload() {
    let block = Block::start();
    let port = wait::free_port();
    let timing = format!("delay_ms = {}\npulse_ms = {}", DELAY.as_millis(), PULSE.as_millis());
    let wiring = [
        output(0, &format!("when = 'pass'\nof = 'belt/good'\n{timing}")),
        output(1, &format!("when = 'reject'\nof = 'belt/bad'\n{timing}")),
        output(2, &format!("when = 'pass'\nof = 'belt/bad'\n{timing}")),
        output(3, "when = 'crossing'\nof = 'belt/gate'"),
    ];
    let config = config(&block, port, &wiring);
    let cell = Cell::start(&config);
    let mut plc = Plc::connect(&cell.app, port);
    plc.wait_for(GOOD, "ready", 1);
    let mut triggers = Vec::new();
    for part in 0..3 {
        triggers.push([GOOD, BAD].map(|inspection| plc.inspect(inspection, part).triggered));
        std::thread::sleep(PULSE * 3 / 2);
    }
    cell.reload(&config.replace("fps = 10", "fps = 12"));
    for coil in [0, 1] {
        let rises = wait::until("three pulses", || Some(block.rises(coil)).filter(|rises| rises.len() == 3));
        for (rise, triggered) in rises.iter().zip(&triggers) {
            assert!((DELAY..DELAY + PULSE).contains(&(*rise - triggered[coil])));
        }
        block.wait_for_coil(coil, false);
    }
    assert_eq!((block.coil(2), block.rises(2).len()), (Some(false), 0));
    assert!(block.rises(3).len() >= 3);
}

#[test]
fn outputs_are_safe_at_the_start_and_after_a_lost_camera_a_stop_or_a_crash() {
    let block = Block::start();
    let wiring = [
        output(0, "when = 'ready'\nof = 'belt/good'"),
        output(1, "when = 'reject'\nof = 'belt/good'\nsafe = 'on'"),
        output(2, "when = 'alarm'\nof = 'configuration'\nsafe = 'on'\nactive_low = true"),
    ];
    let config = config(&block, wait::free_port(), &wiring);
    let runtime = TempDir::new().unwrap();
    let environment = [("RUNTIME_DIRECTORY", runtime.path().to_str().unwrap())];
    let mut app = Appliance::start_in(TempDir::new().unwrap(), &config, &environment);
    let coils = || [0, 1, 2].map(|coil| block.coil(coil));
    let wait_for =
        |levels: [bool; 3]| wait::until(&format!("{levels:?}"), || (coils() == levels.map(Some)).then_some(()));
    let working = [true, false, true];
    let safe = [false, true, false];
    wait_for(working);
    assert!(block.rises(1)[0] < block.rises(0)[0], "the gate was not open until the node was ready");

    app.rewrite(
        &config.replace("source = 'builtin:conveyor'", "source = 'gst:videotestsrc pattern=black is-live=true'"),
    );
    app.signal(Signal::HUP);
    wait_for([false, true, true]);
    app.rewrite(&config);
    app.signal(Signal::HUP);
    wait_for(working);
    assert!(app.stop().success());
    assert_eq!(coils(), safe.map(Some));

    app.start_again();
    wait_for(working);
    app.rewrite("broken");
    app.signal(Signal::HUP);
    wait_for([true, false, false]);
    app.kill();
    // As `linewatch.service` does.
    succeed(
        Command::new(program("linewatch"))
            .args(["outputs", "safe", "--record"])
            .arg(runtime.path().join("outputs.json")),
    );
    assert_eq!(coils(), safe.map(Some));
}

#[test]
fn a_bouncing_input_is_one_trigger_and_dead_wires_are_reported_and_delay_no_result() {
    let block = Block::start();
    let port = wait::free_port();
    let inputs = "[[input]]\nname = 'eye'\nblock = 'cabinet'\ncontact = 4\n\
        [[output]]\nname = 'lamp'\ngpio = 'NO SUCH LINE'\nwhen = 'pass'\nof = 'belt/good'\n";
    let wiring = [inputs.into(), output(0, "when = 'ready'\nof = 'belt/bad'"), output(9, "when = 'alarm'")];
    let by_eye = "'bad'\ntrigger = { gpio = 'eye', debounce_ms = 1000 }";
    let config = config(&block, port, &wiring).replace("'bad'\ntrigger = 'modbus'", by_eye);
    let cell = Cell::start_in(TempDir::new().unwrap(), &config, &CellOptions::default());
    let mut plc = Plc::connect(&cell.app, port);
    block.wait_for_coil(0, true);
    cell.health(|health| {
        ["GPIO line \"NO SUCH LINE\": ", "output \"output 9\": it refuses with exception 2"]
            .iter()
            .all(|words| mentions(&health["alarms"]["io"], words))
    });

    [true, false, true, false, true].into_iter().for_each(|level| block.set_input(4, level));
    let event = cell.event("inspection");
    assert_eq!((&event["part"], &event["result"]), (&json!("1"), &json!("fail")));
    cell.health(|health| health["dropped"]["bounces"] == 4);

    block.set_silent(true);
    cell.health(|health| mentions(&health["alarms"]["io"], "did not answer"));
    plc.wait_for(BAD, "ready", 0);
    cell.health(|health| {
        let inspection = &health["inspections"][1];
        inspection["ready"] == false && mentions(&inspection["reason"], "input cannot be read")
    });
    assert_eq!(plc.inspect(GOOD, 1).result, 1);
    cell.health(|health| health["dropped"]["pulses"] == 1);
    block.set_silent(false);
    plc.wait_for(BAD, "ready", 1);
    assert_eq!(cell.events("inspection").iter().filter(|event| event["rule"] == "bad").count(), 1);
}

/// The time is taken before the trigger is sent and after the block has read the write, so it is an upper bound.
#[test]
#[ignore = "needs an idle machine"]
fn timed_outputs_are_within_5_ms_of_their_due_time() {
    const PARTS: u16 = 1000;
    let block = Block::start();
    let port = wait::free_port();
    let wiring =
        [output(0, &format!("when = 'reject'\nof = 'belt/bad'\ndelay_ms = {}\npulse_ms = 20", DELAY.as_millis()))];
    let app = Appliance::start(&config(&block, port, &wiring));
    let mut plc = Plc::connect(&app, port);
    plc.wait_for(BAD, "ready", 1);
    let due: Vec<Instant> = (0..PARTS)
        .map(|part| {
            std::thread::sleep(Duration::from_millis(fastrand::u64(30..40)));
            let triggered = Instant::now();
            plc.trigger(BAD, part);
            triggered + DELAY
        })
        .collect();
    std::thread::sleep(DELAY + Duration::from_secs(1));
    let rises = block.rises(0);
    // A pulse that was left out gets the time of the next, which is late enough.
    let lateness_ms = due.iter().map(|due| match rises.iter().find(|rise| *rise >= due) {
        Some(rise) => (*rise - *due).as_secs_f64() * 1e3,
        None => f64::INFINITY,
    });
    let [p50, p99, max] = percentiles(lateness_ms.collect());
    let figures = json!({"parts": PARTS, "pulses": rises.len(), "p50": p50, "p99": p99, "max": max});
    println!("\nFIGURES {}", json!({"output_lateness_ms": figures}));
    assert!(p99 < 5.0);
}
