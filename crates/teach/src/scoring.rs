//! From each patch's distances to a picture's score. [`crate::network::model`] writes the same as ONNX.

/// A picture is judged by one in this many of its patches, which are its worst.
const JUDGED_ONE_IN: usize = 100;
/// Smaller distances are rounding and sensor noise, and are no measure of how parts vary.
const LEAST_USUAL_DISTANCE: f32 = 0.005;

/// The distances of one tile's patches, at the fine and at the coarse depth.
pub type Distances = [Vec<f32>; 2];

pub struct Scoring {
    columns: usize,
    /// What each depth's distances are multiplied by, so that both count alike and a usual good picture gives about 1.
    pub weights: [f32; 2],
}

impl Scoring {
    /// From the tiles of each good picture, scored without its own part.
    pub fn new(good: &[Vec<Distances>], columns: usize) -> Self {
        let weights = [[1.0, 0.0], [0.0, 1.0]].map(|weights| {
            let alone = Self { columns, weights };
            0.5 / median(good.iter().map(|tiles| alone.distance(tiles))).max(LEAST_USUAL_DISTANCE)
        });
        Self { columns, weights }
    }

    /// How far the worst of a picture's tiles is from the good ones.
    pub fn distance(&self, tiles: &[Distances]) -> f32 {
        let of_tile = |[fine, coarse]: &Distances| {
            // A fine flaw lies in one patch. A change of shape covers several, and single patches there are noise.
            let blurred = blur(coarse, self.columns);
            let weigh = |(fine, coarse): (&f32, f32)| fine * self.weights[0] + coarse * self.weights[1];
            let mut map: Vec<_> = fine.iter().zip(blurred).map(weigh).collect();
            map.sort_by(|a, b| b.total_cmp(a));
            let count = worst_count(map.len());
            map[..count].iter().sum::<f32>() / count as f32
        };
        tiles.iter().map(of_tile).fold(0.0, f32::max)
    }
}

pub fn worst_count(patches: usize) -> usize {
    ((patches + JUDGED_ONE_IN / 2) / JUDGED_ONE_IN).max(1)
}

/// Runs from 0 to 1, is 0.5 at the limit, and never stops rising.
pub fn score(distance: f32, limit: f32) -> f32 {
    let square = (distance / limit).powi(2);
    square / (square + 1.0)
}

/// The distance that has this score.
pub fn distance_at(score: f32, limit: f32) -> f32 {
    limit * (score / (1.0 - score)).sqrt()
}

/// There must be at least one number.
pub fn median(numbers: impl Iterator<Item = f32>) -> f32 {
    let mut sorted: Vec<_> = numbers.collect();
    sorted.sort_by(f32::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// Weighs neighbours 1, 2, 1 along both axes, with the edges repeated.
fn blur(map: &[f32], columns: usize) -> impl Iterator<Item = f32> {
    let around = |at: usize, count: usize| [at.saturating_sub(1), at, at, (at + 1).min(count - 1)];
    (0..map.len()).map(move |at| {
        let along = |row: usize| around(at % columns, columns).map(|column| map[row * columns + column]);
        around(at / columns, map.len() / columns).map(along).as_flattened().iter().sum::<f32>() / 16.0
    })
}
