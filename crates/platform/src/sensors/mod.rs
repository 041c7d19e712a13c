//! The board's readings. Each group is read on a thread of its own, so none can block the caller or another group.

mod hwmon;
mod system;
mod thermal;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use linewatch_core::board::Board;
use linewatch_core::power::Envelope;
use nvml_wrapper::Nvml;
pub use system::{csi_sensors, memory, reset_reason};
pub(crate) use thermal::is_throttled;

use crate::clock_nodes::gpu_node;
use crate::gpu;
use crate::profile::{Profile, device_tree};
use crate::sampler::Sampler;
use crate::tree::{Tree, read_located};

/// A tree that holds this file is kept by the thermal model, and is reported as simulated.
pub const SIMULATED_MARKER: &str = "simulated";
/// How often sensors are looked for again, and slow facts read.
const REDISCOVER_INTERVAL: Duration = Duration::from_secs(5);
/// Starting NVML can take seconds.
const FIRST_WAIT: Duration = Duration::from_secs(8);
const WAIT: Duration = Duration::from_millis(200);
/// For a machine that does not say where it throttles.
const ASSUMED_THROTTLE_C: f64 = 95.0;
const UNKNOWN_BOARD_MARGIN_C: f64 = 10.0;
const GPU_CARD_MARGIN_C: f64 = 4.0;

/// A board with only one group's fields filled in.
type PartialBoard = Board;

/// A file that was found once and is read often.
struct Node(Option<PathBuf>);

impl Node {
    fn at(tree: &Tree, path: impl AsRef<Path>) -> Self {
        Self(tree.locate(path).ok())
    }

    fn text(&self) -> Option<String> {
        read_located(self.0.as_ref()?).ok()
    }

    fn number(&self) -> Option<f64> {
        self.text()?.parse::<i64>().ok().map(|number| number as f64)
    }
}

fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

/// Reads through `find`'s nodes, and finds them again now and then, so that sensors may come and go.
fn rediscovering<N>(find: impl Fn() -> N, read: impl Fn(&N) -> PartialBoard) -> impl FnMut() -> PartialBoard {
    let mut found: Option<(Instant, N)> = None;
    move || {
        found.take_if(|(at, _)| at.elapsed() >= REDISCOVER_INTERVAL);
        read(&found.get_or_insert_with(|| (Instant::now(), find())).1)
    }
}

/// Everything that can be read of one board.
#[derive(Debug)]
pub struct Sensors {
    profile: Option<Profile>,
    /// What does not change while the board runs.
    identity: Board,
    is_jetson: bool,
    samplers: [(&'static str, Sampler<PartialBoard>); 4],
    latest: Board,
}

impl Sensors {
    /// Identifies the board and takes the first reading. `disk` is a folder on the file system to report.
    pub fn open(tree: &Tree, disk: &Path) -> Self {
        let mut problems = Vec::new();
        let (part, profile) = Profile::identify(tree, &mut problems);
        let is_jetson =
            part.is_some() || device_tree(tree, "compatible").is_some_and(|list| list.contains("nvidia,tegra"));
        if is_jetson && profile.is_none() {
            problems.push(
                "no board file fits this module, so its sensors were discovered and its limits are cautious".into(),
            );
        }
        let simulated = !tree.is_host() && tree.has(SIMULATED_MARKER);
        let module = profile.as_ref().map(|profile| profile.name.clone()).or_else(|| device_tree(tree, "model"));
        let identity = Board {
            module: module.map(|name| if simulated { format!("{name} (simulated)") } else { name }),
            part,
            jetson_linux: system::jetson_linux(tree),
            simulated,
            throttle_point_c: profile
                .as_ref()
                .map(|profile| profile.throttle_c)
                .or_else(|| thermal::throttle_point_c(tree)),
            reset_reason: reset_reason(tree),
            problems,
            ..Board::default()
        };
        let samplers = start_samplers(tree, profile.as_ref(), disk);
        let mut sensors = Self { profile, identity, is_jetson, samplers, latest: Board::default() };
        sensors.read_within(FIRST_WAIT);
        sensors
    }

    /// The board's file, if one fits.
    pub fn profile(&self) -> Option<&Profile> {
        self.profile.as_ref()
    }

    /// The last reading.
    pub fn latest(&self) -> &Board {
        &self.latest
    }

    /// Takes a reading, in a fifth of a second at most.
    pub fn read(&mut self) -> &Board {
        self.read_within(WAIT);
        &self.latest
    }

    /// What the board can do. It names no GPU clocks: those come from [`ClockCaps`](crate::ClockCaps).
    pub fn envelope(&self) -> Envelope {
        if let Some(profile) = &self.profile {
            return Envelope { gpu_steps_hz: Vec::new(), ..profile.envelope() };
        }
        let Board { power_limit_w, power_w, throttle_point_c, .. } = self.latest;
        let throttle_c = throttle_point_c.unwrap_or(ASSUMED_THROTTLE_C);
        let margin_c = if power_limit_w.is_some() { GPU_CARD_MARGIN_C } else { UNKNOWN_BOARD_MARGIN_C };
        // A card does not say what it draws at rest. Few draw less than a tenth of their limit with CUDA running.
        let idle_w = power_limit_w.map_or(0.0, |limit| (limit / 10.0).min(power_w.unwrap_or(limit)));
        let full_w = power_limit_w.unwrap_or(0.0);
        Envelope { idle_w, full_w, throttle_c, default_max_temp_c: throttle_c - margin_c, gpu_steps_hz: Vec::new() }
    }

    fn read_within(&mut self, wait: Duration) {
        let deadline = Instant::now() + wait;
        self.samplers.iter_mut().for_each(|(_, sampler)| sampler.request());
        let mut problems = self.identity.problems.clone();
        let [heat, power, activity, nvml] = self.samplers.each_mut().map(|(name, sampler)| {
            let mut part = sampler.answer(deadline).unwrap_or_else(|| {
                problems.push(format!("the {name} readings do not answer"));
                PartialBoard::default()
            });
            problems.append(&mut part.problems);
            part
        });
        let identity = self.identity.clone();
        let mut board = Board {
            module: identity.module,
            part: identity.part,
            jetson_linux: identity.jetson_linux,
            simulated: identity.simulated,
            throttle_point_c: identity.throttle_point_c,
            reset_reason: identity.reset_reason,
            temperature_c: heat.temperature_c,
            zones: heat.zones,
            throttled: heat.throttled,
            throttle_causes: heat.throttle_causes,
            power_w: power.power_w,
            rails: power.rails,
            overcurrent_events: power.overcurrent_events,
            fan_percent: power.fan_percent,
            fan_rpm: power.fan_rpm,
            ..activity
        };
        if board.overcurrent_events.zip(self.latest.overcurrent_events).is_some_and(|(now, before)| now > before) {
            board.throttled = Some(true);
            board.throttle_causes.push("over-current".into());
        }
        gpu::merge(&mut board, nvml, self.is_jetson);
        self.latest = Board { problems, ..board };
    }
}

fn start_samplers(tree: &Tree, profile: Option<&Profile>, disk: &Path) -> [(&'static str, Sampler<PartialBoard>); 4] {
    let board = || (tree.clone(), profile.cloned());
    let on_host = tree.is_host();
    let disk = disk.to_owned();
    // Orin's NVML knows nothing that sysfs does not, and loading it costs memory.
    let has_load_file = gpu_node(tree, profile).is_some_and(|gpu| tree.has(gpu.join("device/load")));

    let (tree, profile) = board();
    let heat = rediscovering(move || thermal::Thermal::discover(&tree, profile.as_ref()), thermal::Thermal::read);
    let (tree, profile) = board();
    let power = rediscovering(move || hwmon::Hwmon::discover(&tree, profile.as_ref()), hwmon::Hwmon::read);
    let (tree, profile) = board();
    let mut clocks =
        rediscovering(move || system::Activity::discover(&tree, profile.as_ref(), &disk), system::Activity::read);
    let mut host = sysinfo::System::new();
    let activity = move || PartialBoard {
        cpu_load_percent: on_host.then(|| system::cpu_load_percent(&mut host)).flatten(),
        ..clocks()
    };
    let nvml = move || gpu::read((on_host && !has_load_file).then(shared_nvml).flatten());
    [
        ("thermal", Sampler::start("thermal", heat)),
        ("power", Sampler::start("power", power)),
        ("clock", Sampler::start("clock", activity)),
        ("GPU", Sampler::start("nvml", nvml)),
    ]
}

/// NVML, started once for the process. A driver that is not up yet is tried again at the next reading.
fn shared_nvml() -> Option<&'static Nvml> {
    static NVML: OnceLock<Option<Nvml>> = OnceLock::new();
    if NVML.get().is_none() {
        match Nvml::init() {
            Ok(nvml) => _ = NVML.set(Some(nvml)),
            Err(nvml_wrapper::error::NvmlError::DriverNotLoaded) => {}
            Err(_) => _ = NVML.set(None),
        }
    }
    NVML.get()?.as_ref()
}
