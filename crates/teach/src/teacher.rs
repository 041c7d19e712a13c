//! The course of teaching.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use linewatch_core::anomaly::Anomaly;
use linewatch_core::config::model::Device;
use linewatch_core::detector::DetectError;
use linewatch_core::frame::{Frame, FrameError, Orientation};
use linewatch_core::tiling::Tiling;
use linewatch_model::published::backbone::Backbone;

use crate::error::TeachError;
use crate::features::{Extractor, Patches};
use crate::layout::{Layout, SIDES, Sizing};
use crate::limit::{self, LEAST_PARTS, Limit};
use crate::memory::Memory;
use crate::network;
use crate::report::{Progress, Report, Scored, Stage};
use crate::sample::{Part, Rgb, Sample, check_shapes};
use crate::scoring::{Distances, Scoring, score};

/// The most patches in a model. Searching them costs about a third of what DINOv2's small size does.
const MEMORY_PATCHES: usize = 8192;
/// The most patches that teaching holds at once: 800 MB with that backbone.
const MOST_PATCHES: usize = 1 << 19;
/// No turn and a half turn, which keep a picture's shape, and then both quarter turns.
const TURNS: [Orientation; 4] = [
    Orientation { transpose: false, mirror_x: false, mirror_y: false },
    Orientation { transpose: false, mirror_x: true, mirror_y: true },
    Orientation { transpose: true, mirror_x: true, mirror_y: false },
    Orientation { transpose: true, mirror_x: false, mirror_y: true },
];

/// How to teach.
#[derive(Debug, Clone)]
pub struct Options {
    /// The part of each frame that the model will be given, and its tiles.
    pub tiling: Tiling,
    /// The pictures are cut around objects, so they may have any shape. Each is stretched to a square.
    pub stretch: bool,
    /// How large the backbone sees a picture, as the side of a square of that area. It must be within [`SIDES`].
    pub side: Option<usize>,
    /// Parts may lie any way round, so each picture is also taught turned.
    pub any_angle: bool,
    /// Parts that look odd are left out of the model.
    pub drop_odd: bool,
    /// How the limit is set.
    pub limit: Limit,
    /// What runs the backbone.
    pub device: Device,
    /// Where compiled kernels are kept.
    pub cache_dir: PathBuf,
}

/// A model, and what its maker should know.
pub struct Taught {
    /// The whole model as an ONNX file.
    pub onnx: Vec<u8>,
    /// How the pictures fared.
    pub report: Report,
}

/// Makes anomaly models with one backbone.
pub struct Teacher<'a> {
    backbone: Backbone<'a>,
    options: Options,
    sizing: Sizing,
}

/// A picture that the backbone has seen.
struct Seen<'a> {
    name: &'a str,
    /// The number of its part, if it is good.
    part: Option<usize>,
    /// The patches of its tiles, followed by those of any turned copies.
    tiles: Vec<[Patches; 2]>,
    upright_tiles: usize,
}

/// What a set of good pictures gives.
struct Fitted {
    memories: [Memory; 2],
    scoring: Scoring,
    /// The distance of each picture.
    distances: Vec<f32>,
    usual_limit: f32,
}

impl<'a> Teacher<'a> {
    /// Checks the options.
    pub fn new(backbone: Backbone<'a>, options: Options) -> Result<Self, TeachError> {
        if options.side.is_some_and(|side| !SIDES.contains(&side)) {
            return Err(TeachError::Setting(format!("the size must be from {} to {}", SIDES.start(), SIDES.end())));
        }
        if matches!(options.limit, Limit::At(score) if !(0.01..=0.99).contains(&score)) {
            return Err(TeachError::Setting("the limit must be a score from 0.01 to 0.99".into()));
        }
        let sizing = Sizing { patch_side: backbone.patch_side(), side: options.side, is_square: options.stretch };
        Ok(Self { backbone, options, sizing })
    }

    /// Keeps what teaching needs of a frame in host memory.
    pub fn sample(&self, name: String, frame: &Frame<'_>) -> Result<Sample, TeachError> {
        let parts = self.cut(frame)?;
        // The first part is the whole, which a model that knows tiles is not asked about.
        let tiles = &parts[usize::from(parts.len() > 1)..];
        Ok(Sample {
            name,
            size: frame.upright_size(),
            tile_size: tiles[0].upright_size(),
            tiles: tiles.iter().map(|tile| Rgb::reduced(tile, self.sizing)).collect::<Result<_, _>>()?,
        })
    }

    /// The frame's region, and then its tiles if it has any.
    pub(crate) fn cut<'f>(&self, frame: &Frame<'f>) -> Result<Vec<Frame<'f>>, DetectError> {
        frame.validate()?;
        let parts = self.options.tiling.parts(frame.upright_size()).map_err(FrameError::from)?;
        Ok(parts.into_iter().filter_map(|part| frame.crop(part)).collect())
    }

    /// How many pictures like this one are worth collecting: no more than can be taught, and never too few.
    pub fn samples_to_collect(&self, like: &Sample, wanted: usize) -> usize {
        wanted.min(self.most_samples(self.sizing.layout(like.tile_size), like.tiles.len()).max(LEAST_PARTS))
    }

    fn most_samples(&self, layout: Layout, tiles_each: usize) -> usize {
        MOST_PATCHES / (layout.patches() * tiles_each * self.turns(layout).len())
    }

    /// Makes the model from the `good` parts. The `defects` are only scored, unless the limit is fitted to them.
    pub fn teach(
        &self,
        good: &[Part],
        defects: &[Sample],
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Taught, TeachError> {
        let mut known = HashSet::new();
        let numbered = good.iter().enumerate().flat_map(|(part, samples)| samples.iter().map(move |it| (part, it)));
        let (good, repeated): (Vec<_>, Vec<_>) = numbered.partition(|&(_, sample)| known.insert(&sample.tiles));
        let layout = self.check(&good, defects)?;

        let onnx = network::backbone_alone(&self.backbone, layout)?;
        let mut extractor = Extractor::open(&onnx, self.options.device, &self.options.cache_dir)?;
        drop(onnx);
        let total = good.len() + defects.len();
        let mut seen = Vec::new();
        let good = good.iter().map(|&(part, sample)| (Some(part), sample));
        for (part, sample) in good.chain(defects.iter().map(|sample| (None, sample))) {
            let turns = if part.is_some() { self.turns(layout) } else { &TURNS[..1] };
            let turned = |&orientation| sample.tiles.iter().map(move |tile| Frame { orientation, ..tile.frame() });
            let tiles = turns.iter().flat_map(turned).map(|tile| extractor.patches(tile)).collect::<Result<_, _>>()?;
            seen.push(Seen { name: &sample.name, part, tiles, upright_tiles: sample.tiles.len() });
            progress(Progress { stage: Stage::Learning, done: seen.len(), total });
        }
        let engine = extractor.device().name();
        drop(extractor);

        let mut fitted = fit(&seen, layout, progress);
        let judged = judge(&seen, &fitted.distances, fitted.usual_limit, true);
        let odd: Vec<_> = judged.into_iter().filter(|it| !it.ok).map(|it| it.picture).collect();
        let odd_dropped = self.options.drop_odd && !odd.is_empty();
        if odd_dropped {
            let mut distances = fitted.distances.iter();
            seen.retain(|it| distances.next().is_some_and(|own| *own < fitted.usual_limit) || it.part.is_none());
            check_count(seen.iter().filter_map(|it| it.part))?;
            fitted = fit(&seen, layout, progress);
        }

        let Fitted { memories, scoring, distances, usual_limit } = fitted;
        let (of_good, of_defects) = distances.split_at(seen.len() - defects.len());
        let limit = self.options.limit.choose(usual_limit, of_good, of_defects);
        let report = Report {
            backbone: self.backbone.name(),
            engine,
            size: layout.size,
            parts: check_count(seen.iter().filter_map(|it| it.part))?,
            patches: seen[..of_good.len()].iter().map(|it| it.tiles.len() * layout.patches()).sum(),
            memory: memories[0].count(),
            limit: Anomaly::new(score(limit, usual_limit)).score,
            good: judge(&seen, &distances, limit, true),
            odd,
            odd_dropped,
            repeated: repeated.iter().map(|(_, sample)| sample.name.clone()).collect(),
            defects: judge(&seen, &distances, limit, false),
        };
        drop(seen);
        Ok(Taught { onnx: network::model(&self.backbone, layout, &memories, &scoring, limit)?, report })
    }

    /// Refuses what cannot be taught before any work is done, and gives the layout for the median picture.
    fn check(&self, good: &[(usize, &Sample)], defects: &[Sample]) -> Result<Layout, TeachError> {
        check_count(good.iter().map(|(part, _)| *part))?;
        if self.options.limit == Limit::FitDefects && defects.is_empty() {
            return Err(TeachError::NoDefects);
        }
        let mut samples: Vec<_> = good.iter().map(|(_, sample)| *sample).collect();
        if !self.options.stretch {
            check_shapes(&samples, samples.iter().copied().chain(defects))?;
        }
        samples.sort_by_key(|sample| sample.tile_size.0 * sample.tile_size.1);
        let layout = self.sizing.layout(samples[samples.len() / 2].tile_size);
        // Pictures of one shape can differ in size, and then in their numbers of tiles.
        let tiles: usize = samples.iter().copied().chain(defects).map(|sample| sample.tiles.len()).sum();
        let most = self.most_samples(layout, tiles.div_ceil(samples.len() + defects.len()));
        if samples.len().max(defects.len()) > most {
            return Err(TeachError::TooMany(most));
        }
        Ok(layout)
    }

    fn turns(&self, layout: Layout) -> &'static [Orientation] {
        match self.options.any_angle {
            false => &TURNS[..1],
            true if layout.grid[0] != layout.grid[1] => &TURNS[..2],
            true => &TURNS,
        }
    }
}

/// Gives the number of different parts, if that is enough.
fn check_count(parts: impl Iterator<Item = usize>) -> Result<usize, TeachError> {
    let count = parts.collect::<BTreeSet<_>>().len();
    if count < LEAST_PARTS { Err(TeachError::TooFew(count)) } else { Ok(count) }
}

/// Takes the good pictures in the order of their parts, followed by the defects.
fn fit(seen: &[Seen<'_>], layout: Layout, progress: &mut dyn FnMut(Progress)) -> Fitted {
    let good: Vec<_> = seen.iter().filter_map(|it| Some((it.part?, &it.tiles))).collect();
    let memories = [0, 1].map(|depth| {
        let tiles: Vec<_> =
            good.iter().flat_map(|&(part, tiles)| tiles.iter().map(move |tile| (part, &tile[depth]))).collect();
        Memory::new(&tiles, MEMORY_PATCHES, |kept| {
            let done = depth * MEMORY_PATCHES + kept;
            progress(Progress { stage: Stage::Choosing, done, total: 2 * MEMORY_PATCHES });
        })
    });
    let mut maps: Vec<Vec<Distances>> = Vec::new();
    for Seen { part, tiles, upright_tiles, .. } in seen {
        let of_tile = |tile: &[Patches; 2]| [0, 1].map(|depth| memories[depth].distances(&tile[depth], *part));
        maps.push(tiles[..*upright_tiles].iter().map(of_tile).collect());
        progress(Progress { stage: Stage::Scoring, done: maps.len(), total: seen.len() });
    }
    let scoring = Scoring::new(&maps[..good.len()], layout.grid[0]);
    let distances: Vec<_> = maps.iter().map(|tiles| scoring.distance(tiles)).collect();
    Fitted { usual_limit: limit::usual(&distances[..good.len()]), memories, scoring, distances }
}

/// The good pictures or the defects, worst first.
fn judge(seen: &[Seen<'_>], distances: &[f32], limit: f32, is_good: bool) -> Vec<Scored> {
    let scored = |(picture, distance): (&Seen<'_>, &f32)| {
        let Anomaly { score, ok } = Anomaly::new(score(*distance, limit));
        Scored { picture: picture.name.into(), score, ok }
    };
    let wanted = seen.iter().zip(distances).filter(|(picture, _)| picture.part.is_some() == is_good);
    let mut all: Vec<_> = wanted.map(scored).collect();
    all.sort_by(|a, b| b.score.total_cmp(&a.score));
    all
}

#[cfg(test)]
mod tests {
    use linewatch_core::frame::PixelFormat;

    use super::*;

    #[test]
    fn a_few_large_pictures_in_tiles_count_towards_the_limit_by_their_tiles() {
        let header = r#"{"layer3.0.conv2.weight":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}}"#;
        let weights = [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), &[0; 4]].concat();
        let options = Options {
            tiling: Tiling { region: None, tile: Some(32) },
            stretch: false,
            side: Some(*SIDES.end()),
            any_angle: false,
            drop_odd: false,
            limit: Limit::Usual,
            device: Device::Cpu,
            cache_dir: PathBuf::new(),
        };
        let teacher = Teacher::new(Backbone::new(&weights).unwrap(), options).unwrap();
        let pixels = vec![0; 360 * 360];
        let [small, large] = [32, 360]
            .map(|side| teacher.sample(String::new(), &Frame::packed(PixelFormat::Gray, side, side, &pixels)).unwrap());
        let check = |samples: [&Sample; 7]| teacher.check(&Vec::from_iter(samples.into_iter().enumerate()), &[]);
        assert!(check([&small; 7]).is_ok());
        let mixed = check([&large, &large, &small, &small, &small, &small, &small]);
        assert!(matches!(mixed, Err(TeachError::TooMany(_))), "{mixed:?}");
    }
}
