//! How far each camera's time is accounted for, so that a restart can report the gap.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use linewatch_core::time::Timestamp;
use serde::{Deserialize, Serialize};

use super::records;

const FILE: &str = "coverage.json";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct CoverageRecord {
    pub accounted_until: BTreeMap<String, Timestamp>,
}

impl CoverageRecord {
    pub fn read(state_dir: &Path) -> Self {
        records::read(&state_dir.join(FILE)).unwrap_or_default()
    }

    pub fn write(&self, state_dir: &Path) -> io::Result<()> {
        records::write(&state_dir.join(FILE), self)
    }
}
