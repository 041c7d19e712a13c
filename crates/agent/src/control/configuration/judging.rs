//! Judges a new model by its results before it takes over. The old one serves meanwhile, so a refusal costs nothing.

use std::time::Duration;

use linewatch_core::comparison::Comparison;
use linewatch_worker::protocol::Compared;

use crate::control::context::Context;
use crate::control::vision::{Comparer, Vision};
use crate::error::ComparisonError;

/// The share of the live frames that the new model sees.
const SHARE: f64 = 0.25;
/// It ends once either model has found this many objects, and both have seen this many live frames.
const ENOUGH_OBJECTS: u64 = 20;
const ENOUGH_LIVE_FRAMES: u64 = 2;
/// How long live frames get to bring those, after the kept ones.
const PATIENCE: Duration = Duration::from_secs(20);
/// It is judged by what there is after this long, as when the budget leaves it nothing.
const LONGEST: Duration = Duration::from_secs(120);

pub struct Judging {
    comparer: Comparer,
    began: Duration,
    kept_frames_done_at: Option<Duration>,
}

impl Judging {
    /// The worker holds the new models under the request `staging`.
    pub fn begin(cx: &mut Context, vision: &Vision, mut comparer: Comparer, staging: u64) -> Self {
        comparer.start(cx, vision, staging, SHARE);
        Self { comparer, began: cx.now.at, kept_frames_done_at: None }
    }

    pub fn handle(&mut self, cx: &mut Context, vision: &mut Vision, what: Compared) {
        self.comparer.handle(cx, vision, what);
        if self.comparer.has_done_kept_frames {
            self.kept_frames_done_at.get_or_insert(cx.now.at);
        }
    }

    pub fn is_over(&self, now: Duration, vision: &Vision) -> bool {
        let Comparer { comparison, failure, .. } = &self.comparer;
        let objects = comparison.objects();
        let live_frames: u64 = comparison.cameras.values().map(|camera| camera.live_frames).sum();
        let is_enough = objects.old.max(objects.new) >= ENOUGH_OBJECTS && live_frames >= ENOUGH_LIVE_FRAMES;
        let can_go_on = || comparison.cameras.keys().any(|name| vision.cameras.get(name).is_ok_and(|it| !it.paused));
        failure.is_some()
            || now >= self.began + LONGEST
            || self.kept_frames_done_at.is_some_and(|at| is_enough || now >= at + PATIENCE || !can_go_on())
    }

    /// What the reply is to say of the comparison, unless the model is refused.
    pub fn finish(self, cx: &mut Context, vision: &Vision) -> Result<String, ComparisonError> {
        let comparison = &self.comparer.comparison;
        let fault = self.comparer.fault(vision);
        let result = match fault.clone() {
            Some(fault) => Err(ComparisonError::Differs { fault, summary: comparison.to_string() }),
            None if comparison.objects().old == 0 => {
                without_evidence(vision, comparison, "the old model has found nothing since the vision worker started")
            }
            None => Ok(comparison.to_string()),
        };
        self.comparer.finish(cx, fault, if result.is_ok() { "it passed its trial" } else { "it was refused" });
        result
    }
}

/// A blind model would pass unseen. So that is allowed only where no camera concerned has ever counted anything.
pub fn without_evidence(
    vision: &Vision,
    comparison: &Comparison,
    why: &'static str,
) -> Result<String, ComparisonError> {
    if vision.totals.keys().any(|counter| comparison.cameras.contains_key(&counter.camera)) {
        return Err(ComparisonError::NoEvidence(why));
    }
    Ok(format!("its results were not compared, since {why}"))
}
