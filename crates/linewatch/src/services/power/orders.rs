//! What an operator asks of the board, in the configuration or by command, checked against what it can hold.

use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

use linewatch_core::config::Problems;
use linewatch_core::config::power::PowerConfig;
use linewatch_core::power::{Envelope, Heartbeat, Reply, Request};
use linewatch_platform::nvpmodel::Modes;
use linewatch_platform::{Sensors, Tree};

use super::ask;
use crate::agent::Handle;

/// What outlives `Power`, which starts twice when the agent falls back to its last good file.
struct Lasting {
    /// A budget set by command, and the file's budget that it stands in for.
    commanded_budget: Option<(f64, Option<f64>)>,
    /// The usable range of the board under a root.
    envelope: Option<(PathBuf, Envelope)>,
}

fn lasting() -> MutexGuard<'static, Lasting> {
    static LASTING: Mutex<Lasting> = Mutex::new(Lasting { commanded_budget: None, envelope: None });
    LASTING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Adds the limits in force to a heartbeat.
pub fn with_limits(heartbeat: Heartbeat, config: &PowerConfig) -> Heartbeat {
    let commanded = &mut lasting().commanded_budget;
    commanded.take_if(|(_, replaced)| *replaced != config.budget_w);
    let budget_w = commanded.map_or(config.budget_w, |(budget_w, _)| Some(budget_w));
    Heartbeat { budget_w, max_temp_c: config.max_temp_c, ..heartbeat }
}

/// Reports the limits that the board under `root` cannot hold, and a mode that it lacks.
pub fn check(config: &PowerConfig, root: &Path, problems: &mut Problems) {
    let Ok(tree) = Tree::open(root) else { return };
    if let Err((key, cause)) = config.validate().map_or(Ok(()), |()| check_limits(config, &tree, root)) {
        problems.add(&format!("power.{key}"), cause);
    }
    if let Some((name, modes)) = config.mode.as_ref().zip(Modes::load(&tree).ok().flatten())
        && let Err(cause) = modes.plan(name)
    {
        problems.add("power.mode", cause);
    }
}

fn check_limits(config: &PowerConfig, tree: &Tree, root: &Path) -> Result<(), (&'static str, String)> {
    if config.budget_w.is_none() && config.max_temp_c.is_none() {
        return Ok(());
    }
    let known = lasting().envelope.clone().filter(|(known_root, _)| known_root == root);
    let envelope = known.map_or_else(|| usable_range(&Sensors::open(tree, root)), |(_, envelope)| envelope);
    lasting().envelope = Some((root.to_owned(), envelope.clone()));
    envelope.check(config)
}

/// A machine that does not know its throttle point may be checking a file for another, so it refuses no limit.
fn usable_range(sensors: &Sensors) -> Envelope {
    Envelope { throttle_c: sensors.latest().throttle_point_c.unwrap_or(f64::INFINITY), ..sensors.envelope() }
}

/// What an operator can ask for over MQTT.
#[derive(Debug)]
pub enum PowerCommand {
    /// Lasts until the service restarts or the file's budget changes. `None` returns to the file's.
    SetBudget(Option<f64>),
    SetMode(String),
    Reboot,
}

/// Carries out a command, and says what was done or why not.
pub async fn command(handle: &Handle, command: PowerCommand) -> Result<String, String> {
    let (root, configured_w) = (handle.root().to_owned(), handle.config().borrow().power.budget_w);
    let carry_out = move || {
        let tree = Tree::open(&root)?;
        let request = match command {
            PowerCommand::SetMode(name) => Request::SetPowerMode { name },
            PowerCommand::Reboot => Request::Reboot,
            PowerCommand::SetBudget(budget_w) => {
                let wanted = PowerConfig { budget_w, ..PowerConfig::default() };
                check_limits(&wanted, &tree, &root).map_err(|(_, cause)| cause)?;
                lasting().commanded_budget = budget_w.map(|watts| (watts, configured_w));
                let budget = budget_w.or(configured_w).map_or("lifted".into(), |watts| format!("{watts} W"));
                return Ok(format!("the budget is {budget}, unless the watchdog's own is lower"));
            }
        };
        match ask(&tree, &request)
            .map_err(|error| format!("this needs the watchdog, which does not answer: {error}"))?
        {
            Reply::Done(what) => Ok(what),
            Reply::Refused(why) => Err(why),
            Reply::Report(_) => Err("the watchdog gave the wrong kind of answer".into()),
        }
    };
    tokio::task::spawn_blocking(carry_out).await.map_err(|error| error.to_string())?
}
