//! Joins the broker to the agent. A change of `[mqtt]` replaces the link, and nothing else.

mod catch_up;
mod commands;
mod labels;
mod publisher;
mod triggers;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use linewatch_agent::{Handle, clock};
use linewatch_core::config::{Config, Problems};
use linewatch_link::commands::ModelKey;
use linewatch_link::{Commands, Link, LinkOptions};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinHandle;

use self::commands::CommandRunner;
use self::publisher::Publisher;
use self::triggers::Received;

/// How long a stop waits for the reply to a command that is running, such as the one that asked for it.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(5);
/// How many commands may wait for a slow one before an `inspect` behind them has to wait too.
const MAX_WAITING_COMMANDS: usize = 64;

/// Reports a password, certificate or key file that cannot be used.
pub fn check(config: &Config, problems: &mut Problems) {
    if let Some(Err(fault)) = config.mqtt.as_ref().map(linewatch_link::check_credentials) {
        problems.add("mqtt", fault);
    }
    if let Some(Err(fault)) = config.mqtt.as_ref().and_then(|mqtt| mqtt.model_key.as_deref()).map(ModelKey::read) {
        problems.add("mqtt.model_key", fault);
    }
}

pub struct Mqtt {
    stopping: watch::Sender<bool>,
    task: JoinHandle<()>,
}

impl Mqtt {
    /// Connects in the background for ever, whenever a broker is configured.
    pub fn start(handle: &Handle, root: PathBuf) -> Self {
        let stopping = watch::Sender::new(false);
        let task = tokio::spawn(serve(handle.clone(), root, stopping.subscribe()));
        Self { stopping, task }
    }

    /// Sends the events that it can and the last state, and publishes `offline`.
    pub async fn stop(self) {
        self.stopping.send_replace(true);
        let _ = self.task.await;
    }
}

async fn serve(handle: Handle, root: PathBuf, mut stopping: watch::Receiver<bool>) {
    let mut config = handle.config();
    let current_link = watch::Sender::new(None);
    // A command can replace the link that it came by, so the runner outlives links.
    let (payloads, received) = mpsc::channel(1);
    let (others, queued) = mpsc::channel(MAX_WAITING_COMMANDS);
    tokio::spawn(triggers::run(handle.clone(), current_link.subscribe(), received, others));
    let runner =
        tokio::spawn(CommandRunner::run(handle.clone(), root, current_link.subscribe(), queued, stopping.clone()));
    let mut publisher = Publisher::new(handle.clone());
    let mut options = LinkOptions::default();
    options.state_dir = Some(handle.state_dir());

    let last_link = loop {
        let running = config.borrow_and_update().clone();
        let link = running.mqtt.as_ref().map(|table| {
            let (link, commands) =
                Link::start_with(&running.node.id, table, handle.outbox(), clock::is_synchronised, options.clone());
            tokio::spawn(forward(commands, payloads.clone()));
            Arc::new(link)
        });
        current_link.send_replace(link.clone());
        tokio::select! {
            // The counts of a new configuration are for the new link to publish.
            biased;
            _ = stopping.wait_for(|stopping| *stopping) => break link,
            _ = config.wait_for(|config| config.mqtt != running.mqtt) => {}
            () = publisher.publish(link.as_deref()) => {}
        }
        current_link.send_replace(None);
        if let Some(link) = link {
            publisher.report_closing(&link);
            link.stop().await;
            options.earlier = link.health();
        }
    };
    let Some(link) = last_link else { return runner.abort() };
    let _ = tokio::time::timeout(COMMAND_TIMEOUT, runner).await;
    link.finish(|| publisher.publish_health(&link)).await;
}

/// Ends once the link has stopped and its last command has been taken.
async fn forward(mut commands: Commands, runner: mpsc::Sender<Received>) {
    while let Some(payload) = commands.recv().await
        && runner.send(Received { at: clock::monotonic_now(), payload }).await.is_ok()
    {}
}
