//! Power modes: chosen by name from the live `nvpmodel.conf`, and verified in sysfs.

mod conf;

use std::path::Path;
use std::time::Duration;

use conf::{Conf, Mode, Setting};

use crate::tree::Tree;

const CONF_FILE: &str = "etc/nvpmodel.conf";
const STATUS_FILE: &str = "var/lib/nvpmodel/status";
/// The image leaves this file on a Thor, whose driver reads its gating mask from the read-only root.
const MASK_IS_FIXED: &str = "opt/nvidia/l4t-gpusetup/mask-is-fixed";
/// A switch takes a second or two.
const SWITCH_TIMEOUT: Duration = Duration::from_secs(10);
/// A cap that is off the clock's table is rounded silently, by up to about a step.
const ROUNDING: f64 = 1.15;

/// The id of the mode that nvpmodel last applied. It is read from a file: the tool itself can hang under load.
pub fn current_id(tree: &Tree) -> Option<u32> {
    tree.read(STATUS_FILE).ok()?.split_whitespace().find_map(|word| word.strip_prefix("pmode:"))?.parse().ok()
}

/// The board's modes.
#[derive(Debug, Clone)]
pub struct Modes {
    tree: Tree,
    conf: Conf,
}

/// A mode that fits the board, and what selecting it takes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ModeChange {
    id: u32,
    /// The mode's name as the file spells it.
    pub name: String,
    /// Whether it is active already.
    pub in_force: bool,
    /// Whether it changes the GPU's gating mask, which only a reboot can do.
    pub needs_reboot: bool,
}

/// The former name of [`ModeChange`].
#[deprecated(note = "renamed to `ModeChange`")]
pub type Plan = ModeChange;

impl Modes {
    /// `None` on a machine without nvpmodel.
    pub fn load(tree: &Tree) -> Result<Option<Self>, String> {
        let unusable = |cause: &dyn std::error::Error| format!("cannot use /{CONF_FILE}: {cause}");
        let text = match tree.read(CONF_FILE) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|error| unusable(&error))?,
        };
        let conf = Conf::parse(&text).map_err(|error| unusable(&error))?;
        Ok(Some(Self { tree: tree.clone(), conf }))
    }

    /// Every mode's name.
    pub fn names(&self) -> Vec<String> {
        self.conf.modes.iter().map(|mode| mode.name.clone()).collect()
    }

    /// The name of the mode that nvpmodel last applied.
    pub fn current_name(&self) -> Option<String> {
        self.current().map(|mode| mode.name.clone())
    }

    /// How the board differs from the mode that it is said to be in.
    pub fn discrepancy(&self) -> Option<String> {
        let mode = self.current()?;
        self.missing_cores(mode).or_else(|| self.drift(mode))
    }

    /// Finds a mode by name, and refuses one that does not fit this board.
    pub fn plan(&self, name: &str) -> Result<ModeChange, String> {
        let unknown = || format!("there is no power mode {name:?}: this board has {}", self.names().join(", "));
        let mode = self.conf.named(name).ok_or_else(unknown)?;
        if let Some(cause) = self.missing_cores(mode) {
            return Err(cause);
        }
        let active_mask = |mask: &Setting| {
            let configured = || {
                let same = |other: &&Setting| (&other.parameter, &other.argument) == (&mask.parameter, &mask.argument);
                self.current()?.settings.iter().find(same)?.value.parse().ok()
            };
            self.actual(mask).or_else(configured)
        };
        let mut masks = mode.settings.iter().filter(|setting| is_mask(setting));
        let needs_reboot = masks.any(|mask| active_mask(mask).is_some_and(|now| Ok(now) != mask.value.parse()));
        let in_force = self.current() == Some(mode) && self.drift(mode).is_none();
        if needs_reboot && !in_force && self.tree.has(MASK_IS_FIXED) {
            return Err(format!(
                "power mode {} needs another GPU gating mask than this image was built with: see LINEWATCH_GPU_MASK",
                mode.name
            ));
        }
        Ok(ModeChange { id: mode.id, name: mode.name.clone(), in_force, needs_reboot })
    }

    /// Runs nvpmodel and reads the result back. Its reboot prompt is answered yes only if `reboot` is set.
    pub fn select(&self, plan: &ModeChange, reboot: bool) -> Result<(), String> {
        let answer = if reboot { "YES\n" } else { "no\n" };
        let (status, printed) = self.tree.run("nvpmodel", &["-m", &plan.id.to_string()], answer, SWITCH_TIMEOUT)?;
        let prompted = printed.to_ascii_lowercase().contains("reboot required");
        if prompted && !reboot {
            return Err(format!("power mode {} needs a reboot, so nothing was changed", plan.name));
        }
        if !status.success() {
            let message = printed.lines().find(|line| line.contains("ERROR")).or(printed.lines().last());
            let message: String = message.unwrap_or("it gave no reason").chars().take(200).collect();
            return Err(format!("nvpmodel failed ({status}): {message}"));
        }
        match self.current().filter(|mode| mode.id == plan.id) {
            _ if prompted => Ok(()),
            Some(mode) => self.drift(mode).map_or(Ok(()), Err),
            None => Err(format!("nvpmodel reported no error, but power mode {} is not in force", plan.name)),
        }
    }

    /// The present mode's cap for a node: `u64::MAX` if it sets none, and `None` if it does not name the node.
    pub(crate) fn cap_of(&self, node: &Path) -> Option<u64> {
        let node = self.tree.locate(node).ok()?;
        let is_node = |path: &str| self.tree.locate(path).is_ok_and(|path| path == node);
        let setting = self.current()?.settings.iter().find(|setting| self.conf.paths(setting).any(is_node))?;
        Some(setting.value.parse().ok().filter(|cap| *cap > 0).unwrap_or(u64::MAX))
    }

    fn current(&self) -> Option<&Mode> {
        let id = current_id(&self.tree)?;
        self.conf.modes.iter().find(|mode| mode.id == id)
    }

    /// What sysfs holds for a setting. Thor's mask has no file to read, so it gives `None`.
    fn actual(&self, setting: &Setting) -> Option<i64> {
        self.conf.paths(setting).find_map(|path| self.tree.value(path))
    }

    fn missing_cores(&self, mode: &Mode) -> Option<String> {
        let is_missing = |path: &str| {
            Path::new(path)
                .parent()
                .is_some_and(|core| !self.tree.has(core) && core.parent().is_some_and(|all| self.tree.has(all)))
        };
        let cores = mode.settings.iter().filter(|setting| setting.parameter == "CPU_ONLINE");
        let missing: Vec<_> =
            cores.filter(|core| self.conf.paths(core).any(is_missing)).map(|core| &*core.argument).collect();
        (!missing.is_empty()).then(|| {
            format!(
                "/{CONF_FILE} is for another module: mode {} names {}, which this one lacks",
                mode.name,
                missing.join(", ")
            )
        })
    }

    /// A clock below its cap is no drift, since the governor and the kernel both lower caps.
    fn drift(&self, mode: &Mode) -> Option<String> {
        mode.settings.iter().find_map(|setting| {
            let Setting { parameter, argument, value } = setting;
            let is_cap = argument == "MAX_FREQ";
            let is_exact = is_mask(setting) || parameter == "CPU_ONLINE";
            let wanted: i64 = value.parse().ok().filter(|_| is_cap || is_exact)?;
            let actual = self.actual(setting)?;
            let differs =
                if is_cap { wanted > 0 && actual as f64 > wanted as f64 * ROUNDING } else { actual != wanted };
            differs.then(|| {
                format!("power mode {} is not in force: {parameter} {argument} is {actual}, not {wanted}", mode.name)
            })
        })
    }
}

fn is_mask(setting: &Setting) -> bool {
    setting.argument.ends_with("_PG_MASK")
}
