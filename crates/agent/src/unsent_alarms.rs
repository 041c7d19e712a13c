//! The services' alarms that have found the agent's queue full.
//!
//! Most services tell of an alarm only when it changes, so one that was dropped would stay wrong.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use linewatch_core::alarm::Alarm;

/// The latest message of each such alarm.
#[derive(Default)]
pub struct UnsentAlarms(Mutex<BTreeMap<Alarm, Option<String>>>);

impl UnsentAlarms {
    /// Offers this alarm and all that wait to `try_send`, and keeps those that it refuses.
    pub fn send(&self, alarm: Alarm, message: Option<String>, mut try_send: impl FnMut(Alarm, Option<String>) -> bool) {
        let mut unsent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        unsent.insert(alarm, message);
        unsent.retain(|alarm, message| !try_send(*alarm, message.clone()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_latest_message_of_a_refused_alarm_goes_once_with_the_next() {
        let alarms = UnsentAlarms::default();
        alarms.send(Alarm::Io, Some("old".into()), |_, _| false);
        alarms.send(Alarm::Io, Some("new".into()), |_, _| false);
        let mut sent = Vec::new();
        for _ in 0..2 {
            alarms.send(Alarm::Watchdog, None, |alarm, message| {
                sent.extend((alarm == Alarm::Io).then_some(message));
                true
            });
        }
        assert_eq!(sent, [Some("new".to_owned())]);
    }
}
