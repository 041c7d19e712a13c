//! `linewatch status`.

mod service;

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use linewatch_core::board::{Board, Clock, Usage};
use linewatch_core::power::{PowerStatus, WatchdogReply, WatchdogRequest};
use linewatch_platform::{Sensors, Tree};

use crate::failure::Failure;
use crate::output;
use crate::services::power;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// A name, and what is said about it.
type Row = (&'static str, String);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Print one line of JSON, the same as `board` in health
    #[arg(long)]
    json: bool,
    /// Print again every second, until interrupted
    #[arg(long)]
    watch: bool,
    /// Read the board from this tree in place of /
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let tree = Tree::open(&args.root).map_err(Failure::bad_input)?;
    let mut sensors = Sensors::open(&tree, &tree.locate("var/lib/linewatch").map_err(Failure::failed)?);
    loop {
        let text = if args.json {
            serde_json::to_string(sensors.latest()).map_err(Failure::failed)?
        } else {
            let clear = if args.watch && io::stdout().is_terminal() { CLEAR_SCREEN } else { "" };
            let governor = match power::ask(&tree, &WatchdogRequest::Status) {
                Ok(WatchdogReply::Report(report)) => Some(describe_governor(&report.status)),
                Ok(WatchdogReply::Refused(why)) => Some(format!("unknown: {why}")),
                _ => None,
            };
            format!("{clear}{}", describe(sensors.latest(), governor, service::rows(&tree)))
        };
        if !output::write(&mut io::stdout(), text + "\n")? || !args.watch {
            return Ok(());
        }
        std::thread::sleep(WATCH_INTERVAL);
        sensors.read();
    }
}

fn amount(value: Option<f64>, unit: &str) -> Option<String> {
    value.map(|value| format!("{value:.1} {unit}"))
}

fn joined(parts: Vec<Option<String>>) -> Option<String> {
    Some(parts.into_iter().flatten().collect::<Vec<_>>().join(", ")).filter(|text| !text.is_empty())
}

fn describe_governor(status: &PowerStatus) -> String {
    let state = format!("{:?}", status.state).to_lowercase();
    let budget = amount(status.budget_w, "W budget");
    let limit = amount(status.max_temp_c, "°C limit");
    joined(vec![Some(state), budget, limit, amount(status.load_budget_fps, "fps allowed"), status.degraded.clone()])
        .unwrap_or_default()
}

fn describe(board: &Board, governor: Option<String>, service: Vec<Row>) -> String {
    let named = |name: &str, value: Option<f64>| {
        Some(format!("{name} {}", value.map_or("-".into(), |value| format!("{value:.1}"))))
    };
    let clock = |clock: Clock, load_percent: Option<f64>| {
        let now = clock.mhz.map(|mhz| format!("{mhz:.0} MHz"));
        let most = clock.max_mhz.map(|mhz| format!("at most {mhz:.0} MHz"));
        joined(vec![now, most, load_percent.map(|percent| format!("{percent:.0}% busy"))])
    };
    let usage = |usage: Option<Usage>| {
        usage.map(|usage| {
            format!("{:.1} of {:.1} GB used", usage.used_bytes as f64 / 1e9, usage.total_bytes as f64 / 1e9)
        })
    };
    let throttled =
        board.throttled.map(|is| if is { format!("yes: {}", board.throttle_causes.join(", ")) } else { "no".into() });
    let always = [
        ("Module", joined(vec![board.module.clone(), board.part.clone()])),
        ("Power mode", board.power_mode.clone()),
        ("Power", joined(vec![amount(board.power_w, "W"), amount(board.power_limit_w, "W limit")])),
        (
            "Temperature",
            joined(vec![amount(board.temperature_c, "°C"), amount(board.throttle_point_c, "°C throttle point")]),
        ),
        ("Throttled", throttled),
    ];
    let if_known = [
        ("Governor", governor),
        ("Modes", joined(board.power_modes.iter().cloned().map(Some).collect())),
        ("Zones (°C)", joined(board.zones.iter().map(|zone| named(&zone.name, zone.temperature_c)).collect())),
        ("Rails (W)", joined(board.rails.iter().map(|rail| named(&rail.name, rail.power_w)).collect())),
        ("Over-current", board.overcurrent_events.map(|count| format!("{count} events since boot"))),
        ("GPU", clock(board.gpu_clock, board.gpu_load_percent)),
        ("CPU", clock(board.cpu_clock, board.cpu_load_percent)),
        ("Memory clock", clock(board.memory_clock, None)),
        (
            "Fan",
            joined(vec![
                board.fan_percent.map(|percent| format!("{percent}%")),
                board.fan_rpm.map(|rpm| format!("{rpm} rpm")),
            ]),
        ),
        ("Memory", usage(board.memory)),
        ("GPU memory", usage(board.gpu_memory)),
        ("Disk", usage(board.disk)),
        ("Jetson Linux", board.jetson_linux.clone()),
        ("Last reset", board.reset_reason.clone()),
    ];
    let rows = always.into_iter().map(|(name, value)| (name, value.unwrap_or_else(|| "unknown".into())));
    let rows = rows.chain(if_known.into_iter().filter_map(|(name, value)| Some((name, value?))));
    let rows = rows.chain(board.problems.iter().map(|problem| ("Problem", problem.clone()))).chain(service);
    rows.map(|(name, value)| format!("{name:<14}{}", value.replace(char::is_control, " ")))
        .collect::<Vec<_>>()
        .join("\n")
}
