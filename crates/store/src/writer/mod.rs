//! The store's thread: numbers events, commits them, enforces the cap and survives the disk's faults.

mod archiving;
mod numbering;
mod opening;
mod reading;
mod saving;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use linewatch_core::alarm::RaisedAlarm;
use linewatch_core::config::mqtt::OutboxConfig;
use linewatch_core::context::Context;
use linewatch_core::counts::{CounterKey, Totals};
use linewatch_core::delivery::OutboxHealth;
use linewatch_core::event::{Event, EventKind};

use crate::chunk::Chunk;
use crate::copy::Copies;
use crate::disk::Disk;
use crate::ledger::Ledger;
use crate::outage::Outage;
use crate::periods::{OpenPeriods, Periods};
use crate::queue::{Batch, Queue, Recorded, Request, Work};
use crate::{Commit, Listeners, NotDurable};

/// How long the removal of accepted events waits to share a commit. A crash sends them again.
const REMOVAL_DELAY: Duration = Duration::from_secs(5);

/// How long after a commit a new context waits to share another. A PLC may change it many times a second.
const CONTEXT_DELAY: Duration = Duration::from_secs(30);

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
    listeners: Listeners,
    ledger: Ledger,
    totals: Arc<Totals>,
    /// The totals that a restart would find. No others are published, so none that was seen can fall.
    durable_totals: Arc<Totals>,
    durable_periods: Arc<OpenPeriods>,
    /// These two change between commits, and go into the ledger only with one.
    periods: Periods,
    context: Context,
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
    archive_retry_at: Instant,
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
            let Work { batch, request, accepted, urgent, limits, closing, tick, is_intake_empty, context } =
                self.queue.next_work(batch_due, Instant::now() + TICK);
            if let Some(limits) = limits {
                self.limits = limits;
                batch_due = Instant::now();
            }
            self.context = context;
            if let Some(tick) = tick {
                self.periods.handle_tick(tick);
            }
            let closes_periods = is_intake_empty && self.periods.is_closing_due();
            self.ledger.accept(accepted);
            // A gap is reported once the broker takes events again, so one outage makes one report.
            let reports_gaps = std::mem::replace(&mut self.accepted, accepted) < accepted || self.is_all_gone();
            if !batch.events.is_empty()
                || !self.notices.is_empty()
                || closes_periods
                || (reports_gaps && self.ledger.has_unreported_gap())
            {
                batch_due = Instant::now() + Duration::from_millis(self.limits.commit_interval_ms.into());
                self.commit(batch, reports_gaps, closes_periods);
            } else if self.is_ledger_outdated(closing) {
                self.update_ledger();
                self.save_and_publish(Vec::new());
            } else if self.write_outage.is_some()
                || (self.ledger.gone > self.saved_gone && (urgent || self.last_commit.elapsed() >= REMOVAL_DELAY))
            {
                self.save_and_publish(Vec::new());
            }
            if let Some(Request { event, done }) = request {
                done(self.commit_or_refuse(event));
            }
            if closing {
                self.save_before_closing();
                return self.feed_archive();
            }
            self.publish_state();
        }
    }

    fn is_all_gone(&self) -> bool {
        self.ledger.gone == self.ledger.last_seq
    }

    /// Whether the periods or the context have changed enough for a commit of their own.
    fn is_ledger_outdated(&self, closing: bool) -> bool {
        let is_context_due = closing || self.last_commit.elapsed() >= CONTEXT_DELAY;
        (is_context_due && self.context != self.ledger.context)
            || (closing && self.periods.state != self.ledger.periods)
            || !self.periods.state.has_the_bounds_of(&self.ledger.periods)
    }

    fn save_before_closing(&mut self) {
        // No later batch will carry the report of what the last one lost.
        if !self.notices.is_empty() {
            self.commit(Batch::default(), false, false);
        }
        if let Some(outage) = &mut self.write_outage {
            outage.retry_now();
            self.save();
        }
    }

    fn commit(&mut self, batch: Batch, reports_gaps: bool, closes_periods: bool) {
        let mut own = if reports_gaps { self.ledger.report_gaps() } else { Vec::new() };
        own.append(&mut self.notices);
        let events = self.number(own, batch, closes_periods);
        self.enforce_caps();
        self.save_and_publish(events);
    }

    fn save_and_publish(&mut self, events: Vec<Event>) {
        let totals = self.durable_totals.clone();
        let periods = self.durable_periods.clone();
        self.save();
        if !events.is_empty() || totals != self.durable_totals || periods != self.durable_periods {
            self.publish(events);
        }
    }

    fn publish(&self, events: Vec<Event>) {
        let totals = self.durable_totals.clone();
        (self.listeners.on_commit)(Commit { events, totals, periods: self.durable_periods.clone() });
    }

    /// Notes that a restart would find the ledger and the totals as they are now.
    fn note_durable(&mut self) {
        self.durable_totals = self.totals.clone();
        self.durable_periods = Arc::new(self.ledger.periods.current());
    }

    /// Commits one event by itself. If the disk does not take it, it never happened.
    fn commit_or_refuse(&mut self, event: Recorded) -> Result<(), NotDurable> {
        if let Some(outage) = &self.write_outage {
            return Err(NotDurable::Failing(outage.fault.to_string()));
        }
        let mut ledger = self.ledger.clone();
        let totals = self.totals.clone();
        let periods = self.periods.clone();
        let events = self.number(Vec::new(), Batch { events: vec![event], ..Batch::default() }, false);
        let Err(fault) = self.write() else {
            self.publish(events);
            return Ok(());
        };
        // The failed commit may yet be on the disk, so the copy must overrule it.
        ledger.generation = self.ledger.generation;
        self.ledger = ledger;
        self.totals = totals;
        self.periods = periods;
        self.unsaved.clear();
        let refusal = NotDurable::Failing(fault.to_string());
        self.note_write_failure(fault);
        self.copy_totals();
        Err(refusal)
    }

    fn publish_state(&mut self) {
        self.read_ahead();
        self.feed_archive();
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
