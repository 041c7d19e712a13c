//! A frame on its way through the engine.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use linewatch_capture::Picture;
use linewatch_engine::{PartOutputs, Plan, Stillness};

use crate::protocol::Flaw;
use crate::threads::lock;

pub(crate) struct Job {
    pub slot: u64,
    pub camera: Arc<str>,
    pub plan: Arc<Plan>,
    /// Its camera's, with `skip_still`. Only the engine's thread locks it.
    pub stillness: Option<Arc<Mutex<Stillness>>>,
    pub picture: Picture,
    /// Set for a frame in tiles that gives way to other cameras. It is alone in its batch.
    pub turns: Option<Turns>,
}

/// How far a frame has come that is analysed a few passes at a time.
#[derive(Default)]
pub(crate) struct Turns {
    pub outputs: PartOutputs,
    /// The most passes of the present turn.
    pub passes: usize,
    /// The time of its longest turn.
    pub longest: Duration,
    /// The time of them all.
    pub spent: Duration,
    /// What any of them found wrong.
    pub flaw: Option<Flaw>,
}

impl Turns {
    pub fn count(&mut self, time: Duration, flaw: Option<Flaw>) {
        self.longest = self.longest.max(time);
        self.spent += time;
        self.flaw = self.flaw.or(flaw);
    }
}

impl Job {
    pub fn stillness(&self) -> Option<MutexGuard<'_, Stillness>> {
        self.stillness.as_ref().map(|shared| lock(shared))
    }

    pub fn needs_another_turn(&self) -> bool {
        self.turns.as_ref().is_some_and(|turns| !turns.outputs.is_empty())
    }
}
