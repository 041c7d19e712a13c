//! Preprocessing, decoding and the probe against the CPU engine's.

use linewatch_core::config::model::{Family, ModelConfig};
use linewatch_core::detection::Detection;
use linewatch_core::detector::{Detector, Thresholds};
use linewatch_core::frame::{ColorMatrix, Colorimetry, Frame, Orientation, PixelFormat, Pixels, Plane};
use linewatch_model::contract::{BoxForm, Contract, Field, Fit, GridLevel, Head, Input, ScoreActivation, Scores};
use linewatch_model::graph::{BinaryOp, Graph, Op, Tensor};
use linewatch_model::{Attribute, InputForm, Model, OnnxWriter, cpu, decode, probe};

use super::net::graph;
use super::options;
use crate::driver::DeviceMemory;
use crate::{CudaEngine, CudaError, Gpu};

const SIDES: [usize; 2] = [24, 40];
const CLASSES: usize = 3;
const COLUMNS: usize = 9;

fn column(offset: usize) -> Field {
    Field { output: 0, offset, row_stride: COLUMNS, item_stride: 1 }
}

fn contract(fit: Fit, rows: usize, box_form: BoxForm, scores: Scores, needs_nms: bool) -> Contract {
    let scale = [1.0 / 255.0, 0.003, 0.002];
    let offset = [0.0, 0.1, 0.2];
    Contract {
        input: Input {
            height: SIDES[0],
            width: SIDES[1],
            bgr: fit == Fit::TopLeft,
            scale,
            offset,
            fit,
            padding: 114.0,
        },
        head: Head { rows, boxes: column(0), box_form, box_scale: [40.0, 24.0], scores, needs_nms, extras: None },
        labels: (0..CLASSES).map(|class| class.to_string().into()).collect(),
    }
}

fn per_class(objectness: bool, activation: ScoreActivation, every_class: bool) -> Scores {
    Scores::PerClass { classes: column(5), objectness: objectness.then(|| column(4)), activation, every_class }
}

/// A graph whose one output is its input.
fn mirror(fit: Fit) -> (Graph, Contract) {
    let scores = per_class(false, ScoreActivation::None, false);
    (graph([3, SIDES[0], SIDES[1]], |_, x| vec![x]), contract(fit, 300, BoxForm::CentreSize, scores, true))
}

/// Detectors of every kind of head. Each puts out a fixed random table, with one score and one box that are not finite.
pub fn heads() -> Vec<(Graph, Contract)> {
    let levels = [(8, 5, 3), (16, 3, 2)].map(|(stride, columns, lines)| GridLevel { stride, columns, lines });
    let chosen = Scores::Chosen { score: column(4), class: column(8) };
    let contracts = [
        contract(Fit::Centre, 5000, BoxForm::CentreSize, per_class(false, ScoreActivation::None, false), true),
        contract(Fit::TopLeft, 21, BoxForm::Grid(levels.into()), per_class(true, ScoreActivation::None, false), true),
        contract(Fit::Stretch, 150, BoxForm::CentreSize, per_class(false, ScoreActivation::Sigmoid, true), false),
        contract(
            Fit::Stretch,
            50,
            BoxForm::CentreSize,
            per_class(false, ScoreActivation::SoftmaxWithBackground, false),
            false,
        ),
        contract(Fit::Centre, 77, BoxForm::Corners, chosen, true),
    ];
    let mut rng = fastrand::Rng::with_seed(5);
    let with_graph = |mut contract: Contract| {
        if matches!(contract.head.box_form, BoxForm::Grid(_)) {
            contract.head.box_scale = [1.0; 2];
        }
        let shape = [contract.head.rows, COLUMNS];
        // A coarse grid keeps scores either equal or well apart, so that rounding cannot reorder them.
        let cell =
            |at: usize| if at % COLUMNS == 8 { rng.u8(0..4).into() } else { f32::from(rng.u16(1..1024)) / 1024.0 };
        let mut table: Vec<f32> = (0..shape[0] * COLUMNS).map(cell).collect();
        table[4..8].fill(f32::NAN);
        table[COLUMNS..2 * COLUMNS].copy_from_slice(&[f32::NAN, 0.5, 0.5, 0.5, 1.0, 1.0, 0.0, 0.0, 0.0]);
        let graph = graph([3, SIDES[0], SIDES[1]], |net, x| {
            let corner = net.op(Op::Slice { starts: vec![0; 4], steps: vec![1; 4] }, &[&x], &[1; 4]);
            let corner = net.reshape(&corner, &[1]);
            let zero = net.scalar(0.0);
            let nothing = net.binary(BinaryOp::Mul, &corner, &zero);
            let table = net.constant(Tensor::from_floats(&shape, table));
            vec![net.binary(BinaryOp::Add, &table, &nothing)]
        });
        (graph, contract)
    };
    contracts.into_iter().map(with_graph).collect()
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_preprocessing_matches_the_cpu_for_every_format_and_orientation() {
    use PixelFormat::*;
    let gpu = Gpu::open(None).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut rng = fastrand::Rng::with_seed(6);
    let noise: Vec<u8> = (0..1 << 16).map(|_| rng.u8(..)).collect();
    let (_memory, on_gpu) = DeviceMemory::holding(&gpu, [noise.as_slice()].into_iter()).unwrap();
    for fit in [Fit::Centre, Fit::TopLeft, Fit::Stretch] {
        let (graph, contract) = mirror(fit);
        let mut engine = CudaEngine::build(&gpu, &graph, &contract, super::PLAIN, options(folder.path(), 2)).unwrap();
        for format in [Nv12, P010, I420, Rgb, Rgba, Gray].repeat(4) {
            let width = rng.u32(1..90);
            let height = rng.u32(1..70);
            let matrix = [ColorMatrix::Bt601, ColorMatrix::Bt709, ColorMatrix::Bt2020][rng.usize(..3)];
            let layout = [0, 1, 2].map(|_| (rng.usize(..999), 4 * width as usize + 4 + rng.usize(..9)));
            let host = Frame {
                width,
                height,
                format,
                colorimetry: Colorimetry { matrix, full_range: rng.bool() },
                orientation: Orientation { transpose: rng.bool(), mirror_x: rng.bool(), mirror_y: rng.bool() },
                pixels: Pixels::Host(layout.map(|(start, stride)| Plane { data: &noise[start..], stride })),
            };
            let pixels = Pixels::Device(layout.map(|(start, stride)| Plane { data: on_gpu[0] + start as u64, stride }));
            engine.pass(&[Frame { pixels, ..host }, host]).unwrap();
            let wanted = cpu::preprocess(&host, &contract.input).unwrap().to_floats();
            for image in 0..2 {
                let got = engine.network.read_outputs(image).unwrap()[0].to_floats();
                let close = got.iter().zip(wanted.iter()).all(|(got, wanted)| (got - wanted).abs() < 0.003);
                assert!(close, "{fit:?} {format:?} {width}x{height} {:?}, image {image}", host.orientation);
            }
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_decoding_matches_the_cpu_for_every_head() {
    let gpu = Gpu::open(None).unwrap();
    let folder = tempfile::tempdir().unwrap();
    for (graph, contract) in heads() {
        let mut engine = CudaEngine::build(&gpu, &graph, &contract, super::PLAIN, options(folder.path(), 2)).unwrap();
        let picture = probe::ProbePicture::new(&contract.input);
        let frame = picture.frame();
        let outputs = graph.evaluate(&cpu::preprocess(&frame, &contract.input).unwrap()).unwrap();
        let decoded = decode::decode(&contract, &outputs, Thresholds::default());
        let placement = contract.input.place(frame.upright_size());
        let wanted: Vec<_> =
            decoded.candidates.iter().filter_map(|one| one.to_detection(&contract.labels, &placement)).collect();
        assert!(wanted.len() > 3, "{:?}", contract.head);

        let results = engine.detect(&[frame; 3]).unwrap();
        assert_eq!(results.len(), 3);
        for got in results {
            assert_eq!(got.len(), wanted.len(), "{:?}", contract.head);
            for (got, wanted) in got.iter().zip(&wanted) {
                let edges = <[f32; 4]>::from(got.bounds).into_iter().zip(<[f32; 4]>::from(wanted.bounds));
                let apart = edges.map(|(a, b)| (a - b).abs()).fold(0.0, f32::max);
                assert!(
                    got.label == wanted.label && (got.score - wanted.score).abs() < 0.002 && apart < 0.11,
                    "{got:?} {wanted:?}"
                );
            }
        }
        // The CPU engine counts rows, each of which is several candidates when every class counts.
        let per_row =
            if matches!(contract.head.scores, Scores::PerClass { every_class: true, .. }) { CLASSES } else { 1 };
        assert_eq!(engine.non_finite_candidates(), 3 * per_row as u64 * decoded.non_finite, "{:?}", contract.head);
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_probe_passes_a_right_kernel_and_catches_a_wrong_one() {
    let gpu = Gpu::open(None).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (_, mut contract) = mirror(Fit::Centre);
    contract.head.rows = SIDES[0] * SIDES[1];
    // The wrong engine computes the same weights with its window shifted by one pixel.
    let detector = |pad: usize| {
        graph([3, SIDES[0], SIDES[1]], |net, x| {
            let window = linewatch_model::graph::Window { pad: [1, pad], ..super::net::square(3, 1) };
            let weights = net.weights(&[COLUMNS, 3, 3, 3], 1.5);
            let sums = net.op(Op::Conv { window, groups: 1 }, &[&x, &weights], &[1, COLUMNS, SIDES[0], SIDES[1]]);
            let table = net.unary(linewatch_model::graph::UnaryOp::Sigmoid, &sums);
            vec![net.transpose(&table, &[0, 2, 3, 1])]
        })
    };
    let right = |frame: Frame<'_>| detector(1).evaluate(&cpu::preprocess(&frame, &contract.input).unwrap());
    let reference = probe::Reference::from_engine(&contract, false, right).unwrap();
    let verdict = |pad| {
        CudaEngine::build(&gpu, &detector(pad), &contract, super::PLAIN, options(folder.path(), 2))
            .unwrap()
            .probe(&reference, 2)
    };
    verdict(1).unwrap();
    assert!(matches!(verdict(0), Err(CudaError::Probe(_))));
}

/// A classifier that names the strongest colour. Its feature map holds each sample times `gain`.
fn colour_classifier(gain: f32) -> Model {
    const WIDE: usize = 16;
    let mut writer = OnnxWriter::new("images", &[1, 3, 16, 16], 17);
    let diagonal = |rows: usize, columns: usize, value: f32| {
        let weights = (0..rows * columns).map(|at| if at / columns == at % columns { value } else { 0.0 });
        Tensor::from_floats(&[rows, columns, 1, 1], weights.collect::<Vec<_>>())
    };
    let up = writer.constant(&diagonal(WIDE, 3, gain));
    let down = writer.constant(&diagonal(3, WIDE, 1.0 / gain));
    let large = writer.node("Conv", &["images", &up], &[]);
    let large = writer.node("Relu", &[&large], &[]);
    let small = writer.node("Conv", &[&large, &down], &[]);
    let means =
        writer.node("ReduceMean", &[&small], &[("axes", Attribute::Ints(&[2, 3])), ("keepdims", Attribute::Int(0))]);
    writer.output(&means, "logits");
    let config = ModelConfig { family: Some(Family::Classifier), pixel_max: Some(4.0), ..ModelConfig::new("") };
    Model::from_bytes(&writer.finish(), &config).unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_crops_are_classified_as_on_the_cpu_and_an_overflow_moves_the_engine_to_fp32() {
    let gpu = Gpu::open(None).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let stripes: Vec<u8> = (0..3 * 90 * 20).map(|at| if at % 3 == at / 3 % 90 / 30 { 90 } else { 50 }).collect();
    let (_memory, address) = DeviceMemory::holding(&gpu, [stripes.as_slice()].into_iter()).unwrap();
    let host = Frame::packed(PixelFormat::Rgb, 90, 20, &stripes);
    let on_gpu = Frame { pixels: Pixels::Device([Plane { data: address[0], stride: 3 * 90 }; 3]), ..host };
    fn crops(frame: Frame<'_>) -> [Frame<'_>; 3] {
        [62.0, 3.0, 34.0].map(|x| frame.crop([x, 3.0, x + 21.0, 18.0].into()).unwrap())
    }
    for (gain, overflows) in [(8.0, false), (30_000.0, true)] {
        let model = colour_classifier(gain);
        let wanted = cpu::CpuEngine::new(&model, Thresholds::default()).unwrap().detect(&crops(host)).unwrap().concat();
        assert!(wanted.iter().map(|one| &*one.label).eq(["class_2", "class_0", "class_1"]), "{wanted:?}");
        let mut engine = CudaEngine::open(&gpu, &model, options(folder.path(), 2)).unwrap();
        assert_eq!(engine.half_refused().is_some(), overflows, "{:?}", engine.half_refused());
        let got = engine.detect(&[crops(on_gpu), crops(host)].concat()).unwrap().concat();
        let agree = |(got, wanted): (&Detection, &Detection)| {
            (&got.label, got.bounds) == (&wanted.label, wanted.bounds) && (got.score - wanted.score).abs() < 0.005
        };
        assert!(got.len() == 6 && got.iter().zip(wanted.iter().cycle()).all(agree), "{got:?} {wanted:?}");
    }
}

/// A classifier of one convolution, whose file takes its picture in this form.
fn classifier_in(form: InputForm) -> Model {
    let channels = if form.is_grey { 1 } else { 3 };
    let shape = if form.has_channels_last { [form.batch, 16, 16, channels] } else { [form.batch, channels, 16, 16] };
    let mut writer = OnnxWriter::new("images", &shape, 17);
    let mut picture = "images".to_owned();
    if form.takes_bytes {
        writer.take_bytes();
        let full = writer.constant(&Tensor::from_floats(&[], [255.0]));
        picture = writer.node("Cast", &[&picture], &[("to", Attribute::Int(1))]);
        picture = writer.node("Div", &[&picture, &full], &[]);
    }
    if form.has_channels_last {
        picture = writer.node("Transpose", &[&picture], &[("perm", Attribute::Ints(&[0, 3, 1, 2]))]);
    }
    let taps: Vec<_> = (0..2 * channels * 9).map(|tap| (tap * 7 % 11) as f32 / 10.0 - 0.5).collect();
    let weights = writer.constant(&Tensor::from_floats(&[2, channels, 3, 3], taps));
    let map = writer.node("Conv", &[&picture, &weights], &[("strides", Attribute::Ints(&[2, 2]))]);
    let peaks = writer.node("GlobalMaxPool", &[&map], &[]);
    let rows = writer.ints(&[form.batch as i64, 2]);
    let logits = writer.node("Reshape", &[&peaks, &rows], &[]);
    writer.output(&logits, "logits");
    Model::from_bytes(&writer.finish(), &ModelConfig { family: Some(Family::Classifier), ..ModelConfig::new("") })
        .unwrap()
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_every_form_of_input_passes_the_probe_in_fp16() {
    let gpu = Gpu::open(None).unwrap();
    let cache = tempfile::tempdir().unwrap();
    let plain = InputForm::default();
    for form in [
        InputForm { is_grey: true, ..plain },
        InputForm { takes_bytes: true, ..plain },
        InputForm { has_channels_last: true, batch: 4, ..plain },
        InputForm { is_grey: true, takes_bytes: true, has_channels_last: true, ..plain },
    ] {
        let engine = CudaEngine::open(&gpu, &classifier_in(form), options(cache.path(), 1)).unwrap();
        assert_eq!(engine.half_refused(), None, "{form:?}");
    }
}
