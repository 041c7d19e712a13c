//! Starts the worker's own threads.

use std::io;
use std::sync::Arc;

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
