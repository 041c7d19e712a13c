//! A camera's latest coded frames, in whole groups of pictures, bounded in time and in bytes.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::{ClipError, CodedFrame, Footage, Format};

/// Two minutes at 8 Mbit/s.
const MAX_BYTES: usize = 128_000_000;
/// What a frame costs beside its data, so that a flood of empty ones is bounded too.
const FRAME_OVERHEAD: usize = 128;
/// More frames than can be on their way through a decoder and its queue.
const MAX_UNDECODED: usize = 128;

/// The video that a camera keeps for clips. It keeps none until it is told how much.
#[derive(Clone, Default)]
pub struct CodedRing(Arc<Mutex<Ring>>);

#[derive(Default)]
struct Ring {
    span: Option<Duration>,
    /// The oldest first.
    groups: VecDeque<Group>,
    bytes: usize,
    /// The number of the newest pipeline. An earlier one may still give frames while it closes.
    stream: u64,
    /// Rises wherever a clip cannot go on: at a reconnection, or a change of format.
    part: u64,
    /// No frame has been missed since the last group began.
    is_last_group_open: bool,
    unusable_codec: Option<String>,
}

/// A key frame, and those that follow it up to the next.
struct Group {
    stream: u64,
    part: u64,
    format: Format,
    frames: Vec<CodedFrame>,
}

impl Group {
    fn began_by(&self, moment: Instant) -> bool {
        self.frames.first().is_some_and(|key| key.time() <= moment)
    }
}

impl CodedRing {
    /// Sets how far back a clip may begin, or with `None` lets go of all video.
    pub fn keep(&self, span: Option<Duration>) {
        let mut ring = self.lock();
        ring.span = span;
        while span.is_none() && ring.drop_oldest() {}
    }

    /// What the camera gives, if clips are wanted and cannot be made of that.
    pub fn unusable_codec(&self) -> Option<String> {
        let ring = self.lock();
        ring.span.and(ring.unusable_codec.clone())
    }

    /// The video from the last key frame before `from` up to `to`, as far as it is held without a break around the
    /// frame that was decoded at `event_at`.
    pub fn cut(&self, from: Instant, event_at: Instant, to: Instant) -> Result<Footage, ClipError> {
        let ring = self.lock();
        // A frame is coded after a key frame that is shown later, so its own time decides and not its group's.
        let by_the_event = |group: &&Group| group.frames.iter().any(|frame| frame.time() <= event_at);
        let part = ring.groups.iter().rev().find(by_the_event).ok_or(ClipError::NotHeld)?.part;
        let groups: Vec<_> = ring.groups.iter().filter(|group| group.part == part).collect();
        let reaches_from = |group: &&Group| group.frames.iter().any(|frame| frame.time() >= from);
        let first_wanted = groups.iter().position(reaches_from).ok_or(ClipError::NotHeld)?;
        let start = groups[..=first_wanted].iter().rposition(|group| group.began_by(from)).unwrap_or(0);
        let frames = groups[start..].iter().flat_map(|group| &group.frames);
        let frames = frames.take_while(|frame| frame.arrived_at <= to).cloned().collect();
        Ok(Footage { format: groups[start].format.clone(), frames })
    }

    /// Takes out the frames that have come since the last call, in their groups. Those of a pipeline that was given up
    /// are left out.
    pub(super) fn take(&self) -> Vec<Footage> {
        let mut ring = self.lock();
        let current = ring.groups.iter_mut().filter(|group| !group.frames.is_empty());
        let footage =
            |group: &mut Group| Footage { format: group.format.clone(), frames: std::mem::take(&mut group.frames) };
        let taken: Vec<_> = current.map(|group| (group.stream, footage(group))).collect();
        ring.bytes = 0;
        while ring.groups.len() > 1 && ring.drop_oldest() {}
        taken.into_iter().filter(|(stream, _)| *stream == ring.stream).map(|(_, footage)| footage).collect()
    }

    /// Numbers a new pipeline. One that `continues` the last, as a file that loops does, can share a clip with it.
    pub(crate) fn begin_stream(&self, continues: bool, unusable_codec: Option<String>) -> u64 {
        let mut ring = self.lock();
        ring.stream += 1;
        ring.part += u64::from(!continues);
        ring.is_last_group_open = false;
        ring.unusable_codec = unusable_codec;
        ring.stream
    }

    pub(crate) fn is_keeping(&self) -> bool {
        self.lock().span.is_some()
    }

    /// Adds a stream's next frame. `format` is asked only at a key frame.
    pub(crate) fn push(&self, stream: u64, frame: CodedFrame, format: impl FnOnce() -> Option<Format>) {
        let format = if frame.is_key { format() } else { None };
        let mut ring = self.lock();
        let Some(span) = ring.span.filter(|_| stream == ring.stream) else { return };
        if frame.is_key {
            ring.begin_group(format);
        }
        let horizon = frame.arrived_at.checked_sub(span);
        ring.append(frame);
        let is_spare = |ring: &Ring| ring.groups.get(1).zip(horizon).is_some_and(|(next, at)| next.began_by(at));
        while (ring.bytes > MAX_BYTES || is_spare(&ring)) && ring.drop_oldest() {}
    }

    /// Notes when the frame with this timestamp left the decoder, which may be seconds after it arrived.
    pub(crate) fn note_decoded(&self, timestamp: Duration, at: Instant) {
        let mut ring = self.lock();
        let newest_first = ring.groups.iter_mut().rev().flat_map(|group| group.frames.iter_mut().rev());
        let is_it = |frame: &&mut CodedFrame| frame.decoded_at.is_none() && frame.timestamp == Some(timestamp);
        if let Some(frame) = newest_first.take(MAX_UNDECODED).find(is_it) {
            frame.decoded_at = Some(at);
        }
    }

    fn lock(&self) -> MutexGuard<'_, Ring> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Ring {
    fn begin_group(&mut self, format: Option<Format>) {
        self.is_last_group_open = format.is_some();
        let Some(format) = format else { return };
        if self.groups.back().is_some_and(|last| !last.format.goes_with(&format)) {
            self.part += 1;
        }
        self.groups.push_back(Group { stream: self.stream, part: self.part, format, frames: Vec::new() });
    }

    /// A frame whose key frame is not here could not be decoded, and is left out.
    fn append(&mut self, frame: CodedFrame) {
        if self.is_last_group_open
            && let Some(group) = self.groups.back_mut()
        {
            self.bytes += cost(&frame);
            group.frames.push(frame);
        }
    }

    fn drop_oldest(&mut self) -> bool {
        let Some(oldest) = self.groups.pop_front() else { return false };
        self.bytes -= oldest.frames.iter().map(cost).sum::<usize>();
        true
    }
}

fn cost(frame: &CodedFrame) -> usize {
    frame.bytes.len() + FRAME_OVERHEAD
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use gstreamer as gst;

    use super::*;
    use crate::clips::Codec;

    /// A camera that sends frame N at second N, with N as its timestamp.
    struct Camera {
        ring: CodedRing,
        stream: u64,
        start: Instant,
        width: i32,
        group_frames: u64,
        bytes: Arc<[u8]>,
    }

    impl Camera {
        fn keeping(seconds: u64) -> Self {
            gst::init().unwrap();
            let ring = CodedRing::default();
            ring.keep(Some(Duration::from_secs(seconds)));
            let stream = ring.begin_stream(false, None);
            Self { ring, stream, start: Instant::now(), width: 64, group_frames: 5, bytes: [0].into() }
        }

        fn at(&self, second: u64) -> Instant {
            self.start + Duration::from_secs(second)
        }

        fn send(&self, numbers: Range<u64>) {
            let caps = gst::Caps::builder("video/x-h264").field("width", self.width).build();
            for number in numbers {
                let frame = CodedFrame {
                    bytes: self.bytes.clone(),
                    is_key: number % self.group_frames == 0,
                    timestamp: Some(Duration::from_secs(number)),
                    source_time: None,
                    arrived_at: self.at(number),
                    decoded_at: None,
                };
                self.ring.push(self.stream, frame, || Some(Format { codec: Codec::H264, caps: caps.clone() }));
            }
        }

        /// The first and last frame of a clip, which has all those between.
        fn cut(&self, from: u64, event: u64, to: u64) -> Option<(u64, u64)> {
            let footage = self.ring.cut(self.at(from), self.at(event), self.at(to)).ok()?;
            let numbers: Vec<_> = footage.frames.iter().map(|frame| frame.timestamp.unwrap().as_secs()).collect();
            assert!(footage.frames[0].is_key && numbers.windows(2).all(|pair| pair[0] + 1 == pair[1]), "{numbers:?}");
            Some((numbers[0], numbers[numbers.len() - 1]))
        }
    }

    #[test]
    fn a_clip_begins_at_the_key_frame_before_its_start_and_old_groups_go() {
        let camera = Camera::keeping(20);
        camera.send(2..19);
        assert_eq!(camera.cut(1, 3, 6), None, "the stream began after a key frame");
        assert_eq!(camera.cut(12, 14, 16), Some((10, 16)));
        assert_eq!(camera.cut(1, 7, 30), Some((5, 18)));
        camera.send(19..64);
        assert_eq!(camera.cut(0, 43, 45), Some((40, 45)));
        assert_eq!(camera.cut(30, 39, 45), None);
        assert_eq!(camera.cut(70, 75, 80), None, "the camera has fallen silent");
        camera.ring.keep(None);
        camera.send(64..70);
        assert_eq!((camera.cut(60, 66, 70), camera.ring.lock().bytes), (None, 0));
    }

    #[test]
    fn no_clip_crosses_a_reconnection_or_a_change_of_size() {
        let mut camera = Camera::keeping(100);
        camera.send(0..8);
        let next = camera.ring.begin_stream(false, None);
        camera.send(8..11);
        camera.stream = next;
        camera.send(12..20);
        camera.width = 128;
        camera.send(20..30);
        let clips = [6, 17, 20].map(|event| camera.cut(0, event, 40));
        assert_eq!(clips, [Some((0, 7)), Some((15, 19)), Some((20, 29))]);
    }

    #[test]
    fn a_clip_holds_its_events_frame_however_late_the_decoder_is() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let camera = Camera { group_frames: random.u64(1..20), ..Camera::keeping(200) };
            let delay = random.u64(0..30);
            let event = random.u64(0..60);
            camera.send(0..100);
            let decoded = 0..=event + random.u64(0..10);
            decoded.for_each(|number| camera.ring.note_decoded(Duration::from_secs(number), camera.at(number + delay)));
            let before = random.u64(0..=event.min(5));
            let (first, last) = camera.cut(event + delay - before, event + delay, event + delay + 1).unwrap();
            assert_eq!(first, (event - before) / camera.group_frames * camera.group_frames);
            assert!(last > event);
        }
    }

    #[test]
    fn bytes_are_bounded_even_if_no_second_key_frame_comes() {
        for (group_frames, clip) in [(5, Some((175, 299))), (1000, None)] {
            let camera = Camera { group_frames, bytes: vec![0; 1_000_000].into(), ..Camera::keeping(1000) };
            camera.send(0..300);
            assert!(camera.ring.lock().bytes <= MAX_BYTES);
            assert_eq!(camera.cut(0, 299, 300), clip);
        }
    }
}
