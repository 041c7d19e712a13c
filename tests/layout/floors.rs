//! A crate uses only those on lower floors.

use std::fs;

use linewatch_tests::files;

/// From the ground up, as in `docs/internals/architecture.md`.
const FLOORS: [&[&str]; 5] = [
    &["core"],
    &[
        "capture",
        "conveyor",
        "cuda",
        "draw",
        "governor",
        "link",
        "model",
        "platform",
        "provision",
        "scene",
        "store",
        "history",
        "plc",
        "update",
        "web",
    ],
    &["engine", "teach", "worker"],
    &["agent"],
    &["linewatch", "watchdog"],
];
/// Each crate that may use one on its own floor, with that one.
const ON_THE_SAME_FLOOR: [(&str, &str); 2] = [("cuda", "model"), ("worker", "engine")];

fn floor(name: &str) -> usize {
    let found = FLOORS.iter().position(|floor| floor.contains(&name));
    found.unwrap_or_else(|| panic!("give the crate {name} a floor, here and in docs/internals/architecture.md"))
}

/// The workspace's crates that this one is built from. What only its tests use is left out.
fn dependencies(name: &str) -> Vec<String> {
    let file = files::repository().join("crates").join(name).join("Cargo.toml");
    let manifest: toml::Table = fs::read_to_string(file).unwrap().parse().unwrap();
    let names = manifest["dependencies"].as_table().unwrap().keys();
    names.filter_map(|name| name.strip_prefix("linewatch-")).map(String::from).collect()
}

#[test]
fn a_crate_uses_only_lower_floors() {
    for entry in fs::read_dir(files::repository().join("crates")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let own_floor = floor(&name);
        for used in dependencies(&name) {
            let is_allowed = floor(&used) < own_floor || ON_THE_SAME_FLOOR.contains(&(&name, &used));
            assert!(is_allowed, "{name} uses {used}, which is not on a lower floor");
        }
    }
}

#[test]
fn the_watchdog_links_no_video_gpu_or_network_crate() {
    let used = dependencies("watchdog");
    assert!(used.iter().any(|name| name == "governor"), "{used:?}");
    for name in ["agent", "capture", "cuda", "engine", "link", "model", "web", "worker"] {
        assert!(!used.iter().any(|used| used == name), "the watchdog runs as root, and must not use {name}");
    }
}
