//! The HTTP server: access, saving rules, and viewers that do not keep up.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::time::{Duration, Instant};

use linewatch_tests::appliance::{Appliance, Signal};
use linewatch_tests::cell::Cell;
use linewatch_tests::http::{self, Reply};
use linewatch_tests::wait;
use openssl::ssl::{SslConnector, SslMethod};
use serde_json::{Value, json};

const JSON: &str = "Content-Type: application/json";

fn config(port: u16, fps: u32, more_http: &str) -> String {
    format!(
        "# Cell 7\n[model]\npath = \"builtin:conveyor\" # ours\n\n[http]\nlisten = \"127.0.0.1:{port}\"\n{more_http}\n\
         [[camera]]\nname = \"belt\"\nsource = \"builtin:conveyor\"\nfps = {fps}\n"
    )
}

fn new_line(name: &str, labels: &[&str]) -> Value {
    json!({"camera": "belt", "rule": {"line": {"name": name, "points": [[0.5, 0], [0.5, 1]], "labels": labels}}})
}

fn post(port: u16, headers: &[&str], change: &Value) -> Reply {
    http::exchange(http::connect(port), "POST /api/rules", headers, &change.to_string())
}

fn line_names(port: u16) -> Vec<Value> {
    let state = http::get(port, "/api/state").json();
    state["cameras"][0]["lines"].as_array().unwrap().iter().map(|line| line["name"].clone()).collect()
}

#[test]
fn rules_are_saved_with_the_comments_and_bad_changes_leave_no_trace() {
    let port = wait::free_port();
    let mut appliance = Appliance::start(&config(port, 2, ""));
    let file = appliance.dir().join("linewatch.toml");
    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    let read = || fs::read_to_string(&file).unwrap();
    let good = new_line("a", &["nut"]);
    let before = read();
    http::wait_until_serving(port);

    for (headers, change, status, said) in [
        (&[JSON, "Origin: http://other.example"][..], &good, 403, "another site"),
        (&[JSON, "Host: other.example"], &good, 403, "host name is unknown"),
        (&["Content-Type: text/plain"], &good, 415, "application/json"),
        (&[JSON], &new_line("a", &["nutt"]), 422, "did you mean \"nut\""),
        (&[JSON], &new_line("a/b", &[]), 422, "MQTT topic"),
        (&[JSON], &new_line(&"a".repeat(66_000), &[]), 413, "limit"),
    ] {
        let reply = post(port, headers, change);
        assert!(reply.status == status && reply.text().contains(said), "{} {}", reply.status, reply.text());
    }
    assert_eq!(http::get(port, "/api/snapshots/..%2F..%2Flinewatch.toml").status, 404);
    assert_eq!((read(), line_names(port)), (before.clone(), vec![]));

    let worker = appliance.worker_pid();
    assert_eq!(post(port, &[JSON, "Origin: http://localhost"], &good).json()["saved_in"], "file");
    let added = "\n[[camera.line]]\nname = \"a\"\npoints = [[0.5, 0.0], [0.5, 1.0]]\nlabels = [\"nut\"]\n";
    assert_eq!(read(), before.replace("fps = 2\n", &format!("fps = 2\n{added}")));
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(appliance.worker_pid(), worker);
    let announced = || Some(http::get(port, "/api/events").text().matches("config_applied").count()).filter(|n| *n > 0);
    assert_eq!(wait::until("the change's event", announced), 1);

    let from_windows = |text: String| (text + "# written by hand meanwhile\n").replace('\n', "\r\n");
    fs::write(&file, from_windows(read())).unwrap();
    assert_eq!(post(port, &[JSON], &json!({"camera": "belt", "replaces": "a"})).status, 200);
    assert_eq!(read(), from_windows(before));

    fs::set_permissions(&file, Permissions::from_mode(0o440)).unwrap();
    for name in ["b", "c"] {
        assert_eq!(post(port, &[JSON], &new_line(name, &[])).json()["saved_in"], "state");
    }
    let read_at = http::get(port, "/api/state").json()["revision"].take();
    let change = |labels: &[&str]| {
        let rule = new_line("c", labels)["rule"].take();
        post(port, &[JSON], &json!({"camera": "belt", "replaces": "c", "rule": rule, "if_revision": read_at}))
    };
    assert_eq!(change(&["nut"]).status, 200);
    assert!(change(&["gear"]).text().contains("changed elsewhere"));

    fs::set_permissions(&file, Permissions::from_mode(0o640)).unwrap();
    fs::write(&file, read().replace("fps = 2", "fps = 3")).unwrap();
    appliance.start_again();
    assert_eq!(line_names(port), ["b", "c"]);
}

#[test]
fn over_tls_only_the_probe_goes_without_the_password() {
    let folder = tempfile::tempdir().unwrap();
    let port = wait::free_port();
    let client = write_secrets(folder.path(), "open sesame\n");
    let mut appliance = Appliance::start_in(folder, &config(port, 2, SECURED), &[]);
    let get = |path: &str, headers: &[&str]| {
        http::exchange(client.connect("localhost", http::connect(port)).unwrap(), &format!("GET {path}"), headers, "")
    };

    wait::until("/healthz to pass", || (get("/healthz", &[]).status == 200).then_some(()));
    for path in ["/", "/metrics", "/api/state", "/api/preview?camera=belt", "/api/events.csv"] {
        assert_eq!(get(path, &[]).status, 401);
        assert_eq!(get(path, &["Authorization: Bearer open"]).status, 401);
        assert_eq!(get(path, &["Authorization: Bearer open sesame"]).status, 200);
    }
    assert!(get("/metrics", &["Authorization: Bearer open sesame"]).text().contains("linewatch_"));
    assert!(!appliance.log().contains("sesame"));

    appliance.kill();
    fs::remove_dir_all(appliance.dir().join("state")).unwrap();
    fs::write(appliance.dir().join("key.pem"), "nonsense").unwrap();
    appliance.start_again();
    assert_eq!(appliance.wait().code(), Some(2));
    appliance.wait_for_log("key.pem holds no PEM private key");
}

const SECURED: &str = "password = { file = \"password\" }\ntls = { certificate = \"cert.pem\", key = \"key.pem\" }";

/// Writes a new certificate and password, and gives a client that trusts only that certificate.
fn write_secrets(folder: &std::path::Path, password: &str) -> SslConnector {
    let make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
                -subj /CN=localhost -keyout key.pem -out cert.pem";
    assert!(Command::new("openssl").args(make.split(' ')).current_dir(folder).output().unwrap().status.success());
    fs::write(folder.join("password"), password).unwrap();
    let mut client = SslConnector::builder(SslMethod::tls_client()).unwrap();
    client.set_ca_file(folder.join("cert.pem")).unwrap();
    client.build()
}

/// `None` if the client does not trust the server.
fn get_over_tls(client: &SslConnector, port: u16, path: &str, password: &str) -> Option<Reply> {
    let stream = client.connect("localhost", http::connect(port)).ok()?;
    Some(http::exchange(stream, &format!("GET {path}"), &[&format!("Authorization: Bearer {password}")], ""))
}

#[test]
fn a_reload_reads_the_password_and_certificate_again_and_keeps_the_list_of_events() {
    let folder = tempfile::tempdir().unwrap();
    let port = wait::free_port();
    let old = write_secrets(folder.path(), "old password");
    let appliance = Appliance::start_in(folder, &config(port, 2, SECURED), &[]);
    let reloads = |client, password| {
        Some(get_over_tls(client, port, "/api/events", password)?.text().matches("config_applied").count())
    };
    wait::until("/healthz to pass", || get_over_tls(&old, port, "/healthz", "").filter(|reply| reply.status == 200));
    appliance.signal(Signal::HUP);
    wait::until("the first reload", || reloads(&old, "old password").filter(|count| *count == 1));
    assert!(!appliance.log().contains("new password or certificate"));

    let new = write_secrets(appliance.dir(), "new password");
    appliance.signal(Signal::HUP);
    wait::until("the second reload", || reloads(&new, "new password").filter(|count| *count == 2));
    assert_eq!(get_over_tls(&new, port, "/", "old password").unwrap().status, 401);

    fs::write(appliance.dir().join("password"), "third password").unwrap();
    appliance.signal(Signal::HUP);
    wait::until("a new password alone", || (appliance.log().matches("new password or").count() == 2).then_some(()));
    assert_eq!(get_over_tls(&new, port, "/", "third password").unwrap().status, 200);
}

#[test]
fn clients_that_are_idle_slow_or_amid_a_handshake_shut_out_nobody_and_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let port = wait::free_port();
    let client = write_secrets(folder.path(), "open sesame");
    let _appliance =
        Appliance::start_in(folder, &config(port, 2, &format!("{SECURED}\n[health]\ninterval_s = 1")), &[]);
    let get = |path| get_over_tls(&client, port, path, "open sesame").unwrap();
    wait::until("/healthz to pass", || (get("/healthz").status == 200).then_some(()));
    let mut viewer = client.connect("localhost", http::connect(port)).unwrap();
    viewer.write_all(b"HEAD / HTTP/1.1\r\nAuthorization: Bearer open sesame\r\n\r\n").unwrap();
    assert!(viewer.ssl_read(&mut [0; 4096]).unwrap() > 0);

    let mut held: Vec<Box<dyn Write>> = Vec::new();
    for _ in 0..10 {
        let mut slow = client.connect("localhost", http::connect(port)).unwrap();
        slow.write_all(b"GET / HT").unwrap();
        held.push(Box::new(slow));
    }
    for first_bytes in [&b"\x16\x03\x01"[..], b""].repeat(135) {
        let mut unfinished = http::connect(port);
        unfinished.write_all(first_bytes).unwrap();
        held.push(Box::new(unfinished));
    }
    assert_eq!([get("/healthz").status, get("/").status], [200, 200]);
    assert_eq!(http::exchange(viewer, "GET /healthz", &[], "").status, 200);
    let dropped = || get("/api/state").json()["health"]["dropped"]["connections"].as_u64();
    wait::until("the count", || dropped().filter(|count| *count >= held.len() as u64 - 256));
}

#[test]
fn a_taken_port_is_an_alarm_until_it_is_free() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let appliance = Appliance::start(&config(port, 2, ""));
    appliance.wait_for_log("the page cannot be served");
    drop(taken);
    http::wait_until_serving(port);
    wait::until("the alarm to clear", || http::get(port, "/api/events").text().contains("alarm_cleared").then_some(()));
}

/// Viewers that ask for far more pictures than a socket holds, and read none.
fn stalled_viewers(port: u16) -> [TcpStream; 10] {
    [(); 10].map(|()| {
        let mut viewer = http::connect(port);
        viewer.write_all(&b"GET /api/preview?camera=belt HTTP/1.1\r\nHost: localhost\r\n\r\n".repeat(500)).unwrap();
        viewer
    })
}

/// The number of the frame that a viewer is shown now.
fn previewed_frame(port: u16) -> u64 {
    wait::until("a preview", || {
        let body = http::get(port, "/api/preview?camera=belt").body;
        let (caption, jpeg) = body.split_at(body.iter().position(|byte| *byte == b'\n').unwrap());
        let frame = serde_json::from_slice::<Value>(caption).unwrap()["frame"].as_u64();
        frame.inspect(|_| assert!(jpeg.starts_with(b"\n\xff\xd8")))
    })
}

#[test]
fn ten_stalled_viewers_hold_up_neither_detection_nor_an_eleventh() {
    let port = wait::free_port();
    let cell = Cell::start(&config(port, 10, ""));
    let start = previewed_frame(port);
    let _viewers = stalled_viewers(port);
    let first = cell.fresh_frame("belt")["frame"].as_u64().unwrap();
    let began = Instant::now();
    let mut shown = BTreeSet::new();
    wait::until("detection to go on", || {
        shown.insert(previewed_frame(port));
        (began.elapsed() > Duration::from_secs(6)).then_some(())
    });
    assert!(shown.last() > Some(&(start + 90)) && shown.len() >= 12, "the eleventh viewer was shown only {shown:?}");

    // At least 60 frames were due. The margin is for the tests that run beside this one.
    let frames = cell.seen.messages("/detections");
    let analysed = frames.iter().filter(|message| message.json()["frame"].as_u64() > Some(first)).count();
    let due = began.elapsed().as_secs_f64() * 10.0;
    assert!(analysed as f64 >= 0.8 * due, "{analysed} of {due:.0} frames were analysed");
}

#[test]
#[ignore = "a measurement, for an idle machine"]
fn frame_rate_with_and_without_ten_slow_viewers() {
    const PERIOD: Duration = Duration::from_secs(20);
    let port = wait::free_port();
    let _appliance = Appliance::start(&config(port, 15, "[health]\ninterval_s = 1"));
    previewed_frame(port);
    let next_count = || {
        let health = || http::get(port, "/api/state").json()["health"].take();
        let old = health()["time"].take();
        let new = wait::until("new health", || Some(health()).filter(|health| health["time"] != old));
        (Instant::now(), new["vision"]["frames"].as_f64().unwrap())
    };
    let rate = || {
        let (start, before) = next_count();
        std::thread::sleep(PERIOD);
        let (end, after) = next_count();
        (after - before) / (end - start).as_secs_f64()
    };
    let alone = rate();
    let _stalled = stalled_viewers(port);
    let until = Instant::now() + PERIOD;
    let watched = std::thread::scope(|scope| {
        for _ in 0..10 {
            scope.spawn(|| {
                while Instant::now() < until {
                    previewed_frame(port);
                    std::thread::sleep(Duration::from_millis(300));
                }
            });
        }
        rate()
    });
    println!("{alone:.1} fps alone, {watched:.1} fps with ten slow and ten stalled viewers");
    assert!(watched > 0.95 * alone);
}
