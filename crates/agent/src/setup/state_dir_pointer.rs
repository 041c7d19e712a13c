//! A hidden file beside the configuration that names its state folder, for when the configuration no longer can.

use std::path::{Path, PathBuf};

use linewatch_core::config;
use linewatch_core::config::node::NodeConfig;
use serde::{Deserialize, Serialize};

use crate::state::records;

#[derive(Serialize, Deserialize)]
struct StateDirPointer {
    state_dir: PathBuf,
}

fn path(config_file: &Path) -> PathBuf {
    let name = config_file.file_name().unwrap_or_default().to_string_lossy();
    config::folder_of(config_file).join(format!(".{name}.state"))
}

pub fn read(config_file: &Path) -> Option<PathBuf> {
    records::read(&path(config_file)).map(|pointer: StateDirPointer| pointer.state_dir)
}

/// The default folder needs no pointer, and a read-only `/etc` can have none.
pub fn write(config_file: &Path, state_dir: &Path) {
    if state_dir != read(config_file).unwrap_or_else(|| NodeConfig::default().state_dir) {
        let _ = records::write(&path(config_file), &StateDirPointer { state_dir: state_dir.to_owned() });
    }
}
