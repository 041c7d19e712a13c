//! The support archive. The configuration goes in as it was understood, in a form that has no password, URL path or
//! comment, and never as the file that was written.

use std::io;
use std::process::{Command, Stdio};

use linewatch_core::config::Config;
use linewatch_core::time::Timestamp;

const SYSTEM_FILES: [&str; 6] = [
    "/etc/os-release",
    "/etc/nv_tegra_release",
    "/proc/version",
    "/proc/driver/nvidia/version",
    "/proc/uptime",
    "/proc/meminfo",
];
const JOURNAL_LINES: &str = "--lines=1000";

/// A tar archive of `files`, with the configuration, the system's versions and the services' recent logs.
pub fn pack(config: Option<&Config>, mut files: Vec<(&str, String)>) -> io::Result<Vec<u8>> {
    let now = Timestamp::now();
    let quote = |file: &&str| Some(format!("\n--- {file}\n{}", std::fs::read_to_string(file).ok()?));
    let system: String = SYSTEM_FILES.iter().filter_map(quote).collect();
    files.push(("system.txt", format!("linewatch {} at {now}\n{system}", env!("CARGO_PKG_VERSION"))));
    files.extend(config.map(|config| ("configuration.txt", format!("{config:#?}\n"))));
    let journal = Command::new("journalctl")
        .args(["--unit=linewatch*", "--output=short-iso", JOURNAL_LINES])
        .stdin(Stdio::null())
        .output();
    files.extend(journal.ok().map(|output| ("journal.txt", String::from_utf8_lossy(&output.stdout).into_owned())));

    let mut archive = tar::Builder::new(Vec::new());
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        header.set_mtime(now.unix_ms().unsigned_abs() / 1000);
        archive.append_data(&mut header, format!("linewatch-support/{name}"), text.as_bytes())?;
    }
    archive.into_inner()
}
