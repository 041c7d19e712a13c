//! The addresses of SRT and UDP streams, whose URLs hold options in place of a path and a login.

use std::fmt;

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};

use crate::config::authority::Authority;

/// What an empty host stands for: all of the node's own addresses.
const ANY_HOST: &str = "0.0.0.0";

/// A host and a port.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    /// A name or an IP address, without brackets.
    pub host: String,
    /// The port.
    pub port: u16,
}

/// An SRT stream. It has no `Debug`, since its passphrase and its stream's id are secrets.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SrtAddress {
    /// The sender, or where the node listens.
    pub endpoint: Endpoint,
    /// The node waits for the sender to call.
    pub listens: bool,
    /// What the stream is encrypted with.
    pub passphrase: Option<String>,
    /// Which of a server's streams is wanted.
    pub stream_id: Option<String>,
    /// How long a lost packet is waited for.
    pub latency_ms: Option<u16>,
}

/// A stream that is sent to the node, or to a multicast group, as datagrams.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct UdpAddress {
    /// One of the node's own addresses, or the group.
    pub endpoint: Endpoint,
    /// The network interface on which the group is joined.
    pub interface: Option<String>,
}

impl Endpoint {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim_end_matches('/');
        let host = if text.starts_with(':') { ANY_HOST } else { "" };
        let authority = Authority::parse(&format!("{host}{text}"))?;
        Some(Self { host: authority.host, port: authority.port.filter(|port| *port != 0)? })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(formatter, "[{host}]:{port}") } else { write!(formatter, "{host}:{port}") }
    }
}

impl SrtAddress {
    /// The lengths of passphrase that SRT takes, in bytes.
    pub const PASSPHRASE_BYTES: std::ops::RangeInclusive<usize> = 10..=79;

    /// No error quotes an option: one that is unknown may be the tail of a passphrase that holds a raw `&`.
    pub(super) fn parse(rest: &str) -> Result<Self, &'static str> {
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        let endpoint = Endpoint::parse(location).ok_or("has no valid host and port; write srt://HOST:PORT")?;
        let listens = endpoint.host == ANY_HOST;
        let mut address = Self { endpoint, listens, passphrase: None, stream_id: None, latency_ms: None };
        for (key, value) in options(query) {
            match (key, value.as_str()) {
                ("mode", "caller") => address.listens = false,
                ("mode", "listener") => address.listens = true,
                ("mode", _) => return Err("has a mode that is neither caller nor listener"),
                ("passphrase", _) if Self::PASSPHRASE_BYTES.contains(&value.len()) => address.passphrase = Some(value),
                ("passphrase", _) => return Err("has a passphrase that is not 10 to 79 bytes long"),
                ("streamid", _) => address.stream_id = Some(value),
                ("latency", _) => {
                    address.latency_ms = Some(value.parse().map_err(|_| "has a latency that is not 0 to 65535 ms")?);
                }
                // The sender chooses the length of the key.
                ("pbkeylen", _) => {}
                _ => return Err("has an option other than mode, passphrase, streamid and latency; write & as %26"),
            }
        }
        Ok(address)
    }
}

impl UdpAddress {
    pub(super) fn parse(rest: &str) -> Result<Self, &'static str> {
        let (location, query) = rest.split_once('?').unwrap_or((rest, ""));
        // VLC, with which most streams are first tried, wants an `@` before the address.
        let endpoint = Endpoint::parse(location.strip_prefix('@').unwrap_or(location));
        let endpoint = endpoint.ok_or("has no valid address and port; write udp://[ADDRESS]:PORT")?;
        let mut interface = None;
        for (key, value) in options(query) {
            if key != "interface" {
                return Err("has an option other than interface");
            }
            interface = Some(value);
        }
        Ok(Self { endpoint, interface })
    }
}

/// A `+` stays as it is, and so does a `#`, with which SRT's structured ids begin.
fn options(query: &str) -> impl Iterator<Item = (&str, String)> {
    query.split('&').filter(|option| !option.is_empty()).map(|option| {
        let (key, value) = option.split_once('=').unwrap_or((option, ""));
        (key, percent_decode_str(value).decode_utf8_lossy().into_owned())
    })
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

    use super::*;
    use crate::config::camera::Source;

    #[test]
    fn a_stream_is_shown_as_its_scheme_host_and_port_and_knows_whether_it_listens() {
        for (text, shown, listens) in [
            ("srt://cam.example:9000?streamid=#!::r=hunter2,m=request&latency=300", "srt://cam.example:9000", false),
            ("SRT://:9000/?passphrase=hunter2@a.example", "srt://0.0.0.0:9000", true),
            ("srt://[::1]:9000?mode=listener&pbkeylen=32", "srt://[::1]:9000", true),
            ("udp://@:5000", "udp://0.0.0.0:5000", true),
            ("udp://239.1.1.1:5000?interface=eth1", "udp://239.1.1.1:5000", true),
            ("rtmps://u:hunter2@cam.example/live/hunter2", "rtmps://cam.example", false),
        ] {
            let source: Source = text.parse().unwrap();
            assert_eq!((format!("{source:?}").as_str(), source.listens()), (shown, listens));
        }
    }

    #[test]
    fn a_mistake_is_named_without_quoting_the_url() {
        for (text, cause) in [
            ("srt://cam?passphrase=hunter2hunter2", "port"),
            ("srt://u:hunter2@cam:9000", "host"),
            ("srt://cam:9000?passphrase=hunter2", "10 to 79"),
            ("srt://cam:9000?passphrase=0123456789&hunter2", "%26"),
            ("srt://cam:9000?mode=hunter2", "mode"),
            ("srt://cam:9000?latency=200000", "ms"),
            ("srt:cam:9000?passphrase=hunter2hunter2", "//"),
            ("udp://:0", "port"),
            ("udp://:5000?hunter2", "interface"),
            ("rtmp://cam/hunter2", "APPLICATION/STREAM"),
        ] {
            let error = text.parse::<Source>().unwrap_err();
            assert!(error.contains(cause) && !error.contains("hunter2"), "{text}: {error}");
        }
    }

    #[test]
    fn any_encoded_passphrase_is_read_back() {
        let alphabet: Vec<char> = "@:/?#%! &=+\\\"'é40aZ".chars().collect();
        let mut random = fastrand::Rng::with_seed(6);
        for _ in 0..500 {
            let passphrase: String = (0..random.usize(10..30)).filter_map(|_| random.choice(&alphabet)).collect();
            let encoded = utf8_percent_encode(&passphrase, NON_ALPHANUMERIC);
            let address = SrtAddress::parse(&format!("cam:9000?passphrase={encoded}&streamid=a")).unwrap();
            assert_eq!((address.passphrase, address.stream_id), (Some(passphrase), Some("a".into())));
        }
    }
}
