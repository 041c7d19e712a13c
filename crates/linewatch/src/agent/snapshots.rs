//! The size-capped folder of pictures that go with events.

use std::collections::VecDeque;
use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};

use linewatch_core::time::Timestamp;

use super::Handle;

/// Pictures that may wait for a slow disk.
const QUEUE: usize = 16;

/// A new file name. It holds nothing that a user chose, so it is safe in a path and in a URL.
pub fn name(time: Timestamp) -> String {
    format!("{}-{:08x}.jpg", time.to_string().replace([':', '-', '.'], ""), fastrand::u32(..))
}

/// Writes pictures on a thread of its own, which ends when this is dropped.
#[derive(Debug)]
pub struct Snapshots {
    queue: SyncSender<(String, Vec<u8>)>,
    handle: Handle,
}

impl Snapshots {
    pub fn start(handle: &Handle) -> io::Result<Self> {
        let (queue, pictures) = sync_channel::<(String, Vec<u8>)>(QUEUE);
        let agent = handle.clone();
        std::thread::Builder::new().name("snapshots".into()).spawn(move || {
            let mut folder = Folder::open(agent.snapshot_dir());
            for (name, jpeg) in pictures {
                let max_bytes = (agent.config().borrow().snapshots.max_mb * 1e6) as u64;
                let failure = folder.save(&name, &jpeg, max_bytes).err();
                agent.draft().dropped.snapshots += u64::from(failure.is_some());
                agent.set_alarm("snapshots", failure.map(|error| format!("snapshots cannot be saved: {error}")));
            }
        })?;
        Ok(Self { queue, handle: handle.clone() })
    }

    /// Saves a picture, or counts it as dropped if there is none or the disk is behind.
    pub fn save(&self, name: String, jpeg: Option<Vec<u8>>) {
        if jpeg.is_none_or(|jpeg| self.queue.try_send((name, jpeg)).is_err()) {
            self.handle.draft().dropped.snapshots += 1;
        }
    }
}

struct Folder {
    path: PathBuf,
    /// Each file with its size, the oldest first.
    files: VecDeque<(PathBuf, u64)>,
    bytes: u64,
}

impl Folder {
    fn open(path: PathBuf) -> Self {
        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
        let mut files: Vec<_> = entries
            .filter(|entry| entry.path().extension().is_some_and(|extension| extension == "jpg"))
            .filter_map(|entry| Some((entry.path(), entry.metadata().ok()?.len())))
            .collect();
        files.sort();
        Self { path, bytes: files.iter().map(|(_, size)| size).sum(), files: files.into() }
    }

    fn save(&mut self, name: &str, jpeg: &[u8], max_bytes: u64) -> io::Result<()> {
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
        let (partial, file) = (self.path.join(".partial"), self.path.join(name));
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
