//! The two roles, and signing in and out.

use std::fs;

use linewatch_tests::appliance::{Appliance, Signal};
use linewatch_tests::http::{self, Reply};
use linewatch_tests::wait;
use serde_json::json;

use crate::browser::Browser;

const JSON: &str = "Content-Type: application/json";
const RESET: &str = r#"{"id": "a", "command": "reset_counter", "camera": "belt"}"#;

fn start() -> (Appliance, u16) {
    let port = wait::free_port();
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("password"), "open sesame").unwrap();
    let config = format!(
        "[http]\nlisten = '127.0.0.1:{port}'\npassword = {{ file = 'password' }}\nviewer.password = 'just looking'\n\
         [model]\npath = 'builtin:conveyor'\n[[camera]]\nname = 'belt'\nsource = 'builtin:conveyor'\nfps = 1\n"
    );
    let appliance = Appliance::start_in(folder, &config, &[]);
    http::wait_until_serving(port);
    (appliance, port)
}

fn offer(port: u16, password: &str) -> Reply {
    http::exchange(http::connect(port), "POST /api/sign-in", &[JSON], &json!({ "password": password }).to_string())
}

/// The `Cookie` header of a new session.
fn sign_in(port: u16, password: &str) -> String {
    let head = offer(port, password).head;
    format!("Cookie: {}", head.split_once("set-cookie: ").unwrap().1.split(';').next().unwrap())
}

#[test]
fn a_viewer_changes_nothing_and_a_session_outlasts_a_restart_but_not_a_sign_out() {
    let (mut appliance, port) = start();
    let ask = |line: &str, login: &str, body: &str| http::exchange(http::connect(port), line, &[JSON, login], body);
    let viewer = sign_in(port, "just looking");
    let editor = sign_in(port, "open sesame");
    for login in [viewer.as_str(), "Authorization: Bearer just looking"] {
        assert_eq!(ask("GET /api/state", login, "").json()["role"], "viewer");
        for route in ["command", "rules", "mark_wrong", "models?name=a", "teaching", "doctor"] {
            assert_eq!(ask(&format!("POST /api/{route}"), login, RESET).status, 403, "{route}");
        }
        for line in ["GET /api/support.tar", "GET /api/settings", "DELETE /api/teaching/picture"] {
            assert_eq!(ask(line, login, "").status, 403, "{line}");
        }
    }
    assert_eq!(ask("POST /api/command", &editor, RESET).json()["ok"], true);
    for line in ["GET /api/settings", "GET /api/support.tar"] {
        assert!(!ask(line, &editor, "").text().contains("just looking"), "{line}");
    }
    for line in ["GET /", "GET /metrics", "GET /api/state", "GET /api/history", "GET /api/events.csv"] {
        assert!(ask(line, "Accept: text/html", "").head.contains("Basic realm"), "{line}");
        // As `curl -u 'a:open sesame'` sends it.
        assert_eq!(ask(line, "Authorization: Basic YTpvcGVuIHNlc2FtZQ==", "").status, 200, "{line}");
    }

    assert_eq!(ask("POST /api/sign-out", &editor, "").status, 204);
    appliance.start_again();
    assert_eq!([&viewer, &editor].map(|login| ask("GET /api/state", login, "").status), [200, 401]);
}

#[test]
fn the_page_says_that_a_password_is_wrong_has_changed_or_is_locked_out() {
    let (appliance, port) = start();
    let Some(mut browser) = Browser::open_at(port, "#/setup") else { return };
    let try_password = |browser: &mut Browser, password: &str| {
        browser.wait_for("!document.querySelector('#sign-in button').disabled");
        browser.evaluate("document.querySelector('[name=password]').value = ''");
        browser.type_into("[name=password]", password);
        browser.click("#sign-in button");
    };
    try_password(&mut browser, "just looking");
    browser.wait_for_text("#view", "may only look");
    browser.click("#view a");
    try_password(&mut browser, "open sesame");
    browser.wait_for_text("#view", "Add line");
    browser.click("#sign-out");
    browser.wait_for("location.pathname == '/sign-in'");
    browser.evaluate("location.assign('./#/setup')");
    browser.wait_for("performance.getEntriesByType('navigation')[0].redirectCount == 1");
    try_password(&mut browser, "open sesame");
    browser.wait_for_text("#view", "Add line");
    // The last state may have been asked for just after the sign-out.
    browser.forget_failed_requests();
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);

    fs::write(appliance.dir().join("password"), "another one").unwrap();
    appliance.signal(Signal::HUP);
    browser.wait_for_text("#offline", "The password has been changed");
    browser.click("#sign-in-again");
    try_password(&mut browser, "open sesame");
    browser.wait_for_text("#refusal", "That password is wrong");
    wait::until("the lockout", || (offer(port, "a wrong guess").status == 429).then_some(()));
    try_password(&mut browser, "another one");
    browser.wait_for_text("#refusal", "Too many wrong passwords");
    browser.check_layout("sign-in");
}
