//! The socket. It runs beside the governor's loop, which therefore never waits for a caller.

use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use linewatch_core::power::{MAX_REQUEST_BYTES, SOCKET_PATH, WatchdogReply, WatchdogRequest};
use linewatch_platform::Tree;

/// How long a caller has to finish its one line.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum RequestError {
    #[error(transparent)]
    UnknownUser(#[from] rustix::io::Errno),
    #[error("user {0} may not use this socket")]
    UserNotAllowed(u32),
    #[error("a request has at most {MAX_REQUEST_BYTES} bytes")]
    TooLong,
    #[error("the request did not end with a newline in time")]
    TimedOut,
    #[error("malformed request: {0}")]
    Malformed(serde_json::Error),
}

/// A caller that waits for its answer.
pub struct Caller(UnixStream);

impl Caller {
    /// The answer fits the socket's buffer, so this never waits. A caller that has gone is no fault of ours.
    pub fn answer(mut self, reply: &WatchdogReply) {
        let mut line = serde_json::to_vec(reply).unwrap_or_default();
        line.push(b'\n');
        self.0.set_nonblocking(true).and_then(|()| self.0.write_all(&line)).ok();
    }
}

/// Passes on the requests of `callers`, and gives the socket's path.
pub fn listen(
    tree: &Tree,
    callers: Vec<u32>,
    on_request: impl Fn(WatchdogRequest, Caller) + Send + 'static,
) -> io::Result<PathBuf> {
    let path = tree.locate(SOCKET_PATH)?;
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::remove_file(&path).ok();
    let listener = tree.with_socket(SOCKET_PATH, |path| UnixListener::bind(path))?;
    // Anyone may connect, so that the refusal can say why. The kernel tells us who it is.
    fs::set_permissions(&path, Permissions::from_mode(0o666))?;
    std::thread::Builder::new().name("socket".into()).spawn(move || {
        for stream in listener.incoming() {
            let Ok(mut stream) = stream else {
                std::thread::sleep(REQUEST_TIMEOUT);
                continue;
            };
            match read_request(&mut stream, &callers) {
                Ok(request) => on_request(request, Caller(stream)),
                Err(error) => Caller(stream).answer(&WatchdogReply::Refused(error.to_string())),
            }
        }
    })?;
    Ok(path)
}

fn read_request(stream: &mut UnixStream, callers: &[u32]) -> Result<WatchdogRequest, RequestError> {
    let user = rustix::net::sockopt::socket_peercred(&*stream)?.uid.as_raw();
    if !callers.contains(&user) {
        return Err(RequestError::UserNotAllowed(user));
    }
    let deadline = Instant::now() + REQUEST_TIMEOUT;
    let mut line = [0; MAX_REQUEST_BYTES];
    let mut length = 0;
    while !line[..length].contains(&b'\n') {
        if length == MAX_REQUEST_BYTES {
            return Err(RequestError::TooLong);
        }
        let left = deadline.saturating_duration_since(Instant::now());
        match stream.set_read_timeout(Some(left)).and_then(|()| stream.read(&mut line[length..])) {
            Ok(0) => break,
            Ok(count) => length += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(_) => return Err(RequestError::TimedOut),
        }
    }
    serde_json::from_slice(&line[..length]).map_err(RequestError::Malformed)
}
