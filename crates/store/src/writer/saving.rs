//! Writing to a disk that may be full, read-only or failing.
//!
//! While the outbox cannot be written, events are held in memory and still sent. A marker file records that, so that a
//! crash meanwhile begins a new epoch and no pair of `epoch` and `seq` is ever used twice.

use std::time::Instant;

use super::{TICK, Writer};
use crate::disk::{Changes, Fault};
use crate::ledger::new_epoch;
use crate::outage::Outage;

impl Writer {
    /// Writes all that is unsaved. If the outbox does not take it, the second copy may still take the totals.
    pub(super) fn save(&mut self) {
        self.unsaved.retain(|chunk| chunk.last_seq > self.ledger.gone);
        if self.write_outage.is_some() {
            self.copy_totals();
            if !self.prepare_retry() {
                return;
            }
        }
        let written = match self.write() {
            Err(Fault::Corrupt(reason)) => self.salvage(reason).and_then(|()| self.write()),
            written => written,
        };
        if let Err(fault) = written {
            self.note_write_failure(fault);
            self.copy_totals();
        }
    }

    pub(super) fn write(&mut self) -> Result<(), Fault> {
        self.copied = None;
        self.last_commit = Instant::now();
        self.ledger.seal(&self.totals);
        let removable_seq = self.removable_seq();
        self.disk.commit(&Changes {
            removable_seq,
            ledger: &self.ledger,
            saved_seq: self.saved_seq,
            chunks: &self.unsaved,
            totals: &self.totals,
            changed: &self.unsaved_counters,
        })?;
        self.unsaved.clear();
        self.unsaved_counters.clear();
        self.saved_seq = self.ledger.last_seq;
        self.saved_gone = self.ledger.gone;
        self.note_durable();
        self.queue.note_saved();
        self.write_copy();
        if self.disk.is_marked() && self.disk.set_marked(false).is_err() {
            tracing::warn!("cannot remove the outbox's marker, so the next start will begin a new epoch");
        }
        if self.write_outage.take().is_some() {
            tracing::info!("the outbox is on disk again");
        }
        Ok(())
    }

    /// Makes the second copy newer than the outbox, if it is not up to date.
    pub(super) fn copy_totals(&mut self) {
        if self.copied.as_ref() != Some(&self.ledger) {
            self.ledger.seal(&self.totals);
            self.write_copy();
        }
    }

    fn write_copy(&mut self) {
        self.copied = self.copies.write(&self.ledger, &self.totals).ok().map(|()| self.ledger.clone());
        if self.copied.is_some() {
            self.note_durable();
        }
    }

    /// Makes room if it can, and says whether to try the outbox again. A failed commit means reading the whole file
    /// anew, so that is done ever more rarely, and at once when room appears.
    fn prepare_retry(&mut self) -> bool {
        let Some(outage) = &self.write_outage else { return true };
        let is_due = outage.is_retry_due();
        let (probed_at, had_room) = self.last_probe;
        if !is_due && probed_at.elapsed() < TICK {
            return false;
        }
        let has_room = self.disk.has_room();
        self.last_probe = (Instant::now(), has_room);
        // Even removing rows takes new pages. Once the file has nothing that the copy lacks, it can go as a whole.
        let is_spent = self.ledger.gone >= self.saved_seq && self.copied.is_some();
        if outage.fault.is_full() && is_spent && !has_room && self.disk.reclaim() {
            tracing::info!("the disk is full and the outbox has been delivered, so its file is made anew");
            return true;
        }
        if is_due && outage.suggests_bad_blocks() {
            self.salvage_around_bad_blocks();
        }
        is_due || (has_room && !had_room)
    }

    pub(super) fn note_write_failure(&mut self, fault: Fault) {
        if self.write_outage.is_none() {
            tracing::error!("the outbox cannot be written, so events are held in memory: {fault}");
            self.last_probe = (Instant::now(), false);
            if self.disk.set_marked(true).is_err() {
                self.start_new_epoch();
            }
        }
        self.write_outage = Some(Outage::after(self.write_outage.take(), fault));
    }

    /// Moves the events that have not been sent to a new epoch, as the disk can keep no trace of their numbers.
    fn start_new_epoch(&mut self) {
        let old = std::mem::replace(&mut self.ledger.epoch, new_epoch());
        for chunk in &mut self.unsaved {
            chunk.lines = String::from_utf8_lossy(&chunk.lines).replace(&old, &self.ledger.epoch).into_bytes();
        }
    }
}
