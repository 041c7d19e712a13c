//! Carries out the commands that come over MQTT, one at a time and in order, and answers each once.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Weak};

use linewatch_core::command::{Command, Permission, Request};
use linewatch_core::durable::write_durably;
use linewatch_core::time::Timestamp;
use linewatch_core::update::UpdateRequest;
use linewatch_link::commands::{Journal, Verdict, judge, reply};
use linewatch_link::{Commands, Link};
use tokio::sync::{Mutex, watch};
use tokio::task::spawn_blocking;

use super::remote_model::Offer;
use super::{remote_config, remote_model};
use crate::agent::Handle;
use crate::services::power::{self, PowerCommand};
use crate::services::update;

/// A new configuration can replace the uplink that received it, so its trial finds the present one here.
static DESK: LazyLock<watch::Sender<Weak<Desk>>> = LazyLock::new(Default::default);

/// The id of the command whose configuration or model is being fetched or tried.
static ON_TRIAL: LazyLock<watch::Sender<Option<String>>> = LazyLock::new(Default::default);

struct Desk {
    link: Arc<Link>,
    journal: Mutex<Journal>,
    file: PathBuf,
}

pub async fn serve(handle: Handle, link: Arc<Link>, allowed: BTreeSet<Permission>, mut payloads: Commands) {
    let file = handle.config().borrow().node.state_dir.join("commands.json");
    let journal = Journal::from_bytes(&tokio::fs::read(&file).await.unwrap_or_default());
    let interrupted: Vec<_> =
        journal.unfinished().into_iter().filter(|id| ON_TRIAL.borrow().as_ref() != Some(id)).collect();
    let desk = Arc::new(Desk { link, journal: Mutex::new(journal), file });
    DESK.send_replace(Arc::downgrade(&desk));
    for id in interrupted {
        desk.finish(id, Err("the service restarted before the command had ended; a change on trial is undone".into()))
            .await;
    }
    while let Some(payload) = payloads.recv().await {
        let verdict = judge(&payload, &allowed, &*desk.journal.lock().await, Timestamp::now());
        match verdict {
            Verdict::Run(request) => desk.run(&handle, request).await,
            Verdict::Answer(reply) => desk.link.publish_reply(&reply),
            Verdict::Ignore => {}
        }
    }
}

/// Whether the present uplink has its broker.
pub fn is_connected() -> bool {
    DESK.borrow().upgrade().is_some_and(|desk| desk.link.health().connected)
}

impl Desk {
    async fn run(&self, handle: &Handle, Request { id, command, .. }: Request) {
        tracing::info!("running the command {id:?}: {:?}", command.permission());
        self.note(|journal| journal.begin(&id)).await;
        let done = |result: &str| {
            let result = result.to_owned();
            move |()| result
        };
        let outcome = match command {
            Command::SetPowerMode { mode } => power::command(handle, PowerCommand::SetMode(mode)).await,
            Command::SetBudget { budget_w } => {
                let configured_w = handle.config().borrow().power.budget_w;
                power::command(handle, PowerCommand::SetBudget(budget_w.or(configured_w))).await
            }
            Command::Reboot => power::command(handle, PowerCommand::Reboot).await,
            Command::SetCameraRate { camera, fps } => handle.set_rate(&camera, fps).await.map(done("the rate is set")),
            Command::Pause { camera } => handle.pause(camera.as_deref(), true).await.map(done("paused")),
            Command::Resume { camera } => handle.pause(camera.as_deref(), false).await.map(done("resumed")),
            Command::ResetCounter { camera, rule } => {
                handle.reset_counter(Some(&camera), rule.as_deref()).await.map(done("the totals are zero"))
            }
            Command::Snapshot { camera } => {
                let picture = handle.picture(&camera, None).await;
                picture.and_then(|picture| self.link.publish_snapshot(&camera, picture.jpeg))
            }
            Command::SupportBundle => crate::support_archive::of_the_service(handle)
                .await
                .and_then(|tar| self.link.publish_support_bundle(tar)),
            Command::Update { url } => {
                update::request(UpdateRequest::Install { source: url }).await.map(done("the update has begun"))
            }
            Command::UpdateRollback => {
                update::request(UpdateRequest::Rollback).await.map(done("the rollback has begun"))
            }
            Command::Restart => {
                self.finish(id, Ok("restarting".into())).await;
                return handle.restart("a command asked for it");
            }
            Command::ApplyConfig { .. } | Command::UpdateModel { .. } | Command::RollbackModel { .. }
                if ON_TRIAL.borrow().is_some() =>
            {
                Err("another configuration or model is on trial".into())
            }
            Command::ApplyConfig { config, timeout_s } => {
                return begin_trial(id, remote_config::apply(handle.clone(), config, timeout_s));
            }
            Command::UpdateModel { url, sha256, signature, model } => {
                return begin_trial(id, remote_model::update(handle.clone(), Offer { url, sha256, signature, model }));
            }
            Command::RollbackModel { model } => return begin_trial(id, remote_model::roll_back(handle.clone(), model)),
        };
        self.finish(id, outcome).await;
    }

    async fn finish(&self, id: String, outcome: Result<String, String>) {
        if let Err(error) = &outcome {
            tracing::warn!("the command {id:?} failed: {error:.300}");
        }
        let reply = reply(Some(id), outcome);
        self.note(|journal| journal.finish(&reply)).await;
        self.link.publish_reply(&reply);
    }

    /// A full disk must not stop commands, which may be the way to mend it.
    async fn note(&self, change: impl FnOnce(&mut Journal)) {
        let mut journal = self.journal.lock().await;
        change(&mut journal);
        let (file, bytes) = (self.file.clone(), journal.to_bytes());
        if let Ok(Err(error)) = spawn_blocking(move || write_durably(&file, &bytes)).await {
            tracing::warn!("cannot save {}, so a repeat after a restart would run again: {error}", self.file.display());
        }
    }
}

/// Other commands go on while it runs.
fn begin_trial(id: String, trial: impl Future<Output = Result<String, String>> + Send + 'static) {
    ON_TRIAL.send_replace(Some(id.clone()));
    tokio::spawn(async move { end_trial(id, trial.await).await });
}

async fn end_trial(id: String, outcome: Result<String, String>) {
    let desk = DESK.subscribe().wait_for(|desk| desk.strong_count() > 0).await.ok().and_then(|desk| desk.upgrade());
    ON_TRIAL.send_replace(None);
    if let Some(desk) = desk {
        desk.finish(id, outcome).await;
    }
}
