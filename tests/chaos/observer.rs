//! Reads the node's health and total from its page, which the faults of the broker's link do not touch.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use linewatch_tests::wait;
use serde_json::Value;

use crate::clock::now_s;

const INTERVAL: Duration = Duration::from_millis(250);

/// A node that does not answer is not green, and has no total.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    pub time_s: f64,
    pub is_green: bool,
    pub is_connected: bool,
    pub is_streaming: bool,
    /// Whether the broker has every event.
    pub is_delivered: bool,
    pub total: Option<u64>,
}

pub struct Observer {
    port: u16,
    samples: Arc<Mutex<Vec<Sample>>>,
}

impl Observer {
    pub fn start(port: u16) -> Self {
        let samples = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::downgrade(&samples);
        thread::spawn(move || {
            while let Some(samples) = shared.upgrade() {
                let sample = Sample::of(&read_state(port).unwrap_or_default());
                samples.lock().unwrap().push(sample);
                thread::sleep(INTERVAL);
            }
        });
        Self { port, samples }
    }

    pub fn samples(&self) -> Vec<Sample> {
        self.samples.lock().unwrap().clone()
    }

    /// Waits for a new sample that passes `test`.
    #[track_caller]
    pub fn wait_until(&self, what: &str, test: impl Fn(&Sample) -> bool) {
        let began_s = now_s() + INTERVAL.as_secs_f64();
        let passed =
            wait::poll(|| self.samples.lock().unwrap().last().copied().filter(|it| it.time_s > began_s && test(it)));
        assert!(passed.is_some(), "timed out waiting for {what}: {}", read_state(self.port).unwrap_or_default());
    }
}

impl Sample {
    fn of(state: &Value) -> Self {
        let health = &state["health"];
        let camera = &health["cameras"][0];
        let is_connected = health["mqtt"]["connected"] == true;
        let is_streaming = health["vision"]["ready"] == true && camera["state"] == "streaming";
        let has_no_alarm = health["alarms"].as_object().is_some_and(|alarms| alarms.is_empty());
        let sees = camera["below_floor"] == false && camera["picture"].is_null();
        Self {
            time_s: now_s(),
            is_green: is_connected && is_streaming && has_no_alarm && sees,
            is_connected,
            is_streaming,
            is_delivered: health["outbox"]["depth"] == 0,
            total: state["cameras"][0]["counts"]["lines"]["gate"]["forward"].as_u64(),
        }
    }
}

fn read_state(port: u16) -> Option<Value> {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).ok()?;
    stream.set_read_timeout(Some(Duration::from_secs(5))).ok()?;
    stream.write_all(b"GET /api/state HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n").ok()?;
    let mut reply = String::new();
    stream.read_to_string(&mut reply).ok()?;
    serde_json::from_str(reply.split_once("\r\n\r\n")?.1).ok()
}
