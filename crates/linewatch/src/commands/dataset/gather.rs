//! Reads collected frames, and gives them one list of classes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use linewatch_capture::Capture;
use linewatch_core::collection::{FOLDER, Sample};
use linewatch_core::config::camera::{CaptureSpec, Source};
use linewatch_core::detection::{BoundingBox, Detection};

use crate::failure::Failure;

pub struct Set {
    /// The first frame's model's, in its order, and then any others.
    pub classes: Vec<Arc<str>>,
    pub items: Vec<Item>,
}

pub struct Item {
    pub file: PathBuf,
    /// The picture's name in the set.
    pub name: String,
    pub size: (u32, u32),
    pub sample: Sample,
    pub objects: Vec<Object>,
    pub is_held_back: bool,
}

pub struct Object {
    /// Its place among the set's classes.
    pub class: usize,
    pub score: f32,
    /// Left, top, width and height, in fractions of the picture.
    pub bounds: [f64; 4],
}

impl Set {
    pub fn gather(folders: &[PathBuf], held_back_share: f64) -> Result<Self, Failure> {
        let capture = linewatch_worker::capture(None)?;
        let mut set = Self { classes: Vec::new(), items: Vec::new() };
        let mut names = BTreeSet::new();
        for folder in folders {
            let first = set.items.len();
            for json in
                files_in(folder)?.into_iter().filter(|json| names.insert(json.file_name().map(ToOwned::to_owned)))
            {
                // A running node deletes its oldest frames, and one damaged file should not cost a thousand.
                if let Err(cause) = set.add(&capture, &json) {
                    tracing::warn!("{} is left out: {cause}", json.display());
                }
            }
            hold_back(&mut set.items[first..], held_back_share);
        }
        if set.items.is_empty() {
            return Err(Failure::bad_input("none of the frames could be read"));
        }
        Ok(set)
    }

    fn add(&mut self, capture: &Capture, json: &Path) -> Result<(), Failure> {
        let sample = Sample::read(json).map_err(Failure::bad_input)?;
        let file = json.with_extension("jpg");
        let picture = capture.read(&CaptureSpec::new(Source::File(file.clone())))?.next_picture()?;
        let size = picture.ok_or_else(|| Failure::bad_input("it has no picture"))?.frame().upright_size();
        for class in &sample.classes {
            self.place_of(class);
        }
        let [width, height] = [sample.found.width, sample.found.height].map(|side| f64::from(side.max(1)));
        let object = |found: &Detection| {
            let BoundingBox { x1, y1, x2, y2 } = found.bounds;
            let [left, right] = [x1, x2].map(|x| (f64::from(x) / width).clamp(0.0, 1.0));
            let [top, bottom] = [y1, y2].map(|y| (f64::from(y) / height).clamp(0.0, 1.0));
            let bounds = [left, top, right - left, bottom - top];
            (right > left && bottom > top).then(|| Object {
                class: self.place_of(&found.label),
                score: found.score,
                bounds,
            })
        };
        let objects = sample.found.detections.iter().filter_map(object).collect();
        let name = file.file_name().unwrap_or_default().to_string_lossy().into_owned();
        self.items.push(Item { file, name, size, sample, objects, is_held_back: false });
        Ok(())
    }

    fn place_of(&mut self, class: &Arc<str>) -> usize {
        self.classes.iter().position(|known| known == class).unwrap_or_else(|| {
            self.classes.push(class.clone());
            self.classes.len() - 1
        })
    }
}

fn files_in(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let folder = Some(folder.join(FOLDER)).filter(|it| it.is_dir()).unwrap_or_else(|| folder.into());
    let problem = match Sample::files_in(&folder) {
        Ok(files) if files.iter().any(|json| json.with_extension("jpg").is_file()) => return Ok(files),
        Ok(_) => "it holds no collected frame".into(),
        Err(error) => error.to_string(),
    };
    Err(Failure::bad_input(format!("{}: {problem}. A node collects while collect.enabled is true", folder.display())))
}

/// Frames that are close in time look alike, so a random choice would validate on what was trained on.
fn hold_back(oldest_first: &mut [Item], share: f64) {
    let mut cameras: BTreeMap<String, Vec<&mut Item>> = BTreeMap::new();
    for item in oldest_first {
        cameras.entry(item.sample.camera.clone()).or_default().push(item);
    }
    for items in cameras.into_values() {
        let exact = items.len() as f64 * share;
        let count = (if items.len() > 1 { exact.ceil() } else { exact.floor() }) as usize;
        items.into_iter().rev().take(count).for_each(|item| item.is_held_back = true);
    }
}
