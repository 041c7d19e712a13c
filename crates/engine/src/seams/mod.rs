//! Makes one list of objects from what overlapping tiles found, and what one pass over all of them did.
//!
//! 1. The tiles' detections are sorted into objects, and the pieces of each are joined.
//! 2. The pass over the whole adds what is larger than a tile, and completes what the tiles saw only in part.
//! 3. Fragments that another view explains are dropped.

mod boxes;
mod object;
mod pieces;
#[cfg(test)]
mod tests;

use linewatch_core::detection::{BoundingBox, Detection};
use linewatch_core::detector::MAX_TILED_DETECTIONS;

use self::boxes::{grown, share_inside};
use self::object::{Extent, Object, is_credible_beside};
use self::pieces::Piece;

/// The most detections that are merged, best first. An object at a corner is in four tiles.
const MAX_PIECES: usize = 4 * MAX_TILED_DETECTIONS;
/// A model ends a box a little short of the edge that cut its object: by up to this share of the tile's side.
const MARGIN: f32 = 0.03;
/// The overlap from which a box of the whole pass and one of the tiles are the same object.
const SAME_IOU: f32 = 0.5;
/// A box of the whole pass adds nothing if the tiles' objects of its class cover this much of it.
const COVERED: f32 = 2.0 / 3.0;

/// What one pass saw, in the picture's pixels.
pub(crate) struct View {
    pub bounds: BoundingBox,
    pub objects: Vec<Detection>,
}

/// The objects, best score first. `tiles` cover `whole` exactly.
pub(crate) fn merge(whole: View, tiles: Vec<View>) -> Vec<Detection> {
    let grid = Grid::new(whole.bounds, tiles.iter().map(|tile| tile.bounds).collect());
    let mut pieces = Vec::new();
    for (tile, View { bounds, objects }) in tiles.into_iter().enumerate() {
        pieces.extend(objects.into_iter().map(|found| Piece { tile, cut: grid.cuts(bounds, found.bounds), found }));
    }
    pieces.sort_by(|a, b| b.found.score.total_cmp(&a.found.score));
    pieces.truncate(MAX_PIECES);
    let groups = pieces::group(&pieces, &grid.tiles);
    let mut objects: Vec<_> = groups.iter().filter_map(|group| Object::of(group, grid.margin)).collect();

    let unexplained: Vec<_> = whole.objects.into_iter().filter(|found| !grid.confirm(&mut objects, found)).collect();
    unexplained.into_iter().for_each(|found| grid.add_from_whole(&mut objects, found));

    let kept = objects.iter().filter(|object| !grid.is_spare_fragment(object, &objects));
    let mut found: Vec<_> = kept.map(|object| object.found.clone()).collect();
    found.sort_by(|a, b| b.score.total_cmp(&a.score));
    found.truncate(MAX_TILED_DETECTIONS);
    found
}

struct Grid {
    area: BoundingBox,
    tiles: Vec<BoundingBox>,
    /// A tile's longer side.
    side: f32,
    /// [`MARGIN`] in pixels.
    margin: f32,
}

impl Grid {
    fn new(area: BoundingBox, tiles: Vec<BoundingBox>) -> Self {
        let side = tiles.first().map_or(0.0, |tile| (tile.x2 - tile.x1).max(tile.y2 - tile.y1));
        Self { area, tiles, side, margin: MARGIN * side }
    }

    /// Whether a box reaches the tile's left, top, right and bottom edge, where that is a seam.
    fn cuts(&self, tile: BoundingBox, bounds: BoundingBox) -> [bool; 4] {
        [
            tile.x1 > self.area.x1 && bounds.x1 < tile.x1 + self.margin,
            tile.y1 > self.area.y1 && bounds.y1 < tile.y1 + self.margin,
            tile.x2 < self.area.x2 && bounds.x2 > tile.x2 - self.margin,
            tile.y2 < self.area.y2 && bounds.y2 > tile.y2 - self.margin,
        ]
    }

    /// Says whether the tiles already have what the whole pass `found`, and if so lets that back them up. They see
    /// more sharply, so their boxes win, also where the whole pass took several touching parts for one.
    fn confirm(&self, objects: &mut [Object], found: &Detection) -> bool {
        let is_complete = |object: &Object| object.extent != Extent::Cut && is_credible_beside(&object.found, found);
        let is_of_its_class = |object: &Object| is_complete(object) && object.found.label == found.label;
        let is_in_its_place = |object: &Object| object.found.bounds.iou(&found.bounds) > SAME_IOU;
        let cover = |object: &Object| share_inside(found.bounds, grown(object.found.bounds, self.margin));
        if objects.iter().filter(|object| is_of_its_class(object)).map(cover).sum::<f32>() < COVERED {
            return objects.iter().any(|it| it.extent == Extent::Whole && is_complete(it) && is_in_its_place(it));
        }
        if let Some(same) = objects.iter_mut().find(|object| is_of_its_class(object) && is_in_its_place(object)) {
            same.found.score = found.score.max(same.found.score);
            same.extent = Extent::Whole;
        }
        true
    }

    /// Puts an object of the whole pass in the place of what the tiles saw of it. One that a tile could hold needs
    /// such a view: a model that knows its parts at one size imagines objects in a picture that is shrunk so far.
    fn add_from_whole(&self, objects: &mut Vec<Object>, mut found: Detection) {
        let BoundingBox { x1, y1, x2, y2 } = found.bounds;
        let is_large = (x2 - x1).max(y2 - y1) > self.side;
        let was_shown_whole = self.tiles.iter().any(|tile| !self.cuts(*tile, found.bounds).contains(&true));
        let is_replaced = |object: &mut Object| match object.extent {
            _ if object.tiles.is_empty() => false,
            Extent::Whole => {
                object.found.label == found.label
                    && object.found.bounds.iou(&found.bounds) > SAME_IOU
                    && is_credible_beside(&found, &object.found)
            }
            Extent::Joined if !is_large && object.found.label != found.label => false,
            // A tile that showed all of it did not find it, and a piece of another class is no second witness.
            Extent::Cut if was_shown_whole && object.found.label != found.label => false,
            Extent::Joined | Extent::Cut => object.is_fragment_of(&found, &self.tiles, self.margin),
        };
        let replaced: Vec<_> = objects.extract_if(.., is_replaced).collect();
        if replaced.is_empty() && !is_large {
            return;
        }
        let of_its_class = replaced.iter().filter(|object| object.found.label == found.label);
        found.score = of_its_class.map(|object| object.found.score).fold(found.score, f32::max);
        objects.push(Object { found, extent: Extent::Whole, tiles: Vec::new() });
    }

    /// Whether an object is cut off, and either part of a larger one or all within a tile that did not find it.
    fn is_spare_fragment(&self, object: &Object, objects: &[Object]) -> bool {
        let bounds = object.found.bounds;
        let saw_more = |(index, tile): (usize, &BoundingBox)| {
            !object.tiles.contains(&index) && !self.cuts(*tile, bounds).contains(&true)
        };
        let holds_it = |other: &Object| {
            other.found.bounds.area() > bounds.area() && object.is_fragment_of(&other.found, &self.tiles, self.margin)
        };
        object.extent == Extent::Cut && (self.tiles.iter().enumerate().any(saw_more) || objects.iter().any(holds_it))
    }
}
