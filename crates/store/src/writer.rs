//! The store's thread: numbers events, commits them, enforces the cap and survives the disk's faults.
//!
//! While the disk cannot be written, events are held in memory and still sent. A marker file records that, so that a
//! crash meanwhile begins a new epoch and no pair of `epoch` and `seq` is ever used twice.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use linewatch_core::config::mqtt::OutboxConfig;
use linewatch_core::counts::{CounterKey, Totals};
use linewatch_core::delivery::OutboxHealth;
use linewatch_core::event::{Event, EventKind, NewEvent};

use crate::OnCommit;
use crate::chunk::Chunk;
use crate::disk::{Changes, Disk, Fault};
use crate::ledger::{Ledger, new_epoch};
use crate::queue::{Batch, Queue, Work};

/// How long the removal of accepted events waits for a commit to ride on. A crash sends them again.
const REMOVAL_DELAY: Duration = Duration::from_secs(5);

/// The most events held in memory while the disk cannot be written, in bytes.
const MAX_UNSAVED_BYTES: u64 = 8 << 20;

/// The longest wait between two attempts to write to a disk that has failed.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(60);

const TICK: Duration = Duration::from_secs(1);

/// A disk that cannot be written.
struct Outage {
    cause: String,
    retry_at: Instant,
    retry_delay: Duration,
}

pub struct Writer {
    disk: Disk,
    limits: OutboxConfig,
    boot_id: String,
    queue: Arc<Queue>,
    on_commit: OnCommit,
    ledger: Ledger,
    totals: Arc<Totals>,
    /// The chunks and counters that the disk does not have yet.
    unsaved: Vec<Chunk>,
    unsaved_counters: BTreeSet<CounterKey>,
    /// The store's own events, for the next batch.
    notices: Vec<EventKind>,
    /// The state of the clock, as the newest event had it.
    clock_synchronised: bool,
    saved_gone: u64,
    last_commit: Instant,
    accepted: u64,
    /// The newest event that has been offered to the link.
    offered: u64,
    outage: Option<Outage>,
    set_aside: Option<String>,
}

impl Writer {
    pub fn open(
        folder: &Path,
        limits: OutboxConfig,
        boot_id: &str,
        queue: Arc<Queue>,
        on_commit: OnCommit,
    ) -> Result<Self, String> {
        let mut writer = Self {
            disk: Disk::new(folder),
            limits,
            boot_id: boot_id.to_owned(),
            queue,
            on_commit,
            ledger: Ledger::new(),
            totals: Arc::default(),
            unsaved: Vec::new(),
            unsaved_counters: BTreeSet::new(),
            notices: Vec::new(),
            clock_synchronised: false,
            saved_gone: 0,
            last_commit: Instant::now(),
            accepted: 0,
            offered: 0,
            outage: None,
            set_aside: None,
        };
        match writer.disk.load() {
            Ok(Some((ledger, totals))) => {
                writer.ledger = ledger;
                writer.totals = Arc::new(totals);
            }
            Ok(None) => {}
            Err(Fault::Corrupt(reason)) => writer.replace_file(reason),
            Err(Fault::Io(error)) => return Err(error.to_string()),
        }
        if writer.disk.is_marked() {
            let reason = "the service stopped while the disk was full, so events and counts held in memory may be lost";
            tracing::warn!("{reason}");
            writer.ledger.epoch = new_epoch();
            writer.notices.push(unnumbered_loss(0, reason));
        }
        writer.save();
        (writer.on_commit)(Vec::new(), writer.totals.clone());
        writer.publish_state();
        Ok(writer)
    }

    pub fn run(mut self) {
        let mut batch_due = Instant::now();
        loop {
            let Work { batch, accepted, urgent, limits, closing } =
                self.queue.next_work(batch_due, Instant::now() + TICK);
            if let Some(limits) = limits {
                self.limits = limits;
                batch_due = Instant::now();
            }
            self.ledger.accept(accepted);
            // A gap is reported once the broker takes events again, so one outage makes one report.
            let reports_gaps = std::mem::replace(&mut self.accepted, accepted) < accepted;
            if !batch.events.is_empty()
                || !self.notices.is_empty()
                || (reports_gaps && self.ledger.has_unreported_gap())
            {
                batch_due = Instant::now() + Duration::from_millis(self.limits.commit_interval_ms.into());
                self.commit(batch, reports_gaps);
            } else if self.outage.is_some()
                || (self.ledger.gone > self.saved_gone && (urgent || self.last_commit.elapsed() >= REMOVAL_DELAY))
            {
                self.save();
            }
            if closing {
                return self.save_before_closing();
            }
            self.publish_state();
        }
    }

    fn save_before_closing(&mut self) {
        // No later batch will carry the report of what the last one lost.
        if !self.notices.is_empty() {
            self.commit(Batch::default(), false);
        }
        if let Some(outage) = &mut self.outage {
            outage.retry_at = Instant::now();
            self.save();
        }
    }

    fn commit(&mut self, batch: Batch, reports_gaps: bool) {
        let events = self.number(batch, reports_gaps);
        self.unsaved.extend(Chunk::pack(&events, self.ledger.bytes));
        self.ledger.bytes = self.unsaved.last().map_or(self.ledger.bytes, Chunk::end);
        if let Err(fault) = self.enforce_cap() {
            self.replace_file(fault.to_string());
        }
        self.save();
        (self.on_commit)(events, self.totals.clone());
    }

    /// Numbers the batch, after the store's own events, and applies it to the counters.
    fn number(&mut self, batch: Batch, reports_gaps: bool) -> Vec<Event> {
        self.clock_synchronised = batch.events.last().map_or(self.clock_synchronised, |(_, state)| *state);
        let mut own = if reports_gaps { self.ledger.report_gaps() } else { Vec::new() };
        own.append(&mut self.notices);
        if batch.lost > 0 {
            self.ledger.dropped += batch.lost;
            self.notices.push(unnumbered_loss(batch.lost, "events came faster than the disk could take them"));
        }
        let own = own.into_iter().map(|kind| (NewEvent::now(kind), self.clock_synchronised));
        let totals = Arc::make_mut(&mut self.totals);
        let mut raised = Totals::new();
        let mut events = Vec::new();
        for (what, clock_synchronised) in own.chain(batch.events) {
            if let Some(key) = what.counter() {
                *raised.entry(key).or_default() += 1;
            } else if what.kind == EventKind::CounterReset {
                raised.retain(|key, _| !key.is_reset_by(&what));
                self.unsaved_counters
                    .extend(totals.extract_if(.., |key, _| key.is_reset_by(&what)).map(|(key, _)| key));
            }
            self.ledger.last_seq += 1;
            let epoch = self.ledger.epoch.clone();
            let boot_id = self.boot_id.clone();
            events.push(Event { epoch, seq: self.ledger.last_seq, boot_id, clock_synchronised, what });
        }
        for (key, count) in raised.into_iter().chain(batch.lost_counts) {
            *totals.entry(key.clone()).or_default() += count;
            self.unsaved_counters.insert(key);
        }
        events
    }

    /// Drops the oldest chunks until the rest fit.
    fn enforce_cap(&mut self) -> Result<(), Fault> {
        let cap = u64::from(self.limits.max_mb) * 1_000_000;
        while let Some(oldest) = self.chunk_from(self.ledger.gone + 1)?
            && self.ledger.bytes - oldest.offset > cap
        {
            if !self.ledger.has_unreported_gap() {
                tracing::warn!(
                    "the outbox has reached {} MB, so its oldest events are being dropped",
                    self.limits.max_mb
                );
            }
            self.ledger.lose(oldest.first_seq, oldest.last_seq, "the outbox was full");
            self.ledger.gone = self.ledger.gone.max(oldest.last_seq);
        }
        if self.outage.is_some() {
            let excess = self.unsaved.partition_point(|chunk| self.ledger.bytes - chunk.offset > MAX_UNSAVED_BYTES);
            // What has been read ahead is safe in memory and will be sent, so the loss begins after it.
            let kept = self.unsaved.partition_point(|chunk| chunk.last_seq <= self.offered).min(excess);
            for chunk in self.unsaved.drain(kept..excess) {
                self.ledger.lose(chunk.first_seq, chunk.last_seq, "the disk was full");
            }
        }
        Ok(())
    }

    fn chunk_from(&self, seq: u64) -> Result<Option<Chunk>, Fault> {
        let in_memory = || self.unsaved.iter().find(|chunk| chunk.last_seq >= seq).cloned();
        Ok(self.disk.chunk_from(seq)?.or_else(in_memory))
    }

    /// Writes all that is unsaved, unless the disk has failed and it is too early to try again.
    fn save(&mut self) {
        self.unsaved.retain(|chunk| chunk.last_seq > self.ledger.gone);
        if let Some(outage) = &mut self.outage {
            if Instant::now() < outage.retry_at {
                return;
            }
            outage.retry_at = Instant::now() + TICK;
            if !self.disk.has_room() {
                return;
            }
        }
        let counters = self.unsaved_counters.iter().map(|key| (key, self.totals.get(key).copied().unwrap_or(0)));
        let saved =
            self.disk.commit(&Changes { ledger: &self.ledger, chunks: &self.unsaved, counters: counters.collect() });
        self.last_commit = Instant::now();
        match saved {
            Ok(()) => {
                self.unsaved.clear();
                self.unsaved_counters.clear();
                self.queue.note_saved();
                self.saved_gone = self.ledger.gone;
                if self.disk.is_marked() && self.disk.set_marked(false).is_err() {
                    tracing::warn!("cannot remove the outbox's marker, so the next start will begin a new epoch");
                }
                if self.outage.take().is_some() {
                    tracing::info!("the outbox is on disk again");
                }
            }
            Err(fault) => self.handle_write_failure(fault),
        }
    }

    fn handle_write_failure(&mut self, fault: Fault) {
        let cause = format!("the outbox cannot be written, so events and counts are held in memory: {fault}");
        let first_failure = self.outage.is_none();
        let retry_delay = self.outage.take().map_or(TICK, |outage| (outage.retry_delay * 2).min(MAX_RETRY_DELAY));
        if first_failure {
            tracing::error!("{cause}");
            if self.disk.set_marked(true).is_err() {
                self.start_new_epoch();
            }
        }
        self.outage = Some(Outage { cause, retry_at: Instant::now() + retry_delay, retry_delay });
        let readable = if let Fault::Io(_) = fault { self.disk.load().map(drop) } else { Err(fault) };
        if let Err(fault) = readable {
            self.replace_file(fault.to_string());
        }
    }

    /// Moves the events that have not been sent to a new epoch, as the disk can keep no trace of their numbers.
    fn start_new_epoch(&mut self) {
        let old = std::mem::replace(&mut self.ledger.epoch, new_epoch());
        for chunk in &mut self.unsaved {
            chunk.lines = String::from_utf8_lossy(&chunk.lines).replace(&old, &self.ledger.epoch).into_bytes();
        }
    }

    /// Sets a corrupt file aside and begins a new epoch. The counters survive if they had been read.
    fn replace_file(&mut self, reason: String) {
        let name = self.disk.set_aside().unwrap_or_else(|error| format!("(it could not be renamed: {error})"));
        tracing::error!("the outbox is corrupt ({reason}); it is set aside as {name}, and a new epoch begins");
        let first_seq = self.offered.max(self.ledger.gone) + 1;
        let last_on_disk = self.unsaved.first().map_or(self.ledger.last_seq, |chunk| chunk.first_seq - 1);
        self.ledger.lose(first_seq, last_on_disk, "the outbox was corrupt");
        self.ledger.epoch = new_epoch();
        self.unsaved_counters.extend(self.totals.keys().cloned());
        self.notices.push(EventKind::StoreReplaced { set_aside_as: name.clone(), reason });
        self.set_aside = Some(name);
    }

    fn publish_state(&mut self) {
        let bytes = self.read_ahead().unwrap_or_else(|fault| {
            self.replace_file(fault.to_string());
            0
        });
        let health = OutboxHealth {
            epoch: self.ledger.epoch.clone(),
            depth: (self.ledger.last_seq - self.ledger.gone).saturating_sub(self.ledger.holes()),
            bytes,
            oldest_age_s: None,
            dropped: self.ledger.dropped,
            problem: self.outage.as_ref().map(|outage| outage.cause.clone()),
            set_aside: self.set_aside.clone(),
        };
        self.queue.finish_work(health, self.ledger.gone);
    }

    /// Offers the link the oldest events, and gives the size of the backlog.
    fn read_ahead(&mut self) -> Result<u64, Fault> {
        self.offered = self.offered.max(self.ledger.gone);
        while self.queue.make_room(self.ledger.gone)
            && let Some(chunk) = self.chunk_from(self.offered + 1)?
        {
            self.queue.offer(chunk.events().filter(|event| event.seq > self.offered).collect(), chunk.time);
            self.offered = chunk.last_seq;
        }
        Ok(self.chunk_from(self.ledger.gone + 1)?.map_or(0, |oldest| self.ledger.bytes - oldest.offset))
    }
}

fn unnumbered_loss(count: u64, reason: &str) -> EventKind {
    EventKind::EventsLost { first_seq: None, last_seq: None, count, reason: reason.to_owned() }
}
