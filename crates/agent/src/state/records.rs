//! The agent's small JSON files in the state folder. Each is versioned, and replaced whole or not at all.

use std::path::Path;
use std::{fs, io};

use linewatch_core::durable::write_private;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// The record, unless it is absent, damaged or of another version. The service can start without any of them.
pub fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    let record = serde_json::from_slice::<Versioned<T>>(&fs::read(file).ok()?).ok().filter(|it| it.version == VERSION);
    if record.is_none() {
        tracing::warn!("{} is damaged or from another release, and is ignored", file.display());
    }
    Some(record?.content)
}

/// Writes a file that only its owner can read, and waits for the disk.
pub fn write<T: Serialize>(file: &Path, content: &T) -> io::Result<()> {
    write_private(file, &serde_json::to_vec(&Versioned { version: VERSION, content })?)
}

/// Removes each folder in `parent` whose name `is_ours`, unless one of the relative paths in `used` leads into it.
pub fn remove_other_folders(parent: &Path, is_ours: fn(&str) -> bool, used: &[&Path]) -> io::Result<()> {
    let is_unused = |entry: &fs::DirEntry| !used.iter().any(|path| path.starts_with(entry.file_name()));
    let folders = fs::read_dir(parent)?.flatten().filter(|entry| entry.path().is_dir());
    let ours = folders.filter(|entry| entry.file_name().to_str().is_some_and(is_ours));
    ours.filter(is_unused).try_for_each(|entry| fs::remove_dir_all(entry.path()))
}
