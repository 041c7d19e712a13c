//! What a camera asks of the engine. The scheduler and the governor must agree on it.

use linewatch_core::camera::CameraHealth;
use linewatch_core::config::camera::CameraSpec;
use linewatch_governor::Demand;

/// What an unpaced camera asks for: more than any decoder gives.
pub const UNPACED_FPS: f64 = 100_000.0;
/// What a camera that sends a frame for each part asks for while no part comes.
const BETWEEN_PARTS_FPS: f64 = 1.0;

/// A camera asks for no more than its source gives, which leaves the rest to others. A `source_fps` of 0 is unknown.
pub fn demand(spec: &CameraSpec, is_active: bool, source_fps: f64) -> Demand {
    let wanted_fps = if !is_active {
        0.0
    } else if spec.capture.frame_per_part {
        spec.fps.min(source_fps.max(BETWEEN_PARTS_FPS))
    } else if spec.capture.unpaced || source_fps <= 0.0 {
        // An unpaced file waits for the engine, so its measured rate says nothing about it.
        full_fps(spec)
    } else {
        spec.fps.min(source_fps)
    };
    // Any of its frames may show an object meeting the rule that triggers an inspection.
    if spec.inspected.is_some_and(|inspected| inspected.is_by_rule) && !spec.capture.unpaced {
        return first_served(wanted_fps);
    }
    let floor_fps = spec.floor_fps.max(spec.reserved_fps.unwrap_or_default());
    Demand { wanted_fps, floor_fps, priority: spec.priority }
}

/// What a camera's triggers take on top of its rate, in passes a second.
pub fn triggered_demand(health: &CameraHealth) -> Demand {
    first_served(health.triggered_fps).at_cost(health.frame_cost())
}

/// Frames for inspections are served before any camera's floor.
fn first_served(fps: f64) -> Demand {
    Demand { wanted_fps: fps, floor_fps: fps, priority: i32::MAX }
}

/// The camera's rate when nothing limits it.
pub(crate) fn full_fps(spec: &CameraSpec) -> f64 {
    if spec.capture.unpaced { UNPACED_FPS } else { spec.fps }
}
