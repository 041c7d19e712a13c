//! The agent's loop, and what it does as time passes.

use std::time::Duration;

use linewatch_worker::protocol::Request;
use tokio::signal::unix::Signal;
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use super::camera::Camera;
use super::{Agent, Requests, reload};
use crate::failure::Failure;

const TICK: Duration = Duration::from_millis(250);

impl Agent {
    /// Serves until the service is to stop, and says why.
    pub(super) async fn turn_until(
        &mut self,
        stop: impl Future<Output = ()>,
        mut hangup: Signal,
        requests: &mut Requests,
    ) -> Result<String, Failure> {
        let mut stop = std::pin::pin!(stop);
        let mut totals = self.handle.0.totals.subscribe();
        let mut budget = self.handle.0.load_budget.subscribe();
        totals.mark_changed();
        let mut ticks = interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut last_tick = Instant::now();
        loop {
            tokio::select! {
                () = &mut stop => return Ok("it was told to stop".into()),
                _ = hangup.recv() => self.begin_reload(reload::Cause::Hangup),
                Some(request) = requests.recv() => self.serve(request),
                news = self.vision.next() => self.hear(news).await,
                prepared = reload::prepared(&mut self.reload) => self.finish_reload(prepared).await,
                _ = totals.changed() => self.publish_counts(),
                _ = budget.changed() => self.vision.send(&Request::Budget(*budget.borrow_and_update())),
                () = sleep_until(self.reporter.health_due) => self.publish_health(),
                _ = ticks.tick() => self.tick(std::mem::replace(&mut last_tick, Instant::now()).elapsed()),
            }
            if let Some(ending) = self.ending.take() {
                return ending;
            }
        }
    }

    fn tick(&mut self, elapsed: Duration) {
        if let Err(hang) = self.vision.tick(elapsed) {
            self.replace_worker(&hang);
        }
        if self.vision.is_due() {
            self.start_worker();
        }
        if !self.vision.is_struggling() {
            self.handle.set_alarm(Self::WORKER_ALARM, None);
        }
        self.send_cameras();
        let overdue: Vec<_> = self.cameras.iter_mut().flat_map(Camera::tick).collect();
        self.record(overdue);
        self.pictures.expire();
        self.retry_the_file();
        self.report();
    }
}
