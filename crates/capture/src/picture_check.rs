//! Notices a picture that keeps arriving but cannot be counted in, and raises its alarm.

use std::time::{Duration, Instant};

use linewatch_core::camera::PictureFault;
use linewatch_core::config::camera::{CaptureSpec, Source};
use linewatch_core::frame::{Frame, PixelFormat};

use crate::freshness::{RepeatCheck, StallCheck};
use crate::levels::Levels;
use crate::picture::{Picture, PictureDoubt};
use crate::view_check::{CHECKS_TO_NOTICE, ViewCheck};

/// A few rows are read this often, which is all that ever leaves the GPU unasked.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);
/// About this many rows are read, and each is averaged into about this many cells.
const GRID: usize = 64;
/// Neighbouring cells that differ by more than this many levels are an edge, not sensor noise.
const EDGE_LEVELS: u8 = 10;
/// A picture with no more edges than this has no detail. It allows for a hot pixel.
const MAX_BLANK_EDGES: usize = 4;
/// A picture without detail is black, rather than covered, below this level.
const BLACK_LEVEL: usize = 40;

/// Watches one camera's frames.
pub(crate) struct PictureCheck {
    blank_alarm: Option<Duration>,
    frozen_alarm: Option<Duration>,
    blurred_alarm: Option<Duration>,
    moved_alarm: Option<Duration>,
    pub view: ViewCheck,
    /// A file may be generated, and a user's pipeline may hold any codec.
    is_a_camera: bool,
    frame_per_part: bool,
    has_steady_rate: bool,
    /// Whether every frame carries its own sensor noise, so that not even a still scene repeats exactly.
    has_noise: bool,
    checked: Option<Instant>,
    /// The check before the last one that saw a new picture. A freeze began after it.
    changed_after: Option<Instant>,
    /// The value of `changed_after` when the present fault was first seen.
    sound_at: Option<Instant>,
    is_frozen: bool,
    rows: Vec<u8>,
    earlier_rows: Vec<u8>,
    /// The rows of the frames that were checked alone, the newest first.
    last_two_frames: [Vec<u8>; 2],
    repeat_check: RepeatCheck,
    stall_check: StallCheck,
    /// The frame that was last checked alone contradicts `pending_fault`, so the next check does not wait.
    may_be_back: bool,
    /// What has looked wrong at every check since this moment.
    pending_fault: Option<(PictureFault, Instant)>,
    alarm: Option<PictureFault>,
}

impl PictureCheck {
    pub fn new(spec: &CaptureSpec) -> Self {
        Self {
            blank_alarm: spec.blank_alarm,
            frozen_alarm: spec.frozen_alarm,
            blurred_alarm: spec.blurred_alarm,
            moved_alarm: spec.moved_alarm,
            view: ViewCheck::new(spec),
            is_a_camera: !matches!(spec.source, Source::File(_) | Source::Pipeline(_)),
            frame_per_part: spec.frame_per_part,
            has_steady_rate: !spec.frame_per_part && !spec.unpaced,
            has_noise: false,
            checked: None,
            changed_after: None,
            sound_at: None,
            is_frozen: false,
            rows: Vec::new(),
            earlier_rows: Vec::new(),
            last_two_frames: Default::default(),
            repeat_check: RepeatCheck::default(),
            stall_check: StallCheck::default(),
            may_be_back: false,
            pending_fault: None,
            alarm: None,
        }
    }

    /// Takes the element that decodes the stream, if it is not raw.
    pub fn set_decoder(&mut self, decoder: Option<&str>) {
        self.has_noise = self.is_a_camera && decoder.is_none_or(|name| name.contains("jpeg"));
    }

    /// What the last check made of the picture.
    pub fn doubt(&self) -> Option<PictureDoubt> {
        self.pending_fault.map(|(fault, since)| PictureDoubt {
            since: self.sound_until(since),
            fault,
            is_frozen: self.is_frozen,
        })
    }

    /// Checks a frame that a part may be judged by, without an alarm's wait. Call it before [`Self::inspect`].
    pub fn inspect_alone(&mut self, picture: &mut Picture) {
        picture.is_stale = self.has_steady_rate && self.stall_check.is_held_up(picture.captured_at());
        if self.blank_alarm.is_none() && self.frozen_alarm.is_none() {
            return;
        }
        let Frame { height, format, .. } = picture.frame();
        let [rows, earlier_rows] = &mut self.last_two_frames;
        std::mem::swap(rows, earlier_rows);
        rows.clear();
        let Ok(row_bytes) = picture.copy_rows(0, (height as usize / GRID).max(1), rows) else { return };
        let is_new = rows != earlier_rows;
        picture.fault = self.blank_alarm.and_then(|_| blank_fault(rows, row_bytes, format));
        // Black can be clipped until no noise is left.
        let can_freeze = self.has_noise && self.frozen_alarm.is_some() && picture.fault.is_none();
        if can_freeze && self.repeat_check.is_frozen(is_new) {
            // A stream may repeat a frame and go on, but no other frame of this part will come.
            if self.frame_per_part {
                picture.fault = Some(PictureFault::Frozen);
            } else {
                picture.is_stale = true;
            }
        }
        let is_of_the_view = |fault| matches!(fault, PictureFault::Blurred | PictureFault::Moved);
        self.may_be_back =
            self.pending_fault.is_some_and(|(fault, _)| !is_of_the_view(fault)) && is_new && picture.fault.is_none();
    }

    /// Gives the alarm and since when it holds, if this frame changes it.
    pub fn inspect(&mut self, picture: &Picture) -> Option<(Option<PictureFault>, Instant)> {
        let now = picture.decoded_at();
        let is_off = self.blank_alarm.is_none() && self.frozen_alarm.is_none() && self.view.is_off();
        let is_urgent = std::mem::take(&mut self.may_be_back);
        if is_off || !is_urgent && self.checked.is_some_and(|checked| now < checked + CHECK_INTERVAL) {
            return None;
        }
        let checked_before = self.checked.replace(now);
        let frame = picture.frame();
        std::mem::swap(&mut self.rows, &mut self.earlier_rows);
        self.rows.clear();
        let row_bytes = picture.copy_rows(0, (frame.height as usize / GRID).max(1), &mut self.rows).ok()?;
        if self.rows != self.earlier_rows {
            self.changed_after = checked_before;
        }
        let seen = self.classify(picture, row_bytes);
        // Black can be clipped until no noise is left, and a picture that never changed may be meant to be still.
        self.is_frozen = seen == Some(PictureFault::Frozen)
            && self.has_noise
            && !self.frame_per_part
            && self.changed_after.is_some()
            && blank_fault(&self.rows, row_bytes, frame.format).is_none();
        self.advance(seen, now)
    }

    fn classify(&mut self, picture: &Picture, row_bytes: usize) -> Option<PictureFault> {
        let blank = self.blank_alarm.and_then(|_| blank_fault(&self.rows, row_bytes, picture.frame().format));
        let frozen = self.frozen_alarm.filter(|_| self.rows == self.earlier_rows).map(|_| PictureFault::Frozen);
        blank.or_else(|| self.view.inspect(picture)).or(frozen)
    }

    fn delay_of(&self, fault: PictureFault) -> Option<Duration> {
        match fault {
            PictureFault::Frozen => self.frozen_alarm,
            PictureFault::Black | PictureFault::Covered => self.blank_alarm,
            PictureFault::Blurred => self.blurred_alarm,
            PictureFault::Moved => self.moved_alarm,
        }
    }

    fn advance(&mut self, seen: Option<PictureFault>, now: Instant) -> Option<(Option<PictureFault>, Instant)> {
        // Dusk turns covered into black and back, and fog turns blurred into covered; it is one fault.
        let is_frozen = |fault| fault == PictureFault::Frozen;
        let continued = self.pending_fault.filter(|(earlier, _)| seen.map(is_frozen) == Some(is_frozen(*earlier)));
        let since = continued.map_or(now, |(_, since)| since);
        if continued.is_none() {
            let checks_late = if seen == Some(PictureFault::Moved) { CHECKS_TO_NOTICE } else { 0 };
            self.sound_at = self.changed_after.and_then(|at| at.checked_sub(CHECK_INTERVAL * u32::from(checks_late)));
        }
        self.pending_fault = seen.map(|fault| (fault, since));
        let alarm = seen.and_then(|fault| self.alarm.or((now >= since + self.delay_of(fault)?).then_some(fault)));
        let began = if alarm.is_some() { self.sound_until(since) } else { since };
        (std::mem::replace(&mut self.alarm, alarm) != alarm).then_some((alarm, began))
    }

    /// A fault is first seen at `seen_at`, which is one or two checks after its first frame.
    fn sound_until(&self, seen_at: Instant) -> Instant {
        self.sound_at.map_or(seen_at, |sound_at| sound_at.min(seen_at))
    }
}

/// Whether the sampled rows lack all detail.
fn blank_fault(rows: &[u8], row_bytes: usize, format: PixelFormat) -> Option<PictureFault> {
    let Levels { cells, columns } = Levels::of(rows, row_bytes, format, GRID);
    let is_edge = |(a, b): &(&u8, &u8)| a.abs_diff(**b) > EDGE_LEVELS;
    let across = cells.chunks_exact(columns).flat_map(|row| row.iter().zip(&row[1..]));
    let down = cells.iter().zip(&cells[columns..]);
    if across.chain(down).filter(is_edge).nth(MAX_BLANK_EDGES).is_some() {
        return None;
    }
    let mean = cells.iter().map(|cell| usize::from(*cell)).sum::<usize>() / cells.len();
    Some(if mean < BLACK_LEVEL { PictureFault::Black } else { PictureFault::Covered })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault_of(width: usize, rows: usize, mut level: impl FnMut(usize, usize) -> u8) -> Option<PictureFault> {
        let bytes: Vec<u8> = (0..width * rows).map(|index| level(index % width, index / width)).collect();
        blank_fault(&bytes, width, PixelFormat::Gray)
    }

    #[test]
    fn noise_a_gradient_and_a_printed_clock_are_no_detail_but_one_small_part_is() {
        let mut random = fastrand::Rng::with_seed(1);
        let clock = |x: usize, y: usize| y < 5 && x < 300 && x % 40 < 20;
        assert_eq!(
            fault_of(1280, 64, |x, y| if clock(x, y) { 235 } else { random.u8(10..26) }),
            Some(PictureFault::Black)
        );
        assert_eq!(fault_of(1280, 64, |x, y| (60 + x / 16 + y) as u8), Some(PictureFault::Covered));
        let part = |x, y| (600..640).contains(&x) && (30..33).contains(&y);
        assert_eq!(fault_of(1280, 64, |x, y| if part(x, y) { 120 } else { 16 }), None);
    }

    #[test]
    fn a_picture_of_any_size_can_be_judged() {
        for (width, rows) in [(1, 1), (1, 127), (8192, 1), (63, 7), (129, 9)] {
            assert_eq!(fault_of(width, rows, |_, _| 0), Some(PictureFault::Black));
        }
    }

    #[test]
    fn an_alarm_needs_an_unbroken_spell_is_dated_from_its_start_and_clears_at_once() {
        use PictureFault::{Black, Covered};
        let spec = CaptureSpec { blank_alarm: Some(Duration::from_secs(2)), ..CaptureSpec::new(Source::Conveyor) };
        let mut check = PictureCheck::new(&spec);
        let start = Instant::now();
        let at = |second| start + Duration::from_secs(second);
        let seen = [Some(Black), None, Some(Covered), Some(Black), Some(Black), Some(Covered), None];
        let changes: Vec<_> = (0..).zip(seen).filter_map(|(second, seen)| check.advance(seen, at(second))).collect();
        assert_eq!(changes, [(Some(Black), at(2)), (None, at(6))]);
    }
}
