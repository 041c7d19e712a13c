//! Putting a change from the page in force, and on the disk.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::Path;

use linewatch_core::config::read_text;
use linewatch_web::{RuleChange, SavedIn};
use tokio::task::spawn_blocking;

use super::edit;
use crate::agent::Handle;

/// The agent runs with the new text before anything is written, so a change that it refuses leaves no trace.
pub async fn change_rule(handle: &Handle, change: &RuleChange) -> Result<SavedIn, String> {
    let file = handle.config_file().to_owned();
    let for_reading = file.clone();
    let on_disk = spawn_blocking(move || read_text(&for_reading)).await.map_err(|error| error.to_string())?;
    let on_disk = on_disk.map_err(|error| error.to_string())?;
    if *handle.config_text() != on_disk {
        // Somebody may have edited the file. Building on the older text would hide what they wrote.
        handle.reload().await.map_err(|reason| format!("the configuration file must be mended first: {reason}"))?;
    }
    let (before, config) = (handle.config_text(), handle.config().borrow().clone());
    let after = edit::apply(&before, &config, change)?;
    handle.try_config(&after).await?;

    if *before == on_disk {
        match spawn_blocking(move || replace(&file, &after)).await.map_err(io::Error::other).flatten() {
            Ok(()) => return handle.reload().await.map(|()| SavedIn::File),
            Err(error) => tracing::info!("the change goes in the state folder, as the file cannot be written: {error}"),
        }
    }
    let kept = handle.keep_config().await;
    if kept.is_err() {
        let _ = handle.reload().await;
    }
    kept.map(|()| SavedIn::State)
}

/// Replaces a file in one step. It may hold passwords, so it keeps its owner and mode; a link to it stays a link.
fn replace(file: &Path, text: &str) -> io::Result<()> {
    let file = file.canonicalize()?;
    let (folder, old) = (file.parent().unwrap_or(&file), fs::metadata(&file)?);
    if old.permissions().readonly() {
        return Err(io::ErrorKind::PermissionDenied.into());
    }
    // The reader has made every line end in LF.
    let line_end = if fs::read(&file)?.contains(&b'\r') { "\r\n" } else { "\n" };
    let mut new = tempfile::NamedTempFile::new_in(folder)?;
    fchown(new.as_file(), Some(old.uid()), Some(old.gid()))?;
    new.as_file().set_permissions(old.permissions())?;
    new.write_all(text.replace('\n', line_end).as_bytes())?;
    new.as_file().sync_all()?;
    new.persist(&file)?;
    File::open(folder)?.sync_all()
}
