//! Consecutive events packed into one row, so that a batch costs few pages of flash.
//!
//! A row is a checksum, `first_seq`, `offset` and the time, eight little-endian bytes each, then one line of JSON per
//! event. Its key is its last `seq`.

use linewatch_core::delivery::QueuedEvent;
use linewatch_core::event::Event;
use linewatch_core::time::Timestamp;
use serde_json::Value;
use sha2::{Digest, Sha256};

/// With its header, a row of this size fits one 16 KiB page.
const MAX_BYTES: usize = 16_000;

/// What is left of each text in an event that would not fit a row.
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
        let (checksum, body) = row.split_first_chunk::<8>()?;
        let (first_seq, rest) = body.split_first_chunk()?;
        let (offset, rest) = rest.split_first_chunk()?;
        let (time, lines) = rest.split_first_chunk()?;
        (Sha256::digest(body)[..8] == *checksum).then(|| Self {
            first_seq: u64::from_le_bytes(*first_seq),
            last_seq,
            offset: u64::from_le_bytes(*offset),
            time: Timestamp::from_unix_ms(i64::from_le_bytes(*time)),
            lines: lines.to_vec(),
        })
    }
}

/// An event too large for the broker would hold up all that follow it, so a huge text is clipped.
fn line_of(event: &Event) -> Vec<u8> {
    let mut line = serde_json::to_vec(event).unwrap_or_default();
    if line.len() >= MAX_BYTES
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
