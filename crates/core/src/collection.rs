//! The frames that a node collects for labelling. Each is a JPEG with a JSON file of the same name beside it.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::detection::FrameDetections;

/// The format of a [`Sample`]'s file.
pub const VERSION: u32 = 1;
/// The name of their folder in the state folder.
pub const FOLDER: &str = "collected";

/// Why a frame is worth labelling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// An object, a verdict or the picture has a score near its limit.
    Unsure,
    /// An object that was being followed vanished, or changed its class.
    Flicker,
    /// A second model found something else.
    Disagreement,
    /// A user said that its result is wrong.
    MarkedWrong,
}

/// What is known of a collected picture.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// [`VERSION`].
    pub version: u32,
    /// The camera's name.
    pub camera: String,
    /// Why it was collected.
    pub reason: Reason,
    /// The SHA-256 of the camera's model.
    pub model: String,
    /// That model's classes, in order.
    pub classes: Vec<Arc<str>>,
    /// What that model found, in the source's pixels. The picture may be smaller.
    pub found: FrameDetections,
    /// Tells it from near-duplicates.
    pub thumbnail: Thumbnail,
}

impl Sample {
    /// The JSON files of a folder, in the order of their names, which is that of their times.
    pub fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
        let is_one = |path: &PathBuf| {
            let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
            !is_hidden && path.extension().is_some_and(|ending| ending == "json")
        };
        let mut files: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).filter(is_one).collect();
        files.sort();
        Ok(files)
    }

    /// Reads one of those files.
    pub fn read(file: &Path) -> io::Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            version: u32,
        }
        let json = fs::read(file)?;
        match serde_json::from_slice::<Head>(&json)?.version {
            VERSION => Ok(serde_json::from_slice(&json)?),
            other => Err(io::Error::other(format!("it has format {other}, and this release reads {VERSION}"))),
        }
    }
}

/// A picture's brightness in a coarse grid.
#[derive(Debug, Clone, PartialEq, Eq, Default, Serialize, Deserialize)]
pub struct Thumbnail(Vec<u8>);

impl Thumbnail {
    const COLUMNS: usize = 32;
    const ROWS: usize = 24;
    /// Each cell is the mean of this many points along each side, which takes out a sensor's noise.
    const POINTS: usize = 8;
    /// A cell has changed if it differs by more than this many levels.
    const CHANGED_LEVELS: i32 = 12;
    /// A clock that the camera prints changes this many.
    const MAX_CHANGED_CELLS: usize = 2;

    /// From packed RGB.
    pub fn of(rgb: &[u8], (width, height): (usize, usize)) -> Self {
        let mut sums = vec![0_usize; Self::COLUMNS * Self::ROWS];
        for row in 0..Self::ROWS * Self::POINTS {
            let y = row * height / (Self::ROWS * Self::POINTS);
            for column in 0..Self::COLUMNS * Self::POINTS {
                let x = column * width / (Self::COLUMNS * Self::POINTS);
                // Green stands in for the brightness.
                let green = rgb.get(3 * (y * width + x) + 1).copied().unwrap_or_default();
                sums[row / Self::POINTS * Self::COLUMNS + column / Self::POINTS] += usize::from(green);
            }
        }
        Self(sums.into_iter().map(|sum| (sum / Self::POINTS.pow(2)) as u8).collect())
    }

    /// Whether the two show the same, but for noise and for the light of the whole picture.
    pub fn is_like(&self, other: &Self) -> bool {
        if self.0.is_empty() || self.0.len() != other.0.len() {
            return false;
        }
        let differences = self.0.iter().zip(&other.0).map(|(own, others)| i32::from(*own) - i32::from(*others));
        let light = differences.clone().sum::<i32>() / self.0.len() as i32;
        let mut changed = differences.filter(|difference| (difference - light).abs() > Self::CHANGED_LEVELS);
        changed.nth(Self::MAX_CHANGED_CELLS).is_none()
    }
}

/// The frames that have been collected for labelling.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct CollectionHealth {
    /// How many the folder holds, as of the last that was offered to it.
    pub frames: u64,
    /// Their size.
    pub bytes: u64,
    /// Those left out as near-duplicates, since the service started.
    pub duplicates: u64,
    /// Those that could not be taken or saved, since the service started.
    pub dropped: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_and_light_make_no_new_picture_and_a_part_that_has_moved_does() {
        let mut random = fastrand::Rng::with_seed(2);
        let mut picture = |light: u8, left: usize| {
            let is_part = |at: usize| (left..left + 24).contains(&(at % 320)) && (100..124).contains(&(at / 320));
            let pixel = |at| [light + random.u8(..30) + if is_part(at) { 90 } else { 0 }; 3];
            Thumbnail::of(&(0..320 * 240).flat_map(pixel).collect::<Vec<_>>(), (320, 240))
        };
        let first = picture(40, 100);
        assert!(first.is_like(&picture(70, 100)));
        assert!(!first.is_like(&picture(40, 130)));
        assert!(!Thumbnail::default().is_like(&Thumbnail::default()));
    }
}
