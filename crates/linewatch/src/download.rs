//! Downloads over HTTP: resumed where they stopped, and checked before they take their name.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use ureq::config::RedirectAuthHeaders;
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig, TlsProvider};
use ureq::{Agent, Body};

use crate::failure::Failure;
use crate::progress::ProgressLine;

/// The loader's own limit.
pub const MAX_BYTES: u64 = 1 << 30;
/// Attempts in a row that may bring no new byte.
const MAX_ATTEMPTS_WITHOUT_PROGRESS: u32 = 3;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// One connection's time. A slow download carries on over the next, and a stalled one is noticed.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(120);

/// A server that trickles must not hold its caller for ever.
const TOTAL_TIMEOUT: Duration = Duration::from_secs(4 * 3600);
/// What is left free on the disk, which the outbox may share.
pub const SPARE_BYTES: u64 = 64 << 20;

pub struct Client {
    pub agent: Agent,
    token: Option<String>,
}

/// A file on a server.
pub struct Remote {
    /// It may hold a login, so no message repeats it.
    pub url: String,
    pub name: String,
    pub size: Option<u64>,
    pub sha256: Option<String>,
    /// Changes whenever the contents do.
    pub version: String,
}

/// Why one connection did not bring the rest of a file.
#[derive(Debug, thiserror::Error)]
enum TransferError {
    /// The client's own message would quote the address, which may hold a login.
    #[error("its address is malformed")]
    BadAddress,
    /// A redirection's address is quoted, and is often signed with a token.
    #[error("{}", linewatch_core::redact::urls(&.0.to_string()))]
    Http(ureq::Error),
    #[error("the server answered {0}")]
    Status(u16),
    #[error("the server cannot resume it")]
    CannotResume,
    #[error("it would leave under {} MiB free on the disk", SPARE_BYTES >> 20)]
    DiskFull,
    #[error("the connection closed early")]
    ClosedEarly,
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Debug, thiserror::Error)]
#[error("expected 64 hexadecimal digits")]
pub struct NotASha256;

impl Client {
    /// Follows the proxy variables and the system's certificates. The token goes to no host that it is redirected to.
    pub fn new(token: Option<String>) -> Self {
        let tls = TlsConfig::builder().provider(TlsProvider::NativeTls).root_certs(RootCerts::PlatformVerifier).build();
        let config = Agent::config_builder()
            .tls_config(tls)
            .http_status_as_error(false)
            .redirect_auth_headers(RedirectAuthHeaders::SameHost)
            .user_agent(concat!("linewatch/", env!("CARGO_PKG_VERSION")))
            .timeout_connect(Some(CONNECT_TIMEOUT))
            .timeout_recv_response(Some(TRANSFER_TIMEOUT))
            .timeout_recv_body(Some(TRANSFER_TIMEOUT));
        Self { agent: config.build().into(), token }
    }

    /// Fetches a file to `path`, unless it is there already.
    pub fn download(&self, remote: &Remote, path: &Path) -> Result<(), Failure> {
        if sha256_of(path).is_ok_and(|digest| Some(digest) == remote.sha256) {
            return Ok(());
        }
        let partial = partial_path(path, remote);
        let unwritable = |error: io::Error| Failure::failed(format!("{}: {error}", partial.display()));
        let mut file = File::options().append(true).create(true).open(&partial).map_err(unwritable)?;
        file.try_lock().map_err(|_| Failure::failed(format!("another download is writing {}", partial.display())))?;
        if remote.version.is_empty() && remote.sha256.is_none() {
            // Nothing would show that an old part belongs to this file.
            file.set_len(0).map_err(unwritable)?;
        }
        let began = Instant::now();
        let mut attempts_without_progress = 0;
        let mut furthest = 0;
        while let Err(error) = self.append(remote, &mut file) {
            let length = file.metadata().map_err(unwritable)?.len();
            attempts_without_progress = if length > furthest { 0 } else { attempts_without_progress + 1 };
            furthest = furthest.max(length);
            if attempts_without_progress == MAX_ATTEMPTS_WITHOUT_PROGRESS || began.elapsed() > TOTAL_TIMEOUT {
                return Err(Failure::failed(match length {
                    0 => format!("{} cannot be fetched: {error}", remote.name),
                    _ => format!("{} stopped after {length} bytes: {error}. Try again to resume", remote.name),
                }));
            }
            std::thread::sleep(Duration::from_millis(500) * attempts_without_progress);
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
        file.sync_all().and_then(|()| fs::rename(&partial, path)).map_err(unwritable)?;
        // A record may soon name the file, so its name must outlast a power cut too.
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(".".as_ref());
        File::open(folder).and_then(|folder| folder.sync_all()).map_err(unwritable)
    }

    /// Adds what one connection brings to the end of `file`.
    fn append(&self, remote: &Remote, file: &mut File) -> Result<(), TransferError> {
        let mut done = file.metadata()?.len();
        if Some(done) == remote.size {
            return Ok(());
        }
        let request = self.with_token(self.agent.get(&remote.url));
        let response = if done > 0 { request.header("range", format!("bytes={done}-")) } else { request }.call();
        let response = response.map_err(|error| match error {
            ureq::Error::BadUri(_) | ureq::Error::Http(_) => TransferError::BadAddress,
            other => TransferError::Http(other),
        })?;
        match response.status().as_u16() {
            206 if header(&response, "content-range")
                .is_some_and(|range| range.starts_with(&format!("bytes {done}-"))) => {}
            status @ (200 | 206 | 416) => {
                file.set_len(0)?;
                done = 0;
                if status != 200 {
                    return Err(TransferError::CannotResume);
                }
            }
            status => return Err(TransferError::Status(status)),
        }
        let mut body = response.into_body().into_reader().take((MAX_BYTES + 1).saturating_sub(done));
        let mut buffer = vec![0; 1 << 16];
        let mut line = ProgressLine::new();
        while let count @ 1.. = body.read(&mut buffer)? {
            if rustix::fs::fstatvfs(&*file).is_ok_and(|disk| disk.f_bavail.saturating_mul(disk.f_frsize) < SPARE_BYTES)
            {
                file.set_len(0)?;
                return Err(TransferError::DiskFull);
            }
            file.write_all(&buffer[..count])?;
            done += count as u64;
            show_progress(&mut line, remote, done);
        }
        if remote.size.is_some_and(|size| done < size) { Err(TransferError::ClosedEarly) } else { Ok(()) }
    }

    pub fn with_token<T>(&self, request: ureq::RequestBuilder<T>) -> ureq::RequestBuilder<T> {
        match &self.token {
            Some(token) => request.header("authorization", format!("Bearer {token}")),
            None => request,
        }
    }
}

pub fn parse_sha256(text: &str) -> Result<String, NotASha256> {
    let is_digest = text.len() == 64 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_digest { Ok(text.to_ascii_lowercase()) } else { Err(NotASha256) }
}

pub fn too_large(name: &str) -> Failure {
    Failure::bad_input(format!("{name} is over the limit of {} MiB", MAX_BYTES >> 20))
}

pub fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// Named for the version, so that a file which changes on the server is not continued with other contents.
fn partial_path(path: &Path, remote: &Remote) -> PathBuf {
    path.with_added_extension(format!("{:.8x}.part", Sha256::digest(&remote.version)))
}

fn sha256_of(path: &Path) -> io::Result<String> {
    let mut digest = Sha256::new();
    io::copy(&mut File::open(path)?, &mut digest)?;
    Ok(format!("{:x}", digest.finalize()))
}

fn show_progress(line: &mut ProgressLine, remote: &Remote, done: u64) {
    let total = remote.size.map(|size| format!(" of {:.1}", size as f64 / 1e6)).unwrap_or_default();
    line.show_text(format!("{}: {:.1}{total} MB", remote.name, done as f64 / 1e6), Some(done) == remote.size);
}
