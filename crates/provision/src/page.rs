//! Gives the page its passwords, and a device without a configuration one that serves the page.
//!
//! These files are on the data partition, so that a release which cannot read `site.toml` still serves the page.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;

use linewatch_core::config::model::BUILTIN_CONVEYOR;
use linewatch_core::config::{self, Config};
use linewatch_core::durable::{write_durably, write_private};
use linewatch_core::secret::Password;

use crate::http::{Http, read_password};
use crate::site::SiteSettings;
use crate::{CONFIGURATION, Error, FOLDER, holds, tell, write};

const PASSWORD: &str = "http-password.generated";
const VIEWER_PASSWORD: &str = "http-viewer-password.generated";
/// What was last written as the configuration. A file that differs from it is the user's.
const LAST_WRITTEN: &str = "data/identity/generated-linewatch.toml";
const RANDOM: &str = "proc/sys/kernel/random/uuid";
const HEADING: &str = "\
# Written from site.toml at each boot, until you edit it. After that it is yours, and is never overwritten.
# What is set up from the page is kept in the state folder, and is merged with your edits.
";

pub fn apply(root: &Path, site: &SiteSettings) -> Result<(), Error> {
    let http = site.http.as_ref();
    let passwords = [
        (PASSWORD, http.map(|http| &http.password)),
        (VIEWER_PASSWORD, http.and_then(|http| Some(&http.viewer.as_ref()?.password))),
    ];
    // The configuration never names a file that is not there, wherever the power is cut.
    for (name, password) in passwords {
        password.map_or(Ok(()), |password| store_password(root, name, password))?;
    }
    configure(root, &http.map(|http| table(http, site.uses_ipv6())).unwrap_or_default())?;
    passwords.iter().filter(|(_, password)| password.is_none()).try_for_each(|(name, _)| revoke_password(root, name))
}

/// The `[http]` table of `linewatch.toml`.
fn table(http: &Http, uses_ipv6: bool) -> String {
    let address = match (http.is_local(), uses_ipv6) {
        (true, _) => "127.0.0.1",
        (false, true) => "[::]",
        (false, false) => "0.0.0.0",
    };
    let mut text = format!("\n[http]\nlisten = \"{address}:{}\"\npassword = {{ file = {PASSWORD:?} }}\n", http.port);
    if http.viewer.is_some() {
        text += &format!("viewer = {{ password = {{ file = {VIEWER_PASSWORD:?} }} }}\n");
    }
    if !http.hosts.is_empty() {
        text += &format!("hosts = {:?}\n", http.hosts);
    }
    if let Some(tls) = &http.tls {
        let [certificate, key] = [&tls.certificate, &tls.key].map(|file| toml::Value::from(&*file.to_string_lossy()));
        text += &format!("tls = {{ certificate = {certificate}, key = {key} }}\n");
    }
    text
}

/// Without a `table`, a configuration of ours only loses its page, so that the cameras go on counting.
fn configure(root: &Path, table: &str) -> Result<(), Error> {
    let file = root.join(CONFIGURATION);
    let last_written = root.join(LAST_WRITTEN);
    let text = format!("{HEADING}\n[model]\npath = {BUILTIN_CONVEYOR:?}\n{table}");
    let is_absent = file.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound);
    // A power cut can leave the file written and its copy not.
    let is_ours = holds(&file, &text) || fs::read_to_string(&last_written).is_ok_and(|last| holds(&file, &last));
    if is_ours || (is_absent && !table.is_empty()) {
        write_for_the_agent(&file, &text)?;
        if !holds(&last_written, &text) {
            write(&last_written, |path| write_durably(path, text.as_bytes()))?;
        }
    } else if !table.is_empty()
        && let (Ok(theirs), Ok(ours)) = (Config::load(&file), Config::parse(&text, &config::folder_of(&file)))
        && theirs.http != ours.http
    {
        tell(&format!("[http] in site.toml is not all in force. linewatch.toml is yours, so put this in it:{table}"));
    }
    Ok(())
}

fn store_password(root: &Path, name: &str, password: &Password) -> Result<(), Error> {
    let file = root.join(FOLDER).join(name);
    let secret = read_password(password, root).map_err(|cause| Error::File(file.clone(), io::Error::other(cause)))?;
    write_for_the_agent(&file, secret.expose())
}

/// A user's configuration may still name the file, and would fail without it. It then gets a password that nobody knows.
fn revoke_password(root: &Path, name: &str) -> Result<(), Error> {
    let file = root.join(FOLDER).join(name);
    if !file.exists() {
        return Ok(());
    }
    let is_named = config::read_text_lossy(&root.join(CONFIGURATION)).is_ok_and(|text| text.contains(name));
    match fs::read_to_string(root.join(RANDOM)) {
        Ok(random) if is_named => write_for_the_agent(&file, &random),
        _ => write(&file, |path| fs::remove_file(path)),
    }
}

/// The agent may read it, as a member of the folder's group, and nobody else but root.
fn write_for_the_agent(file: &Path, text: &str) -> Result<(), Error> {
    write(file, |path| {
        if !holds(path, text) {
            write_private(path, text.as_bytes())?;
        }
        chown(path, None, Some(config::folder_of(path).metadata()?.gid()))?;
        fs::set_permissions(path, Permissions::from_mode(0o640))
    })
}

#[cfg(test)]
mod tests {
    use tempfile::TempDir;

    use super::*;
    use crate::SETTINGS;

    const BOTH: &str = "[http]\npassword = 'first password'\nviewer.password = 'only looking'\n";

    struct Device(TempDir);

    impl Device {
        fn new() -> Self {
            let device = Self(tempfile::tempdir().unwrap());
            device.put(RANDOM, "0a1b2c3d-4e5f-4071-8293\n");
            device
        }

        fn put(&self, name: &str, text: &str) {
            write(&self.0.path().join(name), |path| fs::write(path, text)).unwrap();
        }

        fn text(&self, name: &str) -> Option<String> {
            fs::read_to_string(self.0.path().join(name)).ok()
        }

        /// Gives the firewall's TCP rules.
        fn boot(&self, site: &str) -> Vec<String> {
            self.put(SETTINGS, site);
            crate::apply(self.0.path()).unwrap();
            let firewall = self.text("run/linewatch-site/firewall.nft").unwrap();
            firewall.lines().filter(|line| line.contains("tcp")).map(|line| line.trim().to_owned()).collect()
        }

        fn config(&self) -> Config {
            Config::load(&self.0.path().join(CONFIGURATION)).unwrap()
        }

        /// The page's address and its passwords, as the agent reads them.
        fn page(&self) -> Vec<String> {
            let Some(http) = self.config().http else { return Vec::new() };
            let passwords = http.password.into_iter().chain(http.viewer.map(|viewer| viewer.password));
            [http.listen].into_iter().chain(passwords.map(|it| it.read().unwrap().expose().to_owned())).collect()
        }
    }

    #[test]
    fn a_device_without_a_configuration_gets_one_that_follows_its_site_file() {
        let device = Device::new();
        assert!(device.boot("hostname = 'cell-7'").is_empty());
        assert_eq!(device.text(CONFIGURATION), None);

        assert_eq!(device.boot(BOTH), ["tcp dport 8080 accept"]);
        assert_eq!(device.page(), ["0.0.0.0:8080", "first password", "only looking"]);
        assert!(device.config().model.is_builtin() && device.config().cameras.is_empty());
        let folder = device.0.path().join(FOLDER);
        assert_eq!(folder.join(PASSWORD).metadata().unwrap().mode() & 0o777, 0o640);

        assert_eq!(device.boot("[http]\npassword = 'short'"), ["tcp dport 8080 accept"]);
        assert_eq!(device.page(), ["0.0.0.0:8080", "first password", "only looking"]);

        device.put("etc/linewatch/secret", "\u{feff}\"second\" é\\\r\n");
        let changed = "[http]\npassword = { file = 'secret' }\nport = 443\nfrom = 'fd00::/8'\nhosts = 'cell.example'\n\
            tls = { certificate = 'secret', key = '/etc/linewatch/secret' }";
        assert_eq!(device.boot(changed), ["ip6 saddr fd00::/8 tcp dport 443 accept"]);
        assert_eq!(device.page(), ["[::]:443", "\"second\" é\\"]);
        let http = device.config().http.unwrap();
        assert_eq!(http.hosts, ["cell.example"]);
        assert_eq!(http.tls.unwrap().certificate, Path::new("/etc/linewatch/secret"));
        assert_eq!(device.text("proc/sys/net/ipv4/ip_unprivileged_port_start").unwrap(), "443");

        assert!(device.boot(&format!("{BOTH}from = ['127.0.0.1']")).is_empty());
        assert_eq!(device.page()[0], "127.0.0.1:8080");

        assert!(device.boot("").is_empty() && device.page().is_empty());
        assert!(!folder.join(PASSWORD).exists() && !folder.join(VIEWER_PASSWORD).exists());
    }

    #[test]
    fn a_users_configuration_is_never_overwritten() {
        for own in ["[model]\npath = 'parts.onnx'\n", "[model", ""] {
            let device = Device::new();
            device.put(CONFIGURATION, own);
            for site in [BOTH, ""] {
                device.boot(site);
                assert_eq!(device.text(CONFIGURATION).unwrap(), own);
            }
        }
    }

    #[test]
    fn an_edited_configuration_is_kept_and_its_passwords_can_still_be_changed_and_revoked() {
        let device = Device::new();
        device.boot(BOTH);
        let edited = device.text(CONFIGURATION).unwrap() + "[mqtt]\nurl = 'mqtt://broker.example'\n";
        device.put(CONFIGURATION, &edited);
        device.boot("[http]\npassword = 'second password'");
        assert_eq!(device.text(CONFIGURATION).unwrap(), edited);
        assert_eq!(device.page(), ["0.0.0.0:8080", "second password", "0a1b2c3d-4e5f-4071-8293"]);
    }

    #[test]
    fn a_power_cut_before_the_copy_was_kept_does_not_make_the_file_the_users() {
        let device = Device::new();
        device.boot(BOTH);
        fs::remove_file(device.0.path().join(LAST_WRITTEN)).unwrap();
        device.boot(BOTH);
        device.boot(&format!("{BOTH}port = 8081"));
        assert_eq!(device.page()[0], "0.0.0.0:8081");
    }
}
