//! The ways in which a configuration may be written.

use std::fs;
use std::path::Path;

use linewatch_core::config::Config;
use linewatch_core::config::camera::Source;
use linewatch_core::config::mqtt::Broker;

use crate::{fixture, list};

const PLAIN: &str = r#"[node]
id = "Zelle Süd"
state_dir = "state"
[model]
path = "parts.onnx"
device = "cuda"
family = "rt-detr"
resize = "top-left"
score = 0.25
[mqtt]
url = ["mqtt://broker.example:1883"]
protocol = "5"
trust_acks = true
commands = ["set_budget"]
detections = { mode = "on_change" }
[[camera]]
name = "7"
source = "rtsp://camera.example/stream"
username = "viewer"
password = "1234"
fps = 15
priority = 2
[[camera.zone]]
name = "table"
points = [[0.4, 0.0], [0.8, 0.0], [0.8, 1.0]]
labels = ["person"]
anchor = "center"
"#;

fn parse(text: &str) -> Config {
    Config::parse(text, Path::new("/etc/linewatch")).unwrap_or_else(|error| panic!("{error}"))
}

#[test]
fn lenient_forms_mean_what_they_did() {
    for (plain, lenient) in [
        ("fps = 15", "fps = 15.0"),
        ("fps = 15", "fps = '15'"),
        ("fps = 15", "fps = ' 15.0 '"),
        ("fps = 15", "fps = 0xf"),
        ("priority = 2", "priority = 2.0"),
        ("priority = 2", "priority = '2'"),
        ("0.25", "'0.25'"),
        ("[0.8, 1.0]", "['0.8', 1]"),
        ("true", "'True'"),
        ("\"5\"", "5"),
        ("\"7\"", "7"),
        ("\"1234\"", "1234"),
        ("\"cuda\"", "'CUDA'"),
        ("\"cuda\"", "'GPU'"),
        ("\"rt-detr\"", "'D-FINE'"),
        ("\"rt-detr\"", "'rtdetr'"),
        ("\"rt-detr\"", "'RT_DETR'"),
        ("\"top-left\"", "'Top Left'"),
        ("\"on_change\"", "'On-Change'"),
        ("\"center\"", "'Centre'"),
        ("[\"set_budget\"]", "'Set Budget'"),
        ("[\"person\"]", "'person'"),
        ("[\"mqtt://broker.example:1883\"]", "'mqtt://broker.example'"),
        ("[[camera]]", "[camera]"),
        ("[[camera.zone]]", "[camera.zone]"),
    ] {
        assert!(PLAIN.contains(plain), "{plain}");
        assert_eq!(parse(&PLAIN.replacen(plain, lenient, 1)), parse(PLAIN), "{lenient}");
    }
}

#[test]
fn files_with_any_line_ending_or_byte_order_mark_mean_what_they_did() {
    let marked = format!("\u{feff}{}", PLAIN.replace('\n', "\r\n"));
    let dir = tempfile::tempdir().unwrap();
    let load = |bytes: &[u8]| {
        let file = dir.path().join("linewatch.toml");
        fs::write(&file, bytes).unwrap();
        Config::load(&file).unwrap()
    };
    for bytes in [
        PLAIN.replace('\n', "\r").into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into_bytes(),
    ] {
        assert_eq!(load(&bytes), load(PLAIN.as_bytes()));
    }
}

#[test]
fn the_released_example_is_valid() {
    let config = parse(&fs::read_to_string(fixture::folder().join("example.toml")).unwrap());
    assert!(config.cameras.iter().map(|camera| &camera.name).eq(["infeed", "packing"]));
}

#[test]
fn sources_name_the_same_stream_and_login() {
    let sources = [
        " clips/a b:c.mp4 ",
        "file:///clips/a%20b.mp4",
        "/dev/video2",
        "/dev/v4l/by-id/usb-cam",
        "v4l2:///dev/infeed",
        "CSI://1",
        "gige://",
        "gige://Basler-2100",
        "gst: videotestsrc ! queue",
        "Builtin:Conveyor",
        "rtsp://cam.example",
        "RTSP://cam.example:554/Streaming/Channels/101",
        "rtsps://cam_1.example/a/../b?x=1&y=%2F",
        "http://cam.example:80/video.cgi?user=a&pwd=b#c",
        "https://cam.example?action=stream",
        "http://[::1]/v?u=a@b",
        "rtsp://cam.example/a@b",
        "rtsp://cam.example:554/ch@1",
        "rtsp://192.0.2.5:554/a@b.c",
        "rtsp://192.0.2.5/user=admin&password=a b|c&channel=1",
        "rtsp://admin@cam.example/live",
        "rtsp://admin:@cam.example/live",
        "rtsp://admin:p@192.0.2.5/a@b",
        "rtsp://admin:p@ss/word@192.0.2.9/stream",
        "rtsp://admin:p@ss:/?#@cam.example/live?key=1",
        "rtsp://admin:1234/5@192.0.2.9/live",
        "rtsp://admin:100%@cam.example/live",
        "rtsp://admin:p%40ss@[::1]:8554/live",
        "http://dom\\user:pä ss@cam.example:8080/mjpg",
    ];
    let meaning = |text: &str| match text.parse().unwrap() {
        Source::Rtsp(address) | Source::Http(address) => {
            let logins: Vec<_> = address.logins.iter().map(|login| [&login.user, &login.password]).collect();
            format!("{} with {logins:?}", address.url())
        }
        other => serde_json::to_string(&other).unwrap(),
    };
    list::assert_kept("sources", &sources.iter().map(|text| format!("{text:?} is {}", meaning(text))).collect());
}

#[test]
fn urls_name_the_same_broker() {
    for (url, host, port, tls) in [
        ("mqtt://broker.example", "broker.example", 1883, false),
        (" MQTT://broker_1:1884/ ", "broker_1", 1884, false),
        ("tcp://192.0.2.1", "192.0.2.1", 1883, false),
        ("mqtts://broker.example", "broker.example", 8883, true),
        ("ssl://[::1]", "::1", 8883, true),
        ("tls://[::1]:443", "::1", 443, true),
    ] {
        assert_eq!(url.parse(), Ok(Broker { host: host.into(), port, tls }));
    }
}
