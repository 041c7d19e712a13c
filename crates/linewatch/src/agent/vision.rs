//! The succession of vision workers: the present one, what it has been told, and when the next is due.

use std::collections::BTreeSet;
use std::time::Duration;

use linewatch_core::config::camera::CameraSpec;
use linewatch_engine::LoadedModels;
use linewatch_worker::protocol::{Request, Staging, monotonic_now};
use tokio::sync::oneshot;

use super::blame::Blame;
use super::child::{News, Worker};
use super::supervisor::{Backoff, STEADY_AFTER};

#[derive(Debug, Default)]
pub struct Vision {
    worker: Option<Worker>,
    next_start: Duration,
    backoff: Backoff,
    pub blame: Blame,
    /// The models that served last.
    pub roster: Option<LoadedModels>,
    stagings: u64,
    /// Who waits for the worker to load the next models.
    on_staged: Option<oneshot::Sender<Result<LoadedModels, String>>>,
    has_staged: bool,
    is_swap_due: bool,
    cameras: Vec<CameraSpec>,
    paused: BTreeSet<String>,
}

impl Vision {
    /// Puts a worker in the place of the present one. It knows of no camera yet.
    pub fn install(&mut self, worker: Worker) {
        self.stop();
        self.worker = Some(worker);
    }

    /// Ends a worker that has done nothing wrong.
    pub async fn close(&mut self) {
        if let Some(worker) = self.worker.take() {
            worker.close().await;
        }
    }

    fn stop(&mut self) {
        (self.worker, self.cameras, self.paused, self.on_staged, self.has_staged, self.is_swap_due) =
            Default::default();
    }

    /// Ends the worker, and sets the time for the next.
    pub fn retire(&mut self) {
        self.next_start = monotonic_now() + self.backoff.after(self.served().unwrap_or_default());
        self.stop();
    }

    /// Notes that the worker crashed, in this thread if it could say so.
    pub fn crashed(&mut self, thread: Option<&str>) {
        let Some(served) = self.served() else { return };
        let running: Vec<_> = self.cameras.iter().map(|camera| camera.name.clone()).collect();
        let named = running.iter().find(|camera| thread == Some(&linewatch_capture::thread_name(camera)));
        self.blame.crashed(monotonic_now(), served, &running, named.map(String::as_str));
    }

    pub fn is_due(&self) -> bool {
        self.worker.is_none() && monotonic_now() >= self.next_start
    }

    pub fn is_serving(&self) -> bool {
        self.served().is_some()
    }

    /// Whether any worker has served since the service started.
    pub fn has_served(&self) -> bool {
        self.roster.is_some()
    }

    pub fn is_struggling(&self) -> bool {
        self.backoff.is_struggling() && self.served().is_none_or(|served| served < STEADY_AFTER)
    }

    /// Whether workers have failed so often that the next is a long wait away.
    pub fn is_hopeless(&self) -> bool {
        self.backoff.is_at_its_longest()
    }

    pub fn runs(&self, camera: &str) -> bool {
        self.cameras.iter().any(|spec| spec.name == camera)
    }

    /// Says what is wrong if the worker is hung.
    pub fn tick(&mut self, elapsed: Duration) -> Result<(), String> {
        self.blame.tick(monotonic_now(), self.is_serving());
        self.worker.as_mut().map_or(Ok(()), |worker| worker.tick(elapsed))
    }

    pub async fn next(&mut self) -> News {
        match &mut self.worker {
            Some(worker) => worker.next().await,
            None => std::future::pending().await,
        }
    }

    /// A request with no worker to take it is dropped: the next worker is told everything anew.
    pub fn send(&mut self, request: &Request) {
        self.worker.iter_mut().for_each(|worker| worker.send(request));
    }

    /// Has the worker load models beside its own. The answer is dropped if the worker ends first, or is
    /// still starting: its `Ready` would then come after the swap, and name the old models.
    pub fn stage(&mut self, staging: Staging) -> oneshot::Receiver<Result<LoadedModels, String>> {
        let (sender, answer) = oneshot::channel();
        (self.stagings, self.has_staged) = (self.stagings + 1, false);
        self.on_staged = self.is_serving().then_some(sender);
        self.send(&Request::Stage(Staging { id: self.stagings, ..staging }));
        answer
    }

    pub fn staged(&mut self, id: u64, outcome: Result<LoadedModels, String>) {
        if let Some(sender) = self.on_staged.take_if(|_| id == self.stagings) {
            self.has_staged = outcome.is_ok();
            let _ = sender.send(outcome);
        }
    }

    /// Whether the present worker holds what was staged last.
    pub fn has_staged(&self) -> bool {
        self.has_staged
    }

    /// Makes the staged models take over with the next [`Self::set_cameras`].
    pub fn swap_next(&mut self) {
        self.is_swap_due = true;
    }

    /// Tells the worker whatever has changed about its cameras.
    pub fn set_cameras(&mut self, cameras: Vec<CameraSpec>, paused: BTreeSet<String>) {
        let Some(worker) = &mut self.worker else { return };
        let has_changed = cameras != self.cameras;
        if std::mem::take(&mut self.is_swap_due) {
            worker.send(&Request::Swap(cameras.clone()));
        } else if has_changed {
            worker.send(&Request::Cameras(cameras.clone()));
        }
        for CameraSpec { name, .. } in &cameras {
            if paused.contains(name) != self.paused.contains(name) || has_changed && paused.contains(name) {
                worker.send(&Request::Pause { camera: name.clone(), paused: paused.contains(name) });
            }
        }
        (self.cameras, self.paused) = (cameras, paused);
    }

    fn served(&self) -> Option<Duration> {
        self.worker.as_ref()?.served()
    }
}
