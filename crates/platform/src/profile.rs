//! The board files, and which of them fits the device tree.

use std::path::PathBuf;

use linewatch_core::power::Envelope;
use serde::Deserialize;

use crate::tree::Tree;

const BUILT_IN: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/boards.rs"));
/// Files here come before the built-in ones.
const SITE_FOLDER: &str = "etc/linewatch/board";

/// One file of `board/`.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// The module's name.
    pub name: String,
    /// Its part numbers, as the device tree gives them.
    pub parts: Vec<String>,
    /// A short name for the command line.
    pub alias: Option<String>,
    /// The keys whose values are estimates.
    #[serde(default)]
    pub unconfirmed: Vec<String>,
    /// The draw with nothing to do.
    pub idle_w: f64,
    /// The draw at full load in the fastest mode.
    pub full_w: f64,
    /// The rails whose sum is the module's draw.
    pub total_rails: Vec<String>,
    /// The resolution of that sum.
    pub power_step_w: f64,
    /// Where the kernel starts to throttle.
    pub throttle_c: f64,
    /// The default temperature limit.
    pub max_temp_c: f64,
    /// The zones that are never power-gated, whose silence is a fault.
    pub zones: Vec<String>,
    /// The GPU's devfreq folder.
    pub gpu_node: PathBuf,
    /// The GPU's clocks, for the simulator. A real board lists its own.
    pub gpu_mhz: GpuClocks,
    /// The file that caps the memory clock.
    pub memory_cap_node: PathBuf,
    /// The file that gives the memory clock.
    pub memory_rate_node: PathBuf,
    /// The memory clocks that are worth running at, rising.
    pub memory_mhz: Vec<f64>,
}

/// A GPU's range of clocks in MHz.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GpuClocks {
    /// The lowest.
    pub lowest: f64,
    /// The highest, in the fastest mode.
    pub top: f64,
    /// The usual distance between two.
    pub step: f64,
    /// The cap in the lowest power mode.
    pub lowest_mode: f64,
}

/// Why a board's file cannot be used.
#[derive(Debug, thiserror::Error)]
enum ProfileError {
    #[error(transparent)]
    Read(std::io::Error),
    #[error("{}", .0.message())]
    Syntax(#[from] toml::de::Error),
    #[error("idle_w must be under full_w, and max_temp_c from 40 up to throttle_c")]
    Limits,
    #[error("gpu_mhz and memory_mhz must rise")]
    Clocks,
}

impl Profile {
    /// The built-in file with this name or alias.
    pub fn named(name: &str) -> Result<Self, String> {
        let wanted = name.trim().to_ascii_lowercase();
        let found = Self::built_in().find(|(file, profile)| *file == wanted || profile.alias.as_ref() == Some(&wanted));
        found.map(|(_, profile)| profile).ok_or_else(|| {
            let aliases = Self::built_in().filter_map(|(_, profile)| profile.alias);
            let names: Vec<_> = aliases.chain(BUILT_IN.iter().map(|(file, _)| file.to_string())).collect();
            format!("there is no board {name:?}: use one of {}", names.join(", "))
        })
    }

    /// Every built-in file, with its name.
    pub fn built_in() -> impl Iterator<Item = (&'static str, Self)> {
        BUILT_IN.iter().filter_map(|(file, text)| Some((*file, Self::parse(text).ok()?)))
    }

    fn parse(text: &str) -> Result<Self, ProfileError> {
        let profile: Self = toml::from_str(text)?;
        let GpuClocks { lowest, top, step, .. } = profile.gpu_mhz;
        let rising = |values: &[f64]| values.windows(2).all(|pair| pair[0] < pair[1]);
        if !rising(&[0.0, profile.idle_w, profile.full_w, 1e4])
            || !rising(&[40.0, profile.max_temp_c, profile.throttle_c, 150.0])
        {
            return Err(ProfileError::Limits);
        }
        if !rising(&[0.0, lowest, top, 1e4]) || !rising(&[1.0, step]) || !rising(&profile.memory_mhz) {
            return Err(ProfileError::Clocks);
        }
        Ok(profile)
    }

    /// The part number and the file for the module in `tree`. A site's file that cannot be used goes to `problems`.
    pub(crate) fn identify(tree: &Tree, problems: &mut Vec<String>) -> (Option<String>, Option<Self>) {
        let Some(part) = device_tree(tree, "compatible").and_then(|compatible| part_in(&compatible)) else {
            return (None, None);
        };
        let site =
            tree.list(SITE_FOLDER, "").into_iter().filter(|file| file.extension().is_some_and(|end| end == "toml"));
        let site = site.filter_map(|file| {
            let profile = tree.read(&file).map_err(ProfileError::Read).and_then(|text| Self::parse(&text));
            profile.map_err(|cause| problems.push(format!("/{} is ignored: {cause}", file.display()))).ok()
        });
        let profile =
            site.chain(Self::built_in().map(|(_, profile)| profile)).find(|profile| profile.parts.contains(&part));
        (Some(part), profile)
    }

    /// What the governor needs to know, with the GPU clocks of the fastest mode.
    pub fn envelope(&self) -> Envelope {
        let GpuClocks { lowest, top, step, .. } = self.gpu_mhz;
        let below_top = (0..).map(|index| lowest + f64::from(index) * step).take_while(|mhz| *mhz < top - step / 4.0);
        Envelope {
            idle_w: self.idle_w,
            full_w: self.full_w,
            throttle_c: self.throttle_c,
            default_max_temp_c: self.max_temp_c,
            gpu_steps_hz: below_top.chain([top]).map(|mhz| (mhz * 1e6) as u64).collect(),
        }
    }
}

/// A property of the device tree's root.
pub(crate) fn device_tree(tree: &Tree, property: &str) -> Option<String> {
    let mut folders = ["proc/device-tree", "sys/firmware/devicetree/base"].iter();
    let text = folders.find_map(|folder| tree.read(format!("{folder}/{property}")).ok())?;
    Some(text.trim_end_matches('\0').to_owned())
}

/// The module's part number in a `compatible` list. A kit that emulates a smaller module keeps its own rails and
/// limits, so it is known by what it is and not by what it emulates.
fn part_in(compatible: &str) -> Option<String> {
    let entries: Vec<_> = compatible.split(['\0', '\n']).filter_map(|entry| entry.strip_prefix("nvidia,")).collect();
    let is_part = |text: &&str| text.len() == 10 && text.starts_with('p') && text.as_bytes()[5] == b'-';
    let after_carrier = || entries.iter().filter_map(|entry| entry.split_once('+')?.1.get(..10)).find(is_part);
    entries.iter().copied().find(is_part).or_else(after_carrier).map(str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_board_file_is_valid_and_marks_only_its_own_keys() {
        let mut parts = std::collections::BTreeSet::new();
        for (file, text) in BUILT_IN {
            let profile = Profile::parse(text).unwrap_or_else(|cause| panic!("{file}: {cause}"));
            assert!(profile.unconfirmed.iter().all(|key| text.contains(&format!("\n{key} = "))), "{file}");
            assert!(profile.parts.into_iter().all(|part| parts.insert(part)), "{file}");
        }
        assert_eq!(Profile::named("Orin-NX").unwrap().name, "Jetson Orin NX 16 GB");
        assert!(Profile::named("xavier").unwrap_err().contains("orin-nx, "));
    }

    #[test]
    fn the_module_is_known_by_its_own_entry_or_by_the_kit_that_emulates_another() {
        let part = |text| part_in(text).unwrap_or_default();
        assert_eq!(part("nvidia,p3768-0000+p3767-0005-super\0nvidia,p3767-0005\0nvidia,tegra234"), "p3767-0005");
        assert_eq!(part("nvidia,p3737-0000+p3701-0000-as-p3767-0003\0nvidia,tegra234"), "p3701-0000");
        assert_eq!(part("linux,dummy-virt\0nvidia,é+pééééé"), "");
    }
}
