//! The HTTP side of the agent: the page, its JSON, `/metrics` and `/healthz`.

mod access;
mod export;
mod labels;
mod listener;
mod metrics;
mod previews;
mod recorder;
mod routes;
mod tls;

use std::collections::BTreeMap;
use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

pub use linewatch_core::command::{Rule, RuleChange, SavedIn};
use linewatch_core::config::Config;
use linewatch_core::config::http::HttpConfig;
use linewatch_core::counts::Counts;
use linewatch_core::event::Event;
use linewatch_core::health::Health;
use linewatch_core::track::SceneFrame;
use linewatch_core::update::JournalEntry;
use openssl::ssl::SslAcceptor;
use tokio::net::TcpListener;
use tokio::sync::{broadcast, watch};

use crate::access::AccessControl;

/// A result that takes time, or the reason for a refusal in words that the page can show.
pub type AsyncResult<T> = Pin<Box<dyn Future<Output = Result<T, String>> + Send>>;

/// The former name of [`AsyncResult`].
#[deprecated(note = "renamed to `AsyncResult`")]
pub type Answer<T> = AsyncResult<T>;

/// What the page shows and changes.
pub trait Appliance: Send + Sync {
    /// The active configuration.
    fn config(&self) -> Arc<Config>;
    /// Each health message.
    fn health(&self) -> watch::Receiver<Arc<Health>>;
    /// Each camera's counts, by its name.
    fn counts(&self) -> Arc<BTreeMap<String, Counts>>;
    /// Each event, once it is stored.
    fn events(&self) -> broadcast::Receiver<Arc<Event>>;
    /// The latest step of a software update.
    fn update(&self) -> AsyncResult<Option<JournalEntry>>;
    /// The folder of the pictures that events name.
    fn snapshot_dir(&self) -> PathBuf;
    /// A camera's last analysed frame as a JPEG, with what was found in it.
    fn picture(&self, camera: &str, max_side: u32) -> AsyncResult<(Vec<u8>, Arc<SceneFrame>)>;
    /// Validates, applies and saves a change. It must run to its end even if the answer is dropped.
    fn change_rule(&self, change: RuleChange) -> AsyncResult<SavedIn>;
}

/// An `[http]` table that cannot be served.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct SetupError {
    /// The key at fault, inside the table.
    pub key: &'static str,
    message: String,
}

impl SetupError {
    fn new(key: &'static str, message: impl ToString) -> Self {
        Self { key, message: message.to_string() }
    }
}

/// A server whose password and certificate have been read.
pub struct Server {
    address: SocketAddr,
    access: AccessControl,
    tls: Option<SslAcceptor>,
}

impl Server {
    /// Reads what `config` names, and opens no socket. `host_name` is the machine's own.
    pub fn new(config: &HttpConfig, host_name: &str) -> Result<Self, SetupError> {
        Ok(Self {
            address: config.address().map_err(|mistake| SetupError::new("listen", mistake))?,
            access: AccessControl::new(config, host_name)?,
            tls: config.tls.as_ref().map(tls::acceptor).transpose()?,
        })
    }

    /// Opens the socket.
    pub async fn listen(&self) -> io::Result<TcpListener> {
        let listener = TcpListener::bind(self.address).await?;
        let scheme = if self.tls.is_some() { "https" } else { "http" };
        tracing::info!("the page is at {scheme}://{}/", listener.local_addr()?);
        if self.tls.is_none() && !self.address.ip().is_loopback() {
            tracing::warn!("[http] has no `tls`, so its password crosses the network as plain text");
        }
        Ok(listener)
    }

    /// Serves until it is dropped, which closes every connection.
    pub async fn serve(self, listener: TcpListener, appliance: Arc<dyn Appliance>) {
        let app = Arc::new(routes::AppState::new(appliance, self.access));
        let recording = app.recorder.follow(&*app.appliance);
        tokio::join!(recording, listener::serve(listener, self.tls, routes::router(app.clone())));
    }
}
