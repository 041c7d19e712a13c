//! The store's thread: numbers events, commits them, enforces the cap and survives the disk's faults.

mod opening;
mod reading;
mod saving;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use linewatch_core::alarm::RaisedAlarm;
use linewatch_core::config::mqtt::OutboxConfig;
use linewatch_core::counts::{CounterKey, Totals};
use linewatch_core::delivery::OutboxHealth;
use linewatch_core::event::{Event, EventKind, NewEvent};

use crate::chunk::Chunk;
use crate::copy::Copies;
use crate::disk::Disk;
use crate::ledger::Ledger;
use crate::outage::Outage;
use crate::queue::{Batch, Queue, Request, Work};
use crate::{NotDurable, OnCommit};

/// How long the removal of accepted events waits for a commit to ride on. A crash sends them again.
const REMOVAL_DELAY: Duration = Duration::from_secs(5);

/// How long damage that has been mended stays a problem, so that whoever polls health sees it.
const DAMAGE_SHOWN_FOR: Duration = Duration::from_secs(600);

const TICK: Duration = Duration::from_secs(1);

/// The latest damage that was found.
struct Damage {
    set_aside_as: String,
    reason: String,
    found_at: Instant,
}

pub struct Writer {
    disk: Disk,
    copies: Copies,
    limits: OutboxConfig,
    boot_id: String,
    queue: Arc<Queue>,
    on_commit: OnCommit,
    ledger: Ledger,
    totals: Arc<Totals>,
    /// The totals that a restart would find. No others are published, so none that was seen can fall.
    durable_totals: Arc<Totals>,
    /// The chunks and counters that the outbox does not have yet.
    unsaved: Vec<Chunk>,
    unsaved_counters: BTreeSet<CounterKey>,
    /// The store's own events, for the next batch.
    notices: Vec<EventKind>,
    /// The state of the clock, as the newest event had it.
    clock_synchronised: bool,
    /// The ledger's `last_seq` and `gone`, as the outbox has them.
    saved_seq: u64,
    saved_gone: u64,
    /// The ledger as the second copy has it, unless the outbox may have a later one.
    copied: Option<Ledger>,
    last_commit: Instant,
    accepted: u64,
    /// The newest event that has been offered to the link.
    offered: u64,
    backlog_bytes: u64,
    write_outage: Option<Outage>,
    read_outage: Option<Outage>,
    /// When the failing disk was last asked for room, and whether it had any.
    last_probe: (Instant, bool),
    damage: Option<Damage>,
}

impl Writer {
    pub fn raised_alarms(&self) -> BTreeMap<String, RaisedAlarm> {
        self.ledger.alarms.clone()
    }

    pub fn run(mut self) {
        let mut batch_due = Instant::now();
        loop {
            let Work { batch, request, accepted, urgent, limits, closing } =
                self.queue.next_work(batch_due, Instant::now() + TICK);
            if let Some(limits) = limits {
                self.limits = limits;
                batch_due = Instant::now();
            }
            self.ledger.accept(accepted);
            // A gap is reported once the broker takes events again, so one outage makes one report.
            let reports_gaps = std::mem::replace(&mut self.accepted, accepted) < accepted || self.is_all_gone();
            if !batch.events.is_empty()
                || !self.notices.is_empty()
                || (reports_gaps && self.ledger.has_unreported_gap())
            {
                batch_due = Instant::now() + Duration::from_millis(self.limits.commit_interval_ms.into());
                self.commit(batch, reports_gaps);
            } else if self.write_outage.is_some()
                || (self.ledger.gone > self.saved_gone && (urgent || self.last_commit.elapsed() >= REMOVAL_DELAY))
            {
                self.save_and_publish(Vec::new());
            }
            if let Some(Request { event, done }) = request {
                done(self.commit_or_refuse(event));
            }
            if closing {
                return self.save_before_closing();
            }
            self.publish_state();
        }
    }

    fn is_all_gone(&self) -> bool {
        self.ledger.gone == self.ledger.last_seq
    }

    fn save_before_closing(&mut self) {
        // No later batch will carry the report of what the last one lost.
        if !self.notices.is_empty() {
            self.commit(Batch::default(), false);
        }
        if let Some(outage) = &mut self.write_outage {
            outage.retry_now();
            self.save();
        }
    }

    fn commit(&mut self, batch: Batch, reports_gaps: bool) {
        let mut own = if reports_gaps { self.ledger.report_gaps() } else { Vec::new() };
        own.append(&mut self.notices);
        let events = self.number(own, batch);
        self.enforce_caps();
        self.save_and_publish(events);
    }

    fn save_and_publish(&mut self, events: Vec<Event>) {
        let before = self.durable_totals.clone();
        self.save();
        if !events.is_empty() || before != self.durable_totals {
            (self.on_commit)(events, self.durable_totals.clone());
        }
    }

    /// Commits one event by itself. If the disk does not take it, it never happened.
    fn commit_or_refuse(&mut self, event: (NewEvent, bool)) -> Result<(), NotDurable> {
        if let Some(outage) = &self.write_outage {
            return Err(NotDurable::Failing(outage.fault.to_string()));
        }
        let mut ledger = self.ledger.clone();
        let totals = self.totals.clone();
        let events = self.number(Vec::new(), Batch { events: vec![event], ..Batch::default() });
        let Err(fault) = self.write() else {
            (self.on_commit)(events, self.durable_totals.clone());
            return Ok(());
        };
        // The failed commit may yet be on the disk, so the copy must overrule it.
        ledger.generation = self.ledger.generation;
        self.ledger = ledger;
        self.totals = totals;
        self.unsaved.clear();
        let refusal = NotDurable::Failing(fault.to_string());
        self.note_write_failure(fault);
        self.copy_totals();
        Err(refusal)
    }

    /// Numbers the store's own events and then the batch, applies them to the counters, and packs them.
    fn number(&mut self, own: Vec<EventKind>, batch: Batch) -> Vec<Event> {
        self.clock_synchronised = batch.events.last().map_or(self.clock_synchronised, |(_, state)| *state);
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
            self.ledger.follow_alarms(&what);
            self.ledger.last_seq += 1;
            let epoch = self.ledger.epoch.clone();
            let boot_id = self.boot_id.clone();
            events.push(Event { epoch, seq: self.ledger.last_seq, boot_id, clock_synchronised, what });
        }
        for (key, count) in raised.into_iter().chain(batch.lost_counts) {
            *totals.entry(key.clone()).or_default() += count;
            self.unsaved_counters.insert(key);
        }
        let chunks = Chunk::pack(&events, self.ledger.bytes);
        self.ledger.bytes = chunks.last().map_or(self.ledger.bytes, Chunk::end);
        self.unsaved.extend(chunks);
        events
    }

    fn publish_state(&mut self) {
        self.read_ahead();
        let health = OutboxHealth {
            epoch: self.ledger.epoch.clone(),
            depth: self.ledger.last_seq.saturating_sub(self.ledger.gone + self.ledger.holes()),
            bytes: self.backlog_bytes,
            dropped: self.ledger.dropped,
            problem: self.problem(),
            set_aside: self.damage.as_ref().map(|damage| damage.set_aside_as.clone()),
            ..OutboxHealth::default()
        };
        self.queue.finish_work(health, self.ledger.gone);
    }

    fn problem(&self) -> Option<String> {
        if let Some(Outage { fault, .. }) = &self.write_outage {
            let totals = if self.copied.is_some() { "" } else { ", and the published totals stand still" };
            return Some(format!("the outbox cannot be written, so events are held in memory{totals}: {fault}"));
        }
        if let Some(Outage { fault, failures: 2.., .. }) = &self.read_outage {
            return Some(format!("the outbox cannot be read, so its events wait: {fault}"));
        }
        let Damage { set_aside_as, reason, .. } =
            self.damage.as_ref().filter(|damage| damage.found_at.elapsed() < DAMAGE_SHOWN_FOR)?;
        Some(format!("the outbox was damaged ({reason}); what was sound is kept, and the file is now {set_aside_as}"))
    }
}

fn unnumbered_loss(count: u64, reason: &str) -> EventKind {
    EventKind::EventsLost { first_seq: None, last_seq: None, count, reason: reason.to_owned() }
}
