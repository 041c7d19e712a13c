//! Keeps a reading that may hang in a driver away from the caller.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

/// An answer older than this is no longer given.
const FRESH: Duration = Duration::from_secs(3);

/// One thread that takes one kind of reading on request. If it hangs, only that kind goes missing.
#[derive(Debug)]
pub(crate) struct Probe<T> {
    requests: SyncSender<()>,
    answers: Receiver<(Instant, T)>,
    asked: bool,
    latest: Option<(Instant, T)>,
}

impl<T: Clone + Send + 'static> Probe<T> {
    pub fn start(name: &str, mut read: impl FnMut() -> T + Send + 'static) -> Self {
        let (requests, asked) = mpsc::sync_channel(1);
        let (answer, answers) = mpsc::sync_channel(1);
        let stamp = |value| (Instant::now(), value);
        let serve = move || asked.iter().try_for_each(|()| answer.send(stamp(read())).ok());
        // A thread that cannot start is a probe that never answers.
        std::thread::Builder::new().name(name.into()).spawn(serve).ok();
        Self { requests, answers, asked: false, latest: None }
    }

    pub fn ask(&mut self) {
        self.asked = self.asked || self.requests.try_send(()).is_ok();
    }

    /// The newest answer, waiting until `deadline` for one that has been asked for.
    pub fn answer(&mut self, deadline: Instant) -> Option<T> {
        if let Ok(answer) = self.answers.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            (self.latest, self.asked) = (Some(answer), false);
        }
        self.latest.as_ref().filter(|(at, _)| at.elapsed() < FRESH).map(|(_, value)| value.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_that_hangs_is_absent_and_comes_back_when_it_ends() {
        let (release, gate) = mpsc::channel();
        let mut probe = Probe::start("test", move || gate.recv().unwrap_or(0));
        probe.ask();
        assert_eq!(probe.answer(Instant::now() + Duration::from_millis(10)), None);
        release.send(42).unwrap();
        probe.ask();
        assert_eq!(probe.answer(Instant::now() + Duration::from_secs(30)), Some(42));
    }
}
