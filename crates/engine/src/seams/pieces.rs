//! Finds which of the tiles' detections show the same object.
//!
//! Two tiles are compared only where they overlap, since there both saw the same pixels. Whatever one tile saw as two
//! objects stays two, which keeps touching parts apart.

use linewatch_core::detection::{BoundingBox, Detection};

use super::boxes::{intersection, seen_through, share_inside};

/// The overlap from which two whole views of a class are one object.
const SAME_CLASS_IOU: f32 = 0.4;
/// The same for two classes. A model often mistakes the class of a piece.
const OTHER_CLASS_IOU: f32 = 0.6;
/// The boxes of a slanted object's two pieces share only a corner, which may be this little of the smaller.
const PIECES_SHARE: f32 = 0.15;
/// At least this much of a piece lies inside a whole view of its object.
const PIECE_INSIDE: f32 = 0.5;

/// What one tile saw of an object.
pub struct Piece {
    /// An index into the tiles.
    pub tile: usize,
    pub found: Detection,
    /// Whether a seam may have cut its left, top, right and bottom.
    pub cut: [bool; 4],
}

impl Piece {
    pub fn is_whole(&self) -> bool {
        !self.cut.contains(&true)
    }

    fn rules_out(&self, other: &Self) -> bool {
        self.tile == other.tile
            || (self.is_whole() && share_inside(other.found.bounds, self.found.bounds) < PIECE_INSIDE)
    }
}

/// Two pieces, by their indices, that may be of one object.
struct Link {
    ends: [usize; 2],
    is_same_class: bool,
    strength: f32,
}

/// Sorts the pieces into objects, taking the likeliest links first.
pub fn group<'a>(pieces: &'a [Piece], tiles: &[BoundingBox]) -> Vec<Vec<&'a Piece>> {
    let mut links = find_links(pieces, tiles);
    links.sort_by(|a, b| b.is_same_class.cmp(&a.is_same_class).then(b.strength.total_cmp(&a.strength)));
    let mut group_of: Vec<_> = (0..pieces.len()).collect();
    let mut groups: Vec<_> = (0..pieces.len()).map(|index| vec![index]).collect();
    for Link { ends, .. } in links {
        let [kept, added] = ends.map(|end| group_of[end]);
        let conflict = |a: usize, b: usize| pieces[a].rules_out(&pieces[b]) || pieces[b].rules_out(&pieces[a]);
        if kept != added && !groups[kept].iter().any(|&a| groups[added].iter().any(|&b| conflict(a, b))) {
            let moved = std::mem::take(&mut groups[added]);
            moved.iter().for_each(|&index| group_of[index] = kept);
            groups[kept].extend(moved);
        }
    }
    groups.retain(|group| !group.is_empty());
    groups.into_iter().map(|group| group.into_iter().map(|index| &pieces[index]).collect()).collect()
}

fn find_links(pieces: &[Piece], tiles: &[BoundingBox]) -> Vec<Link> {
    let mut by_tile = vec![Vec::new(); tiles.len()];
    pieces.iter().enumerate().for_each(|(index, piece)| by_tile[piece.tile].push(index));
    let mut links = Vec::new();
    for (first, second) in (0..tiles.len()).flat_map(|second| (0..second).map(move |first| (first, second))) {
        let window = intersection(tiles[first], tiles[second]);
        if window.area() == 0.0 {
            continue;
        }
        let [ours, theirs] = [first, second].map(|tile| {
            let views = by_tile[tile].iter().map(|&index| (index, seen_through(&pieces[index].found, window)));
            views.filter(|(_, seen)| seen.area() > 0.0).collect::<Vec<_>>()
        });
        for &(a, a_seen) in &ours {
            links.extend(theirs.iter().filter_map(|&(b, b_seen)| link(pieces, [a, b], [a_seen, b_seen])));
        }
    }
    links
}

fn link(pieces: &[Piece], ends: [usize; 2], [a_seen, b_seen]: [BoundingBox; 2]) -> Option<Link> {
    let iou = Some(a_seen.iou(&b_seen)).filter(|iou| *iou > 0.0)?;
    let [a, b] = ends.map(|end| &pieces[end]);
    let is_same_class = a.found.label == b.found.label;
    let is_close = if !is_same_class {
        iou > OTHER_CLASS_IOU
    } else if a.is_whole() && b.is_whole() {
        iou > SAME_CLASS_IOU
    } else {
        share_inside(a_seen, b_seen).max(share_inside(b_seen, a_seen)) > PIECES_SHARE
    };
    // The scores keep a faint box, which happens to fit well, from taking the place of the object's real one.
    is_close.then_some(Link { ends, is_same_class, strength: iou * iou * (a.found.score + b.found.score) })
}
