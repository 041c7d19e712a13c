//! Finds what is still sound in a damaged outbox. It searches the bytes, so it needs none of the database's structure.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use linewatch_core::time::Timestamp;

use crate::chunk::{Chunk, HEADER_BYTES};
use crate::ledger::Ledger;

/// How much is searched at a time, and how far past that a row may reach.
const WINDOW_BYTES: usize = 1 << 20;
const OVERLAP_BYTES: usize = 64 << 10;

const BLOCK_BYTES: usize = 4096;

/// With more unreadable blocks than this, the disk is failing as a whole and may come back, so nothing is given up.
const MAX_BAD_BLOCKS: u64 = 64;

/// Where a sound row is.
#[derive(Debug, Clone, Copy)]
pub struct Row {
    pub first_seq: u64,
    pub last_seq: u64,
    time: Timestamp,
    position: u64,
    length: usize,
}

#[derive(Default)]
pub struct Salvage {
    file: Option<File>,
    /// In order. Freed pages are searched too, so the first may have been delivered.
    pub rows: Vec<Row>,
    /// Every version of the ledger that was found. They have no checksum.
    pub ledgers: Vec<Ledger>,
    pub bad_blocks: u64,
}

impl Salvage {
    pub fn search(path: &Path) -> io::Result<Self> {
        let file = match File::open(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            opened => opened?,
        };
        let length = file.metadata()?.len();
        let max_bad_blocks = MAX_BAD_BLOCKS.min(length / BLOCK_BYTES as u64 / 2);
        let mut salvage = Self::default();
        for start in (0..length).step_by(WINDOW_BYTES) {
            let mut window = vec![0; (length - start).min((WINDOW_BYTES + OVERLAP_BYTES) as u64) as usize];
            if file.read_exact_at(&mut window, start).is_err() {
                salvage.read_by_blocks(&file, &mut window, start, max_bad_blocks)?;
            }
            salvage.search_window(&window, start);
        }
        // A commit that was cut short leaves rows whose numbers were given again, to later events.
        salvage.rows.sort_by_key(|row| row.first_seq);
        salvage.rows.dedup_by(|next, row| {
            let overlaps = next.first_seq <= row.last_seq;
            if overlaps && (next.time, next.last_seq) > (row.time, row.last_seq) {
                *row = *next;
            }
            overlaps
        });
        salvage.file = Some(file);
        Ok(salvage)
    }

    fn read_by_blocks(&mut self, file: &File, window: &mut [u8], start: u64, max_bad_blocks: u64) -> io::Result<()> {
        for (block, position) in window.chunks_mut(BLOCK_BYTES).zip((start..).step_by(BLOCK_BYTES)) {
            if let Err(error) = file.read_exact_at(block, position).or_else(|_| file.read_exact_at(block, position)) {
                self.bad_blocks += 1;
                if self.bad_blocks > max_bad_blocks {
                    return Err(error);
                }
            }
        }
        Ok(())
    }

    fn search_window(&mut self, window: &[u8], start: u64) {
        let after_a_header = HEADER_BYTES..window.len().min(HEADER_BYTES + WINDOW_BYTES);
        for brace in after_a_header.filter(|&index| window[index] == b'{') {
            if let Some(chunk) = Chunk::at_start_of(&window[brace - HEADER_BYTES..]) {
                self.rows.push(Row {
                    first_seq: chunk.first_seq,
                    last_seq: chunk.last_seq,
                    time: chunk.time,
                    position: start + (brace - HEADER_BYTES) as u64,
                    length: HEADER_BYTES + chunk.lines.len(),
                });
            } else if window[brace..].starts_with(br#"{"format":"#) {
                let mut ledgers = serde_json::Deserializer::from_slice(&window[brace..]).into_iter::<Ledger>();
                self.ledgers.extend(ledgers.next().and_then(Result::ok).filter(Ledger::is_plausible));
            }
        }
    }

    /// The chunk that holds `seq`, or else the first after it.
    pub fn chunk_from(&self, seq: u64) -> io::Result<Option<Chunk>> {
        let Some(file) = &self.file else { return Ok(None) };
        for row in &self.rows[self.rows.partition_point(|row| row.last_seq < seq)..] {
            let mut bytes = vec![0; row.length];
            file.read_exact_at(&mut bytes, row.position)?;
            if let Some(chunk) = Chunk::from_row(row.last_seq, &bytes) {
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }
}
