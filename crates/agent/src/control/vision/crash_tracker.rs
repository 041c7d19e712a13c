//! Finds the camera that keeps crashing the worker, and sets it aside. Pure.
//!
//! A crash in a camera's own thread names it. When crashes name nobody, cameras are let in one at a time, and
//! the newest is blamed, provided that another has run without harm: a broken GPU is no camera's fault.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

/// Crashes that a camera may cause, or that may go unexplained, within [`WINDOW`] before something is done.
const MAX_CRASHES: u32 = 3;
const WINDOW: Duration = Duration::from_secs(600);
/// How long a camera is first set aside. It doubles with each repeat.
const FIRST_SET_ASIDE: Duration = Duration::from_secs(600);
const LONGEST_SET_ASIDE: Duration = Duration::from_secs(6 * 3600);
/// The bounds on how long each camera runs before the next is let in.
const SHORTEST_TEST: Duration = Duration::from_secs(3);
const LONGEST_TEST: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
struct Record {
    crashes: u32,
    /// The last crash, or the return from being set aside.
    latest: Duration,
    aside_for: Duration,
    aside_until: Option<Duration>,
}

impl Record {
    /// Notes a crash, and says whether it was one too many.
    fn add_crash(&mut self, now: Duration) -> bool {
        if now.saturating_sub(self.latest) > WINDOW {
            *self = Self::default();
        }
        self.crashes += 1;
        self.latest = now;
        self.crashes >= MAX_CRASHES
    }
}

#[derive(Debug)]
struct Search {
    /// The first is under test. The others wait.
    untried: Vec<String>,
    has_cleared_one: bool,
    test_time: Duration,
    /// When the first began to run, if a worker is serving.
    since: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct CrashTracker {
    records: BTreeMap<String, Record>,
    unexplained: Record,
    search: Option<Search>,
}

impl CrashTracker {
    /// The worker crashed after serving `running` for `served`, in the thread of `named` if that is known.
    pub fn handle_crash(&mut self, now: Duration, served: Duration, running: &[String], named: Option<&str>) {
        let suspect = match (named, &mut self.search) {
            (Some(camera), _) => camera.to_owned(),
            (None, Some(search)) => {
                search.since = None;
                if !search.has_cleared_one {
                    search.untried.rotate_left(1);
                    return;
                }
                search.untried[0].clone()
            }
            (None, None) => {
                if self.unexplained.add_crash(now) && running.len() > 1 {
                    let test_time = (served * 2).clamp(SHORTEST_TEST, LONGEST_TEST);
                    self.search =
                        Some(Search { untried: running.to_vec(), has_cleared_one: false, test_time, since: None });
                    self.unexplained = Record::default();
                }
                return;
            }
        };
        let record = self.records.entry(suspect.clone()).or_default();
        if record.add_crash(now) {
            record.aside_for = (record.aside_for * 2).clamp(FIRST_SET_ASIDE, LONGEST_SET_ASIDE);
            record.aside_until = Some(now + record.aside_for);
            self.end_test(&suspect);
        }
    }

    /// Lets time pass, while a worker is `serving` or not.
    pub fn tick(&mut self, now: Duration, serving: bool) {
        for record in self.records.values_mut() {
            if record.aside_until.take_if(|until| now >= *until).is_some() {
                record.latest = now;
            }
        }
        let Some(search) = &mut self.search else { return };
        search.since = serving.then(|| search.since.unwrap_or(now));
        if search.since.is_some_and(|since| now - since >= search.test_time) {
            search.has_cleared_one = true;
            let cleared = search.untried[0].clone();
            self.end_test(&cleared);
        }
    }

    /// Forgets a camera's past, because it was changed or removed.
    pub fn reset(&mut self, camera: &str) {
        self.records.remove(camera);
        self.end_test(camera);
    }

    pub fn set_aside(&self) -> BTreeSet<&str> {
        self.records.iter().filter(|(_, record)| record.aside_until.is_some()).map(|(name, _)| name.as_str()).collect()
    }

    /// Whether the camera may be given to the worker.
    pub fn admits(&self, camera: &str) -> bool {
        let waits = self.search.as_ref().is_some_and(|search| search.untried[1..].iter().any(|name| name == camera));
        !waits && self.records.get(camera).is_none_or(|record| record.aside_until.is_none())
    }

    fn end_test(&mut self, camera: &str) {
        if let Some(search) = &mut self.search {
            search.untried.retain(|name| name != camera);
            search.since = None;
        }
        self.search.take_if(|search| search.untried.is_empty());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CAMERAS: [&str; 4] = ["a", "b", "c", "d"];

    /// Runs a worker that crashes two seconds after it is given a camera that `is_bad`. Returns the crashes' times.
    fn simulate(tracker: &mut CrashTracker, seconds: u64, named: bool, is_bad: impl Fn(&str) -> bool) -> Vec<u64> {
        let mut exposed = 0;
        let mut crashes = Vec::new();
        for second in 0..seconds {
            let now = Duration::from_secs(second);
            tracker.tick(now, true);
            let running: Vec<_> = CAMERAS.into_iter().filter(|name| tracker.admits(name)).map(String::from).collect();
            let bad = running.iter().find(|name| is_bad(name));
            exposed = if bad.is_some() { exposed + 1 } else { 0 };
            if exposed == 2 {
                tracker.handle_crash(now, Duration::from_secs(2), &running, bad.filter(|_| named).map(String::as_str));
                crashes.push(second);
                exposed = 0;
            }
        }
        crashes
    }

    #[test]
    fn whichever_camera_crashes_the_worker_is_set_aside_alone_whether_named_or_not() {
        for (culprit, named) in CAMERAS.into_iter().flat_map(|camera| [(camera, true), (camera, false)]) {
            let mut tracker = CrashTracker::default();
            let crashes = simulate(&mut tracker, 60, named, |camera| camera == culprit);
            assert_eq!(tracker.set_aside(), [culprit].into());
            assert!(CAMERAS.iter().all(|&camera| tracker.admits(camera) == (camera != culprit)));
            assert!(crashes.len() <= if named { 3 } else { 7 }, "{crashes:?}");
        }
    }

    #[test]
    fn a_camera_is_tried_again_at_growing_intervals() {
        assert_eq!(
            simulate(&mut CrashTracker::default(), 4300, true, |camera| camera == "b"),
            [1, 3, 5, 606, 1807, 4208]
        );
    }

    #[test]
    fn nobody_is_blamed_when_every_camera_crashes_it() {
        let mut tracker = CrashTracker::default();
        simulate(&mut tracker, 300, false, |_| true);
        assert!(tracker.set_aside().is_empty());
        simulate(&mut tracker, 30, false, |_| false);
        assert!(CAMERAS.iter().all(|camera| tracker.admits(camera)));
    }

    #[test]
    fn rare_crashes_are_forgotten() {
        let mut tracker = CrashTracker::default();
        (0..10).for_each(|hour| tracker.handle_crash(Duration::from_secs(hour * 3600), WINDOW, &[], Some("a")));
        assert!(tracker.admits("a"));
    }
}
