//! The real watchdog binary, always confined to a tree.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus};

use linewatch_core::power::{Heartbeat, PowerEvent, SOCKET_PATH, WatchdogReply, WatchdogReport, WatchdogRequest};
use linewatch_tests::jetson::Jetson;
use linewatch_tests::{files, wait};
use rustix::process::{Pid, Signal, kill_process};

pub struct Watchdog {
    board: Jetson,
    process: Child,
}

/// The command that runs the watchdog on `board`.
pub fn command(board: &Jetson, settings: &str) -> Command {
    board.put("watchdog.toml", settings);
    let mut command = Command::new(files::program("linewatch-watchdog"));
    command.arg("--config").arg(board.root.join("watchdog.toml")).arg("--root").arg(&board.root);
    command.env_remove("NOTIFY_SOCKET").env_remove("JOURNAL_STREAM");
    command
}

/// Sends any bytes, and gives the answer.
pub fn send(board: &Jetson, bytes: &[u8]) -> Option<WatchdogReply> {
    let mut stream = UnixStream::connect(board.root.join(SOCKET_PATH)).ok()?;
    stream.write_all(bytes).ok();
    let mut line = String::new();
    BufReader::new(stream).read_line(&mut line).ok()?;
    serde_json::from_str(&line).ok()
}

impl Watchdog {
    /// Returns once it answers. Dropping it is a crash.
    pub fn start(board: &Jetson, settings: &str) -> Self {
        let log = File::options().create(true).append(true).open(board.root.join("log")).unwrap();
        let watchdog = Self { process: command(board, settings).stderr(log).spawn().unwrap(), board: board.clone() };
        wait::until("the watchdog's socket", || send(board, b"\"status\"\n"));
        watchdog
    }

    pub fn pid(&self) -> u32 {
        self.process.id()
    }

    pub fn ask(&self, request: &WatchdogRequest) -> WatchdogReply {
        send(&self.board, (serde_json::to_string(request).unwrap() + "\n").as_bytes()).unwrap()
    }

    /// Repeats a heartbeat, or with `None` only looks, until the report passes `test`.
    #[track_caller]
    pub fn until(&self, heartbeat: Option<&Heartbeat>, test: impl Fn(&WatchdogReport) -> bool) -> WatchdogReport {
        let request = heartbeat.cloned().map_or(WatchdogRequest::Status, WatchdogRequest::Heartbeat);
        wait::until("the watchdog's report", || match self.ask(&request) {
            WatchdogReply::Report(report) if test(&report) => Some(*report),
            _ => {
                std::thread::sleep(std::time::Duration::from_millis(75));
                None
            }
        })
    }

    #[track_caller]
    pub fn event(&self, words: &str) -> PowerEvent {
        let find = |report: &WatchdogReport| {
            report.notices.iter().map(|it| it.event.clone()).find(|it| it.reason().contains(words))
        };
        find(&self.until(None, |report| find(report).is_some())).unwrap()
    }

    pub fn stop(mut self) -> ExitStatus {
        kill_process(Pid::from_child(&self.process), Signal::TERM).unwrap();
        wait::until("the watchdog to end", || self.process.try_wait().unwrap())
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
        if std::thread::panicking() {
            eprintln!(
                "--- the watchdog's log ---\n{}",
                fs::read_to_string(self.board.root.join("log")).unwrap_or_default()
            );
        }
    }
}

#[track_caller]
pub fn assert_refused(reply: WatchdogReply, words: &str) {
    assert!(matches!(&reply, WatchdogReply::Refused(why) if why.contains(words)), "{reply:?}");
}
