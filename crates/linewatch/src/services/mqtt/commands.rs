//! Gives the agent the commands that come over MQTT, one at a time and in order, and answers each once.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use linewatch_agent::{Command, CommandError, Handle, Outcome};
use linewatch_core::command::{Command as Operator, Reply, Request};
use linewatch_core::durable::write_durably;
use linewatch_core::time::Timestamp;
use linewatch_link::Link;
use linewatch_link::commands::{Decision, Journal, judge, reply};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::{JoinSet, spawn_blocking};

const INTERRUPTED: &str = "the service restarted before the command had ended; a change on trial is undone";

/// How long a command waits for a disk that has stalled.
const JOURNAL_TIMEOUT: Duration = Duration::from_secs(5);

pub struct CommandRunner {
    handle: Handle,
    /// There is none while one replaces another, or while no broker is configured.
    link: watch::Receiver<Option<Arc<Link>>>,
    journal: Journal,
    /// Locked while it is written, so that a write which was given up cannot land after a later one.
    file: Arc<Mutex<PathBuf>>,
    /// Commands that take minutes, by their ids. Others go on meanwhile.
    trials: JoinSet<(String, Result<Outcome, CommandError>)>,
}

impl CommandRunner {
    /// `stopping` must be set only once the agent has stopped, which ends every trial.
    pub async fn run(
        handle: Handle,
        link: watch::Receiver<Option<Arc<Link>>>,
        mut payloads: mpsc::Receiver<Bytes>,
        mut stopping: watch::Receiver<bool>,
    ) {
        let file = handle.state_dir().join("commands.json");
        let journal = Journal::from_bytes(&tokio::fs::read(&file).await.unwrap_or_default());
        let mut runner = Self { handle, link, journal, file: Arc::new(Mutex::new(file)), trials: JoinSet::new() };
        for id in runner.journal.unfinished() {
            runner.finish(id, Err(INTERRUPTED.into())).await;
        }
        loop {
            tokio::select! {
                biased;
                // It changes only once.
                _ = stopping.changed() => break,
                Some(Ok((id, result))) = runner.trials.join_next() => runner.handle_result(id, result).await,
                Some(payload) = payloads.recv() => runner.handle_payload(&payload).await,
            }
        }
        while let Some(Ok((id, result))) = runner.trials.join_next().await {
            runner.handle_result(id, result).await;
        }
    }

    async fn handle_payload(&mut self, payload: &[u8]) {
        let allowed = self.handle.config().borrow().mqtt.as_ref().map(|mqtt| mqtt.commands.clone()).unwrap_or_default();
        match judge(payload, &allowed, &self.journal, Timestamp::now()) {
            Decision::Run(request) => self.execute(request).await,
            Decision::Answer(reply) => self.publish(&reply).await,
            Decision::Ignore => {}
        }
    }

    async fn execute(&mut self, Request { id, command, .. }: Request) {
        tracing::info!("running the command {id:?}: {:?}", command.permission());
        self.journal.begin(&id);
        if let Err(error) = self.save_journal().await
            && must_not_run_twice(&command)
        {
            let refusal = format!("nothing was changed, because the command cannot be noted on the disk: {error}");
            return self.finish(id, Err(refusal)).await;
        }
        let command = Command::Operator(command);
        if command.has_trial() {
            let handle = self.handle.clone();
            self.trials.spawn(async move { (id, handle.execute(command).await) });
        } else {
            let result = self.handle.execute(command).await;
            self.handle_result(id, result).await;
        }
    }

    async fn handle_result(&mut self, id: String, result: Result<Outcome, CommandError>) {
        let outcome = match result {
            Ok(Outcome::Done(what)) => Ok(what),
            Ok(Outcome::Saved(_)) => Ok("it is saved".into()),
            Ok(Outcome::Preview(preview)) => self.link().await.publish_snapshot(&preview.frame.camera, preview.jpeg),
            Ok(Outcome::StoredSnapshot { name, jpeg }) => self.link().await.publish_stored_snapshot(&name, jpeg),
            Ok(Outcome::SupportArchive(tar)) => self.link().await.publish_support_bundle(tar),
            // It stays in the journal, and is answered after the next start.
            Err(CommandError::Interrupted) => return,
            Err(error) => Err(error.to_string()),
        };
        self.finish(id, outcome).await;
    }

    async fn finish(&mut self, id: String, outcome: Result<String, String>) {
        if let Err(error) = &outcome {
            tracing::warn!("the command {id:?} failed: {error:.300}");
        }
        let reply = reply(Some(id), outcome);
        self.journal.finish(&reply);
        // The effect is durable by now, and the note that the command began keeps a repeat from running.
        let _ = self.save_journal().await;
        self.publish(&reply).await;
    }

    async fn publish(&mut self, reply: &Reply) {
        self.link().await.publish_reply(reply);
    }

    /// Waits until there is one.
    async fn link(&mut self) -> Arc<Link> {
        let link = self.link.wait_for(Option::is_some).await.ok().and_then(|link| link.clone());
        let Some(link) = link else { return std::future::pending().await };
        link
    }

    async fn save_journal(&self) -> io::Result<()> {
        let bytes = self.journal.to_bytes();
        let write = async {
            let file = self.file.clone().lock_owned().await;
            spawn_blocking(move || write_durably(&file, &bytes)).await?
        };
        let written = tokio::time::timeout(JOURNAL_TIMEOUT, write).await;
        let written = written.unwrap_or_else(|_| Err(io::Error::other("the disk does not answer")));
        written.inspect_err(|error| tracing::warn!("cannot save the journal of commands: {error}"))
    }
}

/// Whether a command changes what is stored, so that a repeat after a restart would do harm. The others run on a
/// failing disk too, as they may be the way to mend it.
fn must_not_run_twice(command: &Operator) -> bool {
    use Operator::{ApplyConfig, ResetCounter, RollbackModel, UpdateModel};
    matches!(command, ResetCounter { .. } | ApplyConfig { .. } | UpdateModel { .. } | RollbackModel { .. })
}
