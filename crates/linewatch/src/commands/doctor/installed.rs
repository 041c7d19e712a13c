//! Whether the plugins, libraries and drivers that cameras need are installed.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use linewatch_capture::Dependency;

use super::finding::Finding;

fn is_jetson() -> bool {
    fs::read_to_string("/proc/device-tree/compatible").is_ok_and(|compatible| compatible.contains("nvidia,tegra"))
}

pub fn plugins() -> Finding {
    let mut absent = Vec::new();
    let mut fixes = BTreeSet::new();
    for dependency in Dependency::expected(is_jetson()) {
        match dependency.missing() {
            Err(error) => return Finding::fail("GStreamer", error, "reinstall libgstreamer1.0-0"),
            Ok(missing) if missing.is_empty() => {}
            Ok(missing) => {
                absent.push(format!("there is no {}, for {}", missing.join(" or "), dependency.purpose));
                fixes.insert(dependency.advice());
            }
        }
    }
    if absent.is_empty() {
        return Finding::ok("plugins", format!("{}, with all that is expected", gstreamer::version_string()));
    }
    Finding::warn("plugins", absent.join("\n"), &Vec::from_iter(fixes).join("; "))
}

/// Gives nothing where the kernel's modules are not listed, as in a container.
pub fn drivers() -> Option<Finding> {
    let release = fs::read_to_string("/proc/sys/kernel/osrelease").ok()?;
    let folder = Path::new("/lib/modules").join(release.trim());
    let loadable = fs::read_to_string(folder.join("modules.dep")).ok()?;
    let built_in = fs::read_to_string(folder.join("modules.builtin")).unwrap_or_default();
    Some(drivers_among(&format!("{loadable}\n{built_in}")))
}

/// `index` has a line for each module, which begins with its file.
fn drivers_among(index: &str) -> Finding {
    let name = |line: &str| Some(line.split(".ko").next()?.rsplit('/').next()?.replace('-', "_"));
    let available: BTreeSet<_> = index.lines().filter_map(name).collect();
    let mut absent = Vec::new();
    for dependency in Dependency::expected(is_jetson()) {
        let missing = dependency.modules.iter().filter(|module| !available.contains(*module));
        absent.extend(missing.map(|module| format!("the kernel has no {module}, for {}", dependency.purpose)));
    }
    if absent.is_empty() {
        return Finding::ok("drivers", "the kernel has all that is expected");
    }
    Finding::warn("drivers", absent.join("\n"), "install this kernel's extra modules, if such a camera is to be used")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kernel_without_the_usb_camera_driver_is_noticed() {
        let others = "kernel/drivers/net/usb/r8152.ko:\nkernel/a.ko: kernel/uvc.ko\n";
        assert!(drivers_among(others).to_string().starts_with("warn  drivers: the kernel has no uvcvideo, for USB"));
        let complete = format!("{others}kernel/drivers/media/usb/uvc/uvcvideo.ko.zst: kernel/uvc.ko.zst\n");
        assert!(drivers_among(&complete).to_string().starts_with("ok"));
    }
}
