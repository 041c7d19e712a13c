//! The agent's small JSON files in the state folder. Each is versioned, and replaced whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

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
    let folder = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let mut partial = tempfile::NamedTempFile::new_in(folder)?;
    partial.write_all(&serde_json::to_vec(&Versioned { version: VERSION, content })?)?;
    partial.as_file().sync_all()?;
    partial.persist(file)?;
    File::open(folder)?.sync_all()
}
