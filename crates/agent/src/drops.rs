//! Counts what is dropped away from the tracking thread, so that health can report it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use linewatch_core::health::Dropped;

#[derive(Default)]
pub(crate) struct DropCounter(Mutex<Dropped>);

impl DropCounter {
    /// The counts so far. Nothing but an addition is done under the lock, so no thread waits for it.
    pub fn counts(&self) -> MutexGuard<'_, Dropped> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
