//! A real RTSP camera, in a process of its own so that it can be killed and stalled.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};

pub const PASSWORD: &str = "hunter2";
/// One slice a frame: the payloader repeats its headers before each slice, which would split key frames in two.
pub const H264: &str =
    "x264enc threads=1 tune=zerolatency speed-preset=ultrafast key-int-max=5 ! rtph264pay name=pay0 config-interval=-1";
pub const H265: &str = "x265enc tune=zerolatency speed-preset=ultrafast key-int-max=5 option-string=log-level=none \
                        ! h265parse ! rtph265pay name=pay0 config-interval=-1";

/// What a server serves.
#[derive(Clone, Copy)]
pub struct Stream<'a> {
    pub size: (u32, u32),
    pub fps: u32,
    /// From raw video to the payloader, and any further streams.
    pub encoding: &'a str,
    pub login_method: &'a str,
    pub password: &'a str,
}

impl Default for Stream<'_> {
    fn default() -> Self {
        Self { size: (160, 120), fps: 5, encoding: H264, login_method: "digest", password: PASSWORD }
    }
}

pub struct RtspServer {
    process: Child,
    pub port: u16,
}

impl RtspServer {
    pub fn start(stream: Stream<'_>) -> Self {
        Self::start_on(0, stream)
    }

    pub fn start_on(
        port: u16,
        Stream { size: (width, height), fps, encoding, login_method, password }: Stream<'_>,
    ) -> Self {
        let caps = format!("video/x-raw,format=I420,width={width},height={height},framerate={fps}/1");
        Self::launch(
            port,
            login_method,
            password,
            &format!("videotestsrc is-live=true pattern=ball ! {caps} ! {encoding}"),
        )
    }

    /// Serves a whole pipeline, from its source to its payloader, with the usual login.
    #[allow(dead_code, reason = "the tests of clips use it")]
    pub fn serving(description: &str) -> Self {
        Self::launch(0, "digest", PASSWORD, description)
    }

    fn launch(port: u16, login_method: &str, password: &str, description: &str) -> Self {
        // The system's Python is the one that has GStreamer's bindings.
        let mut process = Command::new("/usr/bin/python3")
            .args(["-c", include_str!("rtsp_server.py"), &port.to_string(), login_method, password])
            .arg(description)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let line = BufReader::new(process.stdout.as_mut().unwrap()).lines().next();
        let port = line.expect("the RTSP server needs python3-gi and gir1.2-gst-rtsp-server-1.0").unwrap();
        Self { process, port: port.parse().unwrap() }
    }

    /// With the usual login.
    pub fn url(&self) -> String {
        format!("rtsp://admin:{PASSWORD}@127.0.0.1:{}/stream", self.port)
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.process), signal).unwrap();
    }

    pub fn kill(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

impl Drop for RtspServer {
    fn drop(&mut self) {
        self.kill();
    }
}
