//! Bounds the open connections without ever turning a new one away.
//!
//! Nothing is known of a client until it has sent a request, so refusing newcomers would let anyone shut the page by
//! connecting and saying nothing. At the limit, the connection with the least claim is closed instead.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::sync::oneshot;

/// A browser opens up to six.
pub const MAX_CONNECTIONS: usize = 256;
/// The room that admitted clients leave to the rest, so that a probe or a login has time to finish.
const ROOM_FOR_NEWCOMERS: usize = 64;

pub struct Connections {
    table: Mutex<Table>,
    on_evicted: Box<dyn Fn() + Send + Sync>,
}

#[derive(Default)]
struct Table {
    open: HashMap<u64, Entry>,
    /// Counts connections and admissions, which gives each connection an id and puts them in order.
    steps: u64,
}

struct Entry {
    peer: IpAddr,
    /// One of its requests has passed the access check.
    is_admitted: bool,
    last_step: u64,
    /// Dropping it closes the connection.
    _keep_open: oneshot::Sender<()>,
}

impl Connections {
    pub fn new(on_evicted: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self { table: Mutex::default(), on_evicted: Box::new(on_evicted) })
    }

    pub fn open(self: &Arc<Self>, stream: TcpStream) -> io::Result<(Slot, Evictable)> {
        let (id, evicted, has_evicted) = self.table().insert(stream.peer_addr()?.ip());
        if has_evicted {
            (self.on_evicted)();
        }
        Ok((Slot { connections: self.clone(), id }, Evictable { stream, evicted }))
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Table {
    /// Gives the new entry's id, what tells of its eviction, and whether another had to go.
    fn insert(&mut self, peer: IpAddr) -> (u64, oneshot::Receiver<()>, bool) {
        let weakest = (self.open.len() >= MAX_CONNECTIONS).then(|| self.weakest()).flatten();
        let has_evicted = weakest.and_then(|id| self.open.remove(&id)).is_some();
        let (keep_open, evicted) = oneshot::channel();
        self.steps += 1;
        self.open.insert(self.steps, Entry { peer, is_admitted: false, last_step: self.steps, _keep_open: keep_open });
        (self.steps, evicted, has_evicted)
    }

    fn admit(&mut self, id: u64) {
        self.steps += 1;
        if let Some(entry) = self.open.get_mut(&id) {
            entry.is_admitted = true;
            entry.last_step = self.steps;
        }
    }

    /// Of the clients that are not admitted, the oldest from the address that holds the most.
    fn weakest(&self) -> Option<u64> {
        let newcomers = self.open.values().filter(|entry| !entry.is_admitted).count();
        let is_taken_from_admitted = newcomers < ROOM_FOR_NEWCOMERS;
        let candidates = self.open.iter().filter(|(_, entry)| entry.is_admitted == is_taken_from_admitted);
        let mut held = HashMap::<IpAddr, usize>::new();
        for (_, entry) in candidates.clone() {
            *held.entry(entry.peer).or_default() += 1;
        }
        candidates.min_by_key(|(_, entry)| (Reverse(held.get(&entry.peer)), entry.last_step)).map(|(id, _)| *id)
    }
}

/// A connection's place among the open ones, until it is dropped.
pub struct Slot {
    connections: Arc<Connections>,
    id: u64,
}

impl Slot {
    /// Notes a request that passed the access check.
    pub fn admit(&self) {
        self.connections.table().admit(self.id);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.connections.table().open.remove(&self.id);
    }
}

/// A socket that fails once it has lost its place. It lies under TLS, so a handshake is ended too.
pub struct Evictable {
    stream: TcpStream,
    evicted: oneshot::Receiver<()>,
}

impl Evictable {
    fn stream(&mut self, cx: &mut Context<'_>) -> io::Result<Pin<&mut TcpStream>> {
        if self.evicted.is_terminated() || Pin::new(&mut self.evicted).poll(cx).is_ready() {
            return Err(io::ErrorKind::ConnectionAborted.into());
        }
        Ok(Pin::new(&mut self.stream))
    }
}

impl AsyncRead for Evictable {
    fn poll_read(self: Pin<&mut Self>, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.get_mut().stream(cx)?.poll_read(cx, buffer)
    }
}

impl AsyncWrite for Evictable {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.get_mut().stream(cx)?.poll_write(cx, bytes)
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().stream(cx)?.poll_flush(cx)
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().stream(cx)?.poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn connect(table: &mut Table, host: u8) -> u64 {
        table.insert([192, 0, 2, host].into()).0
    }

    #[test]
    fn a_flood_from_one_address_displaces_neither_a_viewer_nor_a_slow_newcomer_from_another() {
        let mut table = Table::default();
        let viewer = connect(&mut table, 1);
        table.admit(viewer);
        let newcomer = connect(&mut table, 2);
        for _ in 0..3 * MAX_CONNECTIONS {
            connect(&mut table, 1);
            assert!(table.open.len() <= MAX_CONNECTIONS);
        }
        assert!(table.open.contains_key(&viewer) && table.open.contains_key(&newcomer));
    }

    #[test]
    fn admitted_clients_leave_a_newcomer_time_to_send_its_request() {
        let mut table = Table::default();
        for _ in 0..MAX_CONNECTIONS {
            let viewer = connect(&mut table, 1);
            table.admit(viewer);
        }
        let probe = connect(&mut table, 1);
        for _ in 1..ROOM_FOR_NEWCOMERS {
            connect(&mut table, 1);
        }
        assert!(table.open.contains_key(&probe));
    }
}
