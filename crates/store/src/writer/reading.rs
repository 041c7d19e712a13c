//! Reading the backlog: for the link, for the cap, and out of a damaged file.

use std::time::Instant;

use linewatch_core::event::EventKind;

use super::{Damage, Writer};
use crate::chunk::Chunk;
use crate::disk::Fault;
use crate::ledger::new_epoch;
use crate::outage::Outage;
use crate::salvage::Salvage;

/// The most events held in memory while the disk cannot be written, in bytes.
const MAX_UNSAVED_BYTES: u64 = 8 << 20;

const DAMAGED: &str = "the outbox was corrupt";

impl Writer {
    pub(super) fn chunk_from(&mut self, seq: u64) -> Result<Option<Chunk>, Fault> {
        let on_disk = if seq <= self.saved_seq { self.disk.chunk_from(seq)? } else { None };
        // A commit that failed may have left later rows.
        let on_disk = on_disk.filter(|chunk| chunk.last_seq <= self.saved_seq);
        Ok(on_disk.or_else(|| self.unsaved.iter().find(|chunk| chunk.last_seq >= seq).cloned()))
    }

    /// Drops the oldest chunks until the rest fit, on the disk and in memory.
    pub(super) fn enforce_caps(&mut self) {
        let cap = u64::from(self.limits.max_mb) * 1_000_000;
        // Reading ahead meets the same fault, and deals with it.
        while self.read_outage.is_none()
            && let Ok(Some(oldest)) = self.chunk_from(self.ledger.gone + 1)
            && self.ledger.bytes.saturating_sub(oldest.offset) > cap
        {
            if !self.ledger.has_unreported_gap() {
                tracing::warn!(
                    "the outbox has reached {} MB, so its oldest events are being dropped",
                    self.limits.max_mb
                );
            }
            self.ledger.lose_missing(0, oldest.last_seq, "the outbox was full");
            self.ledger.gone = self.ledger.gone.max(oldest.last_seq);
        }
        if self.write_outage.is_some() {
            let excess = self.unsaved.partition_point(|chunk| self.ledger.bytes - chunk.offset > MAX_UNSAVED_BYTES);
            // What has been read ahead is safe in memory and will be sent, so the loss begins after it.
            let kept = self.unsaved.partition_point(|chunk| chunk.last_seq <= self.offered).min(excess);
            for chunk in self.unsaved.drain(kept..excess) {
                self.ledger.lose(chunk.first_seq, chunk.last_seq, "the disk was full");
            }
        }
    }

    /// Offers the link the oldest events. Those that cannot be read now are tried again later.
    pub(super) fn read_ahead(&mut self) {
        match &self.read_outage {
            Some(outage) if !outage.is_retry_due() => return,
            Some(outage) if outage.suggests_bad_blocks() => self.salvage_around_bad_blocks(),
            _ => {}
        }
        let offered = match self.offer_oldest() {
            Err(Fault::Corrupt(reason)) => self.salvage(reason).and_then(|()| self.offer_oldest()),
            offered => offered,
        };
        let earlier = self.read_outage.take();
        if let Err(fault) = offered {
            tracing::warn!("cannot read the outbox, and will try again: {fault}");
            self.read_outage = Some(Outage::after(earlier, fault));
        }
    }

    fn offer_oldest(&mut self) -> Result<(), Fault> {
        self.offered = self.offered.max(self.ledger.gone);
        while self.queue.make_room(self.ledger.gone)
            && let Some(chunk) = self.chunk_from(self.offered + 1)?
        {
            // Damage can hide a row without any error.
            self.ledger.lose_missing(self.offered + 1, chunk.first_seq - 1, DAMAGED);
            self.queue.offer(chunk.events().filter(|event| event.seq > self.offered).collect(), chunk.time);
            self.offered = chunk.last_seq;
        }
        let oldest = self.chunk_from(self.ledger.gone + 1)?;
        self.backlog_bytes = oldest.map_or(0, |oldest| self.ledger.bytes.saturating_sub(oldest.offset));
        Ok(())
    }

    pub(super) fn salvage(&mut self, reason: String) -> Result<(), Fault> {
        let salvage = self.disk.search().map_err(Fault::Io)?;
        self.go_on_from(salvage, reason);
        Ok(())
    }

    /// Gives up the blocks that cannot be read, if there are a few and the rest can be.
    pub(super) fn salvage_around_bad_blocks(&mut self) {
        if let Some(salvage) = self.disk.search().ok().filter(|salvage| salvage.bad_blocks > 0) {
            self.go_on_from(salvage, "some of its blocks cannot be read".into());
        }
    }

    /// Counts what the damage has cost, and begins a new epoch. The next commit moves the rest to a new file.
    pub(super) fn go_on_from(&mut self, mut salvage: Salvage, reason: String) {
        salvage.rows.retain(|row| row.last_seq > self.ledger.gone && row.last_seq <= self.saved_seq);
        // What has been read ahead is safe in memory.
        let mut next_seq = self.offered + 1;
        for row in &salvage.rows {
            self.ledger.lose_missing(next_seq, row.first_seq - 1, DAMAGED);
            next_seq = next_seq.max(row.last_seq + 1);
        }
        self.ledger.lose_missing(next_seq, self.saved_seq, DAMAGED);
        let name = self.disk.replace_with(salvage);
        tracing::error!("the outbox is corrupt ({reason}); it is set aside as {name}, and what is sound is kept");
        self.ledger.epoch = new_epoch();
        self.notices.push(EventKind::StoreReplaced { set_aside_as: name.clone(), reason: reason.clone() });
        self.damage = Some(Damage { set_aside_as: name, reason, found_at: Instant::now() });
    }
}
