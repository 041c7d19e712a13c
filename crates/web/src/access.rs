//! Who may read and who may write.
//!
//! A page on another site can make a browser send requests here, or point its own DNS name at this address. The
//! first is caught by `Origin` and the second by `Host`.

use std::borrow::Cow;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use linewatch_core::config::http::{HttpConfig, MIN_PASSWORD_CHARS};
use linewatch_core::secret::Password;
use openssl::sha::sha256;
use serde::{Deserialize, Serialize};

use crate::SetupError;

/// One address may give this many wrong passwords in [`LOCKOUT_PERIOD`].
const MAX_FAILED_LOGINS: u32 = 10;
const LOCKOUT_PERIOD: Duration = Duration::from_secs(60);
const MAX_TRACKED_ADDRESSES: usize = 1024;

/// Digests are compared, so that the time taken tells nothing of a password or its length.
pub type Digest = [u8; 32];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// May look.
    Viewer,
    /// May also change.
    Editor,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum AccessError {
    #[error("this host name is unknown: add it to `hosts` under [http]")]
    UnknownHost,
    #[error("changes from another site are refused")]
    OtherOrigin,
    #[error("the password is needed")]
    Password,
    #[error("too many wrong passwords: wait a minute")]
    TooManyFailedLogins,
    #[error("your sign-in has ended")]
    SessionEnded,
    #[error("the password has been changed")]
    PasswordChanged,
    #[error("this sign-in may only look")]
    OnlyViewing,
}

impl AccessError {
    pub fn needs_sign_in(self) -> bool {
        matches!(self, Self::Password | Self::SessionEnded | Self::PasswordChanged)
    }
}

impl IntoResponse for AccessError {
    fn into_response(self) -> Response {
        if self == Self::TooManyFailedLogins {
            let wait = [(header::RETRY_AFTER, LOCKOUT_PERIOD.as_secs().to_string())];
            return (StatusCode::TOO_MANY_REQUESTS, wait, self.to_string()).into_response();
        }
        let status = if self.needs_sign_in() { StatusCode::UNAUTHORIZED } else { StatusCode::FORBIDDEN };
        (status, self.to_string()).into_response()
    }
}

pub struct AccessControl {
    password: Option<Digest>,
    viewer_password: Option<Digest>,
    hosts: Vec<String>,
    /// Each address's first wrong password of the period, and how many there have been.
    failed_logins: Mutex<HashMap<IpAddr, (Instant, u32)>>,
}

impl AccessControl {
    pub fn new(config: &HttpConfig, host_name: &str) -> Result<Self, SetupError> {
        let password = config.password.as_ref().map(|password| digest_of("password", password)).transpose()?;
        let viewer = config.viewer.as_ref().map(|viewer| digest_of("viewer.password", &viewer.password));
        let viewer_password = viewer.transpose()?;
        if viewer_password.is_some() && viewer_password == password {
            return Err(SetupError::new("viewer.password", "the page's two passwords must differ"));
        }
        let own = ["localhost".into(), host_name.into(), format!("{host_name}.local")];
        Ok(Self {
            password,
            viewer_password,
            hosts: own.into_iter().chain(config.hosts.iter().cloned()).collect(),
            failed_logins: Mutex::default(),
        })
    }

    pub fn has_the_password_of(&self, other: &Self) -> bool {
        (self.password, self.viewer_password) == (other.password, other.viewer_password)
    }

    pub fn password_of(&self, role: Role) -> Option<Digest> {
        match role {
            Role::Viewer => self.viewer_password,
            Role::Editor => self.password,
        }
    }

    /// `session` is what the request's cookie stands for. It comes first, since a browser may still send an old basic login.
    pub fn check(
        &self,
        method: &Method,
        headers: &HeaderMap,
        session: Result<Role, AccessError>,
        peer: IpAddr,
        now: Instant,
    ) -> Result<Role, AccessError> {
        let is_write = !matches!(*method, Method::GET | Method::HEAD);
        // A browser sends no password or cookie to a name that an attacker chose, so with one any name may read.
        if (is_write || self.password.is_none()) && !self.is_known(&text_of(headers, "host").unwrap_or_default()) {
            return Err(AccessError::UnknownHost);
        }
        if is_write {
            check_origin(headers)?;
        }
        let role = match text_of(headers, "authorization") {
            _ if self.password.is_none() => Role::Editor,
            Some(offered) if session.is_err() => {
                self.role_with(&password_in(&offered).unwrap_or_default(), peer, now)?
            }
            _ => session?,
        };
        if is_write && role == Role::Viewer { Err(AccessError::OnlyViewing) } else { Ok(role) }
    }

    /// The role that has this password. A wrong one is counted against `peer`.
    pub fn role_with(&self, password: &[u8], peer: IpAddr, now: Instant) -> Result<Role, AccessError> {
        let mut failed_logins = self.failed_logins.lock().unwrap_or_else(PoisonError::into_inner);
        failed_logins.retain(|_, (since, _)| now.duration_since(*since) < LOCKOUT_PERIOD);
        if failed_logins.get(&peer).is_some_and(|(_, count)| *count >= MAX_FAILED_LOGINS) {
            return Err(AccessError::TooManyFailedLogins);
        }
        let offered = sha256(password);
        let has_it = |role: &Role| self.password_of(*role).is_some_and(|own| openssl::memcmp::eq(&offered, &own));
        if let Some(role) = [Role::Editor, Role::Viewer].into_iter().find(has_it) {
            return Ok(role);
        }
        failed_logins.entry(peer).or_insert((now, 0)).1 += 1;
        // Refusing addresses that find no room would let a client with many of them shut out everyone else.
        if failed_logins.len() > MAX_TRACKED_ADDRESSES
            && let Some((&oldest, _)) = failed_logins.iter().min_by_key(|(_, (since, _))| *since)
        {
            failed_logins.remove(&oldest);
        }
        Err(AccessError::Password)
    }

    fn is_known(&self, host: &str) -> bool {
        host.parse::<Authority>().is_ok_and(|authority| {
            let name = authority.host().trim_end_matches('.');
            name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || self.hosts.iter().any(|known| known.trim_end_matches('.').eq_ignore_ascii_case(name))
        })
    }
}

fn digest_of(key: &'static str, password: &Password) -> Result<Digest, SetupError> {
    let password = password.read().map_err(|error| SetupError::new(key, error))?;
    if password.expose().chars().count() < MIN_PASSWORD_CHARS {
        return Err(SetupError::new(
            key,
            format!("the page's password needs at least {MIN_PASSWORD_CHARS} characters"),
        ));
    }
    Ok(sha256(password.expose().as_bytes()))
}

pub fn text_of<'a>(headers: &'a HeaderMap, name: &str) -> Option<Cow<'a, str>> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
}

pub fn check_origin(headers: &HeaderMap) -> Result<(), AccessError> {
    let host = text_of(headers, "host").unwrap_or_default();
    // The scheme is left out because a proxy may have taken TLS off.
    let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, it)| it.eq_ignore_ascii_case(&host));
    let is_foreign = text_of(headers, "origin").is_some_and(|origin| !is_own(&origin))
        || text_of(headers, "sec-fetch-site").is_some_and(|site| site != "same-origin");
    if is_foreign { Err(AccessError::OtherOrigin) } else { Ok(()) }
}

/// The password in an `Authorization` header: a bearer token, or a basic login with any user name.
fn password_in(authorization: &str) -> Option<Vec<u8>> {
    let (scheme, value) = authorization.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") {
        return Some(value.into());
    }
    let login = STANDARD.decode(value).ok().filter(|_| scheme.eq_ignore_ascii_case("basic"))?;
    Some(login.splitn(2, |byte| *byte == b':').nth(1)?.into())
}

#[cfg(test)]
mod tests {
    use axum::http::{HeaderName, HeaderValue};

    use super::*;

    const PEER: IpAddr = IpAddr::V4(std::net::Ipv4Addr::LOCALHOST);
    const NO_COOKIE: Result<Role, AccessError> = Err(AccessError::Password);

    fn access(table: &str) -> Result<AccessControl, SetupError> {
        AccessControl::new(&linewatch_core::config::parse(table, "/".as_ref()).unwrap(), "cell-7")
    }

    fn headers(lines: &[&str]) -> HeaderMap {
        let pairs = lines.iter().map(|line| line.split_once(": ").unwrap());
        pairs
            .map(|(name, value)| (name.parse::<HeaderName>().unwrap(), HeaderValue::from_str(value).unwrap()))
            .collect()
    }

    #[test]
    fn unknown_hosts_and_other_origins_are_refused() {
        let access = access("hosts = ['line.example']").unwrap();
        let check = |method, lines: &[&str]| access.check(&method, &headers(lines), NO_COOKIE, PEER, Instant::now());
        for host in ["127.0.0.1:80", "[::1]:80", "LOCALHOST", "cell-7.local:80", "line.example."] {
            assert_eq!(
                check(Method::POST, &[&format!("host: {host}"), &format!("origin: http://{host}")]),
                Ok(Role::Editor)
            );
        }
        for host in ["evil.example", "localhost.evil.example", "127.0.0.1.evil.example", ""] {
            assert_eq!(check(Method::GET, &[&format!("host: {host}")]), Err(AccessError::UnknownHost));
        }
        for sign in ["origin: null", "origin: http://localhost:81", "origin: http://a", "sec-fetch-site: same-site"] {
            assert_eq!(check(Method::POST, &["host: localhost:80", sign]), Err(AccessError::OtherOrigin));
        }
    }

    #[test]
    fn guessing_shuts_out_one_address_for_a_minute() {
        assert!(access("password = ''").is_err());
        let access = access("password = 'open:sesame'").unwrap();
        let start = Instant::now();
        let check = |offer: &str, peer, now| {
            access.check(
                &Method::GET,
                &headers(&["host: any.example", &format!("authorization: {offer}")]),
                NO_COOKIE,
                peer,
                now,
            )
        };
        let basic = format!("Basic {}", STANDARD.encode(b"anyone:open:sesame"));
        assert_eq!(check(&basic, PEER, start), Ok(Role::Editor));
        for wrong in ["Bearer open", "Basic ", "Basic =", "Basic ====", "x"].repeat(2) {
            assert_eq!(check(wrong, PEER, start), Err(AccessError::Password));
        }
        assert_eq!(check(&basic, PEER, start), Err(AccessError::TooManyFailedLogins));
        assert_eq!(check("Bearer open:sesame", [127, 0, 0, 2].into(), start), Ok(Role::Editor));
        assert_eq!(check(&basic, PEER, start + LOCKOUT_PERIOD), Ok(Role::Editor));
    }

    #[test]
    fn a_viewer_may_only_look() {
        assert!(access("password = 'open:sesame'\nviewer.password = 'open:sesame'").is_err());
        let access = access("password = 'open:sesame'\nviewer.password = 'just looking'").unwrap();
        let bearer = ["host: localhost", "authorization: Bearer just looking"];
        for (lines, session) in [(&bearer[..], NO_COOKIE), (&bearer[..1], Ok(Role::Viewer))] {
            let check = |method| access.check(&method, &headers(lines), session, PEER, Instant::now());
            assert_eq!([Method::GET, Method::POST].map(check), [Ok(Role::Viewer), Err(AccessError::OnlyViewing)]);
        }
    }

    #[test]
    fn guessing_from_many_addresses_shuts_out_no_other() {
        let access = access("password = 'open:sesame'").unwrap();
        let check = |offer: &str, peer: u32| {
            let headers = headers(&[&format!("authorization: Bearer {offer}")]);
            access.check(&Method::GET, &headers, NO_COOKIE, IpAddr::V4(peer.into()), Instant::now())
        };
        for peer in 1..MAX_TRACKED_ADDRESSES as u32 + 10 {
            assert_eq!(check("guess", peer), Err(AccessError::Password));
        }
        assert_eq!(check("open:sesame", 0), Ok(Role::Editor));
        assert_eq!(access.failed_logins.lock().unwrap().len(), MAX_TRACKED_ADDRESSES);
    }

    #[test]
    fn any_password_is_read_back_and_a_cut_header_gives_another() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let password: String =
                (0..rng.usize(1..12)).filter_map(|_| rng.choice(['=', 'A', ':', ' ', 'é'])).collect();
            let header = format!("Basic {}", STANDARD.encode(format!("user:{password}")));
            assert_eq!(password_in(&header).unwrap(), password.as_bytes());
            assert_eq!(password_in(&format!("bearer {password}")).unwrap(), password.as_bytes());
            assert_ne!(password_in(&header[..rng.usize(..header.len())]), Some(password.into_bytes()));
        }
    }
}
