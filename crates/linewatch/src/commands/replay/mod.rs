//! `linewatch replay`.

mod overlay;
mod summary;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use linewatch_agent::clock::Now;
use linewatch_agent::{AnalysedFrame, Camera, Inspector, InspectorOutput};
use linewatch_capture::{Capture, Picture, RateGate, Reader, RecordingCheck};
use linewatch_core::config::camera::{CameraConfig, CameraSpec, Source};
use linewatch_core::config::{self, Config, Problems};
use linewatch_core::counts::Counts;
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::{Event, NewEvent};
use linewatch_core::inspection::{Cause, Finding};
use linewatch_core::time::Timestamp;
use linewatch_engine::{ModelSet, Plan, Stillness};
use linewatch_worker::protocol::Doubt;

use self::overlay::Overlay;
use self::summary::Summary;
use crate::failure::Failure;
use crate::output;

/// How much of the endless built-in scene is played, unless `--seconds` says.
const CONVEYOR_LENGTH: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The configuration, whose cameras name recordings
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// Stop after this much of each recording [default: all of a file, 60 of the built-in scene]
    #[arg(long, value_name = "N")]
    seconds: Option<u32>,
    /// Also write the analysed frames with their tracks, rules and running counts, as an .mp4 or .mkv video. With
    /// several cameras, each one's name is added to the file's
    #[arg(long, value_name = "OUT")]
    annotate: Option<PathBuf>,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let config = Config::load(&args.config).map_err(Failure::bad_input)?;
    let is_recorded = |camera: &&CameraConfig| camera.source.parse().is_ok_and(|source| source.is_recording());
    let (recorded, live): (Vec<_>, Vec<_>) = config.cameras.iter().partition(is_recorded);
    if recorded.is_empty() {
        return Err(Failure::bad_input(format!("{} has no camera whose source is a file", args.config.display())));
    }
    live.iter().for_each(|camera| tracing::warn!("camera {:?} is left out: its source is not a file", camera.name));

    let overlay_of = |camera| args.annotate.as_deref().map(|out| Overlay::new(out, camera, &recorded)).transpose();
    let overlays: Vec<_> = recorded.iter().copied().map(overlay_of).collect::<Result<_, _>>()?;

    let (mut model_set, capture) =
        linewatch_worker::open_models(&config.models_in_use(), &linewatch_engine::default_cache_dir())?;
    let loaded = model_set.loaded();
    let check_labels =
        |config: &Config, problems: &mut Problems| linewatch_engine::check_rules(config, &loaded, problems);
    config::load_and_check(&args.config, check_labels).map_err(Failure::bad_input)?;

    let length = args.seconds.map(|seconds| Duration::from_secs(seconds.into()));
    let open = |camera| Recording::open(&capture, camera, config.detector_of(camera).score, length);
    let mut recordings: Vec<_> = recorded.into_iter().map(open).collect::<Result<_, _>>()?;
    recordings.iter_mut().zip(overlays).for_each(|(recording, overlay)| recording.overlay = overlay);

    let outcome = play(&mut recordings, &mut model_set);
    // What was drawn before a recording failed is worth keeping.
    let written = recordings.into_iter().filter_map(|recording| recording.overlay).try_for_each(Overlay::finish);
    outcome.and(written)
}

/// What the camera's rules count in a clip, which takes the place of its source.
pub fn count(
    capture: &Capture,
    model_set: &mut ModelSet,
    camera: &CameraConfig,
    score: f32,
    clip: &Path,
) -> Result<Counts, Failure> {
    let mut spec = CameraConfig { password: None, ..camera.clone() }.spec().map_err(Failure::BadInput)?;
    spec.capture.source = Source::File(clip.into());
    let mut recording = Recording::of(capture, camera, &spec, score, None)?;
    while recording.position().is_some() {
        recording.step(model_set)?;
    }
    Ok(recording.camera.counts(recording.summary.totals()))
}

/// Prints the events, and then the totals.
fn play(recordings: &mut [Recording], model_set: &mut ModelSet) -> Result<(), Failure> {
    let mut seq = 0;
    // The earliest frame goes next, and the first camera's among equals, so the order never varies.
    while let Some(recording) =
        recordings.iter_mut().filter(|it| it.position().is_some()).min_by_key(|it| it.position())
    {
        for what in recording.step(model_set)? {
            seq += 1;
            let event = Event::new("replay", seq, "", false, what);
            if !output::write(&mut io::stdout(), serde_json::to_string(&event).map_err(Failure::failed)? + "\n")? {
                return Ok(());
            }
        }
    }
    let totals: String = recordings.iter().map(|recording| recording.summary.text(&recording.camera)).collect();
    output::write(&mut io::stderr(), totals).map(drop)
}

/// A recording's clock starts at the Unix epoch.
fn clock_at(position: Duration) -> Now {
    Now { at: position, time: Timestamp::from_unix_ms(position.as_millis() as i64) }
}

struct Recording {
    reader: Reader,
    gate: RateGate,
    check: RecordingCheck,
    length: Duration,
    plan: Plan,
    stillness: Option<Stillness>,
    camera: Camera,
    inspector: Inspector,
    summary: Summary,
    overlay: Option<Overlay>,
    next: Option<Picture>,
}

impl Recording {
    fn open(capture: &Capture, camera: &CameraConfig, score: f32, length: Option<Duration>) -> Result<Self, Failure> {
        Self::of(capture, camera, &camera.spec().map_err(Failure::BadInput)?, score, length)
    }

    fn of(
        capture: &Capture,
        camera: &CameraConfig,
        spec: &CameraSpec,
        score: f32,
        length: Option<Duration>,
    ) -> Result<Self, Failure> {
        let mut recording = Self {
            reader: capture.read(&spec.capture).map_err(Failure::bad_input)?,
            gate: RateGate::new(camera.fps),
            check: RecordingCheck::new(&spec.capture),
            length: length.unwrap_or(if spec.capture.source == Source::Conveyor {
                CONVEYOR_LENGTH
            } else {
                Duration::MAX
            }),
            plan: Plan::new(&camera.stages()),
            camera: Camera::new(clock_at(Duration::ZERO), camera, spec, score, None),
            stillness: camera.skip_still.then(Stillness::default),
            inspector: Inspector::new(camera),
            summary: Summary::default(),
            overlay: None,
            next: None,
        };
        recording.advance()?;
        Ok(recording)
    }

    fn position(&self) -> Option<Duration> {
        self.next.as_ref().map(Picture::position)
    }

    /// Analyses the next frame. After the last, whoever is still in a zone leaves it.
    fn step(&mut self, model_set: &mut ModelSet) -> Result<Vec<NewEvent>, Failure> {
        let Some(mut picture) = self.next.take() else { return Ok(Vec::new()) };
        let now = clock_at(picture.position());
        let analysis = match &mut self.stillness {
            Some(stillness) => model_set.analyse_unless_still(picture.frame(), &self.plan, stillness)?,
            None => model_set.analyse_one(picture.frame(), &self.plan)?,
        };
        self.summary.still_frames += u64::from(analysis.is_repeated);
        let found = analysis.into_result(FrameDetections { time: now.time, ..picture.with_detections(Vec::new()) });
        let mut events = self.camera.tick(now);
        if let Some((alarm, since)) = self.check.inspect(&mut picture) {
            events.extend(self.camera.handle_picture_alarm(now, since, alarm));
        }
        self.camera.set_doubt(self.check.doubt().map(|(fault, since)| Doubt { since, fault, is_frozen: false }));
        let (scene, of_the_frame) = self.camera.handle_frame(now.at, found);
        let scene = Arc::new(scene);
        self.inspector.handle_frame(now.at, AnalysedFrame::recorded(now.at, scene.clone()), &of_the_frame);
        events.extend(of_the_frame);
        self.summary.add_frame(&self.camera);
        self.advance()?;
        if self.next.is_none() {
            self.inspector.cancel(now.at, &Finding::new(Cause::CameraDown, "the recording has ended"));
            if let Some((fault, since)) = self.check.fault_throughout() {
                events.extend(self.camera.handle_picture_alarm(now, since, Some(fault)));
            }
            events.extend(self.camera.finish(now));
        }
        while let Some(output) = self.inspector.poll_output() {
            if let InspectorOutput::Decided(decision) = output {
                events.push(decision.event(now, None));
            }
        }
        self.summary.add_events(&events);
        if let Some(overlay) = &mut self.overlay {
            overlay.add(&picture, &scene, &events, &self.camera.counts(self.summary.totals()))?;
        }
        Ok(events)
    }

    fn advance(&mut self) -> Result<(), Failure> {
        while self.next.is_none()
            && let Some(picture) = self.reader.next_picture().map_err(Failure::bad_input)?
            && picture.position() < self.length
        {
            self.next = self.gate.admit(picture.position()).then_some(picture);
        }
        Ok(())
    }
}
