use fastrand::Rng;
use linewatch_core::shape::Shape;
use linewatch_core::tiling::Tiling;

use super::boxes::{hull, intersection};
use super::*;

/// Tiles of 100 that begin at 0, 80 and 160 on both axes.
const SMALL: ((u32, u32), u32) = ((260, 260), 100);

/// Merges what `model` finds in each part. It is told whether that is the whole.
fn merged(
    (size, tile): ((u32, u32), u32),
    mut model: impl FnMut(BoundingBox, bool) -> Vec<Detection>,
) -> Vec<Detection> {
    let parts = Tiling { region: None, tile: Some(tile) }.parts(size).unwrap();
    let whole = View { bounds: parts[0], objects: model(parts[0], true) };
    merge(whole, parts[1..].iter().map(|&bounds| View { bounds, objects: model(bounds, false) }).collect())
}

fn part(score: f32, bounds: [f32; 4]) -> Detection {
    Detection::new("part", score, bounds.into())
}

fn visible(objects: &[Detection], view: BoundingBox) -> Vec<Detection> {
    let cut = objects.iter().map(|object| Detection { bounds: intersection(object.bounds, view), ..object.clone() });
    cut.filter(|piece| piece.bounds.area() > 0.0).collect()
}

fn largest_error(a: BoundingBox, b: BoundingBox) -> f32 {
    [a.x1 - b.x1, a.y1 - b.y1, a.x2 - b.x2, a.y2 - b.y2].into_iter().map(f32::abs).fold(0.0, f32::max)
}

/// Splits a box again and again, and keeps most of the cells: parts of every size, which touch.
fn pack(random: &mut Rng, cell: [f32; 4], least: f32, parts: &mut Vec<Detection>) {
    let axis = random.usize(0..2);
    let length = cell[axis + 2] - cell[axis];
    if length < 2.0 * least || random.u8(..12) == 0 {
        return parts.extend((random.u8(..4) > 0).then(|| part(0.9, cell)));
    }
    let split = (cell[axis] + least + random.f32() * (length - 2.0 * least)).round();
    for side in [axis, axis + 2] {
        let mut half = cell;
        half[side] = split;
        pack(random, half, least, parts);
    }
}

#[test]
fn touching_parts_of_every_size_come_out_once_and_whole_from_a_model_that_errs_a_little() {
    for seed in 0..400 {
        let mut random = Rng::with_seed(seed);
        let tile = random.u32(200..700);
        let size = (random.u32(tile + 1..5 * tile), random.u32(tile / 2..4 * tile));
        let side = tile as f32;
        let mut truth = Vec::new();
        pack(&mut random, [0.0, 0.0, size.0 as f32, size.1 as f32], 0.06 * side, &mut truth);
        let jitter = 0.004 * side;
        let sees_the_whole = random.bool();
        let found = merged((size, tile), |view, is_whole| {
            let thinnest = if is_whole { 0.3 * side } else { 0.02 * side };
            let mut pieces = if is_whole && !sees_the_whole { Vec::new() } else { visible(&truth, view) };
            pieces.retain(|Detection { bounds, .. }| (bounds.x2 - bounds.x1).min(bounds.y2 - bounds.y1) > thinnest);
            for piece in &mut pieces {
                let moved = <[f32; 4]>::from(piece.bounds).map(|edge| edge + jitter * (2.0 * random.f32() - 1.0));
                piece.bounds = intersection(moved.into(), view);
                piece.score = 0.4 + 0.6 * random.f32();
            }
            pieces
        });
        for real in &truth {
            let matches = found.iter().filter(|it| largest_error(it.bounds, real.bounds) <= 0.025 * side).count();
            assert_eq!(matches, 1, "seed {seed}: {:?} in tiles of {tile} on {size:?}", real.bounds);
        }
        assert_eq!(found.len(), truth.len(), "seed {seed}");
        assert!(found.is_sorted_by(|a, b| a.score >= b.score));
    }
}

#[test]
fn boxes_at_random_give_a_bounded_list_within_the_picture() {
    for (seed, count) in (0..30).map(|seed| (seed, 20)).chain([(30, 300)]) {
        let mut random = Rng::with_seed(seed);
        let found = merged(((600, 500), 100), |view, _| {
            let noise = |_| {
                let [x, y] = [view.x1, view.y1].map(|from| from + 99.0 * random.f32());
                let bounds = [x, y, x + 1.0 + 20.0 * random.f32(), y + 1.0 + 20.0 * random.f32()].into();
                Detection::new(["nut", "bolt"][random.usize(..2)], random.f32(), intersection(bounds, view))
            };
            (0..count).map(noise).collect()
        });
        assert!((1..=MAX_TILED_DETECTIONS).contains(&found.len()));
        assert_eq!(found.len() == MAX_TILED_DETECTIONS, count == 300);
        assert!(found.iter().all(|it| share_inside(it.bounds, [0.0, 0.0, 600.0, 500.0].into()) == 1.0));
    }
}

#[test]
fn a_piece_that_is_taken_for_another_class_is_no_second_object() {
    for bounds in [[60.0, 10.0, 90.0, 40.0], [20.0, 10.0, 130.0, 40.0]] {
        let truth = [part(0.8, bounds)];
        let found = merged(SMALL, |view, is_whole| {
            let mut pieces = if is_whole { Vec::new() } else { visible(&truth, view) };
            pieces.iter_mut().filter(|_| view.x1 > 0.0).for_each(|piece| piece.label = "cup".into());
            pieces
        });
        assert_eq!(found, truth);
    }
}

#[test]
fn the_whole_pass_gives_an_object_that_tiles_see_only_in_part_and_keeps_a_small_one_on_it() {
    let truth = [part(0.9, [10.0, 10.0, 250.0, 250.0]), part(0.7, [30.0, 30.0, 50.0, 50.0])];
    let found = merged(SMALL, |view, is_whole| match is_whole {
        true => truth[..1].to_vec(),
        false if view.y1 == 0.0 => visible(&truth, view),
        false => Vec::new(),
    });
    assert_eq!(found, truth);
}

#[test]
fn parts_that_the_whole_pass_takes_for_one_stay_apart() {
    let truth = [part(0.6, [50.0, 20.0, 130.0, 40.0]), part(0.5, [50.0, 40.0, 130.0, 60.0])];
    let blur = part(0.5, [48.0, 18.0, 133.0, 61.0]);
    assert_eq!(
        merged(SMALL, |view, is_whole| if is_whole { vec![blur.clone()] } else { visible(&truth, view) }),
        truth
    );
}

#[test]
fn the_whole_pass_adds_an_object_that_a_tile_could_hold_only_if_a_tile_saw_some_of_it() {
    let half_seen = part(0.9, [60.0, 110.0, 130.0, 140.0]);
    let joined = part(0.9, [60.0, 10.0, 130.0, 40.0]);
    let imagined = [
        part(0.8, [10.0, 190.0, 50.0, 230.0]),
        part(0.8, [150.0, 150.0, 230.0, 230.0]),
        Detection::new("cup", 0.8, [55.0, 5.0, 135.0, 45.0].into()),
    ];
    let found = merged(SMALL, |view, is_whole| match is_whole {
        true => imagined.iter().chain([&half_seen]).cloned().collect(),
        false if view.x1 == 0.0 => visible(&[joined.clone(), half_seen.clone()], view),
        false => visible(std::slice::from_ref(&joined), view),
    });
    assert_eq!(found, [joined, half_seen]);
}

#[test]
fn an_object_that_its_tile_missed_needs_the_whole_pass_and_a_neighbours_piece_to_agree() {
    let missed = part(0.9, [85.0, 10.0, 130.0, 40.0]);
    for (label, expected) in [("part", vec![missed.clone()]), ("cup", Vec::new())] {
        let piece = [Detection { label: label.into(), ..missed.clone() }];
        let found = merged(SMALL, |view, is_whole| match is_whole {
            true => vec![missed.clone()],
            false if view.x1 == 0.0 => visible(&piece, view),
            false => Vec::new(),
        });
        assert_eq!(found, expected);
    }
}

#[test]
fn a_faint_box_of_the_whole_pass_swallows_no_clear_object() {
    let truth = [part(0.9, [50.0, 20.0, 130.0, 40.0])];
    let faint = part(0.1, [0.0, 0.0, 250.0, 250.0]);
    let found = merged(SMALL, |view, is_whole| if is_whole { vec![faint.clone()] } else { visible(&truth, view) });
    assert_eq!(found, [truth[0].clone(), faint]);
}

#[test]
fn slanted_rods_that_lie_side_by_side_are_each_joined_with_their_own_outline() {
    // Each runs from x = 20 to 150, and falls by 0.4 a pixel.
    let rod = |top: f32, from: f32, to: f32| {
        let upper = |x: f32| top + 0.4 * (x - 20.0);
        let outline = vec![[from, upper(from)], [to, upper(to)], [to, upper(to) + 8.0], [from, upper(from) + 8.0]];
        let bounds = hull(outline.iter().map(|&[x, y]| [x, y, x, y].into()));
        Detection { shape: Some(Shape::Mask { outline, area: 8.0 * (to - from) }), ..part(0.9, bounds.into()) }
    };
    let tops = [1.0, 9.0, 17.0];
    let found = merged(SMALL, |view, is_whole| {
        let is_in_view = !is_whole && view.y1 == 0.0 && view.x1 < 150.0;
        tops.iter().filter(|_| is_in_view).map(|&top| rod(top, view.x1.max(20.0), view.x2.min(150.0))).collect()
    });
    assert_eq!(found.len(), tops.len());
    for whole in tops.map(|top| rod(top, 20.0, 150.0)) {
        let joined = found.iter().find(|it| it.bounds == whole.bounds).unwrap();
        let Some(shape @ Shape::Mask { area, .. }) = &joined.shape else { panic!("{joined:?}") };
        assert!((area / 1040.0 - 1.0).abs() < 0.03, "{area}");
        assert!(largest_error(shape.bounds().unwrap(), whole.bounds) < 1.5, "{shape:?}");
    }
}

#[test]
fn a_rotated_box_across_a_seam_has_the_corners_of_the_whole() {
    let with_corners = |found: Detection| {
        let BoundingBox { x1, y1, x2, y2 } = found.bounds;
        Detection { shape: Some(Shape::Rotated { corners: [[x1, y1], [x2, y1], [x2, y2], [x1, y2]] }), ..found }
    };
    let truth = [part(0.9, [20.0, 10.0, 230.0, 40.0])];
    let found = merged(SMALL, |view, is_whole| {
        visible(&truth, view).into_iter().filter(|_| !is_whole).map(with_corners).collect()
    });
    let [Detection { bounds, shape: Some(shape), .. }] = &found[..] else { panic!("{found:?}") };
    assert_eq!([Some(*bounds), shape.bounds()], [Some(truth[0].bounds); 2]);
}
