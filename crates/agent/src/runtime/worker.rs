//! One vision worker process. Its pipes are read, written and parsed on threads of their own.

use std::io::{self, BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use linewatch_core::config::Models;
use linewatch_worker::protocol::{FrameId, Message, Request};
use tokio::process::{Child, Command};
use tokio::sync::mpsc;
use tokio::sync::mpsc::error::TrySendError;

use crate::control::Activity;
use crate::error::WorkerFault;

/// Messages that may wait in either direction. Past it, the worker waits for the agent, but never the other way round.
const QUEUE: usize = 512;
const CLOSE_TIMEOUT: Duration = Duration::from_millis(1500);

/// Dropping it kills the process.
#[derive(Debug)]
pub struct Worker {
    child: Child,
    requests: mpsc::Sender<Request>,
    messages: mpsc::Receiver<Message>,
    /// Each release covers the earlier ones, so only the newest is kept, and it waits for room.
    pending_release: Option<FrameId>,
    has_missed_a_request: bool,
    unreadable_lines: Arc<AtomicU64>,
    out_of_memory_kills_before: Option<u64>,
}

impl Worker {
    /// Must be called inside a tokio runtime.
    pub fn spawn(models: Models, cache_dir: PathBuf) -> io::Result<Self> {
        let (its_input, input) = io::pipe()?;
        let (output, its_output) = io::pipe()?;
        let child = Command::new(this_program())
            .arg("worker")
            .env_remove("NOTIFY_SOCKET")
            .stdin(its_input)
            .stdout(its_output)
            .kill_on_drop(true)
            .spawn()?;
        let (requests, outgoing) = mpsc::channel(QUEUE);
        let (incoming, messages) = mpsc::channel(QUEUE);
        thread::Builder::new().name("worker-input".into()).spawn(move || write(input, outgoing))?;
        let unreadable_lines = Arc::<AtomicU64>::default();
        let unreadable = unreadable_lines.clone();
        thread::Builder::new().name("worker-output".into()).spawn(move || read(output, &incoming, &unreadable))?;
        let mut worker = Self {
            child,
            requests,
            messages,
            pending_release: None,
            has_missed_a_request: false,
            unreadable_lines,
            out_of_memory_kills_before: out_of_memory_kills(),
        };
        worker.send(Request::Start { models, cache_dir });
        Ok(worker)
    }

    /// Never waits. A worker that cannot take a request fails its [`Self::next`].
    pub fn send(&mut self, request: Request) {
        match request {
            Request::Release(frame) => self.pending_release = Some(frame),
            // A flood of triggers must not have the worker replaced. The part still gets its result by the deadline.
            Request::Trigger { .. } if self.requests.capacity() < QUEUE / 2 => {}
            other => self.has_missed_a_request |= matches!(self.requests.try_send(other), Err(TrySendError::Full(_))),
        }
    }

    /// Its next message, or why there will be no more. It is safe to cancel.
    pub async fn next(&mut self) -> Result<Message, WorkerFault> {
        if self.has_missed_a_request {
            return Err(WorkerFault::NotReading);
        }
        if let Some(message) = self.next_message().await {
            return Ok(message);
        }
        Err(match self.child.wait().await {
            Ok(status) if status.signal() != Some(libc::SIGKILL) => WorkerFault::Ended(status),
            Ok(_) if out_of_memory_kills() > self.out_of_memory_kills_before => WorkerFault::OutOfMemory,
            Ok(_) => WorkerFault::Killed,
            Err(error) => WorkerFault::Lost(error),
        })
    }

    async fn next_message(&mut self) -> Option<Message> {
        if let Some(frame) = self.pending_release {
            tokio::select! {
                biased;
                // Releases leave half of the queue to the requests that cannot wait.
                Ok(room) = self.requests.reserve_many(QUEUE / 2) => {
                    room.take(1).for_each(|permit| permit.send(Request::Release(frame)));
                    self.pending_release = None;
                }
                message = self.messages.recv() => return message,
            }
        }
        self.messages.recv().await
    }

    /// How many of its lines were no message, since the last call.
    pub fn take_unreadable_lines(&self) -> u64 {
        self.unreadable_lines.swap(0, Ordering::Relaxed)
    }

    /// Lets it close its cameras, since Argus refuses the next client after one that did not.
    pub async fn close(self) {
        let Self { mut child, requests, mut messages, .. } = self;
        drop(requests);
        let exit = async {
            while messages.recv().await.is_some() {}
            child.wait().await
        };
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, exit).await;
    }

    /// Makes it the first process that the kernel kills for memory, or with `false` one like the agent.
    pub fn set_expendable(&self, is_expendable: bool) {
        let usual = || std::fs::read_to_string("/proc/self/oom_score_adj").unwrap_or_default();
        let adjustment = if is_expendable { "1000".into() } else { usual() };
        // Without it, the check of free memory still holds.
        drop(self.child.id().map(|pid| std::fs::write(format!("/proc/{pid}/oom_score_adj"), adjustment)));
    }

    pub fn activity(&self) -> Option<Activity> {
        // This is the main thread's state, with the whole process's times.
        let stat = std::fs::read_to_string(format!("/proc/{}/stat", self.child.id()?)).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        // Major faults, then user and system time. Faults count, since loading from a slow card takes little processor.
        let counters = [9, 11, 12].iter().filter_map(|&index| fields.get(index)?.parse::<u64>().ok());
        Some(Activity { cpu_ticks: counters.sum(), is_stopped: fields.first() == Some(&"T") })
    }
}

/// This program. After a package upgrade its path names a deleted file, but the kernel's link still opens it.
pub fn this_program() -> PathBuf {
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}

/// The worker ends when this returns.
fn write(mut input: PipeWriter, mut requests: mpsc::Receiver<Request>) {
    while let Some(request) = requests.blocking_recv() {
        let mut line = match serde_json::to_vec(&request) {
            Ok(line) => line,
            // Only a path that is not Unicode cannot be written.
            Err(error) => return tracing::error!("the vision worker cannot be given a request: {error}"),
        };
        line.push(b'\n');
        if input.write_all(&line).is_err() {
            return;
        }
    }
}

fn read(output: PipeReader, messages: &mpsc::Sender<Message>, unreadable: &AtomicU64) {
    let lines = BufReader::new(output).split(b'\n').map_while(Result::ok);
    // A crash can tear a line.
    let count = |_: &serde_json::Error| {
        unreadable.fetch_add(1, Ordering::Relaxed);
    };
    let mut parsed = lines.filter_map(|line| serde_json::from_slice(&line).inspect_err(count).ok());
    let _ = parsed.try_for_each(|message| messages.blocking_send(message).map_err(drop));
}

fn out_of_memory_kills() -> Option<u64> {
    let statistics = std::fs::read_to_string("/proc/vmstat").ok()?;
    statistics.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_that_are_no_message_are_counted_and_the_rest_are_passed_on() {
        let (output, mut its_output) = io::pipe().unwrap();
        let message = serde_json::json!(Message::EngineFailed { message: "lost".into() }).to_string();
        write!(its_output, "noise\n{message}\n{}", &message[..9]).unwrap();
        drop(its_output);
        let (incoming, messages) = mpsc::channel(QUEUE);
        let unreadable = AtomicU64::default();
        read(output, &incoming, &unreadable);
        assert_eq!((messages.len(), unreadable.into_inner()), (1, 2));
    }
}
