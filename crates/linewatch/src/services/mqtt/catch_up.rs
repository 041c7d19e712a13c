//! Which of the roll-outs that were queued while the node was offline runs next, and when. Pure.

use std::time::Duration;

use linewatch_core::time::Timestamp;
use linewatch_link::commands::{Journal, Queue, Queued};

/// How long a worker may take to start. After that the change may be just what it needs.
const START_ALLOWANCE: Duration = Duration::from_secs(300);
/// How far the node's clock may be behind the sender's.
const CLOCK_ALLOWANCE_MS: i64 = 300_000;

/// What decides whether a queued roll-out can run.
#[derive(Clone, Copy)]
pub struct Circumstances {
    pub now: Timestamp,
    pub uptime: Duration,
    pub is_serving: bool,
    /// A change or a system update is on trial.
    pub is_busy: bool,
}

pub fn next<'a>(queue: &'a Queue, journal: &Journal, node: Circumstances) -> Option<&'a Queued> {
    // A trial compares with what served before it.
    let has_started = node.is_serving || node.uptime > START_ALLOWANCE;
    waiting(queue, journal).filter(|_| has_started && !node.is_busy && !is_clock_behind(queue, node.now))
}

/// Nobody is waiting for these replies, so what a node has missed is an alarm.
pub fn alarm(queue: &Queue, journal: &Journal, now: Timestamp) -> Option<String> {
    let failed = queue.queued.iter().find_map(|queued| Some((&queued.rollout, journal.failure_of(&queued.rollout)?)));
    if let Some((name, error)) = failed {
        return Some(format!("the node has missed the roll-out {name:?}: {error:.500}"));
    }
    let held = waiting(queue, journal).filter(|_| is_clock_behind(queue, now))?;
    Some(format!("the roll-out {:?} waits for the node's clock, which is behind {}", held.rollout, queue.time))
}

fn waiting<'a>(queue: &'a Queue, journal: &Journal) -> Option<&'a Queued> {
    queue.queued.iter().find(|queued| !journal.knows(&queued.id))
}

/// A board that starts in 1970 would take every roll-out for current.
fn is_clock_behind(queue: &Queue, now: Timestamp) -> bool {
    now.unix_ms() + CLOCK_ALLOWANCE_MS < queue.time.unix_ms()
}

#[cfg(test)]
mod tests {
    use linewatch_link::commands::{parse, reply};

    use super::*;

    #[test]
    fn roll_outs_run_in_order_once_the_node_is_ready_and_a_missed_one_is_an_alarm() {
        let now = Timestamp::from_unix_ms(1_700_000_000_000);
        let request = |id: &str, name: &str| {
            let fields = serde_json::json!({"id": id, "rollout": name, "expires": now, "command": "pause"});
            parse(fields.to_string().as_bytes()).unwrap()
        };
        let mut queue = Queue::default();
        queue.push(&request("1", "first"), now).unwrap();
        queue.push(&request("2", "second"), now).unwrap();
        let mut journal = Journal::default();
        let ready = Circumstances { now, uptime: Duration::ZERO, is_serving: true, is_busy: false };
        let in_1970 = Circumstances { now: Timestamp::default(), ..ready };
        for node in [Circumstances { is_serving: false, ..ready }, Circumstances { is_busy: true, ..ready }, in_1970] {
            assert_eq!(next(&queue, &journal, node), None);
        }
        assert!(alarm(&queue, &journal, in_1970.now).unwrap().contains("clock"));
        assert_eq!((next(&queue, &journal, ready).unwrap().id.as_str(), alarm(&queue, &journal, now)), ("1", None));

        journal.begin_request(&request("1", "first"), None);
        journal.finish(&reply(Some("1".into()), Err("no disk".into())));
        assert_eq!(next(&queue, &journal, ready).unwrap().id, "2");
        assert!(alarm(&queue, &journal, now).unwrap().ends_with("\"first\": no disk"));
        journal.begin_request(&request("again", "first"), None);
        journal.finish(&reply(Some("again".into()), Ok("paused".into())));
        assert_eq!(alarm(&queue, &journal, now), None);
    }
}
