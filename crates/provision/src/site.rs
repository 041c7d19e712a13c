//! `site.toml`. Its values are pasted into other programs' files, so each is held to a narrow form.

use std::net::IpAddr;
use std::path::Path;

use linewatch_core::config::{Problems, Table};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::http::Http;

const SOURCE_RULE: &str = "must be an address, or a network like 10.0.0.0/24";

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SiteSettings {
    pub hostname: Option<String>,
    pub time_servers: Vec<String>,
    pub ssh: Ssh,
    #[serde(rename = "interface")]
    pub interfaces: Vec<Interface>,
    #[serde(rename = "allow")]
    pub open_ports: Vec<OpenPort>,
    /// Left out of the last good copy: it has passwords, and release 0.1.0 refuses a file that has it.
    #[serde(skip_serializing)]
    pub http: Option<Http>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ssh {
    pub authorized_keys: Vec<String>,
    pub from: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Interface {
    pub name: String,
    #[serde(default)]
    pub role: Role,
    pub address: Option<String>,
    pub gateway: Option<String>,
    #[serde(default)]
    pub dns: Vec<String>,
    #[schemars(range(min = 1280, max = 16_000))]
    pub mtu: Option<u32>,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    #[default]
    Plant,
    Camera,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OpenPort {
    #[schemars(range(min = 1, max = 65_535))]
    pub port: u16,
    #[serde(default)]
    pub protocol: Protocol,
    #[serde(default)]
    pub from: Vec<String>,
}

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
}

impl Table for SiteSettings {
    fn validate(&self, problems: &mut Problems) {
        if self.hostname.as_deref().is_some_and(|name| !is_word(name, "-", 63)) {
            problems.add("hostname", "must be up to 63 letters, digits and hyphens");
        }
        let is_host = |host: &str| is_address(host) || is_word(host, "-.", 253);
        each(problems, "time_servers", &self.time_servers, is_host, "must be a host's name or address");
        problems.nested("ssh", &self.ssh);
        problems.each("interface", &self.interfaces);
        problems.each("allow", &self.open_ports);
        if let Some(http) = &self.http {
            problems.nested("http", http);
            each(problems, "http.from", &http.from, is_source, SOURCE_RULE);
        }
        for (index, interface) in self.interfaces.iter().enumerate() {
            if self.interfaces[..index].iter().any(|earlier| earlier.name == interface.name) {
                problems.add(&format!("interface.{index}.name"), "is listed twice");
            }
        }
    }

    fn resolve_paths(&mut self, base: &Path) {
        self.http.iter_mut().for_each(|http| http.resolve_paths(base));
    }
}

impl SiteSettings {
    /// Whether an address of the device, or one that may reach its page, is of IPv6.
    pub fn uses_ipv6(&self) -> bool {
        let own = self.interfaces.iter().flat_map(|interface| &interface.address);
        own.chain(self.http.iter().flat_map(|http| &http.from)).any(|address| address.contains(':'))
    }

    /// Adds the page's port to those that are open.
    pub fn open_the_page(&mut self) {
        let open = |http: &Http| OpenPort { port: http.port, protocol: Protocol::Tcp, from: http.from.clone() };
        self.open_ports.extend(self.http.as_ref().filter(|http| !http.is_local()).map(open));
    }
}

impl Table for Ssh {
    fn validate(&self, problems: &mut Problems) {
        let is_key = |line: &str| {
            !line.trim_end().contains(char::is_control) && line.split(' ').skip(1).any(|word| word.starts_with("AAAA"))
        };
        each(problems, "authorized_keys", &self.authorized_keys, is_key, "must be the one line of a .pub file");
        sources(problems, &self.from);
    }
}

impl Table for Interface {
    fn validate(&self, problems: &mut Problems) {
        if !is_word(&self.name, "-_.", 15) {
            problems.add("name", "must be an interface's name as `ip link` shows it");
        }
        if self.address.as_deref().is_some_and(|address| !is_network(address)) {
            problems.add("address", "must be an address with its prefix length, like 10.0.0.5/24");
        }
        match &self.gateway {
            Some(_) if self.role == Role::Camera => problems.add("gateway", "a camera network has no way out"),
            Some(_) if self.address.is_none() => problems.add("gateway", "needs `address`; DHCP brings its own"),
            Some(gateway) if !is_address(gateway) => problems.add("gateway", "must be an address"),
            _ => {}
        }
        each(problems, "dns", &self.dns, is_address, "must be an address");
    }
}

impl Table for OpenPort {
    fn validate(&self, problems: &mut Problems) {
        sources(problems, &self.from);
    }
}

fn sources(problems: &mut Problems, from: &[String]) {
    each(problems, "from", from, is_source, SOURCE_RULE);
}

fn is_source(text: &str) -> bool {
    is_address(text) || is_network(text)
}

fn each(problems: &mut Problems, key: &str, values: &[String], is_right: impl Fn(&str) -> bool, rule: &str) {
    for (index, _) in values.iter().enumerate().filter(|(_, value)| !is_right(value)) {
        problems.add(&format!("{key}.{index}"), rule);
    }
}

fn is_word(text: &str, punctuation: &str, longest: usize) -> bool {
    text.len() <= longest
        && text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.chars().all(|letter| letter.is_ascii_alphanumeric() || punctuation.contains(letter))
}

fn is_address(text: &str) -> bool {
    text.parse::<IpAddr>().is_ok()
}

fn is_network(text: &str) -> bool {
    text.split_once('/').is_some_and(|(address, length)| {
        let longest = if address.contains(':') { 128 } else { 32 };
        is_address(address) && length.parse::<u8>().is_ok_and(|bits| bits <= longest && bits.to_string() == length)
    })
}

#[cfg(test)]
pub mod tests {
    use linewatch_core::config;

    use super::*;

    pub fn example() -> SiteSettings {
        config::parse(include_str!("../../../examples/site.toml"), Path::new("/")).unwrap()
    }

    #[test]
    fn nothing_can_break_out_into_another_programs_file() {
        for (text, key) in [
            ("hostname = 'a.b'", "hostname"),
            ("time_servers = [\"a\\nNTP=b\"]", "time_servers"),
            ("ssh.authorized_keys = ['-----BEGIN OPENSSH PRIVATE KEY-----']", "authorized_keys"),
            ("ssh.from = ['10.0.0.0/33']", "from"),
            ("allow = [{ port = 80, from = ['0.0.0.0/0 accept'] }]", "from"),
            ("allow = [{ port = 0 }]", "port"),
            ("interface = [{ name = 'eth0\" accept' }]", "name"),
            ("interface = [{ name = 'eth0' }, { name = 'eth0' }]", "twice"),
            ("interface = [{ name = 'eth0', address = '10.0.0.5' }]", "prefix length"),
            ("interface = [{ name = 'eth0', address = '10.0.0.5/024' }]", "prefix length"),
            (
                "interface = [{ name = 'eth0', role = 'camera', address = '10.0.0.5/8', gateway = '10.0.0.1' }]",
                "way out",
            ),
        ] {
            let error = config::parse::<SiteSettings>(text, Path::new("/")).unwrap_err().to_string();
            assert!(error.contains(key), "{text}: {error}");
        }
    }
}
