//! Reconnects and source changes must leave nothing behind.

use std::io::{Read, copy};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use linewatch_core::camera::CameraHealth;
use linewatch_tests::process::status_field;
use linewatch_tests::wait;
use serde_json::{Value, json};

use crate::rtsp_server::{PASSWORD, RtspServer, Stream};
use crate::worker::{Worker, live_source};

#[derive(Debug, Clone, Copy)]
struct Footprint {
    resident_kb: u64,
    threads: u64,
    descriptors: u64,
}

/// What the worker holds once it has no camera, and their threads have ended.
fn footprint_at_rest(worker: &mut Worker) -> Footprint {
    let process = std::path::PathBuf::from(format!("/proc/{}", worker.process.id()));
    worker.set_cameras(&[]);
    worker.health(<[CameraHealth]>::is_empty);
    wait::until("the cameras' threads to end", || {
        let names = process.join("task").read_dir().unwrap().flatten().map(|thread| thread.path().join("comm"));
        (!names.flat_map(std::fs::read_to_string).any(|name| name.starts_with("cam"))).then_some(())
    });
    // The heap is trimmed before the next heartbeat.
    worker.next("heartbeat", |_| true);
    worker.next("heartbeat", |_| true);
    let field = |name| status_field(worker.process.id(), name);
    let descriptors = process.join("fd").read_dir().unwrap().count() as u64;
    Footprint { resident_kb: field("VmRSS"), threads: field("Threads"), descriptors }
}

/// GLib keeps an idle pool thread for 15 s, under any name, so only a thread that outlasts the wait has leaked.
fn assert_no_more_threads_or_descriptors(worker: &Worker, before: Footprint, after: Footprint) {
    assert!(after.descriptors <= before.descriptors, "{before:?} to {after:?}");
    wait::until("the threads to be as few as before", || {
        (status_field(worker.process.id(), "Threads") <= before.threads).then_some(())
    });
}

/// Forwards to an RTSP server, and cuts each connection once a few frames have passed.
fn flaky_link(server_port: u16, cuts: Arc<AtomicU64>) -> u16 {
    const BYTES_BEFORE_CUT: u64 = 8000;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", server_port)).unwrap();
            let cuts = Arc::clone(&cuts);
            let mut requests = client.try_clone().unwrap();
            let mut to_server = server.try_clone().unwrap();
            std::thread::spawn(move || (copy(&mut requests, &mut to_server), to_server.shutdown(Shutdown::Both)));
            std::thread::spawn(move || {
                let passed = copy(&mut (&server).take(BYTES_BEFORE_CUT), &mut &client).unwrap_or(0);
                cuts.fetch_add(u64::from(passed == BYTES_BEFORE_CUT), Ordering::Relaxed);
                client.shutdown(Shutdown::Both)
            });
        }
    });
    port
}

/// Changes a camera's source this many times, each after a frame.
fn churn(worker: &mut Worker, changes: u32) {
    for change in 0..changes {
        let name = format!("churn-{change}");
        worker.set_cameras(&[json!({"name": name, "source": format!("{} ! jpegenc", live_source(30))})]);
        worker.next("detections", |result| result["camera"] == name.as_str());
    }
}

#[test]
fn source_changes_and_failed_connections_leave_no_thread_or_descriptor() {
    let mut worker = Worker::start(&[]);
    let absent = json!({"name": "absent", "source": format!("rtsp://127.0.0.1:{}/", wait::free_port())});
    let [before, after] = [(2, 1), (25, 4)].map(|(changes, attempts)| {
        churn(&mut worker, changes);
        worker.set_cameras(std::slice::from_ref(&absent));
        worker.health(|cameras| cameras[0].reconnects >= attempts);
        footprint_at_rest(&mut worker)
    });
    assert_no_more_threads_or_descriptors(&worker, before, after);
}

#[test]
#[ignore = "a soak of about six minutes"]
fn soak_a_thousand_reconnects_leave_memory_threads_and_descriptors_flat() {
    let server = RtspServer::start(Stream::default());
    let cuts = Arc::new(AtomicU64::new(0));
    let flaky = flaky_link(server.port, Arc::clone(&cuts));
    let closed = wait::free_port();
    let camera = |index: usize| -> Value {
        let (password, port) =
            [(PASSWORD, flaky), (PASSWORD, flaky), (PASSWORD, closed), ("wrong", server.port)][index % 4];
        json!({"name": index.to_string(), "source": format!("rtsp://admin:{password}@127.0.0.1:{port}/stream"), "fps": 1})
    };
    let cameras: Vec<_> = (0..40).map(camera).collect();
    let mut worker = Worker::start(&[]);
    // The first round warms up the plugins and the allocator.
    let rounds = [200, 500, 500].map(|count| {
        cuts.store(0, Ordering::Relaxed);
        worker.set_cameras(&cameras);
        let mut health = worker.health(|cameras| !cameras.is_empty());
        while cuts.load(Ordering::Relaxed) < count {
            health = worker.health(|_| true);
        }
        let (streamed, failed): (Vec<_>, Vec<_>) = health.iter().partition(|camera| camera.frames > 0);
        let [streamed, failed] =
            [streamed, failed].map(|cameras| cameras.iter().map(|camera| camera.reconnects).sum::<u64>());
        assert!(streamed >= count * 9 / 10);
        churn(&mut worker, count as u32);
        let footprint = footprint_at_rest(&mut worker);
        println!("{streamed} cut streams, {failed} failed attempts, {count} source changes: {footprint:?}");
        footprint
    });
    let [first, _, last] = rounds;
    assert_no_more_threads_or_descriptors(&worker, first, last);
    assert!(last.resident_kb < first.resident_kb + 4096);
}
