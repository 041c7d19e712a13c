//! Keeps `bdSeq` across restarts, so that a host never takes the will of an old session for that of a new one.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use linewatch_core::durable::write_durably;
use serde::{Deserialize, Serialize};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::timeout;

const FORMAT: u32 = 1;

/// A stalled disk holds the births back for no longer.
const DISK_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Serialize, Deserialize)]
struct Record {
    format: u32,
    bd_seq: u8,
}

pub struct BdSeqFile {
    path: PathBuf,
    saved: Option<u8>,
    /// A write that has outlasted its time.
    stalled: Option<JoinHandle<io::Result<()>>>,
}

impl BdSeqFile {
    pub fn new(state_dir: &Path) -> Self {
        Self { path: state_dir.join("sparkplug.json"), saved: None, stalled: None }
    }

    /// The number that was used last. A file that is missing, damaged or of another format gives none.
    pub async fn read(&mut self) -> Option<u8> {
        let bytes = timeout(DISK_TIMEOUT, tokio::fs::read(&self.path)).await.ok()?.ok()?;
        let record: Record = serde_json::from_slice(&bytes).ok()?;
        self.saved = (record.format == FORMAT).then_some(record.bd_seq);
        self.saved
    }

    /// A disk that fails does not keep the node from its host.
    pub async fn save(&mut self, bd_seq: u8) {
        if self.saved == Some(bd_seq) || self.stalled.as_ref().is_some_and(|write| !write.is_finished()) {
            return;
        }
        self.saved = Some(bd_seq);
        let path = self.path.clone();
        let mut write = spawn_blocking(move || write_durably(&path, &crate::json(&Record { format: FORMAT, bd_seq })));
        match timeout(DISK_TIMEOUT, &mut write).await {
            Ok(Ok(Err(error))) => {
                tracing::warn!("cannot save {}, so a restart may repeat a bdSeq: {error}", self.path.display());
            }
            Ok(_) => {}
            Err(_) => self.stalled = Some(write),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_is_read_and_anything_else_starts_afresh() {
        let folder = tempfile::tempdir().unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        for (text, expected) in
            [(r#"{"format":1,"bd_seq":255}"#, Some(255)), (r#"{"format":2,"bd_seq":3}"#, None), ("\0\0", None)]
        {
            std::fs::write(folder.path().join("sparkplug.json"), text).unwrap();
            assert_eq!(runtime.block_on(BdSeqFile::new(folder.path()).read()), expected);
        }
    }
}
