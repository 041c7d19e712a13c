//! Decides at a start which state is the newest: the outbox's, the second copy's, or one rebuilt from what is left.
//!
//! Release 0.1.0 keeps no copy, so after a rollback the copy may be older than the outbox. That release does not renew
//! the ledger's seal either, which gives it away.

use std::io;

use linewatch_core::counts::{Totals, follow_rename};
use linewatch_core::event::{Event, EventKind, NewEvent};

use crate::copy::Snapshot;
use crate::ledger::Ledger;
use crate::salvage::Salvage;

/// Whether the copy knows better than an outbox that passed its checks.
pub fn is_copy_better(stored: &Snapshot, copy: &Snapshot) -> bool {
    if stored.ledger.is_sealed_with(&stored.totals) {
        copy.ledger.generation > stored.ledger.generation && copy.ledger.last_seq >= stored.ledger.last_seq
    } else {
        // A page that is damaged while the file is open gets a good checksum from the next commit. On a full disk,
        // the copy is ahead as well.
        copy.ledger.epoch == stored.ledger.epoch && copy.ledger.last_seq >= stored.ledger.last_seq
    }
}

/// The state of a damaged outbox. `unverified` is what it gives when it is read without checks.
pub fn rebuild(unverified: Option<Snapshot>, copy: Option<Snapshot>, salvage: &Salvage) -> io::Result<Snapshot> {
    let mut state = match (unverified, copy) {
        // Only damage changes the ledger and not the totals. The seal does not cover what has been delivered.
        (Some(stored), Some(copy)) if is_copy_better(&stored, &copy) || stored.totals == copy.totals => copy,
        (Some(stored), _) => stored,
        (None, Some(copy)) if !is_outdated(&copy.ledger, salvage) => copy,
        (None, _) => return recount(salvage),
    };
    replay(&mut state, salvage)?;
    Ok(state)
}

/// Whether another release has gone on from the copy, with events that are no longer there. One may have been a reset.
fn is_outdated(copy: &Ledger, salvage: &Salvage) -> bool {
    let mut reached = copy.last_seq;
    for row in &salvage.rows {
        if row.first_seq <= reached + 1 {
            reached = reached.max(row.last_seq);
        }
    }
    // Each test is of two fields, so that damage to one of them does not pass it.
    let went_on = |ledger: &Ledger| ledger.last_seq > reached && ledger.bytes > copy.bytes;
    let is_unrelated = |ledger: &Ledger| ledger.generation == 0 && ledger.epoch != copy.epoch;
    salvage.rows.last().is_some_and(|row| row.last_seq > reached)
        || salvage.ledgers.iter().any(went_on)
        || (!salvage.ledgers.is_empty() && salvage.ledgers.iter().all(is_unrelated))
}

/// With no totals to start from, they are those of the events since the last missing one, which may have been a reset.
fn recount(salvage: &Salvage) -> io::Result<Snapshot> {
    let found = salvage.ledgers.iter().max_by_key(|ledger| (ledger.last_seq, ledger.gone));
    let mut ledger = found.cloned().unwrap_or_else(|| {
        let mut ledger = Ledger::new();
        ledger.gone = salvage.rows.first().map_or(0, |row| row.first_seq - 1);
        ledger
    });
    ledger.last_seq = ledger.last_seq.max(salvage.rows.last().map_or(0, |row| row.last_seq));
    for row in salvage.rows.iter().rev() {
        if row.last_seq == ledger.last_seq {
            ledger.last_seq = row.first_seq - 1;
        }
    }
    let mut state = Snapshot { ledger, totals: Totals::new() };
    replay(&mut state, salvage)?;
    Ok(state)
}

/// Applies the events that are newer than `state`.
fn replay(state: &mut Snapshot, salvage: &Salvage) -> io::Result<()> {
    while let Some(chunk) = salvage.chunk_from(state.ledger.last_seq + 1)? {
        let applied = state.ledger.last_seq;
        for queued in chunk.events().filter(|event| event.seq > applied) {
            // A kind that a later release added changes no counter that this one knows.
            if let Ok(event) = serde_json::from_slice::<Event>(&queued.payload) {
                apply(&mut state.totals, &event.what);
                state.ledger.follow_alarms(&event.what);
            }
        }
        state.ledger.last_seq = chunk.last_seq;
        state.ledger.bytes = state.ledger.bytes.max(chunk.end());
    }
    Ok(())
}

fn apply(totals: &mut Totals, event: &NewEvent) {
    if let Some(key) = event.counter() {
        *totals.entry(key).or_default() += 1;
    } else if event.kind == EventKind::CounterReset {
        totals.retain(|key, _| !key.is_reset_by(event));
    } else {
        follow_rename(totals, event);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outbox_without_a_seal_yields_to_a_copy_unless_it_has_gone_on_from_it() {
        let ledger = Ledger::new();
        let at = |last_seq| {
            let mut snapshot = Snapshot { ledger: ledger.clone(), totals: Totals::new() };
            snapshot.ledger.last_seq = last_seq;
            snapshot
        };
        assert_eq!([99, 100, 150].map(|last_seq| is_copy_better(&at(100), &at(last_seq))), [false, true, true]);
    }
}
