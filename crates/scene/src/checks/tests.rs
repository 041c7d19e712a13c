use linewatch_core::config::Config;
use linewatch_core::detection::Verdict;
use linewatch_core::detector::{MAX_DETECTIONS, MAX_TILED_DETECTIONS};
use linewatch_core::time::Timestamp;

use super::*;

const CAMERA: &str = "[model]\npath = 'a.onnx'\n[models.caps]\npath = 'b.onnx'\n\
    [[camera]]\nname = 'a'\nsource = 'a.mp4'\nclassifier = 'caps'\nclassify = ['bottle']\nscale = { mm_per_pixel = 2 }\n\
    [[camera.zone]]\nname = 'left'\npoints = [[0, 0], [0.5, 0], [0.5, 1], [0, 1]]\n\
    [[camera.inspection]]\nname = 'pack'\ntrigger = 'command'\n";

fn bottle(x: f32) -> Detection {
    Detection::new("bottle", 0.9, [x - 2.0, 40.0, x + 2.0, 60.0].into())
}

fn tray(from: f32, to: f32) -> Detection {
    Detection::new("tray", 0.9, [from, 30.0, to, 70.0].into())
}

fn faint(object: Detection) -> Detection {
    Detection { score: 0.4, ..object }
}

fn capped(x: f32, label: &str, score: f32) -> Detection {
    Detection { verdict: Some(Verdict { label: label.into(), score }), ..bottle(x) }
}

/// The result and its reason. `subject` is an index into `objects`.
fn outcome_for(settings: &str, objects: &[Detection], subject: Option<usize>) -> String {
    outcome_of(settings, &FrameDetections::new(Timestamp::default(), 0, (100, 100), objects.to_vec()), subject)
}

fn outcome_of(settings: &str, frame: &FrameDetections, subject: Option<usize>) -> String {
    let config = Config::parse(&format!("{CAMERA}{settings}"), "/".as_ref()).unwrap();
    let camera = &config.cameras[0];
    let finding = judge(camera, &camera.inspections[0], frame, subject.map(|index| &frame.detections[index]));
    finding.map_or("pass".into(), |finding| format!("{}: {}", finding.cause.grade().name(), finding.reason))
}

fn outcome(settings: &str, objects: &[Detection]) -> String {
    outcome_for(settings, objects, None)
}

#[test]
fn labels_are_counted_in_the_picture_or_a_zone() {
    let three = [bottle(10.0), bottle(20.0), bottle(80.0)];
    for (settings, expected) in [
        ("expect = { Bottle = 3, tray = 0 }", "pass"),
        ("expect = { bottle = [3, 4] }", "pass"),
        ("expect = { bottle = 2 }", "fail: expected 2 bottle, found 3"),
        ("expect = { bottle = [4, 6] }", "fail: expected 4 to 6 bottle, found 3"),
        ("expect = { bottle = 3, tray = 1 }", "fail: expected 1 tray, found 0"),
        ("expect = { bottle = 2 }\nzone = 'left'", "pass"),
        (
            "expect = { bottle = 3 }\n[[camera.inspection.check]]\nzone = 'left'\nexpect = { bottle = 1 }",
            "fail: expected 1 bottle in left, found 2",
        ),
    ] {
        assert_eq!(outcome(settings, &three), expected, "{settings}");
    }
}

#[test]
fn a_frame_whose_objects_were_cut_short_passes_nothing() {
    let crowd = vec![bottle(10.0); MAX_DETECTIONS];
    assert_eq!(outcome("expect = { tray = 0 }", &crowd[1..]), "pass");
    assert_eq!(outcome("expect = { tray = 0 }", &crowd), "no_result: the model reports only 300 objects of a frame");
}

#[test]
fn only_a_frame_that_is_really_cut_into_tiles_may_have_more_objects() {
    for (tile, objects, is_judged) in
        [(64, MAX_DETECTIONS, true), (64, MAX_TILED_DETECTIONS, false), (640, MAX_DETECTIONS, false)]
    {
        let config = Config::parse(&format!("{CAMERA}expect = {{ tray = 0 }}"), "/".as_ref()).unwrap();
        let camera = CameraConfig { tile: Some(tile), ..config.cameras[0].clone() };
        let frame = FrameDetections::new(Timestamp::default(), 0, (100, 100), vec![bottle(10.0); objects]);
        assert_eq!(judge(&camera, &camera.inspections[0], &frame, None).is_none(), is_judged, "{tile}, {objects}");
    }
}

#[test]
fn a_picture_fails_from_the_anomaly_limit_and_may_be_too_near_it_to_tell() {
    let unsure = "anomaly_limit = 0.5\nsure_score = 0.6";
    for (settings, score, expected) in [
        ("anomaly_limit = 0.5", Some(0.49), "pass"),
        ("anomaly_limit = 0.5", Some(0.5), "fail: the anomaly score is 0.5, and the limit is 0.5"),
        ("anomaly_limit = 0.7", Some(0.62), "pass"),
        ("anomaly_limit = 1", Some(f32::NAN), "fail: the anomaly score is 1, and the limit is 1"),
        ("anomaly_limit = 0.5", None, "no_result: the frame has no anomaly score"),
        (unsure, Some(0.45), "no_result: the anomaly score is 0.45, which is near the limit of 0.5"),
        (unsure, Some(0.35), "pass"),
    ] {
        let empty = FrameDetections::new(Timestamp::default(), 0, (100, 100), Vec::new());
        let frame = FrameDetections { anomaly: score.map(Anomaly::new), ..empty };
        assert_eq!(outcome_of(settings, &frame, None), expected);
    }
}

#[test]
fn each_container_is_checked_by_itself_and_no_object_is_in_two() {
    let settings = "inside = 'tray'\nexpect = { bottle = 2 }";
    let scene = [tray(0.0, 55.0), tray(45.0, 90.0), bottle(10.0), bottle(46.0), bottle(70.0), bottle(95.0)];
    assert_eq!(outcome(settings, &scene), "fail: expected 2 bottle in a tray, found 1");
    assert_eq!(outcome_for(settings, &scene, Some(0)), "pass");
    assert_eq!(outcome_for(settings, &scene, Some(1)), "fail: expected 2 bottle in a tray, found 1");
    assert_eq!(outcome(settings, &scene[2..]), "fail: found no tray");
}

#[test]
fn an_object_passes_only_by_a_verdict_of_its_own() {
    let settings = "verdicts = ['Good']\nsure_score = 0.6";
    let good = capped(10.0, "good", 0.9);
    let bent = capped(20.0, "bent", 0.9);
    assert_eq!(outcome(settings, &[good.clone(), tray(0.0, 50.0)]), "pass");
    assert_eq!(outcome(settings, &[bottle(30.0), bent.clone()]), "fail: a bottle is bent");
    assert_eq!(outcome(settings, &[good.clone(), bottle(30.0)]), "no_result: a bottle has no verdict");
    assert_eq!(outcome(settings, &[capped(10.0, "good", 0.5)]), "no_result: the classifier is unsure of a bottle");
    let unsure = Detection { verdict: Some(Verdict::unsure()), ..bottle(10.0) };
    assert_eq!(outcome("verdicts = ['good']", &[unsure]), "no_result: the classifier is unsure of a bottle");
    assert_eq!(outcome(settings, &[]), "fail: found nothing to classify");
    assert_eq!(outcome_for(settings, &[good, bent], Some(0)), "pass");
}

#[test]
fn an_unsure_object_gives_no_result_only_if_the_result_depends_on_it() {
    let objects = [bottle(10.0), faint(bottle(20.0))];
    for (amount, expected) in [
        ("[1, 2]", "pass"),
        ("2", "no_result: expected 2 bottle, found 1 to 2"),
        ("1", "no_result: expected 1 bottle, found 1 to 2"),
        ("3", "fail: expected 3 bottle, found 1 to 2"),
        ("0", "fail: expected 0 bottle, found 1 to 2"),
    ] {
        assert_eq!(outcome(&format!("sure_score = 0.6\nexpect = {{ bottle = {amount} }}"), &objects), expected);
    }
    let inside = "sure_score = 0.6\ninside = 'tray'\nexpect = { bottle = 0 }";
    assert_eq!(outcome(inside, &[faint(tray(0.0, 50.0))]), "no_result: the model is unsure of a tray");
}

#[test]
fn every_object_of_a_measured_class_must_be_whole_and_within_its_limits() {
    let settings = "measure = { tray = { length = [98, 102] } }";
    assert_eq!(outcome(settings, &[tray(10.0, 60.0), bottle(20.0)]), "pass");
    let long = [tray(10.0, 60.0), tray(20.0, 80.0)];
    assert_eq!(outcome(settings, &long), "fail: a tray: its length is 120 mm, not 98 to 102");
    assert_eq!(outcome_for(settings, &long, Some(0)), "pass");
    assert_eq!(outcome(settings, &[tray(0.0, 50.0)]), "no_result: a tray: the picture's edge cuts it off");
    assert_eq!(outcome(settings, &[bottle(20.0)]), "fail: found nothing to measure");
    let turned = "measure = { tray = { angle = [-5, 5] } }";
    assert_eq!(outcome(turned, &long), "no_result: a tray: its angle could not be measured");
}
