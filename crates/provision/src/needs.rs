//! What the image allows the agent: only what `linewatch.toml` asks for. The agent cannot write that file.

use std::fs;
use std::path::Path;

use linewatch_core::config::modbus::ModbusConfig;
use linewatch_core::config::{self, Config, Problems, Table};
use linewatch_core::durable::write_durably;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::site::OpenPort;
use crate::{CONFIGURATION, Error, write};

const LAST_GOOD: &str = "data/identity/last-good-plc.toml";
/// `linewatch-gpio.service` runs only if this exists.
const GPIO_MARKER: &str = "run/linewatch-site/gpio";
const LOWEST_FREE_PORT: &str = "proc/sys/net/ipv4/ip_unprivileged_port_start";
const USUAL_LOWEST_FREE_PORT: u16 = 1024;

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Needs {
    gpio: bool,
    /// Its `from` is empty if only this machine may connect.
    modbus: Option<OpenPort>,
    /// The page's port, if it is one that needs a privilege.
    low_http_port: Option<u16>,
}

impl Table for Needs {
    fn validate(&self, problems: &mut Problems) {
        self.modbus.iter().for_each(|modbus| problems.nested("modbus", modbus));
    }
}

impl Needs {
    /// With a mistake in the file, the agent runs its last good configuration, which needs what it needed before.
    pub fn load(root: &Path) -> Self {
        let file = root.join(CONFIGURATION);
        let last_good = root.join(LAST_GOOD);
        let text = match Config::load(&file) {
            Ok(config) => describe(&config),
            Err(_) if file.exists() => return config::load(&last_good).unwrap_or_default(),
            Err(_) => String::new(),
        };
        if fs::read_to_string(&last_good).unwrap_or_default() != text
            && let Err(error) = write(&last_good, |path| write_durably(path, text.as_bytes()))
        {
            tracing::warn!("no note of what the agent needs was kept: {error}");
        }
        config::parse(&text, root).unwrap_or_default()
    }

    /// The opening in the firewall.
    pub fn into_open_port(self) -> Option<OpenPort> {
        self.modbus.filter(|modbus| !modbus.from.is_empty())
    }

    /// Lets the agent, which has no privileges, have the GPIO chips and a low port.
    pub fn apply(&self, root: &Path) -> Result<(), Error> {
        let marker = root.join(GPIO_MARKER);
        if self.gpio || marker.exists() {
            write(&marker, |path| if self.gpio { fs::write(path, "") } else { fs::remove_file(path) })?;
        }
        let ports = self.modbus.iter().map(|modbus| modbus.port).chain(self.low_http_port);
        match ports.min().filter(|&port| port < USUAL_LOWEST_FREE_PORT) {
            Some(port) => write(&root.join(LOWEST_FREE_PORT), |path| fs::write(path, port.to_string())),
            None => Ok(()),
        }
    }
}

/// A configuration's [`Needs`] as TOML, which holds none of its secrets. It is empty if there are none.
fn describe(config: &Config) -> String {
    let modbus = |modbus: &ModbusConfig| {
        let address = modbus.address()?;
        let from = if address.ip().is_loopback() { Vec::new() } else { modbus.client_networks() };
        Some(format!("modbus = {{ port = {}, from = {from:?} }}\n", address.port()))
    };
    let gpio = if config.uses_gpio() { "gpio = true\n" } else { "" };
    let http_port = config.http.as_ref().and_then(|http| Some(http.address().ok()?.port()));
    let low_port = http_port.filter(|port| (1..USUAL_LOWEST_FREE_PORT).contains(port));
    let http = low_port.map(|port| format!("low_http_port = {port}\n")).unwrap_or_default();
    gpio.to_owned() + &http + &config.modbus.as_ref().and_then(modbus).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    const MODEL: &str = "[model]\npath = 'builtin:conveyor'\n";
    const MODBUS: &str = "[modbus]\nlisten = '192.0.2.7:502'\nclients = [' 192.0.2.5', '198.51.100.0/024']\n";
    const OUTPUT: &str = "[[output]]\nname = 'horn'\ngpio = 'PAC.06'\nwhen = 'alarm'\n";

    /// Boots with this configuration. Gives the firewall's TCP rules, and whether GPIO is admitted.
    fn boot(root: &Path, tables: &str) -> (Vec<String>, bool) {
        write(&root.join(CONFIGURATION), |path| fs::write(path, format!("{MODEL}{tables}"))).unwrap();
        crate::apply(root).unwrap();
        let firewall = fs::read_to_string(root.join("run/linewatch-site/firewall.nft")).unwrap();
        let rules = firewall.lines().filter(|line| line.contains("tcp")).map(|line| line.trim().to_owned());
        (rules.collect(), root.join(GPIO_MARKER).exists())
    }

    #[test]
    fn only_what_is_configured_is_admitted_and_a_mistake_takes_nothing_away() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        assert_eq!(boot(root, "[modbus]\nclients = ['127.0.0.1']\n"), (vec![], false));
        assert!(!root.join(LOWEST_FREE_PORT).exists());

        let rules = ["192.0.2.5/32", "198.51.100.0/24"].map(|from| format!("ip saddr {from} tcp dport 502 accept"));
        assert_eq!(boot(root, &format!("{MODBUS}{OUTPUT}")), (rules.to_vec(), true));
        assert_eq!(fs::read_to_string(root.join(LOWEST_FREE_PORT)).unwrap(), "502");
        assert_eq!(boot(root, "[modbus"), (rules.to_vec(), true));
        assert_eq!(boot(root, ""), (vec![], false));

        boot(root, &format!("{MODBUS}[http]\nlisten = '127.0.0.1:80'\n"));
        assert_eq!(fs::read_to_string(root.join(LOWEST_FREE_PORT)).unwrap(), "80");
    }
}
