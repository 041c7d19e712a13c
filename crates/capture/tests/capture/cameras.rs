//! A supervised camera: looping, deadlines, rebuilds and picture alarms.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use linewatch_capture::{Camera, CameraEvent, stuck_pipelines};
use linewatch_core::camera::{CameraFault, PictureFault};
use linewatch_core::config::camera::CaptureSpec;
use linewatch_core::secret::Password;
use tempfile::TempDir;

use crate::files::TWENTY_FRAMES;
use crate::{capture, record, spec};

const PATIENCE: Duration = Duration::from_secs(90);
const LIVE: &str = "gst:videotestsrc is-live=true";

pub struct Watched {
    pub camera: Camera,
    reports: Receiver<CameraEvent>,
}

impl Watched {
    pub fn start(spec: &CaptureSpec) -> Self {
        let (sender, reports) = mpsc::sync_channel(0);
        let name = fastrand::u32(..).to_string();
        Self { camera: capture().watch(&name, spec, move |report| _ = sender.send(report)).unwrap(), reports }
    }

    /// The first of the coming reports that `pick` takes.
    #[track_caller]
    pub fn next<T>(&self, pick: impl FnMut(CameraEvent) -> Option<T>) -> T {
        let deadline = Instant::now() + PATIENCE;
        let wait = || self.reports.recv_timeout(deadline.checked_duration_since(Instant::now())?).ok();
        std::iter::from_fn(wait).find_map(pick).expect("the report never came")
    }

    /// The number of the next frame, which must come before any failure.
    #[track_caller]
    pub fn frame(&self) -> u64 {
        self.next(|report| match report {
            CameraEvent::Frame(picture) => Some(picture.number()),
            CameraEvent::Failed(error) => panic!("{error}"),
            _ => None,
        })
    }

    #[track_caller]
    fn fault(&self) -> CameraFault {
        self.next(|report| if let CameraEvent::Failed(error) = report { Some(error.fault) } else { None })
    }

    #[track_caller]
    fn alarm(&self) -> Option<PictureFault> {
        self.next(|report| if let CameraEvent::Picture(alarm, _) = report { Some(alarm) } else { None })
    }
}

pub fn read_head(client: &TcpStream) -> String {
    BufReader::new(client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect()
}

/// A server on loopback that hands each connection, with the head of its request, to `answer`.
pub fn serve(answer: impl Fn(&str, &mut TcpStream) -> std::io::Result<()> + Send + 'static) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let _ = answer(&read_head(&client), &mut client);
        }
    });
    port
}

#[test]
fn a_file_loops_without_losing_a_frame_and_a_still_picture_repeats() {
    let folder = TempDir::new().unwrap();
    for (name, encoding) in [
        ("clip.mp4", "x264enc ! mp4mux"),
        ("clip.ts", "x264enc ! mpegtsmux"),
        ("clip.h264", "x264enc ! video/x-h264,stream-format=byte-stream"),
        ("still.jpg", "jpegenc snapshot=true"),
    ] {
        let file = record(folder.path(), name, &format!("{TWENTY_FRAMES} ! {encoding}"));
        let camera = Watched::start(&CaptureSpec { unpaced: true, timeout: PATIENCE, ..spec(file) });
        let jpeg = || {
            camera.next(|report| if let CameraEvent::Frame(picture) = report { picture.jpeg(96).ok() } else { None })
        };
        let frames: Vec<_> = std::iter::repeat_with(jpeg).take(65).collect();
        assert!(frames[..45] == frames[20..], "{name}");
        assert_eq!(camera.frame(), 65, "{name}");
    }
}

#[test]
fn a_file_is_never_played_faster_than_real_time() {
    let folder = TempDir::new().unwrap();
    let file = record(folder.path(), "clip.mp4", &format!("{TWENTY_FRAMES} ! x264enc ! mp4mux"));
    let began = Instant::now();
    let camera = Watched::start(&spec(file));
    while camera.frame() < 25 {}
    assert!(began.elapsed() >= Duration::from_secs(1));
}

#[test]
fn a_stream_that_stalls_is_rebuilt_and_its_frame_numbers_keep_rising() {
    let stalls = spec(format!("{LIVE} ! video/x-raw,framerate=1/60"));
    let camera = Watched::start(&CaptureSpec { timeout: Duration::from_millis(300), ..stalls });
    for expected in 0..3 {
        assert_eq!(
            camera.next(|report| if let CameraEvent::Frame(picture) = report { Some(picture.number()) } else { None }),
            expected
        );
        assert_eq!(camera.fault(), CameraFault::TimedOut);
    }
}

#[test]
fn a_pipeline_that_hangs_before_its_first_frame_and_in_teardown_blocks_nothing() {
    // Opening a pipe that nobody writes to hangs inside the change of state, as a dead driver does.
    let folder = TempDir::new().unwrap();
    let pipe = folder.path().join("camera");
    assert!(std::process::Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let camera = Watched::start(&CaptureSpec { timeout: Duration::from_millis(100), ..spec(&pipe) });
    assert_eq!([(); 4].map(|()| camera.fault()), [CameraFault::TimedOut; 4]);
    assert!(stuck_pipelines(Duration::ZERO) >= 4);
    assert_eq!(camera.fault(), CameraFault::Unavailable, "what it can leak is bounded");
    assert_eq!(Watched::start(&spec(LIVE)).frame(), 0);
}

#[test]
fn a_generated_scene_draws_few_frames_when_few_are_wanted() {
    let camera = Watched::start(&CaptureSpec { unpaced: true, ..spec("builtin:conveyor") });
    let position =
        || camera.next(|report| if let CameraEvent::Frame(picture) = report { Some(picture.position()) } else { None });
    for (fps, step_ms) in [(2.0, 500), (0.1, 1000), (15.0, 10)] {
        camera.camera.set_wanted_fps(fps);
        let positions = [(); 10].map(|()| position());
        assert_eq!((positions[9] - positions[8]).as_millis(), step_ms);
    }
}

#[test]
fn a_frozen_black_or_covered_picture_raises_its_alarm_and_a_good_one_clears_it() {
    let soon = Some(Duration::from_millis(1));
    let cases = [("smpte75", PictureFault::Frozen), ("black", PictureFault::Black), ("green", PictureFault::Covered)];
    let cameras = cases.map(|(pattern, _)| {
        let part = |pattern| {
            format!("videotestsrc num-buffers=30 pattern={pattern} ! video/x-raw,width=96,height=64,framerate=20/1")
        };
        let source = spec(format!("gst:{} ! join. {} ! concat name=join", part(pattern), part("ball")));
        let camera = Watched::start(&CaptureSpec { blank_alarm: soon, frozen_alarm: soon, ..source });
        std::thread::spawn(move || [camera.alarm(), camera.alarm()])
    });
    assert_eq!(cameras.map(|camera| camera.join().unwrap()), cases.map(|(_, fault)| [Some(fault), None]));
}

#[test]
fn an_mjpeg_camera_over_http_takes_a_login_and_says_when_it_is_refused() {
    let folder = TempDir::new().unwrap();
    let jpeg =
        std::fs::read(record(folder.path(), "frame.jpg", &format!("{TWENTY_FRAMES} ! jpegenc snapshot=true"))).unwrap();
    let port = serve(move |request, client| {
        // This is "admin:p@ss/w#rd".
        if !request.contains("Basic YWRtaW46cEBzcy93I3Jk") {
            let refusal = "401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"camera\"\r\nContent-Length: 0";
            return write!(client, "HTTP/1.1 {refusal}\r\nConnection: close\r\n\r\n");
        }
        write!(client, "HTTP/1.1 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=frame\r\n\r\n")?;
        loop {
            write!(client, "--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len())?;
            client.write_all(&[&jpeg[..], b"\r\n"].concat())?;
            std::thread::sleep(Duration::from_millis(20));
        }
    });
    let camera = |password| Watched::start(&spec(format!("http://admin:{password}@127.0.0.1:{port}/video")));
    assert_eq!(camera("wrong").fault(), CameraFault::LoginRefused);
    let camera = camera("p@ss/w#rd");
    while camera.frame() < 5 {}
    drop(camera);

    // The third refusal begins a wait of 15 s, which a corrected password ends.
    let file = folder.path().join("password");
    std::fs::write(&file, "wrong").unwrap();
    let source = spec(format!("http://admin@127.0.0.1:{port}/video"));
    let camera = Watched::start(&CaptureSpec { password: Some(Password::File(file.clone())), ..source });
    assert_eq!([(); 3].map(|()| camera.fault()), [CameraFault::LoginRefused; 3]);
    let corrected = Instant::now();
    std::fs::write(&file, "p@ss/w#rd").unwrap();
    assert!(camera.frame() == 0 && corrected.elapsed() < Duration::from_secs(15));
}

#[test]
fn each_way_for_a_camera_to_be_dead_has_its_own_reason() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = silent.local_addr().unwrap().port();
    let garbage = serve(|_, client| client.write_all(&b"\x01\xfe garbage\r\n".repeat(999)));
    let web_page = serve(|_, client| {
        write!(client, "HTTP/1.1 200 OK\r\n\r\n<html><body>Please log in to see the camera</body></html>")
    });
    let elsewhere = serve(|_, client| write!(client, "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"));
    for (source, fault) in [
        (format!("rtsp://127.0.0.1:{closed}/hunter2"), CameraFault::Refused),
        (format!("http://127.0.0.1:{closed}/hunter2"), CameraFault::Refused),
        (format!("rtsp://127.0.0.1:{silent}/hunter2"), CameraFault::TimedOut),
        (format!("http://127.0.0.1:{silent}/hunter2"), CameraFault::TimedOut),
        (format!("rtsp://127.0.0.1:{garbage}/hunter2"), CameraFault::BadStream),
        (format!("http://127.0.0.1:{web_page}/hunter2"), CameraFault::BadStream),
        (format!("http://127.0.0.1:{elsewhere}/hunter2"), CameraFault::NotFound),
        ("/dev/video-absent".into(), CameraFault::NotFound),
        (format!("{LIVE} ! capssetter join=false replace=true caps=video/x-unheard-of"), CameraFault::NoDecoder),
        (format!("{LIVE} num-buffers=3"), CameraFault::Disconnected),
    ] {
        let timeout = if fault == CameraFault::TimedOut { Duration::from_millis(150) } else { PATIENCE / 6 };
        let camera = Watched::start(&CaptureSpec { timeout, ..spec(&source) });
        let error = camera.next(|report| if let CameraEvent::Failed(error) = report { Some(error) } else { None });
        assert!(error.fault == fault && !error.detail.contains("hunter2"), "{source}: {error:?}");
    }
}
