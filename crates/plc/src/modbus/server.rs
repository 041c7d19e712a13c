//! The server's connections: who may connect, how many, and for how long.

use std::cell::{Cell, RefCell};
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, spawn_local, yield_now};
use tokio::time::{sleep, timeout};

use super::frame::{self, Bank, Exception, FrameError, HEADER_BYTES, Header};

/// The most connections at once.
pub const MAX_CONNECTIONS: usize = 16;
/// From a request's first byte until its reply has been sent.
const EXCHANGE_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause after a failed `accept`, as when the process has run out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// What the server did not serve.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// One request got an exception. With any other refusal, the connection is closed.
    #[error("a request was refused: {0}")]
    Request(Exception),
    /// The client is not admitted.
    #[error("it is not listed in `clients`")]
    NotListed,
    /// The connection made room for a new one.
    #[error("there are more than {MAX_CONNECTIONS} connections, and this was the least used")]
    Evicted,
    /// The connection was not used.
    #[error("it sent nothing for `idle_timeout_s`")]
    Idle,
    /// The connection stopped in the middle of a frame.
    #[error("it left a frame unfinished, or did not read its reply")]
    Stalled,
    /// A header was damaged.
    #[error(transparent)]
    Frame(FrameError),
}

/// What the server asks of its owner, besides the registers. The answers may change while it runs.
pub trait Policy {
    /// Whether this client may connect, or stay connected.
    fn admits(&self, client: IpAddr) -> bool;

    /// How long a connection may send nothing.
    fn idle_timeout(&self) -> Duration;

    /// Is told of everything that is not served.
    fn refused(&mut self, client: SocketAddr, refusal: Refusal);
}

/// Dropping it closes the connection.
struct Connection {
    client: SocketAddr,
    last_request: Rc<Cell<Option<Instant>>>,
    task: JoinHandle<()>,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// Serves until it is dropped. It must run in a `LocalSet`.
///
/// A request is answered within one borrow of `service`, so whatever it reads is one snapshot.
pub async fn serve<S: Bank + Policy + 'static>(listener: TcpListener, service: Rc<RefCell<S>>) {
    let mut connections: Vec<Connection> = Vec::new();
    loop {
        let Ok((stream, client)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        if !service.borrow().admits(client.ip()) {
            service.borrow_mut().refused(client, Refusal::NotListed);
            continue;
        }
        connections.retain(|connection| !connection.task.is_finished());
        // A PLC that was unplugged leaves its old connection behind, so it is never the newcomer that is turned away.
        // Connections that have asked nothing go first, so that a crowd of them cannot displace a PLC.
        if connections.len() >= MAX_CONNECTIONS
            && let Some(least_used) = (0..connections.len()).min_by_key(|&index| connections[index].last_request.get())
        {
            service.borrow_mut().refused(connections.remove(least_used).client, Refusal::Evicted);
        }
        let last_request = Rc::new(Cell::new(None));
        let task = spawn_local(answer_client(stream, client, last_request.clone(), service.clone()));
        connections.push(Connection { client, last_request, task });
        yield_now().await;
    }
}

async fn answer_client<S: Bank + Policy>(
    mut stream: TcpStream,
    client: SocketAddr,
    last_request: Rc<Cell<Option<Instant>>>,
    service: Rc<RefCell<S>>,
) {
    // Without it a reply only comes later.
    let _ = stream.set_nodelay(true);
    let refusal = loop {
        let idle_timeout = service.borrow().idle_timeout();
        let first_byte = match timeout(idle_timeout, stream.read_u8()).await {
            Ok(Ok(byte)) => byte,
            Ok(Err(_)) => return,
            Err(_) => break Refusal::Idle,
        };
        match timeout(EXCHANGE_TIMEOUT, exchange(&mut stream, first_byte, client, &service)).await {
            Ok(Ok(None)) => last_request.set(Some(Instant::now())),
            Ok(Ok(Some(refusal))) => break refusal,
            Ok(Err(_)) | Err(_) => break Refusal::Stalled,
        }
        // A client that sends without waiting gets one answer for each of the others'.
        yield_now().await;
    };
    service.borrow_mut().refused(client, refusal);
}

/// Answers one request, or gives the reason to close the connection.
async fn exchange<S: Bank + Policy>(
    stream: &mut TcpStream,
    first_byte: u8,
    client: SocketAddr,
    service: &RefCell<S>,
) -> io::Result<Option<Refusal>> {
    let mut header = [first_byte; HEADER_BYTES];
    stream.read_exact(&mut header[1..]).await?;
    let (header, body_bytes) = match Header::parse(header) {
        Ok(parsed) => parsed,
        Err(error) => return Ok(Some(Refusal::Frame(error))),
    };
    let mut request = vec![0; body_bytes];
    stream.read_exact(&mut request).await?;
    if !service.borrow().admits(client.ip()) {
        return Ok(Some(Refusal::NotListed));
    }
    let answer = frame::answer(&request, &mut *service.borrow_mut());
    let reply = answer.unwrap_or_else(|exception| {
        service.borrow_mut().refused(client, Refusal::Request(exception));
        frame::refusal(&request, exception)
    });
    stream.write_all(&header.frame(&reply)).await?;
    Ok(None)
}
