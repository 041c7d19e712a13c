//! Quantising small networks.

use linewatch_core::config::model::Family;
use linewatch_model::Attribute::{Int, Ints};
use linewatch_model::cpu::preprocess;
use linewatch_model::graph::{Op, UnaryOp};
use linewatch_model::probe::ProbePicture;
use linewatch_model::quantise::{Quantised, Quantiser};

use super::*;

fn conv(writer: &mut OnnxWriter, x: &str, [outputs, inputs]: [usize; 2], gain: impl Fn(usize, usize) -> f32) -> String {
    let mut rng = fastrand::Rng::with_seed((outputs + inputs) as u64);
    let weight = |at: usize| (rng.f32() - 0.45) * 5.0 / (inputs as f32).sqrt() * gain(at / inputs, at % inputs);
    let weights: Vec<_> = (0..outputs * inputs).map(weight).collect();
    let weights = writer.constant(&Tensor::from_floats(&[outputs, inputs, 1, 1], weights));
    writer.node("Conv", &[x, &weights], &[])
}

/// A classifier of opset 11 with a split and a concatenation. One channel of its last map is `outlier` times too large.
fn network(outlier: f32) -> Vec<u8> {
    let mut writer = OnnxWriter::new("images", &[1, 3, 8, 8], 11);
    let stem = conv(&mut writer, "images", [64, 3], |_, _| 1.0);
    let [kept, half] = writer.node_with_outputs("Split", &[&stem], &[("axis", Int(1)), ("split", Ints(&[32, 32]))]);
    let inner = conv(&mut writer, &half, [32, 32], |_, _| 1.0);
    let joined = writer.node("Concat", &[&kept, &inner], &[("axis", Int(1))]);
    let last = conv(&mut writer, &joined, [48, 64], |output, _| if output == 0 { outlier } else { 1.0 });
    let scores = conv(&mut writer, &last, [5, 48], |_, input| if input == 0 { 0.3 / outlier } else { 0.3 });
    let pooled = writer.node("GlobalAveragePool", &[&scores], &[]);
    let logits = writer.node("Flatten", &[&pooled], &[]);
    writer.output(&logits, "logits");
    writer.finish()
}

fn quantise(bytes: &[u8], is_symmetric: bool) -> (Quantised, Vec<UnaryOp>) {
    let config = ModelConfig { family: Some(Family::Classifier), ..ModelConfig::new("") };
    let model = Model::from_bytes(bytes, &config).unwrap();
    let input = preprocess(&ProbePicture::new(&model.contract.input).frame(), &model.contract.input).unwrap();
    let quantiser = Quantiser::from_bytes(&model, bytes).unwrap();
    let quantised = quantiser.quantise(std::slice::from_ref(&input), is_symmetric).unwrap();
    let written = Model::from_bytes(&quantised.onnx, &config).unwrap();
    assert_eq!((written.opset, &written.contract), (13, &model.contract));
    let [before, after] = [&model, &written].map(|model| model.graph.evaluate(&input).unwrap()[0].to_floats());
    assert!(
        before.iter().zip(after.iter()).all(|(before, after)| (before - after).abs() < 0.1),
        "{before:?} {after:?}"
    );
    let rounding = |op: &Op| if let Op::Unary(op @ UnaryOp::Quantise { .. }) = op { Some(*op) } else { None };
    (quantised, written.graph.nodes.iter().filter_map(|node| rounding(&node.op)).collect())
}

#[test]
fn all_that_a_concatenation_joins_shares_its_levels_and_the_first_layer_stays_as_it_is() {
    let (quantised, roundings) = quantise(&network(1.0), false);
    assert_eq!((quantised.layers, quantised.sensitive.len()), (3, 0));
    let (last, joined) = roundings.split_last().unwrap();
    assert!(joined.len() == 4 && joined.iter().all(|levels| *levels == joined[0] && levels != last), "{roundings:?}");
}

#[test]
fn a_layer_whose_input_has_an_outlier_is_left_out() {
    let (quantised, _) = quantise(&network(3000.0), false);
    assert_eq!((quantised.layers, &quantised.sensitive[..]), (2, &["Conv_5".to_owned()][..]));
}

#[test]
fn symmetric_levels_have_no_zero_point() {
    let (_, roundings) = quantise(&network(1.0), true);
    assert!(roundings.len() == 5 && roundings.iter().all(|op| matches!(op, UnaryOp::Quantise { zero: 0, .. })));
}
