//! The outputs in force, kept in systemd's runtime folder for `linewatch outputs safe`.
//!
//! After a crash the configuration file may say something else, or be broken. That folder is in memory.

use std::path::Path;
use std::{fs, io};

use linewatch_core::config::Config;
use linewatch_core::config::wiring::{IoBlockConfig, OutputConfig};
use linewatch_core::durable::write_durably;
use serde::{Deserialize, Serialize};

/// `linewatch.service` knows this name too.
const FILE: &str = "outputs.json";
const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Record {
    version: u32,
    pub io_blocks: Vec<IoBlockConfig>,
    pub outputs: Vec<OutputConfig>,
}

impl Record {
    pub fn of(config: &Config) -> Self {
        Self { version: VERSION, io_blocks: config.io_blocks.clone(), outputs: config.outputs.clone() }
    }

    pub fn read(file: &Path) -> io::Result<Self> {
        Ok(serde_json::from_slice(&fs::read(file)?)?)
    }
}

/// Does nothing outside systemd, and leaves no file if there is no output.
pub(super) fn write(config: &Config) -> io::Result<()> {
    let Some(folder) = std::env::var_os("RUNTIME_DIRECTORY") else { return Ok(()) };
    let file = Path::new(&folder).join(FILE);
    if !config.outputs.is_empty() {
        write_durably(&file, &serde_json::to_vec(&Record::of(config))?)
    } else if file.exists() {
        fs::remove_file(file)
    } else {
        Ok(())
    }
}
