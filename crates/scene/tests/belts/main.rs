//! Counts on the kinds of line that factories have, at many speeds and sizes and in every direction.

mod script;

use fastrand::Rng;
use linewatch_core::config::rules::ZoneConfig;

use script::{Part, SQUARE_ON, Script, bay, indexed, line_at, part, path, row};

fn abreast(parts: Vec<Part>, lanes: &[f32]) -> Vec<Part> {
    parts.into_iter().flat_map(|part| lanes.iter().map(move |&y| Part { y, ..part })).collect()
}

fn hidden_between(low: f32, high: f32, mut parts: Vec<Part>) -> Vec<Part> {
    parts.retain(|part| !(low..high).contains(&part.x));
    parts
}

fn unless(is_hidden: bool, parts: Vec<Part>) -> Vec<Part> {
    if is_hidden { Vec::new() } else { parts }
}

#[test]
fn fast_parts_are_counted_from_the_first() {
    for size in [0.012, 0.025, 0.05, 0.08] {
        for lengths_a_frame in [0.5, 0.75, 1.0, 1.5, 2.0, 3.0] {
            for fps in [5.0, 15.0, 60.0] {
                let speed = lengths_a_frame * size * fps;
                let script = line_at(0.5, fps, (100.0 * size + 1.1) / speed);
                script.gives(&[("forward good", 10)], |t, _| row(10, 10.0 * size, size, speed * t));
            }
        }
    }
}

#[test]
fn parts_that_are_seen_only_twice_are_counted_from_the_second_and_need_a_higher_rate() {
    for (size, step) in [(0.03, 0.4), (0.08, 0.36), (0.08, 0.42), (0.2, 0.4)] {
        for turn in SQUARE_ON {
            let belt = |t: f32, _: &mut Rng| row(10, 2.37, size, step * (15.0 * t - 1.0));
            let outcome = line_at(0.5, 15.0, 26.0 / (step * 15.0)).play(turn, belt);
            let is_counted = outcome.counts.len() == 1 && (9..=10).contains(&outcome.counts["forward good"]);
            assert!(is_counted && outcome.needed_fps > Some(16.0), "{size}, {step}, {turn}: {:?}", outcome.counts);
        }
    }
}

#[test]
fn fast_parts_are_counted_close_together_and_abreast() {
    for (lengths_a_frame, lengths_apart) in [(0.25, 1.0), (0.4, 1.0), (0.8, 2.0), (1.0, 3.0), (1.5, 4.0), (2.0, 5.0)] {
        let speed = lengths_a_frame * 0.05 * 15.0;
        let pitch = lengths_apart * 0.05;
        // Boxes abreast would lie on one another if the belt ran at a slant.
        let script = Script { turns: &SQUARE_ON, ..line_at(0.5, 15.0, (20.0 * pitch + 1.1) / speed) };
        script.gives(&[("forward good", 20)], |t, _| row(20, pitch, 0.05, speed * t));
        script.gives(&[("forward good", 60)], |t, _| abreast(row(20, pitch, 0.05, speed * t), &[0.45, 0.5, 0.55]));
    }
}

#[test]
fn fast_parts_are_counted_through_missed_detections() {
    for lengths_a_frame in [0.5, 1.0, 2.0] {
        let speed = lengths_a_frame * 0.04 * 30.0;
        let script = Script { missed: 0.1, ..line_at(0.5, 30.0, 21.0 / speed) };
        script.gives(&[("forward good", 100)], |t, _| row(100, 0.2, 0.04, speed * t));
    }
}

#[test]
fn belts_that_run_opposite_ways_beside_parked_parts_are_each_followed() {
    line_at(0.5, 15.0, 5.0).gives(&[("forward good", 10), ("backward good", 8)], |t, _| {
        let back = row(8, 0.35, 0.05, 0.8 * t).into_iter().map(|part| Part { x: 1.0 - part.x, y: 0.65, ..part });
        let parked = [0.3, 0.4, 0.6].map(|x| Part { y: 0.35, ..part(x, 0.05) });
        row(10, 0.4, 0.05, 1.2 * t).into_iter().chain(back).chain(parked).collect()
    });
}

#[test]
fn identical_parts_are_followed_when_the_belt_speeds_up_past_half_their_spacing_a_frame() {
    // From rest to 0.085 a frame, with parts 0.1 apart.
    let script = Script { turns: &SQUARE_ON, ..line_at(0.5, 10.0, 10.0) };
    script.gives(&[("forward good", 30)], |t, _| row(30, 0.1, 0.05, 0.0425 * t * t));
}

#[test]
fn unevenly_spaced_parts_are_followed_by_their_pattern_when_they_pass_a_neighbour_each_frame() {
    let mut random = Rng::with_seed(2);
    let slots = abreast(row(40, 0.15, 0.05, 1.0), &[0.3, 0.5, 0.7]);
    let parts: Vec<_> = slots.into_iter().map(|part| Part { x: part.x + random.f32() * 0.09, ..part }).collect();
    // One that starts on the line could fall to either side.
    let parts = hidden_between(0.515, 0.525, parts);
    let to_cross = parts.iter().filter(|part| part.x < 0.52).count();
    let script = Script { turns: &SQUARE_ON, ..line_at(0.52, 2.0, 20.0) };
    script.gives(&[("forward good", to_cross)], |t, _| {
        parts.iter().map(|&part| Part { x: part.x + 0.34 * t, ..part }).collect()
    });
}

#[test]
fn false_detections_count_nothing() {
    line_at(0.5, 15.0, 4.0).gives(&[], |t, random| {
        unless((t * 15.0).round() % 10.0 > 1.0, vec![Part { y: random.f32(), ..part(random.f32(), 0.03) }])
    });
}

#[test]
fn a_line_counts_only_the_lane_between_its_ends() {
    let script = Script { line: Some([[0.5, 0.4], [0.5, 0.6]]), ..line_at(0.5, 15.0, 6.0) };
    script.gives(&[("forward good", 3)], |t, _| abreast(row(3, 0.3, 0.08, 0.35 * t), &[0.2, 0.5, 0.8]));
}

#[test]
fn a_line_at_the_pictures_edge_counts_every_part_once() {
    for x in [0.005, 0.03, 0.06, 0.94, 0.97, 0.995] {
        for (size, speed) in [(0.15, 0.1), (0.15, 0.3), (0.15, 0.9), (0.05, 0.3), (0.05, 1.4)] {
            let script = Script { turns: &SQUARE_ON, ..line_at(x, 15.0, 2.8 / speed + 1.0) };
            script.gives(&[("forward good", 4)], |t, _| row(4, 0.4, size, speed * t));
        }
    }
}

#[test]
fn what_is_past_a_line_at_the_start_or_only_looks_in_at_the_edge_is_not_counted() {
    let script = Script { turns: &SQUARE_ON, ..line_at(0.03, 15.0, 8.0) };
    script.gives(&[], |t, _| vec![part(path(&[[0.0, 0.06], [2.0, 0.6]], t), 0.1)]);
    script.gives(&[], |t, _| unless(!(1.0..3.0).contains(&t), vec![part(0.05, 0.15)]));
}

#[test]
fn a_crossing_made_while_hidden_counts() {
    for hidden_s in [1.0, 2.0, 2.5] {
        for (speed, size, pitch) in [(0.04, 0.08, 0.15), (0.01, 0.08, 0.1), (0.12, 0.05, 0.1), (0.2, 0.03, 0.3)] {
            for fps in [5.0, 10.0, 30.0] {
                let half = speed * hidden_s / 2.0;
                let script = line_at(0.5, fps, (4.0 * pitch + 1.0) / speed);
                script.gives(&[("forward good", 4)], |t, _| {
                    hidden_between(0.5 - half, 0.5 + half, row(4, pitch, size, speed * t))
                });
            }
        }
    }
}

#[test]
fn a_hidden_part_stops_and_starts_with_its_belt() {
    let script = Script { turns: &SQUARE_ON, ..line_at(0.5, 15.0, 24.0) };
    script
        .gives(&[("forward good", 10)], |t, _| hidden_between(0.44, 0.56, row(10, 0.15, 0.08, indexed(0.15, 0.5, t))));
}

#[test]
fn a_part_that_stops_at_a_line_counts_once_through_dropouts() {
    for (stop, jitter) in [(0.5, 0.012), (0.485, 0.002), (0.515, 0.002)] {
        for dropouts in [&[][..], &[3.0..5.0, 7.0..9.0], &[2.0..4.5, 10.5..12.5], &[1.7..4.0, 11.0..13.0]] {
            Script { jitter, ..line_at(0.5, 15.0, 15.0) }.gives(&[("forward good", 1)], |t, _| {
                let x = path(&[[0.0, -0.1], [2.0, stop], [12.0, stop], [14.0, 1.1]], t);
                // What starts while hidden, with nothing to go by, can be found only if it has not gone far.
                unless(dropouts.iter().any(|span| span.contains(&t)) && x < 0.65, vec![part(x, 0.15)])
            });
        }
    }
}

#[test]
fn a_box_that_flickers_over_a_line_counts_as_often_each_way() {
    let flicker = |t: f32, _: &mut Rng| vec![part(if (t * 15.0).round() % 20.0 == 10.0 { 0.505 } else { 0.45 }, 0.15)];
    let counts = line_at(0.5, 15.0, 6.0).play(0.0, flicker).counts;
    assert_eq!(counts.get("forward good"), counts.get("backward good"));
}

#[test]
fn an_indexing_belt_is_followed_however_sharply_it_moves() {
    for (fps, move_s) in [(15.0, 0.5), (15.0, 0.3), (30.0, 0.3), (30.0, 0.15), (10.0, 0.4)] {
        for (size, pitch) in [(0.1, 0.2), (0.05, 0.2), (0.04, 0.1)] {
            let script = line_at(0.53, fps, (move_s + 1.0) * (11.0 + 1.0 / pitch));
            script.gives(&[("forward good", 10)], |t, _| row(10, pitch, size, indexed(pitch, move_s, t)));
        }
    }
}

#[test]
fn a_belt_that_reverses_counts_both_ways() {
    let travel = [[0.0, 0.0], [4.0, 1.1], [4.5, 1.1], [6.0, 0.7], [6.5, 0.7], [12.0, 2.1]];
    let right = [("forward good", 7), ("backward good", 2)];
    line_at(0.5, 15.0, 14.0).gives(&right, |t, _| row(5, 0.2, 0.08, path(&travel, t)));
}

#[test]
fn one_going_out_and_one_coming_in_count_once_each() {
    let script = Script { turns: &SQUARE_ON, ..line_at(0.85, 15.0, 9.0) };
    script.gives(&[("forward good", 1), ("backward good", 1)], |t, _| {
        vec![part(path(&[[0.0, -0.1], [3.0, 1.1]], t), 0.15), part(path(&[[3.2, 1.1], [6.2, -0.1]], t), 0.15)]
    });
}

#[test]
fn a_parked_part_keeps_its_visit_and_its_alarm_while_hidden() {
    for fps in [1.0, 3.0, 10.0, 30.0] {
        let script = bay(ZoneConfig { dwell_alarm_s: Some(10.0), ..Default::default() }, fps, 20.0);
        script.gives(&[("entered good", 1), ("left good", 1), ("overstayed good", 1)], |t, _| {
            unless(t % 7.0 > 4.5, vec![part(0.5, 0.15)])
        });
    }
}

#[test]
fn parts_that_take_turns_in_one_spot_are_told_apart_by_lost_after() {
    for fps in [2.0, 15.0] {
        let script = Script { lost_after_s: Some(0.5), ..bay(ZoneConfig::default(), fps, 12.0) };
        script.gives(&[("entered good", 6), ("left good", 6)], |t, _| unless(t % 2.0 >= 1.0, vec![part(0.5, 0.15)]));
    }
}

#[test]
fn one_sighting_is_no_stay() {
    let zone = ZoneConfig { min_dwell_s: 1.0, ..Default::default() };
    bay(zone, 1.0, 6.0).gives(&[], |t, _| vec![part(0.25 * t, 0.2)]);
}

#[test]
fn a_label_that_flickers_or_starts_wrong_is_outvoted() {
    let labelled = |part, is_bad| Part { label: if is_bad { "bad" } else { "good" }, ..part };
    for speed in [0.3, 0.6, 1.2] {
        let script = line_at(0.5, 15.0, 4.0 / speed);
        script.gives(&[("forward good", 10)], |t, _| {
            let is_bad = (t * 15.0).round() % 4.0 == 0.0;
            row(10, 0.3, 0.08, speed * t).into_iter().map(|part| labelled(part, is_bad)).collect()
        });
        Script { turns: &SQUARE_ON, ..script }.gives(&[("forward good", 10)], |t, _| {
            row(10, 0.3, 0.08, speed * t).into_iter().map(|part| labelled(part, part.x < 0.1)).collect()
        });
    }
    let rejects = bay(ZoneConfig { labels: vec!["bad".into()], ..Default::default() }, 10.0, 60.0);
    rejects.gives(&[], |t, random| vec![labelled(part(0.5, 0.15), t > 1.0 && random.f32() < 0.25)]);
}

#[test]
fn a_label_that_changes_begins_and_ends_a_visit() {
    for fps in [2.0, 15.0, 60.0] {
        let script = bay(ZoneConfig { labels: vec!["bad".into()], ..Default::default() }, fps, 39.0);
        script.gives(&[("entered bad", 2), ("left bad", 2)], |t, _| {
            let is_bad = (20.0..26.0).contains(&t) || t >= 36.0;
            vec![Part { label: if is_bad { "bad" } else { "good" }, ..part(0.5, 0.15) }]
        });
    }
}

#[test]
fn the_needed_rate_follows_speed_and_spacing_and_is_enough() {
    for (speed, pitch, right) in [(0.3, 0.1, 6.0), (0.9, 0.2, 9.0), (0.9, 2.0, 2.7)] {
        let belt = |t: f32, _: &mut Rng| row(20, pitch, 0.05, speed * t);
        let seconds = (20.0 * pitch + 1.1) / speed;
        let needed = line_at(0.5, 30.0, seconds + 60.0).play(0.0, belt).needed_fps.unwrap() as f32;
        assert!((right..right * 1.2).contains(&needed), "{needed} fps, not about {right}");
        Script { turns: &SQUARE_ON, ..line_at(0.5, needed, seconds) }.gives(&[("forward good", 20)], belt);
    }
}

#[test]
fn only_what_moves_and_is_counted_needs_a_rate() {
    let needed = |script: Script, speed: f32| script.play(0.0, |t, _| row(3, 1.5, 0.1, 0.4 + speed * t)).needed_fps;
    assert_eq!(needed(line_at(0.5, 15.0, 10.0), 0.0), None);
    assert_eq!(needed(bay(ZoneConfig { labels: vec!["bad".into()], ..Default::default() }, 15.0, 10.0), 0.6), None);
    let mut narrow = bay(ZoneConfig::default(), 15.0, 10.0);
    narrow.zone.as_mut().unwrap().points = vec![[0.5, 0.2], [0.6, 0.2], [0.6, 0.8], [0.5, 0.8]];
    assert!((5.9..7.0).contains(&needed(narrow, 0.6).unwrap()));
}
