//! Checks what an operator asks of the board, in the configuration or by command, against what it can hold.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use linewatch_agent::HostError;
use linewatch_core::config::Problems;
use linewatch_core::config::power::PowerConfig;
use linewatch_core::power::Envelope;
use linewatch_platform::nvpmodel::Modes;
use linewatch_platform::{Sensors, Tree};

pub struct BoardLimits {
    root: PathBuf,
    /// Read once, since that opens every sensor.
    envelope: OnceLock<Envelope>,
}

impl BoardLimits {
    pub fn new(root: &Path) -> Self {
        Self { root: root.to_owned(), envelope: OnceLock::new() }
    }

    /// Reports the limits that the board cannot hold, and a mode that it lacks.
    pub fn check(&self, config: &PowerConfig, problems: &mut Problems) {
        let Ok(tree) = Tree::open(&self.root) else { return };
        let has_limits = config.budget_w.is_some() || config.max_temp_c.is_some();
        // A value that is wrong on any board has been reported already.
        if has_limits
            && config.validate().is_ok()
            && let Err((key, cause)) = self.envelope(&tree).check(config)
        {
            problems.add(&format!("power.{key}"), cause);
        }
        if let Some((name, modes)) = config.mode.as_ref().zip(Modes::load(&tree).ok().flatten())
            && let Err(cause) = modes.plan(name)
        {
            problems.add("power.mode", cause);
        }
    }

    pub fn check_budget(&self, budget_w: f64) -> Result<(), HostError> {
        let tree = Tree::open(&self.root).map_err(HostError::new)?;
        let wanted = PowerConfig { budget_w: Some(budget_w), ..PowerConfig::default() };
        self.envelope(&tree).check(&wanted).map_err(|(_, cause)| HostError::new(cause))
    }

    fn envelope(&self, tree: &Tree) -> &Envelope {
        self.envelope.get_or_init(|| {
            let sensors = Sensors::open(tree, &self.root);
            // A machine that does not know its throttle point may be checking a file for another, so it refuses no limit.
            Envelope { throttle_c: sensors.latest().throttle_point_c.unwrap_or(f64::INFINITY), ..sensors.envelope() }
        })
    }
}
