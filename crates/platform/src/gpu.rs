//! NVML. Every call may be unsupported, as nearly all are on Orin, so each stands alone.

use linewatch_core::board::{Board, Clock, Usage, Zone};
use nvml_wrapper::bitmasks::device::ThrottleReasons;
use nvml_wrapper::enum_wrappers::device::{Clock as ClockKind, TemperatureSensor, TemperatureThreshold};
use nvml_wrapper::error::NvmlError;
use nvml_wrapper::{Device, Nvml};

const THROTTLE_CAUSES: [(ThrottleReasons, &str); 5] = [
    (ThrottleReasons::SW_POWER_CAP, "power limit"),
    (ThrottleReasons::SW_THERMAL_SLOWDOWN, "temperature"),
    (ThrottleReasons::HW_THERMAL_SLOWDOWN, "temperature, in hardware"),
    (ThrottleReasons::HW_POWER_BRAKE_SLOWDOWN, "power brake"),
    (ThrottleReasons::HW_SLOWDOWN, "hardware slowdown"),
];

/// The GPU that CUDA will call its first, as far as the environment tells.
fn device(nvml: &Nvml) -> Result<Device<'_>, NvmlError> {
    let visible = std::env::var("CUDA_VISIBLE_DEVICES").unwrap_or_default();
    let first = visible.split(',').next().unwrap_or_default().trim();
    let chosen = match first.parse() {
        Ok(index) => nvml.device_by_index(index).ok(),
        Err(_) => first.starts_with("GPU-").then(|| nvml.device_by_uuid(first).ok()).flatten(),
    };
    chosen.map_or_else(|| nvml.device_by_index(0), Ok)
}

/// What NVML knows of the GPU, as a board of its own. Empty without a driver.
pub(crate) fn read(nvml: Option<&Nvml>) -> Board {
    let Some(gpu) = nvml.and_then(|nvml| device(nvml).ok()) else { return Board::default() };
    let watts = |milliwatts: u32| f64::from(milliwatts) / 1000.0;
    let plausible = |celsius: u32| (1..200).contains(&celsius).then_some(f64::from(celsius));
    let clock = |kind: ClockKind| Clock {
        mhz: gpu.clock_info(kind).ok().map(f64::from),
        max_mhz: gpu.max_clock_info(kind).ok().map(f64::from),
    };
    let temperature_c = gpu.temperature(TemperatureSensor::Gpu).ok().and_then(plausible);
    let thresholds = [TemperatureThreshold::Slowdown, TemperatureThreshold::GpuMax];
    let thresholds = thresholds.into_iter().filter_map(|kind| plausible(gpu.temperature_threshold(kind).ok()?));
    let reasons = gpu.current_throttle_reasons().ok();
    let causes = THROTTLE_CAUSES.iter().filter(|(reason, _)| reasons.is_some_and(|reasons| reasons.contains(*reason)));
    let throttle_causes: Vec<_> = causes.map(|(_, cause)| cause.to_string()).collect();
    Board {
        module: gpu.name().ok(),
        power_w: gpu.power_usage().ok().map(watts),
        power_limit_w: gpu.enforced_power_limit().ok().map(watts),
        temperature_c,
        throttle_point_c: thresholds.filter(|celsius| *celsius >= 60.0).reduce(f64::min),
        zones: vec![Zone { name: "gpu".into(), temperature_c }],
        throttled: reasons.map(|_| !throttle_causes.is_empty()),
        throttle_causes,
        gpu_clock: clock(ClockKind::Graphics),
        memory_clock: clock(ClockKind::Memory),
        gpu_load_percent: gpu.utilization_rates().ok().map(|rates| f64::from(rates.gpu)),
        fan_percent: gpu.fan_speed(0).ok().map(f64::from),
        gpu_memory: gpu.memory_info().ok().map(|memory| Usage { used_bytes: memory.used, total_bytes: memory.total }),
        ..Board::default()
    }
}

/// Adds NVML's view to what sysfs gave. On a Jetson sysfs leads. Elsewhere the card is the board.
pub(crate) fn merge(board: &mut Board, gpu: Board, jetson: bool) {
    board.gpu_load_percent = board.gpu_load_percent.or(gpu.gpu_load_percent);
    if jetson || gpu.module.is_none() {
        board.temperature_c = board.temperature_c.or(gpu.temperature_c);
        return;
    }
    let host = std::mem::take(board);
    *board = Board {
        cpu_clock: host.cpu_clock,
        cpu_load_percent: host.cpu_load_percent,
        memory: host.memory,
        disk: host.disk,
        reset_reason: host.reset_reason,
        ..gpu
    };
}

/// Sets a discrete GPU's own power limit as near to `watts` as the card allows, and gives the limit that it had.
/// Only the watchdog calls this, and only when the operator has allowed it.
pub fn set_gpu_power_limit(watts: f64) -> Result<f64, String> {
    let set = || -> Result<f64, NvmlError> {
        let nvml = Nvml::init()?;
        let mut gpu = device(&nvml)?;
        let before = gpu.power_management_limit()?;
        let range = gpu.power_management_limit_constraints()?;
        gpu.set_power_management_limit(((watts * 1000.0) as u32).min(range.max_limit).max(range.min_limit))?;
        Ok(f64::from(before) / 1000.0)
    };
    set().map_err(|error| format!("cannot set the GPU's power limit: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from_sysfs() -> Board {
        let memory = Some(Usage { used_bytes: 1, total_bytes: 2 });
        Board {
            module: Some("Jetson".into()),
            power_w: Some(9.0),
            temperature_c: Some(50.0),
            memory,
            ..Board::default()
        }
    }

    #[test]
    fn nvml_that_starts_on_orin_but_knows_nothing_leaves_sysfs_in_charge() {
        let mut board = Board { gpu_load_percent: Some(63.0), ..from_sysfs() };
        merge(&mut board, Board { module: Some("Orin (nvgpu)".into()), ..Board::default() }, true);
        assert_eq!(board, Board { gpu_load_percent: Some(63.0), ..from_sysfs() });
    }

    #[test]
    fn thor_takes_its_load_from_nvml_and_its_memory_from_the_kernel() {
        let mut board = from_sysfs();
        let nvml = Board { module: Some("NVIDIA Thor".into()), gpu_load_percent: Some(40.0), ..Board::default() };
        merge(&mut board, Board { power_w: Some(2.0), ..nvml }, true);
        assert_eq!(board, Board { gpu_load_percent: Some(40.0), ..from_sysfs() });
    }
}
