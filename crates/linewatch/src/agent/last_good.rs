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
/// What the model loader reads beside a model: by name, and by what follows the model's own stem.
const COMPANIONS: [&str; 4] = ["config.json", "preprocessor_config.json", "labels.txt", "classes.txt"];
const SUFFIXES: [&str; 4] = [".txt", ".names", ".data", ".weights"];

/// A model's files with their sizes and times, which tells whether it has been replaced.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct ModelFiles(Vec<(PathBuf, u64, SystemTime)>);

impl ModelFiles {
    pub fn of(model: &ModelConfig) -> Self {
        if model.is_builtin() {
            return Self::default();
        }
        let entries = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let is_folder = model.path.is_dir();
        let folder = if is_folder { &model.path } else { model.path.parent().unwrap_or(&model.path) };
        let own_name = model.path.file_name().unwrap_or_default().to_string_lossy();
        let belongs = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let has_its_stem = is_folder || path.file_stem() == model.path.file_stem();
            // External weights are usually `model.onnx.data` or `model.onnx_data`.
            let is_onnx = if is_folder { name.contains(".onnx") } else { name.starts_with(&*own_name) };
            is_onnx || COMPANIONS.contains(&&*name) || has_its_stem && SUFFIXES.iter().any(|it| name.ends_with(it))
        };
        let nested = entries(&model.path.join("onnx")).collect::<Vec<_>>();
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
        files.dedup();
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
        }
        if let Some(Labels::File(_)) = model.labels {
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

#[cfg(test)]
mod tests {
    use super::*;

    /// Saves a record of the model at `path`, and gives the model as it is then loaded.
    fn save(dir: &Path, path: &str) -> ModelConfig {
        let (state, mut model) = (dir.join("state"), ModelConfig::new(dir.join(path)));
        let (config_file, files) = (dir.join("a.toml"), ModelFiles::of(&model));
        LastGood { config_file, text: String::new(), labels: Vec::new(), files, copy: None }
            .save(&state, &model)
            .unwrap();
        assert_eq!(LastGood::read(&state, &dir.join("another.toml")), None);
        LastGood::read(&state, &dir.join("a.toml")).unwrap().redirect(&state, &mut model);
        model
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
