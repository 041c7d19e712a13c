//! From a mask's grid of numbers to its outline, by marching squares. `kernels/outline.cu` does the same on the GPU.
//!
//! The outline passes where the line between two neighbours' numbers is 0. That is the edge of the mask enlarged
//! bilinearly, at the cost of the small grid.

use super::{Position, polygon};
use crate::geometry::BoundingBox;

/// A grid whose cells above 0 belong to the object.
#[derive(Debug, Clone, Copy)]
pub struct MaskGrid<'a> {
    /// Finite numbers, line by line.
    pub values: &'a [f32],
    /// Cells across.
    pub columns: usize,
    /// The first cell's top left corner.
    pub origin: Position,
    /// A cell's width and height.
    pub cell: [f32; 2],
    /// What is cut off: all that lies outside this.
    pub crop: BoundingBox,
}

/// The side of a cell inside the mask that faces one outside.
#[derive(Clone, Copy, PartialEq)]
struct Side {
    cell: [isize; 2],
    outward: [isize; 2],
}

const LEFT: [isize; 2] = [-1, 0];

fn add(a: [isize; 2], b: [isize; 2]) -> [isize; 2] {
    [a[0] + b[0], a[1] + b[1]]
}

impl MaskGrid<'_> {
    /// The largest outline, clockwise, and the area of the whole mask.
    pub fn trace(&self) -> (Vec<Position>, f32) {
        let mut largest = Vec::new();
        let mut largest_area = 0.0;
        let mut total = 0.0;
        let mut is_traced = vec![false; self.values.len()];
        // Every outline, also that of a hole, has a side that faces left.
        for index in (0..self.values.len()).filter(|&index| self.values[index] > 0.0) {
            let cell = [(index % self.columns) as isize, (index / self.columns) as isize];
            if is_traced[index] || self.is_inside(add(cell, LEFT)) {
                continue;
            }
            let start = Side { cell, outward: LEFT };
            let mut outline = Vec::new();
            for side in std::iter::successors(Some(start), |&side| Some(self.next(side)).filter(|next| *next != start))
            {
                if let Some(index) = self.index(side.cell).filter(|_| side.outward == LEFT) {
                    is_traced[index] = true;
                }
                outline.push(self.crossing(side));
            }
            // A hole runs the other way round, so its area counts against the total.
            let area = polygon::signed_area(&outline);
            total += area;
            if area > largest_area {
                largest_area = area;
                largest = outline;
            }
        }
        (largest, total)
    }

    fn index(&self, [x, y]: [isize; 2]) -> Option<usize> {
        let x = usize::try_from(x).ok().filter(|x| *x < self.columns)?;
        Some(usize::try_from(y).ok()? * self.columns + x)
    }

    fn value(&self, cell: [isize; 2]) -> Option<f32> {
        self.values.get(self.index(cell)?).copied()
    }

    fn is_inside(&self, cell: [isize; 2]) -> bool {
        self.value(cell).is_some_and(|value| value > 0.0)
    }

    /// The following side, clockwise. Cells that touch at a corner are one piece.
    fn next(&self, Side { cell, outward }: Side) -> Side {
        let forward = [-outward[1], outward[0]];
        let ahead = add(cell, forward);
        if self.is_inside(add(ahead, outward)) {
            Side { cell: add(ahead, outward), outward: [-forward[0], -forward[1]] }
        } else if self.is_inside(ahead) {
            Side { cell: ahead, outward }
        } else {
            Side { cell, outward: forward }
        }
    }

    fn crossing(&self, Side { cell, outward }: Side) -> Position {
        let values = self.value(cell).zip(self.value(add(cell, outward)));
        let share = values.map_or(0.5, |(inside, outside)| inside / (inside - outside));
        let point = [0, 1]
            .map(|axis| self.origin[axis] + (cell[axis] as f32 + 0.5 + share * outward[axis] as f32) * self.cell[axis]);
        polygon::nearest_in(self.crop, point)
    }
}

#[cfg(test)]
mod tests {
    use std::f32::consts::PI;

    use super::*;

    const SIDE: usize = 40;

    /// Traces a function of the position, on cells of 4 pixels.
    fn traced(crop: [f32; 4], depth: impl Fn(Position) -> f32) -> (Vec<Position>, f32) {
        let centre = |index: usize| [index % SIDE, index / SIDE].map(|cell| 4.0 * cell as f32 + 2.0);
        let values: Vec<_> = (0..SIDE * SIDE).map(centre).map(depth).collect();
        MaskGrid { values: &values, columns: SIDE, origin: [0.0; 2], cell: [4.0; 2], crop: crop.into() }.trace()
    }

    fn disc(centre: Position, radius: f32, at: Position) -> f32 {
        radius - polygon::distance(centre, at)
    }

    #[test]
    fn the_largest_piece_gives_the_outline_and_the_area_has_every_piece_but_no_hole() {
        let (outline, area) = traced([0.0, 0.0, 160.0, 160.0], |at| {
            let washer = disc([100.0, 95.0], 41.0, at).min(-disc([100.0, 95.0], 20.0, at));
            washer.max(disc([25.0, 25.0], 15.0, at))
        });
        assert!(outline.iter().all(|&point| disc([100.0, 95.0], 41.0, point).abs() < 0.1), "{outline:?}");
        assert!((area / (PI * (41.0 * 41.0 - 20.0 * 20.0 + 15.0 * 15.0)) - 1.0).abs() < 0.005, "{area}");
    }

    #[test]
    fn a_mask_ends_at_its_crop_and_at_the_edge_of_its_grid() {
        let (outline, area) = traced([30.0, 50.0, 90.0, 70.0], |_| 1.0);
        assert_eq!(polygon::bounds(&outline), [30.0, 50.0, 90.0, 70.0].into());
        assert_eq!(area, 1200.0);
        let (outline, _) = traced([-99.0, -99.0, 999.0, 999.0], |_| 1.0);
        assert_eq!(polygon::bounds(&outline), [0.0, 0.0, 160.0, 160.0].into());
        assert_eq!(traced([0.0, 0.0, 160.0, 160.0], |_| -1.0), (Vec::new(), 0.0));
    }

    #[test]
    fn the_area_of_noise_is_that_of_its_squares() {
        // The share of the square between four cells' centres that is inside, by how many of them are.
        let share = |corners: [bool; 4]| match corners.iter().filter(|is_inside| **is_inside).count() {
            2 if corners[0] == corners[3] => 0.75,
            count => [0.0, 0.125, 0.5, 0.875, 1.0][count],
        };
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..50 {
            let columns = random.usize(1..12);
            let values: Vec<_> = (0..columns * 9).map(|_| if random.bool() { 1.0 } else { -1.0 }).collect();
            let crop = [0.0, 0.0, 12.0, 12.0].into();
            let grid = MaskGrid { values: &values, columns, origin: [0.0; 2], cell: [1.0; 2], crop };
            let squares =
                (-1..12).flat_map(|y| (-1..12).map(move |x| [[x, y], [x + 1, y], [x, y + 1], [x + 1, y + 1]]));
            assert_eq!(grid.trace().1, squares.map(|cells| share(cells.map(|cell| grid.is_inside(cell)))).sum::<f32>());
        }
    }
}
