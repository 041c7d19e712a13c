//! Which parts of a picture a model sees: a region of it, whole or in overlapping tiles.

use serde::{Deserialize, Serialize};

use crate::geometry::{BoundingBox, MAX_FRAME_SIDE};

/// The most tiles of one frame.
pub const MAX_TILES: usize = 256;
/// The shortest side of a tile, in pixels.
pub const MIN_TILE: u32 = 32;
/// The region of a camera that names none.
pub const WHOLE_PICTURE: [f32; 4] = [0.0, 0.0, 1.0, 1.0];
/// Neighbours share at least one part in this many of their side.
const OVERLAP_PARTS: u32 = 5;

/// A camera's `region` and `tile`. The default is the whole picture in one pass.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct Tiling {
    /// Left, top, right and bottom, in fractions of the upright picture.
    pub region: Option<[f32; 4]>,
    /// The side of a tile, in the source's pixels.
    pub tile: Option<u32>,
}

/// Why a picture cannot be cut as asked.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum TilingError {
    /// An edge is not between 0 and 1.
    #[error(
        "the region reaches outside the picture: its edges run from 0 to 1, \
         so divide pixels by the picture's width and height"
    )]
    RegionOutside,
    /// Its edges are in the wrong order.
    #[error("the region is empty: give its left, top, right and bottom edges in that order, not a width and height")]
    RegionEmpty,
    /// The tile is out of range.
    #[error("a tile has {MIN_TILE} to {MAX_FRAME_SIDE} pixels a side: try the model's input size, such as 640")]
    TileSize,
    /// The tile is too small for this picture.
    #[error(
        "a tile of {tile} cuts {}x{} pixels into {count} tiles, and the limit is {MAX_TILES}: \
         use a tile of {least} or more, or a smaller region",
        area[0], area[1]
    )]
    TooManyTiles {
        /// The side that was asked for.
        tile: u32,
        /// The region's width and height.
        area: [u32; 2],
        /// How many tiles that makes.
        count: usize,
        /// The shortest side that would do.
        least: u32,
    },
}

/// Gives back a region that lies in the picture and has an area.
pub fn check_region(region: [f32; 4]) -> Result<[f32; 4], TilingError> {
    let [left, top, right, bottom] = region;
    if region.iter().any(|edge| !(0.0..=1.0).contains(edge)) {
        Err(TilingError::RegionOutside)
    } else if left >= right || top >= bottom {
        Err(TilingError::RegionEmpty)
    } else {
        Ok(region)
    }
}

/// Gives back a tile's side that is within the limits.
pub fn check_tile(tile: u32) -> Result<u32, TilingError> {
    if (MIN_TILE..=MAX_FRAME_SIDE).contains(&tile) { Ok(tile) } else { Err(TilingError::TileSize) }
}

impl Tiling {
    /// What the model is given of an upright picture of this size, in pixels: the whole region, and then its tiles
    /// unless one would hold it all. The whole is for objects that are larger than a tile.
    pub fn parts(&self, size: (u32, u32)) -> Result<Vec<BoundingBox>, TilingError> {
        let [across, down] = self.spans(size)?;
        let mut parts = vec![rectangle(across, down)];
        if let Some(tile) = self.tile
            && self.passes(size)? > 1
        {
            parts.extend(down.tiles(tile).flat_map(|row| across.tiles(tile).map(move |column| rectangle(column, row))));
        }
        Ok(parts)
    }

    /// What a frame of this size costs: the number of its [parts](Self::parts).
    pub fn passes(&self, size: (u32, u32)) -> Result<usize, TilingError> {
        let [across, down] = self.spans(size)?;
        let Some(tile) = self.tile.map(check_tile).transpose()? else { return Ok(1) };
        let count = |tile| across.count(tile) as usize * down.count(tile) as usize;
        match count(tile) {
            1 => Ok(1),
            count @ ..=MAX_TILES => Ok(count + 1),
            too_many => {
                let least = (tile..MAX_FRAME_SIDE).find(|&side| count(side) <= MAX_TILES).unwrap_or(MAX_FRAME_SIDE);
                Err(TilingError::TooManyTiles { tile, area: [across.length, down.length], count: too_many, least })
            }
        }
    }

    fn spans(&self, (width, height): (u32, u32)) -> Result<[Span; 2], TilingError> {
        let [left, top, right, bottom] = check_region(self.region.unwrap_or(WHOLE_PICTURE))?;
        Ok([Span::between(left, right, width), Span::between(top, bottom, height)])
    }
}

/// A run of pixels along one axis.
#[derive(Clone, Copy)]
struct Span {
    start: u32,
    length: u32,
}

impl Span {
    /// At least one pixel, from an even one: two pixels share their colour, so a crop cannot begin between them.
    fn between(from: f32, to: f32, side: u32) -> Self {
        let pixel = |fraction: f32| (fraction * side as f32).round() as u32;
        let start = pixel(from).min(side.saturating_sub(1)) & !1;
        Self { start, length: (pixel(to) - start).max(1) }
    }

    fn count(self, tile: u32) -> u32 {
        let step = (tile - tile.div_ceil(OVERLAP_PARTS)) & !1;
        self.length.saturating_sub(tile).div_ceil(step) + 1
    }

    /// Spread evenly from end to end, so that none is padded and the overlap is as wide as their number allows.
    fn tiles(self, tile: u32) -> impl Iterator<Item = Self> {
        let count = self.count(tile);
        let spare = self.length.saturating_sub(tile);
        (0..count).map(move |index| {
            let offset = (2 * (spare.div_ceil(2) * index / (count - 1).max(1))).min(spare);
            Self { start: self.start + offset, length: tile.min(self.length) }
        })
    }
}

fn rectangle(across: Span, down: Span) -> BoundingBox {
    [across.start, down.start, across.start + across.length, down.start + down.length].map(|edge| edge as f32).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn in_tiles(tile: u32) -> Tiling {
        Tiling { region: None, tile: Some(tile) }
    }

    #[test]
    fn a_frame_costs_its_tiles_and_one_pass_over_the_whole() {
        assert_eq!(Tiling::default().parts((5, 3)), Ok(vec![[0.0, 0.0, 5.0, 3.0].into()]));
        assert_eq!(in_tiles(640).passes((640, 360)), Ok(1));
        assert_eq!(in_tiles(640).passes((1920, 1080)), Ok(9));
        assert_eq!(in_tiles(640).passes((5472, 3648)), Ok(78));
        let middle = Tiling { region: Some([0.1, 0.2, 0.9, 0.8]), tile: None };
        assert_eq!(middle.parts((640, 360)), Ok(vec![[64.0, 72.0, 576.0, 288.0].into()]));
    }

    #[test]
    fn what_cannot_be_cut_is_refused() {
        for outside in [[0.0, 0.0, 1.1, 1.0], [-0.1, 0.0, 1.0, 1.0], [0.0, f32::NAN, 1.0, 1.0]] {
            assert_eq!(check_region(outside), Err(TilingError::RegionOutside));
        }
        assert_eq!(check_region([0.6, 0.1, 0.3, 0.5]), Err(TilingError::RegionEmpty));
        assert_eq!(in_tiles(0).parts((64, 64)), Err(TilingError::TileSize));
    }

    #[test]
    fn tiles_cover_the_region_exactly_and_overlap_by_a_fifth_or_the_refusal_names_a_tile_that_would() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let longest = if random.bool() { 200 } else { MAX_FRAME_SIDE };
            let size = (random.u32(1..=longest), random.u32(1..=longest));
            let [left, top] = [random.f32() * 0.99, random.f32() * 0.99];
            let region = [left, top, (left + 0.001 + random.f32()).min(1.0), (top + 0.001 + random.f32()).min(1.0)];
            let tile = random.u32(MIN_TILE..=longest / 4);
            let tiling = Tiling { region: random.bool().then_some(region), tile: Some(tile) };
            let case = format!("{tiling:?} {size:?}");
            if let Err(TilingError::TooManyTiles { least, .. }) = tiling.parts(size) {
                let fits = |tile| Tiling { tile: Some(tile), ..tiling }.passes(size).is_ok();
                assert!(fits(least) && !fits(least - 1), "{case}");
                continue;
            }
            let parts = tiling.parts(size).unwrap();
            assert_eq!(tiling.passes(size), Ok(parts.len()), "{case}");
            for (axis, side) in [size.0, size.1].into_iter().enumerate() {
                let span = |part: &BoundingBox| [axis, axis + 2].map(|edge| <[f32; 4]>::from(*part)[edge] as u32);
                let [start, end] = span(&parts[0]);
                let asked = span(&tiling.region.unwrap_or(WHOLE_PICTURE).map(|edge| edge * side as f32).into());
                assert!(start < end && end <= side, "{case}");
                // A region that is thinner than a pixel is given a whole one.
                let slack = if end - start == 1 { 2 } else { 1 };
                assert!(start.abs_diff(asked[0]) <= 2 && end.abs_diff(asked[1]) <= slack, "{case}");
                let mut spans: Vec<_> = parts.iter().skip(usize::from(parts.len() > 1)).map(span).collect();
                spans.sort();
                spans.dedup();
                assert_eq!([spans[0][0], spans[spans.len() - 1][1]], [start, end], "{case}");
                assert!(spans.iter().all(|[from, to]| to - from == tile.min(end - start)), "{case}");
                assert!(spans.windows(2).all(|pair| 5 * (pair[0][1] - pair[1][0]) >= tile), "{case}");
            }
        }
    }
}
