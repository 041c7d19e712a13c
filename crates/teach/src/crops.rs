//! Picks one crop of each object that passes.

use std::collections::BTreeMap;

use linewatch_core::config::rules::admits;
use linewatch_core::detection::BoundingBox;
use linewatch_core::frame::Frame;
use linewatch_core::track::Track;

use crate::error::TeachError;
use crate::sample::{Part, Sample};
use crate::teacher::Teacher;

/// A box that comes within this share of its size of the picture's edge may show only some of its object.
const EDGE_MARGIN: f32 = 0.05;

/// One whole view of each track, from anywhere on its way, since the light differs from place to place.
pub struct Crops<'a> {
    teacher: &'a Teacher<'a>,
    labels: &'a [String],
    most: usize,
    /// By track: how many views it has had, and the one that is kept.
    tracks: BTreeMap<u64, (u32, Sample)>,
    random: fastrand::Rng,
}

impl<'a> Crops<'a> {
    /// Keeps up to `most` objects with one of these labels, or with any if there are none.
    pub fn new(teacher: &'a Teacher<'a>, labels: &'a [String], most: usize) -> Self {
        Self { teacher, labels, most, tracks: BTreeMap::new(), random: fastrand::Rng::with_seed(0) }
    }

    /// Takes the next frame, with the tracks that were seen in the part `analysed` of it.
    pub fn add(
        &mut self,
        name: &str,
        frame: &Frame<'_>,
        analysed: BoundingBox,
        tracks: &[Track],
    ) -> Result<(), TeachError> {
        for track in tracks {
            if !admits(self.labels, &track.label) {
                // A track's label settles with time, so the latest counts.
                self.tracks.remove(&track.id);
                continue;
            }
            let is_wanted = self.tracks.len() < self.most || self.tracks.contains_key(&track.id);
            let Some(crop) = frame.crop(track.bounds).filter(|_| is_wanted && is_whole(track.bounds, analysed)) else {
                continue;
            };
            let views = 1 + self.tracks.get(&track.id).map_or(0, |(views, _)| *views);
            match self.tracks.get_mut(&track.id) {
                Some(kept) if self.random.u32(..views) > 0 => kept.0 = views,
                _ => {
                    let sample = self.teacher.sample(format!("{} {} in {name}", track.label, track.id), &crop)?;
                    self.most = self.teacher.samples_to_collect(&sample, self.most);
                    self.tracks.insert(track.id, (views, sample));
                }
            }
        }
        Ok(())
    }

    /// How many it has, and how many it wants.
    pub fn count(&self) -> (usize, usize) {
        (self.tracks.len().min(self.most), self.most)
    }

    /// Each object as a part.
    pub fn finish(self) -> Vec<Part> {
        self.tracks.into_values().take(self.most).map(|(_, sample)| vec![sample]).collect()
    }
}

fn is_whole(BoundingBox { x1, y1, x2, y2 }: BoundingBox, within: BoundingBox) -> bool {
    let across = EDGE_MARGIN * (x2 - x1);
    let down = EDGE_MARGIN * (y2 - y1);
    x1 - across > within.x1 && y1 - down > within.y1 && x2 + across < within.x2 && y2 + down < within.y2
}
