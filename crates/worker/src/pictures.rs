//! The thread that encodes previews and snapshots.

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use linewatch_capture::{CaptureError, encode_jpeg};
use linewatch_core::collection::Thumbnail;
use linewatch_core::detection::FrameDetections;
use linewatch_draw::Canvas;

use crate::protocol::{FrameId, Marks, Message, Snapshot};
use crate::scheduler::Scheduler;
use crate::slot::RecentFrame;

/// Requests that may wait for the encoder. Further ones are answered with nothing.
pub(crate) const MAX_WAITING: usize = 256;

/// A request that waits for the encoder.
pub(crate) struct PictureJob {
    pub id: u64,
    pub camera: String,
    pub max_side: u32,
    /// Lent as the request was read, before the agent could release it. Without it, the newest frame is taken.
    pub frame: Option<Arc<RecentFrame>>,
    pub marks: Option<Marks>,
}

impl PictureJob {
    fn subject(&self) -> (&str, u32, Option<FrameId>, Option<&Marks>) {
        (&self.camera, self.max_side, self.frame.as_ref().map(|frame| frame.id), self.marks.as_ref())
    }
}

pub(crate) fn serve(jobs: &Receiver<PictureJob>, scheduler: &Scheduler) {
    let encode = |PictureJob { camera, max_side, frame, marks, .. }| {
        let frame = frame.or_else(|| scheduler.lend_frame(&camera, None))?;
        let size = frame.picture.size_within(max_side);
        let rgb = frame.picture.rgb(size);
        let id = frame.id;
        let found = frame.result.clone();
        // The decoder has its buffer back before anything is encoded.
        scheduler.return_frame(frame);
        let snapshot = rgb.and_then(|rgb| {
            let thumbnail = Thumbnail::of(&rgb, size);
            let (jpeg, marked_jpeg) = encode_both(Canvas::new(rgb, size), size, &found, marks)?;
            Ok(Snapshot { jpeg, marked_jpeg, thumbnail, id, frame: found })
        });
        snapshot.inspect_err(|error| tracing::warn!("camera {camera}: {error}")).ok()
    };
    answer_all(jobs, encode, |id, picture| scheduler.pipe().send(Message::Picture { id, picture }));
}

/// The picture as it is, and with its marks if there are any.
fn encode_both(
    mut canvas: Canvas,
    (width, height): (usize, usize),
    found: &FrameDetections,
    marks: Option<Marks>,
) -> Result<(Vec<u8>, Vec<u8>), CaptureError> {
    let encode = |canvas: &Canvas| encode_jpeg(canvas.rgb(), width as u16, height as u16);
    let plain = encode(&canvas)?;
    let Some(Marks { detections, shows_all, notes, objects, zones, lines }) = marks else {
        return Ok((plain, Vec::new()));
    };
    let found = &FrameDetections { detections, ..found.clone() };
    if shows_all {
        canvas.mark(found);
    } else {
        canvas.mark_anomalies(found);
    }
    zones.iter().for_each(|zone| canvas.mark_zone(zone));
    lines.iter().for_each(|line| canvas.mark_line(line));
    objects.iter().for_each(|object| canvas.mark_object(found, object));
    canvas.write_table(&notes);
    Ok((plain, encode(&canvas)?))
}

/// Like requests that wait together share one encoding. Otherwise a busy machine would fall ever further behind,
/// and answer only those that the agent has given up on.
fn answer_all<T: Clone>(
    jobs: &Receiver<PictureJob>,
    mut encode: impl FnMut(PictureJob) -> T,
    mut answer: impl FnMut(u64, T),
) {
    while let Ok(first) = jobs.recv() {
        let mut waiting: Vec<_> = [first].into_iter().chain(jobs.try_iter().take(MAX_WAITING)).collect();
        while !waiting.is_empty() {
            let job = waiting.remove(0);
            let mut ids = vec![job.id];
            ids.extend(waiting.extract_if(.., |other| other.subject() == job.subject()).map(|other| other.id));
            let picture = encode(job);
            ids.into_iter().for_each(|id| answer(id, picture.clone()));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_requests_that_wait_together_are_encoded_once() {
        let (sender, jobs) = std::sync::mpsc::channel();
        for (id, camera, max_side) in [(1, "a", 640), (2, "b", 640), (3, "a", 320), (4, "a", 640), (5, "b", 640)] {
            sender.send(PictureJob { id, camera: camera.into(), max_side, frame: None, marks: None }).unwrap();
        }
        drop(sender);
        let mut encodings = 1..;
        let mut answers = Vec::new();
        answer_all(&jobs, |_| encodings.next().unwrap(), |id, encoding| answers.push((id, encoding)));
        assert_eq!(answers, [(1, 1), (4, 1), (2, 2), (5, 2), (3, 3)]);
    }
}
