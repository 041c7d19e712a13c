//! Runs `axum-server` with limits on connections, so that a slow client holds nothing for long.

use std::future::{Ready, ready};
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::extract::Request;
use axum::middleware::{AddExtension, map_request};
use axum::{Extension, Router};
use axum_server::accept::Accept;
use axum_server::tls_openssl::{OpenSSLAcceptor, OpenSSLConfig};
use axum_server::{ConnectionShutdown, Handle, Server};
use openssl::ssl::SslAcceptor;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tower_layer::Layer;

use crate::connections::{Connections, Evictable, Slot};

const MAX_HEADER_BYTES: usize = 64 * 1024;
/// For each request's headers to arrive, and for the TLS handshake.
const HEADER_TIMEOUT: Duration = Duration::from_secs(15);
/// After this a connection takes no more requests, and after twice this it is closed, unless a download goes on.
const MAX_AGE: Duration = Duration::from_secs(60);

/// Serves until it is dropped, which closes every connection.
pub async fn serve(listener: TcpListener, tls: Option<SslAcceptor>, router: Router, connections: Arc<Connections>) {
    let shutdown = ShutdownOnDrop(Handle::new());
    let mut server = Server::from_listener(listener).handle(shutdown.0.clone()).http1_only();
    server.http_builder().http1().header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    let limit = ConnectionLimit(connections);
    let service = router.layer(map_request(limit_age)).into_make_service_with_connect_info::<SocketAddr>();
    let outcome = match tls {
        Some(tls) => {
            let tls = OpenSSLAcceptor::new(OpenSSLConfig::from_acceptor(Arc::new(tls)));
            server.acceptor(tls.handshake_timeout(HEADER_TIMEOUT).acceptor(limit)).serve(service).await
        }
        None => server.acceptor(limit).serve(service).await,
    };
    if let Err(error) = outcome {
        tracing::error!("the page is no longer served: {error}");
    }
}

/// Connections are tasks of their own. They must not outlive the server, whose password may have been replaced.
struct ShutdownOnDrop(Handle<SocketAddr>);

impl Drop for ShutdownOnDrop {
    fn drop(&mut self) {
        self.0.shutdown();
    }
}

/// What is held for as long as a connection is open.
pub struct Connection {
    pub slot: Slot,
    opened: Instant,
    /// A set aborts its task when it is dropped.
    age_timer: OnceLock<JoinSet<()>>,
    has_progressed: Arc<AtomicBool>,
}

impl Connection {
    /// Says that its client has taken more of a download, which keeps it open for another [`MAX_AGE`].
    pub fn note_progress(&self) {
        self.has_progressed.store(true, Ordering::Relaxed);
    }
}

#[derive(Clone)]
struct ConnectionLimit(Arc<Connections>);

impl<S> Accept<TcpStream, S> for ConnectionLimit {
    type Stream = Evictable;
    type Service = AddExtension<S, Arc<Connection>>;
    type Future = Ready<io::Result<(Evictable, Self::Service)>>;

    fn accept(&self, stream: TcpStream, service: S) -> Self::Future {
        let opened = stream.set_nodelay(true).and_then(|()| self.0.open(stream));
        ready(opened.map(|(slot, stream)| {
            let connection =
                Connection { slot, opened: Instant::now(), age_timer: OnceLock::new(), has_progressed: Arc::default() };
            (stream, Extension(Arc::new(connection)).layer(service))
        }))
    }
}

/// The means to close a connection comes with its first request. Until then, [`HEADER_TIMEOUT`] is the limit.
async fn limit_age(
    Extension(connection): Extension<Arc<Connection>>,
    Extension(shutdown): Extension<ConnectionShutdown>,
    request: Request,
) -> Request {
    let opened = connection.opened;
    let has_progressed = connection.has_progressed.clone();
    let close_when_old = async move {
        sleep_until(opened + MAX_AGE).await;
        shutdown.graceful_shutdown();
        sleep_until(opened + 2 * MAX_AGE).await;
        while has_progressed.swap(false, Ordering::Relaxed) {
            tokio::time::sleep(MAX_AGE).await;
        }
        shutdown.shutdown();
    };
    connection.age_timer.get_or_init(|| JoinSet::from_iter([close_when_old]));
    request
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::task::JoinHandle;
    use tokio::time::{pause, resume, sleep};

    use super::*;
    use crate::connections::MAX_CONNECTIONS;

    async fn start() -> (SocketAddr, JoinHandle<()>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let router = Router::new().route("/", get(async || ())).route("/never", get(std::future::pending::<()>));
        (address, tokio::spawn(serve(listener, None, router, Connections::new(|| ()))))
    }

    /// The status of the answer, or `None` if the server closes the connection instead.
    async fn status(stream: &mut TcpStream, header_bytes: usize) -> Option<u16> {
        let request = format!("GET / HTTP/1.1\r\nHost: {}\r\n\r\n", "a".repeat(header_bytes));
        stream.write_all(request.as_bytes()).await.ok()?;
        let mut answer = [0; 1024];
        let length = stream.read(&mut answer).await.ok()?;
        String::from_utf8_lossy(&answer[..length]).split(' ').nth(1)?.parse().ok()
    }

    #[tokio::test]
    async fn the_oldest_connection_makes_room_past_the_limit_and_all_close_with_the_server() {
        let (address, server) = start().await;
        let mut open = Vec::new();
        for _ in 0..=MAX_CONNECTIONS {
            let mut stream = TcpStream::connect(address).await.unwrap();
            assert_eq!(status(&mut stream, 1).await, Some(200));
            open.push(stream);
        }
        assert_eq!(status(&mut open[0], 1).await, None);
        assert_eq!(status(&mut open[1], 1).await, Some(200));
        server.abort();
        assert!(server.await.unwrap_err().is_cancelled());
        assert_eq!(status(&mut open[MAX_CONNECTIONS - 1], 1).await, None);
    }

    #[tokio::test]
    async fn headers_past_the_limit_are_refused() {
        let (address, _server) = start().await;
        let mut stream = TcpStream::connect(address).await.unwrap();
        assert_eq!(status(&mut stream, MAX_HEADER_BYTES / 2).await, Some(200));
        assert_ne!(status(&mut stream, 4 * MAX_HEADER_BYTES).await, Some(200));
    }

    /// How long the server keeps a connection open after being sent `request`, on a clock that skips the waiting.
    async fn open_for(request: &str) -> Duration {
        let (address, _server) = start().await;
        let mut stream = TcpStream::connect(address).await.unwrap();
        let start = Instant::now();
        stream.write_all(request.as_bytes()).await.unwrap();
        loop {
            pause();
            sleep(Duration::from_secs(1)).await;
            resume();
            let mut byte = [0];
            let read = tokio::time::timeout(Duration::from_millis(1), stream.read(&mut byte));
            if read.await.is_ok() || start.elapsed() > 3 * MAX_AGE {
                return start.elapsed();
            }
        }
    }

    #[tokio::test]
    async fn silence_unfinished_headers_and_unfinished_answers_end_at_their_limits() {
        for (request, limit) in
            [("", HEADER_TIMEOUT), ("GET / HT", HEADER_TIMEOUT), ("GET /never HTTP/1.1\r\n\r\n", 2 * MAX_AGE)]
        {
            let open = open_for(request).await;
            assert!((limit - Duration::from_secs(5)..limit + Duration::from_secs(5)).contains(&open), "{open:?}");
        }
    }
}
