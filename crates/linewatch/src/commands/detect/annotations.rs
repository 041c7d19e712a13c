//! Where `--annotate` puts the frames of each source.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use linewatch_capture::Picture;
use linewatch_core::config::camera::Source;
use linewatch_core::detection::FrameDetections;

use crate::commands::annotate::Annotator;
use crate::commands::sources::Input;
use crate::failure::Failure;

/// The endings that an annotated copy can keep. Any other gets `.jpg` after it.
const WRITTEN_ENDINGS: [&str; 5] = ["jpg", "jpeg", "png", "mp4", "mkv"];

/// One annotator for each source, in order.
pub struct Annotations(Vec<Option<Annotator>>);

impl Annotations {
    /// Checks every name before anything is written.
    pub fn new(out: Option<&Path>, inputs: &[Input]) -> Result<Self, Failure> {
        let Some(out) = out else { return Ok(Self(Vec::new())) };
        let refuse = |why: &str| Failure::bad_input(format!("--annotate {}: {why}", out.display()));
        if !out.is_dir() {
            let [only] = inputs else { return Err(refuse("several pictures need a folder that exists: make one")) };
            return Ok(Self(vec![Some(Annotator::new(out.into(), [&only.source])?)]));
        }
        let folder = out.canonicalize().map_err(|error| refuse(&error.to_string()))?;
        let mut taken = BTreeSet::new();
        let mut annotators = Vec::new();
        for Input { source, .. } in inputs {
            let Source::File(file) = source else { return Err(refuse("this is a folder: name a file in it")) };
            let places = [file.canonicalize().ok().and_then(|it| Some(it.parent()?.into())), folder_of(file)];
            if places.iter().flatten().any(|place| *place == folder) {
                return Err(refuse("the sources themselves are in this folder: choose another"));
            }
            let copy = out.join(name_of_copy(file));
            if !taken.insert(copy.clone()) {
                return Err(refuse(&format!("two sources would both be written to {}", copy.display())));
            }
            annotators.push(Some(Annotator::new(copy, [source])?));
        }
        Ok(Self(annotators))
    }

    pub fn add(&mut self, source: usize, picture: &Picture, found: &FrameDetections) -> Result<(), Failure> {
        self.0.get_mut(source).and_then(Option::as_mut).map_or(Ok(()), |annotator| annotator.add(picture, found))
    }

    pub fn finish(&mut self, source: usize) -> Result<(), Failure> {
        let annotator = self.0.get_mut(source).and_then(Option::take);
        annotator.map_or(Ok(()), |annotator| annotator.finish("choose one with --frames, or write a video"))
    }
}

/// The folder that has the file's name, which for a link is not where its content is.
fn folder_of(file: &Path) -> Option<PathBuf> {
    std::path::absolute(file).ok()?.parent()?.canonicalize().ok()
}

fn name_of_copy(file: &Path) -> PathBuf {
    let name = Path::new(file.file_name().unwrap_or_default());
    let ending = name.extension().unwrap_or_default();
    let is_written = WRITTEN_ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known));
    if is_written { name.into() } else { name.with_added_extension("jpg") }
}
