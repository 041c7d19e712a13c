//! Which models a node runs, and which of them each camera uses.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::model::{Family, ModelConfig};
use super::{Config, Problems, inspection, rules};
use crate::detection::Verdict;
use crate::detector::Task;
use crate::shape::ShapeKind;

/// The name that `[model]` goes by among the `[models.NAME]` tables.
pub const DEFAULT_MODEL: &str = "default";
/// The most `[models.NAME]` tables.
pub const MAX_MODELS: usize = 16;
const MAX_NAME_BYTES: usize = 64;

/// Models by the names of their tables.
pub type Models = BTreeMap<String, ModelConfig>;

impl Family {
    /// What models of this family are for.
    pub fn task(self) -> Task {
        match self {
            Self::Classifier => Task::Classification,
            Self::Anomaly => Task::Anomaly,
            _ => Task::Detection,
        }
    }
}

impl ModelConfig {
    /// The key, if any, that has a URL in place of a file. Files are named in messages and in health, where a URL's
    /// login or token must not go.
    pub fn key_with_a_url(&self) -> Option<&'static str> {
        let labels = if let Some(super::model::Labels::File(file)) = &self.labels { Some(file) } else { None };
        let mut files = [("path", &self.path)].into_iter().chain(labels.map(|file| ("labels", file)));
        files.find(|(_, file)| crate::redact::is_like_a_url(&file.to_string_lossy())).map(|(key, _)| key)
    }

    /// What the model is for. A family that is left to be worked out from the file counts as a detector's.
    pub fn task(&self) -> Task {
        self.family.map_or(Task::Detection, Family::task)
    }
}

impl Config {
    /// `[model]`, and each further model that a camera names. A detector's `score` is the lowest that any of its
    /// cameras asks for.
    pub fn models_in_use(&self) -> Models {
        let mut used = Models::from([(DEFAULT_MODEL.to_owned(), self.model.clone())]);
        for (name, model) in &self.models {
            if self.is_classifier(name) {
                used.insert(name.clone(), ModelConfig { family: Some(Family::Classifier), ..model.clone() });
            } else if self.cameras.iter().any(|camera| camera.model.as_ref() == Some(name)) {
                used.insert(name.clone(), model.clone());
            }
        }
        for camera in &self.cameras {
            if let Some(detector) = used.get_mut(camera.model.as_deref().unwrap_or(DEFAULT_MODEL)) {
                detector.score = camera.scores.values().copied().fold(detector.score, f32::min);
            }
        }
        used
    }

    /// The table with this name, to be changed.
    pub fn model_mut(&mut self, name: &str) -> Option<&mut ModelConfig> {
        if name == DEFAULT_MODEL { Some(&mut self.model) } else { self.models.get_mut(name) }
    }

    /// The table of a camera's detector.
    pub fn detector_of(&self, camera: &super::CameraConfig) -> &ModelConfig {
        camera.model.as_ref().and_then(|name| self.models.get(name)).unwrap_or(&self.model)
    }

    /// Reports each label or verdict that is not a class of its model. `classes_of` gives those by the model's name.
    pub fn check_labels<'a>(&self, classes_of: impl Fn(&str) -> Option<&'a [Arc<str>]>, problems: &mut Problems) {
        for (index, camera) in self.cameras.iter().enumerate() {
            let stages = camera.stages();
            let labels = classes_of(&stages.detector);
            let classes = stages.classifier.as_deref().and_then(&classes_of);
            let verdicts = classes.map(|classes| [classes, &[Verdict::UNSURE.into()]].concat());
            let needs_objects = camera.classifier.is_some() || !camera.zones.is_empty() || !camera.lines.is_empty();
            // Only an anomaly model has no classes.
            if needs_objects && labels.is_some_and(<[_]>::is_empty) {
                let message = "this camera's model is an anomaly model, which finds no objects for a zone, a line or a \
                               classifier. Give the camera a detector as `model`, and the anomaly model as `classifier`";
                problems.add(&format!("camera.{index}"), message);
                continue;
            }
            if let Some(labels) = labels {
                inspection::check_task(&format!("camera.{index}"), camera, labels.is_empty(), problems);
                if labels.is_empty() && !camera.inspections.is_empty() {
                    continue;
                }
            }
            let mut check = |key: String, names: &[String], classes| {
                rules::check_labels(&format!("camera.{index}.{key}"), names, classes, problems);
            };
            check("classify".into(), &camera.classify, labels);
            check("scores".into(), &camera.scores.keys().cloned().collect::<Vec<_>>(), labels);
            for (rule, names) in camera.rule_lists(|labels, _| labels) {
                check(format!("{rule}.labels"), names, labels);
            }
            for (rule, names) in camera.rule_lists(|_, verdicts| verdicts) {
                check(format!("{rule}.verdicts"), names, verdicts.as_deref());
            }
            for (prefix, table) in inspection::keyed_checks(camera) {
                for (key, names) in table.labels() {
                    check(format!("{prefix}{key}"), &names, labels);
                }
                check(format!("{prefix}verdicts"), &table.verdicts, verdicts.as_deref());
            }
        }
    }

    /// Reports each key point or limit that a camera's detector cannot serve. `shapes_of` tells by the model's name.
    pub fn check_shapes(&self, shapes_of: impl Fn(&str) -> Option<ShapeKind>, problems: &mut Problems) {
        for (index, camera) in self.cameras.iter().enumerate() {
            let Some(shapes) = shapes_of(&camera.stages().detector) else { continue };
            rules::check_shapes(&format!("camera.{index}"), &camera.zones, &camera.lines, shapes, problems);
            inspection::check_shapes(&format!("camera.{index}"), camera, shapes, problems);
        }
    }

    fn is_classifier(&self, name: &str) -> bool {
        self.cameras.iter().any(|camera| camera.classifier.as_deref() == Some(name))
    }

    pub(super) fn validate_models(&self, problems: &mut Problems) {
        if self.models.len() > MAX_MODELS {
            let message = format!("a node has at most {MAX_MODELS} further models, not {}", self.models.len());
            return problems.add("models", message);
        }
        // A name becomes part of a folder's.
        let is_plain = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "-_ ".contains(c));
        for name in self.models.keys() {
            if name == DEFAULT_MODEL {
                problems.add("models", format!("the name {DEFAULT_MODEL:?} stands for [model]"));
            } else if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !is_plain(name) {
                let rule = format!("has 1 to {MAX_NAME_BYTES} letters, digits, spaces, hyphens and underscores");
                problems.add("models", format!("a model's name {rule}, unlike {name:?}"));
            }
        }
        let further = self.models.iter().map(|(name, model)| (format!("models.{name}"), model));
        for (table, model) in further.chain([("model".into(), &self.model)]) {
            if let Some(key) = model.key_with_a_url() {
                problems.add(&format!("{table}.{key}"), format!("`{key}` names a file, not a URL: download it first"));
            }
        }
        if self.model.task() == Task::Classification {
            problems.add("model.family", "[model] must be a detector: give a classifier a [models.NAME] table");
        }
        for (index, camera) in self.cameras.iter().enumerate() {
            let mut add = |key: &str, message: String| problems.add(&format!("camera.{index}.{key}"), message);
            let named = [
                ("model", camera.model.as_ref().filter(|name| *name != DEFAULT_MODEL)),
                ("classifier", camera.classifier.as_ref()),
            ];
            for (key, name) in named.into_iter().filter_map(|(key, name)| Some((key, name?))) {
                let advice = match super::nearest(name, self.models.keys().map(String::as_str)) {
                    Some(near) => format!("did you mean {near:?}?"),
                    None => "give the file as `path` in such a table, and its name here".into(),
                };
                match self.models.get(name) {
                    None => add(key, format!("no [models.NAME] table is named {name:?}: {advice}")),
                    Some(model)
                        if key == "model" && (self.is_classifier(name) || model.task() == Task::Classification) =>
                    {
                        add(key, format!("the model {name:?} is a classifier, so it cannot be a camera's detector"));
                    }
                    Some(_) => {}
                }
            }
            let lists =
                camera.rule_lists(|_, verdicts| verdicts).map(|(rule, names)| (format!("{rule}.verdicts"), names));
            for (key, names) in lists.chain([("classify".into(), &camera.classify[..])]) {
                if camera.classifier.is_none() && !names.is_empty() {
                    add(&key, "this needs the camera to have a `classifier`".into());
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    const TEXT: &str = "[model]\npath = 'a.onnx'\n[models.caps]\npath = 'b.onnx'\n[models.seal]\npath = 'c.onnx'\n\
        [models.spare]\npath = 'd.onnx'\n[[camera]]\nname = 'a'\nsource = 'a.mp4'\nmodel = 'caps'\nclassifier = 'seal'\n\
        classify = 'cap'\n[[camera.line]]\nname = 'out'\npoints = [[0, 0], [1, 1]]\nverdicts = ['Broken']\n";

    fn check(text: &str) -> Result<Config, String> {
        let classes = BTreeMap::from([("caps", [Arc::from("cap")]), ("seal", [Arc::from("broken")])]);
        let labels = |config: &Config, problems: &mut Problems| {
            config.check_labels(|name| classes.get(name).map(|list| &list[..]), problems);
        };
        crate::config::parse_and_check(text, Path::new("/site"), labels).map_err(|error| error.to_string())
    }

    #[test]
    fn only_the_models_that_cameras_name_are_in_use_each_in_its_role() {
        let models = check(TEXT).unwrap().models_in_use();
        assert!(models.keys().eq(["caps", "default", "seal"]));
        assert_eq!((models["caps"].family, models["seal"].family), (None, Some(Family::Classifier)));
        assert_eq!(models["seal"].path, Path::new("/site/c.onnx"));
    }

    #[test]
    fn a_detector_reports_down_to_the_lowest_score_of_any_class() {
        for (score, lowest) in [(0.1, 0.1), (0.9, 0.25)] {
            let config = check(&TEXT.replace("classify = 'cap'", &format!("scores = {{ Cap = {score} }}"))).unwrap();
            let models = config.models_in_use();
            assert_eq!([models["caps"].score, models["default"].score], [lowest, 0.25]);
            assert_eq!(config.detector_of(&config.cameras[0]).score, 0.25);
        }
    }

    #[test]
    fn unsure_is_a_verdict_of_every_classifier_but_no_label() {
        check(&TEXT.replace("'Broken'", "'broken', 'Unsure'")).unwrap();
        check(&TEXT.replace("verdicts = ['Broken']", "labels = ['unsure']")).unwrap_err();
    }

    #[test]
    fn a_rule_is_refused_where_an_anomaly_model_leaves_it_nothing_to_count() {
        let check = |text: &str| {
            let labels = |config: &Config, problems: &mut Problems| config.check_labels(|_| Some(&[]), problems);
            crate::config::parse_and_check(text, Path::new("/site"), labels).map_err(|error| error.to_string())
        };
        let plain = "[model]\npath = 'a.onnx'\nfamily = 'anomaly'\n[[camera]]\nname = 'a'\nsource = 'a.mp4'\n";
        check(plain).unwrap();
        let error = check(&format!("{plain}[[camera.line]]\nname = 'out'\npoints = [[0, 0], [1, 1]]\n")).unwrap_err();
        assert!(error.contains("finds no objects"), "{error}");
    }

    #[test]
    fn each_mistake_is_named() {
        for (from, to, expected) in [
            ("model = 'caps'", "model = 'cap'", "did you mean \"caps\""),
            ("model = 'caps'", "model = 'mine.onnx'", "give the file as `path`"),
            ("model = 'caps'", "model = 'seal'", "cannot be a camera's detector"),
            ("classifier = 'seal'", "", "needs the camera to have a `classifier`"),
            ("'Broken'", "'unsur'", "did you mean \"unsure\""),
            ("'Broken'", "'bent'", "no label \"bent\""),
            ("classify = 'cap'", "classify = 'broken'", "no label \"broken\""),
            ("classify = 'cap'", "scores = { cup = 0.5 }", "no label \"cup\""),
            ("models.spare", "models.default", "stands for [model]"),
            ("models.spare", "models.'../up'", "letters, digits"),
            ("path = 'd.onnx'", "pth = 'd.onnx'", "did you mean `path`"),
        ] {
            let error = check(&TEXT.replace(from, to)).unwrap_err();
            assert!(error.contains(expected), "{to}: {error}");
        }
    }
}
