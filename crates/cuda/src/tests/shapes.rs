//! Masks, key points and rotated boxes against the CPU engine's.

use linewatch_core::detection::Detection;
use linewatch_core::detector::{Detector, Output, Thresholds};
use linewatch_core::frame::{Frame, PixelFormat};
use linewatch_core::shape::Shape;
use linewatch_model::contract::{BoxForm, Contract, Extras, Field, Fit, Head, Input, Masks, ScoreActivation, Scores};
use linewatch_model::graph::{BinaryOp, Graph, Op, Tensor};
use linewatch_model::{Attribute, Model, OnnxWriter, cpu, decode};

use super::net::{graph, random};
use super::options;
use crate::{CudaEngine, Gpu};

const SIDES: [usize; 2] = [48, 64];
const ROWS: usize = 60;
/// A box, one class, and six numbers for the shape.
const COLUMNS: usize = 11;

fn column(offset: usize) -> Field {
    Field { output: 0, offset, row_stride: COLUMNS, item_stride: 1 }
}

/// A detector for each kind of shape. It puts out a random table and random maps, and adds its picture's first sample
/// to the maps, so that the images of a batch differ. The maps are noise, so masks have many pieces and holes.
pub fn heads() -> Vec<(Graph, Contract)> {
    let prototypes = Masks { output: 1, maps: 6, lines: 12, columns: 16, coefficients: Some(column(5)) };
    let all = [
        Extras::Masks(prototypes),
        Extras::Masks(Masks { maps: ROWS, lines: 9, columns: 7, coefficients: None, ..prototypes }),
        Extras::Keypoints { field: column(5), count: 2, has_scores: true },
        Extras::Keypoints { field: column(5), count: 3, has_scores: false },
        Extras::Angle(column(5)),
    ];
    let mut rng = fastrand::Rng::with_seed(8);
    let detector = |extras| {
        let masks = if let Extras::Masks(masks) = extras { masks } else { prototypes };
        let maps = random(&mut rng, &[1, masks.maps, masks.lines, masks.columns], 1.0);
        let number = |at: usize| match at % COLUMNS {
            0 | 1 => rng.f32() * 60.0,
            2 | 3 => 4.0 + rng.f32() * 30.0,
            4 => f32::from(rng.u8(..)) / 256.0,
            _ if matches!(extras, Extras::Keypoints { .. }) => rng.f32() * 60.0 - 5.0,
            _ => rng.f32() * 4.0 - 2.0,
        };
        let mut table: Vec<f32> = (0..ROWS * COLUMNS).map(number).collect();
        table[4..6].copy_from_slice(&[1.0, f32::NAN]);
        (fixed_outputs(Tensor::from_floats(&[ROWS, COLUMNS], table), maps), contract(ROWS, extras))
    };
    all.map(detector).into()
}

fn fixed_outputs(table: Tensor, maps: Tensor) -> Graph {
    graph([3, SIDES[0], SIDES[1]], |net, x| {
        let corner = net.op(Op::Slice { starts: vec![0; 4], steps: vec![1; 4] }, &[&x], &[1; 4]);
        let corner = net.reshape(&corner, &[1]);
        let zero = net.scalar(0.0);
        let nothing = net.binary(BinaryOp::Mul, &corner, &zero);
        let table = net.constant(table);
        let maps = net.constant(maps);
        vec![net.binary(BinaryOp::Add, &table, &nothing), net.binary(BinaryOp::Add, &maps, &corner)]
    })
}

fn contract(rows: usize, extras: Extras) -> Contract {
    let [height, width] = SIDES;
    let scale = [1.0 / 256.0; 3];
    let scores = Scores::PerClass {
        classes: column(4),
        objectness: None,
        activation: ScoreActivation::None,
        every_class: false,
    };
    Contract {
        input: Input { height, width, bgr: false, scale, offset: [0.0; 3], fit: Fit::TopLeft, padding: 0.0 },
        head: Head {
            rows,
            boxes: column(0),
            box_form: BoxForm::CentreSize,
            box_scale: [1.0; 2],
            scores,
            needs_nms: true,
            extras: Some(extras),
        },
        labels: vec!["part".into()],
    }
}

/// What the GPU and the CPU find in each of three grey frames, which take two passes.
fn on_both(graph: &Graph, contract: &Contract) -> Vec<[Vec<Detection>; 2]> {
    let gpu = Gpu::open(None).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let mut engine = CudaEngine::build(&gpu, graph, contract, super::PLAIN, options(folder.path(), 2)).unwrap();
    engine.network.poison().unwrap();
    let greys = [0, 64, 16].map(|level| vec![level; 128 * 80]);
    let frames = greys.each_ref().map(|grey| Frame::packed(PixelFormat::Gray, 128, 80, grey));
    let on_cpu = |frame: &Frame<'_>| {
        let outputs = graph.evaluate(&cpu::preprocess(frame, &contract.input).unwrap()).unwrap();
        let decoded = decode::decode(contract, &outputs, Thresholds::default());
        let Output::Objects(objects) = decoded.to_output(contract, &outputs, frame) else { panic!("no objects") };
        objects
    };
    engine.detect(&frames).unwrap().into_iter().zip(&frames).map(|(got, frame)| [got, on_cpu(frame)]).collect()
}

/// Rounding may change which points of an outline are kept, so outlines are compared by their distance.
fn strays(points: &[[f32; 2]], outline: &[[f32; 2]], limit: f32) -> bool {
    let edges = outline.iter().zip(outline.iter().cycle().skip(1));
    let along = |(from, to): (&[f32; 2], &[f32; 2])| {
        let [from, to] = [*from, *to];
        (0..200).map(move |step| [0, 1].map(|axis| from[axis] + (to[axis] - from[axis]) * step as f32 / 200.0))
    };
    let line: Vec<_> = edges.flat_map(along).collect();
    points.iter().any(|point| line.iter().all(|on| (on[0] - point[0]).hypot(on[1] - point[1]) > limit))
}

fn is_alike(got: &Detection, wanted: &Detection) -> bool {
    let are_close = |got: &[f32], wanted: &[f32]| {
        got.len() == wanted.len() && got.iter().zip(wanted).all(|(got, wanted)| (got - wanted).abs() < 0.11)
    };
    let has_its_shape = match (got.shape.as_ref().unwrap(), wanted.shape.as_ref().unwrap()) {
        (Shape::Mask { outline, area }, Shape::Mask { outline: other, area: other_area }) => {
            (area - other_area).abs() < 0.2 + area / 500.0
                && !strays(outline, other, 1.0)
                && !strays(other, outline, 1.0)
        }
        (Shape::Pose { keypoints }, Shape::Pose { keypoints: other }) => {
            are_close(keypoints.as_flattened(), other.as_flattened())
        }
        (Shape::Rotated { corners }, Shape::Rotated { corners: other }) => {
            are_close(corners.as_flattened(), other.as_flattened())
        }
        _ => false,
    };
    has_its_shape
        && got.score == wanted.score
        && are_close(&<[f32; 4]>::from(got.bounds), &<[f32; 4]>::from(wanted.bounds))
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_shapes_match_the_cpu_for_every_head() {
    for (graph, contract) in heads() {
        for [got, wanted] in on_both(&graph, &contract) {
            // More objects than blocks, so that a block takes several.
            assert!(
                wanted.len() > 16 && got.len() == wanted.len(),
                "{} of {}: {:?}",
                got.len(),
                wanted.len(),
                contract.head
            );
            for (got, wanted) in got.iter().zip(&wanted) {
                assert!(is_alike(got, wanted), "{got:?}\n{wanted:?}");
            }
        }
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_an_outline_of_more_points_than_come_back_keeps_its_shape() {
    let masks = Masks { output: 1, maps: 1, lines: 240, columns: 320, coefficients: None };
    let depth = |cell: usize| 90.0 - ((cell % 320) as f32 - 150.0).hypot((cell / 320) as f32 - 100.0);
    let disc = Tensor::from_floats(&[1, 1, 240, 320], (0..240 * 320).map(depth).collect::<Vec<_>>());
    let table = Tensor::from_floats(&[1, COLUMNS], [&[30.0, 20.0, 36.0, 36.0, 1.0][..], &[0.0; 6]].concat());
    for [got, wanted] in on_both(&fixed_outputs(table, disc), &contract(1, Extras::Masks(masks))) {
        assert!(got.len() == 1 && is_alike(&got[0], &wanted[0]), "{got:?}\n{wanted:?}");
    }
}

#[test]
#[ignore = "needs a GPU"]
fn gpu_a_file_with_transposed_convolutions_and_masks_passes_the_probe() {
    let mut rng = fastrand::Rng::with_seed(9);
    let mut writer = OnnxWriter::new("images", &[1, 3, 32, 32], 17);
    let mut layer = |operator, input: &str, shape: [usize; 4], outputs, stride, pad| {
        let weights = writer.constant(&random(&mut rng, &shape, 0.4));
        let bias = writer.constant(&random(&mut rng, &[outputs], 0.4));
        let attributes = [("strides", Attribute::Ints(&[stride; 2])), ("pads", Attribute::Ints(&[pad; 4]))];
        writer.node(operator, &[input, &weights, &bias], &attributes)
    };
    let coarse = layer("Conv", "images", [9, 3, 4, 4], 9, 4, 0);
    let finer = layer("ConvTranspose", &coarse, [9, 10, 2, 2], 10, 2, 0);
    let prototypes = layer("ConvTranspose", &finer, [10, 4, 4, 4], 4, 2, 1);
    let rows = writer.ints(&[1, 9, 64]);
    let table = writer.node("Reshape", &[&coarse, &rows], &[]);
    let table = writer.node("Sigmoid", &[&table], &[]);
    writer.output(&table, "output0");
    writer.output(&prototypes, "output1");
    let model = Model::from_bytes(&writer.finish(), &linewatch_core::config::model::ModelConfig::new("")).unwrap();
    assert!(matches!(model.contract.head.extras, Some(Extras::Masks(_))));
    let cache = tempfile::tempdir().unwrap();
    let engine = CudaEngine::open(&Gpu::open(None).unwrap(), &model, options(cache.path(), 1)).unwrap();
    assert_eq!(engine.half_refused(), None);
}
