//! A set of pictures with their true boxes.

mod coco;
#[cfg(test)]
mod tests;
mod yolo;

use std::fmt::Display;
use std::io::Read;
use std::path::{Path, PathBuf};

use linewatch_core::config::rules::is_same_label;

use super::precision::Truth;

/// Three times COCO's own file for validation, with its outlines.
const MAX_FILE_MB: u64 = 64;

/// A file that is not what it should be.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct SetError {
    path: PathBuf,
    problem: String,
}

fn refuse(path: &Path, problem: impl Display) -> SetError {
    SetError { path: path.into(), problem: problem.to_string() }
}

#[derive(Debug)]
pub struct LabelledSet {
    pub classes: Vec<Class>,
    /// In the order of their ids, which decides between boxes of equal score.
    pub pictures: Vec<LabelledPicture>,
    pub is_model_labelled: bool,
}

#[derive(Debug)]
pub struct Class {
    pub id: i64,
    pub name: String,
}

#[derive(Debug)]
pub struct LabelledPicture {
    pub id: i64,
    pub file: PathBuf,
    units: Units,
    /// Each with its place among the set's classes.
    objects: Vec<(usize, Truth)>,
}

#[derive(Debug, Clone, Copy)]
enum Units {
    Fractions,
    /// Of a picture of this size, if that is stated.
    Pixels(Option<(u32, u32)>),
}

impl LabelledSet {
    /// `images` is the folder of a COCO file's pictures.
    pub fn read(path: &Path, images: Option<&Path>) -> Result<Self, SetError> {
        let is_folder = path.metadata().map_err(|error| refuse(path, error))?.is_dir();
        let described = ["data.yaml", "_annotations.coco.json"].map(|name| path.join(name));
        let path = described.iter().find(|file| file.is_file()).map_or(path, PathBuf::as_path);
        let set = match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "json" => coco::read(path, images)?,
            _ if images.is_some() => return Err(refuse(path, "--images goes with a COCO .json file")),
            "yaml" | "yml" => yolo::read_described(path)?,
            _ if is_folder => yolo::read_folder(path)?,
            _ => {
                return Err(refuse(
                    path,
                    "a set is a COCO .json file, a YOLO .yaml file or a folder. A clip needs --count",
                ));
            }
        };
        for (index, class) in set.classes.iter().enumerate() {
            if set.classes[..index].iter().any(|other| is_same_label(&other.name, &class.name)) {
                return Err(refuse(path, format!("two classes are named {:?}", class.name)));
            }
        }
        if set.used_classes().is_empty() {
            return Err(refuse(path, "the set has no labelled object"));
        }
        Ok(set)
    }

    /// The names of the classes that have an object.
    pub fn used_classes(&self) -> Vec<&str> {
        let mut is_used = vec![false; self.classes.len()];
        self.pictures.iter().flat_map(|picture| &picture.objects).for_each(|(class, _)| is_used[*class] = true);
        self.classes.iter().zip(is_used).filter(|(_, is_used)| *is_used).map(|(class, _)| class.name.as_str()).collect()
    }
}

impl LabelledPicture {
    /// Its objects in the pixels of the picture, which has turned out to have this size.
    pub fn truths(&self, (width, height): (u32, u32)) -> Result<Vec<(usize, Truth)>, SetError> {
        let scale = match self.units {
            Units::Fractions => [width, height].map(f64::from),
            Units::Pixels(Some((across, down))) if (across, down) != (width, height) => {
                let problem = format!("it is {width}x{height} when upright, and its boxes are for {across}x{down}");
                return Err(refuse(&self.file, problem));
            }
            Units::Pixels(_) => [1.0; 2],
        };
        let in_pixels =
            |truth: Truth| Truth { bounds: [0, 1, 2, 3].map(|it| truth.bounds[it] * scale[it % 2]), ..truth };
        Ok(self.objects.iter().map(|(class, truth)| (*class, in_pixels(*truth))).collect())
    }
}

fn read_text(path: &Path) -> Result<String, SetError> {
    let mut bytes = Vec::new();
    let limit = MAX_FILE_MB * 1_000_000;
    std::fs::File::open(path)
        .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes))
        .map_err(|error| refuse(path, error))?;
    if bytes.len() as u64 > limit {
        return Err(refuse(path, format!("a file of labels has at most {MAX_FILE_MB} MB")));
    }
    linewatch_core::text::decode(&bytes).map_err(|error| refuse(path, error))
}
