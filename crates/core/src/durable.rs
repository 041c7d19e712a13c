//! Files that a power cut leaves either as they were or whole.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

/// Replaces a file so that a power cut leaves the old content or the new.
pub fn write_durably(path: &Path, content: &[u8]) -> io::Result<()> {
    let temporary = path.with_extension("new");
    let mut file = File::create(&temporary)?;
    file.write_all(content)?;
    file.sync_all()?;
    std::fs::rename(temporary, path)?;
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}
