//! Models that came by command. Each replaces a model of the configuration, until that one is changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use linewatch_core::config::model::ModelConfig;
use linewatch_core::config::{Config, DEFAULT_MODEL};
use linewatch_core::durable::write_durably;
use serde::{Deserialize, Serialize};

use super::model_files::ModelFiles;
use crate::config_edit::ConfigEdit;
use crate::error::Error;
use crate::state::records;

const FOLDER: &str = "models";
const RECORD: &str = "record.json";
/// How much of its checksum ends the name of a model's folder.
const DIGITS: usize = 16;
/// A model outlasts its table, so that a rollback of the configuration finds it. Past this many, such models go.
const MAX_MODELS: usize = 24;

#[derive(Debug, Clone)]
pub enum ModelChange {
    /// To the file that [`Installed::prepare_folder`] named.
    Install { model: String, file: PathBuf },
    /// The same for a model that gets its table from `edit`.
    Add { model: String, file: PathBuf, edit: Box<ConfigEdit> },
    RollBack {
        model: String,
        /// The first digits of the checksum that the earlier model must have.
        sha256: Option<String>,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Installed {
    models: BTreeMap<String, Entry>,
}

/// Files are relative to the folder of the record, and `None` is the configuration's own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    in_place_of: (PathBuf, ModelFiles),
    current: Option<PathBuf>,
    previous: Option<PathBuf>,
}

fn identity(model: &ModelConfig) -> (PathBuf, ModelFiles) {
    (model.path.clone(), ModelFiles::of(model).networks(&model.path))
}

/// Whether [`Installed::prepare_folder`] gives a folder such a name.
fn is_installed(folder: &str) -> bool {
    folder.rsplit_once('-').is_some_and(|(_, end)| end.len() == DIGITS && end.bytes().all(|it| it.is_ascii_hexdigit()))
}

/// The table with this name, if a camera uses it.
pub fn model_named(config: &Config, name: &str) -> Result<ModelConfig, Error> {
    let mut models = config.models_in_use();
    let names = Vec::from_iter(models.keys().map(String::as_str)).join(", ");
    models.remove(name).ok_or_else(|| Error::NoSuchModel { name: name.into(), in_use: names })
}

impl Installed {
    pub fn read(state_dir: &Path) -> Self {
        records::read(&state_dir.join(FOLDER).join(RECORD)).unwrap_or_default()
    }

    pub fn save(&self, state_dir: &Path) -> io::Result<()> {
        records::write(&state_dir.join(FOLDER).join(RECORD), self)
    }

    /// Prepares the folder for the next version of the model `name`, and gives the path that its file is to have.
    /// It gets copies of the label and configuration files beside `running`, since it comes alone.
    pub fn prepare_folder(state_dir: &Path, name: &str, running: &ModelConfig, sha256: &str) -> io::Result<PathBuf> {
        let folder = Self::make_folder(state_dir, name, sha256)?;
        for file in ModelFiles::of(running).companions().filter(|file| !file.starts_with(&folder)) {
            write_durably(&folder.join(file.file_name().unwrap_or_default()), &fs::read(file)?)?;
        }
        let is_file = running.path.extension().is_some_and(|extension| extension == "onnx");
        Ok(folder.join(running.path.file_name().filter(|_| is_file).unwrap_or("model.onnx".as_ref())))
    }

    /// Makes the folder for a model, and removes what earlier downloads have left.
    pub fn make_folder(state_dir: &Path, name: &str, sha256: &str) -> io::Result<PathBuf> {
        let own = PathBuf::from(format!("{name}-{sha256:.DIGITS$}"));
        let folder = state_dir.join(FOLDER).join(&own);
        fs::create_dir_all(&folder)?;
        Self::prune(state_dir, Some(&own))?;
        Ok(folder)
    }

    /// Removes the models that neither serve nor can be rolled back to. A site may keep its own beside them.
    pub fn prune(state_dir: &Path, spared: Option<&Path>) -> io::Result<()> {
        let record = Self::read(state_dir);
        let files = record.models.values().flat_map(|entry| [entry.current.as_deref(), entry.previous.as_deref()]);
        let used: Vec<_> = files.chain([spared]).flatten().collect();
        records::remove_other_folders(&state_dir.join(FOLDER), is_installed, &used)
    }

    /// `config` is as it was written.
    pub fn change(&mut self, change: &ModelChange, config: &Config) -> Result<(), Error> {
        let (ModelChange::Install { model, .. } | ModelChange::Add { model, .. } | ModelChange::RollBack { model, .. }) =
            change;
        let in_place_of = match (change, config.models.get(model)) {
            (ModelChange::Add { .. }, Some(table)) => identity(table),
            _ => identity(&model_named(config, model)?),
        };
        if self.models.len() >= MAX_MODELS {
            self.models.retain(|name, _| name == DEFAULT_MODEL || config.models.contains_key(name));
        }
        let old = self.models.remove(model).filter(|entry| entry.in_place_of == in_place_of);
        let mut entry = old.unwrap_or(Entry { in_place_of, current: None, previous: None });
        match change {
            ModelChange::Install { file, .. } | ModelChange::Add { file, .. } => {
                let file = Some(file.strip_prefix(config.node.state_dir.join(FOLDER)).unwrap_or(file).to_owned());
                if file != entry.current {
                    entry.previous = std::mem::replace(&mut entry.current, file);
                }
            }
            ModelChange::RollBack { .. } if entry.current == entry.previous => return Err(Error::NoEarlierModel),
            ModelChange::RollBack { .. } => std::mem::swap(&mut entry.current, &mut entry.previous),
        }
        self.models.insert(model.clone(), entry);
        Ok(())
    }

    /// Makes `config` name the models that came by command.
    pub fn redirect(&self, config: &mut Config) {
        let folder = config.node.state_dir.join(FOLDER);
        for (name, entry) in &self.models {
            if let Some((model, file)) = config.model_mut(name).zip(entry.current.as_ref())
                && entry.in_place_of == identity(model)
            {
                let table = if name == DEFAULT_MODEL { "model".into() } else { format!("models.{name}") };
                tracing::info!("a model sent by command is used in place of {table}.path, until that file changes");
                model.path = folder.join(file);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::fs::Permissions;
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn a_model_serves_with_the_old_labels_until_it_is_rolled_back_or_the_sites_own_changes() {
        let dir = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| fs::write(dir.path().join(name), text).unwrap();
        write("own.onnx", "own");
        write("own.txt", "labels");
        let config = Config::parse("[node]\nstate_dir = 'state'\n[model]\npath = 'own.onnx'", dir.path()).unwrap();
        let state = &config.node.state_dir;
        let serving = || {
            let mut running = config.clone();
            Installed::read(state).redirect(&mut running);
            running.model
        };
        let apply = |change: ModelChange| {
            let mut record = Installed::read(state);
            record.change(&change, &config)?;
            record.save(state).and_then(|()| Installed::prune(state, None)).unwrap();
            Ok::<_, Error>(fs::read_to_string(serving().path).unwrap())
        };
        let install = |contents: &str| {
            let file = Installed::prepare_folder(state, DEFAULT_MODEL, &serving(), &contents.repeat(64)).unwrap();
            fs::write(&file, contents).unwrap();
            apply(ModelChange::Install { model: DEFAULT_MODEL.into(), file }).unwrap()
        };
        let roll_back = || apply(ModelChange::RollBack { model: DEFAULT_MODEL.into(), sha256: None });

        fs::create_dir_all(state.join("models/sites-own")).unwrap();
        assert!(roll_back().unwrap_err().to_string().contains("no earlier model"));
        assert_eq!([install("a"), roll_back().unwrap(), roll_back().unwrap()], ["a", "own", "a"]);
        assert_eq!([install("b"), install("c"), install("c"), roll_back().unwrap()], ["b", "c", "c", "b"]);
        assert_eq!(fs::read_to_string(serving().path.with_extension("txt")).unwrap(), "labels");
        let left = ["default-aaaaaaaaaaaaaaaa", "default-bbbbbbbbbbbbbbbb", "sites-own"];
        assert_eq!(left.map(|name| state.join(FOLDER).join(name).exists()), [false, true, true]);
        let labels = dir.path().join("own.txt");
        fs::set_permissions(&labels, Permissions::from_mode(0o444)).unwrap();
        let again = || Installed::prepare_folder(state, DEFAULT_MODEL, &config.model, &"d".repeat(64)).unwrap();
        assert_eq!(again(), again());
        fs::remove_file(labels).unwrap();
        write("own.txt", "other labels");
        write("own.onnx.bak", "a copy");
        assert_ne!(serving().path, config.model.path);
        write("own.onnx", "retrained");
        assert_eq!(serving().path, config.model.path);
        assert!(roll_back().is_err());
    }
}
