//! A running appliance: `linewatch run` in a folder of its own.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};

use linewatch_core::power::SOCKET_PATH;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, kill_process_group};
use tempfile::TempDir;

use crate::{files, wait};

/// The node's id, unless the configuration has a `[node]` table.
pub const NODE: &str = "test-node";

/// The agent and its worker. Dropping it kills both, and prints the log if the test is failing.
pub struct Appliance {
    program: PathBuf,
    dir: TempDir,
    environment: Vec<(String, String)>,
    agent: Child,
}

impl Appliance {
    /// Starts from this configuration, in which `{dir}` stands for the appliance's folder.
    pub fn start(config: &str) -> Self {
        Self::start_in(TempDir::new().unwrap(), config, &[])
    }

    /// Starts in a prepared folder, with more environment variables. A `board` folder in it is the board's tree.
    pub fn start_in(dir: TempDir, config: &str, environment: &[(&str, &str)]) -> Self {
        Self::start_program_in(&files::program("linewatch"), dir, config, environment)
    }

    /// Like [`Appliance::start_in`], with another release's program.
    pub fn start_program_in(program: &Path, dir: TempDir, config: &str, environment: &[(&str, &str)]) -> Self {
        write_config(dir.path(), config);
        Self::start_on_its_file(program, dir, environment)
    }

    /// Like [`Appliance::start_in`], with a configuration that something else has written.
    pub fn start_from(dir: TempDir, config_file: &Path, environment: &[(&str, &str)]) -> Self {
        std::os::unix::fs::symlink(config_file, dir.path().join("linewatch.toml")).unwrap();
        Self::start_on_its_file(&files::program("linewatch"), dir, environment)
    }

    fn start_on_its_file(program: &Path, dir: TempDir, environment: &[(&str, &str)]) -> Self {
        let environment: Vec<_> = environment.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        let agent = spawn(program, dir.path(), &environment);
        Self { program: program.to_owned(), dir, environment, agent }
    }

    /// The folder that holds `linewatch.toml`, the log and `state/`.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    /// The agent's process id.
    pub fn pid(&self) -> u32 {
        self.agent.id()
    }

    /// The vision worker's process id, once there is one.
    pub fn worker_pid(&self) -> u32 {
        let is_our_worker = |pid: &u32| {
            let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
            read("status").contains(&format!("\nPPid:\t{}\n", self.pid())) && read("cmdline").contains("\0worker\0")
        };
        wait::until("a vision worker", || {
            let processes = fs::read_dir("/proc").unwrap().flatten();
            processes.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).find(is_our_worker)
        })
    }

    /// Sends the agent a signal.
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.agent), signal).unwrap();
    }

    /// Sends the vision worker a signal.
    pub fn signal_worker(&self, signal: Signal) {
        kill_process(Pid::from_raw(self.worker_pid().cast_signed()).unwrap(), signal).unwrap();
    }

    /// Replaces the configuration file. The agent reads it on `Signal::HUP`.
    pub fn rewrite(&self, config: &str) {
        write_config(self.dir(), config);
    }

    /// All that has been written to standard error, over every start.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.dir().join("log")).unwrap_or_default()).into_owned()
    }

    /// Waits until the log contains `text`.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait::until(&format!("{text:?} in the log"), || self.log().contains(text).then_some(()));
    }

    /// Waits until the agent ends.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait::until("the agent to end", || self.agent.try_wait().unwrap())
    }

    /// Stops the agent with SIGTERM.
    #[track_caller]
    pub fn stop(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    /// Ends the agent and its worker at once, as a power cut would.
    pub fn kill(&mut self) {
        if self.agent.try_wait().unwrap().is_none() {
            kill_process_group(Pid::from_child(&self.agent), Signal::KILL).unwrap();
            self.agent.wait().unwrap();
        }
    }

    /// Starts a new agent on the same files.
    pub fn start_again(&mut self) {
        self.kill();
        self.agent = spawn(&self.program, self.dir.path(), &self.environment);
    }

    /// Starts another release's program on the same files.
    pub fn switch_to(&mut self, program: &Path) {
        self.program = program.to_owned();
        self.start_again();
    }
}

impl Drop for Appliance {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- the appliance's log ---\n{}", self.log());
        }
    }
}

/// Writes `linewatch.toml` in `dir`, adding a `[node]` table if there is none.
pub fn write_config(dir: &Path, config: &str) -> PathBuf {
    let node = format!("\n[node]\nid = \"{NODE}\"\nstate_dir = \"state\"\n");
    let text = format!("{config}{}", if config.contains("[node]") { "" } else { &node });
    let file = dir.join("linewatch.toml");
    fs::write(&file, text.replace("{dir}", dir.to_str().unwrap())).unwrap();
    file
}

fn spawn(program: &Path, dir: &Path, environment: &[(String, String)]) -> Child {
    let reaches_a_watchdog = !dir.join("board").is_dir() && Path::new("/").join(SOCKET_PATH).exists();
    assert!(!reaches_a_watchdog, "stop linewatch-watchdog first: a test's agent would give it orders");
    // The file names in a configuration are relative to where it really is.
    let file = dir.join("linewatch.toml");
    Command::new(program)
        .args(["run", "--config"])
        .arg(fs::read_link(&file).unwrap_or(file))
        .args(dir.join("board").is_dir().then_some(["--root".into(), dir.join("board")]).into_iter().flatten())
        .env_remove("NOTIFY_SOCKET")
        .env_remove("JOURNAL_STREAM")
        .env("NO_PROXY", "*")
        .envs(environment.iter().cloned())
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::options().create(true).append(true).open(dir.join("log")).unwrap())
        .process_group(0)
        .spawn()
        .unwrap()
}
