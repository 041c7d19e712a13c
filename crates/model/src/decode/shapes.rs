//! The masks, key points and rotated boxes of the candidates that are kept.

use linewatch_core::detection::{BoundingBox, Detection};
use linewatch_core::shape::{MaskGrid, Position, Shape};

use super::{Candidate, Rows};
use crate::contract::{Extras, Masks, Placement};

/// A mask's numbers are kept within this of 0, so that an overflow leaves its outline finite.
pub const MASK_LIMIT: f32 = 1e6;
/// How far a published outline may be from the mask's edge, in input pixels.
const OUTLINE_TOLERANCE: f32 = 0.25;

impl Candidate {
    /// The shape that the row's own numbers give, in input pixels. A mask takes more than those.
    pub fn shape_from(&self, extras: &Extras, item: impl Fn(usize) -> f32) -> Option<Shape> {
        match *extras {
            Extras::Masks(_) => None,
            Extras::Keypoints { count, has_scores, .. } => {
                let numbers = 2 + usize::from(has_scores);
                let keypoint = |first| [item(first), item(first + 1), if has_scores { item(first + 2) } else { 1.0 }];
                Some(Shape::Pose { keypoints: (0..count).map(|index| keypoint(index * numbers)).collect() })
            }
            Extras::Angle(_) => Some(Shape::Rotated { corners: turned_corners(self.bounds, item(0)) }),
        }
    }
}

impl Rows<'_> {
    /// A candidate's shape in input pixels, if the head gives one.
    pub fn shape(&self, candidate: &Candidate) -> Option<Shape> {
        match self.contract.head.extras? {
            Extras::Masks(masks) => Some(self.mask(masks, candidate)),
            extras => {
                let (field, _) = extras.in_rows()?;
                candidate.shape_from(&extras, |item| self.item(field, candidate.row, item))
            }
        }
    }

    /// The radians by which a row's box is turned, if the head's boxes are.
    pub fn angle(&self, row: usize) -> Option<f32> {
        let Some(Extras::Angle(field)) = self.contract.head.extras else { return None };
        Some(self.item(field, row, 0))
    }

    /// One of the maps, line by line.
    pub fn map(&self, masks: Masks, index: usize) -> &[f32] {
        let cells = masks.lines * masks.columns;
        &self.outputs[masks.output][index * cells..][..cells]
    }

    /// Only the cells under the box, and the next around them, are computed.
    fn mask(&self, masks: Masks, candidate: &Candidate) -> Shape {
        let width = self.contract.input.width as f32;
        let height = self.contract.input.height as f32;
        let whole = BoundingBox::from([0.0, 0.0, width, height]);
        let BoundingBox { x1, y1, x2, y2 } = if masks.coefficients.is_some() { candidate.bounds } else { whole };
        let [x1, x2] = [x1, x2].map(|x| x.clamp(0.0, width));
        let [y1, y2] = [y1, y2].map(|y| y.clamp(0.0, height));
        let cell = [width / masks.columns as f32, height / masks.lines as f32];
        let columns = cells_around(x1 / cell[0], x2 / cell[0], masks.columns);
        let lines = cells_around(y1 / cell[1], y2 / cell[1], masks.lines);

        let mut values = vec![0.0_f32; columns.len() * lines.len()];
        let mut add = |map: usize, factor: f32| {
            let map = self.map(masks, map);
            for (line, sums) in lines.clone().zip(values.chunks_mut(columns.len())) {
                let cells = &map[line * masks.columns..][columns.clone()];
                sums.iter_mut().zip(cells).for_each(|(sum, value)| *sum += factor * value);
            }
        };
        match masks.coefficients {
            Some(field) => (0..masks.maps).for_each(|map| add(map, self.item(field, candidate.row, map))),
            None => add(candidate.row, 1.0),
        }
        for value in &mut values {
            *value = if value.is_nan() { -MASK_LIMIT } else { value.clamp(-MASK_LIMIT, MASK_LIMIT) };
        }
        let origin = [columns.start as f32 * cell[0], lines.start as f32 * cell[1]];
        let grid = MaskGrid { values: &values, columns: columns.len(), origin, cell, crop: [x1, y1, x2, y2].into() };
        let (outline, area) = grid.trace();
        Shape::Mask { outline, area }
    }
}

/// The cells between whose centres a span lies. There is at least one.
fn cells_around(from: f32, to: f32, count: usize) -> std::ops::Range<usize> {
    let first = ((from - 0.5).floor() as usize).min(count - 1);
    first..((to - 0.5).ceil() as usize).clamp(first, count - 1) + 1
}

fn turned_corners(BoundingBox { x1, y1, x2, y2 }: BoundingBox, radians: f32) -> [Position; 4] {
    let (sin, cos) = radians.sin_cos();
    [[-0.5, -0.5], [0.5, -0.5], [0.5, 0.5], [-0.5, 0.5]].map(|[along, across]: Position| {
        let along = along * (x2 - x1);
        let across = across * (y2 - y1);
        [x1.midpoint(x2) + along * cos - across * sin, y1.midpoint(y2) + along * sin + across * cos]
    })
}

/// The overlap of two boxes, each with the radians by which it is turned, as Ultralytics judges it: 1 minus the
/// Hellinger distance of the normal distributions that have the boxes' variances. `kernels/suppress.cu` repeats it.
pub(super) fn probabilistic_iou(one: (BoundingBox, f32), other: (BoundingBox, f32)) -> f32 {
    let boxes = [one.0, other.0];
    let sizes = boxes.map(|bounds| [bounds.x2 - bounds.x1, bounds.y2 - bounds.y1]);
    let across = boxes[0].x1.midpoint(boxes[0].x2) - boxes[1].x1.midpoint(boxes[1].x2);
    let down = boxes[0].y1.midpoint(boxes[0].y2) - boxes[1].y1.midpoint(boxes[1].y2);
    if across.hypot(down) > sizes.iter().map(|[width, height]| width.hypot(*height)).sum::<f32>() / 2.0 {
        return 0.0;
    }
    let mut xx = 0.0;
    let mut yy = 0.0;
    let mut xy = 0.0;
    for (size, radians) in sizes.into_iter().zip([one.1, other.1]) {
        let [lengthwise, crosswise] = size.map(|side| side * side / 12.0);
        let (sin, cos) = radians.sin_cos();
        xx += lengthwise * cos * cos + crosswise * sin * sin;
        yy += lengthwise * sin * sin + crosswise * cos * cos;
        xy += (lengthwise - crosswise) * cos * sin;
    }
    let determinant = xx * yy - xy * xy;
    let apart = (xx * down * down + yy * across * across - 2.0 * xy * across * down) / (4.0 * determinant);
    let likeness = (-apart).exp() * (boxes[0].area() * boxes[1].area() / (36.0 * determinant)).sqrt();
    if likeness > 0.0 { 1.0 - (1.0 - likeness).max(0.0).sqrt() } else { 0.0 }
}

/// Gives an object its shape, in the frame's pixels. An object whose mask or rotated box misses the frame is dropped.
pub(super) fn attach(mut object: Detection, shape: Shape, placement: &Placement) -> Option<Detection> {
    let [left, top, width, height] =
        [placement.left, placement.top, placement.width, placement.height].map(|it| it as f32);
    let placed = BoundingBox::from([left, top, left + width, top + height]);
    let mut shape = match shape {
        Shape::Mask { outline, area } => Shape::from_outline(&outline, area, placed, OUTLINE_TOLERANCE)?,
        Shape::Pose { keypoints } => {
            Shape::Pose { keypoints: keypoints.into_iter().map(|point| clip_keypoint(point, placed)).collect() }
        }
        rotated @ Shape::Rotated { .. } => rotated,
    };
    let factors = [placement.frame_size.0 as f32 / width, placement.frame_size.1 as f32 / height];
    shape.transform(factors, [-left * factors[0], -top * factors[1]]);
    if let Shape::Rotated { corners } = &shape {
        let frame = BoundingBox::from([0.0, 0.0, placement.frame_size.0 as f32, placement.frame_size.1 as f32]);
        let is_finite = corners.as_flattened().iter().all(|at| at.is_finite());
        object.bounds = shape.bounds().filter(|bounds| is_finite && bounds.iou(&frame) > 0.0)?;
    }
    Some(Detection { shape: Some(shape), ..object })
}

/// A point that is no number counts as hidden.
fn clip_keypoint(point @ [x, y, score]: [f32; 3], frame: BoundingBox) -> [f32; 3] {
    if !point.iter().all(|number| number.is_finite()) {
        return [frame.x1, frame.y1, 0.0];
    }
    [x.clamp(frame.x1, frame.x2), y.clamp(frame.y1, frame.y2), super::round_score(score.clamp(0.0, 1.0))]
}

#[cfg(test)]
mod tests {
    use std::f32::consts::{FRAC_PI_2, FRAC_PI_4};

    use super::*;

    #[test]
    fn rotated_boxes_overlap_by_how_they_lie_and_not_by_the_boxes_around_them() {
        let bar = |x: f32, y: f32, radians| (BoundingBox::from([x - 50.0, y - 5.0, x + 50.0, y + 5.0]), radians);
        let upright = (BoundingBox::from([-5.0, -50.0, 5.0, 50.0]), 0.0);
        assert!(probabilistic_iou(bar(0.0, 0.0, FRAC_PI_2), upright) > 0.99);
        // Side by side, the distributions are a width apart, so their Bhattacharyya distance is 12/8.
        let step = 10.0 * FRAC_PI_4.sin();
        let touching = probabilistic_iou(bar(0.0, 0.0, FRAC_PI_4), bar(step, -step, FRAC_PI_4));
        assert!((touching - (1.0 - (1.0 - (-1.5_f32).exp()).sqrt())).abs() < 1e-3, "{touching}");
        assert!(probabilistic_iou(bar(0.0, 0.0, FRAC_PI_4), bar(step, step, FRAC_PI_4)) > 0.85);
        assert!(probabilistic_iou(bar(0.0, 0.0, FRAC_PI_4), bar(0.0, 0.0, -FRAC_PI_4)) < 0.11);
        assert_eq!(probabilistic_iou(Default::default(), Default::default()), 0.0);
    }
}
