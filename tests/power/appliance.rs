//! The whole appliance on a board tree, with and without the watchdog.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use linewatch_core::time::Timestamp;
use linewatch_tests::appliance::{NODE, Signal, write_config};
use linewatch_tests::cell::{Cell, CellOptions};
use linewatch_tests::jetson::{GPU_MAX, Jetson, MODE_STATUS, TOP_HZ, linewatch};
use linewatch_tests::wait;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::watchdog::Watchdog;

const MODEL: &str = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n";
const COMMANDS: &str = "commands = ['set_budget', 'set_power_mode', 'pause', 'reboot']";
const CAMERAS: &str = "[[camera]]\nname = 'gate'\nsource = 'builtin:conveyor'\nfps = 1\npriority = 2\nmin_fps = 0\n\
    [[camera]]\nname = 'yard'\nsource = 'builtin:conveyor'\nfps = 4\nmin_fps = 0\n";

pub struct Rig {
    pub cell: Cell,
}

impl Rig {
    pub fn start(dir: TempDir, config: &str, environment: &[(&str, &str)], topics: &str) -> Self {
        let options = CellOptions { topics, mqtt: COMMANDS, health_interval_s: 1.0, environment, program: None };
        Self { cell: Cell::start_in(dir, config, &options) }
    }

    fn with_two_cameras(dir: TempDir) -> Self {
        let rig = Self::start(dir, &format!("{MODEL}{CAMERAS}[power]\nmax_temp_c = 80\n"), &[], "linewatch/#");
        rig.health(|health| {
            health["board"]["joules_per_frame"].is_number() && health["cameras"][1]["frames"].as_u64() > Some(8)
        });
        rig
    }

    /// The next health message that passes `test`.
    #[track_caller]
    pub fn health(&self, test: impl Fn(&Value) -> bool) -> Value {
        let now = Timestamp::now().to_string();
        self.cell.health(|health| health["time"].as_str() > Some(&now) && test(health))
    }

    /// It listens for the reply itself, since a rig under full load hears only health.
    pub fn reply_to(&self, command: Value) -> Value {
        let replies = self.cell.broker.subscribe("linewatch/+/command/reply");
        replies.command(NODE, &fastrand::u64(..).to_string(), command)
    }
}

#[test]
fn with_an_agent_heat_lowers_the_clock_and_stops_inference_and_cooling_restores_both() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    // A GPU with no load to show gives the governor no reason to economise.
    board.put("sys/class/devfreq/17000000.gpu/device/load", 0);
    let _watchdog = Watchdog::start(&board, "");
    let rig = Rig::with_two_cameras(dir);
    rig.cell.event_because("restarted", "first boot");
    board.zone("tj", 98_000);
    assert_eq!(rig.cell.event_because("power_state", "inference stopped")["cause"], "temperature");
    let health = rig.health(|health| health["cameras"][0]["target_fps"] == 0.0);
    assert_eq!(json!([health["power"]["watchdog"], health["cameras"][0]["state"]]), json!([true, "streaming"]));
    assert!(board.number(GPU_MAX) < TOP_HZ);

    board.zone("tj", 40_000);
    let health = rig.health(|health| health["power"]["state"] == "normal" && health["cameras"][1]["target_fps"] == 4.0);
    assert_eq!(board.number(GPU_MAX), TOP_HZ);
    assert_eq!(health["cameras"][0]["reconnects"], 0, "frames are dropped, and capture is never restarted");
}

#[test]
fn without_a_watchdog_overcurrent_sheds_the_lowest_priority_says_why_and_touches_no_clock() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    let rig = Rig::with_two_cameras(dir);
    board.overcurrent(3);
    let health = rig.health(|health| {
        health["cameras"][1]["target_fps"].as_f64() < Some(3.9) && health["power"]["state"] == "shedding"
    });
    assert_eq!(rig.cell.event_because("power_state", "over-current")["state"], "shedding");
    assert_eq!(json!([health["cameras"][0]["target_fps"], health["power"]["watchdog"]]), json!([1.0, false]));
    assert_eq!(board.number(GPU_MAX), TOP_HZ);

    assert!(rig.reply_to(json!({"command": "set_budget", "budget_w": 1})).to_string().contains("use 5.0 to 27.0 W"));
    assert!(rig.reply_to(json!({"command": "reboot"})).to_string().contains("needs the watchdog"));
    for budget_w in [json!(20.0), Value::Null] {
        assert_eq!(rig.reply_to(json!({"command": "set_budget", "budget_w": budget_w}))["ok"], true);
        rig.health(|health| health["power"]["budget_w"] == budget_w);
    }
}

#[test]
fn power_commands_over_mqtt_act_on_the_board_within_the_watchdogs_ceilings() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    board.program("nvpmodel", &format!("echo 612000000 > {GPU_MAX}; echo pmode:000$2 > {MODE_STATUS}"));
    let _watchdog = Watchdog::start(&board, "[power]\nbudget_w = 20\n[allow]\nreboot_command = true");
    let rig = Rig::start(dir, MODEL, &[], "linewatch/#");
    rig.health(|health| health["power"]["watchdog"] == true);
    let carry_out = |command| {
        let reply = rig.reply_to(command);
        assert_eq!(reply["ok"], true, "{reply}");
    };

    for (asked_w, held_w) in [(15.0, 15.0), (25.0, 20.0)] {
        carry_out(json!({"command": "set_budget", "budget_w": asked_w}));
        rig.health(|health| health["power"]["budget_w"] == held_w);
    }
    carry_out(json!({"command": "set_power_mode", "mode": "15w"}));
    assert_eq!(rig.cell.event_because("power_mode", "15W is in force")["applied"], true);
    rig.health(|health| health["board"]["power_mode"] == "15W");
    carry_out(json!({"command": "reboot"}));
    wait::until("the reboot", || (board.calls() == ["nvpmodel -m 0", "systemctl reboot"]).then_some(()));
}

#[test]
fn a_frozen_agent_stops_feeding_systemd_and_its_next_start_says_why() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("notify");
    let systemd = UnixDatagram::bind(&path).unwrap();
    let receive = |timeout| {
        let mut message = [0; 256];
        systemd.set_read_timeout(Some(timeout)).unwrap();
        systemd.recv(&mut message).ok().map(|length| String::from_utf8_lossy(&message[..length]).trim().to_owned())
    };
    let config = format!("{MODEL}{CAMERAS}");
    let mut rig = Rig::start(dir, &config, &[("NOTIFY_SOCKET", path.to_str().unwrap())], "linewatch/#");
    assert_eq!([(); 2].map(|()| receive(wait::TIMEOUT).unwrap()), ["READY=1", "WATCHDOG=1"]);
    rig.cell.app.signal(Signal::STOP);
    wait::until("the feeding to stop", || receive(Duration::from_secs(2)).is_none().then_some(()));

    rig.cell.app.kill();
    std::fs::write(rig.cell.app.dir().join("state/service-result"), "watchdog\n").unwrap();
    rig.cell.app.start_again();
    assert_eq!(rig.cell.event_because("restarted", "the agent froze")["what"], "agent");
}

#[test]
fn run_refuses_what_the_board_cannot_hold() {
    let dir = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&dir);
    for (setting, words) in
        [("budget_w = 3", "use 5.0 to 27.0 W"), ("max_temp_c = 101", "use 40 to 99 °C"), ("mode = 'X'", "has 15W")]
    {
        let file = write_config(dir.path(), &format!("{MODEL}{CAMERAS}[power]\n{setting}\n"));
        let output = linewatch(&["run", "--config", file.to_str().unwrap(), "--root", board.root.to_str().unwrap()]);
        assert_eq!(output.status.code(), Some(2), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(words), "{output:?}");
    }
}
