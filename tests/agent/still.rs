//! `skip_still`: the same counts, for less work.

use linewatch_tests::files;
use serde_json::Value;

use crate::cell::{Cell, GATE, MODEL, belt, linewatch, refusal};
use crate::counting::replay;

fn kinds(events: &[Value]) -> Vec<[&Value; 2]> {
    events.iter().map(|event| [&event["kind"], &event["label"]]).collect()
}

#[test]
fn a_still_scene_costs_under_a_tenth_of_the_inferences_and_stays_covered() {
    let source = "gst:videotestsrc is-live=true pattern=smpte75 ! video/x-raw,width=320,height=180,framerate=30/1";
    // Inferences come less than once a second, so this floor is held only if still frames count.
    let camera = "[[camera]]\nname = 'bay'\nfps = 30\nmin_fps = 3\nfrozen_alarm_s = 0\nskip_still = true";
    let cell = Cell::start(&format!("{MODEL}{camera}\nsource = {source:?}\n"));
    let health = cell.health(|health| {
        let camera = &health["cameras"][0];
        camera["frames"].as_u64() >= Some(90) && camera["below_floor"] == false
    });
    let camera = &health["cameras"][0];
    assert!(camera["still"].as_f64().unwrap() > 0.9 * camera["frames"].as_f64().unwrap(), "{camera}");
}

#[test]
fn the_conveyor_gives_the_same_events() {
    let [plain, skipping] = [false, true]
        .map(|skips| replay(&["--seconds", "8"], &format!("{MODEL}{}skip_still = {skips}\n{GATE}", belt("belt"))));
    assert!(plain.len() > 10 && plain == skipping);
}

#[test]
#[ignore = "takes two minutes"]
fn visitors_give_the_same_visits_with_fewer_inferences() {
    let Some(model) = files::test_data("models/yolox-nano.onnx") else { return };
    let Some(video) = files::test_data("video/visitors.mp4") else { return };
    let [plain, skipping] = [false, true].map(|skips| {
        let config = format!(
            "[model]\npath = {model:?}\n[[camera]]\nname = 'room'\nsource = {video:?}\nfps = 10\nskip_still = {skips}\n\
             [[camera.zone]]\nname = 'table'\npoints = [[0.4, 0], [0.8, 0], [0.8, 1], [0.4, 1]]\nlabels = ['person']\n"
        );
        let output = linewatch(&["replay"], &config);
        let totals = String::from_utf8(output.stderr).unwrap();
        println!("{totals}");
        assert_eq!(totals.contains("of them still"), skips);
        String::from_utf8(output.stdout).unwrap().lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>()
    });
    assert!(plain.len() == 12 && kinds(&plain) == kinds(&skipping));
}

#[test]
fn a_camera_with_an_inspection_cannot_skip() {
    let inspection = "[[camera.inspection]]\nname = 'one'\ntrigger = 'command'\nexpect = { good = 1 }\n";
    let output = linewatch(&["check"], &format!("{MODEL}{}skip_still = true\n{inspection}", belt("belt")));
    assert!(refusal(&output).contains("leave skip_still out"));
}
