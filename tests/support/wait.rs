//! Waiting for a condition, with a deadline that holds on a loaded machine.

use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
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

/// A loopback port on which nothing listens, and which no other test gets while this process lives.
pub fn free_port() -> u16 {
    // Linux gives outgoing connections, and listeners that ask for any port, one from 32,768 up.
    const PORTS: Range<u16> = 20_000..32_768;
    let reserve = |port: u16| {
        // A name in the abstract namespace is a lock among processes that ends with its owner.
        let name = SocketAddr::from_abstract_name(format!("linewatch-test-port-{port}")).unwrap();
        let lock = UnixDatagram::bind_addr(&name).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
        std::mem::forget(lock);
        Some(port)
    };
    until("a free port", || reserve(fastrand::u16(PORTS)))
}
