//! Checks a recording's pictures as a camera's are checked, on the recording's own clock.

use std::time::{Duration, Instant};

use linewatch_core::camera::PictureFault;
use linewatch_core::config::camera::CaptureSpec;

use crate::picture::Picture;
use crate::picture_check::PictureCheck;

/// Watches the frames of one recording. Its times are positions in that.
pub struct RecordingCheck {
    check: PictureCheck,
    /// Stands for position zero.
    origin: Instant,
    first_position: Option<Duration>,
}

impl RecordingCheck {
    /// A check with the alarms of this source.
    pub fn new(spec: &CaptureSpec) -> Self {
        Self { check: PictureCheck::new(spec), origin: Instant::now(), first_position: None }
    }

    /// Gives the alarm and since when it holds, if this frame changes it.
    pub fn inspect(&mut self, picture: &mut Picture) -> Option<(Option<PictureFault>, Duration)> {
        self.first_position.get_or_insert(picture.position);
        picture.decoded_at = self.origin.checked_add(picture.position)?;
        let (alarm, since) = self.check.inspect(picture)?;
        Some((alarm, since.saturating_duration_since(self.origin)))
    }

    /// What the picture looks like and since when, though perhaps not for long enough to be a fault.
    pub fn doubt(&self) -> Option<(PictureFault, Duration)> {
        self.check.doubt().map(|doubt| (doubt.fault, doubt.since.saturating_duration_since(self.origin)))
    }

    /// What the picture has looked like from the first frame on. It is a fault even if the recording is too short for
    /// the alarm, unless nothing has moved in it.
    pub fn fault_throughout(&self) -> Option<(PictureFault, Duration)> {
        self.doubt().filter(|(fault, since)| *fault != PictureFault::Frozen && Some(*since) <= self.first_position)
    }
}
