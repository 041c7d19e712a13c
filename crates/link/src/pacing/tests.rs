//! The pacer on a simulated link with endless buffers, beside a node that always has more to say.

use super::*;

const EVENT_BYTES: usize = 300;
const HEALTH_BYTES: usize = 2500;
const DETECTIONS_BYTES: usize = 1200;
const STEP_MS: u64 = 10;

#[derive(Debug, Clone, Copy)]
struct Network {
    bytes_per_s: f64,
    round_trip_s: f64,
    receive_max: usize,
}

impl Network {
    /// What it could carry if nothing else were sent.
    fn events_per_s(self) -> f64 {
        let wire_s = EVENT_BYTES as f64 / self.bytes_per_s;
        f64::min(wire_s.recip(), self.receive_max as f64 / (wire_s + self.round_trip_s))
    }
}

enum Reply {
    Ack(u16, Lane),
    Pong(u64),
}

#[derive(Debug, Default)]
struct Outcome {
    events_left: f64,
    health: u64,
    detections: u64,
}

/// Health comes every second, detections 25 times a second, and events in two batches a second.
fn simulate(network_at: impl Fn(f64) -> Network, events_per_s: f64, backlog: f64, seconds: u64) -> Outcome {
    let start = Instant::now();
    let mut pacer = Pacer::default();
    let mut outcome = Outcome { events_left: backlog, ..Outcome::default() };
    let mut waiting = Waiting { event: false, state: false, live: false };
    let mut replies = VecDeque::new();
    let mut in_flight = 0;
    let mut events_in_flight = 0.0;
    let mut packets = 0;
    let mut wire_free_s = 0.0;
    for ms in (0..seconds * 1000).step_by(STEP_MS as usize) {
        let time_s = ms as f64 / 1000.0;
        let now = start + Duration::from_millis(ms);
        let network = network_at(time_s);
        let mut transmit = |bytes: usize| {
            wire_free_s = time_s.max(wire_free_s) + bytes as f64 / network.bytes_per_s;
            wire_free_s + network.round_trip_s
        };
        if ms % 500 == 0 {
            outcome.events_left += events_per_s / 2.0;
        }
        if ms == 0 {
            // A connection begins with `online`.
            pacer.handle_sent(Lane::State, 0, 6, now);
            in_flight += 1;
            replies.push_back((transmit(6), Reply::Ack(0, Lane::State)));
        }
        waiting.state |= ms % 1000 == 0;
        waiting.live |= ms % 40 == 0;
        while let Some((_, reply)) = replies.pop_front_if(|(due_s, _)| *due_s <= time_s) {
            match reply {
                Reply::Ack(id, lane) => {
                    pacer.handle_acknowledged(id, now);
                    in_flight -= 1;
                    if lane == Lane::Event {
                        outcome.events_left -= 1.0;
                        events_in_flight -= 1.0;
                    }
                }
                Reply::Pong(number) => _ = pacer.handle_pong(number, now),
            }
        }
        loop {
            waiting.event = outcome.events_left - events_in_flight >= 1.0;
            let Some(lane) = pacer.next_lane(waiting, in_flight < network.receive_max, now) else { break };
            let bytes = match lane {
                Lane::Event => {
                    events_in_flight += 1.0;
                    EVENT_BYTES
                }
                Lane::State => {
                    waiting.state = false;
                    outcome.health += 1;
                    HEALTH_BYTES
                }
                Lane::Live => {
                    waiting.live = false;
                    outcome.detections += 1;
                    DETECTIONS_BYTES
                }
            };
            packets += 1;
            pacer.handle_sent(lane, packets as u16, bytes, now);
            let due_s = transmit(bytes);
            if lane != Lane::Live {
                in_flight += 1;
                replies.push_back((due_s, Reply::Ack(packets as u16, lane)));
            }
        }
        if pacer.wants_ping(now) {
            packets += 1;
            pacer.handle_pinged(packets, now);
            replies.push_back((transmit(2), Reply::Pong(packets)));
        }
        assert!(!pacer.is_ack_overdue(Duration::from_secs(8), now), "{network:?} at {time_s} s");
    }
    outcome
}

#[test]
fn a_backlog_drains_on_any_link_that_can_carry_the_events_alone() {
    for bytes_per_s in [300.0, 1200.0, 8000.0, 50_000.0] {
        for round_trip_s in [0.05, 0.6, 2.0] {
            for receive_max in [1, 5, 200] {
                let network = Network { bytes_per_s, round_trip_s, receive_max };
                let events_per_s = 0.8 * network.events_per_s();
                let outcome = simulate(|_| network, events_per_s, 30.0 * events_per_s, 400);
                // What is left is on its way, at worst behind a message of each other kind.
                let delay_s = 1.5 + 3.0 * round_trip_s + 2.0 * (HEALTH_BYTES + DETECTIONS_BYTES) as f64 / bytes_per_s;
                assert!(outcome.events_left <= 1.0 + delay_s * events_per_s, "{network:?}: {outcome:?}");
                assert!(outcome.health >= 2, "{network:?}: {outcome:?}");
            }
        }
    }
}

#[test]
fn detections_give_way_before_health_and_nothing_does_on_a_wide_link() {
    let run =
        |bytes_per_s, round_trip_s| simulate(|_| Network { bytes_per_s, round_trip_s, receive_max: 20 }, 3.0, 0.0, 100);
    for wide in [run(1e6, 0.001), run(1e6, 0.6)] {
        assert!(wide.health == 100 && wide.detections >= 2400, "{wide:?}");
    }
    let thin = run(8000.0, 0.05);
    assert!(thin.health >= 95 && (100..500).contains(&thin.detections), "{thin:?}");
    let thinner = run(2000.0, 0.05);
    assert!((10..60).contains(&thinner.health) && thinner.detections < thinner.health, "{thinner:?}");
}

#[test]
fn events_keep_up_when_the_link_changes_under_them() {
    let wide = Network { bytes_per_s: 1e6, round_trip_s: 0.001, receive_max: 200 };
    for later in [Network { bytes_per_s: 4000.0, ..wide }, Network { round_trip_s: 1.5, ..wide }] {
        let outcome = simulate(|time_s| if time_s < 10.0 { wide } else { later }, 10.0, 0.0, 60);
        assert!(outcome.events_left <= 30.0, "{later:?}: {outcome:?}");
    }
}

#[test]
fn an_acknowledgement_is_overdue_only_once_the_broker_has_read_the_message() {
    let start = Instant::now();
    let at = |seconds| start + Duration::from_secs(seconds);
    let patience = Duration::from_secs(8);
    let mut pacer = Pacer::default();
    pacer.handle_sent(Lane::Event, 1, EVENT_BYTES, at(0));
    pacer.handle_sent(Lane::Event, 2, EVENT_BYTES, at(0));
    assert!(!pacer.wants_ping(at(1)) && pacer.wants_ping(at(2)));
    pacer.handle_acknowledged(2, at(1));
    pacer.handle_pinged(1, at(2));
    assert!(!pacer.is_ack_overdue(patience, at(60)));
    pacer.handle_pong(1, at(60));
    assert!(!pacer.is_ack_overdue(patience, at(67)) && pacer.is_ack_overdue(patience, at(68)));
    pacer.handle_acknowledged(1, at(68));
    assert!(!pacer.is_ack_overdue(patience, at(1000)));
}
