//! The size-capped folder of pictures that go with events.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use linewatch_core::time::Timestamp;

/// The folder of the pictures that events name.
pub fn folder(state_dir: &Path) -> PathBuf {
    state_dir.join("snapshots")
}

/// A new file name. It holds nothing that a user chose, so it is safe in a path and in a URL.
pub fn name(time: Timestamp) -> String {
    format!("{}-{:08x}.jpg", time.to_string().replace([':', '-', '.'], ""), fastrand::u32(..))
}

pub struct Folder {
    path: PathBuf,
    /// Each file with its size, the oldest first.
    files: VecDeque<(PathBuf, u64)>,
    bytes: u64,
}

impl Folder {
    pub fn open(path: PathBuf) -> Self {
        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .filter(|entry| entry.path().extension().is_some_and(|extension| extension == "jpg"))
            .filter_map(|entry| Some((entry.path(), entry.metadata().ok()?.len())))
            .collect();
        files.sort();
        Self { path, bytes: files.iter().map(|(_, size)| size).sum(), files: files.into() }
    }

    pub fn save(&mut self, name: &str, jpeg: &[u8], max_bytes: u64) -> io::Result<()> {
        let size = jpeg.len() as u64;
        if size > max_bytes {
            return Err(io::Error::other("one picture is larger than snapshots.max_mb"));
        }
        while self.bytes + size > max_bytes
            && let Some((oldest, size)) = self.files.pop_front()
        {
            self.bytes -= size;
            // Somebody may have collected it already.
            let _ = fs::remove_file(oldest);
        }
        fs::create_dir_all(&self.path)?;
        // Not a durable write: a picture is not worth a wait for the flash, but must never be seen half written.
        let partial = self.path.join(".partial");
        let file = self.path.join(name);
        fs::write(&partial, jpeg)?;
        fs::rename(partial, &file)?;
        self.files.push_back((file, size));
        self.bytes += size;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_pictures_go_first_also_after_a_restart() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("notes.txt"), [0; 500]).unwrap();
        for names in [["1.jpg", "2.jpg"], ["3.jpg", "4.jpg"]] {
            let mut folder = Folder::open(dir.path().into());
            names.iter().for_each(|name| folder.save(name, &[0; 100], 350).unwrap());
            assert!(folder.save("huge.jpg", &[0; 351], 350).is_err());
        }
        let mut left: Vec<_> = fs::read_dir(&dir).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        left.sort();
        assert_eq!(left, ["2.jpg", "3.jpg", "4.jpg", "notes.txt"]);
    }
}
