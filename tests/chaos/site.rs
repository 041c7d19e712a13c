//! A node with its camera, disk, clock, link and broker, and the faults that each can have.

use std::fs;
use std::thread::sleep;
use std::time::Duration;

use linewatch_tests::appliance::{Appliance, NODE, Signal};
use linewatch_tests::disk::{DiskFault, FaultyDisk, flip_a_bit};
use linewatch_tests::mosquitto::{Mosquitto, Subscriber};
use linewatch_tests::proxy::Proxy;
use linewatch_tests::wait;
use rustix::process::{Pid, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::camera::{Camera, CameraFault, FPS};
use crate::clock::NodeClock;
use crate::observer::Observer;

const MIN_FPS: f64 = 8.0;
const MODEL: &str = "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n";
const COMMIT_MS: u32 = 500;
const SLOW_COMMIT_MS: u32 = 5000;
/// 64 kbit/s, which the detections alone would fill.
const THIN_BYTES_PER_S: u64 = 8000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Camera(CameraFault),
    RateUnderFloor,
    UndoneTrial,
    WorkerKilled,
    WorkerStopped,
    Restart,
    Crash,
    CrashWithSlowCommits,
    StartIn1970,
    DamagedCoverage,
    DamagedOutbox,
    Disk(DiskFault),
    CrashOnDisk(DiskFault),
    ThinLink,
    BlackHole,
    NoAcknowledgements,
    BrokerDown,
}

impl Fault {
    pub const ALL: [Self; 23] = [
        Self::Camera(CameraFault::Stall),
        Self::Camera(CameraFault::Freeze),
        Self::Camera(CameraFault::Down),
        Self::RateUnderFloor,
        Self::UndoneTrial,
        Self::WorkerKilled,
        Self::WorkerStopped,
        Self::Restart,
        Self::Crash,
        Self::CrashWithSlowCommits,
        Self::StartIn1970,
        Self::DamagedCoverage,
        Self::DamagedOutbox,
        Self::Disk(DiskFault::Full),
        Self::Disk(DiskFault::ReadOnly),
        Self::Disk(DiskFault::Stalled),
        Self::Disk(DiskFault::Unreadable),
        Self::CrashOnDisk(DiskFault::ReadOnly),
        Self::CrashOnDisk(DiskFault::Stalled),
        Self::ThinLink,
        Self::BlackHole,
        Self::NoAcknowledgements,
        Self::BrokerDown,
    ];

    /// Whether counts or totals are at risk for as long as it lasts. An event that is held back shows by itself.
    pub fn is_a_risk(self) -> bool {
        matches!(
            self,
            Self::Camera(_)
                | Self::RateUnderFloor
                | Self::WorkerStopped
                | Self::Disk(DiskFault::ReadOnly | DiskFault::Stalled)
                | Self::NoAcknowledgements
        )
    }
}

pub struct Site {
    pub app: Appliance,
    pub camera: Camera,
    pub clock: NodeClock,
    pub observer: Observer,
    pub seen: Subscriber,
    disk: FaultyDisk,
    proxy: Proxy,
    broker: Mosquitto,
    /// The configuration, up to the value of the commit interval.
    config: String,
    commands_sent: u32,
}

impl Site {
    pub fn start(seed: u64) -> Self {
        let dir = TempDir::new().unwrap();
        let camera = Camera::start(seed);
        let clock = NodeClock::new(dir.path());
        let disk = FaultyDisk::new(dir.path());
        let broker = Mosquitto::start();
        let seen = broker.subscribe("linewatch/+/events");
        for topic in ["linewatch/+/command/reply", "linewatch/+/camera/+/counts"] {
            seen.also_subscribe(topic);
        }
        let proxy = Proxy::start(broker.port());
        let port = wait::free_port();
        let config = format!(
            "{MODEL}[[camera]]\nname = 'belt'\nsource = '{}'\nfps = {FPS}\nmin_fps = {MIN_FPS}\n\
             [[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\n\
             [health]\ninterval_s = 1\n[http]\nlisten = '127.0.0.1:{port}'\n\
             [mqtt]\nurl = '{}'\ncommands = ['set_camera_rate', 'apply_config']\noutbox.commit_interval_ms = ",
            camera.url, proxy.url
        );
        let [(_, disk_library), disk_folder] = disk.environment();
        let libraries = format!("{disk_library} {}", clock.library.display());
        let environment =
            [("LD_PRELOAD", &*libraries), disk_folder, ("LINEWATCH_TEST_CLOCK", clock.flag.to_str().unwrap())];
        let app = Appliance::start_in(dir, &format!("{config}{COMMIT_MS}\n"), &environment);
        let observer = Observer::start(port);
        Self { app, camera, clock, observer, seen, disk, proxy, broker, config, commands_sent: 0 }
    }

    /// Returns once the cause has been removed. The node may not have recovered yet.
    pub fn inject(&mut self, fault: Fault, length: Duration, random: &mut fastrand::Rng) {
        let state = self.app.dir().join("state");
        match fault {
            Fault::Camera(fault) => {
                self.camera.set_fault(Some(fault));
                sleep(length);
                self.camera.set_fault(None);
            }
            Fault::RateUnderFloor => {
                let set_rate = |fps| json!({"command": "set_camera_rate", "camera": "belt", "fps": fps});
                assert_eq!(self.command(set_rate(1.0))["ok"], true);
                sleep(length);
                assert_eq!(self.command(set_rate(FPS))["ok"], true);
            }
            Fault::UndoneTrial => {
                let dead = format!("{MODEL}[[camera]]\nname = 'x'\nsource = 'http://127.0.0.1:{}'", wait::free_port());
                let reply = self.command(json!({"command": "apply_config", "config": dead, "timeout_s": 5}));
                assert!(reply["error"].as_str().unwrap().contains("was undone"), "{reply}");
            }
            Fault::WorkerKilled => self.app.signal_worker(Signal::KILL),
            Fault::WorkerStopped => {
                let worker = Pid::from_raw(self.app.worker_pid().cast_signed()).unwrap();
                kill_process(worker, Signal::STOP).unwrap();
                sleep(length);
                // The agent may have replaced it by now.
                self.app.signal_worker(Signal::CONT);
            }
            Fault::Restart => {
                assert!(self.app.stop().success());
                self.app.start_again();
            }
            Fault::Crash => {
                self.app.kill();
                sleep(length / 4);
                self.app.start_again();
            }
            Fault::CrashWithSlowCommits => {
                self.app.rewrite(&format!("{}{SLOW_COMMIT_MS}\n", self.config));
                self.app.signal(Signal::HUP);
                sleep(length);
                self.app.kill();
                self.app.rewrite(&format!("{}{COMMIT_MS}\n", self.config));
                self.app.start_again();
            }
            Fault::StartIn1970 => {
                self.app.kill();
                sleep(length / 2);
                self.clock.put_back();
                self.app.start_again();
                self.observer.wait_until("frames in 1970", |sample| sample.is_streaming);
                sleep(length / 2);
                self.clock.set_right();
            }
            Fault::DamagedCoverage => {
                self.app.kill();
                let mut record = fs::read(state.join("coverage.json")).unwrap_or(vec![0]);
                let index = random.usize(..record.len());
                record[index] ^= 1 << random.u8(..8);
                fs::write(state.join("coverage.json"), record).unwrap();
                self.app.start_again();
            }
            Fault::DamagedOutbox => {
                self.app.kill();
                flip_a_bit(&state, random);
                self.app.start_again();
            }
            Fault::Disk(disk_fault) | Fault::CrashOnDisk(disk_fault) => {
                self.disk.begin(disk_fault);
                sleep(length);
                let crashes = matches!(fault, Fault::CrashOnDisk(_));
                if crashes {
                    self.app.kill();
                }
                self.disk.end(disk_fault);
                if crashes {
                    self.app.start_again();
                }
            }
            Fault::ThinLink => self.on_link(length, |proxy| proxy.limit(THIN_BYTES_PER_S)),
            Fault::BlackHole => self.on_link(length, Proxy::black_hole),
            Fault::NoAcknowledgements => self.on_link(length, Proxy::swallow_acks),
            Fault::BrokerDown => {
                self.broker.stop();
                sleep(length);
                self.broker.restart();
            }
        }
    }

    fn on_link(&self, length: Duration, begin: impl Fn(&Proxy)) {
        begin(&self.proxy);
        sleep(length);
        self.proxy.heal();
    }

    /// A command is lost while the node is away, so it is sent until it is answered. A repeat does not run again.
    fn command(&mut self, mut command: Value) -> Value {
        self.commands_sent += 1;
        command["id"] = self.commands_sent.to_string().into();
        command["expires"] = "2999-01-01T00:00:00Z".into();
        wait::until("a reply", || {
            self.seen.publish(&format!("linewatch/{NODE}/command"), command.to_string());
            sleep(Duration::from_millis(300));
            self.seen.messages("/reply").iter().map(|reply| reply.json()).find(|reply| reply["id"] == command["id"])
        })
    }
}
