//! Starts the worker's own threads, and locks what they share.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Runs `work` on a named thread that is never joined, with a share of `shared`.
pub(crate) fn spawn<T: Send + Sync + 'static>(
    name: &str,
    shared: &Arc<T>,
    work: impl FnOnce(&Arc<T>) + Send + 'static,
) -> io::Result<()> {
    let shared = Arc::clone(shared);
    std::thread::Builder::new().name(name.into()).spawn(move || work(&shared))?;
    Ok(())
}

/// A panic ends the worker, so no lock is ever poisoned.
pub(crate) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
