//! Text as editors save it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use super::ConfigError;

/// The largest file, in bytes. Sixty-four cameras with sixty-four rules each take about half of it.
const MAX_BYTES: usize = 1 << 20;

/// What Windows-1252 has at 0x80 to 0x9f. Its other bytes are the Unicode code points of the same number.
const WINDOWS_1252: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";

pub(super) fn check_size(bytes: usize) -> Result<(), String> {
    if bytes > MAX_BYTES { Err("it is larger than the limit of 1 MiB".into()) } else { Ok(()) }
}

/// Reads a text file of up to 1 MiB. See [`decode_text`].
pub fn read_text(file: &Path) -> Result<String, ConfigError> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes));
    read.map_err(|error| format!("cannot read it: {error}"))
        .and_then(check_size)
        .and_then(|()| decode_text(&bytes))
        .map_err(|message| ConfigError::whole(message).in_file(file))
}

/// Decodes UTF-8, UTF-16 or Windows-1252, drops a byte-order mark, and ends every line with `\n`.
pub fn decode_text(bytes: &[u8]) -> Result<String, String> {
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(bytes, u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(bytes, u16::from_be_bytes),
        _ => String::from_utf8(bytes.to_vec()).ok().or_else(|| windows_1252(bytes)),
    };
    let text =
        text.filter(|text| !text.contains('\0')).ok_or("it is not text in a known encoding: save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Option<String> {
    let (pairs, []) = bytes.as_chunks() else { return None };
    char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<_, _>>().ok()
}

/// Western text has an accent here and there. A run of them is another alphabet, whose code page cannot be known.
fn windows_1252(bytes: &[u8]) -> Option<String> {
    let is_western = !bytes.windows(4).any(|run| run.iter().all(|byte| !byte.is_ascii()));
    let special = |byte: u8| WINDOWS_1252.chars().nth(usize::from(byte.checked_sub(0x80)?));
    is_western.then(|| bytes.iter().map(|&byte| special(byte).unwrap_or(byte.into())).collect())
}
