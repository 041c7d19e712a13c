//! The `host[:port]` of a camera's or a broker's URL.

use std::net::{Ipv4Addr, SocketAddr};

use url::{Host, Url};

pub(crate) struct Authority {
    /// A name or an IP address, without brackets.
    pub host: String,
    pub port: Option<u16>,
    /// The host is an IP address or `localhost`, which a part of a password is unlikely to be.
    pub is_address: bool,
}

impl Authority {
    pub fn parse(text: &str) -> Option<Self> {
        // A URL's host may hold more than a real one does, such as the punctuation of a password.
        if text.ends_with(':') || !text.chars().all(|c| c.is_ascii_alphanumeric() || "-._:[]".contains(c)) {
            return None;
        }
        // Under a scheme that it does not know, `url` leaves a name as written and drops no default port.
        let url = Url::parse(&format!("any://{text}")).ok()?;
        let is_address = match url.host()? {
            Host::Domain(name) => name == "localhost" || name.parse::<Ipv4Addr>().is_ok(),
            Host::Ipv4(_) | Host::Ipv6(_) => true,
        };
        // `url` would respell an IPv6 address, and the broker's is shown to the user who wrote it.
        let written = match text.strip_prefix('[') {
            Some(bracketed) => bracketed.split(']').next()?,
            None => url.host_str()?,
        };
        Some(Self { host: written.to_owned(), port: url.port(), is_address })
    }
}

/// An IP address or `localhost`, with a port.
pub(crate) fn socket_address(text: &str) -> Option<SocketAddr> {
    let text = text.trim().to_ascii_lowercase();
    let local = text.strip_prefix("localhost:").and_then(|port| port.parse().ok());
    local.map(|port| (Ipv4Addr::LOCALHOST, port).into()).or_else(|| text.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_kept_as_written() {
        for (text, host, port, is_address) in [
            ("Cam_1.Example:80", "Cam_1.Example", Some(80), false),
            ("10.0.0.5", "10.0.0.5", None, true),
            ("010.0.0.5", "010.0.0.5", None, false),
            ("554", "554", None, false),
            ("[::FFFF:10.0.0.5]:0554", "::FFFF:10.0.0.5", Some(554), true),
        ] {
            let found = Authority::parse(text).unwrap();
            assert_eq!((found.host.as_str(), found.port, found.is_address), (host, port, is_address));
        }
    }

    #[test]
    fn what_is_no_host_and_port_is_refused() {
        for text in
            ["", ":554", "cam:", "cam:65536", "cam:1:2", "::1", "[::1", "[cam]", "[::1]x", "a b", "p!ss", "u@cam"]
        {
            assert!(Authority::parse(text).is_none(), "{text}");
        }
    }
}
