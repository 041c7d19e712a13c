//! The systemd units, as systemd itself judges them.

use std::process::Command;

use linewatch_tests::files::{program, skip};
use tempfile::TempDir;

#[test]
fn the_units_verify_and_the_agents_exposure_is_at_most_three() {
    let dir = TempDir::new().unwrap();
    let programs = program("linewatch").parent().unwrap().join("linewatch");
    let units = [
        ("linewatch.service", include_str!("../../systemd/linewatch.service")),
        ("linewatch-watchdog.service", include_str!("../../systemd/linewatch-watchdog.service")),
    ];
    let files = units.map(|(name, text)| {
        std::fs::write(dir.path().join(name), text.replace("/usr/bin/linewatch", programs.to_str().unwrap())).unwrap();
        dir.path().join(name)
    });
    let Ok(verdict) = Command::new("systemd-analyze").arg("verify").args(&files).output() else {
        return skip("systemd-analyze is not installed");
    };
    assert!(verdict.status.success() && !String::from_utf8_lossy(&verdict.stderr).contains("linewatch"), "{verdict:?}");
    let arguments = ["security", "--offline=true", "--threshold=30"];
    let score = Command::new("systemd-analyze").args(arguments).arg(&files[0]).output().unwrap();
    assert!(score.status.success(), "{}", String::from_utf8_lossy(&score.stdout));
}
