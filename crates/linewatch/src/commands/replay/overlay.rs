//! What `replay --annotate` draws on one recording.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use linewatch_capture::Picture;
use linewatch_core::config::camera::{CameraConfig, Source};
use linewatch_core::counts::Counts;
use linewatch_core::event::{EventKind, NewEvent};
use linewatch_core::track::SceneFrame;

use crate::commands::annotate::Annotator;
use crate::failure::Failure;

pub struct Overlay {
    annotator: Annotator,
    camera: CameraConfig,
    /// The tracks that have crossed a line or entered a zone.
    counted: BTreeSet<u64>,
}

impl Overlay {
    /// Where there are several `recorded` cameras, each gets a file of its own, with its name before the ending.
    pub fn new(out: &Path, camera: &CameraConfig, recorded: &[&CameraConfig]) -> Result<Self, Failure> {
        let path = if recorded.len() > 1 { with_camera(out, &camera.name) } else { out.into() };
        let sources: Vec<Source> = recorded.iter().filter_map(|camera| camera.source.parse().ok()).collect();
        let annotator = Annotator::new(path, &sources)?;
        Ok(Self { annotator, camera: camera.clone(), counted: BTreeSet::new() })
    }

    /// Writes a frame, with the `counts` that hold after its `events`.
    pub fn add(
        &mut self,
        picture: &Picture,
        scene: &SceneFrame,
        events: &[NewEvent],
        counts: &Counts,
    ) -> Result<(), Failure> {
        for event in events {
            if let EventKind::LineCrossed { object, .. } | EventKind::ZoneEntered { object } = &event.kind {
                self.counted.insert(object.track);
            }
        }
        self.annotator.add_with(picture, |canvas| {
            self.camera.region.into_iter().for_each(|region| canvas.mark_region(region));
            self.camera.masks.iter().for_each(|mask| canvas.mark_mask(mask));
            self.camera.zones.iter().for_each(|zone| canvas.mark_zone(zone));
            self.camera.lines.iter().for_each(|line| canvas.mark_line(line));
            canvas.mark_tracks(scene, |track| self.counted.contains(&track));
            canvas.write_table(&table(picture, scene, counts));
        })
    }

    pub fn finish(self) -> Result<(), Failure> {
        self.annotator.finish("write a video to see the count")
    }
}

fn with_camera(out: &Path, camera: &str) -> PathBuf {
    let mut name = out.file_stem().unwrap_or_default().to_owned();
    name.push(format!("-{camera}."));
    name.push(out.extension().unwrap_or_default());
    out.with_file_name(name)
}

fn table(picture: &Picture, scene: &SceneFrame, counts: &Counts) -> Vec<String> {
    let mut rows = Vec::new();
    for (name, line) in &counts.lines {
        rows.push(format!("{name}: {} forward, {} backward", line.total.forward, line.total.backward));
    }
    for (name, zone) in &counts.zones {
        let inside = scene.occupancy.get(name).unwrap_or(&0);
        rows.push(format!("{name}: {} entered, {inside} inside", zone.total.entered));
    }
    rows.push(format!("frame {} at {:.2} s", picture.number(), picture.position().as_secs_f64()));
    rows
}
