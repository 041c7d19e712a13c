//! The worker's messages to the agent.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::sync::{Mutex, PoisonError};

use crate::protocol::Message;

/// The pipe to the agent. It is the only queue: when it is full the engine waits, and cameras count what they drop.
pub(crate) struct Outlet(Mutex<BufWriter<File>>);

impl Outlet {
    pub fn new(pipe: File) -> Self {
        Self(Mutex::new(BufWriter::with_capacity(1 << 16, pipe)))
    }

    pub fn send(&self, message: &Message) {
        self.queue(message);
        self.flush();
    }

    /// Sends at the next flush. A write fails only when the agent has gone, which the main thread is about to see.
    pub fn queue(&self, message: &Message) {
        let mut pipe = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = serde_json::to_writer(&mut *pipe, message);
        let _ = pipe.write_all(b"\n");
    }

    pub fn flush(&self) {
        let _ = self.0.lock().unwrap_or_else(PoisonError::into_inner).flush();
    }
}
