//! A pass counts only if it gets here by its deadline, however early the agent made it.

use std::time::Duration;

use linewatch_core::inspection::{Grade, InspectionResult};

/// Whether this is a pass that must be treated as `no_result`, since it has arrived only at `now`.
///
/// The answer stays in the result, where the agent reads it for the event.
pub fn is_late_pass(result: &InspectionResult, now: Duration, deadline: Duration) -> bool {
    result.grade() == Grade::Pass && !*result.is_in_time.get_or_init(|| now <= result.trigger.at + deadline)
}
