//! The `modbus` table.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use schemars::JsonSchema;
use serde::Deserialize;

use super::authority::socket_address;
use super::{Problems, Table};

/// The most values that a PLC can write.
pub const MAX_VALUES: usize = 16;
/// The characters of a text value that states no `length`.
const DEFAULT_TEXT_LENGTH: u16 = 16;

/// The Modbus TCP server.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ModbusConfig {
    /// One of the node's IP addresses, not `0.0.0.0`, and a port. Any address but loopback needs `clients`.
    #[serde(default = "default_listen")]
    pub listen: String,
    /// The addresses, or networks such as `10.0.0.0/24`, that may connect. By default only this machine.
    #[serde(default)]
    pub clients: Vec<String>,
    /// Which half of a 32-bit value has the lower address. By default `"high_first"`.
    #[serde(default)]
    pub word_order: WordOrder,
    /// A connection that sends nothing for this long is closed.
    #[serde(default = "default_idle_timeout_s")]
    #[schemars(range(min = 1, max = 86_400))]
    pub idle_timeout_s: f64,
    /// The PLC must change `plc_heartbeat` this often. Without it, the PLC cannot write that register.
    #[schemars(range(min = 0.1, max = 3600))]
    pub heartbeat_timeout_s: Option<f64>,
    /// Whether the PLC may write the "line running" bit.
    #[serde(default)]
    pub line_running: bool,
    /// Inspections, as `CAMERA/NAME`, whose results the PLC collects although something else triggers them.
    #[serde(default)]
    pub results: Vec<String>,
    /// The first address of each block named here, in place of the one that follows from its name.
    #[serde(default)]
    pub addresses: BTreeMap<String, u16>,
    /// What the PLC writes into the `context` of events. At most 16.
    #[serde(default, rename = "value")]
    pub values: Vec<ValueConfig>,
}

/// The order of the two registers of a 32-bit value.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WordOrder {
    /// The more significant half comes first.
    #[default]
    HighFirst,
    /// The less significant half comes first.
    LowFirst,
}

/// Registers that the PLC writes, and that become one entry of the context.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ValueConfig {
    /// Its key in the context.
    pub name: String,
    /// Its first register, counted from 0.
    pub address: u16,
    /// How its registers are read. By default `"u16"`.
    #[serde(default, rename = "type")]
    pub kind: ValueKind,
    /// The characters of a text, two to a register. By default 16.
    #[schemars(range(min = 1, max = 64))]
    pub length: Option<u16>,
    /// How many of a whole number's digits are behind the point: with 1, the register's 125 means 12.5.
    #[schemars(range(min = 0, max = 9))]
    pub decimals: Option<u8>,
}

/// The type of a value that the PLC writes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ValueKind {
    /// One register, from 0 to 65,535.
    #[default]
    U16,
    /// One register, with a sign.
    I16,
    /// Two registers.
    U32,
    /// Two registers, with a sign.
    I32,
    /// Two registers, as an IEEE 754 number.
    F32,
    /// Characters, the first in a register's high byte. A zero byte ends it.
    Text,
}

fn default_listen() -> String {
    "127.0.0.1:1502".into()
}

fn default_idle_timeout_s() -> f64 {
    60.0
}

impl ModbusConfig {
    /// The address to listen on, unless `listen` is not one.
    pub fn address(&self) -> Option<SocketAddr> {
        socket_address(&self.listen)
    }

    /// `clients`, each written as an address and a prefix length.
    pub fn client_networks(&self) -> Vec<String> {
        self.networks().map(|network| format!("{}/{}", network.address, network.prefix)).collect()
    }

    /// Whether a client at this address may connect.
    pub fn admits(&self, client: IpAddr) -> bool {
        let client = client.to_canonical();
        if self.clients.is_empty() {
            return client.is_loopback();
        }
        self.networks().any(|network| network.contains(client))
    }

    fn networks(&self) -> impl Iterator<Item = Network> {
        self.clients.iter().filter_map(|text| Network::parse(text))
    }
}

impl ValueConfig {
    /// How many registers it takes.
    pub fn registers(&self) -> u16 {
        match self.kind {
            ValueKind::U16 | ValueKind::I16 => 1,
            ValueKind::U32 | ValueKind::I32 | ValueKind::F32 => 2,
            ValueKind::Text => self.length.unwrap_or(DEFAULT_TEXT_LENGTH).div_ceil(2),
        }
    }
}

struct Network {
    address: IpAddr,
    prefix: u32,
    /// The bits after the prefix, in which a member may differ.
    host_bits: u32,
}

impl Network {
    fn parse(text: &str) -> Option<Self> {
        let mut parts = text.trim().splitn(2, '/');
        let address = parts.next()?.parse::<IpAddr>().ok()?.to_canonical();
        let all_bits: u32 = if address.is_ipv4() { 32 } else { 128 };
        let prefix = parts.next().map_or(Some(all_bits), |bits| bits.parse().ok())?;
        Some(Self { address, prefix, host_bits: all_bits.checked_sub(prefix)? })
    }

    fn contains(&self, client: IpAddr) -> bool {
        let differing = match (self.address, client) {
            (IpAddr::V4(ours), IpAddr::V4(theirs)) => u128::from(ours.to_bits() ^ theirs.to_bits()),
            (IpAddr::V6(ours), IpAddr::V6(theirs)) => ours.to_bits() ^ theirs.to_bits(),
            _ => return false,
        };
        differing.checked_shr(self.host_bits).unwrap_or(0) == 0
    }
}

impl Table for ModbusConfig {
    fn validate(&self, problems: &mut Problems) {
        match self.address() {
            None => problems.add(
                "listen",
                format!("{:?} is not an IP address with a port, such as \"10.0.0.7:1502\"", self.listen),
            ),
            Some(address) if address.port() == 0 => problems.add("listen", "the port must be from 1 to 65535"),
            Some(address) if address.ip().is_unspecified() => problems
                .add("listen", "Modbus has no login, so name the node's address on the PLC's network, not all of them"),
            Some(address) if !address.ip().is_loopback() && self.clients.is_empty() => problems
                .add("listen", format!("other machines can reach {address}, so [modbus] needs `clients` as well")),
            Some(_) => {}
        }
        for (index, client) in self.clients.iter().enumerate().filter(|(_, text)| Network::parse(text).is_none()) {
            let message = format!("{client:?} is not an IP address, or a network such as \"10.0.0.0/24\"");
            problems.add(&format!("clients.{index}"), message);
        }
        if self.values.len() > MAX_VALUES {
            let message = format!("a PLC can write at most {MAX_VALUES} values, not {}", self.values.len());
            return problems.add(&format!("value.{MAX_VALUES}"), message);
        }
        problems.each("value", &self.values);
        problems.unique_names("value", self.values.iter().map(|value| &value.name));
    }
}

impl Table for ValueConfig {
    fn validate(&self, problems: &mut Problems) {
        problems.name("name", &self.name);
        if self.length.is_some() && self.kind != ValueKind::Text {
            problems.add("length", "only a value of type \"text\" has a `length`");
        }
        if self.decimals.is_some() && matches!(self.kind, ValueKind::Text | ValueKind::F32) {
            problems.add("decimals", "only a whole number has `decimals`");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    fn parse(text: &str) -> Result<ModbusConfig, String> {
        crate::config::parse(text, Path::new("/")).map_err(|error| error.to_string())
    }

    #[test]
    fn only_listed_clients_are_admitted_and_with_no_list_only_this_machine() {
        let admits = |text: &str, client: &str| parse(text).unwrap().admits(client.parse().unwrap());
        assert!(admits("", "127.0.0.1") && admits("", "::1") && !admits("", "192.0.2.5"));
        let listed = "listen = '192.0.2.1:502'\nclients = ['192.0.2.5', '198.51.100.0/25', '2001:db8::/32']";
        for client in ["192.0.2.5", "::ffff:192.0.2.5", "198.51.100.127", "2001:db8::9"] {
            assert!(admits(listed, client), "{client}");
        }
        for client in ["192.0.2.4", "198.51.100.128", "2001:db9::9", "127.0.0.1"] {
            assert!(!admits(listed, client), "{client}");
        }
        assert!(admits("clients = ['::/0']", "2001:db8::9") && !admits("clients = ['::/0']", "192.0.2.5"));
    }

    #[test]
    fn each_mistake_is_named() {
        for (text, expected) in [
            ("listen = '1502'", "not an IP address with a port"),
            ("listen = '127.0.0.1:0'", "the port must be"),
            ("listen = '0.0.0.0:502'\nclients = ['192.0.2.5']", "not all of them"),
            ("listen = '192.0.2.1:502'", "needs `clients`"),
            ("clients = ['plc.example']", "not an IP address, or a network"),
            ("clients = ['192.0.2.0/33']", "not an IP address, or a network"),
            ("value = [{ name = 'a', address = 100, length = 4 }]", "has a `length`"),
            ("value = [{ name = 'a', address = 100, type = 'f32', decimals = 1 }]", "has `decimals`"),
            ("value = [{ name = 'a', address = 100 }, { name = 'a', address = 101 }]", "is named \"a\""),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
