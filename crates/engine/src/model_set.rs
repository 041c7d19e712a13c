//! A node's models together.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use linewatch_core::config::Models;
use linewatch_core::config::model::ModelConfig;
use linewatch_core::detector::{DetectError, GpuContext, Output, Task, Thresholds};
use linewatch_core::frame::{Frame, Pixels};
use linewatch_cuda::{Gpu, Thumbnailer};
use linewatch_model::thumbnail;

use crate::error::EngineError;
use crate::loaded::{LoadedModel, LoadedModels};
use crate::open::{Engine, open};
use crate::plan::{self, Analysis, Input, PartOutputs, Plan, Runner};
use crate::still::{Stillness, Thumbnail};

struct RunningModel {
    engine: Engine,
    /// As configured. A detector's engine runs with a lower score, since the tracker uses weak boxes too.
    thresholds: Thresholds,
}

/// Models that are ready to run, by the names of their tables.
#[derive(Default)]
pub struct ModelSet {
    models: BTreeMap<String, RunningModel>,
    unclassified: u64,
    passes: u64,
    /// What the models that were replaced had counted.
    earlier_non_finite: u64,
    /// For frames on the GPU. It is opened with the models, since compiling it would hold up every camera.
    thumbnailer: Option<Thumbnailer>,
}

impl ModelSet {
    /// Starts every model.
    pub fn open(models: &Models, cache_dir: &Path) -> Result<Self, EngineError> {
        let mut set = Self::default();
        for (name, config) in models {
            let score = match config.task() {
                Task::Detection => linewatch_scene::candidate_score(config.score),
                Task::Classification | Task::Anomaly => config.score,
            };
            let engine = open(&ModelConfig { score, ..config.clone() }, cache_dir)?;
            set.insert(name, engine, config.thresholds());
        }
        if set.gpu_context().is_some() {
            let opened = Gpu::open(None).and_then(|gpu| Thumbnailer::open(&gpu, cache_dir));
            set.thumbnailer =
                opened.inspect_err(|error| tracing::warn!("`skip_still` will skip nothing: {error}")).ok();
        }
        Ok(set)
    }

    pub(crate) fn insert(&mut self, name: &str, engine: Engine, thresholds: Thresholds) {
        self.models.insert(name.into(), RunningModel { engine, thresholds });
    }

    /// Describes the models.
    pub fn loaded(&self) -> LoadedModels {
        self.models.iter().map(|(name, model)| (name.clone(), LoadedModel::of(&model.engine))).collect()
    }

    /// Frames may stay on the GPU only if every engine reads them there.
    pub fn gpu_context(&self) -> Option<GpuContext> {
        self.engines().map(|engine| engine.detector.gpu_context()).reduce(|all, own| all.and(own))?
    }

    /// The most frames that any of the engines takes in one pass.
    pub fn max_batch(&self) -> usize {
        self.engines().map(|engine| engine.detector.max_batch()).max().unwrap_or(1)
    }

    /// The candidates so far whose score or box was not a finite number.
    pub fn non_finite(&self) -> u64 {
        self.earlier_non_finite + self.engines().map(|engine| engine.detector.non_finite_candidates()).sum::<u64>()
    }

    /// The objects that were past the limit of their frame.
    pub fn unclassified(&self) -> u64 {
        self.unclassified
    }

    /// The passes of cameras' own models so far: one for a frame, or more in tiles. Crops are not counted.
    pub fn passes(&self) -> u64 {
        self.passes
    }

    /// Takes the models of `fresh` in the place of all but those in `kept`, and gives back the old ones.
    pub fn replace(&mut self, mut fresh: Self, kept: &[String]) -> Self {
        fresh.models.extend(kept.iter().filter_map(|name| self.models.remove_entry(name)));
        std::mem::swap(&mut self.models, &mut fresh.models);
        self.earlier_non_finite += fresh.non_finite();
        fresh
    }

    /// Takes each frame through its camera's plan. Frames that share a model share its passes, and so do crops.
    pub fn analyse(&mut self, frames: &[(Frame<'_>, &Plan)]) -> Result<Vec<Analysis>, DetectError> {
        let analyses = plan::analyse(self, frames)?;
        self.unclassified += analyses.iter().map(|analysis| analysis.unclassified as u64).sum::<u64>();
        self.passes += frames.iter().map(|(frame, plan)| plan.passes(frame) as u64).sum::<u64>();
        Ok(analyses)
    }

    /// [`Self::analyse`] for a single frame.
    pub fn analyse_one(&mut self, frame: Frame<'_>, plan: &Plan) -> Result<Analysis, DetectError> {
        Ok(self.analyse(&[(frame, plan)])?.pop().unwrap_or_default())
    }

    /// The same, unless nothing has moved since the last frame that was analysed.
    pub fn analyse_unless_still(
        &mut self,
        frame: Frame<'_>,
        plan: &Plan,
        stillness: &mut Stillness,
    ) -> Result<Analysis, DetectError> {
        match stillness.repeat(self.thumbnail(frame, plan)?) {
            Some(repeated) => Ok(repeated),
            None => self.analyse_one(frame, plan).inspect(|analysis| stillness.remember(analysis)),
        }
    }

    /// What the plan's model sees of the frame, in small. It is made where the frame lies.
    pub fn thumbnail(&mut self, frame: Frame<'_>, plan: &Plan) -> Result<Thumbnail, DetectError> {
        let parts = plan.parts(&frame)?;
        let mut cells = Vec::new();
        // Tiles show all that the whole does, and smaller things too.
        for part in &parts[usize::from(parts.len() > 1)..] {
            cells.extend(match (part.frame.pixels, &mut self.thumbnailer) {
                (Pixels::Host(_), _) => thumbnail::on_cpu(&part.frame)?,
                (Pixels::Device(_), Some(thumbnailer)) => thumbnailer.make(&part.frame)?,
                // It is like no other.
                (Pixels::Device(_), None) => vec![f32::NAN],
            });
        }
        Ok(Thumbnail { frame_size: frame.upright_size(), cells, score: self.thresholds(&plan.model).score })
    }

    /// Says that there is power and time to spare for the next few seconds.
    pub fn allow_tuning(&mut self) {
        self.models.values_mut().for_each(|model| model.engine.detector.allow_tuning());
    }

    /// Takes a frame in tiles on by at most this many passes, and gives its analysis after the last. Other frames can
    /// be analysed between two calls, but the models must stay the same.
    pub fn advance(
        &mut self,
        frame: Frame<'_>,
        plan: &Plan,
        done: &mut PartOutputs,
        passes: usize,
    ) -> Result<Option<Analysis>, DetectError> {
        let earlier = done.len();
        let analysis = plan::advance(self, (frame, plan), done, passes)?;
        let reached = if analysis.is_some() { plan.passes(&frame) } else { done.len() };
        self.passes += reached.saturating_sub(earlier) as u64;
        self.unclassified += analysis.as_ref().map_or(0, |analysis| analysis.unclassified as u64);
        Ok(analysis)
    }

    /// Takes a frame through a plan as it would go once these models had taken over from their namesakes in `serving`.
    pub fn analyse_beside(
        &mut self,
        serving: &Mutex<Self>,
        frame: Frame<'_>,
        plan: &Plan,
    ) -> Result<Analysis, DetectError> {
        Ok(plan::analyse(&mut Beside { fresh: self, serving }, &[(frame, plan)])?.pop().unwrap_or_default())
    }

    fn engines(&self) -> impl Iterator<Item = &Engine> {
        self.models.values().map(|model| &model.engine)
    }
}

impl Runner for ModelSet {
    fn run(&mut self, inputs: &[Input<'_>]) -> Result<Vec<Option<Output>>, DetectError> {
        let mut outputs = vec![None; inputs.len()];
        for (name, RunningModel { engine, .. }) in &mut self.models {
            let is_own = |input: &&Input<'_>| input.model == name;
            let frames: Vec<_> = inputs.iter().filter(is_own).map(|input| input.frame).collect();
            if frames.is_empty() {
                continue;
            }
            let places = inputs.iter().zip(&mut outputs).filter(|(input, _)| is_own(input));
            for ((_, place), output) in places.zip(engine.detector.infer(&frames)?) {
                *place = Some(output);
            }
        }
        Ok(outputs)
    }

    fn thresholds(&self, model: &str) -> Thresholds {
        self.models.get(model).map(|model| model.thresholds).unwrap_or_default()
    }
}

/// The serving models are locked for one pass at a time.
struct Beside<'a> {
    fresh: &'a mut ModelSet,
    serving: &'a Mutex<ModelSet>,
}

impl Runner for Beside<'_> {
    /// Each step of one plan has one model.
    fn run(&mut self, inputs: &[Input<'_>]) -> Result<Vec<Option<Output>>, DetectError> {
        if inputs.iter().all(|input| self.fresh.models.contains_key(input.model)) {
            return self.fresh.run(inputs);
        }
        let mut outputs = Vec::new();
        for input in inputs.chunks(1) {
            outputs.extend(self.serving.lock().unwrap_or_else(PoisonError::into_inner).run(input)?);
            // A camera's frame that waits for the lock goes before the next tile or crop.
            std::thread::yield_now();
        }
        Ok(outputs)
    }

    fn thresholds(&self, model: &str) -> Thresholds {
        if self.fresh.models.contains_key(model) {
            return self.fresh.thresholds(model);
        }
        self.serving.lock().unwrap_or_else(PoisonError::into_inner).thresholds(model)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scripted::{Scripted, model_set};

    fn with_non_finite(count: u64) -> Scripted {
        let mut engine = Scripted::new(|_| Output::Objects(Vec::new()));
        engine.non_finite = count;
        engine
    }

    #[test]
    fn the_count_of_non_finite_candidates_outlasts_a_change_of_model() {
        let mut serving = model_set([("kept", with_non_finite(1)), ("changed", with_non_finite(10))]);
        serving.replace(model_set([("changed", with_non_finite(100))]), &["kept".into()]);
        assert_eq!(serving.non_finite(), 111);
    }
}
