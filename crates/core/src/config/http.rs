//! The `http` table.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::authority::socket_address;
use super::{Problems, Table};
use crate::secret::Password;

/// The fewest characters that either of the page's passwords may have.
pub const MIN_PASSWORD_CHARS: usize = 8;

/// The web page, `/metrics` and `/healthz`.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct HttpConfig {
    /// An IP address and a port. Any address but loopback needs a `password`.
    #[serde(default = "default_listen")]
    pub listen: String,
    /// The password of those who may look and change, of at least 8 characters. Without it, anyone may.
    pub password: Option<Password>,
    /// A second sign-in, for those who may only look.
    pub viewer: Option<ViewerLogin>,
    /// The DNS names by which the page is reached. IP addresses, `localhost` and the machine's own name, also with
    /// `.local`, are always known.
    #[serde(default)]
    pub hosts: Vec<String>,
    /// Serves HTTPS in place of HTTP. Without it, passwords travel as plain text.
    pub tls: Option<ServerTls>,
}

/// The sign-in of those who may only look.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ViewerLogin {
    /// It must differ from the page's other password.
    pub password: Password,
}

/// What the server proves its name with.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ServerTls {
    /// A PEM file with the certificate, then its chain.
    pub certificate: PathBuf,
    /// A PEM file with the private key, not encrypted.
    pub key: PathBuf,
}

fn default_listen() -> String {
    "127.0.0.1:8080".into()
}

impl HttpConfig {
    /// The address to listen on.
    pub fn address(&self) -> Result<SocketAddr, String> {
        socket_address(&self.listen).ok_or_else(|| {
            format!("{:?} is not an IP address with a port, such as \"127.0.0.1:8080\" or \"[::]:8080\"", self.listen)
        })
    }
}

impl Table for HttpConfig {
    fn validate(&self, problems: &mut Problems) {
        match self.address() {
            Err(mistake) => problems.add("listen", mistake),
            Ok(address) if !address.ip().is_loopback() && self.password.is_none() => problems
                .add("listen", format!("other machines can reach {address}, so [http] needs a `password` as well")),
            Ok(_) => {}
        }
        if self.viewer.is_some() && self.password.is_none() {
            problems.add("viewer", "without a `password` under [http] anyone may change, so give it one as well");
        }
        for (index, host) in self.hosts.iter().enumerate() {
            if host.is_empty() || !host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
                let advice = "write it like \"cell-7.example\", with no scheme or port";
                problems.add(&format!("hosts.{index}"), format!("{host:?} is not a host name: {advice}"));
            }
        }
    }

    fn resolve_paths(&mut self, base: &Path) {
        self.password.iter_mut().for_each(|password| password.anchor(base));
        self.viewer.iter_mut().for_each(|viewer| viewer.password.anchor(base));
        if let Some(ServerTls { certificate, key }) = &mut self.tls {
            *certificate = base.join(&*certificate);
            *key = base.join(&*key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_goes_without_a_password() {
        let parse = |text: &str| crate::config::parse::<HttpConfig>(text, Path::new("/")).map_err(|it| it.to_string());
        assert_eq!(parse("").unwrap().address().unwrap().to_string(), "127.0.0.1:8080");
        for listen in ["LocalHost:80", "[::1]:80", "127.0.0.9:80"] {
            parse(&format!("listen = {listen:?}")).unwrap();
        }
        for listen in ["0.0.0.0:80", "[::]:80", "192.0.2.1:80"] {
            assert!(parse(&format!("listen = {listen:?}")).unwrap_err().contains("needs a `password`"));
            parse(&format!("listen = {listen:?}\npassword = \"long enough\"")).unwrap();
        }
        assert!(parse("viewer.password = 'long enough'").unwrap_err().contains("anyone may change"));
        assert!(parse("listen = \"8080\"").unwrap_err().contains("not an IP address with a port"));
        assert!(parse("hosts = [\"http://a\"]").unwrap_err().contains("not a host name"));
    }
}
