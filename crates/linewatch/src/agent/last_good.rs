//! The last configuration that worked, with a copy of its model, for a service that starts with a broken one.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use linewatch_core::config::model::{Labels, ModelConfig};
use serde::{Deserialize, Serialize};

use super::records;

const FOLDER: &str = "last-good";
const RECORD: &str = "record.json";
/// What the model loader reads beside a Hugging Face export.
const COMPANIONS: [&str; 2] = ["config.json", "preprocessor_config.json"];

/// A model's files with their sizes and times, which tells whether it has been replaced.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct ModelFiles(Vec<(PathBuf, u64, SystemTime)>);

impl ModelFiles {
    pub fn of(model: &ModelConfig) -> Self {
        if model.is_builtin() {
            return Self::default();
        }
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let (folder, prefix) = match (model.path.parent(), model.path.file_name()) {
            (Some(folder), Some(name)) if !model.path.is_dir() => (folder, Some(name.to_string_lossy())),
            _ => (model.path.as_path(), None),
        };
        // External weights are named after their model: `model.onnx.data` or `model.onnx_data`.
        let belongs = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            COMPANIONS.contains(&&*name) || prefix.as_ref().map_or(name.contains(".onnx"), |it| name.starts_with(&**it))
        };
        let nested = prefix.is_none().then(|| entries(&folder.join("onnx")).collect::<Vec<_>>()).unwrap_or_default();
        let above = COMPANIONS.iter().filter(|_| folder.ends_with("onnx")).map(|name| folder.with_file_name(name));
        let labels = model.labels.iter().filter_map(|labels| match labels {
            Labels::File(file) => Some(file.clone()),
            Labels::Names(_) => None,
        });
        let stamp = |path: PathBuf| {
            let metadata = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
            Some((path, metadata.len(), metadata.modified().ok()?))
        };
        let paths = entries(folder).chain(nested).chain(above).filter(belongs).chain(labels);
        let mut files: Vec<_> = paths.filter_map(stamp).collect();
        files.sort();
        Self(files)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LastGood {
    /// The file that it stands in for. Another configuration may share the state folder.
    pub config_file: PathBuf,
    pub text: String,
    /// The classes that the model had, since a label file is not read again.
    pub labels: Vec<String>,
    pub files: ModelFiles,
    /// The copy of the model, inside the folder of the record.
    pub copy: Option<PathBuf>,
}

impl LastGood {
    pub fn read(state_dir: &Path, config_file: &Path) -> Option<Self> {
        records::read(&state_dir.join(FOLDER).join(RECORD)).filter(|record: &Self| record.config_file == config_file)
    }

    /// Makes `model` name the copy.
    pub fn redirect(&self, state_dir: &Path, model: &mut ModelConfig) {
        if let Some(copy) = &self.copy {
            model.path = state_dir.join(FOLDER).join(copy);
            model.labels = Some(Labels::Names(self.labels.clone()));
        }
    }

    /// Saves the record. The model is copied only when it is new, and the old copy goes only after that.
    pub fn save(mut self, state_dir: &Path, model: &ModelConfig) -> io::Result<()> {
        let folder = state_dir.join(FOLDER);
        fs::create_dir_all(&folder)?;
        let before = Self::read(state_dir, &self.config_file);
        let same_model = before.as_ref().filter(|before| before.files == self.files);
        self.copy = same_model.and_then(|before| before.copy.clone()).filter(|copy| folder.join(copy).exists());
        if self.copy.is_none() && !model.is_builtin() {
            let Some(copy) = self.copy_model(&folder, model)? else { return Ok(()) };
            self.copy = Some(copy);
        }
        if before.as_ref() != Some(&self) {
            records::write(&folder.join(RECORD), &self)?;
        }
        let is_in_use = |name| self.copy.as_ref().is_some_and(|copy| copy.starts_with(name));
        for entry in fs::read_dir(&folder)?.flatten().filter(|it| it.path().is_dir() && !is_in_use(it.file_name())) {
            fs::remove_dir_all(entry.path())?;
        }
        Ok(())
    }

    /// Gives `None` if the files are no longer those that were seen to work.
    fn copy_model(&self, folder: &Path, model: &ModelConfig) -> io::Result<Option<PathBuf>> {
        let target = tempfile::Builder::new().prefix("model-").tempdir_in(folder)?;
        for (file, ..) in &self.files.0 {
            let inside = file.strip_prefix(&model.path).ok().filter(|inside| !inside.as_os_str().is_empty());
            let copy = target.path().join(inside.unwrap_or(file.file_name().unwrap_or_default().as_ref()));
            fs::create_dir_all(copy.parent().unwrap_or(folder))?;
            fs::copy(file, &copy)?;
            File::open(copy)?.sync_all()?;
        }
        if ModelFiles::of(model) != self.files {
            return Ok(None);
        }
        File::open(&target)?.sync_all()?;
        let name = PathBuf::from(target.keep().file_name().unwrap_or_default());
        Ok(Some(if model.path.is_dir() { name } else { name.join(model.path.file_name().unwrap_or_default()) }))
    }
}
