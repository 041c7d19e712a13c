//! Consecutive events packed into one row, so that a batch costs few pages of flash.
//!
//! A row is a checksum, `first_seq`, `offset` and the time, eight little-endian bytes each, then one line of JSON per
//! event. Its key is its last `seq`.

use linewatch_core::delivery::QueuedEvent;
use linewatch_core::event::Event;
use linewatch_core::time::Timestamp;
use serde_json::Value;
use sha2::{Digest, Sha256};

pub const HEADER_BYTES: usize = 32;

/// With its header, a row of this size fits one 4 KiB page. It is also the most that one damaged bit costs.
const MAX_BYTES: usize = 4000;

/// An event of this size is clipped. A smaller one that does not fit a row has a longer row to itself.
const MAX_EVENT_BYTES: usize = 16_000;

/// What is left of each text in an event that is too large.
const CLIPPED_CHARS: usize = 1000;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Chunk {
    pub first_seq: u64,
    pub last_seq: u64,
    /// The bytes of all the chunks that the store has ever made before this one.
    pub offset: u64,
    /// When its first event happened.
    pub time: Timestamp,
    pub lines: Vec<u8>,
}

impl Chunk {
    /// Packs consecutive events. The first chunk gets `offset`.
    pub fn pack(events: &[Event], mut offset: u64) -> Vec<Self> {
        let mut chunks: Vec<Self> = Vec::new();
        for event in events {
            let line = line_of(event);
            let size = line.len() as u64;
            match chunks.last_mut().filter(|chunk| chunk.lines.len() + line.len() <= MAX_BYTES) {
                Some(chunk) => {
                    chunk.lines.extend_from_slice(&line);
                    chunk.last_seq = event.seq;
                }
                None => {
                    let seq = event.seq;
                    let time = event.what.time;
                    chunks.push(Self { first_seq: seq, last_seq: seq, offset, time, lines: line });
                }
            }
            offset += size;
        }
        chunks
    }

    /// The offset of the chunk that follows.
    pub fn end(&self) -> u64 {
        self.offset + self.lines.len() as u64
    }

    pub fn events(&self) -> impl Iterator<Item = QueuedEvent> {
        let lines = std::str::from_utf8(&self.lines).unwrap_or_default().lines();
        (self.first_seq..).zip(lines).map(|(seq, line)| QueuedEvent { seq, payload: line.as_bytes().into() })
    }

    pub fn to_row(&self) -> Vec<u8> {
        let header = [self.first_seq.to_le_bytes(), self.offset.to_le_bytes(), self.time.unix_ms().to_le_bytes()];
        let body = [header.as_flattened(), &self.lines].concat();
        [&Sha256::digest(&body)[..8], &body].concat()
    }

    /// Gives `None` for a damaged row. redb checks its own checksums only when it opens a file.
    pub fn from_row(last_seq: u64, row: &[u8]) -> Option<Self> {
        let (header, lines) = row.split_first_chunk::<HEADER_BYTES>()?;
        let is_sound = Sha256::digest(&row[8..])[..8] == header[..8];
        is_sound.then(|| Self::from_parts(header, lines)).filter(|chunk| chunk.last_seq == last_seq)
    }

    /// The sound row, of whatever length, that `bytes` begin with.
    pub fn at_start_of(bytes: &[u8]) -> Option<Self> {
        let (header, rest) = bytes.split_first_chunk::<HEADER_BYTES>()?;
        // These are the top bytes of `first_seq` and `offset`. JSON has no zero, so this spares hashing from every event.
        if header[15] != 0 || header[23] != 0 {
            return None;
        }
        let mut hasher = Sha256::new_with_prefix(&header[8..]);
        let mut length = 0;
        for line in rest.split_inclusive(|&byte| byte == b'\n' || byte == 0).take_while(|line| line.ends_with(b"}\n")) {
            hasher.update(line);
            length += line.len();
            if hasher.clone().finalize()[..8] == header[..8] {
                return Some(Self::from_parts(header, &rest[..length]));
            }
        }
        None
    }

    fn from_parts(header: &[u8; HEADER_BYTES], lines: &[u8]) -> Self {
        let (fields, _) = header.as_chunks::<8>();
        let first_seq = u64::from_le_bytes(fields[1]);
        Self {
            first_seq,
            last_seq: first_seq + std::str::from_utf8(lines).unwrap_or_default().matches('\n').count() as u64 - 1,
            offset: u64::from_le_bytes(fields[2]),
            time: Timestamp::from_unix_ms(i64::from_le_bytes(fields[3])),
            lines: lines.to_vec(),
        }
    }
}

/// An event too large for the broker would hold up all that follow it, so a huge text is clipped.
fn line_of(event: &Event) -> Vec<u8> {
    let mut line = serde_json::to_vec(event).unwrap_or_default();
    if line.len() >= MAX_EVENT_BYTES
        && let Ok(Value::Object(mut fields)) = serde_json::to_value(event)
    {
        for field in fields.values_mut() {
            if let Value::String(text) = field {
                *text = text.chars().take(CLIPPED_CHARS).collect();
            }
        }
        line = Value::Object(fields).to_string().into_bytes();
    }
    line.push(b'\n');
    line
}
