//! Carries out the commands: by itself, on the host, or by asking the control.

use linewatch_core::command::Command as Operator;
use linewatch_core::config::DEFAULT_MODEL;
use linewatch_core::context::ContextChanges;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::revision::Route;
use linewatch_core::update::UpdateRequest;
use tokio::sync::oneshot;

use super::Handle;
use crate::clock;
use crate::command::{Command, CommandError, ModelOffer, Outcome, checksum_digits};
use crate::control::{ChangeRequest, ControlRequest, Input, ShadowTerms};
use crate::host::{Host, HostError};
use crate::state::snapshots;

impl Handle {
    /// Carries out a command. A change that has begun runs to its end even if this future is dropped.
    pub async fn execute(&self, command: Command) -> Result<Outcome, CommandError> {
        match command {
            Command::Operator(command) => self.execute_from(&Route::Mqtt.into(), command).await,
            Command::ChangeRule(change) => self.ask(ControlRequest::Change(ChangeRequest::Rule(change))).await,
            Command::Preview { camera, max_side } => {
                self.ask(ControlRequest::Preview { camera, max_side: Some(max_side) }).await
            }
            Command::Reload => self.ask(ControlRequest::Reload).await,
        }
    }

    /// The commands that [`Self::execute_from`] does not take itself.
    pub(super) async fn execute_for_operator(&self, command: Operator) -> Result<Outcome, CommandError> {
        let or_default = |model: Option<String>| model.unwrap_or_else(|| DEFAULT_MODEL.into());
        let request = match command {
            Operator::SetCameraRate { camera, fps } => ControlRequest::SetRate { camera, fps },
            Operator::Pause { camera } => ControlRequest::SetPaused { camera, paused: true },
            Operator::Resume { camera } => ControlRequest::SetPaused { camera, paused: false },
            Operator::SetLineRunning { camera, running } => ControlRequest::SetLineRunning { camera, running },
            Operator::ResetCounter { camera, rule } => ControlRequest::ResetCounter { camera, rule },
            Operator::Snapshot { camera } => ControlRequest::Preview { camera, max_side: None },
            Operator::Inspect { camera, inspection, part } => {
                return self.inspect(camera, inspection, part, clock::monotonic_now()).map(Outcome::Done);
            }
            Operator::GetSnapshot { name, marked } => return snapshots::read(&self.snapshot_dir(), name, marked).await,
            Operator::Restart => ControlRequest::Restart,
            Operator::SetBudget { budget_w } => {
                self.on_host(move |host| budget_w.map_or(Ok(()), |watts| host.check_budget(watts))).await?;
                ControlRequest::SetBudget(budget_w)
            }
            Operator::ApplyConfig { .. }
            | Operator::PatchConfig { .. }
            | Operator::GetConfig { .. }
            | Operator::ListRevisions
            | Operator::RollbackConfig { .. }
            | Operator::AddModel { .. } => unreachable!("`execute_from` has taken it"),
            Operator::UpdateModel { url, sha256, signature, model, force } => {
                ControlRequest::Change(ChangeRequest::Model(ModelOffer {
                    model: or_default(model),
                    url,
                    sha256,
                    signature,
                    addition: None,
                    force: force.unwrap_or_default(),
                }))
            }
            Operator::ShadowModel { url, sha256, signature, model, duration_s, share } => {
                let offer =
                    ModelOffer { model: or_default(model), url, sha256, signature, addition: None, force: false };
                ControlRequest::Change(ChangeRequest::Shadow(offer, ShadowTerms::new(duration_s, share)?))
            }
            Operator::StopShadow => ControlRequest::StopShadow,
            Operator::MarkWrong { camera, snapshot: None } => ControlRequest::MarkWrong { camera, snapshot: None },
            Operator::MarkWrong { camera, snapshot: Some(name) } => {
                let stored = snapshots::read(&self.snapshot_dir(), name, false).await?;
                let Outcome::StoredSnapshot { name, jpeg } = stored else { return Err(CommandError::NoSuchSnapshot) };
                ControlRequest::MarkWrong { camera, snapshot: Some((name, jpeg)) }
            }
            Operator::RollbackModel { model, sha256 } => {
                let sha256 = sha256.as_deref().map(checksum_digits).transpose()?;
                ControlRequest::Change(ChangeRequest::ModelRollback(or_default(model), sha256))
            }
            Operator::SetPowerMode { mode } => {
                return self.on_host(|host| host.set_power_mode(mode)).await.map(Outcome::Done);
            }
            Operator::Reboot => return self.on_host(|host| host.reboot()).await.map(Outcome::Done),
            Operator::Update { url } => {
                self.on_host(|host| host.update_system(UpdateRequest::Install { source: url })).await?;
                return Ok(Outcome::done("the update has begun"));
            }
            Operator::UpdateRollback => {
                self.on_host(|host| host.update_system(UpdateRequest::Rollback)).await?;
                return Ok(Outcome::done("the rollback has begun"));
            }
            Operator::SetContext { values } => return self.set_context(values).await,
            Operator::SupportBundle => return self.support_archive().await.map(Outcome::SupportArchive),
        };
        self.ask(request).await
    }

    /// A disk that fails does not refuse it, since events that go out from memory need the right batch too.
    async fn set_context(&self, mut changes: ContextChanges) -> Result<Outcome, CommandError> {
        if changes.is_empty() {
            changes = self.context().values().keys().map(|key| (key.clone(), serde_json::Value::Null)).collect();
        }
        self.change_context(&changes)?;
        let event = NewEvent::now(EventKind::ContextChanged);
        let (report, saved) = oneshot::channel();
        self.0.store.record_durably(event.clone(), clock::is_synchronised(), Box::new(|it| drop(report.send(it))));
        let Err(cause) = saved.await.map_err(|_| CommandError::Interrupted)? else {
            return Ok(Outcome::done("the context is set"));
        };
        self.record(event);
        Ok(Outcome::Done(format!("the context is set, but not saved yet, because {cause}")))
    }

    async fn support_archive(&self) -> Result<Vec<u8>, CommandError> {
        let config = self.0.config.borrow().clone();
        let health = self.0.health.borrow().clone();
        let counts = self.0.counts.borrow().clone();
        let files = [("health.json", serde_json::json!(health)), ("counts.json", serde_json::json!(counts))];
        self.on_host(move |host| host.support_archive(&config, &files)).await
    }

    async fn on_host<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Host) -> Result<T, HostError> + Send + 'static,
    ) -> Result<T, CommandError> {
        let host = self.0.host.clone();
        Ok(tokio::task::spawn_blocking(move || call(&*host)).await.map_err(HostError::new)??)
    }

    pub(super) async fn ask(&self, request: ControlRequest) -> Result<Outcome, CommandError> {
        let (responder, answer) = oneshot::channel();
        if !self.tell(Input::Request(request, responder)) {
            return Err(CommandError::Busy);
        }
        answer.await.unwrap_or(Err(CommandError::Interrupted))
    }
}
