//! The pictures and clips that events name: their names, and the folders of bounded size that hold them.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::time::Timestamp;

/// A kind of file that an event can name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Evidence {
    /// A JPEG of one frame.
    Snapshot,
    /// An MP4 video.
    Clip,
}

impl Evidence {
    /// Its folder, which has the name of its table in the configuration.
    pub fn folder(self, state_dir: &Path) -> PathBuf {
        state_dir.join(self.table())
    }

    /// A file's name, which sorts by `time`. It holds nothing that a user chose, so it is safe in a path and a URL.
    pub fn name(self, time: Timestamp, random: u32) -> String {
        format!("{}-{random:08x}{}", time.to_string().replace([':', '-', '.'], ""), self.ending())
    }

    /// Whether text from outside could be the name of such a file, and so of nothing else on the disk.
    pub fn is_name(self, text: &str) -> bool {
        let is_plain = |stem: &str| stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        text.strip_suffix(self.ending()).is_some_and(is_plain)
    }

    /// The one of two things that is for this kind.
    pub fn choose<T>(self, snapshot: T, clip: T) -> T {
        match self {
            Self::Snapshot => snapshot,
            Self::Clip => clip,
        }
    }

    fn table(self) -> &'static str {
        self.choose("snapshots", "clips")
    }

    fn ending(self) -> &'static str {
        self.choose(".jpg", ".mp4")
    }
}

/// The name of a snapshot's marked copy.
pub fn marked_name(snapshot: &str) -> String {
    format!("{}-marked.jpg", snapshot.strip_suffix(".jpg").unwrap_or(snapshot))
}

/// A folder from which the oldest files go to make room. Everything here waits for the disk.
pub struct CappedFolder {
    kind: Evidence,
    path: PathBuf,
    /// Each file with its size, the oldest first.
    files: VecDeque<(PathBuf, u64)>,
    bytes: u64,
}

impl CappedFolder {
    /// Lists the files of this kind. Others are neither counted nor deleted.
    pub fn open(kind: Evidence, state_dir: &Path) -> Self {
        let path = kind.folder(state_dir);
        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .filter(|entry| entry.file_name().to_string_lossy().ends_with(kind.ending()))
            .filter_map(|entry| Some((entry.path(), entry.metadata().ok()?.len())))
            .collect();
        files.sort();
        Self { kind, path, bytes: files.iter().map(|(_, size)| size).sum(), files: files.into() }
    }

    /// Makes room for about `size` bytes, and has `write` fill a file, which is never seen half written.
    pub fn save(
        &mut self,
        name: &str,
        size: u64,
        max_bytes: u64,
        write: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        self.make_room(size, max_bytes)?;
        fs::create_dir_all(&self.path)?;
        let partial = self.path.join(".partial");
        let path = self.path.join(name);
        let saved = File::create(&partial).and_then(|file| {
            write(&file)?;
            let size = file.metadata()?.len();
            self.make_room(size, max_bytes)?;
            fs::rename(&partial, &path)?;
            self.files.push_back((path, size));
            self.bytes += size;
            Ok(())
        });
        // On a full disk, what was written of it takes room that the outbox needs.
        saved.inspect_err(|_| drop(fs::remove_file(&partial)))
    }

    fn make_room(&mut self, size: u64, max_bytes: u64) -> io::Result<()> {
        if size > max_bytes {
            return Err(io::Error::other(format!("one file is larger than {}.max_mb", self.kind.table())));
        }
        while self.bytes + size > max_bytes
            && let Some((oldest, size)) = self.files.pop_front()
        {
            self.bytes -= size;
            // Somebody may have collected it already.
            let _ = fs::remove_file(oldest);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn save(folder: &mut CappedFolder, name: &str, expected: u64, size: usize) -> io::Result<()> {
        folder.save(name, expected, 350, |mut file| file.write_all(&vec![0; size]))
    }

    fn names_in(folder: &Path) -> Vec<String> {
        let entries = fs::read_dir(folder).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    #[test]
    fn the_oldest_files_go_first_also_after_a_restart() {
        let state = tempfile::tempdir().unwrap();
        let path = Evidence::Snapshot.folder(state.path());
        fs::create_dir(&path).unwrap();
        fs::write(path.join("notes.txt"), [0; 500]).unwrap();
        for names in [["1.jpg", "2.jpg"], ["3.jpg", "4.jpg"]] {
            let mut folder = CappedFolder::open(Evidence::Snapshot, state.path());
            names.iter().for_each(|name| save(&mut folder, name, 100, 100).unwrap());
            assert!(save(&mut folder, "huge.jpg", 351, 351).unwrap_err().to_string().contains("snapshots.max_mb"));
        }
        assert_eq!(names_in(&path), ["2.jpg", "3.jpg", "4.jpg", "notes.txt"]);
    }

    #[test]
    fn a_file_that_grows_past_its_estimate_keeps_the_cap_and_one_that_fails_leaves_nothing() {
        let state = tempfile::tempdir().unwrap();
        let mut folder = CappedFolder::open(Evidence::Clip, state.path());
        ["1.mp4", "2.mp4"].iter().for_each(|name| save(&mut folder, name, 10, 200).unwrap());
        assert!(save(&mut folder, "3.mp4", 10, 351).is_err());
        assert!(folder.save("4.mp4", 10, 350, |_| Err(io::ErrorKind::StorageFull.into())).is_err());
        assert_eq!(names_in(&Evidence::Clip.folder(state.path())), ["2.mp4"]);
    }

    #[test]
    fn only_a_plain_name_of_the_right_kind_is_one() {
        let name = Evidence::Snapshot.name(Timestamp::from_unix_ms(1500), 0xab);
        assert_eq!(name, "19700101T000001500Z-000000ab.jpg");
        assert!(Evidence::Snapshot.is_name(&name) && Evidence::Snapshot.is_name(&marked_name(&name)));
        assert!(!Evidence::Clip.is_name(&name));
        for text in ["", "../a.jpg", "/a.jpg", "a.jpg/", "a\0.jpg", "#.jpg", ".partial"] {
            assert!(!Evidence::Snapshot.is_name(text), "{text:?}");
        }
    }
}
