use super::*;

const DOWN: &str = "the service was not running";
const TIMEOUT: Duration = Duration::from_secs(2);

/// Second `s`, on a wall clock that is 1000 s ahead of the monotonic one.
fn at(s: u64) -> Now {
    Now { at: Duration::from_secs(s), time: Timestamp::from_unix_ms((1000 + s as i64) * 1000) }
}

fn gap(event: Option<NewEvent>) -> Option<(i64, i64, String, bool)> {
    let EventKind::CoverageGap { from, to, reason, ongoing } = event?.kind else { return None };
    Some((from.unix_ms() / 1000, to.unix_ms() / 1000, reason, ongoing))
}

fn covering() -> Coverage {
    let mut coverage = Coverage::new(Duration::ZERO, None);
    assert_eq!(coverage.handle_frame(at(10), TIMEOUT), None, "a first connection is no gap");
    coverage
}

#[test]
fn a_gap_runs_from_the_last_good_frame_to_the_next() {
    let mut coverage = covering();
    coverage.lose(at(15).at, "timed out");
    coverage.lose(at(16).at, "refused");
    coverage.regain();
    assert_eq!(
        gap(coverage.handle_frame(at(20), TIMEOUT)),
        Some((1010, 1020, "timed out; then refused".into(), false))
    );
    assert_eq!(coverage.handle_frame(at(21), TIMEOUT), None);
}

#[test]
fn frames_of_a_frozen_picture_cover_nothing() {
    let mut coverage = covering();
    coverage.lose(at(8).at, "frozen");
    assert_eq!(coverage.handle_frame(at(11), TIMEOUT), None);
    coverage.regain();
    assert_eq!(gap(coverage.handle_frame(at(12), TIMEOUT)), Some((1008, 1012, "frozen".into(), false)));
}

#[test]
fn a_silence_that_nothing_explains_is_a_gap_too() {
    assert_eq!(
        gap(covering().handle_frame(at(13), TIMEOUT)),
        Some((1010, 1013, "no frame was analysed".into(), false))
    );
}

#[test]
fn a_long_gap_comes_in_parts_that_join_up() {
    let mut coverage = covering();
    coverage.lose(at(10).at, "refused");
    let mut parts: Vec<_> = (11..8000).filter_map(|s| gap(coverage.tick(at(s), TIMEOUT))).collect();
    coverage.regain();
    parts.extend(gap(coverage.handle_frame(at(8000), TIMEOUT)));
    let ends: Vec<_> = parts.iter().map(|part| (part.0, part.1, part.3)).collect();
    assert_eq!(ends, [(1010, 1070, true), (1070, 4670, true), (4670, 8270, true), (8270, 9000, false)]);
}

#[test]
fn the_time_when_the_service_was_down_is_a_gap() {
    let mut coverage = Coverage::new(Duration::ZERO, down_since(400));
    assert_eq!(
        gap(coverage.handle_frame(at(1), TIMEOUT)),
        Some((400, 1001, "the service was not running".into(), false))
    );
}

#[test]
fn a_step_of_the_wall_clock_neither_makes_a_gap_nor_changes_its_length() {
    let a_day_later = |s| Now { time: at(s + 86_400).time, ..at(s) };
    let mut coverage = covering();
    assert_eq!(coverage.handle_frame(a_day_later(11), TIMEOUT), None);
    coverage.lose(at(11).at, "refused");
    coverage.regain();
    assert_eq!(gap(coverage.handle_frame(at(16), TIMEOUT)), Some((1011, 1016, "refused".into(), false)));
}

fn down_since(s: i64) -> Option<Downtime> {
    Some(Downtime { since: Timestamp::from_unix_ms(s * 1000), reason: DOWN })
}

#[test]
fn a_start_with_the_clock_in_1970_reports_the_rest_of_its_downtime_once_the_clock_is_set() {
    let set = |s| Now { time: at(s + 59_000).time, ..at(s) };
    let mut coverage = Coverage::new(Duration::ZERO, down_since(50_000));
    assert_eq!(gap(coverage.handle_frame(at(2), TIMEOUT)), Some((50_000, 50_002, DOWN.into(), true)));
    assert_eq!(coverage.tick(at(3), TIMEOUT), None);
    assert_eq!(coverage.accounted_until(at(3), Duration::MAX).unix_ms(), 50_002_000);
    assert_eq!(gap(coverage.tick(set(4), TIMEOUT)), Some((50_002, 60_002, DOWN.into(), false)));
    assert_eq!(coverage.tick(set(4), TIMEOUT), None);
}

#[test]
fn so_does_a_start_with_the_clock_at_the_time_that_was_last_saved() {
    let mut coverage = Coverage::new(Duration::ZERO, down_since(999));
    assert_eq!(gap(coverage.handle_frame(at(2), TIMEOUT)), Some((999, 1002, DOWN.into(), false)));
    let set = Now { time: at(7203).time, ..at(3) };
    assert_eq!(gap(coverage.tick(set, TIMEOUT)), Some((1002, 8202, DOWN.into(), false)));
}

#[test]
fn a_freeze_is_a_gap_from_the_frame_that_is_repeated_and_a_short_one_is_none() {
    let mut coverage = covering();
    coverage.handle_repeat(at(11).at);
    assert_eq!(coverage.handle_frame(at(12), TIMEOUT), None);
    assert_eq!(coverage.handle_frame(at(13), TIMEOUT), None);
    (14..20).for_each(|_| coverage.handle_repeat(at(12).at));
    assert!(coverage.is_frozen(at(19).at, TIMEOUT));
    assert_eq!(gap(coverage.handle_frame(at(20), TIMEOUT)), Some((1012, 1020, FROZEN.into(), false)));
}

#[test]
fn a_stuttering_camera_reports_its_stalls_together() {
    let mut coverage = covering();
    let gaps: Vec<_> =
        [13, 16, 17, 18].map(|s| gap(coverage.handle_frame(at(s), TIMEOUT)).map(|it| (it.0, it.1))).into();
    assert_eq!(gaps, [Some((1010, 1013)), None, None, Some((1013, 1016))]);
}

/// Frames, stalls, freezes, faults that are dated back, and crashes, in a random order.
#[test]
fn every_second_is_near_a_trusted_frame_or_in_a_gap() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut coverage = covering();
        let mut trusted = vec![10];
        let mut gaps = Vec::new();
        let mut is_blind = false;
        let mut started = 10;
        for s in 11..400 {
            let recent = trusted.iter().rev().take(4).filter(|frame| **frame >= started);
            let since = random.choice(Vec::from_iter(recent.copied())).unwrap_or(started);
            match random.u8(..40) {
                0 => {
                    coverage.lose(at(since).at, "refused");
                    trusted.retain(|frame| *frame <= since);
                    is_blind = true;
                }
                1 => {
                    coverage.handle_repeat(at(since).at);
                    trusted.retain(|frame| *frame <= since);
                }
                2 => {
                    let since = coverage.accounted_until(at(s), Duration::MAX);
                    started = s;
                    coverage = Coverage::new(at(s).at, Some(Downtime { since, reason: DOWN }));
                    is_blind = false;
                }
                3..8 => {
                    coverage.regain();
                    is_blind = false;
                }
                8..20 => {}
                _ => {
                    gaps.extend(gap(coverage.handle_frame(at(s), TIMEOUT)));
                    trusted.extend((!is_blind).then_some(s));
                }
            }
            gaps.extend(gap(coverage.tick(at(s), TIMEOUT)));
        }
        gaps.extend(gap(coverage.finish(at(400), TIMEOUT)));
        for s in 10..395 {
            let is_in_a_gap = gaps.iter().any(|gap| (gap.0..gap.1).contains(&(1000 + s as i64)));
            let is_watched = trusted.iter().any(|frame| frame.abs_diff(s) <= TIMEOUT.as_secs());
            assert!(is_in_a_gap || is_watched, "seed {seed}, second {s}: {gaps:?}");
        }
    }
}
