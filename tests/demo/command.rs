//! `linewatch demo`.

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use linewatch_conveyor::{Conveyor, HEIGHT, MODEL, WIDTH};
use linewatch_tests::http;
use linewatch_tests::mosquitto::{Mosquitto, Subscriber};
use linewatch_tests::{files, wait};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// A demo whose working and temporary folder is its own.
pub struct Demo {
    process: Child,
    folder: TempDir,
}

impl Demo {
    pub fn start(options: &[&str]) -> Self {
        Self::start_in(TempDir::new().unwrap(), options)
    }

    fn start_in(folder: TempDir, options: &[&str]) -> Self {
        let file = |name| File::create(folder.path().join(name)).unwrap();
        let mut command = Command::new(files::program("linewatch"));
        command.arg("demo").args(options).current_dir(&folder).env("TMPDIR", folder.path());
        if !options.contains(&"--port") {
            command.args(["--port", "0"]);
        }
        Self { process: command.stdin(Stdio::null()).stdout(file("out")).stderr(file("log")).spawn().unwrap(), folder }
    }

    fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join(name)).unwrap()).into_owned()
    }

    /// The loopback port that the demo printed for this scheme.
    pub fn port(&self, scheme: &str) -> u16 {
        wait::until("the demo's addresses", || {
            let output = self.read("out");
            output.split_once(&format!("{scheme}://127.0.0.1:"))?.1.split_once(['/', ' ', '\n'])?.0.parse().ok()
        })
    }

    fn wait(&mut self) -> Option<i32> {
        wait::until("the demo to end", || self.process.try_wait().unwrap()).code()
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
        if std::thread::panicking() {
            eprintln!("--- the demo's output ---\n{}\n--- its log ---\n{}", self.read("out"), self.read("log"));
        }
    }
}

#[test]
fn it_publishes_to_its_own_broker_though_the_usual_ports_are_taken() {
    let page = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut first = Demo::start(&["--port", &page.local_addr().unwrap().port().to_string()]);
    let broker = first.port("mqtt");
    let second = Demo::start(&[]);
    assert_ne!(second.port("mqtt"), broker);
    drop(second);
    http::wait_until_serving(first.port("http"));

    let seen = Subscriber::connect(broker, "linewatch/#");
    seen.wait_for("/demo/status", |message| message.text() == "online");
    seen.wait_for_json("/health", |health| health["cameras"][0]["state"] == "streaming");
    seen.wait_for_json("/conveyor/detections", |frame| frame["detections"].as_array().unwrap().len() > 5);
    seen.wait_for_json("/events", |event| event["kind"] == "line_crossed" && event["rule"] == "count");
    seen.wait_for_json("/events", |event| event["kind"] == "zone_entered" && event["label"] == "defective");
    seen.wait_for_json("/events", |event| event["kind"] == "inspection" && event["result"] == "fail");
    wait::until("the reject gate", || first.read("out").contains("a part is pushed off the belt").then_some(()));
    assert!(Subscriber::connect(broker, "+/demo/status").wait_for("/status", |_| true).retained);
    for shown in ["demo/status", "line_crossed", "conveyor/detections", "conveyor/counts", "conveyor streaming"] {
        wait::until(shown, || first.read("out").contains(shown).then_some(()));
    }

    let page = format!("http://127.0.0.1:{}/", first.port("http"));
    wait::until("the page's address again", || (first.read("out").matches(&page).count() > 2).then_some(()));

    kill_process(Pid::from_child(&first.process), Signal::INT).unwrap();
    assert_eq!(first.wait(), Some(0));
    assert_eq!(fs::read_dir(&first.folder).unwrap().count(), 2, "only the output and the log are left");
}

#[test]
fn it_takes_the_users_source_model_and_broker_and_ends_by_itself() {
    let folder = TempDir::new().unwrap();
    let broker = Mosquitto::start();
    let picture = [format!("P6\n{WIDTH} {HEIGHT}\n255\n").into_bytes(), Conveyor::new(7).frame(Default::default())];
    fs::write(folder.path().join("my \"parts\".ppm"), picture.concat()).unwrap();
    fs::write(folder.path().join("mine.onnx"), MODEL).unwrap();
    let seen = broker.subscribe("linewatch/#");
    let options = ["--source", "my \"parts\".ppm", "--model", "mine.onnx", "--mqtt", &broker.url(), "--seconds", "5"];
    assert_eq!(Demo::start_in(folder, &options).wait(), Some(0));
    seen.wait_for_json("/camera/camera/detections", |frame| frame["detections"].as_array().unwrap().len() > 5);
    seen.wait_for("/status", |message| message.text() == "offline");
}

#[test]
fn a_simulated_board_in_a_hot_cabinet_is_governed() {
    let demo = Demo::start(&["--board", "orin-nx", "--ambient", "75"]);
    Subscriber::connect(demo.port("mqtt"), "linewatch/#").wait_for_json("/health", |health| {
        health["board"]["simulated"] == true && health["power"]["cause"] == "temperature"
    });
}

#[test]
fn a_bad_option_is_named_with_status_2() {
    for (options, said) in [
        (["--source", "absent.mp4"], "absent.mp4"),
        (["--model", "absent.onnx"], "absent.onnx"),
        (["--mqtt", "localhost"], "mqtt://HOST"),
        (["--board", "orin-xl"], "orin-xl"),
        (["--seconds", "-1"], "number of seconds"),
    ] {
        let mut demo = Demo::start(&options);
        assert_eq!(demo.wait(), Some(2));
        assert!(demo.read("log").contains(said) && demo.read("out").is_empty());
    }
}
