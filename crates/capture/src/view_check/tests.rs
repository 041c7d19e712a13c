use std::time::Duration;

use linewatch_core::camera::PictureFault::{Blurred, Moved};
use linewatch_core::config::camera::Source;

use super::*;

const ROWS: usize = 136;

/// A wall of panels of random brightness, the same for each seed.
fn wall(seed: u64) -> impl Fn(usize, usize) -> f32 {
    move |x, y| f32::from(fastrand::Rng::with_seed(seed + (y / 29 * 1000 + x / 37) as u64 * 7919).u8(30..220))
}

fn picture(level: impl Fn(usize, usize) -> f32) -> Levels {
    Levels { cells: (0..WIDTH * ROWS).map(|index| level(index % WIDTH, index / WIDTH) as u8).collect(), columns: WIDTH }
}

fn check() -> ViewCheck {
    let alarm = Some(Duration::from_secs(10));
    ViewCheck::new(&CaptureSpec { blurred_alarm: alarm, moved_alarm: alarm, ..CaptureSpec::new(Source::Conveyor) })
}

fn having_seen(view: &Levels) -> ViewCheck {
    let mut check = check();
    assert_eq!(last_of(&mut check, view, 12), None);
    check
}

fn last_of(check: &mut ViewCheck, view: &Levels, checks: usize) -> Option<PictureFault> {
    (1..checks).for_each(|_| _ = check.judge(view));
    check.judge(view)
}

#[test]
fn a_blurred_picture_is_known_at_first_sight_also_through_noise_and_a_dim_one_is_not_blurred() {
    let sharp = picture(wall(1));
    let blurred = picture(|x, y| {
        let around = (0..81).map(|index| ((x + index % 9).min(WIDTH - 1), (y + index / 9).min(ROWS - 1)));
        around.map(|(x, y)| f32::from(sharp.cells[y * WIDTH + x])).sum::<f32>() / 81.0
    });
    let mut random = fastrand::Rng::with_seed(1);
    for (view, fault) in [(sharp, None), (blurred, Some(Blurred)), (picture(|x, y| wall(1)(x, y) / 3.0), None)] {
        assert_eq!(check().judge(&view), fault);
        let cells = view.cells.iter().map(|level| level + random.u8(..10)).collect();
        assert_eq!(check().judge(&Levels { cells, columns: WIDTH }), fault);
    }
}

#[test]
fn a_turned_camera_is_moved_until_it_is_turned_back() {
    let view = picture(wall(1));
    let turns = [picture(|x, y| wall(1)(x + 16, y)), picture(|x, y| wall(1)(x, y + 14)), picture(|x, y| wall(2)(y, x))];
    for turned in turns {
        let mut check = having_seen(&view);
        assert_eq!(last_of(&mut check, &turned, CHECKS_TO_NOTICE.into()), Some(Moved));
        assert_eq!(last_of(&mut check, &turned, 30), Some(Moved));
        assert_eq!(check.judge(&view), None);
    }
}

#[test]
fn a_restored_view_notices_a_turn_from_its_first_picture_and_nothing_else() {
    let mut earlier = having_seen(&picture(wall(1)));
    let view = earlier.take_changed_view().unwrap();
    let restored = |view: &LearntView| {
        let mut check = check();
        check.restore(view.clone());
        check
    };
    let turned = picture(|x, y| wall(1)(x + 16, y));
    let mut check = restored(&view);
    assert_eq!(last_of(&mut check, &turned, CHECKS_TO_NOTICE.into()), Some(Moved));
    assert_eq!(last_of(&mut check, &turned, 200), Some(Moved));
    assert_eq!(check.take_changed_view(), None, "the turned view is not to replace the one that is kept");
    for same in [picture(wall(1)), picture(|x, y| wall(1)(x, y) / 8.0), picture(|x, y| wall(1)(x + 2, y + 2))] {
        let mut check = restored(&view);
        assert!((0..30).all(|_| check.judge(&same).is_none()));
    }

    let cut_short = LearntView { edges: view.edges[1..].into(), ..view.clone() };
    let huge = LearntView { size: [usize::MAX; 2], ..view.clone() };
    let of_another_size = LearntView { size: [view.size[1], view.size[0]], ..view.clone() };
    for unusable in [cut_short, huge, of_another_size] {
        let mut check = restored(&unusable);
        assert_eq!(last_of(&mut check, &turned, 12), None);
        assert!(check.take_changed_view().is_some_and(|learnt| learnt.size == view.size));
    }
}

#[test]
fn a_view_is_given_out_once_it_is_learnt_and_again_only_when_it_has_changed() {
    let copies = |check: &mut ViewCheck, view: &Levels, checks: usize| {
        (0..checks).filter_map(|_| check.judge(view).map_or_else(|| check.take_changed_view(), |_| None)).count()
    };
    let mut check = check();
    assert_eq!(copies(&mut check, &picture(wall(1)), 7), 0);
    assert_eq!(copies(&mut check, &picture(wall(1)), 130), 1);
    let with_a_pallet = picture(|x, y| if (100..200).contains(&x) { wall(2)(y, x) } else { wall(1)(x, y) });
    assert_eq!(copies(&mut check, &with_a_pallet, 130), 1);
}

#[test]
fn light_a_vibration_a_person_and_a_line_that_starts_are_no_turn() {
    let view = picture(wall(1));
    for other in [
        picture(|x, y| wall(1)(x, y) / 8.0),
        picture(|x, y| wall(1)(x, y) * 0.6 + x as f32 / 4.0),
        picture(|x, y| wall(1)(x + 2, y + 2)),
        picture(|x, y| if (100..200).contains(&x) { wall(2)(y, x) } else { wall(1)(x, y) }),
    ] {
        assert_eq!(last_of(&mut having_seen(&view), &other, 8), None);
    }
    let mut check = having_seen(&view);
    assert!((1..40).all(|step| check.judge(&picture(|x, y| wall(1)(x + 53 * step, y))).is_none()));
}

#[test]
fn a_picture_of_any_size_can_be_judged() {
    let mut check = check();
    for (columns, rows) in [(1, 1), (1, 400), (639, 1), (15, 16), (7, 12)] {
        let cells = (0..columns * rows).map(|index| (index * 97 % 256) as u8).collect();
        assert_eq!(last_of(&mut check, &Levels { cells, columns }, 10), None);
    }
}
