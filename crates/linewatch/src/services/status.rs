//! Tells `linewatch status` that the agent runs, and what it has counted.
//!
//! Each agent listens on an abstract socket, which needs no folder or setting and goes away with the process.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

use linewatch_agent::Handle;
use linewatch_core::counts::Counts;
use linewatch_core::health::Health;
use linewatch_platform::Tree;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::io::AsyncWriteExt;

const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_REPLY_BYTES: u64 = 16 << 20;

/// What an agent says of itself.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// The caller is neither root nor the agent's own user.
    Private,
    Report(Box<Report>),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Report {
    pub health: Health,
    /// How often the agent means to renew its health.
    pub interval_s: f64,
    pub counts: BTreeMap<String, Counts>,
}

/// How the names of the sockets of a tree's agents begin. The process id follows.
fn prefix(tree: &Tree) -> io::Result<String> {
    Ok(format!("linewatch-status/{:.16x}/", Sha256::digest(tree.locate("")?.as_os_str().as_bytes())))
}

/// Answers until it is dropped.
pub async fn serve(handle: Handle, tree: Tree) {
    let listener = match listen(&tree) {
        Ok(listener) => listener,
        Err(error) => return tracing::warn!("`linewatch status` will not see this service: {error}"),
    };
    loop {
        match listener.accept().await {
            // A caller that has gone, or does not read, gets no answer.
            Ok((caller, _)) => drop(tokio::time::timeout(TIMEOUT, answer(&handle, caller)).await),
            Err(_) => tokio::time::sleep(TIMEOUT).await,
        }
    }
}

fn listen(tree: &Tree) -> io::Result<tokio::net::UnixListener> {
    let name = format!("{}{}", prefix(tree)?, std::process::id());
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true)?;
    tokio::net::UnixListener::from_std(listener)
}

async fn answer(handle: &Handle, mut caller: tokio::net::UnixStream) -> io::Result<()> {
    let is_trusted = [0, rustix::process::geteuid().as_raw()].contains(&caller.peer_cred()?.uid());
    let reply = if is_trusted { Reply::Report(Box::new(report(handle))) } else { Reply::Private };
    caller.write_all(&serde_json::to_vec(&reply)?).await
}

fn report(handle: &Handle) -> Report {
    let health = Health::clone(&handle.health().borrow());
    let counts = BTreeMap::clone(&handle.counts().borrow());
    Report { health, interval_s: handle.config().borrow().health.interval_s, counts }
}

/// Asks each agent that runs on this tree. Gives its process id and its reply.
pub fn ask_all(tree: &Tree) -> io::Result<Vec<(u32, io::Result<Reply>)>> {
    let prefix = prefix(tree)?;
    // Other programs' sockets may have names that are not text.
    let sockets = String::from_utf8_lossy(&std::fs::read("/proc/net/unix")?).into_owned();
    let process = |line: &str| line.rsplit_once(" @")?.1.strip_prefix(&prefix)?.parse().ok();
    let processes: BTreeSet<u32> = sockets.lines().filter_map(process).collect();
    Ok(processes.into_iter().map(|process| (process, ask(&format!("{prefix}{process}")))).collect())
}

fn ask(name: &str) -> io::Result<Reply> {
    let socket = rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
    let stream = UnixStream::from(socket);
    // Set before connecting, since a frozen agent's queue of callers fills up.
    stream.set_write_timeout(Some(TIMEOUT))?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    rustix::net::connect(&stream, &SocketAddrUnix::new_abstract_name(name.as_bytes())?)?;
    let mut reply = Vec::new();
    stream.take(MAX_REPLY_BYTES).read_to_end(&mut reply)?;
    Ok(serde_json::from_slice(&reply)?)
}
