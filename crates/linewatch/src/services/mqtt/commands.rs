//! Gives the agent the commands that come over MQTT, one at a time and in order, and answers each once.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use linewatch_agent::{Command, CommandError, Handle, HostError, Outcome, Sender};
use linewatch_core::alarm::Alarm;
use linewatch_core::command::{Command as Operator, Reply, Request};
use linewatch_core::durable::write_durably;
use linewatch_core::revision::Route;
use linewatch_core::time::Timestamp;
use linewatch_core::update::on_trial_in;
use linewatch_link::Link;
use linewatch_link::commands::{AwaitedUpdate, Decision, Journal, Queue, judge, reply};
use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, MissedTickBehavior, interval};

use super::catch_up::{self, Circumstances};
use crate::services::update;

const INTERRUPTED: &str = "the service restarted before the command had ended; a change on trial is undone";

/// How long a command waits for a disk that has stalled.
const JOURNAL_TIMEOUT: Duration = Duration::from_secs(5);

const CATCH_UP_INTERVAL: Duration = Duration::from_millis(500);
/// How long a queued roll-out waits after it has met a change from the page or the file.
const RETRY_INTERVAL: Duration = Duration::from_secs(3);

pub struct CommandRunner {
    handle: Handle,
    /// The tree in which the updater's journal is read.
    root: PathBuf,
    started: Instant,
    stopping: watch::Receiver<bool>,
    /// The roll-outs that the broker keeps for this node. The journal tells which have been dealt with.
    queue: Queue,
    /// No queued roll-out runs before this.
    retry_at: Instant,
    alarm: Option<String>,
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
        root: PathBuf,
        link: watch::Receiver<Option<Arc<Link>>>,
        mut payloads: mpsc::Receiver<Bytes>,
        mut stopping: watch::Receiver<bool>,
    ) {
        let file = handle.state_dir().join("commands.json");
        let journal = Journal::from_bytes(&tokio::fs::read(&file).await.unwrap_or_default());
        let mut runner = Self {
            handle,
            root,
            started: Instant::now(),
            stopping: stopping.clone(),
            queue: Queue::default(),
            retry_at: Instant::now(),
            alarm: None,
            link,
            journal,
            file: Arc::new(Mutex::new(file)),
            trials: JoinSet::new(),
        };
        for id in runner.journal.unfinished() {
            match runner.journal.awaited_update(&id) {
                Some(update) => runner.follow_update(id, update),
                None => runner.finish(reply(Some(id), Err(INTERRUPTED.into()))).await,
            }
        }
        let mut ticks = interval(CATCH_UP_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                biased;
                // It changes only once.
                _ = stopping.changed() => break,
                Some(Ok((id, result))) = runner.trials.join_next() => runner.handle_result(id, result).await,
                Some(payload) = payloads.recv() => runner.handle_payload(&payload).await,
                _ = ticks.tick(), if !runner.queue.queued.is_empty() || runner.alarm.is_some() => runner.catch_up().await,
            }
        }
        while let Some(Ok((id, result))) = runner.trials.join_next().await {
            runner.handle_result(id, result).await;
        }
    }

    async fn handle_payload(&mut self, payload: &[u8]) {
        if let Some(queue) = Queue::from_bytes(payload) {
            self.queue = queue;
            return;
        }
        match self.judge(payload) {
            Decision::Run(request) => self.execute(request).await,
            Decision::Answer(reply) => self.publish(&reply).await,
            Decision::Ignore => {}
        }
    }

    fn judge(&self, payload: &[u8]) -> Decision {
        let allowed = self.handle.config().borrow().mqtt.as_ref().map(|mqtt| mqtt.commands.clone()).unwrap_or_default();
        judge(payload, &allowed, &self.journal, Timestamp::now())
    }

    async fn catch_up(&mut self) {
        let now = Timestamp::now();
        let alarm = catch_up::alarm(&self.queue, &self.journal, now);
        if alarm != self.alarm {
            self.handle.set_alarm(Alarm::Rollout, alarm.clone());
            self.alarm = alarm;
        }
        let is_serving = self.handle.progress().borrow().worker_ready;
        let is_busy = !self.trials.is_empty() || Instant::now() < self.retry_at;
        let node = Circumstances { now, uptime: self.started.elapsed(), is_serving, is_busy };
        let Some(queued) = catch_up::next(&self.queue, &self.journal, node).cloned() else { return };
        let root = self.root.clone();
        if spawn_blocking(move || on_trial_in(&root)).await.unwrap_or(false) {
            return;
        }
        let refusal = match self.judge(&queued.to_bytes()) {
            Decision::Run(request) if is_noted(&request) => return self.execute(request).await,
            Decision::Run(_) => {
                reply(Some(queued.id.clone()), Err("it changes nothing, so it cannot be queued".into()))
            }
            Decision::Answer(refusal) => refusal,
            Decision::Ignore => return,
        };
        self.journal.note_refusal(&queued.id, &queued.rollout, &refusal);
        self.finish(refusal).await;
    }

    async fn execute(&mut self, request: Request) {
        tracing::info!("running the command {:?}: {:?}", request.id, request.command.permission());
        // Any other sender is answered as soon as the update has begun.
        let mut update = None;
        if request.rollout.is_some() && matches!(request.command, Operator::Update { .. } | Operator::UpdateRollback) {
            let after_step = update::read_journal(&self.root).await.last_step();
            update = Some(AwaitedUpdate { after_step, is_rollback: request.command == Operator::UpdateRollback });
        }
        if is_noted(&request) {
            self.journal.begin_request(&request, update);
            if let Err(error) = self.save_journal().await
                && (request.rollout.is_some() || must_not_run_twice(&request.command))
            {
                let refusal = format!("nothing was changed, because the command cannot be noted on the disk: {error}");
                return self.finish(reply(Some(request.id), Err(refusal))).await;
            }
        }
        let Request { id, rollout, dry_run, command, .. } = request;
        let is_dry_run = dry_run == Some(true);
        let sender = Sender { route: Route::Mqtt, request: rollout.or_else(|| Some(id.clone())), is_dry_run };
        if !is_dry_run && Command::Operator(command.clone()).has_trial() {
            let handle = self.handle.clone();
            self.trials.spawn(async move { (id, handle.execute_from(&sender, command).await) });
            return;
        }
        match (self.handle.execute_from(&sender, command).await, update) {
            (Ok(_), Some(update)) => self.follow_update(id, update),
            (result, _) => self.handle_result(id, result).await,
        }
    }

    fn follow_update(&mut self, id: String, update: AwaitedUpdate) {
        let outcome = update::await_outcome(self.root.clone(), update);
        let mut stopping = self.stopping.clone();
        self.trials.spawn(async move {
            let result = tokio::select! {
                outcome = outcome => outcome.map(Outcome::Done).map_err(|cause| HostError::new(cause).into()),
                _ = stopping.changed() => Err(CommandError::Interrupted),
            };
            (id, result)
        });
    }

    async fn handle_result(&mut self, id: String, result: Result<Outcome, CommandError>) {
        let mut data = None;
        let outcome = match result {
            Ok(Outcome::Done(what)) => Ok(what),
            Ok(Outcome::Report { text, data: more }) => {
                data = Some(more);
                Ok(text)
            }
            Ok(Outcome::Saved(_)) => Ok("it is saved".into()),
            Ok(Outcome::Preview(preview)) => self.link().await.publish_snapshot(&preview.frame.camera, preview.jpeg),
            Ok(Outcome::StoredSnapshot { name, jpeg }) => self.link().await.publish_stored_snapshot(&name, jpeg),
            Ok(Outcome::SupportArchive(tar)) => self.link().await.publish_support_bundle(tar),
            // It stays in the journal, and is answered after the next start.
            Err(CommandError::Interrupted) => return,
            Err(cause @ (CommandError::OnTrial | CommandError::Loading)) if self.is_queued(&id) => {
                return self.postpone(&id, &cause).await;
            }
            Err(error) => Err(error.to_string()),
        };
        self.finish(Reply { data, ..reply(Some(id), outcome) }).await;
    }

    fn is_queued(&self, id: &str) -> bool {
        self.queue.queued.iter().any(|queued| queued.id == id)
    }

    /// Nobody is there to send a queued roll-out again, so it must not fail only because another change came first.
    async fn postpone(&mut self, id: &str, cause: &CommandError) {
        tracing::info!("the queued command {id:?} waits: {cause}");
        self.retry_at = Instant::now() + RETRY_INTERVAL;
        self.journal.forget(id);
        // If this fails and the service restarts, the roll-out is reported as missed.
        let _ = self.save_journal().await;
    }

    async fn finish(&mut self, reply: Reply) {
        let id = reply.id.as_deref().unwrap_or_default();
        if let Some(error) = &reply.error {
            tracing::warn!("the command {id:?} failed: {error:.300}");
        }
        if !self.journal.knows(id) {
            return self.publish(&reply).await;
        }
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

/// The journal would fill with copies of the configuration, and with what has changed nothing.
fn is_noted(request: &Request) -> bool {
    !request.command.only_reads() && request.dry_run != Some(true)
}

/// Whether a command changes what is stored, so that a repeat after a restart would do harm. The others run on a
/// failing disk too, as they may be the way to mend it.
fn must_not_run_twice(command: &Operator) -> bool {
    use Operator::{ResetCounter, RollbackModel, UpdateModel};
    command.edits_config() || matches!(command, ResetCounter { .. } | UpdateModel { .. } | RollbackModel { .. })
}
