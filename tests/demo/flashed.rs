//! A freshly flashed device that has only a site file: provisioning, the agent and a browser, on one tree.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use linewatch_core::update::{SERVICE, SOCKET, Service};
use linewatch_tests::appliance::Appliance;
use linewatch_tests::http::{self, Reply};
use linewatch_tests::{files, process, wait};
use serde_json::{Value, json};

use crate::browser::Browser;

const FIRST: &str = "hunter2, the first";
const SECOND: &str = "hunter2, the second";

fn put(root: &Path, name: &str, text: &str) {
    let file = root.join(name);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
}

/// Gives what provisioning said.
fn provision(root: &Path, password: &str, port: u16) -> String {
    put(
        root,
        "etc/linewatch/site.toml",
        &format!("[http]\npassword = {password:?}\nport = {port}\nfrom = '127.0.0.1'"),
    );
    let mut command = Command::new(files::program("linewatch-watchdog"));
    let output = command.args(["provision", "--root"]).arg(root).env_remove("JOURNAL_STREAM").output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

fn get(port: u16, password: &str, path: &str) -> Reply {
    let login = format!("Authorization: Bearer {password}");
    http::exchange(http::connect(port), &format!("GET {path}"), &[&login], "")
}

/// Uploads a model and makes it the default. Gives its path.
fn change_model(port: u16) -> Value {
    let login = format!("Authorization: Bearer {FIRST}");
    let model = fs::read(files::repository().join("crates/conveyor/conveyor.onnx")).unwrap();
    let mut upload = http::connect(port);
    let head = format!("POST /api/models?name=parts.onnx HTTP/1.1\r\nHost: localhost\r\n{login}");
    write!(upload, "{head}\r\nContent-Length: {}\r\n\r\n", model.len()).unwrap();
    upload.write_all(&model).unwrap();
    let stored = || get(port, FIRST, "/api/settings").json()["model_files"].get(0).cloned();
    let path = wait::until("the model to be stored", stored);

    let request = json!({"id": "model", "command": "patch_config", "patch": format!("model.path = {path}")});
    let headers = [login.as_str(), "Content-Type: application/json"];
    let send = || http::exchange(http::connect(port), "POST /api/command", &headers, &request.to_string());
    let reply = wait::until("the reply", || Some(send()).filter(|it| it.status == 200)).json();
    assert_eq!(reply["ok"], true, "{reply}");
    path
}

/// What the health gate would be told.
fn service(root: &Path) -> Option<Service> {
    serde_json::from_slice(&fs::read(root.join(SERVICE)).ok()?).ok()
}

#[test]
fn a_site_file_with_a_password_is_all_that_the_first_camera_needs() {
    let dir = tempfile::tempdir().unwrap();
    let root = dir.path().join("board");
    let config_file = root.join("etc/linewatch/linewatch.toml");
    for (name, text) in [
        ("sys/class/video4linux/video250/name", "Webcam"),
        ("sys/class/video4linux/video250/index", "0"),
        (SOCKET, ""),
        (SERVICE, ""),
    ] {
        put(&root, name, text);
    }
    let port = wait::free_port();
    let mut said = provision(&root, "hunter2", port);
    assert!(said.contains("line 2: the page's password needs at least 8") && !config_file.exists(), "{said}");
    said += &provision(&root, FIRST, port);

    // As under the image's unit, the agent cannot write its configuration.
    fs::set_permissions(&config_file, fs::Permissions::from_mode(0o440)).unwrap();
    let state = dir.path().join("state");
    let mut appliance = Appliance::start_from(dir, &config_file, &[("STATE_DIRECTORY", state.to_str().unwrap())]);
    http::wait_until_serving(port);
    assert_eq!(http::get(port, "/api/state").status, 401);

    let bare = wait::until("an engine", || service(&root).filter(|service| service.engine.is_some()));
    assert!(bare.cameras.is_empty());
    wait::until("a later status", || service(&root).filter(|now| now.written_s > bare.written_s));
    let mut fingerprint = Command::new(files::program("linewatch"));
    let fingerprint = process::succeed(fingerprint.args(["update", "--root"]).arg(&root).arg("fingerprint"));
    assert!(fingerprint.contains("\"built_in\":true"), "{fingerprint}");

    let model = change_model(port);
    let Some(mut browser) = Browser::open_at(port, "#/setup") else { return };
    browser.wait_for("!document.querySelector('#sign-in button').disabled");
    browser.type_into("[name=password]", FIRST);
    browser.click("#sign-in button");
    browser.wait_for_text("[name=attached]", "Webcam, /dev/video250");
    browser.evaluate(
        "{ const list = document.querySelector('[name=attached]'); list.selectedIndex = 1; list.onchange() }",
    );
    browser.type_into("[name=name]", "belt");
    browser.type_into("[name=fps]", "2");
    browser.click(".editor .primary");
    // The tree lists it, but this machine has no such device.
    browser.wait_for_text(".editor .outcome", "/dev/video250 is not a camera that is attached");
    for (address, is_taken) in [("192.0.2.1/stream", false), ("rtsp://192.0.2.1/stream", true)] {
        let typed = format!("Object.assign(document.querySelector('[name=source]'), {{ value: {address:?} }})");
        assert_eq!(browser.evaluate(&format!("{typed}.checkValidity()")), is_taken, "{address}");
    }
    browser.evaluate("document.querySelector('[name=source]').value = 'builtin:conveyor'");
    browser.click(".editor .primary");
    browser.wait_for("document.querySelector('#add-line')?.checkVisibility()");
    drop(browser);

    appliance.kill();
    let port = wait::free_port();
    said += &provision(&root, SECOND, port);
    put(&root, SERVICE, "");
    appliance.start_again();
    wait::until("the camera", || service(&root).filter(|service| service.cameras == ["belt"]));
    assert_eq!(get(port, FIRST, "/api/state").status, 401);
    assert_eq!(get(port, SECOND, "/api/settings").json()["tables"]["model"]["path"], model);

    said += &appliance.log();
    for path in ["/api/state", "/api/settings", "/api/events", "/api/support.tar"] {
        let reply = get(port, SECOND, path);
        assert_eq!(reply.status, 200, "{path}");
        said += &reply.text();
    }
    assert!(!said.contains("hunter2"), "{said}");
}
