//! Caps the GPU, CPU and memory clocks under the power mode's own caps, and puts them back.

use std::path::{Path, PathBuf};

use linewatch_core::power::Caps;
use serde::{Deserialize, Serialize};

use crate::clock_nodes::{cpu_nodes, gpu_node};
use crate::nvpmodel::Modes;
use crate::profile::Profile;
use crate::sensors::is_throttled;
use crate::tree::Tree;

/// What one clock's limits were before the governor touched them. The watchdog keeps these on disk.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedCap {
    max_node: PathBuf,
    max: u64,
    /// `jetson_clocks` raises the minimum to the maximum, and then the cap works only if both are lowered.
    min: Option<(PathBuf, u64)>,
}

impl SavedCap {
    /// Writes the limits back.
    pub fn restore(&self, tree: &Tree) -> Result<(), String> {
        self.set(tree, self.max)
    }

    fn set(&self, tree: &Tree, max: u64) -> Result<(), String> {
        let write = |node: &Path, value| {
            tree.write(node, value).map_err(|error| format!("cannot write /{}: {error}", node.display()))
        };
        let Some((min_node, min)) = &self.min else { return write(&self.max_node, max) };
        // Older kernels refuse a minimum above the maximum, so the order follows the direction.
        let min_now = tree.value::<u64>(min_node).unwrap_or(*min);
        let min = max.min(*min);
        if min < min_now {
            write(min_node, min)?;
        }
        write(&self.max_node, max)?;
        if min > min_now { write(min_node, min) } else { Ok(()) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum ClockDomain {
    Gpu,
    Cpu,
    Memory,
}

#[derive(Debug)]
struct ClockControl {
    domain: ClockDomain,
    saved: SavedCap,
    /// Rising, and ending with the saved maximum.
    steps: Vec<u64>,
    written: u64,
}

/// The clocks of one board.
#[derive(Debug)]
pub struct ClockCaps {
    tree: Tree,
    clocks: Vec<ClockControl>,
}

impl ClockCaps {
    /// Takes the current limits as the ones to stay under and return to.
    /// A machine with no GPU clock to cap is not a Jetson, and its CPUs are left alone too.
    pub fn discover(tree: &Tree, profile: Option<&Profile>) -> Self {
        let mut caps = Self { tree: tree.clone(), clocks: Vec::new() };
        let Some(gpu) = gpu_node(tree, profile) else { return caps };
        let listed = |file: PathBuf| -> Vec<u64> {
            tree.read(file).unwrap_or_default().split_whitespace().filter_map(|step| step.parse().ok()).collect()
        };
        // A throttling kernel shows its own temporary limit in these files. Returning to that would slow the board for good.
        let modes = is_throttled(tree).then(|| Modes::load(tree).ok().flatten()).flatten();
        let mut gpu_steps = listed(gpu.join("available_frequencies"));
        if gpu_steps.is_empty() {
            gpu_steps = profile.map(|profile| profile.envelope().gpu_steps_hz).unwrap_or_default();
        }
        caps.add(ClockDomain::Gpu, gpu.join("max_freq"), Some(gpu.join("min_freq")), gpu_steps, modes.as_ref());
        for cpu in cpu_nodes(tree) {
            let steps = listed(cpu.join("scaling_available_frequencies"));
            caps.add(
                ClockDomain::Cpu,
                cpu.join("scaling_max_freq"),
                Some(cpu.join("scaling_min_freq")),
                steps,
                modes.as_ref(),
            );
        }
        if let Some(profile) = profile {
            let steps = profile.memory_mhz.iter().map(|mhz| (mhz * 1e6) as u64).collect();
            caps.add(ClockDomain::Memory, profile.memory_cap_node.clone(), None, steps, None);
        }
        caps
    }

    /// With `modes`, the present mode's cap is preferred to a lower one in the file.
    fn add(
        &mut self,
        domain: ClockDomain,
        max_node: PathBuf,
        min_node: Option<PathBuf>,
        mut steps: Vec<u64>,
        modes: Option<&Modes>,
    ) {
        let Some(max) = self.tree.value::<u64>(&max_node).filter(|max| *max > 0) else { return };
        let mode_cap = modes.and_then(|modes| modes.cap_of(&max_node)).unwrap_or(max);
        let max = steps.iter().copied().filter(|step| *step <= mode_cap).fold(max, u64::max);
        if steps.is_empty() {
            // The kernel rounds to its own table.
            steps = (3..10).map(|tenths| max / 10 * tenths).collect();
        }
        // "No cap" reads as a huge number, which is no clock to take a share of.
        let top = steps.iter().copied().max().filter(|top| max / 4 > *top).unwrap_or(max);
        steps.retain(|step| (1..top).contains(step));
        steps.push(top);
        steps.sort_unstable();
        steps.dedup();
        let min = min_node.and_then(|node| self.tree.value(&node).map(|min| (node, min)));
        self.clocks.push(ClockControl { domain, saved: SavedCap { max_node, max, min }, steps, written: max });
    }

    /// Undoes what is left of our own caps after the power mode has changed, before the clocks are discovered anew.
    /// nvpmodel has rewritten every node, but one of our writes may have landed after its own.
    pub fn restore_mode_caps(&mut self, modes: &Modes) {
        for ClockControl { saved, written, .. } in self.clocks.iter().filter(|clock| clock.written != clock.saved.max) {
            if self.tree.value(&saved.max_node) == Some(*written) {
                let cap = modes.cap_of(&saved.max_node).filter(|cap| *cap != u64::MAX).unwrap_or(saved.max);
                self.tree.write(&saved.max_node, cap).ok();
            }
        }
    }

    /// The former name of [`Self::restore_mode_caps`].
    #[deprecated(note = "renamed to `restore_mode_caps`")]
    pub fn yield_to_mode(&mut self, modes: &Modes) {
        self.restore_mode_caps(modes);
    }

    /// The GPU clocks that can be set, rising. Empty if there is none to cap.
    pub fn gpu_steps_hz(&self) -> Vec<u64> {
        self.clocks
            .iter()
            .find(|clock| clock.domain == ClockDomain::Gpu)
            .map(|clock| clock.steps.clone())
            .unwrap_or_default()
    }

    /// What [`SavedCap::restore`] needs after a crash.
    pub fn saved(&self) -> Vec<SavedCap> {
        self.clocks.iter().map(|clock| clock.saved.clone()).collect()
    }

    /// Sets the caps, or with `None` takes them off. A node that fails does not stop the others, and is tried again
    /// the next time. So is one that something else has raised.
    pub fn apply(&mut self, caps: Option<Caps>) -> Vec<String> {
        let mut faults = Vec::new();
        for clock in &mut self.clocks {
            let top = clock.steps.last().copied().unwrap_or(clock.saved.max);
            let least = caps.map_or(top, |caps| match clock.domain {
                ClockDomain::Gpu => caps.gpu_hz,
                ClockDomain::Cpu => (top as f64 * caps.cpu_share) as u64,
                ClockDomain::Memory => (top as f64 * caps.memory_share) as u64,
            });
            let max = clock.steps.iter().copied().find(|step| (least..top).contains(step)).unwrap_or(clock.saved.max);
            let raised = || self.tree.value::<u64>(&clock.saved.max_node).is_some_and(|now| now > max);
            if max != clock.written || (clock.domain == ClockDomain::Gpu && max < top && raised()) {
                match clock.saved.set(&self.tree, max) {
                    Ok(()) => clock.written = max,
                    Err(fault) => faults.push(fault),
                }
            }
        }
        faults
    }
}
