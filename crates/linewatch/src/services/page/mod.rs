//! Serves the page for as long as there is an `[http]` table.

mod adapter;
mod doctor;
mod teaching;
mod uploads;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use linewatch_agent::Handle;
use linewatch_core::alarm::Alarm;
use linewatch_core::config::http::HttpConfig;
use linewatch_core::config::{Config, Problems};
use linewatch_web::{Server, SetupError};
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};
use tokio::task::spawn_blocking;

use self::adapter::Adapter;
use super::plc::Signals;

const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// Reports a password, certificate or key that cannot be used.
pub fn check(config: &Config, problems: &mut Problems) {
    if let Some(Err(error)) = config.http.as_ref().map(server) {
        problems.add(&format!("http.{}", error.key), error);
    }
}

fn server(config: &HttpConfig) -> Result<Server, SetupError> {
    Server::new(config, &rustix::system::uname().nodename().to_string_lossy())
}

/// Serves the page whenever there is an `[http]` table, and starts afresh when that changes.
pub async fn serve(handle: Handle, root: PathBuf, signals: Signals) {
    let mut config = handle.config();
    let appliance = Arc::new(Adapter {
        handle: handle.clone(),
        root,
        signals,
        doctor: Arc::default(),
        teaching: Default::default(),
    });
    loop {
        let table = config.borrow_and_update().http.clone();
        let serving = async {
            let Some(table) = &table else {
                handle.set_alarm(Alarm::Http, None);
                return std::future::pending().await;
            };
            let reloads = handle.config();
            let (server, listener) = listen(table, &handle).await;
            let (renewed, renewals) = mpsc::channel(1);
            let renewing = async {
                handle.set_alarm(Alarm::Http, None);
                renew_on_reload(table, reloads, renewed, &handle).await;
            };
            // The server goes first, so that its list of events has the one that says the alarm has cleared.
            tokio::join!(biased; server.serve_renewing(listener, appliance.clone(), renewals), renewing);
        };
        tokio::select! {
            () = serving => return,
            _ = config.wait_for(|config| config.http != table) => {}
        }
    }
}

/// A table that has not changed may name files that have, so they are read again with each new configuration.
async fn renew_on_reload(
    table: &HttpConfig,
    mut reloads: watch::Receiver<Arc<Config>>,
    renewed: mpsc::Sender<Server>,
    handle: &Handle,
) {
    while reloads.changed().await.is_ok() {
        match read_files(table.clone()).await {
            Ok(server) => {
                handle.set_alarm(Alarm::Http, None);
                if renewed.send(server).await.is_err() {
                    return;
                }
            }
            Err(error) => {
                handle
                    .set_alarm(Alarm::Http, Some(format!("the page keeps its old password and certificate: {error}")));
            }
        }
    }
}

async fn read_files(table: HttpConfig) -> std::io::Result<Server> {
    spawn_blocking(move || server(&table)).await?.map_err(std::io::Error::other)
}

/// An address that is taken, or not yet up at boot, must not stop the counting: it is an alarm, and is tried again.
async fn listen(table: &HttpConfig, handle: &Handle) -> (Server, TcpListener) {
    loop {
        match try_to_listen(table.clone()).await {
            Ok(listening) => return listening,
            Err(error) => {
                handle.set_alarm(Alarm::Http, Some(format!("the page cannot be served on {}: {error}", table.listen)));
                tokio::time::sleep(RETRY_INTERVAL).await;
            }
        }
    }
}

async fn try_to_listen(table: HttpConfig) -> std::io::Result<(Server, TcpListener)> {
    let server = read_files(table).await?;
    let listener = server.listen().await?;
    Ok((server, listener))
}
