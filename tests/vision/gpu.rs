//! The fast path on a discrete NVIDIA GPU. Each test prints what it measures as JSON, so run them one at a time.
//!
//! `LINEWATCH_TEST_CLIP_1080P` names an H.264 MP4 file of 1080p at 30 fps, with at least 1,100 frames.
//! `LINEWATCH_TEST_MODEL` names a COCO detector to use in place of YOLOv8n.
//! `LINEWATCH_TEST_RELEASE` names the program of an earlier release, built with `--release`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use linewatch_core::camera::FrameMemory;
use linewatch_core::config::model::{Device, ModelConfig};
use linewatch_core::detection::FrameDetections;
use linewatch_core::health::Health;
use linewatch_core::time::Timestamp;
use linewatch_tests::cell::{Cell, CellOptions};
use linewatch_tests::files::{program, skip, test_data};
use linewatch_tests::mosquitto::Message;
use linewatch_tests::process::cpu_s;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::worker::Worker;

const MODEL: &str = "models/yolov8n.onnx";
const BOTTLES: &str = "video/bottles.mp4";
const SETTLING: Duration = Duration::from_secs(2);
const MEASURING: Duration = Duration::from_secs(5);

fn clip_1080p() -> Option<PathBuf> {
    let clip = std::env::var_os("LINEWATCH_TEST_CLIP_1080P").map(|path| std::fs::canonicalize(path).unwrap());
    if clip.is_none() {
        skip("LINEWATCH_TEST_CLIP_1080P is not set");
    }
    clip
}

fn model() -> Option<PathBuf> {
    let named = std::env::var_os("LINEWATCH_TEST_MODEL").map(|path| std::fs::canonicalize(path).unwrap());
    named.or_else(|| test_data(MODEL))
}

/// `tools/peer/compare_speed.py` collects these lines.
fn report(name: &str, figures: Value) {
    println!("\nFIGURES {}", json!({name: figures}));
}

struct Rig {
    cell: Cell,
    config: String,
}

/// What one stretch of steady running gave.
struct Measurement {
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
    /// With the kernels that earlier rigs have compiled.
    fn start(clip: &Path, cameras: usize, setting: &str) -> Option<Self> {
        Self::start_program(None, clip, cameras, setting)
    }

    fn start_program(release: Option<&Path>, clip: &Path, cameras: usize, setting: &str) -> Option<Self> {
        let dir = TempDir::new().unwrap();
        let kernels = program("linewatch").with_file_name("kernel-cache");
        [&kernels, &dir.path().join("state")].map(std::fs::create_dir_all).into_iter().for_each(Result::unwrap);
        std::os::unix::fs::symlink(kernels, dir.path().join("state/cache")).unwrap();
        Self::start_in(dir, release, clip, cameras, setting)
    }

    fn start_in(dir: TempDir, release: Option<&Path>, clip: &Path, cameras: usize, setting: &str) -> Option<Self> {
        let model = model()?;
        let camera = |index| format!("[[camera]]\nname = 'c{index}'\nsource = {clip:?}\nfps = 30\n{setting}\n");
        let config =
            format!("[model]\npath = {model:?}\ndevice = 'cuda'\n{}", (0..cameras).map(camera).collect::<String>());
        let cell = Cell::start_in(
            dir,
            &config,
            &CellOptions { health_interval_s: 1.0, program: release, ..CellOptions::default() },
        );
        Some(Self { cell, config })
    }

    /// Waits until every camera streams, and checks that each is on the fast path.
    fn health(&self) -> Health {
        self.cell.seen.clear();
        let streams =
            |camera: &serde_json::Value| camera["state"] == "streaming" && camera["frames"].as_u64() > Some(0);
        let health = self.cell.health(|health| health["cameras"].as_array().unwrap().iter().all(streams));
        let health: Health = serde_json::from_value(health).unwrap();
        assert_eq!(health.vision.engine.as_deref(), Some("cuda"));
        for camera in &health.cameras {
            let path = (camera.decoder.as_deref(), camera.memory, camera.reconnects);
            assert_eq!(path, (Some("nvh264dec"), Some(FrameMemory::Gpu), 0), "{camera:?}");
        }
        health
    }

    fn measure(&self) -> Measurement {
        self.health();
        std::thread::sleep(SETTLING);
        let processes = [self.cell.app.pid(), self.cell.app.worker_pid()];
        self.cell.seen.clear();
        let began = Instant::now();
        let began_ms = Timestamp::now().unix_ms();
        let cpu_before = processes.map(cpu_s);
        std::thread::sleep(MEASURING);
        let cpu_after = processes.map(cpu_s);
        let elapsed_s = began.elapsed().as_secs_f64();
        let messages = self.cell.seen.messages("/detections");
        let lost = frames_missing(&messages);
        let mut latencies_ms = Vec::new();
        for message in &messages {
            let result: FrameDetections = serde_json::from_slice(&message.payload).unwrap();
            let received_ms = began_ms + message.received.saturating_duration_since(began).as_millis() as i64;
            latencies_ms.push(received_ms - result.time.unix_ms());
        }
        latencies_ms.sort_unstable();
        let cores = [0, 1].map(|index| (cpu_after[index] - cpu_before[index]) / elapsed_s);
        Measurement {
            published_per_s: messages.len() as f64 / elapsed_s,
            lost,
            latencies_ms,
            cores,
            health: self.health(),
        }
    }
}

fn frames_missing(detections: &[Message]) -> u64 {
    let mut last_frames = std::collections::HashMap::new();
    let numbers = detections.iter().map(|message| (&message.topic, message.json()["frame"].as_u64().unwrap()));
    numbers.map(|(topic, frame)| last_frames.insert(topic, frame).map_or(0, |last| frame - last - 1)).sum()
}

fn gpu_memory_mib() -> Option<i64> {
    let output = Command::new("nvidia-smi").args(["--query-gpu=memory.used", "--format=csv,noheader,nounits"]).output();
    String::from_utf8_lossy(&output.ok()?.stdout).lines().next()?.trim().parse().ok()
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_run_takes_a_video_through_hardware_decode_to_mqtt_soon_after_a_cold_or_warm_start() {
    let Some(mut rig) = test_data(BOTTLES).and_then(|clip| Rig::start_in(TempDir::new().unwrap(), None, &clip, 1, ""))
    else {
        return;
    };
    let cold = rig.cell.seen.wait_for("/detections", |_| true).received - rig.cell.started;
    rig.cell.seen.wait_for_json("/detections", |result| result["detections"][0]["label"] == "bottle");
    rig.health();
    assert!(rig.cell.app.stop().success());
    rig.cell.seen.wait_for("/status", |status| status.text() == "offline");
    rig.cell.seen.clear();
    let restarted = Instant::now();
    rig.cell.app.start_again();
    let warm = rig.cell.seen.wait_for("/detections", |_| true).received - restarted;
    report("first_detection_s", json!({"cold": cold.as_secs_f64(), "warm": warm.as_secs_f64()}));
    assert!(cold < Duration::from_secs(20) && warm < cold);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_a_file_loops_in_the_hardware_decoder_and_its_snapshot_matches_the_cpus() {
    let Some((model, clip)) = model().zip(test_data(BOTTLES)) else { return };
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
fn gpu_sixteen_cameras_of_1080p30_lose_no_frame_publish_within_20_ms_and_go_on_through_a_model_swap() {
    let Some(rig) = clip_1080p().and_then(|clip| Rig::start(&clip, 16, "")) else { return };
    let Measurement { published_per_s, lost, latencies_ms, cores, health } = rig.measure();
    let [p50, p99, max] = [50, 99, 100].map(|percent| latencies_ms[(latencies_ms.len() - 1) * percent / 100]);
    let latency_ms = json!({"p50": p50, "p99": p99, "max": max});
    report(
        "sixteen_cameras",
        json!({"per_s": published_per_s, "lost": lost, "latency_ms": latency_ms, "cores": cores}),
    );
    assert!(lost == 0 && published_per_s > 475.0 && p99 < 20, "{health:?}");

    // The same network under another setting is loaded afresh, and takes over at this load.
    let worker = rig.cell.app.worker_pid();
    rig.cell.reload(&rig.config.replace("device =", "iou = 0.5\ndevice ="));
    rig.cell.event("config_applied");
    std::thread::sleep(SETTLING / 2);
    let messages = rig.cell.seen.messages("/detections");
    let lost = frames_missing(&messages);
    report("model_swap", json!({"frames": messages.len(), "lost": lost}));
    assert!(lost == 0 && rig.cell.app.worker_pid() == worker, "{}", rig.cell.app.log());
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_eight_cameras_take_under_half_a_core_and_300_mb_and_ten_times_as_many_no_more_than_ten_times_as_much() {
    let Some(clip) = clip_1080p() else { return };
    let idle_mib = gpu_memory_mib().expect("nvidia-smi gives the memory in use");
    let cost = |cameras: usize| {
        let rig = Rig::start(&clip, cameras, "")?;
        let Measurement { published_per_s, cores: [agent, worker], .. } = rig.measure();
        assert!(published_per_s > 29.5 * cameras as f64, "{published_per_s}");
        let used_mib = gpu_memory_mib()?;
        drop(rig);
        let mut alone = decoders(&clip, cameras, "fakesink sync=true").spawn().unwrap();
        std::thread::sleep(2 * SETTLING);
        let alone_mib = gpu_memory_mib();
        let has_ended = alone.try_wait().unwrap().is_some();
        alone.kill().unwrap();
        alone.wait().unwrap();
        assert!(!has_ended);
        let own_mb = (used_mib - alone_mib?) as f64 * 1.048576;
        let figures =
            json!({"agent_cores": agent, "worker_cores": worker, "gpu_mib": used_mib - idle_mib, "own_gpu_mb": own_mb});
        report(&format!("cost_of_{cameras}_cameras"), figures);
        Some((agent + worker, own_mb))
    };
    let [Some(eight), Some(two), Some(twenty)] = [8, 2, 20].map(cost) else { return };
    assert!(eight.0 < 0.5 && eight.1 < 300.0);
    assert!(twenty.0 <= 10.0 * two.0 && twenty.1 <= 10.0 * two.1);
}

/// GStreamer's hardware decoders in one CUDA context, with only `sink` behind each.
fn decoders(clip: &Path, count: usize, sink: &str) -> Command {
    let decode = "qtdemux ! h264parse ! nvh264dec ! video/x-raw(memory:CUDAMemory)";
    let branch = format!("filesrc location={} ! {decode} ! {sink} ", clip.display());
    let mut command = Command::new("gst-launch-1.0");
    command.arg("-q").args(branch.repeat(count).split_whitespace());
    command
}

/// The frames per second of 16 decoders with nothing behind them. Two lengths cancel the time to start.
fn decoder_alone_fps(clip: &Path) -> f64 {
    let time = |frames: u32| {
        let began = Instant::now();
        assert!(decoders(clip, 16, &format!("identity eos-after={frames} ! fakesink")).status().unwrap().success());
        began.elapsed().as_secs_f64()
    };
    // The time to start varies by half a second, which is a sixth of the difference.
    let [short, long] = [100, 1100].map(|frames| (0..5).map(|_| time(frames)).fold(f64::INFINITY, f64::min));
    16.0 * 1000.0 / (long - short)
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_sixteen_unpaced_streams_reach_mqtt_at_the_limit_of_decoder_or_engine() {
    let Some((clip, model)) = clip_1080p().zip(model()) else { return };
    let Some(rig) = Rig::start(&clip, 16, "unpaced = true") else { return };
    let Measurement { published_per_s, lost, cores, .. } = rig.measure();
    let mut appliance = rig.cell.app;
    appliance.kill();
    let decoder_alone = decoder_alone_fps(&clip);
    let mut bench = Command::new(program("linewatch"));
    bench.args(["bench", "--device", "cuda", "--seconds", "0.1", "--json", "--model"]).arg(model);
    let bench = bench.arg("--cache").arg(appliance.dir().join("state/cache")).output().unwrap();
    let batch = serde_json::from_slice::<Value>(&bench.stdout).unwrap()["batches"][1].take();
    let pass_ms: f64 =
        ["preprocess", "network", "decode"].map(|stage| batch[stage]["median_ms"].as_f64().unwrap()).iter().sum();
    let engine_alone = 8000.0 / pass_ms;
    let alone = json!({"decoder": decoder_alone, "engine": engine_alone});
    report("unpaced", json!({"per_s": published_per_s, "lost": lost, "cores": cores, "alone_per_s": alone}));
    assert!(published_per_s >= 0.9 * decoder_alone.min(engine_alone));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_sixteen_unpaced_streams_are_within_3_percent_of_an_earlier_release() {
    let Some(clip) = clip_1080p() else { return };
    let Some(earlier) = std::env::var_os("LINEWATCH_TEST_RELEASE").map(PathBuf::from) else {
        return skip("LINEWATCH_TEST_RELEASE is not set");
    };
    // The order cancels a drift of the host's speed.
    let order = [None, Some(earlier.as_path()), Some(earlier.as_path()), None];
    let runs = order.map(|release| Some(Rig::start_program(release, &clip, 16, "unpaced = true")?.measure()));
    let [Some(first), Some(second), Some(third), Some(last)] = runs else { return };
    let [ours, theirs] = [[first, last], [second, third]].map(|both| {
        let per_s = both.each_ref().map(|run| run.published_per_s);
        (per_s[0] + per_s[1], json!({"per_s": per_s, "lost": both[0].lost + both[1].lost, "cores": both[0].cores}))
    });
    report("unpaced_beside_earlier", json!({"linewatch": ours.1, "earlier": theirs.1}));
    assert!(ours.0 >= 0.97 * theirs.0);
}
