//! Applies `site.toml` early in each boot. The system's files go under `/run`, so no release leaves any for another.

mod firewall;
mod http;
mod needs;
mod network;
mod page;
mod site;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use linewatch_core::config::{self, ConfigError, Problems};
use linewatch_core::durable::write_durably;
use site::SiteSettings;

const FOLDER: &str = "etc/linewatch";
const CONFIGURATION: &str = "etc/linewatch/linewatch.toml";
const SETTINGS: &str = "etc/linewatch/site.toml";
const LAST_GOOD: &str = "data/identity/last-good-site.toml";
const RANDOM_NAME: &str = "data/identity/name";
const SERIAL_NUMBERS: [&str; 2] = ["proc/device-tree/serial-number", "sys/class/dmi/id/product_serial"];

/// Why the settings were not applied.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The file given to `--check` has mistakes.
    #[error(transparent)]
    Settings(#[from] ConfigError),
    /// A file could not be read or written.
    #[error("{0}: {1}")]
    File(PathBuf, io::Error),
}

/// The command line.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Read and write nothing outside this folder
    #[arg(long, value_name = "DIR", default_value = "/")]
    root: PathBuf,
    /// Only validate this file
    #[arg(long, value_name = "FILE")]
    check: Option<PathBuf>,
}

/// Applies or checks the site's settings.
pub fn run(args: Args) -> Result<(), Error> {
    match args.check {
        Some(file) => Ok(read(&file, &config::folder_of(&file), Path::new("/")).map(drop)?),
        None => apply(&args.root),
    }
}

fn apply(root: &Path) -> Result<(), Error> {
    let mut site = load(root);
    let needs = needs::Needs::load(root);
    // The firewall is still to come, so this must not end the boot's provisioning.
    if let Err(error) = needs.apply(root) {
        tracing::error!("the agent may lack its GPIO lines or a port below 1024: {error}");
    }
    site.open_ports.extend(needs.into_open_port());
    let mut files = network::files(&site);
    files.push(("run/linewatch-site/firewall.nft".into(), firewall::rules(&site)));
    if !site.ssh.authorized_keys.is_empty() {
        files.push(("run/linewatch-site/authorized_keys".into(), site.ssh.authorized_keys.join("\n") + "\n"));
    }
    for (name, text) in files {
        write(&root.join(name), |path| fs::write(path, text))?;
    }
    let name = site.hostname.map_or_else(|| default_hostname(root), Ok)?;
    tracing::info!("this device is {name}");
    write(&root.join("proc/sys/kernel/hostname"), |path| fs::write(path, name))
}

/// The file names in `file` are relative to `folder`, and are then looked for under `root`.
fn read(file: &Path, folder: &Path, root: &Path) -> Result<SiteSettings, ConfigError> {
    let check = |site: &SiteSettings, problems: &mut Problems| {
        site.http.iter().for_each(|http| http.check_files(root, problems));
    };
    config::parse_and_check(&config::read_text(file)?, folder, check).map_err(|error| error.in_file(file))
}

/// A mistake must not take a distant device off the network, so it gets the settings that last worked.
///
/// The page's files outlast a boot, so they are then left as they are.
fn load(root: &Path) -> SiteSettings {
    let path = root.join(SETTINGS);
    let last_good = root.join(LAST_GOOD);
    let written =
        if path.exists() { read(&path, &Path::new("/").join(FOLDER), root) } else { Ok(SiteSettings::default()) };
    match written {
        Ok(mut site) => {
            if let Err(error) = page::apply(root, &site) {
                tell(&format!("the page is not set up as site.toml asks: {error}"));
            }
            site.open_the_page();
            if let Err(error) = write(&last_good, |path| keep_copy(path, &site)) {
                tracing::warn!("no copy of the settings was kept: {error}");
            }
            site
        }
        Err(error) => {
            tell(&format!("site.toml is ignored, and the last good settings are used: {error}"));
            config::load(&last_good).unwrap_or_default()
        }
    }
}

/// Release 0.1.0 runs on this copy after a rollback, so it must hold no key that was added since.
fn keep_copy(path: &Path, site: &SiteSettings) -> io::Result<()> {
    let text = toml::to_string(site).map_err(io::Error::other)?;
    if holds(path, &text) { Ok(()) } else { write_durably(path, text.as_bytes()) }
}

/// The unit sends standard error to the console, which is all that a device without SSH or a page can be seen by.
fn tell(mistake: &str) {
    eprintln!("error: {mistake}");
}

fn holds(path: &Path, text: &str) -> bool {
    fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes())
}

/// From the module's serial number. A machine that has none keeps a random name on its data partition.
fn default_hostname(root: &Path) -> Result<String, Error> {
    let name_from = |file: &str, length: usize| {
        let bytes = fs::read(root.join(file)).ok()?;
        let letters = bytes.into_iter().filter(u8::is_ascii_alphanumeric).take(length);
        let id: String = letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
        // A placeholder such as "0000" or "Default string" would give many devices one name.
        id.bytes().any(|byte| matches!(byte, b'1'..=b'9')).then(|| format!("linewatch-{id}"))
    };
    let known = SERIAL_NUMBERS.iter().find_map(|file| name_from(file, 48));
    if let Some(name) = known.or_else(|| fs::read_to_string(root.join(RANDOM_NAME)).ok()) {
        return Ok(name);
    }
    let name = name_from("proc/sys/kernel/random/uuid", 13).unwrap_or_else(|| "linewatch".into());
    write(&root.join(RANDOM_NAME), |path| write_durably(path, name.as_bytes())).map(|()| name)
}

fn write(path: &Path, how: impl FnOnce(&Path) -> io::Result<()>) -> Result<(), Error> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| how(path));
    made.map_err(|error| Error::File(path.to_owned(), error))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    /// Boots with these files added, and gives the device's name.
    fn boot(root: &Path, files: &[(&str, &str)]) -> String {
        for (name, text) in files {
            write(&root.join(name), |path| fs::write(path, text)).unwrap();
        }
        apply(root).unwrap();
        fs::read_to_string(root.join("proc/sys/kernel/hostname")).unwrap()
    }

    #[test]
    fn with_no_settings_it_takes_its_serial_number_and_admits_nobody() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(boot(root.path(), &[(SERIAL_NUMBERS[0], "1421023AB4567\0")]), "linewatch-1421023ab4567");
        assert!(!root.path().join("run/linewatch-site/authorized_keys").exists());
        assert!(!fs::read_to_string(root.path().join("run/linewatch-site/firewall.nft")).unwrap().contains("tcp"));
    }

    #[test]
    fn without_a_real_serial_number_the_random_name_lasts() {
        let root = tempfile::tempdir().unwrap();
        let random = "proc/sys/kernel/random/uuid";
        let first = boot(root.path(), &[(SERIAL_NUMBERS[1], "Default string\n"), (random, "0a1b2c3d-4e5f-4071-8293")]);
        assert_eq!(first, "linewatch-0a1b2c3d4e5f4");
        assert_eq!(boot(root.path(), &[(random, "99999999-9999-4999")]), first);
    }

    #[test]
    fn a_mistake_leaves_the_last_good_settings_in_force() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(boot(root.path(), &[(SETTINGS, "hostname = \"cell-7\"")]), "cell-7");
        assert_eq!(boot(root.path(), &[(SETTINGS, "hostname = \"cell 8\"")]), "cell-7");
        assert_eq!(boot(root.path(), &[(SETTINGS, "hostname = ")]), "cell-7");
    }

    #[test]
    fn the_last_good_copy_gives_the_same_network_and_firewall_with_only_the_keys_of_release_0_1_0() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        let example = include_str!("../../../examples/site.toml");
        let outcome = || {
            let files = ["linewatch-site/firewall.nft", "systemd/network/10-linewatch-eth1.network"];
            files.map(|file| fs::read_to_string(root.join("run").join(file)).unwrap())
        };
        boot(root, &[(SETTINGS, &format!("hostname = 'cell-7'\n{example}[http]\npassword = 'hunter2hunter2'\n"))]);
        let first = outcome();
        assert!(first[0].contains("\ttcp dport 8080 accept"), "{}", first[0]);

        let copy = fs::read_to_string(root.join(LAST_GOOD)).unwrap();
        let keys = copy.parse::<toml::Table>().unwrap().into_iter().map(|(key, _)| key);
        let known = ["allow", "hostname", "interface", "ssh", "time_servers"].map(String::from);
        assert_eq!(keys.collect::<BTreeSet<_>>(), BTreeSet::from(known));
        assert!(!copy.contains("hunter2"));
        fs::remove_dir_all(root.join("run")).unwrap();
        assert_eq!(boot(root, &[(SETTINGS, "[http]\npassword = 'short'")]), "cell-7");
        assert_eq!(outcome(), first);
    }
}
