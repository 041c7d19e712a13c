//! Connections, each with a bounded life so that a slow client holds nothing for long.

use std::net::IpAddr;
use std::pin::{Pin, pin};
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use openssl::ssl::{Ssl, SslAcceptor};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_openssl::SslStream;

/// A browser opens up to six.
const MAX_CONNECTIONS: usize = 256;
const MAX_HEADER_BYTES: usize = 64 * 1024;
/// For the TLS handshake, and for each request's headers to arrive.
const PATIENCE: Duration = Duration::from_secs(15);
/// After this a connection takes no more requests, and after twice this it is cut.
const LIFE: Duration = Duration::from_secs(60);

/// The client's address, as an extension of each request.
#[derive(Debug, Clone, Copy)]
pub struct Peer(pub IpAddr);

pub async fn accept(listener: TcpListener, tls: Option<SslAcceptor>, router: Router) {
    let mut connections = JoinSet::new();
    let mut refused = 0_u64;
    loop {
        let Ok((stream, peer)) = listener.accept().await else {
            // The process is out of descriptors, or the client has gone already.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        while connections.try_join_next().is_some() {}
        if connections.len() >= MAX_CONNECTIONS {
            refused += 1;
            if refused.is_power_of_two() {
                tracing::warn!("the page has {MAX_CONNECTIONS} connections open; {refused} refused so far");
            }
            continue;
        }
        let _ = stream.set_nodelay(true);
        let (tls, router, peer) = (tls.clone(), router.clone(), Peer(peer.ip()));
        connections.spawn(async move {
            match tls {
                None => serve(stream, peer, router).await,
                Some(tls) => {
                    if let Ok(Some(stream)) = timeout(PATIENCE, handshake(&tls, stream)).await {
                        serve(stream, peer, router).await;
                    }
                }
            }
        });
    }
}

async fn handshake(tls: &SslAcceptor, stream: TcpStream) -> Option<SslStream<TcpStream>> {
    let mut stream = SslStream::new(Ssl::new(tls.context()).ok()?, stream).ok()?;
    Pin::new(&mut stream).accept().await.ok()?;
    Some(stream)
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, peer: Peer, router: Router) {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<hyper::body::Incoming>| {
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(PATIENCE).max_buf_size(MAX_HEADER_BYTES);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), service));
    if timeout(LIFE, connection.as_mut()).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(LIFE, connection).await;
    }
}
