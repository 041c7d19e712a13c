//! The map and the registers, from a configuration's text.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::camera::{CameraHealth, CameraState};
use linewatch_core::config::Config;
use linewatch_core::counts::Counts;
use linewatch_core::health::Health;
use linewatch_core::inspection::{Cause, Finding, InspectionResult, Origin, Readiness, Trigger};
use linewatch_core::tags::{self, Level};
use serde_json::json;

use super::frame::Exception;
use super::layout::{NODE_ALARMS, Source};
use super::map::{Map, MapError};
use super::registers::{NO_PLC_HEARTBEAT, Registers, Requests, block_of};

const CAMERA: &str = "[model]\npath = 'builtin:conveyor'\n[[camera]]\nname = 'packer'\nsource = 'builtin:conveyor'\n";
const RULES: &str = "[[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\n\
    [[camera.zone]]\nname = 'table'\npoints = [[0, 0], [1, 0], [1, 1]]\n\
    [[camera.alarm]]\nname = 'stopped'\nrule = 'gate'\nwhen = 'idle'\nfor_s = 30\n\
    [[camera.inspection]]\nname = 'six'\ntrigger = 'modbus'\nexpect = { nut = 6 }\n\
    [[camera.inspection]]\nname = 'cap'\ntrigger = 'command'\nexpect = { nut = 1 }\n";
const SIX: &str = "inspection/packer/six";
const CAP: &str = "inspection/packer/cap";

fn config(rules: &str, modbus: &str) -> Config {
    Config::parse(&format!("{CAMERA}{rules}[modbus]\n{modbus}"), Path::new("/")).unwrap()
}

fn map(rules: &str, modbus: &str) -> Result<Map, MapError> {
    let config = config(rules, modbus);
    Map::new(&config, config.modbus.as_ref().unwrap())
}

fn line(name: &str) -> String {
    format!("[[camera.line]]\nname = '{name}'\npoints = [[0.5, 0], [0.5, 1]]\n")
}

fn addresses(map: &Map) -> BTreeMap<&str, u16> {
    map.blocks().iter().map(|block| (block.name.as_str(), block.address)).collect()
}

fn readings() -> (Health, BTreeMap<String, Counts>) {
    let mut camera =
        CameraHealth { name: "packer".into(), state: CameraState::Streaming, fps: 1.5, ..Default::default() };
    camera.alarms.insert("stopped".into(), Default::default());
    let alarms = ["outbox", "packer/stopped"].map(|name| (name.into(), String::new())).into();
    let mut counts = Counts::default();
    counts.lines.entry("gate".into()).or_default().total.forward = (1 << 32) + 0x0001_0002;
    counts.inspections.extend(["six", "cap"].map(|name| (name.into(), Default::default())));
    counts.zones.entry("table".into()).or_default().total.occupancy = 70_000;
    (Health { cameras: vec![camera], alarms, ..Health::default() }, [("packer".into(), counts)].into())
}

/// The registers of a node that works, and a PLC that knows their map.
struct Rig {
    map: Map,
    registers: Registers,
    now: Duration,
}

impl Rig {
    fn new(modbus: &str) -> Self {
        let mut rig = Self { map: Map::default(), registers: Registers::default(), now: Duration::ZERO };
        rig.configure(RULES, modbus);
        rig.registers.handle_progress(rig.now);
        rig
    }

    fn configure(&mut self, rules: &str, modbus: &str) {
        self.map = map(rules, modbus).unwrap();
        self.registers.configure(self.map.clone(), &config(rules, modbus).modbus.unwrap());
        let (health, counts) = readings();
        self.registers.handle_readings(&health, &counts);
        let ready = |name: &str| Readiness { camera: "packer".into(), inspection: name.into(), obstacle: None };
        self.registers.handle_readiness(&[ready("six"), ready("cap")]);
    }

    fn find(&self, block: &str, field: &str) -> (u16, u16) {
        let block = self.map.blocks().iter().find(|it| it.name == block).unwrap();
        let field = block.fields.iter().find(|it| it.name == field).unwrap();
        (block.address + field.offset, field.format.registers())
    }

    fn read(&self, block: &str, fields: &[&str]) -> Vec<u16> {
        let spans = fields.iter().map(|field| self.find(block, field));
        spans.flat_map(|(address, count)| self.registers.read(self.now, address, count).unwrap()).collect()
    }

    fn write(&mut self, block: &str, field: &str, words: &[u16]) -> Requests {
        self.registers.write(self.now, self.find(block, field).0, words, false).unwrap()
    }

    fn answer(&mut self, trigger: Trigger, cause: Option<Cause>) {
        let finding = cause.map(|cause| Finding::new(cause, ""));
        let result = InspectionResult::new(trigger, finding, None, self.now);
        self.registers.handle_result(self.now, &result);
    }
}

#[test]
fn the_addresses_of_these_names_are_a_promise() {
    let expected = [
        ("node", 0),
        ("inspection/packer/six", 14_710),
        ("inspection/packer/cap", 12_310),
        ("camera/packer", 40_260),
        ("rule/packer/gate", 38_620),
        ("rule/packer/table", 58_020),
        ("alarm/packer/stopped", 43_500),
    ];
    assert_eq!(addresses(&map(RULES, "").unwrap()), expected.into());
}

#[test]
fn a_new_rule_moves_nothing_or_is_refused_with_the_line_that_keeps_the_old_address() {
    let old_rules: String = (0..50).map(|number| line(&format!("old {number}"))).chain([RULES.into()]).collect();
    let mut config = config(&old_rules, "");
    let modbus = config.modbus.clone().unwrap();
    let old = Map::new(&config, &modbus).unwrap();
    let first = config.cameras[0].lines[0].clone();
    config.cameras[0].lines.insert(0, first);
    let mut refusals = 0;
    for number in 0..400 {
        config.cameras[0].lines[0].name = format!("new {number}");
        let mut modbus = modbus.clone();
        let mut new = Map::new(&config, &modbus).unwrap();
        while let Err(MapError::Moved { name, from, .. }) = new.check_follows(&old) {
            assert!(!addresses(&new).values().any(|&address| address == from), "{name} would be misread");
            refusals += 1;
            modbus.addresses.insert(name, from);
            new = Map::new(&config, &modbus).unwrap();
        }
        let now = addresses(&new);
        assert!(addresses(&old).iter().all(|(name, address)| now[name] == *address));
    }
    assert!((1..25).contains(&refusals), "{refusals}");
}

#[test]
fn the_user_places_blocks_and_each_mistake_is_named() {
    let placed = map(RULES, "addresses = { 'rule/packer/gate' = 100, 'camera/packer' = 120 }").unwrap();
    assert_eq!(addresses(&placed)["camera/packer"], 120);
    placed.check_follows(&map(RULES, "").unwrap()).unwrap();
    for (modbus, expected) in [
        ("addresses = { 'packer/gate' = 100 }", "did you mean \"rule/packer/gate\"?"),
        ("addresses = { 'rule/packer/gate' = 99 }", "\"node\" and \"rule/packer/gate\" would share address 99"),
        ("addresses = { 'rule/packer/gate' = 65517 }", "past the last address"),
        ("value = [{ name = 'a', address = 100, type = 'f32' }, { name = 'b', address = 101 }]", "share address 101"),
    ] {
        let error = map(RULES, modbus).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn fields_lie_apart_in_their_blocks_and_name_tags_and_alarms_that_exist() {
    let (health, counts) = readings();
    let readings = tags::read(Level::Diagnostic, &health, &counts);
    for block in map(RULES, "heartbeat_timeout_s = 1\nline_running = true").unwrap().blocks() {
        let mut end = 0;
        for field in &block.fields {
            assert!(end <= field.span().start, "{field:?}");
            end = field.span().end;
            if let Source::Tag(name) = field.source {
                let is_there =
                    |it: &tags::Reading<'_>| it.tag.name == name && block_of(it.owner).as_ref() == Some(&block.name);
                assert!(readings.iter().any(is_there), "{} has no tag {name}", block.name);
            }
        }
        assert!(end <= block.registers.into());
    }
    for alarm in Alarm::ALL {
        assert!(NODE_ALARMS.contains(&alarm.name()), "give the alarm {alarm} a bit");
    }
}

#[test]
fn tags_are_read_in_either_word_order() {
    let rig = Rig::new("");
    assert_eq!(rig.read("rule/packer/gate", &["stale", "forward"]), [0, 1, 2]);
    assert_eq!(rig.read("rule/packer/table", &["occupancy"]), [65_535]);
    assert_eq!(rig.read("camera/packer", &["state", "picture", "fps"]), [1, 1, 0x3fc0, 0]);
    assert_eq!(rig.read("node", &["alarms", "alarm_outbox", "alarm_mqtt", "temperature"]), [2, 1, 0, 0x7fc0, 0]);
    assert_eq!(rig.read("alarm/packer/stopped", &["raised", "state"]), [1, 3]);
    assert_eq!(Rig::new("word_order = 'low_first'").read("rule/packer/gate", &["forward"]), [2, 1]);
}

#[test]
fn a_part_goes_through_the_handshake_and_a_reload() {
    const RESULT: [&str; 6] = ["result_valid", "pass", "result", "cause", "result_part", "latency_ms"];
    let mut rig = Rig::new("");
    assert_eq!(rig.read(SIX, &["ready", "trigger_ack"]), [1, 0]);
    let trigger = rig.write(SIX, "part", &[1, 2, 1, 0]).triggers.remove(0);
    assert_eq!((trigger.part.as_str(), trigger.inspection.as_str()), ("65538", "six"));

    rig.configure(&format!("{}{RULES}", line("new")), "");
    assert_eq!(rig.write(SIX, "part", &[1, 2, 1, 0]), Requests::default());
    rig.answer(Trigger { origin: Origin::Command, ..trigger.clone() }, None);
    assert_eq!(rig.read(SIX, &["trigger_ack", "result_valid"]), [1, 0]);
    rig.now += Duration::from_millis(42);
    rig.answer(trigger, Some(Cause::Count));
    assert_eq!(rig.read(SIX, &RESULT), [1, 0, 2, 1, 1, 2, 42]);
    rig.write(SIX, "trigger", &[0, 1]);
    assert_eq!(rig.read(SIX, &RESULT), [0; 7]);

    // An agent that hangs answers nothing, and the part still gets its result.
    rig.write(SIX, "part", &[0, 3, 1, 0]);
    rig.now += Duration::from_secs(1);
    assert_eq!(rig.read(SIX, &RESULT), [1, 0, 3, 100, 0, 3, 300]);
    assert_eq!(rig.read(SIX, &["ready", "not_ready_cause"]), [0, Cause::WorkerDown.code()]);
}

#[test]
fn a_pass_that_reaches_the_registers_after_its_deadline_is_no_result() {
    for (late_ms, cause, expected, lost) in
        [(0, None, [1, 1, 0], 0), (1, None, [0, 3, 100], 1), (1, Some(Cause::Count), [0, 2, 1], 0)]
    {
        let mut rig = Rig::new("results = ['packer/cap']");
        let trigger = rig.write(SIX, "trigger", &[1]).triggers.remove(0);
        rig.now += Duration::from_millis(200 + late_ms);
        rig.answer(Trigger { inspection: "cap".into(), origin: Origin::Command, ..trigger.clone() }, cause);
        rig.answer(trigger, cause);
        for block in [SIX, CAP] {
            assert_eq!(rig.read(block, &["pass", "result", "cause"]), expected, "{block}");
        }
        assert_eq!(rig.registers.take_lost(), 2 * lost);
    }
}

#[test]
fn a_plc_collects_the_results_of_another_trigger_only_if_that_is_configured() {
    let trigger = |part: &str| Trigger {
        camera: "packer".into(),
        inspection: "cap".into(),
        part: part.into(),
        origin: Origin::Command,
        token: 0,
        at: Duration::ZERO,
        context: None,
    };
    let mut rig = Rig::new("");
    (0..10).for_each(|_| rig.answer(trigger("7"), None));
    assert_eq!((rig.registers.take_lost(), rig.read(CAP, &["ready"])), (0, vec![1]));
    rig.configure(RULES, "results = ['packer/cap']");
    (0..10).for_each(|_| rig.answer(trigger("7"), None));
    assert_eq!(rig.read(CAP, &["ready", "pass", "result_part", "overrun", "lost"]), [0, 1, 0, 7, 1, 2]);
    assert_eq!(rig.registers.overruns(rig.now).collect::<Vec<_>>(), [CAP]);
    assert_eq!([rig.registers.take_lost(), rig.registers.take_lost()], [2, 0]);
}

#[test]
fn nothing_can_be_written_but_what_is_configured() {
    let mut rig = Rig::new("");
    let (part, _) = rig.find(SIX, "part");
    let writable: Vec<_> = (0..=u16::MAX).filter(|&at| rig.registers.write(rig.now, at, &[0], false).is_ok()).collect();
    assert_eq!(writable, [part, part + 1, part + 2, part + 3]);
    assert_eq!(rig.registers.write(rig.now, part, &[0], true), Err(Exception::Address));
    assert_eq!(rig.registers.write(rig.now, part, &[0, 9, 1, 2], false), Err(Exception::Value));
    assert_eq!(rig.registers.write(rig.now, part, &[0, 9, 1, 0, 0], false), Err(Exception::Address));
    assert_eq!(rig.read(SIX, &["part", "trigger_ack"]), [0, 0, 0]);
    assert_eq!(rig.registers.write(rig.now, part + 2, &[1], true).unwrap().triggers.len(), 1);
    assert_eq!(rig.registers.read(rig.now, 99, 2), Err(Exception::Address));
}

#[test]
fn values_of_each_type_become_context() {
    let mut rig = Rig::new(
        "value = [{ name = 'batch', address = 100, type = 'text', length = 5 },\
         { name = 'weight', address = 103, type = 'i16', decimals = 1 },\
         { name = 'speed', address = 104, type = 'f32' }, { name = 'order', address = 106, type = 'u32' }]",
    );
    let context = |rig: &mut Rig, block, words: &[u16]| json!(rig.write(block, "value", words).context);
    let all = [0x4131, 0x3700, 0x5858, (-125_i16).cast_unsigned(), 0x3dcc, 0xcccd, 1, 0];
    assert_eq!(
        context(&mut rig, "value/batch", &all),
        json!({"batch": "A17", "weight": -12.5, "speed": 0.1, "order": 65536})
    );
    assert_eq!(context(&mut rig, "value/batch", &[0x4200]), json!({"batch": "B"}));
    assert_eq!(context(&mut rig, "value/order", &[2]), json!({}));
    assert_eq!(context(&mut rig, "value/speed", &[0x7fc0, 0]), json!({"speed": null}));
}

#[test]
fn a_plc_whose_heartbeat_stops_gets_no_ready_and_silences_no_alarm() {
    let mut rig = Rig::new("heartbeat_timeout_s = 0.5\nline_running = true");
    assert_eq!(rig.read(SIX, &["ready", "not_ready_cause"]), [0, NO_PLC_HEARTBEAT]);
    rig.write(SIX, "plc_heartbeat", &[1]);
    assert!(rig.registers.is_line_running(rig.now));
    rig.write("node", "plc_heartbeat", &[1, 0]);
    assert_eq!((rig.read(SIX, &["ready"]), rig.registers.is_line_running(rig.now)), (vec![1], false));
    rig.now += Duration::from_millis(500);
    rig.write("node", "plc_heartbeat", &[1, 0]);
    assert_eq!((rig.read(SIX, &["ready"]), rig.registers.is_line_running(rig.now)), (vec![0], true));
}
