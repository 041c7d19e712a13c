//! Anomaly models, in the form that anomalib exports.

use linewatch_core::anomaly::Anomaly;
use linewatch_core::config::model::{Family, ModelConfig};
use linewatch_core::detector::{Detector, Output, Thresholds};
use linewatch_core::frame::{Frame, PixelFormat};
use linewatch_model::cpu::CpuEngine;
use linewatch_model::graph::Tensor;
use linewatch_model::probe::{ProbePicture, compare};
use linewatch_model::{Attribute, Model, OnnxWriter};

use crate::{load, shaped};

/// Scales any picture to 8 by 4, and scores each pixel by its brightness times `gain`.
fn brightness(gain: f32) -> Vec<u8> {
    let mut writer = OnnxWriter::new("input", &[0, 3, 0, 0], 14);
    let size = writer.ints(&[1, 3, 4, 8]);
    let small = writer.node("Resize", &["input", "", "", &size], &[("mode", Attribute::Text("linear"))]);
    let [gain, zero, limit, one] = [gain, 0.0, 0.5, 1.0].map(|it| writer.constant(&Tensor::from_floats(&[], [it])));
    let grey = writer.node("ReduceMean", &[&small], &[("axes", Attribute::Ints(&[1]))]);
    let map = writer.node("Mul", &[&grey, &gain], &[]);
    let score =
        writer.node("ReduceMax", &[&map], &[("axes", Attribute::Ints(&[2, 3])), ("keepdims", Attribute::Int(0))]);
    let [score, map] = [score, map].map(|raw| writer.node("Clip", &[&raw, &zero, &one], &[]));
    let label = writer.node("Greater", &[&score, &limit], &[]);
    writer.output(&label, "pred_label");
    writer.output(&map, "anomaly_map");
    writer.output(&score, "pred_score");
    writer.finish()
}

fn engine(model: &Model) -> CpuEngine {
    CpuEngine::new(model, Thresholds::default()).unwrap()
}

#[test]
fn a_picture_gets_its_score_and_a_defective_one_a_map_of_where() {
    let model = load(&brightness(1.0)).unwrap();
    assert_eq!(model.family, Family::Anomaly);
    assert_eq!([model.contract.input.width, model.contract.input.height], [8, 4]);
    assert_eq!(model.warnings(), []);
    let good = [51; 32];
    let mut spotted = good;
    spotted[8 + 6] = 204;
    let frames = [&good, &spotted].map(|pixels| Frame::packed(PixelFormat::Gray, 8, 4, pixels));
    let outputs = engine(&model).infer(&frames).unwrap();
    assert_eq!(outputs[0], Output::Anomaly(Anomaly { score: 0.2, ok: true }, None));
    let Output::Anomaly(anomaly, Some(map)) = &outputs[1] else { panic!("{outputs:?}") };
    assert_eq!(*anomaly, Anomaly { score: 0.8, ok: false });
    assert_eq!([map.score_at(6.5, 1.5), map.score_at(1.5, 1.5)], [Some(0.8), Some(0.2)]);
}

#[test]
fn it_has_classes_only_as_a_cameras_classifier() {
    assert!(load(&brightness(1.0)).unwrap().contract.labels.is_empty());
    let config = ModelConfig { family: Some(Family::Classifier), ..ModelConfig::new("") };
    let model = Model::from_bytes(&brightness(1.0), &config).unwrap();
    assert_eq!(model.family, Family::Anomaly);
    assert_eq!(model.contract.labels, ["good".into(), "defective".into()]);
}

#[test]
fn a_score_that_is_no_number_is_defective_and_counted() {
    let mut writer = crate::writer("input");
    let score = crate::fixed(&mut writer, "input", &[1], &[f32::NAN], 0.0);
    writer.output(&score, "pred_score");
    let mut engine = engine(&load(&writer.finish()).unwrap());
    let outputs = engine.infer(&[Frame::packed(PixelFormat::Gray, 1, 1, &[0])]).unwrap();
    assert_eq!(outputs, [Output::Anomaly(Anomaly { score: 1.0, ok: false }, None)]);
    assert_eq!(engine.non_finite_candidates(), 1);
}

#[test]
fn the_probe_sees_an_error_that_the_clamp_hides() {
    let [right, near, wrong] = [100.0, 100.2, 110.0].map(|gain| load(&brightness(gain)).unwrap());
    let picture = ProbePicture::new(&right.contract.input);
    let outputs = |model| engine(model).outputs(&picture.frame()).unwrap();
    assert_eq!(compare(&right.contract, &outputs(&right), &outputs(&near)), Ok(()));
    assert!(compare(&right.contract, &outputs(&right), &outputs(&wrong)).is_err());
}

#[test]
fn outputs_of_other_shapes_are_refused() {
    let refusal = |outputs: &[(&str, &[usize])]| load(&shaped(outputs, &[])).unwrap_err().to_string();
    assert!(refusal(&[("pred_score", &[1, 2])]).contains("not one number"));
    assert!(refusal(&[("pred_score", &[1]), ("anomaly_map", &[1, 2, 4, 4])]).contains("not [1, 1, height, width]"));
    let config = ModelConfig { family: Some(Family::Anomaly), ..ModelConfig::new("") };
    let error = Model::from_bytes(&shaped(&[("output", &[1, 2])], &[]), &config).unwrap_err();
    assert!(error.to_string().contains("linewatch teach"), "{error}");
}
