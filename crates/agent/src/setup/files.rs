//! Reads, checks and saves configurations. Everything here parses or waits for the disk.

mod saving;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use linewatch_core::command::RuleChange;
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::config::node::NodeConfig;
use linewatch_core::config::{self, Config, Problems};
use linewatch_core::revision::{Author, Route};
use linewatch_core::secret::Password;
use linewatch_worker::protocol::{LoadedModels, check_rules};

use super::editing::Base;
use super::installed::{Installed, ModelChange, model_named};
use super::kept::Kept;
use super::last_good::LastGood;
use super::{Origin, Revisions, Setup, last_good_folders, rule_edit, state_dir_pointer};
use crate::command::ModelOffer;
use crate::config_edit::{ConfigEdit, EditKind};
use crate::error::{EditError, Error};
use crate::host::Host;

/// What the next configuration is made from.
#[derive(Debug)]
pub enum ConfigSource {
    /// The file, read again.
    File,
    /// A text, a patch or a rollback.
    Sent(Box<ConfigEdit>),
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
    next_serial: AtomicU64,
    /// That of the setup whose records were written last. It is locked while any are.
    written_serial: Mutex<u64>,
}

impl ConfigFiles {
    pub fn new(file: &Path, host: Arc<dyn Host>) -> Self {
        let absolute_file = std::path::absolute(file).unwrap_or_else(|_| file.to_owned());
        Self {
            file: file.to_owned(),
            absolute_file,
            host,
            next_serial: AtomicU64::new(1),
            written_serial: Mutex::new(0),
        }
    }

    /// The configuration that a start uses.
    pub fn read_saved(&self) -> Result<Setup, Error> {
        let setup = self.check_saved(Origin::Saved, None)?;
        let earlier = Revisions::read(&setup.config.node.state_dir);
        Ok(revised(setup, earlier, Route::File.into()))
    }

    /// The configuration that is to follow `running`.
    pub fn read(&self, source: ConfigSource, running: &Setup) -> Result<Setup, Error> {
        let as_from_the_file = |setup| revised(setup, running.lasting_revisions(), Route::File.into());
        let setup = match source {
            ConfigSource::File => return self.check_saved(Origin::Saved, None).map(as_from_the_file),
            ConfigSource::Previous(setup) => return Ok(*setup),
            ConfigSource::Sent(_) | ConfigSource::Model(_) if self.host.is_update_on_trial() => {
                return Err(Error::UpdateOnTrial);
            }
            ConfigSource::Sent(edit) => self.with_edit(&edit, running, None)?,
            ConfigSource::Model(ref change @ ModelChange::Add { ref edit, .. }) => {
                self.with_edit(edit, running, Some(change))?
            }
            // Another model may be just what the file needs.
            ConfigSource::Model(change) if running.is_last_good() => {
                as_from_the_file(self.check_saved(Origin::NewModel, Some(&change))?)
            }
            ConfigSource::Model(change) => {
                as_from_the_file(self.check(&running.text, &running.file_text, Origin::NewModel, Some(&change), &[])?)
            }
            ConfigSource::Rule(change) => self.with_rule(&change, running)?,
        };
        if setup.config.node != running.config.node {
            return Err(Error::NodeTable);
        }
        Ok(setup)
    }

    fn check_saved(&self, origin: Origin, change: Option<&ModelChange>) -> Result<Setup, Error> {
        let file_text = config::read_text(&self.file)?;
        let text = self.saved_text(&file_text)?;
        if text != file_text {
            tracing::info!("using {} with the changes from the page or by command", self.file.display());
        }
        self.check(&text, &file_text, origin, change, &[]).map_err(|error| self.place_blame(error, &text, &file_text))
    }

    /// Says whether the file or the kept changes make `text` fail.
    fn place_blame(&self, error: Error, text: &str, file_text: &str) -> Error {
        if text == file_text || !matches!(error, Error::Config(_)) {
            return error;
        }
        let check = |config: &Config, problems: &mut Problems| check_surroundings(config, &*self.host, problems);
        self.parse(file_text, &Origin::Saved, check).err().unwrap_or_else(|| Error::KeptText(Box::new(error)))
    }

    fn with_rule(&self, change: &RuleChange, running: &Setup) -> Result<Setup, Error> {
        let base = self.saved_base(running)?;
        base.check_rule(change)?;
        let text = rule_edit::apply(&base.text, &base.config, change)?;
        let setup = self.check(&text, &base.file_text, edited_on_the_page(&base), None, &running.config.cameras)?;
        Ok(revised(setup, base.revisions, Route::Page.into()))
    }

    fn with_edit(&self, edit: &ConfigEdit, running: &Setup, model: Option<&ModelChange>) -> Result<Setup, Error> {
        let is_whole = matches!(edit.kind, EditKind::Replace(_));
        let base = if is_whole { self.running_base(running)? } else { self.saved_base(running)? };
        let text = base.edited(edit, &self.absolute_file)?;
        // A whole text would erase the file's comments.
        let origin =
            if edit.author.route == Route::Page && !is_whole { edited_on_the_page(&base) } else { Origin::Sent };
        let excused = if edit.author.route == Route::Page { running.config.cameras.as_slice() } else { &[] };
        let setup = self.check(&text, &base.file_text, origin, model, excused).map_err(|mut error| {
            // The sender of a patch has never seen the text whose lines these are.
            if !is_whole && let Error::Config(error) = &mut error {
                error.mistakes.iter_mut().for_each(|mistake| mistake.line = None);
            }
            error
        })?;
        Ok(revised(setup, base.revisions, edit.author.clone()))
    }

    /// What is saved now, since building on the running text would hide an edit of the file.
    fn saved_base(&self, running: &Setup) -> Result<Base, Error> {
        let read = || -> Result<Base, Error> {
            let file_text = config::read_text(&self.file)?;
            let text = self.saved_text(&file_text)?;
            // What it names is not looked at, since the change may be the cure for a file that has gone.
            let config = self.parse(&text, &Origin::Saved, |_, _| ());
            let config = config.map_err(|error| self.place_blame(error, &text, &file_text))?.into();
            let earlier = running.lasting_revisions();
            let in_force = earlier.number();
            let revisions = earlier.followed_by(&text, Route::File.into());
            Ok(Base { file_text: file_text.into(), text: text.into(), config, revisions, in_force })
        };
        read().map_err(|error| Error::BrokenFile(Box::new(error)))
    }

    /// A whole text stands in for a file that does not work. An edit of one that does is merged when it is read.
    fn running_base(&self, running: &Setup) -> Result<Base, Error> {
        let file_text = match running.is_last_good() || self.saved_base(running).is_err() {
            true => config::read_text(&self.file)?.into(),
            false => running.file_text.clone(),
        };
        let revisions = running.lasting_revisions();
        let in_force = revisions.number();
        Ok(Base { file_text, text: running.text.clone(), config: running.config.clone(), revisions, in_force })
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
            let setup =
                Setup { serial: self.take_serial(), ..Setup::new(config, &record.text, Origin::LastGood).ok()? };
            Some(revised(setup, Revisions::read(state_dir), Route::LastGood.into()))
        })
    }

    /// Refuses rules that name a class or a shape which their model lacks.
    pub fn check_labels(&self, setup: &Setup, models: &LoadedModels) -> Result<(), Error> {
        if setup.has_labels(models) {
            return Ok(());
        }
        // Whoever used the page has written no line that could be quoted.
        if setup.is_edited_on_the_page() {
            let mut problems = Problems::default();
            check_rules(&setup.config, models, &mut problems);
            return Err(
                EditError::Invalid(problems.into_list().into_iter().map(|(_, message)| message).collect()).into()
            );
        }
        // Only the parser knows the lines to quote.
        self.parse(&setup.text, &setup.origin, |config, problems| check_rules(config, models, problems))?;
        Ok(())
    }

    /// Gives the checksum in its usual form. The signature is of that, so nothing is fetched that the site has not signed.
    pub fn check_offer(&self, offer: &ModelOffer, running: &Config) -> Result<String, Error> {
        let sha256 = self.host.verify_model(running, &offer.url, &offer.sha256, offer.signature.as_deref())?;
        if offer.addition.is_none() {
            model_named(running, &offer.model)?;
        }
        Ok(sha256)
    }

    pub fn fetch_model(&self, offer: ModelOffer, running: &Config) -> Result<ModelChange, Error> {
        let sha256 = self.check_offer(&offer, running)?;
        let state_dir = &running.node.state_dir;
        let file = match offer.addition {
            Some(_) => Installed::make_folder(state_dir, &offer.model, &sha256).map(|folder| folder.join("model.onnx")),
            None => Installed::prepare_folder(state_dir, &offer.model, &model_named(running, &offer.model)?, &sha256),
        };
        let file = file.map_err(Error::ModelFolder)?;
        self.host.download_model(&offer.url, &sha256, &file)?;
        Ok(match offer.addition {
            Some(edit) => ModelChange::Add { model: offer.model, file, edit },
            None => ModelChange::Install { model: offer.model, file },
        })
    }

    pub fn available_memory(&self) -> Option<u64> {
        self.host.available_memory()
    }

    /// Removes the fetched models that neither serve nor can be rolled back to. What is left is tried again next time.
    pub fn prune_models(state_dir: &Path) {
        let _ = Installed::prune(state_dir, None);
    }

    fn saved_text(&self, file_text: &str) -> Result<String, Error> {
        Kept::new(&self.state_dir_of(file_text), &self.absolute_file).apply_to(file_text)
    }

    fn take_serial(&self) -> u64 {
        self.next_serial.fetch_add(1, Ordering::Relaxed)
    }

    fn check(
        &self,
        text: &str,
        file_text: &str,
        origin: Origin,
        change: Option<&ModelChange>,
        excused: &[CameraConfig],
    ) -> Result<Setup, Error> {
        let mut config = self.parse(text, &origin, |config, problems| {
            check_cameras(config, excused, problems);
            self.host.check(config, problems);
        })?;
        let mut installed = Installed::read(&config.node.state_dir);
        if let Some(change) = change {
            installed.change(change, &config)?;
        }
        installed.redirect(&mut config);
        Ok(Setup {
            installed,
            file_text: file_text.into(),
            serial: self.take_serial(),
            ..Setup::new(config, text, origin)?
        })
    }

    fn parse(&self, text: &str, origin: &Origin, check: impl FnOnce(&Config, &mut Problems)) -> Result<Config, Error> {
        let parsed = config::parse_and_check(text, &config::folder_of(&self.file), check);
        Ok(parsed.map_err(|error| if *origin == Origin::Saved { error.in_file(&self.file) } else { error })?)
    }

    fn state_dir_of(&self, text: &str) -> PathBuf {
        NodeConfig::salvage_state_dir(text, &config::folder_of(&self.file))
    }
}

fn revised(setup: Setup, earlier: Revisions, author: Author) -> Setup {
    Setup { revisions: earlier.followed_by(&setup.text, author), ..setup }
}

fn edited_on_the_page(base: &Base) -> Origin {
    Origin::Edited { is_of_the_file: base.text == base.file_text, file_text: base.file_text.clone() }
}

/// Checks what a configuration needs of this machine, without opening a camera or a connection.
pub fn check_surroundings(config: &Config, host: &dyn Host, problems: &mut Problems) {
    check_cameras(config, &[], problems);
    host.check(config, problems);
}

/// A source that one of `excused` has already is not looked at, so that a camera which is down blocks no other's change.
fn check_cameras(config: &Config, excused: &[CameraConfig], problems: &mut Problems) {
    for (index, camera) in config.cameras.iter().enumerate() {
        if excused.iter().any(|old| old.source == camera.source && old.password == camera.password) {
            continue;
        }
        if let Some(Err(error)) = camera.password.as_ref().map(Password::read) {
            problems.add(&format!("camera.{index}.password"), error);
        } else if let Ok(Err(error)) = camera.spec().map(|spec| linewatch_capture::preflight(&spec.capture)) {
            problems.add(&format!("camera.{index}.source"), format!("camera {:?}: {error}", camera.name));
        }
    }
}
