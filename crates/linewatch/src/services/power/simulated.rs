//! A board tree kept alive by the thermal model, for the demo. The agent reads and caps it as it would a real one.

use std::path::Path;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::Instant;
use std::{fs, io};

use linewatch_agent::Handle;
use linewatch_governor::TICK;
use linewatch_governor::simulation::{ClockShares, Constants, Environment, Hardware, Plant};
use linewatch_platform::{Profile, SIMULATED_MARKER};
use tempfile::TempDir;

use super::progress_monitor::ProgressMonitor;
use crate::failure::Failure;

const AMBIENT_C: std::ops::RangeInclusive<f64> = -40.0..=85.0;
/// The simulated GPU is sized so that the cameras at their full rate keep it this busy.
const FULL_RATE_LOAD: f64 = 0.95;
const RAIL_MV: f64 = 5000.0;
const CPU_KHZ: f64 = 2e6;
const CPU: &str = "sys/devices/system/cpu/cpu0/cpufreq";
const MONITOR: &str = "sys/class/hwmon/hwmon0";
const ZONE: &str = "sys/class/thermal/thermal_zone";
const THROTTLE: &str = "sys/class/thermal/cooling_device0";

/// The model's view of a board's file.
pub fn hardware(profile: &Profile) -> Hardware {
    let lowest_mode_gpu_hz = (profile.gpu_mhz.lowest_mode * 1e6) as u64;
    Hardware { envelope: profile.envelope(), power_step_w: profile.power_step_w, lowest_mode_gpu_hz }
}

pub struct SimulatedBoard {
    root: TempDir,
    running: Option<(mpsc::Sender<Handle>, JoinHandle<()>)>,
}

impl SimulatedBoard {
    /// Starts as a board that has been at full load for a while, so that a hot cabinet shows within seconds.
    pub fn start(board: &str, ambient_c: f64) -> Result<Self, Failure> {
        let profile = Profile::named(board).map_err(Failure::bad_input)?;
        if !AMBIENT_C.contains(&ambient_c) {
            let (coldest, hottest) = AMBIENT_C.into_inner();
            return Err(Failure::bad_input(format!("the ambient temperature must be from {coldest} to {hottest} °C")));
        }
        let root = tempfile::Builder::new().prefix("linewatch-board-").tempdir().map_err(Failure::failed)?;
        let mut model = Model::warm(profile, ambient_c, root.path());
        model.lay_out().and_then(|()| model.step(0.0)).map_err(Failure::failed)?;
        let (attach, attached) = mpsc::channel();
        let thread = std::thread::Builder::new().name("board".into()).spawn(move || model.run(&attached));
        Ok(Self { root, running: Some((attach, thread.map_err(Failure::failed)?)) })
    }

    /// The tree to give the agent.
    pub fn root(&self) -> &Path {
        self.root.path()
    }

    /// Lets the model see the agent's load.
    pub fn attach(&self, handle: Handle) {
        self.running.iter().for_each(|(attach, _)| _ = attach.send(handle.clone()));
    }
}

impl Drop for SimulatedBoard {
    fn drop(&mut self) {
        if let Some((attach, thread)) = self.running.take() {
            drop(attach);
            thread.join().ok();
        }
    }
}

struct Model {
    root: std::path::PathBuf,
    profile: Profile,
    plant: Plant,
    environment: Environment,
}

impl Model {
    fn warm(profile: Profile, ambient_c: f64, root: &Path) -> Self {
        let environment = Environment { ambient_c, fan_works: true };
        let mut plant = Plant::new(&hardware(&profile), Constants::NOMINAL, ambient_c);
        for _ in 0..1000 {
            if plant.temperature_c() < profile.max_temp_c - 2.0 {
                plant.advance(1.0, environment, ClockShares::FULL, FULL_RATE_LOAD);
            }
        }
        Self { root: root.to_owned(), profile, plant, environment }
    }

    fn run(mut self, attached: &mpsc::Receiver<Handle>) {
        let mut agent = None;
        let mut monitor = ProgressMonitor::default();
        let mut load = 0.0;
        loop {
            match attached.recv_timeout(TICK) {
                Ok(handle) => agent = Some(handle),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            if let Some(agent) = &agent {
                let work = monitor.heartbeat(Instant::now(), &agent.progress().borrow()).load;
                let share = if work.wanted_fps > 0.0 { (work.achieved_fps / work.wanted_fps).min(1.0) } else { 0.0 };
                load = f64::midpoint(load, share * FULL_RATE_LOAD);
            }
            if let Err(error) = self.step(load) {
                return tracing::warn!("the simulated board has stopped: {error}");
            }
        }
    }

    fn top_rates(&self) -> (f64, f64) {
        (self.profile.gpu_mhz.top * 1e6, self.profile.memory_mhz.last().map_or(1.0, |mhz| mhz * 1e6))
    }

    fn lay_out(&self) -> io::Result<()> {
        let (gpu_hz, memory_hz) = self.top_rates();
        self.put(SIMULATED_MARKER, "These figures come from a model.")?;
        self.put("proc/device-tree/compatible", format!("nvidia,{}\0", self.profile.parts.join("\0nvidia,")))?;
        self.put(self.profile.gpu_node.join("max_freq"), gpu_hz)?;
        self.put(format!("{CPU}/scaling_max_freq"), CPU_KHZ)?;
        self.put(&self.profile.memory_cap_node, memory_hz)?;
        self.put(format!("{THROTTLE}/type"), "gpu-throttle-alert")?;
        self.put(format!("{MONITOR}/name"), "ina3221")?;
        for (channel, rail) in (1..).zip(&self.profile.total_rails) {
            self.put(format!("{MONITOR}/in{channel}_label"), rail)?;
            self.put(format!("{MONITOR}/in{channel}_input"), RAIL_MV)?;
        }
        (0..).zip(&self.profile.zones).try_for_each(|(index, zone)| self.put(format!("{ZONE}{index}/type"), zone))
    }

    fn step(&mut self, load: f64) -> io::Result<()> {
        let (gpu_hz, memory_hz) = self.top_rates();
        let share = |node: &Path, top: f64| {
            let text = fs::read_to_string(self.root.join(node)).unwrap_or_default();
            text.trim().parse::<f64>().map_or(1.0, |cap| (cap / top).clamp(0.1, 1.0))
        };
        let caps = ClockShares {
            gpu: share(&self.profile.gpu_node.join("max_freq"), gpu_hz),
            cpu: share(&Path::new(CPU).join("scaling_max_freq"), CPU_KHZ),
            memory: share(&self.profile.memory_cap_node, memory_hz),
        };
        self.plant.advance(TICK.as_secs_f64(), self.environment, caps, load);
        let readings = self.plant.sense();
        let whole = |reading: Option<f64>, scale: f64| (reading.unwrap_or_default() * scale).round();
        self.put(self.profile.gpu_node.join("cur_freq"), whole(readings.gpu_hz, 1.0))?;
        self.put(self.profile.gpu_node.join("device/load"), whole(readings.gpu_load, 1000.0))?;
        self.put(format!("{THROTTLE}/cur_state"), u8::from(self.plant.throttled()))?;
        let rails = self.profile.total_rails.len();
        let milliamps = whole(readings.power_w, 1e6 / RAIL_MV / rails as f64);
        (1..=rails).try_for_each(|channel| self.put(format!("{MONITOR}/curr{channel}_input"), milliamps))?;
        let millidegrees = whole(readings.temperature_c, 1000.0);
        (0..self.profile.zones.len()).try_for_each(|index| self.put(format!("{ZONE}{index}/temp"), millidegrees))
    }

    /// Replaces a file whole, as sysfs would appear to.
    fn put(&self, path: impl AsRef<Path>, value: impl ToString) -> io::Result<()> {
        let path = self.root.join(path);
        let draft = self.root.join("draft");
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&draft, value.to_string())?;
        fs::rename(draft, path)
    }
}
