//! Reads a configuration file's text.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::ConfigError;
use crate::text;

/// The largest file, in bytes. Sixty-four cameras with sixty-four rules each take about half of it.
const MAX_BYTES: usize = 1 << 20;

pub(super) fn check_size(bytes: usize) -> Result<(), ConfigError> {
    if bytes > MAX_BYTES { Err(ConfigError::whole("it is larger than the limit of 1 MiB")) } else { Ok(()) }
}

/// Reads a text file of up to 1 MiB. See [`text::decode`].
pub fn read_text(file: &Path) -> Result<String, ConfigError> {
    text::decode(&read_bytes(file)?).map_err(|error| ConfigError::whole(error).in_file(file))
}

/// [`read_text`] for a file in any encoding, so that its state folder can still be found. See [`text::decode_lossy`].
pub fn read_text_lossy(file: &Path) -> Result<String, ConfigError> {
    read_bytes(file).map(|bytes| text::decode_lossy(&bytes))
}

fn read_bytes(file: &Path) -> Result<Vec<u8>, ConfigError> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| ConfigError::whole(format!("cannot read it: {error}")))
        .and_then(check_size)
        .map_err(|error| error.in_file(file))?;
    Ok(bytes)
}

/// [`text::decode`], with its error in words.
pub fn decode_text(bytes: &[u8]) -> Result<String, String> {
    text::decode(bytes).map_err(|error| error.to_string())
}
