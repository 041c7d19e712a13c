//! A network between a node and its broker that can be slow or fail.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

pub struct Proxy {
    pub url: String,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// Each end of each connection, and whether what it sends is lost.
    ends: Mutex<Vec<(TcpStream, Arc<AtomicBool>)>>,
    refuses_v5: AtomicBool,
    /// How long the link takes over each byte.
    nanoseconds_per_byte: Arc<AtomicU64>,
}

impl Proxy {
    pub fn start(broker_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { url: format!("mqtt://{}", listener.local_addr().unwrap()), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for mut node in listener.incoming().flatten() {
                let mut greeting = [0; 64];
                let is_v5 = node.peek(&mut greeting).is_ok() && greeting.windows(5).any(|bytes| bytes == b"MQTT\x05");
                if is_v5 && shared.refuses_v5.load(Ordering::Relaxed) {
                    let _ = node.write_all(&[0x20, 2, 0, 1]);
                } else if let Ok(broker) = TcpStream::connect(("127.0.0.1", broker_port)) {
                    shared.forward(&node, &broker);
                    shared.forward(&broker, &node);
                }
            }
        });
        proxy
    }

    /// Answers MQTT 5 as a broker that knows only 3.1.1 does.
    pub fn refuse_v5(&self) {
        self.shared.refuses_v5.store(true, Ordering::Relaxed);
    }

    /// Carries at most this much in each direction.
    pub fn limit(&self, bytes_per_s: u64) {
        self.shared.nanoseconds_per_byte.store(1_000_000_000 / bytes_per_s, Ordering::Relaxed);
    }

    /// Loses all that the present connections carry from now on, and tells neither end.
    pub fn go_silent(&self) {
        self.shared.ends.lock().unwrap().iter().for_each(|(_, is_lost)| is_lost.store(true, Ordering::Relaxed));
    }

    pub fn cut(&self) {
        self.shared.ends.lock().unwrap().drain(..).for_each(|(end, _)| drop(end.shutdown(Shutdown::Both)));
    }
}

impl Shared {
    fn forward(&self, from: &TcpStream, to: &TcpStream) {
        let is_lost = Arc::new(AtomicBool::new(false));
        self.ends.lock().unwrap().push((from.try_clone().unwrap(), is_lost.clone()));
        let mut from = from.try_clone().unwrap();
        let mut to = to.try_clone().unwrap();
        let nanoseconds_per_byte = self.nanoseconds_per_byte.clone();
        let _ = to.set_nodelay(true);
        thread::spawn(move || {
            let mut buffer = [0; 16 * 1024];
            while let Ok(length @ 1..) = from.read(&mut buffer)
                && (is_lost.load(Ordering::Relaxed) || to.write_all(&buffer[..length]).is_ok())
            {
                thread::sleep(Duration::from_nanos(length as u64 * nanoseconds_per_byte.load(Ordering::Relaxed)));
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }
}
