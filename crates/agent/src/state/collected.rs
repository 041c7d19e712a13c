//! The size-capped folder of frames that are worth labelling. Everything here waits for the disk.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use linewatch_core::collection::{FOLDER, Reason, Sample, Thumbnail};
use linewatch_core::durable::write_durably;
use linewatch_core::evidence::Evidence;
use linewatch_core::time::Timestamp;

/// Frames leave this much of the disk to the events and totals.
const RESERVE_MB: u64 = 100;

/// How the folder stands after a frame was offered to it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Stored {
    pub frames: u64,
    pub bytes: u64,
    pub is_duplicate: bool,
}

pub struct Folder {
    path: PathBuf,
    /// The oldest first.
    entries: Vec<Entry>,
}

struct Entry {
    json: PathBuf,
    /// Of both files.
    bytes: u64,
    camera: String,
    time: Timestamp,
    is_marked: bool,
    thumbnail: Thumbnail,
}

impl Entry {
    fn new(json: PathBuf, bytes: u64, sample: Sample) -> Self {
        let Sample { camera, reason, found, thumbnail, .. } = sample;
        Self { json, bytes, camera, time: found.time, is_marked: reason == Reason::MarkedWrong, thumbnail }
    }

    fn read(json: PathBuf) -> io::Result<Self> {
        let bytes = json.metadata()?.len() + json.with_extension("jpg").metadata().map_or(0, |file| file.len());
        let sample = Sample::read(&json)?;
        Ok(Self::new(json, bytes, sample))
    }

    /// A user's mark is worth having even of a picture that is there already.
    fn makes_needless(&self, other: &Self) -> bool {
        let is_alike = self.time == other.time || self.thumbnail.is_like(&other.thumbnail);
        self.camera == other.camera && (self.is_marked || !other.is_marked) && is_alike
    }
}

impl Folder {
    /// Files that are not of this format are neither counted nor deleted.
    pub fn open(state_dir: &Path) -> Self {
        let path = state_dir.join(FOLDER);
        let files = Sample::files_in(&path).unwrap_or_default();
        Self { path, entries: files.into_iter().filter_map(|json| Entry::read(json).ok()).collect() }
    }

    /// To make room the oldest frames go, and those that a user has marked only for another such.
    pub fn save(&mut self, sample: Sample, jpeg: &[u8], max_bytes: u64) -> io::Result<Stored> {
        let picture = self.path.join(Evidence::Snapshot.name(sample.found.time, fastrand::u32(..)));
        let json = serde_json::to_vec(&sample)?;
        let entry = Entry::new(picture.with_extension("json"), (json.len() + jpeg.len()) as u64, sample);
        // A user empties the folder after an export.
        self.entries.retain(|entry| entry.json.exists());
        if self.entries.iter().any(|other| other.makes_needless(&entry)) {
            return Ok(self.summary(true));
        }
        self.make_room(&entry, max_bytes)?;
        fs::create_dir_all(&self.path)?;
        let disk = rustix::fs::statvfs(&self.path)?;
        if disk.f_bavail.saturating_mul(disk.f_frsize) < entry.bytes + RESERVE_MB * 1_000_000 {
            return Err(io::Error::other(format!("they would leave under {RESERVE_MB} MB of the disk free")));
        }
        // In this order, so that no picture is ever there without being counted.
        write_durably(&entry.json, &json)?;
        write_durably(&picture, jpeg).inspect_err(|_| drop(fs::remove_file(&entry.json)))?;
        self.entries.push(entry);
        Ok(self.summary(false))
    }

    fn make_room(&mut self, new: &Entry, max_bytes: u64) -> io::Result<()> {
        if new.bytes > max_bytes {
            return Err(io::Error::other("one frame is larger than collect.max_mb"));
        }
        while self.summary(false).bytes + new.bytes > max_bytes {
            let oldest = self.entries.iter().position(|entry| !entry.is_marked).or(new.is_marked.then_some(0));
            let oldest = oldest.ok_or_else(|| io::Error::other("frames that were marked wrong fill collect.max_mb"))?;
            let Entry { json, .. } = self.entries.remove(oldest);
            let _ = fs::remove_file(json.with_extension("jpg"));
            fs::remove_file(json)?;
        }
        Ok(())
    }

    fn summary(&self, is_duplicate: bool) -> Stored {
        Stored { frames: self.entries.len() as u64, bytes: self.entries.iter().map(|it| it.bytes).sum(), is_duplicate }
    }
}

#[cfg(test)]
mod tests {
    use linewatch_core::collection::VERSION;
    use linewatch_core::detection::FrameDetections;

    use super::*;

    /// Its picture has a white row at this height.
    fn sample(second: i64, row: usize, reason: Reason) -> Sample {
        let rgb: Vec<u8> = (0..32 * 24 * 3).map(|at| if at / (32 * 3) == row { 100 } else { 0 }).collect();
        Sample {
            version: VERSION,
            camera: "a".into(),
            reason,
            model: String::new(),
            classes: Vec::new(),
            found: FrameDetections::new(Timestamp::from_unix_ms(1000 * second), 0, (32, 24), Vec::new()),
            thumbnail: Thumbnail::of(&rgb, (32, 24)),
        }
    }

    #[test]
    fn the_cap_and_the_check_for_duplicates_hold_across_restarts_and_marked_frames_go_last() {
        let state = tempfile::tempdir().unwrap();
        let save = |second, row, reason| {
            Folder::open(state.path()).save(sample(second, row, reason), &[0; 10_000], 40_000).map(|it| it.is_duplicate)
        };
        let seconds =
            || -> Vec<_> { Folder::open(state.path()).entries.iter().map(|it| it.time.unix_ms() / 1000).collect() };
        assert!(!save(1, 1, Reason::Unsure).unwrap() && save(2, 1, Reason::Flicker).unwrap());
        assert!(!save(3, 1, Reason::MarkedWrong).unwrap() && save(4, 1, Reason::MarkedWrong).unwrap());
        (5..9).for_each(|second| assert!(!save(second, second as usize, Reason::Unsure).unwrap()));
        assert_eq!(seconds(), [3, 7, 8]);
        (9..12).for_each(|second| assert!(!save(second, second as usize, Reason::MarkedWrong).unwrap()));
        assert!(save(12, 12, Reason::Unsure).unwrap_err().to_string().contains("marked wrong fill"));
        assert_eq!(seconds(), [9, 10, 11]);
        assert_eq!(fs::read_dir(state.path().join(FOLDER)).unwrap().count(), 6);
    }

    #[test]
    fn a_frame_that_a_user_has_deleted_can_be_collected_again() {
        let state = tempfile::tempdir().unwrap();
        let mut folder = Folder::open(state.path());
        folder.save(sample(1, 1, Reason::Unsure), &[0], 40_000).unwrap();
        fs::remove_dir_all(state.path().join(FOLDER)).unwrap();
        let stored = folder.save(sample(2, 1, Reason::Unsure), &[0], 40_000).unwrap();
        assert!(stored.frames == 1 && !stored.is_duplicate);
    }
}
