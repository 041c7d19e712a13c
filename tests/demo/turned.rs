//! A camera that is turned while the node is off, and the page's way to keep its new view.

use std::fs;

use linewatch_tests::appliance::Appliance;
use linewatch_tests::{http, wait};
use serde_json::Value;
use tempfile::TempDir;

use crate::browser::Browser;

const SIDE: u64 = 320;

/// Grey panels, seen from `offset` pixels further right.
fn wall(offset: u64) -> Vec<u8> {
    let panel = |pixel: u64| pixel / SIDE / 29 * 1000 + (pixel % SIDE + offset) / 37;
    (0..SIDE * SIDE).map(|pixel| fastrand::Rng::with_seed(panel(pixel) * 7919).u8(30..220)).collect()
}

fn camera(port: u16) -> Value {
    http::get(port, "/api/state").json()["health"]["cameras"][0].take()
}

#[test]
fn a_turn_while_the_node_is_off_is_a_fault_until_the_new_view_is_kept() {
    let dir = TempDir::new().unwrap();
    let picture = dir.path().join("picture");
    let views = dir.path().join("state/views.json");
    fs::write(&picture, wall(0)).unwrap();
    let port = wait::free_port();
    let caps = format!("video/x-raw,format=GRAY8,width={SIDE},height={SIDE},framerate=4/1");
    let config = format!(
        "http.listen = '127.0.0.1:{port}'\nmodel.path = 'builtin:conveyor'\n[[camera]]\nname = 'bay'\n\
        source = 'gst:multifilesrc location={} loop=true caps={caps}'\n\
        fps = 1\nmin_fps = 0\nfrozen_alarm_s = 0\nmoved_alarm_s = 0.5\n",
        picture.display()
    );
    let mut appliance = Appliance::start_in(dir, &config, &[]);
    let first_view = wait::until("the view to be stored", || fs::read(&views).ok());

    appliance.kill();
    fs::write(&picture, wall(16)).unwrap();
    appliance.start_again();
    http::wait_until_serving(port);
    wait::until("the turn to be noticed", || (camera(port)["picture"] == "moved").then_some(()));

    let Some(mut browser) = Browser::open_at(port, "#/setup/camera/bay") else { return };
    browser.evaluate("window.confirm = () => true");
    browser.click_button("Keep this view");
    browser.wait_for_text(".outcome", "Resumed");
    wait::until("the new view to be stored", || fs::read(&views).ok().filter(|view| *view != first_view));
    browser.wait_for("!document.body.innerText.includes('Keep this view')");
    drop(browser);

    appliance.start_again();
    http::wait_until_serving(port);
    // A turn would have been noticed after three seconds of pictures.
    let mut settled = wait::until("six frames", || Some(camera(port)).filter(|it| it["frames"].as_u64() >= Some(6)));
    assert_eq!([settled["state"].take(), settled["picture"].take()], ["streaming".into(), Value::Null]);
}
