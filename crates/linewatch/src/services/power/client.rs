//! One request to the watchdog.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use linewatch_core::power::{Reply, Request, SOCKET_PATH};
use linewatch_platform::Tree;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

const PATIENCE: Duration = Duration::from_secs(2);
/// The watchdog gives nvpmodel ten seconds.
const MODE_PATIENCE: Duration = Duration::from_secs(15);
/// It gives systemctl thirty.
const REBOOT_PATIENCE: Duration = Duration::from_secs(35);
const MOST_REPLY_BYTES: u64 = 1 << 20;

/// Asks the watchdog of `tree`, and waits only as long as the request can take.
pub fn ask(tree: &Tree, request: &Request) -> io::Result<Reply> {
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let mut stream = UnixStream::from(socket);
    // Set before connecting, since a frozen watchdog's queue of callers fills up.
    stream.set_write_timeout(Some(PATIENCE))?;
    stream.set_read_timeout(Some(match request {
        Request::SetPowerMode { .. } => MODE_PATIENCE,
        Request::Reboot => REBOOT_PATIENCE,
        Request::Heartbeat(_) | Request::Status => PATIENCE,
    }))?;
    tree.with_socket(SOCKET_PATH, |path| Ok(rustix::net::connect(&stream, &SocketAddrUnix::new(path)?)?))?;
    let mut line = serde_json::to_vec(request)?;
    line.push(b'\n');
    // A refusal can arrive before the request has been written, so the answer is read either way.
    let written = stream.write_all(&line);
    line.clear();
    BufReader::new(stream.take(MOST_REPLY_BYTES)).read_until(b'\n', &mut line)?;
    serde_json::from_slice(&line).map_err(|error| written.err().unwrap_or(error.into()))
}
