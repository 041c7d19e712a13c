//! A text in the state folder that is used in place of the configuration file, until the file is edited.

use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::state::records;

const FILE: &str = "kept-config.json";

#[derive(Serialize, Deserialize)]
struct Kept {
    in_place_of: String,
    text: String,
}

/// The text that was kept in place of `file_text`, if any.
pub fn read(state_dir: &Path, file_text: &str) -> Option<String> {
    let kept: Kept = records::read(&state_dir.join(FILE))?;
    (kept.in_place_of == file_text).then_some(kept.text)
}

pub fn write(state_dir: &Path, file_text: &str, text: &str) -> io::Result<()> {
    records::write(&state_dir.join(FILE), &Kept { in_place_of: file_text.into(), text: text.into() })
}
