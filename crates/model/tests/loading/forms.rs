//! One small detector in every form of input and output, and quantised. Each must find what the plain one does.

use linewatch_core::detection::Detection;
use linewatch_core::detector::{Detector, Thresholds};
use linewatch_core::frame::{Frame, PixelFormat};
use linewatch_model::Attribute::{Int, Ints};
use linewatch_model::cpu::{CpuEngine, preprocess};
use linewatch_model::decode::decode;
use linewatch_model::graph::Op;
use linewatch_model::{InputForm, Warning};

use super::*;

const SIDE: usize = 32;
const ROWS: usize = 16;
const LUMA: [f32; 3] = [0.299, 0.587, 0.114];
/// The 3x3 taps of each class's filter, which reads grey.
const TAPS: [[f32; 9]; 2] =
    [[0.5, -0.3, 0.8, 0.1, -0.9, 0.4, 0.7, -0.2, -0.6], [-0.4, 0.9, 0.2, -0.7, 0.3, 0.6, -0.1, -0.8, 0.5]];
const FLOAT: i64 = 1;
const UINT8: i64 = 2;

fn floats(writer: &mut OnnxWriter, shape: &[usize], data: &[f32]) -> String {
    writer.constant(&Tensor::from_floats(shape, data))
}

/// A writer with the input in this form, and the picture as floats from 0 to 1 with its channels first.
fn start(form: InputForm) -> (OnnxWriter, String) {
    let channels = if form.is_grey { 1 } else { 3 };
    let shape =
        if form.has_channels_last { [form.batch, SIDE, SIDE, channels] } else { [form.batch, channels, SIDE, SIDE] };
    let mut writer = OnnxWriter::new("images", &shape, 17);
    writer.describe("names", "{0: 'nut', 1: 'bolt'}");
    let mut picture = "images".to_owned();
    if form.has_channels_last {
        picture = writer.node("Transpose", &[&picture], &[("perm", Ints(&[0, 3, 1, 2]))]);
    }
    if form.takes_bytes {
        writer.take_bytes();
        let full = floats(&mut writer, &[], &[255.0]);
        picture = writer.node("Cast", &[&picture], &[("to", Int(FLOAT))]);
        picture = writer.node("Div", &[&picture, &full], &[]);
    }
    (writer, picture)
}

fn filters(is_grey: bool) -> Tensor {
    let shares = if is_grey { &[1.0][..] } else { &LUMA };
    let data = TAPS.iter().flat_map(|taps| shares.iter().flat_map(|share| taps.map(|tap| tap * share)));
    Tensor::from_floats(&[2, shares.len(), 3, 3], data.collect::<Vec<_>>())
}

const WINDOW: [(&str, Attribute<'_>); 3] =
    [("kernel_shape", Ints(&[3, 3])), ("strides", Ints(&[8, 8])), ("pads", Ints(&[1, 1, 1, 1]))];

fn convolve(writer: &mut OnnxWriter, picture: &str, is_grey: bool) -> String {
    let weights = writer.constant(&filters(is_grey));
    writer.node("Conv", &[picture, &weights], &WINDOW)
}

/// A box of 6 by 4 pixels in each cell, as `[batch, 4, rows]`.
fn boxes(batch: usize, as_corners: bool, scale: f32) -> Tensor {
    let row = |row: usize| {
        let [x, y] = [row % 4, row / 4].map(|cell| 8.0 * cell as f32 + 4.0);
        if as_corners { [x - 3.0, y - 2.0, x + 3.0, y + 2.0] } else { [x, y, 6.0, 4.0] }
    };
    let items = (0..4 * ROWS).map(|at| row(at % ROWS)[at / ROWS] * scale);
    Tensor::from_floats(&[batch, 4, ROWS], items.collect::<Vec<_>>().repeat(batch))
}

/// Joins the boxes to the scores of a map of logits.
fn finish(mut writer: OnnxWriter, map: &str, batch: usize) -> Vec<u8> {
    let shape = writer.ints(&[batch as i64, 2, -1]);
    let logits = writer.node("Reshape", &[map, &shape], &[]);
    let scores = writer.node("Sigmoid", &[&logits], &[]);
    let boxes = writer.constant(&boxes(batch, false, 1.0));
    let head = writer.node("Concat", &[&boxes, &scores], &[("axis", Int(1))]);
    writer.output(&head, "output0");
    writer.finish()
}

fn detector(form: InputForm) -> Vec<u8> {
    let (mut writer, picture) = start(form);
    let map = convolve(&mut writer, &picture, form.is_grey);
    finish(writer, &map, form.batch)
}

fn pixels() -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(5);
    (0..3 * SIDE * SIDE).map(|_| random.u8(..)).collect()
}

fn found_on_the_cpu(model: &Model) -> Vec<Detection> {
    let mut engine = CpuEngine::new(model, Thresholds::default()).unwrap();
    engine.detect(&[Frame::packed(PixelFormat::Rgb, SIDE as u32, SIDE as u32, &pixels())]).unwrap().concat()
}

/// What the CUDA engine is to find. It fails on an operator which that lacks.
fn found_by_the_static_graph(model: &Model) -> Vec<Detection> {
    let pixels = pixels();
    let frame = Frame::packed(PixelFormat::Rgb, SIDE as u32, SIDE as u32, &pixels);
    let outputs = model.graph.evaluate(&preprocess(&frame, &model.contract.input).unwrap()).unwrap();
    let decoded = decode(&model.contract, &outputs, Thresholds::default());
    decoded.to_output(&model.contract, &outputs, &frame).into_detections(&frame)
}

#[track_caller]
fn assert_as_plain(found: &[Detection], tolerance: f32, case: impl std::fmt::Debug) {
    let wanted = found_on_the_cpu(&load(&detector(InputForm::default())).unwrap());
    assert_eq!([wanted.len(), found.len()], [ROWS; 2], "{case:?}");
    for one in wanted {
        let same = found.iter().find(|other| other.bounds == one.bounds && other.label == one.label);
        assert!(same.is_some_and(|same| (same.score - one.score).abs() <= tolerance), "{case:?}: {one:?}, {same:?}");
    }
}

#[test]
fn every_form_of_input_gives_the_same_objects() {
    for number in 0..16 {
        let [is_grey, has_channels_last, takes_bytes, is_batch] = [1, 2, 4, 8].map(|bit| number & bit != 0);
        let form = InputForm { is_grey, has_channels_last, takes_bytes, batch: if is_batch { 4 } else { 1 } };
        let model = load(&detector(form)).unwrap();
        assert_eq!((model.form, model.warnings()), (form, vec![]));
        assert_as_plain(&found_on_the_cpu(&model), 0.002, form);
        assert_as_plain(&found_by_the_static_graph(&model), 0.002, form);
    }
}

#[test]
fn channels_last_and_a_fixed_batch_cost_nothing() {
    let operations = |form| {
        let graph = load(&detector(form)).unwrap().graph;
        (graph.flops(), graph.nodes.into_iter().map(|node| node.op).collect::<Vec<Op>>())
    };
    let plain = InputForm::default();
    assert_eq!(operations(InputForm { has_channels_last: true, batch: 8, ..plain }), operations(plain));
}

#[test]
fn a_fixed_batch_that_is_rewritten_wrongly_is_filled_with_copies_instead() {
    let (mut writer, picture) = start(InputForm { batch: 2, ..InputForm::default() });
    let map = convolve(&mut writer, &picture, false);
    // There are as many classes as pictures, so the first axis here only looks like the batch.
    let [shape, second] = [&[2, 2, ROWS as i64][..], &[1]].map(|list| writer.ints(list));
    let by_class = writer.node("Transpose", &[&map], &[("perm", Ints(&[1, 0, 2, 3]))]);
    let by_class = writer.node("Reshape", &[&by_class, &shape], &[]);
    let [nuts, bolts] = writer.node_with_outputs("Split", &[&by_class], &[]);
    let maps = [nuts, bolts].map(|class| {
        let flat = writer.node("Flatten", &[&class], &[("axis", Int(2))]);
        writer.node("Unsqueeze", &[&flat, &second], &[])
    });
    let map = writer.node("Concat", &[&maps[0], &maps[1]], &[("axis", Int(1))]);
    let model = load(&finish(writer, &map, 2)).unwrap();
    assert_eq!(model.warnings(), [Warning::RepeatedBatch(2)]);
    assert_as_plain(&found_on_the_cpu(&model), 0.002, "CPU");
    assert_as_plain(&found_by_the_static_graph(&model), 0.002, "graph");
}

#[test]
fn an_input_of_bytes_takes_no_scaling() {
    let bytes = detector(InputForm { takes_bytes: true, ..InputForm::default() });
    let error = Model::from_bytes(&bytes, &ModelConfig { pixel_max: Some(1.0), ..ModelConfig::new("") }).unwrap_err();
    assert!(error.to_string().contains("takes bytes"), "{error}");
}

/// The detector with its boxes and its classes in outputs of their own, each as `[1, items, rows]` or transposed.
fn separate(names: [&str; 2], boxes: &Tensor, activation: &str, transposed: [bool; 2]) -> Vec<u8> {
    let (mut writer, picture) = start(InputForm::default());
    let map = convolve(&mut writer, &picture, false);
    let shape = writer.ints(&[1, 2, -1]);
    let logits = writer.node("Reshape", &[&map, &shape], &[]);
    let scores = writer.node(activation, &[&logits], &[("axis", Int(1))][..usize::from(activation == "Softmax")]);
    let boxes = fixed(&mut writer, &picture, &boxes.shape, &boxes.to_floats(), 0.0);
    let mut outputs = [(names[0], boxes, transposed[0]), (names[1], scores, transposed[1])];
    outputs.sort();
    for (name, value, is_transposed) in outputs {
        let order = if is_transposed { [0, 2, 1] } else { [0, 1, 2] };
        let value = writer.node("Transpose", &[&value], &[("perm", Ints(&order))]);
        writer.output(&value, name);
    }
    writer.finish()
}

#[test]
fn separate_boxes_and_scores_are_read_whatever_their_names_and_conventions() {
    for names in [["boxes", "scores"], ["913", "904"]] {
        for number in 0..32 {
            let [as_corners, is_normalized, are_logits, turn_boxes, turn_scores] =
                [1, 2, 4, 8, 16].map(|bit| number & bit != 0);
            let boxes = boxes(1, as_corners, if is_normalized { 1.0 / SIDE as f32 } else { 1.0 });
            let activation = if are_logits { "Identity" } else { "Sigmoid" };
            let model = load(&separate(names, &boxes, activation, [turn_boxes, turn_scores])).unwrap();
            assert!(model.contract.head.needs_nms);
            assert_as_plain(&found_on_the_cpu(&model), 0.002, (names, number));
        }
    }
}

#[test]
fn four_classes_are_told_from_the_boxes_by_their_sigmoid() {
    let mut writer = writer("images");
    let logits = fixed(&mut writer, "images", &[1, CELLS, 4], &[-9.0, -9.0, 0.0], -9.0);
    let scores = writer.node("Sigmoid", &[&logits], &[]);
    let boxes = fixed(&mut writer, "images", &[1, CELLS, 4], &[8.0, 8.0, 24.0, 40.0], 0.0);
    writer.output(&scores, "1");
    writer.output(&boxes, "2");
    let found = found_on_the_cpu(&load(&writer.finish()).unwrap());
    assert_eq!(found, [Detection::new("class_2", 0.5, [4.0, 4.0, 12.0, 20.0].into())]);
}

#[test]
fn separate_scores_with_a_background_class_are_refused() {
    let error = load(&separate(["boxes", "scores"], &boxes(1, true, 1.0), "Softmax", [true; 2])).unwrap_err();
    assert!(error.to_string().contains("background"), "{error}");
}

/// The filters in steps of 1/200 around the zero point 128: the bytes, their scale and their zero point.
fn quantised_filters(writer: &mut OnnxWriter) -> [String; 3] {
    let filters = filters(false);
    let steps: Vec<_> = filters.to_floats().iter().map(|weight| (weight * 200.0).round() + 128.0).collect();
    [bytes(writer, &filters.shape, &steps), floats(writer, &[], &[0.005]), bytes(writer, &[], &[128.0])]
}

fn bytes(writer: &mut OnnxWriter, shape: &[usize], data: &[f32]) -> String {
    let stored = floats(writer, shape, data);
    writer.node("Cast", &[&stored], &[("to", Int(UINT8))])
}

#[test]
fn a_dynamically_quantised_convolution_pads_with_its_zero_point() {
    let (mut writer, picture) = start(InputForm::default());
    let [weights, weight_scale, weight_zero] = quantised_filters(&mut writer);
    let [samples, scale, zero] = writer.node_with_outputs("DynamicQuantizeLinear", &[&picture], &[]);
    let sums = writer.node("ConvInteger", &[&samples, &weights, &zero, &weight_zero], &WINDOW);
    let sums = writer.node("Cast", &[&sums], &[("to", Int(FLOAT))]);
    let both_scales = writer.node("Mul", &[&scale, &weight_scale], &[]);
    let map = writer.node("Mul", &[&sums, &both_scales], &[]);
    assert_as_plain(&found_on_the_cpu(&load(&finish(writer, &map, 1)).unwrap()), 0.005, "ConvInteger");
}

#[test]
fn the_qdq_form_runs_also_on_an_input_of_bytes() {
    for takes_bytes in [false, true] {
        let mut writer = OnnxWriter::new("images", &[1, SIDE, SIDE, 3], 17);
        writer.describe("names", "{0: 'nut', 1: 'bolt'}");
        let scale = floats(&mut writer, &[], &[1.0 / 255.0]);
        let zero = bytes(&mut writer, &[], &[0.0]);
        let mut samples = writer.node("Transpose", &["images"], &[("perm", Ints(&[0, 3, 1, 2]))]);
        if takes_bytes {
            writer.take_bytes();
        } else {
            samples = writer.node("QuantizeLinear", &[&samples, &scale, &zero], &[]);
        }
        let picture = writer.node("DequantizeLinear", &[&samples, &scale, &zero], &[]);
        let filters = quantised_filters(&mut writer);
        let weights = writer.node("DequantizeLinear", &filters.each_ref().map(String::as_str), &[]);
        let map = writer.node("Conv", &[&picture, &weights], &WINDOW);
        assert_as_plain(&found_on_the_cpu(&load(&finish(writer, &map, 1)).unwrap()), 0.005, takes_bytes);
    }
}

#[test]
fn the_qoperator_form_is_refused_with_a_pointer_to_qdq() {
    for operator in ["QLinearConv", "QLinearMatMul", "QGemm"] {
        let (mut writer, picture) = start(InputForm::default());
        let map = writer.node(operator, &[&picture], &[]);
        let message = load(&finish(writer, &map, 1)).unwrap_err().to_string();
        assert!(message.contains(operator) && message.contains("QDQ"), "{message}");
    }
}
