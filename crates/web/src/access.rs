//! Who may read and who may write.
//!
//! A page on another site can make a browser send requests here, or point its own DNS name at this address. The
//! first is caught by `Origin` and the second by `Host`.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::http::uri::Authority;
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use linewatch_core::config::http::HttpConfig;
use openssl::sha::sha256;

use crate::SetupError;

const MIN_PASSWORD_CHARS: usize = 8;
/// One address may give this many wrong passwords in [`LOCKOUT_PERIOD`].
const MAX_FAILED_LOGINS: u32 = 10;
const LOCKOUT_PERIOD: Duration = Duration::from_secs(60);
const MAX_TRACKED_ADDRESSES: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum AccessError {
    UnknownHost,
    OtherOrigin,
    Password,
    TooManyFailedLogins,
}

impl IntoResponse for AccessError {
    fn into_response(self) -> Response {
        match self {
            Self::UnknownHost => {
                (StatusCode::FORBIDDEN, "this host name is unknown: add it to `hosts` under [http]").into_response()
            }
            Self::OtherOrigin => (StatusCode::FORBIDDEN, "changes from another site are refused").into_response(),
            Self::Password => {
                let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"Linewatch\", charset=\"UTF-8\"")];
                (StatusCode::UNAUTHORIZED, challenge, "the password is needed, with any user name").into_response()
            }
            Self::TooManyFailedLogins => {
                let wait = [(header::RETRY_AFTER, LOCKOUT_PERIOD.as_secs().to_string())];
                (StatusCode::TOO_MANY_REQUESTS, wait, "too many wrong passwords: wait a minute").into_response()
            }
        }
    }
}

pub struct AccessControl {
    /// Digests are compared, so that the time taken tells nothing of the password or its length.
    password: Option<[u8; 32]>,
    hosts: Vec<String>,
    /// Each address's first wrong password of the period, and how many there have been.
    failed_logins: Mutex<HashMap<IpAddr, (Instant, u32)>>,
}

impl AccessControl {
    pub fn new(config: &HttpConfig, host_name: &str) -> Result<Self, SetupError> {
        let password = config.password.as_ref().map(|password| password.read()).transpose();
        let password = password.map_err(|error| SetupError::new("password", error))?;
        if password.as_ref().is_some_and(|password| password.expose().chars().count() < MIN_PASSWORD_CHARS) {
            let message = format!("the page's password needs at least {MIN_PASSWORD_CHARS} characters");
            return Err(SetupError::new("password", message));
        }
        let own = ["localhost".into(), host_name.into(), format!("{host_name}.local")];
        Ok(Self {
            password: password.map(|password| sha256(password.expose().as_bytes())),
            hosts: own.into_iter().chain(config.hosts.iter().cloned()).collect(),
            failed_logins: Mutex::default(),
        })
    }

    pub fn has_the_password_of(&self, other: &Self) -> bool {
        self.password == other.password
    }

    pub fn check(&self, method: &Method, headers: &HeaderMap, peer: IpAddr, now: Instant) -> Result<(), AccessError> {
        let text = |name: &str| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let host = text("host").unwrap_or_default();
        let is_write = !matches!(*method, Method::GET | Method::HEAD);
        // A browser sends no password to a name that an attacker chose, so with one any name may read.
        if (is_write || self.password.is_none()) && !self.is_known(&host) {
            return Err(AccessError::UnknownHost);
        }
        // The scheme is left out because a proxy may have taken TLS off.
        let is_own = |origin: &str| origin.split_once("://").is_some_and(|(_, it)| it.eq_ignore_ascii_case(&host));
        let is_foreign = text("origin").is_some_and(|origin| !is_own(&origin))
            || text("sec-fetch-site").is_some_and(|site| site != "same-origin");
        if is_write && is_foreign {
            return Err(AccessError::OtherOrigin);
        }
        let Some(password) = &self.password else { return Ok(()) };
        let offered = text("authorization").ok_or(AccessError::Password)?;

        let mut failed_logins = self.failed_logins.lock().unwrap_or_else(PoisonError::into_inner);
        failed_logins.retain(|_, (since, _)| now.duration_since(*since) < LOCKOUT_PERIOD);
        if failed_logins.get(&peer).is_some_and(|(_, count)| *count >= MAX_FAILED_LOGINS) {
            return Err(AccessError::TooManyFailedLogins);
        }
        if password_in(&offered).is_some_and(|offered| openssl::memcmp::eq(&sha256(&offered), password)) {
            return Ok(());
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
        let check = |method, lines: &[&str]| access.check(&method, &headers(lines), PEER, Instant::now());
        for host in ["127.0.0.1:80", "[::1]:80", "LOCALHOST", "cell-7.local:80", "line.example."] {
            assert_eq!(check(Method::POST, &[&format!("host: {host}"), &format!("origin: http://{host}")]), Ok(()));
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
            access.check(&Method::GET, &headers(&["host: any.example", &format!("authorization: {offer}")]), peer, now)
        };
        let basic = format!("Basic {}", STANDARD.encode(b"anyone:open:sesame"));
        assert_eq!(check(&basic, PEER, start), Ok(()));
        for wrong in ["Bearer open", "Basic ", "Basic =", "Basic ====", "x"].repeat(2) {
            assert_eq!(check(wrong, PEER, start), Err(AccessError::Password));
        }
        assert_eq!(check(&basic, PEER, start), Err(AccessError::TooManyFailedLogins));
        assert_eq!(check("Bearer open:sesame", [127, 0, 0, 2].into(), start), Ok(()));
        assert_eq!(check(&basic, PEER, start + LOCKOUT_PERIOD), Ok(()));
    }

    #[test]
    fn guessing_from_many_addresses_shuts_out_no_other() {
        let access = access("password = 'open:sesame'").unwrap();
        let check = |offer: &str, peer: u32| {
            let headers = headers(&[&format!("authorization: Bearer {offer}")]);
            access.check(&Method::GET, &headers, IpAddr::V4(peer.into()), Instant::now())
        };
        for peer in 1..MAX_TRACKED_ADDRESSES as u32 + 10 {
            assert_eq!(check("guess", peer), Err(AccessError::Password));
        }
        assert_eq!(check("open:sesame", 0), Ok(()));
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
