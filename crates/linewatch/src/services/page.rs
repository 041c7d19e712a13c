//! Joins the web server to the agent.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use linewatch_agent::{CameraCounts, Command, Handle, Outcome};
use linewatch_core::alarm::Alarm;
use linewatch_core::command::{Command as Operator, RuleChange, SavedIn};
use linewatch_core::config::http::HttpConfig;
use linewatch_core::config::{Config, Problems};
use linewatch_core::event::Event;
use linewatch_core::health::Health;
use linewatch_core::history::HistoryReader;
use linewatch_core::track::SceneFrame;
use linewatch_core::update::{Journal, JournalEntry};
use linewatch_web::{Appliance, AsyncResult, Server, SetupError};
use tokio::net::TcpListener;
use tokio::sync::{broadcast, mpsc, watch};
use tokio::task::spawn_blocking;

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
pub async fn serve(handle: Handle, root: PathBuf) {
    let mut config = handle.config();
    let appliance = Arc::new(Adapter { handle: handle.clone(), root });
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

struct Adapter {
    handle: Handle,
    root: PathBuf,
}

impl Adapter {
    /// `pick` takes what the page wants from the outcome.
    fn execute<T: 'static>(&self, command: Command, pick: fn(Outcome) -> Option<T>) -> AsyncResult<T> {
        let handle = self.handle.clone();
        Box::pin(async move {
            let outcome = handle.execute(command).await.map_err(|error| error.to_string())?;
            pick(outcome).ok_or_else(|| "the agent gave the wrong kind of answer".into())
        })
    }
}

impl Appliance for Adapter {
    fn config(&self) -> Arc<Config> {
        self.handle.config().borrow().clone()
    }

    fn health(&self) -> watch::Receiver<Arc<Health>> {
        self.handle.health()
    }

    fn counts(&self) -> Arc<CameraCounts> {
        self.handle.counts().borrow().clone()
    }

    fn events(&self) -> broadcast::Receiver<Arc<Event>> {
        self.handle.events()
    }

    fn history(&self) -> Option<Arc<dyn HistoryReader>> {
        Some(self.handle.history())
    }

    fn update(&self) -> AsyncResult<Option<JournalEntry>> {
        let root = self.root.clone();
        let latest = spawn_blocking(move || Journal::read(&root).entries.pop());
        Box::pin(async { latest.await.map_err(|error| error.to_string()) })
    }

    fn snapshot_dir(&self) -> PathBuf {
        self.handle.snapshot_dir()
    }

    fn picture(&self, camera: &str, max_side: u32) -> AsyncResult<(Vec<u8>, Arc<SceneFrame>)> {
        self.execute(Command::Preview { camera: camera.into(), max_side }, |outcome| match outcome {
            Outcome::Preview(preview) => Some((preview.jpeg, preview.frame)),
            _ => None,
        })
    }

    fn revision(&self) -> Option<u64> {
        self.handle.revisions().last().map(|stored| stored.summary.revision)
    }

    fn count_missed_events(&self, events: u64) {
        self.handle.count_dropped_page_events(events);
    }

    fn count_evicted_connection(&self) {
        self.handle.count_dropped_connection();
    }

    fn mark_wrong(&self, camera: String, snapshot: Option<String>) -> AsyncResult<()> {
        self.execute(Command::Operator(Operator::MarkWrong { camera, snapshot }), |_| Some(()))
    }

    fn change_rule(&self, change: RuleChange) -> AsyncResult<SavedIn> {
        self.execute(Command::ChangeRule(change), |outcome| match outcome {
            Outcome::Saved(saved_in) => Some(saved_in),
            _ => None,
        })
    }
}
