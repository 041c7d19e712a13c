//! Where the store's thread meets its callers: events on their way to the disk, and the oldest on their way from it.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};

use linewatch_core::config::mqtt::OutboxConfig;
use linewatch_core::context::{Context, ContextChanges, ContextError};
use linewatch_core::counts::Totals;
use linewatch_core::delivery::{Outbox, OutboxHealth, QueuedEvent};
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::time::Timestamp;

use crate::{NotDurable, OnDurable, Tick};

/// The most events that wait for a commit.
pub const MAX_INTAKE: usize = 20_000;

/// A batch this large is committed without waiting for its time.
const FULL_BATCH: usize = 2000;

/// How much of the outbox is read ahead for the link.
const READ_AHEAD_BYTES: usize = 1 << 20;

/// A turn of the store's thread takes milliseconds. One that takes this long is waiting for the disk.
const STALL: Duration = Duration::from_secs(3);

/// An event, with how things stood when it was recorded.
pub struct Recorded {
    pub what: NewEvent,
    pub clock_synchronised: bool,
    pub context: Context,
}

/// An event that is to be committed at once or not at all.
pub struct Request {
    pub event: Recorded,
    pub done: OnDurable,
}

/// Events that have not been numbered.
#[derive(Default)]
pub struct Batch {
    pub events: Vec<Recorded>,
    /// How many more did not fit.
    pub lost: u64,
    /// What those add to the counters.
    pub lost_counts: Totals,
}

/// What the store's thread was woken for.
pub struct Work {
    pub batch: Batch,
    /// It comes after the batch.
    pub request: Option<Request>,
    /// The newest event that the broker has accepted.
    pub accepted: u64,
    /// Everything must be committed now.
    pub urgent: bool,
    /// Set when they have changed.
    pub limits: Option<OutboxConfig>,
    pub closing: bool,
    pub tick: Option<Tick>,
    /// No event is left waiting, so a period that has ended has all of its own.
    pub is_intake_empty: bool,
    pub context: Context,
}

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    intake: Batch,
    /// When the oldest event of `intake` was recorded.
    intake_since: Option<Instant>,
    /// The same for the events that the store's thread has taken, and the disk does not have yet.
    unsaved_since: Option<Instant>,
    /// With how many events of `intake` came before it.
    request: Option<(usize, Request)>,
    /// When the store's thread began its present turn, and how many events it took for it.
    turn: Option<(Instant, u64)>,
    /// The oldest committed events, each with about the time when it happened.
    ready: VecDeque<(QueuedEvent, Timestamp)>,
    ready_bytes: usize,
    reader: Option<Waker>,
    accepted: u64,
    /// The events accepted since `health` was last set.
    accepted_since: u64,
    health: OutboxHealth,
    wants_refill: bool,
    new_limits: Option<OutboxConfig>,
    tick: Option<Tick>,
    has_ticked: bool,
    context: Context,
    flushes_asked: u64,
    flushes_begun: u64,
    flushes_done: u64,
    closing: bool,
}

impl State {
    /// Takes the waiting events, up to the request if there is one.
    fn take_batch(&mut self) -> Batch {
        let later = self.request.as_ref().map(|(position, _)| self.intake.events.split_off(*position));
        let batch =
            std::mem::replace(&mut self.intake, Batch { events: later.unwrap_or_default(), ..Batch::default() });
        if !batch.events.is_empty() {
            self.unsaved_since = self.unsaved_since.or(self.intake_since);
        }
        if self.intake.events.is_empty() {
            self.intake_since = None;
        }
        batch
    }

    /// How many events the store's thread holds, if it is waiting for the disk.
    fn stalled_with(&self) -> Option<u64> {
        self.turn.filter(|(began, _)| began.elapsed() >= STALL).map(|(_, events)| events)
    }

    fn discard_through(&mut self, seq: u64) -> u64 {
        let count = self.ready.partition_point(|(event, _)| event.seq <= seq);
        self.ready_bytes -= self.ready.drain(..count).map(|(event, _)| event.payload.len()).sum::<usize>();
        count as u64
    }
}

impl Queue {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn record(&self, mut event: NewEvent, clock_synchronised: bool) {
        let own_context =
            if let EventKind::Inspection(report) = &mut event.kind { report.context.take() } else { None };
        let mut state = self.state();
        state.intake_since.get_or_insert_with(Instant::now);
        let context = own_context.unwrap_or_else(|| state.context.clone());
        let intake = &mut state.intake;
        // These are rare, and losing one would leave the counters wrong for good.
        let rewrites_totals =
            matches!(event.kind, EventKind::CounterReset | EventKind::RuleAdded | EventKind::RuleRenamed { .. });
        if rewrites_totals && intake.events.len() < 2 * MAX_INTAKE {
            intake.lost_counts.retain(|key, _| !key.is_reset_by(&event));
        } else if intake.events.len() >= MAX_INTAKE {
            intake.lost += 1;
            if let Some(key) = event.counter() {
                *intake.lost_counts.entry(key).or_default() += 1;
            }
            return;
        }
        intake.events.push(Recorded { what: event, clock_synchronised, context });
        if matches!(intake.events.len(), 1 | FULL_BATCH) {
            self.changed.notify_all();
        }
    }

    pub fn tick(&self, tick: Tick) {
        let mut state = self.state();
        state.tick = Some(tick);
        // Until the first has been handled, the periods that are published are those of the last run.
        if !std::mem::replace(&mut state.has_ticked, true) {
            state.wants_refill = true;
            self.changed.notify_all();
        }
    }

    pub fn context(&self) -> Context {
        self.state().context.clone()
    }

    pub fn restore_context(&self, context: Context) {
        self.state().context = context;
    }

    pub fn change_context(&self, changes: &ContextChanges) -> Result<(), ContextError> {
        let mut state = self.state();
        state.context = state.context.with(changes)?;
        Ok(())
    }

    pub fn request(&self, what: NewEvent, clock_synchronised: bool, done: OnDurable) {
        let mut state = self.state();
        let request = Request { event: Recorded { what, clock_synchronised, context: state.context.clone() }, done };
        let refusal = if state.closing {
            NotDurable::Closed
        } else if state.request.is_some() || state.stalled_with().is_some() {
            NotDurable::Busy
        } else {
            state.request = Some((state.intake.events.len(), request));
            return self.changed.notify_all();
        };
        drop(state);
        (request.done)(Err(refusal));
    }

    pub fn oldest_uncommitted(&self) -> Option<Instant> {
        let state = self.state();
        state.unsaved_since.or(state.intake_since)
    }

    /// Notes that the disk has every event that [`Queue::next_work`] has given.
    pub fn note_saved(&self) {
        self.state().unsaved_since = None;
    }

    pub fn flush(&self) {
        let mut state = self.state();
        state.flushes_asked += 1;
        let ticket = state.flushes_asked;
        self.changed.notify_all();
        drop(self.changed.wait_while(state, |state| state.flushes_done < ticket && !state.closing));
    }

    pub fn set_limits(&self, limits: OutboxConfig) {
        self.state().new_limits = Some(limits);
        self.changed.notify_all();
    }

    pub fn close(&self) {
        self.state().closing = true;
        self.changed.notify_all();
    }

    pub fn health(&self) -> OutboxHealth {
        let state = self.state();
        let age_s = |time: Timestamp| (Timestamp::now().unix_ms() - time.unix_ms()).max(0) as f64 / 1000.0;
        let mut health = OutboxHealth {
            depth: state.health.depth.saturating_sub(state.accepted_since),
            oldest_age_s: state.ready.front().map(|(_, time)| age_s(*time)),
            ..state.health.clone()
        };
        if let Some(taken) = state.stalled_with() {
            let waited_s = state.unsaved_since.or(state.intake_since).map(|since| since.elapsed().as_secs_f64());
            health.depth += taken + state.intake.events.len() as u64;
            health.dropped += state.intake.lost;
            health.oldest_age_s = health.oldest_age_s.or(waited_s);
            health.problem =
                Some("the disk does not answer, so events wait in memory and the totals stand still".into());
        }
        health
    }

    /// Waits for work, at most until `deadline`. New events are left waiting until `batch_due`.
    pub fn next_work(&self, batch_due: Instant, deadline: Instant) -> Work {
        let mut state = self.state();
        loop {
            let now = Instant::now();
            let urgent = state.closing || state.request.is_some() || state.flushes_asked > state.flushes_done;
            let waiting = state.intake.events.len();
            let takes_batch = urgent || waiting >= FULL_BATCH || (waiting > 0 && now >= batch_due);
            if takes_batch || state.wants_refill || state.new_limits.is_some() || now >= deadline {
                state.wants_refill = false;
                let batch = if takes_batch { state.take_batch() } else { Batch::default() };
                let request = state.request.take().map(|(_, request)| request);
                // Events may be left behind a request, and a flush or the end must wait for the turn that takes them.
                if request.is_none() {
                    state.flushes_begun = state.flushes_asked;
                }
                let closing = state.closing && request.is_none();
                state.turn = Some((now, batch.events.len() as u64));
                return Work {
                    batch,
                    request,
                    accepted: state.accepted,
                    urgent,
                    limits: state.new_limits.take(),
                    closing,
                    tick: state.tick.take(),
                    is_intake_empty: state.intake.events.is_empty(),
                    context: state.context.clone(),
                };
            }
            let wake = if waiting > 0 { deadline.min(batch_due) } else { deadline };
            state = self.changed.wait_timeout(state, wake - now).unwrap_or_else(PoisonError::into_inner).0;
        }
    }

    /// Forgets the events up to `gone`, and says whether more should be read ahead.
    pub fn make_room(&self, gone: u64) -> bool {
        let mut state = self.state();
        state.discard_through(gone);
        state.ready_bytes < READ_AHEAD_BYTES
    }

    /// Offers committed events to the link.
    pub fn offer(&self, events: Vec<QueuedEvent>, time: Timestamp) {
        let mut state = self.state();
        state.ready_bytes += events.iter().map(|event| event.payload.len()).sum::<usize>();
        state.ready.extend(events.into_iter().map(|event| (event, time)));
        if let Some(reader) = state.reader.take() {
            reader.wake();
        }
    }

    /// Ends a turn of work. `health` takes account of the events up to `gone`.
    pub fn finish_work(&self, health: OutboxHealth, gone: u64) {
        let mut state = self.state();
        state.turn = None;
        state.health = health;
        state.accepted_since = state.accepted.saturating_sub(gone);
        if state.flushes_done < state.flushes_begun {
            state.flushes_done = state.flushes_begun;
            self.changed.notify_all();
        }
    }
}

impl Outbox for Queue {
    fn poll_after(&self, seq: u64, context: &mut task::Context<'_>) -> Poll<QueuedEvent> {
        let mut state = self.state();
        match state.ready.get(state.ready.partition_point(|(event, _)| event.seq <= seq)) {
            Some((event, _)) => Poll::Ready(event.clone()),
            None => {
                state.reader = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }

    fn accept(&self, seq: u64) {
        let mut state = self.state();
        let was_half_full = state.ready_bytes >= READ_AHEAD_BYTES / 2;
        state.accepted = state.accepted.max(seq);
        state.accepted_since += state.discard_through(seq);
        if state.ready.is_empty() || (was_half_full && state.ready_bytes < READ_AHEAD_BYTES / 2) {
            state.wants_refill = true;
            self.changed.notify_all();
        }
    }
}
