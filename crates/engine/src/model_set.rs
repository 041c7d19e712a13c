//! A node's models together: each camera's detector, and then its classifier on the crops.

use std::collections::BTreeMap;
use std::path::Path;

use linewatch_core::config::Models;
use linewatch_core::config::camera::Stages;
use linewatch_core::config::model::{Family, ModelConfig};
use linewatch_core::config::rules::admits;
use linewatch_core::detection::{Detection, Verdict};
use linewatch_core::detector::{DetectError, GpuContext};
use linewatch_core::frame::Frame;

use crate::{Engine, EngineError, LoadedModel, LoadedModels};

/// The most objects of one frame that are classified, best score first.
const MAX_CROPS: usize = 64;

struct Member {
    engine: Engine,
    /// The lowest score that the user wants to see. A detector also reports weaker boxes, for the tracker.
    score: f32,
}

/// Models that are ready to run, by the names of their tables.
#[derive(Default)]
pub struct ModelSet {
    members: BTreeMap<String, Member>,
    unclassified: u64,
    /// What the models that have retired had counted.
    earlier_non_finite: u64,
}

impl ModelSet {
    /// Starts every model.
    pub fn open(models: &Models, cache_dir: &Path) -> Result<Self, EngineError> {
        let open = |(name, config): (&String, &ModelConfig)| {
            let is_classifier = config.family == Some(Family::Classifier);
            let score = if is_classifier { config.score } else { linewatch_scene::candidate_score(config.score) };
            let engine = super::open(&ModelConfig { score, ..config.clone() }, cache_dir)?;
            Ok((name.clone(), Member { engine, score: config.score }))
        };
        Ok(Self { members: models.iter().map(open).collect::<Result<_, EngineError>>()?, ..Self::default() })
    }

    /// Describes the models.
    pub fn loaded(&self) -> LoadedModels {
        self.members.iter().map(|(name, member)| (name.clone(), LoadedModel::of(&member.engine))).collect()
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

    /// Takes the models of `fresh` in the place of all but those in `kept`, and gives back the old ones.
    pub fn renew(&mut self, mut fresh: Self, kept: &[String]) -> Self {
        fresh.members.extend(kept.iter().filter_map(|name| self.members.remove_entry(name)));
        std::mem::swap(&mut self.members, &mut fresh.members);
        self.earlier_non_finite += fresh.non_finite();
        fresh
    }

    /// Finds and judges the objects in each frame. Frames that share a model share its passes, and so do crops.
    pub fn analyse(&mut self, frames: &[(Frame<'_>, &Stages)]) -> Result<Vec<Vec<Detection>>, DetectError> {
        let mut results = vec![Vec::new(); frames.len()];
        // For each crop: its classifier, its frame and its object.
        let mut wanted = Vec::new();
        for (name, Member { engine, score }) in &mut self.members {
            let own = || frames.iter().enumerate().filter(|(_, (_, stages))| stages.detector == *name);
            let found = engine.detector.detect(&own().map(|(_, (frame, _))| *frame).collect::<Vec<_>>())?;
            for ((index, (frame, stages)), found) in own().zip(found) {
                if let Some(classifier) = &stages.classifier {
                    let is_judged = |one: &Detection| one.score >= *score && admits(&stages.classify, &one.label);
                    let mut judged = found.iter().enumerate().filter(|(_, one)| is_judged(one));
                    let crop =
                        |(object, one): (usize, &Detection)| Some((classifier, index, object, frame.crop(one.bounds)?));
                    wanted.extend(judged.by_ref().take(MAX_CROPS).filter_map(crop));
                    self.unclassified += judged.count() as u64;
                }
                results[index] = found;
            }
        }
        for (name, Member { engine, .. }) in &mut self.members {
            let own = || wanted.iter().filter(|(classifier, ..)| *classifier == name);
            let answers = engine.detector.detect(&own().map(|(.., crop)| *crop).collect::<Vec<_>>())?;
            for (&(_, frame, object, _), answer) in own().zip(answers) {
                let verdict = |Detection { label, score, .. }| Verdict { label, score };
                results[frame][object].verdict = answer.into_iter().next().map(verdict);
            }
        }
        Ok(results)
    }

    fn engines(&self) -> impl Iterator<Item = &Engine> {
        self.members.values().map(|member| &member.engine)
    }
}

#[cfg(test)]
mod tests {
    use linewatch_core::detector::Detector;

    use super::*;

    /// It has met this many candidates that were not finite.
    struct Overflowing(u64);

    impl Detector for Overflowing {
        fn detect(&mut self, frames: &[Frame<'_>]) -> Result<Vec<Vec<Detection>>, DetectError> {
            Ok(vec![Vec::new(); frames.len()])
        }

        fn max_batch(&self) -> usize {
            1
        }

        fn non_finite_candidates(&self) -> u64 {
            self.0
        }
    }

    fn model_set(counts: &[(&str, u64)]) -> ModelSet {
        let member = |&(name, count): &(&str, u64)| {
            let (labels, description, fallback, digest) = Default::default();
            let engine = Engine {
                detector: Box::new(Overflowing(count)),
                labels,
                kind: crate::EngineKind::Cpu,
                description,
                fallback,
                digest,
            };
            (name.to_owned(), Member { engine, score: 0.0 })
        };
        ModelSet { members: counts.iter().map(member).collect(), ..ModelSet::default() }
    }

    #[test]
    fn the_count_of_non_finite_candidates_outlasts_a_change_of_model() {
        let mut serving = model_set(&[("kept", 1), ("changed", 10)]);
        serving.renew(model_set(&[("changed", 100)]), &["kept".into()]);
        assert_eq!(serving.non_finite(), 111);
    }
}
