//! The Debian package, made from the built programs and unpacked into an empty folder.

use std::fs;
use std::process::Command;

use linewatch_tests::files;
use linewatch_tests::process::succeed;
use tempfile::TempDir;

#[test]
fn the_package_holds_a_program_that_works_alone_with_its_units_and_manual() {
    if Command::new("dpkg-deb").arg("--version").output().is_err() {
        return files::skip("dpkg-deb is not on PATH");
    }
    let folder = TempDir::new().unwrap();
    let repository = files::repository();
    let mut make = Command::new(repository.join("tools/make-deb"));
    make.arg("--binaries").arg(files::program("linewatch").parent().unwrap()).arg("--out").arg(folder.path());
    let package = succeed(make.env("DPKG_DEB_COMPRESSOR_TYPE", "none"));
    let depends = succeed(Command::new("dpkg-deb").args(["--field", package.trim(), "Depends"]));
    assert!(["libc6 (>= 2.", "libssl3", "plugins-good"].iter().all(|name| depends.contains(name)), "{depends}");

    let root = folder.path().join("root");
    succeed(Command::new("dpkg-deb").args(["--extract", package.trim()]).arg(&root));
    let read = |path: &str| fs::read_to_string(root.join(path)).unwrap();
    for unit in ["linewatch.service", "linewatch-watchdog.service"] {
        let text = read(&format!("usr/lib/systemd/system/{unit}"));
        assert_eq!(text, fs::read_to_string(repository.join("systemd").join(unit)).unwrap());
        let program = text.lines().find_map(|line| line.strip_prefix("ExecStart=/")?.split(' ').next()).unwrap();
        assert!(root.join(program).is_file(), "{program}");
    }
    assert!(read("usr/share/bash-completion/completions/linewatch").contains("--annotate"));
    assert!(
        succeed(Command::new("zcat").arg(root.join("usr/share/man/man1/linewatch-detect.1.gz"))).contains("annotate")
    );

    let mut self_test = Command::new(root.join("usr/bin/linewatch"));
    self_test.args(["self-test", "--device", "cpu"]).current_dir(&root).env("XDG_CACHE_HOME", folder.path());
    assert!(succeed(&mut self_test).starts_with("passed"));
}
