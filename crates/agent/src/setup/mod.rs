//! A configuration that has passed every check short of loading its models, and the files that it comes from.

mod editing;
mod files;
mod in_force;
mod installed;
mod kept;
mod last_good;
mod last_good_folders;
mod model_files;
mod revisions;
mod rule_edit;
mod state_dir_pointer;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use linewatch_core::command::SavedIn;
use linewatch_core::config::camera::{CameraConfig, CameraSpec};
use linewatch_core::config::{Config, Models, Problems};
use linewatch_worker::protocol::{LoadedModels, check_rules};

pub use self::files::{ConfigFiles, ConfigSource, check_surroundings};
pub use self::in_force::read_in_force;
use self::installed::Installed;
pub use self::installed::ModelChange;
use self::model_files::ModelFiles;
pub use self::revisions::{Revisions, StoredRevision};
use crate::error::Error;

/// Where a configuration is from. A restart undoes all but the first two.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// The file, or a text that was kept in its place.
    Saved,
    /// The copy of what last worked.
    LastGood,
    /// A text that came by command.
    Sent,
    /// The saved text with another model.
    NewModel,
    /// The saved text with a change from the page.
    Edited {
        /// What the file held at the time.
        file_text: Arc<str>,
        /// Whether that was the text that was edited, and not one kept in its place.
        is_of_the_file: bool,
    },
}

#[derive(Debug, Clone)]
pub struct Setup {
    pub config: Arc<Config>,
    pub text: Arc<str>,
    pub origin: Origin,
    pub models: Models,
    /// What the worker is told of each camera, in the order of the configuration.
    pub specs: Vec<CameraSpec>,
    model_files: BTreeMap<String, ModelFiles>,
    /// The latest is that of `text`.
    pub revisions: Revisions,
    installed: Installed,
    /// What the file held when `text` was made from it.
    file_text: Arc<str>,
    /// Rises with each one that is read, so that an older one's records never replace a newer one's.
    serial: u64,
}

impl Setup {
    /// Looks at the models' files and reads the cameras' passwords, so it waits for the disk.
    pub fn new(config: Config, text: &str, origin: Origin) -> Result<Self, Error> {
        let specs = config.cameras.iter().map(CameraConfig::spec).collect::<Result<_, _>>().map_err(Error::Camera)?;
        let models = config.models_in_use();
        Ok(Self {
            model_files: models.iter().map(|(name, model)| (name.clone(), ModelFiles::of(model))).collect(),
            models,
            revisions: Revisions::default(),
            installed: Installed::default(),
            file_text: text.into(),
            serial: 0,
            config: Arc::new(config),
            text: text.into(),
            origin,
            specs,
        })
    }

    pub fn is_last_good(&self) -> bool {
        self.origin == Origin::LastGood
    }

    /// Whether it is a change from the page that has not been saved yet.
    pub fn is_edited_on_the_page(&self) -> bool {
        matches!(self.origin, Origin::Edited { .. })
    }

    /// Whether a restart would use it too.
    pub fn is_lasting(&self) -> bool {
        matches!(self.origin, Origin::Saved | Origin::LastGood)
    }

    /// The revisions, without that of a change that has not been saved.
    pub fn lasting_revisions(&self) -> Revisions {
        if self.is_lasting() { self.revisions.clone() } else { self.revisions.without_proposed() }
    }

    pub fn mark_saved(&mut self, saved_in: SavedIn) {
        self.origin = Origin::Saved;
        if saved_in == SavedIn::File {
            self.file_text = self.text.clone();
        }
    }

    /// What differs from `before`. Secrets are not compared, or a dry run would confirm a guess at one.
    pub fn shown_changes(&self, before: &Self) -> Vec<String> {
        let [old, new] = [before, self].map(|setup| tree::secrets::hide(&tree::parse(&setup.text).unwrap_or_default()));
        tree::diff::changes(&old, &new)
    }

    pub fn cache_dir(&self) -> PathBuf {
        self.config.node.state_dir.join("cache")
    }

    /// Whether the two have the same settings and files for this model.
    pub fn shares_model(&self, other: &Self, name: &str) -> bool {
        self.models.get(name) == other.models.get(name) && self.model_files.get(name) == other.model_files.get(name)
    }

    /// Whether the models have every class and shape that a rule names. [`ConfigFiles::check_labels`] says which they lack.
    pub fn has_labels(&self, models: &LoadedModels) -> bool {
        let mut problems = Problems::default();
        check_rules(&self.config, models, &mut problems);
        problems.into_list().is_empty()
    }
}
