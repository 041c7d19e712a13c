//! "Nothing seen" must never look like "cannot see".

use linewatch_tests::cell::Cell;

#[test]
fn a_frozen_black_or_covered_camera_raises_an_event_and_a_working_one_does_not() {
    let cameras = [("working", "ball"), ("frozen", "smpte75"), ("black", "black"), ("covered", "green")];
    let tables = cameras.map(|(name, pattern)| {
        let source =
            format!("gst:videotestsrc is-live=true pattern={pattern} ! video/x-raw,width=96,height=64,framerate=5/1");
        format!(
            "[[camera]]\nname = '{name}'\nsource = '{source}'\nfps = 2\nblank_alarm_s = 0.5\nfrozen_alarm_s = 0.5\n"
        )
    });
    let cell = Cell::start(&format!("[model]\npath = 'builtin:conveyor'\n{}", tables.concat()));
    for (name, _) in &cameras[1..] {
        cell.seen.wait_for_json("/events", |event| {
            event["kind"] == "picture_fault" && event["camera"] == *name && event["fault"] == *name
        });
    }
    let health = cell.health(|health| health["cameras"][1]["picture"] == "frozen");
    assert!(health["cameras"][0]["picture"].is_null(), "{health}");
}
