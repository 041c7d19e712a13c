//! Tracks the detections of a MOTChallenge set, and writes the files that TrackEval scores.
//!
//! Usage: `mot SET RESULTS SCORE`. Each folder of `SET` has a `seqinfo.ini` and a `det/det.txt`.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs};

use linewatch_core::detection::{BoundingBox, Detection, FrameDetections};
use linewatch_core::time::Timestamp;
use linewatch_scene::Scene;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [set, results, score] = &arguments[..] else { return Err("usage: mot SET RESULTS SCORE".into()) };
    fs::create_dir_all(results)?;
    for sequence in fs::read_dir(set)? {
        let sequence = sequence?;
        let lines = track(&sequence.path(), score.parse()?)?;
        fs::write(Path::new(results).join(sequence.file_name()).with_extension("txt"), lines)?;
    }
    Ok(())
}

fn track(sequence: &Path, score: f32) -> Result<String> {
    let info = fs::read_to_string(sequence.join("seqinfo.ini"))?;
    let setting = |key: &str| -> Result<u32> {
        let value = info.lines().find_map(|line| line.strip_prefix(key)?.trim().strip_prefix('='));
        Ok(value.ok_or(format!("seqinfo.ini has no {key}"))?.trim().parse()?)
    };
    let width = setting("imWidth")?;
    let height = setting("imHeight")?;
    let rate = setting("frameRate")?;
    let length = setting("seqLength")?;
    let mut by_frame = read_detections(&sequence.join("det/det.txt"))?;

    let mut scene = Scene::new("mot");
    scene.configure(score, &[], &[], &[]);
    let mut lines = String::new();
    let mut spent = Duration::ZERO;
    for frame in 1..=u64::from(length) {
        let mut detections = by_frame.remove(&frame).unwrap_or_default();
        detections.sort_by(|a, b| b.score.total_cmp(&a.score));
        let found = FrameDetections::new(Timestamp::default(), frame, (width, height), detections);
        let start = Instant::now();
        let (tracked, _) = scene.observe(Duration::from_secs(frame) / rate, found);
        spent += start.elapsed();
        for track in tracked.tracks {
            let BoundingBox { x1, y1, x2, y2 } = track.bounds;
            writeln!(lines, "{frame},{},{x1},{y1},{},{},1,-1,-1,-1", track.id, x2 - x1, y2 - y1)?;
        }
    }
    eprintln!("{}: {:.0?} a frame", sequence.display(), spent / length.max(1));
    Ok(lines)
}

fn read_detections(file: &Path) -> Result<BTreeMap<u64, Vec<Detection>>> {
    let mut by_frame: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for line in fs::read_to_string(file)?.lines() {
        let numbers: Vec<f32> = line.split(',').map(|it| it.trim().parse()).collect::<std::result::Result<_, _>>()?;
        let [frame, _, left, top, width, height, score, ..] = numbers[..] else {
            return Err(format!("{line:?} is not a detection").into());
        };
        let bounds = [left, top, left + width, top + height].into();
        by_frame.entry(frame as u64).or_default().push(Detection::new("person", score, bounds));
    }
    Ok(by_frame)
}
