//! Downloads from a Hugging Face hub: resumed where they stopped, and checked before they take their name.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Body};

use crate::failure::Failure;

const PUBLIC_HUB: &str = "https://huggingface.co";
/// The loader's own limit.
const MAX_BYTES: u64 = 1 << 30;
/// Attempts in a row that may bring no new byte.
const FRUITLESS_ATTEMPTS: u32 = 3;
const ANSWER_LIMIT: Duration = Duration::from_secs(30);
/// One connection's time. A slow download carries on over the next, and a stalled one is noticed.
const TRANSFER_LIMIT: Duration = Duration::from_secs(120);

pub struct Hub {
    agent: Agent,
    endpoint: String,
    token: Option<String>,
}

/// A file that the hub has.
pub struct Remote {
    url: String,
    name: String,
    size: Option<u64>,
    /// The hub states it for large files only.
    pub sha256: Option<String>,
    /// Changes whenever the contents do.
    version: String,
}

impl Hub {
    /// Follows `HF_ENDPOINT`, `HF_TOKEN`, the proxy variables and the system's certificates.
    pub fn from_environment() -> Self {
        let variable =
            |name| std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty());
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier).build();
        let config = Agent::config_builder()
            .tls_config(tls)
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .user_agent(concat!("linewatch/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(ANSWER_LIMIT))
            .timeout_recv_response(Some(TRANSFER_LIMIT))
            .timeout_recv_body(Some(TRANSFER_LIMIT));
        let endpoint = variable("HF_ENDPOINT").as_deref().unwrap_or(PUBLIC_HUB).trim_end_matches('/').to_owned();
        Self { agent: config.build().into(), endpoint, token: variable("HF_TOKEN") }
    }

    /// Asks about a file. Gives `None` if the hub does not have it, or will not give it.
    pub fn find(&self, repository: &str, revision: &str, name: &str) -> Result<Option<Remote>, Failure> {
        let url = format!("{}/{repository}/resolve/{revision}/{name}", self.endpoint);
        // A large file is a redirect to a store, and only the redirect carries the checksum.
        let response = self.signed(self.agent.head(&url)).config().max_redirects(0).build().call();
        let response = response.map_err(|error| Failure::failed(format!("the hub cannot be reached: {error}")))?;
        let is_direct = match response.status().as_u16() {
            200 => true,
            300..=399 => false,
            401 | 403 | 404 => return Ok(None),
            status => return Err(Failure::failed(format!("the hub answered {status} for {name}"))),
        };
        let described =
            |linked, own| header(&response, linked).or_else(|| header(&response, own).filter(|_| is_direct));
        let version = described("x-linked-etag", "etag")
            .unwrap_or_default()
            .trim_start_matches("W/")
            .trim_matches('"')
            .to_owned();
        let size = described("x-linked-size", "content-length").and_then(|size| size.parse().ok());
        if size > Some(MAX_BYTES) {
            return Err(too_large(name));
        }
        Ok(Some(Remote { url, name: name.into(), size, sha256: parse_sha256(&version).ok(), version }))
    }

    /// Fetches a file to `path`, unless it is there already.
    pub fn download(&self, remote: &Remote, path: &Path) -> Result<(), Failure> {
        if sha256_of(path).is_ok_and(|digest| Some(digest) == remote.sha256) {
            return Ok(());
        }
        let partial = partial_path(path, remote);
        let unwritable = |error: io::Error| Failure::failed(format!("{}: {error}", partial.display()));
        let mut file = File::options().append(true).create(true).open(&partial).map_err(unwritable)?;
        file.try_lock().map_err(|_| Failure::failed(format!("another pull is writing {}", partial.display())))?;
        if remote.version.is_empty() && remote.sha256.is_none() {
            // Nothing would show that an old part belongs to this file.
            file.set_len(0).map_err(unwritable)?;
        }
        let (mut fruitless, mut furthest) = (0, 0);
        while let Err(error) = self.append(remote, &mut file) {
            let length = file.metadata().map_err(unwritable)?.len();
            fruitless = if length > furthest { 0 } else { fruitless + 1 };
            furthest = furthest.max(length);
            if fruitless == FRUITLESS_ATTEMPTS {
                return Err(Failure::failed(format!(
                    "{} stopped after {length} bytes: {error}. Pull again to resume",
                    remote.name
                )));
            }
            std::thread::sleep(Duration::from_millis(500) * fruitless);
        }
        let digest = sha256_of(&partial).map_err(unwritable)?;
        if file.metadata().map_err(unwritable)?.len() > MAX_BYTES {
            fs::remove_file(&partial).map_err(unwritable)?;
            return Err(too_large(&remote.name));
        }
        if let Some(wanted) = remote.sha256.as_ref().filter(|&wanted| *wanted != digest) {
            fs::remove_file(&partial).map_err(unwritable)?;
            return Err(Failure::failed(format!(
                "{} has the SHA-256 {digest}, not {wanted}, and was discarded",
                remote.name
            )));
        }
        file.sync_all().and_then(|()| fs::rename(&partial, path)).map_err(unwritable)
    }

    /// Adds what one connection brings to the end of `file`.
    fn append(&self, remote: &Remote, file: &mut File) -> Result<(), Box<dyn std::error::Error>> {
        let mut done = file.metadata()?.len();
        if Some(done) == remote.size {
            return Ok(());
        }
        let request = self.signed(self.agent.get(&remote.url));
        let response = if done > 0 { request.header("range", format!("bytes={done}-")) } else { request }.call()?;
        match response.status().as_u16() {
            206 if header(&response, "content-range")
                .is_some_and(|range| range.starts_with(&format!("bytes {done}-"))) => {}
            status @ (200 | 206 | 416) => {
                file.set_len(0)?;
                done = 0;
                if status != 200 {
                    return Err("the hub cannot resume it".into());
                }
            }
            status => return Err(format!("the hub answered {status}").into()),
        }
        let mut body = response.into_body().into_reader().take((MAX_BYTES + 1).saturating_sub(done));
        let (mut buffer, mut progress) = (vec![0; 1 << 16], Progress::new(remote));
        while let count @ 1.. = body.read(&mut buffer)? {
            file.write_all(&buffer[..count])?;
            done += count as u64;
            progress.show(done);
        }
        if remote.size.is_some_and(|size| done < size) { Err("the connection closed early".into()) } else { Ok(()) }
    }

    fn signed<T>(&self, request: ureq::RequestBuilder<T>) -> ureq::RequestBuilder<T> {
        match &self.token {
            Some(token) => request.header("authorization", format!("Bearer {token}")),
            None => request,
        }
    }
}

pub fn parse_sha256(text: &str) -> Result<String, String> {
    let is_digest = text.len() == 64 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_digest { Ok(text.to_ascii_lowercase()) } else { Err("expected 64 hexadecimal digits".into()) }
}

fn too_large(name: &str) -> Failure {
    Failure::bad_input(format!("{name} is over the limit of {} MiB", MAX_BYTES >> 20))
}

fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Named for the version, so that a file which changes on the hub is not continued with other contents.
fn partial_path(path: &Path, remote: &Remote) -> PathBuf {
    path.with_added_extension(format!("{:.8x}.part", Sha256::digest(&remote.version)))
}

fn sha256_of(path: &Path) -> io::Result<String> {
    let mut digest = Sha256::new();
    io::copy(&mut File::open(path)?, &mut digest)?;
    Ok(format!("{:x}", digest.finalize()))
}

/// One line that updates on a terminal, and a line now and then in a log.
struct Progress<'a> {
    remote: &'a Remote,
    is_terminal: bool,
    shown: Instant,
}

impl<'a> Progress<'a> {
    fn new(remote: &'a Remote) -> Self {
        Self { remote, is_terminal: io::stderr().is_terminal(), shown: Instant::now() }
    }

    fn show(&mut self, done: u64) {
        let is_last = Some(done) == self.remote.size;
        if is_last || self.shown.elapsed() > Duration::from_millis(if self.is_terminal { 200 } else { 5000 }) {
            let total = self.remote.size.map(|size| format!(" of {:.1}", size as f64 / 1e6)).unwrap_or_default();
            let end = if is_last || !self.is_terminal { '\n' } else { '\r' };
            eprint!("{}: {:.1}{total} MB{end}", self.remote.name, done as f64 / 1e6);
            self.shown = Instant::now();
        }
    }
}
