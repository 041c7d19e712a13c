//! A stand-in PLC on pymodbus runs parts whose truth is known, while everything around it fails.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use linewatch_tests::appliance::Signal;
use linewatch_tests::cell::{Cell, CellOptions};
use linewatch_tests::disk::{DiskFault, FaultyDisk};
use linewatch_tests::files::repository;
use linewatch_tests::process::python_with;
use linewatch_tests::wait;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::rig::{connect, map_of};
use super::station::{Exposure, Station};

/// How many parts find the camera down.
const PARTS_WITHOUT_CAMERA: usize = 3;

#[derive(Debug, Clone, Copy)]
enum Fault {
    WorkerKilled,
    CameraLost,
    Reload,
    DiskStalled,
}

const FAULTS: [Fault; 4] = [Fault::WorkerKilled, Fault::CameraLost, Fault::Reload, Fault::DiskStalled];

struct Line {
    cell: Cell,
    station: Station,
    disk: FaultyDisk,
    config: String,
    /// The parts from one fault to the next.
    spacing: usize,
}

impl Line {
    fn start(exposure: Exposure, port: u16, spacing: usize) -> Self {
        let station = Station::start(exposure);
        let (camera, delay_ms) = match exposure {
            // The delay covers the way from the camera to the node, also on a machine that is busy with other tests.
            Exposure::FreeRunning => ("fps = 1", 120),
            Exposure::FramePerPart => ("frame_per_part = true", 0),
        };
        let config = format!(
            "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n\
             [modbus]\nlisten = '127.0.0.1:{port}'\nheartbeat_timeout_s = 5\n\
             [[camera]]\nname = 'station'\nsource = '{}'\nfrozen_alarm_s = 0\n{camera}\n\
             [[camera.inspection]]\nname = 'tray'\ntrigger = 'modbus'\nexpect = {{ defective = 0 }}\n\
             deadline_ms = 1000\ndelay_ms = {delay_ms}\n",
            station.url
        );
        let dir = TempDir::new().unwrap();
        let disk = FaultyDisk::new(dir.path());
        let options =
            CellOptions { topics: "linewatch/+/events", environment: &disk.environment(), ..Default::default() };
        Self { cell: Cell::start_in(dir, &config, &options), station, disk, config, spacing }
    }

    /// Faults begin and end while a part is waiting for its result.
    fn disturb(&self, part: usize) {
        let Some(round) = (part / self.spacing).checked_sub(1) else { return };
        match (FAULTS[round % FAULTS.len()], part % self.spacing) {
            (Fault::WorkerKilled, 0) => self.cell.app.signal_worker(Signal::KILL),
            (Fault::CameraLost, 0) => self.station.set_down(true),
            (Fault::CameraLost, PARTS_WITHOUT_CAMERA) => self.station.set_down(false),
            (Fault::Reload, 0) => {
                let rule = format!("[[camera.line]]\nname = 'line {round}'\npoints = [[0.5, 0], [0.5, 1]]\n");
                self.cell.rewrite(&format!("{}{rule}", self.config));
                self.cell.app.signal(Signal::HUP);
            }
            (Fault::DiskStalled, 0) => self.disk.begin(DiskFault::Stalled),
            (Fault::DiskStalled, step) if step == self.spacing - 1 => self.disk.end(DiskFault::Stalled),
            _ => {}
        }
    }
}

fn run_parts(exposure: Exposure, parts: usize, spacing: usize) {
    let Some(mut python) = python_with("pymodbus") else { return };
    let port = wait::free_port();
    let line = Line::start(exposure, port, spacing);
    drop(connect(port));
    let rows = map_of(&line.cell.app).into_iter().filter(|row| row.block == "inspection/station/tray");
    let addresses: serde_json::Map<_, _> = rows.map(|row| (row.field, row.address.into())).collect();
    python.arg(repository().join("tests/agent/plc/plc.py")).args([
        port.to_string(),
        parts.to_string(),
        json!(addresses).to_string(),
    ]);
    let mut plc = python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut to_plc = plc.stdin.take().unwrap();

    let mut random = fastrand::Rng::with_seed(1);
    let mut is_defective = Vec::new();
    let mut results = Vec::new();
    for message in BufReader::new(plc.stdout.take().unwrap()).lines() {
        let message: Value = serde_json::from_str(&message.unwrap()).unwrap();
        match message["step"].as_str().unwrap() {
            "wanted" => {
                is_defective.push(random.bool());
                line.station.place(is_defective[results.len()], &mut random);
                writeln!(to_plc, "placed").unwrap();
            }
            "triggered" => {
                if exposure == Exposure::FramePerPart {
                    line.station.expose();
                }
                line.disturb(results.len());
            }
            _ => {
                assert_eq!(message["part"], results.len(), "a result has another part's number");
                results.push(["", "pass", "fail", "no_result"][message["result"].as_u64().unwrap() as usize]);
            }
        }
    }
    assert!(plc.wait().unwrap().success());
    assert_eq!(results.len(), parts);

    let mut events = wait::until("each part's event", || {
        let mut events = line.cell.events("inspection");
        events.sort_by_key(|event| event["seq"].as_u64());
        events.dedup_by_key(|event| event["seq"].as_u64());
        (events.len() >= parts).then_some(events)
    });
    events.sort_by_key(|event| event["part"].as_str().unwrap().parse::<usize>().unwrap());
    assert_eq!(events.len(), parts);
    for (part, (&result, event)) in results.iter().zip(&events).enumerate() {
        let truth = if is_defective[part] { "fail" } else { "pass" };
        assert_eq!(event["part"], part.to_string());
        assert!(result == "no_result" || (result == truth && event["result"] == truth), "it should {truth}: {event}");
    }
    let count = |wanted| results.iter().filter(|&&result| result == wanted).count();
    let figures = json!({"pass": count("pass"), "fail": count("fail"), "no_result": count("no_result")});
    println!("\nFIGURES {}", json!({"parts": figures, "faults": parts / spacing - 1}));
    assert!(count("no_result") >= PARTS_WITHOUT_CAMERA && count("no_result") < parts / 2, "{results:?}");
    let stalled = &results[FAULTS.len() * spacing..][..spacing];
    assert!(stalled.iter().filter(|&&result| result != "no_result").count() > spacing / 2, "{stalled:?}");
    assert!(!line.cell.events("worker_restarted").is_empty() && !line.cell.events("config_applied").is_empty());
}

#[test]
fn each_part_gets_its_own_result_through_every_fault_from_a_camera_that_streams() {
    run_parts(Exposure::FreeRunning, 50, 10);
}

#[test]
#[ignore = "takes a quarter of an hour"]
fn soak_10_000_parts_from_one_frame_per_part() {
    run_parts(Exposure::FramePerPart, 10_000, 250);
}

#[test]
#[ignore = "takes 40 minutes"]
fn soak_10_000_parts_from_a_camera_that_streams() {
    run_parts(Exposure::FreeRunning, 10_000, 250);
}
