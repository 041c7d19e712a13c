//! The `mqtt` table.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::authority::Authority;
use super::problems::invalid_topic_char;
use super::{Problems, Table};
use crate::permission::Permission;
use crate::secret::Password;

/// The most brokers in a list.
const MAX_BROKERS: usize = 16;

/// How to reach the broker and what to tell it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MqttConfig {
    /// The broker, as `mqtt://HOST[:1883]` or `mqtts://HOST[:8883]`, or a list of up to 16 that is tried in order.
    #[serde(rename = "url", deserialize_with = "one_or_more_brokers")]
    #[schemars(with = "OneOrMore")]
    pub brokers: Vec<Broker>,
    /// The version of MQTT. `auto` takes 5, or 3.1.1 with a broker that refuses it.
    #[serde(default)]
    pub protocol: Protocol,
    /// The name to log in with.
    pub username: Option<String>,
    /// The password to log in with.
    pub password: Option<Password>,
    /// The client identifier, where the broker prescribes one. By default `linewatch-<node>`.
    pub client_id: Option<String>,
    /// Up to eight topic levels before the node's id, such as `plant-1/vision`.
    #[serde(default = "default_prefix")]
    pub prefix: String,
    /// Seconds between pings. A silent link is given up after two.
    #[serde(default = "default_keep_alive_s")]
    #[schemars(range(min = 1, max = 3600))]
    pub keep_alive_s: u16,
    /// Takes an MQTT 3.1.1 broker's acknowledgement as acceptance, although it also acknowledges what it denies.
    #[serde(default)]
    pub trust_acks: bool,
    /// Certificates, for `mqtts://`.
    #[serde(default)]
    pub tls: TlsConfig,
    /// Which frames' detections are published.
    #[serde(default)]
    pub detections: DetectionsConfig,
    /// The queue of events on disk.
    #[serde(default)]
    pub outbox: OutboxConfig,
    /// The commands that are obeyed.
    #[serde(default)]
    pub commands: BTreeSet<Permission>,
    /// A public key in PEM. With it, the node takes only models that its private key has signed.
    pub model_key: Option<PathBuf>,
    /// Also appear as a Sparkplug B edge node.
    pub sparkplug: Option<SparkplugConfig>,
    /// Also announce sensors to Home Assistant.
    pub home_assistant: Option<HomeAssistantConfig>,
}

impl MqttConfig {
    /// The defaults for one broker.
    pub fn new(broker: Broker) -> Self {
        Self {
            brokers: vec![broker],
            protocol: Protocol::default(),
            username: None,
            password: None,
            client_id: None,
            prefix: default_prefix(),
            keep_alive_s: default_keep_alive_s(),
            trust_acks: false,
            tls: TlsConfig::default(),
            detections: DetectionsConfig::default(),
            outbox: OutboxConfig::default(),
            commands: BTreeSet::new(),
            model_key: None,
            sparkplug: None,
            home_assistant: None,
        }
    }
}

impl Table for MqttConfig {
    fn resolve_paths(&mut self, folder: &Path) {
        for path in
            [&mut self.tls.ca, &mut self.tls.certificate, &mut self.tls.key, &mut self.model_key].into_iter().flatten()
        {
            *path = folder.join(&*path);
        }
        if let Some(password) = &mut self.password {
            password.anchor(folder);
        }
    }

    fn validate(&self, problems: &mut Problems) {
        if self.password.is_some() && self.username.is_none() {
            problems.add("password", "needs a `username`");
        }
        for (key, name) in [("username", &self.username), ("client_id", &self.client_id)] {
            if name.as_ref().is_some_and(|name| name.is_empty() || name.len() > 1024 || name.contains(char::is_control))
            {
                problems.add(key, "has 1 to 1024 bytes and no control character");
            }
        }
        if let Err(problem) = check_prefix(&self.prefix) {
            problems.add("prefix", problem);
        }
        if self.tls.certificate.is_some() != self.tls.key.is_some() {
            problems.add("tls", "`certificate` and `key` go together");
        }
        let has_certificates = self.tls.ca.is_some() || self.tls.certificate.is_some();
        if let Some(plain) = self.brokers.iter().find(|broker| has_certificates && !broker.tls) {
            problems.add("url", format!("certificates are given, but {plain} is not encrypted: write mqtts://"));
        }
        if let Some(sparkplug) = &self.sparkplug {
            problems.name("sparkplug.group", &sparkplug.group);
            if let Some(host) = &sparkplug.primary_host {
                problems.name("sparkplug.primary_host", host);
            }
        }
        if let Some(Err(problem)) = self.home_assistant.as_ref().map(|discovery| check_prefix(&discovery.prefix)) {
            problems.add("home_assistant.prefix", problem);
        }
    }
}

/// A broker's address. It never holds a password, so it may be logged.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Broker {
    /// Its name or IP address, without brackets.
    pub host: String,
    /// Its TCP port.
    pub port: u16,
    /// Whether the connection is encrypted.
    pub tls: bool,
}

impl FromStr for Broker {
    type Err = String;

    fn from_str(url: &str) -> Result<Self, String> {
        if url.contains('@') {
            return Err("a broker's URL holds no login: give the username and password separately".into());
        }
        let malformed = || "a broker's URL is mqtt://HOST[:PORT] or mqtts://HOST[:PORT]".to_owned();
        let (scheme, address) = url.trim().split_once("://").ok_or_else(malformed)?;
        let (tls, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "mqtt" | "tcp" => (false, 1883),
            "mqtts" | "ssl" | "tls" => (true, 8883),
            _ => return Err(malformed()),
        };
        let address = address.strip_suffix('/').unwrap_or(address);
        let authority =
            Authority::parse(address).filter(|authority| authority.port != Some(0)).ok_or_else(malformed)?;
        Ok(Self { host: authority.host, port: authority.port.unwrap_or(default_port), tls })
    }
}

impl fmt::Display for Broker {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.tls { "mqtts" } else { "mqtt" };
        let (open, close) = if self.host.contains(':') { ("[", "]") } else { ("", "") };
        write!(formatter, "{scheme}://{open}{}{close}:{}", self.host, self.port)
    }
}

impl Serialize for Broker {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A version of MQTT.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
pub enum Protocol {
    /// MQTT 5, or 3.1.1 with a broker that refuses it.
    #[default]
    #[serde(rename = "auto")]
    Auto,
    /// MQTT 5.
    #[serde(rename = "5")]
    V5,
    /// MQTT 3.1.1.
    #[serde(rename = "3.1.1")]
    V311,
}

/// PEM files. They are read at every connection, and a change to one makes a new connection.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TlsConfig {
    /// A PEM file of the only authorities to trust. By default the system's.
    pub ca: Option<PathBuf>,
    /// A PEM file with this node's certificate, then its chain.
    pub certificate: Option<PathBuf>,
    /// A PEM file with this node's private key, not encrypted.
    pub key: Option<PathBuf>,
    /// How many days before a certificate expires the `certificate` alarm is raised.
    #[schemars(range(min = 0, max = 3650))]
    pub warn_days: u32,
}

impl Default for TlsConfig {
    fn default() -> Self {
        Self { ca: None, certificate: None, key: None, warn_days: 30 }
    }
}

/// Which frames' detections are published.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DetectionsConfig {
    /// When a frame is worth a message. `on_change` is when an object has come, gone or moved (an IoU under 0.7), or
    /// `anomaly.ok` has changed.
    pub mode: DetectionsMode,
    /// The most messages a second for each camera.
    #[schemars(range(min = 0.001, max = 1000))]
    pub max_per_s: Option<f64>,
}

/// When a frame is worth a message.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DetectionsMode {
    /// Always.
    #[default]
    All,
    /// When an object has come, gone or moved since the last message.
    OnChange,
    /// Never.
    Off,
}

/// The queue of events on disk.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OutboxConfig {
    /// The most megabytes of events to keep, at about 270 bytes each. Past that, the oldest go. Allow twice this for
    /// the file.
    #[schemars(range(min = 1, max = 65536))]
    pub max_mb: u32,
    /// The least time between two commits, unless 2,000 events are waiting. An event after a quiet spell is committed
    /// at once.
    #[schemars(range(min = 0, max = 60000))]
    pub commit_interval_ms: u32,
}

impl Default for OutboxConfig {
    fn default() -> Self {
        Self { max_mb: 512, commit_interval_ms: 500 }
    }
}

/// The Sparkplug B edge node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SparkplugConfig {
    /// The group id. The edge node id is the node's.
    pub group: String,
    /// The host application that must be online before anything is published. When it goes offline, the node sends
    /// NDEATH and tries the next broker.
    pub primary_host: Option<String>,
    /// Sends numbers in place of metric names and types in data messages, so that a decoder needs the birth.
    #[serde(default)]
    pub aliases: bool,
}

/// Home Assistant's MQTT discovery.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct HomeAssistantConfig {
    /// The discovery prefix set in Home Assistant.
    pub prefix: String,
}

impl Default for HomeAssistantConfig {
    fn default() -> Self {
        Self { prefix: "homeassistant".into() }
    }
}

/// Checks that a name can stand as one level of a topic.
fn check_topic_level(name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > 128 {
        Err("a name in a topic has 1 to 128 bytes".into())
    } else if let Some(found) = invalid_topic_char(name) {
        Err(format!("{name:?} goes into MQTT topics, so it cannot hold {found:?}"))
    } else {
        Ok(())
    }
}

/// Checks a topic prefix: up to eight levels, outside the brokers' own `$` topics.
pub fn check_prefix(prefix: &str) -> Result<(), String> {
    if prefix.starts_with('$') || prefix.split('/').count() > 8 || prefix.split('/').any(str::is_empty) {
        return Err("a prefix is one to eight names joined by `/`, and does not start with `$`".into());
    }
    prefix.split('/').try_for_each(check_topic_level)
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a broker's URL or a list of them")]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

fn one_or_more_brokers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Broker>, D::Error> {
    let urls = match OneOrMore::deserialize(deserializer)? {
        OneOrMore::One(url) => vec![url],
        OneOrMore::More(urls) => urls,
    };
    if urls.is_empty() || urls.len() > MAX_BROKERS {
        return Err(de::Error::custom(format!("give 1 to {MAX_BROKERS} brokers")));
    }
    urls.iter().map(|url| url.parse().map_err(de::Error::custom)).collect()
}

fn default_prefix() -> String {
    "linewatch".into()
}

fn default_keep_alive_s() -> u16 {
    15
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<MqttConfig, String> {
        crate::config::parse(text, Path::new("/")).map_err(|error| error.to_string())
    }

    #[test]
    fn urls_get_their_default_port() {
        let config = read(r#"url = ["mqtt://a", "MQTTS://b.example/", "tcp://[::1]", "ssl://[::1]:1"]"#).unwrap();
        let urls: Vec<_> = config.brokers.iter().map(Broker::to_string).collect();
        assert_eq!(urls, ["mqtt://a:1883", "mqtts://b.example:8883", "mqtt://[::1]:1883", "mqtts://[::1]:1"]);
        assert_eq!(read(r#"url = "mqtt://a""#).unwrap(), MqttConfig::new(config.brokers[0].clone()));
    }

    #[test]
    fn mistakes_are_named() {
        for (text, expected) in [
            (r#"url = "http://a""#, "mqtt://HOST"),
            (r#"url = "mqtt://a:99999""#, "mqtt://HOST"),
            (r#"url = "mqtt://me:secret@a""#, "holds no login"),
            ("url = []", "1 to 16 brokers"),
            ("url = 'mqtt://a'\nprefix = 'a/#'", "cannot hold '#'"),
            ("url = 'mqtt://a'\nsparkplug = { group = 'a/b' }", "a/b"),
            ("url = 'mqtt://a'\nkeep_alive_s = 0", "3600"),
            ("url = 'mqtt://a'\ndetections = { max_per_s = nan }", "max_per_s"),
            ("url = 'mqtt://a'\ncommands = ['format']", "format"),
            ("url = 'mqtt://a'\npassword = 'x'", "needs a `username`"),
            ("url = 'mqtt://a'\ntls = { ca = 'ca.pem' }", "not encrypted"),
        ] {
            let error = read(text).unwrap_err();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
