//! A network between a node and its broker that can be thin, long or broken. It carries MQTT without TLS.
//!
//! Its buffers are deep, as a mobile link's are, so the node's socket never shows that the link is full.

use std::io::{self, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

/// The packets that may wait in each direction of a connection.
const BUFFERED_PACKETS: usize = 4096;
const SEGMENT_BYTES: usize = 1400;
const PUBACK: u8 = 0x40;

/// A proxy on loopback. Each fault holds for present and later connections, until [`Proxy::heal`].
pub struct Proxy {
    /// What the node is given as its broker.
    pub url: String,
    shared: Arc<Shared>,
}

#[derive(Clone, Copy, Default)]
struct Faults {
    refuses_v5: bool,
    time_per_byte: Duration,
    one_way_delay: Duration,
    is_black_hole: bool,
    swallows_acks: bool,
    max_packet_bytes: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    ToBroker,
    ToNode,
}

#[derive(Default)]
struct Shared {
    /// Each end of each connection, and whether what it sends is lost.
    ends: Mutex<Vec<(TcpStream, Arc<AtomicBool>)>>,
    faults: Mutex<Faults>,
    /// Until when each direction is taken. All connections share the link.
    busy_until: Mutex<[Option<Instant>; 2]>,
}

impl Proxy {
    /// Starts with no fault.
    pub fn start(broker_port: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { url: format!("mqtt://{}", listener.local_addr().unwrap()), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for mut node in listener.incoming().flatten() {
                let mut greeting = [0; 64];
                let is_v5 = node.peek(&mut greeting).is_ok() && greeting.windows(5).any(|bytes| bytes == b"MQTT\x05");
                if is_v5 && shared.faults().refuses_v5 {
                    let _ = node.write_all(&[0x20, 2, 0, 1]);
                } else if let Ok(broker) = TcpStream::connect(("127.0.0.1", broker_port)) {
                    shared.forward(&node, &broker, Direction::ToBroker);
                    shared.forward(&broker, &node, Direction::ToNode);
                }
            }
        });
        proxy
    }

    /// Answers MQTT 5 as a broker that knows only 3.1.1 does.
    pub fn refuse_v5(&self) {
        self.shared.faults.lock().unwrap().refuses_v5 = true;
    }

    /// Carries at most this much in each direction.
    pub fn limit(&self, bytes_per_s: u64) {
        self.shared.faults.lock().unwrap().time_per_byte = Duration::from_nanos(1_000_000_000 / bytes_per_s);
    }

    /// Adds this much to every round trip.
    pub fn delay(&self, round_trip: Duration) {
        self.shared.faults.lock().unwrap().one_way_delay = round_trip / 2;
    }

    /// Loses the broker's acknowledgements of publications. Pings are still answered.
    pub fn swallow_acks(&self) {
        self.shared.faults.lock().unwrap().swallows_acks = true;
    }

    /// Hangs up on a longer packet from the node, as a broker does that has not announced its limit.
    pub fn limit_packets(&self, max_bytes: usize) {
        self.shared.faults.lock().unwrap().max_packet_bytes = Some(max_bytes);
    }

    /// Carries nothing, and tells neither end. What was sent meanwhile arrives after [`Proxy::heal`], as with TCP.
    pub fn black_hole(&self) {
        self.shared.faults.lock().unwrap().is_black_hole = true;
    }

    /// Ends the faults above.
    pub fn heal(&self) {
        *self.shared.faults.lock().unwrap() = Faults::default();
    }

    /// Loses for good all that the present connections carry from now on, and tells neither end.
    pub fn go_silent(&self) {
        self.shared.ends.lock().unwrap().iter().for_each(|(_, is_lost)| is_lost.store(true, Ordering::Relaxed));
    }

    /// Closes the present connections.
    pub fn cut(&self) {
        self.shared.ends.lock().unwrap().drain(..).for_each(|(end, _)| drop(end.shutdown(Shutdown::Both)));
    }
}

impl Shared {
    fn faults(&self) -> Faults {
        *self.faults.lock().unwrap()
    }

    fn forward(self: &Arc<Self>, from: &TcpStream, to: &TcpStream, direction: Direction) {
        let is_lost = Arc::new(AtomicBool::new(false));
        self.ends.lock().unwrap().push((from.try_clone().unwrap(), is_lost.clone()));
        let (sender, packets) = mpsc::sync_channel(BUFFERED_PACKETS);
        let mut from = BufReader::new(from.try_clone().unwrap());
        thread::spawn(move || {
            while let Ok(packet) = read_packet(&mut from)
                && sender.send((Instant::now(), packet)).is_ok()
            {}
        });
        let mut to = to.try_clone().unwrap();
        let _ = to.set_nodelay(true);
        let shared = self.clone();
        thread::spawn(move || {
            for (sent, packet) in packets {
                let faults = shared.faults();
                let is_too_long = faults.max_packet_bytes.is_some_and(|limit| packet.len() > limit);
                if is_too_long && direction == Direction::ToBroker {
                    break;
                }
                let is_swallowed = faults.swallows_acks && direction == Direction::ToNode && packet[0] == PUBACK;
                if is_swallowed || is_lost.load(Ordering::Relaxed) {
                    continue;
                }
                if shared.carry(&packet, sent + faults.one_way_delay, direction, &mut to).is_err() {
                    break;
                }
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    }

    fn carry(&self, packet: &[u8], earliest: Instant, direction: Direction, to: &mut TcpStream) -> io::Result<()> {
        thread::sleep(earliest.saturating_duration_since(Instant::now()));
        for segment in packet.chunks(SEGMENT_BYTES) {
            while self.faults().is_black_hole {
                thread::sleep(Duration::from_millis(20));
            }
            let duration = self.faults().time_per_byte * segment.len() as u32;
            let mut busy_until = self.busy_until.lock().unwrap();
            let arrival = busy_until[direction as usize].unwrap_or(earliest).max(earliest) + duration;
            busy_until[direction as usize] = Some(arrival);
            drop(busy_until);
            thread::sleep(arrival.saturating_duration_since(Instant::now()));
            to.write_all(segment)?;
        }
        Ok(())
    }
}

fn read_packet(from: &mut impl Read) -> io::Result<Vec<u8>> {
    let mut byte = [0];
    from.read_exact(&mut byte)?;
    let mut packet = byte.to_vec();
    let mut length = 0;
    for shift in [0, 7, 14, 21] {
        from.read_exact(&mut byte)?;
        packet.extend(byte);
        length |= usize::from(byte[0] & 0x7f) << shift;
        if byte[0] < 0x80 {
            break;
        }
    }
    let header = packet.len();
    packet.resize(header + length, 0);
    from.read_exact(&mut packet[header..])?;
    Ok(packet)
}
