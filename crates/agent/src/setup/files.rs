//! Reads, checks and saves configurations. Everything here parses or waits for the disk.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use linewatch_core::command::{RuleChange, SavedIn};
use linewatch_core::config::node::NodeConfig;
use linewatch_core::config::remote::vet_config;
use linewatch_core::config::{self, Config, Problems};
use linewatch_core::durable::replace_keeping_owner;
use linewatch_core::secret::Password;
use linewatch_worker::protocol::{LoadedModels, check_rules, classes_in};

use super::installed::{Installed, ModelChange, model_named};
use super::last_good::{GoodModel, LastGood};
use super::model_files::ModelFiles;
use super::{Origin, Setup, edit, kept, last_good_folders, state_dir_pointer};
use crate::command::ModelOffer;
use crate::error::Error;
use crate::host::Host;

/// What the next configuration is made from.
#[derive(Debug)]
pub enum ConfigSource {
    /// The file, read again.
    File,
    /// A text that came by command.
    Sent(String),
    Model(ModelChange),
    Rule(RuleChange),
    /// The one that ran before a change that is being undone.
    Previous(Box<Setup>),
}

/// The configuration file, and the records in the state folder that replace or modify it.
pub struct ConfigFiles {
    /// As the user wrote it, for messages.
    file: PathBuf,
    absolute_file: PathBuf,
    host: Arc<dyn Host>,
}

impl ConfigFiles {
    pub fn new(file: &Path, host: Arc<dyn Host>) -> Self {
        let absolute_file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
        Self { file: file.to_owned(), absolute_file, host }
    }

    /// The configuration that a start uses.
    pub fn read_saved(&self) -> Result<Setup, Error> {
        let file_text = config::read_text(&self.file)?;
        let text = self.saved_text(&file_text);
        self.check(&text, Origin::Saved, None).map_err(|error| match text == file_text {
            true => error,
            false => Error::KeptText(Box::new(error)),
        })
    }

    /// The configuration that is to follow `running`.
    pub fn read(&self, source: ConfigSource, running: &Setup) -> Result<Setup, Error> {
        let setup = match source {
            ConfigSource::File => return self.read_saved(),
            ConfigSource::Previous(setup) => return Ok(*setup),
            ConfigSource::Sent(_) | ConfigSource::Model(_) if self.host.is_update_on_trial() => {
                return Err(Error::UpdateOnTrial);
            }
            ConfigSource::Sent(sent) => {
                let vetted = vet_config(&sent, &running.text, &running.config, &self.absolute_file);
                let (text, _) = vetted.map_err(Error::PastLimits)?;
                self.check(&text, Origin::Sent, None)?
            }
            // Another model may be just what the file needs.
            ConfigSource::Model(change) if running.is_last_good() => {
                self.check(&self.saved_text(&config::read_text(&self.file)?), Origin::NewModel, Some(&change))?
            }
            ConfigSource::Model(change) => self.check(&running.text, Origin::NewModel, Some(&change))?,
            ConfigSource::Rule(change) => self.with_rule(&change)?,
        };
        if setup.config.node != running.config.node {
            return Err(Error::NodeTable);
        }
        Ok(setup)
    }

    /// Builds on what is saved now, since building on the running text would hide an edit of the file.
    fn with_rule(&self, change: &RuleChange) -> Result<Setup, Error> {
        let broken = |error: Error| Error::BrokenFile(Box::new(error));
        let file_text = config::read_text(&self.file).map_err(|error| broken(error.into()))?;
        let saved = self.check(&self.saved_text(&file_text), Origin::Saved, None).map_err(broken)?;
        let text = edit::apply(&saved.text, &saved.config, change)?;
        let origin = Origin::Edited { is_of_the_file: *saved.text == file_text, file_text: file_text.into() };
        self.check(&text, origin, None)
    }

    /// What last worked. A camera that cannot be opened now does not stop the others.
    pub fn read_last_good(&self, state_dir: Option<&Path>) -> Option<Setup> {
        let Some(state_dir) = state_dir else {
            let named = self.state_dir_of(&config::read_text_lossy(&self.file).unwrap_or_default());
            let pointed_to = || self.read_last_good(Some(&state_dir_pointer::read(&self.file)?));
            return self.read_last_good(Some(&named)).or_else(pointed_to);
        };
        last_good_folders::candidates(state_dir, &last_good_folders::this_release()).into_iter().find_map(|folder| {
            let record = LastGood::read(&folder).filter(|record| record.config_file == self.absolute_file)?;
            let mut config = self.parse(&record.text, &Origin::LastGood, |_, _| ()).ok()?;
            record.redirect(&folder, &mut config);
            Setup::new(config, &record.text, Origin::LastGood).ok()
        })
    }

    /// Refuses rules that name a class or a shape which their model lacks.
    pub fn check_labels(&self, setup: &Setup, models: &LoadedModels) -> Result<(), Error> {
        if setup.has_labels(models) {
            return Ok(());
        }
        // Only the parser knows the lines to quote.
        self.parse(&setup.text, &setup.origin, |config, problems| check_rules(config, models, problems))?;
        Ok(())
    }

    /// Makes a changed configuration the one that a start uses.
    pub fn save(&self, setup: &Setup) -> io::Result<SavedIn> {
        let state_dir = &setup.config.node.state_dir;
        if setup.origin == Origin::NewModel {
            return setup.installed.save(state_dir).map(|()| SavedIn::State);
        }
        let file_text = config::read_text(&self.file).map_err(io::Error::other)?;
        if let Origin::Edited { file_text: earlier, is_of_the_file } = &setup.origin {
            if **earlier != file_text {
                return Err(io::Error::other("the file was edited meanwhile"));
            }
            match is_of_the_file.then(|| self.replace_file(&setup.text)) {
                Some(Ok(())) => return Ok(SavedIn::File),
                Some(Err(error)) => {
                    tracing::info!("the change goes in the state folder, as the file cannot be written: {error}");
                }
                None => {}
            }
        }
        kept::write(state_dir, &file_text, &setup.text).map(|()| SavedIn::State)
    }

    fn replace_file(&self, text: &str) -> io::Result<()> {
        // The reader has made every line end in LF.
        let line_end = if fs::read(&self.file)?.contains(&b'\r') { "\r\n" } else { "\n" };
        replace_keeping_owner(&self.file, text.replace('\n', line_end).as_bytes())
    }

    /// Makes this the configuration that this release falls back on.
    pub fn save_as_last_good(&self, setup: &Setup, models: &LoadedModels) -> io::Result<()> {
        let state_dir = &setup.config.node.state_dir;
        let good = |(name, files): (&String, &ModelFiles)| {
            let labels = classes_in(models)(name).unwrap_or_default().iter().map(ToString::to_string).collect();
            (name.clone(), GoodModel { labels, files: files.clone(), copy: None })
        };
        let record = LastGood {
            config_file: self.absolute_file.clone(),
            text: setup.text.to_string(),
            models: setup.model_files.iter().map(good).collect(),
            ..LastGood::default()
        };
        state_dir_pointer::write(&self.file, state_dir);
        last_good_folders::save(state_dir, &last_good_folders::this_release(), record, &setup.models)
    }

    /// The signature is of the checksum, so nothing is fetched that the site has not signed.
    pub fn fetch_model(&self, offer: ModelOffer, running: &Config) -> Result<ModelChange, Error> {
        let sha256 = self.host.verify_model(running, &offer.url, &offer.sha256, offer.signature.as_deref())?;
        let serving = model_named(running, &offer.model)?;
        let file = Installed::prepare_folder(&running.node.state_dir, &offer.model, &serving, &sha256)
            .map_err(Error::ModelFolder)?;
        self.host.download_model(&offer.url, &sha256, &file)?;
        Ok(ModelChange::Install { model: offer.model, file })
    }

    /// Removes the fetched models that neither serve nor can be rolled back to. What is left is tried again next time.
    pub fn prune_models(state_dir: &Path) {
        let _ = Installed::prune(state_dir, None);
    }

    fn saved_text(&self, file_text: &str) -> String {
        let Some(text) = kept::read(&self.state_dir_of(file_text), file_text) else { return file_text.to_owned() };
        tracing::info!("using the configuration sent over MQTT, until {} is edited", self.file.display());
        text
    }

    fn check(&self, text: &str, origin: Origin, change: Option<&ModelChange>) -> Result<Setup, Error> {
        let mut config =
            self.parse(text, &origin, |config, problems| check_surroundings(config, &*self.host, problems))?;
        let mut installed = Installed::read(&config.node.state_dir);
        if let Some(change) = change {
            installed.change(change, &config)?;
        }
        installed.redirect(&mut config);
        Ok(Setup { installed, ..Setup::new(config, text, origin)? })
    }

    fn parse(&self, text: &str, origin: &Origin, check: impl FnOnce(&Config, &mut Problems)) -> Result<Config, Error> {
        let parsed = config::parse_and_check(text, &config::folder_of(&self.file), check);
        Ok(parsed.map_err(|error| if *origin == Origin::Saved { error.in_file(&self.file) } else { error })?)
    }

    fn state_dir_of(&self, text: &str) -> PathBuf {
        NodeConfig::salvage_state_dir(text, &config::folder_of(&self.file))
    }
}

/// Checks what a configuration needs of this machine, without opening a camera or a connection.
pub fn check_surroundings(config: &Config, host: &dyn Host, problems: &mut Problems) {
    for (index, camera) in config.cameras.iter().enumerate() {
        if let Some(Err(error)) = camera.password.as_ref().map(Password::read) {
            problems.add(&format!("camera.{index}.password"), error);
        } else if let Ok(Err(error)) = camera.spec().map(|spec| linewatch_capture::preflight(&spec.capture)) {
            problems.add(&format!("camera.{index}.source"), format!("camera {:?}: {error}", camera.name));
        }
    }
    host.check(config, problems);
}
