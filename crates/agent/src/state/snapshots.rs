//! Names the pictures that go with events, and reads one for a command.

use std::io;
use std::path::Path;
use std::time::Duration;

use linewatch_core::evidence::{Evidence, marked_name};
use linewatch_core::time::Timestamp;

use crate::command::{CommandError, Outcome};

/// Other commands wait for this one, so a disk that stalls must not hold it for long.
const READ_TIMEOUT: Duration = Duration::from_secs(5);

/// A new file name.
pub fn name(time: Timestamp) -> String {
    Evidence::Snapshot.name(time, fastrand::u32(..))
}

/// The snapshot of this name, or its marked copy.
pub async fn read(folder: &Path, name: String, marked: bool) -> Result<Outcome, CommandError> {
    if !Evidence::Snapshot.is_name(&name) {
        return Err(CommandError::NoSuchSnapshot);
    }
    let name = if marked { marked_name(&name) } else { name };
    let read = tokio::time::timeout(READ_TIMEOUT, tokio::fs::read(folder.join(&name))).await;
    match read.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
        Ok(jpeg) => Ok(Outcome::StoredSnapshot { name, jpeg }),
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(CommandError::UnreadableSnapshot(error)),
        Err(_) if marked => Err(CommandError::NoMarkedSnapshot),
        Err(_) => Err(CommandError::NoSuchSnapshot),
    }
}
