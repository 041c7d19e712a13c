//! The camera's own times of the frames that come by RTP.
//!
//! The jitter buffer bends timestamps toward the times of arrival, by tenths of a second if frames are coded out of
//! order. A clip with those would stutter, and show its frames in the wrong order.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use gstreamer as gst;
use gstreamer::prelude::*;

/// The ticks in a second, for every kind of video.
const CLOCK_RATE: u64 = 90_000;
/// More frames than can be on their way through a depayloader and its parsers.
const MOST_FRAMES: usize = 32;

/// The latest frames' timestamps in the pipeline, each with its count of ticks, which does not wrap.
#[derive(Clone, Default)]
pub(super) struct RtpTimes(Arc<Mutex<VecDeque<(Duration, u64)>>>);

impl RtpTimes {
    /// Follows the packets that go into `parser`, if they are RTP.
    pub fn watch(parser: &gst::Element) -> Self {
        let times = Self::default();
        let Some(input) = parser.static_pad("sink") else { return times };
        let noted = times.clone();
        input.add_probe(gst::PadProbeType::BUFFER, move |pad, probe| {
            let is_rtp = |caps: gst::Caps| caps.structure(0).is_some_and(|it| it.has_name("application/x-rtp"));
            let mut stamp = [0; 4];
            if pad.current_caps().is_some_and(is_rtp)
                && let Some(packet) = probe.buffer()
                && let Some(timestamp) = packet.pts()
                && packet.size() >= 8
                && packet.copy_to_slice(4, &mut stamp).is_ok()
            {
                noted.add(timestamp.into(), u32::from_be_bytes(stamp));
            }
            gst::PadProbeReturn::Ok
        });
        times
    }

    /// The source's own time of the frame that has this timestamp in the pipeline. Without RTP they are the same.
    pub fn of(&self, timestamp: Duration) -> Option<Duration> {
        let frames = self.lock();
        if frames.is_empty() {
            return Some(timestamp);
        }
        let (_, ticks) = frames.iter().rfind(|(known, _)| *known == timestamp)?;
        Some(Duration::from_secs(ticks / CLOCK_RATE) + Duration::from_secs(ticks % CLOCK_RATE) / CLOCK_RATE as u32)
    }

    fn add(&self, timestamp: Duration, stamp: u32) {
        let mut frames = self.lock();
        // The count starts one turn up, which leaves room for frames that are shown earlier.
        let last = frames.back().map_or((1 << 32) + u64::from(stamp), |(_, ticks)| *ticks);
        let step = stamp.wrapping_sub(last as u32).cast_signed();
        let frame = (timestamp, last.saturating_add_signed(step.into()));
        if frames.back() != Some(&frame) {
            frames.push_back(frame);
        }
        if frames.len() > MOST_FRAMES {
            frames.pop_front();
        }
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<(Duration, u64)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_get_the_cameras_times_in_any_order_and_across_the_wrap() {
        let ms = Duration::from_millis;
        let times = RtpTimes::default();
        assert_eq!(times.of(ms(7)), Some(ms(7)));
        let frames = [(49, 0), (342, 300), (142, 100), (139, 200)];
        for (bent_ms, own_ms) in frames {
            // A large frame is many packets.
            (0..100).for_each(|_| times.add(ms(bent_ms), (u32::MAX - 15_000).wrapping_add(own_ms * 90)));
        }
        for (bent_ms, own_ms) in frames {
            assert_eq!(times.of(ms(bent_ms)).unwrap() - times.of(ms(49)).unwrap(), ms(own_ms.into()));
        }
        assert_eq!(times.of(ms(7)), None);
    }
}
