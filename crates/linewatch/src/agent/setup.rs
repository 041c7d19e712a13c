//! A configuration that has passed every check short of loading its models, and where one comes from.
//! Everything here waits for the disk.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use linewatch_core::config::camera::{CameraConfig, CameraSpec};
use linewatch_core::config::node::NodeConfig;
use linewatch_core::config::{self, Config, Models, Problems};
use linewatch_core::secret::Password;
use linewatch_engine::{LoadedModels, classes_in};
use serde::{Deserialize, Serialize};

use super::installed::{Installed, ModelChange};
use super::last_good::{GoodModel, LastGood};
use super::model_files::ModelFiles;
use super::{Options, records, services};
use crate::failure::Failure;

const KEPT_FILE: &str = "kept-config.json";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// The file, or a text that was kept in its place.
    Saved,
    /// A text that a restart would undo.
    Trial,
    /// The saved text, with a change of model that a restart would undo.
    ModelTrial,
    LastGood,
}

/// A text sent over MQTT, which stands in for the file until the file is edited.
#[derive(Serialize, Deserialize)]
struct Kept {
    in_place_of: String,
    text: String,
}

/// A hidden file beside the configuration that names its state folder, for when the configuration no longer can.
#[derive(PartialEq, Serialize, Deserialize)]
struct Signpost {
    state_dir: PathBuf,
}

impl Signpost {
    fn file(options: &Options) -> PathBuf {
        let name = options.config_file.file_name().unwrap_or_default().to_string_lossy();
        config::folder_of(&options.config_file).join(format!(".{name}.state"))
    }

    fn read(options: &Options) -> Option<Self> {
        records::read(&Self::file(options))
    }

    /// The default folder needs none, and a read-only `/etc` can have none.
    fn put_up(self, options: &Options) {
        if self != Self::read(options).unwrap_or(Self { state_dir: NodeConfig::default().state_dir }) {
            let _ = records::write(&Self::file(options), &self);
        }
    }
}

#[derive(Debug, Clone)]
pub struct Setup {
    pub config: Arc<Config>,
    pub text: Arc<str>,
    pub origin: Origin,
    pub models: Models,
    model_files: BTreeMap<String, ModelFiles>,
    installed: Installed,
    /// What the worker is told of each camera, in the order of the configuration.
    pub specs: Vec<CameraSpec>,
}

impl Setup {
    /// The saved configuration.
    pub fn read(options: &Options) -> Result<Self, Failure> {
        Self::check(options, &Self::saved_text(options)?, Origin::Saved, None)
    }

    pub fn on_trial(options: &Options, text: &str) -> Result<Self, Failure> {
        Self::check(options, text, Origin::Trial, None)
    }

    /// The same with another model. That may be what mends a file which the last good configuration stands in for.
    pub fn with_model(&self, options: &Options, change: &ModelChange) -> Result<Self, Failure> {
        let text = match self.origin {
            Origin::Saved => self.text.to_string(),
            Origin::LastGood => Self::saved_text(options)?,
            Origin::Trial | Origin::ModelTrial => return Err(Failure::bad_input("another change is on trial")),
        };
        Self::check(options, &text, Origin::ModelTrial, Some(change))
    }

    fn saved_text(options: &Options) -> Result<String, Failure> {
        let text = config::read_text(&options.config_file).map_err(Failure::bad_input)?;
        let kept = records::read::<Kept>(&state_dir_of(options, &text).join(KEPT_FILE));
        let kept = kept.filter(|kept| kept.in_place_of == text).inspect(|_| {
            tracing::info!("using the configuration sent over MQTT, until {} is edited", options.config_file.display());
        });
        Ok(kept.map_or(text, |kept| kept.text))
    }

    fn check(options: &Options, text: &str, origin: Origin, change: Option<&ModelChange>) -> Result<Self, Failure> {
        let mut config =
            parse(options, text, origin, |config, problems| check_surroundings(config, &options.root, problems))?;
        let mut installed = Installed::read(&config.node.state_dir);
        change.map_or(Ok(()), |change| installed.change(change, &config)).map_err(Failure::BadInput)?;
        installed.redirect(&mut config);
        Ok(Self { installed, ..Self::new(config, text, origin)? })
    }

    /// What last worked. A camera that cannot be opened now does not stop the others.
    pub fn last_good(options: &Options, state_dir: Option<&Path>) -> Option<Self> {
        let file = std::path::absolute(&options.config_file).ok()?;
        let look_in = |folder: PathBuf| Some((LastGood::read(&folder, &file)?, folder));
        let (record, state_dir) = match state_dir {
            Some(folder) => look_in(folder.to_owned()),
            None => look_in(state_dir_of(options, &config::read_text_lossy(&file).unwrap_or_default()))
                .or_else(|| look_in(Signpost::read(options)?.state_dir)),
        }?;
        let mut config = parse(options, &record.text, Origin::LastGood, |_, _| ()).ok()?;
        record.redirect(&state_dir, &mut config);
        Self::new(config, &record.text, Origin::LastGood).ok()
    }

    fn new(config: Config, text: &str, origin: Origin) -> Result<Self, Failure> {
        let specs =
            config.cameras.iter().map(CameraConfig::spec).collect::<Result<_, _>>().map_err(Failure::BadInput)?;
        let models = config.models_in_use();
        Ok(Self {
            model_files: models.iter().map(|(name, model)| (name.clone(), ModelFiles::of(model))).collect(),
            models,
            installed: Installed::default(),
            config: Arc::new(config),
            text: text.into(),
            origin,
            specs,
        })
    }

    pub fn is_last_resort(&self) -> bool {
        self.origin == Origin::LastGood
    }

    pub fn cache_dir(&self) -> PathBuf {
        self.config.node.state_dir.join("cache")
    }

    /// Whether the two have the same settings and files for this model.
    pub fn shares_model(&self, other: &Self, name: &str) -> bool {
        self.models.get(name) == other.models.get(name) && self.model_files.get(name) == other.model_files.get(name)
    }

    /// Refuses rules that name a class which their model lacks.
    pub fn check_labels(&self, options: &Options, roster: &LoadedModels) -> Result<(), Failure> {
        parse(options, &self.text, self.origin, |config, problems| config.check_labels(classes_in(roster), problems))
            .map(drop)
    }

    /// Makes this the configuration to fall back on.
    pub fn save_as_last_good(&self, options: &Options, roster: &LoadedModels) -> io::Result<()> {
        let good = |(name, files): (&String, &ModelFiles)| {
            let labels = classes_in(roster)(name).unwrap_or_default().iter().map(ToString::to_string).collect();
            (name.clone(), GoodModel { labels, files: files.clone(), copy: None })
        };
        let record = LastGood {
            config_file: std::path::absolute(&options.config_file)?,
            text: self.text.to_string(),
            models: self.model_files.iter().map(good).collect(),
        };
        Signpost { state_dir: self.config.node.state_dir.clone() }.put_up(options);
        record.save(&self.config.node.state_dir, &self.models)
    }

    /// Makes what is on trial stand in for the file, or for its model, as that is now.
    pub fn keep(&self, options: &Options) -> io::Result<()> {
        if self.origin == Origin::ModelTrial {
            return self.installed.save(&self.config.node.state_dir);
        }
        let in_place_of = config::read_text(&options.config_file).map_err(io::Error::other)?;
        records::write(&self.config.node.state_dir.join(KEPT_FILE), &Kept { in_place_of, text: self.text.to_string() })
    }
}

/// Checks what a configuration needs of this machine, without opening a camera or a connection.
pub fn check_surroundings(config: &Config, root: &Path, problems: &mut Problems) {
    for (index, camera) in config.cameras.iter().enumerate() {
        if let Some(Err(error)) = camera.password.as_ref().map(Password::read) {
            problems.add(&format!("camera.{index}.password"), error);
        } else if let Ok(Err(error)) = camera.spec().map(|spec| linewatch_capture::preflight(&spec.capture)) {
            problems.add(&format!("camera.{index}.source"), format!("camera {:?}: {error}", camera.name));
        }
    }
    services::check(config, root, problems);
}

fn parse(
    options: &Options,
    text: &str,
    origin: Origin,
    check: impl FnOnce(&Config, &mut Problems),
) -> Result<Config, Failure> {
    let parsed = config::parse_and_check(text, &config::folder_of(&options.config_file), check);
    parsed.map_err(|error| {
        Failure::bad_input(if origin == Origin::Saved { error.in_file(&options.config_file) } else { error })
    })
}

fn state_dir_of(options: &Options, text: &str) -> PathBuf {
    NodeConfig::salvage_state_dir(text, &config::folder_of(&options.config_file))
}
