//! Previews and snapshots that the worker has been asked for.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use linewatch_core::alarm::Alarm;
use linewatch_core::detection::FrameDetections;
use linewatch_core::event::NewEvent;
use linewatch_core::evidence::{Evidence, marked_name};
use linewatch_core::track::SceneFrame;
use linewatch_worker::protocol::{FrameId, Marks, Request, Snapshot};

use super::collector::Wanted;
use crate::camera::Camera;
use crate::command::{CommandError, Outcome, Preview};
use crate::control::cameras::Cameras;
use crate::control::context::Context;
use crate::control::effect::Effect;
use crate::control::input::Responder;
use crate::state::snapshots;

/// The most pictures that may be awaited at once, and for how long.
const MAX_PENDING: usize = 256;
const TIMEOUT: Duration = Duration::from_secs(10);
/// A picture arrives a few frames after the one that it shows.
const RECENT_FRAMES: usize = 16;
/// The latest snapshots, which a user can still mark as wrong.
const REMEMBERED_SNAPSHOTS: usize = 1000;

#[derive(Debug)]
pub enum Recipient {
    /// Wants the newest frame.
    Caller(Responder),
    /// Events of this frame name this file.
    Snapshot { name: String, frame: FrameId },
    /// The frame is collected for labelling.
    Collection(Box<Wanted>),
}

#[derive(Debug)]
struct Pending {
    camera: String,
    recipient: Recipient,
    deadline: Duration,
}

#[derive(Debug, Default)]
pub struct Pictures {
    /// Whether each snapshot gets a marked copy.
    pub marks_snapshots: bool,
    pub remembers_snapshots: bool,
    /// Their names and frames, the oldest first.
    snapshots: VecDeque<(String, Arc<SceneFrame>)>,
    pending: BTreeMap<u64, Pending>,
    last_id: u64,
    /// Each camera's newest frames with their tracks, the newest first.
    recent: BTreeMap<Arc<str>, VecDeque<(FrameId, Arc<SceneFrame>)>>,
    dropped_snapshots: u64,
    dropped_samples: u64,
}

impl Pictures {
    pub fn dropped_snapshots(&self) -> u64 {
        self.dropped_snapshots
    }

    pub fn dropped_samples(&self) -> u64 {
        self.dropped_samples
    }

    pub fn count_dropped_sample(&mut self) {
        self.dropped_samples += 1;
    }

    pub fn frame_of_snapshot(&self, name: &str) -> Option<&Arc<SceneFrame>> {
        self.snapshots.iter().find(|(known, _)| known == name).map(|(_, frame)| frame)
    }

    pub fn remember(&mut self, id: FrameId, frame: Arc<SceneFrame>) {
        let recent = self.recent.entry(frame.camera.clone()).or_default();
        recent.truncate(RECENT_FRAMES - 1);
        recent.push_front((id, frame));
    }

    pub fn forget_camera(&mut self, camera: &str) {
        self.recent.remove(camera);
    }

    /// The next worker numbers its frames afresh, and knows nothing of what this one was asked.
    pub fn handle_worker_end(&mut self, cx: &mut Context) {
        self.recent.clear();
        for pending in std::mem::take(&mut self.pending).into_values() {
            self.deliver(cx, pending.recipient, Err(CommandError::WorkerSilent));
        }
    }

    /// Names one snapshot in all of a frame's events whose rules or alarms ask for it, and asks the worker for that.
    pub fn attach(
        &mut self,
        cx: &mut Context,
        camera: &Camera,
        frame: FrameId,
        found: &FrameDetections,
        max_side: u32,
        events: &mut [NewEvent],
    ) {
        let events: Vec<_> = events.iter_mut().filter(|event| camera.wants(Evidence::Snapshot, event)).collect();
        if events.is_empty() {
            return;
        }
        let marks = camera.marks_of(found, &events);
        let name = snapshots::name(found.time);
        events.into_iter().for_each(|event| event.kind.set_file(Evidence::Snapshot, name.clone()));
        self.request_with(cx, camera.name().into(), max_side, Recipient::Snapshot { name, frame }, marks);
    }

    /// The worker must be serving.
    pub fn request(&mut self, cx: &mut Context, camera: String, max_side: u32, recipient: Recipient) {
        self.request_with(cx, camera, max_side, recipient, Marks::default());
    }

    /// The same, with what a snapshot's marked copy is to show.
    pub fn request_with(
        &mut self,
        cx: &mut Context,
        camera: String,
        max_side: u32,
        recipient: Recipient,
        marks: Marks,
    ) {
        if self.pending.len() == MAX_PENDING {
            return self.deliver(cx, recipient, Err(CommandError::TooManyPictures));
        }
        self.last_id += 1;
        let (frame, marks) = match &recipient {
            Recipient::Caller(_) => (None, None),
            Recipient::Snapshot { frame, .. } => (Some(*frame), self.marks_snapshots.then_some(marks)),
            Recipient::Collection(wanted) => (wanted.frame, None),
        };
        let request = Request::Picture { id: self.last_id, camera: camera.clone(), max_side, frame, marks };
        cx.emit(Effect::SendToWorker(request));
        self.pending.insert(self.last_id, Pending { camera, recipient, deadline: cx.now.at + TIMEOUT });
    }

    pub fn handle_picture(&mut self, cx: &mut Context, cameras: &Cameras, id: u64, picture: Option<Snapshot>) {
        let Some(Pending { camera, mut recipient, .. }) = self.pending.remove(&id) else { return };
        let preview = match picture {
            Some(mut picture) => {
                // It is saved first, so that it is there once the snapshot is.
                if let Recipient::Snapshot { name, .. } = &recipient
                    && !picture.marked_jpeg.is_empty()
                {
                    cx.emit(Effect::SaveSnapshot {
                        name: marked_name(name),
                        jpeg: std::mem::take(&mut picture.marked_jpeg),
                    });
                }
                if let Recipient::Collection(wanted) = &mut recipient {
                    wanted.thumbnail = std::mem::take(&mut picture.thumbnail);
                }
                self.with_tracks(cameras, &camera, picture)
            }
            None => Err(CommandError::NoPicture(camera)),
        };
        self.deliver(cx, recipient, preview);
    }

    /// It raises no alarm, since on a slow disk each write would clear it again.
    pub fn count_dropped_snapshot(&mut self) {
        self.dropped_snapshots += 1;
    }

    pub fn handle_saved(&mut self, cx: &mut Context, result: io::Result<()>) {
        self.dropped_snapshots += u64::from(result.is_err());
        cx.set_alarm(Alarm::Snapshots, result.err().map(|error| format!("snapshots cannot be saved: {error}")));
    }

    pub fn tick(&mut self, cx: &mut Context) {
        let late: Vec<_> = self.pending.extract_if(.., |_, pending| cx.now.at > pending.deadline).collect();
        for (_, pending) in late {
            self.deliver(cx, pending.recipient, Err(CommandError::WorkerSilent));
        }
    }

    /// A frame that is no longer remembered has its detections, but no tracks.
    fn with_tracks(&self, cameras: &Cameras, camera: &str, picture: Snapshot) -> Result<Preview, CommandError> {
        let Snapshot { jpeg, id, frame: mut detections, .. } = picture;
        let scene = &cameras.get(camera)?.scene;
        let weak_detections = scene.weak_detections(detections.clone());
        if let Some((_, frame)) = self.recent.get(camera).into_iter().flatten().find(|(known, _)| *known == id) {
            return Ok(Preview { jpeg, frame: frame.clone(), weak_detections });
        }
        scene.filter_detections(&mut detections);
        let frame = SceneFrame { camera: camera.into(), detections, tracks: Vec::new(), occupancy: BTreeMap::new() };
        Ok(Preview { jpeg, frame: Arc::new(frame), weak_detections })
    }

    fn deliver(&mut self, cx: &mut Context, recipient: Recipient, preview: Result<Preview, CommandError>) {
        match (recipient, preview) {
            (Recipient::Caller(responder), preview) => cx.reply(responder, preview.map(Outcome::Preview)),
            (Recipient::Snapshot { name, .. }, Ok(Preview { jpeg, frame, .. })) => {
                if self.remembers_snapshots {
                    self.snapshots.push_back((name.clone(), frame));
                    self.snapshots.drain(..self.snapshots.len().saturating_sub(REMEMBERED_SNAPSHOTS));
                }
                cx.emit(Effect::SaveSnapshot { name, jpeg })
            }
            (Recipient::Snapshot { .. }, Err(_)) => self.dropped_snapshots += 1,
            (Recipient::Collection(wanted), Ok(Preview { jpeg, frame, .. })) => wanted.save(cx, &frame, jpeg),
            (Recipient::Collection(wanted), Err(error)) => match wanted.responder {
                Some(responder) => cx.reply(responder, Err(error)),
                None => self.dropped_samples += 1,
            },
        }
    }
}
