//! The Modbus server, with good clients and bad ones.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;

use linewatch_tests::appliance::write_config;
use linewatch_tests::cell::{Cell, mentions};
use linewatch_tests::files::{program, skip};
use linewatch_tests::process::{sole_error, succeed};
use linewatch_tests::wait;
use serde_json::json;
use tempfile::TempDir;

use super::rig::{BAD, BELT, GOOD, Plc, Row, connect, map_of, print_map};

fn config(port: u16, modbus: &str) -> String {
    format!("{BELT}[modbus]\nlisten = '127.0.0.1:{port}'\n{modbus}\n")
}

fn start(modbus: &str) -> (Cell, Plc, u16) {
    let port = wait::free_port();
    let cell = Cell::start(&config(port, modbus));
    let mut plc = Plc::connect(&cell.app, port);
    plc.wait_for(GOOD, "ready", 1);
    (cell, plc, port)
}

fn is_closed(mut stream: TcpStream) -> bool {
    match stream.read(&mut [0; 16]) {
        Ok(bytes) => bytes == 0,
        Err(error) => error.kind() == std::io::ErrorKind::ConnectionReset,
    }
}

/// Reads a row as its printed type says, or writes it.
fn mbpoll(port: u16, row: &Row, written: Option<&str>) -> String {
    let table = match row.kind.as_str() {
        "bit" => "0",
        "u32" | "i32" => "4:int",
        "f32" => "4:float",
        _ => "4",
    };
    let mut command = Command::new("mbpoll");
    command.args(["-0", "-1", "-B", "-o", "10", "-t", table, "-p", &port.to_string(), "-r", &row.address.to_string()]);
    let output = succeed(command.arg("127.0.0.1").args(written));
    let value = output.split_once(&format!("[{}]:", row.address)).and_then(|(_, rest)| rest.split_whitespace().next());
    value.unwrap_or_default().into()
}

#[test]
fn mbpoll_reads_the_map_as_printed_and_a_new_rule_moves_nothing() {
    if Command::new("mbpoll").arg("-V").output().is_err() {
        return skip("mbpoll is not installed");
    }
    let modbus = "value = [{ name = 'weight', address = 100, type = 'f32' }]";
    let (cell, mut plc, port) = start(modbus);
    let before = map_of(&cell.app);
    let new_rule = "[[camera.line]]\nname = 'first'\npoints = [[0.2, 0], [0.2, 1]]\n[[camera.line]]";
    cell.reload(&config(port, modbus).replace("[[camera.line]]", new_rule));
    cell.event("config_applied");
    plc.map = map_of(&cell.app);
    assert!(plc.map.len() > before.len() && before.iter().all(|row| plc.map.contains(row)));

    let table = print_map(&cell.app, &[]);
    for row in &plc.map {
        let printed = [&row.address.to_string(), &row.block, &row.field, &row.kind];
        assert!(table.lines().any(|line| line.split_whitespace().take(4).eq(printed)), "{row:?}");
        assert!(mbpoll(port, row, None).parse::<f64>().is_ok(), "{row:?}");
    }
    let read = |plc: &Plc, block, field| mbpoll(port, plc.row(block, field), None).parse::<f64>().unwrap();
    let counted = cell.counted("belt", 3);
    wait::until("the total", || (read(&plc, "rule/belt/gate", "forward") >= counted as f64).then_some(()));
    cell.counted("belt", read(&plc, "rule/belt/gate", "forward") as u64);
    assert_eq!(read(&plc, "camera/belt", "state"), 1.0);
    assert!((0.1..20.0).contains(&read(&plc, "camera/belt", "fps")));

    mbpoll(port, plc.row("value/weight", "value"), Some("12.5"));
    mbpoll(port, plc.row(BAD, "part"), Some("70000"));
    mbpoll(port, plc.row(BAD, "trigger"), Some("1"));
    plc.wait_for(BAD, "result_valid", 1);
    assert_eq!(
        ["result_part", "pass", "result", "cause"].map(|field| read(&plc, BAD, field)),
        [70_000.0, 0.0, 2.0, 1.0]
    );
    let event = cell.event("inspection");
    assert_eq!((&event["part"], &event["context"]), (&json!("70000"), &json!({"weight": 12.5})));
    plc.wait_for(BAD, "failed", 1);
}

#[test]
fn a_map_whose_blocks_overlap_is_a_mistake_in_the_file() {
    let folder = TempDir::new().unwrap();
    let file = write_config(folder.path(), &config(1502, "value = [{ name = 'batch', address = 99 }]"));
    for command in [["check", "--file-only"], ["modbus", "map"]] {
        let output = Command::new(program("linewatch")).args(command).arg("--config").arg(&file).output().unwrap();
        assert!(sole_error(&output, 2).contains("would share address 99"), "{command:?}");
    }
    let mut doctor = Command::new(program("linewatch"));
    let output = doctor.args(["doctor", "--config"]).arg(&file).env("XDG_CACHE_HOME", folder.path()).output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(!output.status.success() && report.contains("FAIL  configuration: modbus: "), "{report}");
}

#[test]
fn bad_frames_and_crowds_are_answered_and_counted_while_parts_pass() {
    let (cell, mut plc, port) = start("");
    assert_eq!(plc.exchange(&[3, 0x13, 0x88, 0, 1]), [0x83, 2]);
    assert_eq!(plc.exchange(&[6, 0, 0, 0, 1]), [0x86, 2]);
    assert_eq!(plc.exchange(&[3, 0, 0, 0, 126]), [0x83, 3]);
    assert_eq!(plc.exchange(&[99]), [99 | 0x80, 1]);

    let damaged: [&[u8]; 4] =
        [b"GET / HTTP/1.1\r\n\r\n", &[0, 1, 0, 0, 0xff, 0xff, 1], &[0; 7], &[0, 1, 0, 0, 0, 6, 1, 3]];
    let senders = damaged.map(|frame| {
        let mut stream = connect(port);
        stream.write_all(frame).unwrap();
        stream
    });
    assert_eq!(plc.inspect(GOOD, 1).result, 1);
    assert!(senders.into_iter().all(is_closed));

    // One client asks without ever reading, and forty ask nothing.
    let mut flood = connect(port);
    let flooding =
        std::thread::spawn(move || while flood.write_all(&[0, 1, 0, 0, 0, 6, 1, 3, 0, 0, 0, 100]).is_ok() {});
    let mut crowd: Vec<_> = (0..40).map(|_| connect(port)).collect();
    assert_eq!(plc.inspect(GOOD, 2).result, 1);
    assert!(crowd.drain(..25).all(is_closed));
    assert_eq!(Plc::connect(&cell.app, port).inspect(GOOD, 3).result, 1);
    flooding.join().unwrap();
    let health = cell.health(|health| health["dropped"]["modbus_connections"].as_u64() >= Some(30));
    assert_eq!(health["dropped"]["modbus_requests"], 4);
    cell.app.wait_for_log("a request was refused: illegal address");
}

#[test]
fn a_taken_port_is_an_alarm_and_idle_or_unlisted_clients_are_closed() {
    let port = wait::free_port();
    let squatter = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).unwrap();
    let cell = Cell::start(&config(port, "idle_timeout_s = 1"));
    cell.health(|health| mentions(&health["alarms"]["modbus"], "Modbus cannot be served"));
    drop(squatter);
    cell.seen.wait_for_json("/events", |event| event["kind"] == "alarm_cleared" && event["alarm"] == "modbus");
    assert!(is_closed(connect(port)));

    cell.reload(&config(port, "clients = ['127.0.0.2']"));
    cell.event("config_applied");
    let mut unlisted = connect(port);
    // The node may have hung up already.
    let _ = unlisted.write_all(&[0, 1, 0, 0, 0, 6, 1, 3, 0, 0, 0, 1]);
    assert!(is_closed(unlisted));

    cell.reload(&BELT.replace("'modbus'", "'command'"));
    wait::until("the port to close", || TcpStream::connect((Ipv4Addr::LOCALHOST, port)).err());
}

#[test]
fn triggers_faster_than_frames_that_are_never_acknowledged_each_get_one_result() {
    let (cell, mut plc, _) = start("");
    (1..=12).for_each(|part| plc.trigger(GOOD, part));
    wait::until("twelve results", || (cell.events("inspection").len() == 12).then_some(()));
    assert_eq!(["ready", "overrun", "lost"].map(|field| plc.read(GOOD, field)), [0, 1, 4]);
    cell.health(|health| {
        mentions(&health["alarms"]["modbus"], "does not acknowledge") && health["dropped"]["plc_results"] == 4
    });
    assert_eq!(plc.inspect(BAD, 1).result, 2);

    let events = cell.events("inspection");
    for part in 1..=8 {
        let event = events.iter().find(|event| event["part"] == part.to_string().as_str()).unwrap();
        assert_eq!(plc.collect(GOOD, part).0, if event["result"] == "pass" { 1 } else { 3 });
    }
    assert_eq!(["result_valid", "overrun"].map(|field| plc.read(GOOD, field)), [0, 0]);
    cell.seen.wait_for_json("/events", |event| event["kind"] == "alarm_cleared" && event["alarm"] == "modbus");
}

#[test]
fn a_result_has_the_values_of_its_own_trigger() {
    let port = wait::free_port();
    let config = config(port, "value = [{ name = 'weight', address = 100 }]");
    let cell = Cell::start(&config.replace("deadline_ms = 1500", "deadline_ms = 2500\ndelay_ms = 1000"));
    let mut plc = Plc::connect(&cell.app, port);
    plc.wait_for(GOOD, "ready", 1);
    for part in 1..=3 {
        plc.write("value/weight", "value", &[100 + part]);
        plc.trigger(GOOD, part);
    }
    for part in 1..=3 {
        let event = cell.seen.wait_for_json("/events", |event| event["part"] == part.to_string().as_str());
        assert_eq!(event["context"], json!({"weight": 100 + part}));
    }
    cell.seen.wait_for_json("/events", |event| event["kind"] == "line_crossed" && event["context"]["weight"] == 103);
}

#[test]
fn line_running_keeps_an_idle_alarm_quiet() {
    let port = wait::free_port();
    // Nothing on the belt ever goes backward.
    let idle = "[[camera.line]]\nname = 'back'\npoints = [[0.3, 0], [0.3, 1]]\ndirection = 'backward'\n\
        [[camera.alarm]]\nname = 'stopped'\nrule = 'back'\nwhen = 'idle'\nfor_s = 1\n[modbus]";
    let cell = Cell::start(&config(port, "line_running = true").replace("[modbus]", idle));
    let mut plc = Plc::connect(&cell.app, port);
    plc.wait_for("alarm/belt/stopped", "raised", 1);
    plc.write("node", "line_running", &[0]);
    plc.wait_for("alarm/belt/stopped", "raised", 0);
    let heartbeat = plc.read("node", "heartbeat");
    wait::until("two seconds of heartbeat", || {
        assert_eq!(plc.read("alarm/belt/stopped", "raised"), 0);
        (plc.read("node", "heartbeat") >= heartbeat + 8).then_some(())
    });
    plc.write("node", "line_running", &[1]);
    plc.wait_for("alarm/belt/stopped", "raised", 1);
}
