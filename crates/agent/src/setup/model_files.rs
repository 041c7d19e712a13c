//! The files that make up a model.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use linewatch_core::config::model::{Labels, ModelConfig};
use serde::{Deserialize, Serialize};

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

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, ..)| path.as_path())
    }

    /// The ONNX files alone. `named` counts as one, however it ends.
    pub fn networks(mut self, named: &Path) -> Self {
        self.0.retain(|(path, ..)| path == named || path.extension().is_some_and(|it| it.eq_ignore_ascii_case("onnx")));
        self
    }

    /// The files that name its classes and describe its input.
    pub fn companions(&self) -> impl Iterator<Item = &Path> {
        self.paths().filter(|path| path.extension().is_some_and(|it| it == "json" || it == "txt" || it == "names"))
    }
}
