//! Network cameras, against GStreamer's RTSP server.

use std::time::{Duration, Instant};

use linewatch_core::camera::{CameraFault, CameraState};
use linewatch_tests::appliance::{Appliance, Signal};
use linewatch_tests::mosquitto::{Mosquitto, Subscriber};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::rtsp_server::{H264, H265, PASSWORD, RtspServer, Stream};
use crate::worker::Worker;

#[test]
fn h264_and_h265_arrive_over_tcp_and_udp_beside_sound() {
    let with_sound = format!("{H264} audiotestsrc is-live=true ! alawenc ! rtppcmapay name=pay1");
    let cases = [(with_sound.as_str(), "tcp"), (&with_sound, "udp"), (H265, "tcp"), (H265, "udp")];
    let servers =
        cases.map(|(encoding, transport)| (RtspServer::start(Stream { encoding, ..Stream::default() }), transport));
    let cameras = servers.each_ref().map(|(server, transport)| {
        json!({"name": server.port.to_string(), "source": server.url(), "transport": transport, "fps": 2})
    });
    let health = Worker::start(&cameras).health(|cameras| cameras.iter().all(|camera| camera.frames > 1));
    let decoders: Vec<_> = health.iter().map(|camera| camera.decoder.as_deref().unwrap()).collect();
    assert!(
        decoders[..2].iter().all(|name| name.contains("264")) && decoders[2..].iter().all(|name| name.contains("265"))
    );
}

#[test]
fn a_password_of_any_characters_works_raw_encoded_as_a_setting_and_from_a_file() {
    const AWKWARD: &str = "p@ss:/?#%41! \"é";
    const ENCODED: &str = "p%40ss%3A%2F%3F%23%2541%21%20%22%C3%A9";
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("password");
    std::fs::write(&file, format!("{AWKWARD}\n")).unwrap();
    let servers = ["basic", "digest"]
        .map(|login_method| RtspServer::start(Stream { login_method, password: AWKWARD, ..Stream::default() }));
    let cameras = servers.iter().flat_map(|server| {
        let url = |login: &str| format!("rtsp://{login}127.0.0.1:{}/stream", server.port);
        [
            json!({"source": url(&format!("admin:{AWKWARD}@"))}),
            json!({"source": url(&format!("admin:{ENCODED}@"))}),
            json!({"source": url(""), "username": "admin", "password": AWKWARD}),
            json!({"source": url("admin@"), "password": {"file": file}}),
            json!({"source": url("admin:wrong@")}),
        ]
    });
    let named = cameras.enumerate().map(|(index, mut camera)| {
        camera["name"] = index.to_string().into();
        camera["fps"] = 0.1.into();
        camera
    });
    Worker::start(&named.collect::<Vec<_>>()).health(|cameras| {
        cameras.chunks(5).all(|cameras| {
            cameras[..4].iter().all(|camera| camera.state == CameraState::Streaming)
                && cameras[4].reason == Some(CameraFault::LoginRefused)
        })
    });
}

/// What happened while one camera of four failed in each way in turn.
#[derive(Debug)]
struct Outcome {
    /// From the camera's return to its next detections.
    recoveries: Vec<(&'static str, Duration)>,
    others_frames: u64,
    others_lost: u64,
}

fn faulty_health(seen: &Subscriber, test: impl Fn(&Value) -> bool) {
    seen.clear();
    seen.wait_for_json("/health", |health| test(&health["cameras"][0]));
}

fn one_camera_of_four_fails_in_every_way(faulty_timeout_s: f64) -> Outcome {
    let broker = Mosquitto::start();
    let healthy = RtspServer::start(Stream { fps: 2, ..Stream::default() });
    let mut faulty = RtspServer::start(Stream::default());
    let seen = broker.subscribe("linewatch/#");
    let all = broker.subscribe("linewatch/#");
    let camera = |name: &str, url: String, timeout_s: f64| {
        format!("[[camera]]\nname = '{name}'\nsource = '{url}'\nfps = 3\ntimeout_s = {timeout_s}\n")
    };
    let others = ["b", "c", "d"];
    let appliance = Appliance::start(&format!(
        "[model]\npath = 'builtin:conveyor'\ndevice = 'cpu'\n[mqtt]\nurl = '{}'\n[health]\ninterval_s = 1\n{}{}",
        broker.url(),
        camera("faulty", faulty.url(), faulty_timeout_s),
        others.map(|name| camera(name, healthy.url(), 60.0)).concat(),
    ));
    for name in others.iter().chain(&["faulty"]) {
        seen.wait_for(&format!("/{name}/detections"), |_| true);
    }
    let mut recoveries = Vec::new();
    let mut expect_return = |failure, width: u32| {
        let returned = Instant::now();
        seen.clear();
        let first = seen.wait_for("/faulty/detections", |message| message.json()["width"] == width);
        recoveries.push((failure, first.received.saturating_duration_since(returned)));
    };

    faulty.kill();
    faulty_health(&seen, |camera| camera["reason"] == "refused" && camera["reconnects"].as_u64() > Some(5));
    faulty = RtspServer::start_on(faulty.port, Stream::default());
    expect_return("killed", 160);

    faulty.signal(Signal::STOP);
    faulty_health(&seen, |camera| camera["reason"] == "timed_out" && camera["state"] == "reconnecting");
    faulty.signal(Signal::CONT);
    expect_return("stalled", 160);

    faulty.kill();
    faulty = RtspServer::start_on(faulty.port, Stream { size: (406, 154), ..Stream::default() });
    expect_return("resized", 406);
    all.wait_for_json("/events", |event| event["kind"] == "resolution_changed" && event["width"] == 406);

    faulty.kill();
    faulty = RtspServer::start_on(faulty.port, Stream { password: "changed", ..Stream::default() });
    faulty_health(&seen, |camera| camera["reason"] == "login_refused");
    faulty.kill();
    let _faulty = RtspServer::start_on(faulty.port, Stream::default());
    expect_return("wrong password", 160);

    let health = seen.wait_for_json("/health", |health| health["cameras"][0]["state"] == "streaming");
    assert!(health["cameras"].as_array().unwrap()[1..].iter().all(|camera| camera["reconnects"] == 0), "{health}");
    assert_eq!(health["vision"]["restarts"], 0);
    assert!(
        !appliance.log().contains(PASSWORD)
            && all.messages("").iter().all(|message| !message.text().contains(PASSWORD))
    );
    let mut others_frames = 0;
    let mut others_lost = 0;
    for name in others {
        seen.wait_for(&format!("/{name}/detections"), |_| true);
        let results = all.messages(&format!("/{name}/detections"));
        let numbers: Vec<_> = results.iter().map(|message| message.json()["frame"].as_u64().unwrap()).collect();
        // A stream begins with a burst, of which only the newest frame is taken.
        let numbers = &numbers[1..];
        others_frames += numbers.len() as u64;
        others_lost += numbers.windows(2).map(|pair| pair[1] - pair[0] - 1).sum::<u64>();
    }
    Outcome { recoveries, others_frames, others_lost }
}

#[test]
fn a_camera_that_is_killed_stalled_resized_or_locked_out_fails_alone_and_comes_back() {
    // Whether the engine kept up with the others depends on the machine's load, so the timed test judges that.
    assert!(one_camera_of_four_fails_in_every_way(2.0).others_frames > 0);
}

#[test]
#[ignore = "timed: needs an idle machine"]
fn timed_a_failed_camera_streams_within_five_seconds_of_its_return_and_the_others_lose_no_frame() {
    let outcome = one_camera_of_four_fails_in_every_way(5.0);
    println!("{outcome:.2?}");
    assert!(outcome.others_lost == 0 && outcome.recoveries.iter().all(|(_, took)| took.as_secs() < 5));
}
