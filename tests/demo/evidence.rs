//! The pictures and clips that events name: what they show, and how they are fetched.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use linewatch_conveyor::{Conveyor, HEIGHT, WIDTH};
use linewatch_tests::cell::{Cell, CellOptions, mentions};
use linewatch_tests::{http, wait};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::browser::Browser;
use crate::rtsp_server::RtspServer;

const FPS: u32 = 10;
const GATE: &str = "[[camera.line]]\nname = 'gate'\npoints = [[0.5, 0], [0.5, 1]]\nsnapshot = true\n";

fn config(port: u16, source: &str, rest: &str) -> String {
    format!(
        "[http]\nlisten = '127.0.0.1:{port}'\n[model]\npath = 'builtin:conveyor'\n\
         [[camera]]\nname = 'belt'\nsource = '{source}'\nfps = 5\n{GATE}{rest}"
    )
}

/// What a program of FFmpeg's prints. It must have nothing to complain of.
fn ffmpeg(program: &str, file: &Path, arguments: &str) -> Vec<u8> {
    let mut command = Command::new(program);
    let output = command.args(["-v", "error", "-i"]).arg(file).args(arguments.split(' ')).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

/// Each frame of a video or picture, small and grey.
fn thumbnails(file: &Path) -> Vec<Vec<u8>> {
    let pixels = ffmpeg("ffmpeg", file, "-vsync 0 -s 64x36 -pix_fmt gray -f rawvideo -");
    pixels.chunks(64 * 36).map(Vec::from).collect()
}

/// Which of the `source`'s frames each frame of a file is. The belt moves in every one.
fn frames_shown(file: &Path, source: &[Vec<u8>]) -> Vec<usize> {
    let difference =
        |one: &[u8], other: &[u8]| one.iter().zip(other).map(|(a, b)| u32::from(a.abs_diff(*b))).sum::<u32>();
    let nearest = |frame: &Vec<u8>| (0..source.len()).min_by_key(|index| difference(frame, &source[*index])).unwrap();
    thumbnails(file).iter().map(nearest).collect()
}

/// Twelve seconds of the conveyor, with frames that are coded out of order and a key frame every second and a half.
fn record_conveyor(video: &Path) {
    let input = format!("-v error -f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r {FPS} -i -");
    let coding = "-c:v libx264 -preset ultrafast -bf 2 -g 15 -pix_fmt yuv420p";
    let mut command = Command::new("ffmpeg");
    let mut encoder =
        command.args(input.split(' ')).args(coding.split(' ')).arg(video).stdin(Stdio::piped()).spawn().unwrap();
    let mut scene = Conveyor::new(0);
    for frame in 0..12 * FPS {
        encoder.stdin.as_ref().unwrap().write_all(&scene.frame(Duration::from_secs(frame.into()) / FPS)).unwrap();
    }
    assert!(encoder.wait().unwrap().success());
}

/// Waits until at least `count` of the page's events have these flags, and gives them.
fn listed_with(port: u16, flags: &[&str], count: usize) -> Vec<Value> {
    wait::until("events with their files", || {
        let mut events: Vec<Value> = serde_json::from_value(http::get(port, "/api/events").json()).unwrap();
        events.retain(|event| flags.iter().all(|flag| event[flag] == true));
        (events.len() >= count).then_some(events)
    })
}

fn download(port: u16, path: &str, file: &Path) -> Vec<u8> {
    let reply = http::get(port, path);
    assert_eq!(reply.status, 200, "{path}: {}", reply.text());
    fs::write(file, &reply.body).unwrap();
    reply.body
}

#[test]
fn a_clip_from_an_rtsp_server_has_its_events_frame_and_plays_in_ffprobe_and_chromium() {
    let folder = TempDir::new().unwrap();
    let [video, clip, snapshot] = ["source.mp4", "clip.mp4", "snapshot.jpg"].map(|name| folder.path().join(name));
    record_conveyor(&video);
    let source = thumbnails(&video);
    let server = RtspServer::serving(&format!("filesrc location={} ! qtdemux ! rtph264pay name=pay0", video.display()));
    let port = wait::free_port();
    let cell = Cell::start(&config(port, &server.url(), "clip = true\n[clips]\nbefore_s = 1\nafter_s = 1\n"));

    let mut events = listed_with(port, &["snapshot_ready", "clip_ready"], 8);
    events.truncate(8);
    let mut margins = Vec::new();
    for event in &events {
        download(port, &format!("/api/clips/{}", event["clip"].as_str().unwrap()), &clip);
        download(port, &format!("/api/snapshots/{}", event["snapshot"].as_str().unwrap()), &snapshot);
        let own = frames_shown(&snapshot, &source)[0];
        let shown = frames_shown(&clip, &source);
        let place = shown.iter().position(|frame| *frame == own);
        let place = place.unwrap_or_else(|| panic!("frame {own} is not among {shown:?}"));
        // The last frame may have been coded before two that are shown earlier.
        assert!(shown[..shown.len() - 1].windows(2).all(|pair| pair[0] + 1 == pair[1]), "{shown:?}");
        margins.push(place.min(shown.len() - 1 - place));
    }
    assert!(margins.iter().any(|frames| *frames >= FPS as usize - 1), "{margins:?}");

    let probe = ffmpeg("ffprobe", &clip, "-count_frames -show_streams -of json");
    let stream = &serde_json::from_slice::<Value>(&probe).unwrap()["streams"][0];
    let number = |field: &str| stream[field].as_str().unwrap().parse::<f64>().unwrap();
    assert!(stream["codec_name"] == "h264" && stream["width"] == WIDTH, "{stream}");
    assert!((number("nb_read_frames") / number("duration") / f64::from(FPS) - 1.0).abs() < 0.1, "{stream}");

    let path = format!("/api/clips/{}", events[0]["clip"].as_str().unwrap());
    let whole = download(port, &path, &clip);
    let ask = |range: &str| http::exchange(http::connect(port), &format!("GET {path}"), &[range], "");
    let part = ask("Range: bytes=100-199");
    assert_eq!((part.status, &part.body[..]), (206, &whole[100..200]));
    assert_eq!(ask(&format!("Range: bytes={}-", whole.len())).status, 416);
    assert_eq!(http::get(port, "/api/clips/..%2F..%2Fsource.mp4").status, 404);
    cell.seen.clear();
    let health = cell.health(|_| true);
    assert!(health["dropped"]["clips"] == 0 && health["alarms"]["clips"].is_null(), "{health}");

    drop(server);
    let Some(mut browser) = Browser::open_at(port, "#/events") else { return };
    // The list holds still, and the newest clips are not written yet.
    browser.wait_for(
        "document.querySelector('#newest').click() ?? document.querySelector('#event-list .clip').click() ?? true",
    );
    let player = "document.querySelector('#viewer video')";
    browser.wait_for(&format!("{player}.videoWidth == {WIDTH} && {player}.currentTime > 0.2"));
    browser.screenshot("clip");
    browser.evaluate(&format!("{player}.currentTime = {player}.duration - 0.5"));
    browser.wait_for(&format!("{player}.ended && !{player}.error"));
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
}

#[test]
fn a_marked_snapshot_shows_its_object_and_rule_and_both_copies_come_by_command() {
    let port = wait::free_port();
    let options = CellOptions { mqtt: "commands = ['get_snapshot']", ..CellOptions::default() };
    let other_rule = "[[camera.line]]\nname = 'other'\npoints = [[0.9, 0], [0.9, 1]]\n";
    let config = config(port, "builtin:conveyor", &format!("{other_rule}[snapshots]\nmarked = true\n"));
    let cell = Cell::start_in(TempDir::new().unwrap(), &config, &options);
    let event = listed_with(port, &["snapshot_ready", "marked_ready"], 1).remove(0);
    let name = event["snapshot"].as_str().unwrap();
    let ask = |id: &str, name: &str, marked: bool| {
        let request = json!({"id": id, "expires": "2999-01-01T00:00:00Z", "command": "get_snapshot", "name": name, "marked": marked});
        cell.seen.publish("linewatch/test-node/command", request.to_string());
        cell.seen.wait_for_json("/command/reply", |reply| reply["id"] == id)
    };

    let file = cell.app.dir().join("fetched.jpg");
    let [plain, marked] = [false, true].map(|marked| {
        let jpeg = download(port, &format!("/api/snapshots/{name}?marked={marked}"), &file);
        let reply = ask(&marked.to_string(), name, marked);
        let topic = reply["result"].as_str().unwrap().strip_prefix("the picture is on linewatch/test-node").unwrap();
        assert!(topic.starts_with("/snapshots/") && cell.seen.wait_for(topic, |_| true).payload == jpeg, "{reply}");
        ffmpeg("ffmpeg", &file, "-pix_fmt gray -f rawvideo -")
    });
    let is_drawn = |x: u32, y: u32| plain[(y * WIDTH + x) as usize].abs_diff(marked[(y * WIDTH + x) as usize]) > 25;
    let drawn_in_column = |x: u32| (0..HEIGHT).filter(|y| is_drawn(x, *y)).count() as u32;
    assert!(drawn_in_column(WIDTH / 2) > HEIGHT / 2 && drawn_in_column(WIDTH * 9 / 10) == 0);
    let [x1, _, x2, y2] = serde_json::from_value::<[f32; 4]>(event["box"].clone()).unwrap().map(|edge| edge as u32);
    assert!((x1..x2).filter(|x| is_drawn(*x, y2)).count() as u32 > (x2 - x1) / 2, "{event}");

    for name in ["../../fetched.jpg", "absent.jpg"] {
        assert!(mentions(&ask(name, name, false)["error"], "there is no such snapshot"), "{name}");
    }
}

#[test]
fn a_snapshot_that_is_marked_as_wrong_on_the_page_is_collected() {
    let port = wait::free_port();
    let cell = Cell::start(&config(port, "builtin:conveyor", "[collect]\nenabled = true\n"));
    listed_with(port, &["snapshot_ready"], 1);
    let Some(mut browser) = Browser::open_at(port, "#/events?snapshot=true") else { return };
    let button = "document.querySelector('#viewer-wrong')";
    browser.wait_for(&format!("document.querySelector('#event-list .thumbnail').click() ?? !{button}.hidden"));
    browser.evaluate(&format!("{button}.click()"));
    browser.wait_for(&format!("{button}.textContent == 'Saved for labelling'"));
    let is_marked =
        |file: fs::DirEntry| fs::read_to_string(file.path()).is_ok_and(|json| json.contains("marked_wrong"));
    let folder = cell.app.dir().join("state/collected");
    wait::until("the marked frame", || fs::read_dir(&folder).ok()?.flatten().any(is_marked).then_some(()));
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);
}
