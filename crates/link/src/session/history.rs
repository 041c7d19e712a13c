//! What the ends of earlier connections say about a broker that gives no reasons. Pure.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use linewatch_core::delivery::LinkProblemKind as Kind;

use super::size_limit::{SMALL_BYTES, SizeLimit};
use crate::client::{Cause, LinkError};
use crate::pacing::{Lane, Pacer};

/// Some brokers deny a topic by disconnecting. This many connections in a row that end on an event count as that.
const MAX_DISCONNECTS_ON_EVENTS: u32 = 3;

/// Mosquitto just hangs up on a client whose id another has taken. This many short connections in a row count as that.
const MAX_HANG_UPS: u32 = 3;

/// Longer than another node with the same id would wait before it connects again.
const SHORT_CONNECTION: Duration = Duration::from_secs(15);

/// How long a broker may hold a message unacknowledged. It doubles for one that may only be slow.
const FIRST_PATIENCE: Duration = Duration::from_secs(8);
const MAX_PATIENCE: Duration = Duration::from_secs(32);

const DUPLICATE_ID: &str = "the broker keeps closing the connection, so another client seems to have this node's id: \
    give each node its own `node.id` and `mqtt.client_id`";

/// How a connection was lost.
pub struct Loss {
    pub error: LinkError,
    pub lasted: Duration,
    /// The messages that it may have ended on, with their sizes.
    pub suspects: Vec<(Lane, usize)>,
    /// The size of the largest message that was unanswered, also behind those.
    pub largest_bytes: usize,
    /// Whether events were on their way, and none had been accepted.
    pub ended_on_events: bool,
}

#[derive(Default)]
pub struct History {
    /// The broker of the present or last connection.
    broker: String,
    size_limits: BTreeMap<(String, Lane), SizeLimit>,
    disconnects_on_events: u32,
    hang_ups: u32,
    /// The connections left for want of an acknowledgement, since an event was last accepted.
    stalls: u32,
    /// The size of the largest message that the last connection may have ended on.
    possible_limit: Option<usize>,
    /// A problem that a new connection does not yet disprove.
    standing: Option<LinkError>,
}

impl History {
    pub fn handle_connected(&mut self, broker: String) {
        self.broker = broker;
    }

    /// A broker that cannot be reached at times has other reasons to hang up.
    pub fn handle_dial_failed(&mut self) {
        self.hang_ups = 0;
    }

    /// Gives the error to report, which may say more than the one that ended the connection.
    pub fn handle_lost(&mut self, loss: Loss, now: Instant) -> LinkError {
        let mut error = loss.error;
        let is_unexplained = matches!(error.cause, Some(Cause::HungUp) | None) && loss.lasted < SHORT_CONNECTION;
        self.possible_limit = Some(loss.largest_bytes).filter(|bytes| is_unexplained && *bytes > SMALL_BYTES);
        match error.cause {
            Some(Cause::Unacknowledged) => self.stalls += 1,
            Some(Cause::TakenOver | Cause::Objection) => {}
            Some(Cause::HungUp) | None => {
                let mut may_be_size = false;
                for (lane, bytes) in loss.suspects {
                    may_be_size |= self.size_limit(lane).handle_lost(bytes, now);
                }
                self.disconnects_on_events += u32::from(loss.ended_on_events && !may_be_size);
                if error.cause.is_none() || may_be_size || loss.lasted >= SHORT_CONNECTION {
                    self.hang_ups = 0;
                } else if !loss.ended_on_events {
                    self.hang_ups += 1;
                }
                if self.hang_ups >= MAX_HANG_UPS && error.kind == Kind::Unreachable {
                    error = LinkError::new(Kind::Refused, DUPLICATE_ID).caused_by(Cause::TakenOver);
                }
            }
        }
        let error = error.at(&self.broker);
        if matches!(error.cause, Some(Cause::Unacknowledged | Cause::TakenOver)) {
            self.standing = Some(error.clone());
        }
        error
    }

    /// The pacer for the next connection.
    pub fn pacer(&self, now: Instant) -> Pacer {
        self.possible_limit.map_or_else(Pacer::default, |bytes| Pacer::one_at_a_time(bytes, now))
    }

    pub fn handle_acknowledged(&mut self) {
        self.standing.take_if(|error| error.cause == Some(Cause::Unacknowledged));
    }

    pub fn handle_events_accepted(&mut self, largest_bytes: usize) {
        self.disconnects_on_events = 0;
        self.stalls = 0;
        self.size_limit(Lane::Event).handle_accepted(largest_bytes);
    }

    /// The present connection has lasted this long.
    pub fn handle_lasted(&mut self, lasted: Duration) {
        if lasted >= SHORT_CONNECTION {
            self.standing.take_if(|error| error.cause == Some(Cause::TakenOver));
        }
    }

    pub fn standing_problem(&self) -> Option<&LinkError> {
        self.standing.as_ref()
    }

    pub fn seems_to_deny_events(&self) -> bool {
        self.disconnects_on_events >= MAX_DISCONNECTS_ON_EVENTS
    }

    pub fn patience(&self) -> Duration {
        FIRST_PATIENCE.saturating_mul(2u32.saturating_pow(self.stalls)).min(MAX_PATIENCE)
    }

    /// Each lane has its own, so that a wrong guess about one does not touch the others.
    pub fn size_limit(&mut self, lane: Lane) -> &mut SizeLimit {
        self.size_limits.entry((self.broker.clone(), lane)).or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pacing::Waiting;

    fn hang_up(history: &mut History, lasted_s: u64, suspects: &[(Lane, usize)]) -> Kind {
        let loss = Loss {
            error: LinkError::new(Kind::Unreachable, "closed").caused_by(Cause::HungUp),
            lasted: Duration::from_secs(lasted_s),
            suspects: suspects.to_vec(),
            largest_bytes: suspects.iter().map(|(_, bytes)| *bytes).max().unwrap_or(0),
            ended_on_events: suspects.iter().any(|(lane, _)| *lane == Lane::Event),
        };
        history.handle_lost(loss, Instant::now()).kind
    }

    #[test]
    fn a_duplicate_id_is_named_until_a_connection_lasts() {
        let mut history = History::default();
        let kinds = [1, 9, 1].map(|lasted_s| hang_up(&mut history, lasted_s, &[]));
        assert_eq!(kinds, [Kind::Unreachable, Kind::Unreachable, Kind::Refused]);
        history.handle_acknowledged();
        history.handle_lasted(Duration::from_secs(10));
        assert!(history.standing_problem().unwrap().message.contains("this node's id"));
        history.handle_lasted(SHORT_CONNECTION);
        assert_eq!(history.standing_problem(), None);
    }

    #[test]
    fn after_a_hang_up_behind_a_large_message_messages_go_singly_until_one_as_large_is_taken() {
        let now = Instant::now();
        let waiting = Waiting { event: false, state: true, live: false };
        for (lost_bytes, goes_singly) in [(300, false), (2000, true)] {
            let mut history = History::default();
            hang_up(&mut history, 0, &[(Lane::State, lost_bytes)]);
            let mut pacer = history.pacer(now);
            for (id, bytes) in [(1, 6), (2, 2000)] {
                pacer.handle_sent(Lane::State, id, bytes, now);
                assert_eq!(pacer.next_lane(waiting, true, now).is_none(), goes_singly);
                pacer.handle_acknowledged(id, now);
            }
            pacer.handle_sent(Lane::State, 3, 6, now);
            assert_eq!(pacer.next_lane(waiting, true, now), Some(Lane::State));
        }
    }

    #[test]
    fn other_reasons_to_hang_up_are_not_taken_for_a_duplicate_id() {
        let [mut seldom, mut restarting, mut denying, mut limited] = [(); 4].map(|()| History::default());
        for _ in 0..3 {
            assert_eq!(hang_up(&mut seldom, 60, &[]), Kind::Unreachable);
            assert_eq!(hang_up(&mut restarting, 1, &[]), Kind::Unreachable);
            restarting.handle_dial_failed();
            assert_eq!(hang_up(&mut denying, 0, &[(Lane::Event, 300)]), Kind::Unreachable);
            assert_eq!(hang_up(&mut limited, 0, &[(Lane::Event, 3000)]), Kind::Unreachable);
        }
        assert!(denying.seems_to_deny_events() && !limited.seems_to_deny_events());
    }
}
