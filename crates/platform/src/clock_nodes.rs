//! Where sysfs keeps the GPU's and the CPUs' clocks.

use std::path::PathBuf;

use crate::profile::Profile;
use crate::tree::Tree;

/// The GPU's devfreq folder: the one in the board's file, or else the first that looks like one.
pub(crate) fn gpu_node(tree: &Tree, profile: Option<&Profile>) -> Option<PathBuf> {
    let is_gpu = |node: &PathBuf| {
        let name = node.file_name().unwrap_or_default().to_string_lossy();
        name.ends_with(".gpu") || name.ends_with(".ga10b") || name.starts_with("gpu-gpc")
    };
    let named = profile.map(|profile| profile.gpu_node.clone()).filter(|node| tree.has(node));
    let by_device =
        || Some(PathBuf::from("sys/devices/platform/17000000.gpu/devfreq_dev")).filter(|node| tree.has(node));
    named.or_else(|| tree.list("sys/class/devfreq", "").into_iter().find(is_gpu)).or_else(by_device)
}

/// One cpufreq folder for each clock that has an online core. Cores that share a clock link to the same folder.
pub(crate) fn cpu_nodes(tree: &Tree) -> Vec<PathBuf> {
    let mut seen = std::collections::BTreeSet::new();
    let cores = tree.list("sys/devices/system/cpu", "cpu").into_iter();
    let online = cores.filter(|core| tree.value(core.join("online")) != Some(0)).map(|core| core.join("cpufreq"));
    online.filter(|node| tree.has(node) && tree.locate(node).is_ok_and(|real| seen.insert(real))).collect()
}
