//! The worker's messages to the agent: a bounded queue, and the one thread that writes it to the pipe.
//!
//! Adding to the queue never waits, so it is safe under the scheduler's lock, which keeps the messages in order.
//! When the agent does not read:
//!
//! - No result is lost. The engine takes no further batch, so live cameras count frames as dropped and unpaced ones wait.
//! - A heartbeat takes the place of the one before it.
//! - Pictures and staged models wait on their own threads.
//! - Messages whose senders cannot wait have room of their own. Past it they are dropped and counted.

use std::io::{BufWriter, Write};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use crate::protocol::{Message, PipeCounts};
use crate::threads::lock;

/// With this many messages waiting the queue is full, and the engine stops. It is 50 ms of the fastest GPU's results.
const FULL: usize = 256;
/// With this many, [`AgentPipe::try_push`] drops. Every camera can change its state many times before that.
const LIMIT: usize = 4096;
/// The capacity of a Linux pipe.
const BUFFER_BYTES: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct AgentPipe {
    queue: Mutex<Queue>,
    /// Wakes the writer.
    pushed: Condvar,
    /// Wakes those who wait for the writer.
    progressed: Condvar,
}

#[derive(Default)]
struct Queue {
    messages: Vec<Message>,
    /// How often the writer has taken all of `messages`.
    rounds_begun: u64,
    /// How often it has finished writing them.
    rounds_ended: u64,
    counts: PipeCounts,
}

impl AgentPipe {
    /// Writes whatever is queued, for ever.
    pub fn write_to(&self, pipe: impl Write) -> ! {
        let mut pipe = BufWriter::with_capacity(BUFFER_BYTES, pipe);
        let mut taken = Vec::new();
        loop {
            let idle = self.pushed.wait_while(self.lock(), |queue| queue.messages.is_empty());
            let mut queue = idle.unwrap_or_else(PoisonError::into_inner);
            std::mem::swap(&mut queue.messages, &mut taken);
            queue.rounds_begun += 1;
            drop(queue);
            if taken.len() >= FULL {
                self.progressed.notify_all();
            }
            // A write fails only when the agent has gone, which the main thread is about to see.
            for message in taken.drain(..) {
                let _ = serde_json::to_writer(&mut pipe, &message);
                let _ = pipe.write_all(b"\n");
            }
            let _ = pipe.flush();
            self.lock().rounds_ended += 1;
            self.progressed.notify_all();
        }
    }

    /// Waits while the queue is full. The engine calls this before each batch, holding no lock.
    pub fn wait_for_room(&self) {
        let mut queue = self.lock();
        queue.counts.stalls += u64::from(queue.messages.len() >= FULL);
        drop(self.progressed.wait_while(queue, |queue| queue.messages.len() >= FULL));
    }

    /// Queues the results of a batch that was begun after [`Self::wait_for_room`].
    pub fn push_results(&self, results: Vec<Message>) {
        self.lock().messages.extend(results);
        self.pushed.notify_one();
    }

    /// Queues a message whose sender cannot wait, and says whether there was room.
    pub fn try_push(&self, message: Message) -> bool {
        let is_heartbeat = |message: &Message| matches!(message, Message::Heartbeat(_));
        let mut queue = self.lock();
        if is_heartbeat(&message) && queue.messages.len() >= FULL {
            queue.messages.retain(|earlier| !is_heartbeat(earlier));
        }
        if queue.messages.len() >= LIMIT {
            queue.counts.dropped += 1;
            return false;
        }
        queue.messages.push(message);
        drop(queue);
        self.pushed.notify_one();
        true
    }

    /// Queues a message and waits until it is written, so each thread has at most one in the queue. Hold no lock.
    pub fn send(&self, message: Message) {
        let mut queue = self.lock();
        queue.messages.push(message);
        self.pushed.notify_one();
        let round = queue.rounds_begun + 1;
        drop(self.progressed.wait_while(queue, |queue| queue.rounds_ended < round));
    }

    pub fn counts(&self) -> PipeCounts {
        self.lock().counts
    }

    fn lock(&self) -> MutexGuard<'_, Queue> {
        lock(&self.queue)
    }
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::sync::Arc;

    use super::*;
    use crate::protocol::Heartbeat;

    fn numbered(id: u64) -> Message {
        Message::Picture { id, picture: None }
    }

    /// Starts the writer, and gives what it writes.
    fn read(pipe: &Arc<AgentPipe>) -> impl Iterator<Item = Message> {
        let (reader, writer) = std::io::pipe().unwrap();
        let pipe = Arc::clone(pipe);
        std::thread::spawn(move || pipe.write_to(writer));
        BufReader::new(reader).lines().map(|line| serde_json::from_str(&line.unwrap()).unwrap())
    }

    #[test]
    fn an_agent_that_does_not_read_stops_the_engine_and_loses_no_result() {
        const RESULTS: u64 = 10_000;
        let pipe = Arc::new(AgentPipe::default());
        let engines_end = Arc::clone(&pipe);
        let engine = std::thread::spawn(move || {
            for id in 0..RESULTS {
                engines_end.wait_for_room();
                engines_end.push_results(vec![numbered(id)]);
            }
        });
        while pipe.counts().stalls == 0 {
            assert!(!engine.is_finished());
            std::thread::yield_now();
        }
        assert_eq!(pipe.lock().messages.len(), FULL);
        for (wanted, message) in (0..RESULTS).zip(read(&pipe)) {
            assert!(matches!(message, Message::Picture { id, .. } if id == wanted), "{message:?}");
        }
        assert_eq!(pipe.counts().dropped, 0);
    }

    #[test]
    fn a_full_queue_keeps_the_newest_heartbeat_and_counts_what_passes_its_limit() {
        let pipe = Arc::new(AgentPipe::default());
        pipe.push_results((0..FULL as u64).map(numbered).collect());
        for frames in 1..=3 {
            assert!(pipe.try_push(Message::Heartbeat(Heartbeat { frames, ..Heartbeat::default() })));
        }
        let taken = (0..LIMIT).filter(|_| pipe.try_push(numbered(0))).count();
        assert_eq!(taken, LIMIT - FULL - 1);
        assert_eq!(pipe.counts().dropped, FULL as u64 + 1);
        let beats = read(&pipe).take(LIMIT).filter_map(|message| match message {
            Message::Heartbeat(beat) => Some(beat.frames),
            _ => None,
        });
        assert_eq!(beats.collect::<Vec<_>>(), [3]);
    }

    #[test]
    fn a_sent_message_is_in_the_pipe_behind_the_earlier_ones_when_the_call_returns() {
        let (reader, writer) = std::io::pipe().unwrap();
        let pipe = Arc::new(AgentPipe::default());
        let writers_end = Arc::clone(&pipe);
        std::thread::spawn(move || writers_end.write_to(writer));
        let line_bytes = serde_json::to_vec(&numbered(0)).unwrap().len() as u64 + 1;
        for sent in 1..=100 {
            pipe.try_push(numbered(0));
            pipe.send(numbered(1));
            assert_eq!(rustix::io::ioctl_fionread(&reader).unwrap(), 2 * sent * line_bytes);
        }
    }
}
