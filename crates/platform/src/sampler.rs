//! Keeps a reading that may hang in a driver away from the caller.

use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::{Duration, Instant};

/// An answer older than this is no longer given.
const MAX_AGE: Duration = Duration::from_secs(3);

/// One thread that takes one kind of reading on request. If it hangs, only that kind goes missing.
#[derive(Debug)]
pub(crate) struct Sampler<T> {
    requests: SyncSender<()>,
    answers: Receiver<(Instant, T)>,
    requested: bool,
    latest: Option<(Instant, T)>,
}

impl<T: Clone + Send + 'static> Sampler<T> {
    pub fn start(name: &str, mut read: impl FnMut() -> T + Send + 'static) -> Self {
        let (requests, requested) = mpsc::sync_channel(1);
        let (answer, answers) = mpsc::sync_channel(1);
        let stamp = |value| (Instant::now(), value);
        let serve = move || requested.iter().try_for_each(|()| answer.send(stamp(read())).ok());
        // A thread that cannot start is a sampler that never answers.
        std::thread::Builder::new().name(name.into()).spawn(serve).ok();
        Self { requests, answers, requested: false, latest: None }
    }

    pub fn request(&mut self) {
        self.requested = self.requested || self.requests.try_send(()).is_ok();
    }

    /// The newest answer, waiting until `deadline` for one that has been asked for.
    pub fn answer(&mut self, deadline: Instant) -> Option<T> {
        if let Ok(answer) = self.answers.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            self.latest = Some(answer);
            self.requested = false;
        }
        self.latest.as_ref().filter(|(at, _)| at.elapsed() < MAX_AGE).map(|(_, value)| value.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_that_hangs_is_absent_and_comes_back_when_it_ends() {
        let (release, gate) = mpsc::channel();
        let mut sampler = Sampler::start("test", move || gate.recv().unwrap_or(0));
        sampler.request();
        assert_eq!(sampler.answer(Instant::now() + Duration::from_millis(10)), None);
        release.send(42).unwrap();
        sampler.request();
        assert_eq!(sampler.answer(Instant::now() + Duration::from_secs(30)), Some(42));
    }
}
