//! Gives events their numbers, and applies them to the totals.

use std::sync::Arc;

use linewatch_core::counts::{CounterKey, follow_rename};
use linewatch_core::event::{Event, EventKind, NewEvent};
use linewatch_core::period::TotalsByRule;

use super::{Writer, unnumbered_loss};
use crate::chunk::Chunk;
use crate::queue::{Batch, Recorded};

impl Writer {
    /// Numbers the store's own events, then the batch, then the periods that close, and packs them all.
    pub(super) fn number(&mut self, own: Vec<EventKind>, batch: Batch, closes_periods: bool) -> Vec<Event> {
        self.clock_synchronised = batch.events.last().map_or(self.clock_synchronised, |last| last.clock_synchronised);
        if batch.lost > 0 {
            self.ledger.dropped += batch.lost;
            self.notices.push(unnumbered_loss(batch.lost, "events came faster than the disk could take them"));
        }
        let mut events: Vec<Event> = own.into_iter().map(|kind| self.number_own(NewEvent::now(kind))).collect();
        events.extend(batch.events.into_iter().map(|recorded| self.number_one(recorded)));
        for (key, count) in batch.lost_counts {
            self.periods.count(&key, count);
            self.raise(key, count);
        }
        if closes_periods {
            for (what, totals) in self.periods.close() {
                events.push(Event { totals: Some(totals), ..self.number_own(what) });
            }
        }
        self.update_ledger();
        let chunks = Chunk::pack(&events, self.ledger.bytes);
        self.ledger.bytes = chunks.last().map_or(self.ledger.bytes, Chunk::end);
        self.unsaved.extend(chunks);
        events
    }

    pub(super) fn update_ledger(&mut self) {
        self.periods.state.last_seq = self.ledger.last_seq;
        self.ledger.periods = self.periods.state.clone();
        self.ledger.context = self.context.clone();
    }

    fn number_own(&mut self, what: NewEvent) -> Event {
        self.number_one(Recorded { what, clock_synchronised: self.clock_synchronised, context: self.context.clone() })
    }

    fn number_one(&mut self, Recorded { what, clock_synchronised, context }: Recorded) -> Event {
        if let Some(key) = what.counter() {
            self.raise(key, 1);
        }
        let totals = (what.kind == EventKind::CounterReset).then(|| self.reset(&what));
        if matches!(what.kind, EventKind::RuleRenamed { .. }) {
            self.unsaved_counters.extend(follow_rename(Arc::make_mut(&mut self.totals), &what));
        }
        let counted_at = self.periods.handle_event(&what);
        self.ledger.follow_alarms(&what);
        self.ledger.last_seq += 1;
        let event = Event::new(&self.ledger.epoch, self.ledger.last_seq, &self.boot_id, clock_synchronised, what);
        Event { totals, counted_at, context, ..event }
    }

    fn raise(&mut self, key: CounterKey, count: u64) {
        *Arc::make_mut(&mut self.totals).entry(key.clone()).or_default() += count;
        self.unsaved_counters.insert(key);
    }

    /// Clears the lifetime totals that `event` names, and gives them. An hour or a shift keeps what it has.
    fn reset(&mut self, event: &NewEvent) -> TotalsByRule {
        let mut cleared = TotalsByRule::new();
        for (key, count) in Arc::make_mut(&mut self.totals).extract_if(.., |key, _| key.is_reset_by(event)) {
            cleared.entry(key.rule_name().to_owned()).or_default().add(&key, None, count);
            self.unsaved_counters.insert(key);
        }
        cleared
    }
}
