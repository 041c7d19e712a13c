//! One request to the watchdog.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use linewatch_core::power::{SOCKET_PATH, WatchdogReply, WatchdogRequest};
use linewatch_platform::Tree;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

const TIMEOUT: Duration = Duration::from_secs(2);
/// The watchdog gives nvpmodel ten seconds.
const MODE_TIMEOUT: Duration = Duration::from_secs(15);
/// It gives systemctl thirty.
const REBOOT_TIMEOUT: Duration = Duration::from_secs(35);
const MAX_REPLY_BYTES: u64 = 1 << 20;

/// Asks the watchdog of `tree`, and waits only as long as the request can take.
pub fn ask(tree: &Tree, request: &WatchdogRequest) -> io::Result<WatchdogReply> {
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let mut stream = UnixStream::from(socket);
    // Set before connecting, since a frozen watchdog's queue of callers fills up.
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.set_read_timeout(Some(match request {
        WatchdogRequest::SetPowerMode { .. } => MODE_TIMEOUT,
        WatchdogRequest::Reboot => REBOOT_TIMEOUT,
        WatchdogRequest::Heartbeat(_) | WatchdogRequest::Status => TIMEOUT,
    }))?;
    tree.with_socket(SOCKET_PATH, |path| Ok(rustix::net::connect(&stream, &SocketAddrUnix::new(path)?)?))?;
    let mut line = serde_json::to_vec(request)?;
    line.push(b'\n');
    // A refusal can arrive before the request has been written, so the answer is read either way.
    let written = stream.write_all(&line);
    line.clear();
    BufReader::new(stream.take(MAX_REPLY_BYTES)).read_until(b'\n', &mut line)?;
    serde_json::from_slice(&line).map_err(|error| written.err().unwrap_or(error.into()))
}

/// Why the watchdog did not do as it was asked.
#[derive(Debug, thiserror::Error)]
pub enum OrderError {
    #[error("this needs the watchdog, which does not answer: {0}")]
    NoAnswer(#[from] io::Error),
    #[error("{0}")]
    Refused(String),
    #[error("the watchdog gave the wrong kind of answer")]
    WrongAnswer,
}

/// Has the watchdog do something, and gives its account of what it did.
pub fn order(tree: &Tree, request: &WatchdogRequest) -> Result<String, OrderError> {
    match ask(tree, request)? {
        WatchdogReply::Done(what) => Ok(what),
        WatchdogReply::Refused(why) => Err(OrderError::Refused(why)),
        WatchdogReply::Report(_) => Err(OrderError::WrongAnswer),
    }
}
