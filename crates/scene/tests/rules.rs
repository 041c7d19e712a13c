//! Rules against objects whose paths are known.

use std::time::Duration;

use linewatch_core::config::rules::{Anchor, Directions, LineConfig, MaskConfig, Point, ZoneConfig};
use linewatch_core::counts::Tally;
use linewatch_core::detection::{Detection, FrameDetections, Verdict};
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::time::Timestamp;
use linewatch_core::track::SceneFrame;
use linewatch_scene::{MAX_TRACKS, Scene};

/// A label, a score and the centre of a box that is a tenth of the picture across.
type Thing = (&'static str, f32, Point);

/// A camera at 10 fps, whose size, rate and wall clock a test may change.
struct Camera {
    scene: Scene,
    at: Duration,
    fps: f32,
    size: [u32; 2],
    side: f32,
    clock_ms: i64,
    verdict: Option<&'static str>,
    events: Vec<NewEvent>,
}

impl Camera {
    fn new(zones: &[ZoneConfig], lines: &[LineConfig], masks: &[MaskConfig]) -> Self {
        let mut scene = Scene::new("camera");
        scene.configure(0.5, zones, lines, masks);
        Self {
            scene,
            at: Duration::ZERO,
            fps: 10.0,
            size: [640, 360],
            side: 0.1,
            clock_ms: 0,
            verdict: None,
            events: Vec::new(),
        }
    }

    fn frame(&mut self, things: &[Thing]) -> SceneFrame {
        self.at += Duration::from_secs_f64(1.0 / f64::from(self.fps));
        let [width, height] = self.size;
        let half = self.side / 2.0;
        let w = width as f32;
        let h = height as f32;
        let detection = |&(label, score, [x, y]): &Thing| {
            let bounds = [(x - half) * w, (y - half) * h, (x + half) * w, (y + half).min(1.0) * h].into();
            let verdict = self.verdict.map(|label| match label {
                Verdict::UNSURE => Verdict::unsure(),
                _ => Verdict { label: label.into(), score: 0.9 },
            });
            Detection { verdict, ..Detection::new(label, score, bounds) }
        };
        let time = Timestamp::from_unix_ms(self.clock_ms + self.at.as_millis() as i64);
        let detections = things.iter().map(detection).collect();
        let (frame, events) = self.scene.observe(self.at, FrameDetections::new(time, 0, (width, height), detections));
        self.events.extend(events);
        frame
    }

    fn hold(&mut self, seconds: f32, things: &[Thing]) {
        (0..(seconds * self.fps).round() as u32).for_each(|_| drop(self.frame(things)));
    }

    /// Moves a part in a straight line at a fifth of the picture a second.
    fn travel(&mut self, [x0, y0]: Point, [x1, y1]: Point) {
        let steps = ((x1 - x0).hypot(y1 - y0) / 0.2 * self.fps).round();
        for share in (1..=steps as u32).map(|step| step as f32 / steps) {
            self.frame(&[part([x0 + (x1 - x0) * share, y0 + (y1 - y0) * share])]);
        }
    }

    fn jitter_at(&mut self, x: f32) {
        let mut random = fastrand::Rng::with_seed(7);
        (0..300).for_each(|_| drop(self.frame(&[part([x + (random.f32() - 0.5) * 0.03, 0.5])])));
    }

    fn tallies(&self) -> Vec<Tally> {
        self.events.iter().filter_map(|event| Some(event.counter()?.tally)).collect()
    }

    fn dwells(&self) -> Vec<f64> {
        let dwell = |event: &NewEvent| match event.kind {
            EventKind::ZoneLeft { dwell_s, .. } | EventKind::DwellExceeded { dwell_s, .. } => Some(dwell_s),
            _ => None,
        };
        self.events.iter().filter_map(dwell).collect()
    }
}

fn part(centre: Point) -> Thing {
    ("part", 0.9, centre)
}

fn middle() -> ZoneConfig {
    let points = vec![[0.4, 0.0], [0.8, 0.0], [0.8, 1.0], [0.4, 1.0]];
    ZoneConfig { name: "middle".into(), points, ..Default::default() }
}

fn gate() -> LineConfig {
    LineConfig { name: "gate".into(), points: vec![[0.5, 0.3], [0.5, 0.7]], ..Default::default() }
}

#[test]
fn a_passage_gives_one_entry_one_crossing_and_one_exit_at_any_rate() {
    for fps in [1.0, 2.0, 10.0, 60.0] {
        let mut camera = Camera { fps, side: 0.15, ..Camera::new(&[middle()], &[gate()], &[]) };
        camera.travel([-0.15, 0.5], [1.05, 0.5]);
        assert_eq!(camera.tallies(), [Tally::Entered, Tally::Forward, Tally::Left], "at {fps} fps");
        assert!((camera.dwells()[0] - 2.19).abs() <= 1.0 / f64::from(fps), "{:?} at {fps} fps", camera.dwells());
    }
}

#[test]
fn a_box_that_jitters_on_an_edge_or_a_line_counts_once() {
    let mut camera = Camera::new(&[middle()], &[gate()], &[]);
    camera.travel([0.1, 0.5], [0.4, 0.5]);
    camera.jitter_at(0.4);
    assert_eq!(camera.tallies(), [Tally::Entered]);
    camera.travel([0.4, 0.5], [0.5, 0.5]);
    camera.jitter_at(0.5);
    assert_eq!(camera.tallies(), [Tally::Entered, Tally::Forward]);
    camera.travel([0.5, 0.5], [0.1, 0.5]);
    assert_eq!(camera.tallies(), [Tally::Entered, Tally::Forward, Tally::Backward, Tally::Left]);
}

#[test]
fn a_line_counts_only_between_its_ends_and_in_its_direction() {
    let mut camera = Camera::new(&[], &[LineConfig { direction: Directions::Backward, ..gate() }], &[]);
    let path = [[0.3, 0.5], [0.7, 0.5], [0.7, 0.9], [0.3, 0.9], [0.7, 0.9], [0.7, 0.5]];
    path.windows(2).for_each(|leg| camera.travel(leg[0], leg[1]));
    assert_eq!(camera.tallies(), []);
    camera.travel([0.7, 0.5], [0.3, 0.5]);
    assert_eq!(camera.tallies(), [Tally::Backward]);
}

#[test]
fn weak_boxes_and_short_absences_keep_a_visit_but_begin_none() {
    let mut camera = Camera::new(&[middle()], &[], &[]);
    let weak = [("part", 0.3, [0.6, 0.5])];
    camera.hold(3.0, &weak);
    camera.frame(&[part([0.6, 0.1])]);
    camera.hold(1.0, &[]);
    assert_eq!(camera.tallies(), [], "neither weak boxes nor one stray box enter");
    camera.hold(1.0, &[part([0.6, 0.5])]);
    camera.hold(1.0, &[]);
    camera.hold(5.0, &weak);
    let frame = camera.frame(&weak);
    assert_eq!((frame.tracks.len(), frame.detections.detections.len()), (1, 0));
    camera.hold(3.5, &[]);
    assert_eq!((camera.tallies(), camera.dwells()), (vec![Tally::Entered, Tally::Left], vec![7.0]));
}

#[test]
fn an_object_under_two_labels_counts_once_under_the_likelier() {
    let mut camera = Camera::new(&[], &[gate()], &[]);
    for step in 0..30 {
        let centre = [0.2 + step as f32 * 0.02, 0.5];
        let (first, second) = if step % 3 == 0 { ("gear", "nut") } else { ("nut", "gear") };
        camera.frame(&[(first, 0.9, centre), (second, 0.6, centre)]);
    }
    let labels: Vec<_> = camera.events.iter().filter_map(|event| Some(event.counter()?.label)).collect();
    assert_eq!(labels, ["nut"]);
}

#[test]
fn label_filters_and_masks_leave_objects_out() {
    let top = vec![[0.0, 0.0], [1.0, 0.0], [1.0, 0.3], [0.0, 0.3]];
    let mask = MaskConfig { name: None, points: top, labels: vec!["part".into()] };
    let mut camera = Camera::new(&[ZoneConfig { labels: vec!["Part".into()], ..middle() }], &[], &[mask]);
    let things = [part([0.5, 0.1]), part([0.5, 0.5]), ("hand", 0.9, [0.7, 0.1])];
    camera.hold(1.0, &things);
    let frame = camera.frame(&things);
    assert_eq!((frame.detections.detections.len(), frame.occupancy["middle"]), (2, 1));
    assert_eq!(camera.scene.occupants().collect::<Vec<_>>(), [("middle", "part")]);
}

#[test]
fn a_short_stay_does_not_enter_and_a_long_one_alarms_once() {
    let mut camera = Camera::new(&[ZoneConfig { min_dwell_s: 3.0, dwell_alarm_s: Some(5.0), ..middle() }], &[], &[]);
    camera.travel([0.1, 0.5], [0.9, 0.5]);
    assert_eq!(camera.events, []);
    camera.travel([0.9, 0.5], [0.6, 0.5]);
    camera.hold(20.0, &[part([0.6, 0.5])]);
    assert_eq!((camera.tallies(), camera.dwells()), (vec![Tally::Entered], vec![5.1]));
}

#[test]
fn feet_cut_off_by_the_pictures_edge_are_in_a_zone_drawn_along_it() {
    let floor = vec![[0.0, 0.99], [1.0, 0.99], [1.0, 1.0], [0.0, 1.0]];
    let mut camera = Camera::new(&[ZoneConfig { points: floor, anchor: Anchor::Bottom, ..middle() }], &[], &[]);
    camera.hold(1.0, &[part([0.5, 0.97])]);
    assert_eq!(camera.tallies(), [Tally::Entered]);
}

#[test]
fn tracks_zones_and_masks_survive_a_change_of_size_and_rate() {
    let mask = MaskConfig { points: vec![[0.4, 0.0], [0.8, 0.0], [0.6, 0.3]], ..Default::default() };
    let mut camera = Camera::new(&[middle()], &[gate()], &[mask]);
    for (size, fps) in [([640, 512], 30.0), ([4500, 3000], 2.0), ([360, 641], 10.0)] {
        camera.size = size;
        camera.fps = fps;
        let things = [part([0.6, 0.5]), part([0.6, 0.1])];
        camera.hold(2.0, &things);
        let tracks = camera.frame(&things).tracks;
        assert_eq!((tracks.len(), tracks[0].id), (1, 1));
        assert!((tracks[0].bounds.x1 - 0.55 * size[0] as f32).abs() < 0.01);
    }
    assert_eq!(camera.tallies(), [Tally::Entered]);
}

#[test]
fn a_step_of_the_wall_clock_changes_no_dwell_and_ends_no_track() {
    let mut camera = Camera::new(&[ZoneConfig { dwell_alarm_s: Some(60.0), ..middle() }], &[], &[]);
    for clock_ms in [0, 1_800_000_000_000, 1_700_000_000_000] {
        camera.clock_ms = clock_ms;
        camera.hold(2.0, &[part([0.6, 0.5])]);
    }
    camera.hold(3.5, &[]);
    assert_eq!((camera.tallies(), camera.dwells()), (vec![Tally::Entered, Tally::Left], vec![5.9]));
}

#[test]
fn a_visit_outlasts_a_blind_spell_and_new_rules_but_not_its_zone() {
    let mut camera = Camera::new(&[middle()], &[], &[]);
    camera.jitter_at(0.6);
    camera.at += Duration::from_secs(20);
    assert_eq!(camera.scene.configure(0.5, &[middle()], &[gate()], &[]), []);
    camera.jitter_at(0.6);
    assert_eq!(camera.tallies(), [Tally::Entered]);
    camera.events = camera.scene.configure(0.5, &[], &[], &[]);
    assert_eq!(camera.tallies(), [Tally::Left]);
}

#[test]
fn tracks_past_the_limit_are_refused_and_counted() {
    let mut camera = Camera { side: 0.01, ..Camera::new(&[], &[], &[]) };
    let grid: Vec<_> = (0..600).map(|n| part([(n % 30) as f32 / 30.0, (n / 30) as f32 / 20.0])).collect();
    camera.frame(&grid);
    assert_eq!(camera.scene.tracks_refused(), 600 - MAX_TRACKS as u64);
    assert_eq!(camera.frame(&grid).tracks.len(), MAX_TRACKS);
}

#[test]
fn entries_less_exits_equal_occupancy_whatever_is_detected() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut camera = Camera::new(&[middle()], &[gate()], &[]);
    let inside = |camera: &Camera| {
        let count = |tally| camera.tallies().iter().filter(|&&one| one == tally).count();
        count(Tally::Entered) - count(Tally::Left)
    };
    for _ in 0..4000 {
        camera.fps = [0.01, 1.0, 30.0, 1e6][random.usize(..4)];
        camera.side = [0.0, 0.05, 0.3, 0.3, f32::NAN][random.usize(..5)];
        let things: Vec<_> = (0..random.usize(..8))
            .map(|_| (["a", "b"][random.usize(..2)], random.f32(), [random.f32(), random.f32()]))
            .collect();
        camera.frame(&things);
        assert_eq!(inside(&camera), camera.scene.occupants().count());
    }
    let exits = camera.scene.clear();
    camera.events.extend(exits);
    assert_eq!(inside(&camera), 0);
    assert!(camera.tallies().len() > 50, "only {} events", camera.tallies().len());
}

#[test]
fn a_tracks_verdict_is_that_of_most_frames_in_which_it_was_whole() {
    let rejects = LineConfig { name: "rejects".into(), verdicts: vec!["bad".into()], ..gate() };
    for (whole, cut, expected) in [(Some("bad"), "good", 2), (Some("good"), "bad", 1), (None, "", 1)] {
        let mut camera = Camera::new(&[], &[gate(), rejects.clone()], &[]);
        camera.verdict = whole.and(Some(cut));
        camera.hold(5.0, &[part([0.04, 0.5])]);
        camera.verdict = whole;
        camera.travel([0.04, 0.5], [0.4, 0.5]);
        camera.verdict = whole.and(Some(cut));
        camera.travel([0.4, 0.5], [0.6, 0.5]);
        assert_eq!(camera.events.len(), expected);
        assert!(
            matches!(&camera.events[0].kind, EventKind::LineCrossed { object, .. } if object.verdict.as_deref() == whole)
        );
    }
}

#[test]
fn an_object_is_unsure_unless_it_was_judged_while_whole_and_lately() {
    let doubtful = LineConfig { name: "doubtful".into(), verdicts: vec!["unsure".into()], ..gate() };
    // Where it is judged good for half a second, and how long it then waits unjudged.
    for (judged_at, wait_s, is_unsure) in [(0.04, 0.0, true), (0.2, 0.0, false), (0.2, 10.0, true)] {
        let mut camera = Camera { verdict: Some("good"), ..Camera::new(&[], std::slice::from_ref(&doubtful), &[]) };
        camera.hold(0.5, &[part([judged_at, 0.5])]);
        camera.verdict = Some(Verdict::UNSURE);
        camera.hold(wait_s, &[part([judged_at, 0.5])]);
        camera.travel([judged_at, 0.5], [0.6, 0.5]);
        assert_eq!(camera.events.len(), usize::from(is_unsure), "{judged_at} {wait_s}");
    }
}

#[test]
fn a_regions_edge_is_like_the_pictures_and_rules_stay_where_they_were_drawn() {
    let mut camera = Camera { verdict: Some("bad"), ..Camera::new(&[], &[], &[]) };
    camera.scene.set_region(Some([0.35, 0.25, 0.95, 0.75]));
    camera.scene.configure(0.5, &[], &[gate()], &[]);
    camera.hold(5.0, &[part([0.4, 0.5])]);
    camera.verdict = Some("good");
    camera.travel([0.4, 0.5], [0.48, 0.5]);
    assert_eq!(camera.events, []);
    camera.travel([0.48, 0.5], [0.56, 0.5]);
    let [NewEvent { kind: EventKind::LineCrossed { object, .. }, .. }] = &camera.events[..] else {
        panic!("{:?}", camera.events)
    };
    assert_eq!(object.verdict.as_deref(), Some("good"));
    assert!(object.bounds.is_some_and(|bounds| (bounds.x1..bounds.x2).contains(&320.0)), "{object:?}");
}

#[test]
fn a_verdict_that_changes_takes_over_within_seconds() {
    let bare = ZoneConfig { verdicts: vec!["bare".into()], ..middle() };
    let mut camera = Camera { fps: 2.0, verdict: Some("helmet"), ..Camera::new(&[bare], &[], &[]) };
    camera.hold(600.0, &[part([0.6, 0.5])]);
    camera.verdict = Some("bare");
    camera.hold(1.0, &[part([0.6, 0.5])]);
    assert_eq!(camera.tallies(), []);
    camera.hold(1.5, &[part([0.6, 0.5])]);
    assert_eq!(camera.tallies(), [Tally::Entered]);
}

#[test]
fn a_faint_object_counts_beside_a_clear_one_but_a_piece_of_that_one_does_not() {
    let mut camera = Camera::new(&[], &[gate()], &[]);
    camera.scene.configure(0.25, &[], &[gate()], &[]);
    for step in 0..6 {
        let x = 0.37 + step as f32 * 0.05;
        camera.frame(&[part([x, 0.4]), ("part", 0.3, [x, 0.6]), ("part", 0.3, [x, 0.435])]);
    }
    assert_eq!(camera.tallies(), [Tally::Forward; 2]);
}

#[test]
fn a_class_may_have_its_own_score() {
    let mut camera = Camera::new(&[middle()], &[], &[]);
    camera.scene.set_class_scores(&[("Nut".into(), 0.2), ("hand".into(), 0.8)].into());
    let things =
        [("hand", 0.7, [0.5, 0.1]), ("gear", 0.6, [0.5, 0.3]), ("bolt", 0.4, [0.5, 0.5]), ("nut", 0.3, [0.5, 0.7])];
    camera.hold(1.0, &things);
    let published = camera.frame(&things).detections.detections;
    assert!(published.iter().map(|found| &*found.label).eq(["gear", "nut"]));
    assert!(camera.scene.occupants().map(|(_, label)| label).eq(["gear", "nut"]));
}

#[test]
fn an_event_has_the_box_and_score_of_its_frame_or_of_the_last_sighting() {
    let mut camera = Camera { size: [1000, 1000], ..Camera::new(&[middle()], &[gate()], &[]) };
    for (score, x) in [(0.9, 0.44), (0.8, 0.46), (0.85, 0.48), (0.7, 0.51), (0.6, 0.53)] {
        camera.frame(&[("part", score, [x, 0.5])]);
    }
    camera.hold(4.0, &[]);
    let evidence = |event: &NewEvent| match &event.kind {
        EventKind::ZoneEntered { object }
        | EventKind::LineCrossed { object, .. }
        | EventKind::ZoneLeft { object, .. } => (object.score.unwrap(), object.bounds.unwrap().x1.round()),
        other => panic!("{other:?}"),
    };
    assert_eq!(camera.events.iter().map(evidence).collect::<Vec<_>>(), [(0.8, 410.0), (0.7, 460.0), (0.6, 480.0)]);
}
