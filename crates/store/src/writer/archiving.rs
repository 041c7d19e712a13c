//! Hands the history its events from the outbox itself, so that neither a crash nor a slow history loses any.

use std::time::{Duration, Instant};

use super::Writer;
use crate::disk::Fault;

/// The most delivered events that the outbox keeps for a history that is not taking them.
const MAX_KEPT: u64 = 100_000;
/// About 2 MB, so that a history that has much to catch up on delays no commit.
const MAX_CHUNKS_PER_TURN: usize = 512;
const RETRY_DELAY: Duration = Duration::from_secs(5);

impl Writer {
    /// The newest event that neither the link nor the history needs any more.
    pub(super) fn removable_seq(&self) -> u64 {
        let gone = self.ledger.gone;
        let archive = self.listeners.archive.as_ref();
        archive.map_or(gone, |archive| archive.saved_seq().clamp(gone.saturating_sub(MAX_KEPT), gone))
    }

    pub(super) fn feed_archive(&mut self) {
        if self.read_outage.is_some() || Instant::now() < self.archive_retry_at {
            return;
        }
        let offered = match self.offer_to_archive() {
            Err(Fault::Corrupt(reason)) => self.salvage(reason),
            offered => offered,
        };
        if let Err(fault) = offered {
            tracing::warn!("cannot read the outbox for the history, and will try again: {fault}");
            self.archive_retry_at = Instant::now() + RETRY_DELAY;
        }
    }

    fn offer_to_archive(&mut self) -> Result<(), Fault> {
        let Some(archive) = self.listeners.archive.clone() else { return Ok(()) };
        for _ in 0..MAX_CHUNKS_PER_TURN {
            let wanted = archive.next_wanted(&self.ledger.epoch, self.ledger.last_seq);
            let Some(wanted) = wanted.filter(|wanted| *wanted <= self.ledger.last_seq) else { break };
            let Some(chunk) = self.chunk_from(wanted)? else { break };
            archive.offer(wanted, chunk.events().filter(|event| event.seq >= wanted).collect());
        }
        Ok(())
    }
}
