//! A folder of results that are slow to make: compiled kernels, tuned tiles and probe verdicts.
//!
//! Each entry is named by a hash of all that it depends on, and starts with a checksum. A missing, damaged or
//! unwritable entry only costs time.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Once;

use sha2::{Digest, Sha256};

/// The folder's name carries the version of the format.
const FOLDER: &str = "cuda-v1";
/// A model takes a few megabytes, so this keeps dozens across updates.
const MAX_BYTES: u64 = 256 << 20;

#[derive(Debug, Clone)]
pub struct Cache(PathBuf);

impl Cache {
    pub fn new(root: &Path) -> Self {
        Self(root.join(FOLDER))
    }

    fn path(&self, key: &str) -> PathBuf {
        self.0.join(format!("{:x}", Sha256::digest(key)))
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let stored = fs::read(self.path(key)).ok()?;
        let (checksum, contents) = stored.split_first_chunk::<32>()?;
        (Sha256::digest(contents)[..] == checksum[..]).then(|| contents.to_vec())
    }

    pub fn put(&self, key: &str, contents: &[u8]) {
        static WARNING: Once = Once::new();
        if let Err(cause) = self.write(&self.path(key), contents) {
            WARNING.call_once(|| {
                tracing::warn!("cannot cache kernels in {}, so every start is slow: {cause}", self.0.display())
            });
        }
    }

    fn write(&self, path: &Path, contents: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        let partial = path.with_extension(std::process::id().to_string());
        fs::write(&partial, [&Sha256::digest(contents)[..], contents].concat())?;
        fs::rename(partial, path)
    }

    /// Removes the oldest entries beyond the size limit.
    pub fn trim(&self) {
        self.trim_to(MAX_BYTES);
    }

    fn trim_to(&self, max_bytes: u64) {
        let describe = |entry: fs::DirEntry| {
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut entries: Vec<_> = self.0.read_dir().into_iter().flatten().flatten().filter_map(describe).collect();
        entries.sort();
        let mut kept = 0;
        for (_, size, path) in entries.into_iter().rev() {
            kept += size;
            if kept > max_bytes {
                let _ = fs::remove_file(path);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_entry_reads_as_missing() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path());
        cache.put("key", b"contents");
        assert_eq!(cache.get("key").unwrap(), b"contents");
        assert_eq!(cache.get("other"), None);
        let whole = fs::read(cache.path("key")).unwrap();
        for length in [0, 31, whole.len() - 1] {
            fs::write(cache.path("key"), &whole[..length]).unwrap();
            assert_eq!(cache.get("key"), None);
        }
    }

    #[test]
    fn trimming_removes_the_oldest() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache::new(folder.path());
        cache.put("old", &[0; 100]);
        cache.put("new", &[0; 100]);
        fs::File::open(cache.path("old")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        cache.trim_to(200);
        assert_eq!((cache.get("old").is_some(), cache.get("new").is_some()), (false, true));
    }
}
