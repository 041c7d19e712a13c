//! Rules with an anchor at a key point, and with limits on what is measured.

use std::time::Duration;

use linewatch_core::config::limits::{Limits, Scale};
use linewatch_core::config::rules::{LineConfig, ZoneConfig};
use linewatch_core::detection::{Detection, FrameDetections};
use linewatch_core::event::{EventKind, Object};
use linewatch_core::shape::{Measurements, Shape, Unit};
use linewatch_core::time::Timestamp;
use linewatch_scene::Scene;

const WIDTH: f32 = 1000.0;

/// Moves an object across a picture in which a pixel is half a millimetre, 10 pixels a frame.
/// Gives the rule and the object of each entry and crossing.
fn pass(zones: &[ZoneConfig], lines: &[LineConfig], object_at: impl Fn(f32) -> Detection) -> Vec<(String, Object)> {
    let mut scene = Scene::new("belt");
    scene.configure(0.5, zones, lines, &[]);
    scene.set_scale(Some(Scale { points: Some([[0.0, 0.5], [1.0, 0.5]]), mm: Some(500.0), mm_per_pixel: None }));
    let mut counted = Vec::new();
    for frame in 0..110 {
        let detections =
            Vec::from_iter(Some(object_at(frame as f32 * 10.0 - 20.0)).filter(|it| it.bounds.area() > 0.0));
        let time = Timestamp::from_unix_ms(0);
        let picture = FrameDetections::new(time, frame, (WIDTH as u32, 500), detections);
        for event in scene.observe(Duration::from_millis(100 * frame), picture).1 {
            if let EventKind::LineCrossed { object, .. } | EventKind::ZoneEntered { object } = event.kind {
                counted.push((event.rule.unwrap_or_default(), object));
            }
        }
    }
    counted
}

fn rules(counted: &[(String, Object)]) -> Vec<&str> {
    counted.iter().map(|(rule, _)| rule.as_str()).collect()
}

/// A level bar, of which the picture's edges may cut a part off.
fn bar(centre: f32, length: f32) -> Detection {
    let [left, right] = [-0.5, 0.5].map(|end| (centre + end * length).clamp(0.0, WIDTH));
    let outline = vec![[left, 200.0], [right, 200.0], [right, 240.0], [left, 240.0]];
    let shape = Some(Shape::Mask { outline, area: (right - left) * 40.0 });
    Detection { shape, ..Detection::new("bar", 0.9, [left, 200.0, right, 240.0].into()) }
}

/// A bar with a key point at its tail and one at its tip.
fn arrow(centre: f32, tip_score: f32) -> Detection {
    let keypoints = vec![[centre - 50.0, 220.0, 1.0], [centre + 50.0, 220.0, tip_score]];
    Detection { shape: Some(Shape::Pose { keypoints }), ..bar(centre, 100.0) }
}

fn line(name: &str, x: f32) -> LineConfig {
    LineConfig { name: name.into(), points: vec![[x, 0.0], [x, 1.0]], ..Default::default() }
}

fn zone(name: &str, left: f32, right: f32) -> ZoneConfig {
    let points = vec![[left, 0.0], [right, 0.0], [right, 1.0], [left, 1.0]];
    ZoneConfig { name: name.into(), points, ..Default::default() }
}

fn fifty_mm() -> Option<Box<Limits>> {
    Some(Box::new(Limits { length: Some([48.0, 52.0]), ..Default::default() }))
}

fn gauge(x: f32) -> [LineConfig; 2] {
    [LineConfig { within: fifty_mm(), ..line("good", x) }, LineConfig { outside: fifty_mm(), ..line("bad", x) }]
}

#[test]
fn each_part_is_counted_within_its_limits_or_outside_them_and_its_event_has_the_figures() {
    for (length, rule) in [(90.0, "bad"), (100.0, "good"), (104.0, "good"), (106.0, "bad")] {
        let counted = pass(&[], &gauge(0.5), |x| bar(x, length));
        assert_eq!(rules(&counted), [rule]);
        let expected = Measurements {
            unit: Unit::Mm,
            area: Some(length * 10.0),
            length: Some(length / 2.0),
            width: Some(20.0),
            angle: Some(0.0),
        };
        assert_eq!(counted[0].1.measured, Some(expected));
    }
}

#[test]
fn a_part_that_the_pictures_edge_cuts_is_not_taken_for_a_short_one() {
    assert_eq!(rules(&pass(&[], &gauge(0.97), |x| bar(x, 100.0))), ["good"]);
    let zones = [
        ZoneConfig { within: fifty_mm(), ..zone("good", 0.0, 1.0) },
        ZoneConfig { outside: fifty_mm(), ..zone("bad", 0.0, 1.0) },
    ];
    assert_eq!(rules(&pass(&zones, &[], |x| bar(x, 100.0))), ["good"]);
    assert_eq!(rules(&pass(&zones, &[], |x| bar(x, 140.0))), ["bad"]);
}

#[test]
fn a_part_that_cannot_be_measured_is_outside_its_limits() {
    assert_eq!(rules(&pass(&[], &gauge(0.5), |x| arrow(x, 0.9))), ["good"]);
    assert_eq!(rules(&pass(&[], &gauge(0.5), |x| arrow(x, 0.1))), ["bad"]);
}

#[test]
fn a_key_point_is_an_anchor_while_it_is_seen() {
    let at = |keypoint| LineConfig { keypoint: Some(keypoint), ..line(&keypoint.to_string(), 0.505) };
    let zones = [ZoneConfig { keypoint: Some(1), ..zone("tip", 0.705, 0.9) }];
    let left_edges = |tip_score: fn(f32) -> f32| -> Vec<_> {
        let counted = pass(&zones, &[at(0), at(1)], |x| arrow(x, tip_score(x)));
        counted.into_iter().map(|(rule, object)| format!("{rule} {}", object.bounds.unwrap().x1)).collect()
    };
    assert_eq!(left_edges(|_| 0.9), ["1 410", "0 510", "tip 610"]);
    assert_eq!(left_edges(|x| if (400.0..500.0).contains(&x) { 0.1 } else { 0.9 }), ["1 450", "0 510", "tip 610"]);
    assert_eq!(left_edges(|_| 0.1), ["0 510"]);
}
