//! The system view in a real browser, on a board's tree with the watchdog and stand-ins for the updater and an I/O block.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixListener;
use std::sync::mpsc::{Receiver, channel};

use linewatch_core::update::{SOCKET, UpdateRequest};
use linewatch_tests::appliance::Appliance;
use linewatch_tests::jetson::{GPU_MAX, Jetson, MODE_STATUS};
use linewatch_tests::{http, wait};
use tempfile::TempDir;

use crate::block::Block;
use crate::browser::Browser;
use crate::watchdog::Watchdog;

/// It takes on every request, and passes it to the test.
fn start_updater(board: &Jetson) -> Receiver<UpdateRequest> {
    let socket = board.root.join(SOCKET);
    fs::create_dir_all(socket.parent().unwrap()).unwrap();
    let listener = UnixListener::bind(socket).unwrap();
    let (sender, requests) = channel();
    std::thread::spawn(move || {
        for mut caller in listener.incoming().flatten() {
            let mut line = String::new();
            BufReader::new(&caller).read_line(&mut line).unwrap();
            caller.write_all(b"{\"Ok\": 0}\n").unwrap();
            sender.send(serde_json::from_str(&line).unwrap()).unwrap();
        }
    });
    requests
}

#[test]
fn a_wall_screen_sees_the_wires_and_only_the_other_password_commands_the_board() {
    let folder = TempDir::new().unwrap();
    let board = Jetson::orin_nx(&folder);
    board.program("nvpmodel", &format!("echo 612000000 > {GPU_MAX}; echo pmode:000$2 > {MODE_STATUS}"));
    let _watchdog = Watchdog::start(&board, "[allow]\nreboot_command = true");
    let updates = start_updater(&board);
    let block = Block::start();
    let port = wait::free_port();
    let config = format!(
        r#"
        http = {{ listen = "127.0.0.1:{port}", password = "open sesame", viewer.password = "just-looking" }}
        model.path = "builtin:conveyor"
        health.interval_s = 1
        output = [
            {{ name = "counter", block = "cabinet", coil = 3, when = "crossing", of = "belt/gate" }},
            {{ name = "lamp", block = "cabinet", coil = 99, when = "alarm" }},
        ]
        input = [{{ name = "running", block = "cabinet", contact = 1, line_running = true }}]
        [[camera]]
        name = "belt"
        source = "builtin:conveyor"
        fps = 4
        line = [{{ name = "gate", points = [[0.5, 0], [0.5, 1]] }}]
        {}"#,
        block.table
    );
    let appliance = Appliance::start_in(folder, &config, &[]);
    http::wait_until_serving(port);
    let Some(mut browser) = Browser::open_at(port, "sign-in") else { return };

    browser.open_with_login("just-looking", "#/system");
    browser.wait_for_text("#wires", "Input: line runningcabinet, contact 1Low0");
    block.set_input(1, true);
    browser.wait_for_text("#wires", "contact 1High1");
    browser.wait_for("/coil 3(On|Off)[1-9]/.test(document.querySelector('#wires').textContent)");
    browser.wait_for_text("#wires", "Output: lampcabinet, coil 99Not known");
    assert_eq!(browser.evaluate("[...document.querySelectorAll('button')].some((it) => it.checkVisibility())"), false);

    browser.go("#/setup", "may only look");
    browser.click("#view a");
    browser.wait_for("!document.querySelector('#sign-in button').disabled");
    browser.type_into("[name=password]", "open sesame");
    browser.click("#sign-in button");
    browser.wait_for_text("#view", "Add line");
    browser.go("#/system", "Reboot");
    browser.evaluate("window.confirm = () => true");
    browser.set("[name=budget_w]", "18");
    browser.click_button("Set budget");
    browser.wait_for_text(".facts", "limit 18 W");
    browser.set("[name=mode]", "15W");
    browser.click_button("Set mode");
    browser.wait_for_text(".facts", "Power mode15W");
    browser.check_layout("system-with-wires");

    let source = "https://files.example/update.raucb";
    browser.set("[name=url]", source);
    browser.click_button("Install");
    browser.wait_for_text("#view", "The update has begun");
    browser.click_button("Undo the update");
    browser.wait_for_text("#view", "The rollback has begun");
    let asked = [(); 2].map(|()| updates.recv_timeout(wait::TIMEOUT).unwrap());
    assert_eq!(asked, [UpdateRequest::Install { source: source.into() }, UpdateRequest::Rollback]);
    assert!(browser.complaints.is_empty(), "{:?}", browser.complaints);

    browser.click_button("Restart");
    wait::until("a second start", || (appliance.log().matches("the page is at").count() == 2).then_some(()));
    http::wait_until_serving(port);
    browser.wait_for("document.querySelector('#offline').hidden");
    browser.click_button("Reboot");
    wait::until("the reboot", || (board.calls() == ["nvpmodel -m 0", "systemctl reboot"]).then_some(()));
}
