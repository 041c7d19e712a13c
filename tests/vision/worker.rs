//! Drives a vision worker as the agent does, to see what no topic shows.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::Instant;

use linewatch_core::camera::CameraHealth;
use linewatch_core::config::camera::CameraConfig;
use linewatch_core::config::model::{Device, ModelConfig};
use linewatch_tests::{files, wait};
use serde_json::{Value, json};
use tempfile::TempDir;

pub struct Worker {
    pub process: Child,
    messages: Receiver<Value>,
    _cache: TempDir,
}

impl Worker {
    /// With the built-in model on the CPU. Each camera is a `[[camera]]` table.
    pub fn start(cameras: &[Value]) -> Self {
        Self::start_with(ModelConfig { device: Device::Cpu, ..ModelConfig::new("builtin:conveyor") }, cameras)
    }

    pub fn start_with(model: ModelConfig, cameras: &[Value]) -> Self {
        let mut command = Command::new(files::program("linewatch"));
        let mut process = command.arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (sender, messages) = mpsc::channel();
        let output = BufReader::new(process.stdout.take().unwrap());
        std::thread::spawn(move || {
            let parsed = output.lines().map_while(Result::ok).filter_map(|line| serde_json::from_str(&line).ok());
            parsed.into_iter().try_for_each(|message| sender.send(message))
        });
        let cache = TempDir::new().unwrap();
        let start = json!({"start": {"models": {"default": model}, "cache_dir": cache.path()}});
        let mut worker = Self { process, messages, _cache: cache };
        worker.send(&start);
        worker.set_cameras(cameras);
        worker
    }

    pub fn send(&mut self, request: &Value) {
        writeln!(self.process.stdin.as_mut().unwrap(), "{request}").unwrap();
    }

    pub fn set_cameras(&mut self, cameras: &[Value]) {
        let spec = |table: &Value| serde_json::from_value::<CameraConfig>(table.clone()).unwrap().spec().unwrap();
        self.send(&json!({"cameras": cameras.iter().map(spec).collect::<Vec<_>>()}));
    }

    /// The next message of this kind that passes the test.
    #[track_caller]
    pub fn next(&self, kind: &str, test: impl Fn(&Value) -> bool) -> Value {
        let deadline = Instant::now() + wait::TIMEOUT;
        let mut last = Value::Null;
        while let Some(Ok(message)) =
            deadline.checked_duration_since(Instant::now()).map(|left| self.messages.recv_timeout(left))
        {
            match message.get(kind) {
                Some(body) if test(body) => return body.clone(),
                Some(body) => last = body.clone(),
                None => {}
            }
        }
        panic!("no fitting {kind} came; the last was {last}");
    }

    /// The cameras in the next heartbeat in which they pass the test.
    #[track_caller]
    pub fn health(&self, test: impl Fn(&[CameraHealth]) -> bool) -> Vec<CameraHealth> {
        let cameras = |beat: &Value| serde_json::from_value::<Vec<CameraHealth>>(beat["cameras"].clone()).unwrap();
        cameras(&self.next("heartbeat", |beat| test(&cameras(beat))))
    }

    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait::until("the worker to end", || self.process.try_wait().unwrap())
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

/// A live camera that costs little.
pub fn live_source(fps: u32) -> String {
    format!("gst:videotestsrc is-live=true pattern=ball ! video/x-raw,format=I420,width=96,height=64,framerate={fps}/1")
}
