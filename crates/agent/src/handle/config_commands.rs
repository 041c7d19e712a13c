//! The commands that read or change the configuration, as any adapter gives them.

use std::sync::Arc;
use std::time::Duration;

use linewatch_core::command::Command as Operator;
use linewatch_core::config::{DEFAULT_MODEL, Problems};
use linewatch_core::revision::Author;
use serde_json::json;
use tokio::task::spawn_blocking;

use super::Handle;
use crate::command::{CommandError, ModelOffer, Outcome, Sender, TRIAL_TIMEOUTS_S, checksum_digits};
use crate::config_edit::{ConfigEdit, EditKind, RollbackTarget};
use crate::control::{ChangeRequest, ControlRequest};
use crate::error::{EditError, Error};
use crate::host::HostError;
use crate::setup::{ConfigFiles, ConfigSource, Revisions, Setup, StoredRevision};

impl Handle {
    /// The configuration's revisions, oldest first. The last is in force, unless a change is on trial.
    pub fn revisions(&self) -> Vec<Arc<StoredRevision>> {
        self.lasting_revisions().list().to_vec()
    }

    /// Carries out one of the published commands, and notes its sender in the revision that it makes.
    pub async fn execute_from(&self, sender: &Sender, command: Operator) -> Result<Outcome, CommandError> {
        let name = command.name();
        let edit = |kind, if_revision| {
            let author = Author { route: sender.route, command: Some(name), request: sender.request.clone() };
            ConfigEdit { kind, if_revision, adds_model: None, author }
        };
        let (edit, timeout_s, force) = match command {
            Operator::GetConfig { revision } => return self.get_config(revision).await,
            Operator::ListRevisions => return Ok(self.list_revisions()),
            Operator::ApplyConfig { config, timeout_s, if_revision, force } => {
                (edit(EditKind::Replace(config), if_revision), timeout_s, force)
            }
            Operator::PatchConfig { patch, timeout_s, if_revision, force } => {
                (edit(EditKind::Patch(Some(patch)), if_revision), timeout_s, force)
            }
            Operator::RollbackConfig { revision, sha256, undo, timeout_s, if_revision, .. } => {
                (edit(EditKind::Rollback(rollback_target(revision, sha256, undo)?), if_revision), timeout_s, Some(true))
            }
            Operator::AddModel { model, url, sha256, signature, patch, force } => {
                let edit = ConfigEdit { adds_model: Some(model.clone()), ..edit(EditKind::Patch(patch), None) };
                let offer = ModelOffer {
                    model,
                    url,
                    sha256,
                    signature,
                    addition: Some(Box::new(edit.clone())),
                    force: force.unwrap_or_default(),
                };
                return self.add_model(offer, edit, sender.is_dry_run).await;
            }
            Operator::UpdateModel { url, sha256, signature, model, .. } if sender.is_dry_run => {
                let model = model.unwrap_or_else(|| DEFAULT_MODEL.into());
                let offer = ModelOffer { model, url, sha256, signature, addition: None, force: false };
                self.with_files(move |files, running| files.check_offer(&offer, &running.config)).await?;
                return Ok(Outcome::done("dry run: the model would be fetched and tried"));
            }
            _ if sender.is_dry_run => return Ok(Outcome::done("dry run: the command is allowed")),
            other => return self.execute_for_operator(other).await,
        };
        if timeout_s.is_some_and(|seconds| !TRIAL_TIMEOUTS_S.contains(&seconds)) {
            return Err(CommandError::BadTimeout);
        }
        if sender.is_dry_run {
            return self.try_edit(edit).await;
        }
        let author = edit.author.clone();
        let timeout = timeout_s.map(Duration::from_secs_f64);
        let request = ChangeRequest::Config { edit: Box::new(edit), timeout, force: force.unwrap_or_default() };
        self.change_config(request, &author).await
    }

    async fn get_config(&self, number: Option<u64>) -> Result<Outcome, CommandError> {
        let revisions = self.lasting_revisions();
        let number = number.unwrap_or(revisions.number());
        let stored = revisions.numbered(number).cloned();
        let stored = stored.ok_or_else(|| Error::Edit(EditError::NoSuchRevision(number.to_string())))?;
        let data = describe(&stored);
        let text = spawn_blocking(move || stored.shown_text()).await.map_err(HostError::new)?;
        Ok(Outcome::Report { text, data })
    }

    fn list_revisions(&self) -> Outcome {
        let revisions = self.lasting_revisions();
        let list: Vec<_> = revisions.list().iter().rev().map(|stored| describe(stored)).collect();
        Outcome::Report {
            text: format!("revision {} is in force", revisions.number()),
            data: json!({ "revisions": list }),
        }
    }

    async fn add_model(&self, offer: ModelOffer, edit: ConfigEdit, is_dry_run: bool) -> Result<Outcome, CommandError> {
        let checked = offer.clone();
        let sha256 = self.with_files(move |files, running| files.check_offer(&checked, &running.config)).await?;
        let name = offer.model.clone();
        let is_in_use = || self.0.config.borrow().models_in_use().contains_key(&name);
        let is_serving = self.0.health.borrow().vision.models.get(&name).is_some_and(|model| model.digest == sha256);
        if is_in_use() && !is_serving {
            return Err(CommandError::ModelInUse(name));
        }
        // The name becomes a folder's, and a mistake in the patch should cost no download.
        let author = edit.author.clone();
        let tried = self.try_edit(edit).await?;
        if is_dry_run {
            return Ok(tried);
        }
        let mut outcome = self.change_config(ChangeRequest::Model(offer), &author).await?;
        if let Outcome::Report { text, .. } = &mut outcome
            && !is_in_use()
        {
            *text = "the model is saved, and is loaded once a camera names it".into();
        }
        Ok(outcome)
    }

    /// Adds the revision to the answer.
    async fn change_config(&self, request: ChangeRequest, author: &Author) -> Result<Outcome, CommandError> {
        let before = self.lasting_revisions().number();
        let outcome = self.ask(ControlRequest::Change(request)).await?;
        let Outcome::Done(text) = outcome else { return Ok(outcome) };
        let revisions = self.lasting_revisions();
        let is_its_own =
            |stored: &&Arc<StoredRevision>| stored.summary.revision > before && stored.summary.author == *author;
        Ok(match revisions.list().iter().rfind(is_its_own) {
            Some(stored) => Outcome::Report { text, data: describe(stored) },
            None => {
                let sha256 = revisions.latest().map(|latest| &latest.summary.sha256);
                let data = json!({"revision": revisions.number(), "sha256": sha256, "changes": []});
                Outcome::Report { text: format!("{text}; no setting has changed"), data }
            }
        })
    }

    /// Makes every check that needs no new model loaded, and says what would change.
    async fn try_edit(&self, edit: ConfigEdit) -> Result<Outcome, CommandError> {
        let labels = self.labels();
        let check = move |files: &ConfigFiles, running: &Setup| {
            let next = files.read(ConfigSource::Sent(Box::new(edit)), running)?;
            let mut problems = Problems::default();
            let classes = |name: &str| labels.get(name).filter(|_| next.shares_model(running, name)).map(Vec::as_slice);
            next.config.check_labels(classes, &mut problems);
            let mistakes: Vec<_> = problems.into_list().into_iter().map(|(_, message)| message).collect();
            if mistakes.is_empty() { Ok(next.shown_changes(running)) } else { Err(EditError::Invalid(mistakes).into()) }
        };
        let changes = self.with_files(check).await?;
        let text = if changes.is_empty() { "dry run: no setting would change" } else { "dry run: it would be tried" };
        Ok(Outcome::Report { text: text.into(), data: json!({ "changes": changes }) })
    }

    fn lasting_revisions(&self) -> Revisions {
        self.0.setup.borrow().lasting_revisions()
    }

    async fn with_files<T: Send + 'static>(
        &self,
        step: impl FnOnce(&ConfigFiles, &Setup) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, CommandError> {
        let files = self.0.files.clone();
        let running = self.0.setup.borrow().clone();
        Ok(spawn_blocking(move || step(&files, &running)).await.map_err(HostError::new)??)
    }
}

fn describe(stored: &StoredRevision) -> serde_json::Value {
    let mut fields = json!(stored.summary);
    fields["time"] = json!(stored.time);
    fields
}

fn rollback_target(
    revision: Option<u64>,
    sha256: Option<String>,
    undo: Option<String>,
) -> Result<RollbackTarget, CommandError> {
    match (revision, sha256, undo) {
        (None, None, None) => Ok(RollbackTarget::Previous),
        (Some(number), None, None) => Ok(RollbackTarget::Number(number)),
        (None, Some(digits), None) => checksum_digits(&digits).map(RollbackTarget::Checksum),
        (None, None, Some(request)) => Ok(RollbackTarget::Without(request)),
        _ => Err(CommandError::SeveralTargets),
    }
}
