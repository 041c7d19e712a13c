//! One object from its pieces.

use linewatch_core::detection::{BoundingBox, Detection};
use linewatch_core::shape::Shape;

use super::boxes::{grown, hull, intersection, share_inside};
use super::pieces::Piece;

/// A fragment has at least this much of its box inside that of its object.
const FRAGMENT_INSIDE: f32 = 0.8;
/// One that was given another class must also fill this much of what its tiles show of the object.
const FRAGMENT_IOU: f32 = 0.5;
/// A detection outweighs another only if it has this share of the other's score.
const CREDIBLE: f32 = 1.0 / 3.0;

/// How much of an object was seen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    /// One pass showed all of it.
    Whole,
    /// Its pieces together show where it ends on every side.
    Joined,
    /// It reaches a seam, and the tile beyond found nothing there.
    Cut,
}

pub struct Object {
    pub found: Detection,
    pub extent: Extent,
    /// The indices of the tiles that saw it.
    pub tiles: Vec<usize>,
}

impl Object {
    /// `margin` is how far apart two views of one edge may be.
    pub fn of(pieces: &[&Piece], margin: f32) -> Option<Self> {
        let tiles = pieces.iter().map(|piece| piece.tile).collect();
        let leader = weightiest(pieces.iter().copied())?;
        let of_its_class = || pieces.iter().copied().filter(|piece| piece.found.label == leader.label);
        let score = of_its_class().map(|piece| piece.found.score).fold(leader.score, f32::max);
        if let Some(whole) = weightiest(of_its_class().filter(|piece| piece.is_whole())) {
            return Some(Self { found: Detection { score, ..whole.clone() }, extent: Extent::Whole, tiles });
        }
        let mut bounds = hull(pieces.iter().map(|piece| piece.found.bounds));
        let edge = |bounds: BoundingBox, side: usize| <[f32; 4]>::from(bounds)[side];
        let shows_end = |piece: &Piece, side: usize| {
            !piece.cut[side] && (edge(piece.found.bounds, side) - edge(bounds, side)).abs() <= margin
        };
        let is_closed = (0..4).all(|side| pieces.iter().any(|piece| shows_end(piece, side)));
        let shape = joined_shape(pieces);
        if let Some(rotated @ Shape::Rotated { .. }) = &shape {
            bounds = rotated.bounds().unwrap_or(bounds);
        }
        let found = Detection { score, bounds, shape, ..leader.clone() };
        Some(Self { found, extent: if is_closed { Extent::Joined } else { Extent::Cut }, tiles })
    }

    /// Whether it is only a part of `whole`, to within `margin`.
    pub fn is_fragment_of(&self, whole: &Detection, tiles: &[BoundingBox], margin: f32) -> bool {
        let own = self.found.bounds;
        let fills_its_view = || {
            let view = hull(self.tiles.iter().map(|&tile| tiles[tile]));
            own.iou(&intersection(whole.bounds, view)) > FRAGMENT_IOU
        };
        share_inside(own, grown(whole.bounds, margin)) >= FRAGMENT_INSIDE
            && is_credible_beside(whole, &self.found)
            && (whole.label == self.found.label || fills_its_view())
    }
}

/// Detectors also report very faint boxes, for the tracker. Those must not take the place of clear ones.
pub fn is_credible_beside(found: &Detection, rival: &Detection) -> bool {
    found.score >= CREDIBLE * rival.score
}

/// The view to believe: a small piece can score high and still be mistaken.
fn weightiest<'a>(pieces: impl Iterator<Item = &'a Piece>) -> Option<&'a Detection> {
    let weight = |found: &Detection| found.score * found.bounds.area();
    pieces.map(|piece| &piece.found).max_by(|a, b| weight(a).total_cmp(&weight(b)))
}

/// Adds each piece to those that it touches most, since a mask in two parts would keep only the larger's outline.
fn joined_shape(pieces: &[&Piece]) -> Option<Shape> {
    let (first, rest) = pieces.split_first()?;
    let mut shape = first.found.shape.clone()?;
    let shared = |a: &Detection, b: &Detection| intersection(a.bounds, b.bounds).area();
    let mut waiting: Vec<_> = rest.iter().map(|piece| (&piece.found, shared(&piece.found, &first.found))).collect();
    while let Some(best) = (0..waiting.len()).max_by(|&a, &b| waiting[a].1.total_cmp(&waiting[b].1)) {
        let (next, _) = waiting.swap_remove(best);
        waiting.iter_mut().for_each(|(other, touching)| *touching = shared(other, next).max(*touching));
        if let Some(added) = &next.shape {
            shape = shape.join(added);
        }
    }
    Some(shape)
}
