//! The text that an edit leads to. Every kind of edit is held to the limits of `apply_config`.

use std::path::Path;
use std::sync::Arc;

use linewatch_core::command::{Permission, RuleChange};
use linewatch_core::config::remote::vet_config;
use linewatch_core::config::{Config, Mistake};
use linewatch_core::redact;
use linewatch_core::revision::Route;
use serde_json::{Value, json};

use super::revisions::{Revisions, StoredRevision};
use super::tree::merge::merge;
use super::tree::{self, Tree, patch, secrets};
use crate::config_edit::{ConfigEdit, EditKind, RollbackTarget};
use crate::error::{EditError, Error};

/// What an edit builds on.
pub struct Base {
    /// What the file held when `text` was made from it.
    pub file_text: Arc<str>,
    pub text: Arc<str>,
    pub config: Arc<Config>,
    /// The latest is that of `text`.
    pub revisions: Revisions,
    /// The number of the revision in force. It is an earlier one if the file has been edited and not reloaded.
    pub in_force: u64,
}

impl Base {
    /// `file` is the configuration file, as an absolute path.
    pub fn edited(&self, edit: &ConfigEdit, file: &Path) -> Result<String, Error> {
        if let Some(read) = edit.if_revision.filter(|read| *read != self.revisions.number()) {
            return Err(self.stale(read).into());
        }
        let old = tree::parse(&self.text).ok_or(EditError::Layout)?;
        let new = match &edit.kind {
            EditKind::Replace(sent) => return self.vet(&with_secrets(sent, &old)?, edit.author.route, file),
            EditKind::Patch(text) => self.patched(&old, text.as_deref(), edit.adds_model.as_deref())?,
            EditKind::Rollback(target) => self.rolled_back(&old, target)?,
        };
        let text = tree::rewrite(&self.text, &new).ok_or(EditError::Layout)?;
        // The sender has never seen this text, so its lines' numbers would mislead.
        if let Err(error) = Config::parse(&text, file.parent().unwrap_or(file)) {
            return Err(EditError::Invalid(error.mistakes.into_iter().map(without_line).collect()).into());
        }
        let mut as_sent = tree::changeable(&new);
        as_sent.entry("camera").or_insert(json!([]));
        self.vet(&tree::render(&as_sent), edit.author.route, file)?;
        Ok(text)
    }

    /// Refuses to overwrite a rule that has changed since the sender read it. Other changes do not matter.
    pub fn check_rule(&self, change: &RuleChange) -> Result<(), EditError> {
        let (Some(read), Some(name)) = (change.if_revision, &change.replaces) else { return Ok(()) };
        let rule_in = |stored: &Arc<StoredRevision>| {
            let tree = stored.tree();
            let camera = tree::find(&tree, "camera", &change.camera)?;
            tree::find(camera, "zone", name).or_else(|| tree::find(camera, "line", name)).cloned()
        };
        match (self.revisions.numbered(read).map(rule_in), self.revisions.latest().and_then(rule_in)) {
            // One that has gone gets the message for that.
            (_, None) => Ok(()),
            (Some(then), now) if then == now => Ok(()),
            _ => Err(EditError::RuleChanged(name.clone())),
        }
    }

    fn stale(&self, read: u64) -> EditError {
        if read == self.in_force {
            EditError::FileEdited(read)
        } else {
            EditError::Stale { read, in_force: self.in_force }
        }
    }

    fn vet(&self, sent: &str, route: Route, file: &Path) -> Result<String, Error> {
        let running = &*self.config;
        let (text, new) = vet_config(sent, &self.text, running, file).map_err(Error::PastLimits)?;
        // A page without a password may not send `set_budget`, and must not reach the same by an edit.
        let is_from_anyone = route == Route::Page && running.http.as_ref().is_none_or(|http| http.password.is_none());
        let may_set_budget = running.mqtt.as_ref().is_some_and(|mqtt| mqtt.commands.contains(&Permission::SetBudget));
        let [old_limits, new_limits] = [running, &new].map(|it| (it.power.budget_w, it.power.max_temp_c));
        if is_from_anyone && !may_set_budget && old_limits != new_limits {
            let advice = "to change [power], give [http] one, or list \"set_budget\" in mqtt.commands";
            return Err(Error::PastLimits(format!("this page has no password: {advice}")));
        }
        Ok(text)
    }

    fn patched(&self, old: &Tree, text: Option<&str>, adds_model: Option<&str>) -> Result<Tree, EditError> {
        let mut new = old.clone();
        if let Some(name) = adds_model.filter(|name| !self.config.models.contains_key(*name)) {
            // No file is there. The fetched one stands in for it, as after `update_model`.
            let path = self.config.node.state_dir.join(format!("{name}.onnx"));
            if let Value::Object(models) = new.entry("models").or_insert(json!({})) {
                models.insert(name.into(), json!({ "path": path.to_string_lossy() }));
            }
        }
        let Some(text) = text else { return Ok(new) };
        let sent = patch::parse(text)?;
        let shown = patch::apply(&secrets::hide(&new), &sent)?;
        let mut new = patch::apply(&new, &sent)?;
        secrets::restore(&mut new, old)?;
        secrets::check_hosts(&new, &shown, &[old])?;
        Ok(new)
    }

    fn rolled_back(&self, old: &Tree, target: &RollbackTarget) -> Result<Tree, EditError> {
        let mut newest_first = self.revisions.list().iter().rev();
        let missing = EditError::NoSuchRevision;
        let earlier = match target {
            RollbackTarget::Without(request) => return self.without(old, request),
            RollbackTarget::Number(number) => {
                self.revisions.numbered(*number).ok_or_else(|| missing(number.to_string()))
            }
            RollbackTarget::Checksum(digits) => newest_first
                .find(|stored| stored.summary.sha256.starts_with(digits))
                .ok_or_else(|| missing(format!("with the checksum {digits}"))),
            RollbackTarget::Previous => {
                let present = tree::changeable(old);
                let differs = |stored: &&Arc<StoredRevision>| tree::changeable(&stored.tree()) != present;
                newest_first.find(differs).ok_or(EditError::NoEarlierRevision)
            }
        };
        Ok(tree::with_fixed_part(&earlier?.tree(), old))
    }

    /// A node that the request never reached has nothing to undo.
    fn without(&self, old: &Tree, request: &str) -> Result<Tree, EditError> {
        let list = self.revisions.list();
        let is_its = |stored: &Arc<StoredRevision>| stored.summary.author.request.as_deref() == Some(request);
        let Some(index) = list.iter().rposition(is_its) else { return Ok(old.clone()) };
        let shown = redact::value(request).into_owned();
        let before = index.checked_sub(1).ok_or_else(|| EditError::NoSuchRevision(format!("from before {shown:?}")))?;
        let before = list[before].tree();
        let merged = merge(&list[index].tree(), old, &before)
            .map_err(|mut conflicts| EditError::ChangedSince { place: conflicts.remove(0).place, request: shown })?;
        secrets::check_hosts(&merged, &secrets::hide(&merged), &[old, &before])?;
        Ok(tree::with_fixed_part(&merged, old))
    }
}

fn without_line(Mistake { message, excerpt, .. }: Mistake) -> String {
    if excerpt.is_empty() { message } else { format!("{excerpt}: {message}") }
}

/// Completes a text that was read back with `get_config`.
fn with_secrets(sent: &str, old: &Tree) -> Result<String, EditError> {
    let decoded = linewatch_core::text::decode(sent.as_bytes()).unwrap_or_default();
    let Some(mut new) = decoded.contains(secrets::HIDDEN).then(|| tree::parse_as_written(&decoded).ok()).flatten()
    else {
        return Ok(sent.into());
    };
    secrets::restore(&mut new, old)?;
    // A table that belongs to the file is kept when it is left out. One that differs stays in, to be refused.
    let shown = tree::fixed(&secrets::hide(old));
    let mut open = tree::changeable(&new);
    for (key, _) in tree::fixed(&new).iter().filter(|(key, table)| shown.get(*key) != Some(*table)) {
        open.extend(new.remove_entry(key));
    }
    Ok(tree::render(&open))
}
