//! The `http` table of `site.toml`. Its keys are named as in `linewatch.toml`, with `port` and `from` for `listen`.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use linewatch_core::config::http::{HttpConfig, MIN_PASSWORD_CHARS, ServerTls, ViewerLogin};
use linewatch_core::config::{Problems, Table};
use linewatch_core::secret::{Password, Secret, read_pem};
use schemars::JsonSchema;
use serde::Deserialize;

const SSH_PORT: u16 = 22;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Http {
    pub password: Password,
    pub viewer: Option<ViewerLogin>,
    #[serde(default = "usual_port")]
    #[schemars(range(min = 1, max = 65_535))]
    pub port: u16,
    #[serde(default)]
    pub from: Vec<String>,
    #[serde(default)]
    pub hosts: Vec<String>,
    pub tls: Option<ServerTls>,
}

fn usual_port() -> u16 {
    8080
}

impl Http {
    /// Whether only the device itself may connect, as through an SSH tunnel.
    pub fn is_local(&self) -> bool {
        let is_loopback = |source: &String| source.parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
        !self.from.is_empty() && self.from.iter().all(is_loopback)
    }

    /// Reports what would keep the agent from serving the page, while it can still be named as a mistake of this file.
    pub fn check_files(&self, root: &Path, problems: &mut Problems) {
        let mut secret = |key: &str, password: &Password| {
            read_password(password, root).map_err(|mistake| problems.add(key, mistake)).ok()
        };
        let first = secret("http.password", &self.password);
        let second = self.viewer.as_ref().and_then(|viewer| secret("http.viewer.password", &viewer.password));
        if first.is_some() && first == second {
            problems.add("http.viewer.password", "the page's two passwords must differ");
        }
        for (key, file) in self.tls.iter().flat_map(|tls| [("certificate", &tls.certificate), ("key", &tls.key)]) {
            if let Err(mistake) = read_pem(&under(root, file)) {
                problems.add(&format!("http.tls.{key}"), mistake);
            }
        }
    }
}

impl Table for Http {
    fn validate(&self, problems: &mut Problems) {
        if self.port == SSH_PORT {
            problems.add("port", "port 22 is for SSH");
        }
        // The agent's own rule for `hosts`.
        let hosts = self.hosts.clone();
        HttpConfig { listen: "127.0.0.1:8080".into(), password: None, viewer: None, hosts, tls: None }
            .validate(problems);
    }

    fn resolve_paths(&mut self, base: &Path) {
        self.password.anchor(base);
        self.viewer.iter_mut().for_each(|viewer| viewer.password.anchor(base));
        if let Some(tls) = &mut self.tls {
            *tls = ServerTls { certificate: base.join(&tls.certificate), key: base.join(&tls.key) };
        }
    }
}

/// No error holds any part of the password.
pub fn read_password(password: &Password, root: &Path) -> Result<Secret, String> {
    let secret = match password {
        Password::Credential(_) => return Err(r#"here a password is "text" or { file = "path" }"#.into()),
        Password::File(file) => Password::File(under(root, file)).read().map_err(|error| error.to_string())?,
        Password::Inline(secret) => secret.clone(),
    };
    if secret.expose().chars().count() < MIN_PASSWORD_CHARS {
        return Err(format!("the page's password needs at least {MIN_PASSWORD_CHARS} characters"));
    }
    if secret.expose().contains(char::is_control) {
        return Err("a password cannot hold a tab or a line break: put one with a backslash in single quotes".into());
    }
    Ok(secret)
}

fn under(root: &Path, file: &Path) -> PathBuf {
    root.join(file.strip_prefix("/").unwrap_or(file))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_mistake_is_named_and_the_password_is_not() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("site.toml");
        let with_password = |more: &str| format!("password = 'hunter2hunter2'\n{more}");
        for (table, expected) in [
            ("port = 80".to_owned(), "needs `password`"),
            ("password = 'hunter2'".into(), "at least 8 characters"),
            ("password = hunter2hunter2".into(), "line 2"),
            ("pasword = 'hunter2hunter2'".into(), "did you mean `password`"),
            (r#"password = "hunter2\nhunter2""#.into(), "single quotes"),
            ("password = { file = 'absent' }".into(), "cannot read the password file"),
            ("password = { credential = 'page' }".into(), "here a password is"),
            (with_password("viewer.password = 'hunter2hunter2'"), "must differ"),
            (with_password("viewer.password = 'hunter2'"), "at least 8 characters"),
            (with_password("viewer = 'hunter2 again'"), "must be a table"),
            (with_password("viewer_password = 'hunter2 again'"), "unknown key"),
            (with_password("port = 22"), "for SSH"),
            (with_password("port = 65536"), "at most 65535"),
            (with_password("from = ['10.0.0.0/8 accept']"), "must be an address"),
            (with_password("hosts = ['cell 7']"), "not a host name"),
            (with_password("tls = { certificate = 'page.pem', key = 'page.key' }"), "cannot read"),
        ] {
            fs::write(&file, format!("[http]\n{table}\n")).unwrap();
            let error = crate::read(&file, folder.path(), Path::new("/")).unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{table}: {error}");
        }
    }
}
