//! The last configuration that worked, with a copy of each model, for a service that starts with a broken one.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use linewatch_core::config::model::{Labels, ModelConfig};
use linewatch_core::config::{Config, Models};
use serde::{Deserialize, Serialize};

use super::model_files::ModelFiles;
use crate::state::records;

pub const RECORD: &str = "record.json";
const COPY_PREFIX: &str = "model-";

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct LastGood {
    /// The release that wrote it. Release 0.1.0 wrote none.
    #[serde(default)]
    pub release: String,
    /// The greatest is that of the release that ran last. File times would not do, on a board that starts in 1970.
    #[serde(default)]
    pub sequence: u64,
    /// The digest of release 0.1.0's record at the time. That release has no sequence, so a change shows that it ran.
    #[serde(default)]
    pub first_record: String,
    /// The file that it is a copy of. Another configuration may share the state folder.
    pub config_file: PathBuf,
    pub text: String,
    pub models: BTreeMap<String, GoodModel>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct GoodModel {
    /// The classes that it had, since a label file is not read again.
    pub labels: Vec<String>,
    pub files: ModelFiles,
    /// Its copy, inside the folder of the record.
    pub copy: Option<PathBuf>,
}

impl LastGood {
    pub fn read(folder: &Path) -> Option<Self> {
        records::read(&folder.join(RECORD))
    }

    /// Makes `config` name the copies.
    pub fn redirect(&self, folder: &Path, config: &mut Config) {
        for (name, good) in &self.models {
            let Some(model) = config.model_mut(name) else { continue };
            if let Some(copy) = &good.copy {
                model.path = folder.join(copy);
            }
            if let Some(Labels::File(_)) = model.labels {
                model.labels = Some(Labels::Names(good.labels.clone()));
            }
        }
    }

    /// Saves the record. A model is copied only when it is new, and the old copy goes only after that.
    pub fn save(mut self, folder: &Path, models: &Models) -> io::Result<()> {
        fs::create_dir_all(folder)?;
        let before = Self::read(folder);
        for (name, model) in models.iter().filter(|(_, model)| !model.is_builtin()) {
            let Some(good) = self.models.get_mut(name) else { continue };
            let same = before.iter().filter_map(|before| before.models.get(name)).find(|old| old.files == good.files);
            good.copy = same.and_then(|old| old.copy.clone()).filter(|copy| folder.join(copy).exists());
            if good.copy.is_none() {
                let Some(copy) = copy_model(&good.files, folder, model)? else { return Ok(()) };
                good.copy = Some(copy);
            }
        }
        if before.as_ref() != Some(&self) {
            records::write(&folder.join(RECORD), &self)?;
        }
        let copies = self.models.values().filter_map(|good| good.copy.as_deref());
        records::remove_other_folders(folder, |name| name.starts_with(COPY_PREFIX), &copies.collect::<Vec<_>>())
    }
}

/// Gives `None` if the files are no longer those that were seen to work.
fn copy_model(files: &ModelFiles, folder: &Path, model: &ModelConfig) -> io::Result<Option<PathBuf>> {
    let target = tempfile::Builder::new().prefix(COPY_PREFIX).tempdir_in(folder)?;
    for file in files.paths() {
        let inside = file.strip_prefix(&model.path).ok().filter(|inside| !inside.as_os_str().is_empty());
        let copy = target.path().join(inside.unwrap_or(file.file_name().unwrap_or_default().as_ref()));
        fs::create_dir_all(copy.parent().unwrap_or(folder))?;
        fs::copy(file, &copy)?;
        File::open(copy)?.sync_all()?;
    }
    if ModelFiles::of(model) != *files {
        return Ok(None);
    }
    File::open(&target)?.sync_all()?;
    let name = PathBuf::from(target.keep().file_name().unwrap_or_default());
    Ok(Some(if model.path.is_dir() { name } else { name.join(model.path.file_name().unwrap_or_default()) }))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Saves a record of the model at `path`, and gives the model as it is then loaded.
    fn save(dir: &Path, path: &str) -> ModelConfig {
        let state = dir.join("state");
        let mut config = Config::parse(&format!("[model]\npath = '{path}'"), dir).unwrap();
        let good = GoodModel { labels: Vec::new(), files: ModelFiles::of(&config.model), copy: None };
        LastGood { models: [("default".into(), good)].into(), ..LastGood::default() }
            .save(&state, &config.models_in_use())
            .unwrap();
        LastGood::read(&state).unwrap().redirect(&state, &mut config);
        config.model
    }

    #[test]
    fn a_model_is_copied_once_with_what_it_needs_and_the_old_copy_goes() {
        let dir = tempfile::tempdir().unwrap();
        fs::create_dir_all(dir.path().join("export/onnx")).unwrap();
        for name in
            ["a.onnx", "a.onnx.data", "a.txt", "a.mp4", "b.onnx", "export/config.json", "export/onnx/model.onnx"]
        {
            fs::write(dir.path().join(name), name).unwrap();
        }
        let file = save(dir.path(), "a.onnx").path;
        assert_eq!(fs::read(&file).unwrap(), b"a.onnx");
        assert_eq!(
            ["a.onnx.data", "a.txt", "a.mp4", "b.onnx"].map(|it| file.with_file_name(it).exists()),
            [true, true, false, false]
        );
        assert_eq!(save(dir.path(), "a.onnx").path, file);

        let folder = save(dir.path(), "export").path;
        assert!(folder.join("onnx/model.onnx").exists() && folder.join("config.json").exists() && !file.exists());
        fs::write(dir.path().join("export/config.json"), "new").unwrap();
        let nested = save(dir.path(), "export/onnx/model.onnx").path;
        assert_eq!(fs::read(nested.with_file_name("config.json")).unwrap(), b"new");
    }
}
