//! One vision worker process.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use linewatch_core::config::Models;
use linewatch_worker::protocol::{self, Message, Request};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::mpsc;

use super::supervisor::{Activity, Vigil};

/// Lines that may wait in either direction. Past it, the worker waits for the agent, but never the other way round.
const QUEUE: usize = 512;
const CLOSING_TIME: Duration = Duration::from_millis(1500);

#[derive(Debug)]
pub enum News {
    Message(Message),
    /// `crashed` is false if somebody else killed it.
    Ended {
        how: String,
        crashed: bool,
    },
}

/// Dropping it kills the process.
#[derive(Debug)]
pub struct Worker {
    pid: u32,
    requests: mpsc::Sender<Vec<u8>>,
    news: mpsc::Receiver<News>,
    vigil: Vigil,
    ready_at: Option<Duration>,
    missed_a_request: bool,
}

impl Worker {
    pub fn spawn(models: &Models, cache_dir: &Path) -> io::Result<Self> {
        let mut child = Command::new(this_program())
            .arg("worker")
            .env_remove("NOTIFY_SOCKET")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        let (Some(pid), Some(input), Some(output)) = (child.id(), child.stdin.take(), child.stdout.take()) else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        let (requests, outgoing) = mpsc::channel(QUEUE);
        let (incoming, news) = mpsc::channel(QUEUE);
        tokio::spawn(write(input, outgoing));
        tokio::spawn(async move {
            tokio::select! {
                () = read(child, output, &incoming) => {}
                () = incoming.closed() => {}
            }
        });
        let mut worker = Self { pid, requests, news, vigil: Vigil::default(), ready_at: None, missed_a_request: false };
        worker.send(&Request::Start { models: models.clone(), cache_dir: cache_dir.to_owned() });
        Ok(worker)
    }

    pub fn send(&mut self, request: &Request) {
        // Only a path that is not Unicode cannot be written. The worker is then replaced, and the log says so.
        let Ok(mut line) = serde_json::to_vec(request) else { return self.missed_a_request = true };
        line.push(b'\n');
        let sent = self.requests.try_send(line);
        self.missed_a_request |= matches!(sent, Err(mpsc::error::TrySendError::Full(_)));
    }

    pub async fn next(&mut self) -> News {
        let news = self.news.recv().await.unwrap_or(News::Ended { how: "ended".into(), crashed: false });
        match news {
            News::Message(Message::Ready(_)) => {
                self.ready_at = Some(protocol::monotonic_now());
                self.vigil.heartbeat();
            }
            News::Message(Message::Heartbeat(_)) => self.vigil.heartbeat(),
            _ => {}
        }
        news
    }

    /// Lets it close its cameras, since Argus refuses the next client after one that did not.
    pub async fn close(self) {
        let Self { requests, mut news, .. } = self;
        drop(requests);
        let _ = tokio::time::timeout(CLOSING_TIME, async { while news.recv().await.is_some() {} }).await;
    }

    /// How long it has been serving, if it is.
    pub fn served(&self) -> Option<Duration> {
        self.ready_at.map(|since| protocol::monotonic_now() - since)
    }

    /// Lets time pass, and says what is wrong if the worker is hung.
    pub fn tick(&mut self, elapsed: Duration) -> Result<(), String> {
        if self.missed_a_request {
            return Err("could not be given a request".into());
        }
        let starting = self.ready_at.is_none().then(|| activity(self.pid).unwrap_or_default());
        self.vigil.tick(elapsed, starting)
    }
}

/// After a package upgrade the program's path names a deleted file, but the kernel's link still opens it.
pub fn this_program() -> PathBuf {
    std::env::current_exe().ok().filter(|path| path.exists()).unwrap_or_else(|| "/proc/self/exe".into())
}

async fn write(mut input: ChildStdin, mut lines: mpsc::Receiver<Vec<u8>>) {
    while let Some(line) = lines.recv().await
        && input.write_all(&line).await.is_ok()
    {}
}

async fn read(mut child: Child, output: ChildStdout, news: &mpsc::Sender<News>) {
    let kills_before = out_of_memory_kills();
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
    while output.read_until(b'\n', &mut line).await.is_ok_and(|length| length > 0) {
        // A crash can tear a line, and a plugin may print to standard output.
        if let Ok(message) = serde_json::from_slice(&line) {
            let _ = news.send(News::Message(message)).await;
        }
        line.clear();
    }
    let (how, crashed) = match child.wait().await {
        Ok(status) if status.signal() != Some(libc::SIGKILL) => (format!("ended ({status})"), true),
        Ok(_) if out_of_memory_kills() > kills_before => ("was killed, probably for lack of memory".into(), true),
        Ok(_) => ("was killed".into(), false),
        Err(error) => (format!("was lost ({error})"), false),
    };
    let _ = news.send(News::Ended { how, crashed }).await;
}

fn out_of_memory_kills() -> Option<u64> {
    let statistics = std::fs::read_to_string("/proc/vmstat").ok()?;
    statistics.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}

fn activity(pid: u32) -> Option<Activity> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    // Major faults, then user and system time. Faults count, since loading from a slow card takes little processor.
    let counters = [9, 11, 12].iter().filter_map(|&index| fields.get(index)?.parse::<u64>().ok());
    Some(Activity { cpu_ticks: counters.sum(), is_stopped: fields.first() == Some(&"T") })
}
