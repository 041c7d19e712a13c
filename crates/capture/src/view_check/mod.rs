//! Notices a picture that still shows something, but is out of focus or is no longer the same view.

mod focus;
mod position;
#[cfg(test)]
mod tests;

use linewatch_core::camera::{LearntView, PictureFault};
use linewatch_core::config::camera::CaptureSpec;

pub(crate) use self::position::CHECKS_TO_NOTICE;
use self::position::Position;
use crate::levels::Levels;
use crate::picture::Picture;

/// The picture is judged at about this width, so that the limits hold at any resolution.
const WIDTH: usize = 320;

/// Watches one camera's frames.
pub(crate) struct ViewCheck {
    checks_focus: bool,
    position: Option<Position>,
    rows: Vec<u8>,
}

impl ViewCheck {
    pub fn new(spec: &CaptureSpec) -> Self {
        // Such a camera sees nothing but parts, so another product would look like another view.
        let position = spec.moved_alarm.filter(|_| !spec.frame_per_part).map(|_| Position::default());
        Self { checks_focus: spec.blurred_alarm.is_some(), position, rows: Vec::new() }
    }

    pub fn is_off(&self) -> bool {
        !self.checks_focus && self.position.is_none()
    }

    /// Goes on from the view that an earlier check learnt. One that is damaged is ignored.
    pub fn restore(&mut self, view: LearntView) {
        if let Some((position, restored)) = self.position.as_mut().zip(Position::restored(view)) {
            *position = restored;
        }
    }

    pub fn take_changed_view(&mut self) -> Option<LearntView> {
        self.position.as_mut()?.take_changed_view()
    }

    /// It must be called at even intervals, and not for a picture that is black or covered.
    pub fn inspect(&mut self, picture: &Picture) -> Option<PictureFault> {
        if self.is_off() {
            return None;
        }
        let frame = picture.frame();
        self.rows.clear();
        let row_bytes = picture.copy_rows(0, (frame.width as usize / WIDTH).max(1), &mut self.rows).ok()?;
        let levels = Levels::of(&self.rows, row_bytes, frame.format, WIDTH);
        self.judge(&levels)
    }

    fn judge(&mut self, levels: &Levels) -> Option<PictureFault> {
        if self.checks_focus && focus::is_blurred(levels) {
            return Some(PictureFault::Blurred);
        }
        self.position.as_mut()?.has_moved(levels).then_some(PictureFault::Moved)
    }
}
