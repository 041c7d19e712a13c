//! Limits on connections, so that a slow client holds nothing for long. hyper speaks HTTP, and OpenSSL TLS.
//!
//! `axum::serve` is not used because it has no limit on the number of connections, their age or the wait for headers,
//! and its connections outlive it.

use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::time::Duration;

use axum::Router;
use axum::extract::ConnectInfo;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use openssl::ssl::{Ssl, SslAcceptor};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_openssl::SslStream;

/// A browser opens up to six.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// For each request's headers to arrive, and for the TLS handshake.
const HEADER_TIMEOUT: Duration = Duration::from_secs(15);
/// After this a connection takes no more requests, and after twice this it is closed.
const MAX_AGE: Duration = Duration::from_secs(60);

/// Serves until it is dropped, which closes every connection.
pub async fn serve(mut listener: TcpListener, tls: Option<SslAcceptor>, router: Router) {
    let mut connections = JoinSet::new();
    let mut refused = 0_u64;
    loop {
        let (stream, peer) = Listener::accept(&mut listener).await;
        while connections.try_join_next().is_some() {}
        if connections.len() < MAX_CONNECTIONS {
            connections.spawn(serve_connection(stream, peer, tls.clone(), router.clone()));
        } else {
            refused += 1;
            if refused.is_power_of_two() {
                tracing::warn!("the page has {MAX_CONNECTIONS} connections open; {refused} refused so far");
            }
        }
    }
}

/// A failure here is one client's, so it only ends the connection.
async fn serve_connection(stream: TcpStream, peer: SocketAddr, tls: Option<SslAcceptor>, router: Router) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let Some(tls) = tls else { return serve_http(stream, peer, router).await };
    let mut stream = SslStream::new(Ssl::new(tls.context()).ok()?, stream).ok()?;
    timeout(HEADER_TIMEOUT, Pin::new(&mut stream).accept()).await.ok()?.ok()?;
    serve_http(stream, peer, router).await
}

async fn serve_http(stream: impl AsyncRead + AsyncWrite + Unpin, peer: SocketAddr, router: Router) -> Option<()> {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(ConnectInfo(peer));
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEADER_TIMEOUT).max_buf_size(MAX_HEADER_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if let Ok(ended) = timeout(MAX_AGE, connection.as_mut()).await {
        return ended.ok();
    }
    connection.as_mut().graceful_shutdown();
    timeout(MAX_AGE, connection).await.ok()?.ok()
}

#[cfg(test)]
mod tests {
    use axum::routing::get;
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::task::JoinHandle;

    use super::*;

    async fn start() -> (SocketAddr, JoinHandle<()>) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        (address, tokio::spawn(serve(listener, None, Router::new().route("/", get(async || ())))))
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
    async fn connections_past_the_limit_are_refused_and_all_close_with_the_server() {
        let (address, server) = start().await;
        let mut open = Vec::new();
        for index in 0..=MAX_CONNECTIONS {
            let mut stream = TcpStream::connect(address).await.unwrap();
            assert_eq!(status(&mut stream, 1).await, (index < MAX_CONNECTIONS).then_some(200));
            open.push(stream);
        }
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
}
