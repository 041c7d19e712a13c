//! The start: finds the newest state that the disk has, whatever happened to it.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use linewatch_core::config::mqtt::OutboxConfig;
use linewatch_core::context::Context;

use super::{Writer, unnumbered_loss};
use crate::copy::{Copies, Snapshot};
use crate::disk::{Disk, Fault};
use crate::ledger::{Ledger, new_epoch};
use crate::periods::Periods;
use crate::queue::Queue;
use crate::{Listeners, recovery};

/// The pauses between attempts to read the outbox.
const RETRY_DELAYS: [Duration; 3] = [Duration::from_millis(100), Duration::from_secs(1), Duration::from_secs(3)];

impl Writer {
    pub fn open(
        folder: &Path,
        limits: OutboxConfig,
        boot_id: &str,
        queue: Arc<Queue>,
        listeners: Listeners,
    ) -> io::Result<Self> {
        let mut writer = Self {
            disk: Disk::new(folder),
            copies: Copies::new(folder),
            limits,
            boot_id: boot_id.to_owned(),
            queue,
            listeners,
            ledger: Ledger::new(),
            totals: Arc::default(),
            durable_totals: Arc::default(),
            durable_periods: Arc::default(),
            periods: Periods::default(),
            context: Context::default(),
            unsaved: Vec::new(),
            unsaved_counters: BTreeSet::new(),
            notices: Vec::new(),
            clock_synchronised: false,
            saved_seq: 0,
            saved_gone: 0,
            copied: None,
            last_commit: Instant::now(),
            accepted: 0,
            offered: 0,
            backlog_bytes: 0,
            archive_retry_at: Instant::now(),
            write_outage: None,
            read_outage: None,
            last_probe: (Instant::now(), false),
            damage: None,
        };
        writer.restore()?;
        if writer.disk.is_marked() {
            let reason = "the service stopped while the disk could not be written, so events in memory may be lost";
            tracing::warn!("{reason}");
            writer.ledger.epoch = new_epoch();
            writer.notices.push(unnumbered_loss(0, reason));
        }
        writer.save();
        writer.publish(Vec::new());
        writer.publish_state();
        Ok(writer)
    }

    fn restore(&mut self) -> io::Result<()> {
        let loaded = self.load_patiently();
        let copy = self.copies.read();
        let copy_generation = copy.as_ref().map_or(0, |copy| copy.ledger.generation);
        match (loaded, copy) {
            (Ok(None), None) => {}
            (Ok(None), Some(copy)) => {
                tracing::warn!("the outbox is missing, so the totals are those of their second copy");
                self.adopt(copy, 0);
                self.ledger.epoch = new_epoch();
                self.ledger.lose_missing(0, self.ledger.last_seq, "the outbox was missing");
            }
            (Ok(Some(stored)), Some(copy)) if recovery::is_copy_better(&stored, &copy) => {
                self.unsaved_counters.extend(stored.totals.keys().chain(copy.totals.keys()).cloned());
                self.adopt(copy, stored.ledger.last_seq);
                let reason = "the service stopped while the disk could not be written";
                self.ledger.lose_missing(self.saved_seq + 1, self.ledger.last_seq, reason);
            }
            (Ok(Some(stored)), _) => {
                let saved_seq = stored.ledger.last_seq;
                self.adopt(stored, saved_seq);
            }
            (Err(fault), copy) => self.restore_from_damage(fault, copy)?,
        }
        self.ledger.generation = self.ledger.generation.max(copy_generation);
        Ok(())
    }

    fn load_patiently(&mut self) -> Result<Option<Snapshot>, Fault> {
        for delay in RETRY_DELAYS {
            match self.disk.load() {
                Err(fault) if fault.is_device_error() => std::thread::sleep(delay),
                loaded => return loaded,
            }
        }
        self.disk.load()
    }

    fn restore_from_damage(&mut self, fault: Fault, copy: Option<Snapshot>) -> io::Result<()> {
        let reason = fault.to_string();
        let salvage = self.disk.search()?;
        if let Fault::Io(error) = fault
            && salvage.bad_blocks == 0
        {
            return Err(error);
        }
        let state = recovery::rebuild(self.disk.read_unverified(), copy, &salvage)?;
        let saved_seq = state.ledger.last_seq;
        self.adopt(state, saved_seq);
        self.go_on_from(salvage, reason);
        Ok(())
    }

    fn adopt(&mut self, Snapshot { ledger, totals }: Snapshot, saved_seq: u64) {
        self.ledger = ledger;
        self.totals = Arc::new(totals);
        self.periods = Periods::resume(self.ledger.periods.clone(), self.ledger.last_seq);
        self.context = self.ledger.context.clone();
        self.queue.restore_context(self.context.clone());
        self.note_durable();
        self.saved_seq = saved_seq;
    }
}
