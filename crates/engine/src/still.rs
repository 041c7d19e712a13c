//! Spares a camera the inference while nothing in its picture moves.
//!
//! Each frame is compared with the last one that was analysed, not with the one before it, so that the change which
//! a slow object makes adds up until it shows.

use linewatch_core::anomaly::Anomaly;
use linewatch_core::detection::Detection;

use crate::plan::Analysis;

/// A cell whose mean has changed by this many of 255 levels, in any colour, has seen something move.
const MOVED: f32 = 8.0;
/// A result is repeated only once this many more frames have confirmed it, so that no flicker is made to last.
const CONFIRMATIONS: u32 = 2;
/// The most frames in a row that go without a full pass.
const MAX_REPEATS: u32 = 49;

/// A frame in small.
#[derive(Debug, Clone, Default)]
pub struct Thumbnail {
    pub(crate) frame_size: (u32, u32),
    /// The cells of the frame's region, or of each of its tiles.
    pub(crate) cells: Vec<f32>,
    /// The score from which an object counts.
    pub(crate) score: f32,
}

impl Thumbnail {
    fn is_like(&self, other: &Self) -> bool {
        self.frame_size == other.frame_size
            && self.cells.len() == other.cells.len()
            && self.cells.iter().zip(&other.cells).all(|(own, other)| (own - other).abs() < MOVED)
    }
}

/// What a camera with `skip_still` remembers. It must be made anew when the camera's plan or models change.
#[derive(Debug, Default)]
pub struct Stillness {
    /// The last frame that was analysed, and its result.
    reference: Thumbnail,
    analysis: Analysis,
    confirmations: u32,
    repeats: u32,
    /// The frame that is being analysed.
    pending: Thumbnail,
}

impl Stillness {
    /// The last result, if it holds for this frame too. Otherwise analyse the frame, and call [`Self::remember`].
    pub fn repeat(&mut self, frame: Thumbnail) -> Option<Analysis> {
        if self.confirmations >= CONFIRMATIONS && self.repeats < MAX_REPEATS && frame.is_like(&self.reference) {
            self.repeats += 1;
            return Some(Analysis { is_repeated: true, ..self.analysis.clone() });
        }
        self.pending = frame;
        None
    }

    /// Takes the result of the frame that [`Self::repeat`] declined last.
    pub fn remember(&mut self, analysis: &Analysis) {
        let frame = std::mem::take(&mut self.pending);
        let is_same =
            frame.is_like(&self.reference) && summary(analysis, frame.score) == summary(&self.analysis, frame.score);
        self.confirmations = if is_same { self.confirmations.saturating_add(1) } else { 0 };
        self.repeats = 0;
        self.reference = frame;
        self.analysis = analysis.clone();
    }
}

/// The labels and verdicts that rules would act on, and whether the whole picture passed.
fn summary(analysis: &Analysis, score: f32) -> (Vec<(&str, Option<&str>)>, bool) {
    fn words(object: &Detection) -> (&str, Option<&str>) {
        (&object.label, object.verdict.as_ref().map(|verdict| &*verdict.label))
    }
    let mut objects: Vec<_> = analysis.detections.iter().filter(|object| object.score >= score).map(words).collect();
    objects.sort_unstable();
    (objects, analysis.score.is_none_or(|score| Anomaly::new(score).ok))
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use linewatch_core::config::camera::Stages;
    use linewatch_core::detector::Output;
    use linewatch_core::frame::{Frame, PixelFormat};

    use super::*;
    use crate::Plan;
    use crate::scripted::{Scripted, model_set};

    const SIZE: (usize, usize) = (480, 270);

    /// Which of the frames are analysed. They are noisy, and show a square of 6 pixels where `place` says.
    fn analysed(frames: usize, engine: Scripted, place: impl Fn(usize) -> Option<usize>) -> Vec<usize> {
        let mut rng = fastrand::Rng::with_seed(2);
        let mut models = model_set([("default", engine)]);
        let stages =
            Stages { tiling: Default::default(), detector: "default".into(), classifier: None, classify: vec![] };
        let plan = Plan::new(&stages);
        let mut stillness = Stillness::default();
        let noise: Vec<u8> = (0..2 * SIZE.0 * SIZE.1).map(|_| rng.u8(94..107)).collect();
        let mut is_analysed = |number: &usize| {
            let mut pixels = noise[rng.usize(..SIZE.0 * SIZE.1)..][..SIZE.0 * SIZE.1].to_vec();
            for (left, y) in place(*number).into_iter().flat_map(|left| (100..106).map(move |y| (left, y))) {
                pixels[y * SIZE.0 + left..][..6].iter_mut().for_each(|pixel| *pixel += 40);
            }
            let frame = Frame::packed(PixelFormat::Gray, SIZE.0 as u32, SIZE.1 as u32, &pixels);
            !models.analyse_unless_still(frame, &plan, &mut stillness).unwrap().is_repeated
        };
        (0..frames).filter(&mut is_analysed).collect()
    }

    fn blind() -> Scripted {
        Scripted::new(|_| Output::Objects(Vec::new()))
    }

    #[test]
    fn a_still_noisy_scene_gets_a_full_pass_only_now_and_then() {
        assert_eq!(analysed(110, blind(), |_| Some(50)), [0, 1, 2, 52, 102]);
    }

    #[test]
    fn a_small_faint_object_is_seen_as_it_appears_and_a_slow_one_before_it_has_moved_its_length() {
        assert_eq!(analysed(15, blind(), |frame| (frame >= 10).then_some(203)), [0, 1, 2, 10, 11, 12]);
        let seen = analysed(80, blind(), |frame| Some(200 + frame / 8));
        assert!(seen.windows(2).all(|pair| pair[1] - pair[0] <= 3 * 8) && seen[seen.len() - 1] > 55, "{seen:?}");
    }

    /// Answers for a frame in which something is seen, and for one in which it is not, in turn.
    fn flickering(answer: fn(bool, &Frame<'_>) -> Output) -> Scripted {
        let calls = AtomicUsize::new(0);
        Scripted::new(move |frame| answer(calls.fetch_add(1, Ordering::Relaxed).is_multiple_of(2), frame))
    }

    #[test]
    fn a_result_that_flickers_is_never_repeated() {
        let objects = flickering(|is_seen, frame| {
            Output::Objects(Vec::from_iter(is_seen.then(|| Detection::new("part", 0.6, frame.bounds()))))
        });
        let score_without_a_map =
            flickering(|is_seen, _| Output::Anomaly(Anomaly::new(if is_seen { 0.51 } else { 0.49 }), None));
        for engine in [objects, score_without_a_map] {
            assert_eq!(analysed(8, engine, |_| None).len(), 8);
        }
    }
}
