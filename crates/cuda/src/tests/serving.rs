//! What a serving engine does beyond a plain pass: the gate, tuning in the background, thumbnails and told picks.

use std::time::{Duration, Instant};

use linewatch_core::config::model::{Family, ModelConfig};
use linewatch_core::detector::{Detector, Thresholds};
use linewatch_model::Attribute::{Int, Ints};
use linewatch_model::graph::Tensor;
use linewatch_model::probe::{Choice, ProbePicture, Reference};
use linewatch_model::{Model, OnnxWriter, thumbnail};

use super::net::random;
use super::options;
use crate::engine::{Setup, detector_program};
use crate::lower::Precision::Half;
use crate::program::Work;
use crate::{CudaEngine, Gpu, Options, SelfTuning, Thumbnailer};

const CLASSES: usize = 3;

fn conv(writer: &mut OnnxWriter, x: &str, shape: [usize; 3], stride: i64, bias: f32) -> String {
    let [outputs, inputs, side] = shape;
    let mut rng = fastrand::Rng::with_seed(shape.iter().sum::<usize>() as u64);
    let weights = random(&mut rng, &[outputs, inputs, side, side], 3.0 / ((inputs * side * side) as f32).sqrt());
    let weights = writer.constant(&weights);
    let bias = writer.constant(&Tensor::from_floats(&[outputs], vec![bias; outputs]));
    let pads = [side as i64 / 2; 4];
    writer.node("Conv", &[x, &weights, &bias], &[("strides", Ints(&[stride; 2])), ("pads", Ints(&pads))])
}

fn conv_relu(writer: &mut OnnxWriter, x: &str, shape: [usize; 3], stride: i64) -> String {
    let sums = conv(writer, x, shape, stride, 0.0);
    writer.node("Relu", &[&sums], &[])
}

/// A head of two levels whose boxes have a branch of their own, as YOLOv8's has.
pub fn two_branches() -> Model {
    let mut writer = OnnxWriter::new("images", &[1, 3, 128, 160], 17);
    let fine = conv_relu(&mut writer, "images", [16, 3, 3], 2);
    let coarse = conv_relu(&mut writer, &fine, [16, 16, 3], 2);
    let [boxes, scores] = [4, CLASSES].map(|items| {
        let levels = [&fine, &coarse].map(|level| {
            let last = if items == 4 {
                let wide = conv_relu(&mut writer, level, [40, 16, 3], 1);
                let deep = conv_relu(&mut writer, &wide, [16, 40, 3], 1);
                conv(&mut writer, &deep, [4, 16, 1], 1, 20.0)
            } else {
                conv(&mut writer, level, [CLASSES, 16, 1], 1, -1.0)
            };
            let shape = writer.ints(&[1, items as i64, -1]);
            writer.node("Reshape", &[&last, &shape], &[])
        });
        writer.node("Concat", &[&levels[0], &levels[1]], &[("axis", Int(2))])
    });
    let scores = writer.node("Sigmoid", &[&scores], &[]);
    let table = writer.node("Concat", &[&boxes, &scores], &[("axis", Int(1))]);
    writer.output(&table, "output0");
    Model::from_bytes(&writer.finish(), &ModelConfig { family: Some(Family::Yolov8), ..ModelConfig::new("") }).unwrap()
}

#[test]
fn only_the_box_branch_is_gated_and_each_layer_by_as_much_as_later_ones_read() {
    let model = two_branches();
    let setup = Setup { precision: Half, is_gated: true };
    let program = detector_program(&model.graph, &model.contract, Thresholds::default(), setup, [0, 0]).unwrap();
    let scoring = program.steps.iter().position(|step| step.name == "score").unwrap();
    let gates = program.steps.iter().enumerate().filter_map(|(number, step)| match &step.work {
        Work::Conv(conv) => Some((number > scoring, conv.shape.gate?.margin)),
        _ => None,
    });
    assert_eq!(gates.collect::<Vec<_>>(), [(true, 1), (true, 0), (true, 1), (true, 0)]);
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_a_gated_engine_finds_the_same_objects_and_leaves_other_boxes_unwritten() {
    let gpu = Gpu::open(None).unwrap();
    let cache = tempfile::tempdir().unwrap();
    let model = two_branches();
    let picture = ProbePicture::new(&model.contract.input);
    let table =
        model.graph.evaluate(&linewatch_model::cpu::preprocess(&picture.frame(), &model.contract.input).unwrap());
    let rows = model.contract.head.rows;
    let mut scores = table.unwrap()[0].to_floats()[4 * rows..].to_vec();
    scores.sort_by(|a, b| b.total_cmp(a));
    let options = Options { thresholds: Thresholds { score: scores[6], iou: 1.0 }, ..options(cache.path(), 1) };
    let found = [false, true].map(|is_gated| {
        let setup = Setup { precision: Half, is_gated };
        let mut engine = CudaEngine::build(&gpu, &model.graph, &model.contract, setup, options).unwrap();
        engine.network.poison().unwrap();
        let found = engine.detect(&[picture.frame()]).unwrap();
        let boxes = engine.network.read_output(0, 0).unwrap().to_floats();
        (found, boxes[..4 * rows].to_vec())
    });
    assert!(found[0].0[0].len() >= 3 && found[0].0 == found[1].0, "{:?} {:?}", found[0].0, found[1].0);
    assert!(found[0].1.iter().zip(&found[1].1).filter(|(all, gated)| all != gated).count() > rows);
}

/// A classifier of one layer, whose output is the places of its four largest sums.
fn ranking_classifier() -> Model {
    let mut writer = OnnxWriter::new("images", &[1, 3, 8, 8], 17);
    let sums = conv(&mut writer, "images", [16, 3, 3], 2, 0.0);
    let flat = writer.node("Flatten", &[&sums], &[]);
    let count = writer.ints(&[4]);
    let [_, indices] = writer.node_with_outputs("TopK", &[&flat, &count], &[]);
    let places = writer.node("Cast", &[&indices], &[("to", Int(1))]);
    let scale = writer.constant(&Tensor::from_floats(&[], [0.02]));
    let logits = writer.node("Mul", &[&places, &scale], &[]);
    writer.output(&logits, "logits");
    let config = ModelConfig { family: Some(Family::Classifier), ..ModelConfig::new("") };
    Model::from_bytes(&writer.finish(), &config).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_the_reference_follows_sound_picks_and_refuses_others() {
    let cache = tempfile::tempdir().unwrap();
    let model = ranking_classifier();
    let mut engine = CudaEngine::open(&Gpu::open(None).unwrap(), &model, options(cache.path(), 1)).unwrap();
    let outputs = engine.outputs(&[ProbePicture::new(&model.contract.input).frame()]).unwrap();
    let choices = engine.network.read_choices(0).unwrap();
    assert_eq!(Reference::with_choices(&model, &choices).unwrap().judge(&outputs), Ok(()));
    let arbitrary = Choice { indices: Tensor::from_ints(&[1, 4], [0, 70, 140, 210]), ..choices[0].clone() };
    assert!(Reference::with_choices(&model, &[arbitrary]).unwrap_err().contains("not the CPU engine's best"));
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_tuning_waits_until_allowed_takes_over_between_batches_and_is_kept() {
    let gpu = Gpu::open(None).unwrap();
    let cache = tempfile::tempdir().unwrap();
    let model = ranking_classifier();
    let options = options(cache.path(), 1);
    let open = || SelfTuning::after(Duration::ZERO, CudaEngine::open(&gpu, &model, options).unwrap(), &model, options);
    let picture = ProbePicture::new(&model.contract.input);
    let mut engine = open();
    let before = engine.infer(&[picture.frame()]).unwrap();
    assert!(!engine.is_done());
    let began = Instant::now();
    while !engine.is_done() {
        assert!(began.elapsed() < Duration::from_secs(600));
        engine.allow_tuning();
        assert_eq!(engine.infer(&[picture.frame()]).unwrap(), before);
        std::thread::sleep(Duration::from_millis(200));
    }
    assert!(open().is_done(), "tuning was given up, or its choices were not kept");
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_thumbnails_are_the_cpus() {
    let cache = tempfile::tempdir().unwrap();
    let picture = ProbePicture::new(&linewatch_model::contract::Input { width: 700, height: 390, ..thumbnail::INPUT });
    let cells = Thumbnailer::open(&Gpu::open(None).unwrap(), cache.path()).unwrap().make(&picture.frame()).unwrap();
    let wanted = thumbnail::on_cpu(&picture.frame()).unwrap();
    assert!(cells.len() == wanted.len() && cells.iter().zip(wanted).all(|(cell, wanted)| (cell - wanted).abs() < 0.5));
}
