//! Waiting for a condition, with a deadline that holds on a loaded machine.

use std::net::TcpListener;
use std::time::{Duration, Instant};

/// How long any condition may take. Only a failing test waits this long.
pub const TIMEOUT: Duration = Duration::from_secs(90);

/// Polls until `probe` gives a value, or gives `None` after [`TIMEOUT`].
pub fn poll<T>(mut probe: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let found = probe();
        if found.is_some() || Instant::now() > deadline {
            return found;
        }
        std::thread::sleep(Duration::from_millis(25));
    }
}

/// Polls until `probe` gives a value, and fails the test if it never does.
#[track_caller]
pub fn until<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    poll(probe).unwrap_or_else(|| panic!("timed out waiting for {what}"))
}

/// A loopback port on which nothing listens.
pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
