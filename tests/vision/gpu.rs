//! The fast path on a discrete NVIDIA GPU. Each test prints what it measures, so run them one at a time.
//!
//! `LINEWATCH_TEST_CLIP_1080P` names an H.264 MP4 file of 1080p at 30 fps, with at least 1,100 frames.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use linewatch_core::camera::FrameMemory;
use linewatch_core::config::model::{Device, ModelConfig};
use linewatch_core::detection::FrameDetections;
use linewatch_core::health::Health;
use linewatch_core::time::Timestamp;
use linewatch_tests::appliance::Appliance;
use linewatch_tests::files::{skip, test_data};
use linewatch_tests::mosquitto::{Mosquitto, Subscriber};
use serde_json::json;

use crate::worker::Worker;

const MODEL: &str = "models/yolov8n.onnx";
const BOTTLES: &str = "video/bottles.mp4";
const SETTLING: Duration = Duration::from_secs(2);
const MEASURING: Duration = Duration::from_secs(8);

fn clip_1080p() -> Option<PathBuf> {
    let clip = std::env::var_os("LINEWATCH_TEST_CLIP_1080P").map(|path| std::fs::canonicalize(path).unwrap());
    if clip.is_none() {
        skip("LINEWATCH_TEST_CLIP_1080P is not set");
    }
    clip
}

struct Rig {
    appliance: Appliance,
    seen: Subscriber,
    started: Instant,
    _broker: Mosquitto,
}

/// What one stretch of steady running gave.
struct Stretch {
    published_per_s: f64,
    /// Frames that were decoded but never reached the subscriber.
    lost: u64,
    /// From decoded frame to the subscriber, in order.
    latencies_ms: Vec<i64>,
    /// The agent's and the worker's.
    cores: [f64; 2],
    health: Health,
}

impl Rig {
    fn start(clip: &Path, cameras: usize, setting: &str) -> Option<Self> {
        let (model, broker) = (test_data(MODEL)?, Mosquitto::start());
        let seen = broker.subscribe("linewatch/#");
        let camera = |index| format!("[[camera]]\nname = 'c{index}'\nsource = {clip:?}\nfps = 30\n{setting}\n");
        let config = format!(
            "[model]\npath = {model:?}\ndevice = 'cuda'\n[mqtt]\nurl = '{}'\n[health]\ninterval_s = 1\n{}",
            broker.url(),
            (0..cameras).map(camera).collect::<String>(),
        );
        Some(Self { started: Instant::now(), appliance: Appliance::start(&config), seen, _broker: broker })
    }

    /// Waits until every camera streams, and checks that each is on the fast path.
    fn health(&self) -> Health {
        self.seen.clear();
        let streams =
            |camera: &serde_json::Value| camera["state"] == "streaming" && camera["frames"].as_u64() > Some(0);
        let health =
            self.seen.wait_for_json("/health", |health| health["cameras"].as_array().unwrap().iter().all(streams));
        let health: Health = serde_json::from_value(health).unwrap();
        assert_eq!(health.vision.engine.as_deref(), Some("cuda"));
        for camera in &health.cameras {
            let path = (camera.decoder.as_deref(), camera.memory, camera.reconnects);
            assert_eq!(path, (Some("nvh264dec"), Some(FrameMemory::Gpu), 0), "{camera:?}");
        }
        health
    }

    fn measure(&self) -> Stretch {
        self.health();
        std::thread::sleep(SETTLING);
        let processes = [self.appliance.pid(), self.appliance.worker_pid()];
        self.seen.clear();
        let (began, began_ms, cpu_before) = (Instant::now(), Timestamp::now().unix_ms(), processes.map(cpu_s));
        std::thread::sleep(MEASURING);
        let (cpu_after, elapsed_s) = (processes.map(cpu_s), began.elapsed().as_secs_f64());
        let messages = self.seen.messages("/detections");
        let (mut lost, mut latencies_ms, mut last_frames) = (0, Vec::new(), std::collections::HashMap::new());
        for message in &messages {
            let result: FrameDetections = serde_json::from_slice(&message.payload).unwrap();
            let received_ms = began_ms + message.received.saturating_duration_since(began).as_millis() as i64;
            latencies_ms.push(received_ms - result.time.unix_ms());
            lost += last_frames.insert(&message.topic, result.frame).map_or(0, |last| result.frame - last - 1);
        }
        latencies_ms.sort_unstable();
        let cores = [0, 1].map(|index| (cpu_after[index] - cpu_before[index]) / elapsed_s);
        Stretch { published_per_s: messages.len() as f64 / elapsed_s, lost, latencies_ms, cores, health: self.health() }
    }
}

fn cpu_s(pid: u32) -> f64 {
    const TICKS_PER_S: f64 = 100.0;
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let user_and_system = stat.rsplit_once(')').unwrap().1.split_whitespace().skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_PER_S
}

fn gpu_memory_mib() -> Option<i64> {
    let output = Command::new("nvidia-smi").args(["--query-gpu=memory.used", "--format=csv,noheader,nounits"]).output();
    String::from_utf8_lossy(&output.ok()?.stdout).lines().next()?.trim().parse().ok()
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_run_takes_a_video_through_hardware_decode_to_mqtt_soon_after_a_cold_or_warm_start() {
    let Some(mut rig) = test_data(BOTTLES).and_then(|clip| Rig::start(&clip, 1, "")) else { return };
    let cold = rig.seen.wait_for("/detections", |_| true).received - rig.started;
    rig.seen.wait_for_json("/detections", |result| result["detections"][0]["label"] == "bottle");
    println!("first detection after a cold start: {cold:.2?}; {:?}", rig.health().cameras[0]);
    assert!(rig.appliance.stop().success());
    rig.seen.wait_for("/status", |status| status.text() == "offline");
    rig.seen.clear();
    let restarted = Instant::now();
    rig.appliance.start_again();
    let warm = rig.seen.wait_for("/detections", |_| true).received - restarted;
    println!("first detection after a warm start: {warm:.2?}\n{}", rig.appliance.log());
    assert!(cold < Duration::from_secs(20) && warm < Duration::from_secs(2));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_a_file_loops_in_the_hardware_decoder_and_its_snapshot_matches_the_cpus() {
    let Some((model, clip)) = test_data(MODEL).zip(test_data(BOTTLES)) else { return };
    let [cpu_bytes, gpu_bytes] = [Device::Cpu, Device::Cuda].map(|device| {
        let first_frame = json!({"name": "first", "source": clip, "fps": 0.01});
        let mut worker = Worker::start_with(ModelConfig { device, ..ModelConfig::new(&model) }, &[first_frame]);
        worker.next("detections", |_| true);
        worker.send(&json!({"picture": {"id": 1, "camera": "first", "max_side": 640}}));
        let bytes = worker.next("picture", |_| true)["picture"]["jpeg"].as_str().unwrap().len();
        if device == Device::Cuda {
            worker.set_cameras(&[json!({"name": "looping", "source": clip, "unpaced": true})]);
            let health = worker.health(|cameras| cameras[0].frames > 2500).remove(0);
            println!("after two loops: {health:?}");
            assert_eq!((health.memory, health.reconnects, health.dropped), (Some(FrameMemory::Gpu), 0, 0));
        }
        bytes
    });
    assert!(gpu_bytes.abs_diff(cpu_bytes) < cpu_bytes / 20, "{gpu_bytes} and {cpu_bytes} bytes");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_sixteen_cameras_of_1080p30_lose_no_frame_and_publish_within_20_ms() {
    let Some(rig) = clip_1080p().and_then(|clip| Rig::start(&clip, 16, "")) else { return };
    let Stretch { published_per_s, lost, latencies_ms, cores, health } = rig.measure();
    let [p50, p99, max] = [50, 99, 100].map(|percent| latencies_ms[(latencies_ms.len() - 1) * percent / 100]);
    let dropped: u64 = health.cameras.iter().map(|camera| camera.dropped).sum();
    println!(
        "16 cameras: {published_per_s:.0} results/s, {lost} lost ({dropped} dropped since the start), cores {cores:.2?}"
    );
    println!(
        "decoded frame to subscriber: p50 {p50} ms, p99 {p99} ms, max {max} ms; in health {:?}",
        health.vision.latency_p99_ms
    );
    assert!(lost == 0 && published_per_s > 475.0 && p99 < 20);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_eight_cameras_of_1080p30_take_under_half_a_core() {
    let idle_mib = gpu_memory_mib();
    let Some(rig) = clip_1080p().and_then(|clip| Rig::start(&clip, 8, "")) else { return };
    let Stretch { published_per_s, cores: [agent, worker], .. } = rig.measure();
    let used_mib = gpu_memory_mib().zip(idle_mib).map(|(now, idle)| now - idle);
    println!(
        "8 cameras: {published_per_s:.0} results/s, cores: agent {agent:.3}, worker {worker:.3}; GPU memory {used_mib:?} MiB"
    );
    assert!(published_per_s > 237.0 && agent + worker < 0.5);
}

/// The frames per second of 16 decoders with nothing behind them. Two lengths cancel the time to start.
fn decoder_alone_fps(clip: &Path) -> f64 {
    let [short, long] = [100, 1100].map(|frames| {
        let decode = "qtdemux ! h264parse ! nvh264dec ! video/x-raw(memory:CUDAMemory)";
        let branch =
            format!("filesrc location={} ! {decode} ! identity eos-after={frames} ! fakesink ", clip.display());
        let began = Instant::now();
        assert!(
            Command::new("gst-launch-1.0")
                .arg("-q")
                .args(branch.repeat(16).split_whitespace())
                .status()
                .unwrap()
                .success()
        );
        began.elapsed().as_secs_f64()
    });
    16.0 * 1000.0 / (long - short)
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_sixteen_unpaced_streams_reach_mqtt_at_the_decoders_own_limit() {
    let Some(clip) = clip_1080p() else { return };
    let Some(rig) = Rig::start(&clip, 16, "unpaced = true") else { return };
    let Stretch { published_per_s, lost, cores, health, .. } = rig.measure();
    let analysed: f64 = health.cameras.iter().map(|camera| camera.fps).sum();
    println!(
        "16 unpaced streams: {analysed:.0} analysed/s, {published_per_s:.0} published/s, {lost} lost, cores {cores:.2?}"
    );
    drop(rig);
    let decoder_alone = decoder_alone_fps(&clip);
    println!("the decoder alone: {decoder_alone:.0} frames/s");
    assert!(published_per_s > 0.85 * decoder_alone);
}
